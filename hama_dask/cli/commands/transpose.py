import click

from .. import operands, options, results


@click.command()
@click.argument("matrix")
@results.out
@options.overwrite
@options.key
@options.text_tables
@options.on_dask
def transpose(matrix: str, key: str | None, out: str, overwrite: bool) -> None:
    """Write the transpose of MATRIX."""

    results.save(lambda: operands.read_matrix(matrix, key=key).T, out, overwrite)
