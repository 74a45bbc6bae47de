"""What the checkpoint of a linear system holds, beside the state of its method."""

from typing import Any

from ..bsp.checkpoint.identity import Digest
from ..bsp.checkpoint.keeper import Checkpoint, Contents
from ..solvers.stopping import Reason

_WORTH_RESUMING = Reason.CONVERGED, Reason.LIMIT, Reason.STAGNATION


class SystemCheckpoint(Checkpoint):
    """A run that has ended saves its answer, which the next takes as its ``x0``."""

    portable = "x", "x0"
    inputs = ("x0",)

    def facts(self, digests: dict[str, Digest]) -> dict[str, str]:
        return {"right-hand side": digests["b"].checksum, "precision": digests["b"].dtype}

    def ending(self, results: dict[str, Any]) -> Contents | None:
        if results["reason"] not in _WORTH_RESUMING:
            return None
        return Contents(
            results["history"], results["verdicts"].named(), {"x0": (results["x"], "v")}
        )
