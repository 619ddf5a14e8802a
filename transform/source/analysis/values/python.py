"""What Python's builtins, containers, `math` and NumPy give."""

from collections.abc import Iterable, Sequence

from transform.rulebook.structural import Member
from transform.source.analysis.values.aliasing import fresh
from transform.source.analysis.values.kinds import (
    ANYTHING,
    BOOL,
    COMPUTED,
    DICT,
    FLOAT,
    INT,
    LIST,
    NUMBERS,
    NUMPY,
    OPEN,
    OTHER,
    RANGE,
    SEQUENCES,
    SIZES,
    STR,
    TENSOR,
    TENSORS,
    TUPLE,
    Value,
    container,
    element_of,
    join_all,
    tuple_of,
)

_FIXED = {
    **dict.fromkeys(("builtins.int", "builtins.len", "builtins.ord", "math.ceil", "math.floor", "math.gcd"), INT),
    **dict.fromkeys(("builtins.bool", "builtins.isinstance", "builtins.issubclass", "builtins.hasattr"), BOOL),
    **dict.fromkeys(("builtins.callable", "builtins.any", "builtins.all"), BOOL),
    **dict.fromkeys(("builtins.str", "builtins.repr", "builtins.format", "builtins.input", "os.path.join"), STR),
    **dict.fromkeys(("builtins.set", "builtins.frozenset", "builtins.open", "builtins.slice"), OTHER),
    "builtins.float": FLOAT,
    "builtins.range": RANGE,
    "random.randint": INT,
    "random.random": FLOAT,
}
_COLLECTS = {
    "builtins.list": LIST, "builtins.sorted": LIST, "builtins.tuple": TUPLE, "builtins.reversed": OTHER,
    "builtins.iter": OTHER,
}  # fmt: skip
#: NumPy hands the result of these back to PyTorch when it is given a tensor.
ELEMENTWISE = frozenset({
    "numpy.abs", "numpy.ceil", "numpy.cos", "numpy.exp", "numpy.floor", "numpy.log", "numpy.log10", "numpy.log2",
    "numpy.power", "numpy.sign", "numpy.sin", "numpy.sqrt", "numpy.square", "numpy.tan", "numpy.tanh",
})  # fmt: skip
_MAPPINGS = ("builtins.dict", "collections.OrderedDict", "collections.defaultdict")
_PURE_BUILTINS = frozenset({
    "abs", "all", "any", "bool", "dict", "enumerate", "float", "getattr", "hasattr", "int", "isinstance", "len", "list",
    "max", "min", "range", "reversed", "round", "sorted", "str", "sum", "super", "tuple", "type", "zip",
})  # fmt: skip
#: What a neutral library gives: no tensor, and nothing that holds one.
PLAIN_OBJECT = Value(OTHER, element=Value(OTHER))


def is_pure(symbol: str) -> bool:
    library, _, name = symbol.partition(".")
    return name in _PURE_BUILTINS if library == "builtins" else library in ("math", "numpy")


def function_result(symbol: str, arguments: Sequence[Value], named: Iterable[Value] = ()) -> Value | None:
    first = arguments[0] if arguments else None
    library = symbol.partition(".")[0]
    if symbol in _FIXED:
        return Value(_FIXED[symbol])
    if symbol in _COLLECTS:
        return container(_COLLECTS[symbol], [element_of(first)] if first else [])
    if symbol in _MAPPINGS:
        return container(DICT, [ANYTHING, *named, *map(element_of, arguments)])
    if symbol in ELEMENTWISE and first and first.surely(TENSORS):
        return Value(TENSOR, storages=fresh())
    if library == "numpy":
        return Value(NUMPY, storages=fresh())  # which `from_numpy` may share
    if library == "math":
        return Value(COMPUTED if symbol == "math.prod" else FLOAT)
    if first is None:
        return None
    match symbol:
        case "builtins.enumerate":
            return container(OTHER, [tuple_of(Value(INT), element_of(first))])
        case "builtins.zip":
            return container(OTHER, [tuple_of(*map(element_of, arguments))])
        case "builtins.next":
            return element_of(first)
        case "builtins.filter":
            return container(OTHER, [element_of(arguments[-1])])
        case "builtins.max" | "builtins.min":
            return element_of(first) if len(arguments) == 1 else join_all(arguments)
        case "builtins.round" if len(arguments) == 1:
            return Value(INT)
        case "builtins.abs" | "builtins.round" | "builtins.sum":
            kinds = (element_of(first) if symbol == "builtins.sum" else first).kinds
            known = kinds & (NUMBERS | NUMPY | TENSORS)
            return Value(known | COMPUTED if kinds & OPEN or not known else known, storages=fresh())
        case "copy.deepcopy" | "copy.copy":
            return first.but(storages=fresh(), view=False, unseen_writes=frozenset())
    return None


def constant(symbol: str) -> Value | None:
    library, _, name = symbol.partition(".")
    return Value(FLOAT) if library in ("math", "numpy") and name in ("pi", "e", "inf", "nan", "tau") else None


def method_result(owner: Value, name: str) -> Value | None:
    if owner.surely(STR):
        if name in ("split", "rsplit", "splitlines"):
            return Value(LIST, element=Value(STR))
        return Value(INT | BOOL if name.startswith(("is", "starts", "ends", "find", "count", "index")) else STR)
    if owner.surely(NUMPY):
        if name == "tolist":
            return Value(LIST | NUMBERS, element=Value(INT | FLOAT))
        return Value(INT | FLOAT if name == "item" else NUMPY)
    if owner.surely(SEQUENCES | DICT):
        held = element_of(owner)
        results = {
            "pop": held, "get": held, "copy": owner, "index": Value(INT), "count": Value(INT),
            "values": container(OTHER, [held]), "items": container(OTHER, [tuple_of(ANYTHING, held)]),
        }  # fmt: skip
        return results.get(name)
    if owner.element and owner.element.kinds == owner.kinds == OTHER:
        return owner
    return None


def attribute_result(owner: Value, name: str) -> Value | None:
    if name == Member.SHAPE and owner.kinds & (OPEN | NUMPY | TENSOR):
        return SIZES
    if owner.surely(NUMPY):
        return Value(INT if name in ("size", "ndim") else NUMPY)
    if owner.element and owner.element.kinds == owner.kinds == OTHER:
        return owner
    return None
