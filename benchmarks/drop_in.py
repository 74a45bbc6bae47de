"""``hama_dask.linalg`` beside ``scipy.sparse.linalg``: alone, and inside other people's programs.

    python -m benchmarks.drop_in [NAME ...]

A NAME is the start of a row's name; by default all run. Programs whose package is not installed
(scikit-fem, FiPy, QuTiP) are left out. Each is timed whole, with assembly.
"""

import importlib.util
import sys
from functools import partial
from unittest.mock import patch

import numpy as np
import scipy.sparse.linalg

import hama_dask as hd
from hama_dask import linalg

from .harness import best_time, milliseconds, print_header, print_row


def mesh(shape):
    A = hd.gallery.poisson(shape).compute()
    b = np.random.default_rng(0).standard_normal(A.shape[0])
    return lambda module: module.spsolve(A, b)


def bracket(module):
    """A steel block under its own weight, in scikit-fem."""
    import skfem
    from skfem.models.elasticity import lame_parameters, linear_elasticity

    side = np.linspace(0, 1, 19)
    basis = skfem.Basis(
        skfem.MeshTet.init_tensor(*[side] * 3), skfem.ElementVector(skfem.ElementTetP1())
    )
    K = linear_elasticity(*lame_parameters(2.1e11, 0.3)).assemble(basis)
    weight = skfem.LinearForm(lambda v, _: -7.7e4 * v[2]).assemble(basis)
    held = basis.get_dofs(lambda x: x[0] == 0)
    return skfem.solve(*skfem.condense(K, weight, D=held), solver=module.spsolve)


def diffusion(module):
    """Five steps of diffusion whose coefficient follows the field, in FiPy."""
    import fipy
    from fipy.solvers.scipy import linearLUSolver

    grid = fipy.Grid2D(nx=300, ny=300)
    field = fipy.CellVariable(mesh=grid, value=0.0)
    field.constrain(1, grid.facesLeft)
    equation = fipy.TransientTerm() == fipy.DiffusionTerm(1 + field.faceValue)
    with patch.object(linearLUSolver, "splu", module.splu):
        for _ in range(5):
            equation.solve(field, dt=100, solver=linearLUSolver.LinearLUSolver())
    return field.value


def cavities(module):
    """The steady state of two coupled, driven and lossy cavities, in QuTiP."""
    import qutip

    a, b = (qutip.expand_operator(qutip.destroy(10), [10, 10], k) for k in (0, 1))
    H = a.dag() * a + 1.1 * b.dag() * b + 0.3 * (a.dag() * b + b.dag() * a) + 0.5 * (a + a.dag())
    with patch("scipy.sparse.linalg.spsolve", module.spsolve):
        return qutip.steadystate(H.to("CSR"), [0.4 * a.to("CSR"), 0.3 * b.to("CSR")]).full()


SHAPES = (13, 10), (50, 45), (71, 71), (5000,), (500, 500), (31, 31, 31)
#: Each row's package, and what makes its work.
ROWS = {f"spsolve, {' × '.join(map(str, s))}": ("scipy", partial(mesh, s)) for s in SHAPES} | {
    "scikit-fem": ("skfem", lambda: bracket),
    "FiPy": ("fipy", lambda: diffusion),
    "QuTiP": ("qutip", lambda: cavities),
}


def main():
    print_header("Work", "SciPy, ms", "hama_dask, ms", "Times as fast", "Results differ by")
    for name, (package, make) in ROWS.items():
        if name.startswith(tuple(sys.argv[1:] or [""])) and importlib.util.find_spec(package):
            work, results = make(), {}

            def run(module, work=work, results=results):
                results[module] = work(module)

            run(linalg)
            modules = scipy.sparse.linalg, linalg
            theirs, ours = (best_time(partial(run, module), 20, 1.5) for module in modules)
            expected, found = (results[module] for module in modules)
            error = abs(found - expected).max() / abs(expected).max()
            times = milliseconds(theirs), milliseconds(ours), f"{theirs / ours:.2g}"
            print_row(name, *times, f"{error:.0e}")


if __name__ == "__main__":
    main()
