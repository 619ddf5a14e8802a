"""With this folder on PYTHONPATH, an interpreter without PyTorch runs `--target mint` code on the CPU."""

import importlib.util
import sys
from pathlib import Path

if not importlib.util.find_spec("torch"):
    sys.path.append(str(Path(__file__).parents[3]))
    importlib.import_module("benchmarks.ascend.mint_kernels").install()
