"""The functions that run a method."""

import copy
import math
from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike

from finitesum.objective import BatchGradient, FullObjective, Objective
from finitesum.options.shared import MethodOptions, Options, RunOptions, options_for
from finitesum.options.table import (
    AdaDeltaOptions,
    AdaGradOptions,
    AdamOptions,
    RMSPropOptions,
    SGDOptions,
    options_for_minimize,
)
from finitesum.problems.linear_model import LinearModel
from finitesum.problems.problem import Problem
from finitesum.result import Result, record_of
from finitesum.running.endings import announced
from finitesum.running.run import Run
from finitesum.running.starting import flat_start, start_from

Start = ArrayLike | Mapping[Any, Any] | Result


def minimize(problem: Any, opts: RunOptions | None = None, *, x0: Start | None = None) -> Result:
    """Find the minimum of a finite sum, by default with a sampled Newton method.

    Parameters
    ----------
    problem : Problem, Logistic, LeastSquares, Softmax, Poisson or Huber
        What to minimise.
    opts : NewtonOptions, Options, AdaDeltaOptions, SGDOptions, ..., optional
        Its class chooses the method. None, `Options` and `NewtonOptions` mean the Newton method,
        which has nothing to tune. When resuming, None and `Options` mean the run's own method.
    x0 : array_like or Result, optional
        Another start than the problem's, or a run to go on from.

    Returns
    -------
    Result
        Its ``x`` is the point found, and its ``success`` says whether that is the minimum.

    Warns
    -----
    ConvergenceWarning
        If the Newton method ends without converging. The message gives the likely cause.

    Examples
    --------
    >>> import finitesum as fs
    >>> p = fs.LeastSquares([[2000], [2010], [2020]], [7, 27, 47], intercept=True)
    >>> out = fs.minimize(p, fs.Options(verbose=0))
    >>> out.success, out.x.round(6).tolist()
    (True, [2.0, -3993.0])
    """
    return announced(solve(problem, opts, x0))


def solve(problem: Any, opts: RunOptions | None, x0: Start | None = None) -> Result:
    """Return the result of `minimize`, with no warning and no DivergenceError."""
    if not all(hasattr(problem, name) for name in ("x0", "N", "pgfun", "fun")):
        raise TypeError(
            "minimize takes a problem, such as Logistic(A, b) or Problem(x0, N, pgfun, fun); "
            f"got {type(problem).__name__}"
        )
    is_checked = isinstance(problem, LinearModel | Problem)
    objective = (Objective if is_checked else Objective.checked)(
        problem.N, problem.pgfun, problem.fun
    )
    objective = objective._replace(hessian=getattr(problem, "hessian", None))
    options = options_for_minimize(opts, _saved_options(x0) if isinstance(x0, Result) else None)
    if isinstance(problem, LinearModel):
        if problem.is_plain():
            objective = objective._replace(model=problem)
        x0 = x0 if x0 is None or isinstance(x0, Result | Mapping) else problem.as_start(x0)
        if opts is not None:
            if "l1" in options.named():
                options.l1 = problem.spread(options.l1, 0.0)
            if isinstance(options.bounds, tuple):
                options.bounds = tuple(map(problem.spread, options.bounds, (-math.inf, math.inf)))
            options = options.checked()
    return _run(problem.x0 if x0 is None else x0, objective, options)


def adadelta(
    x0: Start, N: int, pgfun: BatchGradient, fun: FullObjective, opts: Options | None = None
) -> tuple[Any, Result]:
    """Minimise a finite sum with AdaDelta, which needs no step size.

    Parameters
    ----------
    x0 : array_like, dict of arrays or Result
        The starting point, of any shape; it is not changed. Or a run to go on from.
    N : int
        The number of samples in ``f(x) = (1/N) sum f_i(x)``.
    pgfun : callable
        ``pgfun(x, idx)`` returns the mean gradient of the samples in `idx`, which are zero-based.
    fun : callable
        ``fun(x)`` returns ``(f, g)``: the full objective, and its gradient or None.
    opts : AdaDeltaOptions or Options, optional
        None means the defaults, or the saved options when resuming.

    Returns
    -------
    x : ndarray
        The last point, in the shape of x0. With variance reduction, the best one.
    out : Result
        The log (``fvec``, ``nrmG``, ``epoch``), the values at x, and how the run ended.

    Raises
    ------
    DivergenceError
        If a NaN or infinity appears, or f ends far above its first value. Its
        ``result`` holds the log and ``x_best``.

    See Also
    --------
    AdaDelta : The equations, and the method's own options.
    Options : The options that all methods share.

    Examples
    --------
    >>> import finitesum as fs
    >>> p = fs.LeastSquares([[1.0], [2.0]], [1.0, 2.0])
    >>> x, out = fs.adadelta(p.x0, p.N, p.pgfun, p.fun, fs.AdaDeltaOptions(verbose=0, rng=0))
    >>> x.round(1)
    array([1.])
    """
    return _run_rule(AdaDeltaOptions, x0, Objective.checked(N, pgfun, fun), opts)


