"""``A[...]`` and ``A.loc[...]``: from labels to positions, and the labels of what is chosen."""

from typing import Any

import numpy as np

from ..algebra.arguments import parse_index
from ..algebra.structure.indexing import both_axes, index
from . import labels, matching
from .base import LabelledBlocks
from .remembered import labelled


class Indexing(LabelledBlocks):
    def __getitem__(self, key: Any) -> Any:
        return self._indexed(key, False)

    @property
    def loc(self) -> "_ByLabel":
        """``A.loc[rows, columns]`` indexes as ``A[...]`` does, but takes integers as labels."""
        return _ByLabel(self)

    def _indexed(self, key: Any, integer_labels: bool) -> Any:
        given = [
            matching.in_order_of(own, at, 0, "the matrix and the mask") if _is_mask(at) else at
            for own, at in zip(self.axes, both_axes(key), strict=True)
        ]
        at = labels.by_position(given, self.axes, integer_labels)
        named = any(new is not old for new, old in zip(at, given, strict=True))
        if named and np.ndim(at[0]) == np.ndim(at[1]) == 1:
            at = [np.asarray(at[0])[:, None], np.asarray(at[1])[None, :]]
        chosen = index(self.blocks, at)
        if not isinstance(chosen, tuple):
            # One row or one column has the labels of the other axis. Pairs of positions have none.
            several = [k for k in (0, 1) if isinstance(at[k], slice) or np.ndim(at[k])]
            if len(several) != 1:
                return chosen
            [k] = several
            positions: Any = parse_index(at[k], self.shape[k], ("row", "column")[k])
            return labelled(chosen, self.axes[k].taken(positions))
        blocks, rows, columns = chosen
        return type(self)(blocks, (self.axes[0].taken(rows), self.axes[1].taken(columns)))


class _ByLabel:
    def __init__(self, matrix: Indexing) -> None:
        self.matrix = matrix

    def __getitem__(self, key: Any) -> Any:
        return self.matrix._indexed(key, True)


def _is_mask(index: Any) -> bool:
    return hasattr(index, "dtype") and index.dtype.kind == "b"
