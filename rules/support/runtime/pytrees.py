"""torch.utils._pytree: nested containers, taken apart into their leaves and put together again."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any

_NodeKind = collections.namedtuple("_NodeKind", ["type", "flatten_fn", "unflatten_fn"])


def _dict_flatten(d: Any) -> tuple[list[Any], Any]:
    return list(d.values()), list(d)


def _dict_unflatten(values: Iterable[Any], context: Any) -> dict[Any, Any]:
    return dict(zip(context, values))


PYTREE_NODES: dict[Any, Any] = {
    kind: _NodeKind(kind, *functions)
    for kind, functions in {
        tuple: (lambda node: (list(node), None), lambda values, _: tuple(values)),
        list: (lambda node: (list(node), None), lambda values, _: list(values)),
        dict: (_dict_flatten, _dict_unflatten),
        collections.namedtuple: (lambda node: (list(node), type(node)), lambda values, kind: kind(*values)),
        collections.deque: (lambda node: (list(node), node.maxlen), collections.deque),
        collections.OrderedDict: (_dict_flatten, lambda values, keys: collections.OrderedDict(zip(keys, values))),
        collections.defaultdict: (
            lambda node: (list(node.values()), [node.default_factory, list(node)]),
            lambda values, context: collections.defaultdict(context[0], zip(context[1], values)),
        ),
    }.items()
}


def register_pytree_node(cls: Any, flatten_fn: Any, unflatten_fn: Any, **for_export: Any) -> None:
    """MindSpore has none."""
    PYTREE_NODES[cls] = _NodeKind(cls, flatten_fn, unflatten_fn)


def node_type(tree: Any) -> Any:
    """`torch.utils._pytree._get_node_type`. MindSpore has none."""
    is_named = isinstance(tree, tuple) and hasattr(tree, "_fields") and type(tree) not in PYTREE_NODES
    return collections.namedtuple if is_named else type(tree)


def tree_is_leaf(tree: Any, is_leaf: Any = None) -> bool:
    """MindSpore has none."""
    return bool(is_leaf and is_leaf(tree)) or node_type(tree) not in PYTREE_NODES


@dataclasses.dataclass
class TreeSpec:
    """A tree's containers without its leaves. A leaf's has no type."""

    type: Any = None
    context: Any = None
    children_specs: list[TreeSpec] = dataclasses.field(default_factory=list)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TreeSpec) and vars(self) == vars(other)

    @property
    def num_leaves(self) -> int:
        return 1 if self.is_leaf() else sum(child.num_leaves for child in self.children_specs)

    @property
    def num_children(self) -> int:
        return len(self.children_specs)

    def is_leaf(self) -> bool:
        return self.type is None

    def flatten_up_to(self, tree: Any) -> list[Any]:
        """What `tree` has in the places of the leaves."""
        if self.is_leaf():
            return [tree]
        parts: Any
        if isinstance(tree, dict) and self.type in (dict, collections.OrderedDict) and set(tree) == set(self.context):
            parts = [tree[key] for key in self.context]
        else:
            parts, context = PYTREE_NODES[self.type].flatten_fn(tree) if node_type(tree) is self.type else (None, None)
            if parts is None or context != self.context or len(parts) != self.num_children:
                raise ValueError(f"the trees differ: expected a {self.type.__name__} like the first one's")
        return [leaf for child, part in zip(self.children_specs, parts) for leaf in child.flatten_up_to(part)]

    def unflatten(self, leaves: Iterable[Any]) -> Any:
        leaves = list(leaves)
        if len(leaves) != self.num_leaves:
            raise ValueError(f"the tree has {self.num_leaves} leaves, not {len(leaves)}")
        return self._built(iter(leaves))

    def _built(self, leaves: Iterator[Any]) -> Any:
        if self.is_leaf():
            return next(leaves)
        parts = [child._built(leaves) for child in self.children_specs]
        return PYTREE_NODES[self.type].unflatten_fn(parts, self.context)


class LeafSpec(TreeSpec):
    """MindSpore has none."""


def tree_flatten(tree: Any, is_leaf: Any = None) -> tuple[list[Any], TreeSpec]:
    """MindSpore has none."""
    if tree_is_leaf(tree, is_leaf):
        return [tree], LeafSpec()
    parts, context = PYTREE_NODES[node_type(tree)].flatten_fn(tree)
    flat = [tree_flatten(part, is_leaf) for part in parts]
    spec = TreeSpec(node_type(tree), context, [child for _, child in flat])
    return [leaf for leaves, _ in flat for leaf in leaves], spec


def tree_unflatten(leaves: Iterable[Any], treespec: TreeSpec) -> Any:
    """MindSpore has none."""
    return treespec.unflatten(leaves)


def tree_leaves(tree: Any, is_leaf: Any = None) -> list[Any]:
    """MindSpore has none."""
    return tree_flatten(tree, is_leaf)[0]


def tree_structure(tree: Any, is_leaf: Any = None) -> TreeSpec:
    """MindSpore has none."""
    return tree_flatten(tree, is_leaf)[1]


def tree_map(func: Callable[..., Any], tree: Any, *rests: Any, is_leaf: Any = None) -> Any:
    """MindSpore has none."""
    leaves, spec = tree_flatten(tree, is_leaf)
    return spec.unflatten(map(func, leaves, *map(spec.flatten_up_to, rests)))


def tree_map_only(kinds: Any, func: Callable[..., Any], tree: Any, is_leaf: Any = None) -> Any:
    """`kinds` is what `isinstance` takes, or a test."""
    is_test = callable(kinds) and not isinstance(kinds, type)
    fits = kinds if is_test else lambda leaf: isinstance(leaf, kinds)
    return tree_map(lambda leaf: func(leaf) if fits(leaf) else leaf, tree, is_leaf=is_leaf)
