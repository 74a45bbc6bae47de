"""Telling the caller of each iteration once, though attempts repeat some."""

from collections.abc import Callable, Sequence
from typing import Any

from ..errors import UnsupportedTypeError


class Reporter:
    def __init__(self, callback: Callable[[int, float], Any] | None, shown: bool) -> None:
        """With ``shown``, iterations are followed even without a callback, for ``describe``."""
        if callback is not None and not callable(callback):
            raise UnsupportedTypeError(f"callback must be callable, not {callback!r:.60}")
        self.callback, self.listening = callback, shown or callback is not None
        self.next, self._latest = 1, ""

    def skip(self, known: int) -> None:
        """``known`` residuals, counting that of the start, are from earlier calls."""
        self.next = max(1, known)

    @property
    def wanted(self) -> int | None:
        """The next iteration to hear of, if anyone listens."""
        return self.next if self.listening else None

    def describe(self) -> str | None:
        return self._latest or None

    def __call__(self, first: int, residuals: Sequence[float]) -> None:
        """Pass on the residuals of iterations from ``first`` that are not yet reported."""
        fresh = residuals[self.next - first :] if self.listening and first <= self.next else ()
        if self.callback is not None:
            for iteration, residual in enumerate(fresh, self.next):
                self.callback(iteration, float(residual))
        if len(fresh):
            self.next += len(fresh)
            self._latest = f"step {self.next - 1:,}, residual {fresh[-1]:.1e}"
