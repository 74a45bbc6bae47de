"""Making matrices, and their algebra."""

from benchmarks.sweep.case import Sides, case
from benchmarks.sweep.inputs import DENSE, SPARSE


@case("A + B", SPARSE + DENSE)
def plus(x):
    A, B, a, b = x.A, x.other.A, x.a, x.other.a
    if x.kind in SPARSE:
        return Sides(lambda: A + B, {"SciPy": lambda: a + b})
    p, q = x.lazy, x.other.lazy
    return Sides(lambda: A + B, {"NumPy": lambda: a + b, "dask.array": lambda: p + q})
