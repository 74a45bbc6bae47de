"""Clusters of other shapes, and of changing ones. Their workers run in this process."""

import time
from collections import Counter
from functools import partial

import dask
import numpy as np
import pytest
from distributed import Client, Scheduler, SpecCluster, Worker
from distributed.comm import inproc

import hama_dask as hd
from hama_dask.bsp.cluster import attempts
from hama_dask.bsp.placement import assign
from tests.bsp.chaos import often
from tests.bsp.systems import assert_solves, laplacian, run, smoothed, smoothing, system
from tests.support import loopback_client

in_process = partial(loopback_client, processes=False, protocol="tcp://", silence_logs=50)


def test_parts_follow_threads_and_stay_where_they_are():
    threads = {"a": 1, "b": 3, "c": 4}
    first = assign([()] * 16, threads)
    assert Counter(first) == {"a": 2, "b": 6, "c": 8}
    assert assign([[worker] for worker in first], threads) == first
    del threads["b"]
    after = assign([[worker] for worker in first], threads)
    assert all(new == old for old, new in zip(first, after, strict=True) if old != "b")
    assert set(after) == {"a", "c"}


def _most_links(journal, A, x):
    A.apply_dot(x.copy(), x.zeros())
    return {"links": A.comm.largest(len, A.comm.endpoint.links)}


def test_links_and_tasks_follow_neighbours():
    count = 64
    op = hd.partition(laplacian(count), count, "rows")
    with dask.config.set(num_workers=count):
        assert run(op, _most_links, np.ones(count**2))["links"] <= 4 + 2 * 6
    assert op.cost.messages <= 4 * count
    assert len((op @ np.ones(count**2)).__dask_graph__()) <= 12 * count


@pytest.mark.parametrize(
    "shape",
    [
        {"n_workers": 1},
        {"n_workers": 1, "threads_per_worker": 3},
        {"n_workers": 3, "threads_per_worker": 2},
        {"n_workers": 2, "threads_per_worker": 2, "protocol": "ws://"},
    ],
    ids=str,
)
def test_any_number_of_workers_and_threads(rng, shape):
    A, b = system(rng, 12)
    with in_process(**shape) as client, client.as_current():
        assert_solves(A, b, hd.solve(hd.partition(A, 7, "cartesian"), b).x)


def test_workers_that_share_the_callers_process(rng, monkeypatch):
    # Dask would otherwise look up this machine's outside address, and serve HTTP there.
    monkeypatch.setattr(inproc.global_manager, "_ip", "127.0.0.1")
    local = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    A, b = system(rng, 12)
    with Client(processes=False, n_workers=2, threads_per_worker=2, **local):
        assert_solves(A, b, hd.solve(hd.partition(A, 5), b).x)


def test_unequal_workers_each_use_their_threads(rng):
    A, x = system(rng, 12)
    scheduler = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "port": 0}
    workers = {n: {"cls": Worker, "options": {"nthreads": n, "host": "127.0.0.1"}} for n in (1, 3)}
    with (
        SpecCluster(workers, {"cls": Scheduler, "options": scheduler}) as cluster,
        Client(cluster),
    ):
        found = run(hd.partition(A, 8), partial(smoothing, 5, 0), x)
        assert found["peers"] == 4
        np.testing.assert_allclose(found["x"], smoothed(A, x, 5))


def test_an_adaptive_cluster_that_starts_empty(rng):
    A, b = system(rng)
    with in_process(n_workers=0) as client, client.as_current():
        client.cluster.adapt(minimum=0, maximum=2, interval="50ms")
        assert_solves(A, b, hd.solve(A, b).x)


def test_a_cluster_that_stays_empty_can_be_given_up(rng):
    with (
        dask.config.set({"distributed.scheduler.no-workers-timeout": "100ms"}),
        in_process(n_workers=0) as client,
        client.as_current(),
        pytest.raises(hd.ClusterError, match="no workers"),
    ):
        hd.solve(*system(rng, 4))


def test_a_matrix_from_before_a_restart_is_named(rng):
    A, b = system(rng, 4)
    with in_process() as client, client.as_current():
        op = hd.partition(A, 2)
        client.restart(wait_for_workers=False)
        with pytest.raises(hd.ClusterError, match=r"no longer holds this matrix|has restarted"):
            hd.solve(op, b)


def test_a_busy_cluster(cluster, rng):
    A, b = system(rng)
    op = hd.partition(A, 2)
    others = cluster.map(time.sleep, [0.05] * 20, pure=False)
    assert_solves(A, b, hd.solve(op, b).x)
    assert cluster.gather(others) == [None] * 20


def test_retiring_workers_during_and_after_a_run(rng):
    A, x = system(rng)
    with in_process(n_workers=3) as client, client.as_current():
        op = hd.partition(A, 3)

        def retire(iteration=1, _=None):
            if iteration == 1:
                assert client.retire_workers([min(client.nthreads())])

        found = run(op, partial(smoothing, 100, 0.004), x, retire)
        assert found["peers"] == 2
        retire()
        np.testing.assert_allclose(found["x"], smoothed(A, x, 100))
        np.testing.assert_allclose(op @ x, A @ x)


def test_a_long_run_spreads_to_workers_that_join(rng, monkeypatch):
    monkeypatch.setattr(attempts, "checkpoint_interval", often)
    A, x = system(rng)
    with in_process(n_workers=1) as client, client.as_current():

        def grow(iteration, _):
            if iteration == 1:
                client.cluster.scale(2)

        found = run(hd.partition(A, 2), partial(smoothing, 200, 0.01), x, grow)
        assert found["peers"] == 2
        assert found["began"] > 0
        np.testing.assert_allclose(found["x"], smoothed(A, x, 200))
