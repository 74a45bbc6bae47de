import os
import signal
import threading
import time
import tracemalloc

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sla
import skfem
from skfem.models.elasticity import lame_parameters, linear_elasticity

import hama_dask as hd
from hama_dask.direct.branch import Bench
from tests.direct.matrices import HARD, KINDS, backward_error, filled, mesh, scattered
from tests.support import loopback_client, random_values

NAMES = {"definite": "cholesky", "indefinite": "ldl", "symmetric": "ldl"}


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("kind", KINDS)
def test_all_that_factors_give(kind, dtype, dense, anywhere, rng):
    A = filled(rng, mesh(20, 15), kind, dtype)
    array = A.toarray()
    F = hd.factor(array if dense else A)
    assert (F.kind, F.shape, F.dtype) == (NAMES.get(kind, "lu"), A.shape, A.dtype)
    assert A.nnz / 2 < F.entries <= array.size and F.nbytes >= F.entries * A.dtype.itemsize
    for trans, matrix, shape in ("N", A, (300,)), ("T", A.T, (300, 9)), ("H", A.conj().T, (300, 1)):
        b = random_values(rng, shape, complex if trans == "H" else float)
        x = F.solve(b, trans)
        assert isinstance(x, da.Array) and x.shape == shape
        assert backward_error(matrix, x.compute(), b) < 1e-14
    np.testing.assert_allclose(F.slogdet(), np.linalg.slogdet(array), rtol=1e-9)
    if kind in ("definite", "indefinite"):
        negative = np.count_nonzero(np.linalg.eigvalsh(array) < 0)
        assert F.inertia == (negative, 0, 300 - negative)
    if kind == "definite":
        root = F.sample(np.eye(300)).compute() if anywhere is None else None
        one = F.sample(z := rng.standard_normal(300)).compute()
        np.testing.assert_allclose(one.conj() @ A @ one, z @ z)
        if root is not None:
            np.testing.assert_allclose(root @ root.conj().T, np.linalg.inv(array), atol=1e-13)


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize("name", HARD)
def test_hard_pivots_leave_only_rounding(name, dense, rng):
    A = sp.csr_array(HARD[name](rng, 600 if dense else 3000))
    b = A @ rng.standard_normal(A.shape[0])
    assert backward_error(A, hd.factor(A.toarray() if dense else A).solve(b).compute(), b) < 1e-14


def beam(length=30):
    shape = np.linspace(0, 3, length), np.linspace(0, 0.4, 5), np.linspace(0, 0.4, 5)
    basis = skfem.Basis(
        skfem.MeshTet.init_tensor(*shape), skfem.ElementVector(skfem.ElementTetP1())
    )
    K = linear_elasticity(*lame_parameters(2.1e11, 0.3)).assemble(basis)
    return K, basis.get_dofs(lambda x: x[0] == 0)


@pytest.mark.parametrize("fix", [skfem.condense, skfem.enforce, skfem.penalize])
def test_a_steel_beam_however_it_is_held(fix, anywhere, rng):
    K, held = beam()
    given = {"b": rng.standard_normal(K.shape[0]), "x": 1e-9 * rng.random(K.shape[0]), "D": held}
    A, b = fix(K, **given)[:2]
    F, expected = hd.factor(A), skfem.solve(*skfem.condense(K, **given))
    expected = np.delete(expected, held) if fix is skfem.condense else expected
    np.testing.assert_allclose(F.solve(b), expected, atol=1e-7 * abs(expected).max())
    assert F.kind == ("lu" if fix is skfem.enforce else "cholesky")


