"""The project's classes: their bases and members, and whether they are modules."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import libcst as cst

from transform.rulebook.book import RuleBook
from transform.rulebook.structural import MODULE, SUPPORT, Helper, Member
from transform.source.analysis.values.scopes import Function, Names


@dataclass(eq=False)
class ClassInfo:
    name: str
    #: A class of the project, the qualified name of an imported one, or None where it is unknown.
    bases: list[ClassInfo | str | None] = field(default_factory=list)
    #: None for a class in another file.
    node: cst.ClassDef | None = None
    #: For a class in another file: that file, and whether a method other than `__init__` takes an argument.
    file: Path | None = None
    takes_arguments: bool = False
    #: The names that the class body binds, and those that methods assign on `self`.
    members: set[str] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    #: Attributes that it or an ancestor assigns outside `__init__`, whose value is therefore not settled by that.
    changing: set[str] = field(default_factory=set)
    #: Those of them that are given an empty tensor there.
    emptied: set[str] = field(default_factory=set)
    #: Members that share a name with one of nn.Module's and mean something else, such as `train(self, loader)`.
    unrelated: set[str] = field(default_factory=set)
    buffers: set[str] = field(default_factory=set)
    methods: dict[str, Function] = field(default_factory=dict)
    values: Names = field(default_factory=dict)
    #: The PyTorch class that it descends from, if it is a module.
    layer: str | None = None
    #: Whether it is taken for a module only because it looks like one.
    presumed: bool = False
    #: For what `super(Layer, self)` gives: it is past the layer, at nn.Module.
    skips_layer: bool = False
    #: Whether its methods register buffers whose names are not in sight.
    has_unnamed_buffers: bool = False
    #: Whether it is still written for PyTorch.
    pytorch: bool = True

    def __post_init__(self) -> None:
        self._parents = [base for base in self.bases if isinstance(base, ClassInfo)]
        self._inherited: dict[str, ClassInfo | None] = {}
        self._lineage: list[ClassInfo] = [self]
        self._outside: list[str | None] = [base for base in self.bases if not isinstance(base, ClassInfo)]
        for parent in self._parents:
            self._lineage += parent._lineage
            self._outside += parent._outside
            self.changing |= parent.changing
            self.emptied |= parent.emptied
        if len(self._parents) > 1:  # or each diamond would double them
            self._lineage, self._outside = list(dict.fromkeys(self._lineage)), list(dict.fromkeys(self._outside))

    def lineage(self) -> Sequence[ClassInfo]:
        """The class and those of its ancestors that belong to the project."""
        return self._lineage

    def outside_bases(self) -> Sequence[str | None]:
        return self._outside

    def provider(self, name: str) -> ClassInfo | None:
        """The nearest class of the project that has the name."""
        if name in self.members or name in self.attributes:
            return self
        if name not in self._inherited:  # or a long chain of classes would be searched once for each of them
            found = None
            for parent in self._parents:
                found = found or parent.provider(name)
            self._inherited[name] = found
        return self._inherited[name]

    @property
    def inherits_constructor(self) -> bool:
        """Whether a module class of the project above it has an `__init__`."""
        return any(base.layer and "__init__" in base.members for base in self.lineage() if base is not self)

    @property
    def registers_buffers(self) -> bool:
        return bool(self.buffers) or self.has_unnamed_buffers

    @property
    def has_own_buffers(self) -> bool:
        """Whether it, or a plain class that is mixed into it, registers buffers."""
        return any(info.registers_buffers for info in self.lineage() if info is self or not info.layer)

    @property
    def overrides_mode(self) -> bool:
        return Member.TRAIN in self.members - self.unrelated

    def has_buffer(self, name: str) -> bool:
        return any(name in info.buffers for info in self.lineage())


def settle_layer(info: ClassInfo, book: RuleBook, may_presume: bool) -> None:
    """Decide whether the class is a module, now that its bases and members are known."""
    outside = info.outside_bases()
    inherited = [base.layer for base in info.bases if isinstance(base, ClassInfo) and base.layer]
    layers = [base for base in outside if base and book.is_layer(base)]
    if layers or inherited:
        info.layer = next((layer for layer in (*layers, *inherited) if layer != MODULE), MODULE)
    elif any(is_cell_base(base, book) for base in outside):
        info.layer = MODULE
    elif may_presume and Member.FORWARD in info.members and not all(_is_known(base, book) for base in outside):
        info.layer, info.presumed = MODULE, True


def is_cell_base(base: str | None, book: RuleBook) -> bool:
    """Whether it is the base of a module that is converted already."""
    if base is None or base == f"{SUPPORT}.{Helper.FUNCTION}":
        return False
    return base.startswith((*book.target.cell_bases, f"{SUPPORT}."))


def _is_known(base: str | None, book: RuleBook) -> bool:
    top = (base or "").partition(".")[0]
    return top in sys.stdlib_module_names or top in book.libraries or top in (SUPPORT, book.target.package, "numpy")
