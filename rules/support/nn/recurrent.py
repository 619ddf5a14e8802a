"""Recurrent layers, which also take unbatched input and packed sequences."""

from __future__ import annotations

from typing import Any

import mindspore as ms
from mindspore import Tensor, nn, ops

from ..core.compiling import _static
from ..core.hardware import _ON_CPU
from ..kernels.second_order import _records_second_order
from ..tensor.elementwise import tanh
from .dropouts import dropout
from .initializers import _reset_by_fan
from .layer_bases import _filled, _Layer, _new_parameter, _primitive
from .linear_layers import linear
from .packed_sequences import PackedSequence, _collect_steps, _filled_steps, _spread_steps

_GATE_COUNTS = {"LSTM": 4, "GRU": 3, "RNN_TANH": 1, "RNN_RELU": 1}


def _recurrent_step(
    mode: str, projected: Tensor, state: list[Tensor], weight_hh: Tensor, bias_hh: Tensor | None
) -> list[Tensor]:
    """The next state, from an input that has already passed through its weights."""
    recurrent = linear(state[0], weight_hh, bias_hh)
    if mode == "LSTM":
        enter, forget, candidate, leave = ops.chunk(projected + recurrent, 4, -1)
        cell = ops.sigmoid(forget) * state[1] + ops.sigmoid(enter) * tanh(candidate)
        return [ops.sigmoid(leave) * tanh(cell), cell]
    if mode == "GRU":
        new, old = ops.chunk(projected, 3, -1), ops.chunk(recurrent, 3, -1)
        candidate = tanh(new[2] + ops.sigmoid(new[0] + old[0]) * old[2])
        return [candidate + ops.sigmoid(new[1] + old[1]) * (state[0] - candidate)]
    return [(tanh if mode == "RNN_TANH" else ops.relu)(projected + recurrent)]


def _fused_lstm(steps: Tensor, state: list[Tensor], weights: list[Any]) -> tuple[Tensor, list[Tensor]]:
    weight_ih, weight_hh, bias_ih, bias_hh = weights[:4]
    parts = [weight_ih, weight_hh] if bias_ih is None else [weight_ih, weight_hh, bias_ih + bias_hh]
    kernel = _primitive(ops.LSTM, weight_ih.shape[1], weight_hh.shape[1], 1, bias_ih is not None, False, 0.0)
    flat = ops.cat([part.reshape(-1, 1, 1) for part in parts])
    output, hidden, cell = kernel(steps, state[0].unsqueeze(0), state[1].unsqueeze(0), flat)[:3]
    return output, [hidden.squeeze(0), cell.squeeze(0)]


def _run_direction(
    mode: str, steps: Tensor, state: list[Tensor], weights: list[Any], filled: Any
) -> tuple[Tensor, list[Tensor]]:
    """Run one direction of one layer. A sequence keeps its state over the steps that `filled` leaves out."""
    weight_ih, weight_hh, bias_ih, bias_hh, weight_hr = weights
    fits_kernel = _ON_CPU and mode == "LSTM" and weight_hr is None and steps.dtype == ms.float32
    if fits_kernel and (filled is None or filled.all()) and not _records_second_order():
        return _fused_lstm(steps, state, weights)
    outputs = []
    for time, projected in enumerate(linear(steps, weight_ih, bias_ih).unbind(0)):
        new = _recurrent_step(mode, projected, state, weight_hh, bias_hh)
        if weight_hr is not None:
            new = [linear(new[0], weight_hr), new[1]]
        if filled is not None and not filled[time].all():
            new = [ops.where(Tensor(filled[time, :, None].copy()), after, before) for after, before in zip(new, state)]
        state = new
        outputs.append(state[0])
    return ops.stack(outputs), state


def _stacked(states: list[list[Tensor]], place: int) -> Tensor:
    return ops.stack([state[place] for state in states])


@_static
def _weight_name(kind: str, layer: int, suffix: str) -> str:
    return f"{kind}_l{layer}{suffix}"


def _initial_state(hx: Any, shapes: list[tuple[int, ...]], dtype: Any) -> list[Tensor]:
    if hx is None:
        return [_filled(shape, 0, dtype) for shape in shapes]
    state = list(hx) if len(shapes) > 1 else [hx]
    if [part.shape for part in state] != shapes:
        raise ValueError(f"expected a hidden state of shape {shapes}, got {[part.shape for part in state]}")
    return state


