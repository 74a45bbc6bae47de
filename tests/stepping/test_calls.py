"""What a step can call, against NumPy and SciPy."""

import dask
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import hama_dask as hd
from tests.stepping.layouts import PEERS
from tests.support import random_sparse, random_values

COMBINERS = {"sum": (np.add, 0), "min": (np.minimum, np.inf), "max": (np.maximum, -np.inf)}


@pytest.fixture(params=["square", "tall", "dense"])
def a(request, rng):
    if request.param == "dense":
        return random_values(rng, (120, 170))
    a = random_sparse(rng, (300, 300 if request.param == "square" else 200), 0.4)
    a.data[::7] = 0  # These are still stored.
    a.data[a.indptr[5] : a.indptr[6]] = np.inf
    a = a.tocoo()
    kept = np.isfinite(a.data) & (a.col != 9)
    return sp.csr_array((a.data[kept], (a.row[kept], a.col[kept])), a.shape)


def over_entries(a, x, combiner, term):
    if sp.issparse(a):
        (rows, columns), values = a.tocoo().coords, a.tocoo().data
    else:
        (rows, columns), values = np.indices(a.shape).reshape(2, -1), a.ravel()
    terms = {"times": values * x[columns], "plus": values + x[columns], "second": x[columns]}
    combine, empty = COMBINERS[combiner]
    with np.errstate(invalid="ignore"):
        combine.at(y := np.full(a.shape[0], empty, float), rows, terms[term])
    return y


def test_products_and_rows(run, a, rng):
    pairs = [(c, t) for c in COMBINERS for t in ("times", "plus", "second")]
    (m, n), x, X = a.shape, rng.standard_normal(a.shape[1]), rng.standard_normal((a.shape[0], 3))
    x[3] = np.nan if sp.issparse(a) else 1

    def step(peer, A, x, X, y, Y, over, under, whole, z, w):
        assert A.shape == (m, n) == A.T.shape[::-1] and sp.issparse(A.rows) == sp.issparse(a)
        assert type(x) is np.ndarray and abs(A.rows - a[peer.indices]).sum() == 0
        return {
            "y": A @ x,
            "Y": A.T @ X,
            "over": np.stack([A.product(x, *pair) for pair in pairs], axis=1),
            "under": A.T.product(X, "min", "plus"),
            "z": A.rows @ whole,
            "w": A.T.rows @ np.arange(m),
        }

    shapes = {"y": m, "Y": (n, 3), "over": (m, 9), "under": (n, 3), "z": m, "w": n}
    vectors = {name: np.zeros(shape) for name, shape in shapes.items()}
    r = run(step, a, {"x": x, "X": X, **vectors}, steps=2, shared={"whole": x})
    expected = {
        "y": a @ x,
        "z": a @ x,
        "w": a.T @ np.arange(m),
        "Y": a.T @ X,
        "over": np.stack([over_entries(a, x, *pair) for pair in pairs], axis=1),
        "under": np.stack([over_entries(a.T, column, "min", "plus") for column in X.T], axis=1),
    }
    for name, found in zip(expected, dask.compute(*map(r.get, expected)), strict=True):
        assert_allclose(found, expected[name], atol=1e-9, err_msg=name)


def test_sums_extremes_and_messages(run, request, rng):
    a, to = random_sparse(rng, (300, 300), 0.4), rng.integers(0, 250, 300)
    x, peers = rng.standard_normal((300, 2)), PEERS[request.node.callspec.params["run"]]

    def step(peer, A, to, x, sums, least, most, counts, facts):
        assert peer.size == peer.sum(1) == 1 + peer.max(peer.rank) == peers
        return {
            "sums": peer.send(to.repeat(16), x.repeat(16, axis=0) / 16, "sum"),
            "least": peer.send(
                to.repeat(1 + 15 * peer.rank), x[:, 0].repeat(1 + 15 * peer.rank), "min"
            ),
            "most": peer.send(to[to > 99], x[to > 99, 1], "max"),
            "counts": peer.send([7] if peer.rank else [], True),
            "facts": [peer.sum(x.sum(0)), peer.min(x.min(0)), peer.max(x.max(0))],
        }, peer.iteration

    vectors = {"to": to, "x": x, "sums": x, "least": to, "most": to, "counts": to}
    r = run(step, a, vectors, steps=3, shared={"facts": 0})
    np.add.at(sums := np.zeros((300, 2)), to, x)
    np.minimum.at(least := np.full(300, np.inf), to, x[:, 0])
    np.maximum.at(most := np.full(300, -np.inf), to[to > 99], x[to > 99, 1])
    assert_allclose(r["sums"], sums)
    assert_array_equal(r["least"], least)
    assert_array_equal(r["most"], most)
    assert_array_equal(r["counts"], (np.arange(300) == 7) * (peers - 1))
    assert_allclose(r["facts"], [x.sum(0), x.min(0), x.max(0)])
    assert (r.history.tolist(), r.iterations, r.converged) == ([0, 1, 2], 3, False)


