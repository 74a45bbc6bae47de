"""Making matrices, and their algebra."""

from functools import lru_cache, partial

import dask.array as da
import numpy as np
import scipy.linalg
import scipy.sparse as sp
import scipy.sparse.linalg
from dask.system import CPU_COUNT

import hama_dask as hd
from benchmarks.sweep.case import SIZES, Input, Sides, case, close
from benchmarks.sweep.inputs import DENSE, SPARSE

ALL = SPARSE + DENSE
#: One kind of each sort, for calls whose paths other cases take on the awkward kinds.
PLAIN = "float32", "dense-float32"
#: Kinds with awkward rows; and the same, with many chunks.
SHAPES = *PLAIN, "hypersparse", "huge-row", "dense-rectangular", "dense-huge-row"
CHUNKED = *PLAIN, "hypersparse", "1000-chunks"
#: Scales for calls that write a matrix, and for those that multiply two.
WRITING, MULTIPLYING = 0.3, 0.05
#: What dask.array can do with SciPy's sparse chunks: the same call, or else this one.
SPARSE_IN_DASK = {
    **dict.fromkeys(["A + B", "A - 2 * B", "A * B", "A + A.T", "A * v", "2 * A", "-A", "A ** 2"]),
    **dict.fromkeys(["abs(A)", "A > 0.5", "A != B", "A.astype(float)", "A[i:j]", "A[i:j, k:l]"]),
    **dict.fromkeys(["A[::2]", "A[rows]", "A[:, columns]"]),
    "A.T": lambda a: a.T.map_blocks(sp.csr_array, meta=sp.csr_array((0, 0), dtype=a.dtype)),
    "hd.vstack([A, B])": lambda *pair: da.concatenate(pair, 0),
    "hd.hstack([A, B])": lambda *pair: da.concatenate(pair, 1),
}


def agree(ours, theirs):
    """As ``close``, but matrices meet a random vector first, which is far quicker."""
    if np.ndim(ours) != 2 or ours.shape != theirs.shape:
        return close(ours, theirs.toarray() if sp.issparse(theirs) else theirs)
    probe = np.random.default_rng(0).standard_normal(ours.shape[1]).astype(np.float32)
    # BLAS would leave its threads spinning while the next case is timed.
    times = (lambda m: m @ probe) if sp.issparse(ours) else lambda m: np.einsum("ij,j", m, probe)
    return close(times(ours), times(theirs))


@lru_cache(1)
def _shared(kind, size, on_workers):
    """One Input for a run of cases, since placing it on workers takes longer than most calls."""
    return Input(kind, size, None, on_workers)


def operation(name, kinds, ours, scale=1.0, *, operands="a", numpy=None, scipy=None, lazy=None):
    """A case whose baselines make the same call, unless they are given another.

    Each letter of ``operands`` is an argument: the matrix a, another b, or a key of ``_EXTRAS``.
    """

    def prepare(given):
        # A dense value takes so little time that only products need fewer of them.
        full = given.kind in DENSE and scale == WRITING and given.size > SIZES["tiny"]
        x = _shared(given.kind, round(given.size / scale) if full else given.size, given.on_workers)

        def call(work, form):
            held = {"a": lambda _: getattr(x, form), "b": lambda _: getattr(x.other, form)}
            return partial(work, *((held | _EXTRAS)[letter](x) for letter in operands))

        if x.kind in SPARSE:
            baselines = {"SciPy": call(scipy or ours, "a")}
            if x.on_workers and name in SPARSE_IN_DASK:
                baselines["dask.array"] = call(SPARSE_IN_DASK[name] or ours, "lazy")
            return Sides(call(ours, "A"), baselines, agree)
        baselines = {"NumPy": call(numpy or ours, "a"), "dask.array": call(lazy or ours, "lazy")}
        return Sides(call(ours, "A"), baselines, agree)

    case(name, kinds, scale)(prepare)


