import numpy as np
import pytest
import scipy.sparse as sp

import hama_dask as hd
from tests.solvers.problems import assert_solved
from tests.support import random_sparse


def test_solves_the_shifted_system(anywhere, rng):
    B, c = random_sparse(rng, (80, 80), 0.1), rng.standard_normal(80)
    B *= 0.9 / abs(B).sum(axis=1).max()
    assert_solved(sp.eye_array(80) - B, c, hd.iterate(hd.partition(B, parts=3), c))


def test_each_iteration_is_one_step_of_the_recurrence(rng):
    B, (c, x0) = rng.standard_normal((5, 5)), rng.standard_normal((2, 5))
    result = hd.iterate(B, c, x0=x0, maxiter=2, check=False)
    assert (result.reason, result.iterations) == ("limit", 2)
    np.testing.assert_allclose(result.x, B @ (B @ x0 + c) + c)


def test_divergence_is_reported():
    with pytest.raises(hd.ConvergenceError, match="diverged") as caught:
        hd.iterate([[0, 2.0], [2.0, 0]], [1.0, 1.0])
    assert caught.value.result.reason == "divergence"
