"""What the eigsh, pca and svds commands share."""

from typing import Any

import click

from . import options, results

common_options = options.together(
    click.argument("matrix"),
    click.option("-k", "--k", type=click.IntRange(1), required=True, help="How many to find."),
    options.key,
    click.option("--out-key", metavar="KEY", help="Add --out to an AnnData file, as obsm/NAME."),
    click.option("--rtol", type=float, help="By default 1e-10, or 1e-6 in single precision."),
    options.text_tables,
    options.overwrite,
)


def check_outputs(out: str | None, key: str | None, others: list[Any], overwrite: bool) -> None:
    """Raise now what writing would raise about the paths, before any long work."""
    from ..api.files import check_output

    paths = [path for path in (out, *others) if path is not None]
    if len(set(paths)) < len(paths):
        raise click.UsageError("each output needs a path of its own")
    if key is not None and out is None:
        raise click.UsageError("--out-key needs --out")
    for path in paths:
        check_output(path, overwrite, key if path == out else None)


def save(
    array: Any, matrix: Any, axis: int | None, path: Any, overwrite: bool, key: str | None = None
) -> None:
    """Write a factor, if there is a path, with the labels of the axis it shares with the matrix."""
    import hama_dask as hd

    if axis == 0:
        array = results.AlongAxis(array, matrix, "row_labels")
    elif axis == 1 and path is not None:
        array = hd.asmatrix(array, column_labels=matrix.column_labels)
    results.save(lambda: array, path, overwrite, key)
