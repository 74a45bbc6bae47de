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
