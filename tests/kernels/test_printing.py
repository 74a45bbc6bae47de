"""The printer against Python's ``repr``."""

from decimal import Decimal

import numpy as np

from hama_dask.kernels.text.printing import printed


def text(values, width=1, first=0, separator=" "):
    integers = width * (values.dtype.kind in "iu")
    unsigned = values.dtype.kind == "u"
    return bytes(
        printed(values, width, first, integers, unsigned, separator, separator != " ")
    ).decode()


def test_floats_get_the_digits_of_repr(rng):
    powers = np.array(
        [2.0**q for q in range(-1074, 1024)] + [float(f"1e{q}") for q in range(-323, 309)]
    )
    values = np.concatenate(
        [
            np.frombuffer(rng.bytes(8 * 60_000)),
            *(np.nextafter(powers, toward) for toward in (0, powers, np.inf)),
            rng.integers(0, 3000, 3000).view(float),
            rng.standard_normal(9000) * 10.0 ** rng.integers(-7, 20, 9000),
            rng.integers(-(10**6), 10**6, 9000) / 10.0 ** rng.integers(0, 9, 9000),
            rng.random(3000, np.float32),
        ]
    )
    values = values[np.isfinite(values)]
    got = text(values).splitlines()
    assert list(map(Decimal, got)) == [Decimal(repr(value)) for value in values.tolist()]
    assert max(map(len, got)) == 24


def test_spellings():
    values = np.array([0.0, -0.0, 30, 0.25, -1e-4, 1.5e-5, 1e22, np.nan, -np.nan, -np.inf])
    assert text(values, 10) == "0 -0 30 0.25 -0.0001 1.5e-5 1e+22 nan nan -inf\n"
    assert text(values[:4], 3, 1, ",") == "0.0,-0.0\n30.0,0.25,"


def test_integers(rng):
    tens = 10 ** np.arange(19)
    values = rng.integers(-(2**63), 2**63, 5000) >> rng.integers(0, 64, 5000)
    values = np.concatenate([values, tens, tens - 1, [-(2**63), 2**63 - 1]])
    for given in values, values.view(np.uint64):
        assert text(given).split() == list(map(str, given.tolist()))
