"""HDF5 datasets, and the matrices in .h5ad files."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from math import prod
from operator import add, itemgetter, mul
from typing import Any

import numpy as np
from isal import isal_zlib

from ..errors import import_extra
from .arrays import Ranges, touched
from .file import File, Location
from .stored import Stored
from .tree import choose_key, tree_blocks, tree_labels

# HDF5's numbers for two of its filters.
_GZIP, _SHUFFLE = 1, 2


def read(where: Location, key: str | None = None) -> Stored:
    file = File(where)
    with _opened(file) as root:
        key = choose_key(where, root, key)
        return Stored(
            tree_blocks(where, root, key, partial(_Dataset, file)), partial(_labels, file, key)
        )


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    h5py = import_extra("h5py", "hdf5")
    with file.open() as stream:
        # By name, h5py shares the file with a caller who has it open, and reads it faster.
        try:
            with h5py.File(file.where.path if file.where.local else stream, "r") as root:
                yield root
        except (KeyError, RuntimeError) as error:
            if type(error) not in (KeyError, RuntimeError):
                raise
            raise file.error(f"the file is damaged ({error})") from error


class _Dataset:
    """A dataset that each read opens afresh, since h5py's own do not pickle."""

    def __init__(self, source: File, dataset: Any) -> None:
        self.source, self.name = source, dataset.name
        self.shape, self.dtype, self.chunks = dataset.shape or (), dataset.dtype, dataset.chunks
        self.filters = _inflatable(dataset)

    def fill(self, ranges: Ranges, out: np.ndarray) -> None:
        with _opened(self.source) as root:
            dataset = root[self.name]
            if self.filters:
                self._inflate(dataset, ranges, out)
            elif out.flags.c_contiguous:
                dataset.read_direct(out, ranges)
            else:
                out[...] = dataset[ranges]

    def _inflate(self, dataset: Any, ranges: Ranges, out: np.ndarray) -> None:
        """h5py would hold its one lock meanwhile, and leave the other threads idle."""
        size = prod(self.chunks) * self.dtype.itemsize
        for position, inside, outside in touched(ranges, self.chunks):
            corner = tuple(map(mul, position, self.chunks))
            skipped, packed = dataset.id.read_direct_chunk(corner)
            if skipped:  # HDF5 may store a chunk without its filters.
                whole = map(slice, corner, map(add, corner, self.chunks))
                out[outside] = dataset[tuple(whole)][inside]
                continue
            raw = np.frombuffer(isal_zlib.decompress(packed, bufsize=size), np.uint8)
            if len(raw) != size:
                raise EOFError(f"a chunk of {self.name} has the wrong size")
            if _SHUFFLE in self.filters:
                raw = np.stack(list(raw.reshape(self.dtype.itemsize, -1)), axis=1)
            out[outside] = raw.view(self.dtype).reshape(self.chunks)[inside]


def _inflatable(dataset: Any) -> list[int]:
    """A dataset's filters, if all its chunks are there and hold gzipped numbers as NumPy's."""
    h5py, settings = import_extra("h5py", "hdf5"), dataset.id.get_create_plist()
    filters = [settings.get_filter(k)[0] for k in range(settings.get_nfilters())]
    if filters not in ([_GZIP], [_SHUFFLE, _GZIP]) or dataset.dtype.kind not in "iuf":
        return []
    count = prod(-(-size // step) for size, step in zip(dataset.shape, dataset.chunks, strict=True))
    usual = dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype)
    return filters if usual and dataset.id.get_num_chunks() == count else []


def _labels(file: File, key: str, axis: int) -> np.ndarray | None:
    with _opened(file) as root:
        return tree_labels(root, key, axis, itemgetter(()))
