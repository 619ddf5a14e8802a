"""What libraries do with PyTorch besides computing: probes, registration, devices, and names as text."""

import pytest

from tests.helpers.converting import converted
from tests.helpers.isolation import without_torch
from tests.helpers.programs import assert_same, loaded
from tests.helpers.scripts import assert_prints_same

PROJECT = {
    "probes.py": """
        import importlib
        import importlib.metadata
        import sys
        from importlib.util import find_spec

        def release(name):
            return importlib.metadata.version(name)[:4] if find_spec(name) else None

        def own_release(name):
            return importlib.import_module(name).__version__[:4]

        def is_loaded():
            return "torch" in sys.modules

        def dtype_name(settings):
            return str(settings["dtype"]).split(".")[1]
    """,
    "engine.py": """
        import types
        import torch

        def make():
            return types.SimpleNamespace(**{"backward": lambda loss, scale=2: (loss / scale).backward()})
    """,
    "main.py": """
        import torch

        import engine
        import probes

        print([probes.release(name) for name in ("torch", "numpy", "not_there")], probes.own_release("torch"))
        print(probes.is_loaded(), probes.dtype_name({"dtype": torch.float16}))
        weight = torch.nn.Parameter(torch.tensor([1.0, 2.0]))
        for driver in [engine.make()]:
            driver.backward((weight * weight).sum())
        for loss in {"a": weight * 3}.values():
            loss.backward(torch.ones(2))
        print(weight.grad.tolist())
    """,
}


def test_probes_and_gradients_across_files(tmp_path):
    assert_prints_same(tmp_path, PROJECT)


def test_devices():
    assert_same("""
        import contextlib

        def current():
            found = torch.tensor([]).device
            return found == torch.device("meta")

        class Holder:
            def __init__(self, x):
                self.device = x.device

        def kind_of(holder):
            return holder.device.type, str(holder.device), isinstance(holder.device, torch.device)

        def main(x):
            with contextlib.ExitStack() as stack:
                stack.enter_context(torch.device("meta"))
                layer, inside = nn.BatchNorm1d(4), [current(), x.is_meta]
                with torch.device("cpu"):
                    real = torch.ones(2)
            built = [layer.weight.is_meta, layer.running_mean.device.type, real.is_meta, current()]
            layer.load_state_dict({"weight": x[0]}, strict=False, assign=True)
            named = [torch.empty(2, device="meta").is_meta, x.to(torch.device("meta")).device.type, x.is_meta]
            others = [isinstance(torch.device("cpu"), str), {x.device: 1}[torch.device("cpu")], kind_of(Holder(x))]
            return inside, built, layer.weight.is_meta, layer.bias.is_meta, named, others
    """)


def test_classes_keep_their_identity():
    assert_same("""
        import abc
        import functools

        class Adapter(abc.ABC):
            scale = 2.0

        class Scaled(nn.Linear, Adapter):
            def forward(self, x):
                return x * self.scale

        class Chain(Adapter, nn.Sequential):
            pass

        @functools.singledispatch
        def kind(value):
            return "other"

        kind.register(torch.Tensor, lambda value: "tensor")

        def main(x):
            table, weight = {torch.Tensor: 1, nn.Parameter: 2}, nn.Parameter(x)
            found = [[table[base] for base in type(one).__mro__ if base in table][0] for one in (x, weight)]
            tests = [isinstance(nn.Linear(1, 1), Adapter), isinstance(Scaled(1, 1), Adapter), type(x) is torch.Tensor]
            return Scaled(2, 2)(x), Chain(nn.Tanh())(x), found, tests, kind(x), kind(1), type(weight) is nn.Parameter
    """)


def test_buffers():
    code = assert_same("""
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.kept = nn.Buffer(torch.ones(2))
                self.places = nn.Buffer(torch.arange(3), persistent=False)
                self.original = self.places
                self.chosen = nn.Buffer(torch.ones(1), persistent=False) if self.training else None

            def forward(self, x):
                self.kept = self.kept + x[0, :2]
                return self.kept

        class Named(nn.Module):
            def __init__(self, names):
                super().__init__()
                for name in names:
                    setattr(self, name, nn.Buffer(torch.ones(1), persistent=name == "a"))

        def main(x):
            net = Net()
            net.named = Named("ab")
            net.named.a = x
            return net(x), dict(net.state_dict()), [name for name, _ in net.named_buffers()]
    """)
    assert 'self.register_buffer("kept", ops.ones' in code


