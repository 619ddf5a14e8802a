"""The figures of ST's own compiler, from the _c_graph.json, _c_info.json or _report.json that it writes."""

import math
from collections.abc import Sequence
from typing import Any

import msgspec

from transform.common.errors import MindportError
from transform.graph.inspection.figures import Analysis, Layer, Metrics, TensorInfo, total

_SOURCE = "These are the figures of ST's compiler."
_DTYPES = {"float": "float32", "double": "float64"}
_DTYPES |= {f"{sign}{bits}": f"{kind}{bits}" for sign, kind in (("s", "int"), ("u", "uint")) for bits in (8, 16, 32)}


class _Footprint(msgspec.Struct):
    weights: int | None = None
    activations: int | None = None
    io: tuple[int, int] | None = None
    series: str = ""
    kernel_ram: int | None = None
    kernel_flash: int | None = None

    def metrics(self, macc: int | None, parameters: int | None = None) -> Metrics:
        # The runtime's size is only measured in a build for a device.
        runtime = (self.kernel_ram, self.kernel_flash) if "stm32" in self.series.lower() else (None, None)
        return Metrics(self.activations, self.io, self.weights, macc, *runtime, parameters=parameters)


def _dtype(name: str) -> str:
    name = name.lower().removeprefix("stai_format_").removeprefix("const ").removesuffix("_t")
    return _DTYPES.get(name, name)


def _check_version(version: str | float, major: int) -> None:
    if str(version).partition(".")[0] != str(major):
        raise ValueError(f"its version is {version}, and {major}.x is supported")


def _own_bytes(*sides: Sequence[TensorInfo]) -> tuple[int, int] | None:
    """What the inputs and the outputs take outside the activation buffer."""
    given, made = (total(0 if each.pool else each.nbytes for each in side) if side else None for side in sides)
    return None if given is None or made is None else (given, made)


class _Tensor(msgspec.Struct):
    name: str = ""
    shape: tuple[int, ...] | None = None


class _Array(msgspec.Struct):
    tensors: list[_Tensor] = []
    c_type: str = "?"
    c_size_in_byte: int | None = None
    c_mem_pool: str = ""
    #: Before version 1.2: "activations", "weights" or "user".
    mem_pool: str = ""
    scale: tuple[float, ...] | float = ()
    zeropoint: tuple[int, ...] | int = ()

    def info(self, tensor: _Tensor) -> TensorInfo:
        scales, zeros = (x if isinstance(x, tuple) else (x,) for x in (self.scale, self.zeropoint))
        pool = self.c_mem_pool or ("activations" if self.mem_pool == "activations" else "")
        name = tensor.name.removesuffix("_output")
        return TensorInfo(name, tensor.shape, _dtype(self.c_type), self.c_size_in_byte, scales, zeros, pool)  # type: ignore[arg-type]


class _Wiring(msgspec.Struct):
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()


class _CLayer(msgspec.Struct):
    name: str
    layer_type: str = "layer"
    macc: int | None = None
    rom: int | None = None
    tensors: _Wiring = msgspec.field(default_factory=_Wiring)


class _Pool(msgspec.Struct):
    pool_id: int | str
    pool_size: int


class _CGraph(msgspec.Struct):
    version: str | float
    memory_footprint: _Footprint = msgspec.field(default_factory=_Footprint)
    c_name: str = ""
    macc: int | None = None
    inputs: list[str] = []
    outputs: list[str] = []
    #: Before version 1.2 there is one pool of each kind, and these are their sizes.
    weights: dict[str, _Pool] | int | None = None
    activations: dict[str, _Pool] | int | None = None
    c_layers: list[_CLayer] = []
    c_arrays: list[_Array] = []

    def analysis(self) -> Analysis:
        _check_version(self.version, 1)
        tensors = {tensor.name: array.info(tensor) for array in self.c_arrays for tensor in array.tensors}
        if missing := [name for name in (*self.inputs, *self.outputs) if name not in tensors]:
            raise ValueError(f"no array holds the tensor {missing[0]!r}")
        layers = []
        for layer in self.c_layers:
            made = tuple(tensors.get(name) or _Array().info(_Tensor(name)) for name in layer.tensors.outputs)
            reads = tuple(name.removesuffix("_output") for name in layer.tensors.inputs)
            layers.append(Layer(layer.name, layer.layer_type, reads, made, None, layer.rom, layer.macc))
        inputs, outputs = (tuple(tensors[name] for name in names) for names in (self.inputs, self.outputs))
        footprint, pools = self.memory_footprint, _pools(self.activations)
        if footprint.activations is None and pools:
            footprint.activations = sum(size for _, size in pools)
        if footprint.weights is None and self.weights is not None:
            footprint.weights = sum(size for _, size in _pools(self.weights))
        footprint.io = footprint.io or _own_bytes(inputs, outputs)
        metrics = footprint.metrics(self.macc)
        return Analysis(inputs, outputs, tuple(layers), metrics, (), pools, (_SOURCE,), self.c_name)


