"""Solving with a Gram matrix, without squaring the condition number of the data.

A Gram matrix has lost the directions in which the scores change by under 1e-8 of the columns'
sizes. Pivoted Cholesky finds these doubtful directions. Their own Gram matrix is then measured on
the data and factorised in turn, until only rounding is left.
"""

import math
from collections.abc import Callable

import numpy as np
import scipy

from finitesum.inputs.arrays import Array

EPS = float(np.finfo(float).eps)
#: With a unit diagonal, a smaller pivot has under five sound digits.
_LEAST_PIVOT = 1e-9
#: Each round gains the digits of that pivot, and four of them exhaust float64.
_ROUNDS = 4
#: The share of a correction that may be wrong, since its own factor has few digits.
_CORRECTION_ERROR = 1e-5

#: For directions in the columns of V, returns ``H V`` and ``Vᵀ H V``, both from the scores.
Measure = Callable[[Array], tuple[Array, Array]]


def _cholesky(scaled: Array) -> Array | None:
    """Return the upper factor, or None if it would have few sound digits."""
    try:  # NumPy's, since SciPy's would start a second pool of threads
        upper = np.linalg.cholesky(scaled).T
    except np.linalg.LinAlgError:
        return None
    return upper if scipy.linalg.lapack.dpocon(upper, 1.0)[0] > _LEAST_PIVOT else None


def _solve(upper: Array, scale: Array, r: Array) -> Array:
    if r.ndim == 2:
        return np.asarray(scipy.linalg.lapack.dpotrs(upper, r * scale[:, None])[0] * scale[:, None])
    trsv = scipy.linalg.blas.dtrsv
    return np.asarray(trsv(upper, trsv(upper, r * scale, trans=1)) * scale)


class Factor:
    """The pseudo-inverse of a positive semi-definite matrix.

    Without `measure`, doubtful directions get a little curvature, and the factor is not sound.
    Directions that are known to be `null` save finding them again. Of all solutions it gives the
    shortest, with the coordinates scaled and then weighted by `metric`.
    """

    def __init__(
        self,
        H: Array,
        measure: Measure | None,
        null: Array | None = None,
        metric: Array | float = 1,
    ) -> None:
        diagonal = H.diagonal()
        self._scale = scale = np.where(diagonal > 0, diagonal, 1) ** -0.5
        self._metric, self.null, self.is_sound = metric, null, True
        self._first: Array | slice = slice(None)
        self._later: list[tuple[Array, Array, Array]] = []
        scaled = H * scale
        scaled *= scale[:, None]
        pins = self._pins()
        upper = _cholesky(scaled if pins is None else scaled + pins @ pins.T)
        if upper is not None:
            self._upper = upper
        elif measure is None or not np.isfinite(scaled).all():
            self.null, self.is_sound = None, False
            scaled = np.nan_to_num(scaled, copy=False, posinf=0, neginf=0)
            np.fill_diagonal(scaled, 1 + _LEAST_PIVOT)
            self._upper = np.linalg.cholesky(scaled).T
        else:
            self._refine(scaled, diagonal, measure)
            pins = self._pins()
        if self.null is not None and pins is not None:
            inner = pins.T @ (self.null / scale[:, None])
            self._projection = np.linalg.lstsq(inner, pins.T / scale)[0]

    def solve(self, r: Array) -> Array:
        """Return the d with ``H d = r``."""
        d = self._solve_so_far(r)
        return d if self.null is None else d - self.null @ (self._projection @ d)

    def _pins(self) -> Array | None:
        """Return orthonormal directions, in scaled coordinates, along which d is to be zero."""
        if self.null is None:
            return None
        return np.asarray(np.linalg.qr(self.null * (self._metric / self._scale)[:, None])[0])

    def _solve_so_far(self, r: Array) -> Array:
        first = self._first
        if isinstance(first, slice):
            return _solve(self._upper, self._scale, r)
        d = np.zeros(r.shape)
        if len(first):
            d[first] = _solve(self._upper, self._scale[first], r[first])
        for V, upper, scale in self._later:
            d += V @ _solve(upper, scale, V.T @ r)
        return d

    def _refine(self, scaled: Array, diagonal: Array, measure: Measure) -> None:
        self._upper, self._first, V = _split(scaled)
        V *= self._scale[:, None]
        # A score is a sum of up to n products, and the data were rounded too.
        rounding = (EPS * (2 + math.sqrt(len(scaled)))) ** 2 * diagonal
        for _ in range(_ROUNDS):
            if not V.size:
                break
            HV, gram = measure(V)
            correction = self._solve_so_far(HV)  # what V still has of the sound directions
            V, overlap = V - correction, HV.T @ correction
            gram, noise = gram - overlap, rounding @ V**2
            doubt = noise + _CORRECTION_ERROR * overlap.diagonal()
            if (np.maximum(gram.diagonal(), doubt / 2) <= noise).all():
                break
            scale = np.maximum(gram.diagonal(), doubt / _LEAST_PIVOT)
            scale = np.where(scale > 0, scale, 1) ** -0.5
            upper, sound, rest = _split(gram * scale * scale[:, None])
            if len(sound):
                self._later.append((V[:, sound], upper, scale[sound]))
            V = V @ (rest * scale[:, None])
            V /= np.abs(V / self._scale[:, None]).max(0)
        self.null = V if V.size else None


def _split(scaled: Array) -> tuple[Array, Array, Array]:
    """Return the factor of the sound columns, their places, and the doubtful directions."""
    upper, order, rank, _ = scipy.linalg.lapack.dpstrf(scaled, tol=_LEAST_PIVOT)
    rank *= bool(scaled.diagonal().max() > _LEAST_PIVOT)  # LAPACK takes the first pivot untested
    sound, doubtful = order[:rank] - 1, order[rank:] - 1
    factor, V = np.asfortranarray(upper[:rank, :rank]), np.zeros((len(scaled), len(doubtful)))
    V[doubtful, np.arange(len(doubtful))] = 1
    if rank and len(doubtful):
        V[sound] = -scipy.linalg.lapack.dtrtrs(factor, upper[:rank, rank:])[0]
    return factor, sound, V
