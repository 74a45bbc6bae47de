"""What eigsh does with factors: buckling, the top of a pencil, singular pencils, and counting."""

from functools import partial

import dask
import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
import skfem

import hama_dask as hd
from tests.solvers.problems import grid, interrupt, laplacian
from tests.solvers.test_modes import assert_modes, membrane, spectrum, turned


def plate(n):
    """Bending stiffness, and the geometric stiffness of compression and of shear."""
    second, one = laplacian(n) * (n + 1) ** 2, sp.eye_array(n)
    first = sp.diags_array([-1.0, 1], offsets=[-1, 1], shape=(n, n)) * (n + 1) / 2
    X, Y = sp.kron(second, one, "csr"), sp.kron(one, second, "csr")
    return (X + Y) @ (X + Y), X, 2 * sp.kron(first, first, "csr") + 0.05 * X


def assert_buckling(K, G, found, expected):
    w, V = dask.compute(*found)
    np.testing.assert_allclose(w, np.sort(expected), rtol=1e-8)
    np.testing.assert_allclose(V.T @ K @ V, np.eye(len(w)), atol=1e-8)
    np.testing.assert_allclose(V.T @ G @ V * w, np.eye(len(w)), atol=1e-8)


@pytest.mark.parametrize("which", ["LM", "LA", "SA"])
@pytest.mark.parametrize("sigma", [1e-6, 1, 200, -150])
@pytest.mark.parametrize("n", [4, 20])
def test_buckling_under_shear(n, sigma, which):
    K, _, G = plate(n)
    loads = 1 / spectrum(G, K)
    merit = {"LM": abs, "LA": np.positive, "SA": np.negative}[which](loads / (loads - sigma))
    found = hd.eigsh(K, 3, which, M=G, sigma=sigma, mode="buckling")
    assert_buckling(K, G, found, loads[np.argsort(-merit)[:3]])


@pytest.mark.parametrize("form", ["enforce", "penalize"])
def test_buckling_with_fixed_unknowns(form, anywhere):
    (K, _, G), held = plate(18), np.arange(18)
    loads = 1 / spectrum(G, K, held)[::-1][:3]
    K, G = getattr(skfem, form)(sp.csr_matrix(K), sp.csr_matrix(G), D=held)
    np.testing.assert_allclose(hd.eigsh(K, 3, M=G, sigma=1, mode="buckling")[0], loads, rtol=1e-6)


def test_buckling_names_what_it_lacks():
    K, _, G = plate(18)
    with pytest.raises(hd.InputError, match='mode="buckling"'):
        hd.eigsh(K, 3, M=G, sigma=1)
    with pytest.raises(hd.InputError, match="semidefinite A"):
        hd.eigsh(K - 1e3 * sp.eye_array(324), 3, M=G, sigma=1, mode="buckling")
    for options in ({"M": G}, {"sigma": 1}, {"M": G, "sigma": 0}):
        with pytest.raises(hd.InputError, match="needs M"):
            hd.eigsh(K, 3, mode="buckling", **options)


@pytest.mark.parametrize("which", ["LA", "LM", "SA"])
def test_the_ends_of_a_pencil_whose_mass_is_a_stiffness(which):
    K, compression, shear = plate(24)
    for G in (shear,) if which == "SA" else (compression, shear):
        values = spectrum(G, K)
        merit = {"LM": abs, "LA": np.positive, "SA": np.negative}[which](values)
        w, _ = hd.eigsh(G, 4, which, M=K)
        np.testing.assert_allclose(w, np.sort(values[np.argsort(-merit)[:4]]), rtol=1e-8)


@pytest.mark.parametrize("seed", range(3))
def test_the_lowest_of_an_indefinite_pencil_with_massless_unknowns(seed):
    rng = np.random.default_rng(seed)
    values, root = np.sort(rng.standard_normal(300)), sp.diags_array(10 ** rng.uniform(-2, 2, 300))
    B = sp.random_array((3, 300), density=0.5, rng=rng) @ root
    K = sp.block_array([[root @ turned(values, rng) @ root + B.T @ B, B.T], [B, sp.eye_array(3)]])
    M = sp.block_diag([root @ root, sp.csr_array((3, 3))])
    np.testing.assert_allclose(hd.eigsh(K, 4, "SA", M=M)[0], values[:4], rtol=1e-8)


def ill_conditioned_pencil(rng):
    """Its mass is ill-conditioned however it is scaled. Also gives its eigenvalues."""
    values = np.sort(rng.standard_normal(300))
    R = sp.diags_array(10 ** rng.uniform(-2, 2, 300)) @ (
        sp.eye_array(300) + sp.eye_array(300, k=1) / 3
    )
    return sp.csr_array(R.T @ turned(values, rng) @ R), sp.csr_array(R.T @ R), values


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("which", ["LA", "SA"])
def test_one_side_of_a_shift_with_a_value_just_across_it(which, seed):
    (K, M, values), side = (
        ill_conditioned_pencil(np.random.default_rng(seed)),
        1 if which == "LA" else -1,
    )
    w, _ = hd.eigsh(K, 8, which, M=M, sigma=values[100] + side * 1e-6)
    np.testing.assert_allclose(w, np.sort(values[100 + side * np.arange(1, 9)]), rtol=1e-8)


