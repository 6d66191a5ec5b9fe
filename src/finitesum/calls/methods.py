"""The functions that run a method."""

import copy
from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike

from finitesum.calls.posing import fitted_options, flat_start, is_problem, posed
from finitesum.inputs.objective import BatchGradient, FullObjective, Objective
from finitesum.options.shared import MethodOptions, Options, RunOptions, options_for
from finitesum.options.table import (
    AdaDeltaOptions,
    AdaGradOptions,
    AdamOptions,
    NewtonOptions,
    RMSPropOptions,
    SGDOptions,
    TuningFreeOptions,
    chosen_options,
)
from finitesum.problems.problem import Problem
from finitesum.results.result import Result, record_of
from finitesum.running.endings import announced
from finitesum.running.run import Run
from finitesum.running.starting import start_from

Start = ArrayLike | Mapping[Any, Any] | Result


def minimize(
    problem: Any,
    *given: Any,
    opts: RunOptions | None = None,
    x0: Start | None = None,
    **fields: Any,
) -> Result:
    """Find the minimum of a finite sum, by default with a sampled Newton method.

    Call it as ``minimize(problem, opts)``, or as ``minimize(fun, x0, opts)``. `opts` is optional.

    Parameters
    ----------
    problem : Problem, a ready-made problem such as Logistic, or callable
        What to minimise. A plain ``fun(x)`` returns ``(f, gradient)``.
    opts : NewtonOptions, Options, AdaDeltaOptions, SGDOptions, ..., optional
        Its class chooses the method. None, `Options` and `NewtonOptions` mean the Newton method,
        which has nothing to tune. When resuming, None and `Options` mean the run's own method.
    x0 : array_like or Result, optional
        Another start than the problem's, or a run to go on from.
    **fields
        Any field of the options, such as ``l1=0.1`` or ``verbose=0``. It overrides `opts`.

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
    >>> out = fs.minimize(p, verbose=0)
    >>> out.success, out.x.round(6).tolist()
    (True, [2.0, -3993.0])
    >>> fs.minimize(lambda x: ((x - 3) ** 2, 2 * (x - 3)), 0.0, verbose=0).x.round(6)
    np.float64(3.0)
    """
    problem, opts, x0 = _arguments("minimize", problem, given, opts, x0)
    return announced(solve(problem, opts, x0, fields))


def train(
    problem: Any, *given: Any, opts: Options | None = None, x0: Start | None = None, **fields: Any
) -> Result:
    """Train a model on batches, with no step size or schedule to choose.

    It is `minimize` with `TuningFreeOptions`, and takes the same forms of call.

    Parameters
    ----------
    problem : Problem, a ready-made problem, or callable
        What to minimise. It need not be smooth or convex, and a `Problem` needs no `fun`.
    opts : TuningFreeOptions or Options, optional
        None means the defaults, or the saved options when resuming.
    x0 : array_like, structure of arrays or Result, optional
        Another start than the problem's, or a run to go on from.
    **fields
        Any field of the options, such as `epochs`, `batchsize`, `validation` and `patience`.

    Returns
    -------
    Result
        Its ``x`` and its log are those of the method's running average.

    See Also
    --------
    TuningFree : The equations, and the rule for a loop of your own.

    Examples
    --------
    >>> import finitesum as fs
    >>> p = fs.LeastSquares([[1.0], [2.0], [3.0]], [150, 250, 350], intercept=True)
    >>> fs.train(p, rng=0, verbose=0).x.round()
    array([100.,  50.])
    """
    problem, opts, x0 = _arguments("train", problem, given, opts, x0)
    if isinstance(opts, MethodOptions | NewtonOptions) and not isinstance(opts, TuningFreeOptions):
        raise TypeError(
            f"train takes TuningFreeOptions or Options; got {type(opts).__name__}. For that "
            "method, call minimize(problem, opts)."
        )
    return announced(solve(problem, opts, x0, fields, "train"))


class _Function(Problem):
    """A function with no sum in it, as a problem of one sample."""


def _arguments(
    call: str, problem: Any, given: tuple[Any, ...], opts: Any, x0: Any
) -> tuple[Any, Any, Any]:
    """Return the problem, the options and the start, from either form of the call."""
    usage = (
        f"Call {call}(fun, x0) or {call}(problem), with a problem such as Logistic(A, b) or "
        "Problem(x0, N, pgfun, fun)."
    )
    if not is_problem(problem):
        if not callable(problem) or isinstance(problem, type):
            raise TypeError(
                f"{call} takes a problem or a function; got {type(problem).__name__}. {usage}"
            )
        if x0 is None and given:
            x0, given = given[0], given[1:]
        if x0 is None or isinstance(x0, RunOptions):
            raise TypeError(f"{call} needs a start for a function. {usage}")
        problem = _Function(x0, *Objective.of_function(problem)[:3])
    if len(given) > (opts is None):
        raise TypeError(f"{call} got too many arguments. {usage}")
    return problem, given[0] if given else opts, x0


def solve(
    problem: Any, opts: object, x0: Start | None, fields: dict[str, Any], call: str = "minimize"
) -> Result:
    """Return the result of `minimize`, with no warning and no DivergenceError."""
    default = record_of(x0).options if isinstance(x0, Result) else NewtonOptions()
    if call == "train" and not isinstance(default, TuningFreeOptions):
        default = TuningFreeOptions()
    options = chosen_options(call, opts, fields, default)
    if (
        isinstance(problem, _Function)
        and isinstance(options, MethodOptions)
        and "batchsize" not in options.named()
    ):
        vars(options)["batchsize"] = 1  # so that an epoch is a step
    # Saved values have met the intercept already.
    options = fitted_options(problem, options, fields if opts is None else options.named())
    return _run(*posed(problem, x0), options)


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
    if opts is None and isinstance(x0, Result) and isinstance(saved := record_of(x0).options, kind):
        opts = saved
    out = announced(_run(*flat_start(x0, objective), options_for(kind, opts)))
    return copy.deepcopy(out.x), out


def _run(x0: Start, objective: Objective, options: RunOptions) -> Result:
    return Run(start_from(x0, objective, options), objective).complete()
