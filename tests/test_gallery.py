import itertools
from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import LaplacianNd
from scipy.spatial import KDTree

import hama_dask as hd
from hama_dask.algebra.arguments import seed_key
from hama_dask.kernels.gallery.meshes import Mesh
from hama_dask.kernels.gallery.streams import uniform


@pytest.mark.parametrize("grid", [(7,), (4, 5), (3, 2, 5), (2, 3, 2, 3)])
@pytest.mark.parametrize("chunks", [None, (4, -1), 5])
def test_poisson_is_the_dirichlet_laplacian(grid, chunks):
    expected = -LaplacianNd(grid, boundary_conditions="dirichlet").toarray()
    A = hd.gallery.poisson(grid, chunks=chunks)
    np.testing.assert_array_equal(A.compute().toarray(), expected)
    assert A.nnz == np.count_nonzero(expected)


def test_poisson_axis_of_one_point_adds_only_to_the_diagonal():
    flat, line = hd.gallery.poisson((1, 4, 1)).compute(), hd.gallery.poisson(4).compute()
    np.testing.assert_array_equal((flat - line).toarray(), 4 * np.eye(4))


def test_rmat_is_skewed_and_the_same_in_any_blocks(anywhere):
    a = hd.gallery.rmat(11).compute()
    assert (a != hd.gallery.rmat(11, chunks=(300, 900)).compute()).nnz == 0
    assert (a != hd.gallery.rmat(11, seed=1).compute()).nnz > a.nnz
    assert 0.7 < a.nnz / (16 << 11) < 1
    assert set(a.data) == {1}
    assert sp.csr_array((a.data, a.indices, a.indptr)).has_canonical_format
    out, into = a.sum(axis=1), a.sum(axis=0)
    assert out.max() > 30 * out.mean()
    assert out.argmax() == into.argmax() != 0


@pytest.mark.parametrize("grid", [(), (0, 3), (2.5,), (2**30, 2**30)])
def test_bad_grids_are_refused(grid):
    with pytest.raises(hd.HamaError, match="grid"):
        hd.gallery.poisson(grid)


SEEDED = {
    "reservoir": partial(hd.gallery.reservoir, (7, 19, 18)),
    "neighbors": partial(hd.gallery.neighbors, 2300),
    "triangles": partial(hd.gallery.triangles, (50, 47)),
    "tetrahedra": partial(hd.gallery.tetrahedra, (9, 7, 8)),
    "elasticity": partial(hd.gallery.elasticity, (9, 4, 5)),
    "mass": partial(hd.gallery.mass, (9, 4, 5), unknowns=3),
}


@pytest.mark.parametrize("name", SEEDED)
def test_one_seed_gives_one_symmetric_definite_matrix(name):
    a = SEEDED[name]().compute()
    assert (a != SEEDED[name](chunks=(211, 400)).compute()).nnz == 0
    assert (a != SEEDED[name](seed=1).compute()).nnz > a.nnz / 2
    assert (a != a.T).nnz == 0
    assert sp.csr_array((a.data, a.indices, a.indptr)).has_canonical_format
    assert np.isfinite(np.linalg.cholesky(a.toarray())).all()


def test_workers_make_the_same_matrices(cluster):
    for make in SEEDED.values():
        here = make().compute(scheduler="threads")
        assert (here != make(chunks=(300, -1)).compute()).nnz == 0


def nodes_and_cells(grid):
    """The free mesh of seed 0, with its cells listed afresh."""
    mesh, axes = Mesh(grid, False, seed_key(0)), len(grid)
    points = mesh.stars(np.zeros((1, axes), int), np.arange(np.prod(grid)))[0][:, 0, :axes]
    corners = np.arange(len(points)).reshape(grid)[(slice(-1),) * axes].ravel()
    strides = len(points) // np.cumprod(grid)
    paths = np.array([np.cumsum([0, *order]) for order in itertools.permutations(strides)])
    return points, (corners[:, None, None] + paths).reshape(-1, axes + 1)


@pytest.mark.parametrize("grid", [(6, 5), (4, 3, 5)])
def test_elements_match_scikit_fem(grid):
    skfem = pytest.importorskip("skfem")
    from skfem.models import elasticity, laplace, mass

    points, cells = nodes_and_cells(grid)
    flat = len(grid) == 2
    mesh = (skfem.MeshTri if flat else skfem.MeshTet)(points.T.copy(), cells.T.copy())
    basis = skfem.Basis(mesh, mesh.elem())
    stiffness = partial(hd.gallery.triangles, contrast=1) if flat else hd.gallery.tetrahedra
    pairs = [(stiffness, laplace.assemble(basis)), (hd.gallery.mass, mass.assemble(basis))]
    if not flat:
        form = elasticity.linear_elasticity(*elasticity.lame_parameters(1, 0.3))
        vectors = basis.with_element(skfem.ElementVector(mesh.elem()))
        pairs.append((hd.gallery.elasticity, form.assemble(vectors)))
        pairs.append((partial(hd.gallery.mass, unknowns=3), sp.kron(pairs[1][1], np.eye(3))))
    for make, expected in pairs:
        whole, held = expected.toarray(), expected.shape[0] // grid[0]
        np.testing.assert_allclose(make(grid, fixed=False).compute().toarray(), whole, atol=1e-12)
        rest = make((grid[0] - 1, *grid[1:])).compute().toarray()
        np.testing.assert_allclose(rest, whole[held:, held:], atol=1e-12)


