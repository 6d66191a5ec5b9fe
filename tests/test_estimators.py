import pickle

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import finitesum as fs
from support import data, minimum, options, output_of, python

pytest.importorskip("sklearn")
from sklearn.datasets import load_wine
from sklearn.ensemble import BaggingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LogisticRegression
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.estimator_checks import parametrize_with_checks

from finitesum.estimators import LinearClassifier, LinearRegressor

X, Y = load_wine(return_X_y=True, as_frame=True)


@pytest.mark.filterwarnings("ignore:There is no finite minimum")  # their classes are separable
@parametrize_with_checks(
    [
        LinearClassifier(),
        LinearClassifier(l1=1e-3),
        LinearRegressor(),
        LinearRegressor("huber"),
        LinearRegressor("poisson"),
        LinearRegressor("poisson", mu=1e-3),
    ]
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("y", [Y, Y == 1])
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 3}])
def test_the_classifier_matches_logistic_regression(y, class_weight):
    weights = np.arange(len(y)) % 3 + 0.5
    factors = compute_sample_weight(class_weight, y) if class_weight != "balanced" else 1
    mu = 1 / (2 * 50 * np.sum(weights * factors))
    ours = LinearClassifier(mu, class_weight=class_weight).fit(X, y, weights)
    peer = LogisticRegression(
        alpha=0.02, class_weight=class_weight, solver="newton-cholesky", tol=1e-9
    )
    peer.fit(X, y, weights)
    for name in "coef_", "intercept_", "classes_":
        assert_allclose(getattr(ours, name), getattr(peer, name), atol=1e-4, strict=True)
    assert_allclose(np.exp(ours.predict_log_proba(X)), peer.predict_proba(X), atol=1e-6)
    assert ours.result_.success


@pytest.mark.parametrize(
    ("loss", "problem"),
    [("squared_error", fs.LeastSquares), ("huber", fs.Huber), ("poisson", fs.Poisson)],
)
def test_the_regressor_is_its_problem(loss, problem):
    A, b = data()
    model = LinearRegressor(loss, l1=0.02).fit(scipy.sparse.coo_array(A), b + 1)
    p = problem(A, b + 1, intercept=True)
    assert_allclose(
        pickle.loads(pickle.dumps(model)).predict(A), p.predict(minimum(p, l1=0.02).x, A)
    )


def test_other_options_are_used_and_left_alone():
    A, b = data()
    opts = options("adam", maxit=50)
    model = LinearClassifier(l1=0.01, fit_intercept=False, options=opts).fit(A, b)
    expected = fs.minimize(fs.Logistic(A, b), options("adam", maxit=50, l1=0.01))
    assert_array_equal(model.coef_[0], expected.x)
    assert (opts.l1, model.n_iter_, model.intercept_.tolist()) == (0, 50, [0])
    with pytest.raises(ValueError, match="not in both"):
        LinearClassifier(l1=0.01, options=options(l1=1)).fit(A, b)
    with pytest.raises(ValueError, match="different orders"):
        LinearClassifier().fit(X, Y[::-1])
    with pytest.raises(ValueError, match="column 'zip'"):
        LinearClassifier().fit(X.assign(zip="02139"), Y)


def test_a_pipeline_in_a_parallel_grid_search():
    script = """
from sklearn import datasets, model_selection, pipeline, preprocessing
from finitesum.estimators import LinearClassifier
X, y = datasets.load_wine(return_X_y=True, as_frame=True)
steps = pipeline.make_pipeline(preprocessing.StandardScaler(), LinearClassifier())
grid = {"linearclassifier__l1": [0.001, 10]}
search = model_selection.GridSearchCV(steps, grid, n_jobs=2, error_score="raise")
search.fit(X, y, linearclassifier__sample_weight=y + 1)
print(*search.best_params_.values(), search.best_score_ > 0.95)
"""
    assert output_of("-c", script).split() == ["0.001", "True"]


def test_a_missing_extra_is_named():
    child = python("-c", "import sys; sys.modules['sklearn'] = None; import finitesum.estimators")
    assert "finitesum[sklearn]" in child.stderr


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize(
    ("y", "absent"), [(Y, [1]), (Y, [0, 2]), (Y == 1, [True]), (Y == 1, [False])]
)
def test_a_class_without_weight_is_never_predicted(y, absent, class_weight):
    is_kept = ~y.isin(absent)
    model = LinearClassifier(1e-3, class_weight=class_weight).fit(X, y, is_kept.to_numpy()[:, None])
    chances = model.predict_proba(X)[:, ~np.isin(model.classes_, absent)]
    assert_allclose(chances.sum(1), 1)
    if chances.shape[1] == 2:  # as in Softmax, each class has half of the difference
        rest = LinearClassifier(5e-4, class_weight=class_weight).fit(X[is_kept], y[is_kept])
        assert_allclose(chances, rest.predict_proba(X), atol=1e-6)


def test_bagging_selecting_and_the_usual_filter():
    y = np.append(Y[1:], 7)
    assert BaggingClassifier(LinearClassifier(1e-3), random_state=0).fit(X, y).score(X, Y) > 0.8
    selector = SelectFromModel(LinearClassifier(l1=0.02)).fit(X, Y == 1)
    assert_array_equal(selector.get_support(), selector.estimator_.coef_[0] != 0)
    for category in ConvergenceWarning, fs.ConvergenceWarning:
        with pytest.warns(category, match="column 'alcohol'"):
            LinearClassifier().fit(X, Y)
