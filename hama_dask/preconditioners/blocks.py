"""Block Jacobi with the caller's own method for each part's diagonal block."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from ..errors import ShapeError, UnsupportedTypeError
from ..operators.linop import LinOp
from ..operators.vector import Vector

Array = np.ndarray


class BlockPreconditioner:
    """A preconditioner that treats each part's diagonal block by itself, on any cluster.

    Parameters
    ----------
    factory : callable
        Called once for each part, where that part lives, with the entries whose row and column
        the part both owns, as a ``scipy.sparse.csr_array``. It returns a function that takes a
        residual r of the block's length, and returns z ≈ block⁻¹·r.

    Examples
    --------
    >>> import numpy as np, scipy.sparse.linalg as sla
    >>> import hama_dask as hd
    >>> exact = hd.BlockPreconditioner(lambda block: sla.splu(block.tocsc()).solve)
    >>> A = hd.partition(hd.gallery.poisson((40, 40)), parts=4)
    >>> hd.solve(A, np.ones(1600), preconditioner=exact).converged
    True
    """

    def __init__(self, factory: Callable[[sp.csr_array], Callable[[Array], Array]]) -> None:
        if not callable(factory):
            raise UnsupportedTypeError(f"factory must be callable, not a {type(factory).__name__}")
        self.factory = factory


class BlockSolves(LinOp):
    # The caller's function may iterate, and so need not be linear.
    varying = True

    def __init__(self, A: LinOp, recipe: BlockPreconditioner) -> None:
        super().__init__(A.range, A.domain, A.dtype)
        self.solves = []
        for block in map(sp.csr_array.sorted_indices, A.rows().inner):
            self.solves.append(recipe.factory(block) if block.shape[0] else np.copy)
            if not callable(self.solves[-1]):
                raise UnsupportedTypeError("a BlockPreconditioner's factory must return a function")

    def apply(self, r: Vector, z: Vector) -> None:
        for solve, source, target in zip(self.solves, r, z, strict=True):
            found = np.asarray(solve(source.copy()))
            if found.size != target.size:
                raise ShapeError(
                    f"a BlockPreconditioner returned shape {found.shape} for a residual of shape "
                    f"{source.shape}"
                )
            np.copyto(target, found.reshape(target.shape), "same_kind")
