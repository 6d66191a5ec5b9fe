"""The Newton method as a solver: each iteration is a logged point."""

import math
from typing import Any

import numpy as np

from finitesum.errors import Unsound
from finitesum.inputs.arrays import Array, norm, quiet
from finitesum.inputs.objective import Objective
from finitesum.newton.descent import Descent, Iterate, Smooth, Verdict
from finitesum.newton.linear import LinearFit
from finitesum.newton.own import OwnFunctions
from finitesum.newton.starts import begin
from finitesum.options.table import NewtonOptions
from finitesum.results.record import Point, Record, Status
from finitesum.solvers.base import Ending, Solver
from finitesum.stepping.region import region_of
from finitesum.stepping.updater import Snapshot


class Newton(Solver):
    """It works in float64 whatever x0 is, and silences overflow at the points that it tries."""

    def __init__(self, start: Record, options: NewtonOptions, objective: Objective) -> None:
        self._options, self._kept, like = options, start.snapshot, start.snapshot.x
        self._k, self._logged = start.snapshot.k, start.last.k if start.log.size else -1
        self._shape, self._dtype = like.shape, like.dtype
        # A linear model wants all of one class's coordinates together.
        self._order: Any = "C" if (model := objective.model) is None else "F"
        region = region_of(
            like if model is None else like.astype(float), options.bounds, options.l1
        )
        region = region and region.part(self._flat)
        seed, self._quietly = start.seed + self._k, quiet().run
        self._smooth: Smooth[Any]
        if model is None:
            self._smooth = OwnFunctions(objective, like, region, options.ftol, seed, start.first_f)
        else:
            data = model.data.in_float64()
            self._smooth = LinearFit(data, model.loss, model.mu, region, options.ftol, seed)
            self._smooth.names = model.names
        self._earlier_passes = start.last.passes
        self._descent: Descent[Any] | None = None
        self._verdict: Verdict | None = None

    def _flat(self, x: Array) -> Array:
        return x.astype(np.float64).ravel(self._order)

    @property
    def k(self) -> int:
        return self._k

    def advance(self, deadline: float) -> None:
        with np.errstate(all="ignore"):
            descent, smooth = self._descent or self._begin(), self._smooth
            at = descent.at
            if isinstance(smooth, LinearFit) and self._k == 0 and not at.x.any():
                descent = self._descent = begin(smooth, at)
            while descent.at is at and not self._verdict:
                self._verdict = descent.iterate()
            if self._verdict and isinstance(smooth, LinearFit) and self._dtype != np.float64:
                descent.at = self._rounded(descent.at)
        self._k += descent.at is not at

    def _rounded(self, at: Iterate) -> Iterate:
        """Return the point in x0's dtype, unless that would spoil the fit."""
        smooth, x = self._smooth, at.x.reshape(self._shape, order=self._order).astype(self._dtype)
        if region := region_of(x, self._options.bounds, 0.0):
            region.clip(x)
        rounded = smooth.evaluate(self._flat(x), at)
        rise = smooth.total(rounded) - smooth.total(at)
        return (
            rounded
            if smooth.size(at, rounded) <= 1 and rise <= self._options.ftol * abs(at.f)
            else at
        )

    def is_due_to_log(self) -> bool:
        return self._logged < self._k

    def is_torn(self) -> bool:
        return True  # there is nothing to keep between logged points

    def log(self) -> tuple[Point, Snapshot]:
        smooth = self._smooth
        at = (self._descent or self._quietly(self._begin)).at
        g = at.g if smooth.region is None else self._quietly(smooth.region.projected, at.g, at.x)
        x = exact = np.asarray(at.x.reshape(self._shape, order=self._order), order="C")
        self._kept, self._logged = Snapshot(self._k, x, {}), self._k
        if self._dtype != np.float64:
            rounded = self._quietly(exact.astype, self._dtype)
            self._kept = Snapshot(self._k, rounded, {"x_in_float64": exact})
            x = rounded if np.array_equal(rounded, exact) else exact
        passes = self._earlier_passes + smooth.passes
        return Point(self._k, x, smooth.total(at), norm(g), passes, passes), self._kept

    def snapshot(self) -> Snapshot:
        return self._kept

    def ending(self) -> Ending | None:
        if (verdict := self._verdict) and verdict.is_minimum and self._descent:
            f = self._smooth.total(self._descent.at)
            return Ending(Status.CONVERGED, f"Converged to f = {f:.12g}")
        if verdict:
            return Ending(Status.STALLED, verdict.cause, verdict.advice, warns=True)
        if self._k < self._options.maxit:
            return None
        advice = "To go on, pass the result as x0 and raise maxit."
        return Ending(Status.MAXIT, f"Ran out of iterations at maxit={self._k}", advice, True)

    def last_point(self) -> Point:
        return self.log()[0]

    def _begin(self) -> Descent[Any]:
        at = self._smooth.evaluate(self._flat(self._kept.state.get("x_in_float64", self._kept.x)))
        if not math.isfinite(at.f):
            raise Unsound(f"fun returned f = {at.f}")
        if not np.isfinite(at.g).all():
            raise Unsound("fun returned a gradient with NaN or infinity")
        self._descent = Descent(self._smooth, at)
        return self._descent
