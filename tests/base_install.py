"""Run by .ci/installed, where no extra is installed: the product works, and extras are named."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
from distributed import Client

import hama_dask as hd

NEEDING = [
    ("hdf5", lambda: hd.read("a.h5ad")),
    ("parquet", lambda: hd.read("a.parquet")),
    ("s3", lambda: hd.read("s3://bucket/a.mtx")),
    ("hypergraph", lambda: hd.partition(hd.eye(9), 2, "hypergraph")),
    ("plot", lambda: hd.plot.spy(hd.eye(9))),
]


def solve_from_a_store():
    A, x = hd.read("a.zarr"), np.random.default_rng(0).random(900)
    np.testing.assert_allclose(hd.solve(A, A @ x, rtol=1e-12).x.compute(), x, atol=1e-8)


def refusal(call):
    try:
        call()
    except hd.MissingExtraError as error:
        return str(error)
    return "no error"


if __name__ == "__main__":
    assert not find_spec("s3fs"), "with s3fs, the URL above would be looked up"
    hd.write(hd.gallery.poisson((30, 30)), "a.zarr")
    solve_from_a_store()
    with Client(n_workers=2, host="127.0.0.1", dashboard_address="127.0.0.1:0"):
        solve_from_a_store()
    Path("a.h5ad").touch()
    Path("a.parquet").touch()
    for extra, call in NEEDING:
        assert f'pip install ".[{extra}]"' in refusal(call), (extra, refusal(call))
    print("The base install works.")
