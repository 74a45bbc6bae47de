"""Solvers, eigensolvers, graph algorithms and pictures. Times include partitioning."""

from functools import partial

import dask.array as da
import numpy as np
import scipy.linalg
import scipy.sparse as sp
import scipy.sparse.linalg as sla
from scipy.sparse import csgraph

import hama_dask as hd
from benchmarks.sweep.case import Sides, case, close

GRAPHS = "float32", "hypersparse", "huge-row"


def system(x, hermitian):
    """The Laplacian of the input's magnitudes, shifted so that a solve takes 50 to 200 steps."""
    w, n = abs(x.a), x.a.shape[0]
    if not sp.issparse(w):  # Without decay, a dense system takes five steps.
        w = w * scipy.linalg.toeplitz(1 / np.arange(1, n + 1, dtype=w.dtype) ** 3)
    w = w + w.T if hermitian else w
    a = sp.diags_array((1 + tolerance(w, 0.01, 0.003)) * w.sum(axis=1) + 1e-3) - w
    if x.a.dtype.kind == "c":
        phases = np.exp(6j * x.random(n).real)
        a = a * phases[:, None] * phases.conj()
    return a.tocsr() if sp.issparse(a) else a


def tolerance(a, double=1e-8, single=1e-4):
    return single if a.dtype == np.float32 else double


def solved(a, b):
    limit = 1.5 * tolerance(a) * np.linalg.norm(b, axis=0)
    return lambda x, _: (np.linalg.norm(b - a @ x, axis=0) <= limit).all()


def by_scipy(method, a, b, **options):
    jacobi = sp.diags_array(1 / a.diagonal())
    solve = partial(method, a, M=jacobi, **{"rtol": tolerance(a), **options})
    return [solve(column)[0] for column in np.atleast_2d(b.T)]


def solving(method, preconditioner, baseline, columns, x):
    a = system(x, hermitian=baseline in (sla.cg, sla.minres))
    A, b = x.place(a), x.random(a.shape[0], *columns) - 0.5
    ours = partial(hd.solve, A, b, method, preconditioner, rtol=tolerance(a))
    options = {"restart": 30} if baseline is sla.gmres else {}
    if baseline is sla.minres:  # Its stopping rule is looser than ours, so it takes our steps.
        options = {"rtol": 0, "maxiter": ours().iterations}
    baselines = {f"SciPy {baseline.__name__}, Jacobi": partial(by_scipy, baseline, a, b, **options)}
    if not sp.issparse(a):
        baselines["LAPACK Cholesky"] = lambda: scipy.linalg.cho_solve(scipy.linalg.cho_factor(a), b)
    return Sides(lambda: ours().x, baselines, solved(a, b))


for call, settings, kinds, scale in [
    ("A, b", ("auto", "auto", sla.cg, ()), (*GRAPHS, "complex", "1000-chunks"), 0.08),
    ("dense, b", ("auto", "auto", sla.cg, ()), ("dense-float32", "dense-complex"), 0.25),
    ("nonsymmetric, b", ("auto", "auto", sla.bicgstab, ()), ("float32",), 0.1),
    ("A, four columns", ("auto", "auto", sla.cg, (4,)), ("float32",), 0.1),
    ("dense, four columns", ("auto", "auto", sla.cg, (4,)), ("dense-1000-chunks",), 0.25),
    ('A, b, "minres"', ("minres", "jacobi", sla.minres, ()), ("huge-row",), 0.1),
    ('A, b, "bicgstab"', ("bicgstab", "jacobi", sla.bicgstab, ()), ("complex",), 0.05),
    ('A, b, "gmres"', ("gmres", "jacobi", sla.gmres, ()), ("float32",), 0.1),
    ('A, b, "cg", "ilu"', ("cg", "ilu", sla.cg, ()), ("float32", "huge-row"), 0.1),
    ('A, b, "gmres", "ilu"', ("gmres", "ilu", sla.bicgstab, ()), ("float32",), 0.1),
    ('A, b, "cg", "chebyshev"', ("cg", "chebyshev", sla.cg, ()), ("float32",), 0.1),
]:
    case(f"hd.solve({call})", kinds, scale)(lambda x, settings=settings: solving(*settings, x))


def on_a_mesh(make, axes, per_point, x):
    """A gallery matrix with about as many entries as the input."""
    return make((max(4, round((x.size / per_point) ** (1 / axes))),) * axes).compute()


def by_pyamg(a):
    """PyAMG's hierarchy; classical coarsening is its fastest on these meshes."""
    import pyamg

    return pyamg.ruge_stuben_solver(sp.csr_matrix(a))


