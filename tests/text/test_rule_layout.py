"""Rule files are laid out to be read."""

import re
import tomllib

from transform.common.paths import RULES

WIDTH = 120
FILES = {
    path.relative_to(RULES).as_posix(): path.read_text(encoding="utf-8")
    for path in RULES.rglob("*.toml")
    if path.relative_to(RULES).parts[0] not in ("onnx", "nnef")
}


def examples_in(text):
    return [example for rule in tomllib.loads(text).get("rule", []) for example in rule.get("examples", [])]


def with_escaped_breaks(text):
    """The examples that have fewer lines once the file's `\\n` escapes are blanked out."""
    blanked = re.sub(r"\\.", lambda escape: " " if escape[0] == r"\n" else escape[0], text)
    pairs = zip(examples_in(text), examples_in(blanked), strict=True)
    return [example for example, plain in pairs if example.count("\n") != plain.count("\n")]


def test_no_line_is_too_long():
    assert "torch/nn/convolutions.toml" in FILES
    lines = ((name, number, line) for name, text in FILES.items() for number, line in enumerate(text.splitlines(), 1))
    assert [f"{name}:{number}" for name, number, line in lines if len(line) > WIDTH] == []


def test_examples_break_their_lines_for_real():
    assert [(name, example) for name, text in FILES.items() for example in with_escaped_breaks(text)] == []


def test_an_escaped_break_is_told_from_an_escape_in_the_examples_code():
    examples = r"""examples = ["a = 1\na", "print('\\n')", 'print("\n")']"""
    assert with_escaped_breaks(f"[[rule]]\n{examples}") == ["a = 1\na"]
