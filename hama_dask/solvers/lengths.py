"""The lengths of an operator's columns and rows, from which their units show."""

import math

import numpy as np

from ..kernels.vector.vectors import fill_random, magnitude, squared_norm
from ..operators.linop import LinOp
from ..operators.vector import Vector

Array = np.ndarray


def length(x: Vector) -> float:
    """‖x‖, even if its square is out of range."""
    comm = x.map.comm
    if 1e-280 < (squared := comm.total(squared_norm, x)) < math.inf:
        return math.sqrt(squared)
    size = comm.largest(magnitude, x) or 1.0
    return size * math.sqrt(comm.total(lambda segment: squared_norm(segment / size), x))


def spread(sizes: Vector) -> float:
    """The largest size over the smallest that is not zero. It is 1 unless all are finite."""
    low, high = sizes.map.comm.largest(
        lambda s: (-s.min(initial=np.inf, where=s > 0), s.max(initial=0)), sizes
    )
    return high / -low if 0 < high < math.inf else 1.0


def typical(sizes: Vector) -> float:
    """The geometric mean of those that are not zero, which a few huge ones hardly move."""
    total, count = sizes.map.comm.total(lambda s: (np.log(s[s > 0]).sum(), (s > 0).sum()), sizes)
    return math.exp(total / max(count, 1))


def inverse(sizes: Vector) -> Vector:
    """1/size, or 0 where that is not finite."""
    tiny = np.finfo(float).tiny
    return sizes.map.make(lambda s: np.divide(1, s, np.zeros(len(s)), where=s > tiny), sizes)


def column_sums(A: LinOp) -> Vector:
    """The 1-norms of the columns, which cost least. Without entries, estimates of their lengths."""
    return _power_sums(A, True, 1) if A.has_entries else sampled(A, True)


def column_lengths(A: LinOp, sums: Vector) -> Vector:
    """The 2-norms of the columns, given their ``column_sums``."""
    if not A.has_entries:
        return sums
    with np.errstate(all="ignore"):
        squares = _power_sums(A, True, 2)
    return A.domain.make(_root_or_sum, squares, sums)


def _root_or_sum(squares: Array, sums: Array) -> Array:
    return np.where((squares > 1e-280) & (squares < np.inf), np.sqrt(squares), sums)


def row_sums(A: LinOp) -> Vector:
    """As ``column_sums``."""
    return _power_sums(A, False, 1) if A.has_entries else sampled(A, False)


def _power_sums(A: LinOp, of_columns: bool, power: int) -> Vector:
    source, target = (A.range, A.domain) if of_columns else (A.domain, A.range)
    ones, sums = source.make(lambda own: np.ones(len(own)), source.indices), target.zeros(float)
    (A.apply_adjoint_magnitudes if of_columns else A.apply_magnitudes)(ones, sums, power)
    return sums


def sampled(A: LinOp, of_columns: bool, samples: int = 12) -> Vector:
    """The lengths of the columns, or else of the rows, estimated from random products."""
    source, target = (A.range, A.domain) if of_columns else (A.domain, A.range)
    dtype = np.result_type(A.dtype, float)
    x, y, sizes = source.zeros(dtype), target.zeros(dtype), target.zeros(float)
    for seed in range(samples):
        A.comm.each(fill_random, source.indices, seed, x)
        (A.apply_adjoint if of_columns else A.apply)(x, y)
        A.comm.each(lambda y, s: np.hypot(s, abs(y), out=s), y, sizes)
    # Each random entry has a variance of 1/3.
    return target.make(np.multiply, sizes, math.sqrt(3 / samples))
