"""The inputs of `mindport verify`, from their descriptions: `2x3`, `ids=2x8:int:100`, `x.npy` or `k=value:3`."""

import ast
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from transform.common.errors import MindportError
from transform.verify.models.probe import arrays

MAX_ELEMENTS = 2**28
_ALIASES = {"float": "float32", "double": "float64", "half": "float16", "int": "int64", "long": "int64"}
_DTYPES = ("float16", "float32", "float64", "int8", "int16", "int32", "int64", "uint8", "bool")
_USUAL_BOUND = 10
_FORMS = "write a shape such as 2x3x32x32, 2x8:int:100 or 2x8:bool, a .npy file, or value:3; NAME= makes it a keyword"


def store_inputs(descriptions: Sequence[str], seed: int, store: str) -> list[dict[str, Any]]:
    random = np.random.default_rng(seed)
    found = [_input(description, random, store) for description in descriptions]
    names = [one["name"] for one in found if one["name"]]
    if twice := [name for name in names if names.count(name) > 1]:
        raise MindportError(f"the input {twice[0]} is given twice")
    return found


def _input(description: str, random: np.random.Generator, store: str) -> dict[str, Any]:
    name, equals, text = description.partition("=")
    if not (equals and name.isidentifier()):
        name, text = "", description
    try:
        if text.startswith("value:"):
            ast.literal_eval(literal := text.removeprefix("value:"))
            return {"name": name, "literal": literal}
        array = np.load(text, mmap_mode="r", allow_pickle=False) if text.endswith(".npy") else _drawn(text, random)
        if not isinstance(array, np.ndarray) or array.dtype.name not in _DTYPES:
            raise ValueError(f"it must hold one array of {', '.join(_DTYPES)}")
    except (ValueError, SyntaxError, OSError, EOFError) as error:
        raise MindportError(f"the input {description!r} cannot be used: {error}") from error
    native = np.array(array, array.dtype.name, order="C")
    return {"name": name, "at": arrays.put(store, native), "is_float": array.dtype.kind == "f"}


def _drawn(text: str, random: np.random.Generator) -> Any:
    sizes, _, rest = text.partition(":")
    dtype, _, bound = rest.partition(":")
    dtype = _ALIASES.get(dtype, dtype) or "float32"
    parts = sizes.replace(",", "x").split("x")
    if not all(map(str.isdecimal, parts)) or dtype not in _DTYPES or (bound and not bound.isdecimal()):
        raise ValueError(_FORMS)
    shape = tuple(map(int, parts))
    if math.prod(shape) > MAX_ELEMENTS:
        raise ValueError(f"it has over {MAX_ELEMENTS:,} elements")
    if dtype.startswith("float"):
        return (random.uniform(0, int(bound), shape) if bound else random.standard_normal(shape)).astype(dtype)
    return random.integers(2 if dtype == "bool" else int(bound or _USUAL_BOUND), size=shape, dtype=dtype)
