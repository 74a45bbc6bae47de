from typing import Any

import click

from .. import decompositions, operands, options


@click.command()
@decompositions.common_options
@click.option(
    "--which",
    type=click.Choice(["LM", "LA", "SA", "SM"], case_sensitive=False),
    default="LM",
    show_default=True,
    help="The largest in magnitude, the largest, the smallest, or the smallest in magnitude.",
)
@click.option("--mass", metavar="PATH", help="The matrix M of MATRIX·x = λMx.")
@click.option("--sigma", type=float, help="Find the values nearest to this.")
@click.option(
    "--mode",
    type=click.Choice(["normal", "buckling"]),
    default="normal",
    help="With buckling, --mass is a geometric stiffness, which may be indefinite.",
)
@options.near_nullspace
@click.option("--out", "-o", metavar="PATH", help="Where to write the vectors: rows × k.")
@click.option("--values", metavar="PATH", help="Where to write the eigenvalues.")
@options.on_dask
def eigsh(
    matrix: str,
    key: str | None,
    mass: str | None,
    near_nullspace: str | None,
    out: str | None,
    out_key: str | None,
    values: str | None,
    overwrite: bool,
    **settings: Any,
) -> None:
    """Print eigenvalues of a symmetric MATRIX, and write their vectors.

    For the lowest modes of a structure, use --mass and --which SA.
    """
    import hama_dask as hd

    decompositions.check_outputs(out, out_key, [values], overwrite)
    A = operands.read_matrix(matrix, key=key)
    if mass is not None:
        settings["M"] = operands.read_matrix(mass)
    if near_nullspace is not None:
        settings["near_nullspace"] = operands.read_vectors(near_nullspace, A, 1)
    found, vectors = hd.eigsh(A, **settings)
    click.echo("\n".join(map(str, found.compute())))
    decompositions.save(vectors, A, 0, out, overwrite, out_key)
    decompositions.save(found, A, None, values, overwrite)
