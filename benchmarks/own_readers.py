"""Our chunk readers and number printer, beside the libraries that could do their work.

    python -m benchmarks.own_readers

Each row times a whole call twice: as it is, and with the library in the place of our code.
"""

import tempfile
import time
import warnings
from contextlib import chdir
from functools import partial
from unittest import mock

import anndata
import h5py
import numpy as np
import scipy.io
import scipy.sparse as sp
import zarr

import hama_dask as hd
from hama_dask.io.hdf5 import reading
from hama_dask.io.zarr import foreign, store


def best(call, repeats=4):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def report(name, ours, library):
    print(f"{name:<40}{ours:8.3f} s{library:8.3f} s{library / ours:7.2f}x", flush=True)


def column_sums(path):
    return hd.read(path).sum(axis=0).compute()


def reads(sparse, dense):
    cells = anndata.AnnData(sparse)
    cells.write_h5ad("plain.h5ad")
    cells.write_h5ad("gzip.h5ad", compression="gzip")
    cells.write_zarr("cells.zarr")
    with h5py.File("dense.h5", "w") as file:
        file["X"] = dense
    zarr.create_array("dense.zarr", data=dense)
    hd.write(sparse, "our-sparse.zarr")
    hd.write(dense, "our-dense.zarr")
    by_h5py = [
        mock.patch.object(
            reading,
            "_array",
            lambda f, r, d: reading._ReopenedDataset(f, d.name, d.shape, d.dtype, d.chunks),
        )
    ]
    by_zarr = [
        mock.patch.object(foreign, "_compressors", lambda array: None),
        mock.patch.object(store, "_read_ours", lambda *arguments: None),
    ]
    for path in [
        "plain.h5ad",
        "gzip.h5ad",
        "dense.h5",
        "cells.zarr",
        "dense.zarr",
        "our-sparse.zarr",
        "our-dense.zarr",
    ]:
        ours = best(partial(column_sums, path))
        for patch in by_h5py + by_zarr:
            patch.start()
        report(f"column sums of {path}", ours, best(partial(column_sums, path)))
        mock.patch.stopall()


def writes(sparse, dense):
    ours = best(lambda: hd.write(sparse, "a.mtx", overwrite=True), 2)
    report("write .mtx; scipy.io.mmwrite", ours, best(lambda: scipy.io.mmwrite("b.mtx", sparse), 2))
    ours = best(lambda: hd.write(dense, "a.csv", overwrite=True), 2)
    library = best(lambda: np.savetxt("b.csv", dense, "%.17g", ","), 1)
    report("write .csv; numpy.savetxt", ours, library)


def main():
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    sparse = sp.random_array((40_000, 10_000), density=0.05, format="csr", dtype="f4", rng=rng)
    sparse.data = np.ceil(-3 * np.log(1 - sparse.data))
    dense = rng.standard_normal((20_000, 1_000))
    print(f"{'':<40}{'ours':>10}{'library':>10}")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        reads(sparse, dense)
        writes(sparse[:10_000].astype(float) / 7, dense[:4_000])


if __name__ == "__main__":
    main()
