import re
from functools import partial

import dask
import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sla
import skfem
from skfem.helpers import dot, jump
from skfem.models import laplace, mass

import hama_dask as hd
from benchmarks import systems
from benchmarks.other_systems.catalogue import scattered_mesh
from hama_dask.bsp import resident
from hama_dask.kernels.preconditioning import strips
from hama_dask.preconditioners.multigrid import grouping, hierarchy
from hama_dask.preconditioners.setting import Setting
from tests.solvers import forms
from tests.solvers.problems import LAYOUTS, assert_solved, convection, dominant, grid, interrupt
from tests.support import random_values


def assert_right(A, b, result, steps):
    x, expected = assert_solved(A, b, result), sla.spsolve(sp.csc_array(A), b)
    assert np.linalg.norm(x - expected) <= 1e-6 * np.linalg.norm(expected)
    assert result.preconditioner == "amg" and result.iterations <= steps


@pytest.mark.parametrize("name", systems.SYSTEMS)
def test_each_class_takes_few_steps(name, rng):
    A, _, modes = systems.SYSTEMS[name][0](4000, rng)
    b = rng.standard_normal(A.shape[0])
    assert_right(
        A, b, hd.solve(hd.partition(A, 3), b, preconditioner="amg", near_nullspace=modes), 40
    )


def test_steps_hardly_grow_with_size_or_parts(rng):
    def steps(side, parts):
        A = hd.partition(hd.gallery.poisson((side, side)), parts, "rows")
        return hd.solve(A, rng.standard_normal(side**2), "cg", "amg").iterations

    assert max(steps(800, 2), steps(250, 16)) <= 1.3 * steps(250, 2)


@pytest.mark.parametrize("element", [skfem.ElementTriP1, skfem.ElementTriP2])
def test_a_mesh_that_is_numbered_by_refinement_takes_few_steps(element, rng):
    basis = skfem.Basis(skfem.MeshTri().refined(9 - element.maxdeg), element())
    A = sp.csr_array(skfem.condense(laplace.assemble(basis), D=basis.get_dofs(), expand=False))
    op, b = hd.partition(A, 2), rng.standard_normal(A.shape[0])
    assert op.cost.volume < 0.05 * len(b)
    assert_right(A, b, hd.solve(op, b, preconditioner="amg"), 40)


@pytest.mark.parametrize("name", ["poisson", "tetrahedra", "neighbours"])
@pytest.mark.parametrize("scaling", ["random", "normalised"])
def test_a_mild_scaling_costs_few_steps(name, scaling, rng):
    A = systems.SYSTEMS[name][0](15_000, rng).A
    b, n = rng.standard_normal(A.shape[0]), A.shape[0]
    plain = hd.solve(hd.partition(A, 2), b, preconditioner="amg").iterations
    D = sp.diags_array(rng.uniform(1, 2, n) if scaling == "random" else A.diagonal() ** -0.5)
    A = sp.csr_array(D @ A @ D)
    assert_right(A, b, hd.solve(hd.partition(A, 2), b, preconditioner="amg"), 1.6 * plain)


@pytest.mark.parametrize("seed", range(5))
def test_convection_with_rows_and_columns_in_random_units_takes_few_steps(seed):
    rng = np.random.default_rng(seed)
    rows, columns = (sp.diags_array(10.0 ** rng.integers(-3, 3, 400)) for _ in range(2))
    A = sp.csr_array(rows @ (convection(20) + dominant(rng, 400) / 9) @ columns)
    assert_right(A, b := rows @ rng.standard_normal(400), hd.solve(A, b, "bicgstab", "amg"), 70)


def test_a_strong_swirl_takes_few_steps(rng):
    n = 200
    x, y = (z.ravel() for z in np.meshgrid(*[np.linspace(-1, 1, n)] * 2, indexing="ij"))
    back, A = sp.eye_array(n) - sp.eye_array(n, k=-1), grid(n, n)
    for speed, D in (
        (8 * y * (1 - x**2), sp.kron(back, sp.eye_array(n))),
        (-8 * x * (1 - y**2), sp.kron(sp.eye_array(n), back)),
    ):
        A = A + sp.diags_array(speed.clip(0)) @ D + sp.diags_array((-speed).clip(0)) @ D.T
    b = rng.standard_normal(n * n)
    assert_right(A, b, hd.solve(A, b, preconditioner="amg"), 45)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_workers_give_the_same_bits_as_threads(layout, cluster, rng):
    A, b = grid(220, 220), rng.standard_normal(220**2)
    there = assert_solved(A, b, hd.solve(hd.partition(A, **layout).T, b, "cg", "amg"))
    with dask.config.set(scheduler="threads"):
        np.testing.assert_array_equal(
            hd.solve(hd.partition(A, **layout).T, b, "cg", "amg").x, there
        )


