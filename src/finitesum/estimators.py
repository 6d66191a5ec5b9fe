"""scikit-learn estimators: a thin layer over the ready-made problems and `minimize`."""

import copy
from typing import Any, Self

import numpy as np
import scipy
from numpy.typing import ArrayLike

from finitesum import losses
from finitesum.calls.methods import solve
from finitesum.data import tables
from finitesum.data.dataset import as_matrix
from finitesum.errors import require
from finitesum.inputs.arrays import Array, refuse_masked
from finitesum.inputs.checks import one_of
from finitesum.options.shared import RunOptions
from finitesum.options.table import NewtonOptions
from finitesum.problems import models
from finitesum.problems.linear_model import LinearModel
from finitesum.problems.reading import checked_column, refuse_flaw
from finitesum.problems.targets import distinct
from finitesum.results.result import ConvergenceWarning
from finitesum.running.endings import announced

require("sklearn", "sklearn")

from sklearn import exceptions  # noqa: E402
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.utils.class_weight import compute_class_weight  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

_LOG_LINKS = "poisson", "tweedie"
_DATA: dict[str, Any] = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}
#: The intercept of a class without weight. Its probability is 0, and its score is still finite.
_NEVER = -1e30


class EstimatorWarning(ConvergenceWarning, exceptions.ConvergenceWarning):  # type: ignore[misc]
    """A `ConvergenceWarning` that a filter for either library's catches."""


def _quantities(X: Any, name: str = "X") -> Any:
    """Return X for scikit-learn, but refuse the text, dates and categories that it would parse."""
    X = tables.in_pandas(X)
    if not scipy.sparse.issparse(X):
        tables.refuse_non_quantities(X, name)
    return X


