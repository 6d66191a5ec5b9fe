"""Measuring the curvature of a user's f near a point, by differences of its gradient."""

import math
from collections import deque
from collections.abc import Callable

import numpy as np

from finitesum.inputs.arrays import Array, norm
from finitesum.newton.descent import Iterate, Smooth
from finitesum.newton.quadratic import Linear

#: A probe's rise in f may miss its aim by this factor. A length changes by at most as much.
_LEEWAY = 1e3
#: Tries at a probe's length, rounds for the units, and probes that are averaged for their last one.
_MOST_LENGTHS, _MOST_RESCALINGS, _AVERAGED = 3, 10, 4
#: A random vector has a share of about 1 in each direction, and conjugate gradients cannot shrink
#: a share that lacks positive curvature. So a residual below this rules one out, 99 times in 100.
_UNSEEN = 0.01
#: The Newton step is solved until what it may still gain is this share of the tolerance.
_SOLVED = 0.01
#: For a smooth f, the trapezoid rule errs by less than this share of ``s·y``. A kink gives 0.5.
_SMOOTH = 0.4
#: A search for a lower point lengthens its step by this factor.
_GROWTH = 10.0
#: The most numbers to keep, so that later probes can be conjugate to earlier ones.
_KEPT_ENTRIES = 200_000


class Lower(Exception):
    """A probe has found a point that is lower than the gradient promised."""

    def __init__(self, x: Array) -> None:
        self.x = x


