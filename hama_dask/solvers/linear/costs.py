"""What iterating costs, in rough nanoseconds on two cores. Factors tell their own cost in those.

Costs come from this model and never from a clock, so that a run repeats exactly.
"""

import math

from ...partitioning.census import most_cg_steps
from .choices import Choice
from .equipment import Equipment

#: Factors that cost no more than this are always worth it, since they give every digit.
NEGLIGIBLE = 3e6
#: A rate can mislead, so it never justifies more than this many times what has been spent.
MOST_FORESEEN = 6
#: A solver expects this many more solves for each that it has served.
SOLVES_TO_COME = 3

# A product, with the sweeps that go with it: for each entry, each unknown and each call.
_ENTRY, _UNKNOWN, _CALL = 0.6, 3, 3e4
# All else is counted in such products. A step of each method takes this many, if not one:
_STEP = {"bicgstab": 2, "gmres": 2}
# Applying each preconditioner, and setting it up:
_APPLY = {"amg": 3, "ilu": 2, "chebyshev": 4}
_SET_UP = {"amg": 40, "ilu": 20, "chebyshev": 12}
# A solve: if a trial wins; by multigrid, on diffusion and on other systems; by anything else.
_EASY, _DIFFUSION, _OTHER_MULTIGRID, _HARD = 30, 70, 400, 1000
# What a choice may spend without halving the residual: multigrid, and the rest.
_MULTIGRID_PATIENCE, _PATIENCE = 1000, 400
# The steps before a rate counts. With ILU along a flow, the residual rests and then falls steeply.
_TRIAL_STEPS, _ILU_TRIAL_STEPS, _STEPS = 4, 20, 8
# The steps over which a rate is taken, at most.
_WINDOW = 40


class Costs:
    def __init__(self, equipment: Equipment) -> None:
        self._equipment, A = equipment, equipment.analysis.A
        width = 2 if A.dtype.kind == "c" else 1
        self.product = width * (_ENTRY * A.entries + _UNKNOWN * A.shape[0]) + _CALL

    def step(self, choice: Choice) -> float:
        return _products(choice) * self.product

    def set_up(self, choice: Choice) -> float:
        return _SET_UP.get(choice.preconditioner or "", 0) * self.product

    def expected(self, choice: Choice) -> float:
        """Of one solve, before any step has shown the rate. Communicates."""
        if choice.trial:
            return _EASY * self.product
        if choice.preconditioner != "amg":
            return self.hard
        suited = self._equipment.suits_multigrid()
        return (_DIFFUSION if suited else _OTHER_MULTIGRID) * self.product

    @property
    def hard(self) -> float:
        """Of a solve with no good preconditioner."""
        return _HARD * self.product

    def remaining(self, choice: Choice, trail: list[float], target: float) -> float:
        """Of taking the progress in ``trail`` down to ``target`` at its recent rate. Communicates.

        It is 0 until there are steps enough to tell.
        """
        steps, least = len(trail) - 1, _STEPS
        if choice.trial:
            least = _ILU_TRIAL_STEPS if choice.preconditioner == "ilu" else _TRIAL_STEPS
        if steps < least:
            return 0.0
        window = min(steps // 2, _WINDOW)
        now, before = (min(trail[end - window : end]) for end in (steps + 1, steps + 1 - window))
        if not now > target:
            return 0.0
        gain = math.log(before / now) / window
        left = math.log(now / target) / gain if gain > 0 else math.inf
        if choice.method == "cg" and choice.preconditioner == "jacobi":
            # A dominant diagonal shows that a slow stretch will pass. CG usually beats its bound.
            bound = 0.7 * most_cg_steps(self._equipment.analysis.coupling(), trail[0] / target)
            left = min(left, bound - steps) if bound > steps else left
        return left * self.step(choice)


def patience(choice: Choice, n: int) -> float:
    """The steps that a choice may take without halving the residual."""
    if choice.preconditioner == "amg":
        return _MULTIGRID_PATIENCE / _products(choice)
    # Without multigrid, news must cross the mesh before the residual can fall. CG then gets there.
    crossing = (5 if choice.method == "cg" else 1) * math.sqrt(n)
    return max(_PATIENCE / _products(choice), crossing, choice.restart)


def _products(choice: Choice) -> float:
    return _STEP.get(choice.method, 1) * (1 + _APPLY.get(choice.preconditioner or "", 0))
