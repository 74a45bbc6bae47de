import click

from .. import options, results


@click.command()
@click.argument("rows", type=click.IntRange(0))
@click.argument("columns", type=click.IntRange(0))
@results.out
@click.option("--density", type=float, help="Make it sparse, with this share of entries present.")
@click.option("--seed", type=int, help="One seed gives one matrix, on any cluster.")
@click.option("--dtype", type=click.Choice(["float64", "float32"]), default="float64")
@options.overwrite
@options.on_dask
def random(
    rows: int,
    columns: int,
    out: str,
    density: float | None,
    seed: int | None,
    dtype: str,
    overwrite: bool,
) -> None:
    """Write a ROWS × COLUMNS matrix of uniform random values between 0 and 1."""
    import hama_dask as hd

    results.save(lambda: hd.random((rows, columns), density, seed, dtype=dtype), out, overwrite)
