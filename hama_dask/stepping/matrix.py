"""The ``A`` that a user's step is given."""

import copy
import threading
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import BudgetError, InputError
from ..kernels.sparse import semiring
from ..operators.dist_matrix import DistMatrix
from ..operators.linop import LinOp
from .arrays import place_among, promoted, require_ordered, rows_of
from .crew import Crew
from .rows import dense_rows, read_only, sparse_rows, stored_rows
from .semiring import SemiringProduct
from .shares import Shares

Array = NDArray[Any]
# Bytes for an entry's column in plain rows, and for its row and column while those are made.
_INDEX_BYTES, _DECODING_BYTES = 4, 16


@dataclass
class EntryRoom:
    """The bytes, in all processes together, for plain copies of the entries."""

    #: What the budget leaves. A product that would need more decodes the entries each time.
    spare: float
    #: The most that ``A.rows`` may take, since it has no other way.
    most: float


class CrewMatrix:
    """A crew's share of A, or of its transpose."""

    def __init__(
        self,
        name: str,
        A: LinOp,
        sparse: bool,
        crew: Crew,
        sides: tuple[Shares, Shares],
        room: EntryRoom,
    ) -> None:
        """``sides`` are the shares of the rows and of the columns. Communicates."""
        self.name, self.A, self.sparse, self.crew, self.room = name, A, sparse, crew, room
        self.down, self.across = sides
        self._operands: dict[Any, Array] = {}
        self._semiring: SemiringProduct | None = None
        self._rows, self._lock = list[Any](), threading.Lock()
        #: Whether some parts hold entries of rows that others own.
        self._split = isinstance(A, DistMatrix) and any(
            crew.comm.from_all(bool(A.row_exchange.peers))
        )

    def operand(self, member: int, x: Array) -> Array:
        """The crew's whole x, with this member's share in its place. Each dtype has its own."""
        # Only a real stored matrix is sure not to change x, even for a moment.
        unharmed = isinstance(self.A, DistMatrix) and self.A.dtype.kind != "c"
        if self.crew.count == 1 and unharmed and x.flags.carray:
            return x
        room = np.empty((self.across.size, *x.shape[1:]), x.dtype)
        whole = self._operands.setdefault((x.shape[1:], x.dtype), room)
        whole[self.across.stretches[member]] = x
        return whole

    def multiply(self, dtypes: list[str], operands: list[Array]) -> list[Array]:
        dtype = np.promote_types(promoted(dtypes), self.A.dtype)
        x = self._joined(operands, dtype)
        y = np.empty((self.down.size, *x.shape[1:]), dtype)
        if not x.shape[1:] or x.shape[1]:
            self.A.apply(self.across.by_part(x), self.down.by_part(y))
        return self.down.by_member(y)

    def multiply_over(
        self, combiner: int, term: int, dtypes: list[str], operands: list[Array]
    ) -> list[Array]:
        A, dtype = self.stored("product"), promoted(dtypes)
        if semiring.TERMS[term] != "second":
            dtype = np.promote_types(dtype, A.dtype)
        if self._semiring is None:
            kept = A.entries * (_INDEX_BYTES + A.dtype.itemsize)
            in_memory = 2 * kept + A.entries * _DECODING_BYTES <= self.room.spare
            self.room.spare -= kept * in_memory
            self._semiring = SemiringProduct(A, in_memory)
        x = self._joined(operands, semiring.combined_dtype(combiner, dtype))
        columns = np.ascontiguousarray(np.atleast_2d(x.T))
        images = np.empty((len(columns), self.down.size), x.dtype)
        for column, image in zip(columns, images, strict=True):
            self._semiring.apply(
                combiner, term, self.across.by_part(column), self.down.by_part(image)
            )
        return self.down.by_member(np.ascontiguousarray(images.T) if x.ndim > 1 else images[0])

    def rows(self, member: int) -> Any:
        A = self.stored("rows")
        if not self._rows and self._split:
            self.crew.meet(member, f"{self.name}.rows", None, None, partial(self._find_rows, A))
        elif not self._rows:
            with self._lock:
                self._find_rows(A, [], [])
        # A wrapper of its own, so that nothing that a step does to it lasts into the next.
        own = self._rows[member]
        return copy.copy(own) if self.sparse else own.view()

    def stored(self, use: str) -> DistMatrix:
        if not isinstance(self.A, DistMatrix):
            raise InputError(
                f"{self.name}.{use} needs a matrix's entries, which an operator does not have"
            )
        return self.A

    def _find_rows(self, A: DistMatrix, _: list[None], members: list[None]) -> list[None]:
        if self._rows:
            return members
        if self.sparse or (rows := stored_rows(A, self._split)) is None:
            need = A.entries * (_INDEX_BYTES * self.sparse + A.dtype.itemsize)
            if need > self.room.most:
                raise BudgetError(
                    f"{self.name}.rows needs {need / 2**20:,.0f} MiB beside the matrix, which is "
                    "more than the budget (hama.memory) leaves. Products need no such copy"
                )
            self.room.spare -= need
            rows = (sparse_rows if self.sparse else dense_rows)(A, self._split)
        self._rows = [read_only(rows, stretch) for stretch in self.down.stretches]
        return members

    def _joined(self, operands: list[Array], dtype: np.dtype) -> Array:
        self._operands = {}
        if len(set(map(id, operands))) == 1:
            return operands[0].astype(dtype, copy=False)
        own = [x[stretch] for x, stretch in zip(operands, self.across.stretches, strict=True)]
        return self.across.joined(own, dtype)


