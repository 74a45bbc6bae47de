"""Factoring a matrix once, for solves, determinants, inertia and samples."""

import math
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np

from ..algebra.factor_graph import HELD_SHARE, in_graph
from ..blocks import progress
from ..blocks.budget import allowance, require
from ..blocks.graphs import constant, dask_array, extend, keyed, new_name
from ..blocks.machine import current_client, process_count, thread_count
from ..direct.analysis import FactorAnalysis, in_memory
from ..direct.branch import Rule
from ..direct.dense import DenseFactors, suits_lapack
from ..direct.factors import Factors
from ..direct.form import CsrRows
from ..errors import BudgetError, ConvergenceError, HamaError, InputError, ShapeError
from ..kernels.team import team
from ..kernels.vector import elementwise
from ..matrix import Matrix, asmatrix
from ..matrix.matching import aligned_to, in_order_of
from ..matrix.remembered import labelled
from ..once import once
from ..shuffle.scratch import Scratch, scratch_folder
from . import arguments

Array = np.ndarray
_KINDS = "auto", "cholesky", "ldl", "lu"
# A larger backward error after refinement means that the pivots lost too many digits.
_INEXACT = 1e-14


class SingularMatrixError(HamaError, np.linalg.LinAlgError):
    """A matrix has no inverse. ``unknown`` is one that its equations leave undetermined."""

    def __init__(self, message: str, unknown: int = -1) -> None:
        super().__init__(message)
        self.unknown = unknown


def factor(A: Any, kind: str = "auto") -> "FactoredMatrix":
    """Factor a square matrix, sparse or dense, real or complex.

    Parameters
    ----------
    A
        Anything that :func:`asmatrix` takes. It is copied.
    kind
        ``"cholesky"`` for a Hermitian positive definite matrix, ``"ldl"`` for any that is Hermitian
        or symmetric, and ``"lu"`` for any at all. ``"auto"`` takes the first of those that fits.

    Raises
    ------
    SingularMatrixError
        If A is singular to within rounding.
    BudgetError
        If the factors cannot fit. They are counted before any is made.

    Examples
    --------
    >>> import numpy as np
    >>> import hama_dask as hd
    >>> F = hd.factor(hd.gallery.poisson((30, 30)))
    >>> F.kind, F.inertia
    ('cholesky', (0, 0, 900))
    >>> round(float(F.solve(np.ones(900)).max().compute()), 2)
    70.62
    """
    arguments.one_of(kind, _KINDS, "kind")
    return FactoredMatrix(asmatrix(A), kind, None)


