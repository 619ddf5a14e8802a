"""The tutorial's commands, as they stand on the page."""

import subprocess

from benchmarks.without_torch import make_environment
from tests.helpers.pages import blocks
from tests.helpers.projects import ENVIRONMENT, FIXTURES, ROOT

#: `check` has something to report.
ALLOWS_1 = 'mindport() { command mindport "$@" || [ $1$? = check1 ]; }'


def test_the_tutorial_runs(tmp_path):
    page = ROOT / "docs" / "tutorial.md"
    (tmp_path / "fixtures").symlink_to(FIXTURES)
    make_environment(tmp_path / "ms")  # has MindSpore already, so that pip needs no index
    script = "\n".join(blocks(page, "sh")).replace("python -m venv ms\n", "")
    variables = ENVIRONMENT | {"PIP_NO_INDEX": "1", "XDG_CACHE_HOME": str(tmp_path / "cache")}
    command = ["bash", "-ec", f"{ALLOWS_1}\n{script}"]
    done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert all(shown in done.stderr for shown in blocks(page, "text")) and "MP216" not in done.stdout
    losses = [float(line.split()[-1]) for line in done.stdout.splitlines() if line.startswith("epoch")]
    assert losses[-1] < losses[0]
    assert (tmp_path / "bars.ckpt").is_file() and (tmp_path / "bars.mindir").is_file()
