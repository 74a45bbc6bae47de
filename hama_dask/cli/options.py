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

Decorator = Callable[[Callable[..., None]], Callable[..., None]]

_TEXT, _WITHOUT_LABELS = "hama_dask.text", "hama_dask.without_labels"


def together(*options: Decorator) -> Decorator:
    """One decorator for several options, which help lists in this order."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


overwrite = click.option("--overwrite", is_flag=True, help="Replace the output if it exists.")
key = click.option("--key", help="Which matrix of a file, such as layers/counts or row,col,value.")
rhs_key = click.option("--rhs-key", metavar="KEY", help="Which array of the file --rhs.")
near_nullspace = click.option(
    "--near-nullspace", metavar="PATH", help="Columns for multigrid, such as rigid-body modes."
)
layout = together(
    click.option("--parts", type=click.IntRange(1), help="By default one for each process."),
    click.option(
        "--scheme",
        default="auto",
        show_default=True,
        metavar="NAME",
        help="auto, rows, columns, cartesian or hypergraph.",
    ),
)
stopping = together(
    click.option("--rtol", type=float, help="A relative tolerance, in place of the default rule."),
    click.option("--atol", type=float, default=0.0, help="By default 0."),
    click.option("--maxiter", type=click.IntRange(0), help="By default 10 for each unknown."),
    click.option(
        "--checkpoint", metavar="URL", help="A folder to save progress in, and resume from."
    ),
)


def _for_text(flag: str, metavar: str | None, meaning: str, parse: Any = None) -> Decorator:
    """An option whose value goes to ``text_options``, and not to the command's function."""

    def keep(context: click.Context, option: click.Parameter, value: Any) -> None:
        if value is not None:
            context.meta.setdefault(_TEXT, {})[option.name] = parse(value) if parse else value

    return click.option(
        flag, metavar=metavar, help=meaning, default=None, expose_value=False, callback=keep
    )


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


text_tables = together(
    _for_text("--header/--no-header", None, "Whether text starts with column names."),
    _for_text("--sep", "MARK", "What parts the fields in text: one character, \\t or whitespace."),
    _for_text("--decimal", "MARK", "The decimal mark in text: . or ,"),
    _for_text("--index-col", "COLUMN", "The name or position of row labels, or False.", column),
    _for_text("--comment", "MARKS", "What starts a comment in text; '' if nothing does."),
    _for_text("--skiprows", "LINES", "How many lines to leave out; or which, as [0,2].", _lines),
)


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
        # Load the libraries, and only then let the collector run again: see ``cli._Commands``.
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
