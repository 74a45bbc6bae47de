"""What a reduction keeps for each row or column of a matrix, and how blocks add to that.

A *line* is a row or a column. Each statistic has one *state* for each line.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from ..jit import kernel, summing_kernel
from ..sparse.blocks import densify, fills, with_values
from ..sparse.csr import Block
from ..sparse.selection import entry_rows
from ..sparse.transpose import laid_out
from ..views import flat, frozen, unsigned
from .reductions import RESCALE, TINY_SQUARES, add_line_sums, along_memory

Array = np.ndarray


class Statistic:
    """Subclasses give ``of`` and ``join``; or ``add`` and ``merge``, to work in place."""

    name: str
    state: np.dtype = np.dtype(float)
    #: The dtype of what ``finish`` gives.
    dtype: np.dtype
    #: Whether blocks that store nothing have to be seen too.
    sees_empty = False

    def start(self, size: int) -> Array:
        """The states of lines that have no values yet."""
        return np.zeros(size, self.state)

    def of(self, block: Block, axis: int, first: int) -> Array:
        """The states of a block's lines. It starts at position ``first`` along ``axis``."""
        raise NotImplementedError

    def join(self, a: Array, b: Array) -> Array:
        """The states of lines whose values are those of both."""
        raise NotImplementedError

    def add(self, block: Block, axis: int, first: int, states: Array) -> None:
        states[...] = self.join(states, self.of(block, axis, first))

    def merge(self, shares: Sequence[Array]) -> Array:
        return reduce(self.join, shares)

    def pooled(self, states: Array, first: int) -> Array:
        """One state for all the values of some rows, which start at row ``first``."""
        while len(states) > 1:
            half = len(states) // 2
            pairs = self.join(states[:half], states[half : 2 * half])
            states = np.concatenate([pairs, states[2 * half :]])
        return states

    def finish(self, states: Array) -> Array:
        return states


class Total(Statistic):
    """Floats add up in double precision, and integers exactly. A ``count`` makes it the mean."""

    def __init__(self, dtype: np.dtype, count: int | None = None, absolute: bool = False) -> None:
        self.name = "sum" if count is None else "mean"
        self.dtype, self.count, self.absolute = dtype, count, absolute
        self.state = np.result_type(dtype, float) if dtype.kind in "fc" else dtype

    def add(self, block: Block, axis: int, first: int, states: Array) -> None:
        add_line_sums(block, axis, self.absolute, states)

    def merge(self, shares: Sequence[Array]) -> Array:
        return add_up(shares)

    def finish(self, states: Array) -> Array:
        return states if self.count is None else np.divide(states, float(self.count))


@fills
def add_up(arrays: Sequence[Array], out: Array | None = None) -> Array:
    """The sum of partial results, which are left as they are: a task may be run again."""
    if len(arrays) == 1:
        return arrays[0]
    total = np.add(arrays[0], arrays[1], out=out)
    for array in arrays[2:]:
        total += array
    return total


class Length(Statistic):
    """The Euclidean norm, which overflows or vanishes only if the answer does."""

    name = "norm"

    def __init__(self, dtype: np.dtype) -> None:
        self.dtype = dtype

    def of(self, block: Block, axis: int, first: int) -> Array:
        with np.errstate(all="ignore"):
            block = abs(block.astype(complex)) if block.dtype.kind == "c" else block
            squares = line_squares(block, axis)
            lengths = np.sqrt(squares)
            for lost, scale in (squares < TINY_SQUARES, RESCALE), (squares == np.inf, 1 / RESCALE):
                if block.dtype == np.float64 and lost.any():
                    lines = block[lost] if axis else block[:, lost]
                    lengths[lost] = np.sqrt(line_squares(lines * scale, axis)) / scale
        return lengths

    def join(self, a: Array, b: Array) -> Array:
        # hypot(inf, nan) is inf, but NumPy's norm is NaN.
        return np.where(np.isnan(a) | np.isnan(b), np.nan, np.hypot(a, b)) if a.any() else b


def line_squares(block: Block, axis: int) -> Array:
    """The sums of squares of real values, in double precision."""
    if isinstance(block, np.ndarray):
        return np.einsum(block, [0, 1], block, [0, 1], [1 - axis], dtype=float)
    squares = np.zeros(block.shape[1 - axis])
    add_line_sums(with_values(block, np.square(block.data, dtype=float)), axis, False, squares)
    return squares


