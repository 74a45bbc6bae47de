"""Giving freed memory back to the system, or keeping it."""

import ctypes
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# The numbers of two of mallopt's parameters; and the second's default and largest value, in bytes.
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3
_USUAL_MMAP_THRESHOLD, _LARGEST_KEPT = 128 << 10, 32 << 20

_lock, _keepers = threading.Lock(), list[None]()

#: Work on fewer bytes leaves too little behind to be worth the milliseconds that this takes.
_LARGE = 2e7


def release_freed(nbytes: float) -> None:
    """After work on ``nbytes``, whose scratch glibc would keep where no other thread can use it."""
    if nbytes < _LARGE or sys.platform != "linux":
        return
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


@contextmanager
def freed_memory_kept() -> Iterator[None]:
    """Have glibc reuse NumPy's temporaries, instead of paying a page fault for each page of each.

    It learns to do that by itself, up to these limits, but not in Dask's workers, which are started
    with a low threshold. Those get that back once the last such block has ended.
    """
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None) if sys.platform == "linux" else None
    if mallopt is None:
        yield
        return
    with _lock:
        _keepers.append(None)
        mallopt(_MMAP_THRESHOLD, _LARGEST_KEPT)
        mallopt(_TRIM_THRESHOLD, 2 * _LARGEST_KEPT)
    try:
        yield
    finally:
        with _lock:
            _keepers.pop()
            setting = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
            if setting.isdigit() and not _keepers:
                mallopt(_MMAP_THRESHOLD, _USUAL_MMAP_THRESHOLD)
                mallopt(_TRIM_THRESHOLD, int(setting))
                release_freed(_LARGEST_KEPT)
