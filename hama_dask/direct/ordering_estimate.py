"""The size of a factorisation, foretold from small samples of the graph."""

import numpy as np

from ..kernels.ordering.quotient import fill_ball
from ..kernels.python_strips import map_strips
from ..kernels.vector.elementwise import apply
from .graph import Weighted, compressed
from .ordering_tree import whole_elimination

Array = np.ndarray

# A sample is a ball of this share of the vertices, within these bounds.
_SHARE, LEAST_BALL, _MOST_BALL = 1 / 16, 5000, 16_000
# A vertex with this many times the mean degree is a hub. Hubs are taken to end as a dense block.
_HUB_OVER_MEAN = 8
# Growth is measured from the inner part of a ball, which is this many times smaller.
_INNER = 6
# Where the balls are centred, as shares of the numbering. Round ones would fall on a grid's edge.
_CENTRES = 0.3137, 0.6763
# In balls of plane and of solid meshes, flops outgrow the vertices by these powers. Beyond a ball,
# dissection takes over and the domain's edges are felt, so whole meshes show these shares of them.
_POWERS, _DAMPINGS = (0.6, 1.3), (0.85, 0.68)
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
    degrees = graph.degrees
    is_joined = apply(np.greater, degrees, 1)
    mean_degree = len(graph.neighbours) / max(int(np.count_nonzero(is_joined)), 1)
    is_hub = apply(np.greater, degrees, int(_HUB_OVER_MEAN * mean_degree))
    is_plain = is_joined & ~is_hub
    plain, hubs = int(np.count_nonzero(is_plain)), int(np.count_nonzero(is_hub))
    size = int(np.clip(plain * _SHARE, LEAST_BALL, _MOST_BALL))
    edges = _edges(graph)
    cycles = max(edges - plain - hubs, 0)

    def from_ball(number: int) -> Array:
        ball, centre = np.empty(min(size, plain), np.uint32), int(_CENTRES[number] * graph.size)
        leaving = fill_ball(graph.starts, graph.neighbours, centre, is_plain.copy(), ball)
        sample = graph.on(np.sort(ball))
        if plain <= size:
            return _counts(sample)
        if leaving > _MOST_LEAVING * (leaving + len(sample.neighbours)) * (1 - size / plain):
            # Balls show no more here: they look like trees, whether or not the graph is one.
            own = max(cycles - degrees[is_hub].sum(), 0)
            return _of_dense(plain * own / (own + _CYCLES_FOR_HALF * plain))
        small, large = _counts(graph.on(np.sort(ball[: size // _INNER]))), _counts(sample)
        excess = np.log(large / small) / np.log(_INNER) - 1
        damping = np.interp(excess[1], _POWERS, _DAMPINGS)
        return large * (plain / size) ** (1 + damping * np.clip(excess, 0, [1, 2]))

    of_plain = np.mean(map_strips(from_ball, len(_CENTRES)), axis=0) if plain else 0
    least = graph.size + edges
    entries, flops = np.maximum(of_plain + _of_dense(min(hubs, cycles)), least)
    return float(entries), float(flops)


def _counts(sample: Weighted) -> Array:
    if smaller := compressed(sample):
        sample = smaller[0]
    elimination = whole_elimination(sample)
    elimination.run(0)
    return np.array([elimination.least_entries, elimination.tree.flops(sample.weights)])


def _of_dense(size: float) -> Array:
    return np.array([float(size) ** 2 / 2, float(size) ** 3 / 3])


def _edges(graph: Weighted) -> float:
    """About how many join two vertices, as some list themselves too."""
    sample = np.linspace(0, graph.size - 1, 64, dtype=int)
    loops = np.mean([v in graph.neighbours[slice(*graph.starts[v : v + 2])] for v in sample])
    return max(len(graph.neighbours) - loops * graph.size, 0) / 2
