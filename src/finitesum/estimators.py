"""scikit-learn estimators: a thin layer over the ready-made problems and `minimize`."""

import copy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from finitesum.arrays import Array, refuse_masked
from finitesum.extras import require
from finitesum.methods import minimize
from finitesum.options.shared import RunOptions
from finitesum.options.table import NewtonOptions
from finitesum.problems import losses, models
from finitesum.problems.data.tables import as_numbers, refuse_reordered
from finitesum.problems.linear_model import LinearModel
from finitesum.problems.targets import distinct
from finitesum.settings import one_of

require("sklearn", "sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.utils.class_weight import compute_class_weight  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

_DATA: dict[str, Any] = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}


def _refuse_non_numbers(X: Any) -> None:
    """Refuse what scikit-learn would take for numbers: masked entries, and text such as "02139"."""
    refuse_masked(X, "X must hold real numbers")
    if hasattr(X, "select_dtypes"):
        as_numbers(X.select_dtypes(exclude=["number", "bool"]), "X")


class _LinearEstimator(BaseEstimator):  # type: ignore[misc]
    l1: Any
    fit_intercept: bool
    options: RunOptions | None

    def _checked(self, X: Any, y: Any, sample_weight: Any, **how: Any) -> Any:
        _refuse_non_numbers(X)
        for name, column in ("y", y), ("sample_weight", sample_weight):
            refuse_masked(column, f"{name} must have a value for each sample")
            refuse_reordered(X, column, name)
        # The problem looks for NaN, and once is enough.
        return validate_data(self, X, y, ensure_all_finite=False, **_DATA, **how)

    def _fit(self, problem: LinearModel) -> tuple[Array, Array]:
        """Return the coefficients, with the features along the last axis, and the intercepts."""
        options = NewtonOptions(verbose=0) if self.options is None else copy.copy(self.options)
        if isinstance(options, RunOptions) and np.any(self.l1):
            if np.any(options.l1):
                raise ValueError("give l1 to the estimator or in its options, not in both")
            options.l1 = self.l1
        self.result_ = minimize(problem, options)
        self.n_iter_, x = self.result_.nit, self.result_.x.copy()
        return (x[:-1].T, x[-1]) if self.fit_intercept else (x.T, np.zeros_like(x[0]))

    def _scores(self, X: Any) -> Array:
        check_is_fitted(self, "coef_")
        _refuse_non_numbers(X)
        X = validate_data(self, X, reset=False, **_DATA)
        return np.asarray(X @ self.coef_.T + self.intercept_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class LinearClassifier(ClassifierMixin, _LinearEstimator):  # type: ignore[misc]
    """Logistic regression: `Logistic` for two classes, and `Softmax` from three.

    Parameters
    ----------
    mu : float, optional
        The weight of the penalty ``mu * |x|²``. The default is 0.01 over the number of samples,
        or over the sum of their weights. scikit-learn's C is ``1 / (2 * mu * N)``.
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
        The run.

    Examples
    --------
    >>> from finitesum.estimators import LinearClassifier
    >>> LinearClassifier().fit([[0], [1], [2]], ["a", "b", "c"]).predict([[2.1]]).tolist()
    ['c']
    """

    def __init__(
        self,
        mu: float | None = None,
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
        if self.class_weight is not None:
            given = {"classes": classes, "y": labels, "sample_weight": sample_weight}
            factors = compute_class_weight(self.class_weight, **given)
            weights = 1 if sample_weight is None else np.asarray(sample_weight)
            sample_weight = weights * factors[np.searchsorted(classes, labels)]
        kind = models.Logistic if len(classes) == 2 else models.Softmax
        problem = kind(
            X, labels, self.mu, intercept=self.fit_intercept, sample_weight=sample_weight
        )
        self.coef_, self.intercept_ = map(np.atleast_1d, self._fit(problem))
        self.classes_, self.coef_ = classes, np.atleast_2d(self.coef_)
        if len(classes) > 2:
            self.intercept_ -= self.intercept_.mean()  # only their differences matter
        return self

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
    """Linear regression: `LeastSquares`, `Huber` or `Poisson`.

    The other parameters and the attributes are those of `LinearClassifier`.

    Parameters
    ----------
    loss : {"squared_error", "huber", "poisson"}, default "squared_error"
        The problem.
    mu : float, default 0
        The weight of the penalty ``mu * |x|²``.
    delta : float, default 1
        For "huber", the size of residual from which a sample counts as an outlier.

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
        delta: float = 1.0,
        fit_intercept: bool = True,
        options: RunOptions | None = None,
    ) -> None:
        self.loss, self.mu, self.l1, self.delta = loss, mu, l1, delta
        self.fit_intercept, self.options = fit_intercept, options

    def fit(self, X: Any, y: ArrayLike, sample_weight: Any = None) -> Self:
        """Fit the model, and return it."""
        kinds = {
            "squared_error": models.LeastSquares,
            "huber": models.Huber,
            "poisson": models.Poisson,
        }
        kind = kinds[one_of(*kinds)("loss", self.loss)]
        X, values = self._checked(X, y, sample_weight, y_numeric=True)
        own = {"delta": self.delta} if self.loss == "huber" else {}
        problem = kind(
            X, values, self.mu, intercept=self.fit_intercept, sample_weight=sample_weight, **own
        )
        self.coef_, intercept = self._fit(problem)
        self.intercept_ = intercept[()]
        return self

    def predict(self, X: Any) -> Array:
        """Return the expected value for each row."""
        scores = self._scores(X)
        return np.exp(scores) if self.loss == "poisson" else scores

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss == "poisson"
        return tags
