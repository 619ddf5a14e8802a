"""L-BFGS, which works on all the weights as one vector."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from mindspore import Tensor, ops

from ..core.operands import _constant
from ..core.writes import _snapshot, assign
from .autograd import _GradMode
from .line_search import _LinePoint, _WolfeSearch
from .optimizer_base import Optimizer
from .optimizers import _move, _settings
from .tape import grad_of


def _stretched(vector: Tensor, factor: float) -> Tensor:
    """MindSpore would round a Python float to single precision, which L-BFGS is often chosen to go beyond."""
    return vector * _constant(factor, vector.dtype)


class LBFGS(Optimizer):
    """MindSpore has no such optimiser."""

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
        if line_search_fn not in (None, "strong_wolfe"):
            raise RuntimeError("only 'strong_wolfe' is supported")
        max_eval = max_iter * 5 // 4 if max_eval is None else max_eval
        super().__init__(params, _settings(locals()))

    def _evaluate(self, closure: Callable[[], Any]) -> tuple[Any, Tensor]:
        with _GradMode(True):
            loss = closure()
        self.state[self._weights()[0]]["func_evals"] += 1
        gradients = [
            ops.zeros_like(weight) if grad_of(weight) is None else grad_of(weight) for weight in self._weights()
        ]
        return loss, ops.cat([gradient.reshape(-1) for gradient in gradients])

    def _direction(self, gradient: Tensor, state: dict[str, Any], size: int) -> Tensor:
        """The two-loop recursion over the remembered pairs of (change in gradient, step)."""
        pairs = state.setdefault("pairs", [])
        if "d" in state:
            change, step = gradient - state["prev_flat_grad"], _stretched(state["d"], state["t"])
            curvature = float((change * step).sum())
            if curvature > 1e-10:
                pairs[:] = [*pairs, (change, step, curvature)][-size:]
                state["H_diag"] = curvature / float((change * change).sum())
        direction, shares = -gradient, []
        for change, step, curvature in reversed(pairs):
            shares.append(float((step * direction).sum()) / curvature)
            direction = direction - _stretched(change, shares[-1])
        direction = _stretched(direction, state.get("H_diag", 1.0))
        for (change, step, curvature), share in zip(pairs, reversed(shares)):
            direction = direction + _stretched(step, share - float((change * direction).sum()) / curvature)
        return direction

    def _go(self, direction: Tensor, length: float) -> None:
        start, stride = 0, _stretched(direction, length)
        for weight in self._weights():
            _move(weight, stride[start : start + weight.size].reshape(weight.shape), -1)
            start += weight.size

    def _search(
        self, closure: Callable[[], Any], direction: Tensor, start: _LinePoint, length: float, retries: int
    ) -> tuple[_LinePoint, int]:
        """The point to go to, and the number of evaluations that it took. The weights stay where they are."""
        saved = [_snapshot(weight) for weight in self._weights()]

        def evaluate(length: float) -> _LinePoint:
            self._go(direction, length)
            loss, gradient = self._evaluate(closure)
            point = _LinePoint(length, float(loss), float((gradient * direction).sum()), gradient)
            for weight, values in zip(self._weights(), saved):
                assign(weight, values)
            return point

        search = _WolfeSearch(evaluate, start, retries)
        return search.run(length, 1e-9 / float(direction.abs().max())), search.evaluations

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        if closure is None:
            raise TypeError("L-BFGS needs a closure that computes the loss")
        (group,), state = self.param_groups, self.state[self._weights()[0]]
        for counter in ("func_evals", "n_iter"):  # programs read these to tell when to stop
            state.setdefault(counter, 0)
        with _GradMode(False):
            first_loss, gradient = self._evaluate(closure)
            loss, evaluations = float(first_loss), 1
            for round_ in range(group["max_iter"]):
                if float(gradient.abs().max()) <= group["tolerance_grad"]:
                    break
                state["n_iter"] += 1
                direction = self._direction(gradient, state, group["history_size"])
                length = group["lr"] * (1.0 if "d" in state else min(1.0, 1.0 / float(gradient.abs().sum())))
                state.update(d=direction, t=length, prev_flat_grad=gradient)
                start = _LinePoint(0.0, loss, float((gradient * direction).sum()), gradient)
                if start.slope > -group["tolerance_change"]:
                    break
                if group["line_search_fn"]:
                    point, count = self._search(closure, direction, start, length, group["max_eval"] - evaluations)
                    length, loss, gradient, evaluations = point.length, point.loss, point.gradient, evaluations + count
                    state["t"] = length
                self._go(direction, length)
                if round_ + 1 == group["max_iter"]:
                    break
                if not group["line_search_fn"]:
                    found, gradient = self._evaluate(closure)
                    loss, evaluations = float(found), evaluations + 1
                moved = float((direction * length).abs().max())
                if evaluations >= group["max_eval"] or min(moved, abs(loss - start.loss)) < group["tolerance_change"]:
                    break
        return first_loss
