"""What a process holds in scratch."""

import gc
import time

from hama_dask.shuffle.scratch import Scratch


def scratch_bytes():
    return sum(o.nbytes for o in gc.get_objects() if type(o) is Scratch and not o.closed)


def total_scratch(client):
    return scratch_bytes() + (sum(client.run(scratch_bytes).values()) if client else 0)


def assert_scratch_goes(client):
    deadline = time.monotonic() + 20
    while total_scratch(client):
        assert time.monotonic() < deadline, "scratch was not released"
        time.sleep(0.05)
