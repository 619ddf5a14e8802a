"""The MindSpore side, which measures itself against the original's record."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

import mindspore as ms
import numpy as np

from transform.harness.comparison import median_size
from transform.harness.frameworks.base import NATIVE_NAMES
from transform.harness.frameworks.for_mindspore import ADAPTER
from transform.verify.draws import kinds
from transform.verify.draws.port import Replay, replay_native
from transform.verify.draws.support import replay_support
from transform.verify.models.probe import arrays
from transform.verify.models.probe.arrays import Array, Gap
from transform.verify.models.probe.side import Call, Side
from transform.verify.models.probe.user_code import Line

#: Stands in for a gradient that cancels to nothing, as a bias's does before a norm: this share of the largest.
_GRADIENT_FLOOR = 1e-2


class Port(Side):
    replay: Replay | None = None

    def layers(self) -> dict[str, Any]:
        first: dict[int, tuple[str, Any]] = {}
        for path, cell in self._walk(self.model, ""):
            first.setdefault(id(cell), (path, cell))
        return dict(reversed(first.values()))  # a wrapper, not the layer inside it, has a path that they share

    def _walk(self, cell: Any, path: str) -> Iterator[tuple[str, Any]]:
        yield path, cell
        for name, child in cell._cells.items():
            if child is not None:
                yield from self._walk(child, self._key(cell, path, name))

    def _key(self, cell: Any, path: str, name: str) -> str:
        is_native = any(
            kind.__module__.startswith("mindspore.") and "construct" in vars(kind) and kind is not ms.nn.Cell
            for kind in type(cell).__mro__
        )
        as_written = f"{path}.{name}".strip(".")
        if not is_native or as_written in self.wanted:
            return as_written
        return f"{path}.{NATIVE_NAMES.get(name, name)}".strip(".")

    def load(self, weights: dict[str, dict[str, Any]], paths: list[str]) -> dict[str, Any]:
        """Take the original's weights. Gives those that have no partner."""
        self.wanted = {*weights, *paths}
        self.partners: dict[str, tuple[Any, str]] = {}
        own = {
            self._key(cell, path, name): (cell, name)
            for path, cell in self._walk(self.model, "")
            for name in (*cell._params, *(set(cell._buffers) - cell._non_persistent_buffers_set))
            if _held(cell, name) is not None and name != "num_batches_tracked"
        }
        unfit = {}
        for key in own.keys() & weights.keys():
            tensor, array = _held(*own[key]), arrays.get(self.store, weights[key]["at"])
            # MindSpore's 1-d convolutions keep 2-d kernels.
            if [size for size in array.shape if size != 1] != [size for size in tensor.shape if size != 1]:
                unfit[key] = f"{list(array.shape)} in the original, {list(tensor.shape)} in the port"
                continue
            value = self.tensor(array.reshape(tensor.shape)).astype(tensor.dtype)
            if tensor.size:
                self.framework.overwrite(tensor, value)
            self.partners[key] = own[key]
        taken = {id(_held(*holder)) for holder in self.partners.values()}
        extra = {key: _held(*holder) for key, holder in own.items() if key not in weights}
        return {
            "missing": [key for key in weights if key not in own],
            "extra": {key: _is_trained(tensor) for key, tensor in extra.items() if id(tensor) not in taken},
            "unfit": unfit,
        }

    def expect_draws(self, draws: list[dict[str, Any]]) -> None:
        """For the next run."""
        self.shares_draws, self.expected = True, draws
        self.lone_draws: list[tuple[Line | None, str]] = []
        if not self.replay:  # not sooner, since what it replaces cannot be compiled
            self.replay = Replay(self._find_draw)
            replay_native(self.replay)
            for module in {one for name, one in sys.modules.items() if name.rpartition(".")[2] == "ms_support"}:
                replay_support(module, self.replay)

    def _find_draw(self, kind: str, count: int, settings: Array) -> Array | None:
        if not self.shares_draws:
            return None
        for draw in (draw for draw in self.expected if (draw["kind"], draw["count"]) == (kind, count)):
            if kinds.same_settings(kind, arrays.get(self.store, draw["settings"]), settings):
                self.expected.remove(draw)
                return arrays.get(self.store, draw["values"])
        self.lone_draws.append((self.lines.here(), f"only the port draws {kinds.describe(kind, count, settings)}"))
        return None

    def unpaired_draws(self) -> list[tuple[Line | None, str]]:
        for draw in self.expected:
            drawn = kinds.describe(draw["kind"], draw["count"], arrays.get(self.store, draw["settings"]))
            self.lone_draws.append((draw["place"], f"only the original draws {drawn}"))
        return self.lone_draws

    def outputs(self, stored: list[int]) -> Gap:
        with ms._no_grad():
            return self._gap(stored, self.run(self.arguments()))

    def _gap(self, stored: list[int], tensors: list[Any]) -> Gap:
        if len(stored) != len(tensors):
            return {"mismatch": f"{len(stored)} tensors in the original, {len(tensors)} in the port"}
        return arrays.worst([arrays.gap(arrays.get(self.store, at), self.array(t)) for at, t in zip(stored, tensors)])

    def enter(self, call: Call, inputs: list[Any]) -> None:
        self.given[call["key"]] = {id(tensor) for tensor in inputs}
        if recorded := self.record.get(call["key"]):
            # Either may be handed more, such as a mask that the other makes itself.
            shared = min(len(inputs), len(recorded["inputs"]))
            call["inputs"] = self._gap(recorded["inputs"][:shared], inputs[:shared])

    def leave(self, call: Call, layer: Any, result: Any) -> Any:
        stored = self.record.get(call["key"], {}).get("outputs")
        if stored is None:
            return None
        call["outputs"] = found = self._gap(stored, self.tensors(result))
        is_new_result = isinstance(result, ms.Tensor) and id(result) not in self.given[call["key"]]
        if not (is_new_result and call["path"] and found.get("largest") and arrays.agrees(found, self.tolerance)):
            return None
        # Go on from the original's values, so that rounding neither builds up nor flips a ReLU.
        want = arrays.get(self.store, stored[0])
        if not np.isfinite(want).all():
            return None
        return result - ms.ops.stop_gradient(result) + self.tensor(want).astype(result.dtype)

    def trace(self, record: dict[str, Any], tolerance: float) -> dict[str, Any]:
        self.record = {call["key"]: call for call in record["calls"]}
        self.tolerance = tolerance
        self.given: dict[str, set[int]] = {}
        arguments, positions = self.arguments(), self.float_positions()
        result = {}

        def losses(*leaves: Any) -> list[Any]:
            for place, leaf in zip(positions, leaves):
                arguments[place] = leaf * 1  # a leaf may not be written to
            with self.watching():
                outputs = self.run(arguments)
            result["outputs"] = self._gap(record["outputs"], outputs)
            return [self.loss(place, one) for place, one in enumerate(outputs) if one.is_floating_point() and one.size]

        held = {key: _held(*holder) for key, holder in self.partners.items()}
        trained = {id(tensor): tensor for tensor in held.values() if _is_trained(tensor)}
        inputs = [arguments[place] for place in positions]
        by_all = self.framework.gradients(losses, inputs, list(trained.values()))
        found = dict(zip(trained, by_all[len(inputs) :]))
        gradients = {key: found[id(t)] if id(t) in found else ms.ops.zeros_like(t) for key, t in held.items()}
        sizes = (median_size(arrays.get(self.store, at)) for at in record["gradients"].values())
        floor = _GRADIENT_FLOOR * max(sizes, default=0.0)
        return {
            **result,
            "calls": self.calls,
            "input_gradients": self._gaps(record["input_gradients"], dict(zip(map(str, positions), by_all))),
            "gradients": self._gaps(record["gradients"], gradients, floor),
            "statistics": self._gaps(record["statistics"], {k: _held(*holder) for k, holder in self.partners.items()}),
        }

    def _gaps(self, stored: dict[str, int], tensors: dict[str, Any], floor: float = 0.0) -> dict[str, Gap]:
        wanted = ((key, arrays.get(self.store, at)) for key, at in stored.items() if key in tensors)
        return {key: arrays.gap(want, _like(self.array(tensors[key]), want), floor) for key, want in wanted}


def _like(got: Array, want: Array) -> Array:
    return got.reshape(want.shape).astype(want.dtype) if got.size == want.size else got


def _held(cell: Any, name: str) -> Any:
    return cell._params[name] if name in cell._params else cell._buffers.get(name)


def _is_trained(tensor: Any) -> bool:
    return isinstance(tensor, ms.Parameter) and bool(tensor.requires_grad)


#: What the worker calls.
call = Port(ADAPTER).call
