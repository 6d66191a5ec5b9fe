"""Which solver the options ask for."""

from finitesum.objective import Objective
from finitesum.options.shared import MethodOptions
from finitesum.options.table import NewtonOptions
from finitesum.record import RunState
from finitesum.solvers.base import Solver
from finitesum.solvers.minibatch import Minibatch
from finitesum.solvers.newton.solver import Newton
from finitesum.solvers.svrg import SVRG


def solver_for(start: RunState, objective: Objective) -> Solver:
    """Return a solver that goes on from `start`."""
    options = start.options
    if isinstance(options, NewtonOptions):
        return Newton(start, options, objective)
    assert isinstance(options, MethodOptions)
    return (SVRG if options.variance_reduction else Minibatch)(start, options, objective)
