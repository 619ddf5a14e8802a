"""Every rule's examples, on both frameworks, and the prover's own power to fail."""

import msgspec
import pytest
from click.testing import CliRunner

from benchmarks.without_torch import python_without_torch
from transform.cli import main
from transform.rulebook.book import RuleBook, shipped_book, shipped_rule_files
from transform.rulebook.rules import Rule, load_rules
from transform.verify.rules.examples import AS_WRITTEN, UNANNOTATED, Prover, missing_kernels, missing_libraries
from transform.verify.rules.trials import Trial

#: The rules whose plain form MindSpore refuses when a value's kind is hidden, as their `maybe_*` guards allow.
REFUSED_WHEN_HIDDEN = {
    # a list
    "torch.nn.functional.adaptive_avg_pool2d", "torch.tile",
    # None
    "torch.nn.ModuleList.append",
    # a bound that is larger than the input
    "torch.clamp_max", "torch.clamp_min",
}  # fmt: skip
#: The rules with an example for which PyTorch itself computes no gradient.
WITHOUT_GRADIENTS = {
    "torch.Tensor.acosh_", "torch.Tensor.asinh_", "torch.Tensor.atanh_", "torch.Tensor.scatter_", "torch.detach_copy",
    "torch.linalg.cond", "torch.nn.functional.channel_shuffle", "torch.scatter", "torch.view_as_complex",
}  # fmt: skip


@pytest.fixture(scope="module")
def prover():
    with Prover(shipped_book(), mindspore_python=python_without_torch()) as prover:
        yield prover


