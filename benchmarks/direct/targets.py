"""A figure beside the bound that it should keep."""

from statistics import geometric_mean
from typing import NamedTuple


class Target(NamedTuple):
    title: str
    measured: float
    least: float | None = None
    most: float | None = None

    def cells(self):
        if self.most is None:
            bound, met = f"at least {self.least:g}", self.measured >= self.least
        else:
            bound, met = f"at most {self.most:g}", self.measured <= self.most
        return self.title, bound, f"{self.measured:.3g}", "yes" if met else "no"


def of_mean(title, figures, **bound):
    """The target for a geometric mean, in a list that is empty if nothing was measured."""
    if not figures:
        return []
    return [Target(title, geometric_mean(figures) if all(figures) else 0, **bound)]


def of_worst(title, figures, **bound):
    worst = max if "most" in bound else min
    return [Target(title, worst(figures), **bound)] if figures else []
