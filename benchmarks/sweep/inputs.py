"""The awkward matrices. Each stores about ``size`` numbers, with random values."""

import numpy as np
import scipy.sparse as sp


def _scattered(rng, rows, columns, shape, dtype=np.float64):
    index = rows.astype(np.int32), columns.astype(np.int32)
    matrix = sp.csr_array((np.ones(len(rows), np.float32), index), shape)
    return sp.csr_array((_values(rng, matrix.nnz, dtype), matrix.indices, matrix.indptr), shape)


def _values(rng, shape, dtype=np.float64):
    if np.dtype(dtype).kind == "c":
        return rng.random(shape) + 1j * rng.random(shape)
    return rng.random(shape, dtype)


def _banded(rng, size, dtype=np.float64):
    """One to seventeen entries a row, at random within a band."""
    n = size // 9
    rows = np.repeat(np.arange(n), rng.integers(1, 18, n))
    columns = rows + rng.integers(-700, 700, len(rows))
    return _scattered(rng, rows, columns % n, (n, n), dtype)


def _rectangular(rng, size):
    """Tall, and a few columns hold most entries."""
    m = size // 12
    n = max(m // 30, 40)
    return _scattered(rng, np.arange(size) % m, n * rng.random(size) ** 3, (m, n))


def _hypersparse(rng, size):
    """Ten times as many rows as entries."""
    rows, columns = rng.integers(0, size, (2, size // 10))
    return _scattered(rng, np.sort(rows), columns, (size, size))


def _huge_row(rng, size):
    """One full row holds a third of the entries. The others have two."""
    n = size // 3
    line = np.arange(n)
    rows = np.concatenate([line, line, np.full(n, n // 5)])
    columns = np.concatenate([line, (line + rng.integers(1, 50, n)) % n, line])
    return _scattered(rng, rows, columns, (n, n))


def _square(rng, size, dtype=np.float64):
    return _values(rng, (int(size**0.5),) * 2, dtype)


_MAKERS = {
    "float32": lambda rng, size: _banded(rng, size, np.float32),
    "complex": lambda rng, size: _banded(rng, size, np.complex128),
    "rectangular": _rectangular,
    "hypersparse": _hypersparse,
    "huge-row": _huge_row,
    "1000-chunks": _banded,
    "dense-float32": lambda rng, size: _square(rng, size, np.float32),
    "dense-complex": lambda rng, size: _square(rng, size, np.complex128),
    "dense-rectangular": lambda rng, size: _values(rng, (size // 37, 37)),
    "dense-huge-row": lambda rng, size: _values(rng, (1, size)),
    "dense-1000-chunks": _square,
}
DENSE = tuple(kind for kind in _MAKERS if kind.startswith("dense"))
SPARSE = tuple(kind for kind in _MAKERS if kind not in DENSE)
SQUARE = tuple(kind for kind in SPARSE if kind != "rectangular")


def matrix(kind, size, seed=0):
    """An ndarray or a canonical ``csr_array``."""
    return _MAKERS[kind](np.random.default_rng(seed), size)


def chunks(kind, shape):
    """The chunks that go with a kind: None leaves the choice to the library."""
    if kind == "1000-chunks":
        return -(-shape[0] // 1000), -1
    if kind == "dense-1000-chunks":
        return tuple(-(-length // 32) for length in shape)
    return None
