"""All that the helpers use of MindSpore's private API, so that a new release has one file to be checked against."""

from __future__ import annotations

import functools
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import mindspore as ms
from mindspore import Tensor, nn, ops
from mindspore._c_expression import _DispatchGuardStack, fork_utils, run_backward
from mindspore.graph.api import _pynative_executor
from mindspore.nn.cell import register_cell_buffer_registration_hook
from mindspore.ops.primitive import _primexpr
from mindspore.train import amp

_TESTED_WITH = "2.10."
_Accessor = TypeVar("_Accessor")


@functools.cache
def _check_version() -> None:
    if not ms.__version__.startswith(_TESTED_WITH):
        message = f"ms_support uses private parts of MindSpore {_TESTED_WITH}x, not {ms.__version__}"
        warnings.warn(message, stacklevel=1)


def _private_api(accessor: _Accessor) -> _Accessor:
    """Checks the version when the accessor is defined, so that calling it costs nothing more."""
    _check_version()
    return accessor


_Unrecorded: Any = _private_api(ms._no_grad)
_CustomFunction: Any = _private_api(ms._Function)
#: Like `ops.constexpr`, which would silently hand on None for an argument that is not constant.
_constant_expression: Any = _private_api(_primexpr)


@_private_api
def _grad_mode() -> bool:
    return _pynative_executor.enable_grad()


@_private_api
def _set_grad_mode(enabled: bool) -> None:
    _pynative_executor.set_enable_grad(enabled)


@_private_api
def _start_recording() -> None:
    _pynative_executor.set_grad_flag(True)


@_private_api
def _is_recording() -> bool:
    return _pynative_executor.requires_grad()


@_private_api
def _indexed_parent(tensor: Tensor) -> Tensor | None:
    return tensor.parent_tensor_


@_private_api
def _forget_parent(tensor: Tensor) -> None:
    """MindSpore would pass a write on to the tensor that this one was picked from, though it is a copy."""
    tensor.parent_tensor_ = None


@_private_api
def _run_tape(outputs: Any, seeds: Any, keep: bool, create: bool, inputs: tuple[Tensor, ...]) -> Any:
    """The gradients of `inputs`. With none, the gradients are added to those that the leaves have."""
    return run_backward(outputs, seeds, keep, create, inputs, True, accumulate_grad=not inputs)


@_private_api
def _stored_grad(tensor: Tensor) -> Any:
    return tensor._grad


@_private_api
def _store_grad(tensor: Tensor, gradient: Tensor | None) -> None:
    tensor._grad = gradient


@_private_api
def _takes_grad(tensor: Tensor) -> bool:
    return tensor._requires_grad


@_private_api
def _set_takes_grad(tensor: Tensor, value: bool) -> None:
    tensor._requires_grad = value


@_private_api
def _is_tape_leaf(tensor: Tensor) -> bool:
    return tensor._is_leaf


@_private_api
def _tape_node(tensor: Tensor) -> Any:
    return tensor._grad_node


@_private_api
def _node_id(node: Any) -> int:
    return node._unique_id()


@_private_api
def _keeps_its_result(tensor: Tensor) -> bool:
    """Whether the tensor comes from an operator whose gradient reads it, where PyTorch's reads only the operands."""
    node = tensor._grad_node if tensor._requires_grad else None
    names = ("CeLU", "Div", "Elu", "GeLU", "MaxPool", "Pow", "RealDiv", "ReLU6", "SeLU")
    return node is not None and node.name().startswith(names)


@_private_api
def _hook_node(node: Any, hook: Callable[..., Any]) -> Any:
    """Lets `hook` replace the gradients that reach the node, until the handle's `remove()`."""
    return node.register_prehook(hook)


@_private_api
def _leaf_nodes(outputs: tuple[Tensor, ...], ends: tuple[str, ...] = ()) -> Iterator[Any]:
    """No way leads through the operators that `ends` names."""
    waiting, seen = [output._grad_node for output in outputs], set()
    while waiting:
        node = waiting.pop()
        if node is None or node._unique_id() in seen:
            continue
        seen.add(node._unique_id())
        if node.is_leaf():
            yield node
        elif not ends or node.name() not in ends:
            waiting += [edge[0] for edge in node.next_functions]


@_private_api
def _own_operators(cls: Any) -> Any:
    """A decorator for a subclass of Tensor: an operator that is given one calls its `run_operator` instead."""

    def fallback(self: Any, operator: Any, arguments: Any, keywords: Any = None) -> Any:
        is_primitive = isinstance(arguments[0], ops.Primitive)
        return self.run_operator(operator.name, tuple(arguments[2] if is_primitive else arguments))

    cls.__fallback__ = fallback
    return cls


