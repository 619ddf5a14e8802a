"""All that a program can call, as plain data. Run against a release, it prints that release's record."""

import ast
import dataclasses
import inspect
import json
import sys
from pathlib import Path

import click

import transform
from transform.cli import main


def parameters_of(function):
    parameters = inspect.signature(function).parameters.values()
    return [[p.name, p.kind.name, None if p.default is p.empty else spelled(p.default)] for p in parameters]


def spelled(default):
    return "sys.executable" if default is sys.executable else repr(default)


def public_names():
    found = {}
    for name in transform.__all__:
        value = getattr(transform, name)
        found[name] = {"module": value.__module__}
        if inspect.isfunction(value) or inspect.isfunction(value.__init__):
            found[name]["parameters"] = parameters_of(value)
        if inspect.isclass(value):
            fields = [field.name for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
            for member in sorted(one for one in {*dir(value), *fields} if not one.startswith("_")):
                method = inspect.getattr_static(value, member, None)
                found[f"{name}.{member}"] = {"parameters": parameters_of(method)} if inspect.isfunction(method) else {}
    return found


def commands(command=main, path="mindport"):
    """Each command's arguments and flags, with the choices of those that have some."""
    found = {path: {flag: list(getattr(p.type, "choices", ())) for p in command.params for flag in flags_of(p)}}
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            found |= commands(command.get_command(context, name), f"{path} {name}")
    return found


def flags_of(parameter):
    return [*parameter.opts, *parameter.secondary_opts]


def helpers(folder):
    """Each public helper, with the names of its parameters."""
    found = {}

    def note(name, node):
        arguments = node.args if isinstance(node, ast.FunctionDef) else None
        listed = [*arguments.posonlyargs, *arguments.args] if arguments else []
        found[name] = " ".join(a.arg for a in [*listed, *(arguments.kwonlyargs if arguments else ())])

    for path in sorted(folder.rglob("*.py")):
        for node in ast.parse(path.read_bytes()).body:
            targets = [part for target in getattr(node, "targets", ()) for part in getattr(target, "elts", [target])]
            names = [node.name] if hasattr(node, "name") else [part.id for part in targets if hasattr(part, "id")]
            for name in (name for name in names if not name.startswith("_")):
                note(name, node)
                for method in node.body if isinstance(node, ast.ClassDef) else ():
                    if getattr(method, "name", "") == "__init__":
                        note(name, method)
    return found


if __name__ == "__main__":
    support = Path(transform.__file__).parents[1] / "rules" / "support"
    record = {"names": public_names(), "commands": commands(), "helpers": helpers(support)}
    sections = []
    for title, entries in record.items():
        lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
        sections.append(f'"{title}": {{\n{lines}\n}}')
    print("{\n" + ",\n".join(sections) + "\n}")
