import dask
import numpy as np
import pytest
import scipy.sparse as sp

import hama_dask as hd
from hama_dask.partitioning.pattern import Pattern
from hama_dask.partitioning.regions import grown_rows


@pytest.mark.parametrize("rows_a_part", [50, 1500, 9000])
def test_regions_balance_whatever_the_pattern(rows_a_part, rng):
    n = 3 * rows_a_part
    A = sp.random_array((n, n), density=2 / n, format="csr", rng=rng)  # Some rows are empty.
    loads = np.bincount(grown_rows(Pattern.of(A), 3).by_row, np.diff(A.indptr))
    assert len(loads) == 3
    assert loads.max() < 1.03 * loads.mean() + 8


def test_multigrid_takes_hardly_more_steps_on_regions(rng):
    A, b = hd.gallery.poisson((40, 40, 40)).compute(), rng.standard_normal(40**3)
    with dask.config.set(num_workers=1):
        halves, regions = hd.partition(A, 2), hd.partition(A, 16)
        few, many = (hd.solve(op, b, "cg", "amg").iterations for op in (halves, regions))
    assert regions.scheme == "grown rows"
    assert many <= 1.3 * few
