"""What every kind of layout offers: its cost, and the tasks that would build its parts."""

from dataclasses import dataclass

from dask.task_spec import Task

from ...blocks.graphs import Node
from ...operators.vector import Side
from ...partitioning.distribution import Cost
from ..staged_graph import StagedGraph
from .assembly import Recipe

SIDES: tuple[Side, Side] = "u", "v"
#: Bytes of index maps and buffers for each word of a product.
WORD_BYTES = 32


@dataclass(frozen=True)
class Blueprint:
    #: The sources of a shuffle, and for each part a task that takes its parcels first.
    senders: list[Task]
    builders: list[Task]
    #: For each side: the vector's ``Outline``, and the ``Selection`` of each of its chunks.
    outlines: dict[Side, Node]
    selections: dict[Side, list[Node]]
    #: Whether the parcels are views of blocks that are in memory anyway.
    views: bool = False


@dataclass(frozen=True)
class Trial:
    """A layout that has been scored. No entry has moved yet."""

    scheme: str
    cost: Cost
    #: The entries of each part.
    loads: list[int]
    #: Holds what scoring found out.
    staged: StagedGraph
    #: Whether parts number their entries in an order of their own.
    reordered: bool

    def blueprint(self, recipes: list[Recipe], chunks: dict[Side, tuple[int, ...]]) -> Blueprint:
        """``chunks`` are those in which users see vectors, unless parts own plain stretches."""
        raise NotImplementedError
