"""A disk that fills, without needing one."""

from contextlib import contextmanager

import pytest


@contextmanager
def file_size_limit(nbytes):
    """Writes past ``nbytes`` in any file fail, as they would on a full disk."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (nbytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
