"""Sums, products and stacking."""

from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any

import dask.array as da
import numpy as np
import scipy.sparse as sp

from ..algebra.arguments import parse_axis, typed_weights, whole_number
from ..algebra.entrywise import elementwise
from ..algebra.entrywise.operators import require_same_shape
from ..blocks.from_arrays import require_known_chunks
from ..errors import InputError, ShapeError
from ..io.opened import is_opened, opened
from ..kernels.sparse.blocks import is_pydata, require_matrix
from ..kernels.sparse.spgemm import Pruning
from ..matrix import Matrix, as_operand, asmatrix, multiply
from ..matrix.base import common_axes
from ..matrix.inputs import labels_along, unwrapped
from ..matrix.labels import UNLABELLED
from ..matrix.matching import aligned_to, in_one_order
from ..matrix.numpy_functions import concatenate
from ..matrix.remembered import labelled


def add(*matrices: Any, weights: Sequence[complex] | None = None) -> Matrix:
    """The weighted sum of matrices of one shape, in one pass.

    Parameters
    ----------
    *matrices : Matrix or array
        The terms. The sum is sparse if all are, and then stores no zeros.
    weights : sequence of numbers, optional
        One for each term.

    Examples
    --------
    >>> add([[1, 2]], [[10, 20]], weights=[0.5, 2]).compute()
    array([[20.5, 41. ]])
    """
    if (
        len(matrices) == 1
        and isinstance(matrices[0], list | tuple)
        and any(getattr(item, "ndim", 0) == 2 for item in matrices[0])
    ):
        raise InputError("add takes its terms one by one: write add(*matrices)")
    terms = _matrices(matrices, "add")
    for term in terms:
        require_same_shape("add", terms[0].shape, term.shape)
    if weights is not None and (not np.iterable(weights) or len(weights) != len(terms)):
        raise ShapeError(f"weights must hold one number for each of the {len(terms)} matrices")
    given = [True] * len(terms) if weights is None else list(weights)
    typed = typed_weights(given, [term.dtype for term in terms])
    total = elementwise.add([term.blocks for term in terms], typed)
    return Matrix(total, common_axes(terms, total.shape))


def matmul(
    A: Any,
    B: Any,
    method: str = "auto",
    *,
    top_k: int | None = None,
    threshold: float | None = None,
    mask: Any = None,
    exclude: Any = None,
) -> Any:
    """The matrix product ``A @ B``, pruned as it is made if you wish.

    Parameters
    ----------
    A, B : Matrix or array
        Dense or sparse, in any chunks. One may be a vector.
    method : {"auto", "blocks", "rows"}
        For dense operands. "blocks" and "rows" are Hama's two methods, with their stages as
        separate tasks: collect, multiply and sum for each tile, or one block row after another.
        "auto" fuses the stages, and is the fastest. Sparse or pruned products always go by rows.
    top_k : int, optional
        Keep the largest ``top_k`` nonzero values of each row. Ties go to the lower column, and
        NaN is never kept.
    threshold : float, optional
        Keep only values greater than this.
    mask : Matrix or array, optional
        Keep only the positions that a sparse mask stores, or where a dense one is not zero.
        ``top_k`` chooses among what the other options leave.
    exclude : Matrix or array, optional
        Leave out the positions where this is not zero, such as what a user has already seen.
        ``mask=~M`` does the same for a sparse bool M.

    Returns
    -------
    Matrix or dask.array.Array
        Sparse if both operands are, or if it is pruned. A vector gives a dask array.

    Examples
    --------
    >>> A = sp.csr_array([[1, 0, 2], [0, 3, 1], [4, 0, 0]])
    >>> matmul(A, A.T, top_k=1).compute().toarray()
    array([[ 5,  0,  0],
           [ 0, 10,  0],
           [ 0,  0, 16]])
    """
    if method not in ("auto", "blocks", "rows"):
        raise InputError(f'method must be "auto", "blocks" or "rows", not {method!r}')
    if threshold is not None and (not isinstance(threshold, Real) or np.isnan(threshold)):
        raise InputError(f"threshold must be a real number, not {threshold!r}")
    axes = labels_along(A, 0), labels_along(B, 1)
    masks = (aligned_to(axes, x, "the product and the mask") for x in (mask, exclude))
    mask, excluding = _one_mask(*in_one_order(masks))
    top_k = None if top_k is None else whole_number(top_k, "top_k")
    pruning = Pruning(top_k, threshold, excluding)
    if pruning or mask is not None:
        A, B = _matrices((A, B), "matmul", [])
    if pruning and np.result_type(A.dtype, B.dtype).kind == "c":
        raise InputError("top_k and threshold need real values: complex ones have no order")
    return multiply(
        A, B, method=method, pruning=pruning, mask=None if mask is None else mask.blocks
    )