def test_dtypes_as_text_and_safe_open():
    assert_same("""
        import tempfile
        from safetensors import safe_open
        from safetensors.torch import save_file

        def is_whole(kind):
            return str(kind).startswith(("torch.int", "torch.bool"))

        def main(x):
            names = [str(x.dtype), f"{x.long().dtype}", is_whole(torch.int32), repr(torch.bool), str(1.5).split(".")[1]]
            with tempfile.TemporaryDirectory() as folder:
                save_file({"w": x, "n": torch.tensor(3), "e": torch.ones(1, 0)}, folder + "/w.safetensors", {"a": "b"})
                with safe_open(folder + "/w.safetensors", framework="pt") as file:
                    part, empty = file.get_slice("w"), file.get_slice("e")[...]
                    return names, file.metadata(), file.get_tensor("n"), part.get_shape(), part[1:, :2], empty
    """)


def test_python_classes_as_dtypes():
    assert_same("""
        def main(x):
            return torch.tensor(0, dtype=int), torch.ones(2, dtype=bool), torch.arange(2, dtype=float)
    """)


@without_torch
def test_gaps_survive_import():
    result = converted("""
        from typing import Optional

        MaybeStorage = Optional[torch.UntypedStorage]
        Either = torch.made_up.Stream | None
        PLACES = {"all": torch.made_up.Replicate() or None, torch.float8_e8m0fnu: torch.made_up.limits(1).most}

        def register(name):
            torch.made_up.register(name, torch.made_up.Shard(0))

        register("name")

        def total(stream: torch.cuda.Stream | int | None = None, size: torch.made_up.List[int] = 1):
            return isinstance(stream, Either), torch.float32 in PLACES, torch.float32 == torch.float8_e8m0fnu

        def needed():
            return PLACES["all"].local()
    """)
    with loaded(result.code, result.support) as module:
        assert module.total() == (True, False, False)
        with pytest.raises(BaseException, match="Replicate has not been ported"):
            module.needed()
    lost = converted("torch.made_up.fill_(torch.ones(2))")
    with pytest.raises(BaseException, match="fill_ has not been ported"), loaded(lost.code, lost.support):
        pass


def test_a_replacement_that_saves_time_is_dropped_with_a_warning():
    result = converted("torch.nn.init.uniform_ = print\ntorch.relu = print\n")
    assert [problem.code for problem in result.diagnostics] == ["MP201", "MP102"]


@pytest.mark.parametrize(
    "source",
    [
        "import importlib.util\nimport mindspore\nimportlib.util.find_spec('torch')\n",
        "import importlib\nimport torch\ndef load(name):\n    return importlib.import_module(name), str(name)\n",
        "import torch\nfrom megatron.training import get_args\nimport spaces.n\n",
        "import torch\nfrom safetensors import safe_open\nsafe_open('a', 'np')\n",
    ],
)
def test_other_uses_stay_plain(source):
    assert "ms_support" not in converted(source, imports="").code


def test_rotation_by_complex_numbers():
    source = """
        def rotated(pairs, turns):
            return torch.view_as_real(torch.view_as_complex(pairs) * turns).flatten(1)

        def main(x):
            return rotated(x.reshape(3, 2, 2), torch.polar(torch.ones(2), torch.tensor([0.5, 2.0])))
    """
    assert_same(source, gradient=True)


def test_wrappers_and_containers_of_libraries(tmp_path):
    main = """\
        import sys

        import torch
        from torch import nn

        if sys.version_info < (3, 8):
            import importlib_metadata as metadata
        else:
            from importlib import metadata

        class Inner(nn.Linear):
            def eval(self):
                return self.train(False)

        class Wrapper(nn.Module):
            def __init__(self):
                super().__init__()
                self.inner = Inner(2, 3)

            def __getattr__(self, name):
                try:
                    return super().__getattr__(name)
                except AttributeError:
                    return getattr(self.inner, name)

        class Collection(nn.ModuleDict):
            def update(self, *values):
                print("updated")

        [wrapper] = eval("[Wrapper()]")
        print(wrapper.eval() is wrapper, wrapper.training, wrapper.in_features, len(Collection()))
        print(metadata.version("torch")[:2])
    """
    assert_prints_same(tmp_path, {"main.py": main})
