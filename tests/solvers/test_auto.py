"""What "auto" chooses, by the structure of the matrix."""

import dask
import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sla

import hama_dask as hd
from hama_dask.solvers.linear.analysis import Analysis
from tests.bsp.systems import run
from tests.solvers.problems import assert_solved, grid


def line(n):
    return sp.diags_array([-1.0, 2.1, -1.0], offsets=[-1, 0, 1], shape=(n, n), format="csr")


def stages(result):
    return [(stage.method, stage.preconditioner) for stage in result.stages]


@pytest.mark.parametrize("n", [30_000, 500_000])
def test_a_band_is_factored_at_once(n, rng):
    A, b = line(n), rng.standard_normal(n)
    assert_solved(A, b, result := hd.solve(A, b))
    assert stages(result) == [("direct", None)]


def _looking_for_a_band(journal, A, x):
    return {"banded": Analysis(A).is_banded()}


def test_weak_couplings_count_against_a_band():
    plane = sp.csr_array(sp.kronsum(line(300), 1e-3 * line(300)))
    for A, banded in (line(90_000), True), (plane, False):
        assert run(hd.partition(A), _looking_for_a_band, np.ones(90_000)) == {"banded": banded}


def test_rows_in_another_order_are_factored_at_once(rng):
    A, b = sp.csr_array(grid(130, 130))[np.roll(np.arange(130**2), 7)], rng.standard_normal(130**2)
    result = hd.solve(A, b)
    assert stages(result) == [("direct", None)]
    np.testing.assert_allclose(result.x, sla.spsolve(A.tocsc(), b), atol=1e-7)


def test_fields_that_are_not_all_diffusion_get_ilu_before_multigrid(no_factoring, rng):
    """Like a frame's rotations, the second field couples with the sign of its diagonal."""
    A = sp.block_diag([grid(60, 60), abs(grid(60, 60))], "csr")
    result = hd.solve(A, b := rng.standard_normal(A.shape[0]))
    assert_solved(A, b, result)
    assert stages(result)[1] == ("cg", "ilu")


def test_a_solver_factors_once_its_solves_would_repay_that(rng):
    A = hd.gallery.poisson((34, 34, 34))
    solver, b = hd.Solver(A), rng.standard_normal(A.shape[0])
    results = [solver.solve(b) for _ in range(25)]
    assert (results[0].preconditioner, results[-1].method) == ("amg", "direct")
    assert any(why in repr(solver) for why in ("factors cost less", "amg was too slow"))
    np.testing.assert_allclose(results[-1].x, results[0].x, atol=1e-5)


def test_a_hopeless_system_ends_soon_and_names_the_memory_that_would_help(rng):
    n = 30_000
    A = sp.random_array((n, n), density=6 / n, rng=rng, data_sampler=rng.standard_normal)
    with (
        dask.config.set({"hama.memory": "100MB"}),
        pytest.raises(hd.ConvergenceError, match=r"factors need at least [\d,]+ MB") as caught,
    ):
        hd.solve(A + 0.3 * sp.eye_array(n), rng.standard_normal(n))
    assert caught.value.result.iterations < 1000
