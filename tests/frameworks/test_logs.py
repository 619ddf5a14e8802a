"""Converted code writes the event files that PyTorch and tensorboardX write, as TensorBoard reads them."""

import io

import numpy as np
import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData

from tests.helpers.converting import IMPORTS, converted
from tests.helpers.programs import value_of

COMMON = """
def log(folder):
    x = torch.arange(120.0).reshape(10, 1, 3, 4).sin()
    with SummaryWriter(folder, purge_step=2) as writer:
        writer.add_scalar("loss/train", nn.Parameter(x).mean(), torch.tensor(3).item(), 5.0)
        writer.add_scalar("rate", np.float64(0.25), global_step=-1)
        writer.add_scalars("parts/of", {"a": x.sum(), "b": 2}, 1)
        writer.add_histogram("weights", x, 2)
        writer.add_image("first", x[0].abs(), 1)
        writer.add_images("all", x.abs().repeat(1, 3, 1, 1), 1)
        writer.add_text("note", "größer | table", 4)
"""
ONLY_PYTORCH = """
        writer.add_histogram("few", x.numpy(), bins=9, max_bins=4)
        writer.add_image("bytes", (x[0, 0] * 99 + 100).byte(), dataformats="HW")
        writer.add_audio("tone", x.reshape(1, -1), 1, 8000)
        writer.add_pr_curve("curve", x.flatten() > 0.2, x.flatten().abs(), 1, 11)
        writer.add_hparams({"rate": 0.1, "kind": "sgd", "wide": True, "depth": 3}, {"score": x.max()}, run_name="run")
        writer.add_embedding(x.reshape(10, -1), list("abcdefghij"), x.abs()[..., :3], 2)
"""


def described(value):
    match value.WhichOneof("value"):
        case "simple_value":
            return round(value.simple_value, 4)
        case "image":
            return np.array(Image.open(io.BytesIO(value.image.encoded_image_string))).tolist()
        case "histo":
            figures = value.histo.min, value.histo.max, value.histo.num, value.histo.sum, value.histo.sum_squares
            return np.round([*figures, *value.histo.bucket_limit, *value.histo.bucket], 4).tolist()
        case "tensor":
            return (
                value.metadata,
                value.tensor.tensor_shape,
                value.tensor.string_val,
                np.round(value.tensor.float_val, 5).tolist(),
            )
        case "audio":
            samples = np.frombuffer(value.audio.encoded_audio_string, "<i2").tolist()
            return value.audio.sample_rate, value.audio.length_frames, samples
    return HParamsPluginData.FromString(value.metadata.plugin_data.content)


def contents(folder):
    found = {}
    for file in sorted(folder.rglob("events.out.tfevents.*")):
        for event in LegacyEventFileLoader(str(file)).Load():
            run = file.parent.relative_to(folder).as_posix()
            if event.HasField("session_log") and run == ".":
                found["restart"] = event.step, event.session_log.status
            for value in event.summary.value:
                found[run, value.tag, event.step] = described(value)
    return found


@pytest.mark.parametrize(("library", "more"), [("torch.utils.tensorboard", ONLY_PYTORCH), ("tensorboardX", "")])
def test_the_same_events(tmp_path, library, more):
    source, names = f"from {library} import SummaryWriter\n{COMMON}{more}", {}
    exec(IMPORTS + source, names)
    names["log"](str(tmp_path / "want"))
    result = converted(source)
    assert not result.diagnostics
    value_of(f"log({str(tmp_path / 'got')!r})", result.code, result.support)
    got, want = contents(tmp_path / "got"), contents(tmp_path / "want")
    assert got.keys() == want.keys()
    for key in want:
        assert got[key] == want[key], key
    if more:
        parts = [tmp_path / side / "00002" / "default" for side in ("got", "want")]
        np.testing.assert_allclose(*(np.loadtxt(part / "tensors.tsv") for part in parts), atol=1e-6)
        assert len({(part / "metadata.tsv").read_text() for part in parts}) == 1
        np.testing.assert_array_equal(*(Image.open(part / "sprite.png") for part in parts))
