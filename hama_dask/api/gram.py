"""``svds`` and ``pca`` from the Gram matrix of a short side, in two passes over the matrix."""

from itertools import chain
from typing import Any

import dask.array as da
import numpy as np
from dask.task_spec import List, Task

from ..algebra.layout.holding import rereadable
from ..algebra.layout.rechunk import row_blocks
from ..algebra.layout.transpose import transpose
from ..blocks.budget import budget
from ..blocks.graphs import Stages, constant, deferred
from ..blocks.grid import Blocks, tiled
from ..blocks.machine import process_count, threads_per_process
from ..blocks.ranges import spans
from ..blocks.running import run
from ..blocks.sizes import block_count
from ..blocks.tiling import subdivided, task_groups
from ..kernels.dense.gemm import mirror
from ..kernels.dense.leading_eigenpairs import leading_eigenpairs
from ..kernels.summaries.moments import THIN, Moments, beyond_rounding, deviation, project
from ..matrix import Matrix
from ..solvers.stopping import Reason
from .operands import require_room
from .spectral import SpectralCall

Array = np.ndarray
# Sums of squares below this may have lost digits to underflow.
_TINY = 1e-200
# Gram matrices may take this share of the budget.
_GRAM_SHARE = 0.7
# When they are added up in a tree, this many may wait for each thread.
_WAITING = 16
# The Gram matrix's rounding errors, relative to its largest eigenvalue.
_ROUNDING = 1e-14
# A tighter tolerance is held to this one, or only matrices of equal singular values would pass.
_TIGHTEST_RTOL = 1e-10
# Rough nanoseconds that a Lanczos step takes, beside one for each entry.
_STEP_COST = 4e5
# Rough nanoseconds for BLAS to add one row to one entry of a Gram matrix, of which it makes half;
# and for a sparse entry to be sorted into its column.
_PRODUCT_COST, _SPARSE_ENTRY_COST = 1 / 40, 10
# Rough nanoseconds for LAPACK to decompose it, over n³.
_LAPACK_COST = 0.2


def attempt(call: SpectralCall, method: Any, *more: Any) -> dict[str, Any] | None:
    """The result of a direct method, where that pays and succeeds."""
    if not isinstance(call.matrix, Matrix) or not gram_pays(call.matrix.blocks, call.k):
        return None
    nbytes = call.k * max(call.matrix.shape) * call.dtype.itemsize
    require_room(nbytes, f"{call.name} with k={call.k}")
    return method(call.matrix.blocks, call.k, call.rtol, call.dtype, *more)


def gram_pays(blocks: Blocks, k: int) -> bool:
    """Whether forming AᴴA or AAᴴ, whichever is smaller, beats about 5k + 60 Lanczos steps."""
    n, m = sorted(blocks.shape)
    lanczos = min(n + k, 5 * k + 60) * (_STEP_COST + blocks.entries)
    density = blocks.entries / (m * n)
    products = _PRODUCT_COST * m * n * n * min(1, (density / THIN) ** 2)
    products += _SPARSE_ENTRY_COST * blocks.entries if blocks.sparse else 0
    direct = 2 * blocks.entries + products + _LAPACK_COST * n**3
    return direct < lanczos and _most_grams(n, blocks) > 1


def _most_grams(n: int, blocks: Blocks) -> int:
    """How many Gram matrices the budget holds."""
    return int(_GRAM_SHARE * budget() / (n * n * np.result_type(blocks.dtype, float).itemsize))


def singular_triplets(
    blocks: Blocks, k: int, rtol: float, dtype: np.dtype
) -> dict[str, Any] | None:
    """In two passes over the matrix; None where squaring it would cost too many digits."""
    tall = blocks.shape[0] >= blocks.shape[1]
    blocks = _for_two_passes(blocks if tall else transpose(blocks))
    if (found := _spectrum(blocks, k, rtol, None)) is None:
        return None
    values, short = found["values"], found["components"]
    u, v = _projected(blocks, np.zeros(len(short)), short / values, dtype), _as_dask(short, dtype)
    if not tall:
        u, v = (x.conj() if dtype.kind == "c" else x for x in (v, u))
    return {"reason": Reason.CONVERGED, "u": u, "values": values, "v": v}


def principal_components(
    blocks: Blocks, k: int, rtol: float, dtype: np.dtype, standardise: bool
) -> dict[str, Any] | None:
    """As ``singular_triplets``, but None for a wide matrix too."""
    if blocks.shape[0] < blocks.shape[1]:
        return None
    blocks = _for_two_passes(blocks)
    if (found := _spectrum(blocks, k, rtol, standardise)) is None:
        return None
    weights = found["components"] * found.pop("weights")[:, None]
    return found | {
        "reason": Reason.CONVERGED,
        "scores": _projected(blocks, found["mean"], weights, dtype),
        **{name: _as_dask(found[name], dtype) for name in ("components", "mean", "scale")},
    }


