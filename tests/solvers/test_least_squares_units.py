"""LSQR gives the same answer, in about the same steps, whatever the units of columns and rows."""

import shutil
from fractions import Fraction
from pathlib import Path

import dask
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import aslinearoperator

import hama_dask as hd
from tests.solvers.problems import LAYOUTS, grid, interrupt
from tests.support import random_sparse, random_values


def iterated(A, b, parts=1, **options):
    """A partitioned matrix is never factored."""
    return hd.lstsq(hd.partition(A, parts=parts), b, **options)


def units(rng, count, most=40):
    """Powers of two from 1e-12 to 1e12, so that dependent columns stay exactly so."""
    return 2.0 ** rng.integers(-most, most + 1, count)


def whole_numbers(rng, shape):
    return rng.integers(-9, 10, shape) * (rng.random(shape) < 0.25)


def dependent(rng, rows, rank, extra):
    """Independent columns, and how each further column combines a few of them."""
    mixing = np.zeros((rank, extra), int)
    for column in mixing.T:
        chosen = rng.choice(rank, rng.integers(1, 4), replace=False)
        column[chosen] = rng.choice([-2, -1, 1, 2], len(chosen))
    return whole_numbers(rng, (rows, rank)) + 20 * np.eye(rows, rank, dtype=int), mixing


def nearest(basis, mixing, scale, b, x0):
    """The minimiser of [basis, basis @ mixing] · scale that is nearest to x0, in fractions."""
    exact = np.vectorize(Fraction, otypes=[object])
    extra = mixing.shape[1]
    x = exact(np.r_[np.linalg.lstsq(basis, b)[0], np.zeros(extra)] / scale)
    directions = list(exact(np.vstack([mixing, -np.eye(extra)]).T / scale))
    while directions:
        z = directions.pop()
        x = x - z * (z @ (x - exact(x0)) / (z @ z))
        directions = [other - z * (z @ other / (z @ z)) for other in directions]
    return x.astype(float)


def assert_close(found, expected, scale, rtol=1e-6):
    """Both in the caller's units, and in those in which every column counts."""
    for weights in (1, scale):
        error = np.linalg.norm(weights * (np.asarray(found) - expected))
        assert error <= rtol * np.linalg.norm(weights * expected)


@pytest.mark.parametrize("seed", range(12))
def test_any_units_and_rank(seed):
    rng = np.random.default_rng(seed)
    rows, rank, extra = [(150, 30, 0), (150, 30, 1), (150, 30, 6), (20, 20, 15)][seed % 4]
    basis, mixing = dependent(rng, rows, rank, extra)
    plain, scale = np.hstack([basis, basis @ mixing]), units(rng, rank + extra, [40, 8][seed > 7])
    b, x0 = rng.standard_normal(rows), rng.standard_normal(rank + extra) / scale * (seed % 3 == 1)
    result = iterated(sp.csr_array(plain * scale), b, 1 + seed % 2, x0=x0)
    assert_close(result.x, nearest(basis, mixing, scale, b, x0), scale)
    if seed < 8:
        assert result.iterations <= 2 * iterated(plain, b).iterations


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("span", [3e8, 3e4])
def test_unix_times_beside_an_intercept(dtype, span, rng):
    n = 2000
    times = 1.7e9 - span * rng.random(n)
    X = np.c_[np.ones(n), rng.lognormal(10.8, 0.5, n), times, rng.integers(2, size=n)].astype(dtype)
    standard = (X - X.mean(axis=0, dtype=float))[:, 1:] / X.std(axis=0, dtype=float)[1:]
    y = (5 + standard @ [3, 2, 1] + rng.standard_normal(n)).astype(dtype)
    least = np.sqrt(np.linalg.lstsq(np.c_[np.ones(n), standard], y)[1][0])
    x = iterated(X, y).x.compute()
    assert x.dtype == dtype
    assert np.linalg.norm(y - X.astype(float) @ x) <= 1.001 * least


def test_complex_columns_and_several_right_hand_sides(anywhere, rng):
    basis, mixing = dependent(rng, 90, 20, 3)
    scale, b = units(rng, 23), rng.standard_normal((90, 2))
    phases = 1j ** rng.integers(4, size=23)
    A = sp.csr_array(np.hstack([basis, basis @ mixing]) * scale * phases)
    x = hd.lstsq(hd.partition(A, **LAYOUTS[1]), b).x.compute()
    for found, column in zip(x.T, b.T, strict=True):
        assert_close(found * phases, nearest(basis, mixing, scale, column, np.zeros(23)), scale)