def test_a_named_kind_is_kept_or_refused(rng):
    for form in sp.csr_array, sp.csr_array.toarray:
        definite, indefinite, general = (
            form(filled(rng, mesh(20, 15), kind, float)) for kind in (*KINDS[:2], "general")
        )
        b = rng.standard_normal(300)
        for kind in "cholesky", "ldl", "lu":
            F = hd.factor(definite, kind)
            assert F.kind == kind and backward_error(definite, F.solve(b).compute(), b) < 1e-14
        for A, kind, words in (
            (indefinite, "cholesky", "negative eigenvalues"),
            (general, "cholesky", "Hermitian"),
            (general, "ldl", "symmetric"),
            (general, "qr", "kind must be"),
        ):
            with pytest.raises(hd.InputError, match=words):
                hd.factor(A, kind)
        with pytest.raises(hd.InputError, match="Hermitian"):
            _ = hd.factor(general).inertia
        with pytest.raises(hd.InputError, match="Cholesky"):
            hd.factor(indefinite).sample(b)


def floating(n):
    A = mesh(n, n)
    return A - sp.diags_array(A.sum(axis=1))


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("fault", ["floating", "empty", "stored zeros", "repeated"])
def test_a_singular_matrix_names_an_unknown_at_fault(fault, symmetric, dense, rng):
    bad = {
        "floating": 0.1 * floating(9),
        "empty": sp.csr_array((1, 1)),
        "stored zeros": 0.0 * mesh(2),
        "repeated": np.array([[0.3, 0.7], [0.7, 0.7 * 0.7 / 0.3]]),
    }[fault]
    A = sp.block_diag([mesh(10, 20), bad, mesh(10, 10)], "csr")
    A = A if symmetric else sp.diags_array(rng.uniform(1, 9, A.shape[0])) @ A
    with pytest.raises(np.linalg.LinAlgError, match=r"singular.*unknown") as caught:
        hd.factor(A.toarray() if dense else A)
    assert isinstance(caught.value, hd.SingularMatrixError)
    assert 200 <= caught.value.unknown < 200 + bad.shape[0]


def skew_of_odd_size(rng):
    upper = sp.triu(scattered(rng, (501, 501), 6), 1) + sp.eye_array(501, k=1)
    return upper - upper.T


def birth_and_death(rng):
    rates = sp.diags_array(list(10 ** rng.uniform(-0.3, 0.3, (2, 19_999))), offsets=[-1, 1])
    return (sp.diags_array(rates.sum(axis=1)) - rates).T


@pytest.mark.parametrize("make", [skew_of_odd_size, birth_and_death])
def test_a_singular_matrix_need_not_have_a_tiny_pivot(make, rng):
    for _ in range(8):
        with pytest.raises(hd.SingularMatrixError):
            hd.factor(make(rng))


def test_a_free_body_is_singular_and_a_weakly_held_one_is_not(rng):
    with pytest.raises(hd.SingularMatrixError):
        hd.factor(beam()[0])
    A = floating(30) + 1e-12 * sp.eye_array(900)
    np.testing.assert_allclose(hd.factor(A).solve(np.ones(900)), 1e12, rtol=1e-2)


@pytest.mark.parametrize("kind", ["auto", "lu"])
@pytest.mark.parametrize("gap", [1e-6, 1e-8, 1e-11])
def test_scaling_does_not_spoil_a_lattice_with_a_tiny_diagonal(gap, kind, rng):
    A, b = mesh(15, 15) - (4 - gap) * sp.eye_array(225), rng.standard_normal(225)
    F, expected = hd.factor(A, kind), np.linalg.solve(A.toarray(), b)
    np.testing.assert_allclose(F.solve(b), expected, atol=1e-13 / gap * abs(expected).max())
    assert kind == "lu" or F.inertia == (105, 0, 120)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("n", [5, 30])
def test_values_that_are_not_finite_are_refused(n, value):
    F = hd.factor(A := mesh(n, n))
    with pytest.raises(hd.InputError, match="b holds NaN"):
        F.solve(np.full(n * n, value))
    for at in 0, 1:
        B = A.copy()
        B.data[at] = value
        with pytest.raises(hd.InputError, match="NaN or infinity"):
            hd.factor(B)


