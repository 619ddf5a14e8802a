"""The command line. Each command has a module of its own, which is only loaded when the command is needed."""

import importlib
import pkgutil
from typing import Any

import click

from transform.common.errors import MindportError

_NOT_COMMANDS = ("model_options", "options", "output", "runs", "summary")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in pkgutil.iter_modules(__path__) if module.name not in _NOT_COMMANDS]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = getattr(importlib.import_module(f"{__name__}.{cmd_name}"), cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except MindportError as error:
            click.echo(f"error: {error}", err=True)
            ctx.exit(2)


@click.group("mindport", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="mindport")
def main() -> None:
    """Rewrite PyTorch code as MindSpore code, and write network classes from ONNX and NNEF models.

    Exit 0: done, nothing left. 1: gaps or differences remain. 2: a file could not be handled, or wrong usage.
    """
