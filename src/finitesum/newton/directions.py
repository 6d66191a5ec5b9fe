"""A linear model's Newton step, by the cheapest means that has proved good enough.

Conjugate gradients on the true Hessian are preconditioned by its diagonal, or by a matrix from a
sample of the rows. A matrix from all rows needs none. The rule is to rent before buying: a
matrix is taken once the products with the Hessian have cost as much as it would.
"""

import functools
import math
from typing import Any

from finitesum.inputs.arrays import Array, dot
from finitesum.newton.hessian import Hessian
from finitesum.newton.preconditioners import ByClass, Diagonal, Matrix, dense_columns, is_same
from finitesum.newton.prices import CHEAP, Offer, best_offer
from finitesum.newton.quadratic import Curvature, Model, conjugate_gradients
from finitesum.newton.sums import Design
from finitesum.stepping.region import Region

#: Rows for each column in the first sample. Its matrix is then right to about a quarter.
_ROWS_PER_COLUMN = 20
#: A sample grows by this factor when its matrix has not saved its cost.
_GROWTH = 4
#: The products that a first matrix is sure to save. If the Hessian is constant, it saves more.
_CREDIT, _CREDIT_IF_CONSTANT = 10, 30
#: The relative accuracy of a step: far from the minimum, for the last test, and if one is enough.
_ROUGH, _FINE, _FINAL = 0.25, 0.05, 1e-7
#: A residual of so many units of the scores is rounding.
_ROUNDING = 1e-12
_MOST_FISTA_STEPS = 1000
#: How far the scores may drift from a matrix that is the model itself, as it is with walls, and
#: from one for an exact step, which curvature that is gone would shorten.
_STALE, _STALE_IF_EXACT = 0.5, 10.0

Guess = Matrix | ByClass | Diagonal


class Directions:
    """Finds steps, and keeps the accounts."""

    def __init__(self, design: Design, seed: int) -> None:
        self._design, self._seed, self._is_constant = design, seed, design.loss.is_quadratic
        self._rows_per_column: float = _ROWS_PER_COLUMN
        self._credit = _CREDIT_IF_CONSTANT if self._is_constant else _CREDIT
        self._rent = self._price_paid = 0.0  # the rent is the products since the last matrix
        self.has_walls = False
        self.matrix: Matrix | ByClass | None = None
        #: How far the scores have moved since the matrix.
        self.drift = 0.0

    def note(self, move: float) -> None:
        """Take account of the last step's largest change of a score."""
        if self._design.loss.has_link:
            self.drift += move
        elif not self._is_constant:
            self.drift = math.inf  # Huber's curvature jumps

    @functools.cached_property
    def _dense_columns(self) -> Array:
        return dense_columns(self._design.data, math.prod(self._design.loss.scores))

    def _offer(self, columns: int, whole: bool = False) -> Offer:
        rows = math.inf if whole else self._rows_per_column * columns
        ample = self._credit if self._is_constant else CHEAP
        return best_offer(self._design, columns, rows, self.has_walls, ample)

    def is_matrix_cheap(self) -> bool:
        """Say whether every step will take a matrix from all the rows and columns."""
        offer = self._offer(self._design.shape[-1])
        return offer.rows == math.inf and offer.price <= CHEAP

    def can_afford_all_columns(self) -> bool:
        """Say whether a matrix of all the columns is there, or worth buying at once."""
        price = self._offer(self._design.shape[-1]).price
        if not self._is_constant:
            return price <= 2 * CHEAP
        return price <= self._credit or bool(self.matrix and self.matrix.hessian.columns is None)

    def buy_whole(self, hessian: Hessian, known: Any, fits: int) -> Matrix | None:
        """Take a matrix from all rows now, if it costs less than it saves in so many fits."""
        if self._offer(hessian.shape[-1], whole=True).price > fits * _CREDIT:
            return None
        self.matrix = Matrix(hessian, known=known)
        return self.matrix

    def find(
        self,
        hessian: Hessian,
        x: Array,
        g: Array,
        walls: tuple[Region, Array] | None,
        unit: float | None,
        known: Any,
    ) -> tuple[Array, bool, Array]:
        """Return the model's minimiser, whether it is exact, and what it lacked curvature for.

        A `unit` of the scores asks for an exact step.
        """
        exactly, columns = unit is not None, hessian.shape[-1]
        while True:
            offer = self._offer(columns)
            most_drift = _STALE if walls else _STALE_IF_EXACT if exactly else math.inf
            guess = self._shop(hessian, offer, most_drift, known)
            is_true, has_matrix = guess.is_whole and self.drift == 0, guess is self.matrix
            accuracy = _FINAL if self._is_constant and not walls else _ROUGH
            if exactly:  # under a link, the curvature is at least exp(-drift) of the matrix's
                accuracy = _FINE * (math.exp(min(1 - self.drift, 0) / 2) if has_matrix else 1)
            system = _System(hessian, guess, accuracy, unit, offer.price + _CREDIT - self._rent)
            if walls:
                z, is_solved = _within(system, guess, x, g, *walls, is_true)
            else:
                z = x - (guess.inverse(None, True)[0](g) if is_true else system.solve(g, None)[0])
                is_solved = True
            lost, is_solved = guess.lost(), is_solved and system.is_solved
            self._rent += max(system.products - has_matrix, 0)
            if has_matrix and self.drift == 0 and system.products > offer.price + CHEAP:
                self._rows_per_column *= _GROWTH
            if lost.any() and not guess.is_whole and self._offer(columns, True).price < math.inf:
                self._rows_per_column = math.inf  # the sample may be to blame
            elif not exactly or system.is_solved or offer.price == math.inf:
                is_exact = exactly or (is_true and not walls)
                return z, is_exact and is_solved and not lost.any(), lost
            self._rent = math.inf

    def _shop(self, hessian: Hessian, offer: Offer, most_drift: float, known: Any) -> Guess:
        """Return the preconditioner for this step: a new matrix, if the rent has paid for it."""
        old, credit = self.matrix, float(self._credit)
        if old and (self.drift > most_drift or not is_same(old.hessian.columns, hessian.columns)):
            self.matrix = None
            credit = max(credit, self._price_paid * CHEAP)  # the last one paid, so this one will
        elif old and old.is_whole and self.drift == 0:
            return old
        elif old:
            credit = CHEAP if offer.rows == math.inf else 0
        if offer.price < math.inf and offer.price <= self._rent + credit:
            self._price_paid = max(self._price_paid, min(offer.price, self._rent))
            self._seed, self._rent, self.drift = self._seed + 1, 0.0, 0.0
            if offer.by_class:
                self.matrix = ByClass(hessian, offer.rows, self._seed)
            else:
                self.matrix = Matrix(hessian, offer.rows, self._seed, known)
        return self.matrix or Diagonal(hessian, self._dense_columns)


