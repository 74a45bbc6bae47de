"""The ``Matrix`` class, and how its operators take their operands."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import dask
import dask.array as da
import numpy as np
import scipy.sparse as sp

from ..algebra import describe
from ..algebra.arguments import is_scalar, parse_index, typed_weights, whole_number
from ..algebra.entrywise import elementwise, operators
from ..algebra.entrywise.alignment import stretch
from ..algebra.layout import convert
from ..algebra.layout.gather import check_fits, gather
from ..algebra.layout.rechunk import keepable, rechunk, row_blocks
from ..algebra.layout.transpose import transpose
from ..algebra.products.batched import batched_product
from ..algebra.products.product import product
from ..algebra.statistics import reductions
from ..algebra.structure import generate, structured
from ..algebra.structure.indexing import both_axes, index
from ..blocks import from_arrays, progress
from ..blocks.counts import Counts
from ..blocks.grid import Blocks
from ..blocks.machine import process_count
from ..blocks.sizes import parse_chunks
from ..blocks.zarr_array import anchored
from ..errors import InputError, ShapeError, UnsupportedTypeError
from ..io.stored import StoredMatrix, no_labels
from ..kernels.sparse.blocks import is_pydata
from ..kernels.sparse.csr import value_dtype
from . import inputs, labels, matching
from .collection import Collection
from .labelled import Relabelling
from .labels import NO_AXES, UNLABELLED, Axes, AxisLabels
from .not_an_array import NotAnArray, refuse
from .reductions import Reductions
from .remembered import labelled


def _operator(ufunc: np.ufunc, reflected: bool = False) -> Callable[[Any, Any], Any]:
    def method(self: "Matrix", other: Any) -> Any:
        return _binary(ufunc, other, self) if reflected else _binary(ufunc, self, other)

    return method


def _method(ufunc: np.ufunc) -> Callable[[Any, Any], Any]:
    def method(self: "Matrix", other: Any) -> Any:
        if not (is_scalar(other) or _is_array(other)):
            raise UnsupportedTypeError(f"expected a number or an array, not {other!r:.60}")
        return _binary(ufunc, self, other)

    method.__doc__ = f"``np.{ufunc.__name__}(A, other)``, under SciPy's name."
    return method


class Matrix(Reductions, Relabelling, Collection):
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
    #: For ``~M`` of a sparse M: that M, which a product can take as a mask at little cost.
    complement: "Matrix | None" = None
    #: If it is a weighted sum: the terms, so that adding one more still takes a single pass.
    _terms: operators.Terms | None = None

    def __init__(self, blocks: Blocks, axes: Axes = NO_AXES) -> None:
        self.blocks, self.axes = blocks, axes
        self.shape, self.dtype, self.is_sparse = blocks.shape, blocks.dtype, blocks.sparse

    def __reduce__(self) -> tuple[Any, ...]:
        if self.blocks.whole is not None:
            return _unpickled, (self.blocks.whole, self.chunks, self.axes)
        return Matrix, (self.blocks, self.axes)

    def _like(self, blocks: Blocks) -> "Matrix":
        """Other values with the same labels."""
        return Matrix(blocks, self.axes)

    def _with(self, blocks: Blocks, axes: Axes) -> "Matrix":
        return Matrix(blocks, axes)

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

    def toarray(self) -> np.ndarray:
        """The matrix computed as an ``ndarray``."""
        return self.to_dense().compute()

    def tocsr(self) -> sp.csr_array:
        """The matrix computed as a ``csr_array``."""
        return self.to_sparse().compute()

    def to_dask(self, format: str | None = None) -> da.Array:
        """A dask array with ndarray chunks, or ``sparse.COO`` chunks if sparse.

        With ``format="csr"`` the chunks are ``csr_matrix`` rows, as anndata and scanpy take them.
        """
        if format not in (None, "csr"):
            raise InputError(f'format must be None or "csr", not {format!r}')
        if format is None:
            return convert.to_dask(keepable(self.blocks))
        return convert.to_dask(row_blocks(convert.to_sparse(self.blocks)), csr=True)

    def to_dense(self) -> "Matrix":
        """The same values in dense blocks."""
        return self._like(convert.convert(self.blocks, self.dtype, False))

    def to_sparse(self) -> "Matrix":
        """The same values in sparse blocks."""
        return self._like(convert.to_sparse(self.blocks))

    def astype(self, dtype: Any) -> "Matrix":
        """The values converted as NumPy converts them."""
        return self._like(convert.convert(self.blocks, value_dtype(dtype), self.is_sparse))

    def rechunk(self, chunks: Any) -> "Matrix":
        """The same values in other blocks. No operation requires it."""
        return self._like(rechunk(self.blocks, parse_chunks(chunks, self.shape, self.dtype)))

    def transpose(self) -> "Matrix":
        """The transpose. Nothing moves until a consumer needs it laid out."""
        return Matrix(transpose(self.blocks), (self.axes[1], self.axes[0]))

    T = property(transpose)

    def conj(self) -> "Matrix":
        """The complex conjugate."""
        return _unary(np.conjugate, self)

    @property
    def real(self) -> "Matrix":
        """The real parts."""
        complex_ = self.dtype.kind == "c"
        return self._like(elementwise.apply(elementwise.real, self.blocks)) if complex_ else self

    @property
    def imag(self) -> "Matrix":
        """The imaginary parts."""
        if self.dtype.kind == "c":
            return self._like(elementwise.apply(elementwise.imag, self.blocks))
        return self._like(generate.zeros(self.shape, self.dtype, self.is_sparse))

    @property
    def H(self) -> "Matrix":
        """The conjugate transpose."""
        return self.conj().T

    def clip(self, min: Any = None, max: Any = None) -> "Matrix":
        """The values held between two bounds. For a sparse matrix, 0 must lie between them."""
        if not self.is_sparse and is_scalar(min) and is_scalar(max):  # One pass, and not two.
            bounds = typed_weights([min, max], [self.dtype])
            return self._like(elementwise.apply(np.clip, self.blocks, *bounds))
        above = self if min is None else self.maximum(min)
        return above if max is None else above.minimum(max)

    def round(self, decimals: int = 0) -> "Matrix":
        """The values rounded as NumPy rounds them."""
        decimals = whole_number(decimals, "decimals", -400, 400)
        return self._like(elementwise.apply(elementwise.rounded, self.blocks, decimals))

    __round__ = round

    def nonzero(self) -> tuple[da.Array, da.Array]:
        """The rows and the columns of the values that are not zero, row by row."""
        return structured.nonzero(self.blocks)

    def matvec(self, x: Any) -> np.ndarray:
        """``A @ x``, computed. With it, SciPy's ``aslinearoperator`` and solvers take a Matrix."""
        x = matching.in_order_of(self.axes[1], x, 0, "the matrix's columns and x")
        return (self @ np.asarray(x)).compute()

    def rmatvec(self, x: Any) -> np.ndarray:
        """``A.H @ x``, computed."""
        return self.H.matvec(x)

    rmatmat = rmatvec

    def __getitem__(self, key: Any) -> Any:
        return self._indexed(key, False)

    @property
    def loc(self) -> "_ByLabel":
        """``A.loc[rows, columns]`` indexes as ``A[...]`` does, but takes integers as labels."""
        return _ByLabel(self)

    def _indexed(self, key: Any, integer_labels: bool) -> Any:
        given = [
            matching.in_order_of(own, at, 0, "the matrix and the mask") if _is_mask(at) else at
            for own, at in zip(self.axes, both_axes(key), strict=True)
        ]
        at = labels.by_position(given, self.axes, integer_labels)
        named = any(new is not old for new, old in zip(at, given, strict=True))
        if named and np.ndim(at[0]) == np.ndim(at[1]) == 1:
            at = [np.asarray(at[0])[:, None], np.asarray(at[1])[None, :]]
        chosen = index(self.blocks, at)
        if not isinstance(chosen, tuple):
            # One row or one column has the labels of the other axis. Pairs of positions have none.
            several = [k for k in (0, 1) if isinstance(at[k], slice) or np.ndim(at[k])]
            if len(several) != 1:
                return chosen
            [k] = several
            positions: Any = parse_index(at[k], self.shape[k], ("row", "column")[k])
            return labelled(chosen, self.axes[k].taken(positions))
        blocks, rows, columns = chosen
        return Matrix(blocks, (self.axes[0].taken(rows), self.axes[1].taken(columns)))

    def __invert__(self) -> "Matrix":
        if not self.is_sparse:
            return _unary(np.invert, self)
        if self.dtype != bool:
            raise InputError("~ would fill a sparse matrix of numbers; for a mask, use ~(A != 0)")
        inverse = _unary(np.invert, self.to_dense())
        inverse.complement = self
        return inverse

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
    __and__, __rand__ = _operator(np.bitwise_and), _operator(np.bitwise_and, True)
    __or__, __ror__ = _operator(np.bitwise_or), _operator(np.bitwise_or, True)
    __xor__, __rxor__ = _operator(np.bitwise_xor), _operator(np.bitwise_xor, True)
    __rpow__ = _operator(np.power, True)
    __floordiv__, __mod__ = _operator(np.floor_divide), _operator(np.remainder)
    __eq__, __ne__ = _operator(np.equal), _operator(np.not_equal)
    __lt__, __le__ = _operator(np.less), _operator(np.less_equal)
    __gt__, __ge__ = _operator(np.greater), _operator(np.greater_equal)
    __hash__ = object.__hash__
    multiply, power = _method(np.multiply), _method(np.power)
    maximum, minimum = _method(np.maximum), _method(np.minimum)

    def dot(self, other: Any) -> Any:
        """``np.dot(A, other)``. Unlike ``@``, it takes a scalar, and puts A's rows first."""
        result = _method(np.multiply if is_scalar(other) else np.matmul)(self, other)
        return da.moveaxis(result, -2, 0) if result.ndim > 2 else result

    def __rmul__(self, other: Any) -> Any:
        if isinstance(other, sp.spmatrix | np.matrix):
            raise UnsupportedTypeError(
                f"* is the matrix product for a {type(other).__name__}, but is entry by entry for "
                "a Matrix; use @, or hd.asmatrix on the left operand"
            )
        return _binary(np.multiply, other, self)

    def __bool__(self) -> bool:
        raise InputError("a matrix is neither true nor false; test A.any(), A.all() or A.nnz")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        entrywise = ufunc.nout == 1 and ufunc.nin <= 2 and not ufunc.signature
        if method != "__call__" or options or not (entrywise or ufunc is np.matmul):
            return NotImplemented
        return _unary(ufunc, self) if ufunc.nin == 1 else _binary(ufunc, *inputs)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        from .numpy_functions import call  # That module needs this class first.

        return call(function, arguments, options)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if not self.is_sparse:
            return np.asarray(self.compute(), dtype)
        if dtype is not None:
            refuse()
        # SciPy's operators hand over to ours only if they find an opaque object here.
        return np.array(NotAnArray(), object)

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

    def __dask_postpersist__(self) -> tuple[Any, tuple[Any, ...]]:
        b = self._kept
        # The labels are read now: their file need not outlive the call.
        axes = self.axes[0].read(), self.axes[1].read()
        return _rebuild, (
            axes,
            b.name,
            b.chunks,
            b.dtype,
            b.sparse,
            Counts.exact_if(b.exact, b.nnz),
        )


