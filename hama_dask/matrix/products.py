"""The product of matrices, vectors and arrays of more axes, whatever their types."""

from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from ..algebra.layout import convert
from ..algebra.layout.transpose import transpose
from ..algebra.products.batched import batched_product
from ..algebra.products.product import product
from ..blocks.grid import Blocks
from ..errors import ShapeError
from . import matching
from .base import LabelledBlocks
from .inputs import operand_as, unwrapped
from .remembered import labelled


def product_as(kind: type[LabelledBlocks], left: Any, right: Any, **options: Any) -> Any:
    """``left @ right`` as a matrix of this class, or as a dask array unless both have two axes.

    The options are those of ``product``.
    """
    left, right = matching.as_factors(left, right)
    if getattr(right, "ndim", 2) > 2:
        w, is_vector = operand_as(kind, left, 0)
        lines = _multiply_lines(w.blocks, right, -2)
        return lines[..., 0, :] if is_vector else lines
    if getattr(left, "ndim", 2) > 2:
        w, is_vector = operand_as(kind, right, 1)
        lines = _multiply_lines(transpose(w.blocks), left, -1)
        return lines[..., 0] if is_vector else lines
    (a, row), (b, column) = operand_as(kind, left, 0), operand_as(kind, right, 1)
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
        return kind._unplanned(shape, dtype, axes, partial(product, a.blocks, b.blocks, **options))
    result = product(a.blocks, b.blocks, **options)
    if row or column:
        vector = convert.to_vector("multiply-vector", result)
        return vector[0] if row and column else labelled(vector, axes[row])
    return kind(result, axes)


def _multiply_lines(w: Blocks, array: Any, axis: int) -> da.Array:
    if array.shape[axis] != w.shape[1]:
        raise ShapeError(
            f"cannot multiply an array of shape {array.shape} along its axis {axis}: the inner "
            f"sizes {array.shape[axis]} and {w.shape[1]} differ"
        )
    array = unwrapped(array)
    array = array if isinstance(array, da.Array) else da.from_array(array, name=False)
    return batched_product(w, array, axis)
