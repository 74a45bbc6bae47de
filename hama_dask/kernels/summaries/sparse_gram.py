"""Two ways to add XᵀX of a sparse block to one triangle of a matrix in double precision."""

import numpy as np
import scipy.sparse as sp

from ..jit import fusing_kernel, kernel
from ..lanes import load, multiply_add, repeat, store, zeros
from ..sparse.csr import row_slice
from ..sparse.transpose import transposed
from ..views import ONE, Csr, csr_arrays, unsigned

Array = np.ndarray
# A strip of this many entries stays in cache.
_ENTRIES = 1 << 17
# A dense panel of this shape stays in the nearest cache, and one row of it fits in registers.
_HEIGHT, _WIDTH = 384, 32
# Strips that are summed before their products are widened.
_STRIPS = 16
# Counts repeat, and so do their rounding errors. Short sums keep those from adding up.
_RUN = np.uint64(64)


def add_by_pairs(block: sp.csr_array, gram: Array) -> None:
    """Multiply each pair of entries in a row. The work falls as the square of the density."""
    rows = block.shape[0]
    height = max(1, _ENTRIES * rows // max(len(block.data), 1))
    for top in range(0, rows, height):
        strip = row_slice(block, top, min(top + height, rows))
        _add_pairs(csr_arrays(strip, gram.dtype), csr_arrays(transposed(strip), gram.dtype), gram)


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


def add_by_panels(block: sp.csr_array, counts: Array, sums: Array, gram: Array) -> None:
    """For a float32 block with these column ``counts`` and ``sums``, by vector instructions.

    The sparser column of each pair stays sparse, and the other is made dense and centred. Some
    thousands of rows are summed in single precision. Each product goes to either triangle of
    ``gram``, so call ``fold`` at the end.
    """
    rows, count = block.shape[0], -(-len(gram) // _WIDTH)
    order = np.argsort(counts, kind="stable")
    ranks, centre = unsigned(np.argsort(order)), np.zeros(count * _WIDTH, np.float32)
    centre[: len(gram)] = sums[order] / rows
    panels = np.empty((count, _HEIGHT, _WIDTH), np.float32)
    # Each panel has a row of products for every column up to its own last.
    products = np.empty(count * (count + 1) // 2 * _WIDTH**2, np.float32)
    for first in range(0, rows, _STRIPS * _HEIGHT):
        products.fill(0)
        for top in range(first, min(first + _STRIPS * _HEIGHT, rows), _HEIGHT):
            strip = row_slice(block, top, min(top + _HEIGHT, rows))
            panels[...] = -centre.reshape(count, 1, _WIDTH)
            arrays = (csr_arrays(x, block.dtype) for x in (strip, transposed(strip)))
            _add_panels(*arrays, order, ranks, panels.reshape(count, -1), products)
        # The centring is undone once for the block, in double precision.
        _unpack(products, order, sums * (first == 0), centre, gram)


@kernel
def _add_panels(
    block: Csr, by_column: Csr, order: Array, ranks: Array, panels: Array, products: Array
) -> None:
    width, (starts, rows, values) = np.uint64(_WIDTH), by_column
    for i in range(np.uint64(len(block[0]) - 1)):
        for p in range(block[0][i], block[0][i + ONE]):
            rank = ranks[block[1][p]]
            panels[rank // width, i * width + rank % width] += block[2][p]
    for number in range(len(panels)):
        panel, at = panels[number], np.uint64(number * (number + 1) // 2 * _WIDTH**2)
        for j in order[: (number + 1) * _WIDTH]:
            total, start = zeros(_WIDTH, panel), np.uint64(starts[j])
            while start < starts[j + 1]:
                sums, stop = zeros(_WIDTH, panel), min(start + _RUN, np.uint64(starts[j + 1]))
                for p in range(start, stop):
                    row = load(panel, rows[p] * width, sums)
                    sums = multiply_add(repeat(values[p], sums), row, sums)
                total, start = multiply_add(repeat(1, sums), sums, total), stop
            store(products, at, multiply_add(repeat(1, total), total, load(products, at, total)))
            at += width


@kernel
def _unpack(products: Array, order: Array, sums: Array, centre: Array, gram: Array) -> None:
    for j in range(len(order)):
        row, total = gram[order[j]], sums[order[j]]
        for number in range(j // _WIDTH, len(centre) // _WIDTH):
            left = number * _WIDTH
            at = (number * (number + 1) // 2 * _WIDTH + j) * _WIDTH - left
            for k in range(np.uint64(max(j, left)), np.uint64(min(left + _WIDTH, len(order)))):
                row[np.uint64(order[k])] += products[np.uint64(at) + k] + total * centre[k]


@kernel
def fold(gram: Array) -> None:
    """Add the lower triangle to the upper, and clear it."""
    for i in range(len(gram)):
        for j in range(i):
            gram[j, i] += gram[i, j]
            gram[i, j] = 0
