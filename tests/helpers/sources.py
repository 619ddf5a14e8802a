"""Inputs that several test modules share."""

import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

PROGRAM = """\
import torch
import torch.nn.functional as F
from torch import nn


class Base(nn.Module):
    def __init__(self):
        super().__init__()
        self.pool = nn.MaxPool1d(2)


class Net(Base):
    def forward(self, x):
        return F.softmax(self.pool(x), dim=-1) * self.training


def spread(x):
    x = x.transpose(1, 2).repeat(1, 2, 1)
    return x.std() + x.size(1)


def make():
    values = torch.arange(24.0).sin()
    return values.view(2, 3, 4)


result = float(spread(Net()(make())))
"""

GAPS = """
    @torch.made_up.decorator(1)
    def decorated():
        return 1
    def defaulted(device=torch.made_up.default()):
        return bool(device)
    def annotated(value: torch.made_up.Type) -> int:
        return isinstance(value, torch.made_up.Type)
    class Derived(torch.made_up.Base):
        pass
    def hidden():
        try:
            return torch.made_up.function(2, key=3)  # the author's
        except Exception:
            return None
"""


def notebook(*sources, **metadata):
    output = new_output("stream", name="stdout", text="张量 torch.ones(1)\n")
    cells = [new_code_cell(text, outputs=[output], metadata={"rate": 1e-05}) for text in sources]
    return nbformat.writes(new_notebook(cells=[new_markdown_cell("import torch"), *cells], metadata=metadata)).encode()


def sources(data):
    return [cell.source for cell in nbformat.reads(data.decode(), 4).cells[1:]]
