"""What the resident runner moves, keeps and leaves behind."""

import gc
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial

import dask
import numpy as np
import psutil
import pytest
from distributed import Client, futures_of

import hama_dask as hd
from tests.bsp.systems import (
    assert_solves,
    eventually,
    run,
    scheduler_keys,
    smoothed,
    smoothing,
    system,
    transfers,
)
from tests.support import random_sparse

ENDLESS = partial(smoothing, 10**9, 0.001)


class _Meter:
    def __init__(self, link):
        self.link, self.sent = link, 0
        self.receive, self.close = link.receive, link.close

    def send(self, data):
        self.sent += len(data)
        self.link.send(data)


def _metered_products(journal, A, x):
    A.apply(x.copy(), A.range.zeros(x.dtype))  # Links are made when they are first needed.
    meters = A.comm.endpoint.links = {
        rank: _Meter(link) for rank, link in A.comm.endpoint.links.items()
    }
    x, y, sent = x.copy(), A.range.zeros(x.dtype), []
    A.apply(x, y)
    sent.append(sum(meter.sent for meter in meters.values()))
    A.apply_adjoint(y, x)
    sent.append(sum(meter.sent for meter in meters.values()) - sent[0])
    once = iter([np.array(sent)])
    return {"x": x, "bytes": A.comm.total(lambda: next(once, np.zeros(2, int)))}


@pytest.mark.parametrize("vectors", ["shared", "free"])
@pytest.mark.parametrize("scheme", ["rows", "columns", "cartesian"])
def test_words_sent_equal_the_volume(anywhere, rng, scheme, vectors):
    A, x = random_sparse(rng, (60, 60), 0.08), rng.random(60)
    op = hd.partition(A, 6, scheme, vectors)
    found = run(op, _metered_products, x)
    assert list(found["bytes"]) == [8 * op.cost.volume] * 2
    np.testing.assert_allclose(found["x"], A.T @ (A @ x))


def test_matrix_and_vectors_stay_on_their_workers(cluster, rng):
    A, b = system(rng, 60)
    op = hd.partition(A, 4, "rows")
    transfers(cluster)
    served = cluster.run(_bytes_served_to_scheduler)
    r = hd.solve(op, b)
    served = sum(cluster.run(_bytes_served_to_scheduler).values()) - sum(served.values())
    # Workers trade the second copies of x as plain values, outside the transfer log.
    assert sum(transfers(cluster).values()) < b.nbytes / 4
    assert served < b.nbytes / 4
    holders = cluster.who_has(futures_of(r.x))
    assert {worker for workers in holders.values() for worker in workers} == set(cluster.nthreads())
    assert_solves(A, b, r.x)


def _bytes_served_to_scheduler(dask_worker):
    return sum(entry["total"] for entry in dask_worker.transfer_outgoing_log if not entry["who"])


def test_iterations_add_no_tasks(cluster, rng):
    A, x = system(rng)
    op, counts = hd.partition(A, 2), {}

    def count(iteration, _):
        if iteration in (10, 1000):
            keys = scheduler_keys(cluster) - before
            counts[iteration] = sum("checkpoint" not in str(key) for key in keys), len(keys)
        if iteration == 1000:
            raise InterruptedError

    before = scheduler_keys(cluster)
    with pytest.raises(InterruptedError):
        run(op, partial(smoothing, 10**9, 0), x, count)
    assert counts[1000][0] <= counts[10][0]
    assert counts[1000][1] <= counts[10][0] + 8  # two checkpoints, of two workers, twice


def test_the_callback_hears_each_iteration_once(anywhere, rng):
    A, x = system(rng)
    heard = []
    found = run(hd.partition(A, 3), partial(smoothing, 60, 0.002), x, lambda *a: heard.append(a))
    assert heard == list(enumerate(found["history"]))[1:]
    np.testing.assert_allclose(found["x"], smoothed(A, x, 60))


def test_both_runners_give_the_same_bits(cluster, rng):
    A, b = system(rng)
    there = hd.solve(hd.partition(A, 5, "cartesian"), b).x.compute()
    with dask.config.set(scheduler="threads"):
        here = hd.solve(hd.partition(A, 5, "cartesian"), b).x.compute()
    np.testing.assert_array_equal(here, there)


def _failing(rank, journal, A, x):
    x, y = x.copy(), x.zeros()
    A.apply(x, y)
    if A.comm.rank == rank:
        raise OSError("the disk is on fire")
    while True:
        A.apply(x, y)


