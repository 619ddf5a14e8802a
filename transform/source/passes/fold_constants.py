"""Settle what is known before the program runs, so that lowering can leave out what will never run.

The tree stays as it is, since analysis knows only the author's nodes: lowering puts the results in.
"""

import libcst as cst

from transform.rulebook.rules import Form
from transform.source.editing.context import RewriteContext
from transform.source.editing.gaps import note_converted
from transform.syntax.nodes import Expression, literal_of
from transform.syntax.tree import descendants


def fold_constants(context: RewriteContext, tree: cst.Module) -> cst.Module:
    for test in context.index.all(cst.Call):
        if (answer := _has_api(context, test)) is not None:
            context.folded[test] = cst.Name(str(answer))
            context.dead.update(*map(descendants, test.args))
    for choice in context.index.all(cst.IfExp):
        # As in `"cuda" if torch.cuda.is_available() else "cpu"`.
        is_name = isinstance(literal_of(choice.body), str)
        if is_name and choice not in context.kept and _is_false(context, choice.test):
            if use := context.analysis.uses.get(choice.test):
                note_converted(context, choice.test, use)
            context.folded[choice] = choice.orelse
            context.dead.update(descendants(choice.test))
    return tree


def _has_api(context: RewriteContext, test: cst.Call) -> bool | None:
    """`hasattr(F, "silu")` asks about the version of PyTorch, which is settled by now."""
    book = context.book
    if context.analysis.value(test.func).symbol != "builtins.hasattr" or len(test.args) != 2:
        return None
    owner, name = context.analysis.uses.get(test.args[0].value), literal_of(test.args[1].value)
    if not (owner and isinstance(name, str) and book.is_namespace(owner.api) and owner.api not in book.rules):
        return None
    api = book.member(owner.api, name)
    return not book.rules[api].gap if api in book.rules else book.is_namespace(api)


def _is_false(context: RewriteContext, test: Expression) -> bool:
    if test in context.folded:
        return literal_of(context.folded[test]) is False
    use = context.analysis.uses.get(test)
    if not (use and type(test) is cst.Call and not test.args and not use.member and use.api in context.book.rules):
        return False
    return context.book.rules[use.api].all_forms == (Form("False"),)
