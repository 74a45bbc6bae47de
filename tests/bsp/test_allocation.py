"""No step may allocate a vector: on a worker, each large temporary is paged in afresh."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp

import hama_dask as hd
from hama_dask.bsp.peer import Peer
from tests.bsp.systems import system

SIDE, STEPS = 200, 12


@pytest.fixture
def temporaries(monkeypatch):
    """Gives the memory that a call's usual step takes beyond what it began with, in vectors."""

    def measure(call):
        step, held, taken = Peer.step, [0], []

        def measured(peer, *args, **state):
            step(peer, *args, **state)
            if peer.endpoint.rank == 0:
                now, peak = tracemalloc.get_traced_memory()
                tracemalloc.reset_peak()
                taken.append(peak - held[-1])
                held.append(now)

        call()  # Compiling is slow while memory is traced.
        monkeypatch.setattr(Peer, "step", measured)
        medians = []
        # Other threads of the process are traced too. Only our own temporaries are in every run.
        for _ in range(3):
            held[:], taken[:] = [0], []
            tracemalloc.start()
            try:
                call()
            finally:
                tracemalloc.stop()
            assert len(taken) >= STEPS - 1
            medians.append(np.median(taken))
        return min(medians) / (8 * SIDE**2)

    return measure


@pytest.mark.parametrize(
    ("method", "preconditioner"),
    [
        *((method, "jacobi") for method in ("cg", "minres", "bicgstab", "gmres", "jacobi")),
        *(("cg", preconditioner) for preconditioner in (None, "ilu", "chebyshev", "amg")),
    ],
)
def test_a_solver_step(temporaries, rng, method, preconditioner):
    A, b = system(rng, SIDE)
    op = hd.partition(A, 2)
    options = {"rtol": 1e-14, "maxiter": STEPS, "check": False}
    assert temporaries(lambda: hd.solve(op, b, method, preconditioner, **options)) < 0.2


def test_a_step_with_a_composed_operator_and_a_fan_in(temporaries, rng):
    A, b = system(rng, SIDE)
    K = hd.partition(A, 4, "cartesian")
    op = K.T @ K + 2 * hd.partition(sp.diags_array(1 + rng.random(SIDE**2)), like=K)
    assert temporaries(lambda: hd.solve(op, b, "cg", None, maxiter=STEPS, check=False)) < 0.2


@pytest.mark.parametrize("method", [hd.lstsq, hd.iterate])
def test_a_step_of_another_method(temporaries, rng, method):
    A, b = system(rng, SIDE)
    op = hd.partition(A / 8, 2)
    assert temporaries(lambda: method(op, b, maxiter=STEPS, check=False)) < 0.2


def test_a_temporary_would_be_seen(temporaries, rng):
    A, b = system(rng, SIDE)
    op, copying = hd.partition(A, 2), hd.BlockPreconditioner(lambda block: np.copy)
    options = {"rtol": 1e-14, "maxiter": STEPS, "check": False}
    assert temporaries(lambda: hd.solve(op, b, "cg", copying, **options)) > 0.5