def by_superlu(a):
    options = {"SymmetricMode": True}
    return sla.splu(a.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options)


@case('hd.solve(mesh, b, preconditioner="amg")', ["float32"], 0.1)
def multigrid(x):
    a = on_a_mesh(hd.gallery.poisson, 2, 5, x)
    A, b = x.place(a), np.random.default_rng(0).standard_normal(a.shape[0])
    baselines = {"PyAMG": lambda: by_pyamg(a).solve(b, tol=1e-8, accel="cg")}
    return Sides(lambda: hd.solve(A, b, preconditioner="amg").x, baselines, solved(a, b))


@case('hd.solve(mesh, b, "direct")', ["float32"], 0.02)
def direct(x):
    a = on_a_mesh(hd.gallery.poisson, 2, 5, x)
    A, b = x.place(a), np.random.default_rng(0).standard_normal(a.shape[0])
    baselines = {"SuperLU": lambda: by_superlu(a).solve(b)}
    return Sides(lambda: hd.solve(A, b, "direct").x, baselines, solved(a, b))


@case('hd.solve(singular, b, nullspace="constant")', ["float32"], 0.05)
def singular(x):
    a = on_a_mesh(hd.gallery.poisson, 3, 7, x)
    a = (a - sp.diags_array(a.sum(axis=1))).tocsr()
    A, b = x.place(a), a @ np.random.default_rng(0).standard_normal(a.shape[0])
    baselines = {"SciPy cg, Jacobi": partial(by_scipy, sla.cg, a, b)}
    return Sides(lambda: hd.solve(A, b, nullspace="constant").x, baselines, solved(a, b))


def by_diagonal(block):
    return partial(np.multiply, 1 / block.diagonal())


@case("hd.solve(A, b, preconditioner=hd.BlockPreconditioner(f))", ["float32"], 0.1)
def own_preconditioner(x):
    a = system(x, hermitian=True)
    A, b, M = x.place(a), x.random(a.shape[0]) - 0.5, hd.BlockPreconditioner(by_diagonal)
    baselines = {"SciPy cg, Jacobi": partial(by_scipy, sla.cg, a, b)}
    return Sides(lambda: hd.solve(A, b, "cg", M, rtol=tolerance(a)).x, baselines, solved(a, b))


def heat_step(x):
    """I + 10 K on a grid of three axes, and five right-hand sides."""
    k = on_a_mesh(hd.gallery.poisson, 3, 7, x)
    b = np.random.default_rng(0).standard_normal((5, k.shape[0]))
    return (sp.eye_array(k.shape[0]) + 10 * k).tocsr(), b


@case("hd.Solver(A), then 5 solves", ["float32"], 0.04)
def several_solves(x):
    a, b = heat_step(x)
    A, baselines = x.place(a), {"SciPy cg, Jacobi": partial(by_scipy, sla.cg, a, b.T)}

    def ours():
        solver = hd.Solver(A)
        return [solver.solve(column).x for column in b]

    return Sides(ours, baselines, lambda found, _: solved(a, b.T)(np.transpose(found), None))


@case("solver.with_values(B).solve(b)", ["float32"], 0.1)
def new_values(x):
    a, (b, *_) = heat_step(x)
    other = a + sp.diags_array(abs(b))
    solver, B = hd.Solver(x.place(a)), x.place(other)
    baselines = {"SciPy cg, Jacobi": partial(by_scipy, sla.cg, other, b)}
    return Sides(lambda: solver.with_values(B).solve(b).x, baselines, solved(other, b))


def splitting(x):
    """A system a that Jacobi's method solves in about 80 steps, as x ← Bx + c."""
    w = abs(x.a)
    B = (sp.diags_array(0.85 / (w.sum(axis=1) + 1e-3)) @ w).astype(x.a.dtype)
    c = x.random(B.shape[0])

    def loop():
        old, new, limit = 0, c, tolerance(B) * np.linalg.norm(c)
        while np.linalg.norm(new - old) > limit:
            old, new = new, B @ new + c
        return old

    a = sp.eye_array(len(c), dtype=B.dtype) - B
    return a, B, c, {"SciPy, in a loop": loop}, solved(a, c)


@case('hd.solve(A, b, "jacobi")', ["float32"], 0.2)
def jacobi(x):
    a, _, b, *rest = splitting(x)
    A = x.place(a)
    return Sides(lambda: hd.solve(A, b, "jacobi", rtol=tolerance(a)).x, *rest)


