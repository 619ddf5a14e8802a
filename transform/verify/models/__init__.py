"""`mindport verify`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from transform.verify.models.comparing import verify_models

__all__ = ["verify_models"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, since the probe imports this package in an interpreter that may be too old for the rest.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.comparing"), name)