def test_types_promote_as_in_numpy(run_on_several, rng):
    a = random_sparse(rng, (300, 300), 0.4)

    def step(peer, A, u, v, total):
        kind = complex if peer.rank else int
        assert peer.sum(1.0 if peer.rank else 1) == peer.size
        assert peer.max(np.float32(0.5) if peer.rank else np.int8(-1)) == 0.5
        assert peer.sum(True) == peer.size and peer.sum(np.int8(100)) == 100 * peer.size
        assert peer.sum(np.ones(1000, kind)).dtype == complex
        sent = peer.send(peer.indices, u.astype(float if peer.rank else int))
        assert_array_equal(sent, u.astype(float), strict=True)
        total = 2.0 if peer.rank else 2
        return {"v": A @ u.astype(kind), "u": u if peer.rank else u * 1.0, "total": total}

    u = np.arange(300)
    r = run_on_several(step, a, {"u": u, "v": u}, steps=1, shared={"total": 0})
    assert_array_equal(r["u"].compute(), u * 1.0, strict=True)
    assert_allclose(r["v"].compute(), a @ u + 0j, strict=True)
    assert r["total"] == 2


def test_integers_have_the_ends_of_their_range_for_no_terms():
    def step(peer, A, x, low, high, count):
        low, high = A.product(x, "min", "second"), peer.send([0], x[1:], "max")
        return {"low": low, "high": high, "count": A.product(x > 0, "sum", "second")}

    x = np.array([3, 4], np.int16)
    r = hd.run(
        step, sp.csr_array([[0.5, 2], [0, 0]]), dict.fromkeys(["x", "low", "high", "count"], x), 1
    )
    assert_array_equal(r["low"].compute(), np.int16([3, 32767]), strict=True)
    assert_array_equal(r["high"].compute(), np.int16([4, -32768]), strict=True)
    assert_array_equal(r["count"], [2, 0])


def test_complex_matrices_and_composed_operators(rng):
    a, x = random_sparse(rng, (40, 40), 0.2, complex), random_values(rng, 40, complex)
    op = hd.partition(a, 2)

    def step(peer, A, x, y, z):
        return {"y": A @ x, "z": A.T @ x}

    for A, b in (
        (op.H, a.conj().T),
        (op + 2 * op.T, a + 2 * a.T),
        (sp.linalg.aslinearoperator(a), a),
    ):
        r = hd.run(step, A, {"x": x, "y": x, "z": x}, 1)
        assert_allclose([r["x"], r["y"], r["z"]], [x, b @ x, b.T @ x])
    r = hd.run(lambda peer, A, x: {"x": A.product(x) + A.rows.sum(axis=1)}, op.H, {"x": x}, 1)
    assert_allclose(r["x"], a.conj().T @ (x + 1))
    with pytest.raises(hd.InputError, match=r"A\.rows needs a matrix's entries"):
        hd.run(lambda peer, A: A.rows, op + op)


@pytest.mark.parametrize("dense", [False, True])
def test_a_matrix_on_disk(rng, dense):
    a = random_values(rng, (700, 600)) if dense else random_sparse(rng, (2000, 2000), 0.1)
    x = rng.standard_normal(a.shape[1])

    def step(peer, A, x, y):
        found = A @ x, A.product(x, "max", "plus"), A.rows.sum(axis=1)
        return {"y": np.stack(found, axis=1)}

    with dask.config.set({"hama.memory": "3MB"}):
        op = hd.partition(a, 2)
        assert op.operator.streamed
        y = hd.run(step, op, {"x": x, "y": np.zeros((a.shape[0], 3))}, 2)["y"].compute()
    assert_allclose(y.T, [a @ x, over_entries(a, x, "max", "plus"), a.sum(axis=1)])


@pytest.mark.parametrize("shape", [(0, 0), (1, 1), (0, 3), (3, 0), (2, 2)])
def test_peers_with_no_rows(anywhere, shape):
    def step(peer, A, y):
        found = A @ (A.T @ y) + A.product(A.T.product(y)) + A.rows.sum(axis=1)
        return {"y": y + found + peer.send(peer.indices, y)}, peer.sum(len(y))

    r = hd.run(step, sp.csr_array(shape), {"y": np.ones(shape[0])}, 1)
    assert r["y"].compute().tolist() == [2] * shape[0] and r.history == shape[0]
