"""What each special path of the algebra and the graphs gains. Each is switched off in turn.

python -m benchmarks.special_paths [--scale 1] [PATH ...]

A special path must make a large, ordinary call 1.5 times as fast, or as small.
"""

import argparse
import tempfile
import tracemalloc
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import dask
import dask.array as da
import numpy as np
import scipy.sparse as sp
from scipy.spatial import KDTree

import hama_dask as hd
from hama_dask.algebra import nearest
from hama_dask.algebra.entrywise import alignment, operators
from hama_dask.algebra.products import sparse
from hama_dask.algebra.structure import select
from hama_dask.blocks import filling as filling_module
from hama_dask.blocks import from_arrays, tiling
from hama_dask.graph import traversal
from hama_dask.graph.programs import paths
from hama_dask.kernels.dense import leading_eigenpairs

from .harness import best_time, milliseconds, print_header, print_row

RNG = np.random.default_rng(0)


def compare(path, call, work, off):
    """Time ``work`` as it is and inside ``off``, by turns. The first turn may have to compile."""
    times = []
    for setting in [nullcontext(), off] * 2:
        with setting:
            times.append(best_time(work, 4, 0.3))
    on, without = min(times[::2]), min(times[1::2])
    print_row(path, call, f"{milliseconds(on)} ms", f"{without / on:.1f}×")


def dense(scale, count):
    return [hd.asmatrix(RNG.random((int(6000 * scale), 6000))) for _ in range(count)]


def stencil(scale):
    return hd.gallery.poisson((int(100 * scale), 100, 100)).compute()


def neighbour_graph(scale):
    """Each of some random points in a square, joined to its eight nearest."""
    points = RNG.random((int(300_000 * scale), 2))
    lengths, ends = (x[:, 1:].ravel() for x in KDTree(points).query(points, 9))
    return hd.asmatrix(sp.csr_array((lengths, (np.arange(len(ends)) // 8, ends))))


def filling(scale):
    A, B = dense(scale, 2)
    off = patch.object(filling_module, "can_fill", lambda node: False)
    compare("Tasks write into the result", "Dense `A + B`", lambda: (A + B).compute(), off)


def holding(scale):
    lazy = da.random.default_rng(0).random((int(250_000 * scale), 200), chunks=(2000, -1))
    peaks = []
    for setting in nullcontext(), patch.object(alignment, "for_one_pass", lambda x, *_: x):
        with dask.config.set({"hama.memory": int(100e6 * scale)}), setting:
            for X in hd.asmatrix(lazy[:4000]), hd.asmatrix(lazy):
                tracemalloc.start()
                hd.norm(X - X.mean(axis=0)).compute()
                peak = tracemalloc.get_traced_memory()[1]
                tracemalloc.stop()
        peaks.append(peak)
    cells = f"{peaks[0] / 1e6:.0f} MB", f"{peaks[1] / peaks[0]:.1f}×"
    print_row("A lazy operand is held back", "`X - X.mean(axis=0)`, in a quarter its size", *cells)


def terms(scale):
    (A, B), plus = dense(scale, 2), operators.plus
    off = patch.object(operators, "plus", lambda *given: plus(*given[:3], (None, None)))
    work = lambda: (0.5 * A + 2 * B).compute()  # noqa: E731
    compare("A chain of sums is one pass", "Dense `0.5 * A + 2 * B`", work, off)


def selecting(scale):
    [A], columns = dense(scale, 1), RNG.choice(6000, 600)
    off = patch.object(select, "Mapped", type(None))
    work = lambda: np.log1p(A)[:, columns].compute()  # noqa: E731
    compare("A selection goes before a function", "`np.log1p(A)[:, tenth]`", work, off)


def sharing(scale):
    with tempfile.TemporaryDirectory() as folder:
        hd.write(dense(scale, 1)[0], path := Path(folder, "a.zarr"))
        A, off = hd.read(path), patch.object(tiling, "sharing_read", lambda *_: None)
        work = lambda: dask.compute(A.sum(axis=0), A.sum(axis=1), A.max(axis=0))  # noqa: E731
        compare("Results share a read", "Three reductions of a `.zarr`", work, off)


def checking(scale):
    a, off = stencil(scale), patch.object(from_arrays, "if_canonical", lambda matrix: None)
    compare("Sorted CSR is checked on the team", "`hd.asmatrix(csr)`", lambda: hd.asmatrix(a), off)


def summing(scale):
    X = hd.random((int(2_000_000 * scale), 500), 0.01, seed=0)
    off = patch.object(sparse, "_LIKELY_DENSITY", 1e6)
    with dask.config.set({"hama.memory": int(500e6 * scale)}):
        work = lambda: (X.T @ X).compute()  # noqa: E731
        compare("A small sparse product adds up blocks", "`X.T @ X` of a tall, lazy X", work, off)


def rounds(scale):
    x = RNG.standard_normal((int(50_000 * scale), 50), np.float32)
    off = patch.object(nearest, "_blocks_for_rounds", lambda *_: 0)
    compare("Points meet in rounds", "`hd.kneighbors(X, 15)`", lambda: hd.kneighbors(x, 15), off)


def lanczos(scale):
    X = hd.random((int(60_000 * scale), 2000), 0.05, seed=0) / np.arange(1, 2001) ** 0.5
    X = X.persist()
    off = patch.object(leading_eigenpairs, "_LEAST_ORDER", np.inf)
    compare("Lanczos on a Gram matrix", "`hd.pca(X, 50)`, sparse", lambda: hd.pca(X, 50), off)


def searching(scale):
    G = neighbour_graph(scale)
    off = patch.object(traversal, "_suits_one_task", lambda *_: False)
    compare("A search in one task", "`bfs` of a neighbour graph", lambda: hd.graph.bfs(G, 0), off)
    off = patch.object(paths, "_keeps_crossing", lambda *_: False)
    work = lambda: hd.graph.shortest_paths(G, 0)  # noqa: E731
    compare("A search starts again in one task", "`shortest_paths` of the same", work, off)


PATHS = filling, holding, terms, selecting, sharing, checking, summing
PATHS += rounds, lanczos, searching


def main():
    known = {path.__name__: path for path in PATHS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", metavar="PATH", help=", ".join(known))
    parser.add_argument("--scale", type=float, default=1, help="multiplies the rows")
    options = parser.parse_args()
    print_header("Special path", "Call", "With it", "Gain")
    for name in options.paths or known:
        known[name](options.scale)


if __name__ == "__main__":
    main()
