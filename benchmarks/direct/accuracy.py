"""Backward errors on published matrices, and on the tests' gallery of hard pivots."""

import numpy as np
import scipy.io
import scipy.sparse as sp
from scipy.sparse.linalg import splu

import hama_dask as hd
from tests.direct.matrices import HARD, backward_error

from ..harness import print_header, print_row
from .meshes import solved
from .targets import of_worst

GALLERY_SIZE, SEEDS = 3000, 3
# SuperLU would take minutes to factor the larger graphs.
MOST_FOR_SUPERLU = 20_000


def _error(solve, A):
    """Or why there is no answer."""
    b = A @ np.random.default_rng(1).standard_normal(A.shape[0])
    try:
        return backward_error(A, solve(A, b), b)
    except (hd.SingularMatrixError, RuntimeError):
        return "singular"


def _row(name, matrices):
    """Prints the worst errors, and gives ours for the matrices that are not singular."""
    ours = [_error(solved, A) for A in matrices]
    small = [A for A in matrices if A.shape[0] <= MOST_FOR_SUPERLU]
    theirs = [_error(lambda A, b: splu(A.tocsc()).solve(b), A) for A in small]
    cells = (
        "" if not found else "singular" if "singular" in found else f"{max(found):.0e}"
        for found in (ours, theirs)
    )
    print_row(name, f"{matrices[0].shape[0]:,}", *cells)
    return [error for error in ours if error != "singular"]


def backward_errors(options):
    print_header("Matrix", "Unknowns", "Backward error", "`splu`'s")
    published, hard = [], []
    for path in sorted(options.matrices.glob("*.mtx*")):
        A = sp.csr_array(scipy.io.mmread(path)) * 1.0
        if A.shape[0] == A.shape[1]:
            published += _row(path.name.partition(".")[0], [A])
    for name, build in HARD.items():
        matrices = [build(np.random.default_rng(seed), GALLERY_SIZE) for seed in range(SEEDS)]
        found = _row(name, list(map(sp.csr_array, matrices)))
        hard += found + [np.inf] * (SEEDS - len(found))  # None of them is singular.
    return [
        *of_worst(f"Backward error on {len(published)} published matrices", published, most=1e-14),
        *of_worst(f"Backward error on {len(hard)} with hard pivots", hard, most=1e-14),
    ]
