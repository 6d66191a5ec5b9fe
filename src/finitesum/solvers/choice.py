"""Which solver the options ask for."""

from finitesum.boundary import flat_options
from finitesum.objective import Objective
from finitesum.options.shared import MethodOptions
from finitesum.options.table import NewtonOptions
from finitesum.record import RunState
from finitesum.solvers.base import Solver
from finitesum.solvers.minibatch import Minibatch
from finitesum.solvers.newton import Newton
from finitesum.solvers.svrg import SVRG, GuardedSVRG


def solver_for(start: RunState, objective: Objective) -> Solver:
    """Return a solver that goes on from `start`."""
    options = flat_options(start.options, start.setup.layout)
    if isinstance(options, NewtonOptions):
        return Newton(start, options, objective)
    assert isinstance(options, MethodOptions)
    kind = {False: Minibatch, "plain": SVRG, True: GuardedSVRG}[options.variance_reduction]
    return kind(start, options, objective)
