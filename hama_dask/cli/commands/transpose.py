import click

from .. import options, results


@click.command()
@click.argument("matrix")
@results.out
@options.overwrite
@options.on_dask
def transpose(matrix: str, out: str, overwrite: bool) -> None:
    """Write the transpose of MATRIX."""
    import hama_dask as hd

    results.save(lambda: hd.read(matrix).T, out, overwrite)
