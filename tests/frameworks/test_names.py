"""PyTorch's names stay reachable: through other files, inside functions, and by their text."""

from tests.helpers.converting import converted
from tests.helpers.programs import assert_same, value_of
from tests.helpers.scripts import assert_prints_same

PROJECT = {
    "shared.py": """
        import torch
        from torch import nn, optim
        from torch.nn import functional as fn, Softsign

        __all__ = ["fn", "nn"]
        __all__ += ["twice", "torch"]
        __all__.extend(["optim", "Softsign"])

        def twice(x):
            return fn.relu(x) * 2
    """,
    "losses.py": "from torch.nn import L1Loss, MSELoss\n\nDEFAULT = 'L1Loss'\n",
    "lazy.py": """
        torch = None

        def load():
            global torch, nn
            import torch
            from torch import nn

        def use():
            return nn.LeakyReLU()(torch.nn.functional.gelu(-torch.ones(2))).tolist()
    """,
    "early.py": """
        def width():
            import torch

            return torch.ones(3).shape[0]

        def later():
            return torch.ones(2).std().item()

        class Table:
            def __init__(self):
                from torch import nn
                self.layer = nn.ReLU()

        WIDTH, TABLE = width(), Table()
        import torch
        from torch.nn import Tanhshrink, Hardtanh
        import torch.nn.functional as F

        ZEROS = torch.zeros(WIDTH).tolist()
        LAYER = globals()["Tanhshrink"]()
        del F
    """,
    "main.py": """
        import importlib

        import early
        import lazy
        import losses
        from shared import *
        from torch.backends import cudnn

        cudnn.benchmark, cudnn.deterministic = False, True
        cudnn.benchmark = flag = cudnn.enabled = True
        count, (cudnn.benchmark, torch.backends.cudnn.allow_tf32) = 3, (True, not print("kept"))
        for cudnn.benchmark in (True, False):
            count += 1
        x = torch.tensor([-1.0, 2.0])
        print(flag, count, fn.relu(x).tolist(), twice(x).tolist(), Softsign()(x).tolist())
        lazy.load()
        cudnn.deterministic = True
        print(lazy.use(), cudnn.deterministic, getattr(torch, "n" * 2).ELU()(x).tolist(), __import__("torch").pi)
        print(early.ZEROS, early.later(), early.TABLE.layer(x).tolist(), early.LAYER(x).tolist())
        print([getattr(losses, name)()(x, x * 3).item() for name in ("L1Loss", "MSELoss")])
        print(getattr(importlib.import_module("shared"), "fn").leaky_relu(x).tolist())
        print([eval(text)(x).tolist() for text in ["nn.LeakyReLU()", "nn.functional.leaky_relu"]])
    """,
}


def test_names_that_cross_files_and_scopes(tmp_path):
    assert_prints_same(tmp_path, PROJECT)


def test_layers_that_are_named_by_text_or_found_by_scanning():
    assert_same("""
        import importlib
        import inspect
        from torch.nn import MaxPool2d

        def located(path):
            module, name = path.rsplit(".", 1)
            return getattr(importlib.import_module(module), name)

        def main(x):
            image, slope, layers = x.reshape(1, 1, 3, 4), 0.3, nn
            rows = [("nn.Upsample", [None, 2, "nearest"]), ("MaxPool2d", [2]), ("torch.nn.AvgPool2d", [2])]
            built = [eval(kind)(*arguments) for kind, arguments in rows]
            built += [eval("nn.LeakyReLU(slope)"), eval(f"nn.{'GELU'}", globals())(), eval("F." + "leaky_relu")]
            built += [nn.__dict__["AvgPool2d"](2), vars(nn)["Softplus"](2), layers.__dict__.get("ELU")(0.5)]
            built += [located("torch.nn.LeakyReLU")(), importlib.import_module("torch.nn").GELU()]
            exec(f"built.append(nn.LeakyReLU({'' if slope else 1}))")
            norms = tuple(kind for name, kind in nn.__dict__.items() if "Norm" in name)
            pools = tuple(getattr(nn, name) for name in dir(nn) if "Pool" in name)
            members = dict(inspect.getmembers(nn, inspect.isclass))
            samples = nn.BatchNorm2d(2), nn.LayerNorm(2), nn.MaxPool2d(2), nn.ReLU(), nn.Linear(1, 1)
            found = [[isinstance(layer, kinds) for layer in samples] for kinds in (norms, pools, members["Linear"])]
            return [layer(image) for layer in built], found, located("math.sqrt")(4), eval("1 + 1")
    """)


def test_what_is_no_script_module_and_no_shape():
    assert_same("""
        def main(x):
            pair = (1, 2)
            shapes = isinstance(pair, torch.Size), isinstance(x.shape, torch.Size)
            return [isinstance(nn.Linear(1, 1), kind) for kind in (torch.jit.ScriptModule, nn.Module)], shapes
    """)


def test_a_gap_in_a_pattern_matches_nothing():
    result = converted("""
        def kind_of(value):
            match value:
                case torch.made_up.Layer(size=1) | torch.made_up.constant:
                    return "made up"
                case nn.ReLU():
                    return "layer"

        kinds = kind_of(nn.ReLU()), kind_of(3)
    """)
    assert [problem.code for problem in result.diagnostics] == ["MP101", "MP101"]
    assert value_of("kinds", result.code, result.support) == ("layer", None)
