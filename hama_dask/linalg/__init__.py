"""The solvers of ``scipy.sparse.linalg``, with SciPy's signatures and results.

This layer only translates. A call that our methods cannot serve goes to SciPy.

Examples
--------
>>> import numpy as np
>>> import hama_dask as hd
>>> from hama_dask.linalg import cg
>>> x, info = cg(hd.gallery.poisson((30, 30)), np.ones(900))
>>> info, round(float(x.max()), 1)
(0, 70.6)
"""

from .eigen import eigs, eigsh
from .exponential import expm_multiply
from .factors import factorized, splu, spsolve
from .krylov import bicgstab, cg, gmres, minres
from .least_squares import lsmr, lsqr
from .singular import svds

__all__ = [
    "bicgstab",
    "cg",
    "eigs",
    "eigsh",
    "expm_multiply",
    "factorized",
    "gmres",
    "lsmr",
    "lsqr",
    "minres",
    "splu",
    "spsolve",
    "svds",
]
