"""Adam (Kingma and Ba, 2015), with `thres` inside the root as the book has it."""

from dataclasses import dataclass

import numpy as np
from numpy import add, divide, sqrt, square

from finitesum.arrays import Array
from finitesum.rules.base import AdaptiveRule, Arrays, Slot, StepSize, step_size
from finitesum.settings import decay_rate, setting


@dataclass(kw_only=True)
class Adam(AdaptiveRule):
    """The Adam rule, for a `Stepper`.

    ::

        S = rho1 S + (1 - rho1) g
        M = rho2 M + (1 - rho2) g²
        x -= alpha (S / (1 - rho1^k)) / sqrt(M / (1 - rho2^k) + thres)

    Parameters
    ----------
    alpha : float or callable, default 1e-3
        The step size, or a function of the step number k.
    thres : float, default 1e-7
        Added inside the root.
    rho1, rho2 : float, default 0.9 and 0.999
        The decay of the averages of g and of g², in [0, 1).
    """

    title = "Adam"

    alpha: StepSize = setting(1e-3, step_size)
    rho1: float = setting(0.9, decay_rate)
    rho2: float = setting(0.999, decay_rate)

    def slots(self) -> tuple[Slot, ...]:
        # The state is s = S / (1 - rho1) and m = M / (1 - rho2): weighted sums, not averages.
        return Slot(rest=0.0, decay=self.rho1, momentum=True), Slot(rest=0.0, decay=self.rho2)

    def coefficients(self, k: int, alpha: float) -> tuple[float, ...]:
        # Dividing each sum by its total weight is the bias correction.
        rho1, rho2 = self.rho1, self.rho2
        weight1, weight2 = (1 - rho1**k) / (1 - rho1), (1 - rho2**k) / (1 - rho2)
        return alpha * weight2**0.5 / weight1, rho1, rho2, self.thres * weight2

    def varies_until(self) -> float:
        # From here rho^k < exp(-40), which vanishes beside 1.
        return 40 / (1 - float(np.maximum(self.rho1, self.rho2).max()))

    def direction(self, g: Array, state: Arrays, numbers: Arrays, scratch: Arrays) -> Array:
        (s, m), (rho1, rho2, thres), (dx, _) = state, numbers, scratch
        s *= rho1
        s += g

        square(g, dx)
        m *= rho2
        m += dx

        add(m, thres, dx)
        sqrt(dx, dx)
        divide(s, dx, dx)
        return dx
