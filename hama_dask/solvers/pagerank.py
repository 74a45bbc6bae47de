"""PageRank by the power method. Vertices with no way out jump as a restart does."""

import math
from typing import Any

import numpy as np

from ..errors import InputError
from ..kernels.ranks import rerank
from ..space import Space, Vector
from .paths import lightest


def pagerank(
    damping: float, tolerance: float, most: int, space: Space, targets: Vector | None = None
) -> dict[str, Any]:
    """Up to ``most`` steps, until one changes the ranks by less than ``tolerance`` in all."""
    n = space.shape[0]
    if not space.history and lightest(space) < 0:
        raise InputError(
            "pagerank needs weights that are not negative; ignore them with "
            "weighted=False (--unweighted in the command)"
        )
    share, votes, cast, rank = (space.zeros("u", np.float64) for _ in range(4))
    votes.side = "v"
    space.each(np.ndarray.fill, votes, 1)
    space.multiply(votes, share)
    if not math.isfinite(space.largest(_invert, share)):
        raise InputError("pagerank needs finite weights whose sums are in range")
    if targets is not None:
        lowest = -space.largest(lambda own: -own.min(initial=np.inf), targets)
        total = space.total(np.sum, targets)
        if not (lowest >= 0 and 0 < total < math.inf):
            raise InputError("personalization must be finite, not negative, and not all zero")
        targets = Vector(space.each(np.divide, targets, total), "u")
    start = space.resumed.pop("rank", votes)
    weight = 1 / n if start is votes else 1.0
    _, dangling = space.total(rerank, weight, start, 0.0, targets, share, rank, cast)
    if not space.history:
        space.history.append(math.inf)  # Histories begin with the start, before any step.
    while len(space.history) <= most and not space.history[-1] < tolerance:
        space.multiply_adjoint(cast, votes)
        jump = (1 - damping + damping * dangling) / (n if targets is None else 1)
        change, dangling = space.total(rerank, damping, votes, jump, targets, share, rank, cast)
        space.step(change, rank=rank)
    return {"rank": rank, "history": space.history}


def _invert(weights: np.ndarray) -> float:
    """Invert those that are not 0. Gives the largest value, before or after."""
    before = weights.max(initial=0)
    return float(
        np.maximum(before, np.divide(1, weights, weights, where=weights > 0).max(initial=0))
    )
