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


def installed():
    """PETSc's folder, or None."""
    found = sorted(Path("/usr/lib/petscdir").glob("*/*-real"))
    return found[-1] if found and shutil.which("mpirun") else None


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
        environment = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}
        environment |= {"PETSC_DIR": str(installed()), "OPENBLAS_NUM_THREADS": "1"} | variables
        root = ["--allow-run-as-root"] if os.geteuid() == 0 else []
        loopback = "--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"
        script = Path(__file__).with_name(script)
        command = ["mpirun", *root, *loopback, "--use-hwthread-cpus", "-n", str(CPU_COUNT)]
        command += ["/usr/bin/python3", script, folder, json.dumps(jobs)]
        subprocess.run(command, env=environment, check=True, stdin=subprocess.DEVNULL)
        return json.loads(Path(folder, "results.json").read_text())
