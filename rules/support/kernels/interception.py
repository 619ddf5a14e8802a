"""Puts corrections between a program and MindSpore's eager operators. Compiled code does not see them."""

from __future__ import annotations

import atexit
import functools
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import mindspore as ms
from mindspore import ops

from ..core._mindspore_private import _leave_dispatch_modes, _stop_pipelining

#: It is given the operator and the operands. It must call the operator, or MindSpore waits for ever.
_Correction = Callable[..., Any]


class _Operator:
    """What a correction wraps. It cannot be called once the correction has returned, but a `primitive` can."""

    def __init__(self, run: Callable[..., Any], primitive: Any) -> None:
        self.run, self.primitive = run, primitive

    def __call__(self, *operands: Any) -> Any:
        return self.run(*operands)


class _Corrections(ms.MsDispatchMode):
    """The operators that a correction calls itself are not corrected."""

    #: From the inside out.
    STAGES = ("dropout", "empty", "nans", "gradients", "bfloat16")
    installed: ClassVar[dict[str, Mapping[str, _Correction | None]]] = {}
    #: What is to be done before the next operator runs.
    waiting: ClassVar[list[Callable[[], None]]] = []

    @classmethod
    def install(cls, stage: str, by_operator: Mapping[str, _Correction | None]) -> None:
        """The key "*" stands for all operators that are not named."""
        if not cls.installed:
            _stop_pipelining()
            cls().__enter__()
            atexit.register(_leave_dispatch_modes)
        cls.installed[stage] = by_operator
        cls.chain.cache_clear()

    @classmethod
    @functools.cache
    def chain(cls, name: str) -> list[_Correction]:
        tables = [cls.installed[stage] for stage in cls.STAGES if stage in cls.installed]
        return list(filter(None, (table.get(name, table.get("*")) for table in tables)))

    def __ms_dispatch__(self, func: Any, args: tuple[Any, ...], kwargs: Any = None) -> Any:
        while self.waiting:
            self.waiting.pop()()
        corrections = self.chain(func.name)
        if not corrections:
            return func(*args)
        operator, operands = _Operator(func, None), args
        if isinstance(args[0], ops.Primitive):  # the older operators come as (primitive, name, operands)
            operator, operands = _Operator(lambda *given: func(args[0], args[1], given), args[0]), args[2]
        for correction in corrections:
            operator = _Operator(functools.partial(correction, operator), operator.primitive)
        return operator(*operands)


def _first(result: Any) -> Any:
    """The main result of an operator that may have several."""
    return result[0] if isinstance(result, (tuple, list)) else result
