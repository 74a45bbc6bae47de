"""The means, spreads and inner products of a matrix's columns."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .blas import single_threaded_blas
from .blocks import cast, cut, densify, with_values
from .csr import Block, row_slice
from .gemm import add_dense_product, add_gram_triangle
from .jit import fusing_kernel, kernel
from .reductions import add_line_sums
from .spmm import add_sparse_product
from .transpose import transposed
from .views import ONE, Csr, csr_arrays

Array = np.ndarray
EPS = float(np.finfo(np.float64).eps)
# A strip of this many values stays in cache, and one of this many rows keeps BLAS busy.
_VALUES, _ROWS = 1 << 15, 512
# So does a strip of this many sparse entries.
_ENTRIES = 1 << 17
#: Below this density, sparse loops beat BLAS.
THIN = 0.3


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
        add = _add_sparse_products if _is_thin(block) else _add_dense_products
        shift, sums = add(block, self.centred, self.gram)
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
        shift = np.median(densify(block[:: max(1, rows // 9)]).astype(float), axis=0)
    for _, strip in _strips(block, shift):
        if strip.dtype.kind == "c":
            add_dense_product(strip.conj().T, strip, gram, False)
        else:
            add_gram_triangle(strip.T, gram, False)
        if centred:
            sums += np.ones(len(strip)) @ strip
    return shift, sums


def _add_sparse_products(block: Block, centred: bool, gram: Array) -> tuple[Array, Array]:
    """As ``_add_dense_products``. Only a column with no gaps can have a mean beyond its spread."""
    rows, width = block.shape
    shift, sums, block = np.zeros(width), np.zeros(width), cast(block, np.dtype(float))
    if centred:
        block, shift = _without_large_means(block, densify(row_slice(block, 0, 1))[0])
        add_line_sums(block, 0, False, sums)
    height = max(1, _ENTRIES * rows // max(len(block.data), 1))
    for top in range(0, rows, height):
        strip = row_slice(block, top, min(top + height, rows))
        by_column = csr_arrays(transposed(strip), block.dtype)
        _add_pairs(csr_arrays(strip, block.dtype), by_column, gram)
    return shift, sums


def _without_large_means(block: Block, centre: Array) -> tuple[Block, Array]:
    """A sparse block with ``centre`` taken from the columns that have no gaps; and what was."""
    counts = np.zeros(block.shape[1], np.int64)
    add_line_sums(with_values(block, np.ones(len(block.data), bool)), 0, False, counts)
    shift = np.where(counts == block.shape[0], centre, 0)
    return with_values(block, block.data - shift[block.indices]) if shift.any() else block, shift


@fusing_kernel
def _add_pairs(block: Csr, by_column: Csr, gram: Array) -> None:
    """Column by column, so that the sums of one row of ``gram`` stay in the nearest cache."""
    indptr, indices, data = block
    cursors = indptr[:-1].astype(np.uint64)  # At each row's entry in the present column.
    for j in range(len(gram)):
        sums = gram[j]
        for p in range(by_column[0][j], by_column[0][j + 1]):
            i, value = by_column[1][p], by_column[2][p]
            for q in range(cursors[i], np.uint64(indptr[i + ONE])):
                sums[indices[q]] += value * data[q]
            cursors[i] += ONE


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
            block, shift = _without_large_means(block, mean)
            wide = np.empty(out.shape, weights.dtype)
            add_sparse_product(block, weights, wide, True)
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
            _subtract(strip, shift, room)
            strip = room[: len(strip)]
        yield span, strip


@kernel
def _subtract(strip: Array, shift: Array, out: Array) -> None:
    for i in range(len(strip)):
        for j in range(len(shift)):
            out[i, j] = strip[i, j] - shift[j]


def beyond_rounding(squares: Array, mean: Array, rows: int) -> Array:
    """Columns' sums of squared deviations, with 0 where rounding the mean explains them."""
    return np.where(squares <= rows * (4 * EPS * mean) ** 2, 0, squares)


def deviation(squares: Array, rows: int, standardise: bool, unit: float = 1) -> Array:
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
