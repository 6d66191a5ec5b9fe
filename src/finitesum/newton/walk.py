"""A linear model's fits for one weight of `l1` after another, each from those before."""

import math
from typing import Any

import numpy as np

from finitesum.inputs.arrays import Array
from finitesum.losses import Loss
from finitesum.newton.descent import Descent, Verdict
from finitesum.newton.factor import EPS
from finitesum.newton.linear import LinearFit
from finitesum.newton.quadratic import Model
from finitesum.newton.starts import begin
from finitesum.stepping.region import Region

#: An exact step then moves no score by over 0.01 units. It is taken, and leaves about its square.
#: That does not hold for Huber's loss, whose curvature jumps.
_FTOL, _FTOL_WITH_JUMPS = 1e-6, 1e-10
#: Least squares is solved from its Gram matrix alone, while that gives f to this share.
_GRAM_ACCURACY = 1e-9
#: FISTA only has to find the face, for the active-set method to finish.
_FISTA_ACCURACY, _FISTA_STEPS = 0.03, 30
_MOST_ITERATIONS = 1000
_UNFINISHED = Verdict(False, "Ran out of iterations")


class Walk:
    """It starts with the intercept alone. `penalized` and each x are flat, as in `LinearFit`."""

    def __init__(
        self, data: Any, loss: Loss, mu: float, penalized: Array, names: Any, fits: int
    ) -> None:
        self._penalized, side = penalized, np.where(penalized, 0, np.inf)
        ftol = _FTOL if loss.has_link or loss.is_quadratic else _FTOL_WITH_JUMPS
        self._fit = fit = LinearFit(data, loss, mu, Region(-side, side, None), ftol)
        fit.names, fit.near, self._verdict = names, math.inf, Verdict(True)
        self._start = at = fit.evaluate(np.zeros(penalized.size))
        self._gram = fit.constant_hessian(at, fits)
        if data.intercept:
            descent = begin(fit, at)
            for _ in range(2):  # once more, since the largest weight should be exact
                self._verdict = descent.complete(_MOST_ITERATIONS) or _UNFINISHED
            self._start = descent.at
        #: The least weight at which all coefficients are zero.
        self.largest = float(np.abs(self._start.g * penalized).max())
        self._known, self._at = [(self.largest, self._start.x)], self._start

    def to(self, l1: float) -> tuple[Array, Verdict]:
        """Return the fit for a weight that is no larger than the last."""
        if l1 < self._known[-1][0]:
            region = Region(np.array(-np.inf), np.array(np.inf), l1 * self._penalized)
            x = self._predicted(l1)
            if (exact := self._from_gram(x, region)) is None:
                self._fit.set_region(region)
                descent = Descent(self._fit, self._fit.evaluate(x, self._at), is_near=True)
                self._verdict = descent.complete(_MOST_ITERATIONS) or _UNFINISHED
                self._at, exact = descent.at, descent.at.x
            self._known = [self._known[-1], (l1, exact)]
        return self._known[-1][1], self._verdict

    def _predicted(self, l1: float) -> Array:
        """Go on along the line through the last two fits, as far again at most, or until zero."""
        (before, old), (last, x) = self._known[0], self._known[-1]
        ahead = x + (x - old) * (min((last - l1) / (before - last), 1) if before > last else 0)
        return np.where((ahead * x > 0) | (self._penalized == 0), ahead, 0)

    def _from_gram(self, x: Array, region: Region) -> Array | None:
        """Return the minimum of least squares with no pass over the data, if rounding allows."""
        if (gram := self._gram) is None:
            return None
        start, diagonal = self._start, gram.H.diagonal()
        model = Model(
            gram.as_hessian(exactly=True), start.x, start.g, region, np.ones(x.size, bool)
        )
        model.move_to(x)
        model.by_fista(*gram.hessian.scales(gram.H, region), _FISTA_ACCURACY, _FISTA_STEPS)
        is_solved, step = model.by_active_set(), model.z - start.x
        if is_solved and EPS * float(diagonal @ step**2) < _GRAM_ACCURACY * start.f:
            return model.z
        self._gram = None
        return None
