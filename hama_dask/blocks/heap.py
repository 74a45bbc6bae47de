"""Giving freed memory back to the system."""

import ctypes
import sys


def release_freed() -> None:
    """glibc keeps what a thread frees for that thread, where other threads cannot reuse it."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
