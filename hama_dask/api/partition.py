"""A matrix laid out for many products."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from dask.utils import format_bytes

from ..blocks.grid import Blocks
from ..bsp.composition import Composition
from ..bsp.operator import Operator
from ..bsp.ownership import entry_owners, vector_owners
from ..bsp.product import Supersteps, supersteps
from ..bsp.setup.build import lay_out
from ..bsp.setup.search import MOST_PARTS, Request, count_parts
from ..errors import InputError, ShapeError
from ..kernels.sparse.csr import value_dtype
from ..matrix import Matrix, asmatrix
from ..matrix.labels import NO_AXES, Axes
from ..matrix.matching import aligned_to
from ..partitioning import hypergraph
from ..partitioning.distribution import Cost
from ..partitioning.layout import whole_numbers
from . import arguments
from .composed import PartitionedOperator
from .triples import from_triples

SCHEMES = "auto", "rows", "columns", "cartesian", "hypergraph"


@dataclass(frozen=True)
class Owners:
    """Who owns what in u = Av."""

    #: Part + 1 for each stored entry.
    entries: Matrix
    #: The 0-based part of each entry of u, and of v.
    u: np.ndarray
    v: np.ndarray


class PartitionedMatrix(PartitionedOperator):
    """A matrix whose entries stay in their parts while vectors move. See :func:`partition`."""

    def __init__(self, operator: Operator, axes: Axes = NO_AXES) -> None:
        super().__init__(Composition.of(operator), axes)
        self.operator, self._transposed = operator, operator.view.transposed

    @property
    def parts(self) -> int:
        return len(self.operator.parts)

    @property
    def nnz(self) -> int:
        return sum(self.operator.loads)

    @property
    def nbytes(self) -> int:
        """The bytes that the entries take in memory, index maps aside."""
        return self.operator.nbytes

    @property
    def scheme(self) -> str:
        """The layout that was used; with ``"auto"``, the one that it chose."""
        return self.operator.scheme

    @property
    def cost(self) -> Cost:
        """The words, messages and imbalance of one product."""
        return self.operator.cost.reversed() if self._transposed else self.operator.cost

    @property
    def T(self) -> "PartitionedMatrix":
        """The transpose. It shares the parts, and runs their plan backwards."""
        return PartitionedMatrix(self.operator.turned(conjugate=False), self.axes[::-1])

    @property
    def H(self) -> "PartitionedMatrix":
        """The conjugate transpose."""
        return PartitionedMatrix(self.operator.turned(conjugate=True), self.axes[::-1])

    def supersteps(self, x: Any) -> Supersteps:
        """The fan-out, multiply and fan-in tasks of ``self @ x``, as ``dask.delayed`` values.

        Examples
        --------
        >>> steps = partition([[1, 2], [0, 3]], parts=2, scheme="rows").supersteps([10, 20])
        >>> steps.fan_out[1, 0].compute(), steps.result.compute()
        (array([20]), array([50, 60]))
        """
        x = arguments.vectors(x, "the right operand", self, 1)
        return supersteps(self.operator, x, np.result_type(self.dtype, value_dtype(x.dtype)))

    def owners(self) -> Owners:
        """The part of every matrix and vector entry."""
        operator = self.operator
        rows, columns, marks = entry_owners(operator)
        entries = from_triples(rows, columns, marks, operator.shape)
        entries = entries if operator.sparse else entries.to_dense()
        u, v = vector_owners(operator, "u"), vector_owners(operator, "v")
        return Owners(entries.T, v, u) if self._transposed else Owners(entries, u, v)

    def __repr__(self) -> str:
        place = format_bytes(self.nbytes) + " of memory and on disk" * self.operator.streamed
        return (
            f"<PartitionedMatrix {self.shape[0]:,} × {self.shape[1]:,} {self.dtype}, "
            f"{self.nnz:,} entries in {place}, parts={self.parts} "
            f"({self.scheme}), volume={self.cost.volume:,}, imbalance={self.cost.imbalance:.1%}>"
        )


def partition(
    A: Any,
    parts: int | None = None,
    scheme: str = "auto",
    vectors: str = "auto",
    owners: Any = None,
    grid: tuple[int, int] | None = None,
    block_size: int | None = None,
    imbalance: float = 0.03,
    seed: int = 0,
    like: PartitionedMatrix | None = None,
) -> PartitionedMatrix:
    """Lay a matrix out for many products, on this machine's threads or the current cluster.

    It runs at once, and copies the entries into parts that stay where they are made.

    Parameters
    ----------
    A : Matrix, or whatever :func:`asmatrix` takes
    parts : int, optional
        By default one for each process, whose threads share it; fewer for a small matrix. At
        most 65,536.
    scheme : {"auto", "rows", "columns", "cartesian", "hypergraph"}
        ``"auto"`` scores several cheap layouts by their cost.
    vectors : {"auto", "shared", "free"}
        ``"shared"`` gives u and v in u = Av one distribution, as solvers need. ``"auto"`` is
        shared when A is square.
    owners : array or matrix, optional
        Your own layout: the 0-based part of each row, or a matrix of part + 1 with A's pattern.
    grid : (int, int), optional
        For ``"cartesian"``: the M × N processor grid; by default the squarest.
    block_size : int, optional
        For ``"cartesian"``: deal the diagonal out cyclically in blocks of this size. By default
        each part gets one stretch of it.
    imbalance : float
        How far ``"auto"`` and ``"hypergraph"`` may let the largest part exceed the mean.
    seed : int
        Seeds the schemes that make random choices.
    like : PartitionedMatrix, optional
        A matrix of the same shape. The result lays its vectors out in the same way, on the same
        workers, so the two can be added and used in one solver. It replaces all other options.

    Examples
    --------
    >>> import hama_dask as hd
    >>> op = hd.partition([[1, 0, 6, 0], [0, 4, 0, 0], [0, 2, 3, 0], [3, 0, 0, 5]], parts=4)
    >>> (op @ [2, 3, 6, 1]).compute()
    array([38, 12, 24, 11])
    """
    if isinstance(A, PartitionedOperator):
        raise InputError("this matrix is partitioned already; pass the original to lay it out anew")
    matrix = asmatrix(A)
    if like is not None:
        unset = all(option is None for option in (parts, owners, grid, block_size))
        if not unset or (scheme, vectors) != ("auto", "auto"):
            raise InputError("like fixes the layout, so it goes with no other option")
        request = _request_like(like, matrix.shape)
        matrix = aligned_to(like.axes, matrix, "like and the matrix")
        return PartitionedMatrix(lay_out(matrix.blocks, request), matrix.axes)
    arguments.one_of(scheme, SCHEMES, "scheme")
    arguments.one_of(vectors, ("auto", "shared", "free"), "vectors")
    if scheme == "hypergraph":
        hypergraph.library()  # Says how to install it, before any work is done.
    square = matrix.shape[0] == matrix.shape[1]
    if vectors == "shared" and not square:
        raise ShapeError(f"shared vectors need a square matrix, not one of shape {matrix.shape}")
    parts = None if parts is None else arguments.whole(parts, "parts", 1)
    if grid is not None or block_size is not None:
        if scheme not in ("auto", "cartesian") or owners is not None:
            raise InputError('grid and block_size belong to scheme="cartesian" only')
        scheme = "cartesian"
        block_size = None if block_size is None else arguments.whole(block_size, "block_size", 1)
    if grid is not None:
        grid = _checked_grid(grid, parts)
        parts = grid[0] * grid[1]
    if parts is not None and parts > MOST_PARTS:
        raise InputError(f"parts is {parts:,}, but the limit is {MOST_PARTS:,}")
    if owners is not None:
        if scheme != "auto":
            raise InputError("give either owners or a scheme, not both")
        if len(getattr(owners, "shape", ())) == 2:
            owners = aligned_to(matrix.axes, owners, "the matrix and owners")
        owners = _checked_owners(owners, matrix.shape)
        if isinstance(owners, np.ndarray):
            parts = count_parts(parts, 1 + int(owners.max(initial=0)))
    request = Request(
        shared=square and vectors != "free",
        parts=parts,
        scheme=scheme,
        owners=owners,
        grid=grid,
        block_size=block_size,
        imbalance=arguments.non_negative(imbalance, "imbalance"),
        seed=arguments.whole(seed, "seed", 0),
    )
    return PartitionedMatrix(lay_out(matrix.blocks, request), matrix.axes)


def _request_like(like: Any, shape: tuple[int, int]) -> Request:
    if not isinstance(like, PartitionedMatrix):
        raise InputError(f"like must be a result of partition, not a {type(like).__name__}")
    if like.shape != shape:
        raise ShapeError(f"like has shape {like.shape}, but the matrix has {shape}")
    return Request(like.operator.shared, like=like.operator)


def _checked_grid(grid: Any, parts: int | None) -> tuple[int, int]:
    if np.shape(grid) != (2,):
        raise InputError(f"grid must be a pair (M, N), not {grid!r}")
    m, n = (arguments.whole(size, "each size in grid", 1) for size in grid)
    if parts not in (None, m * n):
        raise InputError(f"a {m} × {n} grid has {m * n} parts, but parts is {parts}")
    return m, n


def _checked_owners(owners: Any, shape: tuple[int, int]) -> np.ndarray | Blocks:
    owners = owners if hasattr(owners, "shape") else np.asarray(owners)
    if tuple(owners.shape) == shape:
        return asmatrix(owners).blocks
    if tuple(owners.shape) != shape[:1]:
        raise ShapeError(
            f"owners has shape {owners.shape}, but needs {shape[:1]} for the rows of A, "
            f"or {shape} for its entries"
        )
    value_dtype(owners.dtype)
    return whole_numbers(np.asarray(owners), 0, "owners")