@case("hd.iterate(B, c)", ["float32", "complex"], 0.1)
def iterate(x):
    _, B, c, *rest = splitting(x)
    B = x.place(B)
    return Sides(lambda: hd.iterate(B, c, rtol=tolerance(c)).x, *rest)


@case("hd.lstsq(A, b, damp=1)", ["rectangular", "float32", "dense-rectangular"], 0.15)
def lstsq(x):
    A, a, b = x.A, x.a, x.random(x.a.shape[0])
    limits = {"atol": tolerance(a), "btol": tolerance(a)}
    baselines = {"SciPy lsmr": lambda: sla.lsmr(a, b, 1, **limits)[0]}

    def minimal(found, _):
        gradient = a.conj().T @ (b - a @ found) - found
        return np.linalg.norm(gradient) <= 10 * tolerance(a) * np.linalg.norm(a.conj().T @ b)

    return Sides(lambda: hd.lstsq(A, b, damp=1, rtol=tolerance(a)).x, baselines, minimal)


@case("hd.lstsq(tall, b)", ["dense-rectangular"], 0.5)
def tall_lstsq(x):
    A, a, b = x.A, x.a, x.random(x.a.shape[0])
    baselines = {"NumPy": lambda: np.linalg.lstsq(a, b)[0]}
    if x.on_workers:
        lazy = x.lazy
        held = x.hold(da.from_array(b, lazy.chunks[:1], name=False))
        baselines["dask.array"] = lambda: da.linalg.lstsq(lazy, held)[0]
    return Sides(lambda: hd.lstsq(A, b).x, baselines)


@case("hd.qr(A)", ["dense-rectangular"], 0.3)
def factors(x):
    A, a, lazy = x.A, x.a, x.lazy
    baselines = {"LAPACK": lambda: np.linalg.qr(a), "dask.array": lambda: da.linalg.qr(lazy)}
    return Sides(
        lambda: hd.qr(A), baselines, lambda *sides: close(*([*map(abs, s)] for s in sides))
    )


@case('hd.qr(A, "r")', ["dense-rectangular"], 0.15)
def qr(x):
    A, a = x.A, x.a
    return Sides(lambda: abs(hd.qr(A, "r")), {"LAPACK": lambda: abs(np.linalg.qr(a, "r"))})


def kneighbors(metric, x):
    from sklearn.neighbors import NearestNeighbors

    A, a, search = x.A, x.a, NearestNeighbors(n_neighbors=5, algorithm="brute", metric=metric)
    baselines = {"scikit-learn": lambda: search.fit(a).kneighbors()[0]}
    return Sides(lambda: hd.kneighbors(A, 5, metric=metric)[0], baselines)


for call, metric, scale in ("A, 5", "euclidean", 0.01), ('A, 5, metric="cosine"', "cosine", 0.004):
    case(f"hd.kneighbors({call})", ["rectangular", "dense-rectangular"], scale)(
        partial(kneighbors, metric)
    )


@case("hd.eigsh(A, 6)", ["float32", "complex", "dense-1000-chunks"], 0.03)
def eigsh(x):
    a = x.a + x.a.conj().T
    A, tol = x.place(a), tolerance(a, 1e-10, 1e-6)
    baselines = {"ARPACK": lambda: np.sort(sla.eigsh(a, 6, tol=tol, ncv=30, rng=0)[0])}
    return Sides(lambda: hd.eigsh(A, 6)[0], baselines)


def modes(sigma, x):
    """Six modes of a membrane: the lowest, or those nearest to a share of the spectrum."""
    k = on_a_mesh(partial(hd.gallery.triangles, contrast=1), 2, 7, x)
    m = on_a_mesh(hd.gallery.mass, 2, 7, x)
    K, M, shift = x.place(k), x.place(m), sigma * k.trace() / m.trace()
    options = {"sigma": shift} if sigma else {"which": "SA"}

    def by_arpack():
        factors = sla.splu((k - shift * m).tocsc()) if sigma else by_superlu(k)
        inverse = sla.LinearOperator(k.shape, factors.solve, dtype=float)
        return np.sort(sla.eigsh(k, 6, m, shift, tol=1e-10, OPinv=inverse, rng=0)[0])

    return Sides(lambda: hd.eigsh(K, 6, M=M, **options)[0], {"ARPACK, SuperLU": by_arpack})


case('hd.eigsh(K, 6, "SA", M=M)', ["float32"], 0.02)(partial(modes, 0))
case("hd.eigsh(K, 6, M=M, sigma=s)", ["float32"], 0.01)(partial(modes, 0.01))


