"""Repeated solves: time steps, many right-hand sides, new values, and a saddle point.

python -m benchmarks.simulation [steps] [columns] [values] [stokes] [saddles] [quick] [forms]
"""

import sys
import time
from contextlib import nullcontext
from functools import partial

import numpy as np
import scipy.sparse as sp
import scipy.sparse.linalg as sla

import hama_dask as hd

from . import petsc, solution, systems
from .harness import best_time, loopback_cluster, print_header, print_row


def heat(n=230_000):
    """The stiffness and a consistent mass matrix of tetrahedra with unit cells."""
    K = systems.tetrahedra(n, np.random.default_rng(3)).A
    M = sp.csr_array((np.full(K.nnz, 0.6 / 14), K.indices, K.indptr))
    M.setdiag(0.4)
    return K, M, np.random.default_rng(0).standard_normal(K.shape[0])


def steps():
    K, M, start = heat()
    A = sp.csr_array(M + 40 * K)

    def ours():
        solver, u = hd.Solver(A), start
        mass = hd.partition(M, like=solver.operator)
        for _ in range(50):
            u = solver.solve(mass @ u, x0=u).x
        return u.compute()

    krylov = solution.KRYLOV | {
        "ksp_type": "cg",
        "ksp_max_it": 2000,
        "ksp_initial_guess_nonzero": 1,
    }
    hypre = solution.petsc_jobs("", systems.System(A))["hypre"]["options"]
    options = hypre | krylov, krylov | {"pc_type": "bjacobi", "sub_pc_type": "icc"}
    # PETSc too can start each solve from a projection on the earlier answers, if asked to.
    guesses = (
        {"ksp_guess_type": "fischer", "ksp_guess_fischer_model": "1,20"},
        {"ksp_guess_type": "pod"},
    )
    jobs = [
        {"format": "aij", "options": own | guess, "steps": 50}
        for guess in ({}, *guesses)
        for own in options
    ]
    found = petsc.measure(A, start, jobs, mass=M)
    times = [
        job["seconds"] + job["assembly"] if job["residual"] < 2e-8 else np.inf for job in found
    ]
    plain, guessing = min(times[:2]), min(times)
    print_header("50 implicit heat steps", "Ours, s", "PETSc from u, s", "With KSPGuess, s")
    for name, place in ("Threads", nullcontext), ("Workers", loopback_cluster):
        with place():
            seconds = best_time(ours, 2, 60)
        print_row(
            name, f"{seconds:.2f}", *(f"{t:.2f} ({t / seconds:.2f}×)" for t in (plain, guessing))
        )


def columns():
    K, M, _ = heat()
    B = np.random.default_rng(0).standard_normal((K.shape[0], 16))
    print_header("16 right-hand sides", "One, s", "All, s", "Each is faster by")
    for name in "jacobi", "amg":
        solver = hd.Solver(M + 40 * K, "cg", name)
        one, every = (
            best_time(lambda b=b, s=solver: s.solve(b).x.compute(), 2, 60) for b in (B[:, 0], B)
        )
        print_row(name, f"{one:.3f}", f"{every:.2f}", f"{16 * one / every:.2f}×")


def values():
    K, M, _ = heat(1_000_000)
    pairs = {"time step": (sp.csr_array(M + 400 * K), sp.csr_array(M + 900 * K), None)}
    for name, (make, _) in systems.SYSTEMS.items():
        A, _, modes = make(400_000, np.random.default_rng(7))
        pairs[name] = A, 2 * A, modes
    print_header("System", "A new Solver, s", "with_values, s", "Share")
    for name, (first, second, modes) in pairs.items():
        solver = hd.Solver(first, near_nullspace=modes)
        fresh = best_time(partial(hd.Solver, second, near_nullspace=modes), 3)
        again = best_time(partial(solver.with_values, second), 3)
        print_row(name, f"{fresh:.2f}", f"{again:.2f}", f"{again / fresh:.2f}")


