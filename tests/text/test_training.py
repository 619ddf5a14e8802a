"""Which training steps are lifted, and how they read."""

import pytest

from tests.helpers.converting import body
from tests.helpers.projects import tree
from transform import convert_tree

LOOP = """
    def train(model, loader, optimizer, criterion):
        for x, y in loader:
            {}
            optimizer.zero_grad()
            out = model({})  # kept
            loss = criterion(out, y)
            loss.backward()
            {}
            optimizer.step()
            print(loss, out)
    train(net, batches, torch.optim.SGD(net.parameters(), 0.1), objective)
"""


def test_textbook_step_reads_as_mindspore():
    assert body(LOOP.format("x = x * 2", "x", "print(1)")).splitlines() == [
        "def train(model, loader, optimizer, criterion):",
        "    def forward_fn(x, y):",
        "        out = model(x)  # kept",
        "        loss = criterion(out, y)",
        "        return loss, out",
        "",
        "    grad_fn = ms.value_and_grad(forward_fn, None, optimizer.parameters, has_aux=True)",
        "    for x, y in loader:",
        "        x = x * 2",
        "        (loss, out), grads = grad_fn(x, y)",
        "        print(1)",
        "        optimizer(grads)",
        "        print(loss, out)",
        "train(net, batches, ms_support.SGD(net.get_parameters(), 0.1), objective)",
    ]


@pytest.mark.parametrize(
    "parts",
    [
        ("pass", "x, out", "pass"),
        ("pass", "x, model.memory", "pass"),
        ("pass", "x", "adjust(model)"),
        ("pass", "x", "if loss > 9: continue"),
        ("pass", "x", "print(model.weight.grad)"),
        ("criterion(model(y), y).backward()", "x", "pass"),
    ],
)
def test_step_that_may_differ_when_lifted_keeps_its_shape(parts):
    code = body(LOOP.format(*parts))
    assert "value_and_grad" not in code
    assert code.index("ms_support.record_gradients()") < code.index("out = model(") < code.index("backward(loss)")


ENGINE = """\
import torch
{imports}
def train(model, loader, optimizer):
    for x, y in loader:
        optimizer.zero_grad()
        loss = (model({batch}) - y).sum()
        loss.backward()
        optimizer.step()
"""
MAIN = "import torch\nimport engine, tools\nnet = torch.nn.Linear(1, 1)\nsgd = torch.optim.SGD(net.parameters())\n"
TOOLS = """\
import torch
def unused(loss):
    loss.backward()
def attack(model, x):
    unused(model(x))
    return x
def double(x):
    return x * 2
class Warm:
    def __init__(self, inner):
        self.inner = inner
"""


@pytest.mark.parametrize(
    ("call", "batch", "is_lifted"),
    [
        ("engine.train(net, [], sgd)", "x", True),
        ("engine.train(net, [], optimizer=sgd)", "tools.double(x)", True),
        ("engine.train(net, [], sgd)", "tools.attack(model, x)", False),
        ("engine.train(net, [], sgd)\ntools.attack(net, 1)", "x", False),
        ("engine.train(net, [], sgd)", "getattr(tools, 'attack')(model, x)", False),
        ("engine.train(net, [], sgd)\nvars(tools)[name](net, 1)", "x", False),
        ("engine.train(net, [], tools.Warm(sgd))", "x", False),
        ("engine.train(net, [], sgd)\nengine.train(net, [], make())", "x", False),
        ("run(engine.train, net, [], sgd)", "x", False),
        ("", "x", False),
    ],
)
def test_step_is_lifted_only_where_the_project_proves_it_safe(tmp_path, call, batch, is_lifted):
    engine = ENGINE.format(imports="import tools", batch=batch)
    tree(tmp_path, {"engine.py": engine, "main.py": f"{MAIN}{call}\n", "tools.py": TOOLS})
    whole = convert_tree(tmp_path).changes[tmp_path / "engine.py"]
    assert (b"value_and_grad" in whole) == is_lifted
    convert_tree([tmp_path / "main.py", tmp_path / "tools.py"], in_place=True)
    assert convert_tree(tmp_path).changes[tmp_path / "engine.py"] == whole


def test_recording_starts_before_a_late_import_that_differentiates(tmp_path):
    main = "import torch\ndef step(net, x):\n    loss = net(x)\n    import tools\n    tools.unused(loss)\n"
    tree(tmp_path, {"main.py": main, "tools.py": TOOLS})
    assert b"\nms_support.record_gradients()\n" in convert_tree(tmp_path).changes[tmp_path / "main.py"]
