"""Matrix products and per-channel operations, in the forms that ONNX's readers know as layers."""

import math
import string
from typing import Any

import onnx_ir as ir

from transform.common.errors import MindportError
from transform.graph.io.nnef.lowering.builder import FLOAT, Builder, dtype_of, primitive
from transform.graph.io.nnef.lowering.quantisation import datum_type, from_integers, is_constant, real_bias, to_integers


def _swapped(b: Builder, x: ir.Value) -> ir.Value:
    rank = b.rank(x)
    return b.transpose(x, [*range(rank - 2), rank - 1, rank - 2])


def _is_zero(b: Builder, value: ir.Value) -> bool:
    array = b.facts.constant(value)
    return array is not None and array.ndim == 0 and not array.any()


def per_channel(b: Builder, value: ir.Value, channels: Any) -> ir.Value | None:
    """A constant of shape [1, channels, 1, ...], or a scalar, as a vector."""
    dims = b.dims(value)
    if not isinstance(channels, int) or not is_constant(value):
        return None
    if dims[1:2] == [channels] and math.prod(dims) == channels:
        return b.reshape(value, [channels])
    return b.op("Expand", b.reshape(value, []), b.vector([channels])) if math.prod(dims) == 1 else None


@primitive
def matmul(b: Builder, left: Any, right: Any, transpose_left: bool, transpose_right: bool) -> ir.Value:
    x, y = b.same_type(left, right)
    x = _swapped(b, x) if transpose_left else x
    if is_constant(y) and b.rank(y) <= b.rank(x) and set(b.dims(y)[:-2]) == {1}:
        y = b.squeeze(y, range(b.rank(y) - 2))
    if transpose_right and b.rank(x) == b.rank(y) == 2 and dtype_of(x).is_floating_point():
        return b.op("Gemm", x, y, transB=1)
    return b.op("MatMul", x, _swapped(b, y) if transpose_right else y)


@primitive
def linear(b: Builder, input: Any, filter: Any, bias: Any) -> ir.Value:
    x, weight = b.same_type(input, filter)
    offset = b.tensor(bias, x.dtype)
    if _is_zero(b, offset):
        return matmul(b, x, weight, False, True)
    if b.rank(x) == b.rank(weight) == 2 and (vector := per_channel(b, offset, b.dims(weight)[0])):
        return b.op("Gemm", x, weight, vector, transB=1)
    return b.combine("Add", matmul(b, x, weight, False, True), offset)


def layer_bias(b: Builder, bias: Any, x: ir.Value, weight: ir.Value, channels: int) -> ir.Value | None:
    """A convolution's bias as a vector, whichever of its axes holds the channels."""
    offset = real_bias(b, b.tensor(bias), x, weight)
    if _is_zero(b, offset):
        return None
    if math.prod(b.dims(offset)) == 1:
        return b.op("Expand", b.reshape(offset, []), b.vector([channels]))
    if math.prod(b.dims(offset)) != channels:
        raise MindportError(f"a bias of shape {b.dims(offset)} does not fit {channels} channels")
    return b.reshape(offset, [channels])


@primitive
def batch_normalization(b: Builder, input: Any, mean: Any, variance: Any, offset: Any, scale: Any, epsilon: Any) -> Any:
    x = b.tensor(input)
    parts = [b.tensor(each, x.dtype) for each in (scale, offset, mean, variance)]
    vectors = [per_channel(b, each, b.dims(x)[1]) for each in parts] if b.rank(x) > 1 else [None]
    if all(vectors):
        return b.op("BatchNormalization", x, *vectors, epsilon=float(b.plain(epsilon)))
    deviation = b.op("Sqrt", b.combine("Add", parts[3], epsilon))
    return b.combine(
        "Add", b.combine("Mul", b.combine("Div", b.combine("Sub", x, parts[2]), deviation), parts[0]), parts[1]
    )


@primitive
def prelu(b: Builder, input: Any, alpha: Any) -> ir.Value:
    x, slope = b.aligned(*b.same_type(input, alpha))
    if all(own in (1, other) for own, other in zip(b.dims(slope), b.dims(x), strict=False)):
        return b.op("PRelu", x, slope)
    return b.op("Where", b.combine("Less", x, 0.0), b.op("Mul", x, slope), x)


@primitive
def max_(b: Builder, x: Any, y: Any) -> ir.Value:
    """tract writes ReLU as a maximum with zero."""
    first, second = b.aligned(*b.same_type(x, y))
    for data, bound in ((first, second), (second, first)):
        array = b.facts.constant(bound)
        is_zero = array is not None and array.size == 1 and not array.any() and array.ndim <= b.rank(data)
        if is_zero and dtype_of(data).is_floating_point():
            return b.op("Relu", data)
    return b.combine("Max", first, second)


