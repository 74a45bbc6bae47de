"""Partitioning, and the products of a partitioned matrix.

Partitioning has no baseline. "hd.partition(A), then 100 products" shows whether it pays.
"""

from functools import partial

import dask.array as da
import numpy as np
import scipy.sparse as sp
import sparse
from dask.system import CPU_COUNT
from scipy.sparse.linalg import aslinearoperator

import hama_dask as hd
from benchmarks.sweep.case import Sides, case, close
from benchmarks.sweep.inputs import DENSE, SPARSE

EVERY = SPARSE + DENSE
FEW = "float32", "rectangular", "huge-row"


def partitioning(name, kinds, scale=1.0, **options):
    @case(f"hd.partition(A{name})", kinds, scale)
    def prepare(x):
        A, v = x.A, x.random(x.a.shape[1])
        return Sides(
            lambda: hd.partition(A, **options),
            agree=lambda op, _: close((op @ v).compute(), x.a @ v),
        )


partitioning("", EVERY)
partitioning(', scheme="rows"', FEW, scheme="rows")
partitioning(', scheme="columns"', (*FEW, "dense-float32"), 0.3, scheme="columns")
partitioning(', 4, "cartesian"', (*FEW, "dense-float32"), 0.3, parts=4, scheme="cartesian")
partitioning(', 4, "hypergraph"', ["rectangular"], 0.002, parts=4, scheme="hypergraph")
partitioning(', vectors="free"', ("float32", "huge-row"), 0.3, vectors="free")
partitioning(", 64", FEW, 0.3, parts=64)
partitioning(", 256", FEW[:1], 0.3, parts=256)


@case("hd.partition(A, owners=rows)", FEW[:2], 0.3)
def given_rows(x):
    A, rows = x.A, np.arange(x.a.shape[0]) // 50 % 2
    return Sides(
        lambda: hd.partition(A, owners=rows),
        agree=lambda op, _: _owned_by(op, x.a, np.repeat(rows, np.diff(x.a.indptr))),
    )


@case("op.owners()", FEW, 0.3)
def owners(x):
    op = hd.partition(x.A, 2, "columns", "free")

    def agree(found, _):
        entries, _, v = found
        return entries.nnz == x.a.nnz and np.array_equal(entries.data - 1, v[x.a.indices])

    return Sides(lambda: tuple(vars(op.owners()).values()), agree=agree)


def _owned_by(op, a, parts):
    entries = op.owners().entries.compute()
    return np.array_equal(entries.indices, a.indices) and np.array_equal(entries.data - 1, parts)


def product(name, kinds, ours, theirs, axis, *columns, scale=1.0):
    @case(name, kinds, scale)
    def prepare(x):
        a, op, v = x.a, hd.partition(x.A), x.random(x.a.shape[axis], *columns)
        baselines = {"SciPy" if sp.issparse(a) else "NumPy": lambda: theirs(a, v)}
        if x.on_workers:  # One process is no baseline for a cluster; both sides' vectors are there.
            lazy, held = _lazy(x), x.hold(da.from_array(v, -1, name=False))
            return Sides(lambda: ours(op, held), {"dask.array": lambda: ours(lazy, held)})
        return Sides(lambda: ours(op, v), baselines)


def _lazy(x):
    """As fast as dask.array gets: if sparse, a GCXS row block for each core."""
    if x.kind in DENSE:
        return x.lazy
    rows = -(-x.a.shape[0] // CPU_COUNT)
    blocks = (x.a[top : top + rows] for top in range(0, x.a.shape[0], rows))
    wrap = partial(da.from_array, chunks=-1, name=False, asarray=False)
    return x.hold(da.concatenate([wrap(sparse.GCXS.from_scipy_sparse(b)) for b in blocks]))


def _adjoint(A, y):
    return A.H @ y if hasattr(A, "H") else (A.T @ y.conj()).conj()


def _times(A, x):
    return A @ x


def _transposed(A, y):
    return A.T @ y


product("op @ x", EVERY, _times, _times, 1)
product("op.T @ y", EVERY, _transposed, _transposed, 0)
product("op.H @ y", ("complex", "dense-complex"), _adjoint, _adjoint, 0)
product("op @ X", EVERY, _times, _times, 1, 8, scale=0.3)
product("op.T @ Y", FEW, _transposed, _transposed, 0, 8, scale=0.3)


@case("hd.partition(B, like=op)", FEW[:1], 0.3)
def alike(x):
    op, B, v = hd.partition(x.A), x.other.A, x.random(x.a.shape[1])
    return Sides(
        lambda: hd.partition(B, like=op),
        agree=lambda found, _: close((found @ v).compute(), x.other.a @ v),
    )


@case("(op.T @ op + 2 * op) @ x", FEW[:1])
def composed(x):
    a, op, v = x.a, hd.partition(x.A), x.random(x.a.shape[1])
    baseline = {"SciPy": lambda: a.T @ (y := a @ v) + 2 * y}
    return Sides(lambda: (op.T @ op + 2 * op) @ v, baseline)


@case("op.supersteps(x).result", FEW[:1])
def supersteps(x):
    a, op, v = x.a, hd.partition(x.A), x.random(x.a.shape[1])
    return Sides(lambda: op.supersteps(v).result, {"SciPy": lambda: a @ v})


@case("op.aslinearoperator().matvec(x)", ("float32", "complex"))
def linear_operator(x):
    ours, theirs = hd.partition(x.A).aslinearoperator(), aslinearoperator(x.a)
    v = x.random(x.a.shape[1])
    return Sides(lambda: ours.matvec(v), {"SciPy": lambda: theirs.matvec(v)})


@case("hd.partition(A), then 100 products", FEW[:1], 0.5)
def many_products(x):
    A, a, v = x.A, x.a, x.random(x.a.shape[1])

    def repeated(op):
        for _ in range(100):
            y = x.finish(op @ v)
        return y

    return Sides(lambda: repeated(hd.partition(A)), {"SciPy": lambda: repeated(a)})
