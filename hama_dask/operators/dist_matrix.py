"""A partitioned matrix as an operator. Its product is a fan-out, local products and a fan-in."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..kernels.formats.piece import Piece, Triples
from ..kernels.sparse.csr import wrap
from ..kernels.vector import vectors
from ..kernels.vector.elementwise import copy, counting
from .comm import Comm
from .exchange import Exchange
from .linop import LinOp
from .local_matrix import LocalMatrix, View
from .row_matrix import RowMatrix, RowsBuilder
from .vector import IndexMap, Vector

Array = np.ndarray


class DistMatrix(LinOp):
    has_entries = takes_columns = True

    def __init__(
        self,
        comm: Comm,
        shape: tuple[int, int],
        dtype: np.dtype,
        entries: int,
        view: View,
        parts: list[LocalMatrix],
    ) -> None:
        """``shape`` and ``parts`` are as they are stored. All else is as ``view`` shows them."""
        down, across = ([part.halo(view.side(side)) for part in parts] for side in ("u", "v"))
        height, width = shape[::-1] if view.transposed else shape
        super().__init__(
            IndexMap(comm, height, [halo.owned for halo in down], "u"),
            IndexMap(comm, width, [halo.owned for halo in across], "v"),
            dtype,
        )
        self.view, self.parts, self.entries = view, parts, entries
        #: With ``triples``, these make a product over any semiring.
        self.row_exchange, self.column_exchange = Exchange(comm, down), Exchange(comm, across)
        self._before: dict[Any, list[Array]] = {}

    def apply(self, x: Vector, y: Vector) -> None:
        self._conjugating(x, y, False, self.view.conjugated)

    def apply_adjoint(self, x: Vector, y: Vector) -> None:
        self._conjugating(x, y, True, self.dtype.kind == "c" and not self.view.conjugated)

    def apply_dot(self, x: Vector, y: Vector) -> Any:
        if x.dtype.kind != "f" or self.view.transposed:
            return super().apply_dot(x, y)
        self._count_product()
        sizes = tuple(0 if part.touched is None else len(part.touched) for part in self.parts)
        tail, dtype, _ = kind = x[0].shape[1:], x.dtype, sizes
        if kind not in self._before:
            self._before[kind] = [np.empty((size, *tail), dtype) for size in sizes]
        dots = self._product(self.parts, x, y, False, self._before[kind])
        for k, (part, before) in enumerate(zip(self.parts, self._before[kind], strict=True)):
            if part.touched is None:
                dots[k] = vectors.dot(x[k], y[k])
            elif len(before):
                dots[k] += vectors.dot_of_change(x[k], y[k], part.touched, before)
        return self.comm.reduce(dots, np.add)

    def apply_magnitudes(self, x: Vector, y: Vector, power: int = 1) -> None:
        self._product([part.magnitudes(power) for part in self.parts], x, y, False)

    def apply_adjoint_magnitudes(self, x: Vector, y: Vector, power: int = 1) -> None:
        self._product([part.magnitudes(power) for part in self.parts], x, y, True)

    def _count_product(self) -> None:
        for part in self.parts:
            part.count_product()

    def _conjugating(self, x: Vector, y: Vector, backwards: bool, conjugate: bool) -> None:
        self._count_product()
        if conjugate:
            self.comm.each(np.conjugate, x, x)
        self._product(self.parts, x, y, backwards)
        if conjugate:
            self.comm.each(np.conjugate, x, x)
            self.comm.each(np.conjugate, y, y)

    def _product(
        self,
        parts: list[LocalMatrix],
        x: Vector,
        y: Vector,
        backwards: bool,
        before: list[Array] | None = None,
    ) -> list[Any]:
        """With ``before``, gives each part's xᵀy after its leads, and saves y[touched] there."""
        inward, outward = (self.column_exchange, self.row_exchange)[:: -1 if backwards else 1]
        transposed = backwards != self.view.transposed
        alone, dots = not (inward.peers or outward.peers), []
        self.comm.endpoint.check()
        on_the_way = None if alone else inward.start_fan_out(x)
        for k, part in enumerate(parts):
            fused = before is not None and part.touched is not None
            dots.append(part.multiply_leads(x[k], y[k], transposed, fused))
            if before is not None and len(before[k]):
                vectors.gather(y[k], part.touched, before[k])
        if on_the_way is None:
            for part, source, target in zip(parts, x, y, strict=True):
                part.multiply_rest((source, source[:0]), (target, target[:0]), transposed)
            return dots
        borrowed, partial = inward.finish_fan_out(on_the_way), outward.buffers(y).borrowed
        for k, part in enumerate(parts):
            part.multiply_rest((x[k], borrowed[k]), (y[k], partial[k]), transposed)
        outward.fan_in(None, y)
        return dots

    def diagonal(self) -> Vector:
        diagonal, partial = Vector((), self.range), []
        for part in self.parts:
            held = part.diagonal
            own = held[: len(part.u.owned)]
            diagonal.append(copy(own) if held is part.kept_diagonal else own)
            partial.append(held[len(part.u.owned) :])
        stored_rows = self.column_exchange if self.view.transposed else self.row_exchange
        stored_rows.fan_in(partial, diagonal)
        if self.view.conjugated:
            self.comm.each(np.conjugate, diagonal, diagonal)
        return diagonal

    def rows(self) -> RowMatrix:
        dtype = np.result_type(self.dtype, np.float32 if self.dtype.kind in "fc" else np.float64)
        if len(self.comm.peer_of) == 1 and (ready := self._as_rows(self.parts[0])):
            block = ready[0]
            values = block.data.astype(dtype, copy=False)
            return RowMatrix.of_blocks(
                self.range, [wrap(values, block.indices, block.indptr, block.shape)]
            )
        pieces: Sequence[Iterable[Triples | Piece]] = self.triples()
        if not (self.view.transposed or self.view.conjugated):
            pieces = [chain(part.leads, part.added_triples()) for part in self.parts]
        return RowMatrix.of_pieces(self.range, pieces, *self.borrowed_slots(), dtype)

    def dense_rows(self, dtype: np.dtype) -> Vector:
        rows, partial, offsets = Vector((), self.range), [], self.range.offsets
        shares = zip(self.comm.numbers, self.triples(), *self.borrowed_slots(), strict=True)
        for part, pieces, down, across in shares:
            own = np.arange(*offsets[part : part + 2])
            slots, held = (
                np.append(own, across),
                np.zeros((len(own) + len(down), offsets[-1]), dtype),
            )
            for i, j, values in pieces:
                held[i, slots[j]] = values
            rows.append(held[: len(own)])
            partial.append(held[len(own) :])
        # An exchange of its own, so that these large buffers are not kept.
        Exchange(self.comm, self.row_exchange.halos).fan_in(partial, rows)
        return rows

    def borrowed_slots(self) -> tuple[list[Array], list[Array]]:
        """For each part of a square matrix, the slots of the rows and columns that it borrows."""
        spans = (self.range.offsets[p : p + 2] for p in self.comm.numbers)
        slots = Vector((counting(first, last, np.int64) for first, last in spans), self.range)
        return self.row_exchange.fan_out(slots), self.column_exchange.fan_out(slots)

    def triples(self) -> list[Iterator[Triples]]:
        """Each part's entries, a piece at a time. Owned rows and columns come before borrowed."""
        return [map(self._seen, part.triples()) for part in self.parts]

    def _seen(self, triples: Triples) -> Triples:
        self.comm.endpoint.check()
        rows, columns, values = triples
        values = values.conj() if self.view.conjugated else values
        return (columns, rows, values) if self.view.transposed else (rows, columns, values)

    def held(self) -> list[tuple[Array, Array]]:
        """For each part, the global index of each row and of each column of ``triples``."""
        pairs = zip(self.row_exchange.halos, self.column_exchange.halos, strict=True)
        return [(down.held, across.held) for down, across in pairs]

    def _as_rows(self, part: LocalMatrix) -> tuple[sp.csr_array, int] | None:
        return None if self.view.transposed or self.view.conjugated else part.as_rows()

    def local_rows(self) -> list[tuple[sp.csr_array, int]]:
        """Each part's entries as one block, and the first of its owned columns.

        Owned rows come first. Borrowed columns keep their order, but may lie on both sides.
        """
        found = []
        for k, (part, pieces) in enumerate(zip(self.parts, self.triples(), strict=True)):
            if (ready := self._as_rows(part)) is None:
                halos = self.row_exchange.halos[k], self.column_exchange.halos[k]
                builder = RowsBuilder((len(halos[0].held), len(halos[1].held)), part.dtype)
                for piece in pieces:
                    builder.add(piece)
                ready = builder.finish(), 0
            found.append(ready)
        return found
