"""`mindport verify --run`. `python -m benchmarks.runs` tries more faults and more programs."""

import json
import os
import shutil
import sys
import textwrap

import pytest

import transform
from benchmarks.runs.faults import FAULTS, ORIGINAL
from benchmarks.runs.programs import write_program
from benchmarks.without_torch import python_without_torch
from tests.helpers.forking import ForkingWorker
from tests.helpers.projects import FIXTURES, mindport
from transform.harness.worker import Worker
from transform.verify.runs import comparing
from transform.verify.runs.comparing import RunOptions, record_run, replay_run, verify_run

BY_HAND = FIXTURES / "verify" / "by_hand"
TRAIN = RunOptions("train.py")
START = "import torch\nfrom torch import nn\n"


@pytest.fixture(autouse=True)
def forks(monkeypatch):
    monkeypatch.setattr(comparing, "Worker", ForkingWorker)


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(comparing, "Worker", ForkingWorker)
        record_run(ORIGINAL, folder / "training", RunOptions("train.py", steps=7))
        record_run(BY_HAND / "original", folder / "by_hand", TRAIN)
    return folder


def script_in(folder, text):
    folder.mkdir(exist_ok=True)
    (folder / "train.py").write_text(textwrap.dedent(text))
    return folder


def converted(folder, text):
    transform.convert_tree(script_in(folder.with_name(f"{folder.name}_source"), text), folder)
    return folder


def by_hand(recordings, way):
    options = RunOptions(f'train.py "{way}"')
    return replay_run(BY_HAND / "original", BY_HAND / "port", recordings / "by_hand", options)


@pytest.mark.parametrize(
    "name",
    ["lost moving average", "lost average in a dict", "dropped loss term", "wrong augmentation", "missing eval()"],
)
def test_finds_a_planted_fault_at_its_step_and_lines(name, recordings, tmp_path):
    verdict = replay_run(ORIGINAL, FAULTS[name].plant(tmp_path), recordings / "training", TRAIN)
    assert FAULTS[name].is_found(verdict), verdict.culprit


def test_a_report_goes_on_after_the_difference_and_keeps_text_as_text(recordings, tmp_path):
    port, page = FAULTS["schedule off by one"].plant(tmp_path), tmp_path / "report.html"
    arguments = ["--replay", recordings / "training", "--report", page, "--format", "json"]
    result = mindport("verify", port, "--run", "train.py <b>bold", *arguments)
    found = json.loads(result.stdout)
    assert (result.exit_code, found["format"], found["same"]) == (1, 1, False)
    assert (found["culprit"]["step"], found["culprit"]["what"]) == (6, "learning rates")
    gaps = [abs(step["original_loss"] - step["converted_loss"]) for step in found["steps"]]
    assert max(gaps[:6]) < 1e-5 < gaps[6]
    text = page.read_text()
    assert "&lt;b&gt;bold" in text and "<b>bold" not in text and "Net.conv" in text and "Loss (SGD)" in text


@pytest.mark.parametrize("seed", [0, 1])
def test_the_conversion_of_a_random_program_passes(seed, tmp_path):
    verdict = verify_run(*write_program(seed, tmp_path), TRAIN)
    assert verdict.same and len(verdict.steps) == 10, verdict.culprit


@pytest.mark.parametrize("way", ["compiled", "cell"])
def test_a_port_with_mindspores_own_layers_and_other_names_passes(way, recordings):
    verdict = by_hand(recordings, way)
    assert verdict.same and len(verdict.steps) == 5 and not verdict.unpaired
    assert {"draws", "outputs", "gradients", "weights", "buffers"} <= {check.what for check in verdict.checks}


@pytest.mark.parametrize(
    ("way", "step", "what"),
    [
        ("small start", 1, "initial weights"),
        ("norm's momentum", 1, "buffers"),
        ("ends early", 4, "steps"),
        ("goes on", 6, "calls"),
    ],
)
def test_finds_the_faults_of_a_port_by_hand(way, step, what, recordings):
    culprit = by_hand(recordings, way).culprit
    assert (culprit.step, culprit.what) == (step, what)


def test_rounding_that_would_build_up_is_no_difference(tmp_path):
    text = f"""{START}
model = nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 1))
optimizer, x = torch.optim.SGD(model.parameters(), lr=3), torch.randn(8, 4)
for step in range(60):  # so long a stride doubles an error at nearly every step
    optimizer.zero_grad()
    model(x).sin().mean().backward()
    optimizer.step()
"""
    options = RunOptions("train.py", steps=60)
    verdict = verify_run(script_in(tmp_path / "a", text), converted(tmp_path / "b", text), options)
    assert verdict.same and len(verdict.steps) == 60, verdict.culprit


