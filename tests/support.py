"""Clusters, shared data and random operands for the tests."""

from contextlib import contextmanager
from pathlib import Path

import dask
import numpy as np
import pytest
import scipy.sparse as sp
from distributed import Client, LocalCluster

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"


def shared(name):
    """The path of a shared data file; the test is skipped without it."""
    if not (SHARED / name).exists():
        pytest.skip(f"../shared/data/{name} is absent")
    return SHARED / name


def shared_names(folder):
    """Parameters for a test of each file in a shared folder. Pass each to ``shared``."""
    return sorted(f"{folder}/{p.name}" for p in (SHARED / folder).glob("*")) or [folder]


@contextmanager
def loopback_client(n_workers=2, threads_per_worker=1, **options):
    """A client of worker processes on loopback. Use it through ``client.as_current()``."""
    with (
        # Under Python 3.11, Dask's profiler can deadlock a worker.
        dask.config.set({"distributed.worker.profile.enabled": False}),
        LocalCluster(
            n_workers=n_workers,
            threads_per_worker=threads_per_worker,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            **options,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def random_values(rng, shape, dtype=np.float64):
    dtype = np.dtype(dtype)
    if dtype.kind in "biu":
        return rng.integers(-9 if dtype.kind == "i" else 0, 10, shape).astype(dtype)
    values = rng.standard_normal(shape)
    return (values + 1j * rng.standard_normal(shape) if dtype.kind == "c" else values).astype(dtype)


def random_sparse(rng, shape, density, dtype=np.float64):
    pattern = sp.random_array(shape, density=density, format="csr", rng=rng)
    values = random_values(rng, pattern.nnz, dtype)
    return sp.csr_array((values, pattern.indices, pattern.indptr), shape=shape)
