"""The matrix that users hold."""

from typing import Any

import dask.array as da
import dask.threaded
import numpy as np
from dask.base import DaskMethodsMixin
from dask.task_spec import Task

from .algebra import convert
from .algebra.rechunk import rechunk
from .blocks import sources
from .blocks.graphs import extend, new_name
from .blocks.grid import Blocks
from .blocks.sizes import parse_chunks
from .kernels.csr import Block
from .kernels.pieces import join


class Matrix(DaskMethodsMixin):
    """An immutable, lazy matrix, dense or sparse. Make one with :func:`asmatrix`."""

    __dask_scheduler__ = staticmethod(dask.threaded.get)
    __dask_optimize__ = None
    ndim = 2

    def __init__(self, blocks: Blocks) -> None:
        self.blocks = blocks

    @property
    def shape(self) -> tuple[int, int]:
        return self.blocks.shape

    @property
    def dtype(self) -> np.dtype:
        return self.blocks.dtype

    @property
    def chunks(self) -> tuple[tuple[int, ...], ...]:
        return self.blocks.chunks

    @property
    def is_sparse(self) -> bool:
        return self.blocks.sparse

    @property
    def nnz(self) -> int:
        """How many values are stored, zeros included. It may have to compute the matrix."""
        blocks = self.blocks
        if blocks.exact or not blocks.sparse:
            return blocks.entries
        name = new_name("nnz")
        layer = {
            (name, *at): Task((name, *at), getattr, blocks.ref(*at), "nnz")
            for at in blocks.positions()
        }
        get = dask.base.get_scheduler(collections=[self])
        return sum(get(extend([blocks.graph], {name: layer}), list(layer)))

    def to_dask(self) -> da.Array:
        """A dask array with ndarray chunks, or ``sparse.COO`` chunks if sparse."""
        return convert.to_dask(self.blocks)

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
        return _join_afresh, ()

    def __dask_postpersist__(self) -> tuple[Any, tuple[Any, ...]]:
        b = self.blocks
        return _rebuild, (b.name, b.chunks, b.dtype, b.sparse, b.nnz, b.exact)


def _rebuild(layer: Any, name: str, *fields: Any, rename: Any = None) -> Matrix:
    name = rename.get(name, name) if rename else name
    return Matrix(Blocks(extend([], {name: layer}), name, *fields))


def _join_afresh(grid: list[list[Block]]) -> Block:
    whole = join(grid)
    return whole.copy() if whole is grid[0][0] else whole


def asmatrix(obj: Any, chunks: Any = None) -> Matrix:
    """View an array as a :class:`Matrix`."""
    if sources.is_sliceable(obj):
        return Matrix(sources.from_sliceable(obj, chunks))
    if isinstance(obj, da.Array):
        obj = Matrix(sources.from_dask(obj))
    if not isinstance(obj, Matrix):
        return Matrix(sources.from_memory(obj, chunks))
    if chunks is None:
        return obj
    return Matrix(rechunk(obj.blocks, parse_chunks(chunks, obj.shape, obj.dtype)))
