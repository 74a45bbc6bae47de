"""Principal components."""

from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np

from ..blocks.budget import budget
from ..blocks.machine import current_client
from ..errors import InputError, ShapeError
from ..matrix import as_operand, asmatrix
from ..matrix.inputs import labels_along
from ..matrix.labels import UNLABELLED, known
from ..matrix.matching import in_order_of
from ..matrix.remembered import labelled
from ..solvers.eigen import singular
from . import gram
from .operands import Callback
from .spectral import SpectralCall


@dataclass(frozen=True)
class PrincipalComponents:
    """(A - mean) / scale ≈ scores @ components. The names are scikit-learn's, less the final _."""

    #: Of shape (rows, k): each row's coordinates.
    scores: da.Array
    #: Of shape (k, columns), with orthonormal rows. The largest entry of each is positive.
    components: da.Array
    #: The variance of each score, over rows - 1; descending.
    explained_variance: da.Array
    explained_variance_ratio: da.Array
    singular_values: da.Array
    mean: da.Array
    scale: da.Array
    #: Those of the matrix's columns, if it had any.
    column_labels: np.ndarray | None = None

    def transform(self, X: Any) -> da.Array:
        """The scores of other rows, lazily. A sparse matrix stays sparse.

        Columns are matched by their labels. Those that the components lack are left out.
        """
        X, is_vector = as_operand(X, 0)
        own, given = known(self.column_labels), X.axes[1]
        if own.values is not None and given.values is not None:
            wanted = np.flatnonzero(own.find(given.values) != -1)
            X = X[:, wanted] if len(wanted) < X.shape[1] else X
        X = in_order_of(own, X, 1, "the components and the columns of X")
        if X.shape[1] != len(self.mean) or X.dtype.kind == "c":
            raise ShapeError(
                f"the components are of {len(self.mean):,} real columns, but X has "
                f"{X.shape[1]:,} of {X.dtype}"
            )
        components, mean, scale = (
            np.asarray(x, float) for x in (self.components, self.mean, self.scale)
        )
        dtype = np.result_type(self.scores.dtype, X.dtype if X.dtype.kind == "f" else np.float32)
        scores = gram.projection(X.blocks, mean, (components / scale).T, dtype).to_dask()
        return scores[0] if is_vector else labelled(scores, X.axes[0])

    def __repr__(self) -> str:
        arrays = {name: x for name, x in vars(self).items() if isinstance(x, da.Array)}
        return (
            f"PrincipalComponents({', '.join(f'{name} {x.shape}' for name, x in arrays.items())})"
        )


def pca(
    A: Any,
    k: int,
    scale: bool = False,
    rtol: float | None = None,
    maxiter: int | None = None,
    seed: int = 0,
    callback: Callback | None = None,
) -> PrincipalComponents:
    """The first k principal components of a real matrix whose rows are the observations.

    Columns are centred inside each product, so a sparse matrix stays sparse. With ``scale`` they
    are also divided by their standard deviations, as by scikit-learn's ``StandardScaler``. The
    other arguments are those of :func:`svds`.

    Examples
    --------
    >>> import hama_dask as hd
    >>> p = hd.pca([[1, 1], [2, 2], [3, 3]], k=1)
    >>> p.explained_variance.compute().round(8), p.components.compute().round(4)
    (array([2.]), array([[0.7071, 0.7071]]))
    """
    call = SpectralCall("pca", A, k, rtol, maxiter, seed)
    rows = call.matrix.shape[0]
    if call.dtype.kind == "c":
        raise InputError("pca needs real values; centre a complex matrix yourself, and use svds")
    if rows < 2:
        raise ShapeError(
            f"pca needs at least two rows, but the matrix has shape {call.matrix.shape}"
        )
    if not isinstance(scale, bool | np.bool_):
        raise InputError(f"scale must be True or False, not {scale!r}")
    found = gram.attempt(call, gram.principal_components, bool(scale))
    found = found or call.run(singular.principal_components, "LA", callback, bool(scale))
    with np.errstate(over="ignore"):
        variance = call.real_array(found["values"] ** 2 / (rows - 1))
    arrays = (
        found["scores"],
        found["components"].T,
        variance,
        call.real_array(found["ratios"]),
        call.real_array(found["values"]),
        found["mean"],
        found["scale"],
    )
    down, across = (labels_along(call.matrix, axis).read() for axis in (0, 1))
    scores, components, variance, ratios, values, mean, deviations = map(_brought_here, arrays)
    result = PrincipalComponents(
        labelled(scores, down),
        labelled(components, UNLABELLED, across),
        variance,
        ratios,
        values,
        labelled(mean, across),
        labelled(deviations, across),
        across.values,
    )
    return call.checked(found, result)


def _brought_here(array: da.Array) -> da.Array:
    """The array in this process, if it fits, so that it outlives the cluster that made it."""
    if current_client() is None or array.nbytes > budget():
        return array
    values = array.compute()
    return asmatrix(values).to_dask() if values.ndim == 2 else da.from_array(values, name=False)
