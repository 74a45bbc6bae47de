"""eigs with M, sigma and "SM"."""

import dask
import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
from scipy.sparse.linalg import aslinearoperator

import hama_dask as hd
from tests.solvers.problems import LAYOUTS, convection, grid, interrupt, laplacian
from tests.solvers.test_krylov_schur import merits
from tests.support import random_sparse


def finite_values(A, M=None):
    values = scipy.linalg.eigvals(A.toarray(), None if M is None else M.toarray())
    return values[abs(values) < 1e9]


def assert_nearest(A, M, found, values, sigma, rtol=1e-8):
    w, V = dask.compute(*found)
    expected = np.sort(abs(values - sigma))[: len(w)]
    np.testing.assert_allclose(abs(w - sigma), expected, atol=rtol * expected[-1] + 1e-13)
    assert abs(w[:, None] - values).min(axis=1).max() <= rtol * expected[-1] + 1e-13
    np.testing.assert_allclose(np.linalg.norm(V, axis=0), 1)
    np.testing.assert_allclose(A @ V, (V if M is None else M @ V) * w, atol=1e-9)


@pytest.mark.parametrize("sigma", [0.3, 0.5 + 1j])
@pytest.mark.parametrize("dtype", [float, complex])
def test_the_nearest_values_of_a_pencil(dtype, sigma, anywhere, rng):
    A, B = (random_sparse(rng, (250, 250), 0.02, dtype) for _ in range(2))
    M = B / 10 + sp.eye_array(250)
    found = hd.eigs(hd.partition(A, **LAYOUTS[1]), 5, M=M, sigma=sigma)
    assert_nearest(A, M, found, finite_values(A, M), sigma)


@pytest.mark.parametrize("sigma", [None, 0.4])
@pytest.mark.parametrize("which", ["LM", "LR", "SR", "LI"])
def test_which_ranks_what_scipys_does(which, sigma, rng):
    A, M = random_sparse(rng, (90, 90), 0.1), sp.eye_array(90) - laplacian(90) / 6
    w, values = hd.eigs(A, 4, which, M=M, sigma=sigma)[0].compute(), finite_values(A, M)
    found, every = (
        merits(x if sigma is None else 1 / (x - sigma), which, True) for x in (w, values)
    )
    np.testing.assert_allclose(found, np.sort(every)[::-1][:4], rtol=1e-8)


@pytest.mark.parametrize("sigma", [0, 1e-11])
@pytest.mark.parametrize("k", [1, 5])
def test_the_slowest_rates_of_a_markov_chain(k, sigma, rng):
    rates = abs(grid(15, 20))
    rates.data = rng.uniform(0.1, 1, rates.nnz)
    A = sp.csr_array(rates - sp.diags_array(rates.sum(axis=0)))
    found = hd.eigs(A, k, sigma=sigma) if sigma else hd.eigs(A, k, "SM")
    assert_nearest(A, None, found, finite_values(A), sigma)


def test_a_shift_at_a_value_between_two_that_almost_tie():
    values = np.r_[0, 1, -1.001, 1.002, 1.003, 1.004, np.linspace(2, 9, 300)]
    for sign in (1, -1):
        A = sp.diags_array(sign * values, format="csr")
        assert_nearest(A, None, hd.eigs(A, 3, "SM"), sign * values, 0)


def test_a_flow_with_a_pressure_that_has_no_mass():
    B = sp.eye_array(40, 256, k=100) - sp.eye_array(40, 256, k=117)
    A = sp.block_array([[convection(16, 0.3), B.T], [B, None]], format="csr")
    M = sp.diags_array(1.0 * (np.arange(296) < 256))
    assert_nearest(A, M, hd.eigs(A, 6, M=M, sigma=0), finite_values(A, M), 0)
    with pytest.raises(hd.InputError, match="Give a sigma"):
        hd.eigs(A, 2, M=M)


def test_repeated_values_penalties_and_units(rng):
    A = sp.block_diag([convection(12, 0.3)] * 2, "csr")
    values, units = finite_values(A), 10.0 ** rng.choice([-8, 0, 8], 288)
    assert_nearest(A, None, hd.eigs(A, 7, sigma=2), values, 2)
    lowest = np.sort(abs(values))[:4]
    for M in (None, sp.eye_array(288)):
        w, _ = hd.eigs(sp.csr_array(A * units[:, None] / units), 4, "SM", M=M)
        np.testing.assert_allclose(abs(w), lowest, rtol=1e-8)
    w, _ = hd.eigs(A + sp.diags_array(1e30 * (np.arange(288) < 144)), 2, "SM")
    np.testing.assert_allclose(abs(w), lowest[::2], rtol=1e-8)


def test_the_modes_of_a_damped_structure_in_si_units():
    n, one = 150, sp.eye_array(150)
    K, mass = 2e11 * laplacian(n), 7.8 * one
    A, M = sp.block_array([[None, one], [-K, -1e-7 * K]]), sp.block_diag([one, mass])
    squares = 2e11 / 7.8 * (2 * np.sin(np.pi * np.arange(1, n + 1) / (2 * n + 2))) ** 2
    values = -0.5e-7 * squares + np.sqrt((0.5e-7 * squares) ** 2 - squares + 0j)
    w, _ = hd.eigs(A, 3, M=M, sigma=5e4j)
    np.testing.assert_allclose(w, values[np.argsort(abs(values - 5e4j))[:3]], rtol=1e-9)


def test_goes_on_from_a_saved_step(monkeypatch):
    A, steps = convection(16, 0.2), []
    op = hd.partition(A, parts=2)
    hd.eigs(op, 4, sigma=3, callback=lambda step, _: steps.append(step))
    interrupt(monkeypatch, at=len(steps) // 2)
    assert_nearest(A, None, hd.eigs(op, 4, sigma=3), finite_values(A), 3)


def test_operators_without_entries():
    A, M = convection(9), sp.eye_array(81) - laplacian(81) / 6
    found = hd.eigs(aslinearoperator(A), 3, M=aslinearoperator(M), sigma=2)
    assert_nearest(A, M, found, finite_values(A, M), 2)


def test_failures_name_their_cause():
    A = laplacian(300)
    for arguments, message in [
        ({"sigma": np.nan}, "sigma must"),
        ({"sigma": 1, "which": "SM"}, "not offered"),
        ({"M": A * np.nan}, "NaN"),
    ]:
        with pytest.raises(hd.InputError, match=message):
            hd.eigs(A, 2, **arguments)
    with pytest.raises(hd.HamaError, match=r"finite|stopped"):
        hd.eigs(A, 4, M=sp.diags_array(1.0 * (np.arange(300) < 2)), sigma=0)
    with dask.config.set({"hama.memory": "6MB"}), pytest.raises(hd.BudgetError, match="factors"):
        hd.eigs(grid(100, 100), 1, sigma=1)