class StepMatrix:
    """The matrix, as one peer of :func:`hama_dask.run` sees it.

    Products take this peer's entries of x, and give its entries of the result. They are collective:
    every peer must make the same ones, in the same order.
    """

    __array_ufunc__ = None  # NumPy then leaves ``x @ A`` to us.

    def __init__(self, own: CrewMatrix, transposed: CrewMatrix, member: int) -> None:
        self._own, self._transposed, self._member = own, transposed, member

    @property
    def shape(self) -> tuple[int, int]:
        """That of the whole matrix."""
        return self._own.A.shape

    @property
    def dtype(self) -> np.dtype:
        return self._own.A.dtype

    @property
    def T(self) -> "StepMatrix":
        """The transpose."""
        return StepMatrix(self._transposed, self._own, self._member)

    @property
    def rows(self) -> Any:
        """This peer's rows with all their columns: a read-only ``csr_array`` or NumPy array."""
        return self._own.rows(self._member)

    def __matmul__(self, x: Any) -> Array:
        return self._multiply(f"{self._own.name} @ x", x, self._own.multiply)

    def __rmatmul__(self, x: Any) -> Array:
        raise InputError(f"a step cannot form x @ {self._own.name}; use {self.T._own.name} @ x")

    def product(self, x: Any, combiner: str = "sum", term: str = "times") -> Array:
        """For each row i, the "sum", "min" or "max" of a term for each stored entry aᵢⱼ.

        A term is aᵢⱼ·xⱼ for "times", aᵢⱼ + xⱼ for "plus", and xⱼ for "second".
        """
        own = self._own
        codes = (
            place_among(combiner, semiring.COMBINERS, "the combiner of a product"),
            place_among(term, semiring.TERMS, "the term of a product"),
        )
        if own.stored("product").dtype.kind == "c":
            if term == "second":
                raise InputError('"second" ignores the entries, so give it a real matrix')
            require_ordered(combiner, self.dtype)
        require_ordered(combiner, np.asarray(x).dtype)
        call = f'{own.name}.product(x, "{combiner}", "{term}")'
        return self._multiply(call, x, partial(own.multiply_over, *codes))

    def _multiply(self, call: str, x: Any, action: Any) -> Array:
        own, member = self._own, self._member
        why = "a row for each column of the matrix that this peer owns"
        x = rows_of(x, own.across.lengths[member], f"in {call}, x", why)
        if x.ndim > 1:
            call = f"{call} with {x.shape[1]} columns"
        return own.crew.meet(member, call, x.dtype.str, own.operand(member, x), action)

    def __repr__(self) -> str:
        return f"<a peer's view of the {self.shape[0]:,} × {self.shape[1]:,} {self.dtype} matrix>"