@case("hd.eigs(A, 1)", ["float32"], 0.03)
def eigs(x):
    a = abs(x.a)
    A, tol = x.place(a), tolerance(a, 1e-10, 1e-6)
    baselines = {"ARPACK": lambda: sla.eigs(a, 1, tol=tol, rng=0)[0]}
    return Sides(lambda: hd.eigs(A, 1)[0], baselines)


@case("hd.expm_multiply(A, b, t)", ["float32", "complex"], 0.15)
def expm_multiply(x):
    A, a, b = x.A, x.a, x.random(x.a.shape[0])
    t = 10 / float(abs(a).sum(axis=0).max())
    return Sides(lambda: hd.expm_multiply(A, b, t), {"SciPy": lambda: sla.expm_multiply(t * a, b)})


def svds(x):
    A, a = x.A, x.a
    k, tol = min(6, *a.shape), tolerance(a, 1e-5, 1e-3)  # SciPy squares the tolerance.
    baselines = {"ARPACK": lambda: -np.sort(-sla.svds(a, k, tol=tol, rng=0)[1])}
    if k == min(a.shape):
        baselines = {"LAPACK": lambda: np.linalg.svd(a, full_matrices=False)[1]}
    return Sides(lambda: hd.svds(A, k)[1], baselines)


def pca(x):
    from sklearn.decomposition import PCA

    A, a = x.A, x.a
    solver = "covariance_eigh" if x.kind == "dense-rectangular" else "arpack"
    baseline = PCA(6, svd_solver=solver, tol=tolerance(a, 1e-5, 1e-3), random_state=0)
    baselines = {
        f"scikit-learn, {solver}": lambda: np.linalg.norm(baseline.fit_transform(a), axis=0)
    }
    return Sides(lambda: hd.pca(A, 6).singular_values, baselines)


case("hd.svds(A, 6)", ["rectangular", "dense-float32"], 0.2)(svds)
case("hd.svds(narrow, 6)", ["dense-rectangular", "dense-huge-row"], 0.5)(svds)
case("hd.pca(A, 6)", ["rectangular"], 0.2)(pca)
case("hd.pca(narrow, 6)", ["dense-rectangular"])(pca)


@case("p.transform(X)", ["rectangular", "dense-rectangular"], 0.2)
def transform(x):
    A, a, p = x.A, x.a, hd.pca(x.a[: 3 * x.a.shape[1]], 6)
    mean, weights = np.asarray(p.mean), np.asarray(p.components).T
    baselines = {"NumPy, SciPy": lambda: a @ weights - mean @ weights}
    return Sides(lambda: p.transform(A), baselines)


@case("hd.graph.pagerank(A, iterations=50)", GRAPHS, 0.1)
def pagerank(x):
    A, a, n = x.A, x.a, x.a.shape[0]

    def loop():
        sums, rank = a.sum(axis=1, dtype=float), np.full(n, 1 / n)
        share, back = np.divide(0.85, sums, np.zeros(n), where=sums > 0), a.astype(float).T
        for _ in range(50):
            rank = back @ (share * rank)
            rank += (1 - rank.sum()) / n
        return rank

    return Sides(lambda: hd.graph.pagerank(A, iterations=50), {"SciPy, in a loop": loop})


@case("hd.graph.bfs(A, source)", (*GRAPHS, "1000-chunks"))
def bfs(x):
    A, a, source = x.A, x.a, int(np.diff(x.a.indptr).argmax())

    def levels(found, tree):
        order, parent = tree[0], tree[1][tree[0][1:]]
        return (found >= 0).sum() == len(order) and (found[order[1:]] == found[parent] + 1).all()

    baselines = {"csgraph": lambda: csgraph.breadth_first_order(a, source)}
    return Sides(lambda: hd.graph.bfs(A, source), baselines, levels)


@case("hd.graph.shortest_paths(A, source)", GRAPHS, 0.2)
def shortest_paths(x):
    A, a, source = x.A, x.a, int(np.diff(x.a.indptr).argmax())
    baselines = {"csgraph": lambda: csgraph.dijkstra(a, indices=source)}
    return Sides(lambda: hd.graph.shortest_paths(A, source), baselines, np.allclose)


@case("hd.graph.shortest_paths(A, four sources, True)", GRAPHS[:1], 0.1)
def predecessors(x):
    A, a, sources = x.A, x.a, [0, 5, 50, 100]
    baselines = {"csgraph": lambda: csgraph.dijkstra(a, indices=sources, return_predecessors=True)}

    def agree(ours, theirs):
        return np.allclose(ours[0], theirs[0]) and np.array_equal(ours[1] < 0, theirs[1] < 0)

    return Sides(lambda: hd.graph.shortest_paths(A, sources, True), baselines, agree)


