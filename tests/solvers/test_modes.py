"""eigsh with a mass matrix, a shift, or rows that fix unknowns."""

import dask
import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
import scipy.sparse.linalg as sla
import skfem
from skfem.helpers import dot
from skfem.models.elasticity import lame_parameters, linear_elasticity

import hama_dask as hd
from hama_dask.solvers.eigen import factorer
from tests.solvers.problems import LAYOUTS, grid, interrupt, laplacian, shared_matrix
from tests.solvers.test_spectral import assert_eigenpairs
from tests.support import random_sparse


@pytest.fixture(params=["factored", "iterated"])
def any_size(request, monkeypatch):
    """Run the test once as it is, and once as if the matrices were too large to factor."""
    if request.param == "iterated":
        monkeypatch.setattr(factorer.Factorer, "search_cost", lambda *_: np.inf)


def membrane(rows, columns):
    """Bilinear elements with a consistent mass, and their eigenvalues."""
    K, M = ([laplacian(n) * sign + shift * sp.eye_array(n) for n in (rows, columns)]
            for sign, shift in ((1, 0), (-1 / 6, 1)))  # fmt: skip
    lines = [scipy.linalg.eigvalsh(k.toarray(), m.toarray()) for k, m in zip(K, M, strict=True)]
    stiffness = sp.kron(K[0], M[1]) + sp.kron(M[0], K[1])
    return sp.csr_array(stiffness), sp.csr_array(sp.kron(*M)), np.sort(np.add.outer(*lines), None)


@pytest.fixture(scope="module")
def steel():
    """A free block's stiffness and mass, the unknowns of one face, and the rigid-body modes."""
    mesh = skfem.MeshHex.init_tensor(np.linspace(0, 3, 10), *[np.linspace(0, 1, 4)] * 2)
    basis = skfem.Basis(mesh, skfem.ElementVector(skfem.ElementHex1()), intorder=2)
    K = linear_elasticity(*lame_parameters(2e11, 0.3)).assemble(basis)
    M = skfem.BilinearForm(lambda u, v, _: 7800 * dot(u, v)).assemble(basis)
    shifts = [np.tile(axis, mesh.nvertices) for axis in np.eye(3)]
    modes = np.column_stack([*shifts, *(np.cross(axis, mesh.p.T).ravel() for axis in np.eye(3))])
    return K, M, basis.get_dofs(lambda x: x[0] == 0).all(), modes


def assert_modes(K, M, found, expected, rtol=1e-9, rows=slice(None)):
    w, V = dask.compute(*found)
    MV, top = V if M is None else M @ V, abs(expected).max()
    np.testing.assert_allclose(w, np.sort(expected), rtol=rtol, atol=1e-10 * top)
    np.testing.assert_allclose(V.conj().T @ MV, np.eye(len(w)), atol=1e-9)
    residuals = np.linalg.norm((K @ V - MV * w)[rows], axis=0)
    assert (residuals <= 1e-7 * top * np.linalg.norm(MV, axis=0)).all()


def spectrum(K, M=None, without=()):
    free = np.setdiff1d(np.arange(K.shape[0]), without)
    return scipy.linalg.eigvalsh(*(A.toarray()[free][:, free] for A in (K, M) if A is not None))


@pytest.mark.parametrize("penalty", [1e8, 1e14, 1e20, 1e30, 1e200])
def test_each_value_is_right_beside_penalties(penalty, any_size):
    K = grid(20, 21) + sp.diags_array(penalty * (np.arange(420) < 20))
    assert_modes(K, None, hd.eigsh(K, 4, "SA"), spectrum(grid(20, 20))[:4], 1e-9 + 1 / penalty)


def test_values_that_are_tiny_beside_a_penalty():
    K = grid(20, 21) + sp.diags_array(1e20 * (np.arange(420) < 1))
    lows, highs = np.split(spectrum(K, without=[0]), [3])
    for A, which, expected in [
        (sla.aslinearoperator(K), "SA", lows),
        (-K, "LA", -lows[::-1]),
        (K, "LM", [*highs[-2:], 1e20]),
    ]:
        np.testing.assert_allclose(hd.eigsh(A, 3, which, maxiter=300)[0], expected, rtol=1e-9)


