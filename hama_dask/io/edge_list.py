"""Edge lists as adjacency matrices, from text, Parquet or a DataFrame."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from ..blocks.grid import Blocks
from ..errors import FormatError, InputError
from ..kernels.sparse.entries import firsts, least, summed
from .columns import Chosen, Column, advice, edge_columns
from .file import File, Location, Path, locate
from .formats import format_of
from .frames import frame_listing, is_frame, plain_dtype
from .parquet.table import open_table
from .text.edges import EdgeText, describe_edges
from .text.fields import shown
from .text.options import TextOptions
from .triples import Ids, Listing, SurveyedListing, survey

_DIGITS = re.compile(r"[-+]?\d+(\.0*)?", re.ASCII)
_BUILDERS = {"first": firsts, "sum": summed, "min": least}
# If at most one id in this many is a word, and the others are integers, the words seem typos.
_IDS_A_TYPO = 10
# What ``edge_columns`` calls each kind of dtype that is not text.
_KINDS = {"i": "integers", "u": "integers", "f": "reals", "b": "reals"}
_FLOAT = np.dtype(float)


def read_edges(
    path: Path,
    directed: bool | None = None,
    duplicates: str = "first",
    storage_options: dict[str, Any] | None = None,
    *,
    source: Column | None = None,
    target: Column | None = None,
    weight: Column | None = None,
    ids: str | None = None,
    **text_options: Any,
) -> tuple[Blocks, np.ndarray]:
    """The float64 adjacency matrix, and the sorted integers or names of its vertices."""
    if duplicates not in tuple(_BUILDERS):
        raise InputError(f"duplicates must be 'first', 'sum' or 'min', not {duplicates!r}")
    if ids not in (None, "integers", "names"):
        raise InputError(f"ids must be 'integers' or 'names', not {ids!r}")
    chosen = Chosen(source, target, weight)
    for_text = [name for name, value in text_options.items() if value is not None]
    where = None if is_frame(path) else locate(path, storage_options)
    if where and not _is_parquet(where):
        text = describe_edges(File(where), TextOptions(**text_options), chosen, ids, directed)
        found = _survey_text(text) if ids else _names_or_integers(text)
    elif for_text:
        raise InputError(
            f"{for_text[0]} does not apply to {where.name if where else 'a DataFrame'}"
        )
    else:
        edges = _parquet_edges(where, chosen, ids) if where else _frame_edges(path, chosen, ids)
        found = survey(replace(edges, undirected=directed is not None and not directed))
    blocks = found.matrix("read-edges", _FLOAT, _BUILDERS[duplicates]).blocks
    return blocks, found.vocabularies[0].labels


def _is_parquet(where: Location) -> bool:
    return format_of(where.suffix) == "parquet" or (where.local and where.fs.isdir(where.path))


def _vertices(named: bool) -> list[Ids]:
    return [Ids(dtype=np.dtype(object if named else np.int64))]


def _parquet_edges(where: Location, chosen: Chosen, ids: str | None) -> Listing:
    table = open_table(where)
    names, dtypes = list(table.dtypes), list(table.dtypes.values())
    with where.naming_faults():
        at, axes = _typed_columns(names, dtypes, chosen, ids, table.ordered)
    return table.listing(where, [names[k] for k in at], axes)


def _frame_edges(frame: Any, chosen: Chosen, ids: str | None) -> Listing:
    # A column that has only a number counts as unnamed.
    names = [name if isinstance(name, str) else "" for name in frame.columns]
    try:
        at, axes = _typed_columns(names, list(map(plain_dtype, frame.dtypes)), chosen, ids, True)
    except ValueError as error:
        raise InputError(str(error)) from None
    return frame_listing(frame.iloc[:, list(at)], axes, _FLOAT)


def _typed_columns(
    names: Sequence[str], dtypes: Sequence[np.dtype], chosen: Chosen, ids: str | None, ordered: bool
) -> tuple[tuple[int, ...], list[Ids]]:
    """As ``edge_columns``, for columns that have dtypes. Also gives what the vertices are."""
    kinds = [dtype.kind.replace("U", "O") for dtype in dtypes]
    columns = edge_columns(names, [_KINDS.get(kind, "text") for kind in kinds], chosen, ordered)
    ends, weights = {kinds[k] for k in columns[:2]}, {kinds[k] for k in columns[2:]}
    if not (ends <= set("iu" if ids == "integers" else "iuO") and weights <= set("biuf")):
        found = ", ".join(f"{names[k] or k!r} holds {dtypes[k]}" for k in columns)
        raise ValueError(
            f"the ends of edges must be {ids or 'integers or names'}, and weights real numbers, "
            f"but {found}"
        )
    return columns, _vertices(ids == "names" or "O" in ends)


def _names_or_integers(text: EdgeText) -> SurveyedListing:
    """Ids are integers if all are, and else names. A few words among integers are refused."""
    if not text.named:
        with suppress(FormatError):  # A name may come late. Any other fault will be met again.
            return _survey_text(text)
    found = _survey_text(replace(text, named=True))
    labels = found.vocabularies[0].labels
    few = max(1, len(labels) // _IDS_A_TYPO)
    # Words sort after digits, so a search from the end soon finds more than a few.
    words = (name for name in reversed(labels) if not _DIGITS.fullmatch(name))
    if 0 < len(list(islice(words, few + 1))) <= few < len(labels) - 1:
        as_integers = replace(text, named=False, table=replace(text.table, strict_ids=False))
        try:
            _survey_text(as_integers)
        except FormatError as error:  # It names the line.
            options = advice("ids='names'")
            raise FormatError(f"{error}, though most ids are. Mend it, or {options}") from None
    return found


def _survey_text(text: EdgeText) -> SurveyedListing:
    """It refuses a first line whose names occur nowhere else."""
    listing, doubtful = text.listing(_vertices(text.named)), text.doubtful
    found = survey(replace(listing, undirected=not text.directed, watched=doubtful))
    if doubtful and found.mentions == len(doubtful):
        words = " or ".join(map(shown, doubtful))
        raise text.file.error(
            f"the first line may be a header, since no other has {words}; "
            + advice("header=True", "header=False")
        )
    return found
