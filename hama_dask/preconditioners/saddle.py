"""Block preconditioning of a saddle point [[K, Bᴴ], [B, -C]], whose rows may be in any order.

Multigrid stands for K. The Schur complement S = C + BK⁻¹Bᴴ has no entries to work on, so:

- Where constraints reach few unknowns, as boundary values and ties do, they are added to K as
  springs. S is then close to a diagonal (Golub and Greif, 2003).
- Otherwise S⁻¹ is taken to be a diagonal plus a cycle on C + BD⁻¹Bᴴ/λ, where D is the diagonal of K
  and λ the lowest eigenvalue of D⁻¹K. The first term suits Stokes flow, and the second Darcy flow
  and short time steps. Cahouet and Chabard (1988) add them so, with weights from the physics. A
  third term serves the constant vector alone, for a pressure that is pinned at one point.
"""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..kernels.preconditioning.constraints import add_at, clear_at, sum_at
from ..kernels.preconditioning.strips import cuts_by_entries, rows_of
from ..kernels.sparse.csr import index_dtype
from ..kernels.vector.moving import move
from ..kernels.vector.vectors import combine, dot, fill_random
from ..operators.composed import Diagonal, Spare
from ..operators.linop import LinOp
from ..operators.row_matrix import RowMatrix
from ..operators.vector import Vector
from .multigrid.hierarchy import Multigrid
from .multigrid.prolongation import Prolongation, coarse_borders, numbered
from .multigrid.streamed import no_room
from .setting import Setting, Unsuitable

Array = np.ndarray
# Constraints become springs if they reach at most this share of the unknowns.
_FEW = 0.25
# They reach an unknown if they couple to it by this much, with all diagonals scaled to 1.
_REACHED = 1e-6
# The stiffness of those springs, relative to the diagonal of K.
_SPRING = 4.0
# The weights of the two terms of S⁻¹, for a definite M and otherwise. They were found by trial.
_WEIGHTS = {True: (0.25, 2.5), False: (1.0, 1.0)}
# The Laplacian's lowest eigenvalue is about one over its rows. So its cycle pays only if λ times
# their number exceeds this.
_WORTH_A_CYCLE = 50
# A constant pressure with less than this share of its diagonal's energy is a null vector.
_ROUNDING = 1e-11
# A longer row would fill the product of a block with its transpose, so it is left out of that.
_LONGEST = 64
# Nor is that product formed if it has more terms than this for each entry of the matrix,
# or more than the budget holds at so many bytes each.
_TERMS, _TERM_BYTES = 6, 40
# Beside a copy of the matrix, and its multigrid, set-up holds at most this many vectors.
_VECTORS = 8
# The steps of inverse iteration for λ. It only weighs a term, so a rough value will do.
_INVERSE_STEPS = 3


class _Fields(NamedTuple):
    #: Ones in the rows of K, and zeros in those of the constraints; and the reverse.
    primal: Vector
    dual: Vector
    #: The diagonal of K, and an estimate of that of S.
    size: Vector

    def balancing(self, field: Vector) -> Vector:
        """Factors that bring the diagonal of one field to 1, and clear the other."""
        return field.map.make(np.divide, field, field.map.make(np.sqrt, self.size))


