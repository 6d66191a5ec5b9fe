"""A linear model's Newton step, by the cheapest means that has proved good enough.

Conjugate gradients on the true Hessian are preconditioned by its diagonal, or by a matrix from a
sample of the rows. A matrix from all rows needs none. The rule is to rent before buying: a
matrix is taken once the products with the Hessian have cost as much as it would.
"""

import functools
import math
from typing import Any

from finitesum.inputs.arrays import Array
from finitesum.losses import Loss
from finitesum.newton import sums
from finitesum.newton.hessian import Hessian
from finitesum.newton.preconditioners import Diagonal, Matrix, dense_columns, is_same
from finitesum.newton.quadratic import Model, conjugate_gradients
from finitesum.stepping.region import Region

#: The most coordinates for a matrix, which then takes 128 MiB.
MOST_COORDINATES = 4096
#: Rows for each column in the first sample. Its matrix is then right to about a quarter.
_ROWS_PER_COLUMN = 20
#: A sample grows by this factor when its matrix has not saved its cost.
_GROWTH = 4
#: In the units of `sums`: a product's cost for a dense and a sparse entry, for a score, and in all.
_DENSE_ENTRY, _SPARSE_ENTRY, _SCORE, _CALL = 0.6, 1.3, 2.0, 40_000
#: A pass that reads a file, or runs on a cluster, costs about this many in memory.
_STREAMED = 20
#: The products that a first matrix is sure to save. If the Hessian is constant, it saves more.
_CREDIT, _CREDIT_IF_CONSTANT = 10, 30
#: A matrix from all rows that costs so many products is no dearer than conjugate gradients.
_CHEAP = 2
#: The relative accuracy of a step: far from the minimum, for the last test, and if one is enough.
_ROUGH, _FINE, _FINAL = 0.2, 0.03, 1e-7
#: A residual of so many units of the scores is rounding.
_ROUNDING = 1e-12
_MOST_FISTA_STEPS = 1000
#: With walls the matrix is the model itself, so the scores may drift only so far from it.
_STALE = 0.5
#: It is then factorised on about so many faces.
_FACES = 4


class Directions:
    """Finds steps, and keeps the accounts."""

    def __init__(self, data: Any, loss: Loss, seed: int) -> None:
        self._data, self._loss, self._seed = data, loss, seed
        self._classes, self._rows_per_column = math.prod(loss.scores), _ROWS_PER_COLUMN
        self._rent = 0.0  # the products since the last matrix
        self._credit: float = _CREDIT_IF_CONSTANT if loss.is_quadratic else _CREDIT
        self.matrix: Matrix | None = None
        self._price_paid, self.has_walls = 0.0, False
        #: Directions that change no score, for the unconstrained problem.
        self.null: Array | None = None

    @functools.cached_property
    def _dense_columns(self) -> Array:
        return dense_columns(self._data, self._classes)

    def _offer(self, columns: int) -> tuple[float, float]:
        """Return the share of the rows for the next matrix, and its price in products."""
        matrix, classes = self._data.matrix, self._classes
        if (size := columns * classes) > MOST_COORDINATES:
            return 1, math.inf
        N, width = matrix.shape
        per_row = matrix.entries / N * min(columns / width, 1)
        entry = _SPARSE_ENTRY if matrix.is_sparse else _DENSE_ENTRY
        product = N * (entry * per_row * math.sqrt(classes) + _SCORE * classes) + _CALL
        product *= _STREAMED if self._data.is_streamed else 1
        row = min(sums.gram_cost(columns, per_row if matrix.is_sparse else math.inf, classes))
        whole = N * row / product
        share = max(self._rows_per_column * columns / N, 1 / whole)
        if share > 1 / 2 or whole <= (self._credit if self._loss.is_quadratic else _CHEAP):
            share = 1
        factorising = (sums.DENSE_COST * size + 10 * sums.COPY_COST) * size**2 / product
        factorising *= _FACES if self.has_walls else 1
        return share, share * whole + factorising + (share < 1)

    def is_matrix_cheap(self, columns: int) -> bool:
        """Say whether every step will take a matrix from all the rows."""
        share, price = self._offer(columns)
        return share == 1 and price <= _CHEAP

    def can_afford(self, columns: int) -> bool:
        """Say whether a matrix of all the columns is there, or worth buying at once."""
        has_one = self.matrix is not None and self.matrix.hessian.columns is None
        price = self._offer(columns)[1]
        return has_one or price <= self._credit if self._loss.is_quadratic else price <= 2 * _CHEAP

    def buy_whole(self, hessian: Hessian, known: Any, fits: int) -> Matrix | None:
        """Take a matrix from all rows now, if it costs less than it saves in so many fits."""
        self._rows_per_column, usual = int(self._data.matrix.shape[0]), self._rows_per_column
        if self._offer(hessian.shape[-1])[1] <= fits * _CREDIT:
            self.matrix = Matrix(hessian, 1, 0, known)
            self.matrix.refines = True
        self._rows_per_column = usual
        return self.matrix

    def find(
        self,
        hessian: Hessian,
        x: Array,
        g: Array,
        walls: tuple[Region, Array] | None,
        unit: float | None,
        known: Any,
    ) -> tuple[Array, bool]:
        """Return the model's minimiser, and whether it is exact, which a `unit` asks for."""
        while True:
            matrix = self._shop(
                hessian, _STALE if walls else 1 if unit is not None else math.inf, known
            )
            is_true = matrix is not None and matrix.is_whole and matrix.drift == 0
            if matrix is not None:
                matrix.known_null, matrix.refines = self.null, unit is not None or walls is None
            price = self._offer(hessian.shape[-1])[1]
            is_last = self._loss.is_quadratic and walls is None and unit is None
            system = _System(
                hessian,
                matrix or Diagonal(hessian, self._dense_columns),
                _FINAL if is_last else _ROUGH if unit is None else _FINE,
                unit,
                budget=price + _CREDIT - self._rent,
            )
            if walls is None:
                z, is_solved = (
                    x - (matrix if matrix and is_true else system).solve(g, None)[0],
                    True,
                )
            else:
                z, is_solved = _within(system, matrix, x, g, *walls, is_true)
            is_sound = matrix is None or matrix.factor is None or matrix.factor.is_sound
            self._rent += max(system.products - (matrix is not None), 0)
            if matrix and matrix.drift == 0 and system.products > price + _CHEAP:
                self._rows_per_column *= _GROWTH
            if unit is not None and not is_sound and matrix and not matrix.is_whole:
                self._rent, self._rows_per_column = math.inf, int(self._data.matrix.shape[0])
            elif unit is None or system.is_solved or price == math.inf:
                is_exact = is_true or (unit is not None and system.is_solved)
                return z, is_exact and is_solved and is_sound
            else:
                self._rent = math.inf

    def _shop(self, hessian: Hessian, most_drift: float, known: Any) -> Matrix | None:
        """Return the matrix for this step, which is a new one if the rent has paid for it."""
        old, (share, price) = self.matrix, self._offer(hessian.shape[-1])
        # A matrix from far-off scores may claim curvature that is gone, and so shorten the step.
        if old and (old.drift > most_drift or not is_same(old.hessian.columns, hessian.columns)):
            old = None
        elif old and old.is_whole and old.drift == 0:
            return old
        credit = self._credit if old is None else _CHEAP * (share == 1)
        if self.matrix and not old:  # the last one paid, so this one will
            credit = max(credit, self._price_paid * _CHEAP)
        if price < math.inf and price <= self._rent + credit:
            self._price_paid = max(self._price_paid, min(price, self._rent))
            self._seed, self._rent = self._seed + 1, 0.0
            old = Matrix(hessian, share, self._seed, known)
        self.matrix = old
        return old


