"""Whether success means a right answer, and how good ``error_estimate`` is, on hard cases.

python -m benchmarks.errors [--unknowns 60000] [--cases 216] [--method M] [--preconditioner P]

"auto" may not factor here, as it could not on larger systems, unless --factors is given.
"""

import argparse
from unittest import mock

import numpy as np

import hama_dask as hd
from hama_dask.solvers.linear.choices import Preferences

from .hard_cases import KINDS, Reference
from .harness import print_header, print_row


def solved(case, parts, *names):
    A = hd.partition(case.A if case.earlier is None else case.earlier, parts)
    if case.earlier is None:
        return hd.solve(A, case.b, *names, x0=case.x0, check=False)
    return hd.Solver(A, *names).with_values(case.A).solve(case.b, check=False)


def judged(kind, seed, options):
    """Whether it failed, whether it was wrong, its steps, and its estimate over its error."""
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    case, parts = kind(options.unknowns, rng), 1 + seed % 8
    result = solved(case, parts, options.method, options.preconditioner)
    reference = Reference(case.A, case.b)
    error, allowed = reference.error(result.x.compute()), reference.allowed(case.x0)
    wrong, ratio = result.converged and error > allowed, result.error_estimate / max(error, 1e-16)
    if options.verbose and (wrong or not result.converged or not 0.01 < ratio < 1000):
        print(f"{kind.__name__} {seed}: error {error:.1e} of {allowed:.1e} allowed,", end=" ")
        print(f"estimate {result.error_estimate:.1e}:", *result.stages)
    return not result.converged, wrong, result.iterations, ratio


def summary(name, found):
    failed, wrong, steps, ratios = np.transpose(found)
    known = ratios[np.isfinite(ratios)]
    print_row(
        name,
        len(found),
        int(failed.sum()),
        int(wrong.sum()),
        f"{np.median(steps):.0f}",
        f"{np.mean(abs(np.log10(ratios)) <= 1):.0%}",
        f"{known.min(initial=np.inf):.2g} to {known.max(initial=0):.2g}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*")
    parser.add_argument("--unknowns", type=int, default=60_000)
    parser.add_argument("--cases", type=int, default=24 * len(KINDS))
    parser.add_argument("--method", default="auto")
    parser.add_argument("--preconditioner", default="auto")
    parser.add_argument("--factors", action="store_true", help='let "auto" factor')
    parser.add_argument("--verbose", action="store_true", help="describe each doubtful case")
    options = parser.parse_args()
    if not options.factors:
        mock.patch.object(Preferences, "may_factor", False).start()
    print_header("Kind", "Cases", "Failed", "Wrong", "Steps", "Within 10×", "Estimate / error")
    every = []
    for kind in (k for k in KINDS if k.__name__ in options.kinds or not options.kinds):
        found = [judged(kind, seed, options) for seed in range(options.cases // len(KINDS))]
        summary(kind.__name__, found)
        every += found
    summary("All", every)


if __name__ == "__main__":
    main()
