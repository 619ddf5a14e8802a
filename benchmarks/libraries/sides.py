"""Run one PyTorch program as it is, and converted."""

import os
import subprocess
from pathlib import Path

import click

from transform import Settings, convert_source
from transform.harness.worker import ONE_THREAD

ROOT = Path(__file__).parents[2]
PYTHON = click.Path(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, resolve_path=True, path_type=Path)


def converted(program: Path, work: Path) -> Path:
    """It takes its helpers from the `ms_support` that is installed with the libraries."""
    result = convert_source(program.read_text(), settings=Settings(libraries=("transformers",)))
    work.mkdir(parents=True, exist_ok=True)
    (work / program.name).write_text(result.code)
    return work / program.name


def run(python: Path, program: Path, *arguments: object, is_port: bool = False) -> None:
    paths = [ROOT, *[ROOT / "tests" / "helpers" / "one_thread"] * is_port]
    environment = os.environ | ONE_THREAD | {"PYTHONPATH": os.pathsep.join(map(str, paths))}
    environment |= {} if is_port else {"USE_HUB_KERNELS": "NO"}  # it would fetch compiled operators
    subprocess.run([python.absolute(), "-W", "ignore", program, *map(str, arguments)], env=environment, check=True)