def stokes():
    import pyamg

    from tests.solvers import forms

    print_header("Stokes unknowns", "Steps", "Ours, s", "SciPy's MINRES with PyAMG, s", "Ratio")
    for refinements in 5, 6, 7:
        A, b, _ = forms.condensed(forms.stokes(refinements))
        hd.solve(A, b, "minres")
        start = time.perf_counter()
        result = hd.solve(A, b)
        seconds, n = time.perf_counter() - start, np.count_nonzero(A.diagonal())
        start = time.perf_counter()
        cycle = pyamg.ruge_stuben_solver(sp.csr_matrix(A[:n, :n])).aspreconditioner()
        schur = A[n:, :n].power(2) @ (1 / A.diagonal()[:n])
        M = sla.LinearOperator(
            A.shape, lambda r, c=cycle, s=schur, n=n: np.r_[c @ r[:n], r[n:] / s]
        )
        # SciPy's test is of another norm. This tolerance brings the true residual near 1e-8.
        sla.minres(A, b, M=M, rtol=1e-11)
        peer = time.perf_counter() - start
        print_row(
            f"{len(b):,}",
            result.iterations,
            f"{seconds:.2f}",
            f"{peer:.2f}",
            f"{peer / seconds:.2f}×",
        )


def saddles():
    from tests.solvers import forms

    mumps = {"ksp_type": "preonly", "pc_type": "lu", "pc_factor_mat_solver_type": "mumps"}
    job = {"format": "aij", "options": mumps | {"mat_mumps_icntl_14": 200}, "repeat": 2}
    print_header("Saddle point", "Unknowns", "Steps", "Ours, s", "PETSc with MUMPS, s", "Ratio")
    for name, make in forms.SADDLE_POINTS.items():
        A, b, _ = forms.condensed(make(8))
        A.sort_indices()
        steps, seconds = hd.solve(A, b).iterations, best_time(partial(hd.solve, A, b), 2)
        [found] = petsc.measure(A, b, [job])
        peer = found["seconds"] + found["assembly"] if found["residual"] < 1e-8 else np.inf
        cells = f"{seconds:.2f}", f"{peer:.2f}", f"{peer / seconds:.2f}×"
        print_row(name, f"{len(b):,}", steps, *cells)


def quick():
    K, M, b = heat(1_000_000)
    G = hd.gallery.rmat(18, 8).compute()
    graph = sp.csgraph.laplacian(G + G.T) + 0.01 * sp.eye_array(G.shape[0])
    print_header("System", '"auto", s', "Jacobi, s", "Multigrid, s", '"auto" over the better')
    for name, A in ("Mass matrix", M), ("Short time step", M + K), ("Power-law Laplacian", graph):
        A, own = sp.csr_array(A), b[: A.shape[0]]
        times = [
            best_time(lambda p=p, A=A, b=own: hd.solve(A, b, preconditioner=p), 3)
            for p in ("auto", "jacobi", "amg")
        ]
        print_row(name, *(f"{t:.2f}" for t in times), f"{times[0] / min(times[1:]):.2f}")


def forms():
    from tests.solvers import forms

    problem = forms.heat(70)
    plain = forms.condensed(problem)
    expected = hd.solve(plain.A, plain.b, rtol=1e-13, check=False).x.compute()
    print_header(f"Form of {len(expected):,} unknowns", "Steps", "Error")
    for name, form in ("condensed", plain), *forms.rewritten(problem, np.random.default_rng(0), 5):
        result = hd.solve(form.A, form.b)
        error = np.linalg.norm(form.back(result.x.compute()) - expected) / np.linalg.norm(expected)
        print_row(name, result.iterations, f"{error:.0e}")


if __name__ == "__main__":
    every = steps, columns, values, stokes, saddles, quick, forms
    for measure in every:
        if measure.__name__ in sys.argv[1:] or not sys.argv[1:]:
            measure()
