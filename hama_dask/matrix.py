"""The matrix that users hold."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import dask.array as da
import dask.core
import dask.threaded
import numpy as np
import scipy.sparse as sp
from dask.base import DaskMethodsMixin
from dask.highlevelgraph import HighLevelGraph

from .algebra import convert, describe, elementwise, operators, reductions, select
from .algebra.arguments import is_scalar, parse_axis, whole_number
from .algebra.gather import check_fits, gather, join_afresh
from .algebra.indexing import index
from .algebra.product import product
from .algebra.rechunk import rechunk
from .algebra.transpose import transpose
from .blocks import progress, sources
from .blocks.grid import Blocks
from .blocks.machine import process_count
from .blocks.running import needed
from .blocks.sizes import parse_chunks
from .errors import InputError, ShapeError, UnsupportedTypeError
from .kernels.blocks import is_pydata
from .kernels.csr import value_dtype


class Matrix(DaskMethodsMixin):
    """An immutable, lazy matrix, dense or sparse, and a Dask collection.

    Make one with :func:`asmatrix`, :func:`read` or a creation function. Operations give a
    ``Matrix``; vectors and scalars come back as dask arrays.

    Examples
    --------
    >>> A = asmatrix([[1, -2], [-3, 4]])
    >>> (A @ A.T + 2 * A).compute()
    array([[  7, -15],
           [-17,  33]])
    >>> A.sum(axis=0).compute()
    array([-2,  2])
    """

    ndim = 2
    __array_ufunc__ = None  # NumPy and Dask then leave `x @ A` and `x * A` to us.
    __dask_scheduler__ = staticmethod(dask.threaded.get)
    _terms: operators.Terms | None = None

    def __init__(self, blocks: Blocks) -> None:
        self.blocks = blocks
        self.shape, self.dtype, self.is_sparse = blocks.shape, blocks.dtype, blocks.sparse

    def __reduce__(self) -> tuple[Any, ...]:
        if self.blocks.whole is not None:
            return asmatrix, (self.blocks.whole, self.chunks)
        return Matrix, (self.blocks,)

    @property
    def chunks(self) -> tuple[tuple[int, ...], ...]:
        """The heights of the block rows, and the widths of the block columns."""
        return self.blocks.chunks

    @property
    def nnz(self) -> int:
        """How many values are stored, zeros included. It may have to compute the matrix."""
        if self.blocks.exact or not self.is_sparse:
            return self.blocks.entries
        return int(reductions.count_entries(self.blocks).compute())

    def compute(self, *, scheduler: Any = None, **options: Any) -> Any:
        """The matrix as a new ``ndarray`` or ``csr_array``. Options are as for ``dask.compute``."""
        for unused in "optimize_graph", "traverse":
            options.pop(unused, None)
        return gather(self.blocks, scheduler, **options)

    def persist(self, **options: Any) -> "Matrix":
        """The same matrix with its blocks computed and kept, on the workers if there are any."""
        if self.blocks.at_hand and not options:
            return self
        check_fits(self.blocks, process_count())
        with progress.tasks("Computing") as hooks:
            return super().persist(**(hooks | options))

    def to_dask(self) -> da.Array:
        """A dask array with ndarray chunks, or ``sparse.COO`` chunks if sparse."""
        return convert.to_dask(self.blocks)

    def to_dense(self) -> "Matrix":
        """The same values in dense blocks."""
        return Matrix(convert.convert(self.blocks, self.dtype, False))

    def to_sparse(self) -> "Matrix":
        """The same values in sparse blocks."""
        return Matrix(convert.to_sparse(self.blocks))

    def astype(self, dtype: Any) -> "Matrix":
        """The values converted as NumPy converts them."""
        return Matrix(convert.convert(self.blocks, value_dtype(dtype), self.is_sparse))

    def rechunk(self, chunks: Any) -> "Matrix":
        """The same values in other blocks. No operation requires it."""
        return Matrix(rechunk(self.blocks, parse_chunks(chunks, self.shape, self.dtype)))

    def transpose(self) -> "Matrix":
        """The transpose. Nothing moves until a consumer needs it laid out."""
        return Matrix(transpose(self.blocks))

    T = property(transpose)

    def conj(self) -> "Matrix":
        """The complex conjugate."""
        return (
            Matrix(elementwise.apply(np.conjugate, self.blocks)) if self.dtype.kind == "c" else self
        )

    @property
    def H(self) -> "Matrix":
        """The conjugate transpose."""
        return self.conj().T

    def sum(self, axis: int | None = None) -> da.Array:
        """The sum of all entries, of each column (``axis=0``) or of each row (``axis=1``)."""
        return reductions.total(self.blocks, None if axis is None else parse_axis(axis), False)

    def mean(self, axis: int | None = None) -> da.Array:
        """As :meth:`sum`, divided by the count. Missing entries count as zeros."""
        return reductions.total(self.blocks, None if axis is None else parse_axis(axis), True)

    def diagonal(self, k: int = 0) -> da.Array:
        """The entries (i, i + k)."""
        return select.diagonal(self.blocks, whole_number(k, "k", -(2**62)))

    def trace(self, offset: int = 0) -> da.Array:
        """The sum of the entries (i, i + offset)."""
        return self.diagonal(offset).sum()

    def max_abs_row_sum(self) -> da.Array:
        """The infinity norm."""
        return reductions.norm(self.blocks, np.inf)

    def max_abs_column_sum(self) -> da.Array:
        """The 1-norm."""
        return reductions.norm(self.blocks, 1)

    def __getitem__(self, key: Any) -> Any:
        chosen = index(self.blocks, key)
        return Matrix(chosen) if isinstance(chosen, Blocks) else chosen

    def __abs__(self) -> "Matrix":
        return Matrix(elementwise.apply(np.absolute, self.blocks))

    def __neg__(self) -> "Matrix":
        if self.dtype == bool:
            raise UnsupportedTypeError("a bool matrix cannot be negated; convert it with astype")
        return Matrix(elementwise.apply(np.negative, self.blocks))

    def __pos__(self) -> "Matrix":
        return self

    def __add__(self, other: Any) -> "Matrix":
        return _arithmetic(np.add, self, other)

    def __radd__(self, other: Any) -> "Matrix":
        return _arithmetic(np.add, other, self)

    def __sub__(self, other: Any) -> "Matrix":
        return _arithmetic(np.subtract, self, other)

    def __rsub__(self, other: Any) -> "Matrix":
        return _arithmetic(np.subtract, other, self)

    def __mul__(self, other: Any) -> "Matrix":
        return _arithmetic(np.multiply, self, other)

    def __rmul__(self, other: Any) -> "Matrix":
        return _arithmetic(np.multiply, other, self)

    def __truediv__(self, other: Any) -> "Matrix":
        return _arithmetic(np.divide, self, other)

    def __rtruediv__(self, other: Any) -> "Matrix":
        return _arithmetic(np.divide, other, self)

    def __pow__(self, power: Any) -> "Matrix":
        return _arithmetic(np.power, self, power) if is_scalar(power) else NotImplemented

    def __matmul__(self, other: Any) -> Any:
        return multiply(self, other) if _is_array(other) else NotImplemented

    def __rmatmul__(self, other: Any) -> Any:
        return multiply(other, self) if _is_array(other) else NotImplemented

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if not self.is_sparse:
            return np.asarray(self.compute(), dtype)
        # As for SciPy's sparse arrays, and so that their operators hand over to ours.
        boxed = np.empty((), object)
        boxed[()] = self
        return boxed

    def _description(self) -> tuple[str, dict[str, str]]:
        kind = "sparse" if self.is_sparse else "dense"
        title = f"Matrix {self.shape[0]:,} × {self.shape[1]:,}, {kind} {self.dtype}"
        return title, describe.facts(self.blocks) if "blocks" in vars(self) else {}

    def __repr__(self) -> str:
        return describe.as_text(*self._description())

    def _repr_html_(self) -> str:
        return describe.as_html(*self._description())

    def __dask_graph__(self) -> Any:
        return self.blocks.graph

    def __dask_layers__(self) -> tuple[str]:
        return (self.blocks.name,)

    def __dask_keys__(self) -> list[list[Any]]:
        rows, columns = self.blocks.grid
        return [[self.blocks.key(i, j) for j in range(columns)] for i in range(rows)]

    @staticmethod
    def __dask_optimize__(graph: Any, keys: Any, **options: Any) -> Any:
        if not isinstance(graph, HighLevelGraph) or any(
            x.annotations for x in graph.layers.values()
        ):
            return graph
        return needed(graph, dask.core.flatten(keys))

    def __dask_tokenize__(self) -> str:
        return self.blocks.name

    def __dask_postcompute__(self) -> tuple[Any, tuple[Any, ...]]:
        if self.blocks.forecast:  # Dask asks for this before `persist` too.
            check_fits(self.blocks, process_count())
        return join_afresh, ()

    def __dask_postpersist__(self) -> tuple[Any, tuple[Any, ...]]:
        b = self.blocks
        return _rebuild, (b.name, b.chunks, b.dtype, b.sparse, b.nnz, b.exact)


class _Unplanned(Matrix):
    """A sparse product. Planning it may read the operands, so that waits until it is used."""

    def __init__(self, shape: tuple[int, int], dtype: np.dtype, plan: Callable[[], Blocks]) -> None:
        self.shape, self.dtype, self.is_sparse, self._plan = shape, dtype, True, plan

    @cached_property
    def blocks(self) -> Blocks:  # type: ignore[override]
        return self._plan()


def _rebuild(layer: Any, name: str, *fields: Any, rename: Any = None) -> Matrix:
    return Matrix(
        sources.from_persisted(layer, rename.get(name, name) if rename else name, *fields)
    )


def asmatrix(obj: Any, chunks: Any = None) -> Matrix:
    """View an array as a :class:`Matrix`.

    An array in memory is checked at once and shared, not copied: leave it unchanged while the
    matrix is in use. Lazy arrays are checked by the tasks that read them.

    Parameters
    ----------
    obj : array
        An ndarray or nested list, any SciPy or pydata sparse array, a dask array of any of these,
        or a Zarr or HDF5 array.
    chunks : int or tuple, optional
        Block sizes, in the forms that ``dask.array`` takes. By default, the chunks of a lazy
        array, or else row blocks of about equal bytes.

    Examples
    --------
    >>> asmatrix(np.ones((4, 6)), chunks=(2, 3))
    <Matrix 4 × 6, dense float64, bytes: 192 B, blocks: 2 × 2>
    """
    if sources.is_sliceable(obj):
        return Matrix(sources.from_sliceable(obj, chunks))
    if isinstance(obj, da.Array):
        obj = Matrix(sources.from_dask(obj))
    if not isinstance(obj, Matrix):
        return Matrix(sources.from_memory(obj, chunks))
    return obj if chunks is None else obj.rechunk(chunks)


def _is_array(obj: Any) -> bool:
    arrays = Matrix | np.ndarray | da.Array | list | tuple
    return (
        isinstance(obj, arrays) or sp.issparse(obj) or is_pydata(obj) or sources.is_sliceable(obj)
    )


def _operand(obj: Any, axis: int) -> tuple[Matrix, bool]:
    """An operand as a matrix, and whether it was a vector, which gets a new ``axis``."""
    if isinstance(obj, list | tuple) and not (obj and np.iterable(obj[0])):
        obj = np.asarray(obj)
    if getattr(obj, "ndim", 2) != 1:
        return asmatrix(obj), False
    if sp.issparse(obj) or is_pydata(obj):
        obj = obj.todense()
    vector = obj if isinstance(obj, np.ndarray) else da.asarray(obj)
    return asmatrix(vector[:, None] if axis == 1 else vector[None, :]), True


def multiply(left: Any, right: Any, **options: Any) -> Any:
    """``left @ right`` with the options of ``algebra.product``. A vector gives a dask vector."""
    (a, row), (b, column) = _operand(left, 0), _operand(right, 1)
    if a.shape[1] != b.shape[0]:
        raise ShapeError(
            f"cannot multiply shapes {a.shape[row:]} and {b.shape[: 2 - column]}: "
            f"the inner sizes {a.shape[1]} and {b.shape[0]} differ"
        )
    shape, mask = (a.shape[0], b.shape[1]), options.get("mask")
    if mask is not None and mask.shape != shape:
        raise ShapeError(f"the mask has shape {mask.shape}, but the product has {shape}")
    if a.is_sparse and b.is_sparse:
        dtype = np.result_type(a.dtype, b.dtype)
        return _Unplanned(shape, dtype, partial(product, a.blocks, b.blocks, **options))
    result = product(a.blocks, b.blocks, **options)
    if row or column:
        return convert.to_vector(result)[0 if row and column else ...]
    return Matrix(result)


def _arithmetic(ufunc: np.ufunc, left: Any, right: Any) -> Any:
    """An entry-by-entry operation, where at least one operand is a Matrix."""
    reflected = not isinstance(left, Matrix)
    matrix, other = (right, left) if reflected else (left, right)
    if is_scalar(other):
        result = Matrix(operators.with_scalar(ufunc, matrix.blocks, other, reflected))
        if ufunc is np.multiply and result.dtype == matrix.dtype and result.dtype.kind != "c":
            result._terms = operators.Terms((matrix.blocks,), (other,))
        return result
    if not _is_array(other):
        return NotImplemented
    given, lazy_scalar = other, isinstance(other, da.Array) and other.ndim == 0
    other = _operand(other[None] if lazy_scalar else other, 0)[0]
    # An array that is one row or column is repeated, as in `A - A.mean(axis=0)`.
    line = other is not given and not other.is_sparse
    if not (
        line and all(n in (1, size) for n, size in zip(other.shape, matrix.shape, strict=True))
    ):
        shapes = (other.shape, matrix.shape) if reflected else (matrix.shape, other.shape)
        operators.require_same_shape(ufunc.__name__, *shapes)
    a, b = (other, matrix) if reflected else (matrix, other)
    if ufunc is np.divide and b.is_sparse:
        raise InputError("dividing by a sparse matrix divides by zero; call to_dense() on it first")
    if ufunc in (np.multiply, np.divide):
        return Matrix(elementwise.combine(ufunc, a.blocks, b.blocks, matrix.shape))
    first, second = (elementwise.stretch(x.blocks, matrix.shape) for x in (a, b))
    terms = operators.plus(first, second, 1 if ufunc is np.add else -1, (a._terms, b._terms))
    result = Matrix(elementwise.add(terms.parts, np.array(terms.weights)))
    result._terms = terms
    return result
