"""HDF5 datasets, and the matrices in .h5ad files."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from ..errors import import_extra
from .file import File, Location
from .stored import Stored
from .tree import choose_key, tree_blocks, tree_labels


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

    def __getitem__(self, ranges: tuple[slice, ...]) -> np.ndarray:
        with _opened(self.source) as root:
            return root[self.name][ranges]


def _labels(file: File, key: str, axis: int) -> np.ndarray | None:
    with _opened(file) as root:
        return tree_labels(root, key, axis, itemgetter(()))
