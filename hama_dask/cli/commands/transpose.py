import click

from .. import operands, options, results


@click.command()
@click.argument("matrix")
@results.out
@options.overwrite
@options.text_tables
@options.on_dask
def transpose(matrix: str, out: str, overwrite: bool) -> None:
    """Write the transpose of MATRIX."""

    results.save(lambda: operands.read_matrix(matrix).T, out, overwrite)
