"""The command line, from starting the process to its end, beside a script that does the same."""

import shutil
import subprocess
import sys

import numpy as np
import scipy.sparse as sp
from distributed import get_client

from benchmarks.sweep.case import Sides, case, close
from benchmarks.sweep.files import BINARY, TEXT, load_mtx, plain_npz, save_edges, save_mtx

SPARSE = "import numpy as np, scipy.sparse as sp; a = sp.load_npz('a.npz'); "
SPECTRAL = SPARSE + "import scipy.sparse.linalg as sl; "
SOLVER = SPECTRAL + "b = np.load('b.npy'); "
EDGES = """
import numpy as np, pandas as pd, scipy.sparse as sp
e = pd.read_csv('e.csv', engine='pyarrow')
ends, names = pd.factorize(np.concatenate([e.source, e.target]))
n = len(names)
a = sp.csr_array((e.weight.astype(float), tuple(ends.reshape(2, -1))), (n, n))
"""
COMPONENTS = """
from scipy.sparse.csgraph import connected_components
found = connected_components(a)[1]
pd.DataFrame({'vertex': names, 'component': found}).to_csv('theirs.csv', index=False)
"""
PAGERANK = """
out, r = a.sum(axis=1), np.full(n, 1 / n)
for _ in range(50):
    r = 0.85 * (r / np.where(out, out, 1)) @ a + (0.15 + 0.85 * r[out == 0].sum()) / n
pd.DataFrame({'vertex': names, 'rank': r}).sort_values('rank').to_csv('theirs.csv', index=False)
"""


def matrix(x):
    plain_npz(x.folder / "a.npz", x.a)
    np.save(x.folder / "b.npy", x.random(x.a.shape[0]))


def two_matrices(x):
    matrix(x)
    plain_npz(x.folder / "b.npz", x.other.a)


def system(x):
    """Not symmetric, and its diagonal dominates by a little."""
    a = x.a.astype(float)
    plain_npz(x.folder / "a.npz", sp.diags_array(1.02 * a.sum(axis=1) + 0.01).tocsr() - a)
    np.save(x.folder / "b.npy", x.random(a.shape[0]).astype(float))


def near(ours, theirs):
    """For solvers, which stop at a tolerance."""
    return np.linalg.norm(ours - theirs) <= 1e-3 * np.linalg.norm(theirs)


def same_kind(ours, theirs):
    return ours.shape == theirs.shape and abs(ours.nnz / theirs.nnz - 1) < 0.1


def same_values(ours, theirs):
    return close(np.sort(ours, None), np.sort(theirs, None))


def same_sizes(*components):
    return np.array_equal(*(np.sort(np.bincount(side.astype(int))) for side in components))


def saved(expression):
    return f"sp.save_npz('theirs.npz', {expression}, compressed=False)"