@_private_api
def _own_tape_state(cls: Any) -> Any:
    """A decorator for a subclass of Tensor that keeps its values, and so its gradient, in another tensor."""
    cls._requires_grad = property(cls.takes_gradient, cls.set_takes_gradient)
    cls._grad = property(cls.gradient, cls.set_gradient)
    cls._is_leaf = property(cls.is_source)
    return cls


@_private_api
def _on_new_buffer(hook: Callable[[nn.Cell, str, Any], None]) -> None:
    register_cell_buffer_registration_hook(hook)


@_private_api
def _cell_table(cell: nn.Cell) -> dict[str, Any]:
    return cell._cells


@_private_api
def _parameter_table(cell: nn.Cell) -> dict[str, Any]:
    return cell._params


@_private_api
def _replace_parameter_table(cell: nn.Cell, table: dict[str, Any]) -> None:
    vars(cell)["_params"] = table


@_private_api
def _state_reader(frame: Any) -> str | None:
    """Whether the code that runs there is naming a cell's weights, or saving, loading or exporting their values."""
    while frame and _is_cell_code(frame):
        if frame.f_code.co_name == "update_parameters_name":
            return "names"
        if frame.f_code.co_name in ("check_names_and_refresh_name", "init_parameters_data"):
            return "weights"
        frame = frame.f_back
    return "values" if frame and frame.f_globals.get("__name__") == "mindspore.train.serialization" else None


@_private_api
def _dtype_under_test(frame: Any) -> Any:
    """That of the tensor for which the compiler answers `isinstance` there, by looking the class up in a table."""
    tested: Any = frame.f_locals.get("x") if frame.f_code.co_name == "ms_isinstance" else None
    return tested.element_type() if hasattr(tested, "element_type") else None


@_private_api
def _is_compiler_code(frame: Any) -> bool:
    return frame.f_globals.get("__name__", "").startswith(("mindspore.graph._parse.", "mindspore.ops.composite."))


@_private_api
def _is_cell_code(frame: Any) -> bool:
    return frame.f_globals.get("__name__") == "mindspore.nn.cell"


@_private_api
def _unsaved_buffers(cell: nn.Cell) -> set[str]:
    return cell._non_persistent_buffers_set


@_private_api
def _buffer_table(cell: nn.Cell) -> dict[str, Any]:
    """Empty until the cell's constructor has run."""
    return vars(cell).get("_buffers", {})


@_private_api
def _pre_hook_table(cell: nn.Cell) -> dict[int, Any]:
    return cell._forward_pre_hook or {}


@_private_api
def _hook_table(cell: nn.Cell) -> Any:
    return cell._forward_hook


@_private_api
def _sequence_of(sequence: nn.SequentialCell) -> list[nn.Cell]:
    """The list that the compiler can loop over."""
    return sequence.cell_list


@_private_api
def _refresh_sequence(sequence: nn.SequentialCell) -> None:
    """A SequentialCell runs a list of its own, which has to follow its children."""
    numbered = vars(sequence).get("_is_dynamic_name", [])
    sequence._is_dynamic_name = numbered + [False] * (len(sequence._cells) - len(numbered))
    sequence.cell_list = list(sequence._cells.values())


