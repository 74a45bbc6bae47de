"""The block algebra beside NumPy, SciPy, dask.array, GraphBLAS and sparse_dot_topn.

    python -m benchmarks.algebra [--large] [WORK ...]

On threads, each side starts from arrays in memory and ends with one array in memory. On a
cluster, each starts from blocks on two worker processes and ends with blocks there.
"""

import argparse
import time
from functools import partial, reduce
from operator import add

import dask.array as da
import numpy as np
import scipy.linalg
import scipy.sparse as sp
import scipy.sparse.linalg
from dask.system import CPU_COUNT
from distributed import get_client, wait

import hama_dask as hd
from benchmarks.algebra_inputs import documents, sparse_input
from benchmarks.harness import (
    best_time,
    loopback_cluster,
    milliseconds,
    peak_memory,
    print_header,
    print_row,
    versus,
)

RNG = np.random.default_rng(0)
# Each side is run this often, or until it has taken these seconds.
REPEAT, SECONDS = 20, 0.5


def report(name, ours, *baselines):
    """Time ``ours`` and each baseline that is not None."""
    ours()  # It may have to compile.
    seconds = best_time(ours, REPEAT, SECONDS)
    cells = [
        versus(baseline and best_time(baseline, REPEAT, SECONDS), seconds) for baseline in baselines
    ]
    print_row(name, milliseconds(seconds), *cells)


def both(array, chunks):
    """One array as ours and as dask.array's, sharing its memory."""
    return hd.asmatrix(array, chunks), da.from_array(array, chunks, name=False)


def time_and_memory(work, result_bytes):
    """The best time, and the peak megabytes beyond the result."""
    times = []
    peak = peak_memory(lambda: times.append(best_time(work, REPEAT, SECONDS)))[0]
    return times[0], f"{max(0, peak - result_bytes) / 1e6:.0f}"


def dense(large):
    print_header("Dense product", "ms", "NumPy", "dask.array", "MB beyond result", "dask.array's")
    cases = [(3000, 3000, 3000, 250), (3000, 3000, 3000, 1000), (200_000, 300, 300, 2000)]
    cases += [(300, 200_000, 300, 2000), (300, 300, 200_000, 2000)]
    for m, k, n, chunks in [(6000, 6000, 6000, 500), (8000, 8000, 8000, 2000)] if large else cases:
        a, b = RNG.random((m, k)), RNG.random((k, n))
        (A, x), (B, y) = both(a, chunks), both(b, chunks)
        ours, our_memory = time_and_memory(lambda A=A, B=B: (A @ B).compute(), 8 * m * n)
        blas = best_time(partial(np.matmul, a, b), REPEAT, SECONDS)
        baseline, their_memory = time_and_memory((x @ y).compute, 8 * m * n)
        times = milliseconds(ours), versus(blas, ours), versus(baseline, ours)
        print_row(f"{m} × {k} × {n}, chunks {chunks}", *times, our_memory, their_memory)


def gram(large):
    print_header("Gram matrix", "ms", "NumPy", "dask.array")
    for shape, chunks in (
        ((4000, 4000), 1000),
        ((4000, 4000), 2000),
        ((200_000, 500), (20_000, 500)),
    ):
        a = RNG.random(shape)
        A, x = both(a, chunks)
        ours = lambda A=A: (A.T @ A).compute()  # noqa: E731
        report(f"{shape}, chunks {chunks}", ours, partial(np.matmul, a.T, a), (x.T @ x).compute)


def passes(large):
    print_header("One pass, dense", "ms", "NumPy or SciPy", "dask.array")
    arrays = [RNG.random((4000, 4000)) for _ in range(8)]
    matrices, lazy = zip(*(both(a, 1000) for a in arrays), strict=True)
    in_place = lambda: reduce(np.ndarray.__iadd__, arrays[2:], arrays[0] + arrays[1])  # noqa: E731
    report(
        "sum of eight 4000²",
        lambda: hd.add(*matrices).compute(),
        in_place,
        reduce(add, lazy).compute,
    )
    a = np.vstack([np.hstack(arrays[:2]), np.hstack(arrays[2:4])])
    A, x = both(a, 2000)
    for kind in 1, np.inf, "fro":
        baseline = (
            partial(np.linalg.norm, a)
            if kind == "fro"
            else partial(scipy.linalg.norm, a, kind, check_finite=False)
        )
        report(
            f"norm {kind}, 8000²",
            lambda k=kind: hd.norm(A, k).compute(),
            baseline,
            da.linalg.norm(x, kind).compute,
        )
    report(
        "norm max, 8000²",
        lambda: hd.norm(A, "max").compute(),
        lambda: max(a.max(), -a.min()),
        abs(x).max().compute,
    )
    report("transposed copy, 8000²", lambda: A.T.compute(), a.T.copy, x.T.compute)