class _System:
    """The true Hessian, solved by conjugate gradients within a budget of products."""

    def __init__(
        self,
        hessian: Hessian,
        guess: Matrix | Diagonal,
        accuracy: float,
        unit: float | None,
        budget: float,
    ) -> None:
        self.hessian, self._guess, self.accuracy, self.unit = hessian, guess, accuracy, unit
        # In exact arithmetic they would end within n steps.
        self.budget = min(max(budget, _CREDIT), 10 * hessian.size + _MOST_FISTA_STEPS)
        self.products, self.is_solved = 0, True

    def times(self, v: Array) -> Array:
        self.products += 1
        return self.hessian.times(v)

    def solve(self, r: Array, face: Array | None) -> tuple[Array, Array | None]:
        precondition, null = self._guess.inverse(face)
        has_matrix, ridge = isinstance(self._guess, Matrix), self.hessian.design.ridge[0]
        moments = (
            self._guess.hessian if isinstance(self._guess, Matrix) else self.hessian
        ).moments()
        rounding = moments[1] * (_ROUNDING * (self.unit or 0)) ** 2

        def is_done(residual: Array, expected: float, fall: float) -> bool:
            is_solved = expected <= self.accuracy**2 * fall
            if self.unit is not None and not has_matrix and is_solved:
                # A flat direction could hide in the residual, unless mu bounds what it may gain.
                residual = residual if face is None else residual[face]
                is_solved = float(residual @ residual) <= ridge * fall
            is_solved = is_solved or expected <= rounding
            self.is_solved &= is_solved or self.products < self.budget
            return is_solved or self.products >= self.budget

        return conjugate_gradients(self.times, precondition, r, is_done, has_matrix), null


def _within(
    system: _System,
    matrix: Matrix | None,
    x: Array,
    g: Array,
    region: Region,
    movable: Array,
    is_true: bool,
) -> tuple[Array, bool]:
    """Minimise with `l1` or bounds. FISTA finds the face, and the active-set method finishes."""
    hessian, H = system.hessian, matrix.H if matrix else None
    model, exactly = Model(matrix or system, x, g, region, movable), system.unit is not None
    wants_change = (movable & ~region.is_inside(x) & (region.projected(g, x) != 0)).any()
    if wants_change or not (matrix or exactly):
        scales = hessian.scales(H, region)
        # With a matrix, a step of FISTA costs about as much as 4 / n factorisations.
        accuracy, most = (_FINE**2, 4 + x.size / 4) if matrix else (_ROUGH / 2, system.budget)
        model.by_fista(*scales, accuracy, int(min(most, _MOST_FISTA_STEPS)))
    is_solved = bool(matrix or exactly) and model.by_active_set()
    if matrix and not is_true and (exactly or not wants_change):
        z, model = model.z, Model(system, x, g, region, movable)
        model.move_to(z)
        is_solved = model.by_active_set()
    return model.z, is_solved
