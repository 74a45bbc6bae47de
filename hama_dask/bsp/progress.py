"""Telling the caller of each iteration once, though attempts repeat some."""

from collections.abc import Callable, Sequence
from typing import Any


class Reporter:
    def __init__(self, callback: Callable[[int, float], Any] | None, known: int) -> None:
        """``known`` residuals, counting that of the start, are from earlier calls."""
        self.callback, self.next = callback, max(1, known)

    @property
    def wanted(self) -> int | None:
        """The next iteration to hear of, if anyone listens."""
        return None if self.callback is None else self.next

    def __call__(self, first: int, residuals: Sequence[float]) -> None:
        """Pass on the residuals of iterations from ``first`` that are not yet reported."""
        end = first + len(residuals)  # Peers may add more meanwhile.
        while self.callback is not None and first <= self.next < min(end, first + len(residuals)):
            self.callback(self.next, float(residuals[self.next - first]))
            self.next += 1