# The command, its kind of input, scale, what saves the input, the script, and how results compare.
COMMANDS = [
    (
        "solve a.npz --rhs b.npy -o ours.npy", "float32", 0.25, system,
        SOLVER + "M = sp.diags_array(1 / a.diagonal()); "
        "np.save('theirs.npy', sl.bicgstab(a, b, rtol=1e-8, M=M)[0])", near,
    ),
    (
        "lstsq a.npz --rhs b.npy --rtol 1e-10 -o ours.npy", "rectangular", TEXT, matrix,
        SOLVER + "np.save('theirs.npy', sl.lsqr(a, b, atol=1e-10, btol=1e-10)[0])", near,
    ),
    (
        "spmv a.npz b.npy -o ours.npy", "float32", BINARY, matrix,
        SPARSE + "np.save('theirs.npy', a @ np.load('b.npy'))", close,
    ),
    (
        "convert a.mtx ours.npz", "float32", BINARY, lambda x: save_mtx(x.folder / "a.mtx", x.a),
        "import scipy.io, scipy.sparse as sp; " + saved("scipy.io.mmread('a.mtx').tocsr()"), close,
    ),
    (
        "convert a.npz ours.mtx", "complex", 0.25, matrix,
        SPARSE + "import scipy.io; scipy.io.mmwrite('theirs.mtx', a, symmetry='general')", close,
    ),
    (
        "add a.npz b.npz -o ours.npz", "huge-row", BINARY, two_matrices,
        SPARSE + saved("a + sp.load_npz('b.npz')"), close,
    ),
    ("multiply a.npz a.npz -o ours.npz", "float32", TEXT, matrix, SPARSE + saved("a @ a"), close),
    (
        "transpose a.npz -o ours.npz", "hypersparse", BINARY, matrix,
        SPARSE + saved("a.T.tocsr()"), close,
    ),
    (
        "norm a.npz --ord inf", "float32", BINARY, matrix,
        SPARSE + "print(abs(a).sum(axis=1).max())",
        lambda ours, theirs: close(np.float32(ours), np.float32(theirs)),
    ),
    (
        "info a.npz", "float32", BINARY, matrix,
        SPARSE + "print(f'entries {a.nnz:,}', 'symmetric', 'no' if (a != a.T).nnz else 'yes')",
        lambda ours, theirs: set(theirs.split()) <= set(ours.split()),
    ),
    (
        "random N N --density D -o ours.npz", "float32", TEXT, lambda x: None,
        "import scipy.sparse as sp; "
        + saved("sp.random_array(({N}, {N}), density={D}, rng=0).tocsr()"),
        same_kind,
    ),
    (
        "pagerank e.csv --iterations 50 -o ours.csv", "float32", TEXT,
        lambda x: save_edges(x.folder / "e.csv", x.a), EDGES + PAGERANK, close,
    ),
    (
        "components e.csv -o ours.csv", "hypersparse", TEXT,
        lambda x: save_edges(x.folder / "e.csv", x.a), EDGES + COMPONENTS, same_sizes,
    ),
    (
        "eigsh a.npz -k 6 --values ours.npy", "float32", 0.03,
        lambda x: plain_npz(x.folder / "a.npz", x.a + x.a.T),
        SPECTRAL + "np.save('theirs.npy', sl.eigsh(a, 6, tol=1e-6, ncv=30)[0])", same_values,
    ),
    (
        "svds a.npz -k 6 --values ours.npy", "rectangular", 0.2, matrix,
        SPECTRAL + "np.save('theirs.npy', sl.svds(a, 6, tol=1e-5)[1])", same_values,
    ),
    (
        "pca a.npz -k 6 -o ours.npy", "rectangular", 0.2, matrix,
        SPARSE + "from sklearn.decomposition import PCA; "
        "np.save('theirs.npy', PCA(6, tol=1e-5).fit_transform(a))",
        lambda *sides: same_values(*(np.linalg.norm(scores, axis=0) for scores in sides)),
    ),
]  # fmt: skip


def load_by_vertex(path):
    table = np.loadtxt(path, delimiter=",", skiprows=1)
    return table[np.argsort(table[:, 0]), 1]


LOADERS = {".npy": np.load, ".npz": sp.load_npz, ".mtx": load_mtx, ".csv": load_by_vertex}


def register(command, kind, scale, save, script, agree):
    @case(f"hama-dask {command}", [kind], scale)
    def prepare(x):
        save(x)
        sizes = {"N": x.size // 10, "D": 100 / x.size}
        words = [str(sizes.get(word, word)) for word in command.split()]
        words += ["--scheduler", get_client().scheduler.address] if x.on_workers else []
        source = script.format(**sizes) if "{N}" in script else script

        def run(side, *arguments):
            """The file that the process writes, or else what it prints."""
            for old in x.folder.glob(f"{side}.*"):
                old.unlink()
            printed = subprocess.check_output(arguments, cwd=x.folder, text=True)
            return next(x.folder.glob(f"{side}.*"), printed)

        def loaded(result):
            return result if isinstance(result, str) else LOADERS[result.suffix](result)

        return Sides(
            lambda: run("ours", shutil.which("hama-dask"), *words),
            {"a SciPy script": lambda: run("theirs", sys.executable, "-c", source)},
            lambda ours, theirs: agree(loaded(ours), loaded(theirs)),
        )


for row in COMMANDS:
    register(*row)
