from typing import Any

import click

from .. import decompositions, operands, options


@click.command()
@decompositions.common_options
@click.option("--out", "-o", metavar="PATH", help="Where to write the left vectors U: rows × k.")
@click.option("--values", metavar="PATH", help="Where to write the singular values.")
@click.option("--vt", metavar="PATH", help="Where to write the right vectors Vt: k × columns.")
@options.on_dask
def svds(
    matrix: str,
    key: str | None,
    out: str | None,
    out_key: str | None,
    values: str | None,
    vt: str | None,
    overwrite: bool,
    **settings: Any,
) -> None:
    """Print the largest singular values of MATRIX, and write their vectors."""
    import hama_dask as hd

    decompositions.check_outputs(out, out_key, [values, vt], overwrite)
    A = operands.read_matrix(matrix, key=key)
    left, found, right = hd.svds(A, **settings)
    click.echo("\n".join(map(str, found.compute())))
    decompositions.save(left, A, 0, out, overwrite, out_key)
    decompositions.save(found, A, None, values, overwrite)
    decompositions.save(right, A, 1, vt, overwrite)
