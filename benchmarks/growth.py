"""How the time of converting grows: for a long function, a long file, a chain of classes and a tree of files."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import mean, median

from transform import convert_tree

HEAD = "import torch\nimport torch.nn.functional as F\nfrom torch import nn\n"
STEP = "    v{next} = torch.cat([v{0}, x], dim=0)\n    if x.size(0) > {0}:\n        v{next} += 1\n"
CLASS = """
class C{0}({base}):
    def __init__(self):
        super().__init__()
        self.fc{0} = nn.Linear(3, 3)

    def forward(self, x):
        return F.relu(self.fc{0}(x)).view(x.size(0), -1)
"""


def long_function(size: int) -> dict[str, str]:
    steps = (STEP.format(number, next=number + 1) for number in range(size))
    return {"a.py": f"{HEAD}def f(x):\n    v0 = torch.ones(3)\n{''.join(steps)}"}


def long_file(size: int) -> dict[str, str]:
    return {"a.py": HEAD + "".join(CLASS.format(number, base="nn.Module") for number in range(size))}


def chain_of_classes(size: int) -> dict[str, str]:
    bases = ["nn.Module", *(f"C{number}" for number in range(size - 1))]
    return {"a.py": HEAD + "".join(CLASS.format(number, base=base) for number, base in enumerate(bases))}


def tree(size: int) -> dict[str, str]:
    """Each file imports two earlier ones."""
    files = {}
    for number in range(size):
        imports = f"from m{number // 2} import C{number // 2}\nimport m{number // 3}\n" if number else ""
        files[f"m{number}.py"] = HEAD + imports + CLASS.format(number, base="nn.Module")
    return files


def seconds(make: Callable[[int], dict[str, str]], size: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        for name, text in make(size).items():
            Path(folder, name).write_text(text)
        start = time.process_time()
        report = convert_tree(folder, jobs=1)
        assert report.changes and not report.diagnostics, report.diagnostics
        return time.process_time() - start


def ratio(make: Callable[[int], dict[str, str]]) -> float:
    """Ten small runs last as long as the large one, so the machine's pace weighs alike on both."""
    small = mean(seconds(make, 100) for _ in range(10))
    return seconds(make, 1000) / small


def main() -> None:
    seconds(tree, 3)  # loads the rules
    for make in (long_function, long_file, chain_of_classes, tree):
        low, *_, high = ratios = sorted(ratio(make) for _ in range(7))
        print(f"{make.__name__}: {median(ratios):.1f}, from {low:.1f} to {high:.1f} (goal: at most 12)", flush=True)


if __name__ == "__main__":
    main()
