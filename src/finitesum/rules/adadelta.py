"""AdaDelta."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import divide, sqrt, square

from finitesum.inputs.arrays import Array
from finitesum.rules.base import Arrays, Rule, Slot, StepSize, step_size, threshold
from finitesum.settings import decay_rate, setting


@dataclass(kw_only=True)
class AdaDelta(Rule):
    """The AdaDelta rule, for a `Stepper`.

    ::

        M = rho M + (1 - rho) g²
        dx = -sqrt(D + thres) / sqrt(M + thres) g
        D = rho D + (1 - rho) dx²
        x += alpha dx

    Parameters
    ----------
    alpha : float or callable, default 1.0
        A factor on the step, or a function of the step number k. The book has 1.
    thres : float, default 1e-7
        Added inside both roots. It sets the size of the first steps.
    rho : float, default 0.95
        The decay of both averages, in [0, 1).
    clip_norm : float, optional
        Scale a gradient down to this Euclidean norm, over all parameters, if it is longer.
    weight_decay : float, array or dict, default 0
        Before step k, ``x *= 1 - alpha_k * weight_decay``. It is no part of f.

    References
    ----------
    Zeiler (2012), ADADELTA: an adaptive learning rate method. M is its E[g²], and D its E[Δx²].

    Examples
    --------
    >>> import numpy as np
    >>> from finitesum import AdaDelta, Stepper
    >>> x = np.ones(1)
    >>> Stepper(x, AdaDelta(thres=1e-6)).step(x)  # the gradient of x² / 2
    >>> x.round(4)
    array([0.9955])
    """

    title, call = "AdaDelta", "adadelta(x0, N, pgfun, fun, {})"

    thres: float = threshold()
    alpha: StepSize = step_size(1.0)
    rho: float = setting(0.95, decay_rate, stacking="varies")

    def slots(self) -> tuple[Slot, ...]:
        # M is held as (M + eps) / (1 - rho), and likewise D. That saves a root and two products,
        # and it never decays into the slow subnormal numbers.
        rest = self.thres / (1 - self.rho)
        return Slot("M", rest, decay=self.rho), Slot("D", rest, decay=self.rho)

    def coefficients(self, k: int, alpha: float) -> tuple[float, ...]:
        return alpha, self.rho, self.thres

    def direction(self, g: Array, state: Arrays, numbers: Arrays, scratch: Arrays) -> Array:
        (M, D), (rho, eps), (dx, squared) = state, numbers, scratch

        # The book's M = rho M + (1 - rho) g², in the form that `slots` gives it
        square(g, squared)
        squared += eps
        M *= rho
        M += squared

        # -dx = sqrt(D + eps) / sqrt(M + eps) g. The factors 1 - rho cancel, and eps is inside
        divide(D, M, dx)
        sqrt(dx, dx)
        dx *= g

        # The book's D = rho D + (1 - rho) dx², in the same form
        square(dx, squared)
        squared += eps
        D *= rho
        D += squared
        return dx

    def varies_until(self) -> float:
        return 0

    def rests_without_gradient(self) -> bool:
        return True

    def ceiling(self, limits: np.finfo[Any]) -> float:
        # Beyond this D / M has under four digits left, and soon x would stand still.
        least_ratio = 1e4 * float(limits.smallest_subnormal)
        return min(float(np.min(self.slots()[1].rest)) / least_ratio, super().ceiling(limits))
