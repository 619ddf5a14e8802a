"""A project and its libraries, through wheels and pip, where PyTorch is absent."""

import subprocess
import sys
import zipfile
from types import SimpleNamespace

import pytest

from benchmarks.without_torch import make_environment
from tests.helpers.installed import install
from tests.helpers.projects import ROOT, contents, mindport, tree
from tests.helpers.scripts import assert_same_text, run_script
from transform.libraries import building, patches

STEPPER = {
    "stepper/__init__.py": """\
from pathlib import Path

import torch
from spread import spread

RATE = float(Path(__file__).with_name("rate.txt").read_text())


def greeting():
    return "original"


def step(model, optimizer, x):
    assert isinstance(optimizer, torch.optim.Optimizer)
    optimizer.zero_grad()
    loss = spread(model(x))
    loss.backward()
    optimizer.step()
    return loss.item()
""",
    "stepper/rate.txt": "0.1\n",
}
MAIN = """\
import stepper
import torch
import yaml
from torch import nn

model = nn.Linear(2, 1)
nn.init.constant_(model.weight, 0.5)
optimizer = torch.optim.SGD(model.parameters(), lr=stepper.RATE)
x = torch.tensor(yaml.safe_load("[[1.0, 2.0], [3.0, 5.0], [0.0, 1.0]]"))
print([stepper.step(model, optimizer, x) for _ in range(3)], stepper.greeting())
"""
PATCHES = 'format = 1\n[[patch]]\nname = "stepper.greeting"\nreason = "To be seen."\nnew = "return \'patched\'"\n'


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("libraries")
    site = folder / "site"
    install(site, "stepper", STEPPER, ["torch>=2", "spread-tools", "plain[torch]"])
    # It imports nothing, and only its users hand it tensors.
    install(site, "spread-tools", {"spread.py": "def spread(x):\n    return x.std()\n"}, ["torch"])
    install(site, "plain", {"plain.py": ""}, ['torch; extra == "torch"', 'pyyaml; extra == "torch"'])
    tree(folder, {"project/main.py": MAIN, "patches/stepper.toml": PATCHES})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(site))
        patch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        for module in (building, patches):
            patch.setattr(module, "PATCHES", folder / "patches")
        mindport("convert", folder / "project", "-o", folder / "out")  # leaves an ms_support.py in the way
        result = mindport("convert", folder / "project", "-o", folder / "out", "--libraries", sys.executable, "--force")
        assert result.exit_code == 0, result.output
        yield SimpleNamespace(folder=folder, site=site, out=folder / "out")


def libraries(*names, into):
    return mindport("libraries", *names, "--python", sys.executable, "-o", into)


def test_project_runs_after_pip_install(made, tmp_path, monkeypatch):
    want = run_script("main.py", cwd=made.folder / "project")
    python = make_environment(tmp_path / "env")
    install(next(python.parents[1].glob("lib/*/site-packages")), "plain", {"plain.py": ""})
    monkeypatch.delenv("PYTHONPATH")
    # With no index, a requirement that led to PyTorch would fail.
    pip = [python, "-m", "pip", "--isolated", "install", "--no-index", "--no-compile", "--disable-pip-version-check"]
    done = subprocess.run([*pip, "-r", made.out / "requirements-mindspore.txt"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests/helpers/one_thread"))
    done = subprocess.run([python, "-B", "main.py"], cwd=made.out, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert_same_text(done.stdout, want.replace("original", "patched"))
    assert mindport("check", made.out).exit_code == 0


def test_wheel_keeps_the_licence_and_requires_mindspore(made):
    with zipfile.ZipFile(made.out / "wheels/stepper-1.0+mindspore-py3-none-any.whl") as wheel:
        assert wheel.read("stepper-1.0+mindspore.dist-info/LICENSE") == b"Use it as you like.\n"
        lines = wheel.read("stepper-1.0+mindspore.dist-info/METADATA").decode().splitlines()
    required = [line.split()[1] for line in lines if line.startswith("Requires-Dist")]
    from_pytorch = ["filelock", "typing-extensions", "setuptools", "sympy", "networkx", "jinja2", "fsspec"]
    assert required[0].startswith("mindspore")
    assert required[3:] == ["spread-tools==1.0+mindspore", "pyyaml", "plain", *from_pytorch]


def test_only_what_has_changed_is_converted_again(made, tmp_path):
    assert "Converting" not in libraries("stepper", into=tmp_path).output
    assert contents(tmp_path) == contents(made.out / "wheels")
    install(made.site, "other", {"other.py": "x = 1\n"}, ["stepper"])
    assert libraries("other", into=tmp_path).output.count("Converting") == 1
    (made.site / "other.py").write_text("x = 2\n")
    next(tmp_path.glob("stepper*")).write_bytes(b"damaged")
    assert libraries("other", into=tmp_path).output.count("Converting") == 1
    assert zipfile.ZipFile(next(tmp_path.glob("other*"))).read("other.py") == b"x = 2\n"
    assert contents(made.out / "wheels").items() < contents(tmp_path).items()


def test_libraries_that_cannot_be_converted_do_not_stop_the_rest(made, tmp_path):
    install(made.site, "fast", {"fast/__init__.py": "", "fast/_C.so": "\0libtorch_cpu.so\0"}, ["torch"])
    install(made.site, "user", {"user.py": "import torch\ntorch.no_such_thing()\n"}, ["fast"])
    tree(made.folder, {"patches/user.toml": PATCHES.replace("stepper", "user")})
    result = libraries("absent", "user", into=tmp_path)
    assert result.exit_code == 2
    for text in ("absent:1:1: MP006", "not installed", "fast/_C.so is a compiled", "MP212 gaps: 1", "MP213"):
        assert text in result.output
    assert sorted(path.name.split("-")[0] for path in tmp_path.iterdir()) == ["ms_support", "user"]
    assert b"fast" not in zipfile.ZipFile(next(tmp_path.glob("user*"))).read("user-1.0+mindspore.dist-info/METADATA")


def test_failed_write_leaves_no_wheel(made, tmp_path, monkeypatch):
    def fail(*arguments, **options):
        raise OSError(28, "No space left on device")

    install(made.site, "large", {"large.py": ""}, ["torch"])
    monkeypatch.setattr(zipfile.ZipFile, "writestr", fail)
    result = libraries("large", into=tmp_path)
    assert result.exit_code == 2 and "No space left" in result.output
    assert [path.name.split("-")[0] for path in tmp_path.iterdir()] == ["ms_support"]


@pytest.mark.parametrize(("python", "cause"), [("no-such-python", "cannot be run"), ("true", "is no Python")])
def test_wrong_interpreter_is_refused(tmp_path, python, cause):
    result = mindport("libraries", "x", "--python", python, "-o", tmp_path)
    assert result.exit_code == 2 and cause in result.output
