"""Read an ONNX file, and refuse one that is damaged or reaches outside its folder."""

import graphlib
import logging
import math
from collections.abc import Iterable, Iterator
from pathlib import Path

import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from transform.common.errors import MindportError
from transform.graph.analysis.control import bodies
from transform.graph.analysis.schemas import find_schema
from transform.graph.io.other_files import LFS_ADVICE, LFS_POINTER

_STANDARD_DOMAINS = ("", "ai.onnx")

# What onnx-ir would log about a damaged graph, we raise.
logging.getLogger("onnx_ir").addHandler(logging.NullHandler())


def read_onnx(content: bytes, name: str, path: Path | None = None) -> ir.Model:
    """The model, with its nodes in running order. External weights stay beside `path` until they are asked for."""
    try:
        proto = onnx.ModelProto.FromString(content)
        del content
        if not proto.HasField("graph") or not proto.graph.output or not proto.opset_import:
            raise MindportError("it is cut off, or is no ONNX model: it lacks a graph with outputs, or an opset")
        for entry in (*proto.opset_import, *(each for function in proto.functions for each in function.opset_import)):
            entry.domain = "" if entry.domain in _STANDARD_DOMAINS else entry.domain
        _check_calls(proto)
        has_external_data = False
        for tensor in _tensors(proto):
            _check_tensor(tensor)
            has_external_data |= tensor.data_location == tensor.EXTERNAL
        _check_nodes(proto)
        model = ir.serde.deserialize_model(proto)
        for graph in (model.graph, *(function.graph for function in model.functions.values())):
            if not _is_in_order(graph, set()):
                _sort(graph)
            if has_external_data:
                _place_external_data(graph, path)
    except DecodeError as error:
        raise MindportError(f"{name}: it is cut off, or is no ONNX model") from error
    except (onnx.checker.ValidationError, ir.serde.SerdeError, ValueError, TypeError) as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise MindportError(f"{name}: it is not valid ONNX: {str(cause).strip()[:300]!r}") from error
    except MindportError as error:
        raise MindportError(f"{name}: {error}") from error
    return model


def _nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        for attribute in node.attribute:
            if attribute.type == attribute.GRAPH:
                yield from _nodes(attribute.g.node)


def _tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    if model.graph.sparse_initializer:
        raise MindportError("it has sparse initializers, which are not supported")
    yield from model.graph.initializer
    for owner in (model.graph, *model.functions):
        for node in _nodes(owner.node):
            for attribute in node.attribute:
                if attribute.type == attribute.TENSOR and not attribute.ref_attr_name:
                    yield attribute.t
                elif attribute.type == attribute.GRAPH:
                    yield from attribute.g.initializer


def _check_tensor(tensor: onnx.TensorProto) -> None:
    if min(tensor.dims, default=0) < 0 or not tensor.data_type:
        raise MindportError(f"the tensor {tensor.name!r} has a negative size or no type")
    kind = ir.DataType(tensor.data_type)
    if tensor.data_location == tensor.EXTERNAL or kind == ir.DataType.STRING:
        return
    count = math.prod(tensor.dims)
    if tensor.HasField("raw_data"):
        is_whole = len(tensor.raw_data) == (count * kind.bitwidth + 7) // 8
    else:
        held = len(getattr(tensor, onnx.helper.tensor_dtype_to_field(tensor.data_type)))
        is_whole = held == count or kind.bitwidth < 8 or kind in (ir.DataType.COMPLEX64, ir.DataType.COMPLEX128)
    if not is_whole:
        raise MindportError(f"the data of the tensor {tensor.name!r} does not fit its shape {list(tensor.dims)}")


