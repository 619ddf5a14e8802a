"""Read a model of any format into the ONNX form. The format is told from the content, never from the name."""

import codecs
import graphlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TypeAlias, cast

import onnx
import onnx_ir as ir
from google.protobuf import json_format  # type: ignore[import-untyped]
from google.protobuf.message import DecodeError, EncodeError  # type: ignore[import-untyped]

from transform.common.errors import MindportError
from transform.graph.io import large_onnx
from transform.graph.io.nnef.containers import ARCHIVE_ENDINGS, GRAPH_FILE, Bundle, Loader, Reader, Rejoined, is_archive
from transform.graph.io.onnx_files import read_onnx
from transform.graph.io.other_files import refuse_other_files

Source: TypeAlias = Path | str | IO[bytes]

_ENDINGS = (*ARCHIVE_ENDINGS, ".tar.gz", ".tar", ".tgz", ".nnef", ".onnx", ".json")
_STREAM = "<stream>"
MAX_INLINED_NODES = 500_000

#: The tag of a binary model's first field, its IR version.
_ONNX_START = b"\x08"


def model_name(path: Path | str) -> str:
    """A model's file or folder name, without the endings of its format."""
    path = Path(path).absolute()
    path = path.parent if path.name == GRAPH_FILE else path
    name = path.resolve().name if path.name == ".." else path.name
    ending = next(filter(name.lower().endswith, _ENDINGS), "" if path.is_dir() else path.suffix)
    return name[: len(name) - len(ending)] or name


def read_model(
    source: Source, *, registries: Sequence[Path | str] = (), loaders: Mapping[str, Loader] | None = None
) -> ir.Model:
    """The model in an ONNX file, an NNEF folder or archive, or a binary stream of one.

    `registries` are files of further NNEF operations. `loaders` read further kinds of NNEF resource, by file ending.
    """
    reader = Reader(loaders or {})
    try:
        found = _from_path(Path(source), reader) if isinstance(source, Path | str) else _from_stream(source, reader)
    except OSError as error:
        raise MindportError(f"{error.filename or source}: {error.strerror or error}") from error
    if isinstance(found, ir.Model):
        _decode_names(found)
        return _within_limit(found, source)
    # Imported late: reading ONNX needs neither a parser nor algebra.
    from transform.graph.io.nnef.lowering.model import lower
    from transform.graph.io.nnef.registry import load_registry

    return _within_limit(lower(found, load_registry(registries)), source)


def _within_limit(model: ir.Model, source: Source) -> ir.Model:
    """A few small functions that each call the next many times would take for ever to inline."""
    calls = {key: [node.op_identifier() for node in each.graph.all_nodes()] for key, each in model.functions.items()}
    sizes: dict[ir.OperatorIdentifier, int] = {}
    for key in graphlib.TopologicalSorter(calls).static_order():
        sizes[key] = 1 + sum(sizes[called] for called in calls.get(key, ()))
    if sizes and sum(sizes.get(node.op_identifier(), 1) for node in model.graph.all_nodes()) > MAX_INLINED_NODES:
        name = source if isinstance(source, Path | str) else _STREAM
        raise MindportError(f"{name}: its submodels expand to more than the limit of {MAX_INLINED_NODES} operations")
    return model


def _decode_names(model: ir.Model) -> None:
    """Protobuf gives bytes for a name that is not UTF-8, and runtimes accept those."""
    for top in (model.graph, *(function.graph for function in model.functions.values())):
        for graph in (top, *top.subgraphs()):
            outputs = (value for node in graph for value in node.outputs)
            named: list[Any] = [graph, *graph, *graph.inputs, *graph.initializers.values(), *outputs]
            for each in named:
                if isinstance(each.name, bytes):
                    each.name = each.name.decode(errors="backslashreplace")


@contextmanager
def clear_errors(model: ir.Model | Path) -> Iterator[None]:
    """onnx-ir checks little when it reads, so a damaged model may only fail when it is worked on. So may our code."""
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError, RuntimeError, ir.passes.InvariantError) as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        if flaw := _flaw(read_model(model) if isinstance(model, Path) else model):
            raise MindportError(f"it is not valid ONNX: {flaw[:300]!r}") from error
        raise MindportError(f"MP009 a fault in mindport, please report it: {cause!r:.300}") from error


def _flaw(model: ir.Model) -> str:
    """What ONNX's own inference has against the model. Its checker would also refuse much that runtimes accept."""
    try:
        onnx.shape_inference.infer_shapes(ir.to_proto(model), check_type=True, strict_mode=True)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ir.serde.SerdeError) as error:
        return str(error).strip()
    except (ValueError, EncodeError):  # It is too large to ask.
        pass
    return ""


def _from_path(path: Path, reader: Reader) -> Bundle | ir.Model:
    if path.is_dir():
        return reader.folder(path)
    with path.open("rb") as stream:
        if not stream.seekable():
            return _from_stream(stream, reader, str(path))
        start = stream.read(512)
        refuse_other_files(start, path)
        if is_archive(start):
            stream.seek(0)
            return reader.archive(stream, str(path))
    if path.name == GRAPH_FILE:
        return reader.folder(path.parent)
    if is_json(start):
        return _from_json(path.read_bytes(), str(path))
    if path.suffix.lower() == ".json" and not start.startswith(_ONNX_START):
        raise MindportError(f"{path}: it is no JSON of a model or a report, which starts with a brace")
    if start.removeprefix(codecs.BOM_UTF8).lstrip().startswith((b"version ", b"# ")):
        raise MindportError(f"{path}: NNEF text must be named {GRAPH_FILE}, in a folder with its tensors")
    if path.stat().st_size < large_onnx.LARGE_FILE:
        return read_onnx(path.read_bytes(), str(path), path)
    try:
        rest, weights = large_onnx.split_weights(path)
    except (DecodeError, LookupError, TypeError, ValueError) as error:
        raise MindportError(f"{path}: it is cut off, or is no ONNX model") from error
    model = read_onnx(rest, str(path), path)
    for weight in weights:
        value = model.graph.initializers[weight.name or ""]
        value.const_value, value.shape = weight, ir.Shape(weight.shape.numpy())
    return model


def _from_stream(stream: IO[bytes], reader: Reader, name: str = _STREAM) -> Bundle | ir.Model:
    start = b""
    while len(start) < 512 and (piece := stream.read(512 - len(start))):
        start += piece
    refuse_other_files(start, name)
    whole = cast(IO[bytes], Rejoined(start, stream))
    if is_archive(start):
        return reader.archive(whole, name)
    return _from_json(whole.read(), name) if is_json(start) else read_onnx(whole.read(), name)


def is_json(start: bytes) -> bool:
    return start.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{")


def _from_json(content: bytes, name: str) -> ir.Model:
    if any(key in content for key in (b'"memory_footprint"', b'"c_layers"', b'"report_version"')):
        raise MindportError(
            f"{name}: it is a report of ST's compiler, with no graph: give its path to mindport inspect"
        )
    try:
        proto = json_format.Parse(content.decode("utf-8-sig"), onnx.ModelProto())
    except (json_format.ParseError, ValueError, RecursionError) as error:
        raise MindportError(f"{name}: it is not an ONNX model in JSON: {str(error).splitlines()[0][:200]}") from None
    return read_onnx(proto.SerializeToString(), name)
