"""Measuring the process whose threads do a call's work: this one, or a worker.

A *meter* is a context manager that gives a dict, and fills it with figures when it ends.
"""

import _thread
import logging
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import count
from types import SimpleNamespace
from unittest import mock

import dask
from distributed import Client, LocalCluster, Worker, threadpoolexecutor

from hama_dask.kernels import helpers

#: The meters that are running in this process, and their dicts.
_running, _dicts = ExitStack(), []


@contextmanager
def cpu_time():
    found, start = {}, time.process_time()
    yield found
    found["cpu"] = time.process_time() - start


@contextmanager
def python_calls():
    """In this thread and all that work for it. Only a new thread can be told to count."""
    found, counter = {}, count()

    def hear(frame, event, argument):
        if event in ("call", "c_call"):
            next(counter)

    def start(function, arguments):
        _thread.start_new_thread(lambda: (sys.setprofile(hear), function(*arguments)), ())

    with ExitStack() as stack:
        stack.enter_context(
            mock.patch.object(helpers, "_thread", SimpleNamespace(start_new_thread=start))
        )
        idle = stack.enter_context(mock.patch.object(helpers, "_idle", []))
        for worker in Worker._instances:
            pool = stack.enter_context(threadpoolexecutor.ThreadPoolExecutor(worker.state.nthreads))
            stack.enter_context(mock.patch.dict(worker.executors, default=pool))
        if size := dask.config.get("num_workers", None):
            stack.enter_context(dask.config.set(pool=stack.enter_context(ThreadPoolExecutor(size))))
        threading.setprofile(hear)
        sys.setprofile(hear)
        yield found
        sys.setprofile(None)
        threading.setprofile(None)
        found["calls"] = next(counter)
    for team in idle:
        helpers._dismiss(team.address, team.size)


def _start(meters):
    _dicts[:] = [_running.enter_context(meter()) for meter in meters]


def _stop():
    _running.close()
    return {name: figure for found in _dicts for name, figure in found.items()}


class Place:
    """``size`` threads. Calls within ``current()`` use them; ``there`` runs in their process."""

    def __init__(self, size, current, there):
        self.size, self._current, self._there = size, current, there
        #: What each figure gains in a second with no work.
        self.idle_rates = {}

    def measure(self, work, *meters):
        """The meters' figures, the ``wall`` time, and what the work has ``given``."""
        with self._current():
            self._there(_start, meters)
            start = time.perf_counter()
            given = work()
            wall = time.perf_counter() - start
            found = self._there(_stop)
        for name in found.keys() & self.idle_rates.keys():
            found[name] -= self.idle_rates[name] * wall
        return found | {"wall": wall, "given": given}


@contextmanager
def on_threads(size):
    yield Place(size, lambda: dask.config.set(num_workers=size), lambda f, *more: f(*more))


@contextmanager
def in_worker(size):
    """One worker process.

    Its heartbeats and monitors grow with the time that passes, not with the work, so what they add
    is taken off. Dask's profiler does too, but only runs beside a task, so it is switched off.
    """
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "n_workers": 1}
    with (
        dask.config.set({"distributed.worker.profile.enabled": False}),
        LocalCluster(threads_per_worker=size, silence_logs=logging.ERROR, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        place = Place(size, client.as_current, lambda *call: client.run(*call).popitem()[1])
        place.measure(int, cpu_time)  # The worker imports this package.
        cpu, calls = (place.measure(lambda: time.sleep(1), m) for m in (cpu_time, python_calls))
        place.idle_rates = {"cpu": cpu["cpu"], "serial": cpu["cpu"], "calls": calls["calls"]}
        yield place
