"""The lengths of an operator's columns and rows, from which their units show."""

import math

import numpy as np

from ...errors import InputError
from ...kernels.vector.vectors import fill_random, magnitude, squared_norm
from ...operators.linop import LinOp
from ...operators.vector import Vector

Array = np.ndarray
# A smaller sum of squares may have lost terms to underflow.
_LEAST_SQUARE = 1e-280
# Random products that give lengths to within about a fifth, and those that give only their order.
_SAMPLES, _FEW_SAMPLES = 12, 4
#: Of the entries of ``fill_random``.
RANDOM_VARIANCE = 1 / 3


def length(x: Vector) -> float:
    """‖x‖, even if its square is out of range."""
    comm = x.map.comm
    if _LEAST_SQUARE < (squared := comm.total(squared_norm, x)) < math.inf:
        return math.sqrt(squared)
    size = comm.largest(magnitude, x)
    return size and size * math.sqrt(comm.total(lambda segment: squared_norm(segment / size), x))


def require_finite(image: Vector) -> float:
    """The largest entry of a matrix's product with a vector of ordinary size."""
    if not math.isfinite(size := image.map.comm.largest(magnitude, image)):
        raise InputError("the matrix holds NaN or infinity, or values whose sums overflow")
    return size


def largest(sizes: Vector, among: Vector | bool = True) -> float:
    """Of the marked ones, or 0."""
    return sizes.map.comm.largest(lambda own, at: own.max(initial=0, where=at), sizes, among)


def least(sizes: Vector, among: Vector | bool = True) -> float:
    """Of the marked ones, or ∞."""
    return -sizes.map.comm.largest(lambda own, at: -own.min(initial=np.inf, where=at), sizes, among)


def least_positive(sizes: Vector) -> float:
    return least(sizes, sizes.map.make(np.greater, sizes, 0))


def spread(sizes: Vector) -> float:
    """The largest size over the smallest that is not zero. It is 1 unless all are finite."""
    low, high = least_positive(sizes), largest(sizes)
    return high / low if 0 < high < math.inf else 1.0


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
    return np.where((squares > _LEAST_SQUARE) & (squares < np.inf), np.sqrt(squares), sums)


def row_sums(A: LinOp) -> Vector:
    """As ``column_sums``."""
    return _power_sums(A, False, 1) if A.has_entries else sampled(A, False)


def row_sizes(A: LinOp) -> Vector:
    """About the length of each row, which must be finite."""
    require_finite(sizes := sampled(A, False, _FEW_SAMPLES))
    return sizes


def _power_sums(A: LinOp, of_columns: bool, power: int) -> Vector:
    source, target = (A.range, A.domain) if of_columns else (A.domain, A.range)
    ones, sums = source.make(lambda own: np.ones(len(own)), source.indices), target.zeros(float)
    (A.apply_adjoint_magnitudes if of_columns else A.apply_magnitudes)(ones, sums, power)
    return sums


def sampled(A: LinOp, of_columns: bool, samples: int = _SAMPLES) -> Vector:
    """The lengths of the columns, or else of the rows, estimated from random products."""
    source, target = (A.range, A.domain) if of_columns else (A.domain, A.range)
    dtype = np.result_type(A.dtype, float)
    x, y, sizes = source.zeros(dtype), target.zeros(dtype), target.zeros(float)
    for seed in range(samples):
        A.comm.each(fill_random, source.indices, seed, x)
        (A.apply_adjoint if of_columns else A.apply)(x, y)
        A.comm.each(lambda y, s: np.hypot(s, abs(y), out=s), y, sizes)
    return target.make(np.divide, sizes, math.sqrt(RANDOM_VARIANCE * samples))
