"""The Newton method's parts, each against an independent computation."""

import copy
import math

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from numpy.testing import assert_allclose

import finitesum as fs
from finitesum.newton.descent import Descent
from finitesum.newton.factor import Factor
from finitesum.newton.hessian import Hessian
from finitesum.newton.line_search import Trial, search
from finitesum.newton.linear import LinearFit
from finitesum.newton.memory import Memory
from finitesum.newton.point import Scored
from finitesum.newton.preconditioners import ByClass
from finitesum.newton.quadratic import Model, conjugate_gradients
from finitesum.newton.starts import begin
from finitesum.stepping.region import region_of
from support import data, minimum

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # a run silences these


def searched(f, slope, longest=math.inf, accuracy=0.1, noise=0.0):
    def along(t):
        return Trial(t, f(t), slope(t))

    return search(along, along(0), along(1), lambda: longest, accuracy, noise)


@pytest.mark.parametrize("best", [1e-7, 0.3, 1, 500])
def test_the_search_finds_a_small_slope(best):
    for hidden in 0, 1e36:  # by a huge term
        trial, is_good = searched(
            lambda t, c=hidden: c + math.hypot(best, t - best),
            lambda t: (t - best) / math.hypot(best, t - best),
            noise=hidden * 1e-15,
        )
        assert is_good
        assert trial.t == pytest.approx(best, rel=0.08)


def test_the_search_wants_a_sufficient_fall_and_stops_at_a_wall():
    # At t = 1 this cubic is flat, and all but as high as at the start.
    for height in 5e-5, -5e-5:
        f = np.polynomial.Polynomial([0, -1, 2 + 3 * height, -1 - 2 * height])
        assert searched(f, f.deriv())[0].t == pytest.approx(1 / 3, abs=0.05)
    assert searched(lambda t: -t, lambda t: -1, longest=7) == (Trial(7, -7, -1), True)
    assert searched(lambda t: t, lambda t: -1)[0].t == 0


@pytest.mark.parametrize("least", [1e-2, 1e-7, 1e-12])
def test_the_factor_solves_least_squares_whose_gram_matrix_is_lost(least):
    rng = np.random.default_rng(0)
    U, V = (np.linalg.qr(rng.standard_normal(shape))[0] for shape in ((200, 12), (12, 12)))
    A = U * np.geomspace(1, least, 12) @ V
    A = np.column_stack([A, A[:, 0] - A[:, 1], np.zeros(200)])
    b = rng.standard_normal(200)
    factor = Factor(A.T @ A, lambda W: (A.T @ (A @ W), (A @ W).T @ (A @ W)))
    assert factor.null.shape[1] == 2
    assert_allclose(A @ factor.solve(A.T @ b), U @ (U.T @ b), atol=1e-14 / least)


def test_conjugate_gradients_and_the_active_set_method():
    A, b = data(N=40, n=12)
    H, g = A.T @ A, -A.T @ b
    d = conjugate_gradients(H.dot, np.copy, -g, lambda r, size, fall: size < 1e-24, False)
    assert_allclose(d, np.linalg.solve(H, -g))

    class Dense:
        times = H.dot

        def solve(self, r, face):
            return np.linalg.pinv(H * face * face[:, None]) @ r * face, None

    x = np.zeros(12)
    active, fista = (Model(Dense(), x, g, region_of(x, (0, None), 0.0), x == 0) for _ in range(2))
    assert active.by_active_set()
    assert fista.by_fista(H.diagonal(), None, 1e-7, 1000)
    for model in active, fista:
        assert_allclose(model.z, scipy.optimize.nnls(A, b)[0], atol=1e-6)


def test_the_memory_is_bfgs_on_its_last_steps():
    rng, memory, pairs = np.random.default_rng(0), Memory(6, 3), []
    for _ in range(7):
        s = rng.standard_normal(6)
        pairs.append((s, s * rng.uniform(1, 5, 6)))
        memory.add(*pairs[-1])
        inverse = np.eye(6) * (s @ pairs[-1][1]) / (pairs[-1][1] @ pairs[-1][1])
        for s, y in pairs[-3:]:
            turn = np.eye(6) - np.outer(s, y) / (s @ y)
            inverse = turn @ inverse @ turn.T + np.outer(s, s) / (s @ y)
        assert_allclose(memory.solve(np.arange(6.0)), inverse @ np.arange(6.0))


