"""Each shape of training loop prints PyTorch's losses."""

import json

import numpy as np

from tests.helpers.projects import FIXTURES
from tests.helpers.scripts import assert_prints_same, run_script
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


def test_what_only_takes_the_shape_of_a_result_becomes_a_leaf_and_clipping_keeps_infinities(tmp_path):
    program = """
        import torch
        def blank(like):
            return like.new_ones(3) * 2
        weight = torch.ones(3, requires_grad=True)
        result = weight * 2
        print(torch.zeros_like(result).requires_grad, (result > 0).float().requires_grad, result.requires_grad)
        leaves = [torch.zeros_like(result, requires_grad=flag) for flag in (True, False)]
        leaves += [torch.ones_like(result).requires_grad_(), blank(result), (result > 0).float()]
        leaves[3].requires_grad = leaves[4].requires_grad = True
        (sum(leaves) * weight).sum().backward()
        print([None if leaf.grad is None else leaf.grad.tolist() for leaf in leaves])
        for value in (3e38, float("inf"), float("nan"), 4.0, 0.0):
            weight.grad = torch.tensor([value, value, 1.0])
            torch.nn.utils.clip_grad_norm_([weight], 2.0)
            print([round(one, 4) for one in weight.grad.tolist()])
    """
    assert_prints_same(tmp_path, {"main.py": program})


def test_a_weight_that_is_frozen_after_the_forward_pass_gets_no_gradient(tmp_path):
    program = """
        import torch
        def freeze(weight, is_frozen):
            weight.requires_grad_(not is_frozen)
        first, second = (torch.nn.Parameter(torch.ones(2)) for _ in range(2))
        optimizer = torch.optim.SGD([first, second], lr=0.1)
        for step in range(4):
            if step != 3:  # the last keeps the gradient of the one before
                optimizer.zero_grad()
            loss = (first * second).sum()
            freeze(second, step % 2)
            loss.backward()
            freeze(second, False)
            optimizer.step()
            print([round(weight[0].item(), 4) for weight in (first, second)])
    """
    assert_prints_same(tmp_path, {"main.py": program})
