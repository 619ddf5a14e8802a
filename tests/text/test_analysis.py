"""What is PyTorch's gets converted, however it is spelled, and nothing else does."""

import textwrap

import pytest

from tests.helpers.converting import body, converted
from transform import convert_source


@pytest.mark.parametrize(
    "source",
    [
        "def f(text):\n    return text.split(), text.split(','), text.strip().split(' ', 1)",
        "def f(array):\n    return array.size, array.T, array.shape[0], array.data",
        "def f(frame):\n    return frame.mean(axis=0), frame.sum(axis=1)",
        "a = np.ones((2, 2))\nprint(a.std(), a.max(1), a.repeat(2, 1), (a * 2).var(), a[0].argsort())",
        "def f(a: np.ndarray):\n    a += 1\n    a[...] = 0\n    return a.std()",
        "class Tree:\n    def forward(self):\n        return self.forward()\nTree().forward()",
        "class Stack:\n    def size(self, deep):\n        return 1\nStack().size(0)",
        "def f(F, torch):\n    return F.relu(1), torch.cat(2)",
        "print([nn.Linear for nn in 'ab'], lambda F: F.linear)",
        "note = 'torch.cat(x).size(0)'  # nn.Linear",
        "def f(items, seen, log):\n    items.sort()\n    seen.add(1)\n    log.log('x')\n    return items.index(2)",
        "def f(cfg):\n    return cfg.lr, cfg.norm, cfg.type, cfg.device, cfg.name, cfg.values()",
    ],
)
def test_other_code_stays(source):
    assert body(source) == source


MINDSPORE = "import mindspore as ms\nfrom mindspore import nn\n\n"
CELL = (
    "class Net(nn.Cell):\n    def construct(self, x):\n        x += 1\n        return self.cells(), x.std(), x.long()\n"
)


def test_mindspore_code_is_never_read_as_pytorch():
    assert not convert_source(MINDSPORE + CELL).changed


def test_weights_of_a_cell_are_not_taken_for_pytorchs():
    source = MINDSPORE + "class Net(nn.Dense):\n    def construct(self, x):\n        return self.bias.std()\n"
    assert not convert_source(source).changed
    assert "return self.bias.std()" in convert_source("import torch\n" + source).code


def test_pytorch_pasted_into_a_mindspore_file():
    pasted = """
        import torch
        class Pasted(torch.nn.Module):
            def forward(self, x):
                return x.size(0)
    """
    result = converted(pasted, imports=MINDSPORE + CELL)
    assert "class Pasted(nn.Cell):\n    def construct(self, x):\n        return x.shape[0]" in result.code
    assert "return self.cells(), x.std(), x.long()" in result.code
    assert [diagnostic.code for diagnostic in result.diagnostics] == ["MP203"]


@pytest.mark.parametrize(
    ("source", "options", "expected", "codes"),
    [
        ("def f(x):\n    return x.size(0), x.std()", {}, "x.shape[0], ms_support.std(x)", []),
        ("def f(x):\n    return x.std()", {}, "    return x.std()", []),
        ("def f(x):\n    return x.std()", {"assume_torch": True}, "ms_support.call_std(x)", []),
    ],
)
def test_file_without_imports(source, options, expected, codes):
    result = converted(source, imports="", **options)
    assert expected in result.code
    assert [diagnostic.code for diagnostic in result.diagnostics] == codes


def test_optional_import_stays_optional():
    source = textwrap.dedent("""\
        def load():
            import torch
            return torch.ones(2, 2)
    """)
    assert convert_source(source).code.startswith("def load():\n    from mindspore import ops\n    return ops.ones(")
