"""Pictures, drawn with matplotlib. Workers count entries by pixel, so any size will do."""

from typing import Any

import numpy as np
from dask.task_spec import List, Task

from .api.partition import PartitionedMatrix
from .api.result import Result, Stage
from .blocks.graphs import Stages, constant, deferred
from .blocks.grid import Blocks
from .blocks.running import run
from .blocks.tiling import task_groups, tiles
from .bsp.ownership import part_picture, words_between
from .errors import UnsupportedTypeError, import_extra
from .kernels.sparse.raster import Raster
from .matrix import asmatrix


def spy(A: Any, ax: Any = None) -> Any:
    """Show where a matrix's entries are: darker where a pixel holds more. Returns the Axes."""
    blocks, ax = asmatrix(A).blocks, ax or _figure(1)[1]
    counts = _counts(blocks) if blocks.flipped is None else _counts(blocks.flipped).T
    # The lower end is below 1, so that a lone entry is not white.
    scale = _matplotlib("colors").LogNorm(0.2, max(1, counts.max()))
    image = _show(ax, np.ma.masked_equal(counts, 0), blocks.shape, cmap="Blues", norm=scale)
    if counts.max() > 1:
        # Powers of ten alone would leave a short scale with too few ticks.
        ticks = _matplotlib("ticker").LogLocator(subs=(1, 2, 5) if counts.max() < 200 else (1,))
        bar = ax.figure.colorbar(
            image, ax=ax, label="entries in a pixel", ticks=ticks, format="{x:,.0f}", panchor=False
        )
        bar.ax.set_ylim(1, None)
        bar.minorticks_off()
    ax.set_title(f"{blocks.shape[0]:,} × {blocks.shape[1]:,}, {counts.sum():,} entries")
    return ax


def _counts(blocks: Blocks) -> np.ndarray:
    raster, stages, every = constant(Raster(blocks.shape)), Stages(), tiles(blocks)
    regions = [blocks.region(*tile) for tile in every]
    steps = [
        List(deferred(region), rows.start, columns.start)
        for region, (rows, columns) in zip(regions, every, strict=True)
    ]
    nodes = [
        Task(None, Raster.count_blocks, raster, List(*(steps[number] for number in batch)))
        for batch in task_groups(blocks, regions) or [[]]
    ]
    root = stages.reduce(("count-pixels", "add-pixels"), nodes, sum)
    return run("add-pixels", [root], [blocks], stages)[0]


def partition(op: PartitionedMatrix) -> Any:
    """Show which part holds most of each pixel, and the words between parts. Returns the Figure."""
    if not isinstance(op, PartitionedMatrix):
        raise UnsupportedTypeError("plot.partition takes what hd.partition returns")
    figure, (left, right) = _figure(2)
    owners, words = part_picture(op.operator), words_between(op.operator)
    colours = _matplotlib("pyplot").get_cmap("tab10" if op.parts <= 10 else "tab20")
    shades = np.ma.masked_where(owners < 0, owners % colours.N)
    image = _show(left, shades, op.shape, cmap=colours, vmin=-0.5, vmax=colours.N - 0.5)
    label = "part" if op.parts <= colours.N else f"part, modulo {colours.N}"
    key = figure.colorbar(image, ax=left, label=label, ticks=range(colours.N), panchor=False)
    key.ax.set_ylim(-0.5, min(op.parts, colours.N) - 0.5)
    left.set_title(f"{op.parts:,} parts ({op.scheme}), imbalance {op.cost.imbalance:.1%}")
    shape = op.parts, op.parts
    image = _show(right, np.ma.masked_equal(words, 0), shape, cmap="viridis_r", vmin=0)
    figure.colorbar(image, ax=right, label="words", panchor=False)
    right.set(title=f"{op.cost.volume:,} words a product", xlabel="to part", ylabel="from part")
    return figure


def convergence(r: Result, ax: Any = None, label: str | None = None) -> Any:
    """Show a result's residual at each iteration, with a line for each stage, and its tolerance.

    ``label`` goes before the stages' names in the legend. Returns the Axes, to draw more on.
    """
    if not isinstance(r, Result):
        raise UnsupportedTypeError("plot.convergence takes what hd.solve, iterate or lstsq returns")
    ax, stages, first, last = ax or _figure(1)[1], r.stages, 0, 0
    if sum(stage.iterations for stage in stages) != r.iterations:  # Of several right-hand sides.
        stages = (Stage(r.method, r.preconditioner, r.iterations, r.reason),)
    for method, preconditioner, iterations, reason in stages:
        last += iterations
        name = f"{label}, " * bool(label) + " with ".join(filter(None, (method, preconditioner)))
        steps = np.arange(first, last + 1)
        [line] = ax.plot(steps, r.history[steps], marker=".", markevery=slice(-1, None))
        line.set_label(f"{name}: {reason}".replace("$", r"\$"))
        first = last + 1
    if (r.history > 0).any():
        ax.set_yscale("log")
    if r.tolerance:
        ax.hlines(r.tolerance, 0, last, line.get_color(), "dotted")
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
        # A long, thin matrix is stretched, or it would be a mere line.
        aspect="equal" if max(height, width) <= 3 * min(height, width) else "auto",
        interpolation="nearest",
        **style,
    )