@pytest.mark.parametrize(("sign", "which"), [(1, "LM"), (1, "LA"), (-1, "SA")])
@pytest.mark.parametrize("count", [1, 3])
def test_the_largest_values_take_in_penalties_and_others(count, sign, which):
    penalties = 1e30 * np.arange(1, 157) * (np.arange(156) < count)
    expected = np.r_[spectrum(grid(12, 13), without=range(count)), penalties[:count]][-5:]
    K = sign * (grid(12, 13) + sp.diags_array(penalties))
    for A in (K, sla.aslinearoperator(K)):
        w, _ = hd.eigsh(A, 5, np.str_(which))
        np.testing.assert_allclose(w, np.sort(sign * expected), rtol=1e-9)


def test_copies_at_both_ends_of_a_pencil(any_size, rng):
    values = np.r_[[-1.98] * 3, [1.94] * 3, np.repeat(rng.uniform(-1.9, 1.9, 98), 3)]
    root = sp.diags_array(10 ** rng.uniform(-2, 2, 300))
    K, M = root @ turned(values, rng) @ root, root @ root
    np.testing.assert_allclose(hd.eigsh(K, 4, M=M)[0], values[:4], rtol=1e-9)


def test_stiff_links_and_graded_diagonals(any_size, rng):
    link = sp.coo_array(([1.0, -1.0], ([0, 0], [30, 200])), (1, 400))
    joined = scipy.linalg.null_space(link.toarray())
    expected = np.linalg.eigvalsh(joined.T @ grid(20, 20) @ joined)[:3]
    w, _ = hd.eigsh(grid(20, 20) + 1e10 * link.T @ link, 3, "SA")
    np.testing.assert_allclose(w, expected, rtol=1e-5)
    values = 10.0 ** np.linspace(-15, 15, 200)
    w, _ = hd.eigsh(sp.diags_array(rng.permutation(values)), 3, "SA")
    np.testing.assert_allclose(w, values[:3], rtol=1e-9)
    w, _ = hd.eigsh(grid(20, 20) - sp.diags_array(1e20 * (np.arange(400) < 2)), 2, "SA")
    np.testing.assert_allclose(w, [-1e20, -1e20])


def test_the_largest_values_of_a_graded_matrix(rng):
    sizes = 10.0 ** -np.arange(8)
    X = rng.standard_normal((200, 8)) * sizes
    np.testing.assert_allclose(hd.eigsh(X.T @ X, 8)[0], scipy.linalg.svdvals(X)[::-1] ** 2, 1e-6)


@pytest.mark.parametrize("layout", LAYOUTS[:2])
def test_repeated_modes_with_a_consistent_mass(layout, anywhere):
    K, M, expected = membrane(24, 24)
    op = hd.partition(K, **layout)
    assert_modes(K, M, hd.eigsh(op, 10, "SA", M=M), expected[:10])
    nearest = expected[np.argsort(abs(expected - 1))[:4]]
    assert_modes(K, M, hd.eigsh(op, 4, M=hd.partition(M, like=op), sigma=1), nearest)


def test_a_large_membrane_in_a_small_budget():
    K, M, expected = membrane(150, 140)
    with dask.config.set({"hama.memory": "16MB"}):
        assert_modes(K, M, hd.eigsh(K, 3, "SA", M=M), expected[:3])


def test_both_matrices_from_disk(rng):
    links = abs(random_sparse(rng, (1200, 1200), 0.2))
    K = sp.csr_array(sp.csgraph.laplacian(links + links.T))
    M = sp.csr_array(abs(K) / 100 + sp.diags_array(rng.uniform(1, 3, 1200)))
    with dask.config.set({"hama.memory": "3MB"}):
        assert hd.partition(K).operator.streamed
        assert_modes(K, M, hd.eigsh(K, 3, "SA", M=M), spectrum(K, M)[:3])


