"""Convert a piece of source, as the tests of any one rewrite do."""

import textwrap

from transform import convert_source, load_book
from transform.project.converter import Converter
from transform.source.selection import Request

IMPORTS = "import numpy as np\nimport torch\nimport torch.nn.functional as F\nfrom torch import nn\n\n"


def converted(source, imports=IMPORTS, **options):
    """The conversion, checked to be final."""
    result = convert_source(imports + textwrap.dedent(source), **options)
    assert convert_source(result.code, **options).code == result.code
    return result


def body(source, **options):
    """The converted code without its imports."""
    lines = converted(source, **options).code.splitlines()
    return "\n".join(line for line in lines if not line.startswith(("import ", "from "))).strip()


def program(lines):
    """A `main(x)` with that body."""
    return "def main(x: torch.Tensor):\n" + "".join(f"    {line}\n" for line in lines.splitlines())


def part(text, first, last=None):
    """The conversion of those lines only."""
    return Converter(load_book()).convert(text, None, request=Request(range(first, (last or first) + 1)))
