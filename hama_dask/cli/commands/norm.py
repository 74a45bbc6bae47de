import click

from .. import operands, options


@click.command()
@click.argument("matrix")
@click.option(
    "--ord",
    "kind",
    type=click.Choice(["fro", "1", "inf", "max", "2"]),
    default="fro",
    show_default=True,
    help="1 is the largest absolute column sum, and inf the largest absolute row sum.",
)
@options.key
@options.text_tables
@options.on_dask
def norm(matrix: str, key: str | None, kind: str) -> None:
    """Print a norm of MATRIX."""
    import hama_dask as hd

    from ...blocks.running import evaluate

    order = kind if kind in ("fro", "max") else float(kind)
    A = operands.read_matrix(matrix, key=key)
    click.echo(hd.norm(A, order).compute(scheduler=evaluate))
