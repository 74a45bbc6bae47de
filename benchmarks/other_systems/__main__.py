"""Saves thirty linear systems from many fields, as other Python tools assemble them.

    python -m benchmarks.other_systems FOLDER [NAME ...]

saves FOLDER/NAME.npz (the matrix) and FOLDER/NAME.b.npy, and skips those that exist. Each system
keeps its tool's numbering, units and right-hand side. A docstring that starts "With SciPy alone"
marks a well-known matrix that is assembled here, and not by a tool of its field.

It does not need hama_dask, so its tools can have an environment of their own:

    pip install scikit-fem discretize qutip pandapower scikit-image networkx \\
        fipy findiff pymatting
"""

import sys
import time
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from . import elements, images, networks, statistics, volumes  # noqa: F401 (They register.)
from .catalogue import SYSTEMS


def main(folder, *names):
    """Save the named systems, or all of them, unless they are in the folder already."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for name in names or SYSTEMS:
        matrix, vector = folder / f"{name}.npz", folder / f"{name}.b.npy"
        if matrix.exists() and vector.exists():
            continue
        start = time.process_time()
        A, b = SYSTEMS[name]()
        sp.save_npz(matrix, A, compressed=False)
        np.save(vector, b)
        seconds = time.process_time() - start
        print(f"{name}: {len(b):,} unknowns, {A.nnz:,} entries, {seconds:.1f} CPU-s", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(SYSTEMS):
        sys.exit(f"{__doc__}\nNames: {' '.join(SYSTEMS)}")
    main(*sys.argv[1:])
