"""The mass matrix: whether it is definite, or at least semidefinite, and its inverse.

If it is neither, every method misses values. Conjugate gradients tell. Until they meet a direction
of negative curvature, their residual keeps all that it had of each eigenvector with a negative
value. A random vector has some of each, so a small residual shows that there is none. For a usual
mass matrix that takes a few dozen products. A harder one is factored, if there is room.
"""

from contextlib import suppress

import numpy as np

from ...errors import BudgetError, InputError
from ...kernels.vector.vectors import fill_random
from ...operators.composed import Diagonal, Product, Sum
from ...operators.journal import Journal
from ...operators.linop import LinOp
from ...operators.vector import Vector
from ..linear.cg import cg
from ..scaling.lengths import length
from ..stopping import Monitor, Reason, Stopping
from .accuracy import TIGHT
from .exclusion import RISK
from .factorer import Factorer
from .pencil import Pencil, precision, refuse_indefinite

# The steps after which M is factored instead.
_TRIAL = 100
# Without factors, the most steps for each unknown. Exact arithmetic would need one.
_SWEEPS = 10
# Eigenvalues of M that are this share of its diagonal, or so many times the precision of its
# entries, may be zeros with rounding errors.
_ZERO, _TIMES_PRECISION = 1e-12, 30
# Solving with a usual mass matrix by conjugate gradients takes about this many nanoseconds for each
# of its entries. Lanczos takes some hundred such solves.
_SEARCH_COST = 1e4


class Mass:
    def __init__(self, pencil: Pencil, factorer: Factorer, buckling: bool) -> None:
        """Refuses an indefinite M."""
        self.pencil, self._factorer = pencil, factorer
        #: The share of its diagonal whose addition makes M definite: 0 unless it is singular.
        self.lift = 0.0
        #: Whether conjugate gradients solve with it in few steps.
        self._usual = True
        if pencil.M is not None:
            rounding = max(_ZERO, _TIMES_PRECISION * precision(pencil.M))
            if not self._is_definite(-rounding):
                self.lift = rounding
                if not self._is_definite(rounding):
                    refuse_indefinite(buckling)

    def _is_definite(self, lift: float) -> bool:
        pencil, solves = self.pencil, _Iterated(self.pencil, lift)
        # Beside large eigenvalues, conjugate gradients cannot tell a lifted zero from a true one.
        undecided = (Reason.LIMIT, Reason.SINGULAR) if lift > 0 else (Reason.LIMIT,)
        if (reason := solves.try_random(_TRIAL)) in undecided:
            self._usual = False
            with suppress(BudgetError):
                return not self._factorer.factored(pencil.held_mass(lift)).negative
            reason = solves.try_random(_SWEEPS * pencil.map.size)
        if reason in undecided:
            raise InputError("M is so nearly singular that products cannot show it to be definite")
        return reason is Reason.CONVERGED

    def inverse(self) -> LinOp:
        M, singular = self.pencil.held_mass(), bool(self.lift)
        if singular or not self._usual or self._factorer.search_cost(M) < _SEARCH_COST * M.entries:
            with suppress(BudgetError):
                if not (singular := (factors := self._factorer.factored(M)).singular):
                    return factors
        if singular:
            raise InputError("M is singular, so the largest values are infinite. Give a sigma")
        return _Iterated(self.pencil, 0)


class _Iterated(LinOp):
    """The inverse of M with the share ``lift`` of its diagonal added, by conjugate gradients."""

    def __init__(self, pencil: Pencil, lift: float) -> None:
        super().__init__(pencil.map, pencil.map, pencil.dtype)
        make, rows = pencil.map.make, pencil.rows
        self._W = Diagonal(pencil.map, make(lambda m, at: at / m**0.5, rows.mass, rows.massive))
        added = Diagonal(pencil.map, make(np.where, rows.massive, lift, 1.0))
        #: With ones on its diagonal, so that the units of its rows do not matter.
        self._M = Sum([(1.0, Product(self._W, Product(pencil.mass_matrix, self._W))), (1.0, added)])

    def try_random(self, steps: int) -> Reason:
        self.comm.each(fill_random, self.range.indices, 2, r := self.range.zeros(self.dtype))
        return self._solve(r, r.zeros(), Stopping(0, RISK, steps))

    def apply(self, x: Vector, y: Vector) -> None:
        self._W.apply(x, r := x.zeros())
        self._solve(r, z := x.zeros(), Stopping(TIGHT, 0, _SWEEPS * self.shape[0]))
        self._W.apply(z, y)

    def _solve(self, r: Vector, x: Vector, stopping: Stopping) -> Reason:
        monitor = Monitor(Journal(self.comm), stopping, size := length(r))
        return monitor.start(size) or cg(self._M, Diagonal(self.range, None), x, r, monitor)
