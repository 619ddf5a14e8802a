"""Lay emitted code out with ruff's formatter."""

import subprocess

from ruff import find_ruff_bin

WIDTH = 120


def formatted(code: str) -> str:
    settings = ["--isolated", "--no-cache", f"--line-length={WIDTH}", "--config=format.skip-magic-trailing-comma=true"]
    done = subprocess.run([find_ruff_bin(), "format", *settings, "-"], input=code.encode(), capture_output=True)
    if done.returncode:
        raise RuntimeError(f"ruff cannot format the emitted code: {done.stderr.decode(errors='replace')}")
    return done.stdout.decode()