def _one_mask(mask: Any, exclude: Any) -> tuple[Matrix | None, bool]:
    """A mask for both, and whether it names the positions to leave out."""
    mask, exclude = (x if x is None else _matrices([x], "matmul")[0] for x in (mask, exclude))
    barred = None if exclude is None else (exclude != 0).to_sparse()
    if mask is not None and mask.complement is not None:
        more = mask.complement != 0
        return more if barred is None else barred + more, True
    if mask is None or barred is None:
        return (mask, False) if barred is None else (barred, True)
    stored = Matrix(elementwise.apply(elementwise.true, mask.to_sparse().blocks))
    return stored > barred, False


def vstack(matrices: Iterable[Any]) -> Matrix:
    """Matrices of one width, one below the other. The result is sparse if any of them is.

    Examples
    --------
    >>> vstack([np.ones((2, 3)), np.zeros((1, 3))]).shape
    (3, 3)
    """
    return concatenate(_matrices(matrices, "vstack", [1]), 0)


def hstack(matrices: Iterable[Any]) -> Matrix:
    """Matrices of one height, side by side. The result is sparse if any of them is.

    Examples
    --------
    >>> hstack([np.ones((2, 3)), np.zeros((2, 1))]).shape
    (2, 4)
    """
    return concatenate(_matrices(matrices, "hstack", [0]), 1)


def stack(matrices: Iterable[Any], axis: int = 0) -> da.Array:
    """Matrices of one shape as a 3-way dask array, along a new ``axis``.

    Its chunks are ``sparse.COO`` if all the matrices are sparse, and dense otherwise.

    Examples
    --------
    >>> stack([np.ones((4, 3)), np.zeros((4, 3))], axis=2).shape
    (4, 3, 2)
    """
    layers = _matrices(matrices, "stack")
    for layer in layers:
        require_same_shape("stack", layers[0].shape, layer.shape)
    if not all(layer.is_sparse for layer in layers):
        layers = [layer.to_dense() for layer in layers]
    dtype, chunks = np.result_type(*(layer.dtype for layer in layers)), layers[0].chunks
    arrays = [layer.astype(dtype).rechunk(chunks).to_dask() for layer in layers]
    axes = list(common_axes(layers, layers[0].shape))
    axes.insert(axis := parse_axis(axis, 3), UNLABELLED)
    return labelled(da.stack(arrays, axis), *axes)


def unstack(array3d: Any, axis: int = 0) -> list[Matrix]:
    """The matrices of a 3-way array, one for each position along ``axis``.

    Parameters
    ----------
    array3d : array
        NumPy, dask, pydata sparse, SciPy COO, Zarr or HDF5.
    axis : int

    Examples
    --------
    >>> answers = np.ones((5, 3, 2))  # respondent × attitude × time
    >>> add(*unstack(answers, axis=2)).sum().compute()
    np.float64(30.0)
    """
    array = unwrapped(array3d)
    if is_opened(array):
        array = da.from_array(opened(array), name=False)
    elif not (isinstance(array, da.Array) or is_pydata(array) or sp.issparse(array)):
        array = np.asanyarray(array)
    if array.ndim != 3:
        raise ShapeError(f"unstack takes an array of 3 dimensions, not one of shape {array.shape}")
    if isinstance(array, da.Array):
        require_known_chunks(array)
    elif sp.issparse(array):
        import sparse

        array = sparse.COO(np.stack(array.coords), array.data, array.shape)
    before = (slice(None),) * parse_axis(axis, 3)
    rows, columns = (labels_along(array3d, k) for k in range(3) if k != len(before))
    layers = (asmatrix(array[(*before, at)]) for at in range(array.shape[len(before)]))
    return [Matrix(layer.blocks, (rows, columns)) for layer in layers]


def _matrices(objects: Iterable[Any], name: str, shared: Sequence[int] = (0, 1)) -> list[Matrix]:
    """They have their ``shared`` axes in common."""
    if isinstance(objects, Matrix) or not np.iterable(objects):
        raise InputError(f"{name} takes a list of matrices, not one {type(objects).__name__}")
    matrices = []
    for obj in in_one_order(objects, shared):
        matrix, is_vector = as_operand(obj, 0)
        require_matrix(matrix.shape[is_vector:])
        matrices.append(matrix)
    if not matrices:
        raise InputError(f"{name} needs at least one matrix")
    return matrices
