"""Tensors in messages print as in PyTorch."""

import pytest
from programs import assert_same, body

METER = """
class Meter:
    def update(self, value):
        self.value, self.half = value, value / 2

def main(x):
    meter = Meter()
    globals()["Meter"].update(meter, x.sum())
    count, template = torch.tensor(3), "{value:" + "6.2f}"
    return """


@pytest.mark.parametrize(
    "text",
    [
        'f"{meter.value:.3f} {meter.half:.1%} {count:3d} {meter.half:.{count.item()}f}"',
        '"{:.2f} {} {half:.1e}".format(meter.value, count, half=meter.half)',
        '("{0:.2f} {0} " "{1:02d}").format(count, count)',
        '"{meter.value:.3f} ({meter.half:.3f})".format(meter=meter)',
        "template.format(**vars(meter))",
        '"{:.1f} {:.1f}".format(*x[0, :2])',
        'format(meter.value, ".2f")',
    ],
)
def test_formats(text):
    assert_same(METER + text)


def test_what_is_no_tensor_stays():
    source = """def show(name, when, losses):
    loss = losses[0].item()
    return f"{name:>8} {when:%Y%f} {loss:.2f}", "{:d} {}".format(len(losses), name), name.format(when)"""
    assert body(source) == source
