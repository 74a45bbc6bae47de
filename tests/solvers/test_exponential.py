import dask
import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
from scipy.sparse.linalg import aslinearoperator, expm_multiply

import hama_dask as hd
from tests.solvers.problems import LAYOUTS, convection, grid, interrupt, laplacian
from tests.support import random_sparse, random_values


@pytest.fixture(params=[1, 2000], ids=["small", "large"])
def exponential(request):
    """A large matrix gets a short basis, so each is also padded with zeros to so many rows."""

    def padded(A, b, *arguments, **options):
        n, more = len(b), max(0, request.param - len(b))
        A = sp.block_diag([A, sp.csr_array((more, more), dtype=A.dtype)], "csr")
        y = hd.expm_multiply(A, np.concatenate([b, np.zeros(more, b.dtype)]), *arguments, **options)
        return y[..., :n]

    return padded


def assert_right(found, A, b, times, rtol=1e-11):
    found = np.asarray(found)
    assert found.shape == np.shape(times) + b.shape
    for y, t in zip(found.reshape(-1, *b.shape), np.ravel(times), strict=True):
        expected = scipy.linalg.expm(t * A.toarray()) @ b
        size = abs(expected).max(axis=0)
        assert (abs(y - expected).max(axis=0) <= rtol * size).all()


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_times_in_any_order_and_several_columns(dtype, anywhere, rng):
    A, b = random_sparse(rng, (80, 80), 0.1, dtype), random_values(rng, (80, 2), dtype)
    times = [7, 0, -2.5, 0.01, 7, 3]
    assert_right(hd.expm_multiply(hd.partition(A, **LAYOUTS[1]), b, times), A, b, times)


@pytest.mark.parametrize("t", [1e-9, 1, 400, -30j, [5j, 2 - 1j, 10j]])
def test_stiff_and_oscillating(exponential, t, rng):
    A, b = -grid(13, 11), rng.standard_normal(143)
    assert_right(exponential(A, b, t), A, b, t)


def test_a_result_that_decays_is_right_relative_to_itself(exponential, rng):
    b = rng.standard_normal(144)
    for A in (-convection(12, 3.0), -grid(12, 12) - 20 * sp.eye_array(144)):
        assert_right(exponential(A, b, 12), A, b, 12, 1e-9)
    assert not exponential(-grid(12, 12), b, 1e5).compute().any()


@pytest.mark.parametrize("n", [2, 200])
@pytest.mark.parametrize("trace", [0, 1e-12, 1e-25])
def test_a_faint_slow_mode_outlasts_strong_fast_ones(exponential, trace, n, anywhere):
    rates, b = -np.r_[1, np.linspace(80, 120, n - 1)], np.r_[trace, np.ones(n - 1)]
    y = exponential(sp.diags_array(rates), b, [0.01, 1]).compute()
    for found, t in zip(y, [0.01, 1], strict=True):
        expected = np.exp(t * rates) * b
        assert abs(found - expected).max() <= 1e-8 * expected.max()


def test_a_result_that_decays_below_its_errors_is_refused(exponential):
    A, b = -laplacian(50), np.sin(np.pi * 30 * np.arange(1, 51) / 51)
    with pytest.raises(hd.ConvergenceError, match="atol"):
        exponential(A, b, 20)
    assert abs(exponential(A, b, 20, atol=1e-12).compute()).max() < 1e-12


def test_a_looser_tolerance_takes_fewer_products(exponential, rng):
    A, b, counts = -grid(13, 11), rng.standard_normal(143), []
    for rtol in (1e-4, 1e-12):
        heard = []
        y = exponential(A, b, 40, rtol=rtol, callback=lambda *step: heard.append(step))  # noqa: B023
        assert_right(y, A, b, 40, 10 * rtol)
        counts.append(len(heard))
    assert counts[0] < counts[1]


