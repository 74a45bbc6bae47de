"""Every use of Dask's insides.

Dask promises nothing about these names, and several would fail silently: setting an attribute that
was renamed does nothing, and the scheduler only logs a plugin's errors. So ``check_library`` and
``check_cluster`` look for each name once, and ``tests/test_dask_compat.py`` tests what each does.

``distributed`` takes long to import, so functions import it only when there is a cluster.
"""

import asyncio
import concurrent.futures
import os
import socket
import sys
import threading
import uuid
from collections.abc import Awaitable, Callable, Collection, Coroutine, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any
from weakref import WeakSet

import dask
import dask.array as da
import dask.threaded
from dask.callbacks import Callback
from dask.task_spec import Task
from dask.typing import Key

from .errors import ClusterError, HamaError

#: The annotation of tasks that idle workers should not steal.
PINNED = "hama_pinned"
_SPAN = "hama-dask"
_PENDING = "waiting", "queued", "processing", "no-worker"
# Seconds between questions to the scheduler, while a call to other workers is unanswered.
_LOOK_EVERY = 0.5
_checked: "WeakSet[Any]" = WeakSet()


# Checks


def require_names(owner: Any, names: str) -> None:
    """Refuse a version of Dask in which ``owner`` lacks one of some space-separated attributes."""
    for name in names.split():
        if not hasattr(owner, name):
            kind = getattr(owner, "__name__", type(owner).__name__)
            raise HamaError(
                f"hama_dask does not work with Dask {dask.__version__}, in which {kind} has no "
                f"{name}; install a later hama_dask, or an earlier Dask"
            )


def check_library() -> None:
    require_names(Task, "block_fusion _data_producer")
    require_names(Callback, "active")
    require_names(da.Array, "_meta __dask_optimize__ __dask_postcompute__")
    require_names(dask.threaded, "default_pool pools pools_lock")


def check_cluster(client: Any) -> None:
    """Once for each client: refuse a scheduler that lacks this package, or a name that it uses."""
    if client in _checked or client.asynchronous or client.status != "running":
        return
    require_names(client, "scheduler_comm loop")
    require_names(client.scheduler_comm, "next_deadline waker")
    try:
        client.run_on_scheduler(_check_scheduler)
    except ModuleNotFoundError as error:
        raise ClusterError(
            f"the scheduler at {client.scheduler.address} cannot import {error.name}; install the "
            "same version of hama_dask for the client, the scheduler and every worker"
        ) from None
    _checked.add(client)


def _check_scheduler(dask_scheduler: Any) -> None:
    from distributed.scheduler import ClientState, TaskState
    from distributed.spans import Span
    from distributed.stealing import WorkStealing

    require_names(dask_scheduler, "tasks clients running extensions transitions task_groups")
    require_names(Span, "groups _metadata")
    require_names(ClientState, "wants_what")
    require_names(WorkStealing, "remove_key_from_stealable")
    require_names(TaskState, "state type who_has dependents dependencies annotations")
    require_names(TaskState, "worker_restrictions host_restrictions resource_restrictions")
    require_names(TaskState, "loose_restrictions")


# Graphs and arrays


class UnfusedTask(Task):
    """A task that ``dask.array`` leaves as it is.

    Fusion gives a key other dependencies in one computation than in the next, and a cluster that
    still knows the first can then hang.
    """

    __slots__ = ()
    block_fusion = True


def stop_fusion(node: Any) -> None:
    if type(node) is Task:
        node.__class__ = UnfusedTask


def is_unfused(node: Any) -> bool:
    return isinstance(node, UnfusedTask)


def run_anywhere(tasks: Iterable[Task]) -> None:
    """Have each task go to the least busy worker. Dask tries only those that hold its inputs."""
    for task in tasks:
        task._data_producer = True


def chunk_like(array: da.Array) -> Any:
    """An empty array of the kind of this one's chunks."""
    return array._meta


def set_optimizer(array: da.Array, optimize: Callable[..., Any]) -> None:
    """Replace the optimisation of this one array. Arrays made from it have the usual one."""
    vars(array)["__dask_optimize__"] = optimize


def set_finalizer(array: da.Array, postcompute: Callable[[], Any]) -> None:
    """Replace how ``compute`` joins the chunks of this one array."""
    vars(array)["__dask_postcompute__"] = postcompute


def has_callbacks() -> bool:
    """Whether the caller has a Dask progress bar or profiler active."""
    return bool(Callback.active)


