"""Operations that take the same range of each operand: sums, scaling and functions of values."""

import operator
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from ...blocks.counts import Counts
from ...blocks.grid import Blocks, of_regions
from ...blocks.source import Mapped, Readable, derived
from ...blocks.tiling import merged, working_chunks
from ...errors import InputError
from ...kernels.sparse import sums
from ...kernels.sparse.blocks import cast, densify, fills, with_values
from ...kernels.sparse.csr import Block, value_dtype, wrap
from ...kernels.sparse.merging import merged_product
from ...kernels.sparse.selection import values_at, without_zeros
from ...kernels.sparse.transpose import unturned
from ..layout.convert import convert
from ..layout.holding import fits
from ..layout.transpose import transpose
from .alignment import aligned, has_costly_dense_regions, likely_entries, stretch
from .long_row import with_long_row

#: The functions of two sparse blocks that have a kernel of their own.
SPARSE_PAIRS: dict[np.ufunc, Callable[[Block, Block], Block]] = {
    np.multiply: merged_product,
    np.not_equal: operator.ne,
    np.less: operator.lt,
    np.greater: operator.gt,
}


def add(terms: Sequence[Blocks], weights: np.ndarray) -> Blocks:
    """The weighted sum in the dtype of ``weights``, with one pass over each block position."""
    sparse = all(term.sparse for term in terms)
    if all(term.flipped is not None for term in terms):
        return transpose(add([term.stored for term in terms], weights))
    if len(terms) == 1 and not sparse:
        return apply(np.multiply, terms[0], weights[0])
    terms, chunks = aligned(terms, sparse, weights.dtype)
    nnz = likely_entries(np.sum, terms, chunks) if sparse else None
    make = of_regions(partial(_weighted_sum, weights), *terms)
    return derived("add", chunks, weights.dtype, sparse, make, terms, Counts(nnz))


@fills
def _weighted_sum(weights: np.ndarray, *terms: Block, out: Any = None) -> Block:
    return sums.add(terms, weights, out)


def apply(ufunc: Any, blocks: Blocks, *scalars: Any, reflected: bool = False) -> Blocks:
    """``ufunc(value, *scalars)`` of each stored value; with the scalar first if ``reflected``."""
    if blocks.flipped is not None:
        return transpose(apply(ufunc, blocks.flipped, *scalars, reflected=reflected))
    function = partial(_call, ufunc, scalars, reflected)
    dtype = function(np.empty(0, blocks.dtype)).dtype
    if dtype != value_dtype(dtype):  # NumPy answers for small integers in half precision.
        blocks = convert(blocks, value_dtype(dtype), blocks.sparse)
        return apply(ufunc, blocks, *scalars, reflected=reflected)
    blocks = merged(blocks)
    chunks = blocks.chunks if blocks.sparse else working_chunks(blocks, 2 * blocks.nbytes)
    make = of_regions(partial(_apply, function), blocks)
    # Given an upper bound, `gather` would hand `_apply` an `out` that is longer than its block.
    counts = blocks.counts if blocks.exact or blocks.forecast else Counts(blocks.nnz)
    result = derived(ufunc.__name__, chunks, dtype, blocks.sparse, make, [blocks], counts)
    if not isinstance(source := result.source, Readable):
        return result
    again = partial(_apply_again, ufunc, scalars, reflected)
    return replace(result, source=Mapped(**vars(source), operand=blocks, apply=again))


def _apply_again(ufunc: Any, scalars: tuple[Any, ...], reflected: bool, blocks: Blocks) -> Blocks:
    return apply(ufunc, blocks, *scalars, reflected=reflected)


