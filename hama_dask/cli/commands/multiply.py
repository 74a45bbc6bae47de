from typing import Any

import click

from .. import operands, options, results


@click.command()
@click.argument("a")
@click.argument("b")
@results.out
@click.option("--transpose-a", is_flag=True, help="Use the transpose of A.")
@click.option("--transpose-b", is_flag=True, help="Use the transpose of B.")
@click.option(
    "--method",
    type=click.Choice(["auto", "blocks", "rows"]),
    default="auto",
    help="For dense matrices: in square tiles, or a block row at a time.",
)
@click.option("--top-k", type=int, help="Keep this many of each row's largest values.")
@click.option("--threshold", type=float, help="Keep only values greater than this.")
@click.option("--mask", metavar="PATH", help="Keep only the positions that this matrix stores.")
@options.overwrite
@options.key
@options.text_tables
@options.on_dask
def multiply(
    a: str,
    b: str,
    key: str | None,
    out: str,
    transpose_a: bool,
    transpose_b: bool,
    mask: str | None,
    overwrite: bool,
    **choices: Any,
) -> None:
    """Multiply matrix A by matrix B."""
    import hama_dask as hd

    def product() -> hd.Matrix:
        left = operands.read_matrix(a, key=key)
        # Given the same matrix twice, a Gram product works out only one triangle.
        right = left if b == a else operands.read_matrix(b, key=key)
        return hd.matmul(
            left.T if transpose_a else left,
            right.T if transpose_b else right,
            mask=None if mask is None else operands.read_matrix(mask),
            **choices,
        )

    results.save(product, out, overwrite)
