"""Options that the commands share."""

import functools
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import click

overwrite = click.option("--overwrite", is_flag=True, help="Replace the output if it exists.")


def on_dask(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command ``--scheduler`` and ``--memory``, and run it under them."""

    @click.option(
        "--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, not on threads."
    )
    @click.option("--memory", metavar="SIZE", help="Memory budget for each process, such as 4GB.")
    @functools.wraps(command)
    def run(scheduler: str | None, memory: str | None, **arguments: Any) -> None:
        import dask

        with ExitStack() as stack:
            if memory is not None:
                stack.enter_context(dask.config.set({"hama.memory": memory}))
            if scheduler is not None:
                stack.enter_context(_connect(scheduler))
            command(**arguments)

    return run


def _connect(address: str) -> Any:
    from distributed import Client

    try:
        return Client(address)
    except (OSError, ValueError) as error:
        raise click.ClickException(f"cannot reach a scheduler at {address}: {error}") from error


def layout(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command ``--parts`` and ``--scheme``."""
    parts = click.option(
        "--parts", type=click.IntRange(1), help="By default one a thread; fewer if it is small."
    )
    scheme = click.option(
        "--scheme",
        default="auto",
        show_default=True,
        metavar="NAME",
        help="auto, rows, columns, cartesian or hypergraph.",
    )
    return parts(scheme(command))
