import time
from typing import Any

import click

from .. import operands, options, results


@click.command()
@click.argument("matrix")
@click.option("--rhs", metavar="PATH", help="The right-hand side b; by default A·1.")
@results.solution
@click.option(
    "--method",
    default="auto",
    show_default=True,
    metavar="NAME",
    help="cg, minres, bicgstab, gmres, jacobi or direct.",
)
@click.option(
    "--preconditioner",
    default="auto",
    show_default=True,
    metavar="NAME",
    help="amg (multigrid), jacobi, ilu, chebyshev or none.",
)
@click.option(
    "--nullspace",
    metavar="PATH",
    help="Columns that a singular MATRIX takes to zero, or the word constant.",
)
@options.near_nullspace
@options.stopping
@options.layout
@options.overwrite
@options.key
@options.rhs_key
@options.text_tables
@options.on_dask
def solve(
    matrix: str,
    key: str | None,
    rhs_key: str | None,
    rhs: str | None,
    out: str | None,
    parts: int | None,
    scheme: str,
    overwrite: bool,
    **settings: Any,
) -> None:
    """Solve MATRIX · x = b.

    It ends when ‖b - Ax‖ ≤ max(rtol·‖b‖, atol) and, unless you loosen those, the error is within
    1e-5 of max|x|. By default rtol is 1e-8. It writes nothing if that is not reached.
    """
    import numpy as np

    import hama_dask as hd

    if rhs is None and settings["nullspace"] is not None:
        raise click.UsageError("--nullspace needs --rhs")

    def solution() -> Any:
        start, A = time.perf_counter(), operands.read_matrix(matrix, key=key)
        if A.shape[0] != A.shape[1]:
            raise hd.ShapeError(
                f"{matrix} is {A.shape[0]:,} × {A.shape[1]:,}; solve needs a square matrix, "
                "and lstsq takes any"
            )
        b = None if rhs is None else operands.read_vectors(rhs, A, 0, rhs_key)
        for name in "nullspace", "near_nullspace":
            if settings[name] not in (None, "constant"):
                settings[name] = operands.read_vectors(settings[name], A, 1)
        op = operands.partitioned(matrix, A, parts, scheme)
        if b is None:
            click.echo("No --rhs, so b = A·1: the exact solution is all ones.")
            b = op @ np.ones(A.shape[1], A.dtype if A.dtype.kind in "fc" else float)
        result = hd.solve(op, b, **settings)
        results.report(result, time.perf_counter() - start)
        return results.AlongAxis(result.x, A, "column_labels")

    results.save(solution, out, overwrite)
