"""Minimising the model ``g·d + d·H d / 2``: freely, or with `l1` and within bounds."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from finitesum.inputs.arrays import Array, dot
from finitesum.stepping.region import Region, distances_to_walls

Linear = Callable[[Array], Array]

#: FISTA's estimate of the largest curvature falls by this at each step, and doubles when too low.
_RELAXATION = 0.9
#: A step that leaves the region is halved so many times, before it goes only to the first wall.
_HALVINGS = 4
#: A bound on the rounds of the active-set method. The next iteration goes on from there.
_MOST_ROUNDS = 50
#: A slope below this share of `l1` is rounding.
_NEGLIGIBLE = 1e-9


def negligible_slope(region: Region) -> Array | float:
    """Return the slope up to which a coordinate at zero counts as tied with `l1`."""
    return 0.0 if region.l1 is None else _NEGLIGIBLE * region.l1


def conjugate_gradients(
    times: Linear,
    precondition: Linear,
    r: Array,
    is_done: Callable[[Array, float, float], bool],
    is_close: bool,
) -> Array:
    """Solve ``H d = r``, until `is_done(residual, fall still expected, fall so far)`.

    If the preconditioner `is_close` to the inverse, its last answer is a further step for free.
    """
    d, r, fall = np.zeros(r.shape), r.copy(), 0.0
    p = precondition(r)
    size = dot(r, p)
    while size > 0:
        Hp = times(p)
        if not (bend := dot(p, Hp)) > 0:
            return d if fall else p
        length = size / bend
        d += length * p
        r -= length * Hp
        z, before = precondition(r), size
        size, fall = dot(r, z), fall + length * size
        if is_done(r, size * max(length, 1), fall):
            return d + min(length, 1) * z if is_close and size < fall / 4 else d
        p *= size / before
        p += z
    return d


class Curvature(NamedTuple):
    """A positive semi-definite H."""

    times: Linear
    #: Solves ``H d = r`` on the coordinates of a mask. It returns d, and any null directions.
    solve: Callable[[Array, Array], tuple[Array, Array | None]]


class Model:
    """``g·(z - x) + (z - x)·H (z - x) / 2 + l1·|z|``, for z within the bounds.

    Only the `movable` coordinates change. `z` is the best point so far.
    """

    def __init__(self, H: Curvature, x: Array, g: Array, region: Region, movable: Array) -> None:
        self._H, self._x, self._g, self._region, self._movable = H, x, g, region, movable
        self.z, self._r = x, g  # r is the gradient of the quadratic at z

    def move_to(self, z: Array) -> None:
        """Go on from this point."""
        self.z, self._r = z, self._g + self._H.times(z - self._x)

    def by_fista(self, diagonal: Array, centre: Array | None, accuracy: float, most: int) -> bool:
        """Take accelerated proximal gradient steps (Beck and Teboulle, 2009), with restarts.

        `centre` has a row of the columns' means for each intercept. In its terms the steps are
        scaled by `diagonal`. Say whether they shrank to the share `accuracy` of the first.
        """
        lower, upper, l1 = self._region
        scale = np.where(self._movable & (diagonal > 0), 1 / diagonal, 0)
        shrinkage = 0.0 if l1 is None else l1 * scale
        is_bounded = np.isfinite(lower).any() or np.isfinite(upper).any()
        y, slope, curvature, run, goal = self.z, self._r, 1.0, 0, None
        for _ in range(most):
            pull = slope
            if centre is not None:
                rows = slope.reshape(centre.shape)
                pull = (rows - centre * rows[:, -1:]).ravel()
            z, threshold = y - pull * (scale / curvature), shrinkage / curvature
            z -= np.minimum(np.maximum(z, -threshold), threshold)
            if is_bounded:
                self._region.clip(z)
            d = z - y
            size = curvature * dot(d, d * diagonal)
            if centre is not None:
                z.reshape(centre.shape)[:, -1] -= np.vecdot(centre, d.reshape(centre.shape))
                d = z - y
            r = self._g + self._H.times(z - self._x)
            if dot(d, r - slope) > size:  # the step was too long
                curvature *= 2
                continue
            goal = accuracy**2 * size * curvature if goal is None else goal
            change, is_done = z - self.z, size * curvature <= goal
            run = 0 if dot(d * diagonal, change) < 0 else run + 1
            momentum, curvature = run / (run + 3), curvature * _RELAXATION
            y, slope = z + momentum * change, r + momentum * (r - self._r)
            self.z, self._r = z, r
            if is_done:
                return True
        return False

    def by_active_set(self) -> bool:
        """Minimise on a face, and free what then wants to move. Say whether nothing does."""
        region, solved, visited = self._region, None, set()
        for _ in range(_MOST_ROUNDS):
            slope = region.slope(self._r, self.z)
            box = region.smooth_box(slope, self.z)
            is_inside = (box[0] < self.z) & (self.z < box[1])
            is_pulled = (np.abs(slope) > negligible_slope(region)) & (
                self.z != np.where(slope > 0, *box)
            )
            face = self._movable & (is_inside | is_pulled)
            if solved is not None and not (face & ~solved).any():
                return True
            before = self.z
            solved = self._on_face(face, slope - self._r, *box)
            # Each round lowers the model, so only rounding can bring a face back.
            place = solved.tobytes() + np.sign(self.z).tobytes()
            if place in visited or np.array_equal(before, self.z):
                return True
            visited.add(place)
        return False

    def _on_face(self, face: Array, push: Array, low: Array, high: Array) -> Array:
        """Minimise within a box on which l1 has the slope `push`. Return the face that is left."""
        while face.any():
            z, slope = self.z, self._r + push
            d, null = self._H.solve(-slope, face)
            distances = distances_to_walls(z, d, low, high)
            if null is not None:  # the scores stay as they are along these, but l1 may fall
                fall = push @ null
                fall *= np.abs(fall) > _NEGLIGIBLE * np.abs(push).max() * np.abs(null).max(0)
                ray = distances_to_walls(z, -null @ fall, low, high)
                if ray.min() < math.inf:
                    d, distances = -null @ fall * (2 * ray.min() or 1), ray / (2 * ray.min() or 1)
            if (first := float(distances.min())) >= 1:
                self.move_to(np.clip(z + d, low, high))
                break
            for t in [*(0.5**i for i in range(_HALVINGS) if 0.5**i > first), first]:
                is_stopped = distances <= t
                self.move_to(np.where(is_stopped, np.where(d > 0, high, low), z + t * d))
                if dot(self.z - z, slope + self._r + push) < 0:  # twice the change
                    break
            face = face & ~is_stopped
        return face
