"""The reports of ST's compiler, in the layouts of its several versions."""

import json

import pytest

from transform import MindportError, load_model


def array(name, shape, size, **more):
    return {"tensors": [{"name": name, "shape": shape}], "c_type": "int8_t", "c_size_in_byte": size, **more}


C_GRAPH = {
    "version": "1.0",
    "c_name": "net",
    "macc": 40,
    "weights": 160,
    "activations": 64,
    "inputs": ["x_output"],
    "outputs": ["y_output"],
    "c_layers": [{"name": "y", "macc": 40, "rom": 160, "tensors": {"inputs": ["x_output"], "outputs": ["y_output"]}}],
    "c_arrays": [
        array("x_output", [1, 12], 12, mem_pool="user", scale=[0.5], zeropoint=[-1]),
        array("y_output", [1, 3], 3),
    ],
}
C_INFO = {
    "json_schema_version": "2.0",
    "memory_footprint": {"weights": 160, "activations": 64, "io": [0, 0], "kernel_ram": None, "series": "generic"},
    "memory_pools": [{"id": 2, "name": "ram", "used_size_bytes": 64}, {"id": 3, "name": "all", "used_size_bytes": 999}],
    "buffers": [
        {"id": 1, "name": "in_0", "shape": [12], "format": "STAI_FORMAT_S8", "size_bytes": 12, "mpool_id": 2},
        {"id": 2, "name": "out_0", "shape": [3], "format": "STAI_FORMAT_S8", "size_bytes": 3, "mpool_id": 2},
        {"id": 3, "name": "w", "is_param": True, "size_bytes": 160, "mpool_id": 4, "intq": {}},
    ],
    "graphs": [
        {
            "inputs": [1],
            "outputs": [2],
            "original_inputs": [{"name": "x", "shape": [1, 12]}],
            "original_outputs": [{"name": "y", "shape": [1, 3]}],
            "nodes": [
                {"name": "epoch_0", "mapping": "NODE_NO_X", "macc": 0},
                {"name": "y", "mapping": "NODE_HW", "macc": 40, "inputs": [1, 3], "outputs": [2]},
            ],
        }
    ],
}
REPORT = {
    "report_version": 1.1,
    "inputs": ["x"],
    "outputs": ["y"],
    "rom_inputs": [{"name": "x", "c_size": 12, "c_type": "int8_t"}],
    "rom_outputs": [{"name": "y", "c_size": 3, "c_type": "int8_t"}],
    "rom_n_macc": 40,
    "rom_size": 160,
    "ram_size": [64, 64],
    "layers": [
        {"name": "x", "type": "Input", "extras": {"rom_output": {"shape": [1, 1, 12, 1]}}},
        {
            "name": "y",
            "type": "Dense",
            "extras": {"n_macc": 40, "rom_size": 160, "rom_output": {"shape": [1, 1, 3, 1]}},
        },
    ],
}


def loaded(folder, report):
    (folder / "net.json").write_text(json.dumps(report))
    return load_model(folder / "net.json")


@pytest.mark.parametrize(
    ("report", "io"),
    [
        (C_GRAPH, (12, 3)),
        (C_GRAPH | {"version": "1.1", "memory_footprint": {"weights": 160, "activations": 64}}, (12, 3)),
        (C_INFO, (0, 0)),
        (REPORT, (12, 3)),
    ],
)
def test_each_layout_is_read_whole(report, io, tmp_path):
    model = loaded(tmp_path, report)
    assert (model.metrics.macc, model.metrics.weights, model.metrics.ram, model.metrics.io) == (40, 160, 64, io)
    assert [(x.name, x.size, x.dtype) for x in (*model.inputs, *model.outputs)] == [("x", 12, "int8"), ("y", 3, "int8")]
    assert [(layer.name, layer.macc, layer.weights) for layer in model.layers] == [("y", 40, 160)]
    assert "_IN_NUM 1" in model.render("c-header")


def test_what_a_file_lacks_is_unknown(tmp_path):
    model = loaded(tmp_path, json.loads(json.dumps(C_INFO).replace('"macc": 40', '"macc": 0')))
    assert (model.metrics.macc, model.layers[0].macc, model.metrics.rt_ram) == (None, None, None)
    assert "MACC" not in model.render("c-header") and "counts no MACC" in model.summary()
    model = loaded(tmp_path, C_GRAPH | {"inputs": [], "outputs": [], "c_layers": [], "c_arrays": []})
    assert (model.metrics.macc, model.metrics.ram, model.metrics.io) == (40, 64, None)
    with pytest.raises(MindportError, match="needs the size of every tensor"):
        model.render("c-header")
