"""The ``hama.memory`` budget: the bytes that one process may use for our work."""

import functools
import weakref
from collections import Counter
from typing import Any

import dask
import numpy as np
from dask.utils import format_bytes, parse_bytes

from ..errors import BudgetError, InputError
from .machine import process_count, workers

# Dask's workers start to spill at 0.6 of their limit.
_SAFE_SHARE = 0.5
# The rest of the budget is for the blocks that running tasks work on.
_HELD_SHARE = 0.6
# Free memory is rounded down to this many steps of the total, so that it seldom differs by run.
_STEPS = 4

#: Work of up to these bytes is never refused, since the interpreter's own memory varies by more.
ALWAYS_ALLOWED = 16 << 20
#: Nor is a result of up to these bytes that the caller asks to hold, such as by ``compute``.
SMALL_RESULT = 64 << 20

# The bytes of each array that is ``charged``, by its id.
_charges: dict[int, int] = {}


def budget() -> int:
    """The budget of each worker, or of this process. Call it where the graph is built."""
    setting = dask.config.get("hama.memory", None)
    if setting is None:
        known = workers()
        return int(_SAFE_SHARE * (min(_worker_limits(known)) if known else _available()))
    try:
        size = parse_bytes(setting)
    except (ValueError, TypeError, AttributeError, OverflowError):
        size = 0
    if size <= 1:
        raise InputError(f"hama.memory is {setting!r}; give a size such as '4GB'")
    return size


def allowance() -> int:
    """The most that one step may need before it is refused."""
    return max(budget(), ALWAYS_ALLOWED)


def holding_room(nbytes: float | None = None) -> int:
    """The bytes that a process may hold between tasks; none, if ``nbytes`` cannot all be held."""
    room = max(0, int(_HELD_SHARE * budget()) - sum(_charges.copy().values()))
    return room if nbytes is None or nbytes <= room * process_count() else 0


def charged(array: np.ndarray, more: int = 0) -> np.ndarray:
    """Count an array, and ``more`` bytes, against ``holding_room`` for as long as it lives."""
    _charges[id(array)] = array.nbytes + more
    weakref.finalize(array, _charges.pop, id(array), None)
    return array


def require(need: int, limit: int, what: str) -> None:
    """Refuse work whose least need is over the budget."""
    if need > limit:
        raise BudgetError(
            f"{what} needs {format_bytes(need)}, but the budget (hama.memory) is "
            f"{format_bytes(limit)} for each process; raise it or add workers"
        )


def _worker_limits(known: list[dict[str, Any]]) -> list[int]:
    hosts = Counter(worker["host"] for worker in known)
    # Workers with no limit share their machine, which is taken to be like this one.
    return [worker["memory_limit"] or _available() // hosts[worker["host"]] for worker in known]


@functools.cache
def _available() -> int:
    """Memory that this process could have, container limits included.

    It is read once and rounded down, because block sizes and so rounding errors follow from it.
    """
    import psutil
    from distributed.system import MEMORY_LIMIT

    free = psutil.virtual_memory().available + psutil.Process().memory_info().rss
    step = max(1, MEMORY_LIMIT // _STEPS)
    return min(MEMORY_LIMIT, free // step * step or free)
