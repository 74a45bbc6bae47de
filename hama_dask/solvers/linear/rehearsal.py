"""A solve with a random right-hand side, before many real ones.

It settles a trial. Such a right-hand side also stirs every mode of the matrix, so its solution
shows how far residuals are magnified. Later solves then judge their error with less work.
"""

import numpy as np

from ...kernels.vector.vectors import fill_random
from ...operators.journal import Journal
from ..stopping import DEFAULT_RTOL, Reason, Stopping
from .accuracy import Reach
from .chain import Chain
from .plan import Plan
from .system import Systems

#: From this many solves on, it saves more than it costs.
WORTH_REHEARSING = 4
# It is given up after this many steps.
_STEPS = 300
# Another right-hand side may be magnified this many times more.
_MARGIN = 10
# These say that the choice is wrong for any right-hand side.
_TELLING = Reason.SLOW, Reason.NOT_POSITIVE_DEFINITE, Reason.INDEFINITE_PRECONDITIONER


def rehearse(plan: Plan, solves: int) -> None:
    """For the first of so many solves, unless there is nothing to learn. Communicates."""
    equipment = plan.equipment
    while (choice := plan.current) not in plan.rehearsed:
        plan.begin(solves)
        if plan.set_up(equipment.analysis.dtype) != choice:
            continue
        plan.rehearsed.add(choice)
        if (reach := equipment.reach(choice)) is Reach.GLOBAL:
            return
        if reach is Reach.LOCAL and not choice.trial and equipment.bounds_errors():
            return
        chain = _chain(plan)
        reason = chain.stage()
        assert chain.accuracy is not None
        if reason is Reason.CONVERGED:
            chain.accuracy.teach(chain.r, _MARGIN)
        if reason in _TELLING and not plan.is_fixed:
            plan.move_on(choice, reason, False)
        else:
            plan.end()


def _chain(plan: Plan) -> Chain:
    analysis = plan.equipment.analysis
    A, b = analysis.A, analysis.A.range.zeros(analysis.dtype)
    A.comm.each(fill_random, A.range.indices, 0, b)
    A.comm.each(_in_row_units, b, analysis.inverse_scale or 1, analysis.weights or 1)
    systems = Systems(Stopping(DEFAULT_RTOL, 0, _STEPS), Journal(A.comm), A, b, None, "b")
    return Chain(plan, systems.system(0, systems.journal, 0))


def _in_row_units(b: np.ndarray, inverse_scale: np.ndarray, weights: np.ndarray) -> None:
    """A mean above zero stirs the smoothest modes most, and those are magnified most."""
    b += 0.5
    b /= np.sqrt(inverse_scale) * weights