def test_a_free_body_has_six_zero_modes(steel, any_size):
    K, M, _, modes = steel
    expected = spectrum(K, M)
    for options in ({"which": "SA", "near_nullspace": modes}, {"sigma": 0}):
        assert_modes(K, M, hd.eigsh(K, 9, M=M, **options), expected[:9])
    assert abs(hd.eigsh(K, 4, "SA", M=M)[0].compute()).max() < 1e-9 * expected[6]


@pytest.mark.parametrize("form", ["penalize", "1e30", "enforce", "identity rows", "massless"])
def test_a_clamped_body_however_it_is_written(form, steel, any_size):
    K, M, face, modes = steel
    expected, fixed = spectrum(K, M, face), np.isin(np.arange(K.shape[0]), face) * 1.0
    P, identity = sp.diags_array(1 - fixed), sp.diags_array(fixed)
    K, M = {
        "penalize": lambda: skfem.penalize(K, M, D=face),
        "1e30": lambda: (K + 1e30 * identity, M),
        "enforce": lambda: skfem.enforce(K, M, D=face),
        "identity rows": lambda: (P @ K + identity, M),
        "massless": lambda: (P @ K @ P + identity, P @ M @ P),
    }[form]()
    rows = fixed == 0 if form == "identity rows" else slice(None)
    assert_modes(K, M, hd.eigsh(K, 5, "SA", M=M, near_nullspace=modes), expected[:5], 1e-7, rows)
    found = hd.eigsh(K, 3, "LA", M=M, sigma=1.01 * expected[6])
    assert_modes(K, M, found, expected[expected > 1.01 * expected[6]][:3], 1e-7, rows)


@pytest.mark.parametrize("units", [(1e-150, 1e100), (1e150, 1), (1, 1e-30)])
def test_units_do_not_matter(units, any_size, rng):
    K, M, expected = membrane(14, 15)
    S = sp.diags_array(10.0 ** rng.choice([-6, 0, 6], 210))
    w, V = hd.eigsh(units[0] * (S @ K @ S), 4, "SA", M=units[1] * (S @ M @ S))
    assert_modes(K, M, (w * units[1] / units[0], S @ V.compute() * units[1] ** 0.5), expected[:4])


def test_unknowns_without_mass(any_size):
    K, mass = grid(15, 16), np.arange(240) % 3 * 1.0
    M = sp.diags_array(mass)
    expected = 1 / spectrum(M, K)[::-1][:12]
    assert_modes(K, M, hd.eigsh(K, 5, "SA", M=M), expected[:5])
    assert_modes(K, M, hd.eigsh(K, 2, M=M, sigma=expected[8:10].mean()), expected[8:10])


def test_infinite_values_are_named():
    K, M = grid(15, 16), sp.diags_array(np.arange(240) % 3 * 1.0)
    for which in ("LM", "LA"):
        with pytest.raises(hd.InputError, match="no mass"):
            hd.eigsh(K, 2, which, M=M)
    # Lagrange multipliers hold the first five unknowns at zero.
    ties = sp.eye_array(5, 240)
    saddle, M = (
        sp.block_array([[K, ties.T], [ties, None]]),
        sp.diags_array(1.0 * (np.arange(245) < 240)),
    )
    with pytest.raises(hd.InputError, match="sigma=0"):
        hd.eigsh(saddle, 2, "SA", M=M)
    assert_modes(saddle, M, hd.eigsh(saddle, 2, M=M, sigma=0), spectrum(K, None, range(5))[:2])


def test_negative_values_near_and_far(any_size):
    K, M, _ = membrane(18, 19)
    well = sp.coo_array(([-9.0, -9.0], ([100, 101], [101, 100])), K.shape)
    for A in (K - 0.3 * M, K + well, K - 5 * M, -K):
        assert_modes(A, M, hd.eigsh(A, 4, "SA", M=M), spectrum(A, M)[:4])