class _LinearEstimator(BaseEstimator):  # type: ignore[misc]
    l1: Any
    fit_intercept: bool
    options: RunOptions | None

    @property
    def penalty(self) -> str:
        """Either "l1" or "l2", by which `SelectFromModel` knows that zeros are exact."""
        return "l1" if np.any(self.l1) or np.any(getattr(self.options, "l1", 0)) else "l2"

    def _checked(self, X: Any, y: Any, sample_weight: Any, **how: Any) -> Any:
        for name, column in ("y", y), ("sample_weight", sample_weight):
            refuse_masked(column, f"{name} must have a value for each sample")
            tables.refuse_reordered(X, column, name)
        if getattr(y, "dtype", None) == np.dtypes.StringDType():
            y = y.astype(object)
        # The problem looks for NaN, and once is enough.
        how |= _DATA | {"ensure_all_finite": False}
        table, y = validate_data(self, X := _quantities(X), tables.in_pandas(y), **how)
        if names := tables.column_names(X):  # which the problem does not see
            refuse_flaw(as_matrix(table, detach=False).find_flaw(), names)
        return table, y

    def _fit(self, problem: LinearModel) -> tuple[Array, Array]:
        """Return the coefficients, with the features along the last axis, and the intercepts."""
        options = NewtonOptions(verbose=0) if self.options is None else copy.copy(self.options)
        if isinstance(options, RunOptions) and np.any(self.l1):
            if np.any(options.l1):
                raise ValueError("give l1 to the estimator or in its options, not in both")
            options.l1 = self.l1
        problem.names = list(getattr(self, "feature_names_in_", ())) or None
        self.result_: Any = announced(solve(problem, options, None, {}), EstimatorWarning)
        self.n_iter_, x = self.result_.nit, self.result_.x.copy()
        return (x[:-1].T, x[-1]) if self.fit_intercept else (x.T, np.zeros_like(x[0]))

    def _scores(self, X: Any) -> Array:
        check_is_fitted(self, "coef_")
        X = validate_data(self, _quantities(X), reset=False, **_DATA)
        return np.asarray(X @ self.coef_.T + self.intercept_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class LinearClassifier(ClassifierMixin, _LinearEstimator):  # type: ignore[misc]
    """Logistic regression: `Logistic` for two classes, and `Softmax` from three.

    Parameters
    ----------
    mu : float, default 0
        The weight of the penalty ``mu * |x|²``. scikit-learn's C is ``1 / (2 * mu * sum(w))``,
        where w holds the samples' weights times those of their classes, and is 1 by default.
    l1 : float, default 0
        The weight of the penalty ``l1 * sum(|x|)``.
    fit_intercept : bool, default True
        Whether to fit an intercept, which is never penalised.
    class_weight : dict or "balanced", optional
        A factor on the weight of each class's samples.
    options : NewtonOptions, AdaDeltaOptions, ..., optional
        The method and its settings. None is the Newton method, without its table.

    Attributes
    ----------
    classes_, coef_, intercept_, n_iter_, n_features_in_, feature_names_in_
        As in scikit-learn's `LogisticRegression`.
    result_ : Result
        The run. It is None if only one class has any weight.

    Examples
    --------
    >>> from finitesum.estimators import LinearClassifier
    >>> LinearClassifier(mu=0.01).fit([[0], [1], [2]], ["a", "b", "c"]).predict([[2.1]]).tolist()
    ['c']
    """

    def __init__(
        self,
        mu: float = 0.0,
        l1: float = 0.0,
        fit_intercept: bool = True,
        class_weight: Any = None,
        options: RunOptions | None = None,
    ) -> None:
        self.mu, self.l1, self.fit_intercept = mu, l1, fit_intercept
        self.class_weight, self.options = class_weight, options

    def fit(self, X: Any, y: ArrayLike, sample_weight: Any = None) -> Self:
        """Fit the model, and return it."""
        X, labels = self._checked(X, y, sample_weight)
        classes = distinct(labels, "the labels y")
        check_classification_targets(classes.repeat(3))  # all of y would take a sort
        if len(classes) < 2:
            raise ValueError(f"y must have two classes or more; it has one class, {classes[0]}")
        weights, is_fitted = None, np.ones(len(classes), bool)
        if sample_weight is not None or self.class_weight is not None:
            weights, has_weight = self._weights(classes, labels, sample_weight)
            if self.fit_intercept and has_weight.any():  # or their intercepts would run off
                is_fitted = has_weight
        self.classes_, self.result_, self.n_iter_ = classes, None, 0
        fitted: Any = np.zeros((1, X.shape[1]), X.dtype), np.zeros(1, X.dtype)
        if is_fitted.sum() > 1:
            kind = models.Logistic if len(classes) == 2 else models.Softmax
            kept = classes[is_fitted]
            labels = labels if is_fitted.all() else np.where(np.isin(labels, kept), labels, kept[0])
            how = {"intercept": self.fit_intercept, "sample_weight": weights, "classes": kept}
            fitted = self._fit(kind(X, labels, self.mu, **how))
        coef, intercept = np.atleast_2d(fitted[0]), np.atleast_1d(fitted[1])
        if len(classes) == 2:  # the scores are the second class's over the first's
            self.coef_ = coef
            self.intercept_ = intercept + _NEVER * (int(is_fitted[0]) - int(is_fitted[1]))
            return self
        self.coef_ = np.zeros((len(classes), X.shape[1]), coef.dtype)
        self.intercept_ = np.full(len(classes), _NEVER, coef.dtype)
        self.coef_[is_fitted], self.intercept_[is_fitted] = coef, intercept - intercept.mean()
        return self

    def _weights(self, classes: Array, labels: Array, sample_weight: Any) -> tuple[Array, Array]:
        """Return each sample's weight, times its class's, and which classes have any."""
        weights, places = np.ones(len(labels)), np.searchsorted(classes, labels)
        if sample_weight is not None:
            given = tables.as_numbers(sample_weight, "sample_weight")
            weights *= checked_column(given, "sample_weight", len(labels)).ravel()
        totals = np.bincount(places, np.abs(weights))
        if isinstance(self.class_weight, str) and self.class_weight == "balanced":
            factors = totals.sum() / (np.count_nonzero(totals) or 1) / np.where(totals, totals, 1)
        else:
            factors = compute_class_weight(self.class_weight, classes=classes, y=labels)
        return weights * factors[places], totals * factors != 0

    def decision_function(self, X: Any) -> Array:
        """Return the scores: one column for each class, or for two classes the second's alone."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Array:
        """Return the likeliest class of each row."""
        places = self._class_scores(X).argmax(0)
        return np.asarray(self.classes_[places])

    def predict_proba(self, X: Any) -> Array:
        """Return the probability of each class, in the order of `classes_`."""
        with np.errstate(under="ignore"):
            return np.asarray(losses.softmax(self._class_scores(X)).T)

    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithm of `predict_proba`, also where that rounds to zero."""
        scores = self._class_scores(X)
        return np.asarray((scores - np.logaddexp.reduce(scores, 0)).T)

    def _class_scores(self, X: Any) -> Array:
        scores = self._scores(X).T
        return np.vstack([np.zeros_like(scores), scores]) if len(scores) == 1 else scores


class LinearRegressor(RegressorMixin, _LinearEstimator):  # type: ignore[misc]
    """Linear regression: `LeastSquares`, `Huber`, `Poisson` or `Tweedie`.

    The other parameters and the attributes are those of `LinearClassifier`.

    Parameters
    ----------
    loss : {"squared_error", "huber", "poisson", "tweedie"}, default "squared_error"
        The problem.
    mu : float, default 0
        The weight of the penalty ``mu * |x|²``.
    delta : float, optional
        For "huber", the size of residual from which a sample counts as an outlier, as in `Huber`.
    power : float, default 1.5
        For "tweedie", the power from 1 to 2, as in `Tweedie`.

    Examples
    --------
    >>> from finitesum.estimators import LinearRegressor
    >>> LinearRegressor().fit([[0], [1], [2]], [1, 3, 5]).coef_.round(9)
    array([2.])
    """

    def __init__(
        self,
        loss: str = "squared_error",
        mu: float = 0.0,
        l1: float = 0.0,
        delta: float | None = None,
        fit_intercept: bool = True,
        options: RunOptions | None = None,
        power: float = 1.5,
    ) -> None:
        self.loss, self.mu, self.l1, self.delta = loss, mu, l1, delta
        self.fit_intercept, self.options, self.power = fit_intercept, options, power

    def fit(self, X: Any, y: ArrayLike, sample_weight: Any = None) -> Self:
        """Fit the model, and return it."""
        kinds = {
            "squared_error": models.LeastSquares,
            "huber": models.Huber,
            "poisson": models.Poisson,
            "tweedie": models.Tweedie,
        }
        kind = kinds[one_of(*kinds)("loss", self.loss)]
        X, values = self._checked(X, y, sample_weight, y_numeric=True)
        _quantities(y, "y")
        fields: dict[str, Any] = {"huber": {"delta": self.delta}, "tweedie": {"power": self.power}}
        own = fields.get(self.loss, {})
        problem = kind(
            X, values, self.mu, intercept=self.fit_intercept, sample_weight=sample_weight, **own
        )
        self.coef_, intercept = self._fit(problem)
        self.intercept_ = intercept[()]
        return self

    def predict(self, X: Any) -> Array:
        """Return the expected value for each row."""
        scores = self._scores(X)
        return np.exp(scores) if self.loss in _LOG_LINKS else scores

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss in _LOG_LINKS
        return tags
