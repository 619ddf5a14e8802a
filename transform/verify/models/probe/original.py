"""The PyTorch side, which records what the port is held against."""

from __future__ import annotations

from contextlib import nullcontext
from typing import Any

import numpy as np
import torch

from transform.harness.frameworks.for_torch import ADAPTER
from transform.verify.draws.original import DrawWatcher
from transform.verify.models.probe import arrays
from transform.verify.models.probe.arrays import Array
from transform.verify.models.probe.side import Call, Refusal, Side


class Original(Side):
    def array(self, tensor: Any) -> Array:
        return super().array(tensor.detach().to_dense())

    def layers(self) -> dict[str, Any]:
        return dict(self.model.named_modules())

    def can_watch(self, layer: Any) -> bool:
        return not isinstance(layer, torch.jit.ScriptModule)

    def enter(self, call: Call, inputs: list[Any]) -> None:
        call["inputs"] = self._save(inputs)

    def leave(self, call: Call, layer: Any, result: Any) -> None:
        call["outputs"] = self._save(self.tensors(result))

    def _save(self, tensors: list[Any]) -> list[int]:
        return [arrays.put(self.store, self.array(tensor)) for tensor in tensors]

    def _state(self) -> dict[str, Any]:
        return {key: t for key, t in self.framework.state(self.model).items() if isinstance(t, torch.Tensor)}

    def load_checkpoint(self, stored: dict[str, int]) -> None:
        state = self._state()
        if all(key.startswith("module.") for key in state):  # by DataParallel
            stored = {f"module.{key}": at for key, at in stored.items()}
        problems = [f"lacks {key}" for key in state if key not in stored and not key.endswith("num_batches_tracked")]
        problems += [f"also has {key}" for key in stored if key not in state]
        if problems:
            raise Refusal(f"the checkpoint does not fit the model: it {', '.join(problems[:6])}")
        self.model.load_state_dict({key: self.tensor(arrays.get(self.store, at)) for key, at in stored.items()}, False)

    def vary_constants(self) -> None:
        """Weights that start as all zeros or all ones would hide a missing bias, or a whole residual branch."""
        random = np.random.RandomState(self.first_seed)
        for key, tensor in self._state().items():
            is_free = tensor.requires_grad or key.endswith(("running_mean", "running_var"))
            if is_free and tensor.numel() and tensor.is_floating_point() and tensor.min() == tensor.max():
                fan_in = tensor[0].numel() if tensor.ndim > 1 else 1
                change = random.uniform(-0.7, 0) if key.endswith("running_var") else 0.0
                change += random.uniform(-0.2, 0.2, tuple(tensor.shape)) / fan_in**0.5
                tensor.data.add_(torch.as_tensor(change).to(tensor))

    def weights(self) -> dict[str, dict[str, Any]]:
        return {
            key: {"at": self._save([tensor])[0], "is_parameter": isinstance(tensor, torch.nn.Parameter)}
            for key, tensor in self._state().items()
            if not key.endswith("num_batches_tracked")
        }

    def share_draws(self) -> None:
        self.shares_draws = True

    def run(self, arguments: list[Any]) -> list[Any]:
        self.draws: list[dict[str, Any]] = []
        with DrawWatcher(self._note_draw) if self.shares_draws else nullcontext():
            return super().run(arguments)

    def _note_draw(self, kind: str, values: Array, settings: Array) -> None:
        stored = {"values": arrays.put(self.store, values), "settings": arrays.put(self.store, settings)}
        self.draws.append({"kind": kind, "count": values.size, "place": self.lines.here(), **stored})

    def last_draws(self) -> list[dict[str, Any]]:
        return self.draws

    def is_random(self) -> bool:
        """Whether the outputs, in the present mode, depend on the seed."""
        buffers = [(buffer, buffer.clone()) for buffer in self.model.buffers()]
        results = []
        with torch.no_grad():
            for seed in (1, 2):
                self.reseed(self.first_seed + seed)
                untouched = torch.get_rng_state()
                results.append([self.array(output) for output in self.run(self.arguments())])
                has_drawn = not torch.equal(untouched, torch.get_rng_state())
                for buffer, before in buffers:
                    buffer.copy_(before)
        # In train mode a rare draw, such as a dropped path, may not show in two runs.
        return (has_drawn and self.model.training) or any(
            not arrays.agrees(arrays.gap(*pair), 1e-6) for pair in zip(*results)
        )

    def outputs(self) -> list[int]:
        with torch.no_grad():
            outputs = self.run(self.arguments())
        if not outputs:
            raise Refusal("the model's result holds no tensor or number to compare")
        return self._save(outputs)

    def trace(self) -> dict[str, Any]:
        arguments, positions = self.arguments(), self.float_positions()
        outputs: list[Any] = []
        parameters: dict[str, Any] = {}
        weights: list[Any] = []

        def losses(*leaves: Any) -> list[Any]:
            for place, leaf in zip(positions, leaves):
                arguments[place] = leaf.clone()  # a leaf may not be written to
            with self.watching():
                outputs.extend(self.run(arguments))
            self.model.zero_grad()
            for key, tensor in self._state().items():
                if isinstance(tensor, torch.nn.Parameter) and tensor.is_floating_point():
                    parameters[key] = tensor
            weights.extend(parameters.values())
            return [self.loss(place, output) for place, output in enumerate(outputs) if output.is_floating_point()]

        gradients = self._save(self.framework.gradients(losses, [arguments[place] for place in positions], weights))
        buffers = {key: t for key, t in self._state().items() if not isinstance(t, torch.nn.Parameter)}
        return {
            "calls": self.calls,
            "outputs": self._save(outputs),
            "input_gradients": dict(zip(map(str, positions), gradients)),
            "gradients": dict(zip(parameters, gradients[len(positions) :])),
            "statistics": dict(zip(buffers, self._save(list(buffers.values())))),
        }


#: What the worker calls.
call = Original(ADAPTER).call
