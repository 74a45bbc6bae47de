"""Writing the matrix that a command makes."""

from collections.abc import Callable
from typing import Any

import click

out = click.option(
    "--out",
    "-o",
    required=True,
    metavar="PATH",
    help="Where to write; the suffix gives the format.",
)


def save(make: Callable[[], Any], path: str, overwrite: bool) -> None:
    """Check the path before any long work, write the matrix, and say so."""
    from ..api.files import check_output, write

    check_output(path, overwrite)
    matrix = make()
    write(matrix, path, overwrite=overwrite)
    kind = "sparse" if matrix.is_sparse else "dense"
    click.echo(f"Wrote {path}: {matrix.shape[0]:,} × {matrix.shape[1]:,}, {kind} {matrix.dtype}")
