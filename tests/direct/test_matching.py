import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import structural_rank

from hama_dask.direct.matching import Unmatched, matched


def scaled(A, row_scale, column_scale):
    return row_scale[:, None] * abs(A.toarray()) * column_scale


@pytest.mark.parametrize("kind", ["wide", "ties", "complex", "saddle"])
@pytest.mark.parametrize("seed", range(8))
def test_the_product_is_nearly_greatest_and_the_scales_prove_it(kind, seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(1, 120)
    A = (rng.random((size, size)) < 3 / size) + np.eye(size)[rng.permutation(size)]
    if kind != "ties":
        A *= rng.standard_normal(A.shape) * 10 ** rng.uniform(-8, 8, A.shape)
    if kind == "complex":
        A = A * np.exp(6j * rng.random(A.shape))
    if kind == "saddle":
        A = np.block([[np.eye(size), A[::2].T], [A[::2], np.zeros([len(A[::2])] * 2)]])
    with np.errstate(divide="ignore"):
        logs = np.log(abs(A))
    A = sp.csr_array(A)
    rows, *scales = matched(A)
    assert rows.dtype == np.int32
    assert np.array_equal(np.sort(rows), np.arange(len(logs)))
    best = logs[linear_sum_assignment(-logs)].sum()
    assert logs[rows].trace() > best - 0.1 * len(logs)
    S = scaled(A, *scales)
    assert S.max() < 1.27
    assert S[rows].diagonal().min() > 0.5 - 1e-9


def test_ties_leave_the_rows_in_place():
    assert np.array_equal(matched(sp.csr_array(np.ones((9, 9))))[0], np.arange(9))


def test_no_rows():
    assert [len(array) for array in matched(sp.csr_array((0, 0)))] == [0, 0, 0]


@pytest.mark.parametrize("seed", range(20))
def test_a_singular_pattern_names_a_column_that_can_be_spared(seed):
    rng = np.random.default_rng(seed)
    A = sp.random_array((40, 40), density=0.1, rng=rng, format="csr")
    A.data[rng.random(A.nnz) < 0.5] = 0  # Stored zeros do not count.
    if seed % 2:  # No column is empty.
        A = A + sp.csr_array((np.ones(40), (rng.integers(5, size=40), np.arange(40))), A.shape)
    pattern = sp.csr_array(A.toarray())
    with pytest.raises(Unmatched) as singular:
        matched(A)
    others = np.arange(40) != singular.value.column
    assert structural_rank(pattern[:, others]) == structural_rank(pattern) < 40


@pytest.mark.parametrize(
    "A",
    [
        sp.diags_array([1.0, 8.0], offsets=[0, 1], shape=(900, 900)),
        sp.diags_array([1e300, 1e300, 1e-300]) @ sp.csr_array(np.tri(3)),
        sp.diags_array([1e-320, 1e308]),
    ],
)
def test_scales_stay_finite(A):
    rows, row_scale, column_scale = matched(sp.csr_array(A))
    assert np.array_equal(rows, np.arange(len(rows)))
    assert all(0 < scale.min() <= scale.max() < np.inf for scale in (row_scale, column_scale))
    assert scaled(A, row_scale, column_scale).max() < 1.27
