"""mindport inspect: figures, the memory plan, boards, templates and drawings."""

import csv
import io
import itertools
import json
import subprocess
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.graph.inspect_macc import our_products, products_of_onnx_tool
from benchmarks.graph.light_models import FOLDER, NAMES, save_light_model
from tests.helpers.nnef_samples import as_folder, noise, onnx_model, quantised_convolution, with_submodels
from transform.cli import main
from transform.common.errors import MindportError
from transform.graph.inspection.boards import Board, read_board
from transform.graph.inspection.loaded import LoadedModel, load_model

ST_REPORT = Path(__file__).parents[2] / "fixtures" / "inspect" / "keywords_c_graph.json"
HOSTILE = '=*/ "\\N??/ <script>alert(1)</script> &x; ${1/0}\x1b[2J\n#error'


def inspect(*arguments):
    return CliRunner().invoke(main, ["inspect", *map(str, arguments)], catch_exceptions=False)


def saved(model, path):
    ir.save(model, path)
    return path


@pytest.fixture
def small(tmp_path):
    text = """g (float[N, 1, 32, 32] x) => (float[N, 6] y) {
        c = Conv<pads = [1, 1, 1, 1]>(x, w, b) r = Relu(c) p = GlobalAveragePool(r)
        s = Shape<end = 1>(p) t = Concat<axis = 0>(s, rest) f = Reshape(p, t) g = Gemm(f, m, n) y = Softmax(g) }"""
    weights = {"w": noise(48, 1, 3, 3), "b": noise(48), "m": noise(48, 6), "n": noise(6), "rest": [-1]}
    return saved(onnx_model(text, **weights), tmp_path / "small net.onnx")


@pytest.fixture
def hostile(tmp_path):
    model = onnx_model("g (float[2] x) => (float[2] y) { y = Add(x, w) }", w=noise(2))
    model.graph.inputs[0].name, model.graph.outputs[0].name, model.graph[0].name = HOSTILE, "9 " + HOSTILE, HOSTILE
    return saved(model, tmp_path / "=1+<b>.onnx")


def test_the_figures_of_a_small_network(small):
    model = load_model(small, shapes={"N": 1})
    assert [(layer.operator, layer.parameters, layer.macc) for layer in model.layers] == [
        ("Conv", 480, 48 * 32 * 32 * 9 + 48),
        ("Relu", 0, 48 * 32 * 32),
        ("GlobalAveragePool", 0, 48 * 32 * 32),
        ("Reshape", 0, 0),
        ("Gemm", 294, 48 * 6 + 6),
        ("Softmax", 0, 90),
    ]
    figures = {"ram": 2 * 48 * 32 * 32 * 4, "io": (4096, 24), "weights": 774 * 4, "macc": 541_104}
    assert model.row() == {"session": "small net", **figures, "rt_ram": None, "rt_flash": None, "latency": None}
    assert inspect(small, "--shape", "x=1x1x32x32").stdout == model.summary() + "\n"


def test_what_cannot_be_known_stays_empty(small, tmp_path):
    custom = saved(
        onnx_model("g (float[2] x) => (float[2] y) { m = own.Magic(x) y = Relu(m) }"), tmp_path / "custom.onnx"
    )
    result = inspect(small, tmp_path / "absent.onnx", custom, ST_REPORT, "--format", "csv")
    assert result.stdout.splitlines() == [
        "session,ram,io,weights,macc,rt_ram,rt_flash,latency",
        "small net,,,3096,,,,",
        'custom,,"(8, 8)",0,,,,',
        'keywords,280,"(0, 24)",1560,1632,1200,9000,',
    ]
    assert result.exit_code == 2
    assert all(
        words in result.stderr for words in ("--shape N=SIZE", "absent.onnx: No such file", "Magic cannot be counted")
    )


@pytest.mark.parametrize(
    "shape, message",
    [
        ("M=1", "no input or dimension 'M'"),
        ("x=1x2x32x32", "does not fit"),
        ("N=one", "cannot read"),
        ("N=-1", "cannot"),
    ],
)
def test_a_bad_shape_is_refused(small, shape, message):
    result = inspect(small, "--shape", shape)
    assert result.exit_code == 2 and message in result.stderr


