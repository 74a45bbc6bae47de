import pickle

import dask
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import hama_dask as hd
from hama_dask.api import gram
from tests.algebra.operands import in_form
from tests.support import random_sparse


def fitted(x, k, scale):
    return make_pipeline(StandardScaler(with_std=scale), PCA(k, svd_solver="full")).fit(x)


@pytest.mark.parametrize("form", ["window", "lazy"])
@pytest.mark.parametrize("scale", [False, True])
def test_a_sparse_gram_matrix_in_a_tight_budget(anywhere, rng, form, scale):
    x = random_sparse(rng, (3000, 150), 0.08).toarray() * np.linspace(1, 3, 150)
    x[:, 0], x[:, 1] = 1e8 + 2 * rng.standard_normal(3000), 0.3
    with dask.config.set({"hama.memory": "600kB"}):
        X = in_form(x, True, form, (400, 150))
        assert gram.gram_pays(X.blocks, 3)
        p = hd.pca(X, 3, scale)
    exact = fitted(x, 3, scale)
    np.testing.assert_allclose(p.explained_variance, exact[1].explained_variance_, 1e-7)
    np.testing.assert_allclose(p.scores, exact.transform(x), atol=1e-5)
    np.testing.assert_allclose(p.transform(sp.csr_array(x[:9])), p.scores[:9], atol=1e-6)


@pytest.mark.parametrize("shape", [(200, 12), (12, 200)])
def test_the_result_needs_no_cluster(cluster, rng, shape):
    x, new = rng.random(shape), rng.random((5, shape[1]))
    names = [f"g{j}" for j in range(shape[1])]
    content = pickle.dumps(hd.pca(pd.DataFrame(x, columns=names), 2, True))
    assert b"Future" not in content
    with dask.config.set(scheduler="threads"):
        p, exact = pickle.loads(content), fitted(x, 2, True)
        np.testing.assert_allclose(p.scores, exact.transform(x), atol=1e-8)
        shuffled = pd.DataFrame(new, columns=names).iloc[:, ::-1]
        np.testing.assert_allclose(p.transform(shuffled), exact.transform(new), atol=1e-8)
        np.testing.assert_allclose(p.transform(new[0]), exact.transform(new)[0], atol=1e-8)
        with pytest.raises(hd.ShapeError, match="columns"):
            p.transform(new[:, 1:])


@pytest.mark.parametrize("largest", [3, 3000])
def test_single_precision_counts_keep_their_digits(anywhere, rng, largest):
    x = rng.poisson(rng.lognormal(-1.5, 1.2, 150), (7000, 150)).astype(np.float32)
    x[:, 0], x[:, 1], x[:, 2] = 1e4 + x[:, 0], 7, largest * rng.poisson(0.5, 7000)
    X = hd.asmatrix(sp.csr_array(x), ((6500, 500), 150))
    moments, centred = gram._moments(X.blocks, True), x - x.mean(axis=0, dtype=float)
    lengths = np.linalg.norm(centred, axis=0) + 1e-9
    error = np.max(abs(moments.gram - centred.T @ centred) / np.outer(lengths, lengths))
    assert error < 1e-12  # The products are summed in double precision.
    for scale in False, True:
        expected = fitted(x.astype(float), 5, scale)[1].explained_variance_
        np.testing.assert_allclose(hd.pca(X, 5, scale).explained_variance, expected, 1e-6)
    singular = np.linalg.svd(x[:, 3:].astype(float), compute_uv=False)
    np.testing.assert_allclose(hd.svds(X[:, 3:], 5)[1], singular[:5], 1e-6)


@pytest.mark.parametrize("shape", [(60, 5), (8, 20)])
@pytest.mark.parametrize("exponents", [[150], [-150], [200], [-200], [150, -150, 0], [0, -170]])
def test_standardised_columns_may_have_any_unit(rng, shape, exponents):
    a = rng.standard_normal(shape) * (rng.random(shape) < 0.9)
    a[:, 1] = np.resize([1, -1], len(a))
    units = 10.0 ** np.resize(exponents, shape[1])
    expected = np.linalg.svd((a - a.mean(axis=0)) / a.std(axis=0), compute_uv=False)[:2]
    for given in a * units, sp.csr_array(a * units), hd.partition(a * units, parts=2):
        found = hd.pca(given, 2, scale=True)
        np.testing.assert_allclose(found.singular_values, expected)
        np.testing.assert_allclose(found.scale / units, a.std(axis=0))
        np.testing.assert_allclose(found.transform(a * units), found.scores, atol=1e-7)
