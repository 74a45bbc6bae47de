"""hama_dask.linalg beside SciPy, on matrices too large to be handed over."""

import inspect
import subprocess
import sys

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse as sp
import scipy.sparse.linalg as sla

import hama_dask as hd
from hama_dask import linalg
from tests.linalg import scipy_suite
from tests.solvers.problems import convection, grid
from tests.support import random_sparse, random_values

N = 2500
needs_recent_scipy = pytest.mark.skipif(
    np.lib.NumpyVersion(scipy.__version__) < "1.17.0", reason="we follow SciPy 1.17's signatures"
)


def served(function):
    """It raises where SciPy would take over."""
    return function.__wrapped__


@needs_recent_scipy
@pytest.mark.timeout(600)  # It may compile kernels for every dtype.
def test_a_sample_of_scipys_own_tests():
    command = [sys.executable, "-m", "pytest", *scipy_suite.command("--sample", "0.04")]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout[-5000:]
    assert "ours: " in run.stdout


@needs_recent_scipy
@pytest.mark.parametrize("name", linalg.__all__)
def test_signatures_are_scipys(name):
    ours, theirs = (inspect.signature(getattr(module, name)) for module in (linalg, sla))
    assert [p.replace(annotation=p.empty) for p in ours.parameters.values()] == list(
        theirs.parameters.values()
    )


@pytest.mark.parametrize("iterating", [False, True])
@pytest.mark.parametrize("shape", [(N,), (N, 1), (N, 3)])
def test_spsolve_has_every_digit(shape, iterating, no_factoring, rng):
    """A partitioned matrix goes the way of a very large one."""
    A, b = grid(50, 50), rng.standard_normal(shape)
    found = served(linalg.spsolve)(hd.partition(A) if iterating else A, b)
    expected = sla.spsolve(A, b)
    assert type(found) is np.ndarray and found.shape == expected.shape
    np.testing.assert_allclose(found, expected, atol=1e-12 * abs(expected).max())


def test_spsolve_of_lazy_partitioned_and_singular_matrices(anywhere, rng):
    A, b = convection(50), random_values(rng, N, complex)
    for form in (hd.asmatrix(A), hd.partition(A, parts=2)):
        np.testing.assert_allclose(A @ linalg.spsolve(form, b), b, atol=1e-11)
    singular = sp.csc_array(sp.diags_array(1.0 * (np.arange(N) > 0)))
    with pytest.warns(sla.MatrixRankWarning):
        assert np.isnan(linalg.spsolve(singular, b)).all()
    with pytest.raises(RuntimeError, match="singular"):
        linalg.splu(singular)


def test_splu_keeps_its_own_copy(rng, monkeypatch):
    monkeypatch.setattr(sla, "splu", linalg.splu)
    A, b = sp.csc_array(convection(50)), rng.standard_normal(N)
    lu, original = served(linalg.splu)(A), A.copy()
    A.data[:] = 1
    np.testing.assert_allclose(original.T @ lu.solve(b, "T"), b, atol=1e-11)
    assert abs((lu.L @ lu.U)[lu.perm_r][:, lu.perm_c] - original).max() < 1e-12


@pytest.mark.parametrize("name", ["cg", "bicgstab"])
@pytest.mark.parametrize("parts", [1, 3])
def test_callbacks_see_scipys_iterates(name, parts, rng):
    A, b, ours, theirs = grid(50, 50), 1e7 * rng.standard_normal(N), [], []
    options = {
        "x0": rng.standard_normal(N),
        "M": sp.diags_array(rng.uniform(1, 2, N)),
        "maxiter": 8,
    }
    x, info = served(getattr(linalg, name))(
        hd.partition(A, parts), b, callback=ours.append, **options
    )
    getattr(sla, name)(A, b, callback=lambda x: theirs.append(x.copy()), **options)
    assert info == 8
    np.testing.assert_allclose([*ours, x], [*theirs, theirs[-1]], atol=1e-8 * abs(x).max())


