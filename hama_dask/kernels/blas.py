"""Holding BLAS to one thread while our own threads fill the cores."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_counts: list[list[int]] = []


@cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller finds it)

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """The setting is process-wide, so only the last user to leave restores it."""
    libraries = _libraries().lib_controllers
    with _lock:
        _counts.append([library.num_threads for library in libraries])
        _set([1] * len(libraries))
    try:
        yield
    finally:
        with _lock:
            counts = _counts.pop()
            if not _counts:
                _set(counts)


@contextmanager
def blas_threads(count: int) -> Iterator[None]:
    """Inside ``single_threaded_blas``, give BLAS ``count`` threads unless others hold it too."""
    libraries = len(_libraries().lib_controllers)
    with _lock:
        if alone := len(_counts) == 1:
            _set([count] * libraries)
    try:
        yield
    finally:
        if alone:
            with _lock:
                _set([1] * libraries)


def _set(counts: list[int]) -> None:
    for library, count in zip(_libraries().lib_controllers, counts, strict=True):
        library.set_num_threads(count)
        # Since 3.8, threadpoolctl ignores every other thread until this one lets go.
        if hasattr(library, "clear_controlling_thread"):
            library.clear_controlling_thread()
