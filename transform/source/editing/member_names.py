"""The new names of a module's members: nn.Module's own, such as `forward`, and those that nn.Cell has reserved."""

from transform.rulebook.structural import MODULE as MODULE_API
from transform.source.analysis.values import kinds as kind
from transform.source.analysis.values.classes import ClassInfo
from transform.source.analysis.values.kinds import Value
from transform.source.editing.context import RewriteContext


def new_name(context: RewriteContext, info: ClassInfo | None, name: str) -> str | None:
    """What a member that the class itself defines is called in the cell."""
    if not (info and info.layer and info.pytorch):
        return None
    if name in context.book.vocabulary.reserved:
        return _unreserved(info, name)
    rule = context.book.rules.get(f"{MODULE_API}.{name}")
    return rule.rename if rule and name not in info.unrelated else None


def _unreserved(info: ClassInfo, name: str) -> str:
    name += "_"
    return _unreserved(info, name) if info.provider(name) else name


def reserved_name(context: RewriteContext, owner: Value, name: str) -> str | None:
    info = owner.definition if isinstance(owner.definition, ClassInfo) else owner.instance_of
    if name not in context.book.vocabulary.reserved or not (
        isinstance(info, ClassInfo) and info.layer and info.pytorch
    ):
        return None
    if provider := info.provider(name):
        return _unreserved(provider, name) if provider.layer else None
    # A class in another file may be converted already.
    return f"{name}_" if info.provider(f"{name}_") or name in context.attribute_stores else None


def keys_to_keep(info: ClassInfo, context: RewriteContext) -> list[str]:
    """Reserved names that may hold a child or a weight, whose keys in a checkpoint must not change."""
    names = sorted(info.attributes & context.book.vocabulary.reserved)
    return [
        name
        for name in names
        if name not in info.values or info.values[name].kinds & (kind.MODULE | kind.TENSORS | kind.OPEN)
    ]
