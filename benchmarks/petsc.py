"""Timing PETSc on a SciPy matrix, with one MPI rank for each core.

It needs Debian's build: ``apt-get install python3-petsc4py-real python3-petsc4py python3-scipy
openmpi-bin``.
"""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from dask.system import CPU_COUNT


def installed(scalars="real"):
    """The folder of PETSc's build for "real" or "complex" numbers, or None."""
    found = max(Path("/usr/lib/petscdir").glob(f"*/*-{scalars}"), default=None)
    return found if shutil.which("mpirun") else None


def measure(matrix, b, jobs, modes=None, mass=None):
    """For each job, its ``seconds``, ``iterations``, true ``residual`` / ‖b‖ and ``assembly`` time.

    Also the ``set-up`` within those seconds, and the ranks' ``peak`` bytes above the input.

    A job has a ``format`` ("aij" or "sbaij"), and ``options`` for a KSP or ``iterate``: a number
    of steps of x ← Ax + b. It is the best of ``repeat`` runs. Without PETSc, each gives None.
    ``modes`` are the rigid-body modes of a matrix with three unknowns at each node. With ``mass``
    values on the matrix's pattern, a job takes ``steps`` of Ax = Mx, starting from b.
    """
    if installed() is None:
        return [None] * len(jobs)
    arrays = {"indptr": matrix.indptr, "indices": matrix.indices, "data": matrix.data, "b": b}
    arrays["modes"] = np.empty((len(b), 0)) if modes is None else modes
    arrays["mass"] = np.empty(0) if mass is None else mass.data
    return launch("petsc_ranks.py", arrays, jobs)


def launch(script, arrays, jobs, **variables):
    """Run a script of this folder on all ranks, with a folder of the arrays. Gives its results."""
    with tempfile.TemporaryDirectory() as folder:
        for name, array in arrays.items():
            np.save(Path(folder, name), array)
        done = mpirun(Path(__file__).with_name(script), [folder, json.dumps(jobs)], **variables)
        if done.returncode:
            raise SystemExit(f"{script} failed:\n{done.stderr}")
        return json.loads(Path(folder, "results.json").read_text())


def mpirun(script, arguments, options=(), ranks=None, threads=1, scalars="real", **variables):
    """Run a script under Debian's Python. The ranks talk only within this machine."""
    petsc = installed(scalars)
    environment = {
        "PATH": os.confstr("CS_PATH"),
        "HOME": str(Path.home()),
        "PETSC_DIR": str(petsc),
        "PYTHONPATH": f"{petsc}/lib/python3/dist-packages",
        "OPENBLAS_NUM_THREADS": str(threads),
        # CHOLMOD starts four OpenMP threads whatever OMP_NUM_THREADS says; only the limit stops it.
        "OMP_THREAD_LIMIT": "1",
    }
    command = ["mpirun", "--allow-run-as-root", "--use-hwthread-cpus", *options]
    command += ["--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"]
    command += ["-n", str(ranks or CPU_COUNT), "/usr/bin/python3", script, *arguments]
    return subprocess.run(
        command, env=environment | variables, capture_output=True, input="", errors="replace"
    )
