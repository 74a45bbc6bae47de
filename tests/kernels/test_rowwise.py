import pickle
import signal
import time

import numpy as np
import pytest

from hama_dask.kernels.python_strips import map_strips
from hama_dask.kernels.team import team, team_size
from hama_dask.kernels.vector import elementwise, krylov, vectors
from tests.support import random_values

SIZE = 100_003


@pytest.fixture(autouse=True)
def five_threads():
    with team(5):
        yield


@pytest.mark.parametrize("shape", [(0,), (7,), (SIZE,), (SIZE, 8)])
def test_a_rowwise_kernel_covers_its_rows_and_adds_up(shape, rng):
    q, r = rng.standard_normal((2, *shape))
    scale, alpha = rng.random(len(r)), rng.random(8) if len(shape) > 1 else 0.3
    want = r - alpha * q
    plain, weighted = krylov.cg_residual(alpha, q, r, scale)
    np.testing.assert_allclose(r, want, atol=1e-14)
    np.testing.assert_allclose([plain, weighted], [(want**2).sum(axis=0), scale @ want**2])
    np.testing.assert_allclose(krylov.cg_residual(alpha * 0, q, r, None), [plain, plain])


@pytest.mark.parametrize("dtype", ["f4", "f8", "c16"])
def test_the_largest_of_any_strip_wins(dtype, rng):
    for place in 0, SIZE // 2, SIZE - 1:
        for value in -77.0, -np.inf, np.nan:
            x = random_values(rng, SIZE, dtype)
            x[place] = value
            np.testing.assert_equal(vectors.magnitude(x), abs(value))


@pytest.mark.parametrize("dtype", ["f4", "f8", "c16", "i8", "?"])
def test_ufuncs_give_what_numpy_gives(dtype, rng):
    x, y = (random_values(rng, SIZE, dtype) for _ in range(2))
    calls = [(np.abs, x), (np.multiply, x, y), (np.multiply, 0.5, x), (np.greater, abs(x), 0.5)]
    calls += [(np.add, x, np.float64(2)), (np.multiply, x, rng.random(SIZE)), (np.sqrt, abs(x))]
    calls += [(np.add, np.repeat(x, 2)[::2], y), (np.copy, x), (np.ones_like, x)]
    calls += [(np.copy, x[::-1]), (np.multiply, np.broadcast_to(x[0], x.shape), y)]
    for function, *arguments in calls:
        got, want = elementwise.on_team(function)(*arguments), function(*arguments)
        np.testing.assert_allclose(got, want, rtol=1e-15, strict=True)
    want = x + y
    assert elementwise.apply(np.add, x, y, y) is y and (y == want).all()
    counts = rng.integers(9, size=SIZE)
    sums = counts.cumsum()
    assert (elementwise.running_sums(counts, np.empty(SIZE, np.int32)) == sums).all()
    assert (elementwise.running_sums(counts, counts) == sums).all()
    assert not elementwise.fill(x, 0).any()
    assert (elementwise.counting(3, SIZE, np.int32) == np.arange(3, SIZE)).all()


def test_an_array_from_another_process_is_shared_too(monkeypatch, rng):
    """Its dtype is equal to NumPy's own, but is another object."""
    x, launches, launch = pickle.loads(pickle.dumps(rng.random(SIZE))), [], elementwise.launch
    monkeypatch.setattr(elementwise, "launch", lambda *given: launches.append(launch(*given)))
    np.testing.assert_array_equal(elementwise.copy(x), x)
    assert len(launches) == 1


def test_python_runs_on_the_team():
    with np.errstate(divide="ignore"):
        found = map_strips(lambda k: (k, team_size(), np.geterr()["divide"]), 50)
    assert found == [(k, 5, "ignore") for k in range(50)]
    with pytest.raises(ZeroDivisionError):
        map_strips(lambda k: 1 / (k - 20), 50)


def test_ctrl_c_ends_python_strips():
    begun, handler = [], signal.getsignal(signal.SIGINT)

    def work(strip):
        begun.append(strip)
        if strip == 7:
            signal.raise_signal(signal.SIGINT)
        time.sleep(0.001)

    with pytest.raises(KeyboardInterrupt):
        map_strips(work, 10_000)
    assert len(begun) < 10_000 and signal.getsignal(signal.SIGINT) is handler
