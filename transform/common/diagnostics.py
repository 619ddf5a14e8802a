"""What mindport tells the user. The codes are stable, and docs/converting.md lists them."""

from dataclasses import dataclass
from pathlib import Path

MARK = "# TODO(mindport):"

#: The next step for each code, where a rule has no better one.
ADVICE = {
    "MP001": "Fix the syntax, then convert the file again.",
    "MP002": "Save the file as UTF-8, or name its encoding in a coding line.",
    "MP003": "Split the file or the expression.",
    "MP004": "Check the path and its permissions.",
    "MP005": "Pass --force to overwrite it, or choose another folder.",
    "MP006": "Install it from a wheel, or if it has compiled extensions, port what you use of it by hand.",
    "MP009": "This is a fault in mindport: please report it, with the file.",
    "MP101": "Port it by hand, or add a rule for it with --rules.",
    "MP102": "Pass the arguments one by one and leave out what MindSpore lacks, or port the call by hand.",
    "MP201": "Check the results here.",
    "MP202": "If this is a PyTorch tensor, port the call by hand.",
    "MP203": "If this is PyTorch code, port the call by hand.",
    "MP204": "Give the tensor a name first, or let operators be adjusted.",
    "MP205": "Check that the base class is an nn.Cell once it is ported.",
    "MP206": "Compare the helper with a freshly generated one, or delete it to get that.",
    "MP207": "Define it in ms_support.py; mindport keeps what you add there.",
    "MP208": "Make the copies agree, or move your edits into the `helpers` of a rule file. Then run it again.",
    "MP210": "Fix the cell's syntax, then convert the notebook again.",
    "MP211": "Run `mindport convert SRC -o OUT --libraries PYTHON`, with the interpreter that has it installed.",
    "MP212": "A gap raises only if your program reaches it. Compare the results with PyTorch's.",
    "MP213": "Check whether this version still needs the patch, or install the version that the docs name.",
    "MP214": "If the program needs it, install it there and convert again.",
    "MP215": "Compute it another way, and prove that with `mindport rules test --device Ascend`.",
    "MP216": "Keep this outside `ms.jit`, or write it another way.",
    "MP301": "Run `mindport convert --in-place` on it.",
}


@dataclass(frozen=True, slots=True)
class Diagnostic:
    """An error (MP0xx) leaves the file as it was, a gap (MP1xx) raises if it is reached, and a warning never does."""

    code: str
    message: str
    advice: str
    path: Path | None = None
    line: int = 1
    column: int = 1
    #: The source line.
    excerpt: str = ""
    api: str | None = None
    #: Just past the name that it is about.
    end_column: int | None = None
    #: In a notebook, the cell that `line` counts within; all cells count, from 1.
    cell: int | None = None

    @property
    def is_error(self) -> bool:
        return self.code < "MP100"

    @property
    def is_gap(self) -> bool:
        return "MP100" <= self.code < "MP200"

    @property
    def kind(self) -> str:
        return "error" if self.is_error else "gap" if self.is_gap else "warning" if self.code < "MP300" else "note"

    def __str__(self) -> str:
        cell = f":cell {self.cell}" if self.cell else ""
        lines = [f"{self.path or '-'}{cell}:{self.line}:{self.column}: {self.code} {self.message}"]
        if self.excerpt.strip():
            start = max(0, self.column - 100)
            shown = "".join(c if c.isprintable() else " " for c in self.excerpt[start : start + 160]).rstrip()
            margin = " " * len(str(self.line))
            lines += [f"  {self.line} | {shown}", f"  {margin} | {' ' * (self.column - 1 - start)}^"]
        return "\n".join([*lines, f"  help: {self.advice}"])


def file_error(
    code: str, message: str, path: Path | None, line: int = 1, column: int = 1, text: str = ""
) -> Diagnostic:
    return Diagnostic(code, message, ADVICE[code], path, line, column, text)