def _positions(axis, count, x):
    size = x.a.shape[axis]
    return np.random.default_rng(axis).integers(size, size=count or size // 3 + 1)


_EXTRAS = {
    "v": lambda x: x.random(x.a.shape[1]),
    "u": lambda x: x.random(x.a.shape[0]),
    "V": lambda x: x.random(x.a.shape[1], 6),
    "U": lambda x: x.random(6, x.a.shape[0]),
    "r": partial(_positions, 0, None),
    "c": partial(_positions, 1, None),
    "i": partial(_positions, 0, 100_000),
    "j": partial(_positions, 1, 100_000),
}
writing = partial(operation, scale=WRITING)

# Making matrices


def _checked(matrix):
    matrix = sp.csr_array(matrix)
    matrix.check_format()
    matrix.sum_duplicates()
    return matrix


def _as_dask(array):
    if isinstance(array, da.Array):
        return array.map_blocks(np.asarray)
    return da.from_array(array, name=False)


def _kept(x, make):
    """For work that ends with a lazy array in place: the check computes it, and not the clock."""
    return lambda: x.hold(make()).compute


def source(name, kinds, convert):
    @case(f"hd.asmatrix({name})", kinds, WRITING)
    def prepare(x):
        given = convert(x)
        if x.kind in DENSE:
            baseline = {"dask.array": lambda: _as_dask(given)}
            return Sides(lambda: hd.asmatrix(given), baseline, agree)
        scipy = getattr(given, "to_scipy_sparse", lambda: getattr(given, "X", given))
        baseline = {"SciPy, to checked CSR": lambda: _checked(scipy())}
        return Sides(_kept(x, lambda: hd.asmatrix(given)), baseline, lambda A, a: agree(A(), a))


def _pydata(x):
    import sparse

    return sparse.COO.from_scipy_sparse(x.a)


def _zarr(x):
    import zarr

    return zarr.create_array(x.folder / "a.zarr", data=x.a)


def _annotated(x):
    import anndata

    return anndata.AnnData(x.a)


source("AnnData", ("float32",), _annotated)
source("csr", ("float32", "hypersparse"), lambda x: x.a)
source("csc", ("float32", "rectangular"), lambda x: x.a.tocsc())
source("coo", ("float32",), lambda x: x.a.tocoo())
source("sparse.COO", ("float32",), _pydata)
source("ndarray", ("dense-float32", "dense-huge-row"), lambda x: x.a)
source("dask array", ("dense-float32",), lambda x: x.lazy)
source("zarr array", ("dense-float32",), _zarr)


@case("hd.from_triples(rows, cols, values, shape)", ("float32", "huge-row"), WRITING)
def from_triples(x):
    coo, order = x.a.tocoo(), np.random.default_rng(0).permutation(x.a.nnz)
    rows, cols, values = coo.row[order], coo.col[order], coo.data[order]
    baseline = {"SciPy": lambda: sp.csr_array((values, (rows, cols)), coo.shape)}
    return Sides(lambda: hd.from_triples(rows, cols, values, coo.shape), baseline, agree)


@case("hd.from_triples(frame), named", ("rectangular",), 0.1)
def from_frame(x):
    import pandas as pd

    coo = x.a.tocoo()
    names = {
        name: pd.Categorical.from_codes(codes, [f"{name}{k:08}" for k in range(size)]).astype(str)
        for name, codes, size in zip(("row", "col"), coo.coords, coo.shape, strict=True)
    }
    frame = pd.DataFrame({**names, "value": coo.data})

    def by_pandas():
        codes = tuple(frame[name].factorize(sort=True)[0] for name in names)
        return sp.csr_array((frame["value"], codes))

    return Sides(lambda: hd.from_triples(frame), {"pandas, SciPy": by_pandas}, agree)


def generated(name, kind, ours, baselines, check=agree, scale=WRITING):
    """Calls that take the shape of a kind's matrix, or its count of entries."""

    @case(name, (kind,), scale)
    def prepare(x):
        given = x.a.shape, x.size
        return Sides(
            partial(ours, *given), {k: partial(f, *given) for k, f in baselines.items()}, check
        )


def _alike(ours, theirs):
    """Whether two random matrices have about the same count and sum."""
    ratios = ours.size / theirs.size, ours.sum() / theirs.sum()
    return ours.shape == theirs.shape and np.allclose(ratios, 1, atol=6 / ours.size**0.5)


def _tridiagonal(make, _, n):
    line = np.arange(1.0, n // 3)
    return make([line[1:], line, line[:-1]], offsets=[-1, 0, 1])


def _laplacian(_, n):
    grid = (round((n / 7) ** (1 / 3)),) * 3
    return -sp.linalg.LaplacianNd(grid, boundary_conditions="dirichlet", dtype=float).tosparse()


def _on_a_grid(make, axes, per_point, _, n):
    return make((max(2, round((n / per_point) ** (1 / axes))),) * axes)


def _has_a_positive_diagonal(matrix, _):
    return matrix.diagonal().min() > 0


def _is_power_law(graph, _):
    degrees = np.diff(graph.indptr)
    return 4 < degrees.mean() <= 16 and degrees.max() > 4 * degrees.mean()


generated(
    "hd.random(shape)",
    "dense-float32",
    lambda shape, _: hd.random(shape),
    {
        "NumPy": lambda shape, _: np.random.default_rng().random(shape),
        "dask.array": lambda shape, _: da.random.default_rng().random(shape),
    },
    _alike,
)
generated(
    "hd.random(shape, density)",
    "float32",
    lambda shape, _: hd.random(shape, 3 / shape[1]),
    {"SciPy": lambda shape, _: sp.random_array(shape, density=3 / shape[1], format="csr", rng=0)},
    _alike,
)
generated(
    "hd.full(shape, value)",
    "dense-float32",
    lambda shape, _: hd.full(shape, 2.5),
    {"NumPy": lambda s, _: np.full(s, 2.5), "dask.array": lambda s, _: da.full(s, 2.5)},
    scale=1.0,
)
generated(
    "hd.zeros(shape)",
    "float32",
    lambda _, n: hd.zeros((n, n)),
    {"SciPy": lambda _, n: sp.csr_array((n, n))},
)
generated(
    "hd.eye(n)",
    "float32",
    lambda _, n: hd.eye(n),
    {"SciPy": lambda _, n: sp.eye_array(n, format="csr")},
)
generated(
    "hd.diags(diagonals, offsets)",
    "float32",
    partial(_tridiagonal, hd.diags),
    {"SciPy": partial(_tridiagonal, partial(sp.diags_array, format="csr"))},
)
generated(
    "hd.gallery.poisson(grid)",
    "float32",
    lambda _, n: hd.gallery.poisson((round((n / 7) ** (1 / 3)),) * 3),
    {"SciPy LaplacianNd": _laplacian},
)
generated(
    "hd.gallery.rmat(scale)",
    "float32",
    lambda _, n: hd.gallery.rmat(n.bit_length() - 5),
    {},
    _is_power_law,
)
for name, axes, per_point in (
    ("reservoir", 3, 7),
    ("convection", 3, 7),
    ("triangles", 2, 7),
    ("tetrahedra", 3, 15),
    ("elasticity", 3, 135),
    ("mass", 3, 15),
):
    make = partial(_on_a_grid, getattr(hd.gallery, name), axes, per_point)
    generated(f"hd.gallery.{name}(grid)", "float32", make, {}, _has_a_positive_diagonal)
generated(
    "hd.gallery.rigid_body_modes(grid)",
    "float32",
    partial(_on_a_grid, hd.gallery.rigid_body_modes, 3, 18),
    {},
    lambda modes, _: np.linalg.matrix_rank(modes) == 6,
)
generated(
    "hd.gallery.neighbors(n)",
    "float32",
    lambda _, n: hd.gallery.neighbors(n // 12),
    {},
    _has_a_positive_diagonal,
)

# Entry by entry

writing("A + B", ALL, lambda A, B: A + B, operands="ab")
writing("A - 2 * B", (*PLAIN, "complex"), lambda A, B: A - 2 * B, operands="ab")
writing("A * B", (*PLAIN, "huge-row"), lambda A, B: A * B, operands="ab")
writing("A / B", ("dense-float32",), lambda A, B: A / (B + 1), operands="ab")
writing("A + A.T", (*PLAIN, "huge-row"), lambda A: A + A.T)
writing("A * v", SHAPES[:3], lambda A, v: A * v, operands="av", scipy=lambda a, v: (a * v).tocsr())
writing("A - A.mean(axis=0)", DENSE[:3:2], lambda A: A - A.mean(axis=0))
operation("2 * A", CHUNKED, lambda A: 2 * A)
operation("-A", PLAIN, lambda A: -A)
operation("A ** 2", PLAIN, lambda A: A**2)
writing("abs(A)", ("complex", "dense-complex"), abs)
operation("A.real", ("complex",), lambda A: A.real, WRITING, scipy=lambda a: a.real.copy())
writing("np.log1p(A)", PLAIN, np.log1p, scipy=lambda a: a.log1p())
writing("A > 0.5", PLAIN, lambda A: A > 0.5)
writing("A != B", PLAIN, lambda A, B: A != B, operands="ab")
writing("A.conj()", ("complex", "dense-complex"), lambda A: A.conj())
operation("A.astype(float)", PLAIN, lambda A: A.astype(float))


writing("A.clip(0, 0.5)", PLAIN, lambda A: A.clip(0, 0.5), scipy=lambda a: a.minimum(0.5))
writing("A.round(2)", PLAIN, lambda A: A.round(2), scipy=lambda a: round(a, 2))
writing(
    "(A > 0.2) & (B > 0.5)",
    PLAIN,
    lambda A, B: (A > 0.2) & (B > 0.5),
    operands="ab",
    scipy=lambda a, b: (a > 0.2) * (b > 0.5),
)
writing(
    "(A > 0.8) | (B > 0.5)",
    PLAIN,
    lambda A, B: (A > 0.8) | (B > 0.5),
    operands="ab",
    scipy=lambda a, b: (a > 0.8) + (b > 0.5),
)
writing("~(A > 0.5)", PLAIN[1:], lambda A: ~(A > 0.5))
writing(
    "np.where(A > 0.5, A, 0)",
    PLAIN,
    lambda A: np.where(A > 0.5, A, 0),
    scipy=lambda a: a * (a > 0.5),
)
writing("A.maximum(B)", PLAIN, np.maximum, operands="ab", scipy=lambda a, b: a.maximum(b))
writing("hd.triu(A)", PLAIN, np.triu, scipy=lambda a: sp.triu(a, format="csr"))
writing("hd.tril(A, -1)", PLAIN, lambda A: np.tril(A, -1), scipy=lambda a: sp.tril(a, -1, "csr"))


@case("hd.kron(A, small)", PLAIN, 0.1)
def kron(x):
    A, a, small = x.A, x.a, x.random(3, 3)
    if x.kind in SPARSE:
        baselines = {"SciPy": lambda: sp.kron(a, sp.csr_array(small), "csr")}
    else:
        baselines = {"NumPy": lambda: np.kron(a, small)}
    return Sides(lambda: hd.kron(A, small), baselines, agree)


def _weighted(a, b):
    return 2 * a + 3 * b - a + b / 2


writing(
    "hd.add(A, B, A, B, weights=w)",
    (*PLAIN, "rectangular"),
    lambda A, B: hd.add(A, B, A, B, weights=[2, 3, -1, 0.5]),
    operands="ab",
    **dict.fromkeys(["numpy", "scipy", "lazy"], _weighted),
)

# Laying out and selecting


def _copied(work):
    """NumPy and dask.array give views, where we give a matrix of its own."""
    return {
        "numpy": lambda *given: work(*given).copy(),
        "lazy": lambda *given: work(*given).map_blocks(np.copy, order="C"),
    }


def _middle(A):
    rows, columns = A.shape
    return A[rows // 8 : rows - rows // 8, columns // 8 : columns - columns // 8]


def _stacked(axis):
    return {
        "numpy": lambda *pair: np.concatenate(pair, axis),
        "lazy": lambda *pair: da.concatenate(pair, axis).map_blocks(np.copy),
        "scipy": lambda *pair: (sp.vstack, sp.hstack)[axis](pair, "csr"),
    }


writing("A.T", ALL, lambda A: A.T, scipy=lambda a: a.T.tocsr(), **_copied(lambda a: a.T))
writing(
    "A.H",
    ("complex", "dense-complex"),
    lambda A: A.H,
    scipy=lambda a: a.T.tocsr().conj(copy=False),
    numpy=lambda a: np.conj(a.T, order="C"),
    lazy=lambda a: a.T.map_blocks(np.conj, order="C"),
)
operation("A[i:j]", PLAIN, lambda A: A[9:-9], **_copied(lambda a: a[9:-9]))
writing("A[i:j, k:l]", CHUNKED, _middle, **_copied(_middle))
writing("A[::2]", (*PLAIN, "dense-rectangular"), lambda A: A[::2], **_copied(lambda a: a[::2]))
writing("A[rows]", SHAPES[:3], lambda A, rows: A[rows], operands="ar")
writing("A[:, columns]", SHAPES, lambda A, columns: A[:, columns], operands="ac")
writing(
    "A[rows, columns]",
    (*PLAIN, "1000-chunks"),
    lambda A, rows, columns: A[rows, columns],
    operands="aij",
    lazy=lambda a, rows, columns: a.vindex[rows, columns],
)
operation("A[:, j]", PLAIN, lambda A: A[:, 7], **_copied(lambda a: a[:, 7]))
operation("A.diagonal()", CHUNKED, lambda A: A.diagonal(), numpy=np.diag, lazy=da.diagonal)
operation("A.trace()", PLAIN, lambda A: A.trace())
writing("hd.vstack([A, B])", PLAIN, lambda *pair: hd.vstack(pair), operands="ab", **_stacked(0))
writing("hd.hstack([A, B])", SHAPES, lambda *pair: hd.hstack(pair), operands="ab", **_stacked(1))
writing(
    "hd.stack([A, B])",
    ("dense-float32",),
    lambda *pair: hd.stack(pair),
    operands="ab",
    numpy=lambda *pair: np.stack(pair),
    lazy=lambda *pair: da.stack(pair),
)


@case("hd.add(*hd.unstack(array, axis=2))", ("dense-rectangular",), WRITING)
def unstack(x):
    array = x.a[:, :36].reshape(-1, 9, 4)
    lazy = x.hold(da.from_array(array, name=False))
    baselines = {"NumPy": lambda: array.sum(axis=2), "dask.array": lambda: lazy.sum(axis=2)}
    return Sides(lambda: hd.add(*hd.unstack(lazy if x.on_workers else array, 2)), baselines, agree)


@case("A.rechunk(chunks)", ("dense-float32", "float32"), WRITING)
def rechunk(x):
    A, a = x.A, x.a
    chunks = tuple(size // 3 + 1 for size in a.shape)
    if x.kind in SPARSE:
        return Sides(lambda: A.rechunk(chunks), {}, lambda ours, _: agree(ours, a))
    lazy = x.lazy
    return Sides(lambda: A.rechunk(chunks), {"dask.array": lambda: lazy.rechunk(chunks)}, agree)


def _thinned(x):
    return x.a * (abs(x.a) < 0.1)


@case("A.to_sparse()", ("dense-float32", "dense-rectangular", "dense-huge-row"), WRITING)
def to_sparse(x):
    a = _thinned(x)
    return Sides(x.place(a).to_sparse, {"SciPy": lambda: sp.csr_array(a)}, agree)


@case("A.to_dense()", ("dense-float32", "dense-rectangular"))
def to_dense(x):
    a = sp.csr_array(_thinned(x))
    return Sides(x.place(a).to_dense, {"SciPy": a.toarray}, agree)


@case("A.to_dask()", ("float32",), WRITING)
def to_dask(x):
    baseline = {"sparse.COO": partial(_pydata, x)}
    A = x.A
    ours = _kept(x, lambda: A.to_dask().persist())
    return Sides(ours, baseline, lambda ours, theirs: agree(ours().tocsr(), theirs.tocsr()))


@case('A.to_dask(format="csr")', ("float32",), WRITING)
def to_dask_csr(x):
    A, a = x.A, x.a
    ours = _kept(x, lambda: A.to_dask("csr").persist())
    baseline = {"SciPy, a copy": lambda: sp.csr_matrix(a, copy=True)}
    return Sides(ours, baseline, lambda ours, theirs: agree(ours(), theirs))


@case("A[:, labels]", ("rectangular",), WRITING)
def by_labels(x):
    import anndata

    adata = anndata.AnnData(x.a)
    A, names = x.hold(hd.asmatrix(adata)), adata.var_names[::3].tolist()
    return Sides(lambda: A[:, names], {"anndata": lambda: adata[:, names].X}, agree)


writing("(A + B).nnz", ("float32",), lambda A, B: (A + B).nnz, operands="ab")

# Reductions


def _variance(axis, a):
    from sklearn.utils.sparsefuncs import mean_variance_axis

    return mean_variance_axis(a, axis)[1]


operation("A.sum()", (*PLAIN, "dense-complex"), lambda A: A.sum())
operation("A.sum(axis=0)", (*SHAPES, "dense-1000-chunks"), lambda A: A.sum(axis=0))
operation("A.sum(axis=1)", (*CHUNKED, "dense-rectangular"), lambda A: A.sum(axis=1))
operation("A.mean(axis=0)", PLAIN, lambda A: A.mean(axis=0))
writing("A.max(axis=1)", PLAIN, lambda A: A.max(axis=1))
writing("A.argmax(axis=0)", PLAIN, lambda A: A.argmax(axis=0))
writing("A.argmin(axis=1)", PLAIN, lambda A: A.argmin(axis=1))
writing("A.var(axis=0)", PLAIN, lambda A: A.var(axis=0), scipy=partial(_variance, 0))
writing("A.std(axis=1)", PLAIN, lambda A: A.std(axis=1), scipy=lambda a: _variance(1, a) ** 0.5)
writing(
    "A.count_nonzero(axis=0)",
    PLAIN,
    partial(np.count_nonzero, axis=0),
    scipy=lambda a: a.count_nonzero(axis=0),
)
writing(
    "(A > 0.99).any(axis=1)",
    PLAIN,
    lambda A: (A > 0.99).any(axis=1),
    scipy=lambda a: (a > 0.99).count_nonzero(axis=1) > 0,
)
writing("A.all()", PLAIN[1:], lambda A: A.all())


@case("A.nonzero()", ("float32", "hypersparse"), WRITING)
def nonzero(x):
    return Sides(x.A.nonzero, {"SciPy": x.a.nonzero})


operation("A.min()", PLAIN, lambda A: A.min())
writing(
    "hd.norm(A, axis=1)",
    PLAIN,
    partial(hd.norm, axis=1),
    scipy=partial(sp.linalg.norm, axis=1),
    **dict.fromkeys(["numpy", "lazy"], partial(np.linalg.norm, axis=1)),
)
for order, kinds in ("fro", (*PLAIN, "complex")), (1, ALL[:-1]), (np.inf, (*PLAIN, "huge-row")):
    operation(
        f"hd.norm(A, {order!r})",
        kinds,
        partial(hd.norm, ord=order),
        numpy=partial(scipy.linalg.norm, ord=order, check_finite=False),
        scipy=partial(sp.linalg.norm, ord=order),
        lazy=partial(da.linalg.norm, ord=order),
    )
operation(
    "hd.norm(A, 'max')",
    (*PLAIN, "complex", "dense-complex"),
    partial(hd.norm, ord="max"),
    scipy=lambda a: abs(a.data).max(),
    **dict.fromkeys(["numpy", "lazy"], lambda a: abs(a).max()),
)


@case("hd.norm(A, 2)", ("rectangular", "dense-float32"), WRITING)
def spectral_norm(x):
    baseline = {"SciPy svds": lambda: sp.linalg.svds(x.a, 1, return_singular_vectors=False)[0]}
    return Sides(partial(hd.norm, x.A, 2), baseline)


# Products

operation("A @ x", ALL, lambda A, v: A @ v, operands="av")
operation("x @ A", (*SHAPES, "rectangular"), lambda A, u: u @ A, operands="au")
writing("A @ X", (*SHAPES[:5], "complex"), lambda A, V: A @ V, operands="aV")
writing("X @ A", (*PLAIN, "rectangular"), lambda A, U: U @ A, operands="aU")
multiplying = partial(operation, scale=MULTIPLYING)
multiplying(
    "A @ B",
    ("float32", "complex", "1000-chunks", *DENSE[:2], DENSE[-1]),
    lambda A, B: A @ B,
    operands="ab",
    lazy=lambda a, b: a.rechunk("auto") @ b.rechunk("auto"),  # Or it takes 32,768 tasks.
)
writing("A @ A", ("huge-row", "hypersparse"), lambda A: A @ A)
multiplying("A.T @ A", ("rectangular", *PLAIN), lambda A: A.T @ A)
operation("A.T @ B", ("dense-rectangular",), lambda A, B: A.T @ B, operands="ab")
operation("A @ A.T", ("dense-huge-row",), lambda A: A @ A.T)


def _above(product):
    product.data[product.data <= 0.5] = 0
    product.eliminate_zeros()
    return product


def _top_three(a, b):
    from sparse_dot_topn import sp_matmul_topn

    return sp_matmul_topn(sp.csr_matrix(a), sp.csr_matrix(b), 3, n_threads=CPU_COUNT)


multiplying(
    "hd.matmul(A, B, 'rows')",
    ("dense-float32",),
    partial(hd.matmul, method="rows"),
    operands="ab",
    numpy=np.matmul,
    lazy=da.matmul,
)
multiplying(
    "hd.matmul(A, B, threshold=t)",
    ("float32",),
    partial(hd.matmul, threshold=0.5),
    operands="ab",
    scipy=lambda a, b: _above(a @ b),
)
multiplying(
    "hd.matmul(A, B, mask=A)",
    ("float32", "huge-row"),
    lambda A, B: hd.matmul(A, B, mask=A),
    operands="ab",
    scipy=lambda a, b: (a @ b) * a.astype(bool),
)


multiplying(
    "hd.matmul(A, B, 'blocks')",
    ("dense-float32",),
    partial(hd.matmul, method="blocks"),
    operands="ab",
    numpy=np.matmul,
    lazy=da.matmul,
)
multiplying(
    "hd.matmul(A, B, exclude=A)",
    ("float32",),
    lambda A, B: hd.matmul(A, B, exclude=A),
    operands="ab",
    scipy=lambda a, b: (product := a @ b) - product * a.astype(bool),
)


@case("A @ cube", ("dense-float32",), MULTIPLYING)
def batched(x):
    A, a, cube = x.A, x.a, x.random(8, x.a.shape[1], 100)
    lazy, held = x.lazy, x.hold(da.from_array(cube, name=False))
    baselines = {"NumPy": lambda: a @ cube, "dask.array": lambda: lazy @ held}
    return Sides(lambda: A @ (held if x.on_workers else cube), baselines)


@case("hd.matmul(A, B, top_k=3)", ("float32",), MULTIPLYING)
def top_k(x):
    baseline = {"sparse_dot_topn": partial(_top_three, x.a, x.other.a)}
    return Sides(partial(hd.matmul, x.A, x.other.A, top_k=3), baseline, agree)