class _ByLabel:
    def __init__(self, matrix: Matrix) -> None:
        self.matrix = matrix

    def __getitem__(self, key: Any) -> Any:
        return self.matrix._indexed(key, True)


class _Unplanned(Matrix):
    """A sparse product. Planning it may read the operands, so that waits until it is used."""

    def __init__(
        self, shape: tuple[int, int], dtype: np.dtype, axes: Axes, plan: Callable[[], Blocks]
    ) -> None:
        self.shape, self.dtype, self.is_sparse = shape, dtype, True
        self.axes, self._plan = axes, plan

    @cached_property
    def blocks(self) -> Blocks:  # type: ignore[override]
        return self._plan()


def _rebuild(layer: Any, axes: Axes, name: str, *fields: Any, rename: Any = None) -> Matrix:
    name = rename.get(name, name) if rename else name
    return Matrix(from_arrays.from_persisted(layer, name, *fields), axes)


def _unpickled(whole: Any, chunks: Any, axes: Axes) -> Matrix:
    return Matrix(from_arrays.from_block(whole, chunks), axes)


def from_stored(stored: StoredMatrix) -> Matrix:
    """The matrix that a reader found, with its labels."""
    if stored.labels is no_labels:
        return Matrix(stored.blocks)
    rows, columns = (
        AxisLabels(partial(labels.from_file, stored.labels, axis, size)).with_table(
            partial(stored.tables, axis)
        )
        for axis, size in enumerate(stored.blocks.shape)
    )
    return Matrix(stored.blocks, (rows, columns))


