import dask
import numpy as np
import pytest
import scipy.io
import scipy.linalg
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator

import hama_dask as hd
from tests.solvers.problems import LAYOUTS, interrupt, shared_matrix
from tests.support import random_sparse, random_values, shared


def lsqr(*arguments, **options):
    """A call that has a callback is never factored."""
    return hd.lstsq(*arguments, **{"callback": lambda *_: None} | options)


def damped(A, b, damp):
    A = np.vstack([A.toarray(), damp * np.eye(A.shape[1])])
    return scipy.linalg.lstsq(A, np.concatenate([b, np.zeros((A.shape[1], *b.shape[1:]))]))[0]


def test_well1850_matches_lapack():
    A, b = shared_matrix("well1850"), scipy.io.mmread(shared("rhs/well1850_rhs1.mtx.gz")).ravel()
    expected, result = damped(A, b, 0), lsqr(A, b)
    assert np.linalg.norm(result.x - expected) < 1e-9 * np.linalg.norm(expected)
    assert result.residual == pytest.approx(np.linalg.norm(b - A @ expected))


@pytest.mark.parametrize("damp", [0, 0.7])
@pytest.mark.parametrize(("shape", "dtype"), [((70, 30), "complex128"), ((30, 70), "float64")])
def test_matches_lapack(shape, dtype, damp, anywhere, rng):
    A, b = random_sparse(rng, shape, 0.3, dtype), random_values(rng, (shape[0], 2), dtype)
    result = lsqr(hd.partition(A.conj().T, **LAYOUTS[1]).H, b, damp)
    np.testing.assert_allclose(result.x, damped(A, b, damp), atol=1e-6)
    assert result.residual == pytest.approx(np.linalg.norm(b - A @ result.x.compute()), abs=1e-12)


def test_damping_applies_to_x_and_not_to_the_step_from_x0(rng):
    A, b = random_sparse(rng, (40, 20), 0.3), rng.standard_normal(40)
    x = lsqr(A, b, damp=2, x0=rng.standard_normal(20)).x
    np.testing.assert_allclose(x, damped(A, b, 2), atol=1e-6)


def test_rank_deficient_gives_the_shortest_answer(rng):
    A, b = rng.standard_normal((30, 4)) @ rng.standard_normal((4, 12)), rng.standard_normal(30)
    np.testing.assert_allclose(lsqr(A, b).x, np.linalg.pinv(A) @ b, atol=1e-8)


@pytest.mark.parametrize("gap", [1e-7, 1e-9, 1e-11])
@pytest.mark.parametrize("start", ["zero", "without the twin"])
def test_nearly_dependent_columns_reach_the_least_residual(start, gap, rng):
    base = random_sparse(rng, (600, 80), 0.1).toarray()
    change, b = rng.standard_normal((2, 600))
    A, b = np.c_[base, base[:, 0] + gap * change], change + 0.01 * b
    least = np.linalg.lstsq(np.c_[base, change], b)[1][0] ** 0.5
    x0 = None if start == "zero" else np.r_[np.linalg.lstsq(base, b)[0], 0]
    assert np.linalg.norm(b - A @ lsqr(A, b, x0=x0).x.compute()) <= 1.001 * least
    assert not lsqr(A, b, maxiter=25, check=False).converged


def test_nearly_dependent_columns_of_an_exact_fit(rng):
    base, x = random_sparse(rng, (600, 80), 0.1).toarray(), rng.standard_normal(81)
    A = np.c_[base, base[:, 0] + 1e-9 * rng.standard_normal(600)]
    np.testing.assert_allclose(lsqr(A, A @ x).x, x, atol=1e-4)


def test_edge_cases(rng):
    A = rng.standard_normal((9, 4))
    assert not lsqr(A, np.zeros(9)).x.compute().any()
    assert not lsqr(0 * A, np.ones(9)).x.compute().any()
    assert lsqr([[1.0], [0]], [0, 1.0]).iterations == 0
    for maxiter in (0, 1):
        result = lsqr(A, np.ones(9), maxiter=maxiter, check=False)
        assert (result.reason, result.iterations) == ("limit", maxiter)
    nearly = A @ np.ones(4) + 1e-7 * rng.standard_normal(9)
    np.testing.assert_allclose(lsqr(A, nearly, rtol=1e-12).x, 1, atol=1e-6)
    for scale in (1e-200, 1e200):
        np.testing.assert_allclose(lsqr(A * scale, nearly).x * scale, 1, atol=1e-6)
    with pytest.raises(hd.ShapeError):
        lsqr(A, np.ones(4))
    with pytest.raises(hd.ConvergenceError, match="NaN"):
        lsqr(A * np.nan, np.ones(9))


