"""Write a model as ONNX, NNEF or JSON. The output appears whole or not at all."""

import importlib.util
import os
from pathlib import Path

import onnx
import onnx_ir as ir
from google.protobuf import json_format  # type: ignore[import-untyped]

from transform.common.errors import MindportError
from transform.common.writing import move_into, staging
from transform.graph.analysis.facts import data_inputs, is_nameless
from transform.graph.io.nnef.containers import GRAPH_FILE
from transform.graph.io.nnef.packing import write_folder, write_tar
from transform.graph.io.reading import clear_errors
from transform.graph.passes.inputs import flags_to_fix
from transform.harness.worker import Worker, WorkerError

ENDINGS = (".onnx", ".nnef", ".nnef.tar", ".nnef.tgz", ".json")
_GZIP_ENDINGS = (".tgz", ".tar.gz")
_TRACT_SECONDS = 600
#: Protobuf holds less than 2 GiB in a file. This leaves room for the graph.
_MAX_INLINE_BYTES = (1 << 31) - (1 << 26)


def export_model(
    model: ir.Model, path: Path | str, *, force: bool = False, standard: bool = False, compress_submodels: bool = False
) -> None:
    """Write the model in the format that the path's ending names."""
    path = Path(path)
    check_target(path, force)
    try:
        with staging(path.parent) as scratch, clear_errors(model):
            new = scratch / path.name
            _write(model, new, standard, compress_submodels)
            made = [new, *(each for each in scratch.iterdir() if each != new)]
            for each in made:
                _check_free(path.with_name(each.name), force)
            move_into(path.parent, made)
    except OSError as error:
        raise MindportError(f"{path}: {error.strerror or error}") from error


def check_target(path: Path, force: bool) -> None:
    """Refuse early what `export_model` would refuse late."""
    if not path.name.lower().endswith((*ENDINGS, ".tar", *_GZIP_ENDINGS)):
        raise MindportError(f"{path}: the name must end in {', '.join(ENDINGS[:-1])} or {ENDINGS[-1]}")
    _check_free(path, force)


def _check_free(path: Path, force: bool) -> None:
    if os.path.lexists(path) and not force:
        raise MindportError(f"{path} exists; give --force to replace it")
    if path.is_dir() and not path.is_symlink() and any(path.iterdir()) and not (path / GRAPH_FILE).is_file():
        raise MindportError(f"{path} is a folder that holds something other than an NNEF model, so it is not replaced")


def _write(model: ir.Model, path: Path, standard: bool, compress_submodels: bool) -> None:
    name = path.name.lower()
    if name.endswith(".onnx"):
        return _write_onnx(_self_contained(model), path)
    if name.endswith(".json"):
        return _write_json(_self_contained(model), path)
    from transform.graph.io.nnef.writing.model import nnef_files
    from transform.graph.io.nnef.writing.sheet import Options

    files = nnef_files(model, Options(standard, compress_submodels))
    if name.endswith(".nnef"):
        write_folder(files, path)
    else:
        with path.open("wb") as stream:
            write_tar(files, stream, name.endswith(_GZIP_ENDINGS))
    return _try_open_sizes(model, path)


def _try_open_sizes(model: ir.Model, path: Path) -> None:
    """The writer knows the usual limits of tract's algebra. Where tract is installed, it has the last word."""
    shapes = [(value.name or "", list(map(_shown, value.shape or ()))) for value in data_inputs(model.graph)]
    if (flags := flags_to_fix(shapes)) and importlib.util.find_spec("tract"):
        with Worker("transform.graph.io.nnef.in_tract", _TRACT_SECONDS, advice="tract cannot be imported") as worker:
            try:
                complaint = worker.call("complaint", path.absolute())
            except WorkerError as error:
                complaint = str(error)
        if complaint:
            raise MindportError(f"tract cannot load the model at open sizes ({complaint}). Fix them: {flags}")


def _shown(dim: int | ir.SymbolicDim) -> int | str:
    return "?" if is_nameless(dim) else dim if isinstance(dim, int) else str(dim)


def _in_memory(tensor: ir.TensorProtocol) -> ir.TensorProtocol:
    if not isinstance(tensor, ir.ExternalTensor):
        return tensor
    return ir.Tensor(tensor.numpy(), tensor.dtype, name=tensor.name)


def _self_contained(original: ir.Model) -> ir.Model:
    """A copy that no longer points to files beside the original. Their data is mapped, not read."""
    model = original.clone()
    for top in (model.graph, *(function.graph for function in model.functions.values())):
        for value in (each for graph in (top, *top.subgraphs()) for each in graph.initializers.values()):
            value.const_value = value.const_value and _in_memory(value.const_value)
        for node in top.all_nodes():
            for name, attribute in list(node.attributes.items()):
                if isinstance(attribute.value, ir.ExternalTensor):
                    node.attributes[name] = ir.AttrTensor(name, _in_memory(attribute.value))
    return model


def _weight_bytes(model: ir.Model) -> int:
    return sum(value.const_value.nbytes for value in model.graph.initializers.values() if value.const_value)


def _field(number: int, length: int) -> bytes:
    """The start of a protobuf field of `length` bytes."""
    digits = [length >> shift & 127 for shift in range(0, max(length.bit_length(), 1), 7)]
    return bytes([number << 3 | 2, *(digit | 128 for digit in digits[:-1]), digits[-1]])


def _write_onnx(model: ir.Model, path: Path) -> None:
    """Protobuf would hold the weights twice more, so it only encodes what is around them."""
    if _weight_bytes(model) > _MAX_INLINE_BYTES:
        return ir.save(model, path, format="protobuf", external_data=f"{path.name}.data")
    heads = []
    for value in model.graph.initializers.values():
        if (tensor := value.const_value) is not None and tensor.dtype != ir.DataType.STRING:
            head = onnx.TensorProto(
                name=value.name, data_type=tensor.dtype, dims=tensor.shape.numpy()
            ).SerializeToString()
            head += _field(onnx.TensorProto.RAW_DATA_FIELD_NUMBER, tensor.nbytes)
            heads.append((_field(onnx.GraphProto.INITIALIZER_FIELD_NUMBER, len(head) + tensor.nbytes) + head, tensor))
            value.const_value = None
    proto = ir.to_proto(model)
    graph = proto.graph.SerializeToString()
    proto.ClearField("graph")
    length = len(graph) + sum(len(head) + tensor.nbytes for head, tensor in heads)
    with path.open("wb") as file:
        file.writelines([proto.SerializeToString(), _field(onnx.ModelProto.GRAPH_FIELD_NUMBER, length), graph])
        for head, tensor in heads:
            file.writelines([head, tensor.tobytes()])


def _write_json(model: ir.Model, path: Path) -> None:
    if _weight_bytes(model) > _MAX_INLINE_BYTES:
        raise MindportError("JSON is limited to 2 GiB of weights; write .onnx or NNEF")
    text = json_format.MessageToJson(ir.to_proto(model), preserving_proto_field_name=True, indent=2, sort_keys=True)
    path.write_bytes(text.encode() + b"\n")
