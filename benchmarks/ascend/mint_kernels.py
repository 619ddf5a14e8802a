"""Stand-ins for the kernels that mint lacks on the CPU. They are for tests alone.

Each is the portable twin of the same PyTorch API. mint's layers keep their own constructors and `construct`, and its
functions their own signatures, so what this proves is that the rules pass the right things to them.
"""

import importlib
import inspect
import pkgutil
import types
from collections.abc import Callable
from typing import Any

import mindspore as ms
from mindspore import mint

import rules.support
from transform.rulebook.book import load_book, target_rules
from transform.rulebook.targets import load_target


def support_names() -> dict[str, Any]:
    """The helpers, which keep the real mint."""
    real = types.SimpleNamespace(**vars(mint))
    real.nn = types.SimpleNamespace(functional=types.SimpleNamespace(**vars(mint.nn.functional)))
    names: dict[str, Any] = {}
    for found in pkgutil.walk_packages(rules.support.__path__, "rules.support."):
        module = importlib.import_module(found.name)
        if hasattr(module, "mint"):
            vars(module)["mint"] = real
        names |= vars(module)
    return names


def standing_in(real: Any, twin: Callable[..., Any]) -> Callable[..., Any]:
    """The arguments are bound as mint binds them, and passed on by name."""
    signature = inspect.signature(real)
    kinds = {parameter.kind for parameter in signature.parameters.values()}
    if inspect.Parameter.VAR_POSITIONAL in kinds:  # it is compiled, and the dry run checks the call
        return twin
    has_same_names = set(signature.parameters) <= set(inspect.signature(twin).parameters)

    def call(*args: Any, **kwargs: Any) -> Any:
        bound = signature.bind(*args, **kwargs)
        return twin(**bound.arguments) if has_same_names else twin(*args, **kwargs)

    return call


def for_other_dtypes(real: Any, stand_in: Callable[..., Any]) -> Callable[..., Any]:
    """The CPU's kernels take fewer dtypes than Ascend's."""

    def call(*args: Any, **kwargs: Any) -> Any:
        parts = (part for value in args for part in (value if isinstance(value, list | tuple) else [value]))
        is_float = all(part.dtype == ms.float32 for part in parts if isinstance(part, ms.Tensor))
        return (real if is_float else stand_in)(*args, **kwargs)

    return call


class Kernels:
    """Stands for a module in a layer's `construct`: any path through it ends at the stand-in of its last name."""

    def __init__(self, module: Any, kernels: dict[str, Any]) -> None:
        self.module, self.kernels = module, kernels

    def __getattr__(self, name: str) -> Any:
        found = self.kernels.get(name) or getattr(self.module, name)
        return Kernels(found, self.kernels) if inspect.ismodule(found) else found


def layer_kernels(names: dict[str, Any]) -> dict[str, Any]:
    own = types.SimpleNamespace(**names)
    same = "batch_norm layer_norm embedding gelu selu mish relu6 prelu pixel_shuffle cross_entropy conv_transpose2d"
    kernels = {name: names[name] for name in f"{same} group_norm".split()}
    for name in ("softmax", "interpolate", "pad", "avg_pool1d", "avg_pool2d", "avg_pool3d", "max_pool2d"):
        kernels[f"{name}_ext"] = names[name]
    for name in ("conv1d", "conv2d", "conv3d"):
        kernels[f"{name}_ext_op"] = kernels[f"{name}_padding_op"] = names[name]
    return kernels | {
        "cross_entropy": lambda x, y, w, ignored, how, spread: own.cross_entropy(
            x, y, w, None, ignored, None, how, spread
        ),
        "func_dropout_ext_op": lambda x, p, training, *_: own.dropout(x, p, training),
        "dropout2d_ext_op": lambda x, p, training, *_: own.dropout2d(x, p, training),
        "l1_loss_ext_op": lambda x, y, how: own.l1_loss(x, y, reduction=how),
        "mse_loss_ext": lambda x, y, how: own.mse_loss(x, y, reduction=how),
        "BCEWithLogitsLoss": lambda how: lambda x, y, *_: own.binary_cross_entropy_with_logits(x, y, reduction=how),
        "LogSoftmaxExt": lambda: own.log_softmax,
        "Dense": lambda: own.linear,
    }


def rewire(layer: type, kernels: dict[str, Any]) -> None:
    for kind in (kind for kind in layer.__mro__ if kind not in ms.nn.Cell.__mro__):
        for name, method in list(vars(kind).items()):
            method = inspect.unwrap(method) if inspect.isfunction(method) else None
            if method and "has_stand_ins" not in method.__globals__:
                modules = {
                    key: Kernels(one, kernels) for key, one in method.__globals__.items() if inspect.ismodule(one)
                }
                scope = method.__globals__ | modules | kernels | {"has_stand_ins": True}
                copy = types.FunctionType(method.__code__, scope, name, method.__defaults__, method.__closure__)
                setattr(kind, name, copy)


def step_by_twin(twin: Any) -> Callable[[Any, Any], None]:
    def construct(self: Any, gradients: Any) -> None:
        if "twin" not in vars(self):
            accepted = inspect.signature(twin).parameters
            settings = {name: value for name, value in self.param_groups[0].items() if name in accepted}
            vars(self)["twin"] = twin(**settings | {"lr": float(settings["lr"])})
            self.twin.parameters  # noqa: B018 (it notes the weights)
        self.twin([None, *gradients])

    return construct


def install() -> None:
    names, portable, proved = support_names(), load_book(), load_target("mint").proved_on_cpu
    kernels = layer_kernels(names)
    forms = {
        form.to.partition("(")[0]: api
        for api, rule in reversed(target_rules("mint").items())
        for form in rule.all_forms
    }
    for path, api in forms.items():
        *steps, name = path.split(".")
        owner = importlib.import_module(".".join(["mindspore", *steps]))
        real, twin = getattr(owner, name), portable.rules[api].twin or ""
        stand_in = names.get(twin.removeprefix("ms_support.")) or eval(twin, {"ops": ms.ops, "ms": ms, "mint": mint})
        if path in proved:
            setattr(owner, name, real if inspect.isclass(real) else for_other_dtypes(real, standing_in(real, stand_in)))
        elif owner is mint.optim:
            real.construct = step_by_twin(stand_in)
        elif inspect.isclass(real):
            rewire(real, kernels)
        else:
            setattr(owner, name, standing_in(real, stand_in))
    mint.has_stand_ins = True
