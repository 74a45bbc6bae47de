import dask
import dask.array as da
import numpy as np
import pytest

import hama_dask as hd
from tests.solvers.problems import assert_solved, dominant, grid


def test_the_limit_leaves_an_iterate_to_go_on_from(rng):
    A, b = grid(12, 11), rng.standard_normal(132)
    with pytest.raises(hd.ConvergenceError, match="Raise maxiter") as caught:
        hd.solve(A, b, "cg", "jacobi", maxiter=20)
    last = caught.value.result
    assert (last.reason, last.iterations, last.converged) == ("limit", 20, False)
    assert last.residual == pytest.approx(np.linalg.norm(b - A @ last.x.compute()))
    result = hd.solve(A, b, x0=last.x)
    assert result.history[0] == pytest.approx(last.residual)
    assert_solved(A, b, result)


def test_a_tolerance_below_rounding_stagnates(rng):
    result = hd.solve(grid(12, 11), rng.standard_normal(132), "cg", rtol=1e-18, check=False)
    assert result.reason == "stagnation"


def test_atol_is_an_absolute_tolerance(rng):
    result = hd.solve(grid(12, 11), 1e6 * rng.standard_normal(132), "cg", rtol=0, atol=1)
    assert result.residual <= 1 < result.history[-2]


@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_extreme_right_hand_sides(size, rng):
    A, x = grid(5, 4), rng.standard_normal(20)
    np.testing.assert_allclose(hd.solve(A, A @ x * size).x / size, x, atol=1e-6)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_vectors_must_be_finite(bad, anywhere):
    op, vector = hd.partition(grid(2, 2), parts=2), [1, 1, 1, bad]
    with pytest.raises(hd.InputError, match="b holds NaN or infinity"):
        hd.solve(op, vector)
    with pytest.raises(hd.InputError, match="x0 holds NaN or infinity"):
        hd.solve(op, np.ones(4), x0=vector)


@pytest.mark.parametrize(
    ("shape", "b", "x0"), [((3, 4), 3, 4), ((3, 3), 4, 3), ((3, 3), 3, 2), ((3, 3), (3, 1, 1), 3)]
)
def test_wrong_shapes(shape, b, x0):
    for method in (hd.solve, hd.iterate):
        with pytest.raises(hd.ShapeError):
            method(np.ones(shape), np.ones(b), x0=np.ones(x0))


@pytest.mark.parametrize(
    "option", [{"method": "lu"}, {"preconditioner": "sor"}, {"rtol": -1}, {"maxiter": 1.5}]
)
def test_bad_options_are_named(option):
    with pytest.raises(hd.InputError, match=next(iter(option))):
        hd.solve(np.eye(2), np.ones(2), **option)


def test_free_vectors_are_refused():
    with pytest.raises(hd.InputError, match="shared"):
        hd.solve(hd.partition(grid(3, 3), parts=2, vectors="free"), np.ones(9))


def test_the_callers_arrays_are_unchanged(rng):
    A, (b, x0) = dominant(rng, 50, hermitian=True), rng.standard_normal((2, 50))
    arrays = A.data, A.indices, A.indptr, b, x0
    copies = [array.copy() for array in arrays]
    assert_solved(A, b, hd.solve(A, b, x0=x0))
    assert_solved(A, b, hd.solve(A, da.from_array(b), x0=da.from_array(x0)))
    for array, copy in zip(arrays, copies, strict=True):
        np.testing.assert_array_equal(array, copy)


def test_the_callback_hears_of_each_iteration(anywhere, rng):
    heard = []
    result = hd.solve(
        grid(9, 8), rng.standard_normal(72), "cg", callback=lambda *a: heard.append(a)
    )
    assert [iteration for iteration, _ in heard] == list(range(1, result.iterations + 1))
    assert [residual for _, residual in heard][:-1] == result.history[1:-1].tolist()


@pytest.mark.parametrize("scheme", ["rows", "cartesian"])
def test_one_partition_gives_the_same_bits_anywhere(scheme, cluster, rng):
    A, b = dominant(rng, 200, hermitian=True), rng.standard_normal(200)

    def solution():
        return assert_solved(A, b, hd.solve(hd.partition(A, parts=6, scheme=scheme), b))

    on_workers = solution()
    for threads in (1, 4):
        with dask.config.set(scheduler="threads", num_workers=threads):
            np.testing.assert_array_equal(solution(), on_workers)
