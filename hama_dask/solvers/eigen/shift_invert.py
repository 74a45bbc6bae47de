"""The eigenvalues nearest a shift σ: Lanczos on (K - σM)⁻¹M (Ericsson and Ruhe, 1980).

That operator is Hermitian in the inner product of M, and its eigenvalues are 1 / (λ - σ). A few
steps of LOBPCG with the same factors then make the residuals of Kx = λMx itself small.
"""

import math
from dataclasses import replace

import numpy as np

from ...errors import BudgetError
from ...kernels.vector import basis as sweeps
from ...kernels.vector.vectors import dot
from ...operators.composed import Diagonal
from ...operators.vector import Vector
from ...preconditioners.factorisation import Factorisation
from ..basis import Basis
from ..stopping import Reason
from .accuracy import Accuracy, Pairs
from .lanczos import Lanczos
from .lobpcg import Lobpcg
from .lowest import block_bytes, setting_for, starting_block
from .pencil import Pencil
from .request import Request, StagedJournal

Array = np.ndarray
# The steps of LOBPCG that may pass without progress.
_PATIENCE = 10


def nearest_pairs(
    journal: StagedJournal, pencil: Pencil, request: Request, v0: Vector | None
) -> Pairs:
    wanted, factors = request.wanted, _factors(pencil, request)
    reason, free = Reason.CONVERGED, Diagonal(pencil.map, pencil.free)
    if "block" in journal.resumed:
        block = starting_block(journal, pencil, request, None)
    else:
        basis = _MassBasis(pencil, wanted.capacity)

        def product(x: Vector, y: Vector) -> None:
            factors.apply(pencil.mass_times(x, basis.image), y)
            free.apply(y, y)

        # A residual grows on its way back to Kx = λMx, so this one must be smaller.
        wanted = replace(wanted, rtol=wanted.rtol / 100)
        # Each solve costs so much that no filter pays.
        wanted = replace(wanted, least_degree=1 << 30, most_products=math.inf, graded=True)
        lanczos = Lanczos(
            journal, product, pencil.map, pencil.dtype, wanted, False, math.inf, basis
        )
        lanczos.n = pencil.rank
        lanczos.start_from(v0)
        reason = lanczos.run()
        # One more product clears what the inner product cannot see: massless and penalty rows.
        block = pencil.map.columns(pencil.dtype, wanted.k)
        for j in range(wanted.k):
            product(basis[j], basis[wanted.k])
            pencil.comm.each(np.copyto, block.rows(np.s_[:, j]), basis[wanted.k])
        del lanczos
        basis.release()
    method = Lobpcg(journal, Accuracy(pencil, request.wanted.rtol), wanted.k, block, _most_alike)
    # Inverse iteration draws vectors towards the nearest values, on either side of the shift.
    spread = math.inf if wanted.which == "LM" else 0
    polished = method.run(factors, wanted.maxiter, _PATIENCE, spread=spread)
    return method.pairs(polished if reason is Reason.CONVERGED else reason)


def _most_alike(values: Array, shares: Array) -> Array:
    """Inside the spectrum, a poor vector can have any Ritz value, so those are no guide."""
    return np.argsort(-shares, kind="stable")


def _factors(pencil: Pencil, request: Request) -> Factorisation:
    """Of K - σM; or, where σ is an eigenvalue, with a shift that is very slightly lower."""
    assert request.sigma is not None
    sigma = request.sigma / pencil.unit
    taken = block_bytes(request.wanted.k, pencil.map.size, request.dtype)
    for share in (0, 1e-12, 1e-10, 1e-8):
        shifted = pencil.shifted(share * max(pencil.typical, abs(sigma)) - sigma)
        setting = setting_for(shifted, request, False, taken)
        scale = pencil.map.make(lambda m, r: 1 / (m * (r + abs(sigma))), pencil.mass, pencil.ratios)
        factors = Factorisation(shifted, replace(setting, inverse_scale=scale))
        if factors.cost == math.inf:
            raise BudgetError(
                "sigma needs a factorisation, and its factors need more memory than the budget "
                '(hama.memory) leaves in one process. The lowest values, which="SA", need none'
            )
        factors.factor()
        if not factors.singular:
            break
    return factors


class _MassBasis(Basis):
    """Orthonormal in the inner product of M, by classical Gram-Schmidt done twice."""

    def __init__(self, pencil: Pencil, capacity: int) -> None:
        super().__init__(pencil.map, pencil.dtype, capacity)
        self.pencil, self.image = pencil, pencil.map.zeros(pencil.dtype)

    def extend(self, count: int) -> tuple[Array, float]:
        comm, w, earlier = self.comm, self[count], self.vectors.rows(slice(count))
        components, image = np.zeros(count, w.dtype), self.pencil.mass_times(w, self.image)
        length = math.sqrt(max(comm.total(dot, w, image).real, 0))
        for done in range(4 if count else 0):
            change = comm.total(lambda rows, x: (rows @ x.conj()).conj(), earlier, image)
            comm.each(sweeps.subtract, earlier, change, w)
            components += change
            image, before = self.pencil.mass_times(w, self.image), length
            length = math.sqrt(max(comm.total(dot, w, image).real, 0))
            if done and length > before / 2:
                break
        else:
            length = 0.0 if count else length
        if length:
            comm.each(np.multiply, w, 1 / length, w)
        return components, length

    def extend_randomly(self, count: int, seed: int) -> None:
        self.comm.each(np.copyto, self[count], self.pencil.random(1, seed).rows(np.s_[:, 0]))
        self.extend(count)

    def release(self) -> None:
        self.vectors.clear()
        self._rows.clear()
