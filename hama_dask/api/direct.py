"""What the routes of ``svds`` and ``pca`` through LAPACK share. Costs are rough nanoseconds."""

import dask.array as da
import numpy as np
import scipy.linalg

Array = np.ndarray
# What a product costs beside its entries, and what a Lanczos step adds to its products.
PRODUCT_COST, STEP_COST = 1e5, 2e5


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
