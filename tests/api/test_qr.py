import dask
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given

import hama_dask as hd
from hama_dask.api.tall_least_squares import has_few_columns, minimiser
from tests.algebra.operands import in_form, operands, values
from tests.support import random_values


def assert_factors(a, q, r, tolerance=1e-12):
    assert (q.shape, r.shape) == tuple(x.shape for x in np.linalg.qr(a))
    lengths = np.linalg.norm(a, axis=0) + 1e-300
    np.testing.assert_allclose((q @ r) / lengths.astype(float), a / lengths, atol=tolerance)
    np.testing.assert_allclose(q.conj().T @ q, np.eye(len(r)), atol=tolerance)
    assert not np.tril(r, -1).any() and (r.diagonal().real >= 0).all()


@given(operands())
def test_any_matrix(x):
    assert_factors(x.array.astype(complex), *map(values, hd.qr(x.matrix)), 1e-5)


@pytest.mark.parametrize(
    ("form", "sparse", "chunks", "memory"),
    [
        ("memory", False, None, "1GB"),
        ("lazy", False, ((7, 0, 5000, 4993), (20, 10)), "2MB"),
        ("lazy", True, (90, 30), "2MB"),
        ("flipped", True, None, "2MB"),
    ],
)
def test_a_tree_of_blocks(anywhere, rng, form, sparse, chunks, memory):
    a = rng.standard_normal((10_000, 30)) * 10.0 ** rng.integers(-12, 12, 30)
    full = np.linalg.qr(a, "r")
    with dask.config.set({"hama.memory": memory}):
        r = hd.qr(in_form(a, sparse, form, chunks), "r").compute()
        np.testing.assert_allclose(r, full * np.sign(full.diagonal())[:, None], rtol=1e-7)
        a[:, 4], a[:, 9] = a[:, 2], 0
        assert_factors(a, *dask.compute(*hd.qr(in_form(a, sparse, form, chunks))))


def test_too_many_columns_are_refused_at_once():
    with pytest.raises(hd.BudgetError, match="QR"):
        hd.qr(hd.eye(10**6))
    assert not has_few_columns(hd.gallery.poisson((100, 100)), 1, np.dtype(float))
    assert has_few_columns(hd.random((10**6, 100)), 1, np.dtype(float))


def least(a, b, damp=0.0, x0=None):
    return minimiser(hd.asmatrix(a), b, damp, x0, np.result_type(a.dtype, b.dtype))


@pytest.mark.parametrize("dtype", [np.float32, float])
def test_a_table_in_ordinary_units(anywhere, rng, dtype):
    n = 5000
    columns = (
        np.ones(n),
        rng.lognormal(11, 0.5, n),
        rng.uniform(1.6e9, 1.7e9, n),
        rng.random(n) > 0.5,
    )
    a = np.column_stack(columns).astype(dtype)
    b = (a @ [5, 1e-4, 1e-8, 8] + rng.standard_normal(n)).astype(dtype)
    found, lengths = least(a, b), np.linalg.norm(a.astype(float), axis=0)
    expected, [squares], *_ = np.linalg.lstsq(a / lengths, b.astype(float))
    np.testing.assert_allclose(found.x[:, 0], expected / lengths, rtol=1e-6)
    assert found.residuals[0] == pytest.approx(squares**0.5, rel=1e-9)


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("rows", [5, 200])
def test_the_minimiser_nearest_to_the_start(rng, dtype, rows):
    a = random_values(rng, (rows, 6), dtype) @ random_values(rng, (6, 11), dtype)
    a[:, 3] = 0
    b, x0 = random_values(rng, (rows, 2), dtype), rng.random((11, 2))
    inverse = np.linalg.pinv(a, 1e-10)
    np.testing.assert_allclose(least(a, b).x, inverse @ b, atol=1e-12)
    np.testing.assert_allclose(least(sp.csr_array(a), b, 0, x0).x, x0 + inverse @ (b - a @ x0))
    found, normal = least(a, b, 0.3, x0), a.conj().T @ a + 0.09 * np.eye(11)
    np.testing.assert_allclose(found.x, np.linalg.solve(normal, a.conj().T @ b), atol=1e-11)
    np.testing.assert_allclose(found.residuals, np.linalg.norm(b - a @ found.x, axis=0))


def test_rank_does_not_depend_on_units(rng):
    u, v, w = rng.standard_normal((3, 1000))
    kinds = np.eye(3)[rng.integers(3, size=1000)]
    a = np.column_stack([1e12 * u, 2e12 * u, 1e-12 * v, 1e-9 * w, 1e9 * w, np.ones(1000), kinds])
    x = least(a, 5 * u + v + w + kinds @ [1, 2, 5]).x[:, 0]
    np.testing.assert_allclose(x, [1e-12, 2e-12, 1e12, 1e-27, 1e-9, 2, -1, 0, 3], 1e-9, 1e-13)
    np.testing.assert_allclose(x[:5], [1e-12, 2e-12, 1e12, 1e-27, 1e-9], 1e-9)


def test_lstsq_factors_unless_steps_are_asked_for(anywhere, rng):
    a, b = rng.standard_normal((300, 4)), rng.standard_normal((300, 2))
    expected, squares, *_ = np.linalg.lstsq(a, b)
    result = hd.lstsq(in_form(a, True, "lazy", 70), hd.asmatrix(b, 90))
    np.testing.assert_allclose(result.x, expected)
    assert (result.method, result.iterations, result.converged) == ("qr", 0, True)
    assert result.relative_residual == pytest.approx(squares.sum() ** 0.5 / np.linalg.norm(b))
    assert hd.lstsq(a, b[:, :1]).x.shape == (4, 1)
    assert hd.lstsq(a, b[:, 0], maxiter=50).method == "lsqr"
    for scale in 1e-200, 1e200:
        np.testing.assert_allclose(hd.lstsq(a * scale, b).x * scale, expected)
    assert not hd.lstsq(0 * a, b).x.compute().any()
    with pytest.raises(hd.ConvergenceError, match="NaN"):
        hd.lstsq(a, b * np.nan)


@pytest.mark.parametrize("damp", [0, 0.5])
@pytest.mark.parametrize("bad", [[0], [1], [2], [1, 2], [0, 1, 2]])
def test_a_column_of_b_that_is_not_finite_spoils_only_itself(bad, damp):
    rng = np.random.default_rng(0)
    a, b = rng.random((90, 4)), rng.random((90, 3))
    expected = np.linalg.solve(a.T @ a + damp**2 * np.eye(4), a.T @ b)
    b[7, bad], expected[:, bad] = np.nan, np.nan
    A = hd.asmatrix(a, (30, -1))
    with pytest.raises(hd.ConvergenceError, match=f"qr stopped on column {bad[0]} of b") as caught:
        hd.lstsq(A, b, damp=damp)
    np.testing.assert_allclose(caught.value.result.x.compute(), expected)
