"""The sets that a distribution's values, or a transform's, lie in."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from mindspore import Tensor

from ..tensor.joining import tril
from ..tensor.shapes import diagonal


class Constraint:
    """MindSpore has none."""

    is_discrete = False
    #: How many of the last axes make up one value.
    event_dim = 0

    def check(self, value: Tensor) -> Tensor:
        raise NotImplementedError


class _Tested(Constraint):
    def __init__(self, test: Callable[[Tensor], Tensor], **facts: Any) -> None:
        vars(self).update(facts, check=test)


def constraint_independent(base_constraint: Constraint, reinterpreted_batch_ndims: int) -> Constraint:
    """`torch.distributions.constraints.independent`. MindSpore has none."""

    def test(value: Tensor) -> Tensor:
        found = base_constraint.check(value)
        for _ in range(reinterpreted_batch_ndims):
            found = found.all(-1)
        return found

    event_dim = base_constraint.event_dim + reinterpreted_batch_ndims
    return _Tested(test, event_dim=event_dim, is_discrete=base_constraint.is_discrete, base_constraint=base_constraint)


def constraint_greater_than(lower_bound: Any) -> Constraint:
    """`torch.distributions.constraints.greater_than`. MindSpore has none."""
    return _Tested(lambda value: value > lower_bound, lower_bound=lower_bound)


def constraint_greater_than_eq(lower_bound: Any) -> Constraint:
    """`torch.distributions.constraints.greater_than_eq`. MindSpore has none."""
    return _Tested(lambda value: value >= lower_bound, lower_bound=lower_bound)


def constraint_less_than(upper_bound: Any) -> Constraint:
    """`torch.distributions.constraints.less_than`. MindSpore has none."""
    return _Tested(lambda value: value < upper_bound, upper_bound=upper_bound)


def constraint_interval(lower_bound: Any, upper_bound: Any) -> Constraint:
    """`torch.distributions.constraints.interval`. MindSpore has none."""
    bounds = {"lower_bound": lower_bound, "upper_bound": upper_bound}
    return _Tested(lambda value: (value >= lower_bound) & (value <= upper_bound), **bounds)


def _is_cholesky_factor(value: Tensor) -> Tensor:
    return (tril(value) == value).all(-1).all(-1) & (diagonal(value, 0, -2, -1) > 0).all(-1)


constraint_real = _Tested(lambda value: value == value)
constraint_real_vector = constraint_independent(constraint_real, 1)
constraint_positive = constraint_greater_than(0.0)
constraint_nonnegative = constraint_greater_than_eq(0.0)
constraint_unit_interval = constraint_interval(0.0, 1.0)
constraint_boolean = _Tested(lambda value: (value == 0) | (value == 1), is_discrete=True)
constraint_simplex = _Tested(lambda value: (value >= 0).all(-1) & ((value.sum(-1) - 1).abs() < 1e-6), event_dim=1)
constraint_lower_cholesky = _Tested(_is_cholesky_factor, event_dim=2)
