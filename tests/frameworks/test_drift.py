"""`mindport rules check`."""

import msgspec
import pytest
from click.testing import CliRunner

from transform.cli import main
from transform.rulebook.book import shipped_book
from transform.rulebook.rules import Rule
from transform.verify.rules.drift import drift


def test_shipped_rules_have_not_drifted():
    result = CliRunner().invoke(main, ["rules", "check"], catch_exceptions=False)
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize(
    ("argument", "status", "message"),
    [("axis=dim", 0, "0 faults"), ("axis=axis", 2, "`axis` is not one of"), ("dim=dim", 1, "ops.cat takes")],
)
def test_a_wrong_parameter_name_fails_the_command(tmp_path, argument, status, message):
    path = tmp_path / "planted.toml"
    path.write_text(f'format = 1\n[[rule]]\napi = "torch.cat"\nto = "ops.cat(tensors, {argument})"\n')
    result = CliRunner().invoke(main, ["rules", "check", str(path)], catch_exceptions=False)
    assert result.exit_code == status
    assert message in result.output


@pytest.mark.parametrize(
    ("fields", "fault"),
    [
        ({"api": "torch.kat", "gap": "Port it."}, "torch.kat does not exist"),
        ({"api": "torch.gesv", "gap": "PyTorch has removed it."}, None),
        ({"api": "torch.nn.Linear.in_features", "to": "self.in_channels"}, None),
        ({"api": "torch.neg", "to": "ops.neg(input)", "when": "given(dim)"}, "no overload has a parameter `dim`"),
        ({"api": "torch.cat", "to": "ops.cat(input, dim)", "ignore": ["tensors"]}, "parameter `input`"),
        ({"api": "torch.neg", "to": "ops.negate(input)"}, "ops.negate does not exist"),
        ({"api": "torch.neg", "to": "input.negate()"}, "ms.Tensor.negate does not exist"),
        ({"api": "torch.neg", "twin": "ms_support.no_such_helper"}, "ms_support.no_such_helper does not exist"),
        ({"api": "torch.cat", "to": "ops.cat(tensors, dim=dim)"}, "ops.cat takes (tensors, axis)"),
        ({"api": "torch.add", "to": "mint.add(input, other, alpha=alpha)"}, None),
        ({"api": "torch.add", "to": "mint.add(input, other, scale=alpha)"}, "mint.add takes"),
        ({"api": "torch.Tensor.dequantize", "same": True}, "ms.Tensor.dequantize does not exist"),
        ({"api": "torch.cat", "twin": "ops.cat"}, "ops.cat lacks the parameter `dim`"),
        ({"api": "torch.polygamma", "twin": "ops.polygamma"}, None),
        ({"api": "torch.mul", "signature": "other, input", "twin": "ops.mul"}, "in their order (other, input)"),
        ({"api": "torch.cat", "signature": "tensors, axis=1", "twin": "ops.cat"}, "has axis=0, and PyTorch 1"),
        ({"api": "torch.cat", "to": "ops.cat(tensors)"}, "`dim` is neither used nor refused"),
        ({"api": "torch.cat", "to": "ops.cat(tensors)", "refuse": ["dim"]}, None),
        (
            {
                "api": "torch.nn.Linear",
                "to": "nn.Dense(in_features, out_features, has_bias=same(bias))",
                "ignore": ["device", "dtype"],
            },
            "does not take has_bias next by position",
        ),
    ],
)
def test_faults(fields, fault, monkeypatch):
    rule, book = msgspec.convert(fields, Rule), shipped_book()
    monkeypatch.setitem(book.rules, rule.api, rule)
    found = [text for _, text in drift([rule], book)]
    assert any(fault in text for text in found) if fault else not found, found
