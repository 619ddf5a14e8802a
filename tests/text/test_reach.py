"""A file that imports no framework is converted if PyTorch's values reach it, and otherwise never touched."""

import pytest

from tests.helpers.projects import contents, tree
from transform import convert_tree

TOOLS = """\
def spread(x):
    return x.std()

class Meter:
    def add(self, x):
        return x.std()
"""
PICTURES = "from PIL import Image\ndef thumb(image):\n    return image.resize((8, 8)).transpose(0).split()\n"


def changed(folder, files):
    tree(folder, {"tools.py": TOOLS, "setup.py": ""} | files)
    report = convert_tree(folder)
    assert not report.diagnostics
    return {path.relative_to(folder).as_posix() for path in report.changes} - {"main.py", "ms_support.py"}


@pytest.mark.parametrize(
    "main",
    [
        "import tools\ntools.spread(torch.ones(2))",
        "from tools import spread as s\nclass Net(torch.nn.Module):\n    def forward(self, x):\n        return s(x)",
        "from tools import *\ndef run(batch):\n    return spread(batch['x'])",
        "def run(x):\n    from tools import spread\n    return [spread(row) for row in torch.ones(2, 2)]",
        "import tools\nlist(map(tools.spread, rows))",
        "import tools\ngetattr(tools, name)(torch.ones(2))",
        "from tools import Meter\nrun(Meter())",
        "from tools import Meter\nclass Net(Meter, torch.nn.Module):\n    pass\nNet()",
        "import tools\ntools.spread(torch.arange(2).float())",
        "import tools\nmask = torch.ones(2).bool()\ntools.spread(mask.int())",
        "import middle\nmiddle.hand_on(torch.ones(2))",
        "from pack import spread\nspread(torch.ones(2))",
    ],
)
def test_file_that_is_handed_tensors_is_converted(tmp_path, main):
    others = {
        "middle.py": "import tools\ndef hand_on(x):\n    return tools.spread(x)\n",
        "pack/__init__.py": "from tools import spread\n",
    }
    assert "tools.py" in changed(tmp_path, {"main.py": f"import torch\n{main}\n"} | others)


@pytest.mark.parametrize(
    "write",
    [
        "for value in model.state_dict().values():\n            value *= 0.5",
        "value = model.fetch()\n        value += 1",
        "for value in model.table().values():\n            value[0] = 1",
    ],
)
def test_write_to_what_an_argument_gives_is_adjusted(tmp_path, write):
    average = f"class Average:\n    def update(self, model):\n        {write}\n"
    main = "import torch, average\naverage.Average().update(torch.nn.Linear(1, 1))\n"
    assert "average.py" in changed(tmp_path, {"main.py": main, "average.py": average})


def test_file_on_a_changed_path_is_found(tmp_path):
    main = "import sys, torch\nsys.path.append('../lib')\nimport far\nfar.spread(torch.ones(2))\n"
    assert "lib/far.py" in changed(tmp_path, {"jobs/run.py": main, "lib/far.py": TOOLS})


@pytest.mark.parametrize("use", ["models.build().eval()", "models.net.eval()", "models.Net().eval()"])
def test_file_that_takes_modules_from_another_is_converted(tmp_path, use):
    models = "import torch\nclass Net(torch.nn.Module):\n    pass\ndef build():\n    return Net()\nnet = build()\n"
    assert "user.py" in changed(tmp_path, {"models.py": models, "user.py": f"import models\n{use}\n"})


@pytest.mark.parametrize(
    "main",
    [
        "import torch\ntorch.ones(2)",
        "import torch, numpy, tools\ntools.spread(numpy.ones(2))",
        "import torch, tools\ntools.spread(torch.ones(2).numpy())",
        "import torch, pictures\ndef load(image):\n    return pictures.thumb(image)",
        "import mindspore, tools\ntools.spread(mindspore.ops.ones(2))",
        "import paddle, tools, sizes\ntools.spread(paddle.ones(2))",
    ],
)
def test_other_files_keep_their_bytes(tmp_path, main):
    sizes = {"sizes.py": "def rows(x):\n    return x.size(0)\n"} if "sizes" in main else {}
    assert not changed(tmp_path, {"main.py": f"{main}\n", "pictures.py": PICTURES} | sizes)


@pytest.mark.parametrize("order", [("main.py", "middle.py", "tools.py"), ("tools.py", "middle.py", "main.py")])
def test_any_order_converts_the_files_that_are_reached(tmp_path, order):
    files = {
        "main.py": "import torch, middle\nmiddle.hand_on(torch.ones(2))\n",
        "middle.py": "import tools\ndef hand_on(x):\n    return tools.spread(x.flip(0)), x.numel()\n",
        "tools.py": TOOLS,
    }
    whole, stepwise = tmp_path / "whole", tmp_path / "stepwise"
    tree(whole, files)
    tree(stepwise, files)
    convert_tree(whole, in_place=True)
    for name in order:
        convert_tree(stepwise / name, in_place=True)
    assert contents(stepwise) == contents(whole)


@pytest.mark.parametrize(
    "user",
    [
        "from pack import make\nmake().eval()",
        "from pack import models\ngetattr(models, input())().eval()\nmodels.net.eval()",
        "from pack.models import *\nnet.eval()",
        "import middle\nmiddle.fetch().eval()",
        "from pack import Net\nclass Mine(Net):\n    def stop(self):\n        self.eval()",
    ],
)
def test_files_that_take_from_the_converted_one_go_along(tmp_path, user):
    files = {
        "pack/models.py": "import torch\nclass Net(torch.nn.Module): pass\ndef build(): return Net()\nnet = build()\n",
        "pack/__init__.py": "from .models import Net, build as make\n",
        "middle.py": "import pack\ndef fetch():\n    return pack.make()\n",
        "user.py": f"{user}\n",
        "pyproject.toml": "",
    }
    whole, stepwise = tree(tmp_path / "whole", files), tree(tmp_path / "stepwise", files)
    convert_tree(whole, in_place=True)
    convert_tree(stepwise / "pack/models.py", in_place=True)
    assert (stepwise / "user.py").read_text() == (whole / "user.py").read_text() != files["user.py"]
