"""A step that is wrong ends in a clear error, and harms nothing."""

import signal
import threading
import time
import traceback
from concurrent.futures import CancelledError

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hama_dask as hd
from tests.bsp.systems import eventually, laplacian

N = 3600


@pytest.fixture(scope="module")
def a():
    return laplacian(60)


def _mistakes():
    """By the words of its error, what peer 1 does and what the others do."""

    def nothing(peer, A, u):
        return None

    def product(peer, A, u):
        return A @ u

    def total(peer, A, u):
        return peer.sum(1)

    def caught(peer, A, u):
        try:
            peer.sum(1)
        except Exception:
            peer.max(1)

    return {
        r"peer 0 is at the end of the step, but peer 1 is at peer.sum .*line \d": (total, nothing),
        r"peer.sum .* but peer 1 is at peer.max": (lambda peer, A, u: peer.max(1), total),
        r"A @ x .* but peer 1 is at the end": (nothing, product),
        r"A @ x .* but peer 1 is at A.T @ x": (lambda peer, A, u: A.T @ u, product),
        r"but peer 1 is at A @ x with 1 columns": (lambda peer, A, u: A @ u[:, None], product),
        r"a number .* peer.sum of shape \(2,\)": (lambda peer, A, u: peer.sum([1, 2]), total),
        r'A @ x .* peer.send with "min"': (lambda peer, A, u: peer.send([], [], "min"), product),
        r'A.product\(x, "min", "plus"\)': (lambda peer, A, u: A.product(u, "min", "plus"), total),
        r"the end of the step, but peer 1 is at peer.sum": (caught, nothing),
    }


def test_calls_that_do_not_match_are_named(run_on_several, a):
    for message, pair in _mistakes().items():

        def step(peer, A, u, pair=pair):
            pair[peer.rank != 1](peer, A, u)
            return {}, 0

        with pytest.raises(hd.InputError, match=message):
            run_on_several(step, a, {"u": np.ones(N)})


def test_what_must_be_the_same_on_all_peers(run_on_several, a):
    with pytest.raises(hd.InputError, match="measure must be the same on all peers"):
        run_on_several(lambda peer, A: ({}, peer.rank), a, tol=0.5)
    with pytest.raises(hd.InputError, match=r"'c' must be the same .* \[1. 1.\] on peer 1"):
        run_on_several(lambda peer, A, c: c.fill(peer.rank) or {}, a, shared={"c": np.zeros(2)})

    def rounded(peer, A, c):
        assert peer.max(c) == peer.min(c)
        return {"c": 1 + 2e-16 * peer.rank}, 1 + 4e-16 * peer.rank * (
            peer.iteration > 0
        ) + 1 - peer.iteration

    r = run_on_several(rounded, a, tol=1, shared={"c": 0.0})
    assert (r["c"], r.iterations, r.converged) == (1, 2, True)


@pytest.mark.parametrize("error", [ZeroDivisionError, SystemExit])
def test_an_exception_stops_all_peers_and_keeps_its_traceback(run_on_several, a, error):
    def faulty_step(peer, A, u):
        if (peer.rank, peer.iteration) == (1, 3):
            raise error("mine")
        while peer.iteration == 3 and peer.rank == 0:
            time.sleep(0.001)
        return {"u": A @ u}, 0

    with pytest.raises(RuntimeError if error is SystemExit else error, match="mine") as raised:
        run_on_several(faulty_step, a, {"u": np.ones(N)})
    assert 'raise error("mine")' in "".join(traceback.format_exception(raised.value))
    assert run_on_several(lambda peer, A: ({}, peer.sum(1)), a, steps=1).history > 1
    eventually(lambda: not _steppers())


def test_errors_that_dask_cannot_carry(cluster):
    class Unpicklable(Exception):
        def __init__(self, first, second=None):
            super().__init__(first)
            self.lock = threading.Lock()

    workers = set(cluster.nthreads())
    for kind in Unpicklable, KeyboardInterrupt, GeneratorExit, StopIteration, CancelledError:

        def step(peer, A, kind=kind):
            if peer.rank:
                raise kind("mine")
            return {}, 0

        with pytest.raises(kind, match="mine") as raised:
            hd.run(step, np.eye(2))
        assert 'raise kind("mine")' in "".join(traceback.format_exception(raised.value))
    assert set(cluster.nthreads()) == workers


def _steppers():
    return [t for t in threading.enumerate() if t.name.startswith(("hama-step", "hama-peer"))]


