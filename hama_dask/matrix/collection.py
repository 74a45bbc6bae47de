"""What makes a matrix a Dask collection."""

from functools import cached_property
from typing import Any

import dask.core
import dask.threaded
from dask.base import DaskMethodsMixin
from dask.highlevelgraph import HighLevelGraph

from ..algebra.layout.gather import check_fits, join_afresh
from ..algebra.layout.rechunk import keepable
from ..blocks.grid import Blocks
from ..blocks.machine import process_count
from ..blocks.pinning import evenly_placed
from ..blocks.running import needed
from ..blocks.sharing import sharing_reads
from .base import LabelledBlocks


class Collection(LabelledBlocks, DaskMethodsMixin):
    __dask_scheduler__ = staticmethod(dask.threaded.get)

    @cached_property
    def _kept(self) -> Blocks:
        """The blocks that Dask computes or persists."""
        return evenly_placed(sharing_reads(keepable(self.blocks)))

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
