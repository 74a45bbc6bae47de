"""The blocks and labels of whatever users hold: arrays, frames, DataArrays and AnnData."""

from collections.abc import Iterable, Sequence
from typing import Any

import dask.array as da
import numpy as np

from ..algebra.rechunk import rechunk
from ..algebra.select import select
from ..algebra.snapshot import snapshot
from ..blocks import from_arrays
from ..blocks.from_arrays import is_from
from ..blocks.grid import Blocks
from ..blocks.sizes import parse_chunks
from ..blocks.zarr_array import anchored
from ..errors import InputError
from ..io import formats
from ..io.file import locate
from ..io.tree import tree_blocks
from .labels import NO_AXES, UNLABELLED, Axes, in_order_of, of_index


def is_anndata(obj: Any) -> bool:
    return is_from(obj, "anndata", "AnnData", "Raw", "CSRDataset", "CSCDataset")


def unwrapped(obj: Any) -> Any:
    """The array inside a DataArray or a sparse or lazy frame, which is not loaded or filled."""
    if is_from(obj, "xarray", "DataArray", "Variable"):
        # xarray has no public way to ask whether the values are still in their file.
        return obj.data if obj._in_memory or obj.chunks else obj.chunk("auto").data
    if is_from(obj, "pandas", "DataFrame") and hasattr(obj, "sparse") and obj.size:
        return obj.sparse.to_coo() if all(kind.fill_value == 0 for kind in obj.dtypes) else obj
    if is_from(obj, "dask", "DataFrame", "Series"):
        return obj.to_dask_array(lengths=True)
    return obj


def blocks_of(obj: Any, chunks: Any = None, copy: bool = False) -> Blocks:
    """With ``copy``, later changes to an array in memory do not reach the blocks."""
    obj = unwrapped(obj)
    if from_arrays.is_sliceable(obj):
        return from_arrays.from_sliceable(obj, chunks)
    if isinstance(obj, da.Array):
        blocks = from_arrays.from_dask(obj)
    elif is_anndata(obj):
        blocks = _annotated(obj, copy) if hasattr(obj, "var_names") else _backed(obj)
    else:
        blocks = from_arrays.from_memory(obj, chunks)
        return snapshot(blocks) if copy else blocks
    if chunks is None:
        return blocks
    return rechunk(blocks, parse_chunks(chunks, blocks.shape, blocks.dtype))


def _is_matrix(obj: Any) -> bool:
    return is_from(obj, "hama_dask", "Matrix")


def in_one_order(operands: Iterable[Any], axes: Sequence[int] = (0, 1)) -> list[Any]:
    """The operands, with those from pandas in the order of the first labels along these axes."""
    given = list(operands)
    known = [axes_of(x) for x in sorted(given, key=lambda x: not _is_matrix(x))]
    for axis in axes:
        first = next((own[axis] for own in known if own[axis] is not UNLABELLED), UNLABELLED)
        # A vector stands for a row, so it has only the second axis.
        given = [
            in_order_of(first, x, axis) if getattr(x, "ndim", 0) + axis > 1 else x for x in given
        ]
    return given


def as_factors(left: Any, right: Any) -> tuple[Any, Any]:
    """The operands of a product, with one from pandas in the order of the other's labels."""
    inner = axes_of(left)[1]
    if _is_matrix(right) or inner is UNLABELLED:
        return in_order_of(axes_of(right)[0], left, 1), right
    return left, in_order_of(inner, right, 0)


def axes_of(obj: Any) -> Axes:
    if _is_matrix(obj):
        return obj.axes
    if is_anndata(obj) and hasattr(obj, "var_names"):
        rows, columns = obj.obs_names, obj.var_names
    elif is_from(obj, "pandas", "DataFrame"):
        rows, columns = obj.axes
    elif is_from(obj, "xarray", "DataArray") and obj.ndim == 2:
        rows, columns = (obj.indexes.get(name) for name in obj.dims)
    else:
        return NO_AXES
    return of_index(rows), of_index(columns)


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
    where = locate(f"memory://{group.path}")  # Only its name is used, in errors.
    return tree_blocks(where, group, "", _ZarrArray)


class _ZarrArray:
    """An array that the caller has opened, in a store of any kind."""

    def __init__(self, array: Any) -> None:
        self.array, self.chunks = anchored(array), array.chunks
        self.shape, self.dtype = array.shape, array.dtype

    def fill(self, ranges: tuple[slice, ...], out: np.ndarray) -> None:
        out[...] = self.array[ranges]
