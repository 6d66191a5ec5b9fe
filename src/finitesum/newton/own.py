"""A user's own functions as the Newton method sees them. They are judged by ``f - f*``.

The model comes from L-BFGS, on top of a Hessian where one is given or a sample makes it cheap.
For the last test, probes of the gradient measure the true curvature.
"""

import contextlib
import functools
import math

import numpy as np

from finitesum.inputs.arrays import Array, norm, precision
from finitesum.inputs.objective import RANDOM_FUN, Objective
from finitesum.inputs.sparse_gradient import as_dense
from finitesum.newton.descent import IMPRECISE, Iterate, Smooth, Step, Verdict
from finitesum.newton.estimate import Estimate, checked_hessian
from finitesum.newton.probes import Lower, Probes
from finitesum.newton.quadratic import Linear
from finitesum.stepping.region import Region, distances_to_walls

#: The coordinates' units are measured after so many calls, and again whenever those have doubled.
_RESCALE = 40
#: The last test may take so many probes, or this share of the calls so far.
_PROBES, _PROBE_SHARE = 12, 1 / 4
#: f is right to so many roundings, and a probe raises it by so many times that.
_ROUNDINGS, _ENERGY = 4, 1e3
#: A probe also changes at least this power of the precision in x, so that its difference is sound.
_SHORTEST = 0.625
#: f is held against its gradient over a rise of this share of it. So many faults end the run.
_CHECKED, _MOST_FLAWS = 1e-6, 3
#: A growth of x, or a fall of f, by this factor means that there is no minimum.
_FAR = 1e50

#: What functions such as math.log raise outside their domains. At a trial point, that means NaN.
_DOMAIN_ERRORS = ArithmeticError, ValueError

_RANDOM = Verdict(False, "Cannot compare values of f", RANDOM_FUN)
_MISMATCH = Verdict(False, "Stalled", "The gradient does not match f: test it with check_gradient.")
_KINKS = Verdict(False, "Stalled", "f seems to have kinks: use l1 or bounds, or a smooth loss.")
_ENDLESS = Verdict(
    False,
    "There seems to be no finite minimum, since f goes on falling as x grows",
    "f may be unbounded below, or the classes separable: add a penalty or bounds.",
)
_IMPRECISE = Verdict(
    False,
    IMPRECISE,
    "Try float64 and centred, scaled columns. Look for kinks in f, and run check_gradient.",
)


