from typing import Any

import click

from .. import operands, options, results


@click.command()
@click.argument("matrix")
@click.argument("vector", required=False)
@click.option("--transpose", is_flag=True, help="Multiply by the transpose of MATRIX.")
@results.out
@options.layout
@options.overwrite
@options.key
@options.text_tables
@options.on_dask
def spmv(
    matrix: str,
    key: str | None,
    vector: str | None,
    transpose: bool,
    out: str,
    parts: int | None,
    scheme: str,
    overwrite: bool,
) -> None:
    """Multiply MATRIX by VECTOR, by default all ones."""
    import numpy as np

    def product() -> Any:
        A = operands.read_matrix(matrix, key=key)
        axis = 0 if transpose else 1
        x = None if vector is None else operands.read_vectors(vector, A, axis)
        op = operands.partitioned(matrix, A, parts, scheme)
        if x is None:
            click.echo("No VECTOR, so x is all ones.")
            x = np.ones(A.shape[axis], np.result_type(A.dtype, np.int8))
        product = (op.T if transpose else op) @ x
        return results.AlongAxis(product, A, "column_labels" if transpose else "row_labels")

    results.save(product, out, overwrite)
