"""What text, Parquet and DataFrames each give to ``edge_list``: readers of batches of edges."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ..kernels.text.names import Names
from .columns import Chosen, edge_columns
from .file import Location

#: Sources and targets, and weights if there are any.
Edges = tuple[np.ndarray, ...]
#: Gives batches of edges. With ``Names``, their ends are names, and come as their numbers there.
EdgeReader = Callable[[Names | None], Iterable[Edges]]

# What ``edge_columns`` calls each kind of dtype that is not text.
_KINDS = {"i": "integers", "u": "integers", "f": "reals", "b": "reals"}


@dataclass(frozen=True)
class EdgeSource:
    #: None for a DataFrame.
    where: Location | None
    readers: list[EdgeReader]
    #: Whether the vertices have names, and not integers.
    named: bool
    #: About its size, once decompressed.
    nbytes: int
    #: The names on a first line that is a header if no other line has them.
    doubtful: tuple[str, ...] = ()
    directed: bool = True


def typed_edge_columns(
    names: Sequence[str],
    dtypes: Sequence[np.dtype],
    chosen: Chosen,
    ids: str | None,
    ordered: bool = True,
) -> tuple[tuple[int, ...], bool]:
    """As ``edge_columns``, for columns that have dtypes. Also gives whether the ends are names."""
    kinds = [dtype.kind.replace("U", "O") for dtype in dtypes]
    columns = edge_columns(names, [_KINDS.get(kind, "text") for kind in kinds], chosen, ordered)
    ends, weights = {kinds[k] for k in columns[:2]}, {kinds[k] for k in columns[2:]}
    if not (ends <= set("iu" if ids == "integers" else "iuO") and weights <= set("biuf")):
        found = ", ".join(f"{names[k] or k!r} holds {dtypes[k]}" for k in columns)
        raise ValueError(
            f"the ends of edges must be {ids or 'integers or names'}, and weights real numbers, "
            f"but {found}"
        )
    return columns, ids == "names" or "O" in ends


def signed_ids(ids: np.ndarray) -> np.ndarray:
    """Integer ids as int64, or a ValueError."""
    if ids.dtype == np.uint64 and ids.max(initial=0) >> 63:
        raise ValueError("an id is 2**63 or more; pass ids='names'")
    return ids.astype(np.int64, copy=False)
