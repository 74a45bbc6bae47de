"""What the graph runner moves."""

import time

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import wait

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
