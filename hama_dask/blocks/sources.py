"""Blocks from the arrays that users hold."""

from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp
from dask.task_spec import DataNode

from ..kernels.csr import block_nbytes, canonical, row_slice, value_dtype
from .graphs import edges, extend, new_name
from .grid import Blocks
from .sizes import balanced_chunks, block_count, even_chunks


def from_memory(obj: Any) -> Blocks:
    """Row blocks over a 2-D ndarray or a SciPy sparse matrix, sharing its memory."""
    sparse = sp.issparse(obj)
    whole: Any = canonical(obj) if sparse else np.asarray(obj, value_dtype(obj.dtype))
    count = block_count(block_nbytes(whole))
    rows = balanced_chunks(whole.indptr, count) if sparse else even_chunks(len(whole), count)
    cuts = edges(rows)
    name = new_name("matrix")
    layer = {
        (name, i, 0): DataNode((name, i, 0), row_slice(whole, a, b) if sparse else whole[a:b])
        for i, (a, b) in enumerate(pairwise(cuts))
    }
    nnz = np.diff(whole.indptr[cuts]).astype(np.int64)[:, None] if sparse else None
    chunks = rows, (whole.shape[1],)
    return Blocks(extend([], {name: layer}), name, chunks, whole.dtype, sparse, nnz, sparse)