@_private_api
def _before_loading(prepare: Callable[[Any, dict[str, Any], str], None]) -> Callable[[Any], Any]:
    """A class decorator: `prepare(cell, state_dict, prefix)` may change the state that a cell is about to load."""

    def decorate(cls: Any) -> Any:
        def load_state(self: nn.Cell, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
            prepare(self, state_dict, prefix)
            super(cls, self)._load_from_state_dict(state_dict, prefix, *args, **kwargs)

        cls._load_from_state_dict = load_state
        return cls

    return decorate


@_private_api
def _cell_caches() -> tuple[str, ...]:
    """The attributes that a cell makes anew for itself."""
    return (
        "_create_time", "_compile_cache", "_phase_cache", "_exist_objs", "_exist_names", "_lazy_construct_sig",
        "_is_check_and_refresh", "_cell_backward_hook", "_cell_backward_pre_hook",
    )  # fmt: skip


@_private_api
def _stock_modules() -> tuple[str, ...]:
    """Where MindSpore keeps the layers, and the operators that only compute."""
    return (
        "mindspore.nn.layer.", "mindspore.nn.loss.", "mindspore.mint.nn", "mindspore.ops.auto_generate.",
        "mindspore.ops.operations.manually_defined.", "mindspore.ops.operations.array_ops",
        "mindspore.ops.operations.math_ops", "mindspore.ops.operations.nn_ops", "mindspore.ops.operations.random_ops",
    )  # fmt: skip


@_private_api
def _primitive_arguments(primitive: ops.Primitive) -> dict[str, Any]:
    return primitive.init_attrs


@_private_api
def _set_has_bias(layer: nn.Cell, has_bias: bool) -> None:
    layer.has_bias, layer.bias_add = has_bias, ops.BiasAdd()


@_private_api
def _set_dropout_rate(layer: nn.Dropout, rate: float) -> None:
    layer.dropout = nn.Dropout(p=rate).dropout


@_private_api
def _native_reduction(loss: nn.Cell) -> str:
    return "none" if not loss.reduce else "mean" if loss.average else "sum"


@_private_api
def _adopt_operators(layer: nn.Cell, rebuilt: nn.Cell) -> None:
    """Take what the constructor of `rebuilt` set, and keep what any cell has, such as its mode and hooks."""
    for name in vars(rebuilt).keys() - vars(nn.Cell()).keys():
        setattr(layer, name, getattr(rebuilt, name))


@_private_api
def _pool_settings(pool: nn.Cell) -> dict[str, Any]:
    """The arguments that would build the same pooling layer again."""
    settings = {"kernel_size": pool.kernel_size, "stride": pool.stride, "padding": 0, "ceil_mode": False}
    if getattr(pool, "use_pad", False):
        settings.update(padding=pool.padding[1:], ceil_mode=pool.max_pool.ceil_mode)
    elif getattr(pool, "is_expand", False):
        kernel = pool.avg_pool
        settings.update(
            padding=kernel.pad[2::2], ceil_mode=kernel.ceil_mode, count_include_pad=kernel.count_include_pad
        )
    kept = ("dilation", "return_indices", "count_include_pad")
    return settings | {name: vars(pool)[name] for name in kept if name in vars(pool)}


@_private_api
def _rebuild_conv_operator(conv: nn.Conv2d) -> None:
    conv.conv2d = ops.Conv2D(
        conv.out_channels, conv.kernel_size, 1, conv.pad_mode, conv.padding, conv.stride, conv.dilation, conv.group
    )


@_private_api
def _hook_node_results(node: Any, hook: Callable[..., Any]) -> None:
    """Lets `hook(results, seeds)` replace the gradients that the node has computed."""
    node.register_hook(hook)


@_private_api
def _stop_pipelining() -> None:
    """Operators then run, and raise, in the thread that calls them."""
    _pynative_executor.sync()
    _pynative_executor.disable_frontend_and_bprop_pipeline()


@_private_api
def _is_in_backward() -> bool:
    return _pynative_executor.get_current_autodiff_engine_id() != -1


@_private_api
def _seed_initializers_with(draw_seed: Callable[[], Any]) -> None:
    """MindSpore's initialisers otherwise take their seeds from NumPy's global generator."""
    sys.modules["mindspore.common.initializer"]._numpy_seed = draw_seed  # type: ignore[attr-defined]


@_private_api
def _leave_dispatch_modes() -> None:
    """One that is still entered would be freed after the interpreter has gone."""
    _DispatchGuardStack.clear()


@_private_api
def _new_buffer(data: Tensor, persistent: bool) -> Tensor:
    return sys.modules["mindspore.common.parameter"]._Buffer(data, persistent=persistent)


@_private_api
def _is_buffer(tensor: Tensor) -> bool:
    """A cell registers such a tensor under any name that it is assigned to."""
    return vars(tensor).get("_is_buffer", False)


@_private_api
def _operator_seeds() -> dict[tuple[str, int], int]:
    """The seed that each kind of random operator takes next."""
    return sys.modules["mindspore.common.seed"]._KERNEL_SEED


@_private_api
def _wait_for_operators() -> None:
    _pynative_executor.sync()


@_private_api
def _fork_hooks() -> Any:
    """What has to be called before a fork, and after it in the parent and in the child."""
    return fork_utils.prepare_before_fork, fork_utils.parent_at_fork, fork_utils.child_at_fork


@_private_api
def _casting_operators(dtype: Any, enabled: bool) -> Any:
    """A context in which operators are cast as `auto_mixed_precision` casts them at the level "auto"."""
    white = [*amp.AMP_AUTO_WHITE_LIST, ops.BiasAdd]  # or a native layer's bias would widen its output again
    lists = (white, amp.AMP_AUTO_BLACK_LIST) if enabled else ((), ())
    narrow, wide = ([(kind.__name__, amp.AMP_PRIM_ARG_TABLE[kind]) for kind in kinds] for kinds in lists)
    return amp.AmpDecorator(amp.AmpLevel.AmpAuto if enabled else amp.AmpLevel.AmpO0, dtype, narrow, wide)