def _spectrum(
    blocks: Blocks, k: int, rtol: float, standardise: bool | None
) -> dict[str, Any] | None:
    """The k largest singular values and right vectors. None for ``standardise`` means uncentred."""
    moments = _moments(blocks, standardise is not None)
    gram, found = moments.gram, {"mean": moments.mean}
    if standardise is not None:
        with np.errstate(all="ignore"):
            squares = beyond_rounding(gram.diagonal(), moments.mean, moments.rows)
            found["scale"] = deviation(squares, moments.rows, standardise)
            found["weights"] = weights = (squares > 0) / found["scale"]
            gram *= weights
            gram *= weights[:, None]
        if squares[squares > 0].min(initial=1) < _TINY:
            return None
        if standardise and _squares_vanished(blocks, squares, moments.mean):
            return None
    if not np.isfinite(gram).all():
        return None
    values, vectors = leading_eigenpairs(gram, k)
    # The Gram matrix's rounding errors are relative to its largest value, and may swamp the k-th.
    if values[0] < max(values[-1] * _ROUNDING / max(rtol, _TIGHTEST_RTOL), _TINY):
        return None
    return found | {
        "values": np.sqrt(values[::-1]),
        "ratios": values[::-1] / gram.trace(),
        "components": _signed(vectors[:, ::-1]),
    }


def _squares_vanished(blocks: Blocks, squares: Array, mean: Array) -> bool:
    """Whether a column may seem constant only because its squares underflow."""
    faint = (squares == 0) & (abs(mean) < _TINY**0.5)
    return bool(blocks.dtype == np.float64 and faint.any() and Matrix(blocks)[:, faint].any())


def _signed(vectors: Array) -> Array:
    """With the largest entry of each column positive."""
    return vectors * np.where(vectors.real.max(axis=0) >= -vectors.real.min(axis=0), 1, -1)


def _as_dask(array: Array, dtype: np.dtype) -> da.Array:
    return da.from_array(array.astype(dtype), name=False)


def _for_two_passes(blocks: Blocks) -> Blocks:
    """Row blocks, computed now if that spares doing their work twice and there is room."""
    blocks = row_blocks(blocks)
    cheap = blocks.in_memory or (blocks.steady and blocks.fused <= 1)
    unknown = blocks.sparse and blocks.nnz is None
    if cheap or unknown or blocks.nbytes > (1 - _GRAM_SHARE) * budget() * process_count():
        return blocks
    return Matrix(blocks).persist().blocks


def _moments(blocks: Blocks, centred: bool) -> Moments:
    """With both triangles of the Gram matrix."""
    stages, n = Stages(), blocks.shape[1]
    most = _most_grams(n, blocks)
    # Lazy blocks each get a Gram matrix of their own, and many of those wait to be joined.
    in_tree = most > _WAITING * threads_per_process()
    blocks = blocks if in_tree else rereadable(blocks)
    regions = [blocks.region(rows) for rows in spans(blocks.chunks[0])]
    groups = task_groups(blocks, regions)
    if not in_tree:
        groups = [list(chain(*groups[first::most])) for first in range(min(most, len(groups)))]
    loads = (List(*(deferred(regions[k]) for k in group)) for group in groups)
    nodes = [Task(None, Moments.of, some, n, blocks.dtype, centred) for some in loads]
    if in_tree:
        nodes = [stages.reduce(("column-products", "add-products"), nodes, Moments.join)]
    first, *others = run("add-products", nodes, [blocks], stages)
    first.gram = np.require(first.gram, requirements="W")
    mirror(first.absorb(others).gram)
    if first.gram.dtype.kind == "c":
        np.conjugate(first.gram, out=first.gram, where=np.tri(n, k=-1, dtype=bool))
    return first


def _projected(blocks: Blocks, mean: Array, weights: Array, dtype: np.dtype) -> da.Array:
    return projection(blocks, mean, weights, dtype).persist().to_dask()


def projection(blocks: Blocks, mean: Array, weights: Array, dtype: np.dtype) -> Matrix:
    """(blocks - mean) @ weights, lazily. Sparse blocks stay sparse."""
    blocks = row_blocks(blocks)
    shared = constant(mean), constant(np.ascontiguousarray(weights))
    # A task holds its scores in double precision, and again in ``dtype``.
    count = block_count(2 * blocks.shape[0] * weights.shape[1] * weights.itemsize)
    heights = subdivided(
        blocks.chunks[0], np.array(blocks.chunks[0]) / max(blocks.shape[0], 1) * count
    )

    def make(rows: slice, columns: slice) -> Task:
        return Task(None, project, blocks.region(rows), *shared, dtype)

    chunks = heights, (weights.shape[1],)
    return Matrix(tiled("project", chunks, dtype, False, make, [blocks]))