class SaddlePoint(LinOp):
    """M is block diagonal if it must be definite, and otherwise block upper triangular."""

    takes_columns = True

    def __init__(self, A: LinOp, setting: Setting) -> None:
        super().__init__(A.range, A.domain, A.dtype)
        self._A, self._definite, self.cycles = A, setting.definite, list[Multigrid]()
        itemsize = np.result_type(A.dtype, np.float64).itemsize
        self._room = setting.room - (4 + itemsize) * A.entries - _VECTORS * itemsize * A.shape[0]
        if self._room < 0:
            raise no_room()
        make, rows = A.range.make, A.rows()
        primal = make(lambda d: 1.0 * (d.real > 0), A.diagonal())
        size = make(np.divide, setting.unit, setting.inverse_scale)
        fields = _Fields(primal, dual := make(np.subtract, 1, primal), size)
        self._places = self.comm.each(np.flatnonzero, dual)
        springs = self._springs(rows, fields)
        weight = _WEIGHTS[setting.definite][0] if springs is None else 1 + _SPRING
        # The cycle divides the constraints' rows by this, and so applies the first term of S⁻¹.
        K = rows.selected(primal, primal, make(np.divide, size, weight))
        self._add_cycle(K if springs is None else K + springs, setting)
        del K
        self._on_constant = 0.0
        if springs is None:
            self._add_laplacian(rows, fields, setting)
            self._on_constant = self._inverse_on_constant(fields)
        if not setting.definite:
            self._first_term = Diagonal(
                A.range, make(np.divide, make(np.multiply, dual, weight), size)
            )
            # Springs in K pull on the right-hand side too, as much as the multipliers do.
            self._pull = 1.0 if springs is None else 2.0
            self._spares = Spare(A.range), Spare(A.range)

    def _add_cycle(self, rows: RowMatrix, setting: Setting) -> None:
        self.cycles.append(Multigrid(_HandedOver(rows), replace(setting, room=self._room)))
        self._room -= self.cycles[-1].nbytes

    @property
    def _most_terms(self) -> float:
        return min(_TERMS * self._A.entries, self._room / _TERM_BYTES)

    def _springs(self, rows: RowMatrix, fields: _Fields) -> RowMatrix | None:
        """What to add to K, if the constraints reach few of its unknowns."""
        weights, coupling = fields.balancing(fields.dual), self.range.zeros(float)
        self._A.apply_magnitudes(weights, coupling)
        roots = fields.balancing(fields.primal)
        reached = self.range.make(lambda own, root: 1.0 * (own * root > _REACHED), coupling, roots)
        if self.comm.total(np.sum, reached) > _FEW * self.shape[0]:
            return None
        product = _gram(rows.selected(weights, reached), self._most_terms)
        return product and product.scaled(_SPRING)

    def _add_laplacian(self, rows: RowMatrix, fields: _Fields, setting: Setting) -> None:
        """Make the cycle for the second term of S⁻¹, where that term can matter."""
        dual, lowest = fields.dual, self._lowest_eigenvalue(fields)
        if not lowest * self.comm.total(np.sum, dual) > _WORTH_A_CYCLE:
            return
        if product := _gram(rows.selected(fields.balancing(fields.primal), dual), self._most_terms):
            C = rows.selected(self.range.make(np.negative, dual), dual)
            S = product.scaled(1 / _WEIGHTS[setting.definite][1] / lowest) + C
            S = _among(S, self._places)
            del product, C
            with suppress(Unsuitable):  # Without room for it, the first term must do.
                self._add_cycle(S, replace(setting, near_nullspace=None, hints=[]))
            self._dual_spares = Spare(S.map), Spare(S.map)

    def _lowest_eigenvalue(self, fields: _Fields) -> float:
        """About that of D⁻¹K, by inverse iteration with the cycle."""
        comm, make = self.comm, self.range.make
        D = make(np.multiply, fields.size, fields.primal)
        x = self.range.zeros(np.result_type(self.dtype, np.float64))
        comm.each(fill_random, self.range.indices, 0, x)
        x = make(lambda own, root: (own + 1) * root, x, fields.balancing(fields.primal))
        for _ in range(_INVERSE_STEPS):
            self.cycles[0].apply(make(np.multiply, D, x), x)
        energy = self._A.apply_dot(x, x.zeros()).real
        return energy / (comm.total(dot, x, make(np.multiply, D, x)).real or 1)

    def _inverse_on_constant(self, fields: _Fields) -> float:
        """1 / 1ᵀS1, or 0 if that is infinite.

        A pressure that is pinned at one point can shift almost freely, as no other term knows.
        """
        comm, ones = self.comm, fields.dual.astype(np.result_type(self.dtype, np.float64))
        energy = -self._A.apply_dot(ones, force := ones.zeros()).real
        comm.each(np.multiply, fields.primal, force, force)
        self.cycles[0].apply(force, motion := force.zeros())
        energy += comm.total(dot, force, motion).real
        rounding = _ROUNDING * comm.total(dot, fields.dual, fields.size)
        return 1 / energy if energy > rounding else 0.0

    def apply(self, x: Vector, y: Vector) -> None:
        if self._definite:
            self.cycles[0].apply(x, y)
            self._add_further_terms(x, y)
            return
        multipliers, rest = (spare.like(x) for spare in self._spares)
        self._first_term.apply(x, multipliers)
        self._add_further_terms(x, multipliers)
        self._A.apply(multipliers, rest)
        for given, own, places in zip(x, rest, self._places, strict=True):
            combine(1.0, given.reshape(-1), self._pull, own.reshape(-1))
            clear_at(places, _columns(own))
        self.cycles[0].apply(rest, y)
        self.comm.each(np.subtract, y, multipliers, y)

    def _add_further_terms(self, x: Vector, y: Vector) -> None:
        """Add to y the terms of S⁻¹x beyond the diagonal one."""
        found: list[Array | None] = [None] * len(x)
        for cycle in self.cycles[1:]:
            r, z = (spare.like(x) for spare in self._dual_spares)
            for own, places, out in zip(x, self._places, r, strict=True):
                move(own, places, out, None)
            cycle.apply(r, z)
            found = list(map(_columns, z))
        if self._on_constant or len(self.cycles) > 1:
            sums = list(map(sum_at, self._places, map(_columns, x)))
            shift = self._on_constant * self.comm.reduce(sums, np.add)
            for places, values, own in zip(self._places, found, y, strict=True):
                add_at(places, values, shift, _columns(own))

    @property
    def coarsened(self) -> bool:
        return any(cycle.coarsened for cycle in self.cycles)

    @property
    def nbytes(self) -> int:
        return sum(cycle.nbytes for cycle in self.cycles)

    @property
    def visited(self) -> int:
        return sum(cycle.visited for cycle in self.cycles)

    def describe(self) -> list[str]:
        return [line for cycle in self.cycles for line in cycle.describe()]


