"""One thread's share of a resident run: the implementation of ``Space``."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..kernels import vectors
from ..kernels.formats.piece import Triples
from ..partitioning.plan import Halo
from ..space import Side, Vector
from .bundle import Bundle
from .diagonal import RowsBuilder, diagonal_blocks
from .messages.exchange import Exchange, Gather, gather_steps, raw
from .messages.links import Endpoint
from .messages.records import RecordExchange
from .part import Part, View, sides
from .plain import PlainPart

Array = np.ndarray
# Peers compare clocks this often, since only all together can take a checkpoint.
_MEETING = 0.2


@dataclass
class Checkpoints:
    """How often to save, given the bytes of a part's state, and where to."""

    interval: Callable[[int], float]
    save: Callable[[Bundle], None]


class Peer:
    """``Space`` documents the methods that programs call. The rest are for the host."""

    def __init__(
        self,
        shape: tuple[int, int],
        dtype: np.dtype,
        view: View,
        parts: dict[int, Part],
        peer_of: Sequence[int],
        endpoint: Endpoint,
        checkpoints: Checkpoints | None = None,
    ) -> None:
        self.shape = (shape[1], shape[0]) if view.transposed else shape
        self.dtype, self.view, self.endpoint, self.peer_of = dtype, view, endpoint, peer_of
        self.numbers, self.parts = list(parts), list(parts.values())
        self.rank = peer_of[self.numbers[0]]
        self.history: list[float] = []
        self.resumed: dict[str, Any] = {}
        self._exchanges: dict[Any, Exchange] = {}
        self._gathers: dict[Any, Gather] = {}
        self._before: dict[np.dtype, list[Array]] = {}
        self._checkpoints = checkpoints
        self._stride = self._countdown = 1
        self._met = self._saved = time.monotonic()

    def zeros(self, side: Side, dtype: Any, count: int | None = None) -> Vector:
        tail = () if count is None else (count,)
        return Vector((np.zeros((*tail, len(own)), dtype) for own in self.indices(side)), side)

    def indices(self, side: Side) -> Vector:
        return Vector((part.halo(self.view.side(side)).owned for part in self.parts), side)

    def each(self, kernel: Callable[..., Any], *arguments: Any) -> list[Any]:
        return [
            kernel(*[a[k] if type(a) is Vector else a for a in arguments])
            for k in range(len(self.parts))
        ]

    def total(self, kernel: Callable[..., Any], *arguments: Any) -> Any:
        return self._reduce(self.each(kernel, *arguments), np.add)

    def largest(self, kernel: Callable[..., Any], *arguments: Any) -> Any:
        return self._reduce(self.each(kernel, *arguments), np.maximum)

    def _reduce(self, partials: list[Any], combine: np.ufunc) -> Any:
        if len(self.peer_of) == 1:
            return partials[0]
        table = np.array(partials)
        kind = table.shape[1:], table.dtype
        if kind not in self._gathers:
            self._gathers[kind] = Gather(self.endpoint, self.peer_of, self.rank, *kind)
        result = combine.reduce(self._gathers[kind](table))
        return result if isinstance(partials[0], np.ndarray) else result.tolist()

    def multiply(self, v: Vector, u: Vector) -> None:
        self._conjugating(v, u, False, self.view.conjugated)

    def multiply_dot(self, v: Vector, u: Vector) -> Any:
        if v.dtype.kind != "f" or self.view.transposed:
            self.multiply(v, u)
            return self.total(vectors.dot, v, u)
        if v.dtype not in self._before:
            sizes = (0 if part.touched is None else len(part.touched) for part in self.parts)
            self._before[v.dtype] = [np.empty(size, v.dtype) for size in sizes]
        dots = self._product(v, u, False, True)
        for k, (part, before) in enumerate(zip(self.parts, self._before[v.dtype], strict=True)):
            if part.touched is None:
                dots[k] = vectors.dot(v[k], u[k])
            elif len(before):
                dots[k] += vectors.dot_of_change(v[k], u[k], part.touched, before)
        return self._reduce(dots, np.add)

    def multiply_adjoint(self, u: Vector, v: Vector) -> None:
        self._conjugating(u, v, True, self.dtype.kind == "c" and not self.view.conjugated)

    def _conjugating(self, x: Vector, y: Vector, backwards: bool, conjugate: bool) -> None:
        if conjugate:
            self.each(np.conjugate, x, x)
        self._product(x, y, backwards, False)
        if conjugate:
            self.each(np.conjugate, x, x)
            self.each(np.conjugate, y, y)

    def _product(self, x: Vector, y: Vector, backwards: bool, dot: bool) -> list[float]:
        source, target = sides(backwards)
        transposed = backwards != self.view.transposed
        inward, outward = self._exchange(source, x), self._exchange(target, x)
        self._lend(inward, x)
        dots = []
        for k, part in enumerate(self.parts):
            fused = dot and part.touched is not None
            dots.append(part.multiply_leads(x[k], y[k], transposed, fused))
            if fused and len(before := self._before[x.dtype][k]):
                vectors.gather(y[k], part.touched, before)
        inward.finish(forwards=True)
        for k, part in enumerate(self.parts):
            part.multiply_rest((x[k], inward.borrowed[k]), (y[k], outward.borrowed[k]), transposed)
        self._return(outward, y, vectors.scatter_add)
        return dots

    def fan_out(self, x: Vector) -> list[Array]:
        exchange = self._exchange(x.side, x)
        self._lend(exchange, x)
        exchange.finish(forwards=True)
        return exchange.borrowed

    def fan_in(self, partial: list[Array], y: Vector, combine: Callable[..., None]) -> None:
        exchange = self._exchange(y.side, y)
        for buffer, values in zip(exchange.borrowed, partial, strict=True):
            buffer[...] = values
        self._return(exchange, y, combine)

    def _exchange(self, side: Side, like: Vector) -> Exchange:
        kind = side, like[0].shape[:-1], like[0].dtype
        if kind not in self._exchanges:
            self._exchanges[kind] = Exchange(
                self.endpoint, self.peer_of, self._halos(side), *kind[1:]
            )
        return self._exchanges[kind]

    def _halos(self, side: Side) -> dict[int, Halo]:
        stored = self.view.side(side)
        return {p: part.halo(stored) for p, part in zip(self.numbers, self.parts, strict=True)}

    def _lend(self, exchange: Exchange, x: Vector) -> None:
        self.endpoint.check()
        for segment, positions, out in zip(x, exchange.positions, exchange.lent, strict=True):
            if len(positions):
                vectors.each_row(vectors.gather, segment, positions, out)
        exchange.start(forwards=True)

    def _return(self, exchange: Exchange, y: Vector, combine: Callable[..., None]) -> None:
        exchange.start(forwards=False)
        exchange.finish(forwards=False)
        for values, positions, segment in zip(exchange.lent, exchange.positions, y, strict=True):
            if len(positions):
                vectors.each_row(combine, values, positions, segment)

    def diagonal(self) -> Vector:
        diagonal, partial = Vector((), self.view.side("u")), []
        for part in self.parts:
            held = part.diagonal
            diagonal.append(held[: len(part.u.owned)].copy())
            partial.append(held[len(part.u.owned) :])
        self.fan_in(partial, diagonal, vectors.scatter_add)
        if self.view.conjugated:
            self.each(np.conjugate, diagonal, diagonal)
        return Vector(diagonal, "u")

    def diagonal_blocks(self) -> list[sp.csr_array]:
        down, across = self._halos("u"), self._halos("v")
        halos = {p: (down[p], across[p]) for p in self.numbers}
        return diagonal_blocks(
            self.endpoint, self.peer_of, halos, self.entries(), self.parts[0].dtype
        )

    def entries(self) -> list[Iterator[Triples]]:
        return [map(self._seen, part.triples()) for part in self.parts]

    def _seen(self, triples: Triples) -> Triples:
        self.endpoint.check()
        rows, columns, values = triples
        values = values.conj() if self.view.conjugated else values
        return (columns, rows, values) if self.view.transposed else (rows, columns, values)

    def local_rows(self) -> list[tuple[sp.csr_array, int]]:
        found = []
        for part, pieces in zip(self.parts, self.entries(), strict=True):
            if isinstance(part, PlainPart):
                found.append((part.block, part.top))
            else:
                height, width = (len(part.halo(self.view.side(s)).held) for s in sides(True))
                builder = RowsBuilder((height, width), part.dtype)
                for piece in pieces:
                    builder.add(piece)
                found.append((builder.finish(), 0))
        return found

    def held(self, side: Side) -> list[Array]:
        return [halo.held for halo in self._halos(side).values()]

    def sparse_fan_out(self, side: Side, records: list[Array]) -> list[Array]:
        return RecordExchange(self.endpoint, self.peer_of, self._halos(side)).to_borrowers(records)

    def sparse_fan_in(self, side: Side, records: list[Array]) -> list[Array]:
        return RecordExchange(self.endpoint, self.peer_of, self._halos(side)).to_owners(records)

    def agreed(self, values: Array) -> Array:
        # The first entry tells whether the rest has come from the first peer yet.
        own = np.append(self.rank == 0, values)
        self.merge(own, lambda ours, theirs: np.copyto(ours, theirs, where=bool(theirs[0])))
        return own[1:].reshape(values.shape)

    def merge(self, own: Array, absorb: Callable[[Array, Array], None]) -> None:
        other = np.empty_like(own)
        for target, source, _ in gather_steps(self.rank, max(self.peer_of) + 1):
            self.endpoint.links[target].send(raw(own))
            self.endpoint.links[source].receive(raw(other))
            self.endpoint.flush()
            absorb(own, other)

    def step(self, residual: float, **state: Any) -> None:
        self.history.append(residual)
        self.endpoint.check()
        self._countdown -= 1
        if self._checkpoints is not None and not self._countdown:
            self._meet(self._checkpoints, state)

    def _meet(self, checkpoints: Checkpoints, state: dict[str, Any]) -> None:
        now = time.monotonic()
        size = sum(s.nbytes for v in state.values() if isinstance(v, Vector) for s in v)
        clocks = now - self._met, now - self._saved, size
        met, saved, size = self.largest(lambda: clocks)
        self._stride = max(1, min(2 * self._stride, int(self._stride * _MEETING / max(met, 1e-9))))
        self._countdown, self._met = self._stride, now
        if saved >= checkpoints.interval(size):
            copies = {k: v.copy() if isinstance(v, Vector) else v for k, v in state.items()}
            checkpoints.save(self.bundle({**copies, "history": list(self.history)}))
            self._saved = time.monotonic()

    def resume(self, checkpoint: Bundle) -> None:
        named = self.unbundle(checkpoint)
        self.history += named.pop("history", ())
        self.resumed = {k: v.copy() if isinstance(v, Vector) else v for k, v in named.items()}

    def close(self) -> None:
        """Close the links, and let go of everything large without waiting for the collector."""
        self.endpoint.close()
        for held in (self.parts, self.resumed, self._exchanges, self._gathers, self._before):
            held.clear()

    def bundle(self, named: dict[str, Any]) -> Bundle:
        bundle = Bundle()
        for name, value in named.items():
            if isinstance(value, Vector):
                bundle.vectors[name] = value.side, value.dtype, value[0].shape[:-1]
                bundle.segments.update(
                    ((name, p), s) for p, s in zip(self.numbers, value, strict=True)
                )
            else:
                bundle.values[name] = value
        return bundle

    def unbundle(self, bundle: Bundle) -> dict[str, Any]:
        named = dict(bundle.values)
        for name, (side, _, _) in bundle.vectors.items():
            named[name] = Vector((bundle.segment(name, p) for p in self.numbers), side)
        return named
