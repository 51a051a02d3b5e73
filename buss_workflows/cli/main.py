"""The `buss` command."""

import pkgutil
from importlib import import_module
from typing import Any

import click

from buss_workflows import __version__, cli
from buss_workflows.errors import BussError


class Verbs(click.Group):
    """Prints the errors that a user can act on without a traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BussError as error:
            raise click.ClickException(str(error)) from None
        except OSError as error:
            if error.filename is None:
                raise
            raise click.ClickException(f"{error.filename}: {error.strerror}.") from None


@click.group(cls=Verbs, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__, prog_name="buss")
def main() -> None:
    """Cluster expansions that choose and run their own DFT calculations."""


for _module in pkgutil.iter_modules(cli.__path__):
    if _module.name != "main":
        for _verb in getattr(import_module(f"{cli.__name__}.{_module.name}"), "VERBS", ()):
            main.add_command(_verb)
