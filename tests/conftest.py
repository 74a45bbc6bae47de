import signal

import dask
import numpy as np
import pytest
from hypothesis import settings

from tests.support import loopback_client

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(2009)


@pytest.fixture(scope="session")
def _two_workers():
    with loopback_client() as client:
        yield client


@pytest.fixture
def cluster(_two_workers):
    """Run the test on two worker processes, and give it their client."""
    with dask.config.set(scheduler=_two_workers), _two_workers.as_current():
        yield _two_workers


@pytest.fixture(params=["threads", "cluster"])
def anywhere(request):
    """Run the test once on threads and once on two worker processes."""
    return request.getfixturevalue("cluster") if request.param == "cluster" else None


@pytest.fixture(scope="session", autouse=True)
def _hear_ctrl_c():
    """A shell's background jobs ignore SIGINT, and some tests send it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def no_factoring(monkeypatch):
    """On threads, "auto" treats a small system as it would one that is too large to factor."""
    monkeypatch.setattr("hama_dask.solvers.linear.choices.Preferences.may_factor", False)