def test_dummy_variables_beside_a_time(rng):
    n, shares = 3000, 1 / np.arange(1, 41) ** 1.5
    factors = [np.eye(40)[rng.choice(40, n, p=shares / shares.sum())] for _ in range(2)]
    plain, b = np.c_[rng.uniform(1.4, 1.7, n), np.ones(n), *factors], rng.standard_normal(n)
    scale = np.r_[1e9, np.ones(81)]
    result = iterated(sp.csr_array(plain * scale), b)
    assert_close(result.x, np.linalg.lstsq(plain, b)[0] / scale, scale, 1e-5)


@pytest.mark.parametrize(("damp", "most"), [(1e-3, 30), (5.0, 30), (1.0, 6)])
def test_damping(damp, most, rng):
    basis, scale = dependent(rng, 80, 12, 0)[0], units(rng, 12, most)
    b, twice = rng.standard_normal(80), np.r_[scale, scale]
    # Equal columns share their coefficient, as one column √2 times as long would have it.
    stacked = np.vstack([basis * scale * 2**0.5, damp * np.eye(12)])
    sizes = np.linalg.norm(stacked, axis=0)
    half = np.linalg.lstsq(stacked / sizes, np.r_[b, np.zeros(12)])[0] / sizes / 2**0.5
    x = iterated(np.hstack([basis, basis]) * twice, b, damp=damp, x0=rng.random(24) / twice).x
    assert_close(x, np.r_[half, half], twice, 1e-5)


def test_a_large_null_space(rng):
    A = random_sparse(rng, (60, 900), 0.05).toarray() * units(rng, 900, 10)
    b = rng.standard_normal(60)
    assert_close(iterated(sp.csr_array(A), b).x, np.linalg.lstsq(A, b)[0], 1)


def test_operators_without_entries(rng):
    A, scale, b = random_sparse(rng, (90, 30), 0.3), units(rng, 30), rng.standard_normal(90)
    expected, op = np.linalg.lstsq(A.toarray(), b)[0] / scale, hd.partition(A * scale, parts=2)
    for operator, factor in (aslinearoperator(A * scale), 1), (op + 3 * op, 4):
        assert_close(hd.lstsq(operator, b).x * factor, expected, scale)


def test_from_disk(rng):
    A, scale = random_sparse(rng, (20_000, 300), 0.05), units(rng, 300)
    x = random_values(rng, 300, float) / scale
    with dask.config.set({"hama.memory": "2MB"}):
        op = hd.partition(sp.csr_array(A * scale))
        assert op.operator.streamed
        assert_close(hd.lstsq(op, A @ (x * scale)).x, x, scale)


@pytest.mark.parametrize("penalty", [1e4, 1e8, 1e16, 1e30])
@pytest.mark.parametrize("kind", ["diagonal", "ties", "groups"])
def test_rows_in_different_units(kind, penalty, rng):
    K, x = grid(7, 7), rng.standard_normal(49)
    if kind == "diagonal":
        A = K + sp.diags_array(penalty * (np.arange(49) < 7))
    elif kind == "ties":
        A = sp.vstack([K, penalty * (sp.eye_array(5, 49) - sp.eye_array(5, 49, k=20))])
    else:
        A = sp.diags_array(penalty ** rng.choice([-0.5, 0, 0.5], 49)) @ K
    assert_close(iterated(sp.csr_array(A), A @ x).x, x, 1)


@pytest.mark.parametrize("loaded", [False, True])
@pytest.mark.parametrize("weight", [1e-6, 1e-12])
def test_one_light_row_still_counts(weight, loaded, rng):
    K, x = grid(9, 9), rng.standard_normal(81)
    rows, b = np.where(np.arange(81) == 40, weight, 1), K @ x
    if not loaded:
        x = np.linalg.solve(K.toarray(), b := np.eye(81)[40])
    assert_close(iterated(sp.csr_array(K * rows[:, None]), rows * b).x, x, 1)


@pytest.mark.parametrize(
    ("tied", "penalty"),
    [(False, 1e4), (False, 1e7), (False, 1e12), (False, 1e30), (True, 1e4), (True, 1e7)],
)
def test_penalties_beside_noisy_rows(tied, penalty, rng):
    A, b = random_sparse(rng, (120, 20), 0.3).toarray(), rng.standard_normal(120)
    rule = np.eye(20)[0] - tied * np.eye(20)[1]
    kkt = np.block([[A.T @ A, rule[:, None]], [rule, 0]])
    expected = np.linalg.solve(kkt, np.r_[A.T @ b, 3])[:20]
    result = iterated(np.vstack([A, penalty * rule]), np.r_[b, 3 * penalty])
    assert_close(result.x, expected, 1, 1e-4)


