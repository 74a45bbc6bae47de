"""Our solves beside the best open solvers, on the systems that ``benchmarks.other_systems`` saves.

Times run from CSR arrays to a solution, and are the best of --repeat. A peer has its best setting
for each system, as best.json records it; for a system that is not there, it is searched for and
recorded. An error is max|x - exact| / max|exact|, against a peer's answer that is refined in
extended precision. ``peers.py`` says what to install.
"""

import argparse
import json
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import scipy.sparse as sp

import hama_dask as hd

from ..harness import best_time, print_header, print_row
from .peers import peers_on

RECORD = Path(__file__).with_name("best.json")
OURS = {
    "factor": lambda A, b: hd.factor(A).solve(b).compute(),
    "solve": lambda A, b: hd.solve(A, b).x.compute(),
}
# SciPy's spsolve is SuperLU with this ordering.
SPSOLVE = "splu/lu/colamd/one"


def load(path):
    A, b = sp.csr_array(sp.load_npz(path)), np.load(path.with_suffix(".b.npy")).ravel()
    dtype = np.result_type(A.dtype, b.dtype, float)
    A.sum_duplicates()
    return A.astype(dtype, copy=False), b.astype(dtype, copy=False)


def best_settings(name, peers, search):
    """The best direct setting, and the best iterative one if it is within twice that time."""
    record = json.loads(RECORD.read_text())
    if search or name not in record:
        every = search == "every"
        direct = peers.best(peers.direct(every))
        limit = 2 * direct["seconds"] if direct else 60
        iterative = peers.best(peers.iterative(every), limit)
        if iterative and (iterative["seconds"] > limit or iterative["residual"] > 1e-8):
            iterative = None
        record[name] = [found and found["setting"] for found in (direct, iterative)]
        lines = (f"  {json.dumps(key)}: {json.dumps(record[key])}" for key in sorted(record))
        RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    return record[name]


def time_peers(name, A, b, options):
    """The direct and iterative peers' results, spsolve's, and the reference answer."""
    found, exact = [], None
    with peers_on(A, b) as peers:
        for setting in best_settings(name, peers, options.search):
            runs = [
                peers.run(setting, reference=exact is None and not run)
                for run in range(options.repeat if setting else 0)
            ]
            if None in runs:
                raise SystemExit(f"{setting} failed on {name}:\n{peers.complaint}")
            exact = runs[0]["reference"] if runs and exact is None else exact
            found.append(min(runs, key=lambda run: run["seconds"], default=None))
        spsolve = peers.run(SPSOLVE, options.spsolve) if options.spsolve else None
    return *found, spsolve, exact


def time_ours(call, A, b, repeat):
    """Its ``seconds`` and ``x``, after a first call that loads the kernels; or why it failed."""
    try:
        x = call(A, b)
    except hd.HamaError as error:
        return type(error).__name__
    return {"seconds": best_time(lambda: call(A, b), repeat, 5), "x": x}


def cell(result, exact):
    if not isinstance(result, dict):
        return result or ""
    error = abs(result["x"] - exact).max() / abs(exact).max() if exact is not None else np.nan
    setting = f" `{result['setting']}`" if result.get("setting", SPSOLVE) != SPSOLVE else ""
    return f"{result['seconds']:.2f} ({error:.0e}){setting}"


def compare(path, options):
    """Print a system's row. Gives each ratio of a peer's time to ours; 0 where only we failed."""
    A, b = load(path)
    direct, iterative, spsolve, exact = time_peers(path.stem, A, b, options)
    ours = {
        name: time_ours(call, A, b, options.repeat)
        for name, call in OURS.items()
        if name in options.ours and (direct or name != "factor")
    }
    best = min(filter(None, (direct, iterative)), key=lambda run: run["seconds"], default=None)
    pairs = (direct, "factor"), (best, "solve"), (spsolve, "solve")
    ratios = [
        None if not (peer and name in ours)
        else peer["seconds"] / ours[name]["seconds"] if isinstance(ours[name], dict)
        else 0.0
        for peer, name in pairs
    ]  # fmt: skip
    spsolve = spsolve or (f"over {options.spsolve:g}" if options.spsolve else "")
    results = direct, iterative, spsolve, *map(ours.get, OURS)
    cells = *(cell(result, exact) for result in results), *map(shown, ratios)
    print_row(path.stem, f"{len(b):,}", *cells)
    return ratios


def shown(ratio):
    return "" if ratio is None else f"{ratio:.2f}"


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.other_tools", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="only these systems")
    parser.add_argument("--repeat", type=int, default=2)
    parser.add_argument("--search", choices=["likely", "every"], help="find the best settings anew")
    parser.add_argument("--spsolve", type=float, default=8, help="its limit in seconds; 0 skips it")
    parser.add_argument("--ours", nargs="*", choices=list(OURS), default=list(OURS))
    options = parser.parse_args()
    paths = [options.folder / f"{name}.npz" for name in options.names]
    print_header(
        "System", "Unknowns", "Best direct, s (error)", "Best iterative", "`spsolve`",
        "`hd.factor`", "`hd.solve`", "Direct / factor", "Best / solve", "`spsolve` / solve",
    )  # fmt: skip
    rows = [compare(path, options) for path in paths or sorted(options.folder.glob("*.npz"))]
    columns = [[ratio for ratio in each if ratio is not None] for each in zip(*rows, strict=True)]
    for title, summary in ("Geometric mean", geometric_mean), ("Worst", min):
        cells = [(summary(each) if all(each) else 0) if each else None for each in columns]
        print_row(title, *[""] * 6, *map(shown, cells))


if __name__ == "__main__":
    main()
