"""The sparse factors as they are, before any refinement could hide a fault."""

import numpy as np
import pytest
import scipy.sparse as sp

from hama_dask.direct.analysis import FactorAnalysis
from hama_dask.direct.band import BandFactors
from hama_dask.direct.form import CsrRows
from hama_dask.direct.tree import assembly_tree
from hama_dask.kernels.sparse.csr import canonical
from hama_dask.kernels.team import team
from tests.direct.matrices import HARD, KINDS, PATTERNS, backward_error, filled, mesh
from tests.support import random_values


def factored(A, most_entries=np.inf, threads=2, **options):
    with team(threads):
        analysis = FactorAnalysis(CsrRows(canonical(A)), **options)
        analysis.tree = assembly_tree(analysis.ordering, threads, most_entries)
        return analysis.factored()


def assert_agrees_with_lapack(A, factors, rng):
    dense = A.toarray()
    for trans, matrix in ("N", dense), ("T", dense.T), ("H", dense.conj().T):
        for shape in (len(dense),), (len(dense), 11):
            b = random_values(rng, shape, complex if trans == "H" else A.dtype)
            with team(2):
                assert backward_error(matrix, factors.apply(b, trans), b) < 1e-9
    np.testing.assert_allclose(factors.slogdet(), np.linalg.slogdet(dense), rtol=1e-8, atol=1e-7)
    if factors.hermitian:
        assert factors.negative_eigenvalues() == np.count_nonzero(np.linalg.eigvalsh(dense) < 0)


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("pattern", PATTERNS)
def test_every_kind_on_every_pattern(pattern, kind, dtype, rng):
    A = filled(rng, PATTERNS[pattern](rng, 300), kind, dtype)
    factors = factored(A, rng.choice([300, np.inf]))
    assert_agrees_with_lapack(A, factors, rng)
    assert factors.is_definite() == (kind == "definite")
    assert factors.undetermined() is None


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("kind", ["indefinite", "symmetric", "general"])
@pytest.mark.parametrize("offsets", [[1], [-2, -1, 1], [-16, -1, 3, 4]])
def test_a_band_with_stable_pivots_needs_no_fronts(offsets, kind, dtype, rng):
    A = filled(
        rng, sp.diags_array([1.0] * len(offsets), offsets=offsets, shape=(99, 99)), kind, dtype
    )
    A = A + sp.diags_array(rng.choice([-2, 2], 99) * abs(A).sum(axis=1))
    rows, columns = 10 ** rng.uniform(-3, 3, (2, 99))
    A = (
        sp.diags_array(rows)
        @ A
        @ sp.diags_array(rows * columns**0.05 if kind == "general" else rows)
    )
    factors = factored(A)
    assert isinstance(factors, BandFactors)
    assert_agrees_with_lapack(A, factors, rng)


@pytest.mark.parametrize("dtype", [float, complex])
def test_samples_of_a_band_have_its_inverse_as_their_covariance(dtype, rng):
    A = filled(rng, PATTERNS["band"](rng, 300), "definite", dtype)
    root = factored(A).sample(np.eye(300))
    np.testing.assert_allclose(root @ root.conj().T, np.linalg.inv(A.toarray()), atol=1e-13)


def test_a_band_with_a_small_pivot_goes_to_fronts(rng):
    A = sp.diags_array([1.0, 1.0, 1.0], offsets=[-1, 0, 1], shape=(300, 300)).tolil()
    A[1, 1] += 1e-9
    factors = factored(A.tocsr())
    assert not isinstance(factors, BandFactors)
    assert_agrees_with_lapack(A.tocsr(), factors, rng)


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("kind", KINDS)
def test_fronts_of_several_tiles(kind, dtype, rng):
    """Two full blocks, which both meet a third."""
    groups = rng.permutation(np.repeat([0, 1, 2], [101, 62, 803]))
    pattern = sp.csr_array(abs(groups[:, None] + groups) != 1)
    A = filled(rng, pattern.astype(float), kind, dtype)
    x = random_values(rng, len(groups), dtype)
    np.testing.assert_allclose(factored(A, threads=3).apply(A @ x), x, atol=1e-6)


@pytest.mark.parametrize("careful", [False, True])
@pytest.mark.parametrize("name", HARD)
def test_pivots_that_are_hard_to_find(name, careful, rng):
    A = sp.csr_array(HARD[name](rng, 1500))
    factors, b = factored(A, 2000, careful=careful), A @ rng.standard_normal(A.shape[0])
    assert factors.undetermined() is None
    for trans, matrix in ("N", A), ("T", A.T):
        x, error = factors.solve(b, trans)
        assert max(error, backward_error(matrix, x, b)) < 1e-14


def test_the_factors_do_not_depend_on_the_threads(rng):
    A = sp.csr_array(mesh(16, 16, 16) - sp.eye_array(16**3))
    analysis, b = FactorAnalysis(CsrRows(canonical(A))), rng.standard_normal(16**3)
    alone = analysis.factored().apply(b)
    with team(5):
        assert np.array_equal(analysis.factored().apply(b), alone)


def test_a_band_stores_few_zeros():
    A = sp.diags_array([1.0, -4, 7, -4, 1], offsets=range(-2, 3), shape=(5000, 5000))
    assert factored(A).entries < 2.5 * sp.tril(A).nnz


def test_rows_are_matched_once_delays_mount(rng):
    """No pivot is stable until the last front, though the diagonal does not look weak."""
    A = sp.csr_array(HARD["bipartite"](rng, 6000))
    analysis = FactorAnalysis(CsrRows(canonical(A)))
    x = rng.standard_normal(A.shape[0])
    factors = analysis.factored()
    np.testing.assert_allclose(factors.solve(A @ x)[0], x, atol=1e-8)
    assert factors.entries < 3 * analysis.ordering.entries
