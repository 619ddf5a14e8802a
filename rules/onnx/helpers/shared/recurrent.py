"""Recurrent operators: through the frameworks' layers where those fit, and otherwise step by step."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import Tensor, xp
from .shapes import split_into

Functions = Sequence[Callable[[Tensor], Tensor]]


def run_recurrent(layer: Any, x: Tensor, state: Any) -> tuple[Tensor, ...]:
    """The layer's results as ONNX lays them out: (steps, directions, batch, features), then the last states."""
    y, state = layer(x, state)
    states = state if isinstance(state, tuple) else (state,)
    return xp.swapaxes(y.reshape(*y.shape[:2], states[0].shape[0], -1), 1, 2), *states


def rnn_cell(
    fed: Tensor, states: list[Tensor], weight: Tensor, bias: Tensor, functions: Functions, _: Any
) -> list[Tensor]:
    return [functions[0](fed + xp.matmul(states[0], weight) + bias)]


def gru_cell(
    fed: Tensor, states: list[Tensor], weight: Tensor, bias: Tensor, functions: Functions, _: Any
) -> list[Tensor]:
    new, old = split_into(fed, 3, -1), split_into(xp.matmul(states[0], weight) + bias, 3, -1)
    update, reset = functions[0](new[0] + old[0]), functions[0](new[1] + old[1])
    return [(1 - update) * functions[1](new[2] + reset * old[2]) + update * states[0]]


def gru_cell_reset_first(
    fed: Tensor, states: list[Tensor], weight: Tensor, bias: Tensor, functions: Functions, _: Any
) -> list[Tensor]:
    new, weights = split_into(fed + bias, 3, -1), split_into(weight, 3, -1)
    update, reset = (functions[0](new[gate] + xp.matmul(states[0], weights[gate])) for gate in (0, 1))
    return [(1 - update) * functions[1](new[2] + xp.matmul(reset * states[0], weights[2])) + update * states[0]]


def lstm_cell(
    fed: Tensor, states: list[Tensor], weight: Tensor, bias: Tensor, functions: Functions, peepholes: Tensor
) -> list[Tensor]:
    hidden, cell = states
    enter, leave, forget, new = split_into(fed + xp.matmul(hidden, weight) + bias, 4, -1)
    looks = [0.0] * 3 if peepholes is None else split_into(peepholes, 3, -1)
    cell = functions[0](forget + looks[2] * cell) * cell + functions[0](enter + looks[0] * cell) * functions[1](new)
    return [functions[0](leave + looks[1] * cell) * functions[2](cell), cell]


def recurrent(
    cell: Callable[..., list[Tensor]],
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor,
    starts: list[Tensor],
    functions: Functions,
    direction: str,
    lengths: Sequence[int] | None = None,
    batch_first: bool = False,
    peepholes: Tensor = None,
) -> tuple[Tensor, ...]:
    """ONNX's RNN, GRU or LSTM, with its own layout of weights. Past a sequence's length the output is zero."""
    if batch_first:
        x, *starts = (None if part is None else xp.swapaxes(part, 0, 1) for part in (x, *starts))
    (steps, batch), sides = xp.shape(x)[:2], xp.shape(w)[0]
    zeros, share = xp.zeros_as((batch, xp.shape(r)[2]), xp.dtype(x)), len(functions) // sides
    outputs, finals = [], []
    for side in range(sides):
        biases = [0.0, 0.0] if b is None else split_into(b[side], 2, 0)
        fed, weight = xp.matmul(x, xp.swapaxes(w[side], 0, 1)) + biases[0], xp.swapaxes(r[side], 0, 1)
        states, seen = [zeros if start is None else start[side] for start in starts], [zeros] * steps
        looks = None if peepholes is None else peepholes[side]
        for step in reversed(range(steps)) if side or direction == "reverse" else range(steps):
            new = cell(fed[step], states, weight, biases[1], functions[side * share :], looks)
            is_inside = xp.from_numpy(np.reshape(lengths or steps, (-1, 1)) > step)
            states = [xp.where(is_inside, fresh, old) for fresh, old in zip(new, states, strict=True)]
            seen[step] = xp.where(is_inside, states[0], zeros)
        outputs.append(xp.stack(seen, 0))
        finals.append(states)
    y, states = xp.stack(outputs, 1), [xp.stack(list(parts), int(batch_first)) for parts in zip(*finals, strict=True)]
    return xp.permute(y, (2, 0, 1, 3)) if batch_first else y, *states
