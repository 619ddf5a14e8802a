"""NNEF's containers and resources, and what bad ones are told."""

import gzip
import io
import json
import tarfile

import numpy as np
import onnx_ir as ir
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.graph.oracles import assert_same, run_onnx, run_tract
from tests.helpers.nnef_samples import (
    COMPOSITIONAL,
    TRACT,
    as_folder,
    as_tar,
    dat,
    document,
    noise,
    quantised_convolution,
    scaling,
    through_submodels,
    under,
    with_submodels,
)
from transform.common.errors import MindportError
from transform.graph.inspection.loaded import load_model
from transform.graph.io.nnef import containers
from transform.graph.io.nnef.registry import load_registry
from transform.graph.io.reading import model_name, read_model

X = noise(1, 4)
MACOS = {"._graph.nnef": b"\0\5\26\7", "._w.dat": b"\0\5", "__MACOSX/graph.nnef": b"\0", ".git/graph.nnef": b"\0"}


class Trickle(io.RawIOBase):
    """Like a pipe: it cannot seek, and gives less than it is asked for."""

    def __init__(self, content):
        self._rest = io.BytesIO(content)

    def read(self, size=-1):
        return self._rest.read(min(size, 100))


def read(files, **options):
    return read_model(io.BytesIO(as_tar(files)), **options)


@pytest.mark.parametrize("wrapper", [None, ".", "my model.nnef", "/a/b"])
@pytest.mark.parametrize("container", ["folder", "tar", "tgz", "stream"])
def test_every_container_gives_the_same_model(container, wrapper, tmp_path):
    files = with_submodels() | MACOS | {"README.md": "notes"}
    files = under(wrapper, files) if wrapper else files
    source = tmp_path / "named like a model.onnx"
    if container == "folder":
        as_folder({name.lstrip("/"): content for name, content in files.items()}, source)
    else:
        source.write_bytes(as_tar(files, "w" if container == "tar" else "w:gz"))
    model = read_model(Trickle(source.read_bytes()) if container == "stream" else source)
    assert_same(run_onnx(model, [X]), [through_submodels(X)])


def test_onnx_comes_from_a_stream_and_nnef_from_its_graph_file(tmp_path):
    model = read_model(as_folder(scaling(1), tmp_path / "a.b.nnef") / "graph.nnef")
    again = read_model(Trickle(ir.to_proto(model).SerializeToString()))
    assert_same(run_onnx(again, [X]), [X * noise(1, 4, seed=1)])
    names = ["a.b.nnef/graph.nnef", "a.b.nnef", "a.b.nnef.tgz", "a.b.onnx"]
    assert {model_name(tmp_path / name) for name in names} == {"a.b"}


def test_text_as_people_save_it():
    text = scaling(1)["graph.nnef"].replace("{", "{\t# 缩放").replace("\n", "\r\n")
    for content in (text.encode("utf-8-sig"), text.encode("gbk"), text.replace("\r\n", "\r").encode()):
        assert_same(run_onnx(read(scaling(1) | {"graph.nnef": content}), [X]), [X * noise(1, 4, seed=1)])


def test_extended_identifiers_and_labels_with_paths(tmp_path):
    text = """version 1.0; graph g(i"in:0") -> (i"/out \\"1\\"") {
        i"in:0" = external(shape = [1, 4]);
        graph = variable(shape = [1, 4], label = "/onnx::Conv/w.0");
        i"/out \\"1\\"" = add(i"in:0", graph); }"""
    as_folder({"graph.nnef": text, "onnx::Conv/w.0.dat": dat(X)}, tmp_path)
    model = read_model(tmp_path)
    assert [value.name for value in (*model.graph.inputs, *model.graph.outputs)] == ["in:0", '/out "1"']
    assert_same(run_onnx(model, [X]), run_tract(tmp_path, [X]))


def test_a_quantised_model_takes_and_gives_bytes(tmp_path):
    x = np.random.default_rng(1).integers(0, 100, (1, 4, 6, 7), np.uint8)
    model = load_model(as_folder(quantised_convolution(), tmp_path))
    (ours,), (theirs,) = run_onnx(model.onnx, [x]), run_tract(tmp_path, [x])
    assert ours.dtype == np.uint8 and len(np.unique(ours)) > 20
    assert np.abs(ours.astype(int) - theirs).max() <= 1
    assert [(each.scales, each.zero_points) for each in model.inputs + model.outputs] == [
        ((0.125,), (50,)),
        ((0.5,), (120,)),
    ]