def test_the_largest_values_of_a_negated_stiffness(any_size):
    K, M, expected = membrane(18, 19)
    assert_modes(-K, M, hd.eigsh(-K, 4, "LA", M=M), -expected[:4])


def test_a_cluster_far_above_zero(any_size):
    (K, M, expected), steps = membrane(30, 31), []
    found = hd.eigsh(K + 50 * M, 4, "SA", M=M, callback=lambda *step: steps.append(step))
    assert_modes(K + 50 * M, M, found, expected[:4] + 50)
    assert len(steps) < 160


@pytest.mark.parametrize("which", ["LM", "LA", "SA", "SM"])
@pytest.mark.parametrize("n", [1, 6, 30, 160])
def test_complex_pencils_match_lapack(n, which, rng):
    K, B = (random_sparse(rng, (n, n), min(1, 5 / n), complex) for _ in range(2))
    K, M, k = K + K.conj().T, B @ B.conj().T / 20 + sp.eye_array(n), min(n, 4)
    values = spectrum(K, M)
    merit = {"LM": abs, "LA": np.positive, "SA": np.negative, "SM": lambda x: -abs(x)}[which]
    assert_modes(K, M, hd.eigsh(K, k, which, M=M), values[np.argsort(merit(values))[-k:]])
    if which != "SM":
        expected = values[np.argsort(merit(1 / (values - 0.4)))[-k:]]
        assert_modes(K, M, hd.eigsh(K, k, which, M=M, sigma=0.4), expected)


def test_small_matrices_with_penalties():
    for n in (5, 12, 26, 40):
        K = laplacian(n) + sp.diags_array(1e30 * (np.arange(n) < 2))
        assert_modes(K, None, hd.eigsh(K, 3, "SA"), spectrum(laplacian(n - 2))[:3])
    K, M = (
        laplacian(9) + sp.diags_array(1e7 * (np.arange(9) < 1)),
        sp.eye_array(9) - laplacian(9) / 6,
    )
    np.testing.assert_allclose(hd.eigsh(K, 9, "SA", M=M)[0], spectrum(K, M), rtol=1e-6)


def test_a_shift_that_is_a_repeated_eigenvalue():
    A = grid(16, 16)
    values = spectrum(A)
    for sigma, k in ((4, 20), (values[1], 3), (values[1] + 1e-13, 3)):
        expected = values[np.argsort(abs(values - sigma))[:k]]
        w, V = dask.compute(*hd.eigsh(A, k, sigma=sigma))
        np.testing.assert_allclose(np.sort(abs(w - sigma)), abs(expected - sigma), atol=1e-10)
        np.testing.assert_allclose(A @ V, V * w, atol=1e-9)


