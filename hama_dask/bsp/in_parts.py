"""Vectors that stay in their parts.

A product or a solution is a dask array in the caller's order, but it is made of segments. If it
goes straight on to an operator with the same layout, that takes the segments, and no chunk is made.
"""

from dataclasses import dataclass

import dask.array as da

from ..blocks.graphs import Node

_ATTRIBUTE = "_hama_segments"


@dataclass(frozen=True)
class Segments:
    #: The token of their layout.
    layout: str
    #: For each part, a node over the array's graph.
    nodes: list[Node]
    #: Whether the nodes only take views, so that any number of tasks may evaluate them.
    cheap: bool


def made_of(array: da.Array, segments: Segments) -> da.Array:
    """The array, which from now on remembers its segments."""
    vars(array)[_ATTRIBUTE] = array.name, segments
    return array


def segments_of(x: object, layout: str) -> Segments | None:
    """The segments of x, if it has any in this layout."""
    if not isinstance(x, da.Array) or _ATTRIBUTE not in vars(x):
        return None
    name, segments = vars(x)[_ATTRIBUTE]
    # Assigning to a dask array gives it another name, and other values.
    return segments if name == x.name and segments.layout == layout else None