class Variance(Statistic):
    """Of ``count`` real values, or its ``root``. It overflows or vanishes only if the answer does.

    A state has only the values that are stored; the rest are zeros. Its ``length`` is the root of
    its sum of ``squares``, and stays in range where that does not.
    """

    name = "var"
    state = np.dtype([("count", float), ("mean", float), ("squares", float), ("length", float)])

    def __init__(self, dtype: np.dtype, count: int, ddof: float, root: bool) -> None:
        self.dtype, self.count, self.ddof, self.root = dtype, count, ddof, root

    def of(self, block: Block, axis: int, first: int) -> Array:
        states = self._moments(block, axis)
        if block.dtype != np.float64:  # Narrower values cannot leave the range when squared.
            return states
        squares, faint = states["squares"], abs(states["mean"]) < TINY_SQUARES**0.25
        vanished = faint & (squares < TINY_SQUARES) & (states["count"] > 1)
        for lost, scale in (vanished, RESCALE), (~np.isfinite(squares), 1 / RESCALE):
            if lost.any():
                with np.errstate(all="ignore"):
                    again = self._moments((block[lost] if axis else block[:, lost]) * scale, axis)
                    for field in "mean", "length":
                        states[field][lost] = again[field] / scale
        return states

    def _moments(self, block: Block, axis: int) -> Array:
        # Deviations are taken from each line's first value, so a large mean cancels no digits.
        table = np.zeros((block.shape[1 - axis], 4))
        if isinstance(block, np.ndarray):
            _dense_deviations(block, axis, table)
        else:
            lines = entry_rows(block) if axis == 1 else block.indices
            _sparse_deviations(frozen(unsigned(lines)), frozen(block.data), table)
        states = self.start(len(table))
        _to_moments(table, _as_table(states))
        return states

    def join(self, a: Array, b: Array) -> Array:
        both = a.copy()
        _add_moments(_as_table(both), frozen(_as_table(b)))
        return both

    def add(self, block: Block, axis: int, first: int, states: Array) -> None:
        _add_moments(_as_table(states), frozen(_as_table(self.of(block, axis, first))))

    def finish(self, states: Array) -> Array:
        """The zeros that are not stored join as one more group."""
        zeros, divisor = self.start(len(states)), max(self.count - self.ddof, 0)
        zeros["count"] = self.count - states["count"]
        whole = self.join(states, zeros)
        squares = whole["squares"]
        deviation = np.where(np.isfinite(whole["mean"]), whole["length"], np.nan) / divisor**0.5
        if self.root:
            return deviation
        return np.where(np.isfinite(squares), squares / divisor, deviation**2)


def _as_table(states: Array) -> Array:
    return states.view(float).reshape(-1, 4)


@kernel
def _to_moments(table: Array, states: Array) -> None:
    """From the table of ``_sparse_deviations`` to the four fields of ``Variance.state``."""
    for j in range(len(table)):
        drift = table[j, 2] / max(table[j, 0], 1)
        states[j, 0], states[j, 1] = table[j, 0], table[j, 1] + drift
        # An overflow in either term must show, even as -inf.
        squares = table[j, 3] - table[j, 2] * drift
        states[j, 2] = max(squares, 0) if np.isfinite(squares) else np.nan
        states[j, 3] = np.sqrt(states[j, 2])


@kernel
def _add_moments(a: Array, b: Array) -> None:
    """Join the ``Variance.state`` in each row of b to a's, after Chan, Golub and LeVeque (1979)."""
    for j in range(len(a)):
        count = a[j, 0] + b[j, 0]
        gap, share = b[j, 1] - a[j, 1], b[j, 0] / max(count, 1)
        weight = a[j, 0] * share
        a[j, 2] += b[j, 2] + weight * gap * gap
        if TINY_SQUARES < a[j, 2] < np.inf:
            a[j, 3] = np.sqrt(a[j, 2])
        else:
            a[j, 3] = np.hypot(np.hypot(a[j, 3], b[j, 3]), np.sqrt(weight) * gap)
        a[j, 0], a[j, 1] = count, a[j, 1] + share * gap


def _dense_deviations(block: Array, axis: int, table: Array) -> None:
    """As ``_sparse_deviations``."""
    table[:, 0], table[:, 1] = block.shape[axis], block[:, 0] if axis else block[0]
    block, turned = along_memory(block)
    loop = _row_deviations if (axis == 1) != turned else _column_deviations
    (memory, stride), (origins, sums, squares) = flat(block), table[:, 1:].T.copy()
    loop(frozen(memory), stride, *block.shape, origins, sums, squares)
    table[:, 2], table[:, 3] = sums, squares


