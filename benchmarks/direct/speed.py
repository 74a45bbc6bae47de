"""Times in memory on threads: whole solves, new values, further solves and compiling."""

import os
import subprocess
import sys
import tempfile
from argparse import Namespace

import numpy as np
from scipy.sparse.linalg import splu

import hama_dask as hd

from ..harness import best_time, milliseconds, print_header, print_row
from ..other_tools.comparison import compared
from ..other_tools.peers import peers_on
from .meshes import is_flat, peak_of_solve, solved, system
from .targets import of_mean, of_worst

COLUMNS = 16


def other_systems(options):
    if options.systems is None:
        return []
    settings = Namespace(repeat=options.repeat, search=None, spsolve=0, ours=["factor"])
    ratios = compared(sorted(options.systems.glob("*.npz")), settings)[0]
    return [
        *of_mean("Other tools' systems: the best direct peer's time over ours", ratios, least=1.7),
        *of_worst("The worst of those", ratios, least=0.9),
    ]


def _peers(name, A, b, repeat):
    """The best runs of CHOLMOD, of MUMPS, and of MUMPS in single precision if that solves it."""
    own, other = ("amd", "amf") if is_flat(name) else ("metis", "metis")
    settings = f"cholmod/llt/{own}/threads", f"mumps/llt/{other}/ranks", f"smumps/llt/{other}/ranks"
    with peers_on(A, b) as peers:
        *double, single = (peers.fastest(setting, repeat) for setting in settings)
    return double, single if single["residual"] <= 1e-8 else None


def _whole_solve(name, options):
    A, b = system(name, options.scale)
    double, single = _peers(name, A, b, options.repeat)
    F, other = hd.factor(A), 2 * A
    ours = best_time(lambda: solved(A, b), options.repeat, 20)
    again = best_time(lambda: F.with_values(other).solve(b).compute(), options.repeat, 20)
    best, least = (min(run[figure] for run in double) for figure in ("seconds", "peak"))
    numeric = min(run["factor"] + run["solve"] for run in double)
    peak = peak_of_solve(A, b)
    print_row(
        name, f"{len(b):,}", f"{ours:.2f}", *(f"{run['seconds']:.2f}" for run in double),
        f"{single['seconds']:.2f}" if single else "fails", f"{best / ours:.2f}",
        f"{again:.2f}", f"{numeric:.2f}", f"{peak / 1e6:,.0f}", f"{least / 1e6:,.0f}",
    )  # fmt: skip
    of_any = min(best, single["seconds"] if single else best)
    return best / ours, of_any / ours, numeric / again, peak / least


def whole_solves(options):
    print_header(
        "Mesh", "Unknowns", "Ours, s", "CHOLMOD", "MUMPS", "MUMPS, single and refined",
        "Best in double / ours", "`with_values` and a solve", "The peers' numeric phase and solve",
        "Peak, MB", "The peers' least",
    )  # fmt: skip
    rows = np.array([_whole_solve(name, options) for name in options.meshes]).reshape(-1, 4)
    flat = np.array([is_flat(name) for name in options.meshes], bool)
    double, of_any, again, peaks = rows.T
    return [
        *of_mean("2-D meshes: the best peer's time over ours", list(of_any[flat]), least=2.5),
        *of_mean("3-D meshes, against double precision", list(double[~flat]), least=1.3),
        *of_mean("3-D meshes, against any precision", list(of_any[~flat]), least=2),
        *of_mean("`with_values` and a solve", list(again), least=1.3),
        *of_worst("Peak memory over the peers' least, at worst", list(peaks), most=1.5),
    ]


def _further_solve(name, options):
    # SuperLU would take minutes to factor the full size in 3-D.
    A, b = system(name, options.scale * (1 if is_flat(name) else 0.3))
    B = np.random.default_rng(1).standard_normal((len(b), COLUMNS))
    F = hd.factor(A)
    peer = splu(A.tocsc(), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
    np.testing.assert_allclose(A @ F.solve(B).compute(), B, atol=1e-6)
    one, many = (best_time(lambda b=b: F.solve(b).compute()) for b in (b, B))
    theirs = best_time(lambda: peer.solve(b))
    print_row(
        name, f"{len(b):,}", milliseconds(one), milliseconds(theirs), f"{theirs / one:.2f}",
        milliseconds(many), f"{COLUMNS * one / many:.2f}",
    )  # fmt: skip
    return theirs / one, COLUMNS * one / many


def further_solves(options):
    print_header(
        "Mesh", "Unknowns", "A further solve, ms", "`splu`'s", "Ratio",
        f"{COLUMNS} columns", "Times as fast for each",
    )  # fmt: skip
    rows = [_further_solve(name, options) for name in options.meshes]
    return [
        *of_mean("A further solve: `splu`'s time over ours", [row[0] for row in rows], least=2),
        *of_mean(f"Each of {COLUMNS} columns against one", [row[1] for row in rows], least=4),
    ]


FIRST_CALL = """
import sys, time, numpy as np, scipy.sparse as sp, hama_dask as hd
line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(200, 200))
A, factor = sp.csr_array(sp.kronsum(line, line)), hd.factor
start = time.perf_counter()
factor(A, sys.argv[1]).solve(np.ones(A.shape[0])).compute()
print(time.perf_counter() - start)
"""


def first_calls(options):
    print_header("Kind", "The first call ever, s", "In a later process")
    firsts = []
    for kind in "cholesky", "lu":  # "ldl" has the kernels of "cholesky".
        with tempfile.TemporaryDirectory() as folder:
            command = sys.executable, "-c", FIRST_CALL, kind
            environment = os.environ | {"NUMBA_CACHE_DIR": folder}
            seconds = [float(subprocess.check_output(command, env=environment)) for _ in range(2)]
        print_row(kind, *(f"{each:.1f}" for each in seconds))
        firsts.append(seconds[0])
    return of_worst("Compiling one kind and dtype, s", firsts, most=15)
