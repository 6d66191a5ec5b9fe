import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import finitesum as fs
from support import METHODS, bowl, data, each_method, logistic, minimum, solve, variant

P = fs.Logistic(*data(n=12), mu=0, intercept=True)
WEIGHTS = 0.03 * P.penalized


@each_method
@pytest.mark.parametrize("bounds", [None, (-0.2, 0.5)])
def test_every_method_finds_the_same_exact_zeros(method, bounds):
    expected = minimum(P, l1=0.03, bounds=bounds)
    assert 0 < np.sum(expected.x == 0) < 12
    fields = {
        "l1": WEIGHTS,
        "bounds": bounds and tuple(map(P.spread, bounds, (-np.inf, np.inf), strict=True)),
    }
    for out in (
        solve(P, method, variance_reduction=True, gtol=1e-7, epochs=999, **fields),
        minimum(variant(P), **fields),
    ):
        assert out.success
        assert_array_equal(out.x == 0, expected.x == 0)
        assert out.fun == pytest.approx(expected.fun, abs=1e-10)
        assert out.fun == pytest.approx(P.fun(out.x)[0] + WEIGHTS @ abs(out.x), abs=1e-14)


@pytest.mark.parametrize("shape", [(100, 20), (30, 80), (60, 400)])
@pytest.mark.parametrize("ratio", [1.0, 0.5])
@pytest.mark.parametrize("wrap", [np.asarray, scipy.sparse.csr_array])
def test_the_lasso_and_the_elastic_net_match_scikit_learn(shape, ratio, wrap):
    models = pytest.importorskip("sklearn.linear_model")
    A, b = data(*shape)
    b = b + A[:, 0] + 10
    peer = models.ElasticNet(0.02, l1_ratio=ratio, tol=1e-13, max_iter=10**6).fit(A, b)
    out = minimum(fs.LeastSquares(wrap(A), b, 0.01 * (1 - ratio), intercept=True), l1=0.02 * ratio)
    assert_allclose(out.x, np.append(peer.coef_, peer.intercept_), atol=1e-7)
    assert_array_equal(out.x[:-1] == 0, peer.coef_ == 0)


def test_dummies_that_add_up_to_the_intercept():
    rng = np.random.default_rng(0)
    A = np.hstack([np.eye(levels)[rng.integers(levels, size=5000)] for levels in (2, 5, 9, 200)])
    p = fs.Logistic(A, A @ rng.standard_normal(216) > rng.logistic(size=5000), 0, intercept=True)
    out = minimum(p, l1=1e-3)
    assert out.grad_norm < 1e-6
    assert np.all(abs(p.fun(out.x)[1][out.x == 0]) < 1e-3 + 1e-7)


def test_a_step_stops_at_zero_and_leaves_it_only_past_the_threshold():
    x = np.array([0.1, -0.1, 0.0, 0.0, 0.1, 2.0])
    stepper = fs.Stepper(x, fs.SGD(alpha=1, momentum=False), l1=[1, 1, 1, 1, 0, 1])
    stepper.step([1, -1, 0.5, -3, 1, 0])
    assert x.tolist() == [0, 0, 0, 2, -0.9, 1]


@each_method
def test_sparse_gradients_and_blocks_take_the_same_steps(method):
    x0, g, l1 = np.random.default_rng(0).standard_normal((3, 100_000))
    rule, g[10:] = METHODS[method].rule(alpha=0.1), 0
    large, small = (fs.Stepper(x0[:n].copy(), rule, l1=abs(l1[:n])) for n in (None, 50))
    for _ in range(3):
        large.step(fs.SparseGradient(np.arange(10), g[:10]))
        small.step(g[:50])
    assert_array_equal(large.x[:50], small.x)


def test_resuming_and_bad_weights(tmp_path):
    p = logistic()
    solve(p, l1=np.linspace(0, 0.1, 7), maxit=9).save(tmp_path / "run")
    out = solve(p, start=fs.Result.load(tmp_path / "run"), maxit=30)
    assert_array_equal(out.x, solve(p, l1=np.linspace(0, 0.1, 7), maxit=30).x)
    with pytest.raises(ValueError, match="l1 was"):
        solve(p, start=out, l1=0.1)
    for l1 in -1, np.nan, np.inf, [1, -1], [1, 1, 1], "1", None:
        with pytest.raises((TypeError, ValueError), match=r"^l1 "):
            solve(bowl(), l1=l1)