@pytest.mark.parametrize("penalty", [1e12, 1e30])
def test_a_tie_whose_rounding_hides_the_other_rows_is_refused(penalty, rng):
    A, b = random_sparse(rng, (120, 20), 0.3).toarray(), rng.standard_normal(120)
    rule = np.eye(20)[0] - np.eye(20)[1]
    with pytest.raises(hd.ConvergenceError, match="rounding"):
        iterated(np.vstack([A, penalty * rule]), np.r_[b, 3 * penalty])


@pytest.mark.parametrize("share", [0.3, 0.9])
@pytest.mark.parametrize("most", [4, 40])
def test_the_shortest_from_a_saved_step(share, most, monkeypatch, rng):
    basis, mixing = dependent(rng, 150, 30, 20)
    scale, b, x0 = units(rng, 50, most), rng.standard_normal(150), rng.standard_normal(50)
    op = hd.partition(np.hstack([basis, basis @ mixing]) * scale, parts=2)
    interrupt(monkeypatch, at=int(share * hd.lstsq(op, b, x0=x0 / scale).iterations))
    found = hd.lstsq(op, b, x0=x0 / scale).x
    assert_close(found, nearest(basis, mixing, scale, b, x0 / scale), scale)


@pytest.mark.parametrize("share", [0.3, 0.95])
@pytest.mark.parametrize("most", [4, 40])
def test_several_right_hand_sides_from_a_saved_state(share, most, monkeypatch, rng):
    basis, mixing = dependent(rng, 70, 60, 6)
    # Nearly square, so that a run is long enough to pause on its way.
    basis -= 12 * np.eye(70, 60, dtype=int)
    scale, b = units(rng, 66, most), rng.standard_normal((70, 4))
    x0 = rng.standard_normal((66, 4)) / scale[:, None]
    op = hd.partition(np.hstack([basis, basis @ mixing]) * scale, parts=2)
    steps = hd.lstsq(op, b, x0=x0).stages[0].iterations
    assert steps > 60
    interrupt(monkeypatch, at=int(share * steps))
    found = hd.lstsq(op, b, x0=x0).x.compute()
    for x, column, start in zip(found.T, b.T, x0.T, strict=True):
        assert_close(x, nearest(basis, mixing, scale, column, start), scale)


def test_right_hand_sides_that_take_different_courses(rng):
    A, x = random_sparse(rng, (120, 20), 0.3).toarray(), rng.standard_normal((20, 6))
    A[:30] *= 1e4
    b = A @ x + rng.standard_normal((120, 6)) * [0, 1, 0, 1, 1, 0]
    for found, expected in zip(
        iterated(A, b).x.compute().T, np.linalg.lstsq(A, b)[0].T, strict=True
    ):
        assert_close(found, expected, 1)


def test_the_shortest_after_a_run_that_reached_its_limit(rng, tmp_path):
    basis, mixing = dependent(rng, 150, 30, 2)
    scale, b = units(rng, 32), rng.standard_normal(150)
    A = np.hstack([basis, basis @ mixing]) * scale
    assert hd.lstsq(A, b, maxiter=5, check=False, checkpoint=tmp_path).reason == "limit"
    found = hd.lstsq(A, b, checkpoint=tmp_path).x
    assert_close(found, nearest(basis, mixing, scale, b, np.zeros(32)), scale)


def test_an_interrupted_run_of_format_version_1_resumes(tmp_path):
    """Never write this file anew: users hold ones like it."""
    folder = Path(__file__).parents[1] / "bsp/checkpoint/version-1/least-squares"
    shutil.copy(folder / "checkpoint.npz", tmp_path)
    scale, b, heard = 2.0 ** (np.arange(64) % 9), np.arange(128.0) % 7 - 2, []
    A = sp.csr_array(sp.vstack([grid(8, 8), sp.eye_array(64) / 4]) * scale)
    result = hd.lstsq(A, b, checkpoint=tmp_path, callback=lambda i, _: heard.append(i))
    assert heard[0] > 1
    assert_close(result.x, np.linalg.lstsq(A.toarray(), b)[0], scale, 1e-5)
