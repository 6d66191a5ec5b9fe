"""Curvature from differences of a gradient, with steps that do not depend on the units."""

import math
from collections.abc import Callable

import numpy as np

from finitesum.arrays import Array
from finitesum.solvers.newton.oracle import Iterate
from finitesum.stepping.region import Region

Gradient = Callable[[Array], Array]

_PROBES = 4


def _error(H: Array) -> float:
    """Return how far a Hessian from differences is from symmetric, beside its diagonal."""
    roots = np.sqrt(np.where(H.diagonal() != 0, np.abs(H.diagonal()), np.inf))
    return float(np.abs((H - H.T) / roots / roots[:, None]).max())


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
        self.is_exact_enough, self._shortening = True, 1.0

    def hessian(self, gradient: Gradient, at: Iterate, g: Array, eps: float) -> Array:
        """Return the derivative of `gradient`, whose value at `at` is g."""
        share = self._shortening * eps ** (1 / 3 if self.is_central else 1 / 2)
        H = self._by_columns(gradient, at, g, share, eps)
        if (error := _error(H)) > eps**0.25 and self._shortening == 1:
            # f may bend within a step, as it does when large coordinates cancel.
            shorter = self._by_columns(gradient, at, g, share * eps**0.15, eps)
            if (less := _error(shorter)) < error:
                H, error, self._shortening = shorter, less, eps**0.15
        self.is_exact_enough = error <= eps**0.25
        self._diagonal = np.abs(H.diagonal())
        step = share * math.sqrt(max(abs(at.f), float((self._diagonal * at.x**2).max())))
        if self.is_exact_enough and error and step and self._diagonal.all():
            return self._sharpened(H, gradient, at.x, min(step / math.sqrt(error), 1e4 * step))
        return H

    def _by_columns(
        self, gradient: Gradient, at: Iterate, g: Array, share: float, eps: float
    ) -> Array:
        x, H, slack = at.x, np.zeros((at.x.size, at.x.size)), eps**-0.2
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
                if bend:
                    reach = math.sqrt(height / bend)
                else:  # the step was too short to show, unless f does not depend on it at all
                    reach = math.inf if column.any() or g[j] else length
                # Long enough to outweigh rounding is enough: a plateau has a huge reach.
                if length * slack < reach:
                    length = min(length * slack**2, reach * 10 / slack)
                elif length > slack * max(size, reach) > 0:
                    length = max(size, reach)
                else:
                    break
            self._lengths[j] = min(length, reach) if H[j, j] else 0
        return H

    def _sharpened(self, H: Array, gradient: Gradient, x: Array, length: float) -> Array:
        """Measure again, with longer steps, the directions whose curvature is lost in the errors.

        Otherwise a nearly flat valley, as a column with a large offset makes, looks steep enough
        to end the run.
        """
        roots = np.sqrt(self._diagonal)
        values, vectors = np.linalg.eigh((H + H.T) / 2 / roots / roots[:, None])
        weak = np.flatnonzero(np.abs(values) < 10 * _error(H))
        moves = length * vectors.T[weak] / roots
        is_inside = (x - np.abs(moves) >= self._lower) & (x + np.abs(moves) <= self._upper)
        if not (weak.size and is_inside.all()):
            return H
        changes = np.array([gradient(x + move) - gradient(x - move) for move in moves])
        if not np.isfinite(changes).all():
            return H
        inner = np.diag(values)
        inner[weak] = changes / roots @ vectors / (2 * length)
        inner[:, weak] = inner[weak].T
        return np.asarray(vectors @ inner @ vectors.T * roots * roots[:, None])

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
