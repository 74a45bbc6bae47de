"""A Zarr array that the caller has opened, made safe for tasks on other workers to read."""

import os
from typing import Any

from ..errors import FormatError


def anchored(array: Any) -> Any:
    """A Zarr array in a folder or at a URL as an ``_Anchored``; anything else as it is."""
    store = type(getattr(array, "store", None)).__name__
    return _Anchored(array) if store in ("LocalStore", "FsspecStore") else array


class _Anchored:
    """Zarr reads a chunk that it cannot find as zeros, even if the whole array is out of sight."""

    def __init__(self, array: Any) -> None:
        import zarr

        self.shape, self.dtype, self.chunks = array.shape, array.dtype, array.chunks
        self.ndim, self.path, self.version = array.ndim, array.path, array.metadata.zarr_format
        self.store = array.store
        if isinstance(self.store, zarr.storage.LocalStore):  # Workers have other working folders.
            self.store = zarr.storage.LocalStore(os.path.abspath(self.store.root), read_only=True)

    def __getitem__(self, ranges: Any) -> Any:
        import zarr

        name = f"the Zarr array at {self.store}/{self.path}".rstrip("/")
        try:
            array = zarr.open_array(self.store, path=self.path, mode="r", zarr_format=self.version)
        except (FileNotFoundError, ValueError) as error:
            raise FormatError(f"{name} is missing; every worker must see it there") from error
        if (array.shape, array.dtype) != (self.shape, self.dtype):
            raise FormatError(f"{name} has changed since it was opened; open it again")
        return array[ranges]
