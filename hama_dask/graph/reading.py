"""Graphs from edge lists."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..blocks import progress
from ..errors import InputError
from ..matrix import Matrix
from ..matrix.labels import known


@dataclass(frozen=True, eq=False)
class Graph:
    #: :func:`hama_dask.write` keeps its labels in a store.
    adjacency: Matrix
    #: The id or name of the vertex at each position, ascending.
    labels: np.ndarray = field(repr=False)

    def position(self, label: int | str) -> int:
        """Where the vertex with this id or name is."""
        named = self.labels.dtype.kind not in "iu"
        if isinstance(label, str if named else int | np.integer):
            at = int(np.searchsorted(self.labels, label))
            if at < len(self.labels) and self.labels[at] == label:
                return at
        kind = "names" if named else "integers"
        raise InputError(f"the graph has no vertex {label!r}; its labels are {kind}")


def read_edges(
    path: str | os.PathLike | Any,
    directed: bool | None = None,
    duplicates: str = "first",
    storage_options: dict[str, Any] | None = None,
    *,
    header: bool | None = None,
    source: int | str | None = None,
    target: int | str | None = None,
    weight: int | str | None = None,
    ids: str | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    comment: str | None = None,
    skiprows: int | Sequence[int] | None = None,
) -> Graph:
    """Read a list of edges: source, target, and maybe a weight, which is otherwise 1.

    Where a file could be read in two ways, the error names the line and the option that settles it.

    Parameters
    ----------
    path : path, URL or DataFrame
        SNAP, KONECT, NetworkX, CSV or TSV text, compressed or not, or Parquet. Comments, a header
        and further columns are skipped. Vertices are integers, however sparse, or names.
    directed : bool, optional
        If false, each edge is stored both ways. By default true, unless the file's first comment
        says otherwise, as KONECT's ``% sym`` does.
    duplicates : {"first", "sum", "min"}
        The weight of an edge that is listed more than once.
    storage_options : dict, optional
        For fsspec.
    header : bool, optional
        Whether a text file starts with column names.
    source, target, weight : str or int, optional
        The name of each column, or its position from 0. ``weight=False`` makes every weight 1.
    ids : {"integers", "names"}, optional
        What the vertices are. By default integers, if all are written as such.
    sep, decimal, comment, skiprows : optional
        As in :func:`hama_dask.read`.
    """
    from ..io import edge_list
    from ..io.filesystems import reaching
    from ..io.frames import is_frame

    options: dict[str, Any] = {"source": source, "target": target, "weight": weight, "ids": ids}
    options |= {"header": header, "sep": sep, "decimal": decimal, "comment": comment}
    options["skiprows"] = skiprows
    with reaching("the DataFrame" if is_frame(path) else str(path)), progress.showing("Reading"):
        blocks, labels = edge_list.read_edges(
            path, directed, duplicates, storage_options, **options
        )
    vertices = known(labels)
    return Graph(Matrix(blocks, (vertices, vertices)), labels)
