"""The PyTorch side, which records what the port is held against."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from . import arrays
from .arrays import Array
from .side import Call, Refusal, Side


class Model(Side):
    tensor_class, layer_class, method = torch.Tensor, torch.nn.Module, "forward"

    def tensor(self, array: Array) -> Any:
        return torch.from_numpy(array)

    def array(self, tensor: Any) -> Array:
        tensor = tensor.detach().to_dense()
        return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)

    def seed(self, seed: int) -> None:
        torch.manual_seed(seed)

    def layers(self) -> dict[str, Any]:
        return dict(self.model.named_modules())

    def set_training(self, training: bool) -> None:
        self.model.train(training)

    def can_watch(self, layer: Any) -> bool:
        return not isinstance(layer, torch.jit.ScriptModule)

    def enter(self, call: Call, inputs: list[Any]) -> None:
        call["inputs"] = self._save(inputs)

    def leave(self, call: Call, layer: Any, result: Any) -> None:
        call["outputs"] = self._save(self.tensors(result))

    def _save(self, tensors: list[Any]) -> list[int]:
        return [arrays.put(self.store, self.array(tensor)) for tensor in tensors]

    def _state(self) -> dict[str, Any]:
        return {key: t for key, t in self.model.state_dict(keep_vars=True).items() if isinstance(t, torch.Tensor)}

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

    def is_random(self) -> bool:
        """Whether the outputs, in the present mode, depend on the seed."""
        buffers = [(buffer, buffer.clone()) for buffer in self.model.buffers()]
        results = []
        with torch.no_grad():
            for seed in (1, 2):
                self.reseed(self.first_seed + seed)
                untouched = torch.get_rng_state()
                results.append([self.array(output).copy() for output in self.run(self.arguments())])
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
        arguments = self.arguments()
        leaves = {str(place): arguments[place].requires_grad_() for place in self.float_positions()}
        with self.watching():
            outputs = self.run([one.clone() if str(place) in leaves else one for place, one in enumerate(arguments)])
        terms = [
            (output * self.tensor(self.loss_factors(place, self.array(output)))).sum()
            for place, output in enumerate(outputs)
            if output.requires_grad and output.is_floating_point()
        ]
        self.model.zero_grad()
        if terms:
            sum(terms[1:], terms[0]).backward()

        def gradients(tensors: dict[str, Any]) -> dict[str, int]:
            found = [torch.zeros_like(t) if t.grad is None else t.grad for t in tensors.values()]
            return dict(zip(tensors, self._save(found)))

        state = self._state()
        parameters = {key: t for key, t in state.items() if isinstance(t, torch.nn.Parameter) and t.is_floating_point()}
        buffers = {key: t for key, t in state.items() if not isinstance(t, torch.nn.Parameter)}
        return {
            "calls": self.calls,
            "outputs": self._save(outputs),
            "input_gradients": gradients(leaves),
            "gradients": gradients(parameters),
            "statistics": dict(zip(buffers, self._save(list(buffers.values())))),
        }
