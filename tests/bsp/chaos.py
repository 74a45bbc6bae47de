"""Kill a worker at a seeded random moment of each job, and check the answer.

    python -m tests.bsp.chaos [--seeds FIRST LAST] [--freeze] [JOB ...]

The seeds, by default 0 to 49, go round the jobs. A few also run with the tests.
"""

import argparse
import faulthandler
import os
import signal
import sys
import threading
import time
import traceback
from contextlib import contextmanager, suppress
from typing import NamedTuple
from unittest import mock

import dask
import numpy as np
import scipy.sparse as sp
from scipy.fft import dstn, idstn
from scipy.sparse import csgraph
from scipy.sparse.linalg import cg

import hama_dask as hd
from hama_dask.bsp.cluster import attempts, saving
from tests.bsp.systems import assert_solves, laplacian
from tests.stepping import leapfrog
from tests.support import loopback_client, random_sparse

SIDE = 150
# A budget under which the matrices of the streamed jobs do not fit.
TIGHT = {"hama.memory": "4MB"}

# A job makes its input, and gives the work to disturb, which checks its own answer.


def _varied(rng, side=SIDE, shift=1e-3):
    """A Poisson matrix with values that no format can leave out."""
    scale = sp.diags_array(rng.uniform(1, 2, side**2))
    return sp.csr_array(scale @ (laplacian(side) + shift * sp.eye_array(side**2)) @ scale)


def set_up(rng):
    A, x = _varied(rng), rng.random(SIDE**2)
    return lambda: np.testing.assert_allclose(hd.partition(A, 4) @ x, A @ x, atol=1e-9)


def product(rng):
    A, x = _varied(rng), rng.random(SIDE**2)
    op = hd.partition(A, 6, "cartesian")
    return lambda: np.testing.assert_allclose(op.T @ (op @ x), A.T @ (A @ x), atol=1e-9)


def dense_algebra(rng):
    a = rng.random((400, 400))
    A = hd.asmatrix(a, chunks=100)
    return lambda: np.testing.assert_allclose(((A + A.T) @ A).compute(), (a + a.T) @ a)


def sparse_algebra(rng):
    a = _varied(rng)
    A, expected = hd.asmatrix(a, chunks=(4000, -1)), a @ a.T + a

    def work():
        assert abs((A @ A.T + A).compute() - expected).max() < 1e-9

    return work


def solver(method, preconditioner="jacobi", partitioned=True, side=SIDE):
    def job(rng):
        A, b = _varied(rng, side), rng.standard_normal(side**2)
        op = hd.partition(A, 4) if partitioned else A
        return lambda: assert_solves(A, b, hd.solve(op, b, method, preconditioner).x)

    return job


def time_steps(rng):
    """A ``Solver`` of a composed operator, whose vector stays in its parts."""
    k, m, start = _varied(rng), sp.diags_array(rng.uniform(1, 2, SIDE**2)), rng.random(SIDE**2)
    K = hd.partition(k, 4, "cartesian")
    M = hd.partition(m, like=K)
    stepper, expected = hd.Solver(M + K, rtol=1e-10), start
    for _ in range(4):
        expected = cg(m + k, m @ expected, rtol=1e-12)[0]

    def work():
        u = start
        for _ in range(4):
            u = stepper.solve(M @ u, x0=u).x
        np.testing.assert_allclose(u, expected, atol=1e-7)

    return work


def kept_multigrid(rng):
    """A ``Solver`` that is used again after the loss of the worker that held its hierarchy."""
    A, loads = _varied(rng, 240, shift=0), rng.standard_normal((3, 240**2))
    kept = hd.Solver(hd.partition(A, 4), "cg", "amg")

    def work():
        for b in loads:
            assert_solves(A, b, kept.solve(b).x)

    return work


def multigrid_set_up(rng):
    """Nearly all the time goes to making hierarchies, so that the kill meets that."""
    A, b = _varied(rng, 240, shift=0), rng.standard_normal(240**2)
    op = hd.partition(A, 4)
    doubled = hd.partition(2 * A, like=op)

    def work():
        renewed = hd.Solver(op, "cg", "amg", rtol=0.1).with_values(doubled)
        assert_solves(2 * A, b, renewed.solve(b).x, 0.1)

    return work


def composed(rng):
    """A sum with a product in it, in a solve and in ``@``."""
    k, b = _varied(rng, 100), rng.standard_normal(100**2)
    K, formed = hd.partition(k, 4), k.T @ k + 5 * sp.eye_array(100**2)
    op = K.T @ K + 5 * hd.eye(100**2)

    def work():
        assert_solves(formed, b, hd.solve(op, b, "cg").x)
        np.testing.assert_allclose(op @ b, formed @ b, atol=1e-9)

    return work


