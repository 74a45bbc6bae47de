"""Row weights that undo the units in which a system's equations and unknowns were written.

Let A be RA₀C, for a well-scaled A₀ and diagonal R and C. With the weights W = C/R, WA is CA₀C:
Hermitian if A₀ is, and a scaling by its diagonal then removes C. The weights show in mirrored
entries, since wⱼ/wᵢ = aᵢⱼ/aⱼᵢ where A₀ is symmetric. We multiply those ratios along a
spanning tree.
"""

import math

import numpy as np
import scipy.sparse as sp

from ...kernels.preconditioning.potentials import span_mirrored, spread_potentials
from ...kernels.preconditioning.strips import rows_of
from ...kernels.vector.vectors import magnitude
from ...operators.comm import Mail
from ...operators.composed import RowScaled
from ...operators.exchange import Exchange
from ...operators.linop import LinOp
from ...operators.row_matrix import RowMatrix
from ...operators.vector import Vector
from ..symmetry import asymmetry
from .lengths import largest, least

Array = np.ndarray
# A smaller ratio may be the matrix's own, as in convection. Multiplied all along a flow, such
# ratios would give weights that hide the residual at one end of it.
_JUMP = math.log(50)
# Mirrored entries whose product is below this share of the diagonal's may be mere rounding.
_WEAK = 1e-6
# Exact weights may spread this many times as far as the jumps alone. More is a flow's drift.
_MOST_DRIFT = 10
# Guesses are compared by their imbalance, and tie within this factor. One must also be so many
# times better than no weights.
_TIE, _BETTER = 2, 4
# What spanning a matrix takes for each entry and each row.
_ENTRY_BYTES, _ROW_BYTES = 50, 200
# With its diagonal scaled to 1, a row is heavy if its sum is over this. Weights are evened until
# only this share of the rows are, or for so many sweeps.
_HEAVY, _FEW_HEAVY, _MOST_SWEEPS = 4, 0.02, 20


def row_weights(
    A: LinOp, diagonal: Vector, free: Vector, spare_bytes: float, tolerance: float
) -> Vector | None:
    """Weights that make the ``free`` rows Hermitian to within ``tolerance``, or else the best of a
    few guesses. None if no guess is much better than A itself. Communicates."""
    size = A.range.make(lambda d: np.abs(d).astype(np.float64), diagonal)
    guesses = []
    found = None if A.sparse else _from_the_first_row(A)
    if found is None and _ENTRY_BYTES * A.entries + _ROW_BYTES * A.shape[0] < spare_bytes:
        found = _along_a_tree(A.rows(), size)
    if found is not None:
        exact, jumps = (_finished(w, free) for w in found)
        probe = A.range.make(_root, exact, size, free)
        skew = asymmetry(RowScaled(exact, A), np.result_type(A.dtype, float), probe)
        if skew <= tolerance and _spread(exact) <= _MOST_DRIFT * _spread(jumps):
            return _mostly_positive(exact, diagonal)
        guesses.append(jumps)
    if A.comm.largest(lambda d: float((d == 0).any()), size):
        return None  # There is no diagonal by which to compare the guesses.
    guesses += [A.range.make(np.reciprocal, size), size]  # R alone, or C alone
    ones = A.range.make(np.ones_like, size)
    scores = [_BETTER * _imbalance(A, w, size, free) for w in guesses]
    scores.append(_imbalance(A, ones, size, free))
    # Earlier guesses win a near tie: the tree keeps the rows' own sizes, which multigrid needs.
    best = [*guesses, ones][next(k for k, s in enumerate(scores) if not s > _TIE * min(scores))]
    best = _evened(A, best, size, free) or best
    if best is ones and not A.comm.largest(lambda d: float((d.real < 0).any()), diagonal):
        return None
    signed = A.range.make(lambda w, d: np.where(d.real < 0, -w, w), best, diagonal)
    return _finished(signed, free)


