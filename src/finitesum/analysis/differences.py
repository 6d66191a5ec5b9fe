"""The covariance of a user's own model, from differences of its gradient.

Differences along the coordinates would lose the digits of almost collinear columns. So they are
taken again along the eigenvectors, until the Hessian in those directions is close to the identity.
"""

import contextlib
import math

import numpy as np

from finitesum.analysis.covariance import Covariance, involved
from finitesum.inputs.arrays import Array, precision
from finitesum.inputs.objective import Objective
from finitesum.inputs.sparse_gradient import as_dense

#: A step's length changes by at most this factor at a time, so many times, until its rise in f is
#: within the last factor of the aim.
_LARGEST_CHANGE, _MOST_LENGTHS, _LEEWAY = 1e3, 12, 30
#: A curvature is real if a third of the step gives the same to this share. Rounding does not, and
#: nor does the floor of a curved valley.
_AGREEMENT = 0.02
#: Each round gains half of the digits, and ends them all if no eigenvalue is below the second.
_ROUNDS, _WELL_SEPARATED = 4, 0.1
#: The samples' gradients are held so many at a time.
_BLOCK_ROWS = 1024


class _Differences:
    """Central differences at the minimum x, by steps that should raise f by about `energy`."""

    def __init__(self, objective: Objective, x: Array) -> None:
        self._objective, self._shape, self._x = objective, x.shape, x.astype(np.float64).ravel()
        f, g = objective.value(self._x.reshape(x.shape))
        self._has_gradient, self.eps = g is not None, precision(x, x if g is None else g)
        # A large f may be mostly a constant, so it counts only by its root.
        self.energy = math.sqrt(self.eps) * (min(abs(f), math.sqrt(abs(f))) or 1)

    def gradient(self, x: Array, idx: Array | None = None) -> Array:
        """Return the mean gradient of some samples, or of all."""
        point, objective = x.reshape(self._shape).copy(), self._objective
        if idx is None and self._has_gradient:
            g = objective.value(point)[1]
        else:
            g = objective.pgfun(point, np.arange(objective.N) if idx is None else idx)
        return as_dense(g, point, "pgfun").astype(np.float64).ravel()

    def change(self, s: Array) -> Array:
        """Return ``H s``, or NaN if that leaves f's domain."""
        with contextlib.suppress(ArithmeticError, ValueError):
            return np.asarray((self.gradient(self._x + s) - self.gradient(self._x - s)) / 2)
        return np.full(s.size, np.nan)

    def probe(self, s: Array) -> tuple[Array, Array]:
        """Return a step along s with a rise of 1 energy, as far as f allows, and its ``H s``."""
        for _ in range(_MOST_LENGTHS):
            rise = abs(s @ (y := self.change(s))) / self.energy
            if 1 / _LEEWAY < rise < _LEEWAY:
                return s / math.sqrt(rise), y / math.sqrt(rise)
            factor = rise**-0.5 if rise < math.inf else 0
            s = s * np.clip(factor, 1 / _LARGEST_CHANGE, _LARGEST_CHANGE)
        return s, np.zeros(s.size)

    def is_real(self, s: Array, y: Array) -> bool:
        """Say whether f is quadratic along a probe."""
        return bool(abs(s @ (3 * self.change(s / 3) - y)) < _AGREEMENT * abs(s @ y))


def of_functions(objective: Objective, x: Array, robust: bool) -> Covariance:
    """Return the inverse Hessian of the sum of the f_i, or the sandwich."""
    differences, flat = _Differences(objective, x), x.astype(np.float64).ravel()
    root = math.sqrt(differences.eps)
    first = np.diag(np.where(flat, flat, 1) * math.sqrt(root))
    # Where the fit is exact, f has no size. Then the steps must still be above x's rounding.
    rises = np.nan_to_num([s @ differences.change(s) for s in first[flat != 0]], posinf=0)
    differences.energy = max(differences.energy, differences.eps * np.median([0, *rises]))
    pairs = [differences.probe(s) for s in first]
    units, null = np.array([abs(s[j]) for j, (s, _) in enumerate(pairs)]), []
    for i in range(_ROUNDS):
        is_real = [differences.is_real(*pair) for pair in pairs]
        null += [s for (s, _), real in zip(pairs, is_real, strict=True) if not real]
        S, Y = np.array(pairs)[is_real].transpose(1, 2, 0)
        values, vectors = np.linalg.eigh((S.T @ Y + Y.T @ S) / (2 * differences.energy))
        if (np.abs(values) > _WELL_SEPARATED).all() or i == _ROUNDS - 1:
            break
        lengths = np.maximum(np.abs(values), root) ** -0.5
        pairs = [differences.probe(s) for s in (S @ vectors * lengths).T]
    if (values <= 0).any():
        raise ValueError("summary needs a minimum, but f curves downwards at this fit")

    # The inverse Hessian is R Rᵀ.
    R, N = S @ vectors / np.sqrt(values * differences.energy), objective.N
    middle = np.eye(len(values))
    if robust:
        blocks = np.array_split(np.arange(N), math.ceil(N / _BLOCK_ROWS))
        parts = (
            np.array([differences.gradient(flat, np.array([i])) for i in idx]) @ R for idx in blocks
        )
        middle = sum((part.T @ part for part in parts), 0 * middle) / N
    is_undetermined = involved(np.reshape(null, (-1, flat.size)).T, units)
    return Covariance(R @ middle @ R.T / N, is_undetermined, N - len(values))
