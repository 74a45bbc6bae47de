"""A data scientist's jobs, beside the usual library for each. Every result is checked.

    python -m benchmarks.data_science [cells] [neighbours] [lstsq] [qr] [recommender]

Each contender is rehearsed on a small input first, so that no time includes compiling.
"""

import argparse
import multiprocessing
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import scipy.sparse as sp

import hama_dask as hd

from .harness import peak_memory, print_header, print_row


def timed(work, *arguments):
    start = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - start, result


def report(work, baseline, theirs, ours, note=""):
    print_row(work, baseline, f"{theirs:.2f}", f"{ours:.2f}", f"{theirs / ours:.2f}×", note)


def write_counts(path, cells, genes=18_000, kinds=60):
    """About 700 genes a cell. Genes differ widely in how common they are, and kinds of cell too."""
    import anndata

    rng = np.random.default_rng(0)
    rates, strips = rng.lognormal(0, 1.6, genes), []
    for kind in range(kinds):
        weights = rates * rng.lognormal(0, 0.3 + 0.4 * kind / kinds, genes)
        urn = rng.choice(genes, 1 << 20, p=weights / weights.sum()).astype(np.int32)
        ends = np.cumsum([0, *rng.lognormal(6.75, 0.3, cells // kinds).astype(int)])
        draws = np.ones(ends[-1], np.float32), urn[rng.integers(len(urn), size=ends[-1])], ends
        strips.append(sp.csr_matrix(draws, (cells // kinds, genes)))
        strips[-1].sum_duplicates()
    anndata.AnnData(sp.vstack(strips, "csr")).write_h5ad(path)


def variable_genes(scaled, count):
    """As in docs/single-cell.md."""
    import pandas as pd

    mean, variance = dask.compute(scaled.mean(axis=0), scaled.var(axis=0, ddof=1))
    dispersion = np.log(pd.Series(variance).where(variance > 0) / mean)
    alike = dispersion.groupby(pd.cut(np.log1p(mean), 20), observed=True)
    score = (dispersion - alike.transform("mean")) / alike.transform("std")
    score[(alike.transform("count") == 1) & dispersion.notna()] = 1
    return np.sort(score.nlargest(count).index)


def our_components(path):
    X = hd.read(path)
    scaled = X / X.sum(axis=1, keepdims=True) * 1e4
    p = hd.pca(np.log1p(scaled)[:, variable_genes(scaled, 2000)], 50)
    return dask.compute(p.explained_variance, p.scores)[0]


def scanpy_components(path):
    import scanpy as sc

    adata = sc.read_h5ad(path)
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)
    sc.pp.highly_variable_genes(adata, n_top_genes=2000, subset=True)
    sc.pp.pca(adata, n_comps=50)
    return adata.uns["pca"]["variance"]


def rehearsed(work, folder, memory):
    """Seconds, the result, and the peak above idle. It runs in a fresh process."""
    with dask.config.set({"hama.memory": memory}):
        work(folder / "small.h5ad")
        found = []
        [peak] = peak_memory(lambda: found.extend(timed(work, folder / "cells.h5ad")))
    return *found, peak


def cells(options):
    def measure(work, memory=None):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            return pool.apply(rehearsed, (work, folder, memory))

    with tempfile.TemporaryDirectory() as name:
        folder = options.folder or Path(name)
        for file, count in ("small.h5ad", 6000), ("cells.h5ad", options.cells):
            if not (folder / file).exists():
                write_counts(folder / file, count)
        third = (folder / "cells.h5ad").stat().st_size // 3
        theirs, expected, _ = measure(scanpy_components)
        for label, memory in ("in memory", None), (f"in {third / 1e6:.0f} MB", third):
            ours, found, peak = measure(our_components, memory)
            note = (
                f"variances within {abs(found / expected - 1).max():.0e}; peak {peak / 1e6:.0f} MB"
            )
            report(
                f"{options.cells:,} cells to 50 components, {label}", "scanpy", theirs, ours, note
            )


def neighbours(options):
    from sklearn.neighbors import NearestNeighbors

    def theirs(x):
        return NearestNeighbors(n_neighbors=15, algorithm="brute", n_jobs=-1).fit(x).kneighbors()

    def ours(x):
        return dask.compute(*hd.kneighbors(x, 15))

    for dtype in np.float32, np.float64:
        x = np.random.default_rng(0).standard_normal((50_000, 50), dtype)
        theirs(x[:5000]), ours(x[:5000])
        (baseline, expected), (own, found) = timed(theirs, x), timed(ours, x)
        np.testing.assert_allclose(found[0], expected[0], rtol=1e-6)
        report(f"15 nearest of 50,000 × 50 {dtype.__name__}", "scikit-learn", baseline, own)


def write_ratings(path, count):
    """In no order. As in MovieLens, a user has about 140 ratings, and a few items have most."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    rng, columns = np.random.default_rng(0), {}
    for name, size, spread in ("user", count // 140, 0.8), ("item", count // 750, 2.0):
        weights = rng.lognormal(0, spread, size)
        urn = rng.choice(size, 1 << 22, p=weights / weights.sum()).astype(np.int32)
        names = pa.array([f"{name}-{k:x}" for k in rng.choice(1 << 40, size, replace=False)])
        columns[name] = names.take(urn[rng.integers(len(urn), size=count)])
    pq.write_table(pa.table(columns | {"stars": rng.integers(1, 11, count) / 2}), path)


def our_similar_items(path):
    R = hd.read(path).persist()
    unit = R / hd.norm(R, axis=0)
    return hd.matmul(unit.T, unit, top_k=10, exclude=hd.eye(R.shape[1])).to_frame()


def scipy_similar_items(path, strip=1000):
    """The product is made some rows at a time, since all of it would not fit in memory."""
    import pandas as pd

    frame = pd.read_parquet(path, dtype_backend="pyarrow")  # Quicker than Python's strings.
    (users, _), (items, names) = frame.user.factorize(), frame.item.factorize()
    R = sp.csr_array((frame.stars.to_numpy(), (users, items)))
    R.data /= np.sqrt(np.bincount(R.indices, R.data**2))[R.indices]
    by_item, found = R.T.tocsr(), []
    for top in range(0, len(names), strip):
        S = by_item[top : top + strip] @ R
        for row, (start, stop) in enumerate(pairwise(S.indptr), top):
            others = S.indices[start:stop]
            values = np.where(others == row, 0, S.data[start:stop])
            best = np.argpartition(values, -min(10, len(values)))[-10:]
            found.append((np.full(len(best), row), others[best], values[best]))
    rows, columns, values = map(np.concatenate, zip(*found, strict=True))
    return pd.DataFrame({"row": names[rows], "col": names[columns], "value": values})


def recommender(options):
    with tempfile.TemporaryDirectory() as name:
        folder = options.folder or Path(name)
        small, large = (folder / f"ratings-{n}.parquet" for n in (300_000, options.ratings))
        for path, count in (small, 300_000), (large, options.ratings):
            if not path.exists():
                write_ratings(path, count)
        scipy_similar_items(small), our_similar_items(small)
        baseline, expected = timed(scipy_similar_items, large)
        own, found = timed(our_similar_items, large)
    totals = [x.groupby(x.row.astype(str)).value.sum() for x in (found, expected)]
    np.testing.assert_allclose(totals[0], totals[1][totals[0].index])
    report(f"10 similar items from {options.ratings:,} ratings", "pandas, SciPy", baseline, own)


def table():
    rng = np.random.default_rng(0)
    a = rng.standard_normal((1_000_000, 100))
    b = a @ rng.standard_normal(100) + rng.standard_normal(len(a))
    a *= np.logspace(-4, 4, 100)
    return a, b


def lstsq(options):
    a, b = table()
    hd.lstsq(a[:50_000], b[:50_000]).x.compute()
    baseline, expected = timed(lambda: np.linalg.lstsq(a, b)[0])
    own, found = timed(lambda: hd.lstsq(a, b).x.compute())
    assert np.linalg.norm(b - a @ found) <= (1 + 1e-10) * np.linalg.norm(b - a @ expected)
    report("Least squares, 1,000,000 × 100", "NumPy", baseline, own)


def qr(options):
    from threadpoolctl import threadpool_limits

    a, _ = table()
    dask.compute(*hd.qr(a[:50_000]))
    own, (q, r) = timed(lambda: dask.compute(*hd.qr(a)))
    np.testing.assert_allclose(q.T @ q, np.eye(100), atol=1e-12)
    np.testing.assert_allclose((q[::97] @ r) / r.diagonal(), a[::97] / r.diagonal(), atol=1e-14)
    del q
    times = []
    for rows in (
        2500,
        10_000,
        125_000,
    ):  # The baseline gets its best chunks, and one BLAS thread a task.
        A = da.from_array(a, (rows, -1), name=False)
        with threadpool_limits(1):
            times.append(timed(lambda A=A: dask.compute(*da.linalg.qr(A)))[0])
    note = f"its times by chunks: {', '.join(f'{seconds:.1f}' for seconds in times)}"
    report("Q and R, 1,000,000 × 100", "dask.array", min(times), own, note)


def main():
    jobs = {job.__name__: job for job in (cells, neighbours, lstsq, qr, recommender)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=", ".join(jobs))
    parser.add_argument("--cells", type=int, default=120_000)
    parser.add_argument("--ratings", type=int, default=20_000_000)
    parser.add_argument("--folder", type=Path, help="Keep the files here between runs.")
    options = parser.parse_args()
    print_header("Work", "Baseline", "Baseline, s", "Ours, s", "Ratio", "")
    for name in options.jobs or jobs:
        jobs[name](options)


if __name__ == "__main__":
    main()
