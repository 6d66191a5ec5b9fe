"""RMSProp (Tieleman and Hinton, 2012)."""

from dataclasses import dataclass

from numpy import divide, sqrt, square

from finitesum.arrays import Array
from finitesum.rules.base import AdaptiveRule, Arrays, Slot
from finitesum.settings import decay_rate, setting


@dataclass(kw_only=True)
class RMSProp(AdaptiveRule):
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
    """

    title = "RMSProp"

    rho: float = setting(0.9, decay_rate)

    def slots(self) -> tuple[Slot, ...]:
        # The state is M + thres, which never decays into the slow subnormal numbers.
        return (Slot(rest=self.thres, decay=self.rho),)

    def coefficients(self, k: int, alpha: float) -> tuple[float, ...]:
        rho = self.rho * (k > 1)
        return alpha, rho, 1 - rho, self.thres

    def varies_until(self) -> float:
        return 1

    def direction(self, g: Array, state: Arrays, numbers: Arrays, scratch: Arrays) -> Array:
        (m,), (rho, weight, thres), (dx, _) = state, numbers, scratch
        square(g, dx)
        dx += thres
        dx *= weight
        m *= rho
        m += dx

        sqrt(m, dx)
        divide(g, dx, dx)
        return dx