def test_a_size_of_minus_one_is_open():
    model = onnx_model("g (float[1, 1] x) => (float[?, ?] y) { y = Relu(x) }")
    model.graph.inputs[0].shape = ir.Shape([-1, -1])
    assert LoadedModel("open", model).metrics.macc is None


def test_a_quantised_model_counts_in_bytes(tmp_path):
    (row,) = json.loads(inspect(as_folder(quantised_convolution(), tmp_path), "--format", "json").stdout)
    assert (row["parameters"], row["weights"], row["ram"], row["io"]) == (111, 108 + 12, 126, [168, 126])
    assert [layer["operator"] for layer in row["layers"]] == ["Conv", "MaxPool"]
    assert (row["inputs"][0]["scales"], row["inputs"][0]["zero_points"]) == ([0.125], [50])


def test_submodels_and_loops_are_counted(tmp_path):
    metrics = load_model(as_folder(with_submodels(), tmp_path)).metrics
    assert (metrics.parameters, metrics.macc) == (16, 16)
    text = """g (float[3] h, float[5, 3] x) => (float[3] y) { y = Scan<num_scan_inputs = 1, body = step
        (float[3] old, float[3] item) => (float[3] new) { p = MatMul(old, w) new = Add(p, item) }>(h, x) }"""
    metrics = LoadedModel("loop", onnx_model(text, w=noise(3, 3))).metrics
    assert (metrics.parameters, metrics.macc, metrics.ram) == (9, 5 * (9 + 3), 28)


def test_products_agree_with_onnx_tool(tmp_path):
    path = save_light_model("squeezenet", tmp_path)
    assert our_products(path) == products_of_onnx_tool(path)


def assert_no_live_tensors_overlap(graph, plan, size):
    """Runs the graph on a model of the buffer, which records for each byte the tensor that wrote it last."""
    places = {name: slice(each.offset, each.offset + each.size) for each in plan for name in each.tensors}
    memory, marks = np.zeros(size, np.int16), {}
    for mark, node in enumerate(graph.node, 1):
        output = node.output[0]
        if node.op_type in ("Reshape", "Dropout", "Identity") and node.input[0] in places:
            assert places[output] == places[node.input[0]]
            marks[output] = marks[node.input[0]]
        elif output in places:
            assert places[output].stop <= size
            memory[places[output]] = marks[output] = mark
        # Checked after the write, since a layer reads its inputs while it writes.
        for name in node.input:
            assert name not in places or (memory[places[name]] == marks[name]).all(), name


@pytest.mark.parametrize("name", NAMES)
def test_no_live_tensors_overlap_in_the_light_models(name):
    model = load_model(FOLDER / f"light_{name}.onnx")
    assert_no_live_tensors_overlap(onnx.load(FOLDER / f"light_{name}.onnx").graph, model.memory_plan, model.metrics.ram)
    planned = {name: each.size for each in model.memory_plan for name in each.tensors}
    assert all(planned[tensor.name] == tensor.nbytes for layer in model.layers[:-2] for tensor in layer.outputs)
    peak = max(layer.live for layer in model.layers)
    assert peak <= model.metrics.ram <= 1.1 * peak


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(st.sampled_from(["Concat", "ReduceMax", "Identity", "Relu"]), *[st.integers(0, 99)] * 2), max_size=14
    )
)
def test_no_live_tensors_overlap_in_any_graph(steps):
    lines = []
    for index, (op_type, first, second) in enumerate(steps, 1):
        pair = f"<axis = 0>(t{first % index}, t{second % index})"
        lines.append(f"t{index} = {op_type}{pair if op_type == 'Concat' else f'(t{first % index})'}")
    model = onnx_model(f"g (float[3] t0) => (float[?] y) {{ {' '.join(lines)} y = Neg(t{len(steps)}) }}")
    loaded = LoadedModel("any", model)
    assert_no_live_tensors_overlap(ir.to_proto(model).graph, loaded.memory_plan, loaded.metrics.ram)
    planned = set(itertools.chain.from_iterable(each.tensors for each in loaded.memory_plan))
    assert planned >= {f"t{index}" for index, step in enumerate(steps, 1) if step[0] != "Identity"}