def _evened(A: LinOp, weights: Vector, size: Vector, free: Vector) -> Vector | None:
    """Bring each row's sum nearer to its column's, until few are heavy (Osborne, 1960).

    That removes the small differences of units between neighbours, which are no jumps. If the
    rows stay heavy, units were not the cause, and it gives None.
    """
    make, across, down = A.range.make, size.zeros(), size.zeros()
    for _ in range(_MOST_SWEEPS):
        root = make(_root, weights, size, free)
        A.apply_magnitudes(root, across)
        weighted = make(np.multiply, weights, root)
        if A.comm.total(_count_heavy, weighted, across) <= _FEW_HEAVY * A.shape[0]:
            return weights
        A.apply_adjoint_magnitudes(weighted, down)
        weights = make(
            lambda w, c, r: np.where(c * r > 0, np.sqrt(w * c / r), w), weights, down, across
        )
    return None


def _count_heavy(factors: Array, sums: Array) -> int:
    return int(np.count_nonzero(factors * sums > _HEAVY))


def _root(weights: Array, size: Array, free: Array) -> Array:
    return free / np.sqrt(np.abs(weights) * np.where(size > 0, size, 1))


def _imbalance(A: LinOp, weights: Vector, size: Vector, free: Vector) -> float:
    """The largest row sum of the weighted matrix, once its diagonal is scaled to 1."""
    root = A.range.make(_root, weights, size, free)
    A.apply_magnitudes(root, image := root.zeros())
    return A.comm.largest(lambda w, a, b: (w * a * b).max(initial=0), weights, root, image)


def _range(weights: Vector, among: Vector | bool = True) -> tuple[float, float]:
    sizes = weights.map.make(np.abs, weights)
    return least(sizes, among), largest(sizes, among)


def _spread(weights: Vector) -> float:
    low, high = _range(weights)
    return high / low if low else math.inf


def _finished(weights: Vector, free: Vector) -> Vector:
    """Centred on 1. Fixed rows get the least weight, so that they never outweigh the others."""
    low, high = _range(weights, free)
    middle = math.sqrt(low) * math.sqrt(high) or 1.0
    centred = weights.map.make(np.divide, weights, middle)
    for own, rows in zip(centred, free, strict=True):
        own[~rows] = np.copysign(low / middle, own[~rows])
    return centred


def _mostly_positive(weights: Vector, diagonal: Vector) -> Vector:
    votes = weights.map.comm.total(lambda w, d: float(np.sign(w * d.real).sum()), weights, diagonal)
    return weights if votes >= 0 else weights.map.make(np.negative, weights)


def _from_the_first_row(A: LinOp) -> tuple[Vector, Vector] | None:
    """As ``_along_a_tree``, if the first row and column are full, and so are such a tree."""
    first = A.range.make(np.equal, A.range.indices, 0).astype(np.result_type(A.dtype, float))
    A.apply(first, column := first.zeros())
    A.apply_adjoint(first, row := first.zeros())
    ratios = A.range.make(lambda r, c: np.copysign(abs(r / c), (r / c).real), row, column)
    steps = A.range.make(lambda own: np.log(abs(own)), ratios)
    if not math.isfinite(A.comm.largest(magnitude, steps)):
        return None
    return ratios, A.range.make(lambda s: np.exp(np.where(abs(s) > _JUMP, s, 0)), steps)


def _along_a_tree(rows: RowMatrix, size: Vector) -> tuple[Vector, Vector]:
    """Weights from all ratios, and from the jumps alone.

    Each row carries the logarithms of both, and the slot of its tree's root. Each part first spans
    its own rows. Trees then join the neighbouring tree with the lowest root, until none can.
    """
    index_map, comm = rows.map, rows.map.comm
    state, trees, crossings = index_map.columns(complex, 3), [], []
    for k, (own, mirror) in enumerate(zip(rows.border, _mirrored_border(rows), strict=True)):
        shape = len(size[k]), index_map.size
        blocks = (sp.coo_array((v, (i, j)), shape).tocsr() for i, j, v in (own, mirror))
        crossings.append(_ratios(*blocks))
    slots = [np.unique(found[1]) for found in crossings]
    exchange = Exchange.of_slots(index_map, slots)
    others = exchange.fan_out(size)
    for k, block in enumerate(rows.inner):
        trees.append(_span(block, size[k], state[k]))
        state[k][:, 2] = trees[k] + index_map.offsets[comm.numbers[k]]
        i, j, steps, product = crossings[k]
        j = np.searchsorted(slots[k], j)
        keep = product >= _WEAK * size[k][i] * others[k][j]
        crossings[k] = i[keep], j[keep], steps[keep], product[keep]
    changed = True
    while changed:
        joins = map(_join_lowest, state, trees, crossings, exchange.fan_out(state))
        changed = bool(comm.reduce(list(joins), np.maximum))
    exact, jumps = (index_map.make(lambda s, c=c: _signed_exp(s[:, c]), state) for c in (0, 1))
    return exact, jumps


