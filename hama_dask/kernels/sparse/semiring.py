"""Products and scatters in which a minimum or a maximum may take the place of the sum."""

from typing import Any

import numpy as np
from numba.core import types
from numba.extending import intrinsic, overload

from ..jit import inlined_kernel, kernel
from ..launcher import call_c
from ..prefetch import prefetch
from ..views import ONE

Array = np.ndarray
u64 = np.uint64

#: Kernels take a place in one of these lists: how terms are combined, and what a term is.
COMBINERS, TERMS = ("sum", "min", "max"), ("times", "plus", "second")
_SUM, _MIN, _MAX = _TIMES, _PLUS, _SECOND = range(3)
# Working through this many entries takes about as long as a read from memory.
_AHEAD = u64(32)


def combined_dtype(combiner: int, dtype: np.dtype) -> np.dtype:
    """As in NumPy, small integers and booleans are added up in 64 bits."""
    return np.empty(0, dtype).sum().dtype if combiner == _SUM else dtype


def identity(combiner: int, dtype: np.dtype) -> Any:
    """What no terms at all combine to."""
    if combiner == _SUM:
        return dtype.type(0)
    if dtype.kind in "iu":
        return dtype.type(np.iinfo(dtype).max if combiner == _MIN else np.iinfo(dtype).min)
    if dtype.kind == "b":
        return np.bool_(combiner == _MIN)
    return dtype.type(np.inf if combiner == _MIN else -np.inf)


def as_type(code: int) -> tuple[int, ...]:
    """A tuple's length is part of its type, so a kernel is compiled for each such code."""
    return (0,) * (code + 1)


@intrinsic
def _extreme(typing: Any, least: Any, a: Any, b: Any) -> Any:
    """The smaller or the larger of two floats, with no branch. NaN wins, as in NumPy."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        least, *pair = values
        kind = pair[0].type
        names = (f"llvm.{name}.{kind.intrinsic_name}" for name in ("minimum", "maximum"))
        return builder.select(least, *(call_c(builder, name, kind, *pair) for name in names))

    return a(types.boolean, a, a), generate


def _combined(combiner: int, a: Any, b: Any) -> Any:
    """In kernels, for numbers of one type. Complex ones are only ever added."""


@overload(_combined, jit_options={"forceinline": True})
def _combined_in_kernels(combiner: Any, a: Any, b: Any) -> Any:
    def of_complex(combiner: Any, a: Any, b: Any) -> Any:
        return a + b

    def of_floats(combiner: Any, a: Any, b: Any) -> Any:
        return a + b if combiner == _SUM else _extreme(combiner == _MIN, a, b)

    def of_integers(combiner: Any, a: Any, b: Any) -> Any:
        return a + b if combiner == _SUM else a if (a < b) == (combiner == _MIN) else b

    return {types.Complex: of_complex, types.Float: of_floats}.get(type(a), of_integers)


@inlined_kernel
def _with_term(combiner: int, term: int, total: Any, entry: Any, x: Any, like: Array) -> Any:
    """All arithmetic is in the dtype of ``like``."""
    cast = like.dtype.type
    found = cast(entry) * x if term == _TIMES else cast(entry) + x if term == _PLUS else x
    return cast(_combined(combiner, total, cast(found)))


@kernel
def multiply_rows(
    strip: int, cuts: Array, indptr: Array, columns: Array, values: Array, scattered: bool | None,
    combiner_type: Any, term_type: Any, empty: Any, x: Array, y: Array,
) -> None:  # fmt: skip
    """Set a strip of y from CSR rows. x and y have one dtype, and ``empty`` is the identity.

    ``scattered`` is True if reads of x would miss the cache, and otherwise None.
    """
    combiner, term, last = len(combiner_type) - 1, len(term_type) - 1, u64(len(columns) - 1)
    for i in range(u64(cuts[strip]), u64(cuts[strip + 1])):
        total = empty
        for k in range(u64(indptr[i]), u64(indptr[i + ONE])):
            if scattered is not None:
                prefetch(x, columns[min(k + _AHEAD, last)])
            total = _with_term(combiner, term, total, values[k], x[columns[k]], y)
        y[i] = total


@kernel
def multiply_triples(
    rows: Array, columns: Array, values: Array, combiner: int, term: int, x: Array, y: Array
) -> None:
    """Combine these entries' terms with what y holds."""
    for k in range(len(rows)):
        y[rows[k]] = _with_term(combiner, term, y[rows[k]], values[k], x[columns[k]], y)


@kernel
def combine_into(combiner: int, values: Array, places: Array, first: int, out: Array) -> None:
    """Combine each row of ``values`` with row ``places[k] - first`` of ``out``."""
    if values.shape[1] == 1:  # An inner loop would take half as long again.
        single, sums = values.reshape(-1), out.reshape(-1)
        for k in range(len(places)):
            i = u64(places[k] - first)
            sums[i] = _combined(combiner, sums[i], single[k])
        return
    for k in range(len(places)):
        i = u64(places[k] - first)
        for c in range(values.shape[1]):
            out[i, c] = _combined(combiner, out[i, c], values[k, c])


@kernel
def group_by_range(places: Array, values: Array, starts: Array) -> tuple[Array, Array, Array]:
    """Both in a stable order of the range of ``starts`` that each place lies in, and the cuts."""
    ranges, cuts = np.empty(len(places), np.int32), np.zeros(len(starts) + 1, np.int64)
    for k in range(len(places)):
        low, size = 0, len(starts) - 1
        while size > 1:  # A bisection with no branch to mispredict.
            half = size >> 1
            low += half * (starts[low + half] <= places[k])
            size -= half
        ranges[k] = low
        cuts[low + 2] += 1
    for k in range(1, len(cuts)):
        cuts[k] += cuts[k - 1]
    ordered, moved = np.empty(len(places), np.int64), np.empty(values.shape, values.dtype)
    for k in range(len(places)):
        at = cuts[ranges[k] + 1]
        cuts[ranges[k] + 1], ordered[at] = at + 1, places[k]
        for c in range(values.shape[1]):
            moved[at, c] = values[k, c]
    return ordered, moved, cuts[:-1]
