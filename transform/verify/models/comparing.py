"""Runs a PyTorch model and its MindSpore port on the same weights and inputs, and says where they part."""

import ast
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from transform.common.errors import MindportError
from transform.harness.comparison import LAYER
from transform.verify.models.inputs import store_inputs
from transform.verify.models.probe import arrays
from transform.verify.models.processes import ModelFailure, ModelProcess, SourceLine
from transform.verify.models.verdict import END_TO_END, Blame, Check, Layers, Unpaired, Verdict, check, culprit, summary
from transform.weights import state_dict_arrays

TOLERANCE = LAYER.tolerance
TIMEOUT = 120.0


def verify_models(
    original: Path | str,
    converted: Path | str,
    build: str,
    inputs: Sequence[str],
    *,
    build_converted: str | None = None,
    checkpoint: Path | str | None = None,
    tolerance: float = TOLERANCE,
    seed: int = 0,
    timeout: float = TIMEOUT,
    torch_python: str = sys.executable,
    mindspore_python: str = sys.executable,
) -> Verdict:
    """Run both files, and compare the models that the expression `build` gives in each.

    `inputs` are descriptions such as "2x3x32x32". Raises MindportError if the comparison could not be made.
    """
    with (
        _prepared(build, build_converted, inputs, checkpoint, seed) as job,
        model_pair(Path(original), Path(converted), timeout, torch_python, mindspore_python) as pair,
    ):
        return _ModelComparison(pair, job, tolerance).run()


@dataclass
class Pair:
    """Both files, imported. Any number of their models can be compared."""

    original: ModelProcess
    port: ModelProcess

    def compare(self, build: str, inputs: Sequence[str], tolerance: float = TOLERANCE, quick: bool = False) -> Verdict:
        """With `quick`, only the outputs in eval mode."""
        with _prepared(build, None, inputs, None, 0) as job:
            return _ModelComparison(self, job, tolerance).run(quick)


@contextmanager
def model_pair(
    original: Path,
    converted: Path,
    timeout: float = TIMEOUT,
    torch_python: str = sys.executable,
    mindspore_python: str = sys.executable,
) -> Iterator[Pair]:
    if missing := [path for path in (original, converted) if not path.is_file()]:
        raise MindportError(f"{missing[0]} is not a file")
    files = [Path(os.path.abspath(path)) for path in (original, converted)]
    top = Path(os.path.commonpath([path.parent for path in files]))
    with (
        ModelProcess("original", torch_python, timeout) as first,
        ModelProcess("port", mindspore_python, timeout) as second,
    ):
        first.import_file(files[0], top)
        second.import_file(files[1], top)
        yield Pair(first, second)


@dataclass
class _Job:
    builds: tuple[str, str]
    seed: int
    #: The file that holds every array.
    store: str
    inputs: list[dict[str, Any]]
    checkpoint: dict[str, int] | None


@contextmanager
def _prepared(
    build: str, build_converted: str | None, inputs: Sequence[str], checkpoint: Path | str | None, seed: int
) -> Iterator[_Job]:
    builds = build.strip(), (build_converted or build).strip()
    for expression in builds:
        try:
            ast.parse(expression, mode="eval")
        except SyntaxError as error:
            raise MindportError(f"{expression!r} is not an expression, such as Net(10): {error.msg}") from error
    with tempfile.TemporaryDirectory(prefix="mindport-") as folder:
        store = os.path.join(folder, "arrays")
        weights = None
        if checkpoint:
            weights = {key: arrays.put(store, array) for key, array in state_dict_arrays(Path(checkpoint))}
        yield _Job(builds, seed, store, store_inputs(inputs, seed, store), weights)


