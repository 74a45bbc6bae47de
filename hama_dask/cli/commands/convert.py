"""``hama-dask convert``."""

import click

from .. import options


@click.command()
@click.argument("source")
@click.argument("target")
@click.option("--key", help="Which matrix of SOURCE, such as layers/counts.")
@click.option("--format", "format_", metavar="NAME", help="SOURCE's format, if not its suffix.")
@click.option("--shape", nargs=2, type=int, metavar="ROWS COLUMNS", help="For Parquet triples.")
@click.option("--header/--no-header", default=None, help="Whether a CSV file names its columns.")
@click.option("--dense/--sparse", default=None, help="Store it this way, whatever SOURCE is.")
@options.overwrite
@options.on_dask
def convert(
    source: str,
    target: str,
    key: str | None,
    format_: str | None,
    shape: tuple[int, int] | None,
    header: bool | None,
    dense: bool | None,
    overwrite: bool,
) -> None:
    """Copy a matrix to another format, within the memory budget.

    SOURCE is .zarr, .mtx, .npy, .npz, .h5ad, .h5, .parquet or .csv. TARGET is .zarr, .mtx, .npz
    or .npy. Either may be a URL, and text may be compressed.
    """
    from ...api.files import StoredMatrix, check_output, read, write
    from ...io.stored import Stored

    check_output(target, overwrite)
    matrix = read(source, key, format_, shape=shape, header=header)
    if dense is not None:
        changed = matrix.to_dense() if dense else matrix.to_sparse()
        matrix = StoredMatrix(Stored(changed.blocks, matrix.labels))
    write(matrix, target, overwrite)