class OwnFunctions(Smooth[Iterate]):
    """`fun` gets x in the shape and the dtype of `like`."""

    line_accuracy, near, patience = 0.9, 0.0, 5

    def __init__(
        self,
        objective: Objective,
        like: Array,
        region: Region | None,
        ftol: float,
        seed: int,
        first_f: float,
    ) -> None:
        self._objective, self._like, self.region, self._ftol = objective, like, region, ftol
        self._rng, self._first_f = np.random.default_rng(seed), first_f
        self._x0, self._eps = like.astype(np.float64).ravel(), precision(like)
        self._estimate = Estimate(like.size, objective.N, objective.hessian is not None)
        self._all = np.ones(like.size, bool)
        self._last: Iterate | None = None
        # The calls of `fun` so far, and at which the units and a Hessian are next due.
        self._calls, self._units_due, self._passes = 0, _RESCALE, 0.0
        self._hessian_due = 0.0 if objective.hessian else self._estimate.price
        # What the last step promised, the least gap that can show, and the rounding of f.
        self._gap, self._floor, self._noise, self._measured_noise = math.inf, 0.0, 0.0, 0.0
        self._flaws: list[Verdict] = []
        self._error: Exception | None = None
        self._reach: float | None = None  # the size of x after the first step

    @property
    def passes(self) -> float:
        return self._passes

    def evaluate(self, x: Array, origin: Iterate | None = None) -> Iterate:
        point = self._as_given(x)
        self._passes, self._calls = self._passes + 1, self._calls + 1
        x = x if point.dtype == x.dtype else point.astype(np.float64).ravel()
        try:
            f, g = self._objective.value(point)
            if g is None:
                g = self._batch_gradient(x, np.arange(self._objective.N)).astype(point.dtype)
        except _DOMAIN_ERRORS as error:
            if origin is None:
                raise
            self._error = error
            return Iterate(x, math.nan, np.full(x.size, np.nan))
        at = Iterate(x, f, g.astype(np.float64).ravel() if math.isfinite(f) else x * np.nan)
        if origin is None:
            self._eps = precision(point, g)
            self._first_f = self.total(at) if math.isnan(self._first_f) else self._first_f
            # The first step has a length of 1 or of a tenth of x, or brings a parabola to zero.
            size = norm(at.g) or 1.0
            self._estimate.memory.scale = min(max(1, norm(x) / 10), 2 * abs(f) / size or 1) / size
        return at

    def _as_given(self, x: Array) -> Array:
        return x.astype(self._like.dtype, copy=False).reshape(self._like.shape)

    def _batch_gradient(self, x: Array, idx: Array) -> Array:
        point = self._as_given(x)
        self._passes += idx.size / self._objective.N
        g = as_dense(self._objective.pgfun(point.copy(), idx.copy()), point, "pgfun")
        return g.astype(np.float64).ravel()

    def step(self, at: Iterate, exactly: bool) -> Step:
        slope, free, landing, memory = at.g, self._all, None, self._estimate.memory
        if self.region is not None:
            slope = self.region.slope(at.g, at.x)
            box = self.region.smooth_box(slope, at.x)
            # A coordinate whose own step would reach a wall goes there, and the others are solved
            # for (Bertsekas, 1982).
            wall = np.where(slope > 0, *box) - at.x
            free = np.abs(wall) > np.abs(slope) * self._estimate.units() ** 2
            free |= (at.g == 0) & (slope == 0) & (box[0] < box[1]) & (self.region.l1 is None)
            landing = np.where(free | (slope == 0), 0, wall)
        g = slope if landing is None else slope * free
        inverse = memory.solve if landing is None else self._inverse_on(free)
        self._learn(at, free)
        self._set_noise(at)
        if not float(g @ (d := -inverse(g))) <= 0:  # rounding has spoilt the memory
            memory.clear()
            d = -inverse(g)
        self._gap, is_exact = -float(g @ d) / 2, False
        if exactly or self._gap <= self._tolerance(at):
            try:
                d, is_exact = self._probed(at, g, free, inverse, d)
                if landing is not None and -float(g @ d) / 2 > self._tolerance(at):
                    return Step(self._to_first_wall(at, g, free, d, *box), False)
            except Lower as lower:
                self._gap = math.inf
                return Step(lower.x, False)
            self._gap = abs(float(g @ d)) / 2
        if landing is None:
            return Step(at.x + d, is_exact)
        self._gap -= float(slope @ landing)
        # A step that a wall bends need not lead downhill, but a short enough one does.
        while float(slope @ ((target := np.clip(at.x + d + 2 * landing, *box)) - at.x)) > 0:
            d /= 2
        return Step(target, is_exact)

    def _inverse_on(self, free: Array) -> Linear:
        return lambda r: self._estimate.memory.solve(r) * free

    def _to_first_wall(
        self, at: Iterate, g: Array, free: Array, d: Array, low: Array, high: Array
    ) -> Array:
        """Follow a Newton step unbent, since in a narrow valley any bend leads uphill."""
        while (is_blocked := (distances := distances_to_walls(at.x, d, low, high)) == 0).any():
            free = free & ~is_blocked
            d = self._probed(at, g * free, free, self._inverse_on(free), d * free)[0]
        t = min(float(distances.min()), 1)
        return np.where(distances <= t, np.where(d > 0, high, low), at.x + t * d)

    def _learn(self, at: Iterate, free: Array) -> None:
        """Update the model with the last step, and buy better curvature when that is due."""
        last, self._last, estimate = self._last, at, self._estimate
        if last is not None and last is not at:
            s, y = at.x - last.x, at.g - last.g
            estimate.memory.add(s, y if free is self._all else y * (free | (s != 0)))
        if self._calls >= self._hessian_due:
            self._hessian_due = self._calls + max(estimate.price, self._calls / 2)
            if np.isfinite(H := self._hessian(at)).all():
                estimate.take_hessian(H, free, self._eps)
        elif self._calls >= self._units_due and not estimate.has_matrix:
            self._measure_units(at, free)

    def _hessian(self, at: Iterate) -> Array:
        N, given = self._objective.N, self._objective.hessian
        idx = np.sort(self._rng.choice(N, self._estimate.samples, replace=False))
        if given:
            self._passes += idx.size / N
            return checked_hessian(given(self._as_given(at.x).copy(), idx), at.x.size)
        with contextlib.suppress(*_DOMAIN_ERRORS):
            gradient = functools.partial(self._batch_gradient, idx=idx)
            return self._estimate.differences(gradient, at, self.region, self._eps)
        return np.array(math.nan)

    def _measure_units(self, at: Iterate, free: Array) -> None:
        guess = self._estimate.units()
        if (units := self._probes(at, free).units(guess)) is not guess:
            self._estimate.take_units(units)
        self._units_due = 2 * max(self._calls, _RESCALE)

    def _set_noise(self, at: Iterate) -> None:
        f, rounding = abs(self.total(at)), _ROUNDINGS * self._eps
        size = self._estimate.size_of(at.x)
        if f < rounding * abs(self._first_f):  # the start gives a scale to a minimum at zero
            size += self._start_size()
        self._floor = rounding * (f + rounding * size)
        self._noise = self._floor + rounding * math.sqrt(f) * math.sqrt(size) + self._measured_noise

    def _start_size(self) -> float:
        return min(self._estimate.size_of(self._x0), abs(self._first_f))

    def noise(self, at: Iterate) -> float:
        return self._noise

    def _tolerance(self, at: Iterate) -> float:
        f = self.total(at)
        return max(self._ftol * min(abs(f), self._first_f - f), self._floor)

    def _probes(self, at: Iterate, free: Array) -> Probes:
        least = self._eps ** (2 * _SHORTEST) * self._estimate.size_of(at.x)
        return Probes(self, at, free, max(_ENERGY * self._noise, least) or self._eps**2, self._rng)

    def _probed(
        self, at: Iterate, g: Array, free: Array, inverse: Linear, d: Array
    ) -> tuple[Array, bool]:
        """Return the Newton step from the true curvature, and whether f let that be measured."""
        self._measure_units(at, free)
        self._set_noise(at)
        probes, estimate, tolerance = self._probes(at, free), self._estimate, self._tolerance(at)
        if flaw := self._flaw(at, probes, d):
            self._flaws.append(flaw)
            return d, False
        if self._noise > tolerance:  # x has gone far, perhaps along a valley that probes miss
            probes.look_along((at.x - self._x0) / 100, tolerance + self._noise)
        most = int(max(_PROBES, _PROBE_SHARE * self._calls))
        d = probes.newton_step(g, inverse, estimate.units(), most, tolerance)
        for pair in probes.pairs:
            estimate.memory.add(*pair, rescales=False)
        # An x that has run so far that the fall in f has lost half its digits proves nothing.
        way = estimate.size_of(at.x - self._x0)
        has_run_far = way > max(estimate.size_of(at.x) / 4, abs(self.total(at)))
        is_blurred = 0 < self._first_f - self.total(at) < self._noise / math.sqrt(self._eps)
        steeper = min(d, -inverse(g), key=lambda step: float(g @ step))
        return steeper, not (has_run_far and is_blurred)

    def _flaw(self, at: Iterate, probes: Probes, d: Array) -> Verdict | None:
        """Hold f against its gradient, and say why they disagree if that is not rounding."""
        # Going on along the step shows an inflection, and a random way a kink or a wrong gradient.
        way = self._rng.standard_normal(d.size) * self._estimate.units() / math.sqrt(d.size)
        way += d / math.sqrt(2 * self._gap) if self._gap > 0 else 0
        f, least_fall = self.total(at), self._tolerance(at) + self._noise
        energy = max(10 * probes.energy, _CHECKED * min(abs(f), self._first_f - f))
        if not (mismatch := probes.check(way * math.sqrt(energy), self._noise, least_fall)):
            return None
        if self._objective.is_random(self._as_given(at.x), at.f, self._first_f):
            return _RANDOM
        # f may be the difference of larger terms. Then a longer probe agrees.
        error, bend = mismatch
        noise = _ROUNDINGS * self._eps * (self._start_size() + self._estimate.size_of(at.x))
        if error <= noise and not probes.check(way * math.sqrt(_ENERGY * noise), noise, math.inf):
            self._measured_noise = self._noise = max(self._noise, noise)
            probes.energy = max(probes.energy, _ENERGY * noise)
            return None
        return _KINKS if error <= bend else _MISMATCH

    def size(self, at: Iterate, end: Iterate) -> float:
        fall = self.total(at) - self.total(end) - self._noise  # the step must bear the estimate out
        gap, tolerance = fall if fall > self._gap else self._gap, self._tolerance(at)
        return gap / tolerance if tolerance else 0.0 if gap <= 0 else math.inf

    def obstacle(self, at: Iterate, end: Iterate) -> Verdict | None:
        if len(self._flaws) >= _MOST_FLAWS:
            return self._flaws[-1]
        f, size, first = self.total(at), norm(at.x), abs(self._first_f)
        if self._reach is None:
            self._reach = norm(end.x)
            if self._objective.is_random(self._as_given(at.x), at.f):
                return _RANDOM
        has_vanished = self._noise < f < first / _FAR and size > 10 * self._reach
        has_run_off = size > _FAR * max(self._reach, 1) or f < -_FAR * max(first, 1)
        return _ENDLESS if has_vanished or has_run_off else None

    def why_stuck(self, at: Iterate, end: Iterate) -> Verdict:
        if self.total(at) * self._eps < -max(abs(self._first_f), 1):
            return _ENDLESS
        if self._flaws or math.isfinite(end.f):
            return self._flaws[-1] if self._flaws else _IMPRECISE
        why = "is not finite" if self._error is None else f"raises {self._error!r}"
        advice = f"f {why} just beyond x: give bounds that keep x where it is."
        return Verdict(False, "Stalled", advice)
