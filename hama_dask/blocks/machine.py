"""Where work runs: this process's threads, or the cluster of the current client."""

from typing import Any

import dask
from dask.base import get_scheduler
from dask.system import CPU_COUNT


def current_client() -> Any:
    """The ``distributed.Client`` that Dask would compute on, or None."""
    owner = getattr(get_scheduler(), "__self__", None)
    return owner if hasattr(owner, "scheduler_info") else None


def threads_per_process() -> int:
    """How many tasks can share one process's budget."""
    client = current_client()
    return thread_count() if client is None else max(client.nthreads().values(), default=1)


def thread_count() -> int:
    """How many tasks can run at once, over all workers."""
    client = current_client()
    if client is None:
        return dask.config.get("num_workers", None) or CPU_COUNT
    return max(1, sum(client.nthreads().values()))


def process_count() -> int:
    """How many processes share the work, each with a budget of its own."""
    client = current_client()
    return 1 if client is None else max(1, len(client.nthreads()))
