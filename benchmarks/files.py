"""Reading and writing files, beside the library that users would otherwise call.

    python -m benchmarks.files [--entries 10e6] [--cluster] [CASE ...]

Files are in the page cache. Every read ends with the whole matrix in this process.
"""

import argparse
import gzip
import shutil
import tempfile
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse as sp

import hama_dask as hd

from .harness import best_time, loopback_cluster, milliseconds, print_header, print_row, versus


def operand(entries):
    """About 20 entries a row, at random places, with random values."""
    rng, size = np.random.default_rng(0), max(1, entries // 20)
    indices = rng.integers(size, size=20 * size, dtype=np.int32)
    indptr = np.arange(size + 1, dtype=np.int32) * 20
    matrix = sp.csr_array((rng.standard_normal(20 * size), indices, indptr), (size, size))
    matrix.sum_duplicates()
    return matrix


def dense_operand(entries):
    return np.random.default_rng(0).standard_normal((int(entries**0.5),) * 2)


def mtx(arrange, suffix=""):
    def case(entries, folder):
        path = folder / "a.mtx"
        scipy.io.mmwrite(
            path, arrange(operand(entries)), symmetry=getattr(arrange, "symmetry", "general")
        )
        if suffix:
            with (
                open(path, "rb") as plain,
                gzip.open(path := folder / "a.mtx.gz", "wb", 1) as packed,
            ):
                shutil.copyfileobj(plain, packed)

        def peer():
            matrix = scipy.io.mmread(path)
            return matrix.tocsr() if sp.issparse(matrix) else matrix

        return lambda: hd.read(path).compute(), "mmread(...).tocsr()", peer

    return case


def jumbled(matrix):
    matrix, order = matrix.tocoo(), np.random.default_rng(1).permutation(matrix.nnz)
    return sp.coo_array((matrix.data[order], (matrix.row[order], matrix.col[order])), matrix.shape)


def symmetric(matrix):
    return (matrix + matrix.T).tocsc()


symmetric.symmetry = "symmetric"


def counts(matrix):
    return sp.csr_array(
        (np.ceil(abs(matrix.data) * 9).astype(int), matrix.indices, matrix.indptr)
    ).tocsc()


def write_mtx(entries, folder):
    a = operand(entries)
    return (
        lambda: hd.write(a, fresh(folder / "a.mtx")),
        "mmwrite",
        lambda: scipy.io.mmwrite(fresh(folder / "b.mtx"), a, symmetry="general"),
    )


def npz(compressed):
    def case(entries, folder):
        sp.save_npz(path := folder / "a.npz", operand(entries), compressed)
        return lambda: hd.read(path).compute(), "load_npz", lambda: sp.load_npz(path)

    return case


def npy(entries, folder):
    np.save(path := folder / "a.npy", dense_operand(entries))
    return lambda: hd.read(path).compute(), "np.load", lambda: np.load(path)


def csv(entries, folder):
    import pyarrow.csv

    table = pyarrow.table(
        {
            f"c{k}": x
            for k, x in enumerate(
                dense_operand(entries).ravel()[: entries // 101 * 100].reshape(100, -1)
            )
        }
    )
    pyarrow.csv.write_csv(table, path := folder / "a.csv")
    return (
        lambda: hd.read(path).compute(),
        "pyarrow.csv",
        lambda: np.column_stack(pyarrow.csv.read_csv(path).columns),
    )


def parquet(entries, folder):
    import pyarrow.parquet

    a, path = operand(entries).tocoo(), folder / "a.parquet"
    pyarrow.parquet.write_table(pyarrow.table({"row": a.row, "col": a.col, "value": a.data}), path)

    def peer():
        rows, columns, values = (c.to_numpy() for c in pyarrow.parquet.read_table(path).columns)
        return sp.csr_array((values, (rows, columns)))

    return lambda: hd.read(path).compute(), "pyarrow and SciPy", peer


def h5ad(entries, folder):
    import anndata
    import h5py

    anndata.AnnData(operand(entries)).write_h5ad(path := folder / "a.h5ad")

    def peer():
        with h5py.File(path) as file:
            return anndata.io.read_elem(file["X"])

    return lambda: hd.read(path).compute(), "anndata", peer


def store(make, reading):
    def case(entries, folder):
        import anndata
        import zarr

        a, ours, theirs = make(entries), folder / "a.zarr", folder / "b.zarr"

        def peer_write():
            group = zarr.open_group(fresh(theirs))
            anndata.io.write_elem(group, "X", a, dataset_kwargs={"compressors": None})

        if not reading:
            return lambda: hd.write(a, fresh(ours)), "anndata, uncompressed", peer_write
        hd.write(a, ours)
        peer_write()
        return (
            lambda: hd.read(ours).compute(),
            "anndata, uncompressed",
            lambda: anndata.io.read_elem(zarr.open(theirs)["X"]),
        )

    return case


def fresh(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
    return path


CASES = {
    "mtx-by-rows": mtx(sp.csr_array),
    "mtx-by-columns": mtx(sp.csc_array),
    "mtx-jumbled": mtx(jumbled),
    "mtx-symmetric": mtx(symmetric),
    "mtx-integers": mtx(counts),
    "mtx-dense": mtx(lambda matrix: dense_operand(matrix.nnz)),
    "mtx-gz": mtx(sp.csc_array, ".gz"),
    "write-mtx": write_mtx,
    "npz": npz(compressed=True),
    "npz-uncompressed": npz(compressed=False),
    "npy": npy,
    "csv": csv,
    "parquet": parquet,
    "h5ad": h5ad,
    "sparse-store": store(operand, reading=True),
    "dense-store": store(dense_operand, reading=True),
    "write-sparse-store": store(operand, reading=False),
    "write-dense-store": store(dense_operand, reading=False),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--entries", type=float, default=10e6)
    parser.add_argument("--cluster", action="store_true")
    options = parser.parse_args()
    print_header("Case", "Ours, ms", "Peer", "Peer, ms (our speed-up)")
    with loopback_cluster() if options.cluster else nullcontext():
        for name in options.cases or CASES:
            with tempfile.TemporaryDirectory() as folder:
                ours, label, peer = CASES[name](int(options.entries), Path(folder))
                ours()  # loads the kernels
                mine, theirs = best_time(ours, seconds=0.7), best_time(peer, seconds=0.7)
            print_row(name, milliseconds(mine), label, versus(theirs, mine))


if __name__ == "__main__":
    main()
