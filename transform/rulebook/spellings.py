"""The last names by which an API with some effect may be called, before or after it is converted."""

import ast
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

from transform.rulebook.effects import Effect, Effects
from transform.rulebook.rules import Rule
from transform.rulebook.structural import Helper, Native

_IN_PLACE_OPERATORS = (
    Helper.IADD, Helper.ISUB, Helper.IMUL, Helper.ITRUEDIV, Helper.IFLOORDIV, Helper.IMOD, Helper.IPOW, Helper.IAND,
    Helper.IOR, Helper.IXOR,
)  # fmt: skip


class Spellings:
    def __init__(self, rules: Mapping[str, Rule], effects: Effects) -> None:
        self._rules, self._effects = rules, effects

    def _names(self, fits: Callable[[str, Rule], object], with_forms: bool = False) -> Iterator[str]:
        for api, rule in self._rules.items():
            if fits(api, rule):
                yield from (name.rpartition(".")[2] for name in (api, rule.twin) if name)
                forms = (ast.parse(form.to.strip(), mode="eval").body for form in rule.all_forms if with_forms)
                yield from (getattr(form.func, "attr", "") for form in forms if isinstance(form, ast.Call))

    def _having(self, *effects: Effect) -> Iterator[str]:
        return self._names(lambda api, _: not self._effects.of(api).isdisjoint(effects))

    @cached_property
    def writers(self) -> frozenset[str]:
        """They write to their first argument."""
        return frozenset({*self._names(lambda _, rule: rule.writes), *_IN_PLACE_OPERATORS, Helper.SET_ALL})

    @cached_property
    def viewers(self) -> frozenset[str]:
        """Their result may share the memory of their first argument."""
        views = self._names(lambda _, rule: rule.returns in ("view", "views"), with_forms=True)
        helpers = (Helper.LINKED, Helper.DATA_OF, Helper.DETACHED, Helper.ITEMS_OF, Helper.STEPPED)
        return frozenset({*views, *self._having("casts", "may_copy"), *helpers})

    @cached_property
    def detachers(self) -> frozenset[str]:
        names = self._names(lambda api, _: "detaches" in self._effects.of(api), with_forms=True)
        return frozenset({*names, Helper.DATA_OF, Helper.DETACHED})

    @cached_property
    def weight_listers(self) -> frozenset[str]:
        listers = self._names(lambda _, rule: rule.returns in ("parameters", "named_parameters"), with_forms=True)
        return frozenset(listers)

    @cached_property
    def weight_sharers(self) -> frozenset[str]:
        return frozenset(self._having("shares_with_weights"))

    @cached_property
    def passers(self) -> frozenset[str]:
        """They give back their first argument."""
        return self.writers.union(self._names(lambda _, rule: rule.returns == "self"), [Helper.SHARED])

    @cached_property
    def array_givers(self) -> frozenset[str]:
        return frozenset(self._names(lambda _, rule: rule.returns == "array"))

    @cached_property
    def optimizers(self) -> frozenset[str]:
        return frozenset(self._having("optimizes"))

    @cached_property
    def gradient_handlers(self) -> frozenset[str]:
        """They take, read or change gradients."""
        names = self._having("differentiates", "reads_gradients", "clips")
        return frozenset({*names, Native.VALUE_AND_GRAD.rpartition(".")[2]})