@pytest.mark.parametrize("item_type", [0x2040, 0x3040])
def test_blocks_of_four_bits(item_type, tmp_path):
    random = np.random.default_rng(2)
    blocks = b"".join(np.float16(random.random()).tobytes() + random.bytes(16) for _ in range(6))
    header = (
        b"\x4e\xef\1\0" + np.uint32([len(blocks), 2, 3, 64, *[0] * 6, 2**32 - 1, 0x5452 << 16 | item_type]).tobytes()
    )
    files = document("y = linear(x, w);", (2, 64), TRACT, w=noise(3, 64)) | {"w.dat": header.ljust(128, b"\0") + blocks}
    model = load_model(as_folder(files, tmp_path))
    assert_same(run_onnx(model.onnx, [noise(2, 64)]), run_tract(tmp_path, [noise(2, 64)]), 2e-2)
    assert (model.metrics.parameters, model.metrics.weights) == (192, 108)


def test_a_registry_adds_and_replaces_operations(tmp_path):
    registry = tmp_path / "acme.nnef"
    registry.write_text("""
        fragment acme_mish(x: tensor<scalar>, gain: scalar = 2.0) -> (y: tensor<scalar>) { y = onnx_Mish(x) * gain; }
        fragment neg(x: tensor<scalar>) -> (y: tensor<scalar>) { y = onnx_LeakyRelu(x, alpha = -1); }""")
    files = document(
        "m = acme_mish(x); y = neg(m);", (1, 4), "fragment acme_mish(x: tensor<scalar>) -> (y: tensor<scalar>);"
    )
    assert_same(run_onnx(read(files, registries=[registry]), [X]), [np.abs(2 * X * np.tanh(np.log1p(np.exp(X))))])
    with pytest.raises(MindportError, match="unsupported operations: 'acme_mish'"):
        read(files)
    registry.write_text("fragment acme_mish(x: tensor<scalar>) -> (y: tensor<scalar>);")
    with pytest.raises(MindportError, match=r"acme.nnef: the fragment 'acme_mish' needs a body"):
        read(files, registries=[registry])


def test_loaders_give_tensors_and_settings():
    body = "k = tract_resource_get('settings', 'gains[1]'); y = x * k + w + v;"
    files = {"graph.nnef": document(body, (1, 4), w=X, v=X)["graph.nnef"], "settings.json": '{"gains": [1, 2.5]}'}
    stream = io.BytesIO()
    np.save(stream, X)
    files |= {"w.npy": stream.getvalue(), "all.safetensors": safetensors.numpy.save({"v": X})}
    loaders = {
        ".json": lambda name, file: {name: json.load(file)},
        ".npy": lambda name, file: {name: np.load(io.BytesIO(file.read()))},
    }
    assert_same(run_onnx(read(files, loaders=loaders), [X]), [4.5 * X])
    with pytest.raises(MindportError, match=r"settings.json: the loader for .json failed"):
        read(files | {"settings.json": "{"}, loaders=loaders)


def nested(depth, calls=1):
    files, body = scaling(0), "y = x;" + " y = tract_core_submodel(y, label = 'm');" * calls
    for _ in range(depth):
        files = document(body, (1, 4), TRACT) | {"m.nnef.tgz": as_tar(files, "w:gz")}
    return files


def fragment(body, call="y = f(x, n = 60);"):
    return document(
        call, (1, 4), f"{COMPOSITIONAL} fragment f(x: tensor<scalar>, n: integer) -> (y: tensor<scalar>) {{ {body} }}"
    )


