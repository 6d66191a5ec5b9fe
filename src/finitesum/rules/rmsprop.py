"""RMSProp."""

from dataclasses import dataclass

from numpy import divide, sqrt, square

from finitesum.inputs.arrays import Array
from finitesum.rules.base import Arrays, Rule, Slot, threshold
from finitesum.settings import decay_rate, setting


@dataclass(kw_only=True)
class RMSProp(Rule):
    """The RMSProp rule, for a `Stepper`.

    ::

        M = g² at k = 1, and later M = rho M + (1 - rho) g²
        x -= alpha g / sqrt(M + thres)

    Parameters
    ----------
    alpha : float or callable, default 1e-2
        The step size, or a function of the step number k.
    thres : float, default 1e-7
        Added inside the root.
    rho : float, default 0.9
        The decay of the average, in [0, 1).
    clip_norm : float, optional
        Scale a gradient down to this Euclidean norm, over all parameters, if it is longer.
    weight_decay : float, array or dict, default 0
        Before step k, ``x *= 1 - alpha_k * weight_decay``. It is no part of f.

    References
    ----------
    Tieleman and Hinton (2012), Neural networks for machine learning, lecture 6.5.

    Examples
    --------
    >>> import numpy as np
    >>> from finitesum import RMSProp, Stepper
    >>> x = np.ones(1)
    >>> Stepper(x, RMSProp(alpha=0.1)).step(x)  # the gradient of x² / 2
    >>> x.round(4)
    array([0.9])
    """

    title, call = "RMSProp", "rmsprop(x0, N, pgfun, fun, {})"

    thres: float = threshold()
    rho: float = setting(0.9, decay_rate, stacking="varies")

    def slots(self) -> tuple[Slot, ...]:
        # M is held as M + eps, which never decays into the slow subnormal numbers.
        return (Slot("M", rest=self.thres, decay=self.rho),)

    def coefficients(self, k: int, alpha: float) -> tuple[float, ...]:
        rho = self.rho * (k > 1)
        return alpha, rho, 1 - rho, self.thres

    def direction(self, g: Array, state: Arrays, numbers: Arrays, scratch: Arrays) -> Array:
        (M,), (rho, one_minus_rho, eps), (dx, _) = state, numbers, scratch

        # M = rho M + (1 - rho) g²
        squared = square(g, out=dx)
        squared += eps
        squared *= one_minus_rho
        M *= rho
        M += squared

        # g / sqrt(M + eps)
        return divide(g, sqrt(M, out=dx), out=dx)

    def varies_until(self) -> float:
        return 1

    def rests_without_gradient(self) -> bool:
        return True