def sparse_passes(large):
    print_header("One pass, sparse", "ms", "SciPy")
    for name in "stencil", "scattered":
        a = sparse_input(name, 2)
        terms = [a] * 8 if name == "stencil" else [sparse_input(name, seed=s) for s in range(8)]
        A, matrices = hd.asmatrix(a), [hd.asmatrix(term) for term in terms]
        report(
            f"sum of eight, {name}",
            lambda m=matrices: hd.add(*m).compute(),
            partial(reduce, add, terms),
        )
        for kind in 1, np.inf, "fro":
            ours = lambda A=A, kind=kind: hd.norm(A, kind).compute()  # noqa: E731
            report(f"norm {kind}, {name}", ours, partial(sp.linalg.norm, a, kind))
        report(f"transposed copy, {name}", lambda A=A: A.T.compute(), a.T.tocsr)


def spgemm(large):
    import graphblas

    print_header("Sparse square", "ms", "SciPy, unsorted", "GraphBLAS")
    for name in "stencil", "mesh", "triangles", "power-law", "scattered":
        a = sparse_input(name)
        A, g = hd.asmatrix(a), graphblas.io.from_scipy_sparse(a)
        report(
            name,
            lambda A=A: (A @ A).compute(),
            lambda a=a: a @ a,
            lambda g=g: g.mxm(g).new().wait(),
        )


def spmm(large):
    print_header("Sparse × dense", "ms", "SciPy")
    for name, growth in ("mesh", 2), ("stencil", 2), ("power-law", 30), ("power-law", 1):
        a = sparse_input(name, growth)
        name = f"{name} of {a.shape[0]:,} rows"
        A = hd.asmatrix(a)
        for width in (), (4,), (16,), *[(2,), (8,), (64,)] * large:
            x = RNG.random((a.shape[1], *width))
            label = f"{name}, {width[0]} columns" if width else f"{name}, vector"
            report(label, lambda A=A, x=x: (A @ x).compute(), partial(a.__matmul__, x))


def top(large):
    from sparse_dot_topn import sp_matmul_topn

    print_header("Top 10 of A @ B.T", "ms", "sparse_dot_topn")
    for name, skew in ("common words", 1.0), ("rare words", 0.5):
        count = 10_000 if skew == 1 else 60_000
        a, b = documents(count, skew, 0), documents(count, skew, 1)
        A, B = hd.asmatrix(a), hd.asmatrix(b)
        baseline = partial(
            sp_matmul_topn, sp.csr_matrix(a), sp.csr_matrix(b.T), 10, n_threads=CPU_COUNT
        )
        report(name, lambda A=A, B=B: hd.matmul(A, B.T, top_k=10).compute(), baseline)


def kept(lazy):
    lazy = lazy.persist()
    wait(lazy)
    return lazy


def cluster_time(work):
    """The best time to leave ``work()`` on the workers. Each run waits until the last is gone."""
    client, times = get_client(), []
    count = partial(client.run_on_scheduler, lambda dask_scheduler: len(dask_scheduler.tasks))
    idle = count()
    while len(times) < 2 or (len(times) < 7 and sum(times) < 1.5):
        times.append(best_time(lambda: kept(work()), 1))
        while count() > idle:
            time.sleep(0.02)
    return min(times)


def on_cluster(large):
    def compare(name, work, baseline=None):
        ours = cluster_time(lambda: work(*matrices))
        print_row(
            name,
            milliseconds(ours),
            versus(cluster_time(lambda: (baseline or work)(*arrays)), ours),
        )

    print_header("Two workers", "ms", "dask.array")
    with loopback_cluster():
        for n, chunks in [(6000, 2000)] if large else [(3000, 250), (3000, 1000), (3000, 1500)]:
            arrays = [kept(da.random.default_rng(s).random((n, n), chunks=chunks)) for s in (0, 1)]
            matrices = [hd.asmatrix(x) for x in arrays]
            compare(f"product {n}², chunks {chunks}", lambda A, B: A @ B)
            compare(f"Gram {n}², chunks {chunks}", lambda A, B: A.T @ A)
        arrays = [
            kept(da.random.default_rng(s).random((4000, 4000), chunks=1000)) for s in range(8)
        ]
        matrices = [hd.asmatrix(x) for x in arrays]
        compare("sum of eight 4000²", hd.add, lambda *x: reduce(add, x))
        arrays = [kept(da.random.default_rng(0).random((8000, 8000), chunks=2000))]
        matrices = [hd.asmatrix(arrays[0])]
        for kind in 1, np.inf, "fro":
            compare(
                f"norm {kind}, 8000²", partial(hd.norm, ord=kind), partial(da.linalg.norm, ord=kind)
            )
        compare("norm max, 8000²", partial(hd.norm, ord="max"), lambda x: abs(x).max())
        compare(
            "transposed copy, 8000²", lambda A: A.T, lambda x: x.T.map_blocks(np.ascontiguousarray)
        )


WORKS = dense, gram, passes, sparse_passes, spgemm, spmm, top, on_cluster


def main():
    works = {work.__name__: work for work in WORKS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", nargs="*", help=f"any of {', '.join(works)}; all by default")
    parser.add_argument(
        "--large", action="store_true", help="larger dense products, and more widths"
    )
    arguments = parser.parse_args()
    warm = hd.asmatrix(RNG.random((600, 600)))
    (warm.T @ warm).compute()  # Long runs are timed once, and should not pay for imports.
    for name in arguments.work or works:
        works[name](arguments.large)


if __name__ == "__main__":
    main()
