"""Stochastic gradient descent, with or without momentum."""

import math
from dataclasses import dataclass
from typing import Literal

from numpy import add, multiply

from finitesum.inputs.arrays import Array
from finitesum.inputs.checks import one_of, switch
from finitesum.rules.base import Arrays, Rule, Slot
from finitesum.settings import decay_rate, setting


@dataclass(kw_only=True)
class SGD(Rule):
    """The SGD rule, for a `Stepper`.

    ::

        v = mu v - a_k g
        x += v

    With `nesterov`, the second line is ``x += mu v - a_k g``. Without momentum, ``x -= a_k g``.

    Parameters
    ----------
    alpha : float or callable, default 1e-2
        The step size, or a function of the step number k.
    momentum : bool, default True
        Whether to keep the velocity v.
    mu : float, default 0.9
        The decay of v, in [0, 1).
    nesterov : bool, default False
        Whether to look ahead along v. It needs `momentum`.
    step_type : {"fixed", "diminishing", "hybrid"}, default "fixed"
        ``a_k`` is ``alpha``, ``alpha / (1 + 0.1 alpha k)`` or ``alpha / (1 + 4 min(k, 100))``.
    clip_norm : float, optional
        Scale a gradient down to this Euclidean norm, over all parameters, if it is longer.
    weight_decay : float, array or dict, default 0
        Before step k, ``x *= 1 - alpha_k * weight_decay``. It is no part of f.

    References
    ----------
    Polyak (1964), Some methods of speeding up the convergence of iteration methods.
    Sutskever, Martens, Dahl and Hinton (2013), On the importance of initialization and momentum
    in deep learning.

    Examples
    --------
    >>> import numpy as np
    >>> from finitesum import SGD, Stepper
    >>> x = np.ones(1)
    >>> Stepper(x, SGD(alpha=0.1)).step(x)  # the gradient of x² / 2
    >>> x.round(4)
    array([0.9])
    """

    title, call = "SGD", "sgd(x0, N, pgfun, fun, {})"

    momentum: bool = setting(
        True, one_of(False, True, hint=". Its amount is the field mu."), stacking="same"
    )
    mu: float = setting(0.9, decay_rate, stacking="varies")
    nesterov: bool = setting(False, switch, stacking="same")
    step_type: Literal["fixed", "diminishing", "hybrid"] = setting(
        "fixed", one_of("fixed", "diminishing", "hybrid"), stacking="same"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.nesterov and not self.momentum:
            raise ValueError("nesterov needs momentum=True")

    def slots(self) -> tuple[Slot, ...]:
        return (
            (Slot("v", 0.0, decay=self.mu, momentum=True),) if self.momentum else ()
        )  # held as -v

    def rate(self, k: int, alpha: float) -> float:
        if self.step_type == "diminishing":
            return alpha / (1 + 0.1 * alpha * k)
        return alpha / (1 + 4 * min(k, 100)) if self.step_type == "hybrid" else alpha

    def coefficients(self, k: int, alpha: float) -> tuple[float, ...]:
        a_k = self.rate(k, alpha)
        return (1.0, self.mu, a_k) if self.momentum else (a_k,)

    def direction(self, g: Array, state: Arrays, numbers: Arrays, scratch: Arrays) -> Array:
        if not state:
            return g
        (v,), (mu, a_k), (push, dx) = state, numbers, scratch

        # v = mu v - a_k g
        v *= mu
        v += multiply(g, a_k, out=push)
        if not self.nesterov:
            return v

        # dx = mu v - a_k g
        return add(multiply(v, mu, out=dx), push, out=dx)

    def varies_until(self) -> float:
        return 0 if self.step_type == "fixed" else math.inf

    def rests_without_gradient(self) -> bool:
        return not self.momentum
