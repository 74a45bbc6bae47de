"""PageRank."""

import math
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from ..api import arguments
from ..api.operands import Callback, require_room
from ..api.run import StepCall
from ..errors import ConvergenceError, InputError, ShapeError
from ..matrix.labels import AxisLabels
from ..matrix.remembered import labelled
from ..stepping.loop import BuiltIn
from .adjacency import adjacency, edge_blocks, pattern, position, vertex_labels
from .programs.pagerank import power_step, require_weights

# With a damping of 1, nothing bounds the steps that are needed.
_MOST_STEPS = 100_000
# Steps beyond the bound, which leaves out rounding.
_SPARE_STEPS = 10


def pagerank(
    A: Any,
    damping: float = 0.85,
    iterations: int | None = None,
    weighted: bool = True,
    personalization: Any = None,
    tol: float = 1e-10,
    callback: Callback | None = None,
) -> da.Array:
    """The share of its time that a random walk spends at each vertex. The shares add up to 1.

    Parameters
    ----------
    A : Graph, PartitionedMatrix, Matrix, or whatever :func:`asmatrix` takes
    damping : float
        The chance of following an edge instead of jumping. A vertex with no edges always jumps.
    iterations : int, optional
        Take exactly this many steps from equal ranks, instead of going on until ``tol`` is met.
    weighted : bool
        Whether edges are followed in proportion to their weights, or equally.
    personalization : array, dict or pandas Series, optional
        Weights in proportion to which jumps land; by default, equal. An array has one at each
        position. The others give them by label, or by position if the graph has no labels.
    tol : float
        Stop when a step changes the ranks by less than this, in the 1-norm. The error is then at
        most ``tol * damping / (1 - damping)``.
    callback : callable, optional
        Called as ``callback(step, change)``.

    Examples
    --------
    >>> pagerank([[0, 1, 1], [0, 0, 1], [1, 0, 0]]).compute().round(4)
    array([0.3878, 0.2148, 0.3974])
    """
    matrix = adjacency(A, weighted)
    n, damping = matrix.shape[0], arguments.non_negative(damping, "damping")
    if damping > 1:
        raise InputError(f"damping must be between 0 and 1, not {damping!r}")
    if not arguments.non_negative(tol, "tol"):
        raise InputError("tol must be positive; for a fixed number of steps, give iterations")
    most = (
        _steps(damping, tol) if iterations is None else arguments.whole(iterations, "iterations", 0)
    )
    vectors = {}
    if hasattr(personalization, "items"):
        personalization = _by_name(personalization, vertex_labels(A), n)
    if personalization is not None:
        targets = arguments.vectors(personalization, "personalization", matrix, 0)
        if targets.ndim != 1 or targets.dtype.kind == "c":
            raise ShapeError(f"personalization must be one real vector of shape ({n},)")
        vectors["targets"] = targets.astype(np.float64)
    if not n:
        return da.zeros(0)
    # The rank, share, cast and votes of each vertex; and the targets, as given and normalised.
    require_room(8 * n * (4 + 2 * len(vectors)), "pagerank")
    graph = matrix.without_labels() if weighted else pattern(edge_blocks(matrix))
    goal = tol if iterations is None else None
    built_in = BuiltIn(require_weights, {"rank": 1 / n, "share": 1.0, "cast": 0.0}, "rank")
    step = partial(power_step, damping)
    found = StepCall(step, graph, vectors, most, goal, {"dangling": 0.0}, built_in).run(callback)
    if iterations is None and not found.converged:
        raise ConvergenceError(
            f"pagerank still changed by {found.history[-1]:.3g} after {most:,} steps, not "
            f"{tol:.3g}. Lower damping, or loosen tol.",
            found["rank"],
        )
    return labelled(found["rank"], vertex_labels(A).read())


def _by_name(weights: Any, labels: AxisLabels, n: int) -> np.ndarray:
    """An array from weights by label. Vertices that are left out get none."""
    names, values = list(weights.keys()), np.array([value for _, value in weights.items()])
    if labels.values is None:
        at = np.array([position(name, n, "a key of personalization") for name in names], int)
    else:
        at = labels.positions(names, "vertex")
    if values.dtype.kind not in "biuf":
        raise InputError(f"personalization must hold real numbers, not {values.dtype}")
    return np.bincount(at, values, n)


def _steps(damping: float, tol: float) -> int:
    """Enough: the first change is at most 2, and each is at most ``damping`` times the last."""
    if damping == 1:
        return _MOST_STEPS
    needed = math.log(tol / 2) / math.log(damping) if damping else 0
    return _SPARE_STEPS + max(0, int(needed))