@pytest.mark.parametrize(
    ("step", "error", "message"),
    [
        (lambda peer, A, u: ({"u": u[1:]}, 0), hd.ShapeError, r"'u' with shape \(8,\)"),
        (lambda peer, A, u: ({"u": u[:, None]}, 0), hd.ShapeError, r"shape \(9, 1\)"),
        (lambda peer, A, u: ({"u": 1.0}, 0), hd.ShapeError, r"shape \(\)"),
        (lambda peer, A, u: ({"u": None}, 0), TypeError, "must be a number or"),
        (lambda peer, A, u: ({"v": u}, 0), hd.InputError, "returned 'v', but .* 'u'"),
        (lambda peer, A, u: None, TypeError, "must return what changed"),
        (lambda peer, A, u: (u, 0), TypeError, "must return what changed"),
        (lambda peer, A, u: {"u": u}, hd.InputError, "with tol"),
        (lambda peer, A, u: ({}, u), TypeError, "one real number"),
        (lambda peer, A, u: ({}, 1j), TypeError, "one real number"),
        (lambda peer, A, u: A @ u[1:], hd.ShapeError, r"in A @ x, x has shape \(8,\)"),
        (lambda peer, A, u: A.T.product(np.ones(10)), hd.ShapeError, r"needs \(9,\)"),
        (lambda peer, A, u: A @ np.ma.masked_less(u, 2), (TypeError, ValueError), "mask"),
        (lambda peer, A, u: u @ A, hd.InputError, r"use A.T @ x"),
        (lambda peer, A, u: A.product(u, "mean", "plus"), hd.InputError, "'sum', 'min', 'max'"),
        (lambda peer, A, u: A.product(u, "min", "minus"), hd.InputError, "'times', 'plus'"),
        (lambda peer, A, u: A.product(1j * u, "min", "plus"), TypeError, "complex"),
        (lambda peer, A, u: peer.sum("1"), TypeError, "argument of peer.sum"),
        (lambda peer, A, u: peer.send([9], [1]), hd.InputError, "index 9 is out of range"),
        (lambda peer, A, u: peer.send([-1], [1]), hd.InputError, "index -1 is out of range"),
        (lambda peer, A, u: peer.send([0.5], [1]), TypeError, "must be integers"),
        (lambda peer, A, u: peer.send(u > 0, u), TypeError, "must be integers"),
        (lambda peer, A, u: peer.send([0, 1], [1]), hd.ShapeError, "a row for each index"),
        (lambda peer, A, u: peer.indices.fill(0), ValueError, "read-only"),
        (lambda peer, A, u: A.rows.data.fill(0), ValueError, "read-only"),
        (lambda peer, A, x: None, TypeError, r"cannot call step\(peer, A, u=…\)"),
        (None, TypeError, "step must be a function"),
    ],
)
def test_a_bad_step(step, error, message):
    with pytest.raises(error, match=message):
        hd.run(step, laplacian(3), {"u": np.ones(9)}, tol=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vectors": {"u": np.ones(4)}}, r"3 rows, or of its 2 columns"),
        ({"vectors": {"u": 1.0}}, r"shape \(\)"),
        ({"vectors": {"u": np.ones((3, 1, 1))}}, r"\(3, k\)"),
        ({"vectors": {"u": ["a", "b"]}}, "not supported"),
        ({"vectors": np.ones(3)}, "must be a dict"),
        ({"vectors": {0: np.ones(3)}}, "the step's parameters"),
        ({"vectors": {"u": np.ones(3)}, "shared": {"u": 1}}, "both a vector and"),
        ({"shared": {"c": {}}}, "shared value 'c' must be a number"),
        ({"steps": -1}, "steps"),
        ({"tol": np.nan}, "tol must be"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(hd.HamaError, match=message):
        hd.run(lambda peer, A, **_: {}, np.ones((3, 2)), **options)


def test_changes_in_place_reach_nothing_else(run, a):
    ones, c = np.ones(N), np.zeros(2)

    def step(peer, A, u, v, c):
        u += 1
        c += 1
        (A @ u).fill(0)
        peer.sum(c).fill(0)
        own = ones[: len(u)]
        return {"u": own, "v": own} if peer.iteration == 1 else {}

    r = run(step, a, {"u": ones, "v": ones}, steps=4, shared={"c": c})
    assert_array_equal([ones, r["u"], r["v"]], np.outer([1, 3, 1], np.ones(N)))
    assert (c.tolist(), r["c"].tolist()) == ([0, 0], [4, 4])


def test_a_peer_is_of_no_use_after_its_run():
    kept = []
    hd.run(lambda peer, A: kept.append(peer) or {}, [[1]], steps=1)
    with pytest.raises(hd.InputError, match="has ended"):
        kept[0].sum(1)


def test_numpys_error_state_is_the_callers():
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        hd.run(lambda peer, A, u: {"u": 1 / u}, [[1]], {"u": [0.0]}, 1)


def test_a_step_that_cannot_be_sent(cluster):
    lock = threading.Lock()
    with pytest.raises(TypeError, match=r"cannot be sent to the workers: .*lock"):
        hd.run(lambda peer, A: ({}, lock.locked()), [[1]])


def test_ctrl_c_ends_even_a_step_that_never_returns(run_on_several, a):
    def step(peer, A):
        while peer.iteration and peer.rank:
            pass
        return {}, 0

    def interrupt(*_):
        signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        run_on_several(step, a, callback=interrupt)
    eventually(lambda: not _steppers())
    assert run_on_several(lambda peer, A: ({}, 0), a, tol=0).converged
