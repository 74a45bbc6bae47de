"""The means, spreads and inner products of a matrix's columns."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..blas import single_threaded_blas
from ..dense.gemm import add_dense_product, add_gram_triangle
from ..jit import kernel
from ..sparse.blocks import cast, cut, densify, with_values
from ..sparse.csr import Block, row_slice
from ..sparse.spmm import add_sparse_product
from .reductions import add_line_sums
from .sparse_gram import add_by_pairs

Array = np.ndarray
EPS = float(np.finfo(np.float64).eps)
# A strip of this many values stays in cache, and one of this many rows keeps BLAS busy.
_VALUES, _ROWS = 1 << 15, 512
#: Below this density, sparse loops beat BLAS.
THIN = 0.3
# A dense block is shifted by the median of about this many rows, which one outlier cannot move.
_MEDIAN_ROWS = 9


@dataclass
class Moments:
    """Of some rows X, in double precision. The upper triangle of ``gram`` is (X - mean)ᴴ(X - mean).

    Unless ``centred``, the mean is taken to be 0.
    """

    centred: bool
    rows: int
    mean: Array
    gram: Array

    @classmethod
    def of(
        cls, blocks: Sequence[Callable[[], Block]], width: int, dtype: np.dtype, centred: bool
    ) -> "Moments":
        """Those of some blocks, which are loaded one by one."""
        found = cls(
            centred, 0, np.zeros(width), np.zeros((width, width), np.result_type(dtype, float))
        )
        with single_threaded_blas(), np.errstate(all="ignore"):
            for load in blocks:
                found._add(load())
        return found

    def _add(self, block: Block) -> None:
        if not (rows := block.shape[0]):
            return
        # Values are first moved near enough to their mean that no digits cancel.
        add_products = _add_sparse_products if _is_thin(block) else _add_dense_products
        shift, sums = add_products(block, self.centred, self.gram)
        if self.centred:
            _add_outer(self.gram, -1 / rows, sums)
        self._recentre(rows, shift + sums / rows)

    def _recentre(self, rows: int, mean: Array) -> None:
        """Take in more rows, whose products about their own mean have been added already.

        The update is that of Chan, Golub and LeVeque (1979).
        """
        if self.centred and rows:
            gap, share = mean - self.mean, rows / (self.rows + rows)
            _add_outer(self.gram, self.rows * share, gap)
            self.mean = self.mean + share * gap
        self.rows += rows

    def absorb(self, others: Sequence["Moments"]) -> "Moments":
        with np.errstate(all="ignore"):
            for other in others:
                self.gram += other.gram
                self._recentre(other.rows, other.mean)
        return self

    @staticmethod
    def join(groups: Sequence["Moments"]) -> "Moments":
        """Those of all the rows. The groups are left as they are: a task may be run again."""
        return replace(groups[0], gram=groups[0].gram.copy()).absorb(groups[1:])

    def __sizeof__(self) -> int:
        return self.gram.nbytes


def _is_thin(block: Block) -> bool:
    """Whether going through the pairs of entries in each row beats BLAS on dense strips."""
    if isinstance(block, np.ndarray) or block.dtype.kind == "c":
        return False
    lengths = np.diff(block.indptr).astype(float)
    return bool(lengths @ lengths < THIN**2 * block.shape[0] * block.shape[1] ** 2)


def _add_dense_products(block: Block, centred: bool, gram: Array) -> tuple[Array, Array]:
    """Gives what was taken from each column, and the sums of what was left."""
    rows, width = block.shape
    shift, sums = np.zeros(width), np.zeros(width)
    if centred:
        shift = np.median(densify(block[:: max(1, rows // _MEDIAN_ROWS)]).astype(float), axis=0)
    for _, strip in _strips(block, shift):
        if strip.dtype.kind == "c":
            add_dense_product(strip.conj().T, strip, gram, False)
        else:
            add_gram_triangle(strip.T, gram, False)
        if centred:
            sums += np.ones(len(strip)) @ strip
    return shift, sums


def _add_sparse_products(block: Block, centred: bool, gram: Array) -> tuple[Array, Array]:
    """As ``_add_dense_products``. Only full columns are shifted: zeros spread the others enough."""
    block, shift, sums = cast(block, gram.dtype), np.zeros(len(gram)), np.zeros(len(gram))
    if centred:
        shift[:] = (_column_counts(block) == block.shape[0]) * densify(row_slice(block, 0, 1))[0]
        block = _shifted(block, shift)
    add_line_sums(block, 0, False, sums)
    add_by_pairs(block, gram)
    return shift, sums


def _column_counts(block: Block) -> Array:
    counts = np.zeros(block.shape[1], np.int64)
    add_line_sums(with_values(block, np.ones(len(block.data), bool)), 0, False, counts)
    return counts


def _shifted(block: Block, shift: Array) -> Block:
    return with_values(block, block.data - shift[block.indices]) if shift.any() else block


@kernel
def _add_outer(gram: Array, weight: float, vector: Array) -> None:
    for i in range(len(vector)):
        row, rest, factor = gram[i, i:], vector[i:], weight * vector[i]
        for j in range(len(rest)):
            row[j] += factor * rest[j]


def project(block: Block, mean: Array, weights: Array, dtype: np.dtype) -> Array:
    """(block - mean) @ weights, worked out in double precision."""
    out = np.empty((block.shape[0], weights.shape[1]), dtype)
    with single_threaded_blas():
        if _is_thin(block):
            shift = np.where(_column_counts(block) == block.shape[0], mean, 0)
            wide = np.empty(out.shape, weights.dtype)
            add_sparse_product(_shifted(block, shift), weights, wide, True)
            return np.subtract(wide, (mean - shift) @ weights, out=out, casting="same_kind")
        for rows, strip in _strips(block, mean):
            np.matmul(strip, weights, out=out[rows], casting="same_kind")
    return out


def _strips(block: Block, shift: Array) -> Iterator[tuple[slice, Array]]:
    rows, width = block.shape
    height = max(_ROWS, _VALUES // width)
    room = np.empty((min(rows, height), width), np.result_type(block.dtype, np.float64))
    for top in range(0, rows, height):
        span = slice(top, min(top + height, rows))
        strip = densify(cut(block, span, slice(0, width)))
        if shift.any() or strip.dtype != room.dtype:
            strip = np.subtract(strip, shift, out=room[: len(strip)])
        yield span, strip


def beyond_rounding(squares: Array, mean: Array, rows: int) -> Array:
    """Columns' sums of squared deviations, with 0 where rounding the mean explains them."""
    return np.where(squares <= rows * (4 * EPS * mean) ** 2, 0, squares)


def deviation(squares: Array, rows: int, standardise: bool, unit: Array | float = 1) -> Array:
    """What each centred column is divided by: 1, unless it varies and we ``standardise``."""
    return np.where(standardise & (squares > 0), np.sqrt(squares / rows) / unit, 1)


@kernel
def add_deviations(columns: Array, values: Array, factor: float, means: Array, sums: Array) -> None:
    """Add 1, d and d² to ``sums[column]`` for each entry, where d = factor·value - mean."""
    for k in range(len(columns)):
        j = np.uint64(columns[k])
        d = factor * values[k] - means[j]
        sums[j, 0] += 1
        sums[j, 1] += d
        sums[j, 2] += d * d
