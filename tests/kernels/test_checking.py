import numpy as np
import pytest
import scipy.sparse as sp

from hama_dask.kernels.sparse.checking import if_canonical
from hama_dask.kernels.team import team


@pytest.mark.parametrize("fault", ["repeat", "swap", "negative", "beyond", "indptr", "wild indptr"])
def test_every_fault_is_seen_in_every_strip(fault, rng):
    clean = sp.random_array((9000, 50), density=0.06, format="csr", rng=rng)
    with team(3):
        assert np.shares_memory(if_canonical(clean).data, clean.data)
        for row in rng.choice(np.flatnonzero(np.diff(clean.indptr) > 1)[1:], 30):
            a = clean.copy()
            at, end = a.indptr[row : row + 2]
            array, place, value = {
                "repeat": (a.indices, at, a.indices[at + 1]),
                "swap": (a.indices, [at, at + 1], a.indices[[at + 1, at]]),
                "negative": (a.indices, at, -1),
                "beyond": (a.indices, end - 1, 50),
                "indptr": (a.indptr, row, end + 1),
                "wild indptr": (a.indptr, row, rng.choice([-(2**30), 2**30])),
            }[fault]
            array[place] = value
            assert if_canonical(a) is None
