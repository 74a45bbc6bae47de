"""A few eigenvalues, and the Lanczos run that ``svds`` and ``pca`` share with them."""

from dataclasses import replace
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from ..bsp import resident
from ..errors import ConvergenceError, InputError
from ..solvers.eigen import spectral
from ..solvers.eigen.lanczos import Wanted
from ..solvers.stopping import Reason
from . import arguments, direct
from .operands import Callback, composed, linear_operand, operand, require_room, spare_bytes
from .result import ADVICE

_ADVICE = ADVICE | {
    Reason.LIMIT: "it reached the iteration limit, before it met the tolerance or before it could "
    "rule out repeated values. Raise maxiter, or loosen rtol. The smallest eigenvalues of an "
    "ill-conditioned matrix may need a factorisation instead, as in SciPy's eigsh with sigma=0",
}


def eigsh(
    A: Any,
    k: int = 6,
    which: str = "LM",
    rtol: float | None = None,
    maxiter: int | None = None,
    seed: int = 0,
    callback: Callback | None = None,
) -> tuple[da.Array, da.Array]:
    """k eigenvalues and eigenvectors of a symmetric or Hermitian matrix, repeated ones included.

    Parameters
    ----------
    A : PartitionedMatrix, Matrix, or whatever :func:`asmatrix` takes
    k : int
        From 1 to n.
    which : {"LM", "LA", "SA"}
        The largest in magnitude, the largest, or the smallest.
    rtol : float, optional
        Each pair meets ‖Av - λv‖ ≤ max(rtol·|λ|, 1e-12·‖A‖). By default 1e-10, or 1e-6 for a
        matrix in single precision.
    maxiter : int, optional
        The most Lanczos steps; by default 10n, but at least 10,000. Where convergence is slow, a
        step takes up to 255 products.
    seed : int
        Seeds the start vectors.
    callback : callable, optional
        Called as ``callback(step, residual)``.

    Returns
    -------
    w : dask.array.Array
        The eigenvalues, ascending.
    V : dask.array.Array
        Their eigenvectors, as orthonormal columns.

    Raises
    ------
    ConvergenceError
        Its ``result`` holds the last ``(w, V)``.

    Examples
    --------
    >>> import hama_dask as hd
    >>> w, V = hd.eigsh([[4, 3, 2, 1], [3, 4, 3, 2], [2, 3, 4, 3], [1, 2, 3, 4]], k=2)
    >>> w.compute().round(6)
    array([ 3.414214, 11.09902 ])
    """
    if which == "SM":
        raise InputError(
            'which="SM" needs a factorisation, as in SciPy\'s eigsh with sigma=0; for a positive '
            'semidefinite matrix, which="SA" gives the same eigenvalues'
        )
    arguments.one_of(which, ("LM", "LA", "SA"), "which")
    job = SpectralCall("eigsh", A, k, rtol, maxiter, seed)
    found = job.run(spectral.eigenpairs, which, callback)
    if found["reason"] is Reason.STALL:
        found = direct.eigenpairs(job.matrix, job.k, which, job.dtype)
    return job.checked(found, (job.small(found["values"]), found["vectors"]))


class SpectralCall:
    """Arguments that are checked before any work is done."""

    def __init__(
        self, name: str, A: Any, k: int, rtol: float | None, maxiter: int | None, seed: int
    ) -> None:
        self.name, self.gram = name, name != "eigsh"
        self.matrix = matrix = (operand if name == "pca" else linear_operand)(
            A, not self.gram, "; hd.svds takes any shape"
        )
        self.k, self.n = arguments.whole(k, "k", 1), min(matrix.shape)
        if self.k > self.n:
            raise InputError(f"k is {k}, but a matrix of shape {matrix.shape} has only {self.n}")
        self.dtype = matrix.dtype if matrix.dtype.kind in "fc" else np.dtype(np.float64)
        default = 1e-6 if np.finfo(self.dtype).bits == 32 else 1e-10
        self.rtol = arguments.non_negative(default if rtol is None else rtol, "rtol")
        most = max(10 * self.n, 10_000) if maxiter is None else maxiter
        self.maxiter = arguments.whole(most, "maxiter", 0)
        self.seed = arguments.whole(seed, "seed", 0) % (1 << 30)

    def run(self, method: Any, which: str, callback: Callback | None, *more: Any) -> dict[str, Any]:
        k, n = self.k, self.n
        itemsize, what = np.result_type(self.dtype, np.float64).itemsize, f"{self.name} with k={k}"
        # Beside the basis: the results, work vectors, and column statistics.
        other = ((k + 4) * n + (self.gram and (k + 3) * max(self.matrix.shape) + 10 * n)) * itemsize
        least = 2 * k + 4
        require_room(other + least * n * itemsize, what)
        operator = composed(self.matrix, not self.gram, self.maxiter)
        require_room(other + least * n * itemsize, what, operator)

        # A product's cost, in vectors read. Where that is high, a long basis beats a filter.
        cost = (1 + self.gram) * operator.entries / n
        costly = cost > 2 * k + 60 or operator.streamed
        capacity = min(3 * k + 60 if costly else 2 * k + 24, n + 1)
        capacity = max(least, min(capacity, int((spare_bytes(operator) - other) / n / itemsize)))
        wanted = Wanted(k, which, self.rtol, self.maxiter, capacity, 41 if costly else 5, self.seed)
        if not self.gram:
            most = direct.products_worth_trying(n, operator.entries, itemsize)
            wanted = replace(wanted, most_products=most)
        return resident.run(operator, partial(method, wanted, self.dtype, *more), {}, callback)

    def small(self, values: np.ndarray) -> da.Array:
        return da.from_array(values.astype(np.finfo(self.dtype).dtype), name=False)

    def checked(self, found: dict[str, Any], result: Any) -> Any:
        if found["reason"] is not Reason.CONVERGED:
            raise ConvergenceError(
                f"{self.name} stopped with residual {found['residual']:.3g} against a tolerance of "
                f"{found['tolerance']:.3g}: {_ADVICE[found['reason']]}.",
                result,
            )
        return result