GOOD = scaling(0)
W = GOOD["w.dat"]
BAD = {
    "graph.nnef:6:12: expected a value, but found ';'": document("y = add(x, ;"),
    "graph.nnef:7:1: expected .*';'.*, but found '}'": document("y = relu(x)"),
    r"graph.nnef:6:10: .* but found '\$'": document("y = relu($);"),
    "graph.nnef:6:.*the file ends": {"graph.nnef": document("y = relu(x);")["graph.nnef"][:-3]},
    "graph.nnef:6:.*the argument 'x' is given twice": document("y = relu(x = x, x = x);"),
    "graph.nnef: the text is UTF-16": {"graph.nnef": GOOD["graph.nnef"].encode("utf-16")},
    "version 2.0 is not supported": {"graph.nnef": GOOD["graph.nnef"].replace("1.0", "2.0")},
    "graph.quant:2:5: expected ':'": GOOD | {"graph.quant": '\n"y" linear_quantize();'},
    "the line of 'y' in graph.quant lacks 'bits'": GOOD | {"graph.quant": '"y": linear_quantize(min = 0.0);'},
    "unsupported operations: 'update', 'magic'": document("p = update(x, x); y = magic(p);"),
    "graph.nnef:6:3: relu: 'z' is not defined": document("y = relu(z);"),
    "the argument 'strides' is not supported": document("y = box(x, size = [1, 1, 1, 1], strides = [1, 1, 2, 2]);"),
    r"shape \[1, 4, 6, 7\] cannot become \[5, -1\]": document("y = reshape(x, shape = [5, -1]);"),
    "conv: a filter of shape .* does not fit 4 channels": document("y = conv(x, w);", w=noise(2, 3, 1, 1)),
    "add: Add does not fit": document("y = add(x, w);", w=noise(1, 3)),
    "the graph names 'y', and never assigns it": document("z = relu(x);"),
    "the symbol 'T' is used": document("y = tile(x, repeats = [T]);", ["2 * T"], TRACT),
    "w.dat: the header gives 16 bytes of data, but the file holds 15": GOOD | {"w.dat": W[:-1]},
    "w.dat: the header gives 16 bytes of data, but the file holds 17": GOOD | {"w.dat": W + b"\0"},
    r"w.dat: the header gives 16 bytes of data, but its shape \[9, 4\]": GOOD | {"w.dat": W[:12] + b"\x09" + W[13:]},
    "w.dat: not an NNEF 1.x tensor": GOOD | {"w.dat": b"some text".ljust(140)},
    "w.dat: it is a Git LFS pointer": GOOD | {"w.dat": b"version https://git-lfs".ljust(140)},
    r"w.dat has the shape \[2, 2\], and the graph says \[1, 4\]": GOOD | {"w.dat": dat(noise(2, 2))},
    "there is no tensor 'w.dat'": {"graph.nnef": GOOD["graph.nnef"]},
    "there is no graph.nnef": {"w.dat": W, "._graph.nnef": b""},
    "no graph.nnef at the top, but one each in 'a' and 'b'": under("a", GOOD) | under("b", GOOD),
    "w.dat: the file is given twice": [*GOOD.items(), ("./w.dat", W)],
    "'m' is given twice, by m/graph.nnef and m.nnef.tar": GOOD | under("m", GOOD) | {"m.nnef.tar": as_tar(GOOD)},
    "'../w.dat' points outside the archive": GOOD | {"../w.dat": W},
    "m.nnef.tar: the archive is damaged": GOOD | {"m.nnef.tar": b"nonsense"},
    "there is no submodel 'm'": document("y = tract_core_submodel(x, label = 'm');"),
    "the submodel 'm' takes shape": document("y = tract_core_submodel(x, label = 'm');") | under("m", GOOD),
    "m.nnef.tgz: submodels are nested more than 8 deep": nested(9),
    "m/m: submodels are nested more than 8 deep": {"m/" * depth + "graph.nnef": "" for depth in range(10)},
    "its submodels expand to more than the limit": nested(8, calls=9),
    "limit of 64 fragments": fragment("y = f(x, n = n);"),
    "expands to more than its limit": fragment("y = f(f(x, n = n - 1), n = n - 1) if n > 0 else x;"),
    "more than the limit of 1048576 items": fragment("y = [[0] * 2 ^ n];"),
    "nested deeper than the limit": document(f"y = {'relu(' * 300}x{')' * 300};"),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_is_told_its_place_and_cause(message):
    with pytest.raises(MindportError, match=message):
        read(BAD[message])


def test_a_tar_file_that_is_cut_off_in_a_tensor(tmp_path):
    (tmp_path / "m.tar").write_bytes(as_tar(document("y = add(x, w);", w=noise(1, 4, 6, 7)))[:2000])
    with pytest.raises(MindportError, match=r"m.tar/w.dat: the data ends after"):
        read_model(tmp_path / "m.tar")


def test_the_deepest_nesting_that_is_allowed_works():
    assert_same(run_onnx(read(nested(8)), [X]), [X * noise(1, 4)])


def test_a_label_cannot_reach_out_of_its_folder(tmp_path):
    as_folder({"secret.dat": W, "m/graph.nnef": GOOD["graph.nnef"].replace("'w'", "'../secret'")}, tmp_path)
    with pytest.raises(MindportError, match="there is no tensor"):
        read_model(tmp_path / "m")


@pytest.mark.parametrize(
    "name, kind, size, message",
    [
        ("filler", tarfile.REGTYPE, 9 << 30, "limit of 8 GiB"),
        ("graph.nnef", tarfile.REGTYPE, 1 << 30, "limit of 32 MiB"),
        ("name", tarfile.GNUTYPE_LONGNAME, 1 << 30, "a header claims"),
        ("w.dat", tarfile.SYMTYPE, 0, "a link"),
    ],
)
def test_a_member_is_refused_by_its_header_alone(name, kind, size, message):
    member = tarfile.TarInfo(name)
    member.size, member.type = size, kind
    with pytest.raises(MindportError, match=message):
        read_model(io.BytesIO(gzip.compress(member.tobuf(tarfile.GNU_FORMAT))))


def test_nested_archives_count_against_one_limit(monkeypatch):
    monkeypatch.setattr(containers, "MAX_UNPACKED_BYTES", 100_000)
    inner = as_tar(GOOD | {"filler": bytes(60_000)}, "w:gz")
    read(GOOD | {"a.nnef.tgz": inner})
    with pytest.raises(MindportError, match=r"b.nnef.tgz/filler: the model unpacks to more"):
        read(GOOD | {"a.nnef.tgz": inner, "b.nnef.tgz": inner})


def loads_or_is_refused(content):
    try:
        model = load_model(io.BytesIO(content))
    except MindportError:
        return False
    return bool(model.summary())


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.data())
def test_damaged_bytes_never_crash(data):
    files = data.draw(st.sampled_from([quantised_convolution(), with_submodels()]))
    name = data.draw(st.sampled_from([*files, "the archive"]))
    content = files.get(name) or as_tar(files, data.draw(st.sampled_from(["w", "w:gz"])))
    content = content.encode() if isinstance(content, str) else content
    start = data.draw(st.integers(0, len(content)))
    end = start + data.draw(st.sampled_from([0, 1, 4, len(content)]))
    damaged = content[:start] + data.draw(st.binary(max_size=4)) + content[end:]
    loads_or_is_refused(as_tar(files | {name: damaged}) if name in files else damaged)


