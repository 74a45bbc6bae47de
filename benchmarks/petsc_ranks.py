"""What each MPI rank runs for ``petsc.py``, under the Python that has petsc4py."""

import functools
import json
import resource
import sys
import time
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from petsc4py import PETSc

WORLD = PETSc.COMM_WORLD
IDLE = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
FOLDER = Path(sys.argv[1])
NAMES = "indptr", "indices", "data", "b", "modes", "mass"
INDPTR, INDICES, DATA, B, MODES, MASS = (np.load(FOLDER / f"{n}.npy", mmap_mode="r") for n in NAMES)
SIZE = len(B)
# Rows are shared out by their entries, as ours are.
CUTS = [0, *np.searchsorted(INDPTR, np.linspace(0, INDPTR[-1], WORLD.size + 1)[1:-1]), SIZE]
NODE = 3 if MODES.size else 1
FIRST, LAST = (cut // NODE * NODE for cut in CUTS[WORLD.rank : WORLD.rank + 2])
SET_UP = []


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
            return with_modes(PETSc.Mat().createAIJ(sizes, NODE, csr=csr, comm=WORLD))
        upper = sp.triu(sp.csr_matrix(csr[::-1], (LAST - FIRST, SIZE)), FIRST, "csr")
        arrays = upper.indptr, upper.indices, upper.data
        return PETSc.Mat().createSBAIJ(sizes, 1, csr=arrays, comm=WORLD)

    return timed(build)


def with_modes(matrix):
    if MODES.size:
        vectors = [matrix.createVecRight() for _ in MODES.T]
        for k, vector in enumerate(vectors):
            vector.array[:] = MODES[FIRST:LAST, k]
            for earlier in vectors[:k]:
                vector.axpy(-vector.dot(earlier), earlier)
            vector.normalize()
        matrix.setNearNullSpace(PETSc.NullSpace().create(vectors=vectors))
    return matrix


def iterate(matrix, b, x, steps):
    y = x.duplicate()
    for _ in range(steps):
        matrix.multAdd(x, b, y)
        x.axpy(-1, y)
        x.norm()
        x, y = y, x
    return steps


def solve(matrix, b, x, job):
    options = job["options"]
    database, ksp = PETSc.Options(), PETSc.KSP().create(WORLD)
    for name, value in options.items():
        database[name] = value
    ksp.setOperators(matrix)
    ksp.setFromOptions()
    SET_UP.append(timed(ksp.setUp)[1])
    if "steps" in job:
        mass = matrix.duplicate()
        span = slice(INDPTR[FIRST], INDPTR[LAST])
        mass.setValuesCSR(
            INDPTR[FIRST : LAST + 1] - span.start, np.array(INDICES[span]), np.array(MASS[span])
        )
        mass.assemble()
        b.copy(x)
    for _ in range(job.get("steps", 1)):
        if "steps" in job:
            mass.mult(x, b)
        ksp.solve(b, x)
    for name in options:
        del database[name]
    iterations = ksp.getIterationNumber()
    ksp.destroy()
    return iterations


def peak_bytes():
    """Of all ranks so far, less the mapped input and this rank's copy of it."""
    given = 12 * (INDPTR[LAST] - INDPTR[FIRST]) + 4 * (LAST - FIRST)
    own = PETSc.Vec().createMPI((1, None), comm=WORLD)
    own.array[:] = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - IDLE - 2 * given
    return own.sum()


def run(job):
    matrix, assembly = assembled(job["format"])
    x, b = matrix.createVecs()
    b.array[:] = B[FIRST:LAST]
    method, argument = (iterate, job["iterate"]) if "iterate" in job else (solve, job)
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
        "set-up": SET_UP[int(np.argmin(times)) - len(times)] if "options" in job else 0,
        "peak": peak_bytes(),
    }


results = [run(job) for job in json.loads(sys.argv[2])]
if WORLD.rank == 0:
    (FOLDER / "results.json").write_text(json.dumps(results))
