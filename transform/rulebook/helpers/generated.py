"""The helpers that follow from the rules: run-time checks of a receiver, and a library's module as a value."""

import ast

from transform.rulebook.book import RuleBook
from transform.rulebook.structural import MODULE, SUPPORT, TENSOR, Helper

_FACTORIES = {"call": Helper.CALLER, "get": Helper.GETTER, "with": Helper.PROXY}


def caller_name(member: str) -> str:
    return f"call_{member}"


def getter_name(member: str) -> str:
    return f"get_{member}"


def proxy_name(member: str) -> str:
    return f"with_{member}"


def namespace_name(namespace: str) -> str:
    return f"{namespace.replace('.', '_')}_names"


def package_name(namespace: str) -> str:
    """The same with the namespaces below it, which takes many more helpers."""
    return f"{namespace.replace('.', '_')}_package"


def _has_rules(namespace: str, book: RuleBook) -> bool:
    start = f"{namespace}."
    rules = (rule for name, rule in book.rules.items() if name.startswith(start))
    return any(rule.value or rule.twin for rule in rules)


def is_usable(namespace: str, book: RuleBook) -> bool:
    """Whether it is a namespace with anything that has a mapping as a value, be it only handed on."""
    return book.is_namespace(namespace) and (_has_rules(namespace, book) or bool(_members_of(namespace, book)))


def generated_names(book: RuleBook) -> list[str]:
    members = {api.rpartition(".")[2] for api in book.rules}
    names = [naming(member) for member in members for naming in (caller_name, getter_name, proxy_name)]
    namespaces = [namespace for namespace in book.namespaces if is_usable(namespace, book)]
    names += [naming(namespace) for namespace in namespaces for naming in (namespace_name, package_name)]
    return sorted(name for name in names if generated_text(name, book))


def generated_text(name: str, book: RuleBook) -> str | None:
    prefix, _, member = name.partition("_")
    if prefix in _FACTORIES:
        arguments = _twins_of(member, book, is_called=prefix == "call")
        arguments += _store_of(member, book) if prefix == "with" else []
        return f'{name} = {_FACTORIES[prefix]}("{member}", {", ".join(arguments)})\n' if arguments else None
    if not name.endswith((namespace_name(""), package_name(""))):
        return None
    namespace = next((api for api in book.namespaces if name in (namespace_name(api), package_name(api))), None)
    if namespace is None:
        return None
    members = dict(_members_of(namespace, book))
    if name == package_name(namespace):
        below = (api for api in sorted(book.namespaces) if api.rpartition(".")[0] == namespace)
        members = {api.rpartition(".")[2]: package_name(api) for api in below if _has_rules(api, book)} | members
    lines = "".join(f'        "{member}": {text},\n' for member, text in members.items())
    return f'{name} = {Helper.NAMESPACE}(\n    "{namespace}",\n    {{\n{lines}    }},\n)\n'


def _rules_of(member: str, book: RuleBook) -> dict[str, str]:
    """The API that the member is, for a tensor and for a cell."""
    apis = {
        "on_tensor": [f"{TENSOR}.{member}"],
        "on_cell": [f"{MODULE}.{member}", *book.layer_members.get(member, ())],
    }
    found = {keyword: next((api for api in names if api in book.rules), None) for keyword, names in apis.items()}
    return {keyword: api for keyword, api in found.items() if api}


def _twins_of(member: str, book: RuleBook, is_called: bool) -> list[str]:
    arguments = []
    for keyword, api in _rules_of(member, book).items():
        rule = book.rules[api]
        if rule.twin:
            twin = _unqualified(rule.twin)
            if not (is_called or book.is_attribute(api)):
                owners = _layers_with(member, book) if api in book.layer_members.get(member, ()) else []
                twin = f"{Helper.METHOD}({', '.join([twin, *owners])})"
            if api.startswith(f"{MODULE}."):
                twin = f"{Helper.INHERITED}({twin})"
            arguments.append(f"{keyword}={twin}")
        elif rule.rename:
            arguments.append(f'renamed="{rule.rename}"')
        elif book.is_attribute(api) and rule.to and not rule.when:
            arguments.append(f"{keyword}=lambda {_receiver(api, book)}: {_unqualified(rule.to)}")
    return arguments


def _layers_with(member: str, book: RuleBook) -> list[str]:
    """MindSpore's classes for the layers that have the member by a rule, be it through a base."""
    layers = (
        api for api in book.rules if book.is_layer(api) and book.member(api, member) in book.layer_members[member]
    )
    return [_unqualified(text) for api in layers if (text := book.rules[api].type or book.rules[api].value)]


def _store_of(member: str, book: RuleBook) -> list[str]:
    stores = {api: book.rules[api].store for api in _rules_of(member, book).values()}
    return [f"store=lambda {_receiver(api, book)}, value: {_unqualified(text)}" for api, text in stores.items() if text]


def _receiver(api: str, book: RuleBook) -> str:
    parameters = [parameter for overload in book.overloads(api) for parameter in overload.parameters]
    return parameters[0].name if parameters else "self"


def _members_of(namespace: str, book: RuleBook) -> list[tuple[str, str]]:
    found = []
    for member in sorted(book.members_by_owner.get(namespace, ())):
        rule = book.rules.get(book.member(namespace, member))
        if rule and (text := rule.value or rule.twin):
            found.append((member, _unqualified(text)))
    return found


class _Unqualifier(ast.NodeTransformer):
    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        is_helper = isinstance(node.value, ast.Name) and node.value.id == SUPPORT
        return ast.Name(node.attr) if is_helper else self.generic_visit(node)


def _unqualified(expression: str) -> str:
    """A rule's expression as it reads inside ms_support.py."""
    return ast.unparse(_Unqualifier().visit(ast.parse(expression.strip(), mode="eval")))
