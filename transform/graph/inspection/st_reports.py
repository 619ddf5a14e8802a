"""The figures of ST's own compiler, from the _c_graph.json or _c_info.json that it writes."""

from typing import Any

import msgspec

from transform.common.errors import MindportError
from transform.graph.inspection.figures import Analysis, Layer, Metrics, TensorInfo, total

_C_TYPES = {"float": "float32", "double": "float64", "s8": "int8", "u8": "uint8", "s16": "int16", "s32": "int32"}


class _Footprint(msgspec.Struct):
    weights: int | None = None
    activations: int | None = None
    io: tuple[int, int] | None = None
    series: str = ""
    kernel_ram: int | None = None
    kernel_flash: int | None = None


class _Tensor(msgspec.Struct):
    name: str
    shape: tuple[int, ...] | None = None


class _Array(msgspec.Struct):
    tensors: list[_Tensor] = []
    c_type: str = "?"
    c_size_in_byte: int | None = None
    c_mem_pool: str = ""
    scale: tuple[float, ...] | float = ()
    zeropoint: tuple[int, ...] | int = ()


class _Wiring(msgspec.Struct):
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()


class _Layer(msgspec.Struct):
    name: str
    layer_type: str = ""
    macc: int | None = None
    rom: int | None = None
    tensors: _Wiring = msgspec.field(default_factory=_Wiring)


class _Pool(msgspec.Struct):
    pool_id: int | str
    pool_size: int


class _CGraph(msgspec.Struct):
    version: str | float
    memory_footprint: _Footprint
    c_name: str = ""
    macc: int | None = None
    inputs: list[str] = []
    outputs: list[str] = []
    activations: dict[str, _Pool] = {}
    c_layers: list[_Layer] = []
    c_arrays: list[_Array] = []


class _Nodes(msgspec.Struct):
    nodes: list[_Layer]


class _CInfo(msgspec.Struct):
    json_schema_version: str | float
    memory_footprint: _Footprint
    graphs: list[_Nodes]


class _Kind(msgspec.Struct):
    memory_footprint: msgspec.Raw = msgspec.Raw()
    c_layers: msgspec.Raw = msgspec.Raw()
    json_schema_version: msgspec.Raw = msgspec.Raw()


def _listed(items: Any) -> tuple[Any, ...]:
    return items if isinstance(items, tuple) else (items,)


def _metrics(footprint: _Footprint, macc: int | None) -> Metrics:
    # The runtime's size is only measured in a build for a device.
    runtime = (footprint.kernel_ram, footprint.kernel_flash) if "stm32" in footprint.series.lower() else (None, None)
    return Metrics(footprint.activations, footprint.io, footprint.weights, macc, *runtime)


def _from_c_graph(report: _CGraph) -> Analysis:
    if str(report.version).partition(".")[0] != "1":
        raise ValueError(f"its version is {report.version}, and 1.x is supported")
    tensors: dict[str, TensorInfo] = {}
    for array in report.c_arrays:
        dtype = _C_TYPES.get(array.c_type, array.c_type.removesuffix("_t"))
        details = (array.c_size_in_byte, _listed(array.scale), _listed(array.zeropoint), array.c_mem_pool)
        tensors |= {each.name: TensorInfo(_plain(each.name), each.shape, dtype, *details) for each in array.tensors}
    if missing := [name for name in (*report.inputs, *report.outputs) if name not in tensors]:
        raise ValueError(f"no array holds the tensor {missing[0]!r}")
    layers = []
    for layer in report.c_layers:
        made = tuple(tensors.get(name, TensorInfo(_plain(name), None, "?", None)) for name in layer.tensors.outputs)
        reads = tuple(map(_plain, layer.tensors.inputs))
        layers.append(Layer(layer.name, layer.layer_type or "layer", reads, made, None, layer.rom, layer.macc))
    inputs, outputs = (tuple(tensors[name] for name in names) for names in (report.inputs, report.outputs))
    pools = tuple((pool.pool_id, pool.pool_size) for pool in report.activations.values())
    metrics = _metrics(report.memory_footprint, report.macc)
    return Analysis(inputs, outputs, tuple(layers), metrics, pools=pools, notes=_NOTES, c_name=report.c_name)


_NOTES = ("These are the figures of ST's compiler.",)


def _plain(name: str) -> str:
    return name.removesuffix("_output")


def _from_c_info(report: _CInfo) -> Analysis:
    nodes = [node for graph in report.graphs[:1] for node in graph.nodes]
    layers = tuple(Layer(node.name, "layer", (), (), None, None, node.macc) for node in nodes)
    return Analysis((), (), layers, _metrics(report.memory_footprint, total(node.macc for node in nodes)), notes=_NOTES)


def read_st_report(content: bytes, file: str) -> Analysis | None:
    """None if the JSON is of another kind."""
    try:
        content = content.decode("utf-8-sig").encode()
        kind = msgspec.json.decode(content, type=_Kind)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise MindportError(f"{file}: it is not valid JSON: {error}") from None
    try:
        if kind.json_schema_version:
            return _from_c_info(msgspec.json.decode(content, type=_CInfo, strict=False))
        if kind.memory_footprint or kind.c_layers:
            return _from_c_graph(msgspec.json.decode(content, type=_CGraph, strict=False))
    except (msgspec.DecodeError, ValueError) as error:
        raise MindportError(f"{file}: it cannot be read as a report of ST's compiler: {error}") from None
    return None
