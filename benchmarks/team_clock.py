"""How well work would spread over a team's threads, measured on any number of cores.

Teams get no helpers here. The caller runs each strip itself, and reads its own CPU clock between
them. Whatever is not in a launch of several strips then counts as serial: Python, NumPy, and Dask's
tasks too, though those could overlap.
"""

import time
from contextlib import contextmanager
from unittest import mock

import numba
import numpy as np
from numba.core import cgutils, types
from numba.extending import intrinsic

from hama_dask.kernels import helpers
from hama_dask.kernels.helpers import call_task, read_word, write_word
from hama_dask.kernels.launcher import RUN, SIZE, WORD, call_c

#: Nanoseconds in launches of several strips: of all strips; of the busiest thread, if each takes
#: the next strip when it is free; and of the mean among the threads that got any.
WORK, BUSIEST, MEAN = range(3)
TOTALS = np.zeros(3, np.int64)
_ADDRESS, _CLOCK = TOTALS.ctypes.data, time.CLOCK_THREAD_CPUTIME_ID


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
    run, loads = write_word(seat, RUN, 0), np.zeros(min(count, read_word(seat, SIZE)), np.int64)
    before = _now()
    for strip in range(count):
        call_task(task, frame, strip)
        now = _now()
        loads[loads.argmin()] += now - before
        before = now
    for k, value in enumerate((loads.sum(), loads.max(), loads.sum() // len(loads))):
        write_word(_ADDRESS, k, read_word(_ADDRESS, k) + value)
    write_word(seat, RUN, run)


@contextmanager
def clocked():
    """Within this, launches add to ``TOTALS``."""
    address = helpers.address_of(_timed_run)

    def hire(size):
        alone = helpers._Helpers(size)
        alone.seats[0, RUN] = address
        return alone

    with mock.patch.object(helpers, "_hire", hire):
        yield


def spread(work):
    """The serial share of ``work()``; its busiest thread over the mean; and the seconds that it
    would take with a core for each thread, if memory kept up."""
    with clocked():
        TOTALS[:], start = 0, time.process_time()
        work()
        whole = time.process_time() - start
    serial = whole - TOTALS[WORK] / 1e9
    return serial / whole, TOTALS[BUSIEST] / max(1, TOTALS[MEAN]), serial + TOTALS[BUSIEST] / 1e9
