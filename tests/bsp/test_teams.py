"""What must hold when each peer has a team of threads. The systems are large enough to get one."""

import multiprocessing
import signal
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import dask
import numpy as np
import psutil
import pytest
import scipy.sparse as sp
from threadpoolctl import threadpool_info, threadpool_limits

import hama_dask as hd
from hama_dask.kernels.python_strips import map_strips
from hama_dask.kernels.team import team_size
from hama_dask.operators.central import Central
from tests.bsp.chaos import mortal_client
from tests.bsp.systems import assert_solves, eventually, kill, run, system


@pytest.fixture
def many_threads():
    with dask.config.set(num_workers=16):
        yield


def solved(A, b):
    return hd.solve(A, b, "cg", "amg").x.compute()


def test_solves_at_once_give_the_bits_of_one_alone(many_threads, rng):
    A, b = system(rng, 260)
    expected, solver = solved(A, b), hd.Solver(A, "cg", "amg")
    assert_solves(A, b, expected)
    # So many at once that some get no helpers, and take all their strips themselves.
    with ThreadPoolExecutor(8) as pool:
        alike = [pool.submit(solved, A, b) for _ in range(6)]
        sharing = {k: pool.submit(solver.solve, np.roll(b, k)) for k in range(3)}
    for future in alike:
        np.testing.assert_array_equal(future.result(), expected)
    for k, future in sharing.items():
        assert_solves(A, np.roll(b, k), future.result().x)


def test_python_calls_do_not_grow_with_the_threads(rng):
    A, b = system(rng, 400)

    def calls_a_step(threads):
        calls = []
        with dask.config.set(num_workers=threads):
            solver = hd.Solver(A, "cg", "amg")
            solver.solve(b)
            threading.setprofile(lambda *_: calls.append(None))  # It hears the peers: they are new.
            try:
                steps = solver.solve(b[::-1]).iterations
            finally:
                threading.setprofile(None)
        return len(calls) / steps

    assert 0 < calls_a_step(64) < 1.5 * calls_a_step(2)


def _solve_again(A, b, expected):
    np.testing.assert_array_equal(solved(A, b), expected)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_that_is_forked_during_a_solve_can_solve(many_threads, rng):
    A, b = system(rng, 260)
    child = multiprocessing.get_context("fork").Process(
        target=_solve_again, args=(A, b, solved(A, b))
    )

    def fork(*_):
        child.start()
        raise InterruptedError

    with pytest.raises(InterruptedError):
        hd.iterate(sp.eye_array(len(b)) - A / 8, b, rtol=0, maxiter=10**9, callback=fork)
    child.join(90)
    code = child.exitcode
    child.kill()
    assert code == 0


def test_ctrl_c_stops_a_team_and_leaves_it_for_the_next_call(many_threads, rng):
    A, b = system(rng, 260)
    expected, B = solved(A, b), sp.eye_array(len(b)) - A / 8
    threads = psutil.Process().num_threads()
    for _ in range(3):
        with pytest.raises(KeyboardInterrupt):
            interrupt = partial(signal.raise_signal, signal.SIGINT)
            hd.iterate(B, b, rtol=0, maxiter=10**9, callback=lambda *_, it=interrupt: it())
        eventually(lambda: psutil.Process().num_threads() < threads + 15)  # No second team.
    np.testing.assert_array_equal(solved(A, b), expected)


def _blas_threads(*_):
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def _looking_at_blas(journal, A, x):
    return {"team": team_size(), "blas": set().union(*map_strips(_blas_threads, 4))}


@pytest.mark.parametrize("threads", [1, 16])
def test_blas_has_one_thread_with_or_without_a_team(threads, rng):
    A, b = system(rng, 260)
    with threadpool_limits(2, "blas"), dask.config.set(num_workers=threads):
        before = _blas_threads()
        assert run(hd.partition(A), _looking_at_blas, b) == {"team": threads, "blas": {1}}
        assert _blas_threads() == before


@pytest.mark.parametrize("budget", [16e6, 60e6])
def test_many_threads_keep_to_the_budget(budget, rng):
    A, b = system(rng, 300)
    A = sp.csr_array(A + sp.diags_array(1 + rng.random(len(b))))
    A.data *= 1 + 1e-3 * rng.random(A.nnz)
    with dask.config.set({"num_workers": 64, "hama.memory": int(budget)}):
        hd.lstsq(A, b, maxiter=20, check=False)  # Loading kernels takes memory too.
        tracemalloc.start()
        try:
            x = hd.lstsq(A, b).x.compute()
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert_solves(A, b, x, 1e-6)
    assert peak < budget


def test_workers_with_teams_give_the_bits_of_threads_even_after_a_loss(rng):
    A, b = system(rng, 260)
    with dask.config.set(num_workers=6):
        expected = solved(hd.partition(A, 2), b)
    with mortal_client(threads_per_worker=3) as client, client.as_current():
        op = hd.partition(A, 2)
        assert run(op, _looking_at_blas, b) == {"team": 3, "blas": {1}}
        np.testing.assert_array_equal(solved(op, b), expected)
        kill(client, min(client.nthreads()))
        np.testing.assert_array_equal(solved(op, b), expected)


def _gathering(journal, A, x):
    return {"whole": A.rows().gathered()}


@pytest.mark.parametrize("varied", [False, True])
def test_encoded_rows_are_gathered_sorted_as_the_factors_need(many_threads, varied, rng):
    A, b = system(rng, 260)
    A = sp.csr_array(A + sp.diags_array(varied * rng.random(len(b))))
    whole = run(hd.partition(A), _gathering, b)["whole"]
    for name in "indptr", "indices", "data":
        np.testing.assert_array_equal(getattr(whole, name), getattr(A, name))


@pytest.mark.parametrize("scheme", ["rows", "cartesian"])
def test_the_rows_of_several_parts_are_gathered_whole(scheme, rng):
    A = sp.random_array((300, 300), density=0.01, format="csr", rng=rng)  # Some rows are empty.
    A.data[::7] = 0  # Stored zeros belong to the pattern.
    op = hd.partition(A, 4, scheme)
    found = run(op, _gathering_in_order, np.ones(300))
    expected = A[found["order"]][:, found["order"]].sorted_indices()
    for name in "indptr", "indices", "data":
        np.testing.assert_array_equal(getattr(found["whole"], name), getattr(expected, name))


def _gathering_in_order(journal, A, x):
    whole, order = A.rows().gathered(), Central(A.range, int, None).gather(A.range.indices)
    return {} if whole is None else {"whole": whole, "order": order}


def test_one_worker_gives_the_bits_of_as_many_threads(rng):
    A, b = system(rng, 260)
    order = rng.permutation(len(b))
    A = sp.csr_array(A[order][:, order])
    with dask.config.set(num_workers=3):
        expected = hd.Solver(A, "cg", "amg").solve(b).x.compute()
    with mortal_client(1, threads_per_worker=3) as client, client.as_current():
        solver = hd.Solver(A, "cg", "amg")
        assert solver.operator.parts == 1
        np.testing.assert_array_equal(solver.solve(b).x.compute(), expected)
        assert_solves(A, b, hd.solve(A, b).x)
