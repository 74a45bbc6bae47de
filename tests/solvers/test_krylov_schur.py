import dask
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import linear_sum_assignment
from scipy.sparse.linalg import aslinearoperator

import hama_dask as hd
from hama_dask.solvers.eigen.power import Power
from tests.solvers.problems import LAYOUTS, convection, interrupt, laplacian
from tests.support import random_sparse


def merits(values, which, real):
    imaginary = abs(values.imag) if real else values.imag
    table = {"LM": abs(values), "LR": values.real, "SR": -values.real, "LI": imaginary}
    return table.get(which, -imaginary)


def assert_best(A, found, k, which="LM", rtol=1e-7):
    A = A.toarray() if sp.issparse(A) else A
    (w, V), spectrum, real = dask.compute(*found), np.linalg.eigvals(A), A.dtype.kind != "c"
    size = abs(spectrum).max()
    best = np.sort(merits(spectrum, which, real))[::-1][:k]
    np.testing.assert_allclose(merits(w, which, real), best, atol=rtol * size)
    distances = abs(w[:, None] - spectrum)
    assert distances[linear_sum_assignment(distances)].max() <= rtol * size
    assert np.linalg.norm(A @ V - V * w, axis=0).max() <= rtol * size / 100
    np.testing.assert_allclose(np.linalg.norm(V, axis=0), 1, rtol=1e-6)
    assert np.linalg.matrix_rank(V, 1e-6) == k


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("which", ["LM", "LR", "SR", "LI"])
def test_matches_lapack(which, dtype, rng):
    A = random_sparse(rng, (200, 200), 0.05, dtype)
    assert_best(A, hd.eigs(A, 5, which), 5, which)


def test_composed_operators(anywhere, rng):
    A = random_sparse(rng, (90, 90), 0.1, "complex128")
    op = hd.partition(A, **LAYOUTS[1])
    assert_best(A @ A - 2 * A.T, hd.eigs(op @ op - 2 * op.T, 3, "SI"), 3, "SI")


@pytest.mark.parametrize("which", ["LM", "SR"])
def test_repeated_values_are_all_found(which):
    A = sp.block_diag([convection(9, 0.3)] * 2, "csr")
    assert_best(A, hd.eigs(hd.partition(A, **LAYOUTS[0]), 7, which), 7, which)


@pytest.mark.parametrize("period", [3, 13])
def test_values_that_a_power_would_merge(period, rng):
    sizes = np.linspace(0.5, 1, 30)
    A = sp.kron(sp.diags_array(sizes), np.roll(np.eye(period), 1, axis=0), "csr")
    assert_best(A, hd.eigs(A, 2), 2)


@pytest.mark.parametrize("n", [1, 2, 3, 7])
def test_any_k_of_a_tiny_matrix(n, rng):
    A = rng.standard_normal((n, n))
    for k in range(1, n + 1):
        assert_best(A, hd.eigs(A, k), k)


def test_zero_identity_and_low_rank(rng):
    low = rng.standard_normal((60, 2)) @ rng.standard_normal((2, 60))
    for A in (np.zeros((60, 60)), np.eye(60), low):
        assert_best(A, hd.eigs(A, 4), 4)


def test_dtypes_scales_and_scipy_operators(rng):
    A = random_sparse(rng, (80, 80), 0.1)
    w, V = hd.eigs(A.astype("float32"), 3)
    assert w.dtype == V.dtype == np.complex64
    assert_best(A, (w, V), 3, rtol=2e-4)
    assert_best(A, hd.eigs(aslinearoperator(A), 3), 3)
    for scale in (1e-200, 1e25, 1e200):
        w, V = hd.eigs(A * scale, 3)
        assert_best(A, (w / scale, V), 3)


def test_the_stationary_distribution_of_a_chain(rng):
    P = abs(random_sparse(rng, (300, 300), 0.03)).toarray() + np.roll(np.eye(300), 1, axis=0)
    P = sp.csr_array(P / P.sum(axis=0))
    w, V = dask.compute(*hd.eigs(P, 1))
    assert w == pytest.approx(1)
    assert (V.real / V.real.sum() > 0).all()


def test_penalty_rows_do_not_excuse_a_wrong_value():
    A = convection(8) + sp.diags_array(1e30 * (np.arange(64) < 8))
    with pytest.raises(hd.ConvergenceError):
        hd.eigs(A, 2, "SR", maxiter=500)


@pytest.mark.parametrize("which", ["LM", "SR"])
def test_unknowns_in_different_units(which, rng):
    A = convection(12)
    for units in 10.0 ** rng.choice([-8, 0, 8], 144), np.where(np.arange(144) % 2, 1e9, 1):
        scaled = sp.csr_array(A * units[:, None] / units)
        w, V = dask.compute(*hd.eigs(hd.partition(scaled, parts=2), 3, which))
        np.testing.assert_allclose(np.linalg.norm(V, axis=0), 1)
        V /= units[:, None]
        assert_best(A, (w, V / np.linalg.norm(V, axis=0)), 3, which)


@pytest.mark.parametrize(("which", "sign"), [("LM", 1), ("LR", 1), ("SR", -1)])
def test_a_power_saves_steps(which, sign):
    """A SciPy operator's products have no known cost, so it is never raised to a power."""
    A, steps = convection(40, 0.05), {}
    line = 2.05 + sign * 2 * 1.05**0.5 * np.cos(np.pi * np.array([1, 2]) / 41)
    for name, form in ("entries", A), ("products", aslinearoperator(A)):
        w, _ = hd.eigs(form, 2, which, callback=lambda i, _, name=name: steps.update({name: i}))
        np.testing.assert_allclose(w, line[0] + line)
    assert steps["entries"] < 0.7 * steps["products"]


