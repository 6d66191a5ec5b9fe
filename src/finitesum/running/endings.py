"""What a run says when it ends."""

from finitesum.failures import warn_caller
from finitesum.record import Outcome, Point, RunState, Status, better
from finitesum.result import ConvergenceWarning, DivergenceError, Result, record_of
from finitesum.solvers.base import Ending, Solver


def by_options(state: RunState, k: int, is_stopped: bool) -> Ending | None:
    """Return the ending that `gtol` or the callback brings about after step k."""
    gtol = state.options.gtol
    if gtol is not None and state.last.k == k and state.last.norm <= gtol:
        return Ending(Status.CONVERGED, f"The gradient norm reached gtol at step {k}")
    if is_stopped:
        advice = "To go on, pass the result as x0."
        return Ending(Status.STOPPED, f"The callback ended the run at step {k}", advice)
    return None


def outcome(state: RunState, solver: Solver, ending: Ending, point: Point) -> Outcome:
    """Return the outcome of a run that returns `point`."""
    first_f, first_norm = state.log[:2, 0].tolist()
    if point.f - first_f > 100 * (1 + abs(first_f)):
        ending = Ending(Status.DIVERGED, "The run diverged", solver.cure)
    message, best = ending.cause, better(state.best, point)
    if ending.status is not Status.CONVERGED:
        message += f". f went from {first_f:.6g} to {point.f:.6g}"
        if first_norm > 0:
            ratio = point.norm / first_norm
            share = f"{ratio:.0%} of" if 0.01 <= ratio <= 1 else f"{ratio:.2g} times"
            message += f", and the gradient norm is {share} its first value"
    message = f"{message}. {ending.advice}".rstrip()
    warning = message if ending.warns else ""
    if point.f > first_f and not warning and ending.status is not Status.CONVERGED:
        warning = (
            f"f ended at {point.f:.6g}, above its first value of {first_f:.6g}. The best "
            f"point, with f = {best.f:.6g}, is x_best. Try a smaller alpha or scaled data."
        )
    return Outcome(ending.status, message, solver.k, point, best, warning)


def diverged(state: RunState, solver: Solver, fault: str) -> Outcome:
    """Return the outcome of a run whose solver has just found `fault`."""
    when, cure = f"between steps {state.last.k} and {solver.k}", solver.cure
    if not state.log.size:
        when, cure = "at x0", Solver.cure
    message = f"The run diverged {when}: {fault}. {cure}"
    return Outcome(Status.DIVERGED, message, solver.k, state.last, state.best)


def announced(out: Result, category: type[ConvergenceWarning] = ConvergenceWarning) -> Result:
    """Return a run's result, but raise if it diverged, and warn if it could be taken for good."""
    if out.status is Status.DIVERGED:
        error = DivergenceError(out.message)
        error.result = out
        raise error
    if text := record_of(out)[1].warning:
        warning = category(text)
        warning.result = out  # a filter may turn it into an error
        warn_caller(warning)
    return out