@primitive
def clamp(b: Builder, input: Any, low: Any, high: Any) -> ir.Value:
    x, *bounds = b.same_type(input, low, high)
    arrays = [b.facts.constant(bound) for bound in bounds]
    if all(array is not None and array.ndim == 0 for array in arrays) and b.plain(bounds[0]) <= b.plain(bounds[1]):
        return b.op("Clip", x, *bounds)
    return b.combine("Max", b.combine("Min", x, bounds[1]), bounds[0])


def _arranged(b: Builder, value: ir.Value, have: str, want: str) -> ir.Value:
    """The tensor with its axes in another order, and new axes of size 1."""
    value = b.transpose(value, [have.index(letter) for letter in want if letter in have])
    return b.unsqueeze(value, [axis for axis, letter in enumerate(want) if letter not in have])


def _as_matmul(b: Builder, operands: list[tuple[ir.Value, str]], result: str) -> ir.Value | None:
    (x, left), (y, right) = operands[::-1] if is_constant(operands[0][0]) else operands
    summed = "".join(letter for letter in left if letter in right and letter not in result)
    batch = "".join(letter for letter in result if letter in left and letter in right)
    rows = "".join(letter for letter in left if letter not in right)
    columns = "".join(letter for letter in right if letter not in left)
    if len(summed) != 1 or len(columns) != 1 or not rows or set(rows + columns) - set(result):
        return None
    x = _arranged(b, x, left, batch + rows + summed)
    y = _arranged(b, y, right, batch + (rows[:-1] if batch else "") + summed + columns)
    return _arranged(b, b.op("MatMul", x, y), batch + rows + columns, result)


def einsum(b: Builder, values: list[ir.Value], expression: str) -> ir.Value:
    """tract's expressions may name axes of size 1 that are on one side only."""
    terms, _, result = expression.replace(" ", "").partition("->")
    operands = []
    for value, term in zip(values, terms.split(","), strict=True):
        pairs = list(zip(term, b.dims(value), strict=True))
        idle = [
            axis
            for axis, (letter, dim) in enumerate(pairs)
            if dim == 1 and (is_constant(value) or (letter not in result and terms.count(letter) == 1))
        ]
        operands.append((b.squeeze(value, idle), "".join(term[axis] for axis in range(len(term)) if axis not in idle)))
    is_plain = len(operands) == 2 and all(len(set(term)) == len(term) for _, term in operands)
    if is_plain and (product := _as_matmul(b, operands, result)):
        return product
    used = list(dict.fromkeys(letter for _, term in operands for letter in term))
    kept = "".join(letter for letter in result if letter in used)
    letters = str.maketrans("".join(used), string.ascii_lowercase[: len(used)])
    equation = f"{','.join(term for _, term in operands)}->{kept}".translate(letters)
    product = b.op("Einsum", *(value for value, _ in operands), equation=equation)
    sizes = [dict(zip(term, b.dims(value), strict=True)) for value, term in operands]
    b.facts.set_dims(product, [next((each[k] for each in sizes if each.get(k, 1) != 1), 1) for k in kept])
    return _arranged(b, product, kept, result)


@primitive
def tract_core_einsum(b: Builder, inputs: Any, expression: str, accumulator: str, output: str) -> ir.Value:
    dtype, _ = datum_type(accumulator)
    return einsum(b, [b.tensor(each, dtype) for each in inputs], expression)


@primitive
def tract_core_matmul(b: Builder, left: Any, right: Any, axes: Any) -> ir.Value:
    """`axes` places m and k in the first operand, k and n in the second, and m and n in the result."""
    values, places = b.same_type(left, right), b.integers(axes)
    terms = []
    for letters, pair in zip(("mk", "kn", "mn"), (places[:2], places[2:4], places[4:]), strict=True):
        others = iter("abcdefgh")
        terms.append("".join(letters[pair.index(i)] if i in pair else next(others) for i in range(b.rank(values[0]))))
    return einsum(b, values, "{},{}->{}".format(*terms))


@primitive
def tract_core_einsum_q(b: Builder, inputs: Any, expression: str, _: str, output: str, *quantisation: Any) -> ir.Value:
    """The expression has a term for the bias and for each scale and zero point, naming the axes that they run along."""
    bias, *pairs, result_zero, result_scale = quantisation
    terms, _, result = expression.replace(" ", "").partition("->")
    left, right, bias_term, *pair_terms = terms.split(",")
    real, unit = [], b.tensor(1.0)
    for value, term, index in zip(inputs, (left, right), (0, 2), strict=True):
        along = "".join(pair_terms[index : index + 2])[:1]
        real.append(from_integers(b, value, pairs[index], pairs[index + 1], term.find(along) if along else -1))
        unit = b.op("Mul", unit, _arranged(b, b.tensor(pairs[index + 1], FLOAT), pair_terms[index + 1], result))
    sums = einsum(b, real, f"{left},{right}->{result}")
    offset = b.tensor(bias, FLOAT)
    if not _is_zero(b, offset):
        sums = b.op("Add", sums, b.op("Mul", _arranged(b, offset, bias_term, result), unit))
    return to_integers(b, sums, result_zero, result_scale, output, inputs[0])
