"""Install the hooks with `pre-commit try-repo`, and run them on a small project: `python -m benchmarks.hooks`.

It takes a minute and needs a package index, which is why it is not among the tests.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.without_torch import python_without_torch

ROOT = Path(__file__).parent.parent


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        project = shutil.copytree(ROOT / "fixtures" / "project", Path(scratch, "project"))
        published, home = Path(scratch, "mindport"), Path(scratch, "home")

        def run(*command: object) -> subprocess.CompletedProcess[str]:
            variables = os.environ | {"PRE_COMMIT_HOME": str(home), "GLOG_v": "3"}
            return subprocess.run(
                list(map(str, command)), cwd=project, env=variables, stdout=subprocess.PIPE, text=True
            )

        expected = run(sys.executable, "-B", "main.py").stdout
        for command in (["clone", "-q", ROOT, published], ["init", "-q"], ["add", "."]):
            run("git", *command).check_returncode()
        codes = []
        for hook in (["mindport"], []):
            done = run(sys.executable, "-m", "pre_commit", "try-repo", published, *hook, "--all-files")
            print(done.stdout.rpartition("=\n")[2])
            codes.append(done.returncode)
        found = run(python_without_torch(), "-B", "main.py").stdout
    print(f"exit codes {codes}\nPyTorch:   {expected}MindSpore: {found}", end="")
    sys.exit(codes != [1, 0] or found != expected or not expected)


if __name__ == "__main__":
    main()
