"""The size of a factorisation, foretold from small samples of the graph."""

import numpy as np

from ..kernels.ordering.quotient import fill_ball
from ..kernels.python_strips import map_strips
from .graph import Weighted, compressed
from .ordering_tree import whole_elimination

Array = np.ndarray

# A sample is a ball of this share of the vertices, within these bounds.
_SHARE, LEAST_BALL, _MOST_BALL = 1 / 16, 5000, 16_000
# Growth is measured from the inner part of a ball, which is this many times smaller.
_INNER = 6
# Where the balls are centred, as shares of the numbering. Round ones would fall on a grid's edge.
_CENTRES = 0.3137, 0.6763
# Beyond the samples, dissection takes over from minimum fill, and a domain's edges are felt. So the
# powers by which entries and flops outgrow the vertices are this much of those measured.
_DAMPING = 0.8
# Few edges leave a ball in a mesh. In an expander, over this share of what would by chance do.
_MOST_LEAVING = 0.5
# An expander with c independent cycles for each vertex has a dense core of about c / (c + this)
# of its vertices, as random graphs show.
_CYCLES_FOR_HALF = 5


def extrapolated(graph: Weighted) -> tuple[float, float]:
    """The entries of L and the flops, for a graph of several times ``LEAST_BALL`` vertices.

    Two balls are ordered, each at two sizes, and the growth from one size to the other is carried
    on to the whole. So it sees the dimension of a mesh and the reach of its stencil, but it
    overrates a graph that is thin, or in pieces, on a larger scale than the balls'.
    """
    size = int(np.clip(graph.size * _SHARE, LEAST_BALL, _MOST_BALL))

    def from_ball(number: int) -> Array:
        ball, seen = np.empty(size, np.uint32), np.zeros(graph.size, bool)
        centre = int(_CENTRES[number] * graph.size)
        fill_ball(graph.starts, graph.neighbours, centre, graph.most_degree, seen, ball)
        sample = graph.on(np.sort(ball))
        others = (graph.starts[ball + 1] - graph.starts[ball]).sum() - size  # but for themselves
        leaving_by_chance = others * (1 - size / graph.size)
        if others - len(sample.neighbours) > _MOST_LEAVING * leaving_by_chance:
            return _of_expander(graph)
        small, large = _counts(graph.on(np.sort(ball[: size // _INNER]))), _counts(sample)
        excess = np.log(large / small) / np.log(_INNER) - 1
        return large * (graph.size / size) ** (1 + _DAMPING * np.clip(excess, 0, [1, 2]))

    entries, flops = np.mean(map_strips(from_ball, len(_CENTRES)), axis=0)
    return float(entries), float(flops)


def _counts(sample: Weighted) -> Array:
    if smaller := compressed(sample):
        sample = smaller[0]
    elimination = whole_elimination(sample, np.inf)
    elimination.run(0)
    return np.array([elimination.least_entries, elimination.tree.flops(sample.weights)])


def _of_expander(graph: Weighted) -> Array:
    """Balls show nothing here, since they look like trees whether or not the graph is one."""
    sample = np.linspace(0, graph.size - 1, 64, dtype=int)
    loops = np.mean([v in graph.neighbours[slice(*graph.starts[v : v + 2])] for v in sample])
    edges = (len(graph.neighbours) - loops * graph.size) / 2
    cycles = max(edges / graph.size - 1, 0)
    core = graph.size * cycles / (cycles + _CYCLES_FOR_HALF)
    return np.array([core**2 / 2, core**3 / 3]) + graph.size + edges
