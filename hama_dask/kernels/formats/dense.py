"""A dense block, multiplied by BLAS."""

from dataclasses import dataclass

import numpy as np

from .piece import Piece, Triples


@dataclass
class Dense(Piece):
    """Adds ``values`` times x[columns] to y[rows]."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    def multiply(self, x: np.ndarray, y: np.ndarray, dot: bool = False) -> float:
        y[..., self.rows] += _product(x[..., self.columns], self.values.T)
        return 0.0

    def multiply_transposed(self, x: np.ndarray, y: np.ndarray) -> None:
        y[..., self.columns] += _product(x[..., self.rows], self.values)

    def triples(self) -> Triples:
        rows, columns = np.meshgrid(self.rows, self.columns, indexing="ij")
        return rows.ravel(), columns.ravel(), self.values.ravel()


def _product(x: np.ndarray, values: np.ndarray) -> np.ndarray:
    if values.dtype == x.dtype and x.dtype.kind in "fc":
        return x @ values
    # matmul would convert the whole block first.
    return np.einsum("...i,ij->...j", x, values, dtype=x.dtype)
