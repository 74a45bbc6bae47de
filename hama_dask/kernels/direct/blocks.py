"""Eliminating a front's unknowns in blocks, with all the threads of the team.

Pivots are chosen from a small corner of the front, and the rest of their columns are tested
afterwards, in parallel. A block with an unstable pivot is tried again without it. This is the
a posteriori threshold pivoting of Duff, Hogg and Lopez (2020).
"""

from typing import NamedTuple

import numpy as np

from ..team import launch
from .front import GENERAL, Front, Pivots, mirrored, size_of, swap_rows, swap_unknowns
from .pivoting import count_over, divide_by_pivots, eliminate, pair_limits, single_limit
from .pointers import Pointer, as_int64, step, strip_step, tail
from .products import TILE_COLUMNS, TILE_ROWS, subtract_multiple, subtract_product

#: The widths of a block. One thread factors its corner, so it is kept narrow beside the front.
LEAST_BLOCK, MOST_BLOCK, _HEIGHT_TO_BLOCK = 16, 128, 16
#: The items from one column of a corner to the next.
CORNER_STRIDE = MOST_BLOCK + TILE_ROWS
# So few columns, or those of a front of so few rows, are quicker to eliminate one by one.
_NARROW, _LOW = 8, 24
# A corner sees only some rows, so it is stricter. Its pivots then seldom fail in the others.
_CORNER_THRESHOLD = 0.1
# The rows of a strip of a block's columns, and the rows and columns of a tile of the update.
_STRIP, _UPDATE_ROWS, _UPDATE_COLUMNS = 128, 768, 192


class Workspace(NamedTuple):
    #: The copy of a corner, then its transpose, then its (DU)ᵀ; and its row and column labels.
    corner: Pointer
    labels: Pointer
    #: As ``Pivots.upper``, and the same for LD.
    upper: Pointer
    lower: Pointer
    limits: Pointer
    #: Smaller entries of the factors become zero: see ``_drop_tiny``.
    tiny: float


@step
def _ceiling(length: int, piece: int) -> int:
    """How many pieces cover a length."""
    return (length + piece - 1) // piece


