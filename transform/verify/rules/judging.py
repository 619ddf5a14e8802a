"""Runs a trial, each side in a worker of its own, and judges it."""

from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np

from transform.harness.frameworks import DEVICE_VARIABLE
from transform.harness.worker import ONE_THREAD, Crashed, Raised, Worker
from transform.verify.rules.differences import GRADIENTS, VALUES, differences
from transform.verify.rules.trials import FRAMEWORK_VARIABLE, Job, Observation, Outcome, Trial


class Judge:
    """`mindspore_python` is another interpreter for converted code, such as one that has no PyTorch."""

    def __init__(self, timeout: float = 60, mindspore_python: str | Path | None = None, device: str = "CPU") -> None:
        self.torch = _worker("torch", timeout, None)
        self.mindspore = _worker("mindspore", timeout, mindspore_python, device)

    def run(self, trial: Trial) -> Outcome:
        self.torch.start()
        self.mindspore.start()
        try:
            return self._run(trial)
        except Crashed as crash:
            return Outcome("crashes", f"it {crash}")
        except Raised as error:
            return Outcome("crashes", f"in the prover, {error}")

    def _run(self, trial: Trial) -> Outcome:
        original = Job(trial.original, None, trial.inputs, trial.constants, field_names=not trial.compiles)
        want: Observation = self.torch.call("observe", original)
        if want.error:
            return Outcome("rejected", want.error)
        converted = replace(original, source=trial.converted, support=trial.support, lazy=want.lazy)
        converted = replace(converted, compiles=trial.compiles)
        outcome = _outcome(want, self.mindspore.call("observe", converted), trial, "")
        if outcome.status != "matches" or not (trial.gradients and trial.values and want.has_float_result):
            return outcome

        backward: Observation = self.torch.call("observe", replace(original, gradients=True, data=want.data))
        if backward.is_examples_error:  # PyTorch has no gradient here either
            return Outcome("matches", without_gradients=backward.error)
        if backward.error:
            return Outcome("crashes", f"in the prover, {backward.error}")
        if not backward.seen["gradient"]:
            return outcome
        if any(differences(want.seen["result"], backward.seen["result"], "")):
            return Outcome("matches", without_gradients="PyTorch's result changes when its inputs need gradients")
        got = self.mindspore.call("observe", replace(converted, gradients=True, data=want.data))
        return _outcome(backward, got, trial, "under ms.grad, ")

    def close(self) -> None:
        self.torch.close()
        self.mindspore.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _worker(framework: str, timeout: float, python: str | Path | None, device: str = "CPU") -> Worker:
    environment = {**ONE_THREAD, "PYTHONWARNINGS": "ignore", FRAMEWORK_VARIABLE: framework, DEVICE_VARIABLE: device}
    return Worker("transform.verify.rules.running", timeout, python=python, environment=environment)


def _outcome(want: Observation, got: Observation, trial: Trial, context: str) -> Outcome:
    if got.error:
        return Outcome("raises", context + got.error, is_refusal=got.is_refusal and "gradient" not in want.seen)
    for name, expected in want.seen.get("gradient", {}).items():
        # Where PyTorch's gradient is not finite, there is none to match.
        found = got.seen["gradient"].get(name)
        if found and found.values.shape == expected.values.shape:
            np.copyto(found.values, expected.values, casting="unsafe", where=~np.isfinite(expected.values))
    for place, expected in want.seen.items():
        tolerance = GRADIENTS if place == "gradient" else VALUES
        for difference in differences(expected, got.seen[place], place, tolerance if trial.values else None):
            return Outcome("differs", context + difference)
    return Outcome("matches")
