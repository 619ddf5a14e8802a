"""Which files get a line that concerns the whole program, and which calls stay plain."""

import pytest

from tests.helpers.converting import converted
from tests.helpers.projects import tree
from transform import convert_tree


@pytest.mark.parametrize(
    ("helper", "needs", "does_not"),
    [
        ("record_second_order", "y.backward(create_graph=flag)", "torch.autograd.grad(y, x, create_graph=False)"),
        ("widen_bfloat16", "x.to(torch.bfloat16)", "x.dtype in (torch.half, torch.bfloat16)"),
        ("keep_nans", "np.isnan(x.item())", "x.clamp(max=float('inf'))"),
        ("keep_nans", "x != x", "x != y"),
        ("allow_empty_tensors", "flag(x[x > 0])", "x[x > 0].sum()"),
        ("allow_pickling", "pickle.dumps({'model': flag})", "pickle.dumps({'loss': 1.0})"),
        ("spare_numpy_draws", "np.random.seed(0)", "np.random.default_rng(0)"),
        (
            "raise_errors_at_once",
            "try: flag(x)\n    except RuntimeError: pass",
            "try: pickle.load(flag)\n    except RuntimeError: pass",
        ),
    ],
)
def test_only_a_file_with_the_need_gets_the_line(helper, needs, does_not):
    imports = "import pickle\nimport numpy as np\nimport torch\n"
    source = "\n\ndef f(x: torch.Tensor, y: torch.Tensor, flag):\n    {}\n"
    code = converted(source.format(needs), imports).code
    assert f"\nms_support.{helper}()\n" in code.partition("\n\ndef f(")[0]
    assert converted(code, "").code == code
    assert helper not in converted(source.format(does_not), imports).code


@pytest.mark.parametrize(
    ("body", "is_plain"),
    [
        ("y = x / 2", True),
        ("y = x * 0.5 + 1", True),
        ("y = torch.randn(3).view(1, 3)", True),
        ("y = x", False),
        ("y = x.float()\n    y = y.long()", False),
        ("y = x\n    if x.ndim:\n        y = x.float()", False),
        ("y, _ = x", False),
    ],
)
def test_a_real_function_is_plain_for_what_is_floating(body, is_plain):
    code = converted(f"def f(x):\n    {body}\n    return torch.exp(y)\n").code
    assert ("ops.exp(y)" in code) == is_plain


def test_a_loop_may_change_a_dtype():
    source = "def f(x):\n    y = x / 2\n    for _ in x:\n        print(torch.exp(y))\n        y = x\n"
    assert "ms_support.exp(y)" in converted(source).code


@pytest.mark.parametrize(
    ("step", "is_plain"),
    [
        ("s = s.view(2, -1) / 8", True),
        ("s = s + mask", False),
        ("s += mask", False),
        ("s.data.masked_fill_(mask, value)", False),
        ("s[mask] = value", False),
        ("apply(s, mask)", False),
        ("if value:\n        s = s.masked_fill(mask, value)", False),
    ],
)
def test_softmax_is_plain_where_no_mask_can_come(step, is_plain):
    source = f"def f(q, k, mask, value):\n    s = torch.matmul(q, k)\n    {step}\n    return F.softmax(s, -1)\n"
    assert ("ops.softmax" in converted(source).code) == is_plain


@pytest.mark.parametrize(
    ("saver", "is_needed"),
    [
        ("import pickle\ndef save(thing, file):\n    pickle.dump(thing, file)", True),
        ("from joblib import dump as put\ndef save(thing, file):\n    put(thing, file)", True),
        ("import pickle as p\nclass Store:\n    def save(self, thing):\n        return p.dumps(thing)", True),
        ("import pickle\ndef save(words, file):\n    pickle.dump(sorted(words), file)", False),
    ],
)
def test_the_training_file_answers_for_a_saver_without_pytorch(saver, is_needed, tmp_path):
    training = "import torch\ndef fit(model):\n    return torch.optim.SGD(model.parameters())\n"
    files = {"main.py": "import store, training\n", "store.py": saver, "training.py": training}
    convert_tree(tree(tmp_path / "a", files), tmp_path / "b")
    assert ("allow_pickling()" in (tmp_path / "b" / "training.py").read_text()) == is_needed
    assert (tmp_path / "b" / "store.py").read_text() == saver