def test_the_last_digit_of_a_large_angle_is_no_difference_but_another_angle_is(tmp_path):
    text = f"""{START}
rates = (torch.arange(16.0) * -0.37).exp()
angles = torch.arange(0, 20_000, 100.0)[:, None] * rates

class Clock(nn.Module):
    def forward(self, time):
        return torch.cat([torch.sin(time * rates), (time * rates).cos()], 1)

model = nn.Sequential(Clock(), nn.Linear(32, 2))
model.register_buffer("table", angles.sin() + torch.cos(angles))
model.register_buffer("turns", torch.view_as_real(torch.polar(torch.ones_like(angles), angles * 2)))
model(torch.rand(8, 1) * 9000)
"""
    original = script_in(tmp_path / "a", text)
    right = verify_run(original, converted(tmp_path / "b", text.replace(".exp()", ".exp() * (1 + 2**-20)")), TRAIN)
    assert right.same, right.culprit
    assert not verify_run(original, converted(tmp_path / "c", text.replace("0.37", "0.37001")), TRAIN).same


def test_a_norm_of_values_that_hardly_spread_may_magnify_rounding_but_not_differ(tmp_path):
    text = f"""{START}
x = 0.5 + 0.003 * torch.randn(4, 8, 4, 16) * (torch.rand(4, 8, 4, 16) < 0.2)
for norm in nn.BatchNorm2d(8, eps=1e-5), nn.GroupNorm(2, 8), nn.LayerNorm([4, 16]):
    nn.Sequential(norm, nn.Linear(16, 2))(x)
"""
    original = script_in(tmp_path / "a", text)
    right = verify_run(original, converted(tmp_path / "b", text), TRAIN)
    assert right.same, right.culprit
    assert not verify_run(original, converted(tmp_path / "c", text.replace("1e-5", "1.01e-5")), TRAIN).same


def test_a_call_that_is_only_traced_needs_no_partner(tmp_path):
    text = START + "model, x = nn.Sequential(nn.Linear(2, 2)), torch.rand(1, 2)\n{}\nmodel(x)"
    traces = "torch.jit.trace(model, x); torch.jit.trace_module(model, dict(forward=x))"
    original = script_in(tmp_path / "a", text.format(traces))
    verdict = verify_run(original, converted(tmp_path / "b", text.format("")), TRAIN)
    assert verdict.summary.startswith("The runs agree over 1 call"), verdict.summary


def test_a_path_into_the_original_leads_the_port_to_its_own_files(tmp_path):
    original = script_in(tmp_path / "a", "import net\n")
    script_in(original / "src", f"{START}nn.Linear(2, 2)(torch.ones(1, 2))")
    (original / "src" / "train.py").rename(original / "src" / "net.py")
    transform.convert_tree(original, tmp_path / "b")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(comparing, "Worker", Worker)
        patch.setenv("PYTHONPATH", str(original / "src"), prepend=os.pathsep)
        assert verify_run(original, tmp_path / "b", TRAIN).same


def test_without_an_optimiser_the_calls_are_compared_and_a_lone_draw_is_named(tmp_path):
    text = f"""{START}
model, word = nn.Sequential(nn.Embedding(9, 8), nn.Linear(8, 9)), torch.zeros(2, 1).long()
for _ in range(4):
    word = torch.multinomial((model(word)[:, -1] / 0.8).softmax(-1), 1)
"""
    original = script_in(tmp_path / "a", text)
    right = verify_run(original, converted(tmp_path / "b", text), TRAIN)
    assert right.summary == "The runs agree over 4 calls of their models."
    wrong = verify_run(original, converted(tmp_path / "c", text.replace("0.8", "0.9")), TRAIN)
    assert (wrong.culprit.what, wrong.culprit.original.line) == ("draws", 6) and wrong.unpaired[0].matters


@pytest.mark.parametrize(
    ("right", "wrong", "what"),
    [("0.9 * speed", "0.8 * speed", "weights"), ("[1.0, 2.0]", "[2.0, 1.0]", "initial weights")],
)
def test_only_what_is_random_is_given_to_the_port_unchecked(right, wrong, what, tmp_path):
    text = f"""{START}
model = nn.Linear(2, 2, bias=False)
model.register_buffer("table", torch.tensor([1.0, 2.0]))
speed = model.weight.detach() * 0
for step in range(3):
    model.zero_grad()
    model(torch.randn(4, 2)).pow(2).mean().backward()
    speed = 0.9 * speed + model.weight.grad
    model.weight.data -= 0.1 * speed
"""
    port = converted(tmp_path / "b", text.replace(right, wrong))
    assert verify_run(script_in(tmp_path / "a", text), port, TRAIN).culprit.what == what


