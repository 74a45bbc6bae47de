"""Zarr stores that others wrote, in which a missing chunk means the fill value."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import zarr
from zarr.buffer.cpu import NDBuffer
from zarr.storage import FsspecStore, LocalStore

from ..errors import HamaError
from .arrays import Ranges, load
from .file import File, Location
from .stored import Stored
from .tree import choose_key, tree_blocks, tree_labels


def read_tree(where: Location, key: str | None, guard: File) -> Stored:
    with _decoding(where):
        root = zarr.open(as_store(where), mode="r")
        key = choose_key(where, root, key)
        blocks = tree_blocks(where, root, key, partial(_Array, where, guard))
    return Stored(blocks, partial(tree_labels, root, key, whole=partial(load_whole, where, guard)))


def as_store(where: Location) -> Any:
    return (
        LocalStore(where.path)
        if where.local
        else FsspecStore.from_mapper(where.fs.get_mapper(where.path))
    )


def load_whole(where: Location, guard: File, array: Any) -> np.ndarray:
    """All of an array."""
    return load(_Array(where, guard, array), *(slice(0, size) for size in array.shape))


class _Array:
    def __init__(self, where: Location, guard: File, array: Any) -> None:
        layout = {**array.metadata.to_dict(), "attributes": None, "dimension_names": None}
        if "pickle" in repr(layout).lower():
            raise where.error("an array is stored as a pickle, which could run code if read")
        self.where, self.guard, self.array = where, guard, array
        self.shape, self.dtype, self.chunks = array.shape, array.dtype, array.chunks

    def fill(self, ranges: Ranges, out: np.ndarray) -> None:
        try:
            with _decoding(self.where):
                self.array.get_basic_selection(ranges, out=NDBuffer.from_numpy_array(out))
        finally:
            # Without this, a worker that cannot see the store would read it as all fill values.
            self.guard.check()


@contextmanager
def _decoding(where: Location) -> Iterator[None]:
    try:
        yield
    except (HamaError, MemoryError, PermissionError):
        raise
    except Exception as error:  # Each codec has errors of its own.
        raise where.error(f"cannot read the Zarr store ({error!r})") from error