def test_latency_says_where_it_was_measured(small):
    result = inspect(small, "--latency", "--shape", "N=1", "--format", "json")
    assert json.loads(result.stdout)[0]["latency"] > 0 and "this machine" in result.stderr
    assert "this machine" in inspect(small, "--latency", "--shape", "N=1").stdout
    assert "give --shape" in inspect(small, "--latency").stderr


@pytest.mark.parametrize(
    "text",
    [
        'name = "Disco"\r\nseries = "stm32h7"\r\nram = "1.5 KiB" # 内存\r\nflash = 0x100000',
        '\ufeff{"Name": "Disco", "series": "stm32h7", "RAM": 1536, "flash": "1M"}',
        '{"description": "Disco", "series": "stm32h7", "memory_pool": {"ram": ["1KB", 512], "flash": ["1MB"]}}',
    ],
)
def test_boards_as_people_write_them(text, tmp_path):
    (tmp_path / "board").write_bytes(text.encode())
    assert read_board(tmp_path / "board") == Board("Disco", "stm32h7", 1536, 1 << 20)


@pytest.mark.parametrize(
    "text", ["ram = 1", 'ram = "1 GiGa"\nflash = 1', "ram = -1\nflash = 1", "{", "ram = 0.5\nflash = 1"]
)
def test_bad_boards(text, tmp_path):
    (tmp_path / "board").write_text(text)
    with pytest.raises(MindportError, match="not a board's description"):
        read_board(tmp_path / "board")


@pytest.mark.parametrize("ram, flash, status", [(1504, 10560, 0), (1503, 10560, 1), (1504, 10559, 1)])
def test_a_model_fits_to_the_byte(ram, flash, status, tmp_path):
    (tmp_path / "board.toml").write_text(f"ram = {ram}\nflash = {flash}")
    result = inspect(ST_REPORT, "--board", tmp_path / "board.toml")
    assert result.exit_code == status and ("does not fit" in result.stdout) == bool(status)


def test_an_unknown_size_is_never_said_to_fit(small, tmp_path):
    (tmp_path / "board.toml").write_text('ram = "1GB"\nflash = "1GB"')
    result = inspect(small, "--board", tmp_path / "board.toml")
    assert result.exit_code == 2 and "--shape N=SIZE" in result.stderr


def test_templates_get_the_variables_of_st(tmp_path):
    (tmp_path / "t.mako").write_text("${[name, inputs, allocate_inputs, allocate_outputs, activations]}")
    tensor = {"name": "features", "original_name": "features", "idx": 0, "shape": (1, 256), "size": 256}
    tensor |= {"c_type": "int8_t", "c_size": 256, "c_mem_pool": "heap_overlay_pool"}
    tensor |= {"quantization": {"scales": [0.0625], "zero_points": [-128]}}
    assert load_model(ST_REPORT).render(tmp_path / "t.mako") == str(["keywords", [tensor], True, False, [(0, 280)]])


@pytest.mark.parametrize("bad", ["${nothing}", "${1 / 0}", "${inputs[7]}", "${1 +}", "% endfor", "<% import absent %>"])
def test_a_template_error_names_its_line(bad, tmp_path):
    (tmp_path / "t.mako").write_text(f"first\n${{name}}\n{bad}\nlast\n")
    result = inspect(ST_REPORT, "--template", tmp_path / "t.mako", "-o", tmp_path / "out.h")
    assert result.exit_code == 2 and "t.mako:3: " in result.stderr and not (tmp_path / "out.h").exists()


