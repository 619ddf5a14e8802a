"""What stands where an operator has no form."""

from typing import Any, NoReturn


def todo(operator: str, *operands: Any) -> NoReturn:
    raise NotImplementedError(f"the ONNX operator {operator} has not been written: see the TODO above its call")
