"""Python names from a model's names, which may hold anything."""

import builtins
import keyword
import sys
import unicodedata
from collections import Counter
from collections.abc import Callable, Container, Sequence
from functools import lru_cache
from itertools import count, pairwise, takewhile

from transform.graph.passes.flow import Op, Value

Words = tuple[str, ...]

PYTHON_NAMES = frozenset({*keyword.kwlist, *dir(builtins), "self", "l"} - {"input"})
_LONGEST = 48
_MAX_TRACED = 100
_SEPARATORS_TO_SPACES = bytes(code if chr(code).isalnum() else ord(" ") for code in range(256))
_WEIGHT_WORDS = frozenset({"weight", "weights", "kernel", "w", "s", "scale", "gamma", "b", "bias", "beta"})
#: What exporters call things that had no name.
_ANONYMOUS = frozenset({"onnx", "val", "const", "constant", "node", "n", "r", "initializer", "tensor", "ortshared"})
_TF_OPERATORS = frozenset({"BiasAdd", "Conv2D", "FusedBatchNormV", "MatMul", "Tensordot", "conv1d", "depthwise"})
_LIBRARIES = frozenset({"caffe", "cv2", "keras", "mindspore", "numpy", "onnx", "safetensors", "tensorflow", "torch"})


@lru_cache(maxsize=4096)
def words(text: str) -> Words:
    """The runs of ASCII letters and digits, also cut where a capital follows a small letter."""
    spaced = text[:400].encode("ascii", "replace").translate(_SEPARATORS_TO_SPACES).decode()
    if not spaced.islower():
        pairs = pairwise(f" {spaced}")
        spaced = "".join(f" {letter}" if before.islower() and letter.isupper() else letter for before, letter in pairs)
    return tuple(spaced.lower().split())


def stem(word: str) -> str:
    return word.rstrip("0123456789")


def weight_words(name: str) -> Words:
    found = words(name)
    return () if not found or name.startswith("/") or stem(found[0]) in ("", *_ANONYMOUS) else found


def weight_scope(name: str) -> Words:
    """The layer that a weight is named after."""
    found = weight_words(name)
    cut = next((cut for cut in (-1, -2) if len(found) >= -cut and found[cut] in _WEIGHT_WORDS), None)
    return found[:cut]


def op_scope(op: Op) -> Words:
    """From the path of modules in the node's name, or else from its weights, or else from that name itself."""
    modules = [part for part in op.scope.split("/")[:-1] if part]
    if op.scope.startswith("/") and modules:
        # torch.onnx writes `/layer1/layer1.0/conv1/Conv`.
        later = [*modules[1:], ""]
        return words("/".join(a for a, b in zip(modules, later, strict=True) if not b.startswith(f"{a}.")))
    scopes = (weight_scope(value.name) for value in op.inputs if value and value.is_named)
    own = weight_words("/".join(modules) or op.scope)
    is_generic = words(op.kind) == tuple(word for word in own if not word.isdigit())
    return next(filter(None, scopes), () if is_generic else own)


def layer_title(*names: str) -> Words | None:
    """The layer in one of TensorFlow's names, which are a path of layers and operators, or several such paths.

    None if they are not of that kind.
    """
    paths = [name.rpartition(";")[2].split("/") for name in names if "/" in name and not name.startswith("/")]
    if any("." in name.rpartition("/")[2] for name in names):
        return None
    for path in paths:
        layers = [part for part in path[1:-1] if "jit" not in part and stem(part).rstrip("_") not in _TF_OPERATORS]
        if layers:
            return words(layers[-1])
    return () if paths else None


def origin_words(value: Value) -> Words:
    """The name of the one input that the value is computed from without weights, as a mask is."""
    waiting, inputs = [value], set[Value]()
    for _ in range(_MAX_TRACED):
        if not waiting:
            return weight_words(inputs.pop().name) if len(inputs) == 1 else ()
        value = waiting.pop()
        if (value.is_named or value.is_learned) and value.count != 1:
            break
        if value.source:
            waiting += filter(None, value.source.inputs)
        elif not value.is_known:
            inputs.add(value)
    return ()


def common_prefix(scopes: Sequence[Words]) -> Words:
    columns = zip(*filter(None, scopes), strict=False)
    return tuple(column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns))


def common_words(scopes: Sequence[Words]) -> Words:
    """The words that all have, in the order of the first; `fire2` and `fire3` have `fire`."""
    kept = []
    for word in scopes[0]:
        if all(word in scope for scope in scopes):
            kept.append(word)
        elif stem(word).isalpha() and all(stem(word) in map(stem, scope) for scope in scopes):
            kept.append(stem(word))
    return tuple(kept)


def identifier(parts: Words, noun: str) -> str:
    parts = tuple(part for part in parts if part != "self")
    while len("_".join(parts)) > _LONGEST:
        parts = parts[1:]
    return "_".join(parts if parts and not parts[0][0].isdigit() else (noun, *parts))


def unique(name: str, is_taken: Callable[[str], bool]) -> str:
    joint = "_" if name[-1].isdigit() else ""
    return name if not is_taken(name) else next(new for n in count(2) if not is_taken(new := f"{name}{joint}{n}"))


def numbered(wanted: Sequence[str], reserved: Container[str]) -> list[str]:
    """Names that are wanted several times are numbered from one."""
    times, given = Counter(wanted), Counter[str]()
    found: dict[str, None] = {}
    for name in wanted:
        new = f"{name}_" if name in reserved else name
        while new in found or (times[name] > 1 and (new in times or new.rstrip("_") == name)) or new in reserved:
            given[name] += 1
            new = f"{name}{'_' if name[-1].isdigit() else ''}{given[name]}"
        found[new] = None
    return list(found)


def class_name(parts: Words) -> str:
    name = "".join(part.capitalize() for part in parts)[:_LONGEST]
    return name if name[:1].isalpha() else f"Net{name}"


def module_name(name: str) -> str:
    """One that can be imported, and that hides no module that the code needs."""
    name = "".join(letter if f"_{letter}".isidentifier() else "_" for letter in unicodedata.normalize("NFKC", name))
    is_fit = name.isidentifier() and not keyword.iskeyword(name) and not name.startswith("__")
    return name if is_fit and name not in _LIBRARIES | sys.stdlib_module_names else f"model_{name}"


def printable(text: str) -> str:
    """Text from a model, made safe for a comment or a docstring."""
    return "".join(letter if letter.isascii() and (letter.isalnum() or letter in "._-+*") else "_" for letter in text)[
        :50
    ]
