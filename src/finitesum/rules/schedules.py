"""Schedules for `alpha` that are saved with a run."""

import math
from dataclasses import dataclass

from finitesum.inputs.checks import non_negative, positive, whole


@dataclass(frozen=True)
class Cosine:
    """What `cosine` returns."""

    alpha: float
    steps: int
    warmup: int
    final: float

    def __call__(self, k: int) -> float:
        if k >= self.steps:
            return self.final
        if k < self.warmup:
            return self.alpha * k / self.warmup
        turn = math.pi * (k - self.warmup) / (self.steps - self.warmup)
        return self.final + (self.alpha - self.final) * (1 + math.cos(turn)) / 2

    @property
    def __name__(self) -> str:
        return f"cosine({self.alpha:g}, {self.steps}, {self.warmup}, {self.final:g})"


def cosine(alpha: float, steps: int, warmup: int = 0, final: float = 0.0) -> Cosine:
    """Return a schedule that warms up, and then falls along half a cosine.

    Unlike a function of your own, it is saved with the run.

    Parameters
    ----------
    alpha : float
        The largest step size.
    steps : int
        The step from which the step size is `final`.
    warmup : int, default 0
        Up to this step, the step size is ``alpha * k / warmup``.
    final : float, default 0
        The last step size.

    Examples
    --------
    >>> from finitesum import cosine
    >>> [cosine(1.0, 6, warmup=2)(k) for k in (1, 2, 4, 6, 7)]
    [0.5, 1.0, 0.5, 0.0, 0.0]
    """
    steps = whole(1)("steps", steps)
    if (warmup := whole(0)("warmup", warmup)) >= steps:
        raise ValueError(f"warmup must be less than steps; got {warmup} and {steps}")
    return Cosine(positive("alpha", alpha), steps, warmup, non_negative("final", final))
