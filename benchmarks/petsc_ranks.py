"""What each MPI rank runs for ``petsc.py``, under the Python that has petsc4py."""

import functools
import json
import sys
import time
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from petsc4py import PETSc

WORLD = PETSc.COMM_WORLD
FOLDER = Path(sys.argv[1])
INDPTR, INDICES, DATA, B = (
    np.load(FOLDER / f"{name}.npy", mmap_mode="r") for name in ("indptr", "indices", "data", "b")
)
SIZE = len(B)
# Rows are shared out by their entries, as ours are.
CUTS = [0, *np.searchsorted(INDPTR, np.linspace(0, INDPTR[-1], WORLD.size + 1)[1:-1]), SIZE]
FIRST, LAST = CUTS[WORLD.rank], CUTS[WORLD.rank + 1]


def timed(work):
    WORLD.barrier()
    start = time.perf_counter()
    result = work()
    WORLD.barrier()
    return result, time.perf_counter() - start


@functools.lru_cache(maxsize=1)
def assembled(kind):
    span, sizes = slice(INDPTR[FIRST], INDPTR[LAST]), ((LAST - FIRST, SIZE),) * 2
    csr = INDPTR[FIRST : LAST + 1] - span.start, np.array(INDICES[span]), np.array(DATA[span])

    def build():
        if kind == "aij":
            return PETSc.Mat().createAIJ(sizes, csr=csr, comm=WORLD)
        upper = sp.triu(sp.csr_matrix(csr[::-1], (LAST - FIRST, SIZE)), FIRST, "csr")
        arrays = upper.indptr, upper.indices, upper.data
        return PETSc.Mat().createSBAIJ(sizes, 1, csr=arrays, comm=WORLD)

    return timed(build)


def iterate(matrix, b, x, steps):
    y = x.duplicate()
    for _ in range(steps):
        matrix.multAdd(x, b, y)
        x.axpy(-1, y)
        x.norm()
        x, y = y, x
    return steps


def solve(matrix, b, x, options):
    database, ksp = PETSc.Options(), PETSc.KSP().create(WORLD)
    for name, value in options.items():
        database[name] = value
    ksp.setOperators(matrix)
    ksp.setFromOptions()
    ksp.solve(b, x)
    for name in options:
        del database[name]
    return ksp.getIterationNumber()


def run(job):
    matrix, assembly = assembled(job["format"])
    x, b = matrix.createVecs()
    b.array[:] = B[FIRST:LAST]
    method, argument = (iterate, job["iterate"]) if "iterate" in job else (solve, job["options"])
    times = []
    for _ in range(job.get("repeat", 1)):
        x.set(0)
        iterations, seconds = timed(lambda: method(matrix, b, x, argument))
        times.append(seconds)
    r = b.duplicate()
    matrix.mult(x, r)
    r.axpy(-1, b)
    residual = r.norm() / b.norm()
    return {
        "seconds": min(times),
        "iterations": iterations,
        "residual": residual,
        "assembly": assembly,
    }


results = [run(job) for job in json.loads(sys.argv[2])]
if WORLD.rank == 0:
    (FOLDER / "results.json").write_text(json.dumps(results))