class _System:
    """The true Hessian, solved by conjugate gradients within a budget of products."""

    def __init__(
        self,
        hessian: Hessian,
        guess: Guess,
        accuracy: float,
        unit: float | None,
        budget: float,
    ) -> None:
        self.hessian, self._guess, self.accuracy, self.unit = hessian, guess, accuracy, unit
        # In exact arithmetic they would end within n steps.
        self.budget = min(max(budget, _CREDIT), 10 * hessian.size + _MOST_FISTA_STEPS)
        self.products, self.is_solved = 0, True

    @property
    def curvature(self) -> Curvature:
        return Curvature(self.times, self.solve)

    def times(self, v: Array) -> Array:
        self.products += 1
        return self.hessian.times(v)

    def solve(self, r: Array, face: Array | None) -> tuple[Array, Array | None]:
        precondition, null = self._guess.inverse(
            face, self.unit is not None or self._guess.is_whole
        )
        has_matrix, ridge = not isinstance(self._guess, Diagonal), self.hessian.design.ridge[0]
        rounding = self._guess.hessian.moments()[1] * (_ROUNDING * (self.unit or 0)) ** 2

        def is_done(residual: Array, expected: float, fall: float) -> bool:
            is_solved = expected <= self.accuracy**2 * fall
            if self.unit is not None and not has_matrix and is_solved:
                # A flat direction could hide in the residual, unless mu bounds what it may gain.
                residual = residual if face is None else residual[face]
                is_solved = dot(residual, residual) <= ridge * fall
            is_solved = is_solved or expected <= rounding
            self.is_solved &= is_solved or self.products < self.budget
            return is_solved or self.products >= self.budget

        return conjugate_gradients(self.times, precondition, r, is_done, has_matrix), null


def _within(
    system: _System,
    guess: Guess,
    x: Array,
    g: Array,
    region: Region,
    movable: Array,
    is_true: bool,
) -> tuple[Array, bool]:
    """Minimise with `l1` or bounds. FISTA finds the face, and the active-set method finishes."""
    matrix, exactly = guess if isinstance(guess, Matrix) else None, system.unit is not None
    hessian, H = system.hessian, matrix.H if matrix else None
    model = Model(matrix.as_hessian(exactly) if matrix else system.curvature, x, g, region, movable)
    wants_change = (movable & ~region.is_inside(x) & (region.projected(g, x) != 0)).any()
    if wants_change or not (matrix or exactly):
        scales = hessian.scales(H, region)
        # With a matrix, a step of FISTA costs about as much as 4 / n factorisations.
        accuracy, most = (_FINE**2, 4 + x.size / 4) if matrix else (_ROUGH / 2, system.budget)
        model.by_fista(*scales, accuracy, int(min(most, _MOST_FISTA_STEPS)))
    is_solved = bool(matrix or exactly) and model.by_active_set()
    if matrix and not is_true and (exactly or not wants_change):
        z, model = model.z, Model(system.curvature, x, g, region, movable)
        model.move_to(z)
        is_solved = model.by_active_set()
    return model.z, is_solved
