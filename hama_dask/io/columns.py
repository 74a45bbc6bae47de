"""Which columns of a table, in text or Parquet, hold a graph's edges or a matrix's triples."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from ..errors import InputError

#: A column's name, or its position from 0.
Column = str | int

# An error lists this many columns at most.
_MOST_LISTED = 12


class Chosen(NamedTuple):
    """The columns that the caller named. A ``weight`` of False says that there is none."""

    source: Column | None = None
    target: Column | None = None
    weight: Column | None = None


def _pattern(words: str, ending: str = "") -> re.Pattern[str]:
    """Matches any of some patterns, which are parted by blanks, and then the ``ending``."""
    return re.compile(f"({words.replace(' ', '|')}){ending}", re.IGNORECASE)


_ID = "[ _]?(node|vertex)?[ _]?(id)?"
_NTH = "(node|vertex|id)[_\\s]?"
_SOURCE = _pattern(f"source src from origin start sender {_NTH}[1a] row(_index)?", _ID)
_TARGET = _pattern(f"target dst to dest(ination)? end receiver {_NTH}[2b] col(umn|_index)?", _ID)
# Pairs of names for the two ends, the surest first: from and to may also be times or places.
_ENDS = [
    (_pattern("source src", _ID), _pattern("target dst", _ID)),
    (_SOURCE, _TARGET),
    (_pattern("i r rows"), _pattern("j c cols columns")),
]
_WEIGHT = _pattern(
    r"(.*[_\s])?(weights? score amount count) wt? values? vals? data cost length dist(ance)? "
    "capacity rating n freq(uency)? similarity strength flow"
)
_TIMES = r"(.*[_\s])?(unix|date)?(time|date)(stamp)?([_\s].*)? ts year day since when created .*_at"
_NO_WEIGHT = _pattern(f"{_TIMES} type label id key index")
# Names for a matrix's rows, columns and values. They count only as a whole set.
_INDEX = "([ _]?(id|idx|index))?"
_VALUE = _pattern("val(ue)?s? data weight count rating score")
_TRIPLES = [
    (_pattern("rows?", _INDEX), _pattern("col(umn)?s?", _INDEX), _VALUE),
    (_pattern("source src from"), _pattern("target dst to"), _VALUE),
    (_pattern("i"), _pattern("j"), _pattern(f"{_VALUE.pattern} v x")),
    (_pattern("r"), _pattern("c"), _pattern(f"{_VALUE.pattern} v x")),
]
# Columns that surely identify something, and do not measure it.
_IDS = _pattern(
    "row col column i j source src from target dst to user item movie product customer doc "
    "document term word cell gene node vertex .*[_\\s](id|idx|index) .*(?-i:Id|ID)",
    _INDEX,
)


def advice(*choices: str) -> str:
    """Options that would settle a doubt, such as ``"header=True"``, and their flags."""
    names = dict.fromkeys(re.findall(r"(?:^|, )(\w+)=", ", ".join(choices)))
    flags = ", ".join("--" + name.replace("_", "-") for name in names)
    flags = flags.replace("--header", "--header or --no-header")
    flags = flags.replace("--directed", "--directed or --undirected")
    return f"pass {' or '.join(choices)} (in a command, {flags})"


def position(column: Column, names: Sequence[str], option: str) -> int:
    """Where a column that an option names is. Commands give positions as text too."""
    if isinstance(column, str) and column and column in names:
        if names.count(column) > 1:
            raise InputError(f"{option}={column!r} names several columns; give its position")
        return names.index(column)
    if re.fullmatch("[0-9]+", str(column)) and int(column) < len(names):
        return int(column)
    known = f", or one of {_listed(names)}" if any(names) else ""
    raise InputError(
        f"{option} must be a position from 0 to {len(names) - 1}{known}, not {column!r}"
    )


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:_MOST_LISTED])) + ", ..." * (len(names) > _MOST_LISTED)


def _matching(pattern: re.Pattern[str], names: Sequence[str]) -> list[int]:
    return [k for k, name in enumerate(names) if pattern.fullmatch(name.lstrip("#"))]


def names_the_ends(names: Sequence[str]) -> bool:
    """Whether a line surely is a header. Single letters could as well be vertices."""
    return all(_matching(pattern, names) for pattern in (_SOURCE, _TARGET))


def names_a_time(name: str) -> bool:
    return _pattern(_TIMES).fullmatch(name) is not None


def edge_columns(
    names: Sequence[str], kinds: Sequence[str], chosen: Chosen, ordered: bool = True
) -> tuple[int, ...]:
    """The positions of the source, the target and, if there is one, the weight.

    ``kinds`` says whether each column holds "integers", "reals", "text", "dates" or "nothing".
    Unless the columns are ``ordered``, only their names count. A ValueError names the doubt.
    """
    given = {
        option: position(column, names, option)
        for option, column in chosen._asdict().items()
        if column is not None and column is not False
    }
    if len(set(given.values())) < len(given):
        raise InputError("source, target and weight must be different columns")
    ends = _ends(names, kinds, given, chosen.weight is not None, ordered)
    if chosen.weight is not None:
        return (*ends, given["weight"]) if "weight" in given else ends
    others = [k for k in range(len(names)) if k not in ends]
    weights = [k for k in others if names[k].lower() == "weight"]
    weights = weights or [k for k in others if _WEIGHT.fullmatch(names[k]) and kinds[k] != "text"]
    if len(weights) == 1:
        return *ends, *weights
    # If no name says so, only the column after the ends can have the weights.
    after = max(ends) + 1
    if not weights:
        if (
            after == len(names)
            or kinds[after] in ("text", "dates")
            or _NO_WEIGHT.fullmatch(names[after])
        ):
            return ends
        if kinds[after] == "reals" or not any(names):
            return *ends, after
    options = [f"weight={names[k] or k!r}" for k in weights or [after]]
    raise ValueError(
        f"it is not clear which column has weights; {advice(*options, 'weight=False')}"
    )


def _ends(
    names: Sequence[str],
    kinds: Sequence[str],
    given: dict[str, int],
    weight_given: bool,
    ordered: bool,
) -> tuple[int, int]:
    """The source and the target: as ``given``, by their names, or else the first two columns.

    ``weight_given`` is whether the caller has said which column has weights, or that none has.
    """
    free = [k for k in range(len(names)) if k not in given.values()]
    for patterns in _ENDS:
        sources, targets = (
            [given[option]] if option in given else [k for k in _matching(p, names) if k in free]
            for option, p in zip(("source", "target"), patterns, strict=True)
        )
        if len(sources) == len(targets) == 1:
            if _may_be_a_period(names, kinds, sources[0]) and "source" not in given:
                ordered = False
                break
            return sources[0], targets[0]
    if any(names):  # An unnamed column among named ones is an index.
        free = [k for k in free if names[k]]
    order = iter(free)
    source, target = (given[o] if o in given else next(order, -1) for o in ("source", "target"))
    rest = list(order)
    if ordered and min(source, target) >= 0:
        swapped = _TARGET.fullmatch(names[source]) or _SOURCE.fullmatch(names[target])
        if not swapped and (
            not rest or _order_decides(names, kinds, source, target, rest, weight_given)
        ):
            return source, target
    likely = [k for k in free if kinds[k] != "reals" and not _WEIGHT.fullmatch(names[k])]
    pairs = list(pairwise(names[k] or k for k in likely[:3])) or [(0, 1)]
    raise ValueError(
        "it is not clear which columns are the ends of the edges; for example, "
        + advice(*(f"source={first!r}, target={second!r}" for first, second in pairs))
        + (f". The columns are {_listed(names)}" if any(names) else "")
    )


def _may_be_a_period(names: Sequence[str], kinds: Sequence[str], source: int) -> bool:
    """In ``person,company,from,to``, the last two may be years, and the first two the ends."""
    before = [name for name in names[:source] if name and not _NO_WEIGHT.fullmatch(name)]
    return (
        names[source].lower() in ("from", "start") and kinds[source] != "text" and len(before) > 1
    )


def _order_decides(
    names: Sequence[str],
    kinds: Sequence[str],
    source: int,
    target: int,
    rest: list[int],
    weight_given: bool,
) -> bool:
    """Whether two columns can be vertices, and the next could not just as well be."""
    numbered, third = kinds[source] == kinds[target] == "integers", rest[0]
    if not any(names):
        return kinds[third] != "text" or numbered or weight_given
    meant = [bool(_WEIGHT.fullmatch(name) or _NO_WEIGHT.fullmatch(name)) for name in names]
    # The first two are no vertices if named as weights or times. A short name could be either.
    if any(meant[k] and names[k].lower() not in ("id", "n", "w") for k in (source, target)):
        return False
    unlike = kinds[third] in ("reals", "dates", "nothing") or (kinds[third] == "text" and numbered)
    return meant[third] or (
        unlike and not any(kinds[k] == kinds[third] == "text" for k in rest[1:])
    )


def names_triples(names: Sequence[str]) -> bool:
    """Whether a header says that its table lists a sparse matrix's entries."""
    return bool(re.fullmatch(r",?rows?,col(umn)?s?,(val(ue)?s?|data)", ",".join(names), re.I))


