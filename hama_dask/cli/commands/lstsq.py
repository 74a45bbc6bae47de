import time
from typing import Any

import click

from .. import operands, options, results


@click.command()
@click.argument("matrix")
@click.option("--rhs", metavar="PATH", required=True, help="The right-hand side b.")
@results.solution
@click.option("--damp", type=float, default=0.0, help="Add damp²‖x‖² to what is minimised.")
@options.stopping
@options.layout
@options.overwrite
@options.key
@options.rhs_key
@options.text_tables
@options.on_dask
def lstsq(
    matrix: str,
    key: str | None,
    rhs_key: str | None,
    rhs: str,
    out: str | None,
    parts: int | None,
    scheme: str,
    overwrite: bool,
    **settings: Any,
) -> None:
    """Minimise ‖b - MATRIX · x‖, for a matrix of any shape."""
    import hama_dask as hd

    def solution() -> Any:
        start, A = time.perf_counter(), operands.read_matrix(matrix, key=key)
        b = operands.read_vectors(rhs, A, 0, rhs_key)
        # A partitioned matrix is never factored, so lay it out only if asked.
        asked = parts is not None or scheme != "auto"
        operand = operands.partitioned(matrix, A, parts, scheme) if asked else A
        result = hd.lstsq(operand, b, **settings)
        results.report(result, time.perf_counter() - start)
        return results.AlongAxis(result.x, A, "column_labels")

    results.save(solution, out, overwrite)
