"""Recovery, with real worker processes. chaos.py does the same at random moments."""

import os
import signal
import socket
import time
from functools import partial

import dask.array as da
import numpy as np
import pytest
from distributed import futures_of

import hama_dask as hd
from hama_dask.bsp.cluster import attempts
from hama_dask.bsp.host import Host
from hama_dask.operators.links import SocketLink
from tests.bsp.chaos import mortal_client, often, trial
from tests.bsp.systems import (
    assert_solves,
    eventually,
    kill,
    replace_worker,
    run,
    scheduler_keys,
    smoothed,
    smoothing,
    system,
)


@pytest.fixture(scope="module")
def _mortal():
    with mortal_client() as client:
        yield client


@pytest.fixture
def mortal(_mortal):
    """Two workers that the test may kill. Their nannies replace them."""
    _mortal.wait_for_workers(2)
    with _mortal.as_current():
        yield _mortal


def _has_checkpoint(client):
    def look(dask_scheduler):
        tasks = dask_scheduler.tasks.values()
        return sum("backup-of-checkpoint" in str(t.key) and t.state == "memory" for t in tasks)

    return client.run_on_scheduler(look) >= 2


def test_a_run_goes_on_from_a_recent_iterate(mortal, rng, monkeypatch):
    monkeypatch.setattr(attempts, "checkpoint_interval", often)
    A, x = system(rng)
    heard, looks = [], []

    def strike(iteration, _):
        heard.append(iteration)
        # The second look comes after the client has seen the checkpoint too.
        if iteration % 20 == 0 and len(looks) < 2 and _has_checkpoint(mortal):
            looks.append(iteration)
            if len(looks) == 2:
                kill(mortal, min(mortal.nthreads()))

    found = run(hd.partition(A, 4), partial(smoothing, 400, 0.005), x, strike)
    assert 0 < found["began"] < 400  # The run may be well ahead of the callback that kills it.
    assert heard == list(range(1, 400))
    np.testing.assert_allclose(found["x"], smoothed(A, x, 400))


def test_matrix_and_solution_outlive_every_worker_that_made_them(mortal, rng):
    A, b = system(rng)
    op = hd.partition(A, 2)
    x, lazy = hd.solve(op, b).x, op @ b

    def apart():
        holders = mortal.who_has(futures_of(x))
        places = {(key[1], worker) for key, workers in holders.items() for worker in workers}
        return len(places) == 4

    for worker in mortal.nthreads():
        eventually(apart)
        replace_worker(mortal, worker)
    assert_solves(A, b, x)
    np.testing.assert_allclose(lazy, A @ b)
    assert_solves(A, b, hd.solve(op, b).x)


def test_a_matrix_is_made_again_after_a_time_with_no_worker(mortal, rng):
    A, b = system(rng)
    op = hd.partition(A, 2)
    assert_solves(A, b, hd.solve(op, b).x)
    old = mortal.run(os.getpid)
    for pid in old.values():
        os.kill(pid, signal.SIGKILL)
    eventually(lambda: not old.keys() & mortal.nthreads().keys())
    assert_solves(A, b, hd.solve(op, b).x)


def test_a_solver_makes_its_multigrid_again_after_a_lost_worker(mortal, rng):
    A, b = system(rng, 60)
    solver = hd.Solver(hd.partition(A, 2), "cg", "amg")
    expected = solver.solve(b).x.compute()
    replace_worker(mortal, min(mortal.nthreads()))
    np.testing.assert_array_equal(solver.solve(b).x, expected)
    assert_solves(A, b, expected)


@pytest.mark.parametrize(
    ("job", "seed"), [("set-up", 1), ("product", 2), ("cg", 3), ("multigrid", 4)]
)
def test_a_kill_at_a_random_moment(mortal, job, seed):
    assert trial(mortal, job, seed).right


def test_a_users_program_gives_the_undisturbed_answer(mortal):
    outcome = trial(mortal, "own program", 5)
    assert outcome.right


def _dying(journal, A, x):
    os._exit(1)


def test_a_program_that_kills_every_worker_is_given_up(mortal, rng):
    A, x = system(rng)
    with pytest.raises(hd.ClusterError, match=r"gave up after 5 attempts.*left the cluster"):
        run(hd.partition(A, 1), _dying, x)


def _sockets(A):
    return [link for link in A.comm.endpoint.links.values() if isinstance(link, SocketLink)]


def _sabotaged(harm, marker, journal, A, x):
    """Harms the first peer's links: in the first attempt, or with no ``marker`` in all."""
    A.comm.total(float)  # Links are made when they are first needed.
    if A.comm.rank == 0 and not (marker and marker.exists()):
        if marker:
            marker.touch()
        for link in _sockets(A):
            harm(link)
    return smoothing(5, 0, journal, A, x)


def _cut(link):
    link.socket.shutdown(socket.SHUT_RDWR)


def _swallow(link):
    link.send = len


@pytest.mark.parametrize("harm", [_cut, _swallow])
def test_a_link_that_fails_once_is_made_again(cluster, rng, tmp_path, monkeypatch, harm):
    monkeypatch.setattr(attempts, "timeout", lambda _: 0.2)
    A, x = system(rng)
    found = run(hd.partition(A, 2), partial(_sabotaged, harm, tmp_path / "done"), x)
    assert (tmp_path / "done").exists()
    np.testing.assert_allclose(found["x"], smoothed(A, x, 5))


@pytest.mark.parametrize(
    ("harm", "cause"), [(_cut, "the link to tcp://.* broke"), (_swallow, "nothing passed between")]
)
def test_a_link_that_always_fails_is_named(cluster, rng, monkeypatch, harm, cause):
    monkeypatch.setattr(attempts, "timeout", lambda _: 0.1)
    A, x = system(rng)
    keys, op = scheduler_keys(cluster), hd.partition(A, 2)
    with pytest.raises(hd.ClusterError, match=cause):
        run(op, partial(_sabotaged, harm, None), x)
    eventually(lambda: not any("peers" in str(key) for key in scheduler_keys(cluster) - keys))


def _slow_once(marker, journal, A, x):
    if A.comm.rank == 0:
        with marker.open("a") as file:
            file.write(".")
        time.sleep(0.6)
    return smoothing(2, 0, journal, A, x)


def test_a_slow_peer_is_not_taken_for_a_cut_link(cluster, rng, tmp_path, monkeypatch):
    monkeypatch.setattr(attempts, "timeout", lambda _: 0.1)
    A, x = system(rng)
    run(hd.partition(A, 2), partial(_slow_once, tmp_path / "starts"), x)
    assert (tmp_path / "starts").read_text() == "."


def test_peers_that_have_just_ended_are_not_taken_for_a_cut_link(rng, monkeypatch):
    """A host can look at its peers between their end and its reading of their results."""
    hosts, plain = [], Host.run
    monkeypatch.setattr(Host, "run", lambda host, *more: hosts.append(host) or plain(host, *more))
    A, x = system(rng)
    run(hd.partition(A, 2), partial(smoothing, 2, 0), x)
    assert [host.stalled(30) for host in hosts] == [False]


def test_scattered_input_that_is_lost_is_named(mortal, rng):
    A, b = system(rng, 8)
    victim = min(mortal.nthreads())
    op, future = hd.partition(A, 2), mortal.scatter(b, workers=[victim])
    scattered = da.from_delayed(future, b.shape, b.dtype)
    kill(mortal, victim)
    eventually(future.cancelled)
    with pytest.raises(hd.ClusterError, match="dropped this work, or data that it needs"):
        hd.solve(op, scattered)
