"""The metadata files of Zarr 2 and 3."""

import json
from typing import Any

from ..file import File, Location
from ..filesystems import is_http
from ..output import leftovers


def metadata_file(where: Location) -> File:
    """The file that makes a folder an array or a group."""
    for name in "zarr.json", ".zarray", ".zgroup":
        if where.fs.isfile((where / name).path):
            return File(where / name)
    if where.fs.exists(where.path):
        raise where.error("this is not a Zarr store, or its write was stopped: it has no zarr.json")
    kept = "".join(f"; a stopped write left the old matrix at {p}" for p in leftovers(where, "old"))
    raise FileNotFoundError(f"{where.name} does not exist{kept}")


def read_json(where: Location) -> dict[str, Any]:
    """A metadata file; empty, if there is none."""
    if is_http(where.fs) and not where.fs.exists(where.path):  # Some servers say 403 for that.
        return {}
    try:
        found = json.loads(where.fs.cat_file(where.path))
    except (FileNotFoundError, NotADirectoryError, KeyError):  # ZIP archives raise the last.
        return {}
    except ValueError as error:
        raise where.error(f"the metadata is damaged ({error})") from None
    if not isinstance(found, dict):
        raise where.error("the metadata is damaged")
    return found


def attributes_of(where: Location) -> dict[str, Any]:
    return read_json(where / "zarr.json").get("attributes") or read_json(where / ".zattrs")
