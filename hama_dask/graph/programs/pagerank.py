"""PageRank by the power method. Vertices with no way out jump as a restart does."""

import math
from typing import Any

import numpy as np

from ...errors import InputError
from ...kernels.graph.ranks import rerank
from ...operators.dist_matrix import DistMatrix
from ...operators.journal import Journal
from ...operators.vector import Vector
from .paths import lightest


def pagerank(
    damping: float,
    tolerance: float,
    most: int,
    journal: Journal,
    A: DistMatrix,
    targets: Vector | None = None,
) -> dict[str, Any]:
    """Up to ``most`` steps, until one changes the ranks by less than ``tolerance`` in all."""
    n, comm = A.shape[0], A.comm
    if not journal.history and lightest(A) < 0:
        raise InputError(
            "pagerank needs weights that are not negative; ignore them with "
            "weighted=False (--unweighted in the command)"
        )
    share, votes, cast, rank = (A.range.zeros(np.float64) for _ in range(4))
    comm.each(np.ndarray.fill, votes, 1)
    A.apply(votes, share)
    if not math.isfinite(comm.largest(_invert, share)):
        raise InputError("pagerank needs finite weights whose sums are in range")
    if targets is not None:
        lowest = -comm.largest(lambda own: -own.min(initial=np.inf), targets)
        total = comm.total(np.sum, targets)
        if not (lowest >= 0 and 0 < total < math.inf):
            raise InputError("personalization must be finite, not negative, and not all zero")
        targets = A.range.make(np.divide, targets, total)
    start = journal.resumed.pop("rank", votes)
    weight = 1 / n if start is votes else 1.0
    _, dangling = comm.total(rerank, weight, start, 0.0, targets, share, rank, cast)
    if not journal.history:
        journal.history.append(math.inf)  # Histories begin with the start, before any step.
    while len(journal.history) <= most and not journal.history[-1] < tolerance:
        A.apply_adjoint(cast, votes)
        jump = (1 - damping + damping * dangling) / (n if targets is None else 1)
        change, dangling = comm.total(rerank, damping, votes, jump, targets, share, rank, cast)
        journal.step(change, rank=rank)
    return {"rank": rank, "history": journal.history}


def _invert(weights: np.ndarray) -> float:
    """Invert those that are not 0. Gives the largest value, before or after."""
    before = weights.max(initial=0)
    return float(
        np.maximum(before, np.divide(1, weights, weights, where=weights > 0).max(initial=0))
    )
