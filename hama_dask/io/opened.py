"""Zarr and HDF5 arrays that the caller has opened, made safe for tasks on any worker to read."""

import os
from typing import Any

import numpy as np

from ..blocks.from_arrays import is_from
from ..errors import FormatError, import_extra
from .arrays import Ranges


def is_opened(obj: Any) -> bool:
    return is_from(obj, "zarr", "Array") or is_from(obj, "h5py", "Dataset")


def opened(array: Any) -> Any:
    """An ``Array``, which dask can slice too."""
    return _Dataset(array) if is_from(array, "h5py", "Dataset") else _ZarrArray(array)


class _Opened:
    def __init__(self, array: Any) -> None:
        self.array, self.chunks = array, array.chunks
        self.shape, self.dtype, self.ndim = array.shape, array.dtype, array.ndim

    def __getitem__(self, ranges: Any) -> np.ndarray:
        raise NotImplementedError

    def fill(self, ranges: Ranges, out: np.ndarray) -> None:
        out[...] = self[ranges]


class _Dataset(_Opened):
    """Other processes open it by its path, since h5py's do not pickle."""

    def __init__(self, dataset: Any) -> None:
        super().__init__(dataset)
        self.path, self.name = os.path.abspath(dataset.file.filename), dataset.name

    def __getstate__(self) -> dict[str, Any]:
        if self.array:
            self.array.file.flush()
        return {**self.__dict__, "array": None}

    def __getitem__(self, ranges: Any) -> np.ndarray:
        if self.array:  # false once its file is closed
            return self.array[ranges]
        with import_extra("h5py", "hdf5").File(self.path, "r", locking=False) as file:
            return file[self.name][ranges]


class _ZarrArray(_Opened):
    """Zarr reads a chunk that it cannot find as zeros, even if the whole array is out of sight."""

    def __init__(self, array: Any) -> None:
        from zarr.storage import LocalStore

        super().__init__(array)
        self.store = array.store
        if isinstance(self.store, LocalStore):  # Workers have other working folders.
            self.store = LocalStore(os.path.abspath(self.store.root), read_only=True)

    def __getitem__(self, ranges: Any) -> Any:
        import zarr

        path, version = self.array.path, self.array.metadata.zarr_format
        name = f"the Zarr array at {self.store}/{path}".rstrip("/")
        try:
            array = zarr.open_array(self.store, path=path, mode="r", zarr_format=version)
        except (FileNotFoundError, ValueError) as error:
            raise FormatError(f"{name} is missing; every worker must see it there") from error
        if (array.shape, array.dtype) != (self.shape, self.dtype):
            raise FormatError(f"{name} has changed since it was opened; open it again")
        return array[ranges]