def _whole_inverse(room, process_room, journal, A):
    """With little ``process_room``, the parts share all but the last level."""
    setting = Setting(A.dtype, True, room=room, process_room=process_room)
    M = hierarchy.Multigrid(A, setting, inverted=10)
    n = A.shape[0]
    columns, images = (A.range.columns(A.dtype, n) for _ in range(2))
    for own, indices in zip(columns, A.range.owned, strict=True):
        own[np.arange(len(own)), indices] = 1
    M.apply(columns, images)
    M.apply(A.range.make(lambda own: own[:, 5].copy(), columns), one := A.range.zeros(A.dtype))
    return {"all": A.range.make(np.transpose, images), "one": one, "levels": len(M.levels)}


@pytest.mark.parametrize("room", [np.inf, 2e5])
def test_a_cycle_is_symmetric_positive_definite_and_takes_columns(room, rng):
    A = systems.triangles(1000, rng).A
    found = resident.run(hd.partition(A, 2).operator, partial(_whole_inverse, room, 0), {})
    M = found["all"].compute()
    assert found["levels"] >= 3
    np.testing.assert_allclose(M, M.T, atol=1e-9 * abs(M).max())
    np.testing.assert_allclose(found["one"], M[:, 5], atol=1e-12)
    values = np.linalg.eigvals(M @ A.toarray()).real
    assert 0.02 < values.min() < values.max() < 1.31


