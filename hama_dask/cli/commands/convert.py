from typing import Any

import click

from .. import operands, options, results


@click.command()
@click.argument("source")
@click.argument("target", required=False)
@click.option("--out", "-o", metavar="PATH", help="TARGET, as the other commands take it.")
@options.key
@click.option(
    "--out-key", metavar="KEY", help="Add it to the AnnData TARGET, as layers/NAME or so."
)
@click.option("--format", "format_", metavar="NAME", help="SOURCE's format, if not its suffix.")
@click.option("--shape", nargs=2, type=int, metavar="ROWS COLUMNS", help="For triples.")
@click.option("--ids", type=click.Choice(["names"]), help="For triples: integers are labels too.")
@options.text_tables
@click.option("--dense/--sparse", default=None, help="Store it this way, whatever SOURCE is.")
@options.overwrite
@options.on_dask
def convert(
    source: str,
    target: str | None,
    out: str | None,
    key: str | None,
    out_key: str | None,
    format_: str | None,
    shape: tuple[int, int] | None,
    ids: str | None,
    dense: bool | None,
    overwrite: bool,
) -> None:
    """Copy a matrix to another format, within the memory budget.

    SOURCE is .zarr, .mtx, .npy, .npz, .h5ad, .h5, .parquet, .csv, .mat, .hb or a 10x folder. TARGET
    is .zarr, .h5ad, .mtx, .npz, .npy, .parquet or .csv. Either may be a URL, and text may be
    compressed.
    """
    if (target is None) == (out is None):
        raise click.UsageError("give one TARGET")

    def converted() -> Any:
        given = {"key": key, "format": format_, "shape": shape, "ids": ids}
        matrix = operands.read_matrix(source, **given, **options.text_options())
        if dense is None:
            return matrix
        return matrix.to_dense() if dense else matrix.to_sparse()

    results.save(converted, out if target is None else target, overwrite, out_key)
