"""Spectra by LAPACK, where a dense square of the matrix's shorter side costs less than Lanczos.

Results have the form of those of ``solvers.eigen.spectral``. Costs are rough nanoseconds.
"""

from typing import Any

import dask
import dask.array as da
import numpy as np
import scipy.linalg

from ..blocks.budget import budget
from ..kernels.blocks import densify
from ..matrix import Matrix
from ..solvers.stopping import Reason
from .operands import Linear

Array = np.ndarray
# What a product costs beside its entries, and what a Lanczos step adds to its products.
PRODUCT_COST, STEP_COST = 1e5, 2e5


def lapack_cost(n: int) -> float:
    return n**3 / 5


def products_worth_trying(n: int, entries: int, itemsize: int) -> float:
    """How many products Lanczos may take, before ``eigenpairs`` would have been cheaper."""
    if 4 * n * n * itemsize > budget():
        return np.inf
    return max(1000, lapack_cost(n) / (PRODUCT_COST + entries))


def eigenpairs(matrix: Linear, k: int, which: str, dtype: np.dtype) -> dict[str, Any]:
    """Of a Hermitian matrix, which is gathered here."""
    n, wide = matrix.shape[0], np.result_type(dtype, np.float64)
    whole = densify(dask.compute(matrix if isinstance(matrix, Matrix) else matrix @ np.eye(n))[0])
    ranks = {"LM": None, "LA": (n - k, n - 1), "SA": (0, k - 1)}[which]
    values, vectors = ranked_eigh(np.asarray(whole, wide), ranks)
    kept = np.sort(np.argsort(abs(values))[-k:])
    vectors = as_dask(signed(vectors[:, kept]), dtype)
    return {"reason": Reason.CONVERGED, "values": values[kept], "vectors": vectors}


def ranked_eigh(square: Array, ranks: tuple[int, int] | None) -> tuple[Array, Array]:
    """The eigenpairs from the first rank to the last, or all."""
    values, vectors = scipy.linalg.eigh(square, subset_by_index=ranks)
    if ranks is None or len(values) > ranks[1] - ranks[0]:
        return values, vectors
    # LAPACK may find too few where the ranks cut through a cluster.
    values, vectors = scipy.linalg.eigh(square)
    return values[ranks[0] : ranks[1] + 1], vectors[:, ranks[0] : ranks[1] + 1]


def signed(vectors: Array) -> Array:
    """With the largest entry of each column positive."""
    return vectors * np.where(vectors.real.max(axis=0) >= -vectors.real.min(axis=0), 1, -1)


def as_dask(array: Array, dtype: np.dtype) -> da.Array:
    return da.from_array(array.astype(dtype), name=False)