def cut_into(monkeypatch, count):
    """Even small levels then get the strips that a team of so many threads would cut."""
    monkeypatch.setattr(strips, "strip_count", lambda work: max(1, min(count, work // 50)))


def random_definite(seed):
    """Far from diagonal dominance: the Gram matrix of short random rows, in mixed units."""
    rng, n = np.random.default_rng(seed), 300
    reach, width = rng.choice([4, 30, n]), rng.integers(2, 12)
    columns = (np.arange(2 * n)[:, None] // 2 + rng.integers(0, reach, (2 * n, width))) % n
    values = random_values(rng, columns.size, complex if seed % 3 == 0 else float)
    values = values + rng.choice([0, 5])
    G = sp.csr_array((values, (np.arange(columns.size) // width, columns.ravel())), (2 * n, n))
    G = G @ sp.diags_array(10 ** rng.uniform(0, rng.choice([0, 1, 3]), n))
    A = G.conj().T @ G
    return sp.csr_array(A + 1e-4 * sp.diags_array(A.diagonal() + 1))


@pytest.mark.parametrize("seed", range(16))
def test_a_cycle_is_definite_for_any_definite_matrix_and_partition(seed, monkeypatch):
    cut_into(monkeypatch, (1, 3, 16)[seed // 2 % 3])
    A = random_definite(seed)
    op = hd.partition(A, (1, 2, 5, 9)[seed % 4], ("rows", "cartesian")[seed // 8]).operator
    # The larger room holds about half of the matrix, so some parts are merged.
    program = partial(_whole_inverse, np.inf, 60 * A.nnz if seed % 5 > 2 else 0)
    M = resident.run(op, program, {})["all"].compute()
    root = np.linalg.cholesky(A.toarray())
    image = root.conj().T @ M @ root
    np.testing.assert_allclose(image, image.conj().T, atol=1e-6)
    values = np.linalg.eigvalsh(image)
    assert 0 < values.min() < values.max() < 1.31


@pytest.mark.parametrize("name", ["poisson", "reservoir", "triangles", "elasticity", "convection"])
def test_steps_hardly_grow_with_the_strips(name, monkeypatch, rng):
    A, _, modes = systems.SYSTEMS[name][0](40_000, rng)
    op, b, steps = hd.partition(A, 1), rng.standard_normal(A.shape[0]), []
    for count in 2, 16:
        cut_into(monkeypatch, count)
        result = hd.solve(op, b, preconditioner="amg", near_nullspace=modes)
        assert_solved(A, b, result)
        steps.append(result.iterations)
    assert steps[1] <= 1.25 * steps[0]


@pytest.mark.parametrize("name, size", [("reservoir", 50_000), ("elasticity", 15_000)])
def test_thin_slabs_take_hardly_more_steps(name, size, rng):
    A, _, modes = systems.SYSTEMS[name][0](size, rng)
    b, steps = rng.standard_normal(A.shape[0]), []
    for parts in 2, 48:
        result = hd.solve(hd.partition(A, parts, "rows"), b, "cg", "amg", near_nullspace=modes)
        assert_solved(A, b, result)
        steps.append(result.iterations)
    assert steps[1] <= 1.3 * steps[0]


def test_workers_merge_thin_slabs_as_threads_do(cluster, rng):
    A, b = hd.gallery.poisson((12, 60, 60)).compute(), rng.standard_normal(43_200)
    solver = hd.Solver(hd.partition(A, 12, "rows"), "cg", "amg")
    there = assert_solved(A, b, solver.solve(b))
    assert re.search(r"0 +43,200 +[\d,]+ +3 +1 ", str(solver)), "three parts have the finest level"
    with dask.config.set(scheduler="threads"):
        here = hd.Solver(hd.partition(A, 12, "rows"), "cg", "amg").solve(b)
        np.testing.assert_array_equal(here.x, there)


def interior_penalty(mesh, element):
    """The Laplacian by discontinuous elements."""
    element = skfem.ElementDG(element)

    def terms(u, v, jump_u, jump_v, mean, w):
        fluxes = dot(u.grad, w.n) * jump_v + dot(v.grad, w.n) * jump_u
        return 60 * jump_u * jump_v / w.h - mean * fluxes

    sides = [skfem.InteriorFacetBasis(mesh, element, side=side) for side in (0, 1)]
    faces = skfem.BilinearForm(lambda u, v, w: terms(u, v, *jump(w, u, v), 0.5, w))
    walls = skfem.BilinearForm(lambda u, v, w: terms(u, v, u, v, 1, w))
    A = laplace.assemble(skfem.Basis(mesh, element)) + skfem.asm(faces, sides, sides)
    return sp.csr_array(A + walls.assemble(skfem.FacetBasis(mesh, element)))


@pytest.mark.parametrize("kind", ["discontinuous P1", "discontinuous P2", "P3"])
def test_the_unknowns_of_one_element_are_not_taken_for_a_node(kind, rng):
    mesh = scattered_mesh(30, 0)
    if kind == "P3":
        basis = skfem.Basis(mesh, skfem.ElementTriP3())
        A = skfem.condense(laplace.assemble(basis), D=basis.get_dofs(), expand=False)
    else:
        A = interior_penalty(mesh, skfem.ElementTriP1() if "1" in kind else skfem.ElementTriP2())
    b = rng.standard_normal(A.shape[0])
    assert_right(A, b, hd.solve(A, b, preconditioner="amg"), 32)


def diffusion(conductivity):
    """Finite volumes on a square of cells, with u = 1 on the first side and 0 on the last."""
    k, cell = conductivity.ravel(), np.arange(conductivity.size).reshape(conductivity.shape)
    i, j = (np.r_[cell[span].ravel(), cell[:, span].ravel()] for span in (np.s_[:-1], np.s_[1:]))
    W = sp.coo_array((2 * k[i] * k[j] / (k[i] + k[j]), (i, j)), (len(k),) * 2)
    first, last = (2 * k * np.isin(cell.ravel(), cell[side]) for side in (0, -1))
    return sp.csr_array(sp.diags_array((W + W.T).sum(axis=1) + first + last) - W - W.T), first


@pytest.mark.parametrize("parts", [1, 3])
@pytest.mark.parametrize("good, poor", [(1 + 0.3j, 1 + 0.3j), (1 + 1e-3j, 1 + 1j), (1, 0.1 + 1j)])
def test_complex_symmetric_diffusion_is_as_quick_as_real(good, poor, parts):
    layers = (np.arange(120) // 17 % 2 == 1)[:, None] & np.ones(120, bool)
    A, b = diffusion(np.where(layers, 1e-7, 1.0))
    real = hd.solve(hd.partition(A, parts), b, preconditioner="amg").iterations
    A, b = diffusion(np.where(layers, 1e-7 * poor, good))
    result = hd.solve(hd.partition(A, parts), b, preconditioner="amg")
    np.testing.assert_allclose(result.x, sla.spsolve(A.tocsc(), b), atol=1e-4)
    assert result.iterations <= 1.5 * real


def test_a_magnetic_field_with_a_complex_shift(rng):
    phases = sp.diags_array(np.exp(2j * np.pi * rng.random(3600)))
    A = sp.csr_array(phases @ grid(60, 60) @ phases.conj() + 1e-3j * sp.eye_array(3600))
    b = random_values(rng, 3600, complex)
    assert_right(A, b, hd.solve(hd.partition(A, 2), b, preconditioner="amg"), 25)


@pytest.mark.parametrize("step", [1e-6, 1e-4, 1e-2])
def test_a_cycle_stays_finite_on_a_cahn_hilliard_step(step, rng):
    basis = skfem.Basis(skfem.MeshTri().refined(6), skfem.ElementTriP1())
    K, M = laplace.assemble(basis), mass.assemble(basis)
    A = sp.block_array([[M, step * K], [100 * M - 1e-2 * K, M]], format="csr")
    b = rng.standard_normal(A.shape[0])
    result = hd.solve(A, b, "gmres", "amg", maxiter=20, check=False)
    assert result.iterations > 10 and np.isfinite(result.history).all()


def test_complex_hermitian_with_phases_that_wander(rng):
    phases = sp.diags_array(np.exp(2j * np.pi * rng.random(3600)))
    A, b = sp.csr_array(phases @ grid(60, 60) @ phases.conj()), random_values(rng, 3600, complex)
    assert_right(A, b, hd.solve(hd.partition(A, 3), b, preconditioner="amg"), 30)


def test_a_real_hierarchy_serves_complex_vectors(rng):
    A, b = grid(40, 40), random_values(rng, 1600, complex)
    assert_right(A, b, hd.solve(hd.partition(A, 2), b, preconditioner="amg"), 25)


@pytest.mark.parametrize("contrast", [1e4, 1e9])
def test_floating_inclusions(contrast, rng):
    cells = np.arange(80 * 80).reshape(80, 80)
    inside = (
        (cells // 80 % 20 > 7) & (cells % 20 > 7) & (cells // 80 < 75) & (cells % 80 < 75)
    ).ravel()
    W = sp.coo_array(sp.diags_array(grid(80, 80).diagonal()) - grid(80, 80))
    W.data *= np.where(inside[W.row] & inside[W.col], contrast, 1)
    A = sp.csr_array(sp.diags_array(W.sum(axis=1) + (cells < 80).ravel()) - W)
    x = np.where(inside, 1.0, rng.random(6400))
    result = hd.solve(hd.partition(A, 2), A @ x, preconditioner="amg")
    assert result.iterations <= 60
    np.testing.assert_allclose(result.x, x, atol=1e-4)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_neumann_problem_in_pieces(dtype, rng):
    one = sp.csgraph.laplacian(abs(grid(45, 45)) * 0.3)
    A = sp.csr_array(sp.block_diag([one, one] if dtype == "float64" else [one]), dtype=dtype)
    x = rng.standard_normal((A.shape[0] // 2025, 2025))
    x -= x.mean(axis=1, keepdims=True)
    result = hd.solve(hd.partition(A, 3), (A @ x.ravel()).astype(dtype), preconditioner="amg")
    found = result.x.compute().reshape(x.shape)
    np.testing.assert_allclose(found - found.mean(axis=1, keepdims=True), x, atol=1e-3)
    assert result.iterations <= 30


@pytest.mark.parametrize("dropped_zeros", [False, True])
def test_nodes_are_found_without_rigid_body_modes(dropped_zeros, rng):
    K, _, fixed, _ = forms.steel(7)
    A = sp.csr_array(K + 1e12 * sp.diags_array(1.0 * np.isin(np.arange(K.shape[0]), fixed)))
    if dropped_zeros:
        A.data[abs(A.data) < 1] = 0
        A.eliminate_zeros()
    b = rng.standard_normal(A.shape[0])
    assert_right(A, b, hd.solve(hd.partition(A, 2), b, preconditioner="amg"), 90)


@pytest.mark.parametrize("problem", [partial(forms.heat, 11), partial(forms.steel, 4)])
@pytest.mark.parametrize("parts", [1, 2])
def test_the_units_of_fixed_unknowns_cost_no_steps(problem, parts, rng):
    problem = problem()
    plain = forms.identity_rows(problem)
    usual = hd.solve(hd.partition(plain.A, parts), plain.b, preconditioner="amg")
    units = 10.0 ** rng.uniform(-2, 2, len(plain.b))
    units[problem.fixed] *= 1e12
    form = forms.in_units(plain, units, units)
    result = hd.solve(hd.partition(form.A, parts), form.b, preconditioner="amg")
    condensed = forms.condensed(problem)
    expected = sla.spsolve(condensed.A.tocsc(), condensed.b)
    atol = 1e-5 * abs(expected).max()
    np.testing.assert_allclose(form.back(result.x.compute()), expected, atol=atol)
    assert result.iterations <= 2 * usual.iterations


def test_auto_takes_multigrid_only_where_it_pays(no_factoring, rng):
    A, b = grid(120, 120), rng.standard_normal(14_400)
    assert [stage.preconditioner for stage in hd.solve(A, b).stages] == ["amg"]
    half = sp.diags_array(1.0 * (np.arange(14_400) < 7200)) + A
    assert [stage.preconditioner for stage in hd.solve(half, b).stages] == ["jacobi", "amg"]
    short_step = sp.eye_array(14_400) + A
    assert [stage.preconditioner for stage in hd.solve(short_step, b).stages] == ["jacobi"]
    assert "complexity 1." in str(hd.Solver(A)) and "jacobi" in str(hd.Solver(short_step))


def test_auto_moves_on_where_nothing_coarsens(no_factoring, rng):
    A, b = abs(grid(70, 70)), rng.standard_normal(4900)
    result = hd.solve(A, b)
    assert_solved(A, b, result)
    assert "amg" not in {stage.preconditioner for stage in result.stages}


def test_new_values_reuse_the_aggregates(monkeypatch, rng):
    A, b = grid(60, 60), rng.standard_normal(3600)
    solver = hd.Solver(hd.partition(A, 2), preconditioner="amg")
    monkeypatch.delattr(grouping, "aggregate")
    B = 3 * A + 1e-3 * sp.eye_array(3600)
    assert_right(B, b, solver.with_values(B).solve(b), 25)


@pytest.mark.parametrize("change", ["rings", "sealed faces"])
def test_new_values_that_cut_the_aggregates_get_new_ones(change):
    x, y = np.indices((96, 96))
    uniform, b = diffusion(np.ones((96, 96)))
    if change == "rings":
        A, b = diffusion(np.where(abs(np.hypot(x % 32 - 16, y % 32 - 16) - 10) < 1.6, 1e-8, 1.0))
    else:
        A, room = uniform.tocoo(copy=True), ((x + 3) // 20 * 9 + (y + 1) // 22).ravel()
        A.data[room[A.row] != room[A.col]] *= 1e-6
        A = sp.csr_array(A + sp.diags_array((uniform - A).sum(axis=1)))
    solver = hd.Solver(hd.partition(uniform, 2), preconditioner="amg")
    fresh = hd.solve(hd.partition(A, 2), b, preconditioner="amg")
    result = solver.with_values(A).solve(b)
    np.testing.assert_allclose(result.x, sla.spsolve(A.tocsc(), b), atol=1e-4)
    assert result.iterations <= fresh.iterations + 1


@pytest.mark.parametrize("name", ["tetrahedra", "elasticity"])
def test_the_finest_level_may_be_streamed(name, rng):
    A, _, modes = systems.SYSTEMS[name][0](25_000, rng)
    b = rng.standard_normal(A.shape[0])
    with dask.config.set({"hama.memory": "3MB" if modes is None else "9MB"}):
        op = hd.partition(A, 2)
    assert "on disk" in repr(op)
    with dask.config.set({"hama.memory": "8MB" if modes is None else "26MB"}):
        result = hd.solve(op, b, "cg", "amg", near_nullspace=modes)
    assert_solved(A, b, result)
    assert result.iterations < 0.4 * hd.solve(A, b, "cg", "jacobi").iterations
    with dask.config.set({"hama.memory": "2MB"}), pytest.raises(hd.BudgetError):
        hd.solve(op, b, "cg", "amg")


def test_goes_on_from_the_state_of_any_step(no_factoring, monkeypatch, rng):
    A, b = grid(90, 90), rng.standard_normal(8100)
    op = hd.partition(A, 3)
    whole = hd.solve(op, b)
    second = interrupt(monkeypatch, at=whole.iterations - 5)
    np.testing.assert_allclose(hd.solve(op, b).x, whole.x, atol=1e-6)
    assert second[0] <= 8


def test_thin_slabs_of_a_mesh_are_still_taken_for_a_mesh(no_factoring, rng):
    A, b = hd.gallery.poisson((48, 48, 48)), rng.standard_normal(48**3)
    few, many = (hd.solve(hd.partition(A, parts, "rows"), b).stages for parts in (2, 16))
    assert many[-1].preconditioner == "amg" and many[0].iterations <= few[0].iterations + 2