@pytest.mark.parametrize("fixed", [False, True])
def test_rigid_motions_strain_only_what_is_held(fixed):
    modes = hd.gallery.rigid_body_modes((5, 3, 4), 7, fixed=fixed, chunks=(17, 4)).compute()
    forces = hd.gallery.elasticity((5, 3, 4), 7, fixed=fixed).compute() @ modes
    assert np.linalg.matrix_rank(modes) == 6
    assert abs(forces[36 * fixed :]).max() < 1e-12
    assert (abs(forces).max() > 0.1) == fixed


def test_coefficients_span_what_they_should():
    diagonal = hd.gallery.triangles((100, 100)).compute().diagonal()
    assert 0.08 < (diagonal > 1e3).mean() < 0.2
    a = hd.gallery.reservoir((30, 40, 40)).compute()
    across, along = (np.log10(-(d := a.diagonal(k))[d != 0]) for k in (1, 1600))
    assert np.ptp(across) > 5.5
    assert across.std() == pytest.approx(1, abs=0.15)
    assert 1 < along.mean() - across.mean() < np.log10(25)
    leaks = a.sum(axis=1).reshape(-1, 40)
    assert leaks[:, 0].min() > 1e-3 > 1e-9 > abs(leaks[:, 1:]).max()


def test_convection_is_upwind_in_its_flow():
    x, y, z = (np.indices((6, 6, 6)).reshape(3, -1) + 1) * np.pi / 7
    flow = 4 * np.sin(x) * np.cos(y), -4 * np.cos(x) * np.sin(y), np.sin(2 * z) * np.cos(x)
    expected, backward = (
        hd.gallery.poisson((6, 6, 6)).compute().toarray(),
        np.eye(6) - np.eye(6, k=-1),
    )
    for axis, speed in enumerate(flow):
        difference = np.kron(np.kron(np.eye(6**axis), backward), np.eye(6 ** (2 - axis)))
        expected += abs(speed)[:, None] * np.where(speed[:, None] > 0, difference, difference.T)
    found = hd.gallery.convection((6, 6, 6), chunks=50).compute()
    np.testing.assert_allclose(found.toarray(), expected, atol=1e-13)
    still = hd.gallery.convection((3, 1, 5), 0) - hd.gallery.poisson((3, 1, 5))
    assert not still.compute().toarray().any()


def test_neighbors_has_the_weights_of_a_nearest_neighbour_search():
    n, key = 900, np.uint64(seed_key(0))
    offsets = np.array([uniform(key, k) for k in range(2 * n)]).reshape(n, 2)
    points = np.column_stack(np.divmod(np.arange(n), 30)) + offsets
    distances, nearest = KDTree(points).query(points, range(2, 12))
    weights = np.exp(-(distances**2) * np.pi / 10)
    degrees = weights.sum(axis=1) + np.bincount(nearest.ravel(), weights.ravel())
    a = hd.gallery.neighbors(n).compute()
    pins = a.sum(axis=1)
    np.testing.assert_allclose(pins, np.arange(n) == 0, atol=1e-12)
    np.testing.assert_allclose(np.sort(a.diagonal() - pins), np.sort(degrees), atol=0.05)
    assert np.mean(abs(np.subtract(*a.nonzero()))) > n / 4
    assert [hd.gallery.neighbors(size).nnz for size in (1, 2, 5)] == [1, 4, 25]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hd.gallery.reservoir((4, 4)), "3 axes"),
        (lambda: hd.gallery.mass(5), "2 or 3 axes"),
        (lambda: hd.gallery.tetrahedra((4, 1, 4)), "two nodes"),
        (lambda: hd.gallery.triangles((4, 4), contrast=0), "contrast"),
        (lambda: hd.gallery.elasticity((4, 4, 4), poisson_ratio=0.5), "poisson_ratio"),
        (lambda: hd.gallery.convection((4, 4, 4), np.nan), "peclet"),
        (lambda: hd.gallery.neighbors(0), "n must"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(hd.HamaError, match=message):
        call()
