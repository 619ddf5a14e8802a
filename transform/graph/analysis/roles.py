"""Which float constants were learned. A file does not say, so this goes by their readers, names and numbers."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import onnx_ir as ir

from transform.graph.analysis.control import bodies
from transform.graph.analysis.facts import Facts

#: These rearrange their first input, so that training the result trains it in the same way.
REARRANGING = frozenset(
    {"Cast", "CastLike", "Concat", "Flatten", "Identity", "Neg", "Reshape", "Slice", "Split", "Squeeze", "Transpose"}
    | {"Unsqueeze"}
)
Slot = tuple[str, int]
_PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul", "Einsum")
_KERNELS = {(kind, 1) for kind in _PRODUCTS} | {("MatMul", 0), ("Gemm", 0), ("Einsum", 0), ("Gather", 0)}
_NORMS = ("Batch", "Group", "Instance", "Layer", "RMS", "SimplifiedLayer")
_IN_LAYERS = (
    {(kind, 2) for kind in _PRODUCTS}
    | {(f"{kind}Normalization", place) for kind in _NORMS for place in (1, 2)}
    | {(kind, place) for kind in ("GRU", "LSTM", "RNN") for place in (1, 2, 3, 7)}
    | {("PRelu", 1)}
)
_STATISTICS = {("BatchNormalization", 3), ("BatchNormalization", 4)}
#: All inputs of these are settings, and of the next all but the first.
_ONLY_SETTINGS = ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "OneHot", "Range", "Shape", "Size")
_WITH_SETTINGS = ("CastLike", "Dropout", "NonMaxSuppression", "Pad", "Resize", "STFT", "Upsample")
_WITHOUT_GRADIENT = ("Ceil", "Floor", "Hardmax", "RandomNormalLike", "RandomUniformLike", "Round", "Sign")
_LEARNED_WORDS = {"alpha", "b", "beta", "bias", "gain", "gamma", "kernel", "offset", "scale", "w", "weight"}
_FIXED_WORDS = {"anchor", "basis", "buffer", "cached", "fb", "filterbank", "freq", "grid", "mask", "mean", "std"}
_FIXED_WORDS |= {"stride", "var", "variance", "window"}
_NAMELESS_WORDS = {"const", "constant", "onnx", "ortshared", "scalar", "val"}
#: Larger tensors are not looked into: they are no filters, and reading them takes time.
_MAX_EXAMINED = 1 << 23
STATISTIC = "a running statistic"
WRITTEN = "a constant of the model's code"
#: In the `meta` of a weight that was quantised, and whose numbers therefore tell nothing.
ROUNDED = "rounded"


@dataclass
class Roles:
    """`words` splits a name. `forced` says by its name that a constant is to be trained all the same."""

    graph: ir.Graph
    facts: Facts
    words: Callable[[str], tuple[str, ...]]
    forced: Callable[[str], bool]
    #: Each constant that was judged not to be learned and is no setting, with the reason.
    fixed: dict[ir.Value, str] = field(default_factory=dict)

    def why_fixed(self, value: ir.Value) -> str:
        """Empty for a constant that was learned."""
        slots = set(_slots(value))
        if all(map(_is_setting, slots)):
            return STATISTIC if slots & _STATISTICS else "a setting"
        if not self.forced(value.name or "") and (reason := self._judged(value, slots)):
            self.fixed[value] = reason
        return self.fixed.get(value, "")

    def _judged(self, value: ir.Value, slots: set[Slot]) -> str:
        name, items = value.name or "", self.facts.items(value)
        assert items is not None
        own = name.rpartition("/")[2].rstrip("0123456789.:").rpartition(".")[2]
        last = {word.rstrip("0123456789").removesuffix("s") for word in self.words(own)} | set(self.words(own))
        is_nameless = not _NAMELESS_WORDS.isdisjoint([*last, *self.words(name)[:1]]) or not any(map(str.isalpha, name))
        is_parameter = bool(last & _LEARNED_WORDS) and not is_nameless
        is_kernel = bool(slots & _KERNELS)
        if last & _FIXED_WORDS and "token" not in last and not is_parameter:
            return "its name is that of a buffer"
        if slots & _IN_LAYERS:
            # Exporters fill in the bias or the scale that a layer lacks.
            if last & {"constant", "val"} and items.count <= _MAX_EXAMINED and _is_neutral(items.load()):
                return "the model lacks it"
            return "the zero bias of a fixed filter" if self._is_idle_bias(value) else ""
        if not is_kernel and is_parameter and items.count <= 1:
            return ""
        if not is_parameter and all(kind in ("Clip", "Max", "Min", "Where") for kind, _ in slots):
            return WRITTEN
        if not is_kernel and ("constant" in last or (items.count <= 1 and is_nameless)):
            return WRITTEN
        if items.count > _MAX_EXAMINED or (is_kernel and items.count <= 1) or value.meta.get(ROUNDED):
            return ""
        array = items.load()
        if array.size <= 1:
            return WRITTEN if not array.size or _is_formula(float(array.reshape(()))) else ""
        if is_parameter and not is_kernel and array.ndim < 2:
            return ""
        if not is_kernel and is_nameless and is_uniform(array):
            return WRITTEN
        return _design(array, is_kernel)

    def _is_idle_bias(self, value: ir.Value) -> bool:
        kernels = [node.inputs[1] if node.op_type == "Conv" and place == 2 else None for node, place in value.uses()]
        is_fixed = bool(kernels) and all(kernel in self.fixed for kernel in kernels[:1])
        return is_fixed and (array := self.facts.constant(value)) is not None and not array.any()


def is_uniform(array: np.ndarray) -> bool:
    return bool(array.size and array.flat[0] == array.flat[-1] and (array == array.flat[0]).all())


def _is_neutral(array: np.ndarray) -> bool:
    return is_uniform(array) and array.flat[0] in (0, 1)


def is_read_by_layer(value: ir.Value) -> bool:
    return any(slot in _KERNELS or slot in _IN_LAYERS for slot in _slots(value))


def _slots(value: ir.Value) -> Iterator[Slot]:
    if value.is_graph_output():
        yield "", 0
    for node, place in value.uses():
        if node.op_type == "Concat" or (node.op_type in (*REARRANGING, "Expand", "Tile") and not place):
            yield from (slot for output in node.outputs for slot in _slots(output))
        else:
            yield node.op_type, place


def _is_setting(slot: Slot) -> bool:
    kind, place = slot
    has_settings = kind in _WITH_SETTINGS or "uantizeLinear" in kind or kind.startswith("QLinear")
    return slot in _STATISTICS or kind in _ONLY_SETTINGS or (has_settings and place > 0)


def _is_formula(number: float) -> bool:
    """Whether someone may have written the number, as in 1e-5, 1 / 255, sqrt(2 / pi) or log(10)."""
    if not math.isfinite(number) or not 1e-9 < abs(number) < 1e8 or np.float32(f"{number:.5g}") == np.float32(number):
        return True
    factors = (1, math.pi, 1 / math.pi, math.log(2), 1 / math.log(2), math.log(10), 1 / math.log(10))
    sources = [abs(number) ** power * factor for power in (1, -1, 2, -2) for factor in factors[: 7 if power % 2 else 3]]
    return any(math.isclose(source, float(f"{source:.3g}"), rel_tol=3e-7) for source in sources)


def _design(array: np.ndarray, is_kernel: bool) -> str:
    """What shows that the numbers were computed. Training leaves noise, and starts from noise or from one number."""
    width = next(size for size in array.shape[::-1] if size > 1)
    rows = array.reshape(-1, width)
    # Most tests fail at these already, which spares a look at the rest.
    first, last = float(rows[0, 0]), float(rows[0, -1])
    if is_uniform(array):
        is_average = array.ndim > 2 and first < 1 and math.isclose(first * math.prod(array.shape[2:]), 1, rel_tol=1e-6)
        return "an averaging filter" if is_kernel and is_average else ""
    if all(_is_round(float(number), not is_kernel or array.size < 32) for number in _distinct(rows)):
        return "it holds round numbers"
    if width > 2 and first == last and np.array_equal(rows, rows[:, ::-1]):
        return "a symmetric filter"
    if width >= 12 and _are_smooth(rows):
        return "a window, a ramp or a basis of waves"
    starts_at_zero = len(rows) > 2 and first in (0, 1) and np.isin(rows[0], (0, 1)).all()
    if starts_at_zero and np.isclose(rows[1, :2, None], (math.sin(1), math.cos(1)), atol=1e-3).any():
        return "a table of sines"
    if array.ndim == 2 and width > 2 and 0 in (first, last) and any(map(_is_banded, (rows, rows.T))):
        return "a bank of filters"
    return ""


def _distinct(rows: np.ndarray) -> Iterator[float]:
    yield from rows[0, :4]
    yield from np.unique(rows)


def _is_round(number: float, may_be_decimal: bool) -> bool:
    """What a mask holds counts too."""
    if not abs(number) < 1e9 or not number * 16 % 1:
        return True
    return may_be_decimal and math.isclose(number, round(number, 3), rel_tol=2e-7)


_window = lru_cache(maxsize=64)(np.hanning)


def _are_smooth(rows: np.ndarray) -> bool:
    """Judged by a few rows that are not all zero."""
    sample = [row for row in rows[:: max(len(rows) // 3, 1) | 1][:4] if row.any()]
    with np.errstate(all="ignore"):
        return len(sample) > (len(rows) > 2) and all(_is_smooth(row.astype(np.float64)) for row in sample)


def _is_smooth(row: np.ndarray) -> bool:
    steps = row[1:] - row[:-1]
    if steps.min() >= 0 or steps.max() <= 0:
        return bool(steps.any()) or row[0] == 1
    if len(row) < 32:
        return False
    spectrum = np.abs(np.fft.rfft((row - row.mean()) * _window(len(row))))
    return bool(np.sort(spectrum)[len(spectrum) // 4] < 1e-3 * spectrum.max())


def _is_banded(rows: np.ndarray) -> bool:
    """Each row is positive in one stretch, and zero elsewhere."""
    stretches = (np.diff(rows > 0, axis=1, prepend=False) & (rows > 0)).sum(1)
    return bool(rows.min() == 0 and stretches.max() == 1 and (rows > 0).mean() < 0.25)


def reached_by_gradients(graph: ir.Graph) -> set[ir.Value] | None:
    """None if no output is a float, so that whoever trains the network has to change its end."""

    def are_floats(values: object) -> set[ir.Value]:
        return {x for x in values if x and (x.dtype is None or x.dtype.is_floating_point())}  # type: ignore[attr-defined]

    reached = are_floats(graph.outputs)
    if not reached:
        return None
    for node in reversed(graph):
        if not reached.isdisjoint(node.outputs) and node.op_type not in _WITHOUT_GRADIENT:
            reached |= are_floats(node.inputs)
            for body in bodies(node):
                reached |= are_floats([*body.outputs, *(x for each in body.all_nodes() for x in each.inputs)])
    return reached