class Probes:
    """Small steps of the `free` coordinates, each of which should raise f by about `energy`."""

    def __init__(
        self,
        smooth: Smooth[Iterate],
        at: Iterate,
        free: Array,
        energy: float,
        rng: np.random.Generator,
    ) -> None:
        self._smooth, self._at, self._free, self.energy, self._rng = smooth, at, free, energy, rng
        self.pairs: deque[tuple[Array, Array]] = deque(maxlen=max(_KEPT_ENTRIES // free.size, 2))
        self.count = 0

    def _near(self, s: Array) -> Iterate:
        x = self._at.x + s
        if self._smooth.region is not None:
            self._smooth.region.clip(x)
        return self._smooth.evaluate(x, self._at)

    def change(self, s: Array) -> Array:
        """Return ``H s``. Coordinates that would cross a bound are probed the other way."""
        at, region = self._at, self._smooth.region
        if (
            region is not None
            and (out := (at.x + s < region.lower) | (at.x + s > region.upper)).any()
        ):
            return np.asarray((self._near(s * ~out).g - self._near(-s * out).g) * self._free)
        return np.asarray((self._near(s).g - at.g) * self._free)

    def _ratios(self, units: Array) -> Array:
        """Return a random estimate of each row's norm, for the Hessian in these units."""
        step, signs = math.sqrt(self.energy), self._rng.integers(2, size=units.size) * 2.0 - 1
        return np.asarray(np.abs(self.change(step * units * signs * self._free)) * units / step)

    def units(self, guess: Array) -> Array:
        """Return the units in which each coordinate has a curvature of about 1, or a fair guess.

        This is Ruiz's equilibration (2001), with random signs in place of the rows' norms.
        """
        units, is_seen = guess, ~self._free
        for i in range(_MOST_RESCALINGS):
            if not np.isfinite(found := self._ratios(units)).all():
                units = units / _LEEWAY
                continue
            is_idle = ~self._free | ((found == 0) & (self._at.g == 0))
            is_seen = (is_seen | is_idle | (found > 1 / _LEEWAY)) & (found < _LEEWAY)
            if is_seen.all():
                break
            if i or found.max() > _LEEWAY:  # at first, signs may have cancelled by chance
                units = units * np.where(is_idle, 1, np.maximum(found, _LEEWAY**-2) ** -0.5)
        if units is not guess:
            found = np.sqrt(np.mean([self._ratios(units) ** 2 for _ in range(_AVERAGED)], 0))
            units = units * np.where((found > 0) & (found < np.inf), found, 1) ** -0.5
        return units

    def _probe(self, p: Array, bend: float, tolerance: float) -> tuple[Array, Array] | None:
        """Return a step along p of the right energy, and its change of the gradient."""
        pair, rise = None, 0.0
        s = first = p * math.sqrt(self.energy / bend)
        for _ in range(_MOST_LENGTHS):
            y = self.change(s)
            self.count += 1
            if not np.isfinite(y).all():
                s = s / _LEEWAY
                continue
            pair, rise = (s, y), float(s @ y) / self.energy
            if 1 / _LEEWAY < abs(rise) < _LEEWAY:
                break
            s = s * max(abs(rise), _LEEWAY**-2) ** -0.5
        if pair is not None and (rise <= 1 / _LEEWAY or abs(pair[0]).max() > abs(first).max()):
            # f curves downwards here, or hardly at all.
            self.look_along(pair[0], tolerance + self._smooth.noise(self._at))
        if pair is None or abs(rise) <= 1 / _LEEWAY:
            return None
        return pair[0], math.copysign(1, rise) * pair[1]

    def look_along(self, s: Array, tolerance: float) -> None:
        """Raise `Lower` if f falls, either way along s, by more than the tolerance."""
        total, f = self._smooth.total, self._smooth.total(self._at)
        for sign in 1, -1:
            best, fall = self._at, 0.0
            for length in _GROWTH ** np.arange(_MOST_RESCALINGS):
                there = self._near(sign * length * s)
                # A fall that only keeps pace with the length is the gradient's, not a saddle's.
                if not (
                    2 * _GROWTH * fall < f - total(there) < math.inf and np.isfinite(there.g).all()
                ):
                    break
                best, fall = there, f - total(there)
            if fall > tolerance:
                raise Lower(best.x)

    def check(self, s: Array, noise: float, tolerance: float) -> tuple[float, float] | None:
        """Return the trapezoid rule's error along s and ``s·y``, if no smooth f would have them.

        Raise `Lower` if f there is lower by more than the tolerance.
        """
        at, there = self._at, self._near(s)
        s = there.x - at.x
        bend = abs(float(s @ (there.g - at.g)))
        error = there.f - at.f - float(s @ (there.g + at.g)) / 2
        if error > _SMOOTH * bend + noise or error < -bend / 2 - noise:
            return abs(error), bend
        if -math.inf < self._smooth.total(there) < self._smooth.total(at) - tolerance:
            raise Lower(there.x)
        return None

    def explore(
        self,
        r: Array,
        inverse: Linear,
        is_done: Callable[[Array, float], bool],
        most: int,
        tolerance: float,
    ) -> tuple[Array, Array]:
        """Solve ``H d = r`` by conjugate gradients, in `most` probes. Return d and the rest."""
        d = np.zeros(r.size)
        for s, y in self.pairs:
            length = float(s @ r) / float(s @ y)
            d, r = d + length * s, r - length * y
        while len(self.pairs) < np.count_nonzero(self._free) and self.count < most:
            p = inverse(r)
            if not (expected := float(r @ p)) > 0 or is_done(r, expected):
                break
            for s, y in self.pairs:
                p -= float(y @ p) / float(s @ y) * s
            if (pair := self._probe(p, expected, tolerance)) is None:
                break
            s, y = pair
            self.pairs.append(pair)
            length = float(s @ r) / float(s @ y)
            d, r = d + length * s, r - length * y
        return d, r

    def newton_step(
        self, g: Array, inverse: Linear, units: Array, most: int, tolerance: float
    ) -> Array:
        """Return ``-H⁻¹ g``. If that gains little, look for flat and downward directions too."""
        first = float(g @ inverse(g))
        goal = _SOLVED * max(min(first, tolerance), _SOLVED * first)
        d, rest = self.explore(-g, inverse, lambda r, expected: expected <= goal, most, tolerance)
        d += inverse(rest)
        if -float(g @ d) / 2 <= tolerance:
            shares = self._rng.standard_normal(g.size) * self._free / units
            most += self.count // 2 + 2
            self.explore(shares, inverse, lambda r, _: norm(r * units) < _UNSEEN, most, tolerance)
        return d
