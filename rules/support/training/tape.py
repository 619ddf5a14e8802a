"""`backward()` and `.grad`, on MindSpore's eager tape."""

from __future__ import annotations

import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

from mindspore import Tensor, nn, ops

from ..core._mindspore_private import (
    _TESTED_WITH,
    _hook_node,
    _is_tape_leaf,
    _leaf_nodes,
    _node_id,
    _run_tape,
    _start_recording,
    _store_grad,
    _stored_grad,
    _takes_grad,
    _tape_node,
    _Unrecorded,
)
from ..core.aliases import _address
from ..core.writes import _overwrite, _snapshot, assign

#: The weights that optimisers hold, by their ids.
_OPTIMIZED: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()


class _Tape:
    #: An edited `record_gradients` of release 0.1.0 reads this.
    tested_with = _TESTED_WITH
    wanted = False
    #: The tensors whose gradients the program has read or set, by their ids.
    looked_at: ClassVar[weakref.WeakValueDictionary[int, Tensor]] = weakref.WeakValueDictionary()
    #: Called once weights have new gradients, with a test for whether a weight is one of them.
    after_backward: tuple[Callable[[Callable[[Tensor], bool]], None], ...] = ()

    @classmethod
    def resume(cls) -> None:
        """`ms.grad` stops the recording when it ends."""
        if cls.wanted:
            _start_recording()

    @classmethod
    def run(cls, outputs: Any, gradients: Any, keep: bool, create: bool, inputs: tuple[Tensor, ...] = ()) -> Any:
        outputs = cls.several(outputs)
        if any(_tape_node(output) is None or not _takes_grad(output) for output in outputs):
            raise RuntimeError(
                "this tensor has no gradient: it needs a weight, and record_gradients() before it is made"
            )
        gradients = (None,) * len(outputs) if gradients is None else cls.several(gradients)
        if any(gradient is None and output.size != 1 for output, gradient in zip(outputs, gradients)):
            raise RuntimeError("the gradient can only be left out for an output with one element")
        seeds = tuple(ops.ones_like(output) if seed is None else seed for output, seed in zip(outputs, gradients))
        # The engine would copy a gradient that two weights share, and has no CPU kernel for that.
        leaves = {} if inputs else {_node_id(leaf): leaf for leaf in cls.leaves(outputs)}
        hooks = [_hook_node(leaf, cls.copied) for leaf in leaves.values()]
        earlier = [] if inputs or create else [(one, _stored_grad(one)) for one in cls.looked_at.values()]
        frozen = [] if inputs else [(one, _stored_grad(one)) for one in cls.frozen()]
        try:
            found = _run_tape(outputs, seeds, keep, create, inputs)
            for weight, gradient in frozen:
                _store_grad(weight, gradient)
            for weight, gradient in earlier:
                cls.accumulate_in_place(weight, gradient)
            for notify in cls.after_backward:
                notify(lambda weight: _node_id(_tape_node(weight)) in leaves)
            return found
        finally:
            for hook in hooks:
                hook.remove()
            cls.resume()

    @classmethod
    def frozen(cls) -> list[Tensor]:
        """MindSpore still gives a gradient to a weight that was frozen after the forward pass."""
        weights = (*_OPTIMIZED.values(), *cls.looked_at.values())
        return [weight for weight in weights if not _takes_grad(weight) and _is_tape_leaf(weight)]

    @staticmethod
    def accumulate_in_place(weight: Tensor, earlier: Tensor | None) -> None:
        """MindSpore gives the sum new memory, which a name for the earlier gradient would not see."""
        total = _stored_grad(weight)
        if earlier is not None and total is not None and total.size and _address(total) != _address(earlier):
            _overwrite(earlier, total)
            _store_grad(weight, earlier)

    @staticmethod
    def several(tensors: Any) -> tuple[Any, ...]:
        return (tensors,) if isinstance(tensors, Tensor) else tuple(tensors)

    @staticmethod
    def copied(gradients: tuple[Tensor | None, ...]) -> tuple[Tensor | None, ...]:
        return tuple(None if gradient is None else gradient * 1 for gradient in gradients)

    @staticmethod
    def leaves(outputs: tuple[Tensor, ...]) -> Iterator[Any]:
        return _leaf_nodes(outputs)


def record_gradients() -> None:
    """From here on, the program records operations as PyTorch does, so that `backward` can go through them."""
    _Tape.wanted = True
    _Tape.resume()
    threading.setprofile(_record_in_new_thread)


