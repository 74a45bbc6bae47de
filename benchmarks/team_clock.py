"""How well work would spread over a team's threads, measured on any number of cores.

Teams get no helpers here. The caller runs each strip itself, and reads its own CPU clock between
them. Whatever is not in a launch of several strips then counts as serial: Python, NumPy, and Dask's
tasks too, though those could overlap.
"""

import heapq
import time
from contextlib import contextmanager
from typing import NamedTuple
from unittest import mock

import numba
import numpy as np
from numba.core import cgutils, types
from numba.extending import intrinsic

from hama_dask.kernels import helpers
from hama_dask.kernels.launcher import RUN, WORD, call_c
from hama_dask.kernels.words import address_of, call_task, read_word, write_word

#: Word 0 counts the words in use. Each launch of several strips adds their number, negated, and
#: then the nanoseconds of each.
LOG = np.zeros(1 << 25, np.int64)
_ADDRESS, _ROOM, _CLOCK = LOG.ctypes.data, len(LOG), time.CLOCK_THREAD_CPUTIME_ID


class Spread(NamedTuple):
    serial_share: float
    #: The busiest thread's work over the mean among those that got any, summed over launches.
    busiest: float
    #: How many times as fast as two cores a core for each thread would be, if memory kept up.
    gain: float


@intrinsic
def _now(typing):
    def generate(context, builder, *_):
        clock = cgutils.alloca_once(builder, WORD, 2)
        call_c(builder, "clock_gettime", cgutils.int32_t, cgutils.int32_t(_CLOCK), clock)
        seconds, rest = (builder.load(builder.gep(clock, [WORD(k)])) for k in range(2))
        return builder.add(builder.mul(seconds, WORD(10**9)), rest)

    return types.int64(), generate


@numba.njit
def _timed_run(seat, task, frame, count):
    if count < 2:
        if count:
            call_task(task, frame, 0)
        return
    run, at = write_word(seat, RUN, 0), min(read_word(_ADDRESS, 0), _ROOM - count - 1)
    write_word(_ADDRESS, 0, at + 1 + count)
    write_word(_ADDRESS, at, -count)
    before = _now()
    for strip in range(count):
        call_task(task, frame, strip)
        now = _now()
        write_word(_ADDRESS, at + 1 + strip, now - before)
        before = now
    write_word(seat, RUN, run)


@contextmanager
def clocked():
    """Gives a dict, which at the end has the ``log`` of launches and the ``serial`` seconds."""
    address, found = address_of(_timed_run), {}

    def hire(size):
        alone = helpers._Helpers(size)
        alone.seats[0, RUN] = address
        return alone

    LOG[0] = 1
    with mock.patch.object(helpers, "_hire", hire):
        start = time.process_time()
        yield found
        whole = time.process_time() - start
    assert LOG[0] < _ROOM, "too many strips for the log"
    found["log"] = log = LOG[1 : LOG[0]].copy()
    found["serial"] = whole - log[log > 0].sum() / 1e9


def spread(runs, threads):
    """From what ``clocked`` found in some runs of the same work.

    Each strip counts at its quickest, or one interrupt would make a thread seem busy.
    """
    serial, logs = min(run["serial"] for run in runs), [run["log"] for run in runs]
    log = np.min([other for other in logs if np.array_equal(other < 0, logs[-1] < 0)], axis=0)
    launches = [strips[1:] / 1e9 for strips in np.split(log, np.flatnonzero(log < 0))[1:]]
    busiest, on_two = (sum(busiest_thread(strips, n) for strips in launches) for n in (threads, 2))
    mean = sum(strips.sum() / min(threads, len(strips)) for strips in launches)
    share = serial / (serial + sum(map(np.sum, launches)))
    return Spread(share, busiest / mean if mean else 1.0, (serial + on_two) / (serial + busiest))


def busiest_thread(strips, threads):
    """Its time, if each thread takes the next strip when it is free."""
    loads = [0.0] * threads
    for seconds in strips.tolist():
        heapq.heapreplace(loads, loads[0] + seconds)
    return max(loads)