def turned(values, rng):
    """A sparse matrix with these eigenvalues."""
    A = sp.diags_array(values, format="csr")
    for _ in range(3):
        order, angles = rng.permutation(len(values)), rng.uniform(0, 6, len(values) // 2)
        turns = [[[np.cos(a), np.sin(a)], [-np.sin(a), np.cos(a)]] for a in angles]
        Q = sp.block_diag(turns, "csr")[order][:, order]
        A = Q @ A @ Q.T
    return sp.csr_array(A + A.T) / 2


def test_a_shift_at_a_value_with_more_copies_than_are_wanted(rng):
    A = turned(np.r_[np.zeros(580), rng.standard_normal(20)], rng)
    w, V = dask.compute(*hd.eigsh(A, 20, "SM"))
    assert abs(w).max() < 1e-14 and abs(A @ V).max() < 1e-12
    np.testing.assert_allclose(V.T @ V, np.eye(20), atol=1e-12)


@pytest.mark.parametrize("seed", range(3))
def test_the_largest_of_a_tight_cluster(seed):
    rng = np.random.default_rng(seed)
    values = np.sort(np.repeat(rng.standard_normal(40), 10) + 1e-6 * rng.standard_normal(400))
    root = sp.diags_array(rng.uniform(0.5, 2, 400))
    K, M = root @ turned(values, rng) @ root, root @ root
    assert_modes(K, M, hd.eigsh(K, 1, "LA", M=M), values[-1:])


@pytest.mark.parametrize("options", [{"which": "SA"}, {"which": "LA"}, {"sigma": 0.1}])
@pytest.mark.parametrize("n", [12, 5000])
def test_an_indefinite_mass_of_positive_diagonal_is_refused(n, options):
    one_bad_element = sp.eye_array(n) + sp.coo_array(([1.001] * 2, ([5, 6], [6, 5])), (n, n))
    for M in (2.1 * sp.eye_array(n) - 0.55 * laplacian(n), one_bad_element):
        with pytest.raises(hd.InputError, match="not positive semidefinite"):
            hd.eigsh(laplacian(n), 2, M=M, **options)
    with pytest.raises(hd.InputError, match="not positive semidefinite"):
        hd.eigsh(laplacian(n), 2, M=sla.aslinearoperator(M), **options)


def test_a_graph_with_components_and_lone_vertices(any_size):
    pieces = [abs(grid(9, size)) for size in (20, 30)] + [sp.csr_array((2, 2))]
    A = sp.csr_array(sp.csgraph.laplacian(sp.block_diag(pieces)))
    assert_modes(A, None, hd.eigsh(A, 6, "SA"), spectrum(A)[:6])


def test_more_zeros_than_are_wanted(rng):
    X = rng.standard_normal((170, 3))
    w, V = dask.compute(*hd.eigsh(X @ X.T, 2, "SA", M=sp.diags_array(rng.uniform(1, 3, 170))))
    assert abs(w).max() < 1e-12 and abs(X.T @ V).max() < 1e-10


@pytest.mark.parametrize("seed", range(3))
def test_a_graph_of_more_components_than_are_wanted(seed):
    links, steps = sp.random_array((900, 900), density=0.7 / 900, rng=seed), []
    A = sp.csr_array(sp.csgraph.laplacian(links + links.T))
    w, V = dask.compute(*hd.eigsh(A, 12, "SM", callback=lambda *step: steps.append(step)))
    assert abs(w).max() < 1e-14 and abs(A @ V).max() < 1e-12
    np.testing.assert_allclose(V.T @ V, np.eye(12), atol=1e-12)
    assert len(steps) < 12 * 10


@pytest.mark.parametrize("name", ["1138_bus", "bcsstk08", "nos3"])
def test_real_matrices(name, any_size):
    A = shared_matrix(name)
    expected = np.sort(sla.eigsh(A.tocsc(), 4, sigma=0)[0])
    np.testing.assert_allclose(hd.eigsh(A, 4, "SA")[0], expected, rtol=1e-8)


def test_single_precision(steel):
    K, M, _, _ = steel
    w, V = hd.eigsh(K.astype(np.float32), 8, "SA", M=M.astype(np.float32))
    assert w.dtype == V.dtype == np.float32
    np.testing.assert_allclose(w[6:], spectrum(K, M)[6:8], rtol=1e-4)


def test_a_small_matrix_that_lanczos_finds_hard():
    beam, steps = laplacian(400) @ laplacian(400), []
    for A, which in ((beam, "SA"), (-beam, "LA")):
        found = hd.eigsh(hd.partition(A, parts=2), 3, which, callback=lambda *a: steps.append(a))
        assert_eigenpairs(A, 3, which, found)
    assert len(steps) < 1000
    top = 16 * sp.eye_array(400) - beam
    assert_eigenpairs(top, 3, "LA", hd.eigsh(top, 3, "LA", maxiter=1100))


def test_start_vectors_save_steps_and_cannot_mislead(any_size):
    K, M, expected = membrane(20, 23)
    cold, warm = [], []
    _, V = hd.eigsh(K, 6, "SA", M=M, callback=lambda *step: cold.append(step))
    found = hd.eigsh(K, 6, "SA", M=M, v0=V, callback=lambda *step: warm.append(step))
    assert_modes(K, M, found, expected[:6])
    assert len(warm) < 0.85 * len(cold)
    for v0 in (V[:, 4:], np.ones((460, 2)), np.zeros(460)):
        assert_modes(K, M, hd.eigsh(K, 2, "SA", M=M, v0=v0), expected[:2])
    assert_modes(K, None, hd.eigsh(K, 1, v0=V[:, 0]), spectrum(K)[-1:])


def test_every_kind_of_preconditioner():
    K, M, expected = membrane(12, 13)
    inverse = np.linalg.inv(K.toarray())
    blocks = hd.BlockPreconditioner(lambda block: sla.splu(block.tocsc()).solve)
    names = ["amg", "jacobi", "ilu", "chebyshev", "direct", None]
    for aid in (*names, inverse, sla.aslinearoperator(inverse), blocks):
        assert_modes(K, M, hd.eigsh(K, 3, "SA", M=M, preconditioner=aid), expected[:3])
    operators = [sla.aslinearoperator(A) for A in (K, M)]
    assert_modes(K, M, hd.eigsh(operators[0], 3, "SA", M=operators[1]), expected[:3])


def test_shifts_of_operators_without_entries():
    K, M, expected = membrane(12, 13)
    op, nearest = hd.partition(K), expected[np.argsort(abs(expected - 1))[:3]]
    assert_modes(K, M, hd.eigsh(sla.aslinearoperator(K), 3, M=M, sigma=1), nearest)
    assert_modes(K, M, hd.eigsh(K, 3, M=sla.aslinearoperator(M), sigma=0), expected[:3])
    assert_modes(K @ K, None, hd.eigsh(op.T @ op, 2, "SM"), spectrum(K @ K)[:2])
    with dask.config.set({"hama.memory": "8MB"}), pytest.raises(hd.BudgetError, match="as dense"):
        hd.eigsh(sla.aslinearoperator(grid(40, 40)), 3, sigma=1)


def test_failures_are_named():
    K, M, _ = membrane(12, 13)
    with pytest.raises(hd.InputError, match="M=M"):
        hd.eigsh(K, 6, M)
    for options, message in [
        ({"M": -M}, "not positive semidefinite"),
        ({"M": sp.triu(M)}, "M - Mᴴ"),
        ({"M": M * np.nan}, "NaN"),
        ({"M": sp.diags_array(1.0 * (np.arange(156) < 2))}, "only 2 unknowns"),
        ({"v0": np.full(156, np.nan)}, "v0 holds NaN"),
        ({"sigma": 1j}, "sigma must"),
        ({"preconditioner": "best"}, "must be one of"),
    ]:
        with pytest.raises(hd.InputError, match=message):
            hd.eigsh(K, 3, "SA", **options)
    with pytest.raises(hd.ShapeError, match="M has shape"):
        hd.eigsh(K, 3, M=M[1:, 1:])
    with pytest.raises(hd.ConvergenceError, match="Raise maxiter") as caught:
        hd.eigsh(K, 3, "SA", M=M, maxiter=2)
    assert caught.value.result[1].shape == (156, 3)
    with dask.config.set({"hama.memory": "8MB"}), pytest.raises(hd.BudgetError, match="factors"):
        hd.eigsh(grid(100, 100), 1, sigma=1)


@pytest.mark.parametrize("sigma", [None, 1.0])
def test_goes_on_from_a_saved_step(sigma, monkeypatch):
    (K, M, values), steps = membrane(20, 23), []
    op, options = hd.partition(K, parts=3), {"M": M, "sigma": sigma}
    options |= {"which": "LM"} if sigma else {"which": "SA", "preconditioner": "jacobi"}
    hd.eigsh(op, 4, callback=lambda *step: steps.append(step), **options)
    second = interrupt(monkeypatch, at=int(0.8 * len(steps)))
    assert_modes(
        K, M, hd.eigsh(op, 4, **options), values[np.argsort(abs(values - (sigma or 0)))[:4]]
    )
    assert second[0] < (1.2 if sigma else 0.5) * len(steps)