def _record_in_new_thread(*event: Any) -> None:
    """Each thread has a switch of its own, and this is Python's only hook for the start of one."""
    sys.setprofile(None)
    _Tape.resume()


def backward(
    input: Any, gradient: Any = None, retain_graph: bool | None = None, create_graph: bool = False, inputs: Any = None
) -> None:
    """Add the gradients of `input` to those of the weights that it was computed from."""
    keep = bool(create_graph if retain_graph is None else retain_graph)
    if inputs is None:
        _Tape.run(input, gradient, keep, bool(create_graph))
        return
    inputs = _Tape.several(inputs)
    for tensor, found in zip(inputs, gradients_of(input, inputs, gradient, keep, create_graph, allow_unused=True)):
        if found is not None:
            earlier = _stored_grad(tensor)
            set_grad(tensor, _snapshot(found) if earlier is None else earlier + found)


def backward_all(
    tensors: Any,
    grad_tensors: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    grad_variables: Any = None,
    inputs: Any = None,
) -> None:
    """`torch.autograd.backward`, which takes several tensors."""
    backward(tensors, grad_variables if grad_tensors is None else grad_tensors, retain_graph, create_graph, inputs)


def gradients_of(
    outputs: Any,
    inputs: Any,
    grad_outputs: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> tuple[Tensor | None, ...]:
    """`ms.grad` differentiates a function. This takes the gradients of tensors that are computed already."""
    inputs, keep = _Tape.several(inputs), bool(create_graph if retain_graph is None else retain_graph)
    # The engine stops at an input that is no leaf, so each of those gets a pass of its own.
    passes = [inputs] if all(_is_tape_leaf(tensor) for tensor in inputs) else [(tensor,) for tensor in inputs]
    found: list[Tensor | None] = []
    for group in passes:
        found += _Tape.run(outputs, grad_outputs, keep or group is not passes[-1], bool(create_graph), group)
    if materialize_grads:
        return tuple(ops.zeros_like(tensor) if one is None else one for tensor, one in zip(inputs, found))
    if not allow_unused and any(one is None for one in found):
        raise RuntimeError(
            "one of the inputs was not used to compute the outputs; pass allow_unused=True if that is meant"
        )
    return tuple(found)


def grad_of(input: Tensor) -> Any:
    """MindSpore's tensors have no public `grad`."""
    _Tape.looked_at[id(input)] = input
    return _stored_grad(input) if _is_tape_leaf(input) else vars(input).get("_kept_grad")


def set_grad(input: Any, value: Tensor | None) -> None:
    """`input.grad = value`"""
    if not isinstance(input, Tensor):
        input.grad = value
    elif _is_tape_leaf(input):
        _Tape.looked_at[id(input)] = input
        _store_grad(input, value)
    else:
        input._kept_grad = value


def retain_grad(input: Tensor) -> None:
    """MindSpore keeps only a leaf's gradient. A hook keeps this one, and stays behind all other hooks."""
    attributes, tensor = vars(input), weakref.ref(input)

    def keep(gradient: Tensor) -> None:
        earlier = attributes.get("_kept_grad")
        attributes["_kept_grad"] = gradient if earlier is None else earlier + gradient

    def retain_anew() -> None:
        keepers.pop().remove()
        keepers.append(Tensor.register_hook(tensor(), keep))

    def register_hook(hook: Any) -> Any:
        handle = Tensor.register_hook(tensor(), hook)
        retain_anew()
        return handle

    if not _is_tape_leaf(input) and "_retain_anew" not in attributes:
        keepers = [input.register_hook(keep)]
        attributes.update(_retain_anew=retain_anew, register_hook=register_hook)


def clear_gradients(parameters: Any, set_to_none: bool = True) -> None:
    """MindSpore's tape is private, and has no such call."""
    _Tape.resume()  # an operator's error, which the program may have caught, stops the recording too
    for parameter in parameters:
        if set_to_none:
            _store_grad(parameter, None)
        elif _stored_grad(parameter) is not None:
            with _Unrecorded():
                assign(_stored_grad(parameter), 0)


def zero_grad(self: nn.Cell, set_to_none: bool = True) -> None:
    """A cell keeps no gradients, so it has no such method."""
    clear_gradients(self.get_parameters(), set_to_none)


def is_leaf(input: Tensor) -> bool:
    """MindSpore's tape is private, and has no such call."""
    return _is_tape_leaf(input)
