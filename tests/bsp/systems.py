"""Systems with known answers, programs for the resident runner, and ways to look at a cluster."""

import os
import signal
import time

import numpy as np
import scipy.sparse as sp

from hama_dask.bsp import resident
from hama_dask.solvers.linear.system import Iterate


def laplacian(side):
    """The 5-point Poisson matrix of a square grid."""
    line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    return sp.csr_array(sp.kronsum(line, line))


def system(rng, side=30):
    A = laplacian(side)
    return A, rng.standard_normal(A.shape[0])


def assert_solves(A, b, x, rtol=1e-8):
    assert np.linalg.norm(b - A @ np.asarray(x)) <= 1.01 * rtol * np.linalg.norm(b)


def run(op, program, x, callback=None):
    """Run ``program(journal, A, x)`` on the peers of a partitioned matrix."""
    return resident.run(op.operator, program, {"x": (x, "v", x.dtype)}, callback)


def smoothing(steps, pause, journal, A, x):
    """x ← x - Ax/8, slowly enough to be interrupted. Says at which step its last attempt began."""
    x = (journal.resume(Iterate) or Iterate(x.copy())).x
    y, began = x.zeros(), len(journal.history)
    while len(journal.history) < steps:
        A.apply(x, y)
        A.comm.each(_smooth, x, y)
        time.sleep(pause)
        journal.step(A.comm.total(np.vdot, x, x), Iterate(x))
    return {"x": x, "began": began, "peers": max(A.comm.peer_of) + 1, "history": journal.history}


def _smooth(x, y):
    x -= y / 8


def smoothed(A, x, steps):
    for _ in range(steps):
        x = x - A @ x / 8
    return x


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)


def kill(client, worker, sign=signal.SIGKILL):
    """Signal the process of one of the test's own workers."""
    os.kill(client.run(os.getpid, workers=[worker])[worker], sign)


def replace_worker(client, worker):
    """Kill a worker, and wait until its nanny has started another."""
    count = len(client.nthreads())
    kill(client, worker)
    eventually(lambda: worker not in (workers := client.nthreads()) and len(workers) == count)


def scheduler_keys(client):
    return client.run_on_scheduler(lambda dask_scheduler: set(dask_scheduler.tasks))


def transfers(client):
    """The keys that workers have fetched from each other since the last call, and their bytes."""

    def drain(dask_worker):
        log = list(dask_worker.transfer_incoming_log)
        dask_worker.transfer_incoming_log.clear()
        return [item for entry in log for item in entry["keys"].items()]

    return dict(item for items in client.run(drain).values() for item in items)
