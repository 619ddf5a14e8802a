"""The PyTorch side, which writes the recording."""

from __future__ import annotations

import random
import sys
from collections.abc import Callable
from functools import partial
from typing import IO, Any

import numpy as np
import torch
from torch.utils._python_dispatch import _disable_current_modes

from transform.harness import serving
from transform.harness.frameworks.for_torch import ADAPTER
from transform.verify.runs.probe.original_state import OriginalState, has_weights
from transform.verify.runs.probe.origins import Origins
from transform.verify.runs.probe.script import Place, is_programs
from transform.verify.runs.probe.storage import Array, Event, Stored, Writer, is_whole
from transform.verify.runs.probe.watcher import Notes, Watcher, rates_by_weight, wrap

#: The bytes of batches and layers' results that are kept whole between two steps, without and with gradients.
_BUDGETS = (2**26, 2**28)
#: Past the budget, a result with more values than this is sampled.
_LARGE = 2**16
#: Enough to see that the input of a layer differs, or the result of one that has no weights.
_GLIMPSE = 256
_MOST_INNER_CALLS = 20_000
_MOST_SEEDS = 100
#: The last digit of a smaller angle does not show in its sine.
_LARGE_ANGLE = 32


class Recorder(Watcher):
    def __init__(self, job: dict[str, Any], file: IO[bytes]) -> None:
        super().__init__(ADAPTER, job)
        self.job, self.writer = job, Writer(file)
        self.origins = Origins(
            self._drawn, self._turned, self._rounded, lambda: self.is_in_model() or not self.is_watching
        )
        self.state = OriginalState(self, self.writer, self.origins)
        #: The calls within the model's call that is running.
        self.inner: list[Event] | None = None
        self.totals: Event = {"steps": 0, "calls": 0, "optimizers": 0, "python_seeds": [], "numpy_seeds": []}
        self._state_is_due = False
        self._draws = 0
        self._running: list[Event] = []
        self._optimizer_names = Notes()
        self._start_step()

    def _start_step(self) -> None:
        # Each has an entry for calls without gradients, and one for calls with them.
        self._left = list(_BUDGETS)
        self._is_exact = [True, True]
        self._angles: Stored | None = None

    def run(self) -> Event:
        torch.backends.cudnn.allow_tf32 = False
        self.watch_layers()
        self.watch_loaders(torch.utils.data.DataLoader, torch.utils.data.dataloader._BaseDataLoaderIter)
        self.watch_optimizers(torch.optim.Optimizer)
        wrap(torch.autograd, "backward", self._backward)
        wrap(torch.autograd, "grad", self._grad)
        wrap(torch.jit, "trace", self._trace)
        wrap(torch.jit, "trace_module", self._trace)
        wrap(torch.jit, "_get_trace_graph", self._trace)
        wrap(random, "seed", partial(_note_seed, self.totals["python_seeds"]))
        wrap(np.random, "seed", partial(_note_seed, self.totals["numpy_seeds"]))
        self.writer.event({"event": "start", "command": self.job["named"], "seed": self.job["seed"]})
        with self.origins:
            self.script.run()
        return self._end(is_cut=False)

    def _end(self, is_cut: bool) -> Event:
        self.totals["is_cut"] = is_cut
        self.state.has_new_layers = False
        state = self.state.record(with_copies=False)
        self.writer.event({"event": "end", "state": state, **self.totals})
        self.writer.file.flush()
        return self.totals

    def _drawn(self, kind: str, values: Array, settings: Array) -> None:
        if self.is_watching:
            within = "call" if self.inner is not None else "batch" if self.is_loading else None
            event = {"event": "draw", "number": self._draws, "kind": kind, "within": within}
            event.update(place=self.script.here(), by=_running_class())
            self._draws += 1
            self.writer.event({**event, "values": self.writer.array(values), "settings": self.writer.array(settings)})

    def _turned(self, angles: Any) -> None:
        """See port_angles.py."""
        array = self.framework.view(angles) if self.is_watching and angles.dtype == torch.float32 else None
        mode = torch.is_grad_enabled()
        if array is None or array.nbytes > self._left[mode] or not (np.abs(array) > _LARGE_ANGLE).any():
            return
        stored = self.writer.array(array, earlier=self._angles)
        if stored is not self._angles:
            self._angles = stored
            self._left[mode] -= array.nbytes
            self.writer.event({"event": "angles", "values": stored})

    def _rounded(self, amount: float) -> None:
        if self.is_watching and self._running:
            self._running[-1]["rounding"] = max(amount, self._running[-1].get("rounding", 0.0))

    def _keep(self, value: Any, is_wanted_whole: bool) -> list[Stored | None]:
        mode = torch.is_grad_enabled()
        kept: list[Stored | None] = []
        for array in self.arrays(value):
            if array is None:
                kept.append(None)
            elif is_wanted_whole:
                kept.append(self.writer.array(array, None if array.nbytes <= self._left[mode] else _LARGE))
                self._left[mode] -= kept[-1]["kept"] * array.itemsize  # type: ignore[index]
            else:
                kept.append(self.writer.array(array, _GLIMPSE))
        return kept

    def _record_state(self, occasion: str, loose: list[str]) -> None:
        self.writer.event({"event": "state", "occasion": occasion, "loose": loose, "state": self.state.record()})

    def layer_built(self, layer: Any) -> None:
        super().layer_built(layer)
        self.state.has_new_layers = True

    def is_in_model(self) -> bool:
        return self.inner is not None

    def fetched(self, batch: Any, place: Place | None) -> None:
        self.writer.event({"event": "batch", "place": place, "arrays": self._keep(batch, True), "draws": self._draws})

    def called(self, run: Callable[[], Any], layer: Any, inputs: Any) -> Any:
        if self.inner is not None:
            description = self.state.described.get(layer)
            if not description or not description["is_watched"]:
                return run()
            if len(self.inner) >= _MOST_INNER_CALLS:
                self._is_exact[torch.is_grad_enabled()] = False
                return run()
            return self._record_call(run, layer, inputs, self.inner, bool(description["own"]))
        if not has_weights(layer):
            return run()
        if layer not in self.built:
            self.layer_built(layer)
        if self._state_is_due or self.origins.has_initialized or self.state.has_new_weights():
            self._record_state("call", [])
            self._state_is_due = False
        description = self.state.described.get(layer)
        if not description or not (description["is_watched"] and description["has_weights"]):
            return run()
        calls: list[Event] = []
        self.inner = calls
        try:
            return self._record_call(run, layer, inputs, calls, True)
        finally:
            self.inner = None
            self.totals["calls"] += 1
            is_exact = self._is_exact[torch.is_grad_enabled()]
            self.writer.event({"event": "call", "is_exact": is_exact, "calls": calls})

    def _record_call(self, run: Callable[[], Any], layer: Any, inputs: Any, calls: list[Event], whole: bool) -> Any:
        call = {"layer": self.state.described.get(layer)["name"], "place": self.script.here(), "outputs": None}
        call.update(training=bool(layer.training), inputs=self._keep(inputs, False))
        calls.append(call)
        self._running.append(call)
        try:
            result = run()
        finally:
            self._running.pop()
            call["draws"] = self._draws
        call["outputs"] = outputs = self._keep(result, whole)
        if whole and not all(map(is_whole, filter(None, outputs))):
            self._is_exact[torch.is_grad_enabled()] = False
        return result

    def _trace(self, real: Any, /, *args: Any, **kwargs: Any) -> Any:
        """As for TensorBoard's graph. Watching would become part of the trace, and the port need not call the model."""
        with _disable_current_modes():
            return self.unwatched(real, *args, **kwargs)

    def _grad(self, real: Any, /, *args: Any, **kwargs: Any) -> Any:
        self._state_is_due |= not self.totals["optimizers"]  # the program may be about to update its weights
        return self.unwatched(real, *args, **kwargs)

    def _backward(self, real: Any, /, tensors: Any, *args: Any, **kwargs: Any) -> None:
        if not self.is_watching:
            real(tensors, *args, **kwargs)
            return
        losses = [array for array in self.arrays(tensors) if array is not None and array.size == 1]
        for loss in losses:
            self.writer.event({"event": "loss", "place": self.script.here(), "value": self.writer.array(loss)})
        self.unwatched(real, tensors, *args, **kwargs)
        if not self.totals["optimizers"] and self.inner is None:  # so the program updates its weights itself
            self.gradients_ready(None)
            self.stepped(None)

    def optimizer_built(self, optimizer: Any) -> None:
        self.totals["optimizers"] += 1
        self._optimizer_names[optimizer] = self.state.unused_name(type(optimizer).__name__)
        self._record_state("optimizer", self.state.name_loose([weight for weight, _ in rates_by_weight(optimizer)]))
        self._state_is_due = True

    def gradients_ready(self, optimizer: Any) -> None:
        rates: list[tuple[Any, float | None]]
        if optimizer is None:
            state = self.state.record(with_copies=False)
            rates = [(tensor, None) for _, role, tensor in self.state.tensors() if role == "weight"]
        else:
            rates = rates_by_weight(optimizer)
            if loose := self.state.name_loose([weight for weight, _ in rates]):  # a group was added
                self._record_state("optimizer", loose)
            state = self.state.record(with_copies=False)
        keys, weights = self.state.keys(), {}
        for weight, rate in rates:
            if id(weight) in keys:
                array = None if weight.grad is None else self.framework.view(weight.grad.to_dense())
                weights[keys[id(weight)]] = {
                    "rate": rate,
                    "gradient": None if array is None else self.writer.array(array),
                }
        event = {"event": "gradients", "place": self.script.here(), "is_exact": self._is_exact[True]}
        self._state_is_due = True
        self.writer.event({**event, "by_hand": optimizer is None, "state": state, "weights": weights})

    def stepped(self, optimizer: Any) -> None:
        kind = None if optimizer is None else self._optimizer_names.get(optimizer) or type(optimizer).__name__
        event = {"event": "step", "optimizer": kind, "place": self.built.get(optimizer) or self.script.here()}
        self.writer.event({**event, "state": self.state.record(with_copies=False) if kind else None})
        self.totals["steps"] += 1
        self._state_is_due = True
        self._start_step()
        serving.report_progress()
        if self.totals["steps"] == self.job["steps"]:
            serving.answer_now(self._end(is_cut=True))


def _note_seed(seeds: list[int], real: Any, /, *args: Any, **kwargs: Any) -> None:
    real(*args, **kwargs)
    if len(seeds) < _MOST_SEEDS:
        seeds += [seed for seed in (*args, *kwargs.values())[:1] if type(seed) is int]


def _running_class() -> str:
    """The class whose method draws, such as RandomCrop, which the program's own lines would not show."""
    frame: Any = sys._getframe()
    while frame and not is_programs(frame.f_code.co_filename):
        if (
            frame.f_globals.get("__name__", "").startswith(
                ("torchvision.", "torch.utils.data.", "torch.distributions.")
            )
            and "self" in frame.f_locals
        ):
            return type(frame.f_locals["self"]).__name__
        frame = frame.f_back
    return ""


def record(job: dict[str, Any]) -> Event:
    """What the worker calls. Gives the numbers of steps, calls and optimisers."""
    ADAPTER.configure()
    with open(job["recording"], "wb") as file:
        return Recorder(job, file).run()
