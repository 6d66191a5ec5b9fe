"""Every loss gets everything from the shared code. One table drives these tests."""

import functools
from typing import NamedTuple

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import huber, logsumexp, softmax

import finitesum as fs
from support import assert_same_run, data, each_method, minimum, options, solve, variant

A, SIGNS = data(N=90, n=5)
COUNTS = np.arange(90) % 3


class Model(NamedTuple):
    problem: type
    b: np.ndarray
    definition: object  # each sample's loss, from scores with one row per sample


MODELS = {
    "LeastSquares": Model(fs.LeastSquares, A[:, 0] + SIGNS, lambda t, b: (t - b) ** 2 / 2),
    "Logistic": Model(fs.Logistic, SIGNS, lambda t, b: np.logaddexp(0, -b * t)),
    "Softmax": Model(fs.Softmax, COUNTS, lambda t, b: logsumexp(t, 1) - t[np.arange(len(b)), b]),
    "Poisson": Model(fs.Poisson, COUNTS, lambda t, b: np.exp(t) - b * t),
    "Tweedie": Model(
        fs.Tweedie, COUNTS * 1.5, lambda t, b: 2 * np.exp(t / 2) + 2 * b * np.exp(-t / 2)
    ),
    "Gamma": Model(
        functools.partial(fs.Tweedie, power=2), COUNTS + 0.5, lambda t, b: t + b * np.exp(-t)
    ),
    "Huber": Model(
        functools.partial(fs.Huber, delta=1), 2 * A[:, 0] + SIGNS, lambda t, b: huber(1.0, t - b)
    ),
}
each_model = pytest.mark.parametrize("model", MODELS.values(), ids=list(MODELS))
each_storage = pytest.mark.parametrize("wrap", [np.asarray, scipy.sparse.csr_array])
WEIGHTS = np.random.default_rng(0).integers(4, size=90)


def point(p, *stack):
    return np.random.default_rng(1).standard_normal((*stack, *p.x0.shape))


@each_model
@each_storage
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("may_copy", [False, True])
def test_the_definition_and_its_gradients(model, wrap, intercept, may_copy, monkeypatch):
    monkeypatch.setattr("finitesum.data.matrix.COPY_BYTES", 10**6 * may_copy)
    monkeypatch.setattr("finitesum.data.matrix.CHUNK_BYTES", 200)
    p = model.problem(wrap(A), model.b, 0.1, intercept=intercept, sample_weight=WEIGHTS)
    x, stack = point(p), point(p, 3)
    losses = model.definition(A @ x[:5] + intercept * x[-1], model.b)
    expected = np.average(losses, weights=WEIGHTS) + 0.1 * np.sum(p.penalized * x**2)
    assert p.fun(x)[0] == pytest.approx(expected, rel=1e-13)
    for gradient in p.pgfun, p.sparse_pgfun:
        assert max(fs.check_gradient(x, p.N, gradient, p.fun)) < 1e-6
    for i, own in enumerate(stack):
        for found, alone in zip(p.fun(stack), p.fun(own), strict=True):
            assert_allclose(found[i], alone, atol=1e-13)
        assert_allclose(p.pgfun(stack, [4, 7, 4])[i], p.pgfun(own, [4, 7, 4]), atol=1e-13)
        assert_array_equal(p.predict(stack, wrap(A))[i].round(9), p.predict(own, A).round(9))


@each_model
def test_curvature_is_the_derivative_of_the_slope(model):
    p = model.problem(A, model.b)
    loss, b = p.loss, p.data.targets
    t, change = 2 * np.random.default_rng(0).standard_normal((2, *loss.scores, 90))
    slope = loss.value_and_slope(t, b)[1]
    assert_allclose(slope, loss.slope(t, b), atol=1e-14)
    differences = (loss.slope(t + 1e-6 * change, b) - loss.slope(t - 1e-6 * change, b)) / 2e-6
    assert_allclose(loss.bend(loss.curvature(t, b, slope, 0), change), differences, 1e-6, 1e-7)


@each_model
@each_storage
def test_whole_weights_are_repeated_rows(model, wrap):
    weighted = model.problem(wrap(A), model.b, intercept=True, sample_weight=WEIGHTS)
    repeated = model.problem(A.repeat(WEIGHTS, 0), model.b.repeat(WEIGHTS), intercept=True)
    assert weighted.mu == repeated.mu
    assert_allclose(minimum(weighted).x, minimum(repeated).x, atol=1e-7)


@each_model
@each_method
def test_the_five_methods_and_stacks(model, method):
    p = model.problem(A, model.b, 0.05, intercept=True, sample_weight=WEIGHTS)
    out = solve(p, method, variance_reduction=True, gtol=1e-6, epochs=300)
    assert out.fun == pytest.approx(minimum(p).fun, abs=1e-9)
    grid = [options(method, alpha=alpha, maxit=20) for alpha in (1e-3, 2e-3)]
    stacked = fs.sweep(p.x0, p.N, p.pgfun, p.fun, grid, vectorized=True)[1]
    assert_same_run(stacked, fs.sweep(p.x0, p.N, p.pgfun, p.fun, grid)[1], rtol=1e-12)


