"""Time, peak memory and communication of every case in the sweep, on its first kind of input."""

import tracemalloc
from contextlib import ExitStack

import psutil

from benchmarks.harness import loopback_cluster
from benchmarks.sweep.case import all_cases

CASES = {f"{case.topic}: {case.name}": case for case in all_cases()}


def measured(gauge, names, on_workers):
    """``gauge(call)`` for each case, once its kernels are loaded."""
    found = {}
    for name in names:
        with CASES[name].call(on_workers) as call:
            call()
            found[name] = gauge(call)
    return found


def allocated(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def sent(call):
    """Bytes over the loopback interface: Dask's transfers, and those between peers."""

    def counter():
        interfaces = psutil.net_io_counters(pernic=True)
        return (interfaces.get("lo") or interfaces["lo0"]).bytes_sent

    before = counter()
    call()
    return counter() - before


class Time:
    params = [list(CASES)]
    param_names = ["call"]
    timeout, rounds, warmup_time, repeat = 300, 1, 0, (2, 10, 1.0)

    def setup(self, name):
        self.stack = ExitStack()
        self.call = self.stack.enter_context(CASES[name].call(False))
        self.call()

    def teardown(self, name):
        self.stack.close()

    def time_on_threads(self, name):
        self.call()


class Memory:
    """The peak of what a call allocates, its result included. Commands run in other processes."""

    params = [[name for name, case in CASES.items() if case.topic != "commands"]]
    param_names = ["call"]
    timeout = 3600

    def setup_cache(self):
        return measured(allocated, self.params[0], False)

    def track_peak_on_threads(self, found, name):
        return found[name]

    track_peak_on_threads.unit = "bytes"


class Communication:
    params = [list(CASES)]
    param_names = ["call"]
    timeout = 3600

    def setup_cache(self):
        with loopback_cluster(2):
            return measured(sent, CASES, True)

    def track_volume_on_two_workers(self, found, name):
        return found[name]

    track_volume_on_two_workers.unit = "bytes"
