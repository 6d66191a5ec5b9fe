import numpy as np
import pytest
import scipy.optimize

import finitesum as fs
from support import bowl, data, logistic, variant

X = np.linspace(-1, 1, 7)
P = logistic()
UNPENALISED = fs.Logistic(*data(), mu=0)


def check(p, x=X):
    return fs.check_gradient(x, p.N, p.pgfun, p.fun)


@pytest.mark.parametrize("problem", [fs.Logistic, fs.LeastSquares])
@pytest.mark.parametrize("scale", [1e-4, 1, 1e3])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_right_gradients_pass_anywhere(problem, scale, dtype):
    A, b = data(N=2500, dtype=dtype)
    p = problem(A * scale, b)
    minimum = scipy.optimize.minimize(p.fun, np.zeros(7), jac=True, tol=1e-14).x
    assert max(check(p)) < 1e-5
    for x in p.x0, minimum, X.astype(dtype):
        assert check(p, x).pgfun < 1e-5


def test_other_right_gradients_pass():
    assert max(check(logistic(sparse=True), np.zeros(30))) < 1e-6
    for x in 0.0, 3, np.ones((2, 3)), [1e8, 1e-8]:
        assert max(check(bowl(N=1), x)) < 1e-6
    assert check(variant(P, fun=lambda x: (P.fun(x)[0], None))).pgfun < 1e-6
    assert check(bowl(fun=lambda x: (1e6 + x @ x / 2, x))).fun < 1e-5


def test_a_minimum_with_f_zero_passes():
    rosen, slope = scipy.optimize.rosen, scipy.optimize.rosen_der
    assert (
        max(fs.check_gradient([1, 1], 1, lambda x, idx: slope(x), lambda x: (rosen(x), slope(x))))
        < 1e-5
    )


def with_gradient(change):
    return lambda x: (P.fun(x)[0], change(P.fun(x)[1], x))


@pytest.mark.parametrize("x", [X, np.zeros(7)])
@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"pgfun": lambda x, idx: P.pgfun(x, idx) * len(idx)}, "pgfun.*sum over the batch"),
        ({"pgfun": lambda x, idx: P.pgfun(x, idx) * len(idx) / P.N}, "pgfun.*divided by N"),
        ({"pgfun": lambda x, idx: -P.pgfun(x, idx)}, "pgfun.*sign"),
        ({"pgfun": UNPENALISED.pgfun}, "pgfun.*penalty"),
        ({"pgfun": UNPENALISED.pgfun, "fun": fs.Logistic(*data(), mu=1e-7).fun}, "pgfun.*penalty"),
        ({"pgfun": lambda x, idx: P.pgfun(x, np.arange(len(idx)))}, "pgfun.*idx"),
        ({"pgfun": lambda x, idx: x * np.nan}, "pgfun returned NaN"),
        ({"fun": with_gradient(lambda g, x: -g)}, "^fun.*sign"),
        ({"fun": with_gradient(lambda g, x: g * P.N)}, "^fun.*sum"),
        ({"fun": with_gradient(lambda g, x: g / 2)}, "^fun.*0.5 times"),
        ({"fun": with_gradient(lambda g, x: g - 0.02 * x)}, "^fun.*penalty"),
        ({"fun": with_gradient(lambda g, x: None), "pgfun": UNPENALISED.pgfun}, "^pgfun.*penalty"),
    ],
)
def test_the_slip_is_named(changes, words, x):
    with pytest.raises(ValueError, match=words):
        check(variant(P, **changes), x)
