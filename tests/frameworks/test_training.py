"""Each shape of training loop prints PyTorch's losses."""

import json

import numpy as np

from tests.helpers.projects import FIXTURES
from tests.helpers.scripts import run_script
from transform import convert_tree

LOOPS = sorted(path.stem for path in (FIXTURES / "training").glob("*.py") if path.stem != "common")
# One process a framework, since starting one takes longer than all the loops.
DRIVER = """\
import contextlib, io, json, runpy, sys, traceback
sys.path.insert(0, sys.argv[1])
printed = {}
for name in sys.argv[2:]:
    with contextlib.redirect_stdout(io.StringIO()) as output:
        try:
            runpy.run_path(f"{sys.argv[1]}/{name}.py")
        except BaseException:
            traceback.print_exc(file=output)
    printed[name] = output.getvalue()
    if "ms_support" in sys.modules:  # each loop has to start the tape itself
        sys.modules.pop("ms_support")._pynative_executor.set_grad_flag(False)
        sys.modules.pop("common")
print(json.dumps(printed))
"""


def test_loops_print_pytorchs_losses(tmp_path):
    report = convert_tree(FIXTURES / "training", tmp_path / "out")
    assert report.exit_code == 0, report.diagnostics
    assert {path.stem for path in report.taped} == set(LOOPS) - {"textbook"}
    (tmp_path / "driver.py").write_text(DRIVER)
    want = json.loads(run_script("driver.py", FIXTURES / "training", *LOOPS, cwd=tmp_path))
    got = json.loads(run_script("driver.py", "out", *LOOPS, cwd=tmp_path, without_torch=True))
    assert [text for text in got.values() if "Traceback" in text] == []
    for name in LOOPS:
        assert len(want[name].splitlines()) >= 20
        np.testing.assert_allclose(*(np.array(side[name].split(), float) for side in (got, want)), 1e-3, err_msg=name)
