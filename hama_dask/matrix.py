"""The matrix that users hold."""

import sys
from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import dask.array as da
import dask.core
import dask.threaded
import numpy as np
import scipy.sparse as sp
from dask.base import DaskMethodsMixin
from dask.highlevelgraph import HighLevelGraph

from .algebra import convert, describe, elementwise, generate, operators, reductions, select
from .algebra.arguments import is_scalar, parse_axis, whole_number
from .algebra.gather import check_fits, gather, join_afresh
from .algebra.indexing import index
from .algebra.product import product
from .algebra.rechunk import keepable, rechunk
from .algebra.transpose import transpose
from .blocks import progress, sources
from .blocks.grid import Blocks
from .blocks.machine import process_count
from .blocks.running import needed
from .blocks.sizes import parse_chunks
from .errors import InputError, ShapeError, UnsupportedTypeError
from .kernels.blocks import is_pydata
from .kernels.csr import value_dtype


def _operator(ufunc: np.ufunc, reflected: bool = False) -> Callable[[Any, Any], Any]:
    def method(self: "Matrix", other: Any) -> Any:
        return _binary(ufunc, other, self) if reflected else _binary(ufunc, self, other)

    return method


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
    __pandas_priority__ = 5000  # Or a DataFrame would combine each column with the whole matrix.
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
        return convert.to_dask(self._kept)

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
        return _unary(np.conjugate, self)

    @property
    def real(self) -> "Matrix":
        """The real parts."""
        complex_ = self.dtype.kind == "c"
        return Matrix(elementwise.apply(elementwise.real, self.blocks)) if complex_ else self

    @property
    def imag(self) -> "Matrix":
        """The imaginary parts."""
        if self.dtype.kind == "c":
            return Matrix(elementwise.apply(elementwise.imag, self.blocks))
        return Matrix(generate.zeros(self.shape, self.dtype, self.is_sparse))

    @property
    def H(self) -> "Matrix":
        """The conjugate transpose."""
        return self.conj().T

    def sum(self, axis: int | None = None, *, keepdims: bool = False) -> da.Array:
        """The sum of all entries, of each column (``axis=0``) or of each row (``axis=1``)."""
        return self._reduced(reductions.total, axis, keepdims, False)

    def mean(self, axis: int | None = None, *, keepdims: bool = False) -> da.Array:
        """As :meth:`sum`, divided by the count. Missing entries count as zeros."""
        return self._reduced(reductions.total, axis, keepdims, True)

    def max(self, axis: int | None = None, *, keepdims: bool = False) -> da.Array:
        """The largest entry, of all or along an axis. Missing entries count as zeros."""
        return self._reduced(reductions.extreme, axis, keepdims, "max")

    def min(self, axis: int | None = None, *, keepdims: bool = False) -> da.Array:
        """As :meth:`max`, for the least."""
        return self._reduced(reductions.extreme, axis, keepdims, "min")

    def _reduced(self, reduce: Callable, axis: int | None, keepdims: bool, how: Any) -> da.Array:
        axis = None if axis is None else parse_axis(axis)
        result = reduce(self.blocks, axis, how)
        return da.expand_dims(result, (0, 1) if axis is None else axis) if keepdims else result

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
        return _unary(np.absolute, self)

    def __neg__(self) -> "Matrix":
        return _unary(np.negative, self)

    def __pos__(self) -> "Matrix":
        return self

    __add__, __radd__ = _operator(np.add), _operator(np.add, True)
    __sub__, __rsub__ = _operator(np.subtract), _operator(np.subtract, True)
    __truediv__, __rtruediv__ = _operator(np.divide), _operator(np.divide, True)
    __matmul__, __rmatmul__ = _operator(np.matmul), _operator(np.matmul, True)
    __mul__, __pow__ = _operator(np.multiply), _operator(np.power)
    __eq__, __ne__ = _operator(np.equal), _operator(np.not_equal)
    __lt__, __le__ = _operator(np.less), _operator(np.less_equal)
    __gt__, __ge__ = _operator(np.greater), _operator(np.greater_equal)
    __hash__ = object.__hash__

    def __rmul__(self, other: Any) -> Any:
        if isinstance(other, sp.spmatrix | np.matrix):
            raise UnsupportedTypeError(
                f"* is the matrix product for a {type(other).__name__}, but is entry by entry for "
                "a Matrix; use @, or hd.asmatrix on the left operand"
            )
        return _binary(np.multiply, other, self)

    def __bool__(self) -> bool:
        raise InputError("a matrix is neither true nor false; test A.max(), A.min() or A.nnz")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        entrywise = ufunc.nout == 1 and ufunc.nin <= 2 and not ufunc.signature
        if method != "__call__" or options or not (entrywise or ufunc is np.matmul):
            return NotImplemented
        return _unary(ufunc, self) if ufunc.nin == 1 else _binary(ufunc, *inputs)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if not self.is_sparse:
            return np.asarray(self.compute(), dtype)
        # SciPy's operators hand over to ours only if they are given an opaque object here.
        caller = sys._getframe(1)
        in_scipy = caller.f_globals.get("__name__", "").startswith("scipy.sparse._")
        if not in_scipy or caller.f_code.co_name == "__init__":
            raise UnsupportedTypeError(
                "a sparse Matrix is not a NumPy array; use @ and its methods, .compute() for a "
                "SciPy array, or .to_dense()"
            )
        boxed = np.empty((), object)
        boxed[()] = self
        return boxed

    if not TYPE_CHECKING:  # A checker would take any name for an attribute.

        def __getattr__(self, name: str) -> Any:
            raise AttributeError(describe.missing(name))

    def _description(self) -> tuple[str, dict[str, str]]:
        kind = "sparse" if self.is_sparse else "dense"
        title = f"Matrix {self.shape[0]:,} × {self.shape[1]:,}, {kind} {self.dtype}"
        return title, describe.facts(self.blocks) if "blocks" in vars(self) else {}

    def __repr__(self) -> str:
        return describe.as_text(*self._description())

    def _repr_html_(self) -> str:
        return describe.as_html(*self._description())

    @cached_property
    def _kept(self) -> Blocks:
        """The blocks that Dask computes or persists."""
        return keepable(self.blocks)

    def __dask_graph__(self) -> Any:
        return self._kept.graph

    def __dask_layers__(self) -> tuple[str]:
        return (self._kept.name,)

    def __dask_keys__(self) -> list[list[Any]]:
        return self._kept.keys()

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
        b = self._kept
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
    return isinstance(obj, list | tuple) or sp.issparse(obj) or hasattr(obj, "__array__")