def iterate(rng):
    A, c = _varied(rng, shift=0.02), rng.standard_normal(SIDE**2)
    identity = sp.eye_array(SIDE**2)
    B = sp.csr_array(identity - sp.diags_array(1 / A.diagonal()) @ A)
    op = hd.partition(B, 4)
    return lambda: assert_solves(identity - B, c, hd.iterate(op, c).x)


def lstsq(rng):
    A = sp.vstack([_varied(rng, 100), sp.eye_array(100**2) / 10], "csr")
    x, op = rng.standard_normal(100**2), hd.partition(A, 4)
    return lambda: np.testing.assert_allclose(hd.lstsq(op, A @ x).x, x, atol=1e-3)


def _clustered(grid=(190, 150)):
    """A Poisson matrix, and its three largest eigenvalues, which are slow to find."""
    axes = (2 - 2 * np.cos(np.pi * np.arange(1, n + 1) / (n + 1)) for n in grid)
    return hd.gallery.poisson(grid).compute(), np.sort(np.add.outer(*axes), axis=None)[-3:]


def eigsh(rng):
    A, expected = _clustered()
    op = hd.partition(A, 4)

    def work():
        w, V = map(np.asarray, hd.eigsh(op, 3))
        np.testing.assert_allclose(w, expected)
        np.testing.assert_allclose(A @ V, V * w, atol=1e-4)

    return work


def modes(rng):
    A, highest = _clustered()
    op = hd.partition(A, 4)
    M = hd.partition(2 * sp.eye_array(A.shape[0]), like=op)

    def work():
        w, V = map(np.asarray, hd.eigsh(op, 3, "SA", M=M))
        np.testing.assert_allclose(2 * w, 8 - highest[::-1])
        np.testing.assert_allclose(A @ V, 2 * V * w, atol=1e-10)

    return work


def eigs(rng):
    A, expected = _clustered((110, 90))
    op = hd.partition(A, 4)
    return lambda: np.testing.assert_allclose(hd.eigs(op, 3)[0], expected[::-1])


def expm_multiply(rng):
    A, b = _clustered()[0], rng.standard_normal(190 * 150)
    op, sizes = hd.partition(A, 4), (190, 150)
    values = np.add.outer(*(2 - 2 * np.cos(np.pi * np.arange(1, n + 1) / (n + 1)) for n in sizes))
    expected = idstn(np.exp(-2000 * values) * dstn(b.reshape(sizes), 1), 1).ravel()
    return lambda: np.testing.assert_allclose(hd.expm_multiply(op, b, -2000), expected, atol=1e-10)


def svds(rng):
    A, expected = _clustered()
    op = hd.partition(A, 4, vectors="free")

    def work():
        U, s, Vt = map(np.asarray, hd.svds(op, 3))
        np.testing.assert_allclose(s, expected[::-1])
        np.testing.assert_allclose(A @ Vt.T, U * s, atol=1e-4)

    return work


def pca(rng):
    A = random_sparse(rng, (10_000, 1000), 0.02)
    expected = np.linalg.eigvalsh(np.cov(A.toarray().T))[:-4:-1]
    return lambda: np.testing.assert_allclose(hd.pca(A, 3).explained_variance, expected, 1e-5)


def _roads(rng):
    return abs(_varied(rng, 250))


def pagerank(rng):
    A = _roads(rng)
    walk, expected = (sp.diags_array(1 / A.sum(1)) @ A).T, np.full(A.shape[0], 1 / A.shape[0])
    for _ in range(200):
        expected = 0.85 * (walk @ expected) + 0.15 / A.shape[0]
    return lambda: np.testing.assert_allclose(hd.graph.pagerank(A), expected, 1e-4)


def bfs(rng):
    A = _roads(rng)
    expected = csgraph.dijkstra(A, indices=0, unweighted=True)
    return lambda: np.testing.assert_array_equal(hd.graph.bfs(A, 0), expected)


def shortest_paths(rng):
    A = _roads(rng)
    expected = csgraph.dijkstra(A, indices=0)
    return lambda: np.testing.assert_allclose(hd.graph.shortest_paths(A, 0), expected)


def components(rng):
    A = abs(random_sparse(rng, (300_000, 300_000), 3e-6))
    count, expected = csgraph.connected_components(A, directed=False)

    def work():
        found = np.asarray(hd.graph.components(A))
        assert len(set(found)) == len(set(zip(found, expected, strict=True))) == count

    return work


def own_program(rng):
    A, given = laplacian(12), leapfrog.start(rng.standard_normal(144))
    with dask.config.set(scheduler="threads"):
        expected = hd.run(leapfrog.leapfrog(0.1), A, **given, steps=120)
    op, step = hd.partition(A, 4, "cartesian"), leapfrog.leapfrog(0.1, pause=0.005)
    return lambda: leapfrog.assert_same(hd.run(step, op, **given, steps=120), expected)


def streamed(job):
    def tight(rng):
        with dask.config.set(TIGHT):
            work = job(rng)

        def work_tightly():
            with dask.config.set(TIGHT):
                work()

        return work_tightly

    return tight