def _forget_thread_pools() -> None:
    """A forked child has its parent's pools but not their threads, and would wait for ever."""
    dask.threaded.default_pool = None
    dask.threaded.pools.clear()
    dask.threaded.pools_lock = threading.Lock()


# Clients


def may_have_client() -> bool:
    """False if this process has no client, and no worker that could make one.

    Dask's own search for a client takes 10 µs, and planning one operation asks dozens of times.
    """
    distributed = sys.modules.get("distributed")
    client, worker = getattr(distributed, "Client", None), getattr(distributed, "Worker", None)
    return bool((client and client._instances.data) or (worker and worker._instances.data))


def client_of(value: Any) -> Any:
    """The client of a future, or None for any other value. It may be closed."""
    distributed = sys.modules.get("distributed")
    return value._client if distributed and isinstance(value, distributed.Future) else None


def connection_of(client: Any) -> int:
    """A number that changes when a client connects to its scheduler again."""
    return id(client.scheduler_comm)


def send_now(client: Any) -> None:
    """Send what a client has submitted at once. It would wait up to 10 ms for more to send."""

    def flush() -> None:
        if (stream := client.scheduler_comm) is not None:
            stream.next_deadline = None
            stream.waker.set()

    client.loop.add_callback(flush)


def in_our_span() -> AbstractContextManager[Any]:
    """Around a submission: file its tasks under one span of ours, unless the caller has opened one.

    Dask would start a span for each call, and keep it for ever; see ``trim_our_span``.
    """
    if "span" in dask.get_annotations():
        return nullcontext()
    return dask.annotate(span={"name": (_SPAN,), "ids": (_SPAN,)})


def start_on_loop(node: Any, work: Coroutine[Any, Any, Any]) -> "concurrent.futures.Future[Any]":
    """Start a coroutine on the event loop of a client or worker."""
    return asyncio.run_coroutine_threadsafe(work, node.loop.asyncio_loop)


# Workers


def task_worker() -> Any:
    """The ``distributed.Worker`` whose task this thread is running, or None."""
    if "distributed" not in sys.modules:
        return None
    try:
        return sys.modules["distributed"].get_worker()
    except ValueError:
        return None


def still_wanted() -> bool:
    """False in a task that was cancelled or whose worker closes: Dask does not stop its thread."""
    if (worker := task_worker()) is None:
        return True
    task = worker.state.tasks.get(worker.get_current_task())
    closing = worker.status.name in ("closing", "closing_gracefully", "closed")
    return task is not None and task.state not in ("cancelled", "released") and not closing


def extension(worker: Any, name: str) -> Any:
    """What ``add_handler`` left with a worker under this name, or None."""
    return worker.extensions.get(name)


def add_handler(worker: Any, name: str, handler: Callable[..., Any], owner: Any = None) -> None:
    """Have a worker answer the operation ``name``. It calls ``owner.close`` when it closes."""
    worker.handlers.setdefault(name, handler)
    if owner is not None:
        worker.extensions[name] = owner


def as_reply(value: Any) -> Any:
    """What a handler returns to send any value, with its arrays uncopied."""
    from distributed.protocol import to_serialize

    return to_serialize(value)


async def call_handler(worker: Any, address: str | None, name: str, **arguments: Any) -> Any:
    """The value that another worker's handler gave to ``as_reply``."""
    from distributed.protocol import Serialize

    reply = await getattr(worker.rpc(address), name)(**arguments)
    # Between workers of one process, a reply arrives still marked for serializing.
    return reply.data if isinstance(reply, Serialize) else reply


async def dial(worker: Any, address: str) -> Any:
    """A new connection to another worker, with this one's security settings."""
    from distributed.comm import connect

    return await connect(address, **worker.connection_args)


def take_socket(comm: Any) -> socket.socket | None:
    """Take a TCP or TLS connection away from the event loop. None for any other kind."""
    from distributed.comm.tcp import TCP

    if not isinstance(comm, TCP):
        return None
    require_names(comm.stream, "socket close_fd")
    connection = comm.stream.socket
    comm.stream.close_fd = lambda: None
    comm.abort()
    return connection


def fetching_from(worker: Any) -> set[str]:
    """The workers from which this one is fetching data now."""
    return set(worker.state.in_flight_workers)


