"""Every format against its plain twin: a sum over the entries, one at a time."""

import numpy as np
import pytest
import scipy.sparse as sp

from hama_dask.kernels.formats import batch, choice, tiles
from hama_dask.kernels.formats.batch import Batch
from hama_dask.kernels.formats.plain import Plain
from hama_dask.kernels.formats.sink import Sink
from hama_dask.kernels.formats.tiles import Tiles
from hama_dask.kernels.team import team, team_size
from tests.support import random_values

WIDE = 70_001  # more columns than a 16-bit index reaches


def plain_product(matrix, x):
    entries = matrix.tocoo()
    y = np.zeros((matrix.shape[0], *x.shape[1:]), x.dtype)
    with np.errstate(invalid="ignore"):
        np.add.at(y, entries.row, (entries.data * x[entries.col].T).T)
    return y


def banded(rng, size, offsets, varying=True, symmetric=False, dtype=float, period=45):
    """Diagonals with a gap every ``period`` rows, as the lines of a grid have."""
    diagonals = []
    for k in offsets:
        count = size - abs(k)
        values = random_values(rng, count if varying else 1, dtype) * 2 + 1
        diagonals.append(np.where(np.arange(count) % period == 7 * bool(k) - 1, 0, values))
    matrix = sp.diags_array(diagonals, offsets=offsets, format="csr", dtype=dtype)
    return matrix + matrix.T if symmetric else matrix


def irregular(rng, size, spread, per_row=6, symmetric=False, dtype=float):
    rows = np.repeat(np.arange(size), rng.integers(0, per_row, size))
    columns = (rows + rng.integers(-spread, spread, len(rows))).clip(0, size - 1)
    matrix = sp.csr_array((random_values(rng, len(rows), dtype), (rows, columns)), (size, size))
    return matrix + matrix.T if symmetric else matrix


def almost(rng, matrix, count=25):
    """With a few values one unit in the last place off, a few gone, and a few far away."""
    matrix = matrix.copy()
    at = rng.choice(matrix.nnz, 2 * count)
    matrix.data[at[:count]] = np.nextafter(matrix.data[at[:count]], np.inf)
    matrix.data[at[count:]] = 0
    places = rng.integers(matrix.shape[0], size=(2, count))
    return matrix + sp.csr_array((rng.random(count), places), matrix.shape)


def subnormal_diagonal(matrix):
    matrix[5, 5] = 5e-324  # Half of it is no number.
    return matrix


def equal_values(matrix):
    matrix.data[:] = 0.3
    return matrix


def far_pair(matrix):
    last = matrix.shape[0] - 1
    return matrix + sp.csr_array(([2.0, 2.0], ([0, last], [last, 0])), matrix.shape)


def coupled(rng, nodes, spread, symmetric=False, dtype=float):
    """One to seven unknowns at each node of an irregular mesh. Some nodes have no entries."""
    mesh = irregular(rng, nodes, spread, symmetric=symmetric)
    mesh = mesh + sp.diags_array((rng.random(nodes) < 0.95) * 9.0)
    node = np.repeat(np.arange(nodes), rng.integers(1, 8, nodes))
    matrix = mesh[node][:, node].astype(dtype)
    matrix.data = random_values(rng, matrix.nnz, dtype)
    return matrix + matrix.T if symmetric else matrix


