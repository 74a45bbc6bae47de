"""The ``Matrix`` class: its conversions, and the ways to make one. Its bases add the rest."""

from functools import partial
from typing import TYPE_CHECKING, Any

import dask.array as da
import numpy as np
import scipy.sparse as sp

from ..algebra import describe
from ..algebra.arguments import is_scalar, typed_weights, whole_number
from ..algebra.entrywise import elementwise
from ..algebra.layout import convert
from ..algebra.layout.gather import check_fits, gather
from ..algebra.layout.rechunk import keepable, rechunk, row_blocks
from ..algebra.statistics import reductions
from ..algebra.structure import generate, structured
from ..blocks import from_arrays, progress
from ..blocks.counts import Counts
from ..blocks.machine import process_count
from ..blocks.sizes import parse_chunks
from ..errors import InputError
from ..io.stored import StoredMatrix, no_labels
from ..kernels.sparse.csr import value_dtype
from . import inputs, labels, matching, numpy_protocol
from .base import LabelledBlocks
from .collection import Collection
from .indexing import Indexing
from .labels import Axes, AxisLabels
from .not_an_array import NotAnArray, refuse
from .operators import Operators
from .products import product_as
from .reductions import Reductions


class Matrix(Operators, Indexing, Reductions, Collection):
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

    __pandas_priority__ = 5000  # Or a DataFrame would combine each column with the whole matrix.

    def __reduce__(self) -> tuple[Any, ...]:
        if self.blocks.whole is not None:
            return _unpickled, (self.blocks.whole, self.chunks, self.axes)
        return Matrix, (self.blocks, self.axes)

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

    def conj(self) -> "Matrix":
        """The complex conjugate."""
        return self._unary(np.conjugate)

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
        decimals = whole_number(decimals, "decimals", -400, 400)  # Beyond any double's exponent.
        return self._like(elementwise.apply(elementwise.rounded, self.blocks, decimals))

    __round__ = round

    def nonzero(self) -> tuple[da.Array, da.Array]:
        """The rows and the columns of the values that are not zero, row by row."""
        return structured.nonzero(self.blocks)

    def matvec(self, x: Any) -> np.ndarray:
        """``A @ x``, computed. With it, SciPy's ``aslinearoperator`` and solvers take a Matrix."""
        x = matching.in_order_of(self.axes[1], x, 0, "the matrix's columns and x")
        return (self @ (x if isinstance(x, LabelledBlocks) else np.asarray(x))).compute()

    def rmatvec(self, x: Any) -> np.ndarray:
        """``A.H @ x``, computed."""
        return self.H.matvec(x)

    rmatmat = rmatvec

    def __invert__(self) -> "Matrix":
        if not self.is_sparse:
            return self._unary(np.invert)
        if self.dtype != bool:
            raise InputError("~ would fill a sparse matrix of numbers; for a mask, use ~(A != 0)")
        inverse = self.to_dense()._unary(np.invert)
        inverse.complement = self
        return inverse

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return numpy_protocol.call(function, arguments, options)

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
        kept = self._kept
        # The labels are read now: their file need not outlive the call.
        axes = self.axes[0].read(), self.axes[1].read()
        counts = Counts.exact_if(kept.exact, kept.nnz)
        return _rebuild, (axes, kept.name, kept.chunks, kept.dtype, kept.sparse, counts)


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


def as_operand(obj: Any, axis: int) -> tuple[Matrix, bool]:
    """See ``inputs.operand_as``."""
    return inputs.operand_as(Matrix, obj, axis)


def multiply(left: Any, right: Any, **options: Any) -> Any:
    """See ``products.product_as``."""
    return product_as(Matrix, left, right, **options)
