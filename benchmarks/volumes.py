"""Communication volume of each scheme, with free vectors, beside published figures.

    python -m benchmarks.volumes FOLDER [--parts 2] [--no-hypergraph] [NAME ...]

FOLDER holds the SuiteSparse and SNAP matrices named below, as Matrix Market files.
"""

import argparse
import time
from pathlib import Path

import numpy as np

import hama_dask as hd

from .harness import print_header, print_row

#: Matrix, parts, and the volume of the unrefined medium-grain model on Mt-KaHyPar's default preset.
CASES = [
    ("mhd4800b", 2, 3),
    ("west0479", 2, 45),
    ("lp_cre_b", 2, 536),
    ("lp_cre_b", 64, 8047),
    ("gemat11", 64, 945),
    ("memplus", 64, 2906),
    ("Dubcova1", 64, 7987),
    ("wiki-Vote", 64, 18919),
]


def trial(matrix, parts, **options):
    start = time.perf_counter()
    cost = hd.partition(matrix, parts, vectors="free", **options).cost
    return (
        cost.volume,
        f"{cost.volume:,} ({cost.imbalance:.1%}, {time.perf_counter() - start:.1f} s)",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--no-hypergraph", action="store_true")
    arguments = parser.parse_intermixed_args()
    print_header("Matrix", "Parts", "Row blocks", "2D cyclic", "auto", "hypergraph", "Unrefined")
    of_rows, of_unrefined = [], []
    for name, parts, unrefined in CASES:
        if arguments.names and name not in arguments.names:
            continue
        stored = hd.read(next(arguments.folder.glob(f"{name}.mtx*"))).compute()
        matrix = stored.copy()
        matrix.eliminate_zeros()
        rows, _ = trial(matrix, parts, scheme="rows")
        cyclic, _ = trial(matrix, parts, scheme="cartesian", block_size=1)
        auto, best = trial(matrix, parts), (unrefined, "")
        if not arguments.no_hypergraph:
            best = trial(matrix, parts, scheme="hypergraph")
            of_unrefined.append(best[0] / unrefined)
        print_row(name, parts, f"{rows:,}", f"{cyclic:,}", auto[1], best[1], f"{unrefined:,}")
        if name == "west0479" and not arguments.no_hypergraph:
            kept = trial(stored, parts, scheme="hypergraph")[1]
            print_row(f"{name}, stored zeros kept", parts, "", "", "", kept, "")
        of_rows += [auto[0] / rows] * (parts == 64)
    for label, ratios in (
        ("auto / rows at 64 parts", of_rows),
        ("hypergraph / unrefined", of_unrefined),
    ):
        if ratios:
            print(f"\nGeometric mean of {label}: {np.exp(np.log(ratios).mean()):.2f}")


if __name__ == "__main__":
    main()
