"""One row for each saved system: our times and errors beside the peers'."""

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
            found.append(setting and peers.fastest(setting, options.repeat, exact is None))
            exact = found[-1]["reference"] if setting and exact is None else exact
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


def compared(paths, options):
    """Print the table. Gives its three columns of ratios."""
    print_header(
        "System", "Unknowns", "Best direct, s (error)", "Best iterative", "`spsolve`",
        "`hd.factor`", "`hd.solve`", "Direct / factor", "Best / solve", "`spsolve` / solve",
    )  # fmt: skip
    rows = [compare(path, options) for path in paths]
    columns = [[ratio for ratio in each if ratio is not None] for each in zip(*rows, strict=True)]
    for title, summary in ("Geometric mean", geometric_mean), ("Worst", min):
        cells = [(summary(each) if all(each) else 0) if each else None for each in columns]
        print_row(title, *[""] * 6, *map(shown, cells))
    return columns