def _check_nodes(model: onnx.ModelProto) -> None:
    """ONNX's own checker copies the weights and refuses much that runtimes accept, so it only sees single nodes."""
    versions = {entry.domain: entry.version for entry in model.opset_import}
    context = onnx.checker.C.CheckerContext()
    context.ir_version, context.opset_imports = onnx.IR_VERSION, versions
    for node in _nodes(model.graph.node):
        if node.domain in _STANDARD_DOMAINS and "" not in versions:
            raise MindportError(f"it uses {node.op_type!r}, and names no version of the standard operators")
        is_plain = not any(part.type in (part.GRAPH, part.TENSOR) for part in node.attribute)
        schema = None if node.domain else find_schema(node.op_type, versions[""])
        if is_plain and schema and not schema.deprecated:
            onnx.checker.check_node(node, context)


def _check_calls(model: onnx.ModelProto) -> None:
    calls = {
        (function.domain, function.name, function.overload): {
            (node.domain, node.op_type, node.overload) for node in _nodes(function.node)
        }
        for function in model.functions
    }
    try:
        graphlib.TopologicalSorter(calls).prepare()
    except graphlib.CycleError as error:
        raise MindportError(f"the function {error.args[1][0][1]!r} calls itself, in a cycle") from error


def _is_in_order(graph: ir.Graph, known: set[ir.Value]) -> bool:
    """Whether every value is made before it is read. Raises if one is never made."""
    known.update(graph.inputs, graph.initializers.values())
    in_order = True

    def is_ready(value: ir.Value | None) -> bool:
        if value is None or value in known:
            return True
        if value.producer() is None:
            raise MindportError(f"the value {value.name!r} is read, and nothing makes it")
        return False

    for node in graph:
        in_order &= all([is_ready(value) for value in node.inputs])  # noqa: C419 (every input is looked at)
        for body in bodies(node):
            in_order &= _is_in_order(body, known)
        known.update(node.outputs)
    return all([is_ready(value) for value in graph.outputs]) and in_order  # noqa: C419


def _sort(graph: ir.Graph) -> None:
    try:
        graph.sort()
    except ValueError as error:
        raise MindportError("its graph has a cycle") from error


def _place_external_data(graph: ir.Graph, path: Path | None) -> None:
    for value in graph.initializers.values():
        if isinstance(value.const_value, ir.ExternalTensor):
            value.const_value = _placed(value.const_value, path)
    for node in graph:
        for name, attribute in list(node.attributes.items()):
            if isinstance(attribute.value, ir.ExternalTensor):
                node.attributes[name] = ir.AttrTensor(name, _placed(attribute.value, path))
            elif isinstance(attribute.value, ir.Graph):
                _place_external_data(attribute.value, path)


def _placed(tensor: ir.ExternalTensor, model: Path | None) -> ir.ExternalTensor:
    """Download caches link a model and its data into one store, so the folder behind the model's link counts too."""
    where = f"the external data {str(tensor.location)!r} of the tensor {tensor.name!r}"
    if model is None:
        raise MindportError(f"{where} is missing: a stream has no folder")
    location = Path(tensor.location)
    real = (model.parent / location).resolve()
    folders = [folder for folder in (model.parent.resolve(), model.resolve().parent) if real.is_relative_to(folder)]
    if location.is_absolute() or not folders:
        raise MindportError(f"{where} is outside the model's folder")
    if not real.is_file():
        raise MindportError(f"{where} is missing")
    if real.stat().st_nlink > 1:
        raise MindportError(f"{where} is a hard link, which may lead outside the model's folder: copy the file")
    if real.stat().st_size < 1024 and real.read_bytes().startswith(LFS_POINTER):
        raise MindportError(f"{where} is {LFS_ADVICE}")
    offset = tensor.offset or 0
    if offset < 0 or offset + tensor.nbytes > real.stat().st_size or tensor.length not in (None, 0, tensor.nbytes):
        raise MindportError(f"{where} is cut off, or does not fit the tensor's shape")
    return ir.ExternalTensor(
        str(real.relative_to(folders[0])),
        tensor.offset,
        tensor.length,
        tensor.dtype,
        shape=tensor.shape,
        name=tensor.name or "",
        base_dir=folders[0],
    )