def test_goes_on_from_its_saved_state(monkeypatch, rng):
    A, b = random_sparse(rng, (200, 90), 0.1), rng.standard_normal(200)
    op = hd.partition(A, parts=3)
    steps = lsqr(op, b, 0.5).iterations
    second = interrupt(monkeypatch, at=steps * 2 // 3)
    np.testing.assert_allclose(lsqr(op, b, 0.5).x, damped(A, b, 0.5), atol=1e-6)
    assert second[0] < 0.6 * steps


@pytest.mark.parametrize(("count", "damp", "dtype"), [(3, 0.7, "complex128"), (21, 0, "float64")])
def test_several_right_hand_sides(count, damp, dtype, anywhere, rng):
    A = random_sparse(rng, (120, 40), 0.2, dtype)
    b = random_values(rng, (120, count), dtype) * 10.0 ** rng.integers(-100, 100, count)
    expected = damped(A, b, damp)
    x = lsqr(hd.partition(A, **LAYOUTS[1]), b, damp).x.compute()
    assert (abs(x - expected).max(axis=0) <= 1e-6 * abs(expected).max(axis=0)).all()


def test_right_hand_sides_share_products_and_stop_by_themselves(rng):
    A, widths = random_sparse(rng, (200, 90), 0.1), []

    def product(x):
        widths.append(x.shape[1] if x.ndim == 2 else 1)
        return A @ x

    operator = LinearOperator(A.shape, product, A.T.dot, product, float, A.T.dot)
    # A sum of j singular vectors takes j steps.
    b = np.cumsum(np.linalg.svd(A.toarray())[0][:, :90:6], axis=1)
    b = np.c_[np.zeros(200), b[:, :14], rng.standard_normal(200)]
    result = lsqr(operator, b)
    np.testing.assert_allclose(result.x, damped(A, b, 0), atol=1e-6)
    steps = [stage.iterations for stage in result.stages]
    assert steps[:5] == [0, 1, 2, 3, 4] and steps[-1] > 30
    assert [width for width in dict.fromkeys(widths) if width > 1] == [8, 4]
    assert sum(width > 1 for width in widths) == steps[6] + steps[-2]

    limited = lsqr(A, b, maxiter=20, check=False)
    assert [stage.reason for stage in limited.stages] == ["converged"] * 15 + ["limit"]


def test_several_right_hand_sides_from_disk(rng):
    A = sp.csr_array(random_sparse(rng, (3000, 300), 0.3))
    b = rng.standard_normal((3000, 6))
    with dask.config.set({"hama.memory": "3MB"}):
        op = hd.partition(A)
        assert op.operator.streamed
        np.testing.assert_allclose(lsqr(op, b).x, damped(A, b, 0), atol=1e-8)


def incidence(rng):
    """Of a ring with chords. Its columns have like lengths, and add up to zero."""
    ends = np.r_[np.arange(1, 121) % 120, rng.permutation(120)], np.tile(np.arange(120), 2)
    return sp.csr_array(np.eye(120)[ends[0]] - np.eye(120)[ends[1]])


@pytest.mark.parametrize("damp", [1e-8, 1e-5, 1e-3, 1])
def test_weak_damping_clears_what_x0_has_in_the_null_space(damp, rng):
    A, b = incidence(rng), rng.standard_normal(240)
    expected = np.linalg.solve((A.T @ A).toarray() + damp**2 * np.eye(120) + 1, A.T @ b)
    for x0 in (rng.random(120), expected + 1):
        x = lsqr(hd.partition(A, 2), b, damp, x0).x
        np.testing.assert_allclose(x, expected, atol=1e-5)


def test_with_b_zero_x0_keeps_its_part_in_the_null_space(anywhere, rng):
    A, x0 = incidence(rng), rng.random((120, 3))
    b = np.c_[np.zeros(240), A @ x0[:, 1], np.zeros(240)]
    x = lsqr(hd.partition(A, 2), b, x0=x0).x
    np.testing.assert_allclose(x, np.where([1, 0, 1], x0.mean(axis=0), x0), atol=1e-6)
