"""Folders of files, and the command that converts them."""

import os
import sys
from pathlib import Path

from click.testing import CliRunner

from transform.cli import main

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "fixtures"

NEEDS_SUPPORT = "import torch\nprint(round(float(torch.tensor([1.0, 3.0]).std()), 3))\n"

ENVIRONMENT = os.environ | {"PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])}


def mindport(*arguments, stdin=None):
    return CliRunner().invoke(main, list(map(str, arguments)), input=stdin, catch_exceptions=False)


def output_of(*arguments, status=0):
    """What a command prints: with its errors, if it is meant to fail."""
    result = mindport(*arguments)
    assert result.exit_code == status, result.output
    return result.output if status else result.stdout


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def tree(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder
