"""A dense block, multiplied by BLAS."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .piece import Piece, Triples

_STRIP = 1 << 15


@dataclass
class Dense(Piece):
    """Adds ``values`` times x[columns] to y[rows]."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    def multiply(self, x: np.ndarray, y: np.ndarray, dot: bool = False) -> float:
        x = x[..., self.columns]
        for rows, values in self._strips(x.dtype):
            y[..., rows] += x @ values.T
        return 0.0

    def multiply_transposed(self, x: np.ndarray, y: np.ndarray) -> None:
        y[..., self.columns] += sum(x[..., rows] @ values for rows, values in self._strips(x.dtype))

    def _strips(self, dtype: np.dtype) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The values as ``dtype``: if they must be converted, a cache's worth at a time."""
        height = (
            len(self.rows) if self.values.dtype == dtype else max(1, _STRIP // len(self.columns))
        )
        for top in range(0, len(self.rows), height):
            yield (
                self.rows[top : top + height],
                self.values[top : top + height].astype(dtype, copy=False),
            )

    def triples(self) -> Triples:
        rows, columns = np.meshgrid(self.rows, self.columns, indexing="ij")
        return rows.ravel(), columns.ravel(), self.values.ravel()