def asmatrix(
    obj: Any, chunks: Any = None, *, row_labels: Any = None, column_labels: Any = None
) -> Matrix:
    """View an array as a :class:`Matrix`.

    An array in memory is checked at once and shared, not copied: leave it unchanged while the
    matrix is in use. Lazy arrays are checked by the tasks that read them.

    Parameters
    ----------
    obj : array
        An ndarray or nested list, any SciPy or pydata sparse array, a dask array of any of these,
        a Zarr or HDF5 array, a DataFrame, an xarray DataArray, or an AnnData, backed or not.
    chunks : int or tuple, optional
        Block sizes, in the forms that ``dask.array`` takes. By default, the chunks of a lazy
        array, or else row blocks of about equal bytes.
    row_labels, column_labels : sequence of strings, integers or dates, optional
        By default, those of a DataFrame, a DataArray or an AnnData.

    Examples
    --------
    >>> asmatrix(np.ones((4, 6)), chunks=(2, 3))
    <Matrix 4 × 6, dense float64, bytes: 192 B, blocks: 2 × 2>
    """
    if not isinstance(obj, Matrix):
        obj = Matrix(inputs.blocks_of(obj, chunks), inputs.axes_of(obj))
    elif chunks is not None:
        obj = obj.rechunk(chunks)
    if row_labels is None and column_labels is None:
        return obj
    given = {"row_labels": row_labels, "column_labels": column_labels}
    rows, columns = (
        own if new is None else labels.checked(new, size, name)
        for (name, new), own, size in zip(given.items(), obj.axes, obj.shape, strict=True)
    )
    return Matrix(obj.blocks, (rows, columns))


