"""Pictures, drawn with matplotlib. Workers count entries by pixel, so any size will do."""

from typing import Any

import numpy as np
from dask.task_spec import Task

from .api.partition import PartitionedMatrix
from .blocks.graphs import constant
from .bsp.flow import Flow
from .bsp.ownership import part_picture, words_between
from .errors import UnsupportedTypeError, import_extra
from .kernels.raster import Raster
from .matrix import asmatrix


def spy(A: Any, ax: Any = None) -> Any:
    """Show where a matrix's entries are: darker where a pixel holds more. Returns the Axes."""
    blocks = asmatrix(A).blocks
    ax, raster, flow = ax or _figure(1)[1], Raster(blocks.shape), Flow(blocks.graph)
    tops, lefts = blocks.edges
    nodes = (
        Task(None, Raster.count_block, constant(raster), blocks.ref(i, j), tops[i], lefts[j])
        for i, j in blocks.positions()
    )
    [counts] = flow.run(fetch=[flow.fold("pixels", sum, nodes)])
    # The lower end is below 1, so that a lone entry is not white.
    scale = _matplotlib("colors").LogNorm(0.2, max(1, counts.max()))
    image = _show(ax, np.ma.masked_equal(counts, 0), blocks.shape, cmap="Blues", norm=scale)
    if counts.max() > 1:
        ax.figure.colorbar(image, ax=ax, label="entries in a pixel").ax.set_ylim(1, None)
    ax.set_title(f"{blocks.shape[0]:,} × {blocks.shape[1]:,}, {counts.sum():,} entries")
    return ax


def partition(op: PartitionedMatrix) -> Any:
    """Show which part holds most of each pixel, and the words between parts. Returns the Figure."""
    if not isinstance(op, PartitionedMatrix):
        raise UnsupportedTypeError("plot.partition takes what hd.partition returns")
    figure, (left, right) = _figure(2)
    owners, words = part_picture(op.operator), words_between(op.operator)
    colours = _matplotlib("pyplot").get_cmap("tab10" if op.parts <= 10 else "tab20")
    shades = np.ma.masked_where(owners < 0, owners % colours.N)
    _show(left, shades, op.shape, cmap=colours, vmin=-0.5, vmax=colours.N - 0.5)
    left.set_title(f"{op.parts:,} parts ({op.scheme}), imbalance {op.cost.imbalance:.1%}")
    shape = op.parts, op.parts
    image = _show(right, np.ma.masked_equal(words, 0), shape, cmap="viridis_r", vmin=0)
    figure.colorbar(image, ax=right, label="words")
    right.set(title=f"{op.cost.volume:,} words a product", xlabel="to part", ylabel="from part")
    return figure


def convergence(result: Any, ax: Any = None) -> Any:
    """Show a result's residual at each iteration. Returns the Axes, to draw more results on."""
    if not hasattr(result, "history"):
        raise UnsupportedTypeError("plot.convergence takes what hd.solve, iterate or lstsq returns")
    ax = ax or _figure(1)[1]
    label = " with ".join(filter(None, (result.method, result.preconditioner)))
    ax.plot(result.history, label=f"{label}: {result.reason}")
    if (np.asarray(result.history) > 0).any():
        ax.set_yscale("log")
    ax.set(xlabel="iteration", ylabel="residual")
    ax.grid(visible=True, alpha=0.3)
    ax.legend()
    return ax


def _matplotlib(module: str) -> Any:
    return import_extra(f"matplotlib.{module}", "plot")


def _figure(panels: int) -> Any:
    return _matplotlib("pyplot").subplots(
        1, panels, figsize=(5 * panels, 4.4), layout="constrained"
    )


def _show(ax: Any, pixels: np.ndarray, shape: tuple[int, int], **style: Any) -> Any:
    height, width = (max(size, 1) for size in shape)
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_locator(_matplotlib("ticker").MaxNLocator(5, integer=True))
    return ax.imshow(
        pixels,
        extent=(-0.5, width - 0.5, height - 0.5, -0.5),
        aspect="equal" if max(height, width) <= 3 * min(height, width) else "auto",
        interpolation="nearest",
        **style,
    )