def real(values: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    return np.positive(values.real, out=out)


def imag(values: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    return np.positive(values.imag, out=out)


def rounded(values: np.ndarray, decimals: int, out: np.ndarray | None = None) -> np.ndarray:
    """NumPy rounds integers by way of floats, which it refuses to put in an ``out`` of integers."""
    return np.round(values, decimals, None if values.dtype.kind in "iu" else out)


def true(values: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """True for every value, which turns a sparse matrix into its pattern, stored zeros included."""
    return np.logical_or(values, True, out=out)


def _call(
    ufunc: np.ufunc, scalars: tuple[Any, ...], reflected: bool, values: np.ndarray, **out: Any
) -> np.ndarray:
    return ufunc(*scalars, values, **out) if reflected else ufunc(values, *scalars, **out)


@fills
def _apply(function: Callable, block: Block, out: Any = None) -> Block:
    if isinstance(block, np.ndarray):
        return function(block, out=out)
    return with_values(block, function(block.data, out=out and out[0]))


def drop_zeros(blocks: Blocks) -> Blocks:
    """A sparse matrix without its stored zeros."""
    if blocks.flipped is not None:
        return transpose(drop_zeros(blocks.flipped))
    make = of_regions(without_zeros, blocks)
    return derived(
        "drop-zeros", blocks.chunks, blocks.dtype, True, make, [blocks], Counts(blocks.nnz)
    )


def combine(ufunc: np.ufunc, left: Blocks, right: Blocks, shape: tuple[int, int]) -> Blocks:
    """``ufunc`` of each pair of entries. A dense operand may be one row or one column.

    The result is sparse if an operand is. So with one, it must be a product or a quotient by the
    dense operand; with two, one of ``SPARSE_PAIRS``.
    """
    if left.flipped is not None and left.shape == shape and (right.flipped or right.shape != shape):
        return transpose(combine(ufunc, left.flipped, transpose(right), shape[::-1]))
    dtype = value_dtype(ufunc(np.empty(0, left.dtype), np.empty(0, right.dtype)).dtype)
    sparse = left.sparse or right.sparse
    line = right if left.sparse else left
    if sparse and line.shape[0] == 1 < shape[0] and not (fits(line) or line.stored.at_hand):
        return with_long_row(ufunc, dtype, left, right)
    operands = [stretch(blocks, shape, not sparse) for blocks in (left, right)]
    (left, right), chunks = aligned(operands, sparse, dtype)
    # NaN times a missing entry is NaN, so only a range that is empty in both is surely empty.
    nnz = likely_entries(np.max, [left, right], chunks) if sparse else None
    make = of_regions(partial(_combine, ufunc, dtype), left, right)
    label = f"{ufunc.__name__}-entries"
    sifts = sparse and any(map(has_costly_dense_regions, (left, right)))
    return derived(label, chunks, dtype, sparse, make, [left, right], Counts(nnz), sifts=sifts)


@fills
def _combine(ufunc: np.ufunc, dtype: np.dtype, a: Block, b: Block, out: Any = None) -> Block:
    if not sp.issparse(a) and not sp.issparse(b):
        return cast(ufunc(unturned(a), unturned(b), out=out), dtype)
    if sp.issparse(a) and sp.issparse(b):
        common = np.result_type(a.dtype, b.dtype)
        # SciPy merges canonical rows in order, so the result needs no check.
        c = SPARSE_PAIRS[ufunc](cast(a, common), cast(b, common))
        return wrap(c.data, c.indices, c.indptr, c.shape)
    pattern = a if sp.issparse(a) else b
    values = ufunc(*(x.data if x is pattern else values_at(pattern, x) for x in (a, b)))
    return without_zeros(with_values(pattern, values))


def of_entries(
    function: Callable[..., Any], name: str, operands: Sequence[Any], shape: tuple[int, int]
) -> Blocks:
    """Any function of the entries of scalars and matrices. It is sparse if all matrices are."""
    matrices = [x for x in operands if isinstance(x, Blocks)]
    # A scalar may be an array of no axes, which the caller can change later.
    scalars = [None if isinstance(x, Blocks) else copy(x) for x in operands]
    function = partial(_with_scalars, function, scalars)
    with np.errstate(all="ignore"):
        at_zero = function(*(np.zeros(1, x.dtype) for x in matrices))
    sparse, dtype = all(x.sparse for x in matrices), value_dtype(at_zero.dtype)
    if sparse and (at_zero.any() or any(x.shape != shape for x in matrices)):
        raise InputError(f"{name} would fill a sparse matrix; call to_dense() first")
    if all(x.flipped is not None for x in matrices):
        return transpose(of_entries(function, name, [x.stored for x in matrices], shape[::-1]))
    matrices, chunks = aligned([stretch(x, shape) for x in matrices], sparse, dtype)
    nnz = likely_entries(np.sum, matrices, chunks) if sparse else None
    make = of_regions(partial(_function_of_blocks, function, dtype), *matrices)
    return derived(name, chunks, dtype, sparse, make, matrices, Counts(nnz))


def _with_scalars(function: Callable[..., Any], scalars: list[Any], *arrays: np.ndarray) -> Any:
    """``function`` of the scalars, with the arrays in the places of those that are None."""
    rest = iter(arrays)
    return function(*(next(rest) if scalar is None else scalar for scalar in scalars))


def _function_of_blocks(function: Callable, dtype: np.dtype, *blocks: Block) -> Block:
    if not all(map(sp.issparse, blocks)):
        return cast(function(*map(densify, blocks)), dtype)
    pattern, values = sums.on_one_pattern(blocks)
    return without_zeros(with_values(pattern, cast(function(*values), dtype)))
