"""What a run says when it ends."""

import math

from finitesum.errors import DivergenceError, warn_caller
from finitesum.results.record import COLUMNS, Point, Record, Status
from finitesum.results.result import ConvergenceWarning, Result, record_of
from finitesum.solvers.base import Ending, Solver


def by_options(record: Record, k: int, is_stopped: bool) -> Ending | None:
    """Return the ending that `gtol`, `patience` or the callback brings about after step k."""
    gtol = record.options.gtol
    if gtol is not None and record.last.k == k and record.last.norm <= gtol:
        return Ending(Status.CONVERGED, f"The gradient norm reached gtol at step {k}")
    patience = getattr(record.options, "patience", None)
    if patience and record.chosen and record.log.shape[1] > patience:
        epochs = record.log[COLUMNS.index("epoch")]
        if record.chosen.epoch <= epochs[-1 - patience]:
            cause = f"There was no new least validation at the last {patience} logged points"
            return Ending(
                Status.STOPPED, cause, "To go on, pass the result as x0 and raise patience."
            )
    if is_stopped:
        advice = "To go on, pass the result as x0."
        return Ending(Status.STOPPED, f"The callback ended the run at step {k}", advice)
    return None


def ended(record: Record, solver: Solver, ending: Ending, end: Point) -> Record:
    """Return the record of a run that ends at this point."""
    record = record._replace(status=ending.status, nit=solver.k, end=end)
    point, (first_f, first_norm) = record.reported, record.log[:2, 0].tolist()
    if point.k != end.k:  # so x is not where the run has converged
        status = Status.STOPPED if ending.status is Status.CONVERGED else ending.status
        cause = f"{ending.cause}. x is from step {point.k}, which had the least validation"
        ending = ending._replace(status=status, cause=cause)
    if point.f - first_f > 100 * (1 + abs(first_f)):
        ending = Ending(Status.DIVERGED, "The run diverged", solver.cure)
    message = ending.cause
    if ending.status is not Status.CONVERGED and not math.isnan(point.f):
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
            f"point, with f = {record.best.f:.6g}, is x_best. Try a smaller alpha or scaled data."
        )
    return record._replace(status=ending.status, message=message, warning=warning)


def diverged(record: Record, solver: Solver, fault: str) -> Record:
    """Return the record of a run whose solver has just found `fault`."""
    last, cure = record.last.k, solver.cure
    when = f"between steps {last} and {max(solver.k, last + 1)}"
    if not record.log.size:
        when, cure = "at x0", Solver.cure
    message = f"The run diverged {when}: {fault}. {cure}"
    return record._replace(status=Status.DIVERGED, message=message, nit=solver.k)


def announced(out: Result, category: type[ConvergenceWarning] = ConvergenceWarning) -> Result:
    """Return a run's result, but raise if it diverged, and warn if it could be taken for good."""
    if out.status is Status.DIVERGED:
        error = DivergenceError(out.message)
        error.result = out
        raise error
    if text := record_of(out).warning:
        warning = category(text)
        warning.result = out  # a filter may turn it into an error
        warn_caller(warning)
    return out
