"""Item-by-item operators, whose rules are the formulas of rules/nnef/from_onnx.toml."""

import tomllib
from functools import partial
from typing import Any

import onnx

from transform.graph.analysis.schemas import find_schema
from transform.graph.io.nnef.parser import parse_expression
from transform.graph.io.nnef.registry import FOLDER as RULES_FOLDER
from transform.graph.io.nnef.syntax import Binary, Call, Expression, Name
from transform.graph.io.nnef.writing.context import RULES, Step, rule
from transform.graph.io.nnef.writing.sheet import Unsupported

_OPERATORS = {"+": "add", "-": "sub", "*": "mul", "/": "div", "<": "lt", ">": "gt"}
_TAKE_ANY_TYPE = frozenset({"And", "Or", "Not", "Where"})


def formula(step: Step, text: str, **names: Any) -> Expression:
    """Write the formula's operations one by one. A name that is not given is an attribute of the node."""

    def flatten(node: Expression, is_tensor: bool = True) -> Expression:
        match node:
            case Binary(left, sign, right):
                return step.call(_OPERATORS[sign], flatten(left), flatten(right))
            case Call(name, positional, named):
                settings = {key: flatten(value, False) for key, value in named.items()}
                return step.call(name, *map(flatten, positional), **settings)
            case Name(text):
                return names[text] if text in names else flatten(_attribute(step, text), is_tensor)
        return step.number(node) if is_tensor and isinstance(node, float) else node

    return flatten(parse_expression(text))


def _attribute(step: Step, name: str) -> Any:
    schema = find_schema(step.node.op_type, step.opset)
    if schema is None:
        raise Unsupported(f"opset {step.opset} does not have it")
    value = step.attribute(name, onnx.helper.get_attribute_value(schema.attributes[name].default_value))
    return bool(value) if isinstance(value, int) else value


def need_arithmetic(step: Step) -> None:
    if not step.dtype.is_floating_point() and not step.is_native and step.node.op_type not in _TAKE_ANY_TYPE:
        step.sheet.need_tract("arithmetic on integers")


def _apply(forms: str | dict[str, str], step: Step) -> Expression:
    need_arithmetic(step)
    text = forms if isinstance(forms, str) else forms["standard" if step.is_standard else "tract"]
    operands = [step.aligned(index) for index in range(len(step.node.inputs))]
    return formula(step, text, **dict(zip("xyz", operands, strict=False)))


_FORMULAS = tomllib.loads((RULES_FOLDER / "from_onnx.toml").read_text(encoding="utf-8"))
RULES.update({op_type: partial(_apply, forms) for op_type, forms in _FORMULAS["operators"].items()})


@rule("Gelu")
def _gelu(step: Step) -> Expression:
    return _apply(_FORMULAS["gelu"][step.attribute("approximate", "none")], step)


@rule("Mod")
def _mod(step: Step) -> Expression:
    if step.dtype.is_floating_point() and not step.attribute("fmod"):
        raise Unsupported("its floats are to be divided as integers")
    return _apply(
        _FORMULAS["mod"]["float" if step.dtype.is_floating_point() else f"fmod{step.attribute('fmod', 0)}"], step
    )


@rule("Pow")
def _pow(step: Step) -> Expression:
    if not step.dtype.is_floating_point():
        raise Unsupported("its base is an integer")
    exponent = step.aligned(1)
    if step.input(1).dtype != step.dtype:
        array = step.facts.constant(step.input(1))
        exponent = step.number(array) if array is not None and not array.ndim else step.sheet.cast(exponent, step.dtype)
    return step.call("pow", step.aligned(0), exponent)


@rule("Sum", "Mean", "Min", "Max")
def _many(step: Step) -> Expression:
    need_arithmetic(step)
    op_type, count = step.node.op_type, len(step.node.inputs)
    result = step.aligned(0)
    for index in range(1, count):
        result = step.call(op_type.lower() if op_type in ("Min", "Max") else "add", result, step.aligned(index))
    return step.call("div", result, step.number(count)) if op_type == "Mean" else result


@rule("Clip")
def _clip(step: Step) -> Expression:
    need_arithmetic(step)
    low, high = (
        step.tensor(index, [])
        if step.has(index)
        else None
        if (bound := step.attribute(name)) is None
        else step.number(bound)
        for index, name in ((1, "min"), (2, "max"))
    )
    result = step.tensor(0)
    if isinstance(low, float) and isinstance(high, float) and low <= high:
        return step.call("clamp", result, low, high)
    result = result if low is None else step.call("max", result, low)
    return result if high is None else step.call("min", result, high)


@rule("Cast", "CastLike")
def _cast(step: Step) -> Expression:
    wanted = step.node.outputs[0].dtype
    if wanted == step.dtype:
        return step.tensor(0)
    if wanted is not None and (wanted.name, step.dtype.name) == ("FLOAT", "BOOL"):
        return step.call("select", step.tensor(0), 1.0, 0.0)
    if wanted is not None and wanted.name == "BOOL":
        need_arithmetic(step)
        return step.call("ne", step.tensor(0), step.number(0))
    return step.sheet.cast(step.tensor(0), wanted)
