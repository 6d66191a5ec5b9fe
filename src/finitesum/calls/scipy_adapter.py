"""The methods in the form that `scipy.optimize.minimize` takes."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy

from finitesum.inputs.arrays import Array
from finitesum.inputs.checks import one_of, signature
from finitesum.inputs.objective import Objective
from finitesum.options.table import METHODS
from finitesum.results.record import Status
from finitesum.results.result import Result
from finitesum.running.endings import announced
from finitesum.running.run import Run
from finitesum.running.starting import start_from
from finitesum.settings import traits_of

_DEFAULT_TOL = 1e-5  # as in SciPy's BFGS
_CODES = {
    Status.CONVERGED: 0,
    Status.MAXIT: 1,
    Status.STALLED: 2,
    Status.DIVERGED: 3,
    Status.STOPPED: 99,
}


def scipy_method(name: str) -> Callable[..., Any]:
    """Return a method to pass as ``method=`` to `scipy.optimize.minimize`.

    It runs on the full gradient `jac`, or on batches if ``options`` holds ``N`` and
    ``pgfun(x, idx, *args)``. ``options`` also takes ``maxiter``, ``disp`` and the fields of the
    method's options. ``tol`` bounds the gradient norm and is 1e-5 by default, except that "newton"
    has its own ``ftol``. ``success`` is true only if a tolerance was met.

    Parameters
    ----------
    name : {"adadelta", "sgd", "adagrad", "rmsprop", "adam", "tuningfree", "newton"}
        The method.

    Returns
    -------
    callable
        A custom minimiser, which returns an `OptimizeResult`.

    Examples
    --------
    >>> from scipy.optimize import minimize
    >>> from finitesum import scipy_method
    >>> found = minimize(lambda x: x @ x, [1.0], jac=lambda x: 2 * x, method=scipy_method("sgd"))
    >>> found.success
    True
    """
    name = name.lower() if isinstance(name, str) else name
    return functools.partial(_minimize, one_of(*sorted(METHODS))("name", name))


class _FullProblem:
    """SciPy's `fun` and `jac` as one sample. A step reuses the gradient that the log paid for."""

    def __init__(self, fun: Callable[..., Any], jac: Callable[..., Any], args: Any) -> None:
        self._fun, self._jac, self._args = fun, jac, args
        self._at: bytes | None = None
        self._gradient: Any = None
        self.nfev = self.njev = 0

    def gradient(self, x: Array, idx: object = None) -> Any:
        if (at := x.tobytes()) != self._at:
            self._gradient = np.atleast_1d(np.array(self._jac(x, *self._args)))
            self._at = at
            self.njev += 1
        return self._gradient

    def value(self, x: Array) -> tuple[Any, Any]:
        self.nfev += 1
        return self._fun(x.copy(), *self._args), self.gradient(x)


def _minimize(
    name: Any,
    /,
    fun: Callable[..., Any],
    x0: Array,
    *,
    args: tuple[Any, ...] = (),
    jac: Any = None,
    bounds: Any = None,
    constraints: Any = (),
    callback: Callable[..., object] | None = None,
    **options: Any,
) -> Any:
    if not callable(jac):
        raise ValueError(f"{name} needs the gradient: pass jac as a function, or jac=True")
    if constraints:
        raise ValueError(f"{name} takes bounds, but no constraints")
    full = _FullProblem(fun, jac, args)
    N, pgfun = options.pop("N", None), options.pop("pgfun", None)
    if (N is None) != (pgfun is None):
        raise ValueError("to run on batches, options must hold both N and pgfun")
    if pgfun is None:
        objective = Objective(1, full.gradient, full.value)
        if "batchsize" in traits_of(METHODS[name]):
            options["batchsize"] = 1
    else:
        batch = (lambda x, idx: pgfun(x, idx, *args)) if args else pgfun
        objective = Objective.checked(N, batch, full.value)
    opts = METHODS[name](bounds=_sides(bounds), callback=_relay(callback), **_fields(name, options))
    out = Run(start_from(x0, objective, opts), objective).complete()
    if out.status is Status.DIVERGED:
        x, f = out.x_best, out.fun_best
    else:
        x, f = announced(out).x, out.fun
    return scipy.optimize.OptimizeResult(
        x=x,
        fun=f,
        jac=full.gradient(x.copy()),
        x_best=out.x_best,
        nit=out.nit,
        nfev=full.nfev,
        njev=full.njev,
        status=_CODES[out.status],
        success=out.success,
        message=out.message,
    )


def _fields(name: str, options: dict[str, Any]) -> dict[str, Any]:
    """Translate SciPy's options into ours."""
    for unused in "hess", "hessp":
        if options.pop(unused, None) is not None:
            warnings.warn(f"{name} does not use {unused}", RuntimeWarning, stacklevel=4)
    tol, maxiter = options.pop("tol", None), options.pop("maxiter", None)
    known = traits_of(METHODS[name])
    fields = {
        "gtol": _DEFAULT_TOL if tol is None and "ftol" not in known else tol,
        "verbose": int(bool(options.pop("disp", False))),
    }
    if maxiter is not None:
        fields["maxit"] = 2**62 if maxiter == np.inf else maxiter
    if unknown := [option for option in options if option not in known]:
        message = f"Unknown solver options: {', '.join(unknown)}"
        warnings.warn(message, scipy.optimize.OptimizeWarning, stacklevel=4)
    return fields | {option: value for option, value in options.items() if option in known}


def _sides(bounds: Any) -> Any:
    """Turn SciPy's pairs, in which None is an open side, into (lower, upper)."""
    if bounds is None or isinstance(bounds, scipy.optimize.Bounds):
        return bounds
    pairs = [(-np.inf if a is None else a, np.inf if b is None else b) for a, b in bounds]
    return tuple(np.hstack(side) for side in zip(*pairs, strict=True))


def _relay(callback: Callable[..., object] | None) -> Callable[[Result], None] | None:
    """Wrap either of SciPy's callback forms. As in SciPy, only StopIteration ends the run."""
    if callback is None:
        return None
    wants_result = set(signature(callback, follow_wrapped=True).parameters) == {
        "intermediate_result"
    }

    def relay(out: Result) -> None:
        if wants_result:
            so_far = scipy.optimize.OptimizeResult(x=out.x, fun=out.fun, nit=out.nit)
            callback(intermediate_result=so_far)
        else:
            callback(out.x)

    return relay
