"""A problem made of the user's own functions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from finitesum.inputs.arrays import Array
from finitesum.inputs.checks import function, optional
from finitesum.inputs.objective import BatchGradient, FullObjective, Objective


@dataclass(frozen=True, eq=False)
class Problem:
    """Your own finite sum, for `train` and `minimize`.

    Parameters
    ----------
    x0, N, pgfun
        As for `adadelta`.
    fun : callable, optional
        As for `adadelta`. Without it a batch method logs NaN, and the Newton method is refused.
    hessian : callable, optional
        ``hessian(x, idx)`` returns the mean Hessian of the samples in `idx`, over the flattened x:
        an ``(n, n)`` array, or its diagonal as ``(n,)``. Without it, curvature comes from
        differences of the gradient.

    Examples
    --------
    >>> import numpy as np
    >>> import finitesum as fs
    >>> data = np.array([1.0, 2.0, 6.0])
    >>> def pgfun(x, idx):
    ...     return np.mean(x - data[idx])
    >>> def fun(x):
    ...     return np.mean((x - data) ** 2) / 2, np.mean(x - data)
    >>> fs.minimize(fs.Problem(0.0, 3, pgfun, fun), verbose=0).x.round(9)
    np.float64(3.0)
    """

    x0: Any
    N: int
    pgfun: BatchGradient
    fun: FullObjective | None = None
    hessian: Callable[[Array, Array], Any] | None = None

    def __post_init__(self) -> None:
        vars(self)["N"] = Objective.checked(self.N, self.pgfun, self.fun).N
        optional(function)("hessian", self.hessian)
