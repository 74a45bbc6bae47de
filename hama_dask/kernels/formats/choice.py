"""Which formats hold a strip. The choice follows from structure, never from timing."""

import numpy as np

from .piece import Blank, Piece, Strip
from .rows import Rows


def encode(strip: Strip, width: int, square: bool) -> tuple[Piece, list[Strip]]:
    """A lead piece for consecutive rows, and the entries that it leaves to tiles."""
    if not strip.nnz:
        return Blank(int(strip.rows[0]), int(strip.rows[-1]) + 1, np.dtype(strip.values.dtype)), []
    return Rows.encode(strip, width, None, False), []
