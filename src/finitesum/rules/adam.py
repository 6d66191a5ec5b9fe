"""Adam, with `thres` inside the root as the book has it."""

from dataclasses import dataclass

import numpy as np
from numpy import add, divide, maximum, sqrt, square

from finitesum.inputs.arrays import Array
from finitesum.inputs.checks import switch
from finitesum.rules.base import Arrays, Rule, Slot, StepSize, step_size, threshold
from finitesum.settings import decay_rate, setting


@dataclass(kw_only=True)
class Adam(Rule):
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
    amsgrad : bool, default False
        Divide by the running maximum of M, in place of M.
    clip_norm : float, optional
        Scale a gradient down to this Euclidean norm, over all parameters, if it is longer.
    weight_decay : float, array or dict, default 0
        Before step k, ``x *= 1 - alpha_k * weight_decay``. It is no part of f.

    References
    ----------
    Kingma and Ba (2015), Adam: a method for stochastic optimization. S is its m, and M its v.
    Reddi, Kale and Kumar (2018), On the convergence of Adam and beyond.
    Loshchilov and Hutter (2019), Decoupled weight decay regularization.

    Examples
    --------
    >>> import numpy as np
    >>> from finitesum import Adam, Stepper
    >>> x = np.ones(1)
    >>> Stepper(x, Adam(alpha=0.1)).step(x)  # the gradient of x² / 2
    >>> x.round(4)
    array([0.9])
    """

    title, call = "Adam", "adam(x0, N, pgfun, fun, {})"

    thres: float = threshold()
    alpha: StepSize = step_size(1e-3)
    rho1: float = setting(0.9, decay_rate, stacking="varies")
    rho2: float = setting(0.999, decay_rate, stacking="varies")
    amsgrad: bool = setting(False, switch, stacking="same")

    def slots(self) -> tuple[Slot, ...]:
        # S is held as S / (1 - rho1), and M as M / (1 - rho2): weighted sums, not averages.
        S, M = Slot("S", 0.0, decay=self.rho1, momentum=True), Slot("M", 0.0, decay=self.rho2)
        return (S, M, Slot("M_max", 0.0, decay=1.0)) if self.amsgrad else (S, M)

    def coefficients(self, k: int, alpha: float) -> tuple[float, ...]:
        # Dividing each sum by its total weight is the bias correction.
        rho1, rho2 = self.rho1, self.rho2
        weight1, weight2 = (1 - rho1**k) / (1 - rho1), (1 - rho2**k) / (1 - rho2)
        return alpha * weight2**0.5 / weight1, rho1, rho2, self.thres * weight2

    def direction(self, g: Array, state: Arrays, numbers: Arrays, scratch: Arrays) -> Array:
        S, M, (rho1, rho2, eps), (dx, _) = state[0], state[1], numbers, scratch

        # S = rho1 S + (1 - rho1) g
        S *= rho1
        S += g

        # M = rho2 M + (1 - rho2) g²
        M *= rho2
        M += square(g, out=dx)
        if self.amsgrad:
            M = maximum(state[2], M, out=state[2])

        # S / sqrt(M + eps)
        add(M, eps, out=dx)
        return divide(S, sqrt(dx, out=dx), out=dx)

    def varies_until(self) -> float:
        # From here rho^k < exp(-40), which vanishes beside 1.
        return 40 / (1 - float(np.maximum(self.rho1, self.rho2).max()))