def _columns(x: Array) -> Array:
    return x if x.ndim == 2 else x.reshape(-1, 1)


class _HandedOver(LinOp):
    """Hands a matrix to multigrid, which takes it apart."""

    has_entries = True

    def __init__(self, rows: RowMatrix) -> None:
        super().__init__(rows.map, rows.map, rows.dtype)
        self._rows, self.entries = rows, rows.count_entries()

    def rows(self) -> RowMatrix:
        return self._rows


def _gram(G: RowMatrix, most_terms: float) -> RowMatrix | None:
    """GᴴG without G's long rows, or None if it takes too many terms. Its entries may repeat."""
    blocks, slots, terms = [], [], []
    for whole, (rows, columns, values) in zip(G.inner, G.border, strict=True):
        used, local = np.unique(columns, return_inverse=True)
        if len(used):
            border = sp.csr_array((values, (rows, local)), (whole.shape[0], len(used)))
            whole = sp.hstack([whole, border], format="csr")
        lengths = np.diff(whole.indptr)
        blocks.append(whole if (short := lengths <= _LONGEST).all() else whole[short])
        terms.append(int(np.square(lengths[short]).sum()))
        slots.append(used)
    if G.map.comm.reduce(terms, np.add) > most_terms:
        return None
    products = (block.T.conj(copy=False).tocsr() @ block for block in blocks)
    if len(G.map.comm.peer_of) == 1:
        return RowMatrix.of_blocks(G.map, list(products))
    pieces = [[(*product.coords, product.data)] for product in map(sp.coo_array, products)]
    return RowMatrix.of_pieces(G.map, pieces, slots, slots, G.dtype)


def _among(A: RowMatrix, places: list[Array]) -> RowMatrix:
    """Some rows of each part, and the same columns, as a matrix of their own. Communicates."""
    picks = []
    for block, chosen in zip(A.inner, places, strict=True):
        numbers = np.full(block.shape[0], -1, index_dtype(block.shape[0]))
        numbers[chosen] = np.arange(len(chosen))
        picks.append(Prolongation(numbers, len(chosen), cuts_by_entries(block.indptr)))
    index_map = numbered(A.map.comm, [P.size for P in picks])
    border = coarse_borders(*A.borders(), picks, index_map)
    return RowMatrix(
        index_map, list(map(Prolongation.galerkin, picks, map(rows_of, A.inner))), border
    )