def test_a_loop_in_a_library_with_an_installed_ms_support(tmp_path):
    library = """
        import torch

        class Wrapped(torch.optim.Optimizer):
            def __init__(self, inner):
                self.inner = inner

            def step(self, closure=None):
                return self.inner.step(closure=closure)

        def fit(model, data):
            optimizer = Wrapped(torch.optim.Adam(model.parameters()))
            for batch in torch.utils.data.DataLoader(data, 2, shuffle=True):
                optimizer.step(closure=lambda: model(batch).sum().backward())
    """
    script_in(tmp_path / "site", library).joinpath("train.py").rename(tmp_path / "site" / "trainer.py")
    text = f"{START}import trainer\ntrainer.fit(nn.Sequential(nn.Linear(3, 4), nn.Dropout1d()), torch.rand(6, 3))"
    transform.convert_tree(script_in(tmp_path / "site", text), tmp_path / "site_port")
    for side, site in (("a", tmp_path / "site"), ("b", tmp_path / "site_port")):
        script_in(tmp_path / side, f"import sys; sys.path.append({str(site)!r})\n" + (site / "train.py").read_text())
    verdict = verify_run(tmp_path / "a", tmp_path / "b", TRAIN)
    assert verdict.same and [step.optimizer for step in verdict.steps] == ["Adam"] * 3, verdict.culprit


def test_a_script_in_a_folder_whose_ms_support_only_forwards(tmp_path):
    text = f"""{START}
layer = nn.Sequential(nn.Linear(3, 3), nn.Dropout1d())
layer(torch.randperm(6).reshape(2, 3).float())
"""
    (tmp_path / "a").mkdir()
    for name in ("first", "second"):
        script_in(tmp_path / "a" / name, text)
    transform.convert_tree(tmp_path / "a", tmp_path / "b")
    name = min(("first", "second"), key=lambda name: (tmp_path / "b" / name / "ms_support.py").stat().st_size)
    assert "forwarder" in (tmp_path / "b" / name / "ms_support.py").read_text()
    assert verify_run(tmp_path / "a", tmp_path / "b", RunOptions("train.py", cwd=name)).same


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("import json\njson.loads('{')", r"the original stopped: JSONDecodeError(.|\n)*train.py:2: json.loads"),
        ("import argparse\nargparse.ArgumentParser().error('no data')", "its last message: .*no data"),
        (f"{START}torch.optim.SGD(nn.Linear(1, 1).parameters())", "built an optimiser, but ended without"),
        ("print('nothing')", "nothing to compare"),
        ("open({tree!r} + '/train.py', 'w')", "does not let a script write to"),
    ],
)
def test_says_why_the_original_gave_no_run(text, message, tmp_path):
    tree = script_in(tmp_path / "a", text.replace("{tree!r}", repr(str(tmp_path / "a"))))
    before = (tree / "train.py").read_text()
    with pytest.raises(transform.MindportError, match=message):
        record_run(tree, tmp_path / "recording", TRAIN)
    assert (tree / "train.py").read_text() == before
    assert [path.name for path in tmp_path.rglob("*")] == ["a", "train.py"]


def test_a_port_that_takes_no_step_could_not_be_compared(recordings):
    with pytest.raises(transform.MindportError, match="the port ended without taking a step"):
        by_hand(recordings, "no step")


def test_with_real_processes_a_port_that_hangs_is_named_and_no_tree_is_written_to(recordings, tmp_path, monkeypatch):
    monkeypatch.undo()
    port = shutil.copytree(BY_HAND / "port", tmp_path / "my 项目")
    (port / "out").symlink_to(port)
    with (port / "train.py").open("a") as script:
        script.write("    open('out/log', 'w').close()\n    while step == 1: __import__('time').sleep(1)\n")
    options = ["--replay", recordings / "by_hand", "--mindspore-python", python_without_torch(), "--timeout", 5]
    result = mindport("verify", port, "--run", "python train.py", *options, "--torch-python", sys.executable)
    assert result.exit_code == 2
    assert "the port took no step and did not end in 5 s" in result.stderr and "while step == 1" in result.stderr
    assert sorted(path.name for path in port.iterdir()) == ["out", "train.py"]