class RNNBase(_Layer):
    """MindSpore's bases of recurrent layers are private."""

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self._configure(
            input_size=input_size,
            hidden_size=hidden_size,
            num_layers=num_layers,
            bias=bias,
            batch_first=batch_first,
            dropout=float(dropout),
            bidirectional=bidirectional,
            proj_size=proj_size,
        )
        self.mode = mode
        gates, width = _GATE_COUNTS[mode] * hidden_size, proj_size or hidden_size
        suffixes = ("", "_reverse") if bidirectional else ("",)
        self._all_weights = []
        for layer in range(num_layers):
            shapes: dict[str, tuple[int, ...]] = {"weight_ih": (gates, width * len(suffixes) if layer else input_size)}
            shapes["weight_hh"] = gates, width
            if bias:
                shapes["bias_ih"] = shapes["bias_hh"] = (gates,)
            if proj_size:
                shapes["weight_hr"] = proj_size, hidden_size
            for suffix in suffixes:
                self._all_weights.append([_weight_name(kind, layer, suffix) for kind in shapes])
                for name, shape in zip(self._all_weights[-1], shapes.values()):
                    setattr(self, name, _new_parameter(shape, dtype))
        self._flat_weights_names = [name for names in self._all_weights for name in names]
        self.reset_parameters()

    @property
    def all_weights(self) -> list[list[Tensor]]:
        return [[getattr(self, name) for name in names] for names in self._all_weights]

    def reset_parameters(self) -> None:
        _reset_by_fan(self.hidden_size, *self.get_parameters())

    def flatten_parameters(self) -> None:
        """In PyTorch this only arranges memory for cuDNN."""

    def _run_layers(self, steps: Tensor, state: list[Tensor], filled: Any) -> tuple[Tensor, list[Tensor]]:
        kinds = "weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_hr"
        finals: list[list[Tensor]] = []
        for layer in range(self.num_layers):
            if layer:
                steps = dropout(steps, self.dropout, self.training)
            outputs = []
            for suffix in ("", "_reverse") if self.bidirectional else ("",):
                weights = [getattr(self, _weight_name(kind, layer, suffix), None) for kind in kinds]
                start = [part[len(finals)] for part in state]
                if suffix:
                    backward = None if filled is None else filled[::-1]
                    output, final = _run_direction(self.mode, ops.flip(steps, (0,)), start, weights, backward)
                    output = ops.flip(output, (0,))
                else:
                    output, final = _run_direction(self.mode, steps, start, weights, filled)
                outputs.append(output)
                finals.append(final)
            steps = ops.cat(outputs, -1)
        return steps, [_stacked(finals, place) for place in range(len(state))]

    def construct(self, input: Any, hx: Any = None) -> tuple[Any, Any]:
        packed, filled = not isinstance(input, Tensor), None
        if packed:
            filled = _filled_steps(input.batch_sizes)
            steps = _spread_steps(input.data, filled, 0)
        else:
            steps = input.swapaxes(0, 1) if self.batch_first and input.ndim == 3 else input
        if steps.ndim not in (2, 3) or steps.shape[-1] != self.input_size:
            raise ValueError(f"expected 2 or 3 axes and {self.input_size} features, got the shape {steps.shape}")
        widths = (self.proj_size or self.hidden_size, self.hidden_size)[: 1 + (self.mode == "LSTM")]
        count = self.num_layers * (2 if self.bidirectional else 1)
        state = _initial_state(hx, [(count,) + steps.shape[1:-1] + (width,) for width in widths], steps.dtype)
        if steps.ndim == 2:
            output, state = self._run_layers(steps.unsqueeze(1), [part.unsqueeze(1) for part in state], None)
            output, state = output.squeeze(1), [part.squeeze(1) for part in state]
        elif packed:
            output, state = self._run_layers(steps, self.permute_hidden(state, input.sorted_indices), filled)
            output = PackedSequence(_collect_steps(output, filled), *input[1:])
            state = self.permute_hidden(state, input.unsorted_indices)
        else:
            output, state = self._run_layers(steps, state, None)
            output = output.swapaxes(0, 1) if self.batch_first else output
        return output, tuple(state) if self.mode == "LSTM" else state[0]

    def permute_hidden(self, hx: Any, permutation: Tensor | None) -> Any:
        if permutation is None:
            return hx
        if isinstance(hx, Tensor):
            return ops.gather(hx, permutation, 1)
        return tuple(ops.gather(part, permutation, 1) for part in hx)


class LSTM(RNNBase, nn.LSTM):
    """`nn.LSTM` takes neither a packed sequence nor an input without a batch axis."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("LSTM", *args, **kwargs)


class GRU(RNNBase, nn.GRU):
    """`nn.GRU` takes neither a packed sequence nor an input without a batch axis."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("GRU", *args, **kwargs)


class RNN(RNNBase, nn.RNN):
    """`nn.RNN` takes no packed sequence."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(f"RNN_{nonlinearity.upper()}", input_size, hidden_size, num_layers, *args, **kwargs)
        self.nonlinearity = nonlinearity


class RNNCellBase(_Layer):
    """MindSpore's bases of recurrent layers are private."""

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool, num_chunks: int, device: Any = None, dtype: Any = None
    ) -> None:
        self._configure(input_size=input_size, hidden_size=hidden_size, bias=bias)
        gates = num_chunks * hidden_size
        self.weight_ih = _new_parameter((gates, input_size), dtype)
        self.weight_hh = _new_parameter((gates, hidden_size), dtype)
        for name in ("bias_ih", "bias_hh"):
            self.insert_param_to_cell(name, _new_parameter((gates,), dtype) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        _reset_by_fan(self.hidden_size, *self.get_parameters())

    def _advance(self, mode: str, input: Tensor, hx: Any) -> list[Tensor]:
        state = _initial_state(hx, [input.shape[:-1] + (self.hidden_size,)] * (1 + (mode == "LSTM")), input.dtype)
        return _recurrent_step(mode, linear(input, self.weight_ih, self.bias_ih), state, self.weight_hh, self.bias_hh)


class LSTMCell(RNNCellBase, nn.LSTMCell):
    """`nn.LSTMCell` calls `bias` `has_bias`, and has to be given a state."""

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 4, device, dtype)

    def construct(self, input: Tensor, hx: Any = None) -> tuple[Tensor, ...]:
        return tuple(self._advance("LSTM", input, hx))


class GRUCell(RNNCellBase, nn.GRUCell):
    """`nn.GRUCell` calls `bias` `has_bias`, and has to be given a state."""

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 3, device, dtype)

    def construct(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        return self._advance("GRU", input, hx)[0]


class RNNCell(RNNCellBase, nn.RNNCell):
    """`nn.RNNCell` calls `bias` `has_bias`, and has to be given a state."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 1, device, dtype)
        self.nonlinearity = nonlinearity

    def construct(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        return self._advance({"tanh": "RNN_TANH", "relu": "RNN_RELU"}[self.nonlinearity], input, hx)[0]
