"""`minimize` on a user's own functions, where `success` is easiest to get wrong."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import finitesum as fs
import mgh
from support import data, logistic, minimum, peak_bytes, variant

P = logistic()


def whole(fun, x0, **more):
    """Return a problem of one term."""
    return fs.Problem(x0, 1, lambda x, idx: fun(x)[1], fun, **more)


def changed(f=lambda f, x: f, g=lambda g, x: g, p=P):
    def fun(x):
        value, gradient = p.fun(x)
        return f(value, x), g(gradient, x)

    return fs.Problem(p.x0, p.N, lambda x, idx: g(p.pgfun(x, idx), x), fun)


def failure(p, cause, **fields):
    with pytest.warns(fs.ConvergenceWarning, match=cause):
        out = fs.minimize(p, fs.NewtonOptions(verbose=0, **fields))
    assert not out.success
    return out


@pytest.mark.parametrize("name", mgh.PROBLEMS)
def test_more_garbow_hillstrom(name):
    residuals, x0, minima = mgh.PROBLEMS[name]
    p = mgh.from_residuals(residuals, x0)
    assert np.isclose(2 * p.N * minimum(p).fun, minima, rtol=1e-5, atol=1e-18).any()


@pytest.mark.parametrize(
    ("times", "plus"), [(1e-12, 0), (1e12, 0), (1, 1e5), (1, -1e5), (1, -minimum(P).fun)]
)
def test_the_units_of_f_and_a_constant_change_nothing(times, plus):
    p, x = changed(lambda f, x: f * times + plus, lambda g, x: g * times), minimum(P).x
    assert_allclose(minimum(p).x, x, atol=1e-6)
    assert_allclose(minimum(p, x0=x).x, x, atol=1e-6)


@given(st.integers(0, 999), st.sampled_from([(60, 7), (20_000, 5), (400, 60)]), st.booleans())
def test_the_units_of_x_change_nothing(seed, shape, bounded):
    p = fs.Logistic(*data(*shape), mu=1e-3)
    units, bounds = 10 ** np.random.default_rng(seed).uniform(-6, 6, shape[1]), (0, None)
    scaled = fs.Problem(
        p.x0,
        p.N,
        lambda x, idx: p.pgfun(x * units, idx) * units,
        lambda x: (p.fun(x * units)[0], p.fun(x * units)[1] * units),
    )
    found, expected = (minimum(q, bounds=bounds if bounded else None) for q in (scaled, p))
    assert found.fun == pytest.approx(expected.fun, rel=1e-9)


@pytest.mark.parametrize("n", [300, 3000])
@pytest.mark.parametrize("coupling", [0, 1])
@pytest.mark.parametrize("ftol", [1e-10, 1e-5])
@pytest.mark.parametrize("few", [False, True])
def test_thousands_of_badly_scaled_coordinates(n, coupling, ftol, few):
    units = 10 ** np.random.default_rng(0).uniform(-6, 6, n)
    units = np.where(np.arange(n) < 2, 1e-9, 1) if few else units

    def fun(x):
        z = x * units - 1
        jumps = coupling * (z - np.roll(z, 1))
        return 1 + (z @ z + jumps @ jumps) / n, 2 * (z + jumps - np.roll(jumps, -1)) * units / n

    assert minimum(whole(fun, np.zeros(n)), ftol=ftol).fun <= 1 + ftol


@pytest.mark.parametrize("offset", [1e3, 1e5, 1e6])
@pytest.mark.parametrize("problem", [fs.Logistic, fs.Poisson])
def test_a_valley_from_large_offsets_is_followed_to_its_end(problem, offset):
    A, b = data(N=500)
    p = problem(A + offset * (np.arange(7) < 3), b > 0, 0, intercept=True)
    out = minimum(variant(p))
    assert out.fun == pytest.approx(minimum(p).fun, rel=1e-9)
    assert out.passes[-1] < 300


def test_nothing_of_size_n_squared_is_made():
    p = whole(lambda x: (np.sum(np.cosh(x - 1)), np.sinh(x - 1)), np.zeros(100_000))
    assert peak_bytes(lambda: minimum(p)) < 60 * p.x0.nbytes


@pytest.mark.parametrize("power", [2, 4])
@pytest.mark.parametrize("centre", [0.0, 3.0])
@pytest.mark.parametrize("x0", [1.0, np.ones((2, 2)), np.ones(3, "f4"), 0.0])
def test_a_minimum_of_zero(power, centre, x0):
    p = whole(lambda x: (np.sum((x - centre) ** power), power * (x - centre) ** (power - 1)), x0)
    out = minimum(p)
    assert (out.x.shape, out.x.dtype) == (np.shape(x0), np.asarray(x0).dtype)
    assert_allclose(out.x, centre, atol=1e-4)


@pytest.mark.parametrize("x0", [[0.0, 0.0], [0.0, 1.0]])
def test_a_saddle_is_left(x0):
    def fun(x):
        return (x[0] ** 2 - 1) ** 2 + x[1] ** 2 + 1, [4 * x[0] * (x[0] ** 2 - 1), 2 * x[1]]

    assert_allclose(abs(minimum(whole(fun, x0)).x), [1, 0], atol=1e-6)


@pytest.mark.parametrize(
    "fun",
    [
        lambda x: (100 * x - np.log(x), 100 - 1 / x),
        lambda x: (math.exp(100 * x) - math.e * 100 * x, 100 * math.exp(100 * x) - math.e * 100),
    ],
)
@pytest.mark.parametrize("x0", [5.0, 1e-9])
def test_a_point_where_f_is_not_finite_only_shortens_the_step(fun, x0):
    assert minimum(whole(fun, x0)).x == pytest.approx(0.01, rel=1e-6)


def test_f_is_never_asked_outside_the_bounds():
    def fun(x):
        assert np.all((x >= [0, 0, 2]) & (x <= [1, 9, 2]))
        return np.sum((x - [-1, 4, 0]) ** 2), 2 * (x - [-1, 4, 0])

    assert_allclose(minimum(whole(fun, [5, 0, 0]), bounds=([0, 0, 2], [1, 9, 2])).x, [0, 4, 2])


@pytest.mark.parametrize("form", [lambda H: H, np.diag, lambda H: 1e6 * H])
def test_a_hessian_of_ones_own(form):
    A, b = data(N=5000)
    p, sizes = fs.LeastSquares(A, b), []

    def hessian(x, idx):
        sizes.append(len(idx))
        return form(A[idx].T @ A[idx] / len(idx))

    out = minimum(fs.Problem(p.x0, p.N, lambda x, idx: 1 / 0, p.fun, hessian))
    assert out.fun == pytest.approx(minimum(p).fun, rel=1e-10)
    assert sizes[0] < p.N


def test_bad_functions():
    with pytest.raises(TypeError, match="swapped"):
        fs.Problem(P.x0, P.N, P.fun, P.pgfun)
    with pytest.raises(ValueError, match=r"hessian.*\(7, 7\) or \(7,\); got shape \(2,\)"):
        minimum(fs.Problem(P.x0, P.N, P.pgfun, P.fun, lambda x, idx: np.ones(2)))
    with pytest.raises(fs.DivergenceError, match="at x0"):
        minimum(changed(lambda f, x: np.nan))


def test_without_a_full_gradient_pgfun_gives_it():
    assert_allclose(minimum(variant(P, fun=lambda x: (P.fun(x)[0], None))).x, minimum(P).x, 1e-6)


@pytest.mark.parametrize(
    "g",
    [
        lambda g, x: -g,
        lambda g, x: g - 0.02 * x,
        lambda g, x: g + 0.02 * x,
        lambda g, x: g + 0.01,
        lambda g, x: g * (np.arange(7) > 0),
        lambda g, x: g[::-1],
    ],
)
def test_a_wrong_gradient_is_named(g):
    assert failure(changed(g=g), "gradient does not match f").nit < 60


@pytest.mark.parametrize("size", [1e-2, 1e-7])
def test_a_random_fun_is_named(size):
    rng = np.random.default_rng(0)
    assert failure(changed(lambda f, x: f + size * rng.normal()), "fun is random").nit <= 1


@pytest.mark.parametrize(
    "fun",
    [
        lambda x: (x.sum(), np.ones(2)),
        lambda x: (-x @ x, -2 * x),
        lambda x: (x[0] ** 2 - x[1], [2 * x[0], -1]),
        lambda x: (np.sum(x**3), 3 * x**2),
        lambda x: (-np.log(x).sum(), -1 / x),
        lambda x: (np.logaddexp(0, -x).sum(), -np.exp(-np.logaddexp(0, x))),
    ],
)
def test_no_finite_minimum(fun):
    assert failure(whole(fun, [1.0, 2.0]), "no finite minimum").nit < 300


@pytest.mark.parametrize("seed", range(5))
def test_kinks_get_no_false_success(seed):
    A, b = data()
    b = b + np.random.default_rng(seed).standard_normal(60)
    failure(whole(lambda x: (np.abs(A @ x - b).mean(), np.sign(A @ x - b) @ A / 60), P.x0), "kinks")