def sgd(
    x0: Start, N: int, pgfun: BatchGradient, fun: FullObjective, opts: Options | None = None
) -> tuple[Any, Result]:
    """Minimise a finite sum with the `SGD` rule. The call is that of `adadelta`.

    Examples
    --------
    >>> import finitesum as fs
    >>> p = fs.LeastSquares([[1.0], [2.0]], [1.0, 2.0])
    >>> x, out = fs.sgd(p.x0, p.N, p.pgfun, p.fun, fs.SGDOptions(verbose=0, rng=0))
    >>> x.round(1)
    array([1.])
    """
    return _run_rule(SGDOptions, x0, Objective.checked(N, pgfun, fun), opts)


def adagrad(
    x0: Start, N: int, pgfun: BatchGradient, fun: FullObjective, opts: Options | None = None
) -> tuple[Any, Result]:
    """Minimise a finite sum with the `AdaGrad` rule. The call is that of `adadelta`.

    Examples
    --------
    >>> import finitesum as fs
    >>> p = fs.LeastSquares([[1.0], [2.0]], [1.0, 2.0])
    >>> x, out = fs.adagrad(p.x0, p.N, p.pgfun, p.fun, fs.AdaGradOptions(alpha=1, verbose=0, rng=0))
    >>> x.round(1)
    array([1.])
    """
    return _run_rule(AdaGradOptions, x0, Objective.checked(N, pgfun, fun), opts)


def rmsprop(
    x0: Start, N: int, pgfun: BatchGradient, fun: FullObjective, opts: Options | None = None
) -> tuple[Any, Result]:
    """Minimise a finite sum with the `RMSProp` rule. The call is that of `adadelta`.

    Examples
    --------
    >>> import finitesum as fs
    >>> p = fs.LeastSquares([[1.0], [2.0]], [1.0, 2.0])
    >>> x, out = fs.rmsprop(p.x0, p.N, p.pgfun, p.fun, fs.RMSPropOptions(verbose=0, rng=0))
    >>> x.round(1)
    array([1.])
    """
    return _run_rule(RMSPropOptions, x0, Objective.checked(N, pgfun, fun), opts)


def adam(
    x0: Start, N: int, pgfun: BatchGradient, fun: FullObjective, opts: Options | None = None
) -> tuple[Any, Result]:
    """Minimise a finite sum with the `Adam` rule. The call is that of `adadelta`.

    Examples
    --------
    >>> import finitesum as fs
    >>> p = fs.LeastSquares([[1.0], [2.0]], [1.0, 2.0])
    >>> x, out = fs.adam(p.x0, p.N, p.pgfun, p.fun, fs.AdamOptions(verbose=0, rng=0))
    >>> x.round(1)
    array([1.])
    """
    return _run_rule(AdamOptions, x0, Objective.checked(N, pgfun, fun), opts)


def _run_rule(
    kind: type[MethodOptions], x0: Start, objective: Objective, opts: object
) -> tuple[Any, Result]:
    if opts is None and isinstance(x0, Result) and isinstance(saved := _saved_options(x0), kind):
        opts = saved
    out = announced(_run(x0, objective, options_for(kind, opts)))
    return copy.deepcopy(out.x), out


def _saved_options(out: Result) -> RunOptions:
    return record_of(out)[0].options


def _run(x0: Start, objective: Objective, options: RunOptions) -> Result:
    x0, objective = flat_start(x0, objective)
    return Run(start_from(x0, objective, options), objective).complete()
