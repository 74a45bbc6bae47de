"""Principal components."""

from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np

from ..errors import InputError, ShapeError
from ..solvers import spectral
from . import gram
from .operands import Callback
from .spectral import SpectralCall


@dataclass(frozen=True)
class PrincipalComponents:
    """(A - mean) / scale ≈ scores @ components. The names are scikit-learn's, less the final _."""

    #: Of shape (rows, k): each row's coordinates.
    scores: da.Array
    #: Of shape (k, columns), with orthonormal rows. The largest entry of each is positive.
    components: da.Array
    #: The variance of each score, over rows - 1; descending.
    explained_variance: da.Array
    explained_variance_ratio: da.Array
    singular_values: da.Array
    mean: da.Array
    scale: da.Array

    def __repr__(self) -> str:
        shapes = (f"{name} {array.shape}" for name, array in vars(self).items())
        return f"PrincipalComponents({', '.join(shapes)})"


def pca(
    A: Any,
    k: int,
    scale: bool = False,
    rtol: float | None = None,
    maxiter: int | None = None,
    seed: int = 0,
    callback: Callback | None = None,
) -> PrincipalComponents:
    """The first k principal components of a real matrix whose rows are the observations.

    Columns are centred inside each product, so a sparse matrix stays sparse. With ``scale`` they
    are also divided by their standard deviations, as by scikit-learn's ``StandardScaler``. The
    other arguments are those of :func:`svds`.

    Examples
    --------
    >>> import hama_dask as hd
    >>> p = hd.pca([[1, 1], [2, 2], [3, 3]], k=1)
    >>> p.explained_variance.compute().round(8), p.components.compute().round(4)
    (array([2.]), array([[0.7071, 0.7071]]))
    """
    job = SpectralCall("pca", A, k, rtol, maxiter, seed)
    rows = job.matrix.shape[0]
    if job.dtype.kind == "c":
        raise InputError("pca needs real values; centre a complex matrix yourself, and use svds")
    if rows < 2:
        raise ShapeError(
            f"pca needs at least two rows, but the matrix has shape {job.matrix.shape}"
        )
    if not isinstance(scale, bool | np.bool_):
        raise InputError(f"scale must be True or False, not {scale!r}")
    found = gram.attempt(job, gram.principal_components, bool(scale))
    found = found or job.run(spectral.principal_components, "LA", callback, bool(scale))
    with np.errstate(over="ignore"):
        variance = job.small(found["values"] ** 2 / (rows - 1))
    result = PrincipalComponents(
        found["scores"],
        found["components"].T,
        variance,
        job.small(found["ratios"]),
        job.small(found["values"]),
        found["mean"],
        found["scale"],
    )
    return job.checked(found, result)
