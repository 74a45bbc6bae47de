"""What the graph runner moves."""

import time

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, wait

import hama_dask as hd
from tests.bsp.systems import eventually, laplacian, transfers
from tests.support import random_sparse


@pytest.mark.parametrize("vectors", ["shared", "free"])
@pytest.mark.parametrize("scheme", ["rows", "columns", "cartesian"])
def test_words_between_parts_equal_the_volume(anywhere, rng, scheme, vectors):
    op = hd.partition(random_sparse(rng, (60, 60), 0.08), 4, scheme, vectors)
    for side, x in (op, rng.random(60)), (op.T, rng.random((60, 3))):
        graph = (side @ x).__dask_graph__()
        keys = [key for key in graph if key[0].startswith(("fan-out", "fan-in"))]
        messages = (anywhere or dask.threaded).get(graph, keys)
        assert sum(message.size for message in messages) == op.cost.volume * x[0].size > 0
        assert len(messages) == op.cost.messages


@pytest.mark.parametrize("scheme", ["rows", "columns", "cartesian"])
def test_parts_take_their_words_from_a_lone_chunk(anywhere, rng, scheme):
    a, x = random_sparse(rng, (60, 60), 0.08), rng.random((3, 60)).T
    op = hd.partition(a, 4, scheme)
    for ours, theirs in (op, a), (op.T, a.T):
        y = ours @ da.from_array(x, -1)
        np.testing.assert_allclose(y.compute(), theirs @ x)
        assert scheme != "rows" or not any("fan-out" in name for name in y.dask.layers)


@pytest.mark.parametrize("scheme", ["rows", "columns", "cartesian"])
def test_supersteps_hold_the_words_that_the_owners_imply(anywhere, rng, scheme):
    a, x = random_sparse(rng, (40, 40), 0.1), rng.standard_normal(40)
    op = hd.partition(a, 4, scheme)
    steps, owners = op.supersteps(x), op.owners()
    out, sums, back, y = dask.compute(steps.fan_out, steps.multiply, steps.fan_in, steps.result)
    np.testing.assert_allclose(y, a @ x)
    assert len(out) + len(back) == op.cost.messages
    marks = owners.entries.compute()
    shares = [a * (marks == p + 1) for p in range(4)]
    for (p, q), words in out.items():
        used = np.unique(shares[q].nonzero()[1])
        np.testing.assert_array_equal(words, x[used[owners.v[used] == p]])
    for (p, q), words in back.items():
        rows = np.unique(shares[p].nonzero()[0])
        np.testing.assert_allclose(words, (shares[p] @ x)[rows[owners.u[rows] == q]])
    for p, found in enumerate(sums):
        np.testing.assert_allclose(found.own, (shares[p] @ x)[owners.u == p])


@pytest.mark.parametrize("options", [{"scheme": "rows"}, {"scheme": "columns"}, {"block_size": 3}])
def test_each_computation_gives_an_array_of_its_own(options, rng):
    A, x = laplacian(9), rng.random((81, 2))
    y = hd.partition(A, 4, **options) @ x
    for lazy in y, y.persist():
        lazy.compute()[:] = 0
        np.testing.assert_allclose(lazy.compute(), A @ x)


def test_a_task_of_the_fan_in_may_run_twice(rng):
    A, x = laplacian(9), rng.random(81)
    y = hd.partition(A, 3, "columns") @ x
    graph = dict(y.__dask_graph__())
    for key, expected in zip(
        y.__dask_keys__(), np.split(A @ x, np.cumsum(y.chunks[0])), strict=False
    ):
        needs = list(graph[key].dependencies)
        inputs = dict(zip(needs, dask.get(graph, needs), strict=True))
        for _ in range(2):
            np.testing.assert_allclose(graph[key](inputs), expected)


def test_results_say_when_their_client_is_closed(cluster, rng):
    with (
        Client(cluster.scheduler.address, set_as_default=False) as client,
        dask.config.set(scheduler=client),
        client.as_current(),
    ):
        op = hd.partition(laplacian(9), 2)
        results = op @ rng.random(81), hd.solve(op, rng.random(81)).x + 1
    for result in results:
        with pytest.raises(hd.ClusterError, match="client is now closed"):
            result.compute(scheduler="threads")


def test_only_planned_words_pass_between_workers(cluster, rng):
    op = hd.partition(laplacian(20), 2, "rows")
    y = op @ rng.random(400)
    transfers(cluster)
    wait(y := y.persist())
    moved = transfers(cluster)
    assert [key for key in moved if not key[0].startswith("fan-out")] == []
    assert sum(moved.values()) == 8 * op.cost.volume


@pytest.mark.parametrize(
    "derive",
    [
        lambda op, x: op @ x,
        lambda op, x: 2 * (op @ x) + 1,
        lambda op, x: op.T @ (op @ da.from_array(x, 100) - 1),
        lambda op, x: (op @ x).sum(),
    ],
)
def test_no_part_moves_to_an_idle_worker(cluster, rng, derive):
    A, x = laplacian(20), rng.random(400)
    op = hd.partition(A, 8, "rows")
    busy = min(cluster.nthreads())

    def invite_theft(dask_scheduler):
        for prefix in dask_scheduler.task_prefixes.values():
            prefix.duration_average = 5.0
        dask_scheduler.extensions["stealing"].balance()

    transfers(cluster)
    blocker = cluster.submit(time.sleep, 0.4, workers=[busy], pure=False)
    future = cluster.compute(derive(op, x))
    eventually(lambda: cluster.run_on_scheduler(invite_theft) or blocker.done())
    np.testing.assert_allclose(future.result(), np.asarray(derive(_Plain(A), x)))
    assert not transfers(cluster).keys() & {ref.key for ref in op.operator.parts}
    cluster.run_on_scheduler(_forget_durations)


class _Plain:
    def __init__(self, A):
        self.A, self.T = A, self

    def __matmul__(self, x):
        return self.A @ np.asarray(x)


def _forget_durations(dask_scheduler):
    for prefix in dask_scheduler.task_prefixes.values():
        prefix.duration_average = -1
