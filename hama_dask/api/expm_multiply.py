"""The exponential of a matrix, applied to vectors."""

import math
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from ..bsp import resident
from ..errors import ConvergenceError, InputError
from ..matrix.inputs import labels_along
from ..matrix.labels import UNLABELLED
from ..matrix.matching import with_one_order
from ..matrix.remembered import labelled
from ..solvers.exponential import exponential
from ..solvers.stopping import Reason
from .operands import Callback, linear_operand, spare_bytes
from .right_hand_side import RightHandSide

# The vectors of the basis. A longer one covers more time with each product, but costs more to read.
_LEAST, _USUAL, _STREAMED = 10, 31, 61
# The default tolerance, and that for a result in single precision.
_RTOL, _SINGLE_RTOL = 1e-14, 1e-7
# The default limit: this many products for each row, but at least the second number.
_PRODUCTS_A_ROW, _LEAST_PRODUCTS = 10, 100_000
_ADVICE = {
    Reason.LIMIT: "it reached the limit on products, whose number grows with ‖tA‖. Raise maxiter; "
    "or, for so stiff a problem, take implicit time steps with hd.Solver",
    Reason.STAGNATION: "‖tA‖ is so large that rounding would swamp the result. If A has penalty "
    "rows, eliminate their unknowns; or else take implicit time steps with hd.Solver",
    Reason.SENSITIVE: "the result is lost among rounding errors, because it has decayed faster "
    "than they do, or ‖tA‖ is huge. If so small a result may count as zero, pass an atol such as "
    "1e-12·max|b|",
    Reason.NAN: "the result overflows. Check the signs of A and t",
}


def expm_multiply(
    A: Any,
    b: Any,
    t: Any = 1,
    *,
    rtol: float | None = None,
    atol: float = 0,
    maxiter: int | None = None,
    callback: Callback | None = None,
) -> da.Array:
    """exp(tA)·b, which solves y′ = Ay from y(0) = b. The exponential itself is never formed.

    Parameters
    ----------
    A : PartitionedOperator, Matrix, or whatever :func:`asmatrix` takes
    b : array_like
        One vector, or several as columns.
    t : number or sequence of numbers
        Real or complex, in any order. Several times of one sign cost little more than the longest.
    rtol : float, optional
        The estimated error, over the size of the result. By default 1e-14, or 1e-7 for a result in
        single precision. Rounding adds about 1e-16·‖tA‖.
    atol : float
        An error that is acceptable in any entry, however far the result has decayed.
    maxiter : int, optional
        About the most products; by default 10n, but at least 100,000, for each column of b.
    callback : callable, optional
        Called after each product as ``callback(product, share of the time that is left)``.

    Returns
    -------
    dask.array.Array
        Of b's shape. For a sequence of times, a new first axis runs over them.

    Raises
    ------
    ConvergenceError
        If the result overflows, if rounding would swamp it, or at ``maxiter``. Its ``result`` has
        zeros for times not reached.

    Examples
    --------
    >>> import hama_dask as hd
    >>> hd.expm_multiply([[0, -1], [1, 0]], [1, 0], t=[0.5, 1]).compute().round(4)    # cos t, sin t
    array([[0.8776, 0.4794],
           [0.5403, 0.8415]])
    """
    matrix = with_one_order(linear_operand(A, True))
    rhs, times = RightHandSide(matrix, b, "b", None), _times(t)
    if times.dtype.kind == "c":
        rhs.dtype = np.result_type(rhs.dtype, np.complex64)
    default = _SINGLE_RTOL if np.finfo(rhs.dtype).bits == 32 else _RTOL
    n, shape = matrix.shape[0], rhs.vectors["b"].shape
    most = rhs.count * max(_PRODUCTS_A_ROW * n, _LEAST_PRODUCTS) if maxiter is None else maxiter
    stopping = rhs.stopping(default if rtol is None else rtol, atol, most, 0)
    if not n or not times.size:
        return da.zeros((*times.shape, *shape), dtype=rhs.dtype)
    results = times.size * rhs.count
    operator = rhs.lay_out("the exponential", True, results + _LEAST, stopping)
    vector_bytes = n * np.result_type(rhs.dtype, np.float64).itemsize
    fitting = math.floor((spare_bytes(operator) - rhs.nbytes(results)) / vector_bytes)
    size = max(_LEAST, min(_STREAMED if operator.streamed else _USUAL, fitting))
    program = partial(exponential, times.ravel(), size, stopping)
    found = resident.run(operator, program, {"b": (rhs.vectors["b"], "u", rhs.dtype)}, callback)
    y = found["y"].reshape(n, times.size, rhs.count).transpose(1, 0, 2)
    y = y[slice(None) if times.ndim else 0, :, slice(None) if len(shape) == 2 else 0]
    if found["reason"] is not Reason.CONVERGED:
        products = len(found["history"])
        raise ConvergenceError(
            f"expm_multiply stopped after {products:,} products: {_ADVICE[found['reason']]}.", y
        )
    return labelled(y, *[UNLABELLED] * times.ndim, labels_along(matrix, 0).read())


def _times(t: Any) -> np.ndarray:
    times = np.asarray(t)
    if times.ndim > 1 or times.dtype.kind not in "iufc" or not np.isfinite(times).all():
        raise InputError(f"t must be a finite number, or a sequence of them, not {t!r}")
    return times.astype(np.result_type(times.dtype, np.float64))
