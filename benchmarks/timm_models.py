"""timm, converted whole: `python -m benchmarks.timm_models PATH/TO/timm WORK [MODULE...]`.

For each module of `timm.models`, its smallest model is compared with the original's by `mindport verify`'s machinery.
The original needs torchvision to import.
"""

import json
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import click

from benchmarks.without_torch import python_without_torch
from benchmarks.yardstick.score import ENVIRONMENT, MAX_SECONDS, ROOT
from transform import MindportError, Verdict, convert_tree
from transform.common.diagnostics import MARK
from transform.harness.worker import Worker
from transform.verify.models.comparing import Pair, model_pair

#: By the number of stages that a model has passed.
COMPILED_ENDS = ("fails eagerly", "fails to compile", "fails to export", "matches")
PRETRAINED = ("resnet18.a1_in1k", "resnet50.a1_in1k")

ORIGINAL = """
import sys

import torch

# Beside a CPU-only PyTorch, PyPI's torchvision fails to import this module, which only tracing needs.
sys.modules["torchvision._meta_registrations"] = type(sys)("unused")
sys.path.insert(0, {folder!r})
import timm
"""
PORT = """
import sys

sys.path.insert(0, {folder!r})
import timm
"""
CHOOSE = """
import json

from original import timm, torch

def size(name):
    with torch.device("meta"):
        return sum(weight.numel() for weight in timm.create_model(name).parameters())

chosen = {}
for module in sorted(timm.list_modules()):
    name = min(timm.list_models(module=module), key=size)
    with torch.device("meta"):
        chosen[module] = name, "x".join(map(str, [1, *timm.create_model(name).pretrained_cfg["input_size"]]))
print(json.dumps(chosen))
"""


def smallest_models(work: Path) -> dict[str, tuple[str, str]]:
    """For each module, a model and the shape of its input. It takes minutes, so it is kept."""
    kept = work / "smallest.json"
    if not kept.exists():
        kept.write_bytes(
            subprocess.run([sys.executable, "-c", CHOOSE], cwd=work, check=True, stdout=subprocess.PIPE).stdout
        )
    return dict(json.loads(kept.read_text()))


def outcome(verdict: Verdict) -> tuple[str, str]:
    worst = max((check.relative_error or 0 for check in verdict.checks), default=0)
    if verdict.same:
        return "matches", f"{worst:.0e}"
    failing = [f"{check.what} in {check.mode} mode" for check in verdict.checks if not check.same]
    culprit = verdict.culprit and f"at {verdict.culprit.converted}: {verdict.culprit.layer} {verdict.culprit.check}"
    return "differs", "; ".join(map(str, filter(None, (f"{worst:.0e}", *failing, *verdict.unpaired[:2], culprit))))


@click.command(help=__doc__)
@click.argument("package", type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path))
@click.argument("work", type=click.Path(file_okay=False, resolve_path=True, path_type=Path))
@click.argument("modules", nargs=-1)
@click.option("--converted", is_flag=True, help="WORK holds the conversion already.")
@click.option("--gradients", is_flag=True, help="Also compare each layer, gradients and train mode.")
@click.option("--compiled", is_flag=True, help="Instead, hold ms.jit and reloaded MindIR against the eager port.")
@click.option("--pretrained", is_flag=True, help="Instead, let each side load two ResNets from Hugging Face.")
def main(
    package: Path,
    work: Path,
    modules: tuple[str, ...],
    converted: bool,
    gradients: bool,
    compiled: bool,
    pretrained: bool,
) -> None:
    if not converted:
        convert_tree(package, work / "out" / "timm", force=True)
    (work / "original.py").write_text(ORIGINAL.format(folder=str(package.parent)))
    (work / "port.py").write_text(PORT.format(folder=str(work / "out")))
    if pretrained:
        compare_pretrained(work)
        return
    chosen = {module: model for module, model in smallest_models(work).items() if module in modules or not modules}
    if compiled:
        compare_compiled(work, chosen)
        return
    counts: Counter[str] = Counter()
    pair: Pair | None = None
    with ExitStack() as running:
        for module, (name, shape) in chosen.items():
            if not pair:
                files = work / "original.py", work / "port.py"
                pair = running.enter_context(model_pair(*files, 600, mindspore_python=str(python_without_torch())))
            try:
                status, detail = outcome(pair.compare(f"timm.create_model({name!r})", [shape], quick=not gradients))
            except MindportError as error:
                status, detail = "raises", " ".join(str(error).split())
                if gradients or not pair.port.is_alive:  # an error under `grad` upsets MindSpore's next gradient
                    pair = running.close()
            is_marked = MARK in (work / "out" / "timm" / "models" / f"{module}.py").read_text()
            status += " (marked)" if is_marked and status != "matches" else ""
            counts[status] += 1
            click.echo(f"{module:28}{name:44}{status:9} {detail}")
    click.echo(f"{counts.total()} modules: " + ", ".join(f"{count} {status}" for status, count in counts.items()))
    sys.exit(1 if counts["differs"] else 0)


def compare_compiled(work: Path, chosen: dict[str, tuple[str, str]]) -> None:
    counts: Counter[str] = Counter()
    python, path = python_without_torch(), [ROOT, work]
    with Worker("benchmarks.timm_compiled", MAX_SECONDS, python=python, path=path, environment=ENVIRONMENT) as worker:
        for module, (name, shape) in chosen.items():
            results = worker.call("compile_model", name, shape)
            problem = next(filter(None, results), "")
            status = "differs" if problem.startswith("Differs") else COMPILED_ENDS[results.count(None)]
            counts[status] += 1
            click.echo(f"{module:28}{name:44}{status:16} {problem}")
    click.echo(f"{counts.total()} modules: " + ", ".join(f"{count} {status}" for status, count in counts.items()))
    sys.exit(1 if counts["differs"] else 0)


def compare_pretrained(work: Path) -> None:
    """The weights are not copied here: each side fetches and loads its own."""
    import numpy as np

    images = np.random.default_rng(0).standard_normal((2, 3, 224, 224), np.float32)
    np.save(work / "images.npy", images)
    for name in PRETRAINED:
        model = f"timm.create_model({name!r}, pretrained=True)"
        for side, logits in {
            "original": f"{model}.eval()(torch.from_numpy(images)).detach().numpy()",
            "port": f"{model}.set_train(False)(__import__('mindspore').Tensor(images)).asnumpy()",
        }.items():
            program = f"from {side} import *; import numpy; images = numpy.load('images.npy'); "
            python = python_without_torch() if side == "port" else sys.executable
            subprocess.run([python, "-c", f"{program}numpy.save('{side}.npy', {logits})"], cwd=work, check=True)
        error = np.abs(np.load(work / "original.npy") - np.load(work / "port.npy")).max()
        click.echo(f"{name}: the logits differ by at most {error:.1e}")


if __name__ == "__main__":
    main()
