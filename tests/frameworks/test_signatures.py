"""The generated table of PyTorch fits the installed one."""

import subprocess
import sys

import torch

from transform.headers.torch_table import PATH
from transform.rulebook.binding import bind
from transform.rulebook.book import shipped_book


def test_torch_table_is_current():
    # In a process of its own, since importing parts of PyTorch, as other tests do, replaces some of its functions.
    program = "from transform.headers import torch_table as t; print(t.table_text(t.build_table()), end='')"
    fresh = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    stale = set(fresh.splitlines()) ^ set(PATH.read_text(encoding="utf-8").splitlines())
    assert not sorted(stale)[:5], "run python -m transform.headers.torch_table"


def test_torch_table_binds_like_pytorch():
    overloads = shipped_book().apis["torch.zeros"].overloads
    for keywords in ({"dtype": torch.int8}, {"requires_grad": True}):
        assert bind(overloads, [2, 3], keywords)[0].arguments["size"] == list(torch.zeros(2, 3, **keywords).shape)
    assert not bind(overloads, [2, 3], {"size": (2, 3)})
