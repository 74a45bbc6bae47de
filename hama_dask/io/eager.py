"""Small files, which are read at once and in the calling thread: no worker needs to see them."""

from collections.abc import Callable, Sequence
from typing import Any

from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task

from ..algebra.layout.gather import gather
from ..blocks.budget import budget
from ..blocks.from_arrays import from_memory
from ..blocks.grid import Blocks
from ..blocks.running import run
from ..errors import FormatError, ShapeError, UnsupportedTypeError
from .file import Location

#: Gives the values of tasks that look through a file before its matrix can be laid out.
Scan = Callable[[str, Sequence[Task]], list[Any]]

# Up to this size, a file is read in less time than it takes to schedule tasks.
_EAGER_BYTES = 2 << 20
# Its matrix then stays in memory, and can be several times the file. These keep that small.
_EAGER_MATRIX, _EAGER_SHARE = 8 * _EAGER_BYTES, 1 / 8


def scanner(nbytes: int, graphs: Sequence[HighLevelGraph] = ()) -> Scan:
    """How to run such tasks, for a file of ``nbytes``."""
    if _is_read_eagerly(nbytes):
        return lambda label, tasks: [task() for task in tasks]
    return lambda label, tasks: run(label, tasks, graphs) if tasks else []


def whole_if_small(nbytes: int, blocks: Blocks) -> Blocks:
    """The matrix of a file of ``nbytes``. If small, it is read now, so its faults show at once."""
    if _is_read_eagerly(nbytes) and blocks.nbytes <= _EAGER_MATRIX:
        return from_memory(gather(blocks, "synchronous"))
    return blocks


def _is_read_eagerly(nbytes: int) -> bool:
    return nbytes <= _EAGER_BYTES and nbytes <= _EAGER_SHARE * budget()


def checked_whole(where: Location, matrix: Any) -> Blocks:
    """A matrix that a library has read whole from a file."""
    try:
        return from_memory(matrix)
    except (FormatError, ShapeError, UnsupportedTypeError) as error:
        raise where.error(str(error)) from None
