"""Stochastic gradient descent, with or without momentum."""

import math
from dataclasses import dataclass
from typing import Literal

from numpy import multiply

from finitesum.arrays import Array
from finitesum.rules.base import Arrays, Rule, Slot
from finitesum.settings import decay_rate, one_of, setting


@dataclass(kw_only=True)
class SGD(Rule):
    """The SGD rule, for a `Stepper`.

    ::

        v = mu v - a_k g
        x += v

    Without momentum, ``x -= a_k g``.

    Parameters
    ----------
    alpha : float or callable, default 1e-2
        The step size, or a function of the step number k.
    momentum : bool, default True
        Whether to keep the velocity v.
    mu : float, default 0.9
        The decay of v, in [0, 1).
    step_type : {"fixed", "diminishing", "hybrid"}, default "fixed"
        ``a_k`` is ``alpha``, ``alpha / (1 + 0.1 alpha k)`` or ``alpha / (1 + 4 min(k, 100))``.

    References
    ----------
    Polyak (1964), Some methods of speeding up the convergence of iteration methods.
    """

    title = "SGD"

    momentum: bool = setting(
        True, one_of(False, True, hint=". Its amount is the field mu."), stacking="same"
    )
    mu: float = setting(0.9, decay_rate, stacking="varies")
    step_type: Literal["fixed", "diminishing", "hybrid"] = setting(
        "fixed", one_of("fixed", "diminishing", "hybrid"), stacking="same"
    )

    def slots(self) -> tuple[Slot, ...]:
        return (
            (Slot("v", 0.0, decay=self.mu, momentum=True),) if self.momentum else ()
        )  # held as -v

    def coefficients(self, k: int, alpha: float) -> tuple[float, ...]:
        if self.step_type == "diminishing":
            alpha = alpha / (1 + 0.1 * alpha * k)
        elif self.step_type == "hybrid":
            alpha = alpha / (1 + 4 * min(k, 100))
        return (1.0, self.mu, alpha) if self.momentum else (alpha,)

    def direction(self, g: Array, state: Arrays, numbers: Arrays, scratch: Arrays) -> Array:
        if not state:
            return g
        (v,), (mu, a_k), (push, _) = state, numbers, scratch

        # v = mu v - a_k g
        v *= mu
        v += multiply(g, a_k, out=push)
        return v

    def varies_until(self) -> float:
        return 0 if self.step_type == "fixed" else math.inf

    def rests_without_gradient(self) -> bool:
        return not self.momentum
