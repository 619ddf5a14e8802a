"""Imports, settings and names in text, as the converted source shows them."""

import pytest

from tests.helpers.converting import body, converted
from tests.helpers.projects import tree
from transform import SourceError, convert_source, convert_tree


def test_settings_that_are_assigned_together_go():
    assert body("torch.backends.cudnn.benchmark, torch.backends.cudnn.enabled = False, True\nx = 1\n") == "x = 1"


@pytest.mark.parametrize(
    "source",
    [
        "torch.made_up.flag, x = 1, 2",
        "from torch.made_up import thing\n__all__ = ['thing']",
        "from torchvision import models\nmodels.__dict__[name]()",
        "from torchvision import models\neval('models.' + name)()",
        "exec('layer = nn.ReLU()')",
        "scripted = torch.jit.script(model)\nscripted.save('a.pt')",
        "print(torch.jit.script(model).code)",
        "def f(size):\n    return isinstance(size, torch.Size)",
    ],
)
def test_what_cannot_be_kept_is_marked(source):
    assert "TODO(mindport)" in converted(source + "\n").code


@pytest.mark.parametrize(
    "line", ["eval('1 + size')", "eval('self.' + name)", "eval(text, {})", "importlib.import_module(f'nets.{name}')"]
)
def test_text_that_names_nothing_of_pytorchs_stays(line):
    assert body(f"import importlib\n{line}\n") == line


def test_a_setting_as_an_argument_converts_the_first_time():
    source = "def f(x, w, b):\n    return torch.layer_norm(x, (3,), w, b, 1e-5, torch.backends.cudnn.enabled)\n"
    assert not converted(source).diagnostics


def test_a_gap_as_an_argument_is_final():
    result = converted("def f(x, w, b):\n    return torch.layer_norm(x, (3,), w, b, 1e-5, torch.made_up)\n")
    assert result.diagnostics


def test_a_chain_that_would_nest_too_deeply_is_refused_as_such():
    with pytest.raises(SourceError) as caught:
        convert_source("import torch\nx = torch.ones(3)" + ".clone()" * 400 + "\n")
    assert caught.value.code == "MP003"


@pytest.mark.parametrize(
    "backend",
    [
        "import sys\nsetattr(sys.modules[__name__], 'torch', __import__('torch'))",
        "import importlib\ntorch = importlib.import_module('torch')",
        "def __getattr__(name):\n    return __import__(name)",
    ],
)
def test_torch_from_a_module_that_loads_it_when_it_runs(backend, tmp_path):
    user = "from backend import paddle, torch\n\nx = torch.zeros(2)\n"
    convert_tree(tree(tmp_path / "a", {"backend.py": backend, "user.py": user}), tmp_path / "b")
    code = (tmp_path / "b" / "user.py").read_text()
    assert "from backend import paddle\n" in code and "torch" not in code


def test_an_alias_that_only_other_files_can_read_holds_the_package():
    assert body("lib = torch\n") == "lib = ms_support.torch_package"


@pytest.mark.parametrize(
    "statement",
    [
        "exec(f'self.w{i} = nn.Parameter(torch.ones(2)).requires_grad_(False)')",
        "exec('self.w' + i + ' = torch.ones(2, 2)[0].std()')",
        "return eval('torch.ones(2).size(0)')",
    ],
)
def test_a_tensors_method_in_text_is_marked(statement):
    assert [one.code for one in converted(f"def f(self, i):\n    {statement}\n").diagnostics] == ["MP201"]


def test_einx_is_a_gap_only_in_pytorch_code():
    source = "import einx\nfrom einx import add\n\neinx.where('a, a,', m, x, 0), add('a, a', x, x)\n"
    assert [one.code for one in converted(source).diagnostics] == ["MP101"] * 2
    assert converted(source, "").code == source


@pytest.mark.parametrize(
    ("line", "is_translated"),
    [
        ("return handlers.get(type(m).__name__)", True),
        ("return m.__class__.__name__, 1", True),
        ("return getattr(handlers, f'fold_{type(m).__name__}')", True),
        ("return handlers['fold_' + type(m).__name__]", True),
        ("return 'Linear' in str(type(m))", True),
        ("print(type(m).__name__, str(type(m)))", False),
        ("raise TypeError('%s of %d' % (type(m).__name__, 1))", False),
        ("return f'a {type(m).__name__}'", False),
        ("type(m).__name__ = 'Block'", False),
    ],
)
def test_a_layers_class_keeps_pytorchs_name_outside_messages(line, is_translated):
    code = converted(f"def f(m: nn.Module, handlers):\n    {line}\n").code
    assert ("ms_support.class_" in code) == is_translated
