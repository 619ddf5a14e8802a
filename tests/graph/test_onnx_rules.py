"""The files of rules/onnx/ and rules/nnef/."""

import ast
import builtins

import pytest

from transform.common.paths import RULES
from transform.graph.emit.helpers import helper_sources, needed_helpers
from transform.graph.emit.rules import checked_rule, load_rule, rules, target_named
from transform.graph.emit.templates import tree_of

ELU = {"let": {"is_usual": "alpha == 1"}, "forms": [{"when": "is_usual and x.rank", "any": "xp.elu(x)"}]}


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({"when": "alhpa > 0"}, "alhpa"),
        ({"when": "x.rnak == 2"}, "rnak"),
        ({"let": {"is_usual": "is_fxied(alpha)"}}, "is_fxied"),
        ({"let": {"is_usual": "True", "unread": "code('xp.relu(y)')"}}, "y"),
        ({"any": "xp.elu(x, {x.shap})"}, "shap"),
        ({"any": "xp.elu(x, alpha=unless_default(alph, 1))"}, "alph"),
        ({"torch": "layer(nn.ELU(), weight=w)(x)"}, "w"),
        ({"torch": "pad_axis(x)"}, "pad_axis"),
        ({"ignores": "aplha"}, "aplha"),
    ],
)
def test_a_misspelled_name_is_an_error_on_loading(change, name):
    assert checked_rule("Elu", ELU)
    with pytest.raises(NameError, match=f"Elu names what does not exist: {name}$"):
        checked_rule("Elu", ELU | change)


def test_every_shipped_rule_loads():
    assert {kind: load_rule(kind) for kind in rules()} == rules()


@pytest.mark.parametrize("name", ["mindspore", "torch", "keras", "caffe"])
def test_forms_only_call_their_own_target(name):
    target = target_named(name)
    known = {*dir(builtins), *target.spelling.imports, *helper_sources(target)}
    others = {
        each for other in ("mindspore", "torch", "keras", "caffe") for each in helper_sources(target_named(other))
    }
    others |= {"F", "torch", "ms", "nn", "ops", "layers", "keras"}
    for kind, forms in target.forms.items():
        for form in forms:
            used = {node.id for node in ast.walk(tree_of(target.text_of(form))) if isinstance(node, ast.Name)}
            assert not (used & others) - known - set(rules()[kind].let) - set(rules()[kind].inputs.split()), kind
    helpers, _ = needed_helpers(target, helper_sources(target))
    assert helpers.keys() == helper_sources(target).keys()


def test_no_line_is_too_long():
    paths = [*(RULES / "onnx").rglob("*.toml"), *(RULES / "nnef").iterdir()]
    assert not [(path.name, line) for path in paths for line in path.read_text().splitlines() if len(line) > 120]
