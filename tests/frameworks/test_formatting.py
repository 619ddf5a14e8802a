"""Tensors in messages print as in PyTorch."""

import pytest

from tests.helpers.programs import assert_same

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
