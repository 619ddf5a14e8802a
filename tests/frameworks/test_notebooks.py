"""A converted notebook prints the same numbers."""

import json

import nbformat

from tests.helpers.projects import mindport
from tests.helpers.scripts import run_script
from tests.helpers.sources import notebook, sources


def test_cells_share_a_scope_and_give_the_same_numbers(tmp_path):
    cells = [
        "%matplotlib inline\nimport torch\nfrom torch import nn",
        "class Net(nn.Module):\n    def forward(self, x):\n        return x.std()  # 标准差",
        "x = torch.arange(6.0).view(2, 3)\nweight = nn.Parameter(torch.ones(3))",
        "sgd = torch.optim.SGD([weight], lr=0.1)",
        "sgd.zero_grad()\nloss = (x * weight).sum()",
        "loss.backward()\nsgd.step()",
        "%%time\nprint(round(float(Net()(x.transpose(0, 1))), 3), round(float(weight.sum()), 3))",
    ]
    file = tmp_path / "my notes.ipynb"
    file.write_bytes(before := notebook(*cells, kernelspec={"name": "p", "display_name": "P", "language": "python"}))
    assert mindport("convert", tmp_path, "--in-place").exit_code == 1
    old, new = json.loads(before), json.loads(file.read_bytes())
    nbformat.validate(new)
    for cell in (*old["cells"][1:], *new["cells"][1:]):
        del cell["source"]
    assert old == new
    for name, data in (("old.py", before), ("new.py", file.read_bytes())):
        lines = "\n".join(sources(data)).splitlines()
        assert [line for line in lines if line.startswith("%")] == ["%matplotlib inline", "%%time"]
        (tmp_path / name).write_text("\n".join(line for line in lines if not line.startswith("%")))
    assert run_script("new.py", cwd=tmp_path, without_torch=True) == run_script("old.py", cwd=tmp_path)
