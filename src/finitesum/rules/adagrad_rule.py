"""AdaGrad (Duchi, Hazan and Singer, 2011)."""

from dataclasses import dataclass

from numpy import divide, sqrt, square

from finitesum.arrays import Array
from finitesum.rules.base import AdaptiveRule, Arrays, Slot


@dataclass(kw_only=True)
class AdaGrad(AdaptiveRule):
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
    """

    title = "AdaGrad"

    def slots(self) -> tuple[Slot, ...]:
        return (Slot(rest=self.thres, decay=1.0),)  # G + thres

    def coefficients(self, k: int, alpha: float) -> tuple[float, ...]:
        return (alpha,)

    def direction(self, g: Array, state: Arrays, numbers: Arrays, scratch: Arrays) -> Array:
        (total,), (dx, _) = state, scratch
        square(g, dx)
        total += dx

        sqrt(total, dx)
        divide(g, dx, dx)
        return dx
