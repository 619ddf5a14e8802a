"""Which training steps are lifted, and how they read."""

import pytest

from tests.helpers.converting import body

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
"""


def test_textbook_step_reads_as_mindspore():
    assert body(LOOP.format("x = x * 2", "x", "print(1)")).splitlines() == [
        "def train(model, loader, optimizer, criterion):",
        "    def forward_fn(x, y):",
        "        out = model(x)  # kept",
        "        loss = criterion(out, y)",
        "        return loss, out",
        "",
        "    for x, y in loader:",
        "        x = x * 2",
        "        (loss, out), grads = ms.value_and_grad(forward_fn, None, optimizer.parameters, has_aux=True)(x, y)",
        "        print(1)",
        "        optimizer(grads)",
        "        print(loss, out)",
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
