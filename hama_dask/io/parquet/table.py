"""The columns of a Parquet table, in one file or a folder of them, and shares for tasks to read."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ...blocks.graphs import constant
from ...blocks.sizes import block_count
from ...errors import import_extra
from ...kernels.text.names import Names
from ...shuffle.entries import batch_length
from ..file import File, Location
from ..triples import Ids, Listing, TripleBatch
from ..vocabulary import as_ids, number_strings
from .folders import table_files

# Arrow's allocator keeps many times the bytes of a batch, outside our budget, so batches are this
# many times shorter than those of other readers.
_ARROW_OVERHEAD = 4
# Two 32-bit positions and a double.
_TRIPLE_BYTES = 16
# Without a buffer, Arrow reads a row group's whole column at once.
_BUFFER = 1 << 20
# What pandas and Dask call an index that has no name.
_UNNAMED = re.compile(r"__index_level_\d+__|__null_dask_index__")


@dataclass(frozen=True)
class Share:
    """Some row groups of one file."""

    source: File
    groups: list[int]
    batch: int
    #: The value of each column that the table was partitioned by, which is in the file's path.
    partition: dict[str, Any]

    def columns(self, names: list[str]) -> Iterator[list[Any]]:
        """Batches of Arrow arrays."""
        stored = [name for name in names if name not in self.partition]
        with _opened(self.source) as table:
            for group in self.groups:  # Given several, Arrow reads ahead through them all.
                for batch in table.iter_batches(self.batch, [group], stored, use_threads=False):
                    yield [self._column(batch, name) for name in names]

    def triples(
        self, columns: list[str], dtypes: Sequence[Any], count: int, names: Sequence[Names | None]
    ) -> Iterator[TripleBatch]:
        for arrays in self.columns(columns[:count]):
            with self.source.where.naming_faults():
                ids = list(map(_ids, arrays, dtypes, names))
            yield *ids, *(values.to_numpy(zero_copy_only=False) for values in arrays[2:])

    def _column(self, batch: Any, name: str) -> Any:
        if name in self.partition:
            column = import_extra("pyarrow", "parquet").repeat(self.partition[name], len(batch))
        elif name in batch.schema.names:
            column = batch[name]
        else:
            raise self.source.error(
                f"the index {name!r} is not stored; save it after reset_index()"
            )
        if column.null_count:
            raise self.source.error(f"the column {name!r} has missing values")
        try:
            return _plain(column)
        except ValueError as error:
            raise self.source.error(f"cannot use the column {name!r} ({error})") from error


def _ids(array: Any, dtype: np.dtype | None, names: Names | None) -> np.ndarray:
    if names is not None:
        return number_strings(array, names)
    return as_ids(array.to_numpy(zero_copy_only=False), dtype)


def _plain(column: Any) -> Any:
    """Databases export numbers as decimals, and older writers export text as bytes."""
    types = import_extra("pyarrow", "parquet").types
    if types.is_decimal(column.type):
        return column.cast("float64" if column.type.scale > 0 else "int64")
    if types.is_binary(column.type) or types.is_fixed_size_binary(column.type):
        return column.cast("large_string")
    return column


@dataclass(frozen=True)
class ParquetTable:
    #: Of the columns, in the order of the frame that was saved. Levels of its index come first.
    dtypes: dict[str, np.dtype]
    #: Whether that order may decide which columns are meant.
    ordered: bool
    shares: list[Share]
    #: About the size of the triples.
    nbytes: int
    #: What the writer noted in the footer, if the table is one file.
    metadata: dict[bytes, bytes]

    def listing(self, where: Location, columns: list[str], axes: Sequence[Ids]) -> Listing:
        dtypes = axes[0].dtype, axes[-1].dtype
        readers = [constant(partial(share.triples, columns, dtypes)) for share in self.shares]
        return Listing(where, readers, self.nbytes, axes)


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    arrow, parquet = (import_extra(name, "parquet") for name in ("pyarrow", "pyarrow.parquet"))
    with file.open() as stream:
        try:
            # By name, Arrow reads without the GIL.
            source = file.where.path if file.where.local else stream
            with parquet.ParquetFile(source, buffer_size=_BUFFER, pre_buffer=False) as table:
                yield table
        except arrow.ArrowException as error:
            raise file.error(f"cannot read it as Parquet ({error})") from error


def open_table(where: Location) -> ParquetTable:
    """The columns, and shares of about a block each."""
    (files, partitions), sizes, schemas = table_files(where), [], []
    for file, partition in zip(files, partitions, strict=True):
        with _opened(file) as table:
            groups = map(table.metadata.row_group, range(table.num_row_groups))
            sizes.append([group.num_rows for group in groups])
            schema, metadata = table.schema_arrow, table.metadata.metadata
        empty = schema.empty_table()
        schemas.append({name: _plain(empty[name]).to_numpy().dtype for name in schema.names})
        for name, value in partition.items():
            schemas[-1].setdefault(
                name, np.dtype(type(value) if type(value) in (int, float) else "O")
            )
    # A file with no rows may not know the types of its columns.
    filled_files = [k for k, counts in enumerate(sizes) if sum(counts)] or [0]
    common = _common_dtypes([(files[k], schemas[k]) for k in filled_files])
    rows = sum(map(sum, sizes))
    most = max(1, rows // block_count(_TRIPLE_BYTES * rows))
    shares, batch = [], batch_length() // _ARROW_OVERHEAD
    for file, counts, partition in zip(files, sizes, partitions, strict=True):
        # Each row group goes to the share in which its first row falls.
        homes = (np.cumsum(counts, dtype=np.int64) - counts) // most
        partition = {name: value for name, value in partition.items() if name not in schema.names}
        shares += [
            Share(file, np.flatnonzero(homes == k).tolist(), batch, partition)
            for k in np.unique(homes)
        ]
    names, ordered = _frame_order(list(common), schema)
    dtypes = {name: common.get(name, np.dtype(np.int64)) for name in names}
    metadata = metadata if metadata and len(files) == 1 else {}
    return ParquetTable(dtypes, ordered, shares, _TRIPLE_BYTES * rows, metadata)


def _common_dtypes(schemas: list[tuple[File, dict[str, np.dtype]]]) -> dict[str, np.dtype]:
    """Files may hold a column's numbers in different widths."""
    first, common = schemas[0][0], dict(schemas[0][1])
    for file, dtypes in schemas[1:]:
        for name in common.keys() | dtypes.keys():
            kinds = {own[name].kind if name in own else "-" for own in (common, dtypes)}
            if len(kinds) > 1 and not kinds <= set("biuf"):
                raise file.error(
                    f"its columns differ from those of {first.where.name}: see {name!r}"
                )
            common[name] = np.result_type(common[name], dtypes[name])
    return common


def _frame_order(names: list[str], schema: Any) -> tuple[list[str], bool]:
    """The columns as pandas' metadata orders them, and whether that order tells their meaning."""
    frame = schema.pandas_metadata or {}
    index = [n if isinstance(n, str) else n["name"] for n in frame.get("index_columns", ())]
    if len(index) == 1 and (index[0] is None or _UNNAMED.fullmatch(str(index[0]))):
        names, index = [name for name in names if name != index[0]], []  # These only number rows.
    listed = [column.get("field_name") for column in frame.get("columns", ())]
    known = set(names) <= set(listed)
    rest = [name for name in (listed if known else names) if name in names and name not in index]
    # One named index may hold the rows of a matrix, or only ids of the entries.
    return [*map(str, index), *rest], len(index) != 1 and (known or set(names) <= set(schema.names))
