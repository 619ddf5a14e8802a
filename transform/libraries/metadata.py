"""What a converted library requires: MindSpore and the other wheels, and nothing that would bring PyTorch."""

from collections.abc import Iterator, Mapping
from copy import copy
from email.parser import Parser
from email.policy import compat32

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from transform.libraries.wheel_files import WheelName
from transform.project.installed import Environment, Installed
from transform.rulebook.structural import PYTORCH


def requirements_of(library: Installed, environment: Environment, wheels: Mapping[str, WheelName]) -> Iterator[str]:
    """`wheels` are those of the libraries that it cannot do without."""
    for original in library.requirements:
        requirement, name = copy(original), canonicalize_name(original.name)
        if name in wheels:
            requirement.specifier, requirement.url = SpecifierSet(f"=={wheels[name].version}"), None
        elif name != library.name and environment.needs_pytorch(name):
            continue
        elif name != library.name:
            requirement.extras = {extra for extra in original.extras if not environment.needs_pytorch(name, [extra])}
            yield from _rest_of_extras(original, original.extras - requirement.extras, environment)
        yield str(requirement)
    yield from _brought_by_pytorch(environment)


def _brought_by_pytorch(environment: Environment) -> Iterator[str]:
    """Libraries count on these without saying so, as transformers does on Jinja. Those for CUDA have a marker."""
    pytorch = environment.named(PYTORCH)
    for requirement in pytorch.requirements if pytorch else ():
        if not requirement.marker and not environment.needs_pytorch(requirement.name):
            yield requirement.name


def _rest_of_extras(original: Requirement, extras: set[str], environment: Environment) -> Iterator[str]:
    """What `safetensors[torch]` brings beside PyTorch."""
    installed = environment.named(original.name)
    for inner in environment.required_by(installed, extras) if installed and extras else ():
        if not environment.needs_pytorch(inner.name, inner.extras):
            requirement = copy(inner)
            requirement.marker = original.marker
            yield str(requirement)


def metadata_text(original: str, name: WheelName, requirements: list[str]) -> str:
    message = Parser(policy=compat32.clone(max_line_length=0)).parsestr(original, headersonly=True)
    lines = [f"{key}: {value}" for key, value in message.raw_items() if key.lower() not in ("version", "requires-dist")]
    lines.insert(2, f"Version: {name.version}")
    lines += [f"Requires-Dist: {requirement}" for requirement in dict.fromkeys(requirements)]
    return "\n".join([*lines, "", str(message.get_payload())])
