"""Matrices from diagonals, constants and random numbers."""

from functools import partial
from numbers import Real
from typing import Any

import dask.array as da
import numpy as np

from ..algebra.arguments import is_scalar, parse_offset, parse_shape, seed_key
from ..algebra.structure import banded, generate
from ..blocks.from_arrays import require_known_chunks
from ..blocks.ranges import extent
from ..errors import InputError, ShapeError
from ..kernels.gallery.random import random_dense, random_rows
from ..kernels.sparse.blocks import fills, require_unmasked
from ..kernels.sparse.csr import value_dtype
from ..matrix import Matrix
from ..matrix.inputs import labels_along, unwrapped
from ..matrix.labels import UNLABELLED


def as_array(given: Any) -> Any:
    require_unmasked(given := unwrapped(given))
    return given if isinstance(given, da.Array) else np.asarray(given)


def zeros(shape: tuple[int, int], dtype: Any = float, *, chunks: Any = None) -> Matrix:
    """A sparse matrix with no entries. For a dense one, use ``full(shape, 0.0)``.

    Examples
    --------
    >>> zeros((3, 4)).nnz
    0
    """
    return Matrix(generate.zeros(parse_shape(shape), value_dtype(dtype), True, chunks))


def full(shape: tuple[int, int], v: complex, dtype: Any = None, *, chunks: Any = None) -> Matrix:
    """A dense matrix with the value ``v`` everywhere.

    Examples
    --------
    >>> full((1, 3), 7).compute()
    array([[7, 7, 7]])
    """
    if not is_scalar(v):
        raise InputError(f"the value must be one number, not {v!r}")
    typed = _typed(v, dtype)
    return Matrix(
        generate.generate("full", parse_shape(shape), typed.dtype, partial(_full, typed), chunks)
    )


@fills
def _full(value: np.ndarray, rows: slice, columns: slice, out: Any = None) -> np.ndarray:
    out = np.empty(extent(rows, columns), value.dtype) if out is None else out
    out.fill(value)
    return out


def _typed(values: Any, dtype: Any) -> np.ndarray:
    dtype = value_dtype(np.asarray(values).dtype if dtype is None else dtype)
    try:
        return np.array(values, dtype)
    except (OverflowError, TypeError, ValueError) as error:
        raise InputError(f"cannot use the values as {dtype}: {error}") from error


def eye(
    n: int, m: int | None = None, k: int = 0, dtype: Any = float, *, chunks: Any = None
) -> Matrix:
    """A sparse n × m matrix with ones on diagonal k: by default, the identity of order n.

    Examples
    --------
    >>> eye(10**7).nnz
    10000000
    """
    shape = parse_shape((n, n if m is None else m))
    bands = {parse_offset(k, "k"): _typed(1, dtype)}
    return Matrix(banded.from_diagonals(bands, shape, value_dtype(dtype), chunks))


def diags(
    diagonals: Any,
    offsets: Any = 0,
    shape: tuple[int, int] | None = None,
    dtype: Any = None,
    *,
    chunks: Any = None,
) -> Matrix:
    """A sparse matrix from its diagonals, as ``scipy.sparse.diags_array`` makes it.

    Parameters
    ----------
    diagonals : vector, or sequence of vectors
        NumPy or dask vectors, one for each offset. A number is repeated along its diagonal.
        Zeros are not stored. A main diagonal that is given alone lends its labels to both axes.
    offsets : int, or sequence of int
        0 is the main diagonal; positive ones lie above it.
    shape : (int, int), optional
        By default, the square that the first diagonal fills.
    dtype : optional
        By default, that of the values.
    chunks : optional
        Block sizes, as for :func:`asmatrix`.

    Examples
    --------
    >>> diags([-1, 2, -1], [-1, 0, 1], shape=(3, 3)).compute().toarray()
    array([[ 2, -1,  0],
           [-1,  2, -1],
           [ 0, -1,  2]])
    """
    if not np.iterable(offsets):
        nested = (
            isinstance(diagonals, list | tuple) and len(diagonals) == 1 and np.ndim(diagonals[0])
        )
        diagonals, offsets = diagonals if nested else [diagonals], [offsets]
    offsets = [parse_offset(offset, "an offset") for offset in offsets]
    count = len(diagonals) if hasattr(diagonals, "__len__") else 0
    if not 0 < count == len(offsets) == len(set(offsets)):
        raise ShapeError(f"there must be one diagonal for each of the distinct offsets {offsets}")
    lines = list(map(as_array, diagonals))
    dtype = value_dtype(np.result_type(*(line.dtype for line in lines)) if dtype is None else dtype)
    for line in lines:
        require_known_chunks(line)
    shape = parse_shape((lines[0].size + abs(offsets[0]),) * 2 if shape is None else shape)
    for line, offset in zip(lines, offsets, strict=True):
        length = banded.length(shape, offset)
        if length < 0 or line.shape not in ((), (1,), (length,)):
            raise ShapeError(
                f"diagonal {offset} of shape {shape} has {max(length, 0)} entries, "
                f"but its values have shape {line.shape}"
            )
    bands = {
        offset: line.astype(dtype, copy=False) for offset, line in zip(offsets, lines, strict=True)
    }
    scales = offsets == [0] and shape == lines[0].shape * 2
    names = labels_along(diagonals[0], 0) if scales else UNLABELLED
    return Matrix(banded.from_diagonals(bands, shape, dtype, chunks), (names, names))


def random(
    shape: tuple[int, int],
    density: float | None = None,
    seed: Any = None,
    *,
    dtype: Any = float,
    chunks: Any = None,
) -> Matrix:
    """Uniform random values between 0 and 1, made block by block.

    Parameters
    ----------
    shape : (int, int)
    density : float, optional
        If given, the matrix is sparse, and each entry is present with this probability.
    seed : int, optional
        One seed gives one matrix, whatever the chunks, the budget or the cluster.
    dtype : {float64, float32}
    chunks : optional
        Block sizes, as for :func:`asmatrix`.

    Examples
    --------
    >>> A = random((1000, 1000), density=0.01, seed=1)
    >>> 9_500 < A.nnz < 10_500
    True
    """
    shape, dtype, key = parse_shape(shape), value_dtype(dtype), seed_key(seed)
    if dtype.kind != "f":
        raise InputError(f"random values are float64 or float32, not {dtype}; use astype after")
    if density is None:
        dense = partial(random_dense, key, shape[1], dtype)
        return Matrix(generate.generate("random", shape, dtype, dense, chunks))
    if not isinstance(density, Real) or not 0 <= float(density) <= 1:
        raise InputError(f"density must be from 0 to 1, not {density!r}")
    if density == 0:
        return zeros(shape, dtype, chunks=chunks)
    rule = generate.from_rows(random_rows, key, shape[1], float(density), dtype)
    return Matrix(
        generate.generate("random", shape, dtype, rule, chunks, density * shape[0] * shape[1])
    )
