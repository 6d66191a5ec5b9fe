"""AdaDelta (Zeiler, 2012)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import divide, sqrt, square

from finitesum.arrays import Array
from finitesum.rules.base import AdaptiveRule, Arrays, Slot, StepSize, step_size
from finitesum.settings import decay_rate, setting


@dataclass(kw_only=True)
class AdaDelta(AdaptiveRule):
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
    """

    title = "AdaDelta"

    alpha: StepSize = setting(1.0, step_size)
    rho: float = setting(0.95, decay_rate)

    def slots(self) -> tuple[Slot, ...]:
        # The state is m = (M + thres) / (1 - rho), and likewise d. That saves a root and two
        # products, and it never decays into the slow subnormal numbers.
        return (Slot(rest=self.thres / (1 - self.rho), decay=self.rho),) * 2

    def coefficients(self, k: int, alpha: float) -> tuple[float, ...]:
        return alpha, self.rho, self.thres

    def direction(self, g: Array, state: Arrays, numbers: Arrays, scratch: Arrays) -> Array:
        (m, d), (rho, thres), (dx, fresh) = state, numbers, scratch
        square(g, dx)
        dx += thres
        m *= rho
        m += dx

        divide(d, m, dx)
        sqrt(dx, dx)
        dx *= g

        square(dx, fresh)
        fresh += thres
        d *= rho
        d += fresh
        return dx

    def ceiling(self, limits: "np.finfo[Any]") -> float:
        # Beyond this d / m has under four digits left, and soon x would stand still.
        least_ratio = 1e4 * float(limits.smallest_subnormal)
        return min(float(np.min(self.slots()[1].rest)) / least_ratio, super().ceiling(limits))
