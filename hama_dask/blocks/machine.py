"""Where work runs: this process's threads, or the cluster of the current client."""

from typing import Any

import dask
from dask.base import get_scheduler
from dask.system import CPU_COUNT


def current_client() -> Any:
    """The ``distributed.Client`` that Dask would compute on, or None."""
    owner = getattr(get_scheduler(), "__self__", None)
    return owner if hasattr(owner, "scheduler_info") else None


def thread_count() -> int:
    """How many tasks can run at once, over all workers."""
    client = current_client()
    if client is None:
        return dask.config.get("num_workers", None) or CPU_COUNT
    return max(1, sum(client.nthreads().values()))
