import time
from typing import Any

import click

from .. import operands, options


@click.command()
@click.argument("matrix")
@click.option("--rhs", metavar="PATH", help="The right-hand side b; by default A·1.")
@click.option("--out", "-o", metavar="PATH", help="Where to write x; the suffix gives the format.")
@click.option(
    "--method",
    default="auto",
    show_default=True,
    metavar="NAME",
    help="cg, minres, bicgstab, gmres or jacobi.",
)
@click.option(
    "--preconditioner",
    default="auto",
    show_default=True,
    metavar="NAME",
    help="jacobi, ilu, chebyshev or none.",
)
@click.option("--rtol", type=float, help="By default 1e-8, or 1e-4 in single precision.")
@click.option("--atol", type=float, default=0.0, help="By default 0.")
@click.option("--maxiter", type=click.IntRange(0), help="By default 10n.")
@click.option("--checkpoint", metavar="URL", help="A folder to save progress in, and resume from.")
@options.layout
@options.overwrite
@options.on_dask
def solve(
    matrix: str,
    rhs: str | None,
    out: str | None,
    preconditioner: str,
    parts: int | None,
    scheme: str,
    overwrite: bool,
    **settings: Any,
) -> None:
    """Solve MATRIX · x = b.

    It ends when ‖b - Ax‖ ≤ max(rtol·‖b‖, atol), and writes nothing if that is not reached.
    """
    import numpy as np

    import hama_dask as hd

    from ...api.files import check_output

    if out is not None:
        check_output(out, overwrite)
    start, A = time.perf_counter(), hd.read(matrix)
    if A.shape[0] != A.shape[1]:
        raise hd.ShapeError(
            f"{matrix} is {A.shape[0]:,} × {A.shape[1]:,}; solve needs a square matrix"
        )
    b = None if rhs is None else operands.read_vectors(rhs, A.shape[0], A.shape)
    op = operands.partitioned(matrix, A, parts, scheme)
    if b is None:
        click.echo("No --rhs, so b = A·1: the exact solution is all ones.")
        b = op @ np.ones(A.shape[1], A.dtype if A.dtype.kind in "fc" else float)
    chosen = None if preconditioner.lower() == "none" else preconditioner
    result = hd.solve(op, b, preconditioner=chosen, **settings)
    click.echo(
        f"Converged in {result.iterations:,} iterations of {result.method} "
        f"(preconditioner: {result.preconditioner or 'none'}): "
        f"‖b - Ax‖ = {result.residual:.3g}, {time.perf_counter() - start:.2f} s in all"
    )
    if out is not None:
        hd.write(result.x, out, overwrite=overwrite)
        click.echo(f"Wrote {out}")
