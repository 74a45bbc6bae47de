"""What iterating costs, in rough nanoseconds on two cores. Factors tell their own cost in those.

Costs come from this model and never from a clock, so that a run repeats exactly.
"""

import math

from ...operators.linop import LinOp
from ...partitioning.census import most_cg_steps
from .analysis import Analysis
from .choices import Choice

#: Factors that cost no more than this are always worth it, since they give every digit.
NEGLIGIBLE = 3e6
#: The least that a byte of factors costs to make.
FACTOR_BYTE = 1.0
#: A rate can mislead, so it never justifies more than this many times what has been spent.
MOST_FORESEEN = 4
#: A solver expects this many more solves for each that it has served.
SOLVES_TO_COME = 3

# A product, with the sweeps that go with it: for each entry, each unknown and each call.
_ENTRY, _UNKNOWN, _CALL = 0.6, 3, 3e4
# GMRES, in a step, for each unknown and each vector that its basis can hold.
_BASIS = 0.3
# All else is counted in such products. A step of each method takes this many, if not one:
_STEP = {"bicgstab": 2, "gmres": 2}
# Applying each preconditioner, and setting it up:
_APPLY = {"amg": 2.5, "ilu": 0.6, "chebyshev": 4}
_SET_UP = {"amg": 40, "ilu": 20, "chebyshev": 12}
# That is for a cycle that visits up to this many times the matrix's entries.
_USUAL_VISITS = 2
#: A whole solve: by a trial that wins; by multigrid, on a matrix that suits it and on another; and
#: by anything else.
EASY, SUITED, UNSUITED, HARD = 60, 70, 400, 1000
#: What a trial may spend on a tangled graph, whatever its rate. CG rests there at each isolated
#: mode, but ends in 30 to 80 steps, where multigrid takes the time of about 190 products.
TANGLED = 100
# A solve with ILU, for each unknown along the edge of a cube.
_ILU_EDGE = 12
# Estimating what factors would cost; and first gathering the matrix, if it is in several parts.
_ESTIMATE, _GATHERING = 15, 20
# That is done only where this many times as much is at stake, or the matrix has few entries.
_AT_STAKE, _FEW_ENTRIES = 10, 50_000
# What a choice may spend without halving the residual: multigrid, and the rest.
_MULTIGRID_PATIENCE, _PATIENCE = 800, 400
# No further choice is started after so many products without a digit gained, or so many
# nanoseconds if that is more.
_FUTILE, _UNNOTICED = 1200, 3e8
# The steps before a rate counts. Without multigrid it takes more, since CG rests while it finds an
# isolated mode, and ILU along a flow rests and then falls steeply.
_MULTIGRID_STEPS, _STEPS = 8, 16
# Jacobi's trial also has one early test. That sees its fastest steps, so their rate counts half.
_FIRST_TEST = 4
# A trial that has divided the residual by this much by then is spared that test.
_GOOD_START = 5
# The steps over which a rate is taken, at most.
_WINDOW = 40
# CG usually takes this share of the steps that Gershgorin's bound allows.
_OF_BOUND = 0.7
# Without multigrid, news must cross the mesh before the residual can fall. So a method may rest for
# this many steps for each unknown along the edge of a square: CG, which is sure to get there, and
# the others.
_CG_CROSSINGS, _CROSSINGS = 5, 0.5


def product(A: LinOp) -> float:
    return _width(A) * (_ENTRY * A.entries + _UNKNOWN * A.shape[0]) + _CALL


def step(A: LinOp, choice: Choice, visited: float = 0) -> float:
    """``visited`` is the entries that multigrid's cycle visits, if it has been made."""
    applying = _APPLY.get(choice.preconditioner or "", 0)
    if visited:
        applying *= max(1, visited / (_USUAL_VISITS * A.entries))
    products = _STEP.get(choice.method, 1) * (1 + applying)
    return products * product(A) + choice.restart * _BASIS * _width(A) * A.shape[0]


def set_up(A: LinOp, choice: Choice) -> float:
    return _SET_UP.get(choice.preconditioner or "", 0) * product(A)


def expected(A: LinOp, choice: Choice, multigrid: float) -> float:
    """Of a solve, before any step has shown the rate. ``multigrid`` is what that takes here."""
    products: float = EASY if choice.trial else HARD
    if choice.preconditioner == "amg":
        products = multigrid
    elif choice.preconditioner == "ilu" and not choice.trial:
        products = _ILU_EDGE * A.shape[0] ** (1 / 3)
    return products * product(A)


def worth_an_estimate(A: LinOp) -> float:
    """The least cost of iterating at which to ask what factors would cost."""
    if A.entries <= _FEW_ENTRIES or not A.sparse:
        return 0
    return _AT_STAKE * (_ESTIMATE + _GATHERING * (len(A.comm.peer_of) > 1)) * product(A)


def steps_left(analysis: Analysis, choice: Choice, trail: list[float], target: float) -> float:
    """For taking the progress in ``trail`` down to ``target`` at its recent rate. Communicates.

    It is 0 until there are steps enough to tell, and between judgements.
    """
    steps = len(trail) - 1
    tested = choice.trial and choice.preconditioner == "jacobi" and steps == _FIRST_TEST
    early = tested and min(trail) >= trail[0] / _GOOD_START
    if not early and steps < (_MULTIGRID_STEPS if choice.preconditioner == "amg" else _STEPS):
        return 0.0
    if steps % (1 + steps // _WINDOW):  # A long run is judged less often, since that takes time.
        return 0.0
    window = min(steps // 2, _WINDOW)
    now, before = (min(trail[end - window : end]) for end in (steps + 1, steps + 1 - window))
    if not now > target:
        return 0.0
    gain = math.log(before / now) / window / (1 + early)
    if choice.trial and gain > 0:  # A rate that has been falling will fall further.
        gain *= min(1, gain * steps / max(gain, math.log(trail[0] / now)) * (1 + early))
    left = math.log(now / target) / gain if gain > 0 else math.inf
    if choice.method == "cg" and choice.preconditioner == "jacobi":
        # A dominant diagonal shows that a slow stretch will pass.
        bound = _OF_BOUND * most_cg_steps(analysis.coupling(), trail[0] / target)
        left = min(left, bound - steps) if bound > steps else left
    return left


def patience(A: LinOp, choice: Choice, visited: float = 0) -> float:
    """The steps that a choice may take without halving the residual."""
    if choice.preconditioner == "amg":
        return _MULTIGRID_PATIENCE * product(A) / step(A, choice, visited)
    crossing = (_CG_CROSSINGS if choice.method == "cg" else _CROSSINGS) * math.sqrt(A.shape[0])
    return max(_PATIENCE * product(A) / step(A, choice), crossing)


class Effort:
    """What one right-hand side has cost so far, over all its choices."""

    def __init__(self, A: LinOp) -> None:
        self.total = 0.0
        self._allowed = max(_UNNOTICED, _FUTILE * product(A))
        #: The progress that counts as a gain, and the total when there last was one.
        self._mark, self._gained = math.inf, 0.0

    def add(self, cost: float, progress: float = math.inf) -> None:
        self.total += cost
        if progress < self._mark:
            self._mark, self._gained = progress / 10, self.total

    @property
    def is_futile(self) -> bool:
        """Whether it has been too long since any choice gained a digit."""
        return self.total - self._gained > self._allowed


def _width(A: LinOp) -> int:
    return 2 if A.dtype.kind == "c" else 1
