"""Run by .ci/lowest: a short use of each library, at the lowest version that we allow."""

import shutil
import tarfile

import numpy as np
import pandas as pd
import scipy.sparse as sp
import zarr
from distributed import Client

import hama_dask as hd


def files(a):
    labelled = hd.asmatrix(a, row_labels=[f"r{k}" for k in range(a.shape[0])])
    for name in "a.zarr", "a.h5ad", "a.parquet", "a.csv.gz":
        hd.write(labelled.to_dense() if "csv" in name else labelled, name)
        found = hd.read(name)
        np.testing.assert_array_equal(found.toarray(), a.toarray())
        assert found.row_labels.tolist() == labelled.row_labels.tolist(), name


def archives(a):
    hd.write(a, "a.mtx")
    with tarfile.open("a.tar.gz", "w:gz") as archive:
        archive.add("a.mtx", "a/a.mtx")
    np.testing.assert_array_equal(hd.read("tar://a/a.mtx::a.tar.gz").toarray(), a.toarray())
    zarr.open_group("g", mode="w", zarr_format=2).create_array("X", shape=(3, 2), dtype="f8")[:] = 1
    shutil.make_archive("g", "zip", "g")
    assert hd.read("zip://::g.zip", format="zarr").sum().compute() == 6


def algebra(a):
    A = hd.asmatrix(hd.asmatrix(a, chunks=20).to_dask())
    np.testing.assert_allclose((A @ A.T).toarray(), (a @ a.T).toarray())
    frame = pd.DataFrame({"row": ["ann", "bo"], "col": ["tea", "jam"], "value": [1, 2]})
    assert hd.from_triples(frame).to_frame().to_dict() == frame.to_dict()


def solve(**options):
    A, x = hd.gallery.poisson((30, 30)), np.random.default_rng(0).random(900)
    np.testing.assert_allclose(hd.solve(A, A @ x, **options).x.compute(), x, atol=1e-5)


if __name__ == "__main__":
    matrix = sp.random_array((53, 31), density=0.2, rng=0, format="csr")
    for check in files, archives, algebra:
        check(matrix)
    solve()
    solve(method="cg", preconditioner="jacobi")
    with Client(n_workers=2, host="127.0.0.1", dashboard_address="127.0.0.1:0"):
        solve(method="cg", preconditioner="jacobi")
    print("The lowest versions work.")