@pytest.mark.parametrize("path", shipped_rule_files(), ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_examples_hold(path, prover):
    rules = load_rules(path)
    assert [rule.names[0] for rule in rules if not (rule.examples or rule.gap)] == []
    assert not {library for rule in rules for library in missing_libraries(rule)}, "run scripts/setup test"
    # test_vision.py holds the compiled operators against other implementations.
    rules = [rule for rule in rules if not missing_kernels(rule, shipped_book())]
    results = [result for rule in rules for result in prover.prove(rule, rule.examples)]
    if failures := [str(result) for result in results if result.failed]:
        pytest.fail("\n\n".join(failures), pytrace=False)
    names = {rule.names[0] for rule in rules}
    refused = [result.rule.names[0] for result in results if result.outcome.status == "raises"]
    assert sorted(refused) == sorted(names & REFUSED_WHEN_HIDDEN)
    assert {result.rule.names[0] for result in results if result.outcome.without_gradients} == names & WITHOUT_GRADIENTS


def test_known_failures_name_rules():
    names = {rule.names[0] for rule in shipped_book().rules.values()}
    assert not (REFUSED_WHEN_HIDDEN | WITHOUT_GRADIENTS) - names


def test_rules_for_a_missing_library_are_skipped_and_not_passed(tmp_path):
    path = tmp_path / "planted.toml"
    path.write_text("""format = 1
        [[rule]]
        api = "absent_library.negate"
        twin = "ops.neg"
        examples = ["import absent_library\\nabsent_library.negate(x)"]""")
    proved, checked = (CliRunner().invoke(main, ["rules", verb, str(path)]).stdout for verb in ("test", "check"))
    assert "1 rules are skipped, since absent_library is not installed.\n0 examples" in proved
    assert "absent_library has no signature table" in checked


@pytest.mark.parametrize(("slope", "status"), [("negative_slope", 0), ("opt(negative_slope)", 1)])
def test_a_wrong_default_fails_the_command(tmp_path, slope, status):
    """MindSpore's default slope is 0.2, and PyTorch's 0.01."""
    path = tmp_path / "planted.toml"
    path.write_text(f"""format = 1
        [[rule]]
        api = "torch.nn.functional.leaky_relu"
        to = "ops.leaky_relu(input, {slope})"
        examples = ["F.leaky_relu(x, 0.3)", "F.leaky_relu(x)"]""")
    result = CliRunner().invoke(main, ["rules", "test", str(path)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    assert ("ops.leaky_relu(x)" in result.stdout and "values differ" in result.stdout) == bool(status)


def failures(prover, monkeypatch, **fields):
    rule = msgspec.convert(fields, Rule)
    book = RuleBook.__new__(RuleBook)
    vars(book).update(vars(shipped_book()), rules=shipped_book().rules | dict.fromkeys(rule.names, rule))
    monkeypatch.setattr(prover, "book", book)
    return [(r.spelling, r.outcome.detail) for r in prover.prove(rule, rule.examples) if r.failed]


@pytest.mark.parametrize(
    ("example", "cause"),
    [
        ("torch.neg(x, 1, 2)", "MP102"),
        ("torch.neg(mask)", "RuntimeError"),
        ("x + 1", "never reaches"),
        ("z = torch.neg(x)", "ends in an expression"),
        ("torch.neg(x), object()", "cannot be compared"),
    ],
)
def test_an_example_that_proves_nothing_fails(prover, monkeypatch, example, cause):
    ((spelling, detail),) = failures(prover, monkeypatch, api="torch.neg", to="ops.neg(input)", examples=[example])
    assert spelling == AS_WRITTEN
    assert cause in detail


def test_respellings_reach_the_twin_and_the_other_names(prover, monkeypatch):
    found = failures(
        prover,
        monkeypatch,
        api=["torch.neg", "torch.abs"],
        to="ops.neg(input)",
        twin="ops.sin",
        examples=["torch.neg(x)"],
    )
    assert [spelling for spelling, _ in found] == ["with *args", "with **kwargs", "as torch.abs"]


@pytest.mark.parametrize(
    ("form", "is_excused"), [("ops.exp(input)", True), ("ops.no_such_operator(input)", False), ("input[99]", False)]
)
def test_a_guard_excuses_only_a_refused_argument(prover, monkeypatch, form, is_excused):
    forms = [{"when": "not maybe_integral(input)", "to": form}, {"to": "ops.exp(input.astype(ms.float32))"}]
    found = failures(prover, monkeypatch, api="torch.exp", forms=forms, examples=["torch.exp(ints)"])
    assert (UNANNOTATED not in dict(found)) == is_excused


def trial(original, converted):
    head = "def example(x):\n    return "
    return Trial(
        f"import torch\nfrom torch import nn\n{head}{original}",
        f"import os, time\nimport mindspore as ms\nfrom mindspore import nn, ops\n{head}{converted}",
        support="",
        inputs={"x": None},
    )


@pytest.mark.parametrize(
    ("original", "converted", "difference"),
    [
        ("x.std()", "x.std()", "result: 1 of 1 values differ"),
        ("x.sum(0, keepdim=True)", "x.sum(0)", "float32[1, 4], MindSpore float32[4]"),
        ("x.argsort()", "x.argsort()", "int64[3, 4], MindSpore int32[3, 4]"),
        ("x.unbind()", "list(x.unbind())", "a tuple of 3, MindSpore a list of 3"),
        ("x.max(1)", "x.max(1)", "fields values, indices"),
        ("x.dtype", "ms.float64", "dtype float32, MindSpore the dtype float64"),
        ("x.numel()", "float(x.size)", "12, MindSpore 12.0"),
        ("x.detach()", "x * 1", "gradient['x']"),
        ("data(2).detach()", "data(2) * 1", "gradient['data #1']"),
        ("x.neg_()", "-x", "input['x']"),
        ("drawn(torch.rand(4000))", "drawn(ops.rand(4000) + 0.1)", "mean"),
        ("drawn(torch.randn(4000))", "drawn(ops.randn(4000) * 1.3)", "spread"),
        ("run(nn.Linear(4, 2), x)", "ops.stop_gradient(run(nn.Dense(4, 2), x))", "gradient"),
        ("run(nn.BatchNorm1d(4), x)", "run(nn.BatchNorm1d(4).set_train(), x)", "num_batches_tracked"),
        ("run(nn.Linear(4, 2), x), x.shape", "run(nn.Dense(4, 2), x), x.shape", None),
        ("run(nn.LayerNorm(4), x)", "run(nn.LayerNorm((4,), epsilon=1e-5), x)", None),
        ("drawn(torch.randn(4000))", "drawn(ops.randn(4000))", None),
    ],
)
def test_what_is_compared(prover, original, converted, difference):
    outcome = prover.run(trial(original, converted))
    assert outcome.status == ("differs" if difference else "matches"), outcome
    assert (difference or "") in outcome.detail


def test_only_pytorch_itself_may_lack_a_gradient(prover):
    outcome = prover.run(trial("torch.from_numpy(x.numpy())", "x"))
    assert outcome.status == "matches" and "requires grad" in outcome.without_gradients
    # A sparse result stands for any that the prover fails to take apart.
    outcome = prover.run(trial("x.to_sparse() if x.requires_grad else x", "x"))
    assert outcome.status == "crashes" and "in the prover" in outcome.detail


def test_a_crash_or_a_hang_costs_one_example(prover, monkeypatch):
    assert prover.run(trial("x", "os.abort()")).status == "crashes"
    with monkeypatch.context() as patch:
        patch.setattr(prover.judge.mindspore, "timeout", 1)
        assert "did not finish" in prover.run(trial("x", "time.sleep(600)")).detail
    assert prover.run(trial("x", "x")).status == "matches"
