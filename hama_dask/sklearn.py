"""Estimators with scikit-learn's interface. They also take a lazy ``Matrix`` of any size."""

from numbers import Real
from typing import Any, Self

import dask
import numpy as np
import scipy.sparse as sp

from .api import arguments
from .api.gram import projection
from .api.neighbors import kneighbors
from .api.pca import pca
from .api.svds import svds
from .errors import InputError, import_extra
from .matrix import Matrix, asmatrix
from .matrix.inputs import is_anndata, labels_along
from .matrix.labels import UNLABELLED, known
from .matrix.matching import in_order_of

import_extra("sklearn", "sklearn")

from sklearn.base import (  # noqa: E402
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils import check_random_state  # noqa: E402
from sklearn.utils.validation import check_array, check_is_fitted, validate_data  # noqa: E402

__all__ = ["PCA", "KNeighborsTransformer", "TruncatedSVD"]


class _Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    def _matrix(self, X: Any, fitting: bool, **checks: Any) -> Matrix:
        """X, checked by scikit-learn if it is in memory. What is lazy is checked as it is read."""
        if not fitting:
            check_is_fitted(self)
        if dask.is_dask_collection(X) or is_anndata(X):
            X = asmatrix(X)
            validate_data(self, X, reset=fitting, skip_check_array=True)
        else:
            options = {"accept_sparse": ("csr", "csc"), "dtype": (np.float64, np.float32)}
            checked = asmatrix(validate_data(self, X, reset=fitting, **options, **checks))
            X = Matrix(checked.blocks, (UNLABELLED, labels_along(X, 1)))
        if fitting:
            self._columns = known(X.column_labels)
        return in_order_of(self._columns, X, 1, "the fitted columns and those of X")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class _Projection(_Transformer):
    """A transformer whose result is (X - mean) @ weights."""

    components_: np.ndarray
    random_state: Any
    tol: float

    def fit(self, X: Any, y: Any = None) -> Self:
        self._fit(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        return self._fit(X).compute()

    def transform(self, X: Any) -> np.ndarray:
        X = self._matrix(X, False)
        dtype = np.result_type(X.dtype, self.components_.dtype)
        weights = (self.components_ / self._spread()[:, None]).T.astype(float)
        return projection(X.blocks, self._centre().astype(float), weights, dtype).compute()

    def inverse_transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return (check_array(X) * self._spread()) @ self.components_ + self._centre()

    def _fit(self, X: Any) -> Any:
        """Set the attributes, and give the scores as a dask array."""
        raise NotImplementedError

    def _centre(self) -> np.ndarray:
        return np.zeros_like(self.components_[0])

    def _spread(self) -> np.ndarray:
        """What each component's scores are divided by."""
        return np.ones_like(self.components_[:, 0])

    def _settings(self) -> dict[str, Any]:
        state = self.random_state
        seed = 0 if state is None else int(check_random_state(state).randint(1 << 30))
        return {"rtol": self.tol or None, "seed": seed}

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)


class PCA(_Projection):
    """Principal components by :func:`hama_dask.pca`. A sparse matrix stays sparse.

    Parameters
    ----------
    n_components : int or float, optional
        How many, or the share of the variance that they must explain. By default, all.
    whiten : bool
        Whether the scores are scaled to a variance of 1.
    tol : float
        The ``rtol`` of :func:`hama_dask.pca`; 0 for its default.
    random_state : int or RandomState, optional
        For the start of the iteration. The result hardly depends on it.
    svd_solver, copy
        Have no effect: the method is chosen from the matrix, which is never changed.

    Examples
    --------
    >>> PCA(1).fit([[1, 1], [2, 2], [3, 3]]).explained_variance_.round(8)
    array([2.])
    """

    def __init__(
        self,
        n_components: float | None = None,
        *,
        whiten: bool = False,
        tol: float = 0.0,
        random_state: Any = None,
        svd_solver: str = "auto",
        copy: bool = True,
    ) -> None:
        self.n_components, self.whiten = n_components, whiten
        self.svd_solver, self.copy = svd_solver, copy
        self.tol, self.random_state = tol, random_state

    def _fit(self, X: Any) -> Any:
        X, wanted = self._matrix(X, True, ensure_min_samples=2), self.n_components
        share = wanted if isinstance(wanted, Real) and 0 < wanted < 1 else None
        k = min(X.shape) if wanted is None or share else _count(wanted, X)
        found = pca(X, k, **self._settings())
        if share:
            shares = found.explained_variance_ratio.compute().cumsum()
            k = min(k, int(np.searchsorted(shares, share, "right")) + 1)
        for name in (
            "components",
            "explained_variance",
            "explained_variance_ratio",
            "singular_values",
        ):
            setattr(self, f"{name}_", getattr(found, name).compute()[:k])
        self.mean_, self.n_components_, self.n_samples_ = found.mean.compute(), k, X.shape[0]
        return found.scores[:, :k] / self._spread()

    def _centre(self) -> np.ndarray:
        return self.mean_

    def _spread(self) -> np.ndarray:
        if not self.whiten:
            return super()._spread()
        deviations = np.sqrt(self.explained_variance_)
        return np.maximum(deviations, np.finfo(deviations.dtype).eps * (deviations[0] or 1))


class TruncatedSVD(_Projection):
    """The largest singular vectors by :func:`hama_dask.svds`, with no centring.

    ``tol`` and ``random_state`` are as for :class:`PCA`. ``algorithm`` and ``n_iter`` have no
    effect: it always iterates to the tolerance.

    Examples
    --------
    >>> TruncatedSVD(1).fit([[3, 0], [0, -4]]).singular_values_.round(8)
    array([4.])
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        tol: float = 0.0,
        random_state: Any = None,
        algorithm: str = "arpack",
        n_iter: int = 5,
    ) -> None:
        self.algorithm, self.n_iter = algorithm, n_iter
        self.n_components, self.tol, self.random_state = n_components, tol, random_state

    def _fit(self, X: Any) -> Any:
        X = self._matrix(X, True)
        U, *others = svds(X, _count(self.n_components, X), **self._settings())
        self.singular_values_, Vt, variances = dask.compute(*others, X.var(axis=0))
        # As in scikit-learn, the largest entry of each component is positive.
        signs = np.sign(Vt[np.arange(len(Vt)), abs(Vt).argmax(axis=1)])
        self.components_, scores = Vt * signs[:, None], U * (self.singular_values_ * signs)
        self.explained_variance_ = scores.var(axis=0).compute()
        self.explained_variance_ratio_ = self.explained_variance_ / (variances.sum() or 1)
        return scores


def _count(n_components: Any, X: Matrix) -> int:
    if (k := arguments.whole(n_components, "n_components", 1)) > min(X.shape):
        raise InputError(
            f"n_components={k} is too many for n_samples={X.shape[0]} and n_features={X.shape[1]}"
        )
    return k


class KNeighborsTransformer(_Transformer):
    """The graph of each row's exact nearest neighbours, by :func:`hama_dask.kneighbors`.

    Parameters
    ----------
    n_neighbors : int
        A fitted row is its own neighbour. As in scikit-learn, "distance" gives one more for that.
    mode : {"distance", "connectivity"}
        Whether the entries are the distances, or ones.
    metric : {"euclidean", "cosine"}
    algorithm, n_jobs
        Have no effect: the search is exact, and runs on Dask's threads or workers.

    Examples
    --------
    >>> KNeighborsTransformer(n_neighbors=1).fit_transform([[0], [1], [3]]).toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 2., 0.]])
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        mode: str = "distance",
        metric: str = "euclidean",
        algorithm: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.algorithm, self.n_jobs = algorithm, n_jobs
        self.n_neighbors, self.mode, self.metric = n_neighbors, mode, metric

    def fit(self, X: Any, y: Any = None) -> Self:
        arguments.one_of(self.mode, ("distance", "connectivity"), "mode")
        arguments.one_of(self.metric, ("euclidean", "cosine"), "metric")
        self._points = self._matrix(X, True)
        self.n_samples_fit_ = self._n_features_out = self._points.shape[0]
        return self

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """The distances and the indices, nearest first. Without X, no row is its own neighbour."""
        check_is_fitted(self)
        queries = None if X is None else self._matrix(X, False)
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        found = dask.compute(*kneighbors(self._points, k, queries, self.metric))
        return found if return_distance else found[1]

    def transform(self, X: Any) -> sp.csr_matrix:
        return self._graph(*self.kneighbors(X, self._row_length()))

    def fit_transform(self, X: Any, y: Any = None) -> sp.csr_matrix:
        self.fit(X)
        # By the cosine, a row of zeros is not at distance 0 from itself.
        if self._row_length() == 1 or self.metric == "cosine":
            return self.transform(X)
        # Points that are their own queries need only half of the products.
        distances, indices = self.kneighbors(None, self._row_length() - 1)
        own = np.arange(len(indices))
        return self._graph(np.pad(distances, ((0, 0), (1, 0))), np.column_stack([own, indices]))

    def _row_length(self) -> int:
        return arguments.whole(self.n_neighbors, "n_neighbors", 1) + (self.mode == "distance")

    def _graph(self, distances: np.ndarray, indices: np.ndarray) -> sp.csr_matrix:
        values = distances if self.mode == "distance" else np.ones_like(distances)
        starts = np.arange(0, indices.size + 1, indices.shape[1])
        shape = len(indices), self.n_samples_fit_
        return sp.csr_matrix((values.ravel(), indices.ravel(), starts), shape)
