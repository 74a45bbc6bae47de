"""Spectra by LAPACK, where a dense square of the matrix's shorter side costs less than Lanczos.

Results have the form of those of ``solvers.spectral``. Costs are rough nanoseconds.
"""

from typing import Any

import dask.array as da
import numpy as np
import scipy.linalg
from dask.task_spec import Task

from ..algebra.rechunk import row_blocks
from ..algebra.transpose import transpose
from ..blocks.budget import budget
from ..blocks.graphs import Stages, constant
from ..blocks.grid import Blocks, spans, tiled
from ..blocks.running import run
from ..blocks.sizes import task_room
from ..kernels.blocks import densify
from ..kernels.moments import Moments, beyond_rounding, deviation, project
from ..matrix import Matrix
from ..solvers.stopping import Reason
from .operands import Operand

Array = np.ndarray
# What a product costs beside its entries, and what a Lanczos step adds to its products.
_PRODUCT, _STEP = 1e5, 2e5
# Sums of squares below this may have lost digits to underflow.
_TINY = 1e-200


def _lapack_cost(n: int) -> float:
    return n**3 / 5


def products_worth_trying(n: int, entries: int, itemsize: int) -> float:
    """How many products Lanczos may take, before ``eigenpairs`` would have been cheaper."""
    if 4 * n * n * itemsize > budget():
        return np.inf
    return max(1000, _lapack_cost(n) / (_PRODUCT + entries))


def eigenpairs(matrix: Operand, k: int, which: str, dtype: np.dtype) -> dict[str, Any]:
    """Of a Hermitian matrix, which is gathered here."""
    n, wide = matrix.shape[0], np.result_type(dtype, np.float64)
    whole = densify((matrix if isinstance(matrix, Matrix) else matrix @ np.eye(n)).compute())
    ranks = {"LM": None, "LA": (n - k, n - 1), "SA": (0, k - 1)}[which]
    values, vectors = _eigh(np.asarray(whole, wide), ranks)
    kept = np.sort(np.argsort(abs(values))[-k:])
    vectors = _small(_signed(vectors[:, kept]), dtype)
    return {"reason": Reason.CONVERGED, "values": values[kept], "vectors": vectors}


def _eigh(square: Array, ranks: tuple[int, int] | None) -> tuple[Array, Array]:
    """The eigenpairs from the first rank to the last, or all."""
    values, vectors = scipy.linalg.eigh(square, subset_by_index=ranks)
    if ranks is None or len(values) > ranks[1] - ranks[0]:
        return values, vectors
    # LAPACK may find too few where the ranks cut through a cluster.
    values, vectors = scipy.linalg.eigh(square)
    return values[ranks[0] : ranks[1] + 1], vectors[:, ranks[0] : ranks[1] + 1]


def gram_pays(blocks: Blocks, k: int) -> bool:
    """Whether forming AᴴA or AAᴴ, whichever is smaller, beats about 5k + 60 Lanczos steps."""
    n, m = sorted(blocks.shape)
    lanczos = min(n + k, 5 * k + 60) * (_STEP + 2 * _PRODUCT + blocks.entries)
    # Several partial sums wait to be joined.
    return m * n * (2 + n / 40) + _lapack_cost(n) < lanczos and 128 * n * n < task_room()


def singular_triplets(
    blocks: Blocks, k: int, rtol: float, dtype: np.dtype
) -> dict[str, Any] | None:
    """In two passes over the matrix; None where squaring it would cost too many digits."""
    tall = blocks.shape[0] >= blocks.shape[1]
    blocks = row_blocks(blocks if tall else transpose(blocks))
    moments = _moments(blocks, centred=False)
    if (found := _largest(moments.gram, k, rtol)) is None:
        return None
    values, short = found
    u, v = _projected(blocks, moments.mean, short / values, dtype), _small(short, dtype)
    if not tall:
        u, v = (x.conj() if dtype.kind == "c" else x for x in (v, u))
    return {"reason": Reason.CONVERGED, "u": u, "values": values, "v": v}


def principal_components(
    blocks: Blocks, k: int, rtol: float, dtype: np.dtype, standardise: bool
) -> dict[str, Any] | None:
    """As ``singular_triplets``, but None for a wide matrix too."""
    if blocks.shape[0] < blocks.shape[1]:
        return None
    blocks = row_blocks(blocks)
    rows, mean, gram = _moments(blocks, centred=True)
    with np.errstate(all="ignore"):
        squares = beyond_rounding(gram.diagonal(), mean, rows)
        scale = deviation(squares, rows, standardise)
        weights = (squares > 0) / scale
        gram = gram * weights * weights[:, None]
    if squares[squares > 0].min(initial=1) < _TINY or (found := _largest(gram, k, rtol)) is None:
        return None
    values, components = found
    small = {"components": components, "mean": mean, "scale": scale}
    return {
        "reason": Reason.CONVERGED,
        "scores": _projected(blocks, mean, components * weights[:, None], dtype),
        "values": values,
        "ratios": values**2 / gram.trace(),
        **{name: _small(array, dtype) for name, array in small.items()},
    }


def _moments(blocks: Blocks, centred: bool) -> Moments:
    stages = Stages()
    nodes = [Task(None, Moments.of, blocks.region(r), centred) for r in spans(blocks.chunks[0])]
    root = stages.reduce(("column-products", "add-products"), nodes, Moments.join)
    return run("add-products", [root], [blocks], stages)[0]


def _largest(gram: Array, k: int, rtol: float) -> tuple[Array, Array] | None:
    """The roots of its k largest eigenvalues, descending, and their vectors."""
    if not np.isfinite(gram).all():
        return None
    values, vectors = _eigh(gram, (len(gram) - k, len(gram) - 1))
    if values[0] < max(values[-1] * 1e-14 / max(rtol, 1e-10), _TINY):
        return None
    return np.sqrt(values[::-1]), _signed(vectors[:, ::-1])


def _projected(blocks: Blocks, mean: Array, weights: Array, dtype: np.dtype) -> da.Array:
    def make(rows: slice, columns: slice) -> Task:
        return Task(None, project, blocks.region(rows), constant(mean), constant(weights), dtype)

    chunks = blocks.chunks[0], (weights.shape[1],)
    return Matrix(tiled("project", chunks, dtype, False, make, [blocks])).persist().to_dask()


def _signed(vectors: Array) -> Array:
    """With the largest entry of each column positive."""
    return vectors * np.where(vectors.real.max(axis=0) >= -vectors.real.min(axis=0), 1, -1)


def _small(array: Array, dtype: np.dtype) -> da.Array:
    return da.from_array(array.astype(dtype), name=False)
