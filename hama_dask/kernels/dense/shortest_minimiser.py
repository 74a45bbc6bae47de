"""Least squares with a small matrix of any rank, whose columns may be in any units."""

import numpy as np
import scipy.linalg
from scipy.sparse.csgraph import connected_components

from ..summaries.statistics import Length

Array = np.ndarray


def nearest_minimiser(a: Array, b: Array, start: Array, noise: float) -> Array:
    """Of the x that minimise ‖b - ax‖, the one nearest to ``start``, for each column of b.

    A column of ``a`` depends on others if it lies within ``noise`` times its length of their span.
    """
    lengths = Length(np.dtype(float)).of(a, 0, 0)
    lengths[lengths == 0] = 1
    q, r, order = scipy.linalg.qr(a / lengths, mode="economic", pivoting=True)
    rank = int(np.count_nonzero(abs(r.diagonal()) > noise))
    x, basis = start.astype(np.result_type(a, b, start)), r[:rank, :rank]
    if not rank:
        return x
    y = scipy.linalg.solve_triangular(basis, q[:, :rank].conj().T @ b)
    if rank == len(x):
        x[order] = y / lengths[order, None]
        return x
    # The minimisers are the solutions of [I W] (lengths · x) = y.
    equations = np.hstack([np.eye(rank), _dependence(basis, r[:rank, rank:], noise)])
    for rows, columns in _independent_groups(equations):
        at = order[columns]
        own = equations[np.ix_(rows, columns)] * lengths[at]
        if len(rows) == len(columns):
            x[at] = y[rows] / own
        else:
            x[at] += _shortest_solution(own, y[rows] - own @ x[at])
    return x


def _dependence(basis: Array, rest: Array, noise: float) -> Array:
    """W such that rest = basis @ W, with exact zeros where it would hold only rounding errors.

    Such an error in a column with huge values would pass for a cheap stand-in for a tiny column.
    """
    inverse = scipy.linalg.solve_triangular(basis, np.eye(len(basis)))
    w = scipy.linalg.solve_triangular(basis, rest)
    for column, target in zip(w.T, rest.T, strict=True):
        needed = abs(column) > noise * np.linalg.norm(inverse, axis=1)
        if needed.all():
            continue
        weights = np.linalg.lstsq(basis[:, needed], target)[0]
        if np.linalg.norm(target - basis[:, needed] @ weights) <= noise:
            column[:], column[needed] = 0, weights
    return w


def _independent_groups(equations: Array) -> list[tuple[Array, Array]]:
    """The rows and columns of each set of equations that shares no unknown with the others."""
    rank, size = equations.shape
    links = np.zeros((size, size), bool)
    links[:rank] = equations != 0
    groups = connected_components(links, directed=False)[1]
    members = (np.flatnonzero(groups == group) for group in np.unique(groups[:rank]))
    return [(columns[columns < rank], columns) for columns in members]


def _shortest_solution(a: Array, b: Array) -> Array:
    """With its longest rows first and its columns pivoted, QR of aᴴ is accurate in every row."""
    order = np.argsort(-abs(a).max(axis=0), kind="stable")
    q, r, pivots = scipy.linalg.qr(a.conj().T[order], mode="economic", pivoting=True)
    x = np.empty((a.shape[1], b.shape[1]), np.result_type(a, b))
    x[order] = q @ scipy.linalg.solve_triangular(r, b[pivots], trans="C")
    return x
