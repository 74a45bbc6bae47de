"""One line of progress for work that takes long, on a terminal or in a notebook."""

import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import dask

from ..dask_compat import count_pending, has_callbacks
from .machine import current_client

#: Gives the share of the work that is done, or words about it, or None if it knows nothing yet.
ProgressGauge = Callable[[], float | str | None]
Item = TypeVar("Item")

# The seconds before the line appears, so that short work shows none, and between its updates.
_DELAY, _REFRESH = 1.0, 0.25
# The pause after asking a gauge is at least this many times what the answer took.
_PAUSE_FACTOR = 20


@dataclass(eq=False)
class _Activity:
    label: str
    gauge: ProgressGauge | None


# The main thread's work, outermost first.
_open: list[_Activity] = []


def visible() -> bool:
    """Whether someone watches. Only the main thread counts, so that workers stay quiet."""
    if threading.current_thread() is not threading.main_thread():
        return False
    # A Dask callback that is active is the caller's own progress bar or profiler.
    if not dask.config.get("hama.progress", True) or has_callbacks():
        return False
    return "ipykernel" in type(sys.stderr).__module__ or bool(sys.stderr and sys.stderr.isatty())


@contextmanager
def showing(label: str, gauge: ProgressGauge | None = None) -> Iterator[None]:
    """Around work. Where such calls nest, the outermost label and gauge are shown."""
    if not visible():
        yield
        return
    work, ended = _Activity(label, gauge), threading.Event()
    painter = None if _open else threading.Thread(target=_paint, args=[label, ended], daemon=True)
    _open.append(work)
    try:
        if painter:
            painter.start()
        yield
    finally:
        _open.remove(work)
        ended.set()
        if painter and painter.is_alive():
            painter.join(1)  # Its gauge may be waiting for a scheduler that is gone.


@contextmanager
def tasks(label: str) -> Iterator[dict[str, Any]]:
    """Around one run of a task graph. Gives options for the scheduler's ``get``."""
    if not visible():
        yield {}
    elif (client := current_client()) is not None:
        with showing(label, _cluster_gauge(client)):
            yield {}
    else:
        states: list[dict[str, Any]] = []
        hooks = None, lambda graph, state: states.append(state), None, None, None
        try:
            with showing(label, lambda: next(map(_share_finished, states), None)):
                yield {"callbacks": [hooks]}
        finally:
            states.clear()  # It holds every result.


def counted(label: str, items: Sequence[Item]) -> Iterator[Item]:
    """The items in turn, showing what share of them the caller has finished with."""
    done = 0
    with showing(label, lambda: done / max(len(items), 1)):
        for item in items:
            yield item
            done += 1


def _share_finished(state: dict[str, Any]) -> float:
    finished, *others = (len(state[name]) for name in ("finished", "ready", "running", "waiting"))
    return finished / max(finished + sum(others), 1)


def _cluster_gauge(client: Any) -> ProgressGauge:
    most = 0

    def gauge() -> float | None:
        nonlocal most
        with suppress(Exception):  # The work itself reports a scheduler that fails.
            pending = client.run_on_scheduler(count_pending, client.id)
            most = max(most, pending)
            return 1 - pending / most if most else None
        return None

    return gauge


def _paint(label: str, ended: threading.Event) -> None:
    start = time.monotonic()
    if ended.wait(_DELAY):
        return
    from tqdm import tqdm

    with tqdm(total=1.0, desc=label, bar_format="{desc}", leave=False, dynamic_ncols=True) as bar:
        pause = 0.0
        while not ended.wait(pause):
            asked = time.monotonic()
            reading = next((work.gauge() for work in list(_open) if work.gauge), None)
            # Asking a scheduler that holds a large graph must not keep it from its work.
            pause = max(_REFRESH, _PAUSE_FACTOR * (time.monotonic() - asked))
            bar.bar_format = "{desc} " + tqdm.format_interval(time.monotonic() - start)
            bar.desc = f"{label}: {reading}," if isinstance(reading, str) else label
            if isinstance(reading, float):
                bar.n, bar.bar_format = reading, bar.bar_format + " {percentage:3.0f}%|{bar}|"
            if not ended.is_set():
                bar.refresh()