def as_operand(obj: Any, axis: int) -> tuple[Matrix, bool]:
    """An operand as a matrix, and whether it was a vector, which gets a new ``axis``."""
    if isinstance(obj, list | tuple) and not (obj and np.iterable(obj[0])):
        obj = np.asarray(obj)
    if getattr(obj, "ndim", 2) != 1:
        return asmatrix(obj), False
    if sp.issparse(obj) or is_pydata(obj):
        obj = obj.todense()
    lazy = dask.is_dask_collection(obj) or sources.is_sliceable(obj)
    vector = da.asarray(obj) if lazy else np.asanyarray(obj)
    return asmatrix(vector[:, None] if axis == 1 else vector[None, :]), True


def multiply(left: Any, right: Any, **options: Any) -> Any:
    """``left @ right`` with the options of ``algebra.product``. A vector gives a dask vector."""
    (a, row), (b, column) = as_operand(left, 0), as_operand(right, 1)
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
        vector = convert.to_vector("multiply-vector", result)
        return vector[0] if row and column else vector
    return Matrix(result)


def _unary(ufunc: np.ufunc, matrix: Matrix) -> Matrix:
    return Matrix(operators.unary(ufunc, matrix.blocks))


def _binary(ufunc: np.ufunc, left: Any, right: Any) -> Any:
    """A product or an entry-by-entry operation, where at least one operand is a Matrix."""
    reflected = not isinstance(left, Matrix)
    matrix, given = (right, left) if reflected else (left, right)
    if is_scalar(given) and ufunc is not np.matmul:
        result = Matrix(operators.with_scalar(ufunc, matrix.blocks, given, reflected))
        if ufunc is np.multiply and result.dtype == matrix.dtype and result.dtype.kind != "c":
            result._terms = operators.Terms((matrix.blocks,), (given,))
        return result
    if not _is_array(given):
        return NotImplemented
    if ufunc is np.matmul:
        return multiply(left, right)
    lazy_scalar = isinstance(given, da.Array) and given.ndim == 0
    other, is_vector = as_operand(given[None] if lazy_scalar else given, 0)
    if other is given or other.is_sparse:
        shapes = (other.shape, matrix.shape) if reflected else (matrix.shape, other.shape)
        operators.require_same_shape(ufunc.__name__, *shapes)
    else:
        operators.require_repeatable(ufunc.__name__, other.shape[is_vector:], matrix.shape)
    a, b = (other, matrix) if reflected else (matrix, other)
    if ufunc not in (np.add, np.subtract):
        return Matrix(operators.binary(ufunc, a.blocks, b.blocks, matrix.shape))
    first, second = (elementwise.stretch(x.blocks, matrix.shape) for x in (a, b))
    terms = operators.plus(first, second, 1 if ufunc is np.add else -1, (a._terms, b._terms))
    result = Matrix(elementwise.add(terms.operands, np.array(terms.weights)))
    result._terms = terms
    return result