def test_shapes_dtypes_and_scales(rng):
    A, b = random_sparse(rng, (50, 50), 0.1), rng.standard_normal(50)
    assert_right(hd.expm_multiply(A, b[:, None], [1]), A, b[:, None], [1])
    assert_right(hd.expm_multiply(aslinearoperator(A), b), A, b, 1)
    op = hd.partition(A, parts=2)
    assert_right(hd.expm_multiply(op - op.T, b, 9), A - A.T, b, 9)
    single = hd.expm_multiply(A.astype("float32"), b.astype("float32"))
    assert single.dtype == np.float32
    assert_right(single, A, b, 1, 1e-5)
    for scale in (1e-200, 1e200):
        assert_right(hd.expm_multiply(A * scale, b * scale, 1 / scale) / scale, A, b, 1)
    assert hd.expm_multiply(A, b, []).shape == (0, 50)


def test_invariant_subspaces(exponential, rng):
    b = rng.standard_normal(40)
    for A in (sp.csr_array((40, 40)), sp.eye_array(40), sp.eye_array(40, k=20)):
        assert_right(exponential(A, b, 3), A, b, 3)
    assert not exponential(laplacian(40), 0 * b).compute().any()
    assert hd.expm_multiply([[2]], [3]).compute() == pytest.approx([3 * np.exp(2)])


def test_matrices_that_are_far_from_normal(exponential, rng):
    b, shift = rng.standard_normal(150), sp.eye_array(150, k=1)
    hub = abs(random_sparse(rng, (150, 150), 0.3))
    for A, t in (shift - sp.eye_array(150), 60), (hub, 1), (hub, -1), (hub, 2j):
        assert_right(exponential(A, b, [t / 3, t]), A, b, [t / 3, t])


def test_from_disk(rng):
    A, b = random_sparse(rng, (3000, 3000), 0.02) / 4, rng.standard_normal(3000)
    with dask.config.set({"hama.memory": "2MB"}):
        op = hd.partition(A, 2)
        assert op.operator.streamed
        np.testing.assert_allclose(hd.expm_multiply(op, b), expm_multiply(A, b), atol=1e-11)


@pytest.mark.parametrize("share", [0.3, 0.8])
def test_goes_on_from_a_saved_step(share, monkeypatch, rng):
    A, b, times, heard = -convection(12), rng.standard_normal((144, 2)), [0, 2, 30, 60], []
    op = hd.partition(A, parts=3)
    hd.expm_multiply(op, b, times, callback=lambda *step: heard.append(step))
    second = interrupt(monkeypatch, at=int(share * len(heard)))
    assert_right(hd.expm_multiply(op, b, times), A, b, times, 1e-10)
    assert second[0] <= (1 - share) * len(heard) + 40


def test_failures_name_their_cause(exponential, rng):
    A, b = laplacian(100), rng.standard_normal(100)
    for matrix, vector, t in (A, b, 500), (A.astype("float32"), b.astype("float32"), 30):
        with pytest.raises(hd.ConvergenceError, match="overflows"):
            exponential(matrix, vector, t)
    with pytest.raises(hd.ConvergenceError, match="maxiter"):
        hd.expm_multiply(A, b, 1e4j, maxiter=100)
    for arguments in (A * np.nan, b), (A, b * np.inf):
        with pytest.raises(hd.InputError, match="NaN"):
            hd.expm_multiply(*arguments)
    with pytest.raises(hd.ConvergenceError, match="penalty"):
        exponential(A + sp.diags_array(1e15 * (np.arange(100) < 1)), b, -1)
    for t in (np.nan, "1", [[1]]):
        with pytest.raises(hd.InputError, match="t must"):
            hd.expm_multiply(A, b, t)
    for arguments in (A[:5], b), (A, b[:5]):
        with pytest.raises(hd.ShapeError):
            hd.expm_multiply(*arguments)


def test_a_large_matrix_in_parts_with_complex_columns_and_extreme_scales(anywhere, rng):
    A, b = random_sparse(rng, (2100, 2100), 0.003, complex), random_values(rng, (2100, 2), complex)
    expected = expm_multiply(3 * A, b)
    for scale in (1, 1e-200, 1e200):
        y = hd.expm_multiply(hd.partition(A * scale, parts=2), b * scale, 3 / scale) / scale
        np.testing.assert_allclose(y, expected, atol=1e-11 * abs(expected).max())
