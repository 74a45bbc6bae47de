"""A part of a matrix as Dask holds it, with some pieces perhaps in a worker's scratch file."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..kernels.formats.piece import Piece
from ..operators.local_matrix import LocalMatrix
from ..shuffle.worker_store import Ticket
from .streamed import Streamed, local_file


@dataclass
class Part(LocalMatrix):
    #: For the file of the pieces that are on disk, until the part is ``opened``.
    ticket: Ticket | None = None

    def __getstate__(self) -> tuple[dict[str, Any], int | None]:
        """A constant diagonal is one value repeated by its strides. Pickle would copy it out."""
        diagonal = self.kept_diagonal
        if diagonal is None or diagonal.strides[0]:
            return vars(self), None
        return {**vars(self), "kept_diagonal": diagonal[:1].copy()}, len(diagonal)

    def __setstate__(self, state: tuple[dict[str, Any], int | None]) -> None:
        fields, repeats = state
        vars(self).update(fields)
        if repeats is not None:
            self.kept_diagonal = np.broadcast_to(fields["kept_diagonal"], repeats)

    def opened(self) -> "Part":
        """The part, ready to multiply in this process. Call it on a task's own thread."""
        if self.ticket is None:
            return self
        file = local_file(self.ticket)

        def bound(pieces: list[Piece]) -> list[Piece]:
            return [replace(p, file=file) if isinstance(p, Streamed) else p for p in pieces]

        rest = {quadrant: bound(pieces) for quadrant, pieces in self.rest.items()}
        return replace(self, leads=bound(self.leads), rest=rest, ticket=None)

    @property
    def streamed(self) -> bool:
        return any(isinstance(piece, Streamed) for piece in self.pieces)
