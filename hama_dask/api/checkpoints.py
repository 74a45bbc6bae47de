"""What tells one run from another in a checkpoint, and what is kept of a run that has ended."""

from dataclasses import dataclass, field
from typing import Any

from ..bsp.checkpoint.function import checksum, function_facts
from ..bsp.checkpoint.identity import Digest
from ..bsp.checkpoint.keeper import Checkpoint, Contents
from ..operators.vector import Side
from ..solvers.stopping import Reason
from ..stepping.loop import SHARED, VECTOR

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


@dataclass(frozen=True)
class StepCheckpoint(Checkpoint):
    """Of ``hd.run``. A run that has ended is saved as one that was interrupted."""

    step: Any = None
    shared: dict[str, Any] = field(default_factory=dict)
    #: Of each input vector, by its name in the runner.
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    sides: dict[str, Side] = field(default_factory=dict)

    def facts(self, digests: dict[str, Digest]) -> dict[str, str]:
        facts = function_facts(self.step)
        facts["list of names"] = " ".join(sorted([*digests, *(SHARED + n for n in self.shared)]))
        for key, digest in digests.items():
            facts[f"start of {key.removeprefix(VECTOR)}"] = checksum((*digest, self.shapes[key]))
        return facts | {f"start of {name}": checksum(x) for name, x in self.shared.items()}

    def ending(self, results: dict[str, Any]) -> Contents:
        values = {SHARED + name: results[SHARED + name] for name in self.shared}
        vectors = {key: (results[key], side) for key, side in self.sides.items()}
        return Contents(results["history"], values, vectors)