def test_shapes_and_dtypes():
    with pytest.raises(hd.ShapeError, match="square"):
        hd.factor(np.ones((2, 3)))
    assert hd.factor(np.empty((0, 0))).solve(np.empty(0)).shape == (0,)
    for n in 1, 30:
        F = hd.factor(mesh(n, n).astype(np.float32))
        assert F.solve(np.ones(n * n, np.float32)).dtype == np.float32
        assert F.solve(np.ones(n * n, np.complex64)).dtype == np.complex64
        assert not F.solve(np.zeros(n * n)).compute().any()
        assert hd.factor(mesh(n, n).astype(int)).solve(np.ones(n * n, int)).dtype == float
        with pytest.raises(hd.ShapeError):
            F.solve(np.ones(7))


def test_new_values_keep_the_order_and_leave_the_old_factors(anywhere, monkeypatch, rng):
    A, x = mesh(30, 30), rng.standard_normal(900)
    F, old = hd.factor(A), A.copy()
    other = filled(rng, scattered(rng, A.shape, 2), "definite", float)
    np.testing.assert_allclose(F.with_values(other).solve(other @ x), x)
    monkeypatch.delattr("hama_dask.direct.analysis.ordered")
    for kind, values in ("cholesky", 2), ("ldl", -1), ("lu", rng.uniform(0.9, 1, A.nnz)):
        A.data *= values
        G = F.with_values(A)
        assert G.kind == kind
        np.testing.assert_allclose(G.solve(A @ x), x)
    np.testing.assert_allclose(F.solve(old @ x), x)
    with pytest.raises(hd.ShapeError):
        F.with_values(mesh(3))


def squared_mesh(shift, *sides):
    """A matrix with large fronts, and its eigenvalues."""
    A = mesh(*sides)
    lines = [2 - 2 * np.cos(np.arange(1, n + 1) * np.pi / (n + 1)) for n in sides]
    return A @ A + shift * sp.eye_array(A.shape[0]), sum(np.ix_(*lines)).ravel() ** 2 + shift


@pytest.mark.parametrize("shift", [1, -0.5, 1j])
def test_single_precision_shows_only_in_the_bytes(shift, rng):
    A, values = squared_mesh(shift, 26, 26, 26)
    F, x = hd.factor(A), rng.standard_normal(A.shape[0])
    assert F.nbytes < 0.7 * F.entries * A.dtype.itemsize
    for unit in 1e-200, 1e200:
        np.testing.assert_allclose(F.solve(A @ x * unit), x * unit, atol=1e-10 * unit)
    assert shift == 1j or F.inertia[0] == np.count_nonzero(values < 0)
    expected = np.prod(values / abs(values)), np.log(abs(values)).sum()
    np.testing.assert_allclose(F.slogdet(), expected, rtol=1e-10)


def test_single_precision_leaves_small_entries_their_digits():
    A = mesh(36, 36, 36) + 2 * sp.eye_array(36**3)
    F, b = hd.factor(A), np.eye(1, 36**3)[0]
    x = F.matvec(b)
    assert F.nbytes < 6 * F.entries and 0 < x.min() < 1e-30
    assert (abs(b - A @ x) / (abs(A) @ x + b)).max() < 1e-13


def test_many_solves_bring_double_precision(rng):
    A = squared_mesh(1, 26, 26, 26)[0]
    F, x = hd.factor(A), rng.standard_normal((A.shape[0], 40))
    single = F.nbytes
    np.testing.assert_allclose(F.solve(A @ x), x, atol=1e-12)
    assert F.nbytes > 1.5 * single < F.with_values(2 * A).nbytes


@pytest.mark.parametrize("leak", [1e-5, 1e-7, 1e-10, -1e-10, 0])
def test_what_single_precision_cannot_resolve_gets_double(leak, rng):
    links = abs(squared_mesh(0, 26, 26, 26)[0])
    A = sp.diags_array(links.sum(axis=1) + 100 * leak) - links
    if not leak:
        with pytest.raises(hd.SingularMatrixError):
            hd.factor(A)
        return
    F, x = hd.factor(A), rng.random(A.shape[0])
    assert F.inertia[0] == (leak < 0) and F.kind == ("ldl" if leak < 0 else "cholesky")
    np.testing.assert_allclose(F.solve(A @ x), x, atol=1e-15 / abs(leak))


