"""Functions that are copied into an emitted module when its code calls them. They are never imported from here."""

from typing import Any

Tensor = Any
#: Replaced by the target's own spelling, as rules/onnx/primitives.toml gives it.
xp: Any = None
#: Replaced by the name of the emitted class.
Network: Any = None
