"""Peak memory and time of conversions that are larger than the budget.

    python -m benchmarks.memory [--memory 500MB] [--gigabytes 2] [--cluster] [CHAIN ...]

A chain takes a stored matrix of random values to another format and back, and checks the result.
Sparse matrices have a million rows at any size. Workers are limited to twice the budget.
"""

import argparse
import importlib
import multiprocessing
import os
import shutil
import tempfile
import time
import warnings
from contextlib import nullcontext
from pathlib import Path

import dask
import numpy as np
import psutil
from dask.utils import parse_bytes
from distributed import Client

import hama_dask as hd

from .harness import loopback_cluster, peak_memory, print_header, print_row

ROWS = 1_000_000
LIBRARIES = {".h5ad": "h5py", ".parquet": "pyarrow.dataset"}


def row_runs(A, nbytes=32 << 20):
    step = max(1, A.shape[0] * nbytes // A.blocks.nbytes)
    return ((top, A[top : top + step].compute()) for top in range(0, A.shape[0], step))


def to_csc_h5ad(A, path):
    """A's arrays, labelled as CSC: the file holds A's transpose."""
    import h5py

    with h5py.File(path, "w") as file:
        group = file.create_group("X")
        group.attrs.update({"encoding-type": "csc_matrix", "shape": A.shape[::-1]})
        for name, size, dtype in (
            ("data", A.nnz, "f8"),
            ("indices", A.nnz, "i4"),
            ("indptr", A.shape[0] + 1, "i8"),
        ):
            group.create_dataset(name, (size,), dtype)
        at = 0
        for top, rows in row_runs(A):
            group["data"][at : at + rows.nnz] = rows.data
            group["indices"][at : at + rows.nnz] = rows.indices
            group["indptr"][top : top + len(rows.indptr)] = rows.indptr.astype(np.int64) + at
            at += rows.nnz


def to_parquet(A, path):
    """Triples with rows and columns swapped, so that they come in no useful order."""
    import pyarrow.parquet

    path.mkdir()
    for top, rows in row_runs(A):
        rows = rows.tocoo()
        table = pyarrow.table({"row": rows.col, "col": rows.row + top, "value": rows.data})
        pyarrow.parquet.write_table(
            table, path / f"{top}.parquet", use_dictionary=False, compression=None
        )


def to_csv(A, path):
    import pyarrow.csv

    with open(path, "wb") as file:
        for _, rows in row_runs(A):
            table = pyarrow.table(list(rows.T), [str(k) for k in range(A.shape[1])])
            pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False))


# Whether the matrix is sparse, the file, another library's writer, and whether it transposes.
CHAINS = {
    "mtx": (True, "a.mtx", None, False),
    "npz": (True, "a.npz", None, False),
    "h5ad": (True, "csc.h5ad", to_csc_h5ad, True),
    "parquet": (True, "a.parquet", to_parquet, True),
    "npy": (False, "a.npy", None, False),
    "dense-mtx": (False, "dense.mtx", None, False),
    "csv": (False, "a.csv", to_csv, False),
}


def convert(source, target):
    """``source`` is a file, or the kind and bytes of a random matrix."""
    if isinstance(source, Path):
        return hd.write(hd.read(source), target)
    sparse, nbytes = source
    if sparse:
        return hd.write(hd.random((ROWS, ROWS), density=nbytes / 12 / ROWS**2, seed=0), target)
    return hd.write(hd.random((int(nbytes / 8 / 1000), 1000), seed=0), target)


def load(source):
    """An idle process has the package and the format's library loaded, and has run a kernel."""
    importlib.import_module(LIBRARIES.get(getattr(source, "suffix", ""), "distributed"))
    hd.norm(hd.random((300, 300), density=0.1, seed=0)).compute(scheduler="synchronous")
    return os.getpid(), psutil.Process().memory_info().rss


def measured(source, target, budget, address):
    """In a fresh process: the seconds, its peak above idle, and the workers' above their start."""
    with Client(address) if address else nullcontext() as client:
        dask.config.set({"hama.memory": budget})
        pids = [
            pid for pid, _ in [load(source), *(client.run(load, source).values() if client else ())]
        ]
        start = time.perf_counter()
        peaks = peak_memory(lambda: convert(source, target), pids)
        return time.perf_counter() - start, peaks


def remove(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink()


def chain(name, folder, nbytes, measure):
    sparse, file, foreign, transposes = CHAINS[name]
    first, middle, last = folder / f"{sparse}.zarr", folder / file, folder / "back.zarr"
    if not first.exists():
        kind = "sparse" if sparse else "dense"
        measure(f"{kind} random to .zarr", (sparse, nbytes), first)
    A = hd.read(first)
    if foreign:
        foreign(A, middle)
    else:
        measure(f".zarr to {file}", first, middle)
    measure(f"{file} to .zarr", middle, last)
    B, rng = hd.read(last), np.random.default_rng(0)
    x, y = rng.random(B.shape[1]), rng.random(B.shape[0])
    want = x[: A.shape[0]] @ (A[: len(x), : len(y)] @ y) if transposes else y @ (A @ x)
    np.testing.assert_allclose((y @ (B @ x)).compute(), want.compute(), rtol=1e-11)
    assert B.nnz == A.nnz
    remove(middle)
    remove(last)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chains", nargs="*", metavar="CHAIN", help=", ".join(CHAINS))
    parser.add_argument("--memory", default="500MB")
    parser.add_argument("--gigabytes", type=float, default=2)
    parser.add_argument("--cluster", action="store_true")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Sending large graph")  # the vectors that check the result
    budget, names = parse_bytes(options.memory), options.chains or list(CHAINS)
    limit = max(2 * budget, 600 << 20)
    with (
        loopback_cluster(2, memory_limit=limit) if options.cluster else nullcontext() as client,
        dask.config.set({"hama.memory": budget}),
        tempfile.TemporaryDirectory() as folder,
    ):
        workers = client.run(os.getpid) if client else None

        def measure(step, source, target):
            address = client.scheduler.address if client else None
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                seconds, (own, *others) = pool.apply(measured, (source, target, budget, address))
            cells = [f"{peak / budget:.2f}" for peak in [own, *sorted(others)[-1:]]]
            print_row(step, f"{seconds:.1f}", *cells)

        print_header("Step", "Seconds", "Peak / budget", *(["On workers"] if client else []))
        for name in names:
            chain(name, Path(folder), options.gigabytes * 1e9, measure)
        assert not client or client.run(os.getpid) == workers, "a worker was killed"


if __name__ == "__main__":
    main()
