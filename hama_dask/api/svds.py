"""The largest singular values and their vectors."""

from typing import Any

import dask.array as da

from ..solvers.eigen import singular
from . import gram
from .operands import Callback
from .spectral import SpectralCall


def svds(
    A: Any,
    k: int = 6,
    rtol: float | None = None,
    maxiter: int | None = None,
    seed: int = 0,
    callback: Callback | None = None,
) -> tuple[da.Array, da.Array, da.Array]:
    """The k largest singular values, descending, and their vectors: A ≈ (U * s) @ Vt.

    Each triplet's residual is at most max(rtol, 1e-10)·‖A‖. k may be as large as the shorter
    side. The other arguments are those of :func:`eigsh`.

    Examples
    --------
    >>> import hama_dask as hd
    >>> U, s, Vt = hd.svds([[3, 0], [0, -4], [0, 0]], k=2)
    >>> s.compute().round(8)
    array([4., 3.])
    """
    job = SpectralCall("svds", A, k, rtol, maxiter, seed)
    found = gram.attempt(job, gram.singular_triplets)
    found = found or job.run(singular.singular_triplets, "LA", callback)
    vt = found["v"].T.conj() if job.dtype.kind == "c" else found["v"].T
    u, vt = job.with_labels(found["u"]), job.with_labels(vt, 1)
    return job.checked(found, (u, job.real_array(found["values"]), vt))