OFFSETS = -45, -1, 0, 1, 2, 45
#: A matrix, and its lead piece: format, whether a triangle, and index bits or "constant".
CASES = {
    "stencil": (lambda r: banded(r, 1003, OFFSETS, varying=False), ("Runs", False, "constant")),
    "varying": (lambda r: banded(r, 1003, OFFSETS), ("Runs", False, None)),
    "symmetric": (lambda r: banded(r, 1003, OFFSETS, symmetric=True), ("Runs", True, None)),
    "one long run": (
        lambda r: banded(r, 3001, (0, 1), period=9999, symmetric=True),
        ("Runs", True, None),
    ),
    "almost a stencil": (
        lambda r: almost(r, banded(r, 3003, OFFSETS, varying=False), 5),
        ("Runs", False, "constant"),
    ),
    "almost symmetric runs": (
        lambda r: almost(r, banded(r, 3003, OFFSETS, symmetric=True), 5),
        ("Runs", True, None),
    ),
    "subnormal": (
        lambda r: subnormal_diagonal(banded(r, 1003, OFFSETS, symmetric=True)),
        ("Runs", True, None),
    ),
    "single": (
        lambda r: banded(r, 1003, OFFSETS, symmetric=True, dtype="f4"),
        ("Runs", True, None),
    ),
    "integer": (lambda r: banded(r, 1003, OFFSETS, dtype="i8"), ("Runs", False, None)),
    "complex": (
        lambda r: banded(r, 1003, OFFSETS, symmetric=True, dtype="c16"),
        ("Runs", False, None),
    ),
    "irregular": (lambda r: irregular(r, 1003, 50), ("Rows", False, 16)),
    "long rows": (lambda r: irregular(r, 700, 700, per_row=900), ("Rows", False, 16)),
    "irregular symmetric": (lambda r: irregular(r, 1003, 50, symmetric=True), ("Rows", True, 16)),
    "almost symmetric": (
        lambda r: almost(r, irregular(r, 1003, 50, symmetric=True)),
        ("Rows", True, 16),
    ),
    "irregular complex": (lambda r: irregular(r, 1003, 50, dtype="c16"), ("Rows", False, 16)),
    "nodes": (lambda r: coupled(r, 300, 20), ("Supernodes", False, 16)),
    "symmetric nodes": (lambda r: coupled(r, 300, 20, True), ("Supernodes", True, 16)),
    "almost symmetric nodes": (
        lambda r: almost(r, coupled(r, 300, 20, True)),
        ("Supernodes", True, 16),
    ),
    "rectangular nodes": (lambda r: coupled(r, 300, 20)[:, :900], ("Supernodes", False, 16)),
    "wide nodes": (lambda r: far_pair(coupled(r, WIDE // 4, 20)), ("Supernodes", False, 32)),
    "wide": (lambda r: far_pair(irregular(r, WIDE, 50)), ("Rows", False, 16)),
    "wide symmetric": (lambda r: irregular(r, WIDE, 50, symmetric=True), ("Rows", True, 16)),
    "wide symmetric, far": (
        lambda r: far_pair(irregular(r, WIDE, 50, symmetric=True)),
        ("Rows", True, 32),
    ),
    "rectangular": (lambda r: irregular(r, WIDE, 50)[40_000:], ("Rows", False, 32)),
    "rectangular runs": (lambda r: banded(r, 1003, OFFSETS)[:, :900], ("Runs", False, None)),
    "scattered": (lambda r: irregular(r, 3 * WIDE, WIDE, 4)[WIDE:-WIDE], ("Blank", False, None)),
    "equal values": (
        lambda r: equal_values(irregular(r, 3 * WIDE, WIDE, 4)[WIDE:-WIDE]),
        ("Blank", False, None),
    ),
    "nearly empty": (lambda r: sp.csr_array(([2.0], ([7], [3])), (50, 50)), ("Blank", False, None)),
}


@pytest.fixture(autouse=True, params=[1, 3])
def strips_for_all(monkeypatch, request):
    """Even these small matrices are cut into strips."""
    for module in batch, tiles:
        monkeypatch.setattr(module, "strip_count", lambda work: team_size())
    with team(request.param):
        yield


def encode(matrix, strips=1):
    encoder = choice.Encoder(matrix.shape[1], matrix.shape[0] == matrix.shape[1], small=0)
    leads, rest = [], []
    for rows in np.array_split(np.arange(matrix.shape[0]), strips):
        block = matrix[rows]
        indptr, columns = block.indptr.astype(np.int32), block.indices.astype(np.int32)
        lead, left = encoder.encode(Batch(rows, indptr, columns, block.data))
        leads.append(lead)
        rest += left
    return leads, [Tiles.encode(s, matrix.shape[1]) for s in rest + encoder.finish() if s.nnz]


def products(matrix, pieces, x, u):
    """Ax and Aᵀu. The first starts from NaN, since the leads must set every row."""
    y = np.full((matrix.shape[0], *x.shape[1:]), np.nan if x.dtype.kind != "i" else 7, x.dtype)
    v = np.zeros_like(x)
    for piece in pieces:
        piece.multiply(x, y)
    for piece in sorted(pieces, key=lambda piece: not piece.mirrored):
        piece.multiply_transposed(u, v)
    return y, v


@pytest.mark.parametrize("strips", [1, 3])
@pytest.mark.parametrize("name", CASES)
def test_a_format_is_lossless_and_multiplies_as_its_twin(name, strips, rng):
    make, expected = CASES[name]
    matrix = make(rng)
    leads, rest = encode(matrix, strips)
    # Mirror images that lie several strips apart cannot pair.
    if strips == 1 and not (name == "wide symmetric, far" and team_size() > 1):
        lead = leads[0]
        detail = lead.offsets.itemsize * 8 if hasattr(lead, "offsets") else None
        detail = "constant" if getattr(lead, "constant", False) else detail
        assert (type(lead).__name__, lead.mirrored, detail) == expected

    rows, columns, values = map(
        np.concatenate, zip(*(p.triples() for p in leads + rest), strict=True)
    )
    assert len(values) == matrix.nnz
    assert (sp.csr_array((values, (rows, columns)), matrix.shape) != matrix).nnz == 0

    counts = np.zeros(matrix.shape[0], np.int64)
    for piece in leads + rest:
        piece.emit(Sink(counts, rows[:0], columns[:0], values[:0]))
    assert (counts == np.diff(matrix.indptr)).all()

    tolerance = 1e-4 if matrix.dtype == "f4" else 1e-11
    # Longer indices change nothing about several vectors, and would compile each product again.
    for several in [()] if expected[2] == 32 else [(), (3,)]:
        u, x = (random_values(rng, (size, *several), matrix.dtype) for size in matrix.shape)
        y, v = products(matrix, leads + rest, x, u)
        np.testing.assert_allclose(y, plain_product(matrix, x), rtol=0, atol=tolerance)
        np.testing.assert_allclose(v, plain_product(matrix.T, u), rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    "name",
    [
        "stencil",
        "varying",
        "symmetric",
        "irregular",
        "irregular symmetric",
        "nodes",
        "symmetric nodes",
    ],
)
def test_the_leads_give_the_dot_product_of_what_they_set(name, rng):
    matrix = CASES[name][0](rng)
    x, y = rng.standard_normal(matrix.shape[0]), np.empty(matrix.shape[0])
    total = sum(lead.multiply(x, y, dot=True) for lead in encode(matrix, 3)[0])
    assert total == pytest.approx(x @ y, rel=1e-11)


@pytest.mark.parametrize(
    "name", ["stencil", "symmetric", "irregular symmetric", "symmetric nodes", "equal values"]
)
def test_nan_and_infinity_spread_only_through_entries(name, rng):
    matrix = CASES[name][0](rng)
    u, x = (rng.standard_normal(size) for size in matrix.shape)
    for vector in u, x:
        vector[rng.choice(len(vector), 6)] = [np.nan, np.inf, -np.inf] * 2
    leads, rest = encode(matrix)
    y, v = products(matrix, leads + rest, x, u)
    np.testing.assert_allclose(y, matrix @ x, atol=1e-11)
    np.testing.assert_allclose(v, matrix.T @ u, atol=1e-11)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("symmetric", "c16"), ("single", "f8"), ("integer", "f8"), ("irregular symmetric", "c16")],
)
def test_vectors_may_be_of_a_wider_type_than_the_values(name, dtype, rng):
    matrix = CASES[name][0](rng)
    x = random_values(rng, matrix.shape[0], dtype)
    leads, rest = encode(matrix)
    y, v = products(matrix, leads + rest, x, x)
    np.testing.assert_allclose(y, matrix @ x, atol=1e-11)
    np.testing.assert_allclose(v, matrix.T @ x, atol=1e-11)


@pytest.mark.parametrize(("dtype", "count"), [("f8", 0), ("f8", 1), ("f8", 19), ("c16", 7)])
def test_any_number_of_vectors(dtype, count, rng):
    matrix = CASES["irregular"][0](rng)
    x = random_values(rng, (matrix.shape[0], count), dtype)
    y, v = products(matrix, encode(matrix)[0], x, x)
    np.testing.assert_allclose(y, matrix @ x, atol=1e-11)
    np.testing.assert_allclose(v, matrix.T @ x, atol=1e-11)


def test_batches_pair_their_entries_with_those_of_earlier_batches(rng):
    leads, rest = encode(banded(rng, 1003, (-200, 0, 1), symmetric=True), strips=7)
    if team_size() > 1:
        leads, rest = encode(banded(rng, 5003, (-100, 0, 1), symmetric=True), strips=7)
    assert all(lead.mirrored for lead in leads)
    assert not rest


@pytest.mark.parametrize("name", ["varying", "long rows", "integer", "irregular complex", "wide"])
def test_plain_rows_multiply_as_their_twin(name, rng):
    matrix = CASES[name][0](rng)
    matrix.sort_indices()
    piece = Plain(Batch(np.arange(matrix.shape[0]), matrix.indptr, matrix.indices, matrix.data))
    rows, columns, values = piece.triples()
    assert (sp.csr_array((values, (rows, columns)), matrix.shape) != matrix).nnz == 0
    sizes = abs(matrix).astype(float)
    cases = [(piece, matrix, (3,)), (piece, matrix, ())]
    cases += [(piece.with_magnitudes(power), sizes.power(power), ()) for power in (1, 2)]
    for piece, twin, several in cases:
        x = random_values(rng, (matrix.shape[0], *several), twin.dtype)
        for got, want in zip(products(twin, [piece], x, x), (twin @ x, twin.T @ x), strict=True):
            np.testing.assert_allclose(got, want, atol=1e-10)
