"""Taking a running task's result as soon as it is ready, without depending on that task.

The tasks that copy a run's result start together with the run, and wait here. Starting them
afterwards would cost another trip through the scheduler.
"""

import asyncio
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

from ...blocks.graphs import Key
from ...dask_compat import add_handler, as_reply, call_handler, is_pending, unless_gone

_OPERATION = "hama_dask_result"
# Seconds between questions to the scheduler, which tells whether a task can still hand over.
_FIRST_WAIT, _LONGEST_WAIT = 0.25, 8.0

# Both are weak, so a result lasts only while Dask holds it, and an event while somebody waits.
_results: WeakValueDictionary[Key, Any] = WeakValueDictionary()
_events: WeakValueDictionary[Key, asyncio.Event] = WeakValueDictionary()


def serve_results(worker: Any) -> None:
    """Have a worker answer those who wait for the results of its tasks."""

    async def answer(key: Key, seconds: float) -> Any:
        return as_reply(await _once_ready(key, seconds))

    add_handler(worker, _OPERATION, answer)


def hand_over(worker: Any, result: Any) -> None:
    """For a task to call, just before it returns ``result``."""
    _results[key := worker.get_current_task()] = result
    worker.loop.add_callback(_wake, key)


def _wake(key: Key) -> None:
    if (event := _events.get(key)) is not None:
        event.set()


async def handed_over(worker: Any, key: Key, home: str) -> Any:
    """The result of a task on ``home``. None once the task has ended without handing it over."""
    seconds = _FIRST_WAIT
    while True:
        if home == worker.address:
            result = await _once_ready(key, seconds)
        else:
            try:
                call = call_handler(worker, home, _OPERATION, key=key, seconds=seconds)
                result = await unless_gone(worker, [home], call)
            except OSError:
                result = None
                await asyncio.sleep(_FIRST_WAIT)
        if result is not None or not await is_pending(worker, key):
            return result
        seconds = min(2 * seconds, _LONGEST_WAIT)


async def _once_ready(key: Key, seconds: float) -> Any:
    if key not in _results:
        event = _events.setdefault(key, asyncio.Event())
        with suppress(TimeoutError):
            await asyncio.wait_for(event.wait(), seconds)
    return _results.get(key)
