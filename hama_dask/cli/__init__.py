"""The ``hama-dask`` command. Each module in ``commands`` holds the command of its name."""

import importlib
import pkgutil
from typing import Any

import click

from ..errors import HamaError
from . import commands


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in self.list_commands(ctx):
            return None
        return getattr(importlib.import_module(f"{commands.__name__}.{name}"), name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly, as `| head` expects
        except (HamaError, OSError, MemoryError) as error:
            raise click.ClickException(" ".join(str(error).split()) or repr(error)) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="hama-dask")
def main() -> None:
    """Matrix algebra and sparse solvers on Dask."""
