"""Whole solves of small real matrices, set-up included, beside SciPy's with the same method.

    python -m benchmarks.real_systems FOLDER

FOLDER holds the SuiteSparse matrices named below, as Matrix Market files.
"""

import sys
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from scipy.sparse import linalg

import hama_dask as hd

from .harness import best_time, milliseconds, print_header, print_row

NAMES = {
    "cg": ["1138_bus", "bcsstk08", "Dubcova1", "gr_30_30", "mhd4800b", "nos3"],
    "bicgstab": ["add32", "cage5", "memplus", "orsirr_1", "sherman5"],
}


def row(name, matrix, method, preconditioner):
    b = matrix @ np.random.default_rng(0).random(matrix.shape[0])
    found = []

    def peer():
        inverse = preconditioner and sp.diags_array(1 / matrix.diagonal())
        getattr(linalg, method)(matrix, b, rtol=1e-8, M=inverse)

    def ours():
        found.append(hd.solve(matrix, b, method, preconditioner, check=False))
        found[-1].x.compute()

    ours()
    mine, theirs = best_time(ours, 3, 1), best_time(peer, 3, 1)
    cells = found[0].iterations, found[0].reason, milliseconds(mine), milliseconds(theirs)
    print_row(name, f"{method}, {preconditioner}", *cells, f"{mine / (1.5 * theirs + 0.03):.2f}")


def main():
    print_header(
        "Matrix", "Method", "Iterations", "End", "Ours, ms", "SciPy, ms", "Of 1.5× + 30 ms"
    )
    for method, names in NAMES.items():
        for name in names:
            matrix = hd.read(next(Path(sys.argv[1]).glob(f"{name}.mtx*"))).compute()
            for preconditioner in (None, "jacobi") if method == "cg" else ("jacobi",):
                row(name, matrix, method, preconditioner)


if __name__ == "__main__":
    main()