def _is_mask(index: Any) -> bool:
    return hasattr(index, "dtype") and index.dtype.kind == "b"


def _is_array(obj: Any) -> bool:
    known = isinstance(obj, list | tuple) or sp.issparse(obj) or inputs.is_anndata(obj)
    return known or hasattr(obj, "__array__")


def as_operand(obj: Any, axis: int) -> tuple[Matrix, bool]:
    """An operand as a matrix, and whether it was a vector, which gets a new ``axis``.

    An array in memory is copied, since the result is lazy and the caller may reuse the array.
    """
    if isinstance(obj, Matrix):
        return obj, False
    if isinstance(obj, list | tuple) and not (obj and np.iterable(obj[0])):
        obj = np.asarray(obj)
    if getattr(obj, "ndim", 2) != 1:
        return Matrix(inputs.blocks_of(obj, copy=True), inputs.axes_of(obj)), False
    along = inputs.labels_along(obj, 0)
    obj, axes = inputs.unwrapped(obj), (along, UNLABELLED) if axis else (UNLABELLED, along)
    if sp.issparse(obj) or is_pydata(obj):
        obj = obj.todense()
    if dask.is_dask_collection(obj) or from_arrays.is_sliceable(obj):
        return Matrix(from_arrays.from_dask(da.asarray(anchored(obj)), axis), axes), True
    return Matrix(inputs.blocks_of(np.expand_dims(np.asanyarray(obj), axis), copy=True), axes), True


def common_axes(operands: Sequence[Matrix], shape: tuple[int, int]) -> Axes:
    """The labels of an entry-by-entry result. An operand that is repeated gives none."""
    rows, columns = (
        labels.first_known(x.axes[axis] for x in operands if x.shape[axis] == shape[axis])
        for axis in (0, 1)
    )
    return rows, columns


