"""Parquet tables of (row, column, value), in one file or a folder of them."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..blocks.sizes import block_count
from ..errors import import_extra
from ..shuffle.entries import batch_length
from .eager import scanner, whole_if_small
from .file import File, Location
from .limits import checked_dtype, matrix_shape
from .stored import Stored
from .triples import from_batches

_USUAL_NAMES = (
    ("row", "rows", "i", "r", "row_index", "row_id", "source", "src", "from"),
    ("col", "cols", "column", "columns", "j", "c", "col_index", "col_id", "target", "dst", "to"),
    ("value", "values", "val", "vals", "data", "v", "x", "weight", "count"),
)


@dataclass(frozen=True)
class Share:
    """Some row groups of one file."""

    source: File
    groups: list[int]
    batch: int

    def columns(self, names: list[str]) -> Iterator[list[Any]]:
        """Batches of Arrow arrays."""
        with _opened(self.source) as table:
            for group in self.groups:  # Given several, Arrow reads ahead through them all.
                for batch in table.iter_batches(self.batch, [group], names, use_threads=False):
                    for name in names:
                        if batch[name].null_count:
                            raise self.source.error(f"the column {name!r} has missing values")
                    yield [batch[name] for name in names]


@dataclass(frozen=True)
class Table:
    dtypes: dict[str, np.dtype]
    shares: list[Share]
    #: Arrow's metadata of each row group that has rows.
    groups: list[Any]
    #: About the size of the triples.
    nbytes: int


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    arrow, parquet = (import_extra(name, "parquet") for name in ("pyarrow", "pyarrow.parquet"))
    with file.open() as stream:
        try:
            # By name, Arrow reads without the GIL.
            source = file.where.path if file.where.local else stream
            with parquet.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False) as table:
                yield table
        except arrow.ArrowException as error:
            raise file.error(f"cannot read it as Parquet ({error})") from error


def open_table(where: Location) -> Table:
    """The columns, and shares of about a block each."""
    files, groups, schemas = _files(where), [], []
    for file in files:
        with _opened(file) as table:
            groups.append(list(map(table.metadata.row_group, range(table.num_row_groups))))
            empty = table.schema_arrow.empty_table()
        names = [name for name in empty.column_names if not name.startswith("__")]  # pandas' index
        schemas.append({name: empty[name].to_numpy().dtype for name in names})
        if schemas[-1] != schemas[0]:
            raise file.error(f"its columns differ from those of {files[0].where.name}")
    sizes = [[group.num_rows for group in some] for some in groups]
    rows = sum(map(sum, sizes))
    most = max(1, rows // block_count(16 * rows))
    shares, batch = [], batch_length()
    for file, counts in zip(files, sizes, strict=True):
        homes = (np.cumsum(counts, dtype=np.int64) - counts) // most
        shares += [
            Share(file, np.flatnonzero(homes == k).tolist(), batch) for k in np.unique(homes)
        ]
    return Table(schemas[0], shares, [g for some in groups for g in some if g.num_rows], 16 * rows)


def _files(where: Location) -> list[File]:
    if not where.fs.isdir(where.path):
        return [File(where)]
    names = sorted(posixpath.relpath(path, where.path) for path in where.fs.find(where.path))
    shown = [n for n in names if not any(step.startswith((".", "_")) for step in n.split("/"))]
    if not shown:
        raise where.error("the folder has no Parquet files")
    return [File(where / name) for name in shown]


def triple_columns(
    where: Location, names: list[str], key: str | None = None, weights_optional: bool = False
) -> list[str]:
    """The columns of rows, columns and, if there is one, values: by name, or else in order."""
    if key is not None:
        chosen = [name.strip() for name in key.split(",")]
        if len(chosen) in (2, 3) and len(set(chosen) & set(names)) == len(chosen):
            return chosen
    else:
        known = [[name for name in names if name.lower() in usual] for usual in _USUAL_NAMES]
        rest = [name for name in names if not any(name in found for found in known)]
        counts = [len(found) for found in known]
        if counts == [1, 1, 1] or (weights_optional and counts == [1, 1, 0]):
            return [found[0] for found in known if found]
        if len(names) in (2, 3) and len(rest) == counts[: len(names)].count(0) and max(counts) < 2:
            return [(found or [rest.pop(0)])[0] for found in known[: len(names)]]
    raise where.error(
        f"name the columns of rows, columns and values, as in key='row,col,value'; "
        f"it has {', '.join(names)}"
    )


def read(where: Location, key: str | None = None, shape: tuple[int, int] | None = None) -> Stored:
    table = open_table(where)
    names = triple_columns(where, list(table.dtypes), key)
    for name in names[:2]:
        if table.dtypes[name].kind not in "iu":
            raise where.error(f"the column {name!r} holds {table.dtypes[name]}, not indices")
    dtype = checked_dtype(where, table.dtypes[names[2]] if names[2:] else float)
    readers = [partial(_triples, share, names) for share in table.shares]
    sizes = (None, _stated_width(table, names[1])) if shape is None else matrix_shape(where, shape)
    blocks = from_batches("read-parquet", where, readers, dtype, sizes, scanner(table.nbytes))
    return Stored(whole_if_small(table.nbytes, blocks))


def _stated_width(table: Table, name: str) -> int | None:
    """One more than a column's greatest value, if the files' statistics give that."""
    width = 0
    for group in table.groups:
        columns = map(group.column, range(group.num_columns))
        stated = next((c.statistics for c in columns if c.path_in_schema == name), None)
        if not (stated and stated.has_min_max and 0 <= stated.max < 2**62):
            return None
        width = max(width, stated.max + 1)
    return width or None


def _triples(share: Share, names: list[str], count: int) -> Iterator[tuple[np.ndarray, ...]]:
    for columns in share.columns(names[:count]):
        batch = tuple(column.to_numpy(zero_copy_only=False) for column in columns)
        yield batch if len(batch) == count else (*batch, np.ones(len(batch[0])))