WORDS = [
    "x",
    "w",
    "0",
    "-1",
    "3",
    "1.5",
    "1e99",
    "99999999999",
    "[]",
    "[1, 2]",
    "[0, 0, 0, 0]",
    "[(1, 1), (1, 1)]",
    "'a'",
]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.data())
def test_any_arguments_give_a_model_or_an_error(data):
    name, operation = data.draw(st.sampled_from(sorted(load_registry().items())))
    needed = [key for key, default in operation.parameters.items() if default is None or data.draw(st.booleans())]
    arguments = ", ".join(f"{key} = {data.draw(st.sampled_from(WORDS))}" for key in needed)
    head = data.draw(st.sampled_from(["", TRACT]))
    loads_or_is_refused(as_tar(document(f"y = {name}({arguments});", head=head, w=noise(4, 4, 1, 1))))


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.data())
def test_a_flipped_bit_in_a_compressed_archive_is_noticed(data):
    content = bytearray(as_tar(document("y = add(x, w);", w=noise(1, 4, 6, 7)), "w:gz"))
    whole = gzip.decompress(content)
    content[data.draw(st.integers(10, len(content) - 1))] ^= 1 << data.draw(st.integers(0, 7))
    assert not loads_or_is_refused(bytes(content)) or gzip.decompress(content) == whole