def multiply(left: Any, right: Any, **options: Any) -> Any:
    """``left @ right`` with the options of ``products.product``. A vector gives a dask vector."""
    left, right = matching.as_factors(left, right)
    if getattr(right, "ndim", 2) > 2:
        w, is_vector = as_operand(left, 0)
        lines = _multiply_lines(w.blocks, right, -2)
        return lines[..., 0, :] if is_vector else lines
    if getattr(left, "ndim", 2) > 2:
        w, is_vector = as_operand(right, 1)
        lines = _multiply_lines(transpose(w.blocks), left, -1)
        return lines[..., 0] if is_vector else lines
    (a, row), (b, column) = as_operand(left, 0), as_operand(right, 1)
    if a.shape[1] != b.shape[0]:
        raise ShapeError(
            f"cannot multiply shapes {a.shape[row:]} and {b.shape[: 2 - column]}: "
            f"the inner sizes {a.shape[1]} and {b.shape[0]} differ"
        )
    shape, axes, mask = (a.shape[0], b.shape[1]), (a.axes[0], b.axes[1]), options.get("mask")
    if mask is not None and mask.shape != shape:
        raise ShapeError(f"the mask has shape {mask.shape}, but the product has {shape}")
    if a.is_sparse and b.is_sparse:
        dtype = np.result_type(a.dtype, b.dtype)
        return _Unplanned(shape, dtype, axes, partial(product, a.blocks, b.blocks, **options))
    result = product(a.blocks, b.blocks, **options)
    if row or column:
        vector = convert.to_vector("multiply-vector", result)
        return vector[0] if row and column else labelled(vector, axes[row])
    return Matrix(result, axes)


def _multiply_lines(w: Blocks, array: Any, axis: int) -> da.Array:
    if array.shape[axis] != w.shape[1]:
        raise ShapeError(
            f"cannot multiply an array of shape {array.shape} along its axis {axis}: the inner "
            f"sizes {array.shape[axis]} and {w.shape[1]} differ"
        )
    array = inputs.unwrapped(array)
    array = array if isinstance(array, da.Array) else da.from_array(array, name=False)
    return batched_product(w, array, axis)


def _unary(ufunc: np.ufunc, matrix: Matrix) -> Matrix:
    return matrix._like(operators.unary(ufunc, matrix.blocks))


def _binary(ufunc: np.ufunc, left: Any, right: Any) -> Any:
    """A product or an entry-by-entry operation, where at least one operand is a Matrix."""
    reflected = not isinstance(left, Matrix)
    matrix, given = (right, left) if reflected else (left, right)
    if is_scalar(given) and ufunc is not np.matmul:
        result = matrix._like(operators.with_scalar(ufunc, matrix.blocks, given, reflected))
        if ufunc is np.multiply and result.dtype == matrix.dtype and result.dtype.kind != "c":
            result._terms = operators.Terms((matrix.blocks,), (result.dtype.type(given),))
        return result
    if not _is_array(given):
        return NotImplemented
    if ufunc is np.matmul:
        return multiply(left, right)
    strict = isinstance(given, Matrix)  # Only an array is repeated along an axis.
    _, given = matching.in_one_order([matrix, given])
    lazy_scalar = isinstance(given, da.Array) and given.ndim == 0
    other, is_vector = as_operand(given[None] if lazy_scalar else given, 0)
    if strict or other.is_sparse:
        shapes = (other.shape, matrix.shape) if reflected else (matrix.shape, other.shape)
        operators.require_same_shape(ufunc.__name__, *shapes)
    else:
        operators.require_repeatable(ufunc.__name__, other.shape[is_vector:], matrix.shape)
    a, b = (other, matrix) if reflected else (matrix, other)
    axes = common_axes([a, b], matrix.shape)
    if ufunc not in (np.add, np.subtract):
        return Matrix(operators.binary(ufunc, a.blocks, b.blocks, matrix.shape), axes)
    first, second = (stretch(x.blocks, matrix.shape) for x in (a, b))
    terms = operators.plus(first, second, 1 if ufunc is np.add else -1, (a._terms, b._terms))
    result = Matrix(elementwise.add(terms.operands, np.array(terms.weights)), axes)
    result._terms = terms
    return result
