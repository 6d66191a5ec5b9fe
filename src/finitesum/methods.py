"""The five methods: an options class and a function each."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from numpy.typing import ArrayLike

from finitesum.arrays import Array
from finitesum.rules.adadelta_rule import AdaDelta
from finitesum.rules.adagrad_rule import AdaGrad
from finitesum.rules.adam_rule import Adam
from finitesum.rules.rmsprop_rule import RMSProp
from finitesum.rules.sgd_rule import SGD
from finitesum.running.objective import BatchGradient, FullObjective, Objective
from finitesum.running.options import MethodOptions, Options, options_for
from finitesum.running.result import DivergenceError, Result, warn_if_misleading
from finitesum.running.run import Run
from finitesum.running.starting import start_from
from finitesum.running.state import Status

Start = ArrayLike | Result
Method = TypeVar("Method", bound=Callable[..., object])

_SHARED_DOCSTRING = """

    Parameters
    ----------
    x0 : array_like or Result
        The starting point, of any shape; it is not changed. Or a run to go on from.
    N : int
        The number of samples in ``f(x) = (1/N) sum f_i(x)``.
    pgfun : callable
        ``pgfun(x, idx)`` returns the mean gradient of the samples in `idx`, which are zero-based.
    fun : callable
        ``fun(x)`` returns ``(f, g)``: the full objective, and its gradient or None.
    opts : {title}Options or Options, optional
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
        If a NaN or infinity appears. Its ``result`` holds the log and ``x_best``.

    See Also
    --------
    {title} : The equations, and the method's own options.
    Options : The options that all methods share.

    Examples
    --------
    >>> from finitesum import {title}Options, LeastSquares, {name}
    >>> p = LeastSquares([[1.0, 0.0], [0.0, 2.0], [1.0, 1.0]], [1.0, 2.0, 2.0])
    >>> x, out = {name}(p.x0, p.N, p.pgfun, p.fun, {title}Options(maxit=500, verbose=0))
    >>> bool(out.fun < out.fvec[0])
    True
    """


def _documented(kind: type[MethodOptions]) -> Callable[[Method], Method]:
    """Complete a method's docstring with the sections that all five share."""

    def complete(method: Method) -> Method:
        sections = _SHARED_DOCSTRING.format(title=kind.title, name=method.__name__)
        method.__doc__ = f"{method.__doc__}{sections}"
        return method

    return complete


def _minimise(
    kind: type[MethodOptions], x0: Start, objective: Objective, opts: Options | None
) -> tuple[Array, Result]:
    if opts is None and isinstance(x0, Result) and isinstance(x0._state.options, kind):
        opts = x0._state.options
    start = start_from(x0, objective, options_for(kind, opts))
    run = Run(start, objective)
    del start  # or its arrays would be held to the end
    out = run.complete()
    if out.status is Status.DIVERGED:
        error = DivergenceError(out.message)
        error.result = out
        raise error
    warn_if_misleading(out)
    return out.x.copy(), out


@dataclass(kw_only=True)
class AdaDeltaOptions(AdaDelta, MethodOptions):
    """The options of `adadelta`: the fields of `AdaDelta` and of `Options`."""


@_documented(AdaDeltaOptions)
def adadelta(
    x0: Start, N: int, pgfun: BatchGradient, fun: FullObjective, opts: Options | None = None
) -> tuple[Array, Result]:
    """Minimise a finite sum with AdaDelta, which needs no step size."""
    return _minimise(AdaDeltaOptions, x0, Objective.checked(N, pgfun, fun), opts)


@dataclass(kw_only=True)
class SGDOptions(SGD, MethodOptions):
    """The options of `sgd`: the fields of `SGD` and of `Options`."""


@_documented(SGDOptions)
def sgd(
    x0: Start, N: int, pgfun: BatchGradient, fun: FullObjective, opts: Options | None = None
) -> tuple[Array, Result]:
    """Minimise a finite sum with stochastic gradient descent, by default with momentum."""
    return _minimise(SGDOptions, x0, Objective.checked(N, pgfun, fun), opts)


@dataclass(kw_only=True)
class AdaGradOptions(AdaGrad, MethodOptions):
    """The options of `adagrad`: the fields of `AdaGrad` and of `Options`."""


@_documented(AdaGradOptions)
def adagrad(
    x0: Start, N: int, pgfun: BatchGradient, fun: FullObjective, opts: Options | None = None
) -> tuple[Array, Result]:
    """Minimise a finite sum with AdaGrad."""
    return _minimise(AdaGradOptions, x0, Objective.checked(N, pgfun, fun), opts)


@dataclass(kw_only=True)
class RMSPropOptions(RMSProp, MethodOptions):
    """The options of `rmsprop`: the fields of `RMSProp` and of `Options`."""


@_documented(RMSPropOptions)
def rmsprop(
    x0: Start, N: int, pgfun: BatchGradient, fun: FullObjective, opts: Options | None = None
) -> tuple[Array, Result]:
    """Minimise a finite sum with RMSProp."""
    return _minimise(RMSPropOptions, x0, Objective.checked(N, pgfun, fun), opts)


@dataclass(kw_only=True)
class AdamOptions(Adam, MethodOptions):
    """The options of `adam`: the fields of `Adam` and of `Options`."""


@_documented(AdamOptions)
def adam(
    x0: Start, N: int, pgfun: BatchGradient, fun: FullObjective, opts: Options | None = None
) -> tuple[Array, Result]:
    """Minimise a finite sum with Adam."""
    return _minimise(AdamOptions, x0, Objective.checked(N, pgfun, fun), opts)
