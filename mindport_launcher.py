"""The `mindport` command.

Many projects have a `transform.py` of their own, which PYTHONPATH can put ahead of our package.
"""

import sys
from pathlib import Path


def main() -> None:
    sys.path.insert(0, str(Path(__file__).parent))
    from transform.cli import main as run

    run()