@pytest.mark.parametrize("name", ["cg", "minres", "gmres", "bicgstab"])
def test_krylov_methods_meet_their_tolerance(name, anywhere, rng):
    A, b = grid(50, 50), rng.standard_normal(N)
    x, info = served(getattr(linalg, name))(A, b[:, None], rtol=1e-9)
    assert info == 0 and np.linalg.norm(b - A @ x) <= 1e-9 * np.linalg.norm(b)
    assert served(getattr(linalg, name))(A, b, maxiter=2)[1] == 2
    x, info = getattr(linalg, name)(-A, b)
    assert info == 0 and np.linalg.norm(b + A @ x) <= 1e-5 * np.linalg.norm(b)


def test_least_squares_damps_the_step_as_scipy_does(rng):
    A, b, x0 = random_sparse(rng, (N, 300), 0.02), rng.standard_normal(N), rng.standard_normal(300)
    options = {"damp": 2, "x0": x0, "atol": 1e-12, "btol": 1e-12}
    for name, lengths in ("lsqr", [3, 4]), ("lsmr", [3]):
        found, expected = (
            served(getattr(linalg, name))(A, b, **options),
            getattr(sla, name)(A, b, **options),
        )
        assert len(found) == len(expected) and found[1] == expected[1]
        for place in (0, *lengths):
            np.testing.assert_allclose(found[place], expected[place], atol=1e-8)


@pytest.mark.parametrize("vectors", [True, False])
@pytest.mark.parametrize("sigma", [None, 3.2])
@pytest.mark.parametrize("which", ["LM", "SM", "LA", "SA"])
def test_eigenvalues_come_in_scipys_order(which, sigma, vectors):
    A = sp.diags_array(np.r_[-np.arange(1, 30) - 0.3, np.arange(1, 30)])
    options = {"which": which, "sigma": sigma, "return_eigenvectors": vectors}
    found, expected = linalg.eigsh(A, 4, **options), sla.eigsh(A, 4, **options)
    np.testing.assert_allclose(*((found[0], expected[0]) if vectors else (found, expected)))


def test_what_only_scipy_has_is_never_ignored():
    A = grid(8, 9)
    np.testing.assert_allclose(linalg.eigsh(A, 4, which="BE")[0], sla.eigsh(A, 4, which="BE")[0])
    with pytest.raises(hd.InputError, match="which='BE'"):
        linalg.eigsh(hd.asmatrix(A), 4, which="BE")
    with pytest.raises(sla.ArpackNoConvergence):
        linalg.eigsh(grid(50, 50), maxiter=1)


@pytest.mark.parametrize("make", [hd.Solver, hd.factor])
def test_scipy_takes_our_operators(make, rng):
    A, b, steps = convection(12), rng.standard_normal(144), []
    op, inverse = hd.partition(A, parts=2), make(A)
    x, info = sla.bicg(op, b, M=inverse, rtol=1e-10, callback=steps.append)
    assert info == 0 and len(steps) <= 2
    np.testing.assert_allclose(A @ x, b, atol=1e-8)
    u = scipy.optimize.newton_krylov(lambda u: A @ u + u**3 / 10 - b, 0 * b, inner_M=inverse)
    np.testing.assert_allclose(A @ u + u**3 / 10, b, atol=1e-5)


def test_scipys_least_squares_takes_our_jacobian(rng):
    A, b = random_sparse(rng, (60, 8), 0.5), rng.standard_normal(60)
    jacobian = sla.aslinearoperator(hd.partition(A))
    fit = scipy.optimize.least_squares(lambda x: A @ x - b, np.zeros(8), lambda _: jacobian)
    np.testing.assert_allclose(fit.x, np.linalg.lstsq(A.toarray(), b)[0], atol=1e-5)


@pytest.mark.parametrize("make", [hd.Solver, hd.factor, sla.splu, sla.factorized, linalg.splu])
def test_a_nearby_matrix_as_a_preconditioner(make, rng):
    A, b = grid(50, 50), rng.standard_normal(N)
    inverse = make(sp.csc_array(A + sp.eye_array(N) / 1000))
    result = hd.solve(A, b, "cg", inverse, rtol=1e-8)
    assert result.iterations <= 8
    np.testing.assert_allclose(A @ result.x.compute(), b, atol=1e-6)
    w, _ = hd.eigsh(A, 1, "SA", preconditioner=inverse)
    np.testing.assert_allclose(w, 8 * np.sin(np.pi / 102) ** 2)
    with pytest.raises(hd.ShapeError, match="preconditioner gave"):
        hd.solve(A, b, "cg", lambda r: r[1:])
