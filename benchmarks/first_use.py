"""What a new process costs: importing, help, and a solve before and after compiling.

python -m benchmarks.first_use
"""

import os
import subprocess
import sys
import tempfile
from functools import partial

import scipy.sparse as sp

import hama_dask as hd
from benchmarks import workloads
from benchmarks.harness import best_time, print_header, print_row

IMPORTS = {
    "import dask.array": "",
    "and `import hama_dask`": "import hama_dask",
    "and loading `hd.solve`": "import hama_dask; hama_dask.solve",
}


def main():
    print_header("A new process", "s")
    with tempfile.TemporaryDirectory() as folder:

        def report(name, repeat, cache, *command):
            settings = os.environ | {"NUMBA_CACHE_DIR": f"{folder}/{cache}"}
            call = partial(subprocess.check_output, command, cwd=folder, env=settings)
            print_row(name, f"{best_time(call, repeat):.2f}")

        for name, code in IMPORTS.items():
            report(name, 5, "", sys.executable, "-c", f"import dask.array; {code}")
        report("`hama-dask --help`", 5, "", "hama-dask", "--help")
        matrices = {name: workloads.load(name, 0.1) for name in ("mesh", "shuffled")}
        # On this one "auto" chooses multigrid, which has the most to compile.
        matrices["2-D Poisson"] = hd.gallery.poisson((300, 300)).compute()
        for name, matrix in matrices.items():
            sp.save_npz(f"{folder}/a.npz", matrix, compressed=False)
            for when, repeat in ("the first ever", 1), ("later", 2):
                title = f"`hama-dask solve`, {name} of {matrix.nnz:,} entries: {when}"
                report(title, repeat, name, "hama-dask", "solve", "a.npz")


if __name__ == "__main__":
    main()
