"""The files of a Parquet table that is a folder, perhaps partitioned by some columns."""

from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from ..file import File, Location

# Table formats that keep replaced and deleted rows in their files, by the folder of their log.
_LOGS = {"_delta_log": "Delta Lake", "metadata": "Iceberg", ".hoodie": "Hudi"}


def table_files(where: Location) -> tuple[list[File], list[dict[str, Any]]]:
    """The files, and the values that folders such as ``user=7`` give to each one's rows."""
    if not where.fs.isdir(where.path):
        return [File(where)], [{}]
    refuse_versioned(where)
    names, partitions = [], []
    for name in where.files():
        if not is_hidden(name):
            steps = (step.split("=", 1) for step in name.split("/")[:-1] if "=" in step)
            names.append(name)
            partitions.append({unquote(column): unquote(value) for column, value in steps})
    if not names:
        raise where.error("the folder has no Parquet files")
    for column in set(partitions[0]).intersection(*partitions):
        values = _typed([partition[column] for partition in partitions])
        for partition, value in zip(partitions, values, strict=True):
            partition[column] = value
    return [File(where / name) for name in names], partitions


def is_hidden(name: str) -> bool:
    """Whether a path in a table's folder is a writer's own, such as ``_SUCCESS``, and not data."""
    return any(step.startswith((".", "_")) and "=" not in step for step in name.split("/"))


def refuse_versioned(where: Location) -> None:
    """Refuse a table that keeps old rows, or one of its partitions, or Iceberg's ``data``."""
    path, paths = where.path, where.paths
    while True:
        for log, kind in _LOGS.items():
            folder = paths.join(path, log)
            if where.fs.isdir(folder) and (
                kind != "Iceberg" or any(".metadata.json" in n for n in where.fs.ls(folder, False))
            ):
                raise where.error(
                    f"this is a table of {kind}, whose files also hold rows that were replaced or "
                    "deleted; read it with its own library, and give that frame to hd.from_triples "
                    "or hd.graph.read_edges"
                )
        if "=" not in (name := paths.basename(path)) and name != "data":
            return
        path = paths.dirname(path)


def _typed(values: list[str]) -> list[Any]:
    for kind in int, float:
        with suppress(ValueError):
            if all(str(kind(value)) == value for value in values):
                return list(map(kind, values))
    return [None if value == "__HIVE_DEFAULT_PARTITION__" else value for value in values]
