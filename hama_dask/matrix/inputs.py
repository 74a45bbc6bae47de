"""The blocks and labels of whatever users hold: arrays, frames, DataArrays and AnnData."""

from typing import Any, TypeVar

import dask
import dask.array as da
import numpy as np
import scipy.sparse as sp

from ..algebra.layout.rechunk import rechunk
from ..algebra.layout.snapshot import snapshot
from ..algebra.structure.select import select
from ..blocks import from_arrays
from ..blocks.from_arrays import is_from
from ..blocks.grid import Blocks
from ..blocks.sizes import parse_chunks
from ..errors import InputError
from ..io import formats
from ..io.arrays import dense_blocks
from ..io.file import Location, locate
from ..io.opened import is_opened, opened
from ..io.tree import tree_blocks
from ..kernels.sparse.blocks import is_pydata, require_matrix
from ..kernels.sparse.csr import value_dtype
from .base import LabelledBlocks
from .labelled import Labelled
from .labels import UNLABELLED, Axes, AxisLabels, of_index
from .remembered import remembered

MatrixType = TypeVar("MatrixType", bound=LabelledBlocks)


def is_array(obj: Any) -> bool:
    known = isinstance(obj, LabelledBlocks | list | tuple) or sp.issparse(obj) or is_anndata(obj)
    return known or hasattr(obj, "__array__")


def is_anndata(obj: Any) -> bool:
    return is_from(obj, "anndata", "AnnData", "Raw", "CSRDataset", "CSCDataset")


def unwrapped(obj: Any) -> Any:
    """The array inside a DataArray or a sparse or lazy frame, which is not loaded or filled."""
    if type(obj) is np.ndarray:
        return obj
    if is_from(obj, "xarray", "DataArray", "Variable"):
        # xarray has no public way to ask whether the values are still in their file.
        return obj.data if obj._in_memory or obj.chunks else obj.chunk("auto").data
    if is_from(obj, "pandas", "DataFrame") and hasattr(obj, "sparse") and obj.size:
        return obj.sparse.to_coo() if all(kind.fill_value == 0 for kind in obj.dtypes) else obj
    if is_from(obj, "dask", "DataFrame", "Series"):
        dtype = common_dtype(obj)
        # With ``lengths=True``, Dask counts rows in a plan that may merge other partitions.
        return (obj if dtype is None else obj.astype(dtype)).to_dask_array().compute_chunk_sizes()
    if is_from(obj, "pandas", "DataFrame", "Series") and (dtype := common_dtype(obj)) is not None:
        if obj.isna().to_numpy().any():
            return obj.to_numpy(np.result_type(dtype, np.float32), na_value=np.nan)
        return obj.to_numpy(dtype)
    return obj


def common_dtype(table: Any) -> np.dtype | None:
    """The dtype for numeric columns that pandas would give as objects: nullable, or with bools."""
    given = set(table.dtypes) if table.ndim == 2 else {table.dtype}
    plain = [getattr(x, "numpy_dtype", getattr(x, "subtype", x)) for x in given]
    if not all(isinstance(x, np.dtype) and x.kind in "biufc" for x in plain):
        return None
    nullable = not all(isinstance(x, np.dtype) for x in given)
    if not nullable and (len(given) < 2 or np.dtype(bool) not in given):
        return None
    # Whether a lazy column has missing values is not known yet, so it needs room for NaN.
    return np.result_type(*plain, *[np.float64] * (nullable and dask.is_dask_collection(table)))


def operand_as(kind: type[MatrixType], obj: Any, axis: int) -> tuple[MatrixType, bool]:
    """An operand as a matrix of this class, and whether it was a vector, which gets a new ``axis``.

    An array in memory is copied, since the result is lazy and the caller may reuse the array.
    """
    if isinstance(obj, kind):
        return obj, False
    if isinstance(obj, list | tuple) and not (obj and np.iterable(obj[0])):
        obj = np.asarray(obj)
    if getattr(obj, "ndim", 2) != 1:
        return kind(blocks_of(obj, copy=True), axes_of(obj)), False
    along = labels_along(obj, 0)
    obj, axes = unwrapped(obj), (along, UNLABELLED) if axis else (UNLABELLED, along)
    if sp.issparse(obj) or is_pydata(obj):
        obj = obj.todense()
    obj = da.from_array(opened(obj), name=False) if is_opened(obj) else obj
    if dask.is_dask_collection(obj):
        return kind(from_arrays.from_dask(da.asarray(obj), axis), axes), True
    line = np.asanyarray(obj)
    return kind(snapshot(line[:, None] if axis else line[None]), axes), True


