"""A progress bar for an iterative method, shown on a terminal only."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

_STEPS = 1000


@contextmanager
def residual_bar(label: str, rtol: float) -> Iterator[Callable[[int, float], None] | None]:
    """Gives a solver's callback. The bar fills as the residual gains the digits of ``rtol``."""
    if not sys.stderr.isatty():
        yield None
        return
    digits, first = -math.log10(min(max(rtol, 1e-16), 0.1)), math.nan
    with click.progressbar(
        length=_STEPS,
        label=label,
        item_show_func=_as_is,
        show_eta=False,
        file=sys.stderr,
    ) as bar:

        def show(iteration: int, residual: float) -> None:
            nonlocal first
            first = residual if math.isnan(first) else first
            gained = math.log10(first / residual) if 0 < residual < first < math.inf else 0.0
            step = min(int(_STEPS * gained / digits), _STEPS - 1) - bar.pos
            if step > 0 or iteration % 10 == 1:
                bar.current_item = f"iteration {iteration:,}, residual {residual:.1e}"
                bar.make_step(max(step, 0))
                bar.render_progress()

        yield show
        bar.update(_STEPS - bar.pos)


def _as_is(text: str | None) -> str | None:
    return text
