"""What each MPI rank runs for ``peers.py``, under the Python that has petsc4py.

Its arguments are a folder with A.npz and b.npy, a setting, and whether to find a reference answer.
It writes result.json, x.npy and reference.npy there.
"""

import json
import re
import sys
import time
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from mpi4py import MPI
from peer_solvers import PEERS
from petsc4py import PETSc

WORLD = MPI.COMM_WORLD
FOLDER, SETTING, WANTS_REFERENCE = Path(sys.argv[1]), sys.argv[2], sys.argv[3] == "True"
A, B = sp.csr_matrix(sp.load_npz(FOLDER / "A.npz")), np.load(FOLDER / "b.npy")
SECONDS = {}


def timed(phase, work):
    WORLD.barrier()
    start = time.perf_counter()
    result = work()
    WORLD.barrier()
    SECONDS[phase] = time.perf_counter() - start
    return result


def memory(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def refined(x, solve):
    """Further solves, while the true residual is over 1e-8 and falling."""
    last = np.inf
    for step in range(11):
        r = B - A @ x
        residual = WORLD.bcast(np.linalg.norm(r) / np.linalg.norm(B))
        if step == 10 or not 1e-8 < residual < last / 2:
            break
        x, last = x + residual * solve(r / residual), residual
    return x, residual


def reference(x, solve):
    """Refined with residuals in extended precision, which removes the error and not just them."""
    wide = A.astype(np.result_type(A.dtype, np.longdouble))
    for _ in range(4):
        r = (B - wide @ x).astype(B.dtype)
        size = WORLD.bcast(abs(r).max()) or 1.0
        change = size * solve(r / size).astype(B.dtype)
        x = x + change
        if WORLD.bcast(abs(change).max() < 1e-9 * abs(x).max()):
            break
    return x


Path("/proc/self/clear_refs").write_text("5")  # The peak starts again.
before = memory("VmRSS")
peer, kind, ordering, _ = SETTING.split("/")
steps = PEERS[peer](A, kind, ordering, PETSc)
timed("analysis", lambda: next(steps))
solve, figures = timed("factor", lambda: next(steps))
first = timed("solve", lambda: solve(B)).astype(B.dtype)
x, figures["residual"] = timed("refine", lambda: refined(first, solve))
figures["peak"] = WORLD.allreduce(memory("VmHWM") - before)
answers = {"x": x} | ({"reference": reference(x, solve)} if WANTS_REFERENCE else {})
if WORLD.rank == 0:
    for name, answer in answers.items():
        np.save(FOLDER / name, answer)
    result = dict(seconds=sum(SECONDS.values()), **SECONDS, **figures)
    (FOLDER / "result.json").write_text(json.dumps(result))
