"""What each MPI rank runs for ``modes.py``, under the Python that has slepc4py."""

import json
import sys
import time
from pathlib import Path

import numpy as np
from petsc4py import PETSc
from slepc4py import SLEPc

WORLD, FOLDER = PETSc.COMM_WORLD, Path(sys.argv[1])
JOBS = json.loads(sys.argv[2])
INTERIOR = any(job.get("eps_target") for job in JOBS)


def load(name):
    indptr, indices, data = (np.load(FOLDER / f"{name}.{a}.npy") for a in ("ptr", "ind", "data"))
    size = len(indptr) - 1
    first, last = (size * rank // WORLD.size for rank in (WORLD.rank, WORLD.rank + 1))
    span = slice(indptr[first], indptr[last])
    csr = indptr[first : last + 1] - span.start, indices[span], data[span]
    matrix = PETSc.Mat().createAIJ(((last - first, size),) * 2, csr=csr, comm=WORLD)
    matrix.setOption(PETSc.Mat.Option.SYMMETRIC if INTERIOR else PETSc.Mat.Option.SPD, True)
    return matrix


def run(K, M, options):
    database = PETSc.Options()
    for name, value in options.items():
        database[name] = value
    WORLD.barrier()
    start = time.perf_counter()
    solver = SLEPc.EPS().create(WORLD)
    solver.setOperators(K, M)
    solver.setProblemType(SLEPc.EPS.ProblemType.GHEP)
    solver.setFromOptions()
    solver.solve()
    WORLD.barrier()
    seconds = time.perf_counter() - start
    for name in options:
        del database[name]
    values = sorted(solver.getEigenvalue(i).real for i in range(solver.getConverged()))
    steps = solver.getIterationNumber()
    solver.destroy()
    return {"seconds": seconds, "steps": steps, "values": values}


matrices = load("K"), load("M")
results = [run(*matrices, options) for options in JOBS]
if WORLD.rank == 0:
    (FOLDER / "results.json").write_text(json.dumps(results))