def _span(block: sp.csr_array, size: Array, state: Array) -> Array:
    """Set both logarithms in one part's ``state``, and give the root of each row's tree."""
    queue, parents = np.empty(len(size), np.int64), np.full(len(size), -1)
    pairs = np.ones((2, len(size)), np.result_type(block.dtype, np.float64))
    rows = rows_of(block if block.has_sorted_indices else block.sorted_indices())
    span_mirrored(rows, math.sqrt(_WEAK) * size, queue, parents, pairs)
    # Roots get a diagonal entry of 1, so that blocks that do not touch are scaled alike.
    state[:, :2] = -np.log(np.where(size > 0, size, 1))[:, None]
    spread_potentials(queue, parents, _steps(*pairs), state)
    return parents


def _steps(ours: Array, theirs: Array) -> Array:
    """The logarithms of mirrored entries' ratio and jump. A negative ratio adds the part iπ."""
    step = np.log(np.abs(ours)) - np.log(np.abs(theirs))
    turned = step + np.pi * 1j * ((ours * theirs).real < 0)
    return np.column_stack([turned, np.where(abs(step) > _JUMP, step, 0)])


def _signed_exp(logarithms: Array) -> Array:
    """Their imaginary parts are multiples of π."""
    odd = np.rint(logarithms.imag / np.pi).astype(np.int64) & 1
    return np.exp(logarithms.real) * (1 - 2 * odd)


def _mirrored_border(rows: RowMatrix) -> list[tuple[Array, Array, Array]]:
    """The ``border`` of the transpose."""
    comm, offsets, outgoing = rows.map.comm, rows.map.offsets, Mail()
    record = np.dtype([("row", np.int64), ("column", np.int64), ("value", rows.dtype)])
    for part, (i, j, values) in zip(comm.numbers, rows.border, strict=True):
        owners = np.searchsorted(offsets, j, side="right") - 1
        turned = np.rec.fromarrays((j - offsets[owners], i + offsets[part], values), dtype=record)
        outgoing |= {(part, int(q)): turned[owners == q] for q in np.unique(owners)}
    inboxes = comm.inboxes(comm.all_to_all(outgoing, record), record)
    return [(found["row"], found["column"], found["value"]) for found in inboxes]


def _ratios(block: sp.csr_array, mirror: sp.csr_array) -> tuple[Array, Array, Array, Array]:
    """Where both blocks have an entry: its row, column, ``_steps`` and the product's size."""
    both = (block != 0).multiply(mirror != 0).tocoo()
    if not both.nnz:
        return both.row, both.col, np.empty((0, 2), complex), np.empty(0)
    ours, theirs = (a[both.row, both.col].astype(complex) for a in (block, mirror))
    return both.row, both.col, _steps(ours, theirs), np.abs(ours * theirs)


def _join_lowest(state: Array, tree: Array, crossings: tuple[Array, ...], theirs: Array) -> int:
    """Move each tree that has a neighbour with a lower root. Gives how many moved."""
    i, j, steps, _ = crossings
    lower = np.flatnonzero(theirs[j, 2].real < state[i, 2].real)
    lower = lower[np.argsort(theirs[j[lower], 2].real, kind="stable")]
    moved, first = np.unique(tree[i[lower]], return_index=True)
    chosen, shifts = lower[first], np.zeros_like(state)
    shifts[moved] = theirs[j[chosen]] - state[i[chosen]]
    shifts[moved, :2] -= steps[chosen]
    state += shifts[tree]
    return len(moved)
