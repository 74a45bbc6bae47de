"""``svds`` and ``pca`` from the Gram matrix of a short side, in two passes over the matrix."""

from typing import Any

import dask.array as da
import numpy as np
from dask.task_spec import Task

from ..algebra.rechunk import row_blocks
from ..algebra.transpose import transpose
from ..blocks.graphs import Stages, constant
from ..blocks.grid import Blocks, spans, tiled
from ..blocks.running import run
from ..blocks.sizes import task_room
from ..kernels.moments import Moments, beyond_rounding, deviation, project
from ..matrix import Matrix
from ..solvers.stopping import Reason
from .direct import PRODUCT_COST, STEP_COST, as_dask, lapack_cost, ranked_eigh, signed
from .operands import require_room
from .spectral import SpectralCall

Array = np.ndarray
# Sums of squares below this may have lost digits to underflow.
_TINY = 1e-200


def attempt(job: SpectralCall, method: Any, *more: Any) -> dict[str, Any] | None:
    """The result of a direct method, where that pays and succeeds."""
    if not isinstance(job.matrix, Matrix) or not gram_pays(job.matrix.blocks, job.k):
        return None
    nbytes = job.k * max(job.matrix.shape) * job.dtype.itemsize
    require_room(nbytes, f"{job.name} with k={job.k}")
    return method(job.matrix.blocks, job.k, job.rtol, job.dtype, *more)


def gram_pays(blocks: Blocks, k: int) -> bool:
    """Whether forming AᴴA or AAᴴ, whichever is smaller, beats about 5k + 60 Lanczos steps."""
    n, m = sorted(blocks.shape)
    lanczos = min(n + k, 5 * k + 60) * (STEP_COST + 2 * PRODUCT_COST + blocks.entries)
    # Several partial sums wait to be joined.
    return m * n * (2 + n / 40) + lapack_cost(n) < lanczos and 128 * n * n < task_room()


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
    u, v = _projected(blocks, moments.mean, short / values, dtype), as_dask(short, dtype)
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
        **{name: as_dask(array, dtype) for name, array in small.items()},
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
    values, vectors = ranked_eigh(gram, (len(gram) - k, len(gram) - 1))
    if values[0] < max(values[-1] * 1e-14 / max(rtol, 1e-10), _TINY):
        return None
    return np.sqrt(values[::-1]), signed(vectors[:, ::-1])


def _projected(blocks: Blocks, mean: Array, weights: Array, dtype: np.dtype) -> da.Array:
    def make(rows: slice, columns: slice) -> Task:
        return Task(None, project, blocks.region(rows), constant(mean), constant(weights), dtype)

    chunks = blocks.chunks[0], (weights.shape[1],)
    return Matrix(tiled("project", chunks, dtype, False, make, [blocks])).persist().to_dask()
