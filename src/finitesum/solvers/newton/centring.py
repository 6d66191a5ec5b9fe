"""Taking large offsets out of columns.

A year or a Unix time is almost a multiple of the intercept's column, and a Gram matrix would lose
the difference to rounding. So curvature is taken of centred columns, and converted back.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy

from finitesum.arrays import Array
from finitesum.solvers.newton.curvature import Curvature

#: Rounding in a centred column, as a share of its offset.
_NOISE = 10 * float(np.finfo(np.float64).eps)


class Centring(NamedTuple):
    """Column j less ``shift[j]`` times the pivot column, which is the intercept's or like it."""

    pivot: int
    shift: Array

    def applied(self, rows: Any) -> Any:
        """Return centred rows, given rows that have all columns, the intercept's included."""
        pivot = rows[:, self.pivot : self.pivot + 1]
        if isinstance(rows, np.ndarray):
            offsets = np.dot(pivot, self.shift[None])  # quicker than broadcasting short rows
            return np.subtract(rows, offsets, out=offsets)
        return rows - pivot @ scipy.sparse.csr_array(self.shift[None])

    def noise(self, pivot_diagonal: Any) -> Array:
        """Return the root of the diagonal that rounding alone gives each centred column."""
        return np.asarray(_NOISE * np.abs(self.shift) * np.sqrt(pivot_diagonal))


def centring_of(rows: Any, intercept: bool, is_unconstrained: Array) -> Centring | None:
    """Look at a few rows for columns whose offset is large beside their spread."""
    few, n = rows[np.arange(0, rows.shape[0], max(1, rows.shape[0] // 16))], rows.shape[1]
    columns = np.arange(n)
    if not isinstance(few, np.ndarray):
        columns = np.flatnonzero(np.bincount(few.indices, minlength=n) == few.shape[0])
        if not columns.size:
            return None
        few = few[:, columns].toarray()
    ranked, trim = np.sort(few, 0).astype(np.float64), len(few) // 8
    middle, spread = ranked[len(few) // 2], ranked[-1 - trim] - ranked[trim]
    is_offset = np.abs(middle) > 10 * spread
    shift = np.zeros(n + intercept)
    shift[columns] = middle * is_offset
    if intercept and is_unconstrained[-1]:
        return Centring(n, shift) if shift.any() else None
    # Moving the pivot's coordinate makes up for the shifts, so it must be free to move.
    may_be_pivot = is_offset & is_unconstrained[columns]
    if np.count_nonzero(shift) + intercept < 2 or not may_be_pivot.any():
        return None
    pivot = int(
        columns[
            np.flatnonzero(may_be_pivot)[
                (spread[may_be_pivot] / np.abs(middle[may_be_pivot])).argmin()
            ]
        ]
    )
    shift[n:] = 1
    shift /= shift[pivot]
    shift[pivot] = 0
    return Centring(pivot, shift)


class Centred(Curvature):
    """Curvature of the centred columns, as curvature of the given ones."""

    def __init__(self, inner: Curvature, centring: Centring, classes: int) -> None:
        self._inner, self._classes = inner, classes
        self._pivot, self._shift = centring.pivot, centring.shift[:, None]
        self.covered, self.is_sound = inner.covered, inner.is_sound
        diagonal = self._by_class(inner.diagonal)
        self.diagonal = (diagonal + self._shift**2 * diagonal[self._pivot]).ravel()
        if inner.times is not None:
            self.times = lambda d: self._gradient(inner.times(self._step(d, 1)), 1)

    def solve(self, g: Array, free: Array | None) -> Array:
        return self._step(self._inner.solve(self._gradient(g, -1), free), -1)

    def _by_class(self, v: Array) -> Array:
        return v.reshape(*v.shape[:-1], -1, self._classes)

    def _gradient(self, g: Array, sign: int) -> Array:
        G = self._by_class(g)
        return np.asarray(G + sign * self._shift * G[..., [self._pivot], :]).reshape(g.shape)

    def _step(self, d: Array, sign: int) -> Array:
        D = self._by_class(d).copy()
        D[..., self._pivot, :] += sign * (self._shift * D).sum(-2)
        return D.reshape(d.shape)
