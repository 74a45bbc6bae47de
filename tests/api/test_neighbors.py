import dask
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import cosine_distances

import hama_dask as hd
from tests.algebra.operands import in_form
from tests.support import random_sparse


def assert_nearest(found, distances, k, atol=1e-14):
    near, at = dask.compute(*found)
    np.testing.assert_allclose(near, np.sort(distances)[:, :k], 1e-9, atol)
    np.testing.assert_allclose(np.take_along_axis(distances, at, 1), near, 1e-9, atol)
    assert (np.diff(np.sort(at)) > 0).all()


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(("density", "form"), [(1, "memory"), (1, "lazy"), (0.03, "lazy flipped")])
def test_against_all_distances(anywhere, rng, metric, density, form):
    x, q = (random_sparse(rng, (n, 60), density).toarray() for n in (700, 50))
    x[5], x[9], q[2], q[3] = 0, x[8], 0, x[1]
    between = cdist if metric == "euclidean" else lambda a, b: cosine_distances(a, b.copy())
    seen = random_sparse(rng, (50, 700), 0.3)
    with dask.config.set({"hama.memory": "3MB"}):
        X = in_form(x, density < 1, form, 300)
        assert_nearest(
            hd.kneighbors(X, 7, metric=metric), between(x, x) + np.diag([np.inf] * 700), 7
        )
        found = hd.kneighbors(X, 7, sp.csr_array(q), metric, exclude=seen)
    assert_nearest(found, np.where(seen.toarray(), np.inf, between(q, x)), 7)


@pytest.mark.parametrize("unit", [1, 1e200, 1e-200])
def test_tight_clusters_far_apart(rng, unit):
    x = rng.standard_normal((1500, 3)) + 1e7 * rng.integers(3, size=(1500, 1))
    near, at = hd.kneighbors(x * unit, 4)
    assert_nearest((near / unit, at), cdist(x, x) + np.diag([np.inf] * 1500), 4, 1e-7)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_many_points_that_are_their_own_queries(anywhere, rng, metric):
    """From 16,000 points on, blocks meet in rounds. The oracle checks a sample of the rows."""
    n, some = 16_501, np.r_[:10, 2000, 2063:16_501:71]
    x = rng.standard_normal((n, 5))
    x[5], x[2000] = 0, x[8]
    x[::2] += 1e7 * (metric == "euclidean")
    distances = (cdist if metric == "euclidean" else cosine_distances)(x[some], x)
    distances[np.arange(len(some)), some] = np.inf
    rows, columns = np.nonzero(rng.random(distances.shape) < 0.2)
    distances[rows, columns] = np.inf
    seen = sp.csr_array((np.ones(len(rows)), (some[rows], columns)), (n, n))
    found = hd.kneighbors(x, 6, metric=metric, exclude=seen)
    assert_nearest([array.compute()[some] for array in found], distances, 6)


def test_ties_among_many_points_go_to_the_lower_row(rng):
    x, some = rng.integers(9, size=(16_000, 3)).astype(float), np.arange(0, 16_000, 97)
    distances = cdist(x[some], x)
    distances[np.arange(len(some)), some] = np.inf
    expected = np.argsort(distances, kind="stable")[:, :30]
    np.testing.assert_array_equal(hd.kneighbors(x, 30)[1].compute()[some], expected)


def test_ties_go_to_the_lower_row_and_missing_neighbours_are_marked():
    x = np.float32([[0], [1], [1], [1]])
    near, at = dask.compute(*hd.kneighbors(x, 2, exclude=np.tri(4) * [1, 1, 0, 0]))
    assert at.tolist() == [[1, 2], [2, 3], [3, -1], [2, -1]]
    assert near.dtype == np.float32 and near[3].tolist() == [0, np.inf]


@pytest.mark.parametrize(
    ("X", "options", "cause"),
    [
        (np.eye(1), {}, "only 0"),
        (np.eye(3) * np.nan, {}, "finite"),
        (np.eye(3) * 1j, {}, "real"),
        (np.eye(3), {"queries": np.eye(2)}, "columns"),
        (np.eye(3), {"metric": "l1"}, "metric"),
        (np.eye(3), {"exclude": np.eye(2)}, "shapes"),
    ],
)
def test_bad_input(X, options, cause):
    with pytest.raises(hd.HamaError, match=cause):
        hd.kneighbors(X, 1, **options)


def test_hashed_features_and_one_query():
    X = hd.from_triples([0, 1, 2], [5, 2**40, 5], [1.0, 1, 3], (3, 2**41))
    assert hd.kneighbors(X, 1)[1].compute().ravel().tolist() == [1, 0, 0]
    assert hd.kneighbors(np.eye(3), 1, np.array([0, 2, 0]))[1].compute().tolist() == [[1]]
