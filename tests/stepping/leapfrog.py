"""A program whose answer shows any state that a resumed run has lost."""

import time

import numpy as np
from numpy.testing import assert_allclose


def leapfrog(dt, pause=0):
    """A step with every kind of call and of state, some of it changed in place."""

    def step(peer, A, u, old, U, mean, count):
        time.sleep(pause)
        U[:, 0] += dt * peer.send((peer.indices * 7) % A.shape[0], u)
        U[:, 1] = A.T.product(u, "max", "plus") + mean[0]
        new = 2 * u - old - dt * (A @ u)
        mean = peer.sum(U.sum(axis=0)) / A.shape[0] * dt
        return {"u": new, "old": u, "mean": mean, "count": count + 1}, peer.sum(new @ new)

    return step


def start(u):
    vectors = {"u": u, "old": u, "U": np.zeros((len(u), 2), np.float32)}
    return {"vectors": vectors, "shared": {"mean": np.zeros(2), "count": 0}}


def assert_same(r, expected):
    assert (r.iterations, type(r["count"])) == (expected.iterations, int)
    assert_allclose(r.history, expected.history, 1e-9)
    for name in "u", "old", "U", "mean", "count":
        tolerance = 1e-3 if name in ("U", "mean") else 1e-9
        assert_allclose(np.asarray(r[name]), np.asarray(expected[name]), 0, tolerance, strict=True)
