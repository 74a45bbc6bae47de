"""The ``hama-dask`` command. Each module in ``commands`` holds the command of its name."""

import gc
import importlib
import pkgutil
from typing import Any

import click

from ..errors import HamaError
from . import commands


class _Commands(click.Group):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # The collector would search the libraries' objects as they load and at exit, which takes a
        # quarter of a short command and finds no garbage. ``options.on_dask`` turns it on again.
        gc.disable()
        try:
            return super().__call__(*args, **kwargs)
        finally:
            gc.freeze()
            gc.enable()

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