@pytest.mark.parametrize("k", [1, 2, 3])
def test_a_value_that_a_power_flatters(k, monkeypatch):
    """Seen from the centre, this pair lies further out than the rightmost values do."""
    monkeypatch.setattr(Power, "design", lambda *_: Power(5, -1.0, 1.0))
    pair = -1 + 1.01 * np.exp(2j * np.pi / 5)
    turn = [[pair.real, pair.imag], [-pair.imag, pair.real]]
    A = sp.block_diag([sp.diags_array(-np.linspace(0, 1.5, 400)), turn], "csr")
    assert_best(A, hd.eigs(A, k, "LR"), k, "LR")


@pytest.mark.parametrize("forced", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_a_flattered_value_does_not_stand_in_for_the_best(seed, forced, monkeypatch):
    """The spectrum is an ellipse, as a recirculating flow's is, and a power turns its sides."""
    if forced:
        monkeypatch.setattr(Power, "design", lambda *_: Power(7, 0.0, 1.0))
    turn = sp.csr_array(np.roll(np.eye(60), 1, axis=0))
    A = 1.05 * turn - 0.05 * turn.T
    assert_best(A, hd.eigs(A, 1, "LR", seed=seed), 1, "LR")


def test_from_disk_in_a_small_budget(rng):
    n = 3000
    diagonal = np.r_[9, -8, 7, rng.random(n - 3)]
    A = sp.triu(random_sparse(rng, (n, n), 0.04), 1) / 100 + sp.diags_array(diagonal)
    with dask.config.set({"hama.memory": "2MB"}):
        op = hd.partition(sp.csr_array(A), 2)
        assert op.operator.streamed
        np.testing.assert_allclose(hd.eigs(op, 3)[0], [9, -8, 7])


@pytest.mark.parametrize("share", [0.4, 0.95])
def test_goes_on_from_a_saved_step(share, monkeypatch):
    A, steps = convection(14, 0.2), []
    op = hd.partition(A, parts=3)
    hd.eigs(op, 4, "SR", callback=lambda step, _: steps.append(step))
    second = interrupt(monkeypatch, at=int(share * len(steps)))
    assert_best(A, hd.eigs(op, 4, "SR"), 4, "SR")
    assert second[0] < len(steps)


def wind(n, strength):
    """Upwind convection along a line, and its eigenvalues, largest first."""
    A = sp.diags_array([-1 - strength, 2 + strength, -1], offsets=[-1, 0, 1], shape=(n, n))
    angles = np.pi * np.arange(1, n + 1) / (n + 1)
    return A.tocsr(), 2 + strength + 2 * (1 + strength) ** 0.5 * np.cos(angles)


@pytest.mark.parametrize("rtol", [None, 1e-5])
@pytest.mark.parametrize(("n", "strength"), [(100, 0.3), (400, 0.05), (400, 0.1)])
def test_sensitive_values_get_the_residual_that_they_need(n, strength, rtol):
    A, exact = wind(n, strength)
    np.testing.assert_allclose(hd.eigs(A, 4, rtol=rtol)[0], exact[:4], rtol=100 * (rtol or 1e-8))


@pytest.mark.parametrize(
    "A",
    [
        *(sp.eye_array(n) + sp.eye_array(n, k=1) for n in (8, 200)),
        wind(400, 0.5)[0],
        convection(100, 1.0).astype(np.float32),
    ],
)
def test_values_that_rounding_would_move_are_refused(A):
    with pytest.raises(hd.ConvergenceError, match="far from normal"):
        hd.eigs(hd.partition(A.tocsr(), 2), 4)


def test_a_double_defective_value_is_found(rng):
    A = sp.block_diag([[[3.0, 1], [0, 3]], sp.diags_array(rng.random(200))], "csr")
    np.testing.assert_allclose(hd.eigs(A, 2)[0], [3, 3], rtol=1e-6)


def test_failures_name_their_cause():
    A = laplacian(300)
    with pytest.raises(hd.ConvergenceError, match="iteration limit") as caught:
        hd.eigs(A, 3, maxiter=10)
    assert [x.shape for x in caught.value.result] == [(3,), (300, 3)]
    for which in ("SI", "LA"):
        with pytest.raises(hd.InputError, match="which"):
            hd.eigs(A, 3, which)
    with pytest.raises(hd.InputError, match="NaN"):
        hd.eigs(A * np.nan)
    with pytest.raises(hd.ShapeError, match="square"):
        hd.eigs(A[:5], 2)


def test_no_worse_value_is_returned_from_the_long_side_of_a_spectrum():
    rng = np.random.default_rng(4)
    G = sp.random_array((300, 300), density=1 / 30, rng=rng, data_sampler=rng.standard_normal)
    A = sp.csr_array(G - 0.8 * G.T)
    assert_best(A, hd.eigs(A, 1, "LR"), 1, "LR")


@pytest.mark.parametrize("seed", range(6))
def test_the_best_of_many_values_that_almost_tie(seed):
    rng = np.random.default_rng(seed)
    disc = rng.random(500) ** 0.5 * np.exp(1j * np.pi * rng.random(500))
    turns = sp.block_diag([[[z.real, z.imag], [-z.imag, z.real]] for z in disc], "csr")
    w, _ = hd.eigs(aslinearoperator(turns), 1)
    np.testing.assert_allclose(w, disc[np.argmax(abs(disc))])


def test_the_slowest_mode_of_a_damped_chain():
    stiffness = laplacian(60)
    A = sp.block_array([[None, sp.eye_array(60)], [-stiffness, -0.1 * stiffness]], format="csr")
    assert_best(A, hd.eigs(A, 2, "LR"), 2, "LR")
