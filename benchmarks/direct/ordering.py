"""The flops that our order leads to, and the time that it takes, beside METIS's."""

import time

import numpy as np
import scipy.sparse as sp

from hama_dask.direct.graph import Weighted, graph_of
from hama_dask.direct.ordering import Limit, TooMuchFill, estimate, ordered
from hama_dask.direct.ordering_tree import Tree

from ..harness import print_header, print_row
from .meshes import system
from .targets import of_mean

# Counting the flops of METIS's order takes a step for each entry of L.
MOST_ENTRIES = 5e8


def _flops_in_order(graph, order):
    weighted = Weighted.of(graph)
    tree = Tree.empty(len(order))._replace(sequence=order.astype(np.uint32))
    tree.append_rows(weighted, np.argsort(order).astype(np.uint32), 0, 0.0, np.inf)
    return tree.flops(weighted.weights)


def _timed(work):
    start = time.process_time()
    return work(), time.process_time() - start


def _row(name, A):
    import pymetis

    A = A.sorted_indices()
    graph = graph_of(A.indptr, A.indices, symmetric=False)
    try:
        flops = ordered(graph, Limit(MOST_ENTRIES)).flops
    except TooMuchFill:
        print_row(name, f"over {MOST_ENTRIES:.0e} entries", *[""] * 5)
        return []
    seconds = _timed(lambda: ordered(graph))[1]
    edges = sp.csr_array((np.ones(len(graph.neighbours)), graph.neighbours, graph.starts), A.shape)
    edges = sp.csr_array(sp.triu(edges, 1) + sp.tril(edges, -1))
    adjacency = pymetis.CSRAdjacency(edges.indptr, edges.indices)
    order, their_seconds = _timed(lambda: pymetis.nested_dissection(adjacency)[0])
    theirs = _flops_in_order(graph, np.array(order))
    print_row(
        name, f"{flops / 1e9:.3g}", f"{theirs / 1e9:.3g}", f"{flops / theirs:.2f}",
        f"{seconds:.3f}", f"{their_seconds:.2f}", f"{estimate(graph)[1] / flops:.2f}",
    )  # fmt: skip
    return [flops / theirs]


def beside_metis(options):
    print_header("System", "Gflop", "METIS's", "Ratio", "CPU s", "METIS's", "Estimate / flops")
    ratios = []
    for name in options.meshes:
        ratios += _row(name, system(name, options.scale)[0])
    for path in sorted(options.systems.glob("*.npz")) if options.systems else []:
        ratios += _row(path.stem, sp.csr_array(sp.load_npz(path)))
    return of_mean("Flops over those of METIS's order", ratios, most=1.3)
