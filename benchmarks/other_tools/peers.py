"""Timing CHOLMOD, MUMPS, UMFPACK, KLU, SuperLU and PETSc's iterative methods on one system.

They are Debian's builds::

    apt-get install --no-install-recommends openmpi-bin libopenblas0-pthread python3-scipy \\
        python3-mpi4py python3-petsc4py-real3.18 python3-petsc4py-complex3.18

A setting is named peer/kind/ordering/cores, or petsc/method/preconditioner/cores, where the cores
are used as "ranks", as "threads", or only "one" is. Its time runs from CSR arrays in memory to a
solution, refined if its residual is over 1e-8.
"""

import json
import math
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from dask.system import CPU_COUNT

from .. import petsc

# What a run may take beyond its solve: starting, loading, and the reference answer.
_SPARE_SECONDS = 3


def _equal(a, other):
    return abs(a - other).max() <= 1e-14 * abs(a).max()


class Peers:
    def __init__(self, A, b, folder):
        self._folder, self._is_complex = folder, A.dtype.kind == "c"
        self._symmetric, hermitian = _equal(A, A.T), _equal(A, A.T.conj())
        self._positive = hermitian and A.diagonal().real.min() > 0
        self._is_thin = A.nnz < 10 * len(b)
        #: What the last run wrote to its standard error.
        self.complaint = ""
        if self._symmetric or hermitian:  # Rounding can leave a pattern on which METIS hangs.
            c = A.tocoo()
            both = np.r_[c.data, 0 * c.data], (np.r_[c.row, c.col], np.r_[c.col, c.row])
            A = sp.csr_matrix(both, A.shape)
        arrays = A.data, A.indices.astype(np.int32), A.indptr.astype(np.int32)
        sp.save_npz(folder / "A.npz", sp.csr_matrix(arrays, A.shape), compressed=False)
        np.save(folder / "b.npy", b)

    def direct(self, every=False):
        """The settings that have won on some system, likeliest first, or all that may apply."""
        kinds = ["llt"] * int(self._positive and self._symmetric)
        kinds.append("ldlt" if self._symmetric else "lu")
        table = [
            ("cholmod", ["llt"] * int(self._positive), "amd metis", "threads"),
            ("mumps", kinds[:1], "amf metis", "ranks threads"),
            ("smumps", kinds[:1], "amf metis", "ranks"),
            ("klu", ["lu"] * int(self._is_thin and not self._symmetric), "amd", "one"),
            ("umfpack", ["lu"] * int(not self._symmetric), "amd", "threads"),
        ]
        if every:
            table += [
                ("cholmod", ["llt"] * int(self._positive), "amd metis", "one"),
                ("mumps", kinds, "amf amd qamd metis pord", "ranks threads one"),
                ("smumps", kinds[:1], "amf metis", "threads"),
                ("smumps_blr", kinds[:1], "metis", "ranks threads"),
                ("umfpack", ["lu"], "amd metis", "threads one"),
                ("superlu_dist", ["lu"], "metis mmd", "ranks threads"),
                ("klu", ["lu"], "amd", "one"),
                ("splu", ["lu"], "mmd colamd", "one"),
            ]
        settings = (
            f"{peer}/{kind}/{ordering}/{cores}"
            for peer, some, orderings, uses in table
            for kind in some
            for ordering in orderings.split()
            for cores in uses.split()
        )
        return list(dict.fromkeys(settings))

    def iterative(self, every=False):
        methods = ["cg"] if self._positive else ["bcgs", "gmres"][: 1 + every]
        preconditioners = ["hypre", "hypre_mild"] * (not self._is_complex)
        preconditioners += ["icc" if self._positive else "ilu", *["jacobi", "gamg"] * every]
        return [f"petsc/{method}/{each}/ranks" for method in methods for each in preconditioners]

    def run(self, setting, most_seconds=120.0, reference=False):
        """Its ``seconds`` in all and by phase, ``residual``, ``peak`` bytes and ``x``; or None."""
        cores = setting.rpartition("/")[2]
        ranks, threads = (CPU_COUNT if cores == use else 1 for use in ("ranks", "threads"))
        scalars = "complex" if self._is_complex else "real"
        if petsc.installed(scalars) is None:
            raise SystemExit(__doc__)
        script, written = Path(__file__).with_name("peer_ranks.py"), self._folder / "result.json"
        arguments = self._folder, setting, str(reference)
        options = "--bind-to", "none", "--timeout", str(math.ceil(most_seconds + _SPARE_SECONDS))
        written.unlink(missing_ok=True)
        self.complaint = petsc.mpirun(script, arguments, options, ranks, threads, scalars).stderr
        if not written.exists():
            return None
        result = json.loads(written.read_text()) | {"setting": setting}
        for name in ["x", "reference"][: 1 + reference]:
            result[name] = np.load(self._folder / f"{name}.npy")
        return result

    def fastest(self, setting, repeat, reference=False):
        """The fastest of several runs of a setting that is known to work."""
        runs = [self.run(setting, reference=reference and not run) for run in range(repeat)]
        if None in runs:
            raise SystemExit(f"{setting} failed:\n{self.complaint}")
        return runs[0] | min(runs, key=lambda run: run["seconds"])

    def best(self, settings, most_seconds=60.0):
        """The fastest whose residual is within 1e-8, or within ten times the least of any."""
        solved = []
        for setting in settings:
            result = self.run(setting, most_seconds)
            if result and result["residual"] < 1e-3:
                solved.append(result)
                if result["residual"] <= 1e-8 or setting.startswith(("cholmod", "mumps")):
                    most_seconds = min(most_seconds, result["seconds"])
        enough = max(1e-8, 10 * min((result["residual"] for result in solved), default=0))
        right = (result for result in solved if result["residual"] <= enough)
        return min(right, key=lambda result: result["seconds"], default=None)


@contextmanager
def peers_on(A, b):
    with tempfile.TemporaryDirectory() as folder:
        yield Peers(A, b, Path(folder))