@pytest.mark.parametrize("problem", [fs.Logistic, fs.Softmax, fs.Poisson, fs.LeastSquares])
@pytest.mark.parametrize("wrap", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("weights", [None, np.arange(4000) % 3], ids=["plain", "weighted"])
def test_the_hessian_is_the_derivative_of_the_gradient(problem, wrap, weights):
    A, signs = data(N=4000, density=0.2)
    b = (signs > 0) + (A[:, 0] > 0) * (problem is not fs.Logistic) * 1
    p = problem(wrap(A), b, 0.1, intercept=True, sample_weight=weights)
    x = np.random.default_rng(0).normal(0, 0.3, p.x0.size)
    fit = LinearFit(p.data, p.loss, p.mu, region_of(x, (-9, 9), 0.0), 1e-10)
    fit.step(fit.evaluate(x), exactly=False)
    steps = 1e-5 * np.eye(x.size)
    expected = np.array([fit.evaluate(x + s).g - fit.evaluate(x - s).g for s in steps]) / 2e-5
    hessian = Hessian(fit.hessian.at)
    for found in (
        hessian.matrix(),
        [*map(hessian.times, np.eye(x.size))],
        *hessian.measure(np.eye(x.size)),
    ):
        assert_allclose(found, expected, atol=1e-7)
    assert_allclose(hessian.diagonal(), expected.diagonal(), atol=1e-7)
    sampled = np.mean([hessian.matrix(rows=1200, seed=seed) for seed in range(25)], 0)
    assert_allclose(sampled, expected, atol=0.03 * expected.max())


def test_the_last_step_is_never_preconditioned_by_a_matrix_from_far_away():
    p = fs.Logistic(*data(N=30_000, n=60))
    fit = LinearFit(p.data, p.loss, 0.0, None, 1e-10)
    at = fit.evaluate(p.x0)
    for drift, is_kept in (0.01, True), (20, False):
        fit.step(at, exactly=False)
        old = fit._directions.matrix
        fit._directions.drift, fit._directions._rent, far = 0, 0, copy.copy(at)
        far.move = drift
        fit.step(far, exactly=True)
        assert (fit._directions.matrix is old) == is_kept


@pytest.mark.parametrize("ftol", [1e-10, 1e-6])
@pytest.mark.parametrize("share", [0.8, 1.25])
@pytest.mark.parametrize("problem", [fs.LeastSquares, fs.Poisson])
def test_the_test_is_on_the_scores_with_the_stated_tolerance(ftol, share, problem):
    p = problem(np.ones((4, 1)), [0, 6, 0, 6] if problem is fs.LeastSquares else [1] * 4)
    best, unit = (3, 3) if problem is fs.LeastSquares else (0, 1)
    fit = LinearFit(p.data, p.loss, 0.0, None, ftol)
    descent = Descent(fit, fit.evaluate(np.array([best + share * 10 * ftol**0.5 * unit])))
    assert bool(descent.iterate()) == (share < 1)


def test_coordinates_outside_the_working_set_are_not_forgotten():
    A, b = data(N=300, n=5000, density=0.02)
    p = fs.Logistic(scipy.sparse.csr_array(A), b)
    out = minimum(p, l1=1e-3)
    g = p.fun(out.x)[1]
    assert np.count_nonzero(out.x) > 100
    assert abs(g[out.x == 0]).max() <= 1e-3
    # A step that leaves one of them out cannot be the last, however short it is.
    fit = LinearFit(p.data, p.loss, 0.0, region_of(out.x, None, 1e-3), 1e-10)
    at = fit.evaluate(out.x)
    end = fit.evaluate(fit.step(at, exactly=True).target, at)
    assert fit.size(at, end) <= 1
    end.g[np.argmin(abs(g))] = 1
    assert fit.size(at, end) > 1


def test_softmax_is_preconditioned_by_each_class_s_own_block_and_centred():
    A, signs = data(N=500, n=6)
    p = fs.Softmax(A, (signs > 0) * 1 + (A[:, 0] > 0), 0.1)
    fit, rng = LinearFit(p.data, p.loss, p.mu, None, 1e-10), np.random.default_rng(0)
    hessian = Hessian(fit.evaluate(rng.normal(0, 0.3, 18)).sums)
    H = np.array([*map(hessian.times, np.eye(18))])
    blocks, centre = H * np.kron(np.eye(3), np.ones((6, 6))), np.kron(np.eye(3) - 1 / 3, np.eye(6))
    inverse = ByClass(hessian, math.inf, 0).inverse(None, exactly=True)[0]
    assert_allclose(
        [*map(inverse, np.eye(18))], centre @ np.linalg.inv(blocks) @ centre, atol=1e-12
    )


@pytest.mark.parametrize("problem", [fs.Logistic, fs.Softmax, fs.Poisson, fs.LeastSquares])
def test_a_trial_from_the_scores_alone_agrees_with_a_pass(problem):
    A, signs = data(N=300, n=6)
    b = (signs > 0) + (A[:, 0] > 0) * (problem is not fs.Logistic) * 1
    p = problem(A, b, 0.1, intercept=True, sample_weight=np.arange(300) % 3)
    fit = LinearFit(p.data, p.loss, p.mu, None, 1e-10)
    x, d = np.random.default_rng(0).normal(0, 0.3, (2, p.x0.size))
    at = fit.evaluate(x)
    end, passes = Scored(fit.design, x + d, at, gradient=False), fit.passes
    trial = fit.between(at, end, 0.3, x + 0.3 * d)
    slope = trial.slope(d)
    assert fit.passes == passes
    f, g = p.fun((x + 0.3 * d).reshape(p.x0.shape, order="F"))
    assert_allclose([trial.f, slope, *trial.g], [f, g.ravel("F") @ d, *g.ravel("F")])


@pytest.mark.parametrize("problem", [fs.Logistic, fs.Softmax, fs.Poisson, fs.LeastSquares])
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_wide_data_start_at_their_minimum_even_with_repeated_and_empty_rows(
    problem, intercept, dtype
):
    A, signs = data(N=40, n=300)
    A[1], A[2] = A[0], 0
    b = (signs > 0) + (A[:, 0] > 0) * (problem is not fs.Logistic) * 1
    p = problem(A.astype(dtype), b, 0.01, intercept=intercept)
    fit = LinearFit(p.data.in_float64(), p.loss, p.mu, None, 1e-10)
    at = fit.evaluate(np.zeros(p.x0.size))
    assert abs(begin(fit, at).at.g).max() < 1e-6 * abs(at.g).max()


@pytest.mark.parametrize("problem", [fs.Logistic, fs.Softmax, fs.Poisson, fs.LeastSquares])
@pytest.mark.parametrize("wrap", [np.asarray, scipy.sparse.csr_array])
def test_a_working_set_may_hold_the_intercept_alone(problem, wrap):
    A, signs = data(N=2500, n=400)
    b = (signs > 0) | (A[:, 0] > 0)
    p = problem(wrap(A), b, intercept=True)
    side = np.where(p.penalized, 0, np.inf)
    out = minimum(p, bounds=(-side, side))
    means = getattr(p, "predict_proba", p.predict)(out, A[:1])
    assert means.ravel()[-1] == pytest.approx(b.mean())


def test_a_long_trial_does_not_magnify_the_rounding_of_the_scores():
    p = fs.Logistic(*data(N=50, n=6))
    fit, x = LinearFit(p.data, p.loss, p.mu, None, 1e-10), np.full(6, 0.3)
    at, d = fit.evaluate(x), np.full(6, 1e-15)
    end = Scored(fit.design, x + d, at, gradient=False)
    assert fit.between(at, end, 1e14, x + 1e14 * d).f == pytest.approx(p.fun(x + 0.1)[0], rel=1e-12)
