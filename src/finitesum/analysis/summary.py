"""`summary`: a fit's coefficients with their names and standard errors."""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from finitesum.analysis import covariance, differences
from finitesum.calls.posing import is_problem, objective_of
from finitesum.inputs.arrays import Array, differ, precision
from finitesum.inputs.checks import number, switch
from finitesum.inputs.objective import Objective
from finitesum.results.result import Result, html_table, record_of
from finitesum.stepping.region import region_of

#: The covariance then takes 32 MB, and a user's own gradient is called some 20,000 times.
MOST_COEFFICIENTS = 2000


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """What `summary` returns. It prints as a table, in text and in a notebook.

    Attributes
    ----------
    names : list of str
        One for each coefficient. `Softmax` has all columns for its second class, then its third.
    estimate, standard_error, p_value : ndarray
        In that order. The p-value is two-sided, for a coefficient of zero.
    covariance : ndarray
        Its rows and columns are NaN for a coefficient that the data do not determine.
    robust : bool
        Whether the covariance is the sandwich.
    degrees_of_freedom : float
        Those of Student's t for plain least squares, and otherwise infinity.
    """

    names: list[str]
    estimate: Array
    covariance: Array
    robust: bool
    degrees_of_freedom: float

    @property
    def standard_error(self) -> Array:
        """The roots of the covariance's diagonal."""
        return np.asarray(np.sqrt(self.covariance.diagonal()))

    @property
    def p_value(self) -> Array:
        """The chance of an estimate this far from zero, if the coefficient were zero."""
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = np.abs(self.estimate) / self.standard_error
        return np.asarray(2 * self._distribution().sf(ratios))

    def interval(self, level: float = 0.95) -> Array:
        """Return the confidence intervals, as one row (low, high) for each coefficient."""
        level = number("above 0 and below 1", lambda v: 0 < v < 1)("level", level)
        reach = self._distribution().isf((1 - level) / 2) * self.standard_error
        return np.column_stack([self.estimate - reach, self.estimate + reach])

    def _distribution(self) -> Any:
        freedom = self.degrees_of_freedom
        return scipy.stats.t(freedom) if freedom < math.inf else scipy.stats.norm()

    def _rows(self) -> list[list[str]]:
        error = "robust error" if self.robust else "standard error"
        table = np.column_stack([self.estimate, self.standard_error, self.p_value, self.interval()])
        rows = [
            [
                name,
                *(
                    f"{value:.{digits}g}"
                    for value, digits in zip(row, (6, 4, 3, 6, 6), strict=True)
                ),
            ]
            for name, row in zip(self.names, table, strict=True)
        ]
        return [["", "estimate", error, "p-value", "2.5%", "97.5%"], *rows]

    def __repr__(self) -> str:
        rows = self._rows()
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        return "\n".join(
            "  ".join([name.ljust(first), *map(str.rjust, cells, widths, strict=True)])
            for name, *cells in rows
        )

    def _repr_html_(self) -> str:
        return html_table(self._rows(), "right")


def summary(problem: Any, out: Result, robust: bool = False) -> Summary:
    """Return the coefficients of a fit with their standard errors, as statsmodels gives them.

    Weights count as frequencies. `LeastSquares` and `Tweedie` estimate the size of the noise.
    `Softmax` is given against its first class. For a `Problem`, each f_i is taken as a negative
    log-likelihood, and only the gradient is needed. There may be up to 2,000 coefficients.

    Parameters
    ----------
    problem : a ready-made problem or Problem
        What was fitted.
    out : Result
        The fit. It must have converged, without a penalty and clear of any bounds.
    robust : bool, default False
        Use the sandwich (HC0), which assumes no likelihood and so also serves a curve fit. For a
        `Problem` it calls `pgfun` once for each sample. `Huber` is always robust.

    Returns
    -------
    Summary
        With ``names``, ``estimate``, ``standard_error``, ``covariance``, ``p_value`` and
        ``interval(level)``. A coefficient that the data do not determine has NaN as its error.

    Examples
    --------
    >>> import finitesum as fs
    >>> p = fs.LeastSquares([[0], [1], [2], [3]], [1.0, 3.5, 4.5, 7.0], intercept=True)
    >>> fs.summary(p, fs.minimize(p, verbose=0)).standard_error.round(3)
    array([0.212, 0.397])
    """
    if not (is_problem(problem) and isinstance(out, Result)):
        raise TypeError("summary takes a problem and its fit: call summary(p, minimize(p))")
    robust, record = bool(switch("robust", robust)), record_of(out)
    objective, x = objective_of(problem), record.reported.x
    model, layout = objective.model, record.layout
    objective = objective.flattened(layout and layout.in_float64())
    if (count := x.size - (len(x) if model and model.loss.scores else 0)) > MOST_COEFFICIENTS:
        raise ValueError(f"summary takes at most {MOST_COEFFICIENTS:,} coefficients; got {count:,}")
    _refuse_unfit(problem, objective, out)
    with np.errstate(all="ignore"):
        if model is None:
            if robust and objective.N == 1:
                raise ValueError("robust=True needs the samples' own gradients, but N is 1")
            found, names = differences.of_functions(objective, x, robust), _own_names(out)
            estimate = x.astype(np.float64).ravel()
        else:
            robust |= not model.loss.is_likelihood
            w, names = x.astype(np.float64).T, model.coefficient_names()
            found, estimate = covariance.of_model(model, w, robust), w
            if model.loss.scores:
                estimate, names = (w[1:] - w[0]).ravel(), names[len(x) :]
    matrix = (found.matrix + found.matrix.T) / 2
    matrix[found.is_undetermined] = matrix[:, found.is_undetermined] = np.nan
    is_exact = model is not None and model.loss.is_quadratic and not robust
    return Summary(names, estimate, matrix, robust, found.freedom if is_exact else math.inf)


def _refuse_unfit(problem: Any, objective: Objective, out: Result) -> None:
    """Refuse a fit for which standard errors would mean nothing."""
    record = record_of(out)
    options, (_, x, f, *_) = record.flat_options(), record.reported
    for name, owner in ("mu", problem), ("l1", options), ("weight_decay", options):
        if np.any(getattr(owner, name, 0)):
            raise ValueError(
                f"summary refuses a penalised fit, whose estimates are biased. Fit without {name}."
            )
    if not out.success:
        raise ValueError(f"summary needs a fit that has converged. This one says: {out.message}")
    region = region_of(x, options.bounds, 0.0)
    if region and not region.is_inside(x).all():
        raise ValueError(
            "summary refuses a fit on a bound, where the estimates are not normally distributed. "
            "Leave out the coefficients that are on one, and fit again."
        )
    objective.require_fun("summary")
    is_alike = record.N == objective.N and (not objective.model or x.shape == problem.x0.shape)
    if not is_alike or differ(
        f, objective.value(x.astype(np.float64))[0], precision(record.snapshot.x), record.first_f
    ):
        raise ValueError("summary needs the problem that was fitted, but this one has another f")


def _own_names(out: Result) -> list[str]:
    """Name each number by its keys and its index, as in ``layer.W[0, 1]``."""
    record = record_of(out)
    leaves = record.layout.leaves if record.layout else [("", record.reported.x.shape, None)]
    names = []
    for path, shape, _ in leaves:
        keys = re.sub(r"\['(.*?)'\]", r".\1", path)
        keys = keys[1:] if keys.startswith(".") else f"x{keys}"
        names += [f"{keys}{list(index) or ''}" for index in np.ndindex(shape)]
    return names