class FactoredMatrix:
    """What :func:`factor` gives. To SciPy's solvers it is the operator A⁻¹."""

    def __init__(self, A: Matrix, kind: str, like: FactorAnalysis | None) -> None:
        if A.shape[0] != A.shape[1]:
            raise ShapeError(f"the matrix must be square, but has shape {A.shape}")
        self.shape, self.axes, self._asked = A.shape, A.axes, kind
        #: That of the matrix, or float64 for integers.
        self.dtype = A.dtype if A.dtype.kind in "fc" else np.dtype(np.float64)
        self._analysis: FactorAnalysis | None = None
        self._done: float | None = None
        self._served, self._remaking = 0, threading.RLock()
        self._made: Factors | None = None
        with progress.showing("Factoring", lambda: self._done):
            self._keep(self._of_dense(A) if _goes_dense(A) else self._of_sparse(A, like))
        if kind == "cholesky" and not self._factors.is_definite():
            raise InputError(
                f'kind="cholesky" needs a positive definite matrix, but this one has '
                f'{self.inertia[0]:,} negative eigenvalues; use "auto"'
            )

    def _of_dense(self, A: Matrix) -> Factors:
        dtype = np.result_type(A.dtype, np.float64)
        with _in_this_process():
            require(2 * A.shape[0] ** 2 * dtype.itemsize, allowance(), "factoring a dense matrix")
        factors = DenseFactors(A.toarray().astype(dtype, copy=False), self._asked == "lu")
        self._require_symmetry(factors.hermitian, factors.symmetric)
        return factors

    def _of_sparse(self, A: Matrix, like: FactorAnalysis | None) -> Factors:
        converted = A.astype(np.result_type(A.dtype, np.float64))
        borrowed = converted.blocks.whole
        rows = CsrRows(converted.compute() if borrowed is None else borrowed)
        rooms = _most_bytes(), allowance()
        with _own_team():
            analysis = FactorAnalysis(rows, self._asked == "lu", *rooms, solves=1)
            self._analysis = analysis = analysis if like is None else like.with_values(rows, *rooms)
            self._require_symmetry(analysis.form.hermitian, analysis.form.symmetric)
            self._require_regular(analysis.form.unmatched)
            factors = analysis.factored(self._run)
            # Refinement needs A, which its owner may change. The copy waits for the fronts to go.
            arrays = rows.A.data, rows.A.indices, rows.A.indptr
            if not _fits_here(analysis):
                scratch = Scratch()
                rows.move_to(*scratch.map_lazily(scratch.append(*arrays)))
            elif borrowed is not None:
                rows.move_to(map(elementwise.copy, arrays))
        return factors

    def _keep(self, factors: Factors) -> Factors:
        with _own_team():
            self._require_regular(factors.undetermined(thorough=True))
        self._made = factors
        return factors

    @property
    def _factors(self) -> Factors:
        """They are made again if they were dropped for more exact ones."""
        with self._remaking:
            if self._made is not None:
                return self._made
            assert self._analysis is not None
            with progress.showing("Factoring", lambda: self._done), _own_team():
                return self._keep(self._analysis.factored(self._run))

    def _run(self, analysis: FactorAnalysis, rule: Rule) -> Any:
        """Choose where the factors go."""
        with _in_this_process():
            require(analysis.ordering_bytes, allowance(), "ordering the matrix, in one process,")
        demand = analysis.demand
        if demand.time == np.inf or demand.nbytes > analysis.room:
            raise _too_large(analysis)
        if current_client() is None and _fits_here(analysis):
            return in_memory(analysis, rule, partial(setattr, self, "_done"))
        return in_graph(analysis, rule)

    def _require_symmetry(self, hermitian: bool, symmetric: bool) -> None:
        if not {"cholesky": hermitian, "ldl": hermitian or symmetric}.get(self._asked, True):
            needed = "Hermitian" if self._asked == "cholesky" else "symmetric or Hermitian"
            raise InputError(f'kind="{self._asked}" needs a {needed} matrix; use "auto"')

    def _require_regular(self, unknown: int | None) -> None:
        if unknown is not None:
            labels = self.axes[1].values
            name = "" if labels is None else f" ({labels[unknown : unknown + 1].tolist()[0]!r})"
            raise SingularMatrixError(
                f"the matrix is singular: its equations do not determine unknown {unknown}{name}. "
                "A boundary condition or an equation may be missing. If any solution will do, use "
                "hd.solve with nullspace=, or hd.lstsq",
                unknown,
            )

    @property
    def kind(self) -> str:
        """``"cholesky"``, ``"ldl"`` or ``"lu"``."""
        factors = self._factors
        if self._asked != "auto":
            return self._asked
        if factors.is_definite():
            return "cholesky"
        return "ldl" if factors.hermitian or factors.symmetric else "lu"

    @property
    def entries(self) -> int:
        """How many values the factors store."""
        return self._factors.entries

    @property
    def nbytes(self) -> int:
        """The bytes of those values and their indices, wherever they are."""
        return self._factors.nbytes

    def solve(self, b: Any, trans: str = "N") -> da.Array:
        """x for Ax = b; or for Aᵀx = b with ``trans="T"``, or Aᴴx = b with ``"H"``.

        b may have several columns. Each is refined until its backward error is that of rounding.
        """
        arguments.one_of(trans, ("N", "T", "H"), "trans")
        given = self._vectors(b, "b", int(trans != "N"))
        return labelled(_as_dask("solve", self._solved(given, trans)), self.axes[trans == "N"])

    def _vectors(self, b: Any, name: str, axis: int) -> Array:
        b = in_order_of(self.axes[axis], b, 0, f"the factored matrix and {name}")
        given = np.asarray(arguments.vectors(b, name, self, axis))
        if not np.isfinite(given).all():
            raise InputError(f"{name} holds NaN or infinity")
        return given

    def _solved(self, b: Array, trans: str) -> Array:
        self._served += math.prod(b.shape[1:])
        many = self._analysis is not None and self._served > self._analysis.solves_worth_double
        while True:
            with _own_team(), np.errstate(all="ignore"):
                x, error = (self._in_double() if many else self._factors).solve(b, trans)
            if error <= _INEXACT or not self._drop_for_better():
                break
        if not error < np.sqrt(np.finfo(float).eps):
            raise ConvergenceError(
                f"refinement leaves a backward error of {error:.1g}: the matrix is too close to "
                "singular for double precision, or the answer is out of its range"
            )
        return x.astype(np.result_type(self.dtype, b.dtype), copy=False)

    def _drop_for_better(self) -> bool:
        """Drop the factors if there can be more exact ones, so that both are never held."""
        with self._remaking:
            if better := self._analysis is not None and self._analysis.improve_on(self._factors):
                self._made = None
            return better

    def _in_double(self) -> Factors:
        with self._remaking:
            if self._factors.single:
                self._drop_for_better()
            return self._factors

    def matvec(self, x: Any) -> Array:
        """A⁻¹x, as a NumPy array."""
        return self._solved(self._vectors(x, "x", 0), "N")

    def rmatvec(self, x: Any) -> Array:
        """A⁻ᴴx, as a NumPy array."""
        return self._solved(self._vectors(x, "x", 1), "H")

    def slogdet(self) -> tuple[Any, float]:
        """The sign of the determinant and the logarithm of its size, as NumPy's ``slogdet``."""
        return self._in_double().slogdet()

    @once
    def inertia(self) -> tuple[int, int, int]:
        """How many eigenvalues of a Hermitian matrix are negative, zero and positive.

        None is zero, since a singular matrix is refused.
        """
        if not self._factors.hermitian:
            raise InputError('inertia needs a Hermitian matrix, and a kind other than "lu"')
        negative = self._factors.negative_eigenvalues()
        return negative, 0, self.shape[0] - negative

    def sample(self, z: Any) -> da.Array:
        """For standard normal z, a draw with mean zero and covariance A⁻¹. z may have columns."""
        if not self._factors.is_definite():
            raise InputError(f"sample needs Cholesky's factors, but these are {self.kind!r}")
        given = self._vectors(z, "z", 1)
        factors = self._in_double()
        with _own_team():
            x = factors.sample(given).astype(np.result_type(self.dtype, given), copy=False)
        return labelled(_as_dask("sample", x), self.axes[1])

    def with_values(self, A: Any) -> "FactoredMatrix":
        """The factors of another matrix, which is not ordered again if it has the same pattern."""
        matrix = asmatrix(aligned_to(self.axes, A, "the factored matrix and the new one"))
        if matrix.shape != self.shape:
            raise ShapeError(f"the new matrix has shape {matrix.shape}, but needs {self.shape}")
        return FactoredMatrix(matrix, self._asked, self._analysis)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_remaking": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _remaking=threading.RLock())

    def __repr__(self) -> str:
        size = f"{self.entries:,} entries, {dask.utils.format_bytes(self.nbytes)}"
        return f"<FactoredMatrix {self.shape[0]:,} × {self.shape[1]:,}, {self.kind}, {size}>"