def test_the_shipped_header_compiles_and_keeps_names_as_text(hostile, tmp_path):
    assert inspect(hostile, "--template", "c-header", "-o", tmp_path / "a.h").exit_code == 0
    load_model(as_folder(quantised_convolution(), tmp_path / "q.nnef")).render("c-header", tmp_path / "q.h")
    (tmp_path / "main.c").write_text("""
        #include <stdio.h>
        #include "a.h"
        #include "q.h"
        #include "q.h"
        int main(void) {
            q_in_1_t input[Q_IN_1_SIZE];
            int shape[Q_IN_1_RANK] = Q_IN_1_SHAPE;
            printf("%d %d %g %d %s", (int) sizeof input, shape[3], Q_IN_1_SCALE, Q_OUT_1_ZERO_POINT,
                   MODEL_1__B_IN_1_NAME);
            return 0;
        }""")
    subprocess.run(["gcc", "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "main.c"], cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "a.out"], text=True) == f"168 7 0.125 120 {HOSTILE}"


def test_names_stay_text_in_csv_and_on_a_terminal(hostile):
    (row,) = csv.DictReader(io.StringIO(inspect(hostile, "--format", "csv").stdout))
    assert row["session"] == "'=1+<b>"
    assert "\x1b" not in load_model(hostile).summary()


def texts(svg):
    return ["".join(each.itertext()) for each in ElementTree.parse(svg).iter("{http://www.w3.org/2000/svg}text")]


@pytest.mark.parametrize("name", ['"];x[\\N \\', "<script>&x; &amp; &#0;", "</B>\0{a|b}\n"])
def test_names_stay_text_in_drawings(name, tmp_path):
    model = onnx_model("g (float[2] x) => (float[2] y) { y = Relu(x) }")
    model.graph.inputs[0].name = name
    for ending in ("svg", "html"):
        LoadedModel(name, model).draw(tmp_path / f"m.{ending}")
    assert name.replace("\0", "\\x00").replace("\n", "\\n") in texts(tmp_path / "m.svg")
    tags = []
    page = HTMLParser()
    page.handle_starttag = lambda tag, attributes: tags.extend([tag, *dict(attributes)])
    page.feed((tmp_path / "m.html").read_text())
    assert "svg" in tags and not {"script", "src", "href", "link", "b"} & set(tags)


def test_repeated_blocks_are_folded(tmp_path):
    for ending in ("svg", "png"):
        assert inspect(FOLDER / "light_resnet50.onnx", "--draw", tmp_path / f"m.{ending}").exit_code == 0
    labels = [" ".join(text.split()) for text in texts(tmp_path / "m.svg")]
    assert [text[-1] for text in labels if text.startswith("Block 2 ")] == ["2", "3", "5", "2"]
    assert labels.count("Conv") == 1 + 4 + 3
    assert (tmp_path / "m.png").read_bytes().startswith(b"\x89PNG")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.png", "m.svg"]


def test_a_perceptron_is_folded(tmp_path):
    layers = " ".join(f"p{index} = MatMul(t{index}, w) t{index + 1} = Relu(p{index})" for index in range(40))
    model = onnx_model(f"g (float[1, 3] t0) => (float[1, 3] t40) {{ {layers} }}", w=noise(3, 3))
    LoadedModel("mlp", model).draw(tmp_path / "m.svg")
    assert texts(tmp_path / "m.svg").count("MatMul") <= 2


def test_without_graphviz_it_says_how_to_get_it(small, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    result = inspect(small, "--draw", tmp_path / "m.svg")
    assert result.exit_code == 2 and "apt install graphviz" in result.stderr


def test_an_input_is_never_overwritten(small):
    before = small.read_bytes()
    assert inspect(small, "-o", small).exit_code == 2 and small.read_bytes() == before


@pytest.mark.parametrize(
    "old, new, message",
    [
        ('"1.2"', '"3.0"', "version is 3.0"),
        ('"macc": 90', '"macc": []', r"c_layers\[1\].macc"),
        ("}\n", "", "not valid JSON"),
        ("{", "// a remark\n{", "starts with a brace"),
    ],
)
def test_a_bad_report_of_st(old, new, message, tmp_path):
    (tmp_path / "r.json").write_text(ST_REPORT.read_text().replace(old, new))
    with pytest.raises(MindportError, match=message):
        load_model(tmp_path / "r.json")
