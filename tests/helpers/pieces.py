"""A project whose files depend on each other, to be converted piece by piece."""

import shutil

from tests.helpers.projects import FIXTURES, tree

MORE = {
    "pyproject.toml": "",
    "zoo/wide.py": "from .layers.base import Base\nclass Wide(Base):\n    def wide(self, x):\n        return x.std()\n",
    "zoo/middle.py": "import torch\nfrom zoo.layers import (\n    Base as Root,\n)\nclass Mid(Root): n = torch.e\n",
    "leaf.py": "from zoo import middle\nclass Leaf(middle.Mid):\n    def wide(self, x): return x.std()\n",
    "dotted.py": "import zoo.layers.base as base\ny = base.F.softmax(base.torch.ones(2), dim=0)\n",
    "zoo/plain.py": "import torch\n\nfrom .nets import Net\n\nlayers = [Net(2), torch.nn.BatchNorm1d(2)]\n",
}


def new_project(folder):
    return tree(shutil.copytree(FIXTURES / "project", folder / "my project"), MORE)