@step
def block_width(height: int) -> int:
    return min(MOST_BLOCK, max(LEAST_BLOCK, height // _HEIGHT_TO_BLOCK // TILE_ROWS * TILE_ROWS))


@step
def _factor_corner(front: Front, first: int, width: int, pivots: Pivots, work: Workspace) -> int:
    """Factor a copy of the corner at ``first``, and make the same exchanges in the front."""
    stride, symmetry = front.stride, front.symmetry
    rows = work.labels
    columns = tail(rows, CORNER_STRIDE if symmetry == GENERAL else 0)
    for j in range(width):
        rows[j], columns[j] = front.rows[first + j], front.columns[first + j]
        source = tail(front.values, first + (first + j) * stride)
        for i in range(0 if symmetry == GENERAL else j, width):
            work.corner[i + j * CORNER_STRIDE] = source[i]
    corner = Front(work.corner, as_int64(CORNER_STRIDE), width, rows, columns, symmetry)
    spare = tail(work.corner, 2 * CORNER_STRIDE**2)
    chosen = Pivots(pivots.diagonal, pivots.coupling, pivots.limits, spare)
    count = eliminate(corner, 0, width, width, chosen, _CORNER_THRESHOLD, False)
    for k in range(width):
        at = first + k
        while front.columns[at] != columns[k]:
            at += 1
        swap_unknowns(front, first + k, at)
        at = first + k
        while front.rows[at] != rows[k]:
            at += 1
        swap_rows(front, first + k, at)
    if symmetry == GENERAL:
        turned = tail(work.corner, CORNER_STRIDE**2)
        for j in range(count):
            for i in range(j):
                turned[j + i * CORNER_STRIDE] = work.corner[i + j * CORNER_STRIDE]
    return count


@step
def _set_limits(pivots: Pivots, count: int, symmetry: int, threshold: float) -> None:
    diagonal, coupling, limits, _ = pivots
    t = 0
    while t < count:
        if coupling[t] == 0:
            limits[t] = single_limit(diagonal[t], symmetry, threshold)
        else:
            a, b, c = diagonal[t], coupling[t], diagonal[t + 1]
            limits[t], limits[t + 1] = pair_limits(a, b, c, symmetry, threshold)
            t += 1
        t += 1


@step
def _solve_rows(X: Pointer, stride: int, rows: int, count: int, triangle: Pointer) -> None:
    """X ← X·T⁻ᵀ, for the lower triangle T of a corner, with ones on its diagonal."""
    for left in range(0, count, TILE_COLUMNS):
        width = min(TILE_COLUMNS, count - left)
        shape, strides = (rows, width, left), (stride, as_int64(CORNER_STRIDE))
        if left:
            C = tail(X, left * stride)
            subtract_product(C, X, tail(triangle, left), shape, strides, -width)
        for j in range(left + 1, left + width):
            for k in range(left, j):
                factor = triangle[j + k * CORNER_STRIDE]
                subtract_multiple(tail(X, j * stride), tail(X, k * stride), factor, rows)


@step
def _drop_tiny(column: Pointer, count: int, tiny: float) -> None:
    """Products that underflow are a hundred times slower on many processors."""
    for i in range(count):
        column[i] = column[i] if size_of(column[i]) >= tiny else 0 * column[i]


@strip_step
def _try_strip(strip: int, front: Front, first: int, count: int, work: Workspace) -> None:
    """Work out some rows of (DU)ᵀ and LD. A pivot that is unstable there gets the limit -1."""
    values, stride, height, _, _, symmetry = front
    top = first + count + strip * _STRIP
    rows = min(_STRIP, height - top)
    upper = tail(work.upper, top)
    lower = tail(work.lower, top) if symmetry == GENERAL else upper
    for t in range(count):
        source, target = tail(values, top + (first + t) * stride), tail(lower, t * stride)
        for i in range(rows):
            target[i] = mirrored(source[i], symmetry)
    if symmetry == GENERAL:
        for i in range(rows):
            source = tail(values, first + (top + i) * stride)
            for t in range(count):
                upper[i + t * stride] = source[t]
        _solve_rows(lower, stride, rows, count, tail(work.corner, CORNER_STRIDE**2))
    _solve_rows(upper, stride, rows, count, work.corner)
    for t in range(count):
        if count_over(tail(lower, t * stride), rows, work.limits[t]):
            work.limits[t] = -1.0
        if work.tiny:
            _drop_tiny(tail(upper, t * stride), rows, work.tiny)
            if symmetry == GENERAL:
                _drop_tiny(tail(lower, t * stride), rows, work.tiny)


@strip_step
def _accept_strip(
    strip: int, front: Front, first: int, count: int, pivots: Pivots, work: Workspace
) -> None:
    """Put those rows of L and Uᵀ in the front."""
    values, stride, height, _, _, symmetry = front
    top = first + count + strip * _STRIP
    rows = min(_STRIP, height - top)
    scaled, t = tail(work.lower if symmetry == GENERAL else work.upper, top), 0
    while t < count:
        lower = tail(values, top + (first + t) * stride)
        t += divide_by_pivots(lower, tail(scaled, t * stride), stride, rows, pivots, t, symmetry)
    if symmetry == GENERAL:
        for t in range(count):
            inverse = np.reciprocal(pivots.diagonal[t])
            target = tail(values, first + t + top * stride)
            source = tail(work.upper, top + t * stride)
            for i in range(rows):
                target[i * stride] = source[i] * inverse


@step
def _try_block(
    front: Front, first: int, untried: int, pivots: Pivots, work: Workspace, threshold: float
) -> tuple[int, int]:
    """Eliminate a block from ``first`` on, or move its bad columns behind the untried ones.

    Gives how many unknowns it eliminated, and where the untried ones now end.
    """
    values, stride, height, _, _, symmetry = front
    blocks = _ceiling(untried - first, block_width(height))
    width = _ceiling(untried - first, blocks)
    count = _factor_corner(front, first, width, pivots, work)
    # Columns with no pivot in this corner stay for the next one, unless they would crowd it.
    if 2 * count <= width:
        for t in range(width - 1, count - 1, -1):
            untried -= 1
            swap_unknowns(front, first + t, untried)
        return 0, untried
    _set_limits(pivots, count, symmetry, threshold)
    strips = _ceiling(height - first - count, _STRIP)
    launch(_try_strip, strips, front, first, count, work)
    end = untried
    for t in range(count - 1, -1, -1):
        if work.limits[t] < 0:
            untried -= 1
            swap_unknowns(front, first + t, untried)
    if untried < end:
        return 0, untried
    launch(_accept_strip, strips, front, first, count, pivots, work)
    for j in range(count):
        target = tail(values, first + (first + j) * stride)
        for i in range(0 if symmetry == GENERAL else j, count):
            target[i] = work.corner[i + j * CORNER_STRIDE]
    return count, untried


@strip_step
def _update_tile(
    tile: int, front: Front, first: int, count: int, start: int, upper: Pointer
) -> None:
    """Subtract LDU, for ``count`` pivots from ``first``, in one tile of the rest from ``start``."""
    values, stride, height, _, _, symmetry = front
    down = _ceiling(height - start, _UPDATE_ROWS)
    left = start + tile // down * _UPDATE_COLUMNS
    top = (start if symmetry == GENERAL else left) + tile % down * _UPDATE_ROWS
    end, columns = min(height, top + _UPDATE_ROWS), min(_UPDATE_COLUMNS, height - left)
    while top < end:
        on_diagonal = symmetry != GENERAL and top == left
        rows = min(end - top, _UPDATE_COLUMNS) if on_diagonal else end - top
        C, A = tail(values, top + left * stride), tail(values, top + first * stride)
        skipped = 0 if on_diagonal else -columns
        subtract_product(C, A, tail(upper, left), (rows, columns, count), (stride, stride), skipped)
        top += rows


@step
def factor_front(
    front: Front,
    summed: int,
    diagonal: Pointer,
    coupling: Pointer,
    work: Workspace,
    threshold: float,
    stop: Pointer,
) -> int:
    """Eliminate as many fully summed unknowns as is stable, and give that number.

    The columns from ``done`` to ``untried`` are tried in turn. Those that fail go behind them, and
    are tried again if others have succeeded since.
    It gives up as soon as another thread sets ``stop[0]``.
    """
    height = front.height
    done = round_start = as_int64(0)
    untried = summed
    while done < summed and not stop[0]:
        pivots = Pivots(tail(diagonal, done), tail(coupling, done), work.limits, work.upper)
        if untried - done <= _NARROW and done > round_start:
            round_start, untried = done, summed
        if untried - done > _NARROW and height > _LOW:
            count, untried = _try_block(front, done, untried, pivots, work, threshold)
            start = done + count
        else:
            count = eliminate(front, done, summed, block_width(height), pivots, threshold, True)
            start = summed
            if count == 0:
                break
        if count and start < height:
            tiles = _ceiling(height - start, _UPDATE_ROWS) * _ceiling(
                height - start, _UPDATE_COLUMNS
            )
            launch(_update_tile, tiles, front, done, count, start, work.upper)
        done += count
    return done
