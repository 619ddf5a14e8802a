"""What all optimisers share, and what is done to gradients before a step."""

from __future__ import annotations

import copy
import functools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from ..core._mindspore_private import _store_grad, _stored_grad
from ..core.aliases import _address
from ..core.compiling import _is_compiling
from ..core.hardware import _ON_CPU
from ..core.writes import _snapshot, assign
from .autograd import _GradMode
from .reach import _Reach, _shows_reach
from .tape import _OPTIMIZED, _Tape, clear_gradients, grad_of

#: A default that each group has to replace.
required = object()
ParamsT = Iterable[Any]


def _has_plain_memory(weight: Tensor) -> bool:
    """Whether it is float32, lies on the CPU and is no view. NumPy is then given the memory itself."""
    return _ON_CPU and weight.dtype == ms.float32 and weight.asnumpy().ctypes.data == _address(weight)


@ms.jit_class
class Optimizer:
    """Has PyTorch's groups and state. Call it with gradients as in MindSpore, or `step()` after `backward`."""

    def __init__(self, params: Iterable[Any], defaults: dict[str, Any]) -> None:
        self.defaults = defaults
        self.state: dict[ms.Parameter, dict[str, Any]] = defaultdict(dict)
        self.param_groups: list[dict[str, Any]] = []
        groups = [] if isinstance(params, Tensor) else list(params)
        if not groups:
            raise ValueError("an optimizer needs an iterable of weights, or of groups, that is not empty")
        for group in groups if isinstance(groups[0], dict) else [{"params": groups}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        given = param_group["params"]
        weights = [
            item[1] if isinstance(item, tuple) else item for item in ([given] if isinstance(given, Tensor) else given)
        ]
        if {id(weight) for weight in weights} & {id(weight) for weight in self._weights()}:
            raise ValueError("a weight is in more than one group")
        for weight in weights:
            # Fused operators skip a weight that was once assigned to by `[:]`. As a new tensor, it keeps its memory.
            if isinstance(weight, ms.Parameter) and _has_plain_memory(weight):
                with _GradMode(False):
                    weight.set_data(ms.from_numpy(weight.asnumpy()))
        param_group["params"] = weights
        _OPTIMIZED.update({id(weight): weight for weight in weights if isinstance(weight, Tensor)})
        for name, default in self.defaults.items():
            if param_group.setdefault(name, default) is required:
                raise ValueError(f"a group of weights needs a value for {name!r}")
        self.param_groups.append(param_group)

    def _weights(self) -> list[Any]:
        return [weight for group in self.param_groups for weight in group["params"]]

    @property
    def parameters(self) -> list[ms.Parameter]:
        """The weights to take gradients for: a marker, and those that are not frozen now."""
        weights, reach = [weight for weight in self._weights() if weight.requires_grad], vars(self).get("_reach")
        if not (reach and list(map(id, weights)) == list(map(id, reach.asked[1:]))):
            self._reach = _Reach(weights)
            vars(self).pop("_cell", None)
        return self._reach.asked

    def __call__(self, gradients: Sequence[Tensor]) -> None:
        if _is_compiling():
            self._cell(gradients[1:])
        else:
            self._apply(gradients)

    @functools.cached_property
    def _cell(self) -> Any:
        if not hasattr(self, "_as_cell") or type(self).step is not Optimizer.step:
            raise NotImplementedError(f"{type(self).__name__} cannot be compiled by ms.jit: call it outside")
        return self._as_cell()

    def _apply(self, gradients: Sequence[Tensor]) -> None:
        asked, doubtful = self._reach.asked, self._reach.doubtful()
        keys = set(map(id, asked))
        if len(gradients) != len(asked) or any(one.requires_grad and id(one) not in keys for one in self._weights()):
            raise RuntimeError("other weights are trainable now: call value_and_grad again with `optimizer.parameters`")
        self.zero_grad()
        for place in range(1, len(asked)):
            # MindSpore gives zeros for a weight that was not used, which would still decay it and advance its state.
            if asked[place].requires_grad and (place not in doubtful or _shows_reach(gradients[place])):
                _store_grad(asked[place], gradients[place])
        for notify in _Tape.after_backward:
            notify(lambda weight: id(weight) in keys)
        self.step()
        _Tape.resume()

    def zero_grad(self, set_to_none: bool = True) -> None:
        clear_gradients(self._weights(), set_to_none)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with _GradMode(True):
            loss = closure() if closure else None
        with _GradMode(False):
            for group in self.param_groups:
                for weight in group["params"]:
                    gradient = _stored_grad(weight)
                    if gradient is not None:
                        self._update(
                            weight, -gradient if group.get("maximize") else gradient, self.state[weight], group
                        )
        return loss

    def _update(self, weight: Tensor, gradient: Tensor, state: dict[str, Any], group: dict[str, Any]) -> None:
        raise NotImplementedError

    def state_dict(self) -> dict[str, Any]:
        places = {id(weight): place for place, weight in enumerate(self._weights())}
        groups = [
            {**group, "params": [places[id(weight)] for weight in group["params"]]} for group in self.param_groups
        ]
        return {"state": {places[id(weight)]: state for weight, state in self.state.items()}, "param_groups": groups}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        saved = state_dict["param_groups"]
        if [len(group["params"]) for group in saved] != [len(group["params"]) for group in self.param_groups]:
            raise ValueError("the saved state has other groups of weights than this optimizer")
        if "_cell" in vars(self):
            raise RuntimeError("a compiled step would keep the old state: load it before the first one")
        weights = dict(zip((place for group in saved for place in group["params"]), self._weights()))
        self.state = defaultdict(dict)
        for place, state in state_dict["state"].items():
            self.state[weights[place]] = {name: _own_copy(value) for name, value in state.items()}
        self.param_groups = [
            {**self.defaults, **copy.deepcopy(group), "params": own["params"]}
            for group, own in zip(saved, self.param_groups)
        ]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_reach", "_cell")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def __repr__(self) -> str:
        settings = [{name: value for name, value in group.items() if name != "params"} for group in self.param_groups]
        return f"{type(self).__name__}({settings})"


def _own_copy(value: Any) -> Any:
    return _snapshot(value) if isinstance(value, Tensor) else copy.copy(value)


def _with_gradients(parameters: Any) -> list[Tensor]:
    return [
        weight
        for weight in ([parameters] if isinstance(parameters, Tensor) else parameters)
        if grad_of(weight) is not None
    ]


def get_total_norm(
    tensors: Any, norm_type: float = 2.0, error_if_nonfinite: bool = False, foreach: Any = None
) -> Tensor:
    """MindSpore has none."""
    tensors, order = [tensors] if isinstance(tensors, Tensor) else list(tensors), float(norm_type)
    if not tensors:
        return Tensor(0.0)
    with _GradMode(False):
        sizes = ops.cat([tensor.reshape(-1) for tensor in tensors]).abs()
        total = sizes.max() if order == math.inf else (sizes**order).sum() ** (1 / order)
    if error_if_nonfinite and not math.isfinite(float(total)):
        raise RuntimeError("the norm of the gradients is not finite, so they cannot be clipped")
    return total


def clip_grads_with_norm_(parameters: Any, max_norm: float, total_norm: Tensor, foreach: Any = None) -> None:
    """MindSpore has none."""
    with _GradMode(False):
        ratio = float(max_norm) / (total_norm + 1e-6)
        factor = ops.where(ratio > 1, ops.ones_like(ratio), ratio)  # `minimum` would drop a NaN
        is_idle = _ON_CPU and float(total_norm) + 1e-6 <= max_norm  # an accelerator would have to be waited for
        for weight in () if is_idle else _with_gradients(parameters):
            assign(grad_of(weight), grad_of(weight) * factor)


def clip_grad_norm_(
    parameters: Any, max_norm: float, norm_type: float = 2.0, error_if_nonfinite: bool = False, foreach: Any = None
) -> Tensor:
    """`ops.clip_by_global_norm` gives new gradients, and not their norm."""
    weights = _with_gradients(parameters)
    total = get_total_norm(map(grad_of, weights), norm_type, error_if_nonfinite)
    clip_grads_with_norm_(weights, max_norm, total)
    return total


def clip_grad_value_(parameters: Any, clip_value: float, foreach: Any = None) -> None:
    """`ops.clip_by_value` gives new gradients, and leaves the old ones as they are."""
    with _GradMode(False):
        for weight in _with_gradients(parameters):
            assign(grad_of(weight), grad_of(weight).clamp(-float(clip_value), float(clip_value)))