@summing_kernel
def _row_deviations(
    memory: Array, stride: int, height: int, width: int, origins: Array, sums: Array, squares: Array
) -> None:
    for i in range(height):
        row, origin, total, square = memory[i * stride :], origins[i], 0.0, 0.0
        for j in range(width):
            deviation = _minus(row[j], origin)
            total += deviation
            square += deviation * deviation
        sums[i], squares[i] = total, square


@kernel
def _minus(value: Any, origin: float) -> float:
    """Exact, so that the compiler cannot sum the values first and take the origins off after."""
    return value - origin


@kernel
def _column_deviations(
    memory: Array, stride: int, height: int, width: int, origins: Array, sums: Array, squares: Array
) -> None:
    for i in range(height):
        row = memory[i * stride :]
        for j in range(width):
            deviation = row[j] - origins[j]
            sums[j] += deviation
            squares[j] += deviation * deviation


@kernel
def _sparse_deviations(lines: Array, values: Array, table: Array) -> None:
    """For each line: the count, the first value, and the sums of d and d², where d is from that."""
    for k in range(len(lines)):
        j = lines[k]
        if table[j, 0] == 0:
            table[j, 1] = values[k]
        deviation = values[k] - table[j, 1]
        table[j, 0] += 1
        table[j, 2] += deviation
        table[j, 3] += deviation * deviation


class Extreme(Statistic):
    """The "max" or the "min". As in NumPy, a NaN beats every number."""

    sees_empty = True

    def __init__(self, name: str, dtype: np.dtype) -> None:
        self.name, self.dtype, self.state = name, dtype, dtype

    def start(self, size: int) -> Array:
        least, most = _limits(self.dtype)
        return np.full(size, least if self.name == "max" else most, self.dtype)

    def of(self, block: Block, axis: int, first: int) -> Array:
        return densify(getattr(block, self.name)(axis)).ravel()

    def join(self, a: Array, b: Array) -> Array:
        return (np.maximum if self.name == "max" else np.minimum)(a, b)


def _limits(dtype: np.dtype) -> tuple[Any, Any]:
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    top = complex(np.inf, np.inf) if dtype.kind == "c" else np.inf
    return (False, True) if dtype.kind == "b" else (-top, top)


class ExtremePosition(Statistic):
    """Where the "max" or the "min" first occurs, in a matrix of ``width`` columns."""

    sees_empty = True
    dtype = np.dtype(np.int64)

    def __init__(self, name: str, values: np.dtype, width: int) -> None:
        self.name, self.extreme, self.width = f"arg{name}", Extreme(name, values), width
        self.state = np.dtype([("value", values), ("at", np.int64)])

    def start(self, size: int) -> Array:
        states = np.empty(size, self.state)
        states["value"], states["at"] = self.extreme.start(size), np.iinfo(np.int64).max
        return states

    def of(self, block: Block, axis: int, first: int) -> Array:
        states = np.empty(block.shape[1 - axis], self.state)
        states["value"] = best = self.extreme.of(block, axis, first)
        if isinstance(block, np.ndarray):
            at = getattr(laid_out(block if axis else block.T), self.name)(1)
        else:
            places = frozen(entry_rows(block)), frozen(block.indices)
            at = _first_places(places[1 - axis], places[axis], frozen(block.data), best)
        states["at"] = first + at
        return states

    def join(self, a: Array, b: Array) -> Array:
        best = self.extreme.join(a["value"], b["value"])
        in_a, in_b = ((x["value"] == best) | (x["value"] != x["value"]) for x in (a, b))
        return np.where(in_a & (~in_b | (a["at"] <= b["at"])), a, b)

    def pooled(self, states: Array, first: int) -> Array:
        row = int(getattr(states["value"], self.name)())
        best = states[row : row + 1].copy()
        best["at"] += (first + row) * self.width
        return best

    def finish(self, states: Array) -> Array:
        return states["at"].copy()


@kernel
def _first_places(lines: Array, places: Array, values: Array, best: Array) -> Array:
    """Where each line first has its ``best`` value. A line's entries come in order."""
    found = np.full(len(best), -1, np.int64)
    for j in range(len(best)):
        if best[j] == 0:
            found[j] = 0
    for k in range(len(lines)):
        j, value = lines[k], values[k]
        if best[j] == 0:  # The first place with no entry, or with a stored zero.
            found[j] += found[j] == places[k] and value != 0
        elif found[j] < 0 and (value == best[j] or value != value):
            found[j] = places[k]
    return found
