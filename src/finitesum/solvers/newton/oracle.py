"""What the Newton method asks about the smooth part of f."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from finitesum.arrays import Array
from finitesum.solvers.newton.curvature import Curvature, Diagonal

#: No matrix has more rows or columns than this, unless the user's `hessian` returns it.
MOST_MATRIX_ROWS = 2000
#: Samples for each coordinate that a sampled Hessian starts with.
SAMPLES_PER_COORDINATE = 20


class Iterate(NamedTuple):
    """A point, f and the gradient there, and whatever else the oracle keeps of it."""

    x: Array
    f: float
    g: Array
    kept: Any = None


class Trial(NamedTuple):
    """f and its slope at step t along a line. `complete` takes that x and returns its iterate."""

    t: float
    f: float
    slope: float
    complete: Any = None


class Oracle(ABC):
    """Values and curvature, with a count of the passes over the data that they took."""

    N: int
    passes = 0.0
    #: The precision of f and its gradient.
    eps = float(np.finfo(np.float64).eps)
    #: A line search ends when the slope has shrunk to this share. Cheap trials allow a small one.
    line_accuracy = 0.7
    #: How far the curvature is raised, to keep steps short while the quadratic model is poor.
    damping = 0.0
    #: Whether f is known to be convex, and the gradient to be right.
    is_trusted = False

    @abstractmethod
    def evaluate(self, x: Array) -> Iterate:
        """Return f and the gradient at x, finite or not."""

    def line(
        self, at: Iterate, d: Array, move: Callable[[float], Array]
    ) -> Callable[[float], Trial]:
        """Return f along a line, whose point at step t is ``move(t)``."""

        def trial(t: float) -> Trial:
            there = self.try_at(move(t))
            return Trial(t, there.f, float(there.g @ d), lambda x: there)

        return trial

    def try_at(self, x: Array) -> Iterate:
        """Evaluate a point that the method is free to turn down."""
        try:
            return self.evaluate(x)
        except ArithmeticError:  # such as math.exp's overflow
            return Iterate(x, np.inf, np.full(x.size, np.nan))

    @abstractmethod
    def curvature(
        self, at: Iterate, movable: Array | None, pull: Array, tolerance: float
    ) -> Curvature:
        """Return new curvature for the movable coordinates, or those with the strongest pull."""

    @abstractmethod
    def is_outdated(self, at: Iterate, age: int, progress: float) -> bool:
        """Say whether new curvature would pay.

        The old has served `age` iterations, of which the last left the share `progress` of the gap.
        """

    @abstractmethod
    def staleness(self, at: Iterate, tolerance: float) -> float:
        """Return how many times too small an estimate of the gap from the last curvature may be."""

    def prepare_proof(self, ftol: float) -> bool:
        """Make the next curvature fit to prove convergence. Return False if that is too dear."""
        return True

    def scales(self, at: Iterate) -> Diagonal | None:
        """Return measured scales of the coordinates, unless all curvature already has them."""
        return None

    def adapt(self, t: float, age: int, progress: float) -> None:  # noqa: B027
        """Learn from a step of t times the planned one, the `age`-th with this curvature."""

    def try_harder(self) -> bool:
        """Spend more on curvature from now on. Return False if nothing more can be done."""
        return False

    def guess(self) -> Array | None:
        """Return a better start than zero, if one comes for nothing."""
        return None

    def smaller(self) -> "Oracle | None":
        """Return the same problem on a sample, if its minimum is a good start."""
        return None

    def is_separated(self, at: Iterate) -> bool:
        """Say whether f is sure to fall towards zero for ever along x."""
        return False
