import dask
import numpy as np
import pytest
import scipy.sparse as sp

import hama_dask as hd


def test_a_sparse_operand_is_made_dense_only_within_the_budget():
    A = sp.random_array((5000, 5000), density=1e-3, rng=0, format="csr")
    with dask.config.set({"hama.memory": "50MB"}):
        op = hd.partition(A)
        np.testing.assert_allclose(op @ A[:, :3], (A @ A[:, :3]).toarray())
        for wide in A, hd.asmatrix(A):
            for product in (op.__matmul__, op.__rmatmul__, lambda b: hd.solve(op, b)):
                with pytest.raises(hd.BudgetError, match="fewer columns"):
                    product(wide)
