"""The parts of `mindport verify --run` that need neither framework."""

import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers.projects import mindport
from transform import MindportError
from transform.verify.runs.probe import errors
from transform.verify.runs.probe.storage import Reader, Writer
from transform.verify.runs.recordings import check_recording

STATE = {"models": [], "tensors": {}, "place": None}


def recording(**changes):
    writer = Writer(io.BytesIO())
    writer.event({"event": "start", "command": ["train.py"], "seed": 0})
    writer.event({"event": "loss", "place": ["train.py", 3], "value": writer.array(np.float32([1.5])) | changes})
    writer.event({"event": "step", "optimizer": None, "place": None, "state": None})
    totals = {"steps": 1, "calls": 0, "optimizers": 0, "python_seeds": [], "numpy_seeds": [], "is_cut": False}
    writer.event({"event": "end", "state": STATE, **totals})
    return writer.file.getvalue()


def test_a_sound_recording_opens(tmp_path):
    (tmp_path / "run").write_bytes(recording())
    assert check_recording(tmp_path / "run")["steps"] == 1
    reader = Reader(tmp_path / "run")
    assert reader.values(list(reader.events())[1]["value"]).tolist() == [1.5]


def test_any_cut_or_changed_byte_is_refused(tmp_path):
    data, path = recording(), tmp_path / "run"
    cuts = [data[:length] for length in range(0, len(data), 3)]
    flips = [data[:at] + bytes([data[at] ^ 16]) + data[at + 1 :] for at in range(len(data))]
    for damaged in [*cuts, *flips, data + b"E", recording(at=9), recording(dtype="object")]:
        path.write_bytes(damaged)
        with pytest.raises(MindportError):
            check_recording(path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a", "--run", "train.py", "--replay", "newer"], "in another format than 1"),
        (["a", "--run", "train.py", "--replay", "a/train.py"], "is not a recording"),
        (["a", "a", "--run", "absent.py"], "there is no script absent.py"),
        (["a", "a", "--run", "../newer"], "there is no script"),
        (["a", "a", "--run", "'train.py"], "cannot be read"),
        (["a", "a", "--run", "train.py", "--cwd", ".."], "is no folder in"),
        (["a", "a", "--run", "train.py", "--build", "Net()"], "--build does not go with --run"),
        (["a", "--run", "train.py"], "use --record or --replay"),
        (["a/train.py", "a", "--run", "train.py"], "needs folders"),
        (["a", "--run", "train.py", "--replay", "newer", "--steps", "3"], "the recording fixes it"),
        (["a", "a"], "give --build"),
    ],
)
def test_wrong_usage_runs_nothing(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a").mkdir()
    (tmp_path / "a" / "train.py").touch()
    (tmp_path / "newer").write_bytes(recording().replace(b"recording 1", b"recording 2"))
    result = mindport("verify", *arguments)
    assert result.exit_code == 2 and message in result.stderr


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(0, 10**6), st.integers(1, 3000), st.sampled_from(["normal", "uniform", "exponential"]))
def test_weights_drawn_alike_pass_and_others_do_not(seed, count, kind):
    want, got = getattr(np.random.default_rng(seed), kind)(size=(2, count))
    assert errors.are_drawn_alike(want, got)
    assert count < 500 or not (errors.are_drawn_alike(want, got * 3) or errors.are_drawn_alike(want, got + 1))


@pytest.mark.parametrize("wrong", [np.nan, np.inf, 1.01])
def test_one_wrong_value_is_seen_beside_a_mask(wrong):
    want = np.float32([-np.inf, -1e9, np.nan, *[1] * 30])
    got = np.float32([*want[:-1], wrong])
    assert errors.of_values(want, want) == 0 and errors.of_values(want, got) > 1e-3
