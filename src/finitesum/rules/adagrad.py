"""AdaGrad."""

from dataclasses import dataclass

from numpy import divide, sqrt, square

from finitesum.inputs.arrays import Array
from finitesum.rules.base import Arrays, Rule, Slot, threshold


@dataclass(kw_only=True)
class AdaGrad(Rule):
    """The AdaGrad rule, for a `Stepper`.

    ::

        G += g²
        x -= alpha g / sqrt(G + thres)

    Parameters
    ----------
    alpha : float or callable, default 1e-2
        The step size, or a function of the step number k.
    thres : float, default 1e-7
        Added inside the root.
    clip_norm : float, optional
        Scale a gradient down to this Euclidean norm, over all parameters, if it is longer.
    weight_decay : float, array or dict, default 0
        Before step k, ``x *= 1 - alpha_k * weight_decay``. It is no part of f.

    References
    ----------
    Duchi, Hazan and Singer (2011), Adaptive subgradient methods for online learning and
    stochastic optimization.

    Examples
    --------
    >>> import numpy as np
    >>> from finitesum import AdaGrad, Stepper
    >>> x = np.ones(1)
    >>> Stepper(x, AdaGrad(alpha=0.1)).step(x)  # the gradient of x² / 2
    >>> x.round(4)
    array([0.9])
    """

    title, call = "AdaGrad", "adagrad(x0, N, pgfun, fun, {})"

    thres: float = threshold()

    def slots(self) -> tuple[Slot, ...]:
        return (Slot("G", rest=self.thres, decay=1.0),)  # held as G + eps

    def coefficients(self, k: int, alpha: float) -> tuple[float, ...]:
        return (alpha,)

    def direction(self, g: Array, state: Arrays, numbers: Arrays, scratch: Arrays) -> Array:
        (G,), (dx, squared) = state, scratch

        # G += g²
        G += square(g, out=squared)

        # g / sqrt(G + eps)
        return divide(g, sqrt(G, out=dx), out=dx)

    def varies_until(self) -> float:
        return 0

    def rests_without_gradient(self) -> bool:
        return True
