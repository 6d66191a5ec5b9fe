"""The oracle for a user's own functions. Curvature comes from `hessian`, or from differences."""

import functools
import math

import numpy as np

from finitesum.arrays import Array, precision, real_array
from finitesum.objective import Objective
from finitesum.solvers.newton.curvature import Curvature, Diagonal, Spectrum
from finitesum.solvers.newton.differences import Differences
from finitesum.solvers.newton.oracle import (
    MOST_MATRIX_ROWS,
    SAMPLES_PER_COORDINATE,
    Iterate,
    Oracle,
)
from finitesum.stepping.region import Region
from finitesum.stepping.sparse_gradient import as_dense

#: A call's fixed cost, in samples, and the cost of a sample in a batch over one in `fun`.
_CALL_COST, _BATCH_COST = 300, 2
#: Passes that are worth spending on a Hessian before the first step.
_CHEAP = 10
#: Passes after which the scales of the coordinates are worth measuring.
_RESCALE = 40
#: Below this `ftol`, convergence is proven with a Hessian whatever that costs.
_STRICT = 1e-7


#: The first damping, for a Hessian scaled to a unit diagonal. Each full step divides it by 5.
_DAMPING = 1e-3


class OwnFunctions(Oracle):
    """It starts as plain L-BFGS, and takes a Hessian once the iterations have cost as much."""

    def __init__(
        self, objective: Objective, like: Array, region: Region | None, rng: np.random.Generator
    ) -> None:
        self.N, self._objective, self._like, self._rng = objective.N, objective, like, rng
        self._hessian = objective.hessian
        self._differences = Differences(like.size, region)
        self._size = min(self.N, max(SAMPLES_PER_COORDINATE * like.size, 1000))
        self._is_diagonal = False  # whether that is all that `hessian` gives
        self._has_matrix = self._hessian is not None or like.size <= MOST_MATRIX_ROWS
        self._is_matrix_due = self._hessian is not None or (
            self._has_matrix and self._cost() <= _CHEAP
        )
        self._has_missed = False  # whether the last sample lacked a coordinate that matters
        self._matrix_f = math.nan  # f where the last matrix was taken
        self._scales: Diagonal | None = None
        self._curvature_passes = self._scales_passes = 0.0  # the count when each was taken

    def evaluate(self, x: Array) -> Iterate:
        point = self._as_given(x)
        f, g = self._objective.value(point)
        self.passes += 1
        x = point.astype(np.float64).ravel()
        if g is None:
            self.eps = precision(point)
            return Iterate(x, f, self._batch_gradient(x, np.arange(self.N)))
        self.eps = precision(point, g)
        return Iterate(x, f, g.astype(np.float64).ravel())

    def curvature(
        self, at: Iterate, movable: Array | None, pull: Array, tolerance: float
    ) -> Curvature:
        curvature: Curvature
        if self._is_matrix_due or self._is_paid_for():
            curvature = self._from_hessian(at)
        elif self._scales is None:  # for a first step that would bring f to zero
            size = float(pull @ pull)
            scale = size / abs(at.f) if at.f else math.sqrt(size)
            curvature = self._scales = Diagonal(np.full(at.x.size, scale or 1.0))
        else:
            curvature = self.scales(at)
        self._curvature_passes = self.passes
        return curvature

    def scales(self, at: Iterate) -> Diagonal:
        is_recent = self._scales_passes and self.passes <= self._scales_passes + _RESCALE
        if self._scales is None or not is_recent:
            guess = np.ones(at.x.size) if self._scales is None else self._scales.diagonal
            found = self._differences.scales(self._gradient, at, guess, self.eps, self._rng)
            self._scales, self._scales_passes = Diagonal(found), self.passes
        return self._scales

    def is_outdated(self, at: Iterate, age: int, progress: float) -> bool:
        spent = self.passes - self._curvature_passes
        if math.isnan(self._matrix_f):
            return self._is_paid_for() or spent > max(_RESCALE, self._curvature_passes)
        return spent >= self._cost() and progress > 0.2

    def staleness(self, at: Iterate, tolerance: float) -> float:
        return 1 if self._matrix_f - at.f <= 100 * tolerance else math.inf

    def prepare_proof(self, ftol: float) -> bool:
        is_dear = ftol >= _STRICT and self._cost() > max(_CHEAP, self.passes / 2)
        if is_dear or self._is_diagonal or not self._has_matrix:
            return False
        self._is_matrix_due, self._size = True, self.N if self._has_missed else self._size
        return True

    def try_harder(self) -> bool:
        if not self._has_matrix:
            return False
        if math.isnan(self._matrix_f):
            self._is_matrix_due = True
        elif self._size < self.N:
            self._size = min(4 * self._size, self.N)
        elif self._hessian is None and not self._differences.is_central:
            self._differences.is_central = True
        else:
            return False
        return True

    def adapt(self, t: float, age: int, progress: float) -> None:
        if t >= 0.5:
            self.damping /= 5
        elif age == 1 and not math.isnan(self._matrix_f):
            self.damping = min(max(self.damping * 4, 1e-12), 1)
            self._size = min(2 * self._size, self.N)

    def _is_paid_for(self) -> bool:
        return self._has_matrix and self.passes >= self._cost()

    def _cost(self) -> float:
        """Return the cost of a Hessian, in calls of `fun`."""
        n = self._like.size
        calls = n if self._hessian is None else 5 if self._is_diagonal else n / 10
        return calls * min(1, (_BATCH_COST * self._size + _CALL_COST) / (self.N + _CALL_COST))

    def _from_hessian(self, at: Iterate) -> Curvature:
        N = self.N
        if _BATCH_COST * self._size >= N:
            self._size = N
        idx = np.arange(N) if self._size == N else np.sort(self._rng.choice(N, self._size, False))
        if self._hessian is not None:
            H = self._called_hessian(at.x, idx)
        elif self._size == N:
            H = self._differences.hessian(self._gradient, at, at.g, self.eps)
        else:
            gradient = functools.partial(self._batch_gradient, idx=idx)
            H = self._differences.hessian(gradient, at, gradient(at.x), self.eps)
        if math.isnan(self._matrix_f):
            self.damping = _DAMPING
        self._matrix_f, self._is_matrix_due = at.f, True
        if H.ndim == 2:
            spectrum = Spectrum(H, lambda: self.damping)
            self._has_missed = idx.size < N and bool(at.g[H.diagonal() == 0].any())
            spectrum.is_sound = self._differences.is_exact_enough and not self._has_missed
            return spectrum
        self._is_diagonal, sizes = True, np.abs(H)
        typical = np.median(sizes[sizes > 0]) if H.any() else 1  # for what the sample has missed
        self._scales = Diagonal(np.where(sizes > 0, sizes, typical))
        return self._scales

    def _called_hessian(self, x: Array, idx: Array) -> Array:
        self.passes += idx.size / self.N
        n = x.size
        demand = f"hessian(x, idx) must return a finite array of shape ({n}, {n}) or ({n},)"
        H = np.atleast_1d(real_array(self._hessian(self._as_given(x), idx), demand))
        if H.shape not in ((n, n), (n,)):
            raise ValueError(f"{demand}; got shape {H.shape}")
        if not np.isfinite(H).all():
            raise ValueError(f"{demand}; got NaN or infinity")
        return H.astype(np.float64)

    def _gradient(self, x: Array) -> Array:
        there = self.try_at(x)
        return there.g if math.isfinite(there.f) else np.full(x.size, np.nan)

    def _batch_gradient(self, x: Array, idx: Array) -> Array:
        point = self._as_given(x)
        self.passes += idx.size / self.N
        g = as_dense(self._objective.pgfun(point, idx.copy()), point, "pgfun")
        return g.astype(np.float64).ravel()

    def _as_given(self, x: Array) -> Array:
        return x.astype(self._like.dtype).reshape(self._like.shape)