@dataclass
class _ModelComparison:
    pair: Pair
    job: _Job
    tolerance: float
    verdict: Verdict = field(default_factory=Verdict)
    shares_draws: bool = False

    def run(self, quick: bool = False) -> Verdict:
        original, verdict = self.pair.original, self.verdict
        weights = self._build()
        lone_weights = list(verdict.unpaired)
        self._switch([], [])
        self._compare_outputs(quick)
        if quick:
            return verdict
        if original.call("is_random"):
            self.shares_draws = True
            original.call("share_draws")
            verdict.checks.clear()
            verdict.notes.append("The original is random in eval mode, so the port was given its draws.")
            self._compare_outputs(quick)
        self.layers: list[Layers] = [side.call("describe_layers") for side in (original, self.pair.port)]
        if self._trace("eval") and self._start_training(weights):
            self._trace("train")
        self._compare_rates()
        lone = next((weight for weight in lone_weights if weight.matters), None)
        if lone and not verdict.culprit:
            how = Check("weights", "", False, None, None, f"{lone.name}: {lone.reason}")
            verdict.culprit = culprit(lone.name.rpartition(".")[0], how, *self.layers)
        return verdict

    def _compare_outputs(self, quick: bool) -> None:
        stored = self.pair.original.call("outputs")
        try:
            found = self._on_port("outputs", stored)
            self.verdict.checks.append(check("outputs", "eval", found, self.tolerance * END_TO_END))
        except ModelFailure:
            if quick or not self.pair.port.is_alive:
                raise  # otherwise the watched run meets it again, and may find its cause

    def _on_port(self, method: str, *arguments: object) -> Any:
        """Runs the port, after the same run of the original."""
        port = self.pair.port
        if not self.shares_draws:
            return port.call(method, *arguments)
        port.call("expect_draws", self.pair.original.call("last_draws"))
        found = port.call(method, *arguments)
        for place, reason in port.call("unpaired_draws"):
            lone = Unpaired(f"a draw at {SourceLine(*place)}" if place else "a draw", reason, True)
            if lone not in self.verdict.unpaired:
                self.verdict.unpaired.append(lone)
        return found

    def _build(self) -> dict[str, dict[str, Any]]:
        job, original, port = self.job, self.pair.original, self.pair.port
        for side, expression in zip((original, port), job.builds, strict=True):
            side.call("build", expression, job.seed, job.store, job.inputs)
        if job.checkpoint:
            original.call("load_checkpoint", job.checkpoint)
        else:
            original.call("vary_constants")
        weights: dict[str, dict[str, Any]] = original.call("weights")
        lone = port.call("load", weights, list(original.call("describe_layers")))
        self.verdict.unpaired = [
            *(Unpaired(key, "only in the original", weights[key]["is_parameter"]) for key in lone["missing"]),
            *(Unpaired(key, "only in the port", is_trained) for key, is_trained in lone["extra"].items()),
            *(Unpaired(key, shapes, True) for key, shapes in sorted(lone["unfit"].items())),
        ]
        return weights

    def _switch(self, training: list[str] | None, resting: list[str]) -> None:
        for side in (self.pair.original, self.pair.port):
            side.call("switch", training, resting)

    def _start_training(self, weights: dict[str, dict[str, Any]]) -> bool:
        """Unless draws are shared, as much is put in train mode as stays free of them."""
        resting = [path for side in self.layers for path, layer in side.items() if "Drop" in layer["kind"] and path]
        try:
            self._switch(None, resting)
            if self.pair.original.call("is_random") and not self.shares_draws:  # the call also tries the mode
                keeping = [key.rpartition(".")[0] for key in weights if key.endswith("running_mean")]
                self._switch(keeping, [])
                can_run = bool(keeping) and not self.pair.original.call("is_random")
                scope = "only batch norms were put in it" if can_run else "it was not compared"
                self.verdict.notes.append(f"Train mode draws random numbers, so {scope}.")
                return can_run
        except ModelFailure as failure:
            if not self.pair.original.is_alive:
                raise
            self.verdict.notes.append(f"Train mode was not compared, since {failure}")
            return False
        return True

    def _trace(self, mode: str) -> bool:
        """Compare layers, gradients and statistics. False if the port stopped after a layer that differs."""
        verdict, tolerance = self.verdict, self.tolerance
        record = self.pair.original.call("trace")

        def blame(calls: list[dict[str, Any]]) -> Blame:
            recorded = {call["key"]: call for call in record["calls"]}
            return Blame(self.layers[0], self.layers[1], tolerance, mode, recorded, calls)

        try:
            found = self._on_port("trace", record, tolerance)
        except ModelFailure as failure:
            verdict.culprit = verdict.culprit or blame(failure.calls).first_wrong_layer(results_differ=True)
            if not verdict.culprit:
                raise
            verdict.notes.append(f"After that, {failure}")
            return False

        checks = [check("outputs", mode, found["outputs"], tolerance * END_TO_END)] if mode == "train" else []
        for what, key, limit in (
            ("input gradients", "input_gradients", tolerance * END_TO_END),
            ("parameter gradients", "gradients", tolerance * END_TO_END),
            ("running statistics", "statistics", tolerance),
        ):
            if found[key] and (mode == "train" or key != "statistics"):
                checks.append(summary(what, mode, found[key], limit))
        verdict.checks += checks
        run = blame(found["calls"])
        verdict.culprit = (
            verdict.culprit
            or run.first_wrong_layer(results_differ=not all(one.same for one in verdict.checks))
            or run.first_wrong_statistics(found["statistics"])
            or run.last_wrong_gradient(found["gradients"])
        )
        return True

    def _compare_rates(self) -> None:
        original, port = self.layers
        for path, layer in original.items():
            rates = layer["rate"], port.get(path, {}).get("rate")
            if None not in rates and abs(rates[0] - rates[1]) > 1e-6:
                detail = f"{rates[0]:g} in the original, {rates[1]:g} in the port"
                how = Check("dropout rates", "train", False, None, None, detail)
                self.verdict.checks.append(how)
                self.verdict.culprit = self.verdict.culprit or culprit(path, how, original, port)
