"""Writing what a command makes, and saying so."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import click

out = click.option(
    "--out",
    "-o",
    required=True,
    metavar="PATH",
    help="Where to write; the suffix gives the format.",
)
solution = click.option(
    "--out", "-o", metavar="PATH", help="Where to write x; the suffix gives the format."
)


class AlongAxis(NamedTuple):
    """Vectors whose entries stand for the rows or the columns of a matrix."""

    values: Any
    matrix: Any
    #: "row_labels" or "column_labels".
    labels: str


def save(
    make: Callable[[], Any], path: str | None, overwrite: bool, key: str | None = None
) -> None:
    """Check the path before any long work; make a matrix or a vector; write it, given a path."""
    from ..api.files import check_output, keeps_labels, write

    if path is not None:
        check_output(path, overwrite, key)
    made, labels = make(), None
    if isinstance(made, AlongAxis):
        labels = getattr(made.matrix, made.labels) if path and keeps_labels(path) else None
        made = made.values
    if path is not None:
        write(made, path, overwrite=overwrite, key=key, row_labels=labels)
        kind = "sparse" if getattr(made, "is_sparse", False) else "dense"
        shape = " × ".join(f"{size:,}" for size in (*made.shape, 1)[:2])
        click.echo(f"Wrote {path}: {shape}, {kind} {made.dtype}")


def report(result: Any, seconds: float) -> None:
    """Say how a solver ended."""
    aid = f" (preconditioner: {result.preconditioner})" if result.preconditioner else ""
    how = f"Converged in {result.iterations:,} iterations of {result.method}{aid}"
    if result.method in ("direct", "qr"):
        how = f"Solved by factoring the matrix ({result.method})"
    click.echo(f"{how}: ‖b - Ax‖ / ‖b‖ = {result.relative_residual:.3g}, {seconds:.2f} s in all")
    if not math.isnan(result.error_estimate):
        click.echo(f"Error estimate: {result.error_estimate:.1e} of the largest entry of x")
    for limit in result.limits:
        click.echo(f"Limited by memory: {limit}.")
    if result.discarded:
        click.echo(f"Dropped a part of b, of length {result.discarded:.3g}, that no x explains.")
