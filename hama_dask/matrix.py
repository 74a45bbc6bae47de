"""The matrix that users hold."""

from typing import Any

import dask.threaded
import numpy as np
import scipy.sparse as sp
from dask.base import DaskMethodsMixin

from .blocks.graphs import extend
from .blocks.grid import Blocks
from .blocks.sources import from_memory
from .errors import ShapeError


class Matrix(DaskMethodsMixin):
    """An immutable, lazy matrix, dense or sparse. Make one with :func:`asmatrix`."""

    __dask_scheduler__ = staticmethod(dask.threaded.get)
    __dask_optimize__ = None

    def __init__(self, blocks: Blocks) -> None:
        self.blocks = blocks

    @property
    def shape(self) -> tuple[int, int]:
        return self.blocks.shape

    @property
    def dtype(self) -> np.dtype:
        return self.blocks.dtype

    @property
    def is_sparse(self) -> bool:
        return self.blocks.sparse

    def __dask_graph__(self) -> Any:
        return self.blocks.graph

    def __dask_layers__(self) -> tuple[str]:
        return (self.blocks.name,)

    def __dask_keys__(self) -> list[list[Any]]:
        rows, columns = self.blocks.grid
        return [[self.blocks.key(i, j) for j in range(columns)] for i in range(rows)]

    def __dask_tokenize__(self) -> str:
        return self.blocks.name

    def __dask_postcompute__(self) -> tuple[Any, tuple[Any, ...]]:
        return (_join_sparse if self.is_sparse else np.block), ()

    def __dask_postpersist__(self) -> tuple[Any, tuple[Any, ...]]:
        return self._rebuild, ()

    def _rebuild(self, layer: Any, *, rename: Any = None) -> "Matrix":
        from dataclasses import replace

        return Matrix(replace(self.blocks, graph=extend([], {self.blocks.name: layer})))


def _join_sparse(blocks: list[list[Any]]) -> sp.csr_array:
    return sp.block_array(blocks, format="csr")


def asmatrix(obj: Any, chunks: Any = None) -> Matrix:
    """View an array as a :class:`Matrix`."""
    if isinstance(obj, Matrix):
        return obj
    obj = obj if sp.issparse(obj) else np.asarray(obj)
    if obj.ndim != 2:
        raise ShapeError(f"a matrix has 2 dimensions, but this has shape {obj.shape}")
    return Matrix(from_memory(obj))