@pytest.mark.parametrize("rank", [0, 1])
def test_the_error_of_one_peer_is_the_one_raised(anywhere, rng, rank):
    A, x = system(rng)
    with dask.config.set(num_workers=2), pytest.raises(OSError, match="the disk is on fire"):
        run(hd.partition(A, 2), partial(_failing, rank), x)
    eventually(lambda: not _peers_running(anywhere))


def _peer_threads():
    return sum(thread.name.startswith("hama-peer") for thread in threading.enumerate())


def _peers_running(client):
    return _peer_threads() if client is None else sum(client.run(_peer_threads).values())


def test_ctrl_c_stops_every_peer(anywhere, rng):
    A, b = system(rng)
    op = hd.partition(A, 2)
    interrupt = partial(signal.pthread_kill, threading.get_ident(), signal.SIGINT)
    timer = threading.Timer(0.1, interrupt)
    # The traceback stays alive, as it does in a notebook.
    with pytest.raises(KeyboardInterrupt) as kept:
        run(op, ENDLESS, b, lambda iteration, _: iteration == 1 and timer.start())
    eventually(lambda: not _peers_running(anywhere))
    assert kept.traceback
    assert_solves(A, b, hd.solve(op, b).x)


def _as_another_client(address, work):
    with Client(address, set_as_default=False) as client, client.as_current():
        return work(client)


def test_closing_the_client_stops_every_peer(cluster, rng):
    A, b = system(rng)

    def work(client):
        with dask.config.set(scheduler=client):
            run(hd.partition(A, 2), ENDLESS, b, lambda i, _: i == 1 and client.close())

    with pytest.raises(hd.ClusterError, match="client is closed"):
        _as_another_client(cluster.scheduler.address, work)
    eventually(lambda: not _peers_running(cluster))


def test_solves_at_once_do_not_cross(anywhere, rng):
    A, _ = system(rng)
    op, sides = hd.partition(A, 2), rng.standard_normal((6, A.shape[0]))
    with ThreadPoolExecutor(6) as pool:
        calls = zip([op, A] * 3, sides, strict=True)
        results = [pool.submit(copy_context().run, hd.solve, *call) for call in calls]
    for b, result in zip(sides, results, strict=True):
        assert_solves(A, b, result.result().x)


def _solve_here(A, b):
    return hd.solve(hd.partition(A, 2), b).x.compute()


def test_calls_from_tasks_that_fill_the_cluster(cluster, rng):
    A, _ = system(rng)
    sides = rng.standard_normal((3, A.shape[0]))
    futures = [cluster.submit(_solve_here, A, b, pure=False) for b in sides]
    for b, x in zip(sides, cluster.gather(futures), strict=True):
        assert_solves(A, b, x)


def _solve_with(op, b):
    return hd.solve(op, b).x.compute(), (op @ b).compute()


def test_a_partitioned_matrix_can_be_passed_to_tasks(cluster, rng):
    A, b = system(rng)
    op = hd.partition(A, 2)
    for _ in range(2):
        x, y = cluster.submit(_solve_with, op, b, pure=False).result()
        assert_solves(A, b, x)
        np.testing.assert_allclose(y, A @ b)


def _run_for_ever(A, b):
    run(hd.partition(A, 2), ENDLESS, b)


def test_cancelling_a_task_stops_the_run_that_it_started(cluster, rng):
    future = cluster.submit(_run_for_ever, *system(rng), pure=False)
    eventually(lambda: _peers_running(cluster) == 2)
    future.release()
    eventually(lambda: not _peers_running(cluster))


def _resources():
    from hama_dask.bsp.cluster import connections, copies

    gc.collect()
    held = len(copies.offered) + len(connections._connectors)
    return np.array([threading.active_count(), psutil.Process().num_fds(), held])


def test_solves_leave_nothing_behind(cluster, rng):
    A, b = system(rng, 8)

    def solve(times):
        for _ in range(times):
            hd.solve(hd.partition(A, 2, "rows"), b)

    def resources():
        return np.array([*cluster.run(_resources).values(), _resources()])

    keys = scheduler_keys(cluster)
    solve(2)
    before = resources()
    solve(12)
    eventually(lambda: scheduler_keys(cluster) <= keys)
    # Dask's pools may have grown by a connection or two.
    eventually(lambda: (resources() <= before + np.array([1, 4, 0])).all())
