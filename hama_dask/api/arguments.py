"""Checks that several entry points make of their arguments."""

import numbers
from collections.abc import Collection
from typing import Any

import dask.array as da
import numpy as np
import scipy.sparse as sp

from ..algebra.arguments import whole_number
from ..blocks.budget import allowance, require
from ..blocks.from_arrays import require_known_chunks
from ..blocks.machine import process_count
from ..errors import InputError, ShapeError
from ..kernels.sparse.blocks import is_pydata, require_unmasked
from ..kernels.sparse.csr import canonical, value_dtype
from ..matrix import Matrix, asmatrix
from ..matrix.base import LabelledBlocks
from ..matrix.inputs import is_anndata, labels_along, unwrapped
from ..matrix.matching import in_order_of


def one_of(value: Any, choices: Collection[Any], name: str) -> None:
    if not isinstance(value, str | None) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def whole(value: Any, name: str, least: int) -> int:
    """An integer of at least ``least``; 1e4 counts as one."""
    return whole_number(
        int(value) if isinstance(value, float) and value.is_integer() else value, name, least
    )


def non_negative(value: Any, name: str) -> float:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < np.inf:
        raise InputError(f"{name} must be a finite number that is not negative, not {value!r}")
    return float(value)


def vectors(x: Any, name: str, matrix: Any, axis: int) -> np.ndarray | da.Array:
    """x as one vector, or several as columns, with an entry for each of the matrix's ``axis``."""
    shape, size = matrix.shape, matrix.shape[axis]
    what = f"the matrix's {('rows', 'columns')[axis]} and {name}"
    x = unwrapped(in_order_of(labels_along(matrix, axis), x, 0, what))
    require_unmasked(x)
    x = asmatrix(x) if is_anndata(x) or isinstance(x, LabelledBlocks) else x
    if (isinstance(x, Matrix) or sp.issparse(x) or is_pydata(x)) and x.shape[1:] > (1,):
        _require_room_as_vectors(x, name, matrix)
    if isinstance(x, Matrix):
        x = x.to_dense().to_dask()
    if isinstance(x, da.Array):
        require_known_chunks(x)
    elif sp.issparse(x):
        x = canonical(x).toarray() if x.ndim == 2 else x.toarray()
    else:
        x = np.asarray(x.todense() if hasattr(x, "todense") else x)
    value_dtype(x.dtype)
    if x.ndim not in (1, 2) or x.shape[0] != size:
        raise ShapeError(
            f"{name} has shape {x.shape}, but the {shape[0]} × {shape[1]} matrix needs "
            f"({size},) or ({size}, k)"
        )
    return x


def _require_room_as_vectors(x: Any, name: str, matrix: Any) -> None:
    """A sparse or stored matrix is made dense and copied into parts, and gives a dense result."""
    itemsize = np.result_type(x.dtype, matrix.dtype).itemsize
    nbytes = (x.shape[0] + sum(matrix.shape)) * x.shape[1] * itemsize
    what = f"{name}, unless you give fewer columns at a time, is {x.shape[1]:,} dense vectors and"
    require(nbytes // process_count(), allowance(), what)


def columns(x: Any, name: str, matrix: Any, dtype: np.dtype) -> np.ndarray | da.Array:
    """x as one or more columns, for a square matrix that is worked on in ``dtype``."""
    x = vectors(x, name, matrix, 1)
    x = x[:, None] if x.ndim == 1 else x
    if not x.shape[1]:
        raise ShapeError(f"{name} has shape {x.shape}, and so no vector")
    if x.dtype.kind == "c" and dtype.kind != "c":
        raise InputError(f"{name} must be real, as the matrix is")
    return x