def test_a_second_search_in_parts(anywhere, rng):
    K, M, values = ill_conditioned_pencil(rng)
    w, _ = hd.eigsh(hd.partition(K, parts=2), 8, "LA", M=M, sigma=values[100] + 1e-9)
    np.testing.assert_allclose(w, values[101:109], rtol=1e-8)


def test_a_second_search_goes_on_from_a_saved_step(monkeypatch, rng):
    (K, M, values), steps = ill_conditioned_pencil(rng), []
    search = partial(hd.eigsh, hd.partition(K, parts=2), 8, "LA", M=M, sigma=values[100] + 1e-9)
    search(callback=lambda *step: steps.append(step))
    second = interrupt(monkeypatch, at=len(steps) - 5)
    np.testing.assert_allclose(search()[0], values[101:109], rtol=1e-8)
    assert second[0] < 0.7 * len(steps)


@pytest.mark.parametrize("left", [0, 3])
def test_the_last_values_above_a_shift_are_followed_by_the_lowest(left, rng):
    values = np.sort(rng.random(20))
    w, _ = hd.eigsh(turned(values, rng), 8, "LA", sigma=values[-1 - left] + 1e-8)
    np.testing.assert_allclose(w, np.sort(np.roll(values, left)[:8]), rtol=1e-9)


def test_a_mode_in_which_the_mass_nearly_cancels():
    """Its rounding errors are a thousand times those of the others."""
    rng = np.random.default_rng(129)
    rng.choice(2)
    K, M, values = ill_conditioned_pencil(rng)
    w, _ = hd.eigsh(K, 8, "SA", M=M, sigma=values[100] - 1e-6)
    np.testing.assert_allclose(w, values[92:100], rtol=1e-8)


def graph_laplacian(rng, shape):
    links = sp.triu(abs(grid(*shape)), 1, "csr")
    links.data = rng.uniform(0.5, 2, links.nnz)
    return sp.csr_array(sp.csgraph.laplacian(links + links.T))


@pytest.mark.parametrize("shape", [(4, 5), (20, 21)])
@pytest.mark.parametrize("options", [{"which": "SA"}, {"sigma": 0}, {"sigma": 0.9}])
def test_two_matrices_with_the_same_null_vector(options, shape, rng):
    K, M = graph_laplacian(rng, shape), graph_laplacian(rng, shape)
    values = spectrum(K, M, [0])
    expected = values[np.argsort(abs(values - options.get("sigma", 0)))[:3]]
    assert_modes(K, M, hd.eigsh(K, 3, M=M, **options), expected, 1e-7)


@pytest.mark.parametrize("options", [{"which": "SA"}, {"sigma": 0}])
def test_two_matrices_with_different_null_vectors(options, rng):
    K, B = graph_laplacian(rng, (20, 21)), sp.random_array((60, 420), density=0.1, rng=rng)
    M = sp.csr_array(B.T @ B)
    expected = 1 / scipy.linalg.eigvalsh(M.toarray(), (K + M).toarray())[::-1][:4] - 1
    assert_modes(K, M, hd.eigsh(K, 4, M=M, **options), expected, 1e-7)


@pytest.mark.parametrize("n", [12, 300])
def test_a_mass_of_rank_two(n, rng):
    K, B = laplacian(n), rng.standard_normal((2, n))
    expected = 1 / np.linalg.eigvalsh(B @ np.linalg.solve(K.toarray(), B.T))[::-1]
    np.testing.assert_allclose(hd.eigsh(K, 2, "SA", M=B.T @ B)[0], expected, rtol=1e-8)
    with pytest.raises(hd.InputError, match="independent rows"):
        hd.eigsh(K, 4, "SA", M=B.T @ B)
    with pytest.raises(hd.InputError, match="Give a sigma"):
        hd.eigsh(K, 1, "LA", M=B.T @ B)


def test_the_largest_values_where_the_mass_cannot_be_factored():
    K, M, values = membrane(40, 41)
    with dask.config.set({"hama.memory": "2MB"}):
        assert_modes(K, M, hd.eigsh(hd.partition(K, parts=2), 2, M=M), values[-2:])


@pytest.mark.parametrize("options", [{"which": "SA"}, {"sigma": 1}, {"sigma": 1, "which": "LA"}])
def test_copies_in_separate_bodies_are_counted(options):
    """Rounding mixes no two of the bodies, so one Krylov space holds only one copy."""
    K, M, values = membrane(11, 12)
    K, M = (sp.block_diag([A] * 3, "csr") for A in (K, M))
    offsets = np.repeat(values, 3) - options.get("sigma", 0)
    merit = 1 / (offsets if "which" in options else abs(offsets))
    expected = np.repeat(values, 3)[np.argsort(-merit)[:7]]
    assert_modes(K, M, hd.eigsh(K, 7, M=M, **options), expected)


@pytest.mark.parametrize("sides", [(25, 26, 28), (26, 26, 26)])
def test_interior_modes_of_a_box(sides):
    lines = [spectrum(laplacian(side)) for side in sides]
    values = np.add.outer(np.add.outer(*lines[:2]), lines[2]).ravel()
    w, _ = hd.eigsh(hd.gallery.poisson(sides), 8, sigma=0.7)
    np.testing.assert_allclose(
        np.sort(abs(w.compute() - 0.7)), np.sort(abs(values - 0.7))[:8], atol=1e-11
    )