@each_model
@pytest.mark.parametrize("shape", [(20_000, 6), (1500, 200), (500, 3000)])
@pytest.mark.parametrize("l1", [0, 2e-3])
def test_every_kind_of_curvature_meets_the_conditions_of_a_minimum(model, shape, l1):
    rng = np.random.default_rng(0)
    S = scipy.sparse.random_array(shape, density=min(1, 20 / shape[1]), random_state=rng)
    S = scipy.sparse.hstack([S, 2000 + rng.integers(20, size=(shape[0], 1))], "csr")
    b, w = (rng.choice(values, shape[0]) for values in (model.b, WEIGHTS))
    for table in S, S.toarray():
        p = model.problem(table, b, 1e-3, intercept=True, sample_weight=w)
        out = minimum(p, l1=l1)
        g, weights = p.fun(out.x)[1], l1 * p.penalized
        g[-2] -= 2010 * g[-1]  # as for the centred year
        excess = np.where(out.x == 0, abs(g) - weights, abs(g + weights * np.sign(out.x)))
        assert excess.max() < 2e-5


@each_model
@pytest.mark.parametrize("size", [1e3, 1e150])
def test_huge_scores_give_no_nan_and_no_warning(model, size):
    p = model.problem(A, model.b, intercept=True)
    x = size * point(p)
    with np.errstate(all="raise"):
        found = [*p.fun(x), p.pgfun(x, np.arange(9)), p.predict(x, A)]
        found += [p.sparse_pgfun(x, np.arange(9)).values]
        found += [p.predict_proba(x, A)] if hasattr(p, "classes") else []
    assert not any(np.isnan(part).any() for part in found)


@each_model
@pytest.mark.parametrize(
    ("weights", "words"),
    [(-WEIGHTS, "negative"), (WEIGHTS * np.nan, "NaN"), (0 * WEIGHTS, "zero for all"), ([1], "90")],
)
def test_bad_weights(model, weights, words):
    with pytest.raises(ValueError, match=f"sample_weight.*{words}"):
        model.problem(A, model.b, sample_weight=weights)


def test_other_bad_input():
    for call, words in (
        (lambda: fs.Softmax(A, COUNTS, sample_weight=COUNTS != 1), "no weight for the class 1"),
        (lambda: fs.Logistic(A, SIGNS, sample_weight=SIGNS > 0), "no weight for the class -1"),
        (lambda: fs.Poisson(A, SIGNS), "counts b must not be negative"),
        (lambda: fs.Softmax(A, COUNTS, classes=[0, 1, 7]), "not in classes: 2"),
        (lambda: fs.Softmax(A, COUNTS, classes=[0, 1, 2, 2]), "distinct"),
        (lambda: fs.Logistic(A, COUNTS), "use Softmax"),
        (lambda: fs.Huber(A, SIGNS, delta=0), "delta must"),
    ):
        with pytest.raises(ValueError, match=words):
            call()


def test_classes_and_probabilities():
    names = np.array(["b", "c", "a"])[COUNTS]
    p = fs.Softmax(A, names, classes=["c", "d", "b", "a"])
    x = point(p)
    assert (x.shape, p.classes.tolist()) == ((5, 4), ["c", "d", "b", "a"])
    assert_allclose(p.predict_proba(x, A), softmax(A @ x, 1))
    assert_array_equal(p.predict(x, A), p.classes[np.argmax(A @ x, 1)])
    assert p.fun(x)[0] == pytest.approx(
        fs.Softmax(A, np.array([2, 0, 3])[COUNTS], classes=range(4)).fun(x)[0]
    )

    two, chunk = (
        fs.Logistic(A, SIGNS, 0),
        fs.Logistic(A[SIGNS > 0], SIGNS[SIGNS > 0], 0, classes=[-1, 1]),
    )
    assert_allclose(two.predict_proba(x[:, 0], A)[:, 1], 1 / (1 + np.exp(-A @ x[:, 0])))
    assert_allclose(chunk.fun(x[:, 0])[1], two.pgfun(x[:, 0], SIGNS > 0))


def test_softmax_on_raw_columns_matches_scikit_learn():
    sklearn = pytest.importorskip("sklearn.linear_model")
    X, y = pytest.importorskip("sklearn.datasets").load_wine(return_X_y=True)
    peer = sklearn.LogisticRegression(alpha=0.02, solver="newton-cholesky", tol=1e-12).fit(X, y)
    p = fs.Softmax(X, y, 0.01 / len(y), intercept=True)
    assert_allclose(p.predict_proba(minimum(p).x, X), peer.predict_proba(X), atol=1e-7)


@pytest.mark.parametrize("name", ["cpunish", "randhie"])
def test_poisson_on_raw_columns_matches_statsmodels(name):
    api = pytest.importorskip("statsmodels.api")
    table = getattr(api.datasets, name).load_pandas()
    family, X = api.families.Poisson(), table.exog.assign(one=1.0)
    expected = api.GLM(table.endog, X, family).fit(tol=1e-13).params
    assert_allclose(minimum(fs.Poisson(table.exog, table.endog, intercept=True)).x, expected, 1e-5)


@pytest.mark.parametrize("delta", [1e-2, 1.0, 50.0])
def test_huber_on_raw_columns_matches_statsmodels(delta):
    api = pytest.importorskip("statsmodels.api")
    X, y = pytest.importorskip("sklearn.datasets").load_diabetes(return_X_y=True, scaled=False)
    peer = api.RLM(y, np.column_stack([X, np.ones(len(y))]), api.robust.norms.HuberT(delta))
    x = peer.fit(maxiter=5000, tol=1e-12, conv="coefs", scale_est=lambda *_: 1.0).params
    p = fs.Huber(X, y, intercept=True, delta=delta)
    for out in minimum(p), minimum(variant(p)):
        assert out.fun == pytest.approx(p.fun(x)[0], rel=1e-9)