def on_disk(rng):
    A, b = _varied(rng, 240, shift=0.05), rng.standard_normal(240**2)
    op = hd.partition(A, 4)
    assert op.operator.streamed

    def work():
        assert_solves(A, b, hd.solve(op, b, "cg").x)
        np.testing.assert_allclose(op @ b, A @ b, atol=1e-9)

    return work


JOBS = {
    "set-up": set_up,
    "product": product,
    "dense algebra": dense_algebra,
    "sparse algebra": sparse_algebra,
    "cg": solver("cg"),
    "cg with set-up": solver("cg", partitioned=False, side=240),
    "time steps": time_steps,
    "composed": composed,
    "multigrid": solver("cg", "amg", side=240),
    "multigrid set-up": multigrid_set_up,
    "kept multigrid": kept_multigrid,
    "minres": solver("minres"),
    "bicgstab": solver("bicgstab"),
    "gmres": solver("gmres", side=100),
    "auto": solver("auto", "auto"),
    **{job.__name__: job for job in (iterate, lstsq, eigsh, modes, eigs, expm_multiply, svds, pca)},
    **{job.__name__: job for job in (pagerank, bfs, shortest_paths, components)},
    "own program": own_program,
    "streamed cg": streamed(on_disk),
    "streamed set-up": streamed(set_up),
    "streamed iterate": streamed(iterate),
    "streamed dense algebra": streamed(dense_algebra),
    "streamed sparse algebra": streamed(sparse_algebra),
    "streamed pagerank": streamed(pagerank),
}


class Outcome(NamedTuple):
    right: bool
    #: Seconds: undisturbed, to the kill, and with it.
    usual: float
    moment: float
    taken: float
    #: Whether an attempt went on from a checkpoint.
    resumed: bool


@contextmanager
def mortal_client(workers=2, **options):
    """A client of workers that may be killed again and again. Their nannies replace them."""
    # A cluster gives up a worker that is down, even anew, this long after it was lost.
    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1d"}),
        loopback_client(workers, silence_logs=50, **options) as client,
    ):
        yield client


def often(nbytes):
    """A checkpoint interval at which short runs have some."""
    return 0.01


def trial(client, job, seed, sign=signal.SIGKILL):
    rng = np.random.default_rng(seed)
    client.wait_for_workers(len(client.cluster.workers))
    work, resumes, bundles = JOBS[job](rng), [], saving.Saver.bundles

    def noted(saver, staged):
        resumes.extend(found := bundles(saver, staged))
        return found

    with (
        mock.patch.object(attempts, "checkpoint_interval", often),
        mock.patch.object(saving.Saver, "bundles", noted),
    ):
        work()  # New workers import and load kernels.
        usual, share = _timed(work), rng.random()
        victim = int(rng.choice(sorted(client.run(os.getpid).values())))
        struck = threading.Event()
        while not struck.is_set():  # A run may be quicker than the last.
            moment, right = share * usual, True
            timer = threading.Timer(moment, lambda: (struck.set(), os.kill(victim, sign)))
            timer.start()
            start = time.perf_counter()
            try:
                work()
            except Exception:
                traceback.print_exc()
                right = False
            timer.cancel()
            timer.join()
            taken, share = time.perf_counter() - start, 0.9 * share
            if not right:
                break
    while victim in _pids(client):
        time.sleep(0.05)
    return Outcome(right, usual, moment, taken, bool(resumes))


def _pids(client):
    with suppress(OSError):
        return client.run(os.getpid, on_error="ignore").values()
    return ()


def _timed(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=", ".join(JOBS))
    parser.add_argument("--seeds", type=int, nargs=2, default=(0, 49), metavar=("FIRST", "LAST"))
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--freeze", action="store_true", help="stop the worker, with a ttl of 5 s")
    parser.add_argument("--patience", type=float, default=120, help="seconds that mean a hang")
    options = parser.parse_args()
    jobs, wrong = options.jobs or list(JOBS), 0
    sign = signal.SIGSTOP if options.freeze else signal.SIGKILL
    ttl = {"worker_ttl": "5s"} if options.freeze else {}
    with mortal_client(options.workers, scheduler_kwargs=ttl) as client, client.as_current():
        for seed in range(options.seeds[0], options.seeds[1] + 1):
            job = jobs[seed % len(jobs)]
            faulthandler.dump_traceback_later(options.patience, exit=True)
            right, usual, moment, taken, resumed = trial(client, job, seed, sign)
            wrong += not right
            print(
                f"{seed:3} {job:24} {'right' if right else 'WRONG'}: killed at {moment:.2f} s of "
                f"{usual:.2f}, done at {taken:.2f}" + ", from a checkpoint" * resumed,
                flush=True,
            )
        faulthandler.cancel_dump_traceback_later()
    return wrong


if __name__ == "__main__":
    sys.exit(main())
