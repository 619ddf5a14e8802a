"""L-BFGS, which works on all the weights as one vector."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from mindspore import Tensor, ops

from .autograd import _GradMode
from .optimizer_base import Optimizer
from .optimizers import _move, _settings
from .tape import grad_of


class LBFGS(Optimizer):
    def __init__(
        self,
        params: Any,
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        if line_search_fn is not None:
            raise NotImplementedError("L-BFGS with a line search has not been ported")
        max_eval = max_iter * 5 // 4 if max_eval is None else max_eval
        super().__init__(params, _settings(locals()))

    def _evaluate(self, closure: Callable[[], Any]) -> tuple[Any, Tensor]:
        with _GradMode(True):
            loss = closure()
        gradients = [
            ops.zeros_like(weight) if grad_of(weight) is None else grad_of(weight) for weight in self._weights()
        ]
        return loss, ops.cat([gradient.reshape(-1) for gradient in gradients])

    def _direction(self, gradient: Tensor, state: dict[str, Any], size: int) -> Tensor:
        """The two-loop recursion over the remembered pairs of (change in gradient, step)."""
        pairs = state.setdefault("pairs", [])
        if "d" in state:
            change, step = gradient - state["prev_flat_grad"], state["d"] * state["t"]
            curvature = float((change * step).sum())
            if curvature > 1e-10:
                pairs[:] = [*pairs, (change, step, curvature)][-size:]
                state["H_diag"] = curvature / float((change * change).sum())
        direction, shares = -gradient, []
        for change, step, curvature in reversed(pairs):
            shares.append(float((step * direction).sum()) / curvature)
            direction = direction - change * shares[-1]
        direction = direction * state.get("H_diag", 1.0)
        for (change, step, curvature), share in zip(pairs, reversed(shares)):
            direction = direction + step * (share - float((change * direction).sum()) / curvature)
        return direction

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        if closure is None:
            raise TypeError("L-BFGS needs a closure that computes the loss")
        (group,), state = self.param_groups, self.state[self._weights()[0]]
        with _GradMode(False):
            first_loss, gradient = self._evaluate(closure)
            loss, evaluations = float(first_loss), 1
            for round_ in range(group["max_iter"]):
                if float(gradient.abs().max()) <= group["tolerance_grad"]:
                    break
                direction = self._direction(gradient, state, group["history_size"])
                length = group["lr"] * (1.0 if "d" in state else min(1.0, 1.0 / float(gradient.abs().sum())))
                state.update(d=direction, t=length, prev_flat_grad=gradient)
                if float((gradient * direction).sum()) > -group["tolerance_change"]:
                    break
                start = 0
                for weight in self._weights():
                    _move(weight, direction[start : start + weight.size].reshape(weight.shape), -length)
                    start += weight.size
                if round_ + 1 == group["max_iter"]:
                    break
                before = loss
                found, gradient = self._evaluate(closure)
                loss, evaluations = float(found), evaluations + 1
                moved = float((direction * length).abs().max())
                if evaluations >= group["max_eval"] or min(moved, abs(loss - before)) < group["tolerance_change"]:
                    break
        return first_loss