@case('hd.graph.components(A, "strong")', GRAPHS, 0.3)
def strong_components(x):
    A, a = x.A, x.a
    baselines = {"csgraph": lambda: csgraph.connected_components(a, connection="strong")[1]}

    def same_groups(ours, theirs):
        renamed = np.empty(ours.max() + 1, int)
        renamed[ours] = theirs
        return ours.max() == theirs.max() and np.array_equal(renamed[ours], theirs)

    return Sides(lambda: hd.graph.components(A, "strong"), baselines, same_groups)


def laplacian(normed, x):
    A, a = x.A, x.a
    baselines = {"csgraph": lambda: csgraph.laplacian(a, normed).tocsr()}
    return Sides(lambda: hd.graph.laplacian(A, normed), baselines)


case("hd.graph.laplacian(A)", GRAPHS[::2], 0.3)(partial(laplacian, False))
case("hd.graph.laplacian(A, normed=True)", GRAPHS[:1], 0.3)(partial(laplacian, True))


@case("hd.graph.components(A)", GRAPHS, 0.5)
def components(x):
    A, a = x.A, x.a
    baselines = {"csgraph": lambda: csgraph.connected_components(a)[1]}
    return Sides(lambda: hd.graph.components(A), baselines, np.array_equal)


@case("hd.graph.triangles(A)", GRAPHS, 0.25)
def triangles(x):
    import graphblas as gb

    A, G = x.A, gb.io.from_scipy_sparse(x.a)

    def masked_product():
        L = G.ewise_add(G.T, gb.monoid.any).select("tril", -1).new()
        return L.mxm(L, gb.semiring.plus_pair[int]).new(mask=L.S).reduce_scalar().get(0)

    return Sides(lambda: hd.graph.triangles(A), {"GraphBLAS": masked_product}, np.array_equal)


for call, ours, baseline in [
    ("degrees(A)", hd.graph.degrees, lambda a: np.diff(a.indptr).astype(np.int64)),
    (
        'degrees(A, "in")',
        lambda A: hd.graph.degrees(A, "in"),
        lambda a: np.bincount(a.indices, minlength=a.shape[1]),
    ),
    ("neighbors(A, 9)", lambda A: hd.graph.neighbors(A, 9), lambda a: a[[9]].indices),
    (
        'neighbors(A, 9, "in")',
        lambda A: hd.graph.neighbors(A, 9, "in"),
        lambda a: a[:, [9]].tocoo().row,
    ),
]:
    case(f"hd.graph.{call}", ["float32", "hypersparse"])(
        lambda x, ours=ours, baseline=baseline: Sides(
            partial(ours, x.A), {"SciPy": partial(baseline, x.a)}
        )
    )


def drawn(draw, *arguments):
    """The Axes of a picture that has been rendered."""
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    figure = draw(*arguments).figure
    figure.canvas.draw()
    plt.close(figure)
    return figure.axes


def pyplot(name, *arguments, **options):
    import matplotlib.pyplot as plt

    ax = plt.subplots(layout="constrained")[1]
    getattr(ax, name)(*arguments, **options)
    return ax


@case("hd.plot.spy(A)", ["float32", "hypersparse", "dense-1000-chunks"], 0.25)
def spy(x):
    A, a = x.A, x.a
    style, count = ({"marker": ","}, a.nnz) if sp.issparse(a) else ({}, np.count_nonzero(a))
    baselines = {"matplotlib": lambda: drawn(partial(pyplot, "spy", a, **style))}
    return Sides(
        lambda: drawn(hd.plot.spy, A),
        baselines,
        lambda ax, _: ax[0].images[0].get_array().sum() == count,
    )


@case("hd.plot.partition(op)", ["float32"], 0.5)
def partition(x):
    op = hd.partition(x.A, 8, "rows")

    def words(axes, _):
        return axes[1].images[0].get_array().sum() == op.cost.volume

    return Sides(lambda: drawn(hd.plot.partition, op), {}, words)


@case("hd.plot.convergence(r)", ["float32"], 0.01)
def convergence(x):
    r = hd.solve(system(x, hermitian=True), x.random(x.a.shape[0]), "cg", "jacobi")
    baselines = {"matplotlib": lambda: drawn(pyplot, "semilogy", r.history)}

    def curve(axes, _):
        return close(axes[0].lines[0].get_ydata(), r.history)

    return Sides(lambda: drawn(hd.plot.convergence, r), baselines, curve)
