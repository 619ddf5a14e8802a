"""The names under which PyTorch offers its objects, and the usual one of each."""

import importlib
import pkgutil
from collections import defaultdict
from collections.abc import Iterator
from types import BuiltinFunctionType, ModuleType
from typing import Any

import torch

FUNCTIONAL = "torch.nn.functional"
#: Below `torch`. A name that ends in `.*` stands for a package and its modules.
_NAMESPACES = """
    amp.* autograd autograd.function autograd.functional autograd.grad_mode autograd.gradcheck autograd.variable
    backends backends.cuda backends.cudnn backends.mps cuda cuda.amp.* cuda.comm cuda.memory cuda.random compiler
    distributed distributions.* fft func functional fx hub jit jit.annotations linalg nn nn.attention nn.common_types
    nn.functional nn.grad nn.init nn.modules.* nn.parallel.* nn.parameter nn._reduction nn.utils.* onnx
    optim.* random serialization sparse special utils utils.checkpoint utils.data.* utils.model_zoo
"""
#: Where people import private names from.
_OPEN_HOUSES = ("torch.nn.modules.", "torch.nn.init", FUNCTIONAL, "torch.nn.utils.", "torch.optim.lr_scheduler")
_PRIVATE_NAMES = ("_assert", "_shape_as_tensor", "_weight_norm", "_standard_gamma", "__version__")
_CONSTANTS = (torch.dtype, torch.layout, torch.memory_format, torch.qscheme)


def _modules() -> Iterator[tuple[str, ModuleType]]:
    yield "torch", torch
    for entry in _NAMESPACES.split():
        name = f"torch.{entry.removesuffix('.*')}"
        module = importlib.import_module(name)
        yield name, module
        for child in pkgutil.iter_modules(module.__path__) if entry.endswith(".*") else ():
            if not child.ispkg and (child.name == "_functions" or not child.name.startswith("_")):
                yield f"{name}.{child.name}", importlib.import_module(f"{name}.{child.name}")


def exports(module: ModuleType) -> tuple[str, ...]:
    """What `import *` gives, but for private names. Submodules count only if the table has them."""
    names = getattr(module, "__all__", None) or [n for n, value in vars(module).items() if not _is_module(value)]
    return tuple(sorted({name for name in names if not name.startswith("_")}))


def _is_module(value: object) -> bool:
    return isinstance(value, ModuleType)


class Names:
    def __init__(self) -> None:
        self.modules = dict(_modules())
        #: Usual name to object.
        self.objects: dict[str, Any] = {}
        self.aliases: dict[str, str] = {}
        module_names = {id(module): name for name, module in self.modules.items()}
        groups: dict[tuple[int, str, bool], list[str]] = defaultdict(list)
        for home, module in self.modules.items():
            for name, value in vars(getattr(module, "m", module) if "backends" in home else module).items():
                if not _is_module(value):
                    is_own_entry = home == FUNCTIONAL and isinstance(value, BuiltinFunctionType)
                    groups[id(value), name, is_own_entry].append(home)
                elif module_names.get(id(value), f"{home}.{name}") != f"{home}.{name}" and name != "m":
                    self.aliases[f"{home}.{name}"] = module_names[id(value)]
        for (_, name, _), homes in groups.items():
            value = getattr(self.modules[homes[0]], name)
            if offering := [home for home in homes if self._offers(home, name, value)]:
                usual = min(offering, key=lambda home: (home.count("."), home))
                self.objects[f"{usual}.{name}"] = value
                self.aliases |= {f"{home}.{name}": f"{usual}.{name}" for home in homes if home != usual}
        # Where two names are one object, prefer the one that it gives itself.
        ranked = sorted(self.objects, key=lambda path: (self._is_own_name(path), -path.count("."), path))
        self._usual = {id(self.objects[path]): path for path in ranked}

    def name_of(self, value: object) -> str | None:
        return self._usual.get(id(value))

    def _is_own_name(self, path: str) -> bool:
        value = self.objects[path]
        return path.endswith(f".{getattr(value, '__name__', '')}") if callable(value) else path == repr(value)

    def _offers(self, home: str, name: str, value: Any) -> bool:
        """Whether a module offers a name, as opposed to importing it for its own use."""
        origin = (getattr(value, "__module__", None) or "") if callable(value) else ""
        if name == "tqdm":  # PyTorch's own stand-in or the real one, depending on what is installed
            return False
        if name.startswith("_"):
            if home == "torch":
                return name in _PRIVATE_NAMES
            if home == "torch.nn.modules.utils" or origin == home:
                return callable(value) and home.startswith(_OPEN_HOUSES) and not name.startswith("__")
            return False
        if name in getattr(self.modules[home], "__all__", ()):
            return True
        if not callable(value):
            return home == "torch" and isinstance(value, _CONSTANTS)
        if home == "torch.jit" and origin == "torch._jit_internal":
            return True
        if isinstance(value, BuiltinFunctionType):
            return home in ("torch", FUNCTIONAL, "torch.linalg", "torch.fft", "torch.special", "torch.sparse")
        is_renamed = origin.startswith("torch") and getattr(value, "__name__", name) != name and origin != "torch"
        return f"{origin}.".startswith(f"{home}.") or is_renamed or (home == FUNCTIONAL and _is_dispatcher(value))


def _is_dispatcher(value: Any) -> bool:
    return value in torch._jit_internal.boolean_dispatched
