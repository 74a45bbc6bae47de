"""A front: the dense matrix in which some unknowns are eliminated (Duff and Reid, 1983).

Its first rows and columns are *fully summed*: nothing more will be added to them, so they can give
pivots. Eliminating those leaves L and U in their place, both with an unstored diagonal of ones,
and leaves the *update* for the parent front in the rest. The pivots form D, so that A = LDU.
"""

from typing import Any, NamedTuple

from numba.core import types
from numba.extending import overload

from .pointers import Pointer, step, tail

#: How the upper triangle follows from the lower. Unless it is ``GENERAL``, it is never read.
GENERAL, SYMMETRIC, HERMITIAN = range(3)


class Front(NamedTuple):
    #: Entry (i, j) is at ``i + j * stride``.
    values: Pointer
    stride: int
    height: int
    #: The equation of each row, and the unknown of each column. If symmetric, they are one array.
    rows: Pointer
    columns: Pointer
    symmetry: int


class Pivots(NamedTuple):
    """A run of pivots, as they are chosen."""

    #: D[k, k], and D[k + 1, k], which is zero unless a 2 × 2 pivot starts at k.
    diagonal: Pointer
    coupling: Pointer
    #: The largest entry of its column with which each pivot is stable.
    limits: Pointer
    #: The columns of (DU)ᵀ, laid out like the front's. The update subtracts L times these.
    upper: Pointer


def size_of(value: Any) -> float:
    """In kernels: |value|, or for a complex number up to √2 times that, which needs no root."""
    raise NotImplementedError


def mirrored(value: Any, symmetry: int) -> Any:
    """In kernels: the entry that faces this one across the diagonal."""


_INLINED = {"_nrt": False, "forceinline": True}


@overload(size_of, strict=False, jit_options=_INLINED)
def _size_of(value: Any) -> Any:
    if isinstance(value, types.Complex):
        return lambda value: abs(value.real) + abs(value.imag)
    return lambda value: abs(value)


@overload(mirrored, strict=False, jit_options=_INLINED)
def _mirrored(value: Any, symmetry: Any) -> Any:
    if isinstance(value, types.Complex):
        return lambda value, symmetry: value.conjugate() if symmetry == HERMITIAN else value
    return lambda value, symmetry: value


@step
def _swap(a: Pointer, b: Pointer, stride: int, count: int) -> None:
    for k in range(count):
        a[k * stride], b[k * stride] = b[k * stride], a[k * stride]


@step
def swap_rows(front: Front, i: int, j: int) -> None:
    """Of a front that is not symmetric."""
    if i != j:
        _swap(tail(front.values, i), tail(front.values, j), front.stride, front.height)
        front.rows[i], front.rows[j] = front.rows[j], front.rows[i]


@step
def swap_unknowns(front: Front, i: int, j: int) -> None:
    """Exchange both the rows and the columns i ≤ j."""
    if i == j:
        return
    values, stride, height, _, columns, symmetry = front
    columns[i], columns[j] = columns[j], columns[i]
    left, right = tail(values, i * stride), tail(values, j * stride)
    if symmetry == GENERAL:
        _swap(left, right, 1, height)
        swap_rows(front, i, j)
        return
    _swap(tail(values, i), tail(values, j), stride, i)
    _swap(tail(left, j + 1), tail(right, j + 1), 1, height - j - 1)
    left[i], right[j], left[j] = right[j], left[i], mirrored(left[j], symmetry)
    for k in range(i + 1, j):
        across = values[j + k * stride]
        values[j + k * stride] = mirrored(left[k], symmetry)
        left[k] = mirrored(across, symmetry)
