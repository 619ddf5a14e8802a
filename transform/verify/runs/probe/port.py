"""The MindSpore side, which follows the recording."""

from __future__ import annotations

import functools
import importlib
import random
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import mindspore as ms
import numpy as np

from transform.harness import serving
from transform.harness.frameworks.for_mindspore import ADAPTER
from transform.verify.draws.port import Replay, replay_native
from transform.verify.draws.support import SupportFinder, own_helper, replay_support
from transform.verify.runs.probe.findings import Findings
from transform.verify.runs.probe.pairing import NATIVE_OPTIMIZERS, own_weights, weights_in
from transform.verify.runs.probe.port_angles import PortAngles
from transform.verify.runs.probe.port_calls import PortCalls
from transform.verify.runs.probe.port_state import PortState
from transform.verify.runs.probe.port_steps import PortSteps
from transform.verify.runs.probe.script import Place
from transform.verify.runs.probe.storage import Event, Reader
from transform.verify.runs.probe.upcoming import Upcoming
from transform.verify.runs.probe.watcher import Watcher, rates_by_weight, wrap


class Follower(Watcher):
    def __init__(self, job: dict[str, Any]) -> None:
        super().__init__(ADAPTER, job)
        self.job, self.totals = job, job["totals"]
        reader, tolerance = Reader(job["recording"]), job["tolerance"]
        self.findings = Findings(self.totals, lambda: None if job["goes_on"] else self._stop())
        self.upcoming = Upcoming(event for event in reader.events() if event["event"] != "start")
        self.state = PortState(self, reader, self.findings, tolerance)
        self.calls = PortCalls(self, reader, self.upcoming, self.findings, tolerance)
        self.steps = PortSteps(self.state, reader, self.findings, tolerance)
        self.angles = PortAngles(self, reader, self.upcoming)
        self.replay = Replay(self.calls.find_draw)
        self._trained: set[str] = set()

    def _stop(self) -> None:
        serving.answer_now(self.findings.result())

    def _differ(self, what: str, name: str, detail: str, theirs: Place | None) -> None:
        self.findings.differ(self.findings.describe(what, name, detail, (theirs, self.script.here())))

    def run(self) -> dict[str, Any]:
        self._spare_generators()
        self.watch_layers()
        self.angles.watch()
        replay_native(self.replay)
        sys.meta_path.insert(0, SupportFinder(self._watch_support))
        for owner in (ms, ms.ops):
            wrap(owner, "grad", functools.partial(self._differentiate, False))
            wrap(owner, "value_and_grad", functools.partial(self._differentiate, True))
        for base in NATIVE_OPTIMIZERS:
            wrap(base, "__init__", self._build_native)
        self.script.run()
        last = self.upcoming.peek("step", "end")
        assert last
        if last["event"] == "step" and self.findings.steps:
            self._differ("steps", "", f"the port ends after {len(self.findings.steps)} steps", last["place"])
        elif last["event"] == "end":
            self._catch_up(last)
            alive = {
                key: one for key, one in last["state"]["tensors"].items() if self.state.pairs.tensor(key) is not None
            }
            self.state.check({**last["state"], "tensors": alive})
        return self.findings.result()

    def _spare_generators(self) -> None:
        """MindSpore seeds Python's and NumPy's and draws from the latter, which would change what the program draws."""

        def set_seed(real: Any, seed: int) -> None:
            python_state, numpy_state = random.getstate(), np.random.get_state()
            real(seed)
            if seed not in self.totals["python_seeds"]:  # otherwise it may stand for the original's own call
                random.setstate(python_state)
            if seed not in self.totals["numpy_seeds"]:
                np.random.set_state(numpy_state)

        wrap(ms, "set_seed", set_seed)
        own = np.random.RandomState(self.job["seed"])
        initializers: Any = importlib.import_module("mindspore.common.initializer")
        initializers._numpy_seed = lambda: own.randint(1, 2**63, dtype=np.int64)

    def _watch_support(self, module: ModuleType) -> None:
        replay_support(module, self.replay)
        if loader := own_helper(module, "DataLoader"):
            self.watch_loaders(loader, module._LoaderPass)
        if optimizer := own_helper(module, "Optimizer"):
            self.watch_optimizers(optimizer)
        if tape := own_helper(module, "_Tape"):
            tape.run = functools.partial(self._run_tape, tape.run)

    def is_in_model(self) -> bool:
        return bool(self.calls.running)

    def fetched(self, batch: Any, place: Place | None) -> None:
        self.calls.fetched(batch, place)

    def called(self, run: Callable[[], Any], layer: Any, inputs: Any) -> Any:
        if isinstance(layer, NATIVE_OPTIMIZERS):
            return self._step_native(layer, *inputs[0], *inputs[1])
        if not self.calls.running and layer not in self.state.pairs.described and weights_in(layer):
            self.layer_built(layer)
            self._check_states_before(self.upcoming.peek("call", "gradients", "step", "end"))
        described = self.state.pairs.described.get(layer)
        if not described or not described["is_watched"]:
            return run()
        if self.calls.running:
            return self.calls.call_layer(run, layer, described, inputs)
        if not described["has_weights"]:
            return run()
        self.findings.call += 1
        event = self.upcoming.take("call", lambda event: event["calls"][0]["layer"] == described["name"])
        if not event:
            other = self.upcoming.peek("call")
            place = other["calls"][0]["place"] if other else (self.upcoming.peek("gradients") or {}).get("place")
            self._differ("calls", described["name"], "only the port calls it here", place)
            return run()
        self._check_states_before(event)
        return self.calls.call_model(run, layer, described, event, inputs)

    def _check_states_before(self, event: Event | None) -> None:
        for earlier in self.upcoming.take_before("state", event) if event else ():
            self._check_state(earlier)

    def _check_state(self, event: Event, roots: Any = None) -> None:
        if event["state"]["models"] or any(one["start"] == "random" for one in event["state"]["tensors"].values()):
            self.calls.settle_draws(event, are_for_weights=True)
        with self.replay.muted():
            self.state.check(event["state"], roots=roots)

    def _catch_up(self, event: Event) -> None:
        """The port must have done all that the original did before this event."""
        self._check_states_before(event)
        for missed in self.upcoming.take_before("call", event):
            call = missed["calls"][0]
            self._differ("calls", call["layer"], "only the original calls it here", call["place"])
        self.calls.settle_draws(event, are_for_weights=False)
        if self.upcoming.take_before("batch", event):
            self.findings.notes["Some batches had no partner, and were compared only as the models' inputs."] = None

    def optimizer_built(self, optimizer: Any) -> None:
        is_native = isinstance(optimizer, ms.nn.Optimizer)
        weights = optimizer.parameters if is_native else [weight for weight, _ in rates_by_weight(optimizer)]
        event = self.upcoming.peek("state", "call", "gradients")
        if not event or event.get("occasion") != "optimizer":
            return
        self._pair_loose(event["loose"], weights)
        models = event["state"]["models"]
        roots = self.state.pairs.find_roots(models, self.layers) if models else []
        if all(root is not None for _, root in roots):  # otherwise the port has yet to build one
            self.upcoming.drop(event)
            self._check_state(event, roots)

    def _pair_loose(self, names: list[str], weights: Any) -> None:
        cells = (cell for cell in self.layers() if not isinstance(cell, NATIVE_OPTIMIZERS))
        known = [*(weight for cell in cells for weight in own_weights(cell).values()), *self.state.pairs.loose.values()]
        taken = set(map(id, known))
        self.state.pairs.loose.update(zip(names, (weight for weight in weights if id(weight) not in taken)))

    def _run_tape(self, real: Any, outputs: Any, gradients: Any, keep: bool, create: bool, inputs: Any = ()) -> Any:
        if not self.is_watching:
            return real(outputs, gradients, keep, create, inputs)
        is_backward = not inputs or sys._getframe(2).f_code.co_name == "backward"
        if is_backward:
            self._note_losses(outputs, self.script.here())
        found = self.unwatched(real, outputs, gradients, keep, create, inputs)
        if is_backward and self._steps_by_hand():
            keys = self.upcoming.peek("gradients")["weights"]  # type: ignore[index]
            self._check_stored([(weight, None) for weight in map(self.state.pairs.tensor, keys) if weight is not None])
            self.stepped(None)
        return found

    def _differentiate(
        self, gives_value: bool, real: Any, fn: Any, grad_position: Any = 0, *args: Any, **kwargs: Any
    ) -> Any:
        weights = args[0] if args else kwargs.get("weights")
        if weights is None:
            return real(fn, grad_position, *args, **kwargs)

        def forward(*inputs: Any, **named: Any) -> Any:
            result = fn(*inputs, **named)
            self._note_losses(result[0] if isinstance(result, (tuple, list)) else result, self.script.here())
            return result

        function = real(forward, grad_position, *args, **kwargs)

        def watched(*inputs: Any, **named: Any) -> Any:
            result = function(*inputs, **named)
            if grad_position is not None or not self._steps_by_hand() or not isinstance(result, tuple):
                return result
            has_more = gives_value or isinstance(result[0], tuple)
            gradients = result[gives_value] if has_more else result
            gradients = tuple(self._check_gradients([(weight, None) for weight in weights], gradients))
            self.stepped(None)
            return (result[0], gradients) if gives_value else (gradients, result[1]) if has_more else gradients

        return watched

    def _note_losses(self, losses: Any, place: Place | None) -> None:
        arrays = (array for array in self.arrays(losses) if array is not None and array.size == 1)
        self.steps.losses += [(float(array.reshape(()).real), place) for array in arrays]

    def _steps_by_hand(self) -> bool:
        """Whether the original had no optimiser here, so that each backward pass counts as a step."""
        event = None if self.calls.running else self.upcoming.peek("gradients")
        return bool(event and event["by_hand"])

    def gradients_ready(self, optimizer: Any) -> None:
        if self.totals["optimizers"]:
            self._check_stored(rates_by_weight(optimizer))

    def _check_stored(self, rates: list[tuple[Any, float | None]]) -> None:
        stored = [weight._grad for weight, _ in rates]
        for (weight, _), before, after in zip(rates, stored, self._check_gradients(rates, stored)):
            if after is not before:
                weight._grad = after

    def _check_gradients(self, rates: list[tuple[Any, float | None]], gradients: Any) -> list[Any]:
        """Gives the gradients that the optimiser is to get."""
        event, place = self.upcoming.take("gradients"), self.script.here()
        if not event:
            self._differ("steps", "", "only the port takes a step here", None)
            self._stop()
        assert event
        weights = [weight for weight, _ in rates]
        for earlier in self.upcoming.waiting:
            if earlier.get("loose") and earlier["loose"][0] not in self.state.pairs.loose:
                self._pair_loose(earlier["loose"], weights)
        self._catch_up(event)
        self.state.check(event["state"])
        self.steps.check_losses(self.upcoming.take_before("loss", event), event["is_exact"])
        checked = self.steps.check_gradients(event, list(zip(weights, gradients)), place)
        self.steps.check_rates(event, {id(weight): rate for weight, rate in rates}, place)
        self._trained = set(event["weights"])
        return checked

    def stepped(self, optimizer: Any) -> None:
        if optimizer is not None and not self.totals["optimizers"]:
            return  # it stands for updates that the original makes itself, which are compared before the next call
        event = self.upcoming.take("step")
        if not event:
            self._differ("steps", "", "only the port takes a step here", None)
            self._stop()
        assert event
        self._catch_up(event)
        if self.upcoming.take_before("gradients", event):
            self._differ("steps", "", "the original's optimiser asks for gradients more often", event["place"])
        if event["state"]:
            self.state.check(event["state"], (self._trained, (event["place"], self.built.get(optimizer))))
        self.upcoming.waiting.clear()
        self.findings.end_step(event["optimizer"], self.steps.totals)
        serving.report_progress()
        if self.totals["is_cut"] and len(self.findings.steps) == self.totals["steps"]:
            self._stop()

    def _build_native(self, real: Any, optimizer: Any, /, *args: Any, **kwargs: Any) -> None:
        real(optimizer, *args, **kwargs)
        self.optimizer_built(optimizer)

    def _step_native(self, optimizer: Any, gradients: Any, *more: Any) -> Any:
        if isinstance(optimizer, ms.nn.Optimizer):
            rate = optimizer.get_lr()
            each = rate if optimizer.is_group_lr else [rate] * len(optimizer.parameters)
            rates: list[tuple[Any, Any]] = list(zip(optimizer.parameters, map(float, each)))
        else:
            rates = rates_by_weight(optimizer)
        if self.totals["optimizers"]:
            gradients = type(gradients)(self._check_gradients(rates, gradients))
        result = self.unwatched(optimizer, gradients, *more)
        self.stepped(optimizer)
        return result


_FOLLOWERS: list[Follower] = []


def follow(job: dict[str, Any]) -> dict[str, Any]:
    """What the worker calls."""
    ADAPTER.configure()
    _FOLLOWERS.append(Follower(job))
    return _FOLLOWERS[0].run()


def found_so_far() -> dict[str, Any]:
    """After the script has failed."""
    return _FOLLOWERS[0].findings.result()