def _pools(given: dict[str, _Pool] | int | None) -> tuple[tuple[int | str, int], ...]:
    if isinstance(given, int):
        return ((0, given),)
    return tuple((pool.pool_id, pool.pool_size) for pool in (given or {}).values())


class _Quantisation(msgspec.Struct):
    scales: tuple[float, ...] = ()
    offsets: tuple[int, ...] = ()


class _Buffer(_Tensor):
    id: int = -1
    format: str = "?"
    size_bytes: int | None = None
    is_param: bool = False
    mpool_id: int | None = None
    intq: _Quantisation | None = None


class _Node(msgspec.Struct):
    name: str
    description: str = ""
    type: str = ""
    mapping: str = ""
    macc: int | None = None
    inputs: list[int] = []
    outputs: list[int] = []
    subgraph_nodes: list["_Node"] = []

    @property
    def operator(self) -> str:
        parts = dict.fromkeys(part.operator for part in self.subgraph_nodes)
        return "+".join(parts) or self.description.removeprefix("Node kind=") or self.type or "layer"


class _Graph(msgspec.Struct):
    nodes: list[_Node]
    inputs: list[int] = []
    outputs: list[int] = []
    original_inputs: list[_Tensor] = []
    original_outputs: list[_Tensor] = []


class _MemoryPool(msgspec.Struct):
    id: int
    name: str = ""
    used_size_bytes: int = 0


class _Model(msgspec.Struct):
    name: str = ""
    n_params: int | None = None


class _Tool(msgspec.Struct):
    input_model: _Model = msgspec.field(default_factory=_Model)


class _Environment(msgspec.Struct):
    generated_model: _Model = msgspec.field(default_factory=_Model)
    tools: list[_Tool] = []


class _CInfo(msgspec.Struct):
    json_schema_version: str | float
    memory_footprint: _Footprint
    graphs: list[_Graph]
    buffers: list[_Buffer] = []
    memory_pools: list[_MemoryPool] = []
    environment: _Environment = msgspec.field(default_factory=_Environment)

    def analysis(self) -> Analysis:
        graph, notes = self.graphs[0] if self.graphs else _Graph([]), [_SOURCE]
        buffers = {buffer.id: buffer for buffer in self.buffers}
        holding = {buffer.mpool_id for buffer in self.buffers if not buffer.is_param}
        pools = {pool.id: pool for pool in self.memory_pools if pool.id in holding and pool.used_size_bytes}

        def info(number: int, original: _Tensor | None = None) -> TensorInfo:
            buffer = buffers.get(number) or _Buffer(str(number))
            name, shape, affine = buffer.name, buffer.shape, buffer.intq or _Quantisation()
            if original:
                # A buffer has a name of the compiler's, and may lack the batch.
                name, whole = original.name or name, original.shape or ()
                shape = whole if shape and len(whole) > len(shape) and math.prod(whole) == math.prod(shape) else shape
            pool = pools[buffer.mpool_id].name if buffer.mpool_id in pools else ""
            return TensorInfo(
                name, shape, _dtype(buffer.format), buffer.size_bytes, affine.scales, affine.offsets, pool
            )

        inputs, outputs = (
            tuple(map(info, numbers, originals if len(originals) == len(numbers) else [None] * len(numbers)))
            for numbers, originals in ((graph.inputs, graph.original_inputs), (graph.outputs, graph.original_outputs))
        )
        # The compiler for the STM32N6 lists epochs, of which the first and the last only mark the ends.
        nodes = [node for node in graph.nodes if node.outputs or node.macc or not node.mapping]
        has_macc = any(node.macc for node in nodes)
        if not has_macc:
            notes.append("This file counts no MACC. See ST's text report, or inspect the model itself.")
        layers = []
        for node in nodes:
            read = [buffers[number] for number in node.inputs if number in buffers]
            weights = total(buffer.size_bytes for buffer in read if buffer.is_param) if read else None
            names = tuple(buffer.name for buffer in read if not buffer.is_param)
            made = tuple(map(info, node.outputs))
            layers.append(Layer(node.name, node.operator, names, made, None, weights, node.macc if has_macc else None))
        parameters = next(filter(None, (tool.input_model.n_params for tool in self.environment.tools)), None)
        metrics = self.memory_footprint.metrics(total(node.macc for node in nodes) if has_macc else None, parameters)
        sizes = tuple((pool.id, pool.used_size_bytes) for pool in pools.values())
        name = self.environment.generated_model.name
        return Analysis(inputs, outputs, tuple(layers), metrics, (), sizes, tuple(notes), name)


