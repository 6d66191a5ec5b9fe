"""Curvature from differences of a gradient, with steps that do not depend on the units."""

import math
from collections.abc import Callable

import numpy as np

from finitesum.arrays import Array
from finitesum.solvers.newton.oracle import Iterate
from finitesum.stepping.region import Region

Gradient = Callable[[Array], Array]

_PROBES = 4


class Differences:
    """A step is a small share of the coordinate's length: its size, or the reach of its bowl."""

    def __init__(self, n: int, region: Region | None) -> None:
        self._lower, self._upper = (
            np.broadcast_to(side, n) for side in (region[:2] if region else (-np.inf, np.inf))
        )
        self._diagonal = np.zeros(n)  # as last seen
        self._lengths = np.zeros(n)
        #: Central differences cost twice as much, and are right to several more digits.
        self.is_central = False

    def hessian(self, gradient: Gradient, at: Iterate, g: Array, eps: float) -> Array:
        """Return the derivative of `gradient`, whose value at `at` is g. It is not symmetrised."""
        x, H = at.x, np.zeros((at.x.size, at.x.size))
        share, slack = eps ** (1 / 3 if self.is_central else 1 / 2), eps**-0.2
        height = max(abs(at.f), float((self._diagonal * x * x).max()))
        for j in np.flatnonzero(self._lower < self._upper).tolist():
            size = abs(x[j])
            length = reach = max(size, self._lengths[j]) or 1.0
            for _ in range(5):
                column = self._column(gradient, x, g, j, share * length)
                if not np.isfinite(column).all():
                    length /= slack
                    continue
                H[j], bend = column, abs(column[j])
                reach = (
                    math.sqrt(height / bend)
                    if bend
                    else math.inf
                    if column.any() or g[j]
                    else length
                )
                # Long enough to outweigh rounding is enough: a plateau has a huge reach.
                if length * slack < reach:
                    length = min(length * slack**2, reach * 10 / slack)
                elif length > slack * max(size, reach) > 0:
                    length = max(size, reach)
                else:
                    break
            self._lengths[j] = min(length, reach) if H[j, j] else 0
        self._diagonal = np.abs(H.diagonal())
        return H

    def _column(self, gradient: Gradient, x: Array, g: Array, j: int, step: float) -> Array:
        ahead, behind = x.copy(), x.copy()
        above, below = self._upper[j] - x[j], x[j] - self._lower[j]
        ahead[j] += min(step, above) if above >= min(step, below) else -min(step, below)
        if self.is_central and min(above, below) >= step:
            behind[j] -= step
            g = gradient(behind)
        return np.asarray((gradient(ahead) - g) / (ahead[j] - behind[j]))

    def scales(
        self, gradient: Gradient, at: Iterate, guess: Array, eps: float, rng: np.random.Generator
    ) -> Array:
        """Return a diagonal by which the Hessian's rows come to have norm 1 (Ruiz's scaling)."""
        x, D = at.x, guess.copy()
        is_fixed = self._lower == self._upper
        for _ in range(8):
            root, squares = np.sqrt(D), np.zeros(x.size)
            lengths = np.maximum(np.abs(x) * root, math.sqrt(abs(at.f)) or 1)
            step = math.sqrt(eps) * math.sqrt(np.mean(lengths**2))
            for _ in range(_PROBES):
                move = step * rng.choice((-1.0, 1.0), x.size) / root
                move[(x + move > self._upper) | (x + move < self._lower)] *= -1
                there = np.clip(x + move, self._lower, self._upper)
                squares += np.square((gradient(there) - at.g) / root / step)
            norms = np.nan_to_num(np.sqrt(squares / _PROBES), nan=1e4, posinf=1e4)
            # No change in a gradient that is not zero means that the step was too short to show.
            norms = np.where(norms > 0, norms, np.where((at.g == 0) | is_fixed, 1, 1e-6))
            D *= norms
            if norms.max() < 1e4 * norms.min():
                break
        return D
