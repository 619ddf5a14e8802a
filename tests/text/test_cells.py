"""How modules read once they are cells."""

from tests.helpers.converting import body, converted


def test_loop_over_modules_reads_as_mindspore():
    assert body("for m in nn.ReLU().modules():\n    pass").startswith("for _, m in nn.ReLU().cells_and_names():")


def test_loop_over_modules_leaves_an_underscore_that_is_read():
    assert "for m in ms_support." in body("_ = str\nfor m in nn.ReLU().modules():\n    print(_(m))")


def test_unknown_base_is_converted_with_a_warning():
    result = converted("import lightning\nclass Net(lightning.Module):\n    def forward(self, x):\n        return x")
    assert "def construct" in result.code
    assert [diagnostic.code for diagnostic in result.diagnostics] == ["MP211", "MP205"]


def test_layer_named_in_evaluated_text_needs_no_mark():
    assert not converted("layer = eval('nn.' + name)").diagnostics