class _Result(msgspec.Struct):
    name: str = ""
    c_size: int | None = None
    c_type: str = "?"
    fmt: dict[str, Any] = {}
    #: Height, width, channels and depth.
    shape: tuple[int, ...] | None = None


class _Extras(msgspec.Struct):
    n_macc: int | None = None
    n_params: int | None = None
    rom_size: int | None = None
    rom_output: _Result = msgspec.field(default_factory=_Result)


class _ModelLayer(msgspec.Struct):
    name: str
    type: str = "layer"
    inputs: tuple[str, ...] = ()
    extras: _Extras = msgspec.field(default_factory=_Extras)

    @property
    def result(self) -> TensorInfo:
        made = self.extras.rom_output
        shape = (1, *made.shape[:3]) if made.shape and made.shape[3:] == (1,) else made.shape
        return TensorInfo(self.name, shape, _dtype(str(made.fmt.get("format", "?"))), made.c_size)


class _Report(msgspec.Struct):
    report_version: str | float
    name: str = ""
    layers: list[_ModelLayer] = []
    inputs: list[str] = []
    outputs: list[str] = []
    rom_inputs: list[_Result] = []
    rom_outputs: list[_Result] = []
    rom_n_macc: int | None = None
    rom_size: int | None = None
    ram_size: list[int] | int | None = None
    ram_io_size: tuple[int, int] | None = None
    model_n_params: int | None = None
    allocate_inputs: bool = msgspec.field(default=False, name="_allocate_inputs")
    allocate_outputs: bool = msgspec.field(default=False, name="_allocate_outputs")

    def analysis(self) -> Analysis:
        _check_version(self.report_version, 1)
        shapes = {layer.name: layer.result.shape for layer in self.layers}

        def side(names: list[str], ends: list[_Result], is_inside: bool) -> tuple[TensorInfo, ...]:
            pool = "activations" if is_inside else ""
            return tuple(
                TensorInfo(end.name, shapes.get(name), _dtype(end.c_type), end.c_size, pool=pool)
                for name, end in zip(names, ends, strict=True)
            )

        inputs = side(self.inputs, self.rom_inputs, self.allocate_inputs)
        outputs = side(self.outputs, self.rom_outputs, self.allocate_outputs)
        layers = tuple(
            Layer(x.name, x.type, x.inputs, (x.result,), x.extras.n_params, x.extras.rom_size, x.extras.n_macc)
            for x in self.layers
            if x.type != "Input"
        )
        ram = max(self.ram_size, default=None) if isinstance(self.ram_size, list) else self.ram_size
        io = _own_bytes(inputs, outputs) or self.ram_io_size
        metrics = Metrics(ram, io, self.rom_size, self.rom_n_macc, parameters=self.model_n_params)
        notes = (_SOURCE, "The layers are the model's, before fusing. This file has no scales or zero points.")
        return Analysis(inputs, outputs, layers, metrics, (), _pools(ram), notes, self.name)


#: Each kind, by a key that it has.
_KINDS: dict[str, type[_CInfo | _Report | _CGraph]] = {
    "json_schema_version": _CInfo,
    "report_version": _Report,
    "memory_footprint": _CGraph,
    "c_layers": _CGraph,
}


def read_st_report(content: bytes, file: str) -> Analysis | None:
    """None if the JSON is of another kind."""
    try:
        content = content.decode("utf-8-sig").encode()
        keys = msgspec.json.decode(content, type=dict[str, msgspec.Raw])
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise MindportError(f"{file}: it is not valid JSON: {error}") from None
    kind = next((kind for key, kind in _KINDS.items() if key in keys), None)
    try:
        return msgspec.json.decode(content, type=kind, strict=False).analysis() if kind else None
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise MindportError(f"{file}: it cannot be read as a report of ST's compiler: {error}") from None
