"""Formats of what is no tensor stay."""

from tests.helpers.converting import body


def test_what_is_no_tensor_stays():
    source = """def show(name, when, losses):
    loss = losses[0].item()
    return f"{name:>8} {when:%Y%f} {loss:.2f}", "{:d} {}".format(len(losses), name), name.format(when)"""
    assert body(source) == source
