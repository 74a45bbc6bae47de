"""A solver's start for each of a sequence of solves."""

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sla

import hama_dask as hd
from tests.solvers.problems import convection, grid

STEPS = {
    "heat": lambda: sp.eye_array(900) + 2 * grid(30, 30),
    "flow": lambda: sp.eye_array(900) + convection(30),
    "waves": lambda: sp.eye_array(900) + (2 + 0.5j) * grid(30, 30),
}


@pytest.mark.parametrize("units", [0, 6])
@pytest.mark.parametrize("name", STEPS)
def test_later_time_steps_take_fewer_iterations(name, units, anywhere, rng):
    scale = 10 ** rng.uniform(-units, units, 900)
    A = sp.csc_array(STEPS[name]())
    scaled = sp.diags_array(scale) @ A @ sp.diags_array(scale)
    solver, step = hd.Solver(hd.partition(scaled, 3), preconditioner="jacobi"), sla.splu(A).solve
    expected = rng.standard_normal(900).astype(A.dtype)
    u = expected / scale
    for _ in range(20 if anywhere else 40):
        before, result = u, solver.solve(scale**2 * u, x0=u)
        u, expected = result.x.compute(), step(expected)
    np.testing.assert_allclose(scale * u, expected, atol=1e-5 * abs(expected).max())
    alone = hd.solve(scaled, scale**2 * before, preconditioner="jacobi", x0=before)
    assert result.iterations < 0.8 * alone.iterations


def test_without_x0_earlier_solves_change_nothing(rng):
    solver, b = hd.Solver(STEPS["heat"](), "cg", "jacobi"), rng.standard_normal(900)
    first = solver.solve(b).x.compute()
    for other in rng.standard_normal((3, 900)):
        solver.solve(other, x0=other)
    np.testing.assert_array_equal(solver.solve(b).x, first)


def test_unrelated_and_repeated_solves_stay_right(rng):
    A = sp.csc_array(STEPS["heat"]())
    solver = hd.Solver(A, "cg", "jacobi")
    for k, b in enumerate(np.repeat(rng.standard_normal((20, 900)), 2, axis=0)):
        b = b * 10.0 ** rng.integers(-100, 100) * (1j if k == 30 else 1)
        x = solver.solve(b, x0=b).x.compute()
        assert np.linalg.norm(b - A @ x) <= 1e-8 * np.linalg.norm(b)