def test_labels_are_matched(rng):
    A = pd.DataFrame(rng.random((4, 4)), list("abcd"), list("wxyz"))
    b = pd.Series(rng.random(4), list("abcd"))
    F = hd.factor(A)
    np.testing.assert_allclose(F.solve(b[::-1]), np.linalg.solve(A, b))
    np.testing.assert_allclose(F.with_values(A.iloc[::-1, ::-1]).solve(b), np.linalg.solve(A, b))
    with pytest.raises(hd.InputError, match="labels"):
        F.solve(b, "T")
    with pytest.raises(hd.SingularMatrixError, match="'y'"):
        hd.factor(A.assign(y=0.0))


def test_scipy_takes_factors_as_a_preconditioner(rng):
    A, x = mesh(30, 30), rng.standard_normal(900)
    found, info = sla.cg(A, A @ x, M=hd.factor(A), maxiter=2)
    assert info == 0 and np.allclose(found, x)


def test_factors_that_cannot_fit_are_refused_with_their_bytes(anywhere, monkeypatch, rng):
    monkeypatch.delattr("hama_dask.direct.branch.Bench.factor")
    A = filled(rng, scattered(rng, (20_000, 20_000), 3), "definite", float)
    with (
        dask.config.set({"hama.memory": "30MB"}),
        pytest.raises(hd.BudgetError, match=r"\d [MG]iB"),
    ):
        hd.factor(A)


def test_factors_of_several_budgets_go_through_scratch(rng):
    (A, values), budget = squared_mesh(1, 900, 10, 10), 40e6
    A.sort_indices()
    x = rng.standard_normal(A.shape[0])
    hd.factor(squared_mesh(1, 26, 26, 26)[0]).slogdet()  # Loads the kernels.
    b = A @ x
    with dask.config.set({"hama.memory": budget}):
        tracemalloc.start()
        try:
            F = hd.factor(A)
            determinant, found = F.slogdet(), F.solve(b).compute()
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    np.testing.assert_allclose(found, x, atol=1e-10)
    assert F.nbytes > 3.9 * budget and peak < 1.25 * budget
    np.testing.assert_allclose(determinant, (1, np.log(values).sum()))


def test_factors_stay_spread_over_workers_and_survive_the_loss_of_one(rng):
    (A, values), budget = squared_mesh(-5, 900, 10, 10), 40e6
    x = rng.standard_normal(A.shape[0])
    with loopback_client(6) as client, dask.config.set({"hama.memory": budget}):
        F = hd.factor(A)
        np.testing.assert_allclose(F.slogdet()[1], np.log(abs(values)).sum())
        before = F.solve(A @ x).compute()

        def held(dask_worker):
            return sum(v.nbytes for k, v in dask_worker.data.items() if "factors" in k[0])

        shares = client.run(held)
        assert F.nbytes > 3 * budget and max(shares.values()) < budget
        pids = client.run(os.getpid)
        os.kill(pids[max(shares, key=shares.get)], signal.SIGKILL)
        np.testing.assert_array_equal(F.solve(A @ x), before)
    np.testing.assert_allclose(before, x, atol=1e-8)


def test_ctrl_c_stops_a_long_factorisation(monkeypatch):
    started, finished, factor = threading.Event(), [], Bench.factor

    def interrupted(self, branch, *others):
        if not started.is_set():
            started.set()
            signal.raise_signal(signal.SIGINT)
            while not self.stop[0]:
                time.sleep(0.01)
        finished.append(factor(self, branch, *others))
        return finished[-1]

    monkeypatch.setattr(Bench, "factor", interrupted)
    with dask.config.set(num_workers=1), pytest.raises(KeyboardInterrupt):
        hd.factor(mesh(45, 45, 45))
    assert started.is_set() and not finished