def names_an_id(name: str) -> bool:
    return _IDS.fullmatch(name) is not None


def triple_columns(names: Sequence[str], key: str | None, ordered: bool = True) -> list[int]:
    """The positions of rows, columns and any values: by ``key``, by name, or else in order."""
    if key is not None:
        chosen = [position(name.strip(), names, "each column in key") for name in key.split(",")]
    else:
        named = [k for k, name in enumerate(names) if name]  # The others are an index.
        chosen = _by_name(names, named) or (named if ordered and _in_order(names, named) else [])
    if len(set(chosen)) == len(chosen) in (2, 3):
        return chosen
    raise ValueError(
        "name the columns of rows, columns and values, as in key='row,col,value'; "
        f"it has {_listed(names)}"
    )


def _by_name(names: Sequence[str], named: list[int]) -> list[int]:
    """Where the rows and the columns have a pair of names, one more column is the values."""
    for patterns in _TRIPLES:
        rows, columns, values = (_matching(pattern, names) for pattern in patterns)
        rest = [k for k in named if k not in rows + columns]
        if len(rows) == len(columns) == 1 and (len(rest) < 2 or len(values) == 1):
            return rows + columns + (values or rest)
    return []


def _in_order(names: Sequence[str], named: list[int]) -> bool:
    """Whether no column has the usual name of another role than its place gives it."""
    roles = [_matching(pattern, names) for pattern in _TRIPLES[0]]
    return all(named[role : role + 1] == found for role, found in enumerate(roles) if found)
