"""A sparse matrix as text, with a row, a column and a value on each line."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..columns import advice, triple_columns
from ..file import File
from ..limits import matrix_shape
from ..stored import StoredMatrix
from ..triples import Ids, survey
from ..vocabulary import Vocabulary
from .edges import EdgeText, examine_list, field_slots, undirected_comment
from .fields import is_name, is_number, parse_integer
from .lines import line_number
from .options import TextOptions
from .table import Table

_INDICES = ("row", 0, 2**62 - 1, 0), ("column", 0, 2**62 - 1, 0)
_PLAIN_INTEGER = re.compile(r"0|-?[1-9]\d{0,19}", re.ASCII)


def read_triples(
    file: File, options: TextOptions, key: str | None, shape: Any, ids: str | None
) -> StoredMatrix:
    text = _describe(file, options, key, ids)
    sizes = (None, None) if shape is None else matrix_shape(file.where, shape)
    labels = (np.dtype(object), partial(_arranged, file, ids)) if text.named else ()
    axes = [Ids(size, *labels) for size in sizes]
    return survey(text.listing(axes)).matrix("read-csv", np.dtype(float))


def _describe(file: File, options: TextOptions, key: str | None, ids: str | None) -> EdgeText:
    wanted = [name.strip() for name in (key or "").split(",") if name.strip()]
    layout = examine_list(file, options, [name for name in wanted if not name.isdigit()])
    if not layout.rows:
        return EdgeText(file, Table(2, _INDICES), None)
    if line := undirected_comment(layout):
        what = "each entry stands for two, as hd.graph.read_edges reads them. For those listed only"
        raise layout.doubt(what, f"skiprows={line_number(file, line.start)}", line=line)
    with file.where.naming_faults():
        columns = triple_columns(layout.names or list(map(str, range(layout.width))), key)
    named = ids == "names" or any(is_name(f) for k in columns[:2] for f in layout.column(k))
    unsure = options.header is None and not layout.names
    if named and unsure and not any(map(is_number, layout.rows[0])):
        raise layout.doubt("this may be an entry, or a header", "header=True", "header=False")
    slots = tuple(field_slots(tuple(columns), layout.width))
    table = layout.table(len(columns), columns[2:], integers=_INDICES, leading=slots)
    if named:
        return EdgeText(file, table, layout.body(table, named), named)
    hint = "; if the ids are names, " + advice("ids='names'")
    return EdgeText(
        file, replace(table, guessed_comments=False, id_hint=hint), layout.lines[0].start
    )


def integer_labels(fields: Sequence[str]) -> np.ndarray | None:
    """The integers that all the fields spell in the plainest way, if they do and those fit."""
    if all(map(_PLAIN_INTEGER.fullmatch, fields)):
        for dtype in np.int64, np.uint64:
            with suppress(OverflowError):
                return np.array(list(map(int, fields)), dtype)
    return None


def _arranged(file: File, ids: str | None, found: Vocabulary) -> Vocabulary:
    """Both axes were read as text, but one may hold integers: labels with ``ids``, or positions."""
    spelled: Any = found.labels
    if ids == "names":
        if (integers := integer_labels(spelled)) is None:
            return found
        labels, places = np.unique(integers, return_inverse=True)
        return found.moved(places, labels)
    words = [name for name in spelled if not is_number(name)]
    if 2 * len(words) >= len(spelled):
        return found
    try:  # A few words among numbers are more likely mistakes than names.
        places = np.array([parse_integer(name, "id", 0, 2**62 - 1) for name in spelled])
    except ValueError as error:
        raise file.error(f"{error}; if the ids are names, " + advice("ids='names'")) from None
    return found.moved(places, None)
