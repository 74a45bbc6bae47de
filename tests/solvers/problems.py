"""Systems for the solvers' tests, and the check that they all make."""

import copy
import threading

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

from hama_dask.bsp.bundle import Bundle
from hama_dask.bsp.host import Host
from hama_dask.bsp.peer import Peer
from tests.support import random_sparse, shared

POSITIVE_DEFINITE = ["1138_bus", "bcsstk08", "Dubcova1", "gr_30_30", "mhd4800b", "nos3"]


def shared_matrix(name):
    [path] = shared("matrices").glob(f"{name}.mtx*")
    return sp.csr_array(scipy.io.mmread(path))


def laplacian(n):
    return sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(n, n)).tocsr()


def grid(rows, columns):
    return sp.csr_array(sp.kronsum(laplacian(rows), laplacian(columns)))


def dominant(rng, n, dtype=np.float64, hermitian=False, signs=1):
    """A random matrix whose uneven diagonal outweighs the rest of each row."""
    A = random_sparse(rng, (n, n), min(1, 4 / n), dtype)
    A = A + A.conj().T if hermitian else A
    diagonal = signs * (abs(A).sum(axis=1) + rng.uniform(0.5, 3, n))
    return sp.csr_array(A + sp.diags_array(diagonal), dtype=dtype)


def assert_solved(A, b, result, rtol=1e-8):
    x = result.x.compute()
    residual = np.linalg.norm(b - A @ x, axis=0)
    assert result.converged and result.reason == "converged"
    assert x.shape == b.shape
    assert (residual <= 1.01 * rtol * np.linalg.norm(b, axis=0)).all()
    assert abs(result.residual - np.linalg.norm(residual)) <= 0.05 * rtol * np.linalg.norm(b)
    assert len(result.history) == result.iterations + 1
    return x


def convection(size, wind=0.6):
    """A nonsymmetric grid problem."""
    drift = sp.diags_array([-wind, wind], offsets=[-1, 0], shape=(size, size))
    return sp.csr_array(grid(size, size) + sp.kronsum(drift, drift))


#: Arguments of ``partition``: several parts a peer, and a layout that splits rows and columns.
LAYOUTS = [{"parts": 3, "scheme": "rows"}, {"grid": (2, 2), "block_size": 3}]


class Interrupted(Exception):
    pass


def interrupt(monkeypatch, at):
    """Make runs on threads lose everything at step ``at``, and go on from that step's state.

    Gives a list that gets the steps of each second attempt.
    """
    run, step, seconds = Host.run, Peer.step, []

    def run_twice(host, inputs, resumed, watch):
        states, holdings = [], host.holdings
        barrier = threading.Barrier(len(host.peers))

        def fail(peer, residual, *saved):
            step(peer, residual, *saved)
            if len(peer.history) == at:
                states.append(copy.deepcopy(peer.snapshot(peer.named(*saved))))
                barrier.wait(60)
                raise Interrupted

        with monkeypatch.context() as patch, pytest.raises(Interrupted):
            patch.setattr(Peer, "step", fail)
            run(host, inputs, resumed, watch)
        second = Host(host.job, holdings)
        result = run(second, inputs, Bundle.merge(states), watch)
        seconds.append(len(second.history) - at)
        return result

    monkeypatch.setattr(Host, "run", run_twice)
    return seconds
