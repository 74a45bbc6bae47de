import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
import sparse
import zarr
from hypothesis import given
from hypothesis import strategies as st

import hama_dask as hd
from tests.algebra.operands import assert_matches, extents, operands

strips = extents.flatmap(
    lambda width: st.lists(extents.flatmap(lambda n: operands((n, width))), min_size=1, max_size=3)
)


@given(strips)
def test_vstack_and_hstack(parts):
    expected = np.vstack([x.array for x in parts])
    tall, wide = hd.vstack(x.matrix for x in parts), hd.hstack([x.matrix.T for x in parts])
    assert tall.is_sparse == wide.is_sparse == any(x.matrix.is_sparse for x in parts)
    assert_matches(tall, expected)
    assert_matches(wide, expected.T)
    assert_matches(tall[1:-1] + wide.T[1:-1], 2 * expected[1:-1])


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("kind", [np.array, da.from_array, sparse.COO, sp.coo_array, zarr.array])
def test_unstack_and_stack_undo_each_other(rng, kind, axis):
    cube = rng.random((4, 3, 5)) * (rng.random((4, 3, 5)) < 0.5)
    matrices = hd.unstack(kind(cube), axis)
    assert matrices[0].is_sparse == (kind in (sparse.COO, sp.coo_array))
    assert_matches(hd.add(*matrices), cube.sum(axis))
    back = hd.stack(matrices, axis).compute()
    np.testing.assert_array_equal(back.todense() if matrices[0].is_sparse else back, cube)


def test_stack_takes_mixed_kinds_and_chunks(anywhere):
    cube = hd.stack([hd.eye(3, chunks=2), hd.full((3, 3), 2), np.ones((3, 3), np.float32)])
    assert_matches(cube, np.stack([np.eye(3), np.full((3, 3), 2), np.ones((3, 3))]))


@pytest.mark.parametrize(
    ("work", "message"),
    [
        (lambda A: hd.vstack([A, A.T]), "columns differ"),
        (lambda A: hd.hstack([A, A.T]), "rows differ"),
        (lambda A: hd.stack([A, A.T]), "the same"),
        (lambda A: hd.vstack(A), "list"),
        (lambda A: hd.hstack([]), "at least one"),
        (lambda A: hd.unstack(np.ones((2, 2))), "3 dimensions"),
    ],
)
def test_bad_operands_are_refused_at_once(work, message):
    with pytest.raises(hd.HamaError, match=message):
        work(hd.eye(2, 3))
