"""PageRank by the power method, as a step of ``hd.run``.

Vertices with no way out jump as a restart does.
"""

import math
from typing import Any

import numpy as np

from ...errors import InputError
from ...kernels.graph.ranks import invert, rerank
from ...operators.dist_matrix import DistMatrix
from ...stepping.matrix import StepMatrix
from ...stepping.peer import StepPeer
from .paths import lightest

Array = np.ndarray


def power_step(
    damping: float,
    peer: StepPeer,
    A: StepMatrix,
    rank: Array,
    share: Array,
    cast: Array,
    dangling: float,
    targets: Array | None = None,
) -> tuple[dict[str, Any], float]:
    """The vectors change in place. The measure is the change of the ranks, in the 1-norm.

    A vertex casts ``share`` of its rank along each unit of weight. ``dangling`` is the rank of
    those with no edges. ``share`` starts as ones, and the first step works out the rest.
    """
    if not peer.iteration:
        _find_shares(peer, A, share)
        if targets is not None:
            _normalise(peer, targets)
        dangling = peer.sum(rerank(1.0, rank, 0.0, targets, share, rank, cast)[1])
    jump = (1 - damping + damping * dangling) / (A.shape[0] if targets is None else 1)
    change, dangling = peer.sum(rerank(damping, A.T @ cast, jump, targets, share, rank, cast))
    return {"dangling": dangling}, change


def require_weights(A: DistMatrix) -> None:
    """A step could find the least weight too, but only by making a copy of the entries."""
    if lightest(A) < 0:
        raise InputError(
            "pagerank needs weights that are not negative; ignore them with "
            "weighted=False (--unweighted in the command)"
        )


def _find_shares(peer: StepPeer, A: StepMatrix, share: Array) -> None:
    if not math.isfinite(peer.max(invert(A @ share, share))):
        raise InputError("pagerank needs finite weights whose sums are in range")


def _normalise(peer: StepPeer, targets: Array) -> None:
    lowest, total = peer.min(targets.min(initial=np.inf)), peer.sum(targets.sum())
    if not (lowest >= 0 and 0 < total < math.inf):
        raise InputError("personalization must be finite, not negative, and not all zero")
    targets /= total
