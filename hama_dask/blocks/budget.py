"""The ``hama.memory`` budget: the bytes that one process may use for our work."""

import dask
from dask.utils import format_bytes, parse_bytes

from ..errors import BudgetError, InputError
from .machine import current_client

# Dask's workers start to spill at 0.6 of their limit.
_SAFE_SHARE = 0.5


def budget() -> int:
    """The budget of each worker, or of this process. Call it where the graph is built."""
    setting = dask.config.get("hama.memory", None)
    if setting is not None:
        try:
            return parse_bytes(setting)
        except ValueError as error:
            raise InputError(f"hama.memory is {setting!r}; give a size such as '4GB'") from error
    from distributed.system import MEMORY_LIMIT

    client = current_client()
    workers = client.scheduler_info(n_workers=-1)["workers"].values() if client else ()
    limits = [worker["memory_limit"] or MEMORY_LIMIT for worker in workers]
    return int(_SAFE_SHARE * min(limits, default=MEMORY_LIMIT))


def require(need: int, limit: int, what: str) -> None:
    """Refuse work whose least need is over the budget."""
    if need > limit:
        raise BudgetError(
            f"{what} needs {format_bytes(need)}, but the budget (hama.memory) is "
            f"{format_bytes(limit)} for each process; raise it or add workers"
        )
