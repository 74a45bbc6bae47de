"""Factors of a dense matrix in one process, by LAPACK."""

import warnings
from contextlib import suppress

import numpy as np
import scipy.linalg

from ..operators.central import WholeMap
from .factors import Factors, inverse_power

Array = np.ndarray


class DenseFactors(Factors):
    def __init__(self, A: Array, inverse_scale: Array | None, definite: bool) -> None:
        super().__init__(A, A, inverse_scale)
        #: Whether Cholesky's factors, which take half the work, may serve.
        self._hermitian = definite and scipy.linalg.ishermitian(A)
        A *= self.right
        self.left = inverse_power(np.abs(A).max(axis=1, initial=0))
        A *= self.left[:, None]
        if not definite:
            self.right *= (factors := inverse_power(np.abs(A).max(axis=0, initial=0)))
            A *= factors

    def factored(self, shift: float, signs: bool) -> WholeMap | None:
        # LAPACK goes by columns, so it is given the transpose, which needs no reordering.
        if signs or self._hermitian:
            rows, self.indefinite = self.right / self.left, True
            with suppress(np.linalg.LinAlgError):
                factor = scipy.linalg.cho_factor(
                    self._copy(shift, rows).T, overwrite_a=True, check_finite=False
                )
                self.indefinite = False
                if self._hermitian:
                    return lambda b: scipy.linalg.cho_solve(
                        factor, (b.T * rows).T.conj(), check_finite=False
                    ).conj()
                del factor
        with warnings.catch_warnings(action="ignore", category=scipy.linalg.LinAlgWarning):
            lu = scipy.linalg.lu_factor(
                self._copy(shift, np.ones(1)).T, overwrite_a=True, check_finite=False
            )
        exact = lu[0].diagonal().all()
        return (
            (lambda b: scipy.linalg.lu_solve(lu, b, trans=1, check_finite=False)) if exact else None
        )

    def _copy(self, shift: float, rows: Array) -> Array:
        """Of A + shift·I, with its rows multiplied by ``rows``."""
        copy = self.A * rows[:, None]
        copy.flat[:: len(copy) + 1] += shift * rows
        return copy
