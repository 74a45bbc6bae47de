"""Options that the commands share."""

import functools
import gc
import importlib
import json
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import click

overwrite = click.option("--overwrite", is_flag=True, help="Replace the output if it exists.")
key = click.option("--key", help="Which matrix of a file, such as layers/counts or row,col,value.")
rhs_key = click.option("--rhs-key", metavar="KEY", help="Which array of the file --rhs.")
near_nullspace = click.option(
    "--near-nullspace", metavar="PATH", help="Columns for multigrid, such as rigid-body modes."
)

_TEXT, _WITHOUT_LABELS = "hama_dask.text", "hama_dask.without_labels"


def text_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options that describe a text table. ``text_options`` has their values."""

    def keep(context: click.Context, option: click.Parameter, value: Any) -> None:
        if value is not None:
            value = column(value) if option.name == "index_col" else value
            value = _lines(value) if option.name == "skiprows" else value
            context.meta.setdefault(_TEXT, {})[option.name] = value

    for flag, metavar, meaning in (
        ("--skiprows", "LINES", "How many first lines of text to leave out; or which, as [0,2]."),
        ("--comment", "MARKS", "What starts a comment in text; '' if nothing does."),
        ("--index-col", "COLUMN", "The name or position of the row labels in text, or False."),
        ("--decimal", "MARK", "The decimal mark in text: . or ,"),
        ("--sep", "MARK", "What parts the fields in text: one character, \\t or whitespace."),
        ("--header/--no-header", None, "Whether text starts with column names."),
    ):
        settings: dict[str, Any] = {"default": None, "expose_value": False, "callback": keep}
        command = click.option(flag, metavar=metavar, help=meaning, **settings)(command)
    return command


def text_options() -> dict[str, Any]:
    """Those that were given to the running command."""
    return click.get_current_context().meta.get(_TEXT, {})


def drops_labels() -> bool:
    """Whether the running command was given ``--without-labels``."""
    return click.get_current_context().meta.get(_WITHOUT_LABELS, False)


def _lines(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        raise click.BadParameter("give a count, or line numbers such as [0,2]") from None


def column(text: str | None) -> Any:
    """A column's name or position, or False for none."""
    return False if text in ("False", "false") else text


def on_dask(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command ``--scheduler``, ``--memory`` and ``--without-labels``, and run it so."""

    @click.option(
        "--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, not on threads."
    )
    @click.option("--memory", metavar="SIZE", help="Memory budget for each process, such as 4GB.")
    @click.option("--without-labels", is_flag=True, help="Ignore the labels of the matrices read.")
    @functools.wraps(command)
    def run(
        scheduler: str | None, memory: str | None, without_labels: bool, **arguments: Any
    ) -> None:
        import dask

        click.get_current_context().meta[_WITHOUT_LABELS] = without_labels
        importlib.import_module("hama_dask.api.files")
        if not gc.isenabled():
            gc.freeze()
            gc.enable()
        with ExitStack() as stack:
            stack.enter_context(warnings.catch_warnings())
            warnings.showwarning = _show_warning
            if memory is not None:
                stack.enter_context(dask.config.set({"hama.memory": memory}))
            if scheduler is not None:
                stack.enter_context(_connect(scheduler))
            command(**arguments)

    return run


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    click.echo(f"Warning: {message}", err=True)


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


def stopping(command: Callable[..., None]) -> Callable[..., None]:
    """Give a solver's command ``--rtol``, ``--atol``, ``--maxiter`` and ``--checkpoint``."""
    for option in (
        click.option(
            "--checkpoint", metavar="URL", help="A folder to save progress in, and resume from."
        ),
        click.option("--maxiter", type=click.IntRange(0), help="By default 10 for each unknown."),
        click.option("--atol", type=float, default=0.0, help="By default 0."),
        click.option("--rtol", type=float, help="By default 1e-8."),
    ):
        command = option(command)
    return command