async def all_present(worker: Any, addresses: Collection[str | None]) -> bool:
    """Whether the scheduler still counts all these workers."""
    return set(addresses) <= set(await worker.scheduler.ncores(workers=list(addresses)))


async def task_states(worker: Any, keys: Iterable[Key]) -> dict[Key, str | None]:
    return await worker.scheduler.get_task_status(keys=list(keys))


async def is_pending(worker: Any, key: Key) -> bool:
    """Whether the scheduler still means to compute this key."""
    return (await task_states(worker, [key]))[key] in _PENDING


async def unless_gone(worker: Any, addresses: Collection[str | None], call: Awaitable[Any]) -> Any:
    """The outcome of a call to some workers, or None once one of them has left the cluster.

    Dask would dial a worker that has just died for half a minute, but the scheduler knows sooner.
    """
    started = asyncio.ensure_future(call)
    try:
        while not (await asyncio.wait([started], timeout=_LOOK_EVERY))[0]:
            if not await all_present(worker, addresses):
                return None
        return started.result()
    finally:
        started.cancel()


async def find_value(worker: Any, key: Key) -> Any:
    """The value of a key from whichever worker has it; or None."""
    from distributed.utils_comm import gather_from_workers

    if key in worker.data:
        return worker.data[key]
    who_has = await worker.scheduler.who_has(keys=[key])
    call = gather_from_workers(who_has, worker.rpc, who=worker.address)
    found = await unless_gone(worker, who_has[key], call)
    return found and found[0].get(key)


async def report_lost(worker: Any, keys: list[Key]) -> None:
    """Have the scheduler compute these keys again."""
    from distributed.protocol.pickle import dumps

    await worker.scheduler.run_function(function=dumps(release), args=dumps((keys,)))


# The scheduler. A ``task`` here is its record of one, a ``TaskState``.


def release(keys: Iterable[Key], dask_scheduler: Any) -> None:
    """Treat results as lost, as the scheduler does when their worker dies."""
    tasks = dask_scheduler.tasks
    lost = {key: "released" for key in keys if key in tasks and tasks[key].state == "memory"}
    dask_scheduler.transitions(lost, stimulus_id=f"hama-lost-{uuid.uuid4().hex}")


def holders_of(task: Any) -> set[str]:
    return {worker.address for worker in task.who_has or ()}


def restrict(task: Any, workers: set[str]) -> None:
    """Have a task run on ``workers`` for as long as one of them lasts."""
    task.worker_restrictions, task.loose_restrictions = set(workers), True


def forget_preference(task: Any) -> None:
    """Of a task that found no worker. Dask would offer it only to those that it prefers."""
    if task.loose_restrictions:
        task.worker_restrictions = None


def pin(task: Any, workers: set[str]) -> None:
    """Have a task that is not yet placed prefer ``workers``, unless it must run elsewhere."""
    bound = task.worker_restrictions or task.host_restrictions or task.resource_restrictions
    if task.state == "released" and (task.loose_restrictions or not bound):
        restrict(task, workers & (task.worker_restrictions or set()) or workers)
        task.annotations = {**(task.annotations or {}), PINNED: True}


def protect_if_pinned(scheduler: Any, task: Any) -> None:
    """Keep idle workers from stealing a task that has just been given to its worker."""
    stealing = scheduler.extensions.get("stealing")
    if stealing is not None and PINNED in (task.annotations or ()):
        stealing.remove_key_from_stealable(task)


def trim_our_span(scheduler: Any) -> None:
    """Drop the records of old stages, which would take some kilobytes for each call, for ever.

    As many stay, for the dashboard, as in Dask's own logs.
    """
    kept = dask.config.get("distributed.admin.low-level-log-length") or 1
    spans = scheduler.extensions.get("spans")
    span = spans and spans.spans.get(_SPAN)
    if span and len(span.groups) > len(scheduler.task_groups) + 2 * kept:
        latest = sorted(span.groups, key=lambda group: group.stop)[-kept:]
        span.groups = {*latest, *span.groups.intersection(scheduler.task_groups.values())}
        span._metadata = None


def count_pending(client: str, dask_scheduler: Any) -> int:
    """The unfinished tasks that a client waits for."""
    found, todo = set(), list(dask_scheduler.clients[client].wants_what)
    while todo:
        task = todo.pop()
        if task.state in _PENDING and task not in found:
            found.add(task)
            todo += task.dependencies
    return len(found)


check_library()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_thread_pools)
