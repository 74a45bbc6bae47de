"""The record of a run's steps, and the state from which it can go on."""

from typing import Any

from .comm import Comm


class Journal:
    """This one saves nothing, which suits a solve inside another."""

    def __init__(self, comm: Comm) -> None:
        self.comm = comm
        #: What was given to ``step`` so far, in this attempt and those that it continues.
        self.history: list[float] = []
        #: The state of the checkpoint that this attempt continues; empty on a fresh start.
        self.resumed: dict[str, Any] = {}

    def step(self, residual: float, **state: Any) -> None:
        """End an iteration: report progress, stop if told to, and now and then save ``state``.

        ``state`` holds Vectors and small values; it comes back as ``resumed``. Communicates.
        """
        self.history.append(residual)
        self.pause(**state)

    def pause(self, **state: Any) -> None:
        """As ``step``, but with no iteration to report."""
        self.comm.endpoint.check()
