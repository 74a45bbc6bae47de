"""Results stay on the workers, in their parts."""

import time

import dask
import numpy as np
import pytest
from dask.utils import key_split
from distributed import futures_of

import hama_dask as hd
from hama_dask.bsp.staged_graph import StagedGraph
from tests.bsp.systems import eventually, run, scheduler_keys, system

LAYOUTS = [{"scheme": "rows"}, {"scheme": "columns"}, {"block_size": 3}]


@pytest.fixture
def trips(monkeypatch):
    """The stages of each graph that is sent to the scheduler."""
    sent, submit = [], StagedGraph.submit

    def recording(staged, refs):
        sent.append({key_split(key) for key in staged.graph.cull({ref.key for ref in refs})})
        return submit(staged, refs)

    monkeypatch.setattr(StagedGraph, "submit", recording)
    return sent


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_time_step_keeps_its_vector_in_parts_and_its_graph_small(cluster, trips, layout, rng):
    a, expected = system(rng, 8)
    m, before = a + 9 * np.eye(64), scheduler_keys(cluster)
    K = hd.partition(a, 4, **layout)
    M, solver = hd.partition(m, like=K), hd.Solver(K, "cg", rtol=1e-12)
    u, sizes = solver.solve(a @ expected).x, []
    for _ in range(4):
        trips.clear()
        u, expected = solver.solve(M @ u, x0=u).x, np.linalg.solve(a.toarray(), m @ expected)
        [trip] = trips
        assert {"run-peers", "backup-of-solution"} <= trip
        assert not trip & {"result", "collect-vector", "reorder-vector", "deal-vector"}
        sizes.append(len(u.__dask_graph__()))
    assert len(set(sizes)) == 1
    np.testing.assert_allclose(u.compute(), expected, rtol=1e-8)
    del K, M, solver
    eventually(lambda: all("solution" in key[0] for key in scheduler_keys(cluster) - before))
    assert len(scheduler_keys(cluster) - before) == 4
    np.testing.assert_allclose(u.compute(), expected, rtol=1e-8)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_result_that_was_changed_or_meets_another_layout_is_dealt_anew(cluster, layout, rng):
    a, b = system(rng, 8)[0], rng.standard_normal((64, 2))
    op, other = hd.partition(a, 4, **layout), hd.partition(a, 3, block_size=2)
    x = hd.solve(op, b, rtol=1e-12).x
    np.testing.assert_allclose(op @ (op @ x), a @ b, atol=1e-9)
    np.testing.assert_allclose(other @ x, b, atol=1e-9)
    x[:] = 1
    np.testing.assert_allclose(op @ x, a @ np.ones((64, 2)))


def _records_of_stages(dask_scheduler):
    spans = dask_scheduler.extensions["spans"].spans
    return len(spans), sum(len(span.groups) for span in spans.values() if "hama-dask" in span.name)


def test_the_scheduler_keeps_no_record_of_every_call(cluster, rng):
    a, b = system(rng, 8)
    solver = hd.Solver(hd.partition(a, 2), "cg", "jacobi")
    spans, _ = cluster.run_on_scheduler(_records_of_stages)
    with dask.config.set({"distributed.admin.low-level-log-length": 3}):
        for _ in range(20):  # Each has three stages.
            solver.solve(b)
    later, stages = cluster.run_on_scheduler(_records_of_stages)
    assert later == spans
    assert 0 < stages < 30


def _large_values(journal, A, x):
    return {"table": np.arange(100_000), "x": x}


def test_values_too_large_for_an_event_come_back_too(cluster, rng):
    a, x = system(rng, 4)
    found = run(hd.partition(a, 2), _large_values, x)
    np.testing.assert_array_equal(found["table"], np.arange(100_000))
    np.testing.assert_array_equal(found["x"], x)


def _pause(journal, A, x):
    time.sleep(1)
    return {"x": x}


def test_the_copies_outwait_a_long_run(cluster, rng):
    a, x = system(rng, 4)
    np.testing.assert_array_equal(run(hd.partition(a, 2), _pause, x)["x"], x)


def test_a_result_that_the_cluster_has_lost_says_so(cluster, rng):
    a, b = system(rng, 8)
    x = hd.solve(hd.partition(a, 2), b, "cg").x
    cluster.cancel(futures_of(x))
    with pytest.raises(hd.ClusterError, match="no longer holds this result"):
        x.compute()
