"""The third answer, beside yes and no."""

from typing import Any

#: The value of whatever is not a literal, and the answer to a test that analysis cannot settle.
UNDECIDED: Any = object()