def blocks_of(obj: Any, chunks: Any = None, copy: bool = False) -> Blocks:
    """With ``copy``, later changes to an array in memory do not reach the blocks."""
    obj = unwrapped(obj)
    if is_opened(obj):
        require_matrix(obj.shape)
        value_dtype(obj.dtype)  # The fault is then the argument's, and not a file's.
        blocks = dense_blocks(Location(None, "", "the array"), opened(obj))
    elif isinstance(obj, LabelledBlocks):
        blocks = obj.blocks
    elif isinstance(obj, da.Array):
        blocks = from_arrays.from_dask(obj)
    elif is_anndata(obj):
        blocks = _annotated(obj, copy) if hasattr(obj, "var_names") else _backed(obj)
    else:
        return (snapshot if copy else from_arrays.from_memory)(obj, chunks)
    if chunks is None:
        return blocks
    return rechunk(blocks, parse_chunks(chunks, blocks.shape, blocks.dtype))


def labels_along(obj: Any, axis: int) -> AxisLabels:
    """The labels that anything has along an axis."""
    if isinstance(obj, Labelled):
        return obj.axes[axis]
    if type(obj) is np.ndarray:
        return UNLABELLED
    if isinstance(obj, da.Array):
        return remembered(obj, axis)
    if is_anndata(obj) and hasattr(obj, "var_names"):
        table = obj.var if axis else getattr(obj, "obs", None)  # Its ``raw`` has no obs.
        labels = of_index(obj.var_names if axis else obj.obs_names)
        has_more = table is not None and len(table.columns) and labels is not UNLABELLED
        return labels.with_table(lambda: table) if has_more else labels
    if not 0 <= axis < getattr(obj, "ndim", 0):
        return UNLABELLED
    if is_from(obj, "pandas", "DataFrame", "Series"):
        return of_index(obj.axes[axis])
    if is_from(obj, "xarray", "DataArray"):
        return of_index(obj.indexes.get(obj.dims[axis]))
    if is_from(obj, "dask", "DataFrame", "Series"):
        return of_index(obj.columns) if axis else _lazy_index(obj.index)
    return UNLABELLED


def _lazy_index(index: Any) -> AxisLabels:
    """Dask numbers the rows of each partition by itself, so unnamed integers are no labels."""
    if index.name is None and index.dtype.kind in "iu":
        return UNLABELLED
    return AxisLabels(lambda: of_index(index.compute()).values)


def axes_of(obj: Any) -> Axes:
    return labels_along(obj, 0), labels_along(obj, 1)


def _annotated(adata: Any, copy: bool) -> Blocks:
    if getattr(adata, "isbacked", False) and adata.is_view:
        # Its X would load the selection. AnnData has no public record of what was selected.
        whole = blocks_of(adata._adata_ref.X)
        rows, columns = map(_positions, whole.shape, (adata._oidx, adata._vidx))
        return select(whole, rows, columns)
    if (X := adata.X) is None:
        raise InputError("this AnnData has no X; give one of its layers instead")
    return blocks_of(X, copy=copy)


def _positions(size: int, index: Any) -> np.ndarray:
    return np.arange(size)[index].ravel()


def _backed(dataset: Any) -> Blocks:
    """A sparse matrix that AnnData has left in its HDF5 file or Zarr store."""
    group = dataset.group
    if dataset.backend == "hdf5":
        return (
            formats.module("hdf5", "reader")
            .read(locate(group.file.filename), key=group.name)
            .blocks
        )
    return tree_blocks(Location(None, "", "the sparse dataset"), group, "", opened)
