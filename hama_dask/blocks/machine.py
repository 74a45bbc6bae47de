"""Where work runs: this process's threads, or the cluster of the current client."""

import time
from contextlib import AbstractContextManager, nullcontext
from typing import Any
from weakref import WeakKeyDictionary

import dask
from dask.base import get_scheduler
from dask.system import CPU_COUNT

from ..dask_compat import check_cluster, may_have_client
from ..kernels.team import team

# Fewer entries are passed over sooner than sleeping threads wake.
_WORTH_A_TEAM = 1 << 17
# Planning one operation asks about the workers many times, so an answer is kept for these seconds.
_FRESH = 0.05
_answers: WeakKeyDictionary[Any, tuple[float, list[dict[str, Any]]]] = WeakKeyDictionary()


def current_client() -> Any:
    """The ``distributed.Client`` that Dask would compute on, or None."""
    return client_behind(get_scheduler()) if may_have_client() else None


def client_behind(get: Any) -> Any:
    """The client whose ``get`` function this is, once its cluster is known to suit us, or None."""
    owner = getattr(get, "__self__", None)
    if not hasattr(owner, "scheduler_info"):
        return None
    check_cluster(owner)
    return owner


def workers() -> list[dict[str, Any]]:
    """What the scheduler knows of each worker; nothing if there is no cluster."""
    client = current_client()
    if client is None:
        return []
    asked, known = _answers.get(client, (-_FRESH, []))
    return known if known and time.monotonic() - asked <= _FRESH else ask_workers(client)


def ask_workers(client: Any) -> list[dict[str, Any]]:
    """As ``workers``, but never an earlier answer."""
    workers = client.scheduler_info(n_workers=-1)["workers"]
    known = [{**facts, "address": address} for address, facts in workers.items()]
    _answers[client] = time.monotonic(), known
    return known


def threads_per_process() -> int:
    """How many tasks can share one process's budget."""
    return max((worker["nthreads"] for worker in workers()), default=0) or thread_count()


def least_threads() -> int:
    """How many threads every process has."""
    return min((worker["nthreads"] for worker in workers()), default=0) or thread_count()


def thread_count() -> int:
    """How many tasks can run at once, over all workers."""
    if current_client() is None:
        return dask.config.get("num_workers", None) or CPU_COUNT
    return max(1, sum(worker["nthreads"] for worker in workers()))


def team_for(entries: int) -> AbstractContextManager[None]:
    """A team of this process's threads, if a pass over so many entries is worth one."""
    if entries < _WORTH_A_TEAM:
        return nullcontext()
    return team(thread_count() if current_client() is None else CPU_COUNT)


def spare_team(entries: float, tasks: int) -> int:
    """The team for each of the few tasks that share a pass, so that no thread is left idle.

    More tasks would do that too, but each takes as much Python as a pass over many entries.
    """
    if entries < _WORTH_A_TEAM or current_client() is not None:
        return 1
    return max(1, thread_count() // tasks)


def process_count() -> int:
    """How many processes share the work, each with a budget of its own."""
    return max(1, len(workers()))