def _as_dask(label: str, x: Array) -> da.Array:
    name = new_name(label)
    key = name, *[0] * x.ndim
    graph = extend([], {name: {key: keyed(key, constant(x))}})
    return dask_array(graph, name, tuple((size,) for size in x.shape), x.dtype)


def _goes_dense(A: Matrix) -> bool:
    return not A.blocks.sparse or suits_lapack(A.shape[0], A.blocks.entries)


@contextmanager
def _in_this_process() -> Iterator[None]:
    """Here the budget and the count of threads are the caller's, whatever cluster there is."""
    with dask.config.set(scheduler="threads"):
        yield


def _own_team() -> Any:
    with _in_this_process():
        return team(thread_count())


def _fits_here(analysis: FactorAnalysis) -> bool:
    with _in_this_process():
        return analysis.demand.peak + analysis.rows.nbytes <= allowance()


def _most_bytes() -> float:
    """What factors may take: the workers' memory, or else this process's or its scratch disk."""
    if current_client() is not None:
        return HELD_SHARE * allowance() * process_count()
    return max(allowance(), shutil.disk_usage(scratch_folder()).free)


def _too_large(analysis: FactorAnalysis) -> BudgetError:
    sizes = analysis.demand.nbytes, analysis.front_bytes, analysis.room, analysis.front_room
    need, front, room, front_room = (dask.utils.format_bytes(int(size)) for size in sizes)
    where = "the workers hold" if current_client() else "memory or scratch holds"
    return BudgetError(
        f"the factors need at least {need}, and their largest front {front} in one process; but "
        f"{where} {room}, and a process's budget (hama.memory) is {front_room}. hd.solve iterates "
        "where factors do not fit"
    )
