"""What "auto" chooses, by the structure of the matrix."""

import dask
import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sla

import hama_dask as hd
from benchmarks.other_systems.networks import frame
from benchmarks.simulation import heat
from hama_dask.direct.analysis import FactorAnalysis
from hama_dask.direct.form import CsrRows
from hama_dask.direct.ordering import TooMuchFill
from hama_dask.solvers.linear.analysis import Analysis
from hama_dask.solvers.linear.character import Character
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
    return {"banded": Character(Analysis(A)).is_banded}


def test_weak_couplings_count_against_a_band():
    plane = sp.csr_array(sp.kronsum(line(300), 1e-3 * line(300)))
    for A, banded in (line(90_000), True), (plane, False):
        assert run(hd.partition(A), _looking_for_a_band, np.ones(90_000)) == {"banded": banded}


def test_rows_in_another_order_are_factored_at_once(rng):
    A, b = sp.csr_array(grid(130, 130))[np.roll(np.arange(130**2), 7)], rng.standard_normal(130**2)
    result = hd.solve(A, b)
    assert stages(result) == [("direct", None)]
    np.testing.assert_allclose(result.x, sla.spsolve(A.tocsc(), b), atol=1e-7)


@pytest.mark.parametrize("parts", [1, 3])
@pytest.mark.parametrize("form", ["metres", "millimetres", "stored zeros"])
def test_a_frame_gets_multigrid_for_its_translations(form, parts, no_factoring, rng):
    K = sp.csr_array(frame(12, 10, 11)[0])
    if form == "millimetres":
        units = sp.diags_array(np.where(np.arange(K.shape[0]) % 6 < 3, 1e-3, 1))
        K = units @ K @ units
    elif form == "stored zeros":
        K = sp.bsr_array(K, blocksize=(6, 6)).tocsr()
    x = rng.standard_normal(K.shape[0])
    result = hd.solve(hd.partition(K, parts, "rows"), K @ x)
    np.testing.assert_allclose(result.x, x, atol=1e-7)
    assert result.preconditioner == "amg" and result.stages[-1].iterations < 60


def _looking_for_diffusion(journal, A, x):
    (analysis := Analysis(A)).examine(True, np.inf)
    return {"diffusion": Character(analysis).is_like_diffusion}


@pytest.mark.parametrize("sign", [1, -1])
def test_complex_couplings_that_cancel_are_not_taken_for_diffusion(sign):
    """In a commutator they have one phase along one axis, and the opposite along the other."""
    hop, same = sp.diags_array([1.0, 1.0], offsets=[-1, 1], shape=(70, 70)), sp.eye_array(70)
    A = (4 + 0.1j) * sp.eye_array(4900) - sp.kron(hop, same) - sign * sp.kron(same, hop)
    found = run(hd.partition(A), _looking_for_diffusion, np.ones(4900))
    assert found == {"diffusion": sign > 0}


def test_a_plate_is_factored_at_once_and_a_mass_matrix_never(rng):
    plate = sp.csr_array(grid(150, 150) @ grid(150, 150))
    mass = sp.kron(*[abs(line(150)) + 2 * sp.eye_array(150)] * 2, "csr")
    b = rng.standard_normal(150**2)
    assert stages(hd.solve(plate, b)) == [("direct", None)]
    assert stages(hd.solve(mass, b)) == [("cg", "jacobi")]


def test_a_short_time_step_stays_with_jacobi():
    K, M, b = heat(100_000)
    assert_solved(M + K, b, result := hd.solve(M + K, b))
    assert stages(result) == [("cg", "jacobi")]


@pytest.mark.parametrize("parts", [1, 3])
@pytest.mark.parametrize("shift", [1e-4, 0.01, 0.3])
def test_a_tangled_graph_stays_with_jacobi_while_cg_rests(
    shift, parts, anywhere, no_factoring, rng
):
    G = hd.gallery.rmat(14, 8).compute()
    A = sp.csr_array(sp.csgraph.laplacian(G + G.T) + shift * sp.eye_array(G.shape[0]))
    result = hd.solve(hd.partition(A, parts), A @ (x := rng.standard_normal(A.shape[0])))
    np.testing.assert_allclose(result.x, x, atol=1e-5)
    assert stages(result) == [("cg", "jacobi")]


def test_a_graph_with_hubs_is_not_ordered_to_the_end_when_its_factors_cost_too_much():
    G = hd.gallery.rmat(15, 8).compute()
    A = sp.csr_array(sp.csgraph.laplacian(G + G.T) + sp.eye_array(G.shape[0]))
    A.sum_duplicates()
    analysis = FactorAnalysis(CsrRows(A))
    assert analysis.demand_within(1e7).time == np.inf
    with pytest.raises(TooMuchFill):
        analysis.ordering  # noqa: B018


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
