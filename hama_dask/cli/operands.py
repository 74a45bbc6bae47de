"""Reading a command's matrix and vectors, and describing its layout."""

from typing import Any

import click

from .options import drops_labels, text_options


def read_matrix(path: str, **options: Any) -> Any:
    """The matrix in a file. The command's options for text apply if the file is a text table."""
    import hama_dask as hd

    matrix = hd.read(path, **{**(text_options() if format_of(path) == "csv" else {}), **options})
    return matrix.without_labels() if drops_labels() else matrix


def format_of(path: str) -> str | None:
    """The format that a path's suffix stands for."""
    from ..io import formats
    from ..io.file import locate

    return formats.format_of(locate(path).suffix)


def read_vectors(path: str, matrix: Any, axis: int, key: str | None = None) -> Any:
    """The vector or columns in a file, for an axis of the matrix and in its labels' order."""
    import hama_dask as hd

    from ..matrix.matching import in_order_of

    shape, size = matrix.shape, matrix.shape[axis]
    try:
        found = read_matrix(path, key=key)
    except hd.FormatError:
        if key or format_of(path) != "csv" or "header" in text_options():
            raise
        # A first line such as 0 may be a header, and the matrix's size tells whether it is.
        found = read_matrix(path, header=False)
        found = read_matrix(path, header=True) if found.shape[0] == size + 1 else found
    found = found.T if found.shape == (1, size) and size > 1 else found
    if found.shape[0] != size:
        raise hd.ShapeError(
            f"{path} is {found.shape[0]:,} × {found.shape[1]:,}, but the "
            f"{shape[0]:,} × {shape[1]:,} matrix needs {size:,} rows"
        )
    found = in_order_of(matrix.axes[axis], found, 0, f"the matrix and {path}")
    columns = found.to_dense().persist().to_dask()
    return columns[:, 0] if found.shape[1] == 1 else columns


def partitioned(path: str, matrix: Any, parts: int | None, scheme: str) -> Any:
    import hama_dask as hd

    op = hd.partition(matrix, parts, scheme)
    rows, columns = op.shape
    layout = f"{op.parts} parts ({op.scheme}), {op.cost.volume:,} words a product"
    click.echo(
        f"{path}: {rows:,} × {columns:,} {op.dtype}, {op.nnz:,} entries in "
        + (layout if op.parts > 1 else "1 part")
    )
    return op
