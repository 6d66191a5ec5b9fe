import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import Bounds

import finitesum as fs
import oracle
from support import (
    assert_same_run,
    bowl,
    each_method,
    logistic,
    on_call,
    options,
    raising,
    solve,
    variant,
)

TARGET = np.array([2, -3])
shifted = bowl(
    [0.5, 0.5],
    10,
    pgfun=lambda x, idx: x - TARGET,
    fun=lambda x: (np.sum((x - TARGET) ** 2) / 2, x - TARGET),
)


def test_gtol_stops_at_the_first_logged_point_that_meets_it():
    out = solve(bowl(), "sgd", gtol=1e-3)
    assert out.status is fs.Status.CONVERGED
    assert out.nrmG[:-1].min() > 1e-3 >= out.nrmG[-1] == out.grad_norm
    assert solve(bowl(), gtol=10).nit == 0


@pytest.mark.parametrize(
    ("action", "stops"),
    [
        (lambda _: True, True),
        (lambda _: np.True_, True),
        (raising(StopIteration), True),
        (lambda _: 1, False),
        (lambda _: [0], False),
    ],
)
def test_what_a_callback_may_answer(action, stops):
    out = solve(bowl(), maxit=10, callback=on_call(2, lambda out: None, action))
    assert (out.nit, out.status.name) == ((4, "STOPPED") if stops else (10, "MAXIT"))


def test_snapshots_stay_true_and_do_not_copy_the_log():
    seen = []
    out = solve(bowl(), maxit=101, callback=seen.append)
    assert [snapshot.nit for snapshot in seen] == list(range(2, 101, 2))
    for rows, snapshot in enumerate(seen, 2):
        assert snapshot.status is fs.Status.RUNNING
        assert_array_equal(snapshot.fvec, out.fvec[:rows])
        assert snapshot.fun == np.sum(snapshot.x**2) / 2
    assert np.shares_memory(seen[-1].fvec, seen[-2].fvec)
    assert not seen[-1].fvec.flags.writeable


@each_method
@pytest.mark.parametrize(
    "bounds", [(0, 1), Bounds(0, 1), ([0, 0], np.ones((2, 1))), Bounds([-9, 0], [1, np.inf])]
)
def test_a_bounded_run_converges_to_the_corner(method, bounds):
    out = solve(shifted, method, bounds=bounds, gtol=1e-9)
    assert out.status is fs.Status.CONVERGED
    assert_array_equal(out.x, [1, 0])
    assert out.grad_norm == 0


def test_bounds_hold_as_written_in_float32_from_x0_on():
    seen = []
    p = variant(
        shifted, x0=np.array([5, -5], "f4"), pgfun=lambda x, idx: seen.append(x) or x - TARGET
    )
    solve(p, bounds=(-0.1, 0.1), maxit=3)
    assert np.all(np.abs(np.array(seen, float)) <= 0.1)
    assert_allclose(seen, [[0.1, -0.1]] * 3, rtol=1e-6)


def test_none_is_an_open_side():
    assert_allclose(solve(shifted, "sgd", bounds=(0, None)).x, [2, 0])


@pytest.mark.parametrize(
    ("bounds", "words"),
    [
        ((1, 0), "crossed"),
        (([0, 2], 1), "crossed"),
        ((np.nan, 1), "NaN"),
        (([0] * 3, 1), "shape"),
        (([0] * 3, [1] * 2), "shapes"),
        ([(0, 1), (0, 1)], "list of pairs"),
        ((np.inf, np.inf), "no finite"),
    ],
)
def test_bad_bounds(bounds, words):
    with pytest.raises(ValueError, match=f"bounds.*{words}"):
        solve(shifted, bounds=bounds)


@each_method
def test_a_schedule_is_asked_once_for_each_step(method):
    asked = []
    out = solve(bowl(), method, alpha=lambda k: asked.append(k) or np.float32(0.25), maxit=70)
    assert asked == list(range(1, 71))
    assert_same_run(out, solve(bowl(), method, alpha=0.25, maxit=70))


@pytest.mark.parametrize("value", [-1.0, np.nan, np.inf, None])
def test_a_bad_value_from_a_schedule(value):
    with pytest.raises((ValueError, TypeError), match=r"schedule alpha\(3\) must be"):
        solve(bowl(), alpha=lambda k: value if k == 3 else 0)


def reduced(p, method="adadelta", **fields):
    return solve(p, method, variance_reduction=True, **fields)


@each_method
def test_variance_reduction_follows_its_description(method):
    fields = {"alpha": 3000 if method == "adadelta" else 20, "sampling": "cyclic"}
    x, fvec = oracle.variance_reduced(options(method, **fields), logistic(), 12)
    assert 0 < np.sum(np.diff(fvec) == 0) < 12  # both branches are taken
    out = reduced(logistic(), method, epochs=12, **fields)
    assert_allclose(out.fvec, fvec, rtol=1e-9)
    assert_allclose(out.x, x, rtol=1e-7)


@each_method
@pytest.mark.parametrize("sparse", [False, True])
def test_variance_reduction_reaches_the_minimum(method, sparse):
    out = reduced(logistic(sparse), method, epochs=400, gtol=1e-7)
    assert out.status is fs.Status.CONVERGED
    assert np.all(np.diff(out.fvec) <= 0)


def test_variance_reduction_survives_overflow_on_least_squares():
    rng = np.random.default_rng(0)
    A, b = 300 * rng.standard_normal((2000, 4)), rng.standard_normal(2000)
    p = fs.LeastSquares(A, b)
    with pytest.raises(fs.DivergenceError):
        solve(p, "sgd")
    out = reduced(variant(p, fun=lambda x: p.fun(np.asarray_chkfinite(x))), "sgd", epochs=60)
    assert_allclose(out.x, np.linalg.lstsq(A, b)[0], rtol=1e-5)


@pytest.mark.parametrize("alpha", [1e-3, 1e3])
def test_the_best_point_is_returned_between_logged_points(alpha):
    out = reduced(logistic(), "sgd", alpha=alpha, maxit=9)
    assert out.fun == out.fun_best == logistic().fun(out.x)[0]
    assert (out.fun < out.fvec[-1]) == (alpha < 1)
    assert out.fun <= out.fvec[-1]


def test_stalling():
    uphill = reduced(bowl(pgfun=lambda x, idx: -x, fun=lambda x: (x @ x / 2, -x)))
    assert (uphill.status, len(uphill.fvec)) == (fs.Status.STALLED, 51)
    assert "check_gradient" in uphill.message
    done = reduced(logistic())
    assert done.status is fs.Status.STALLED
    assert "check_gradient" not in done.message


def test_a_bad_x0_still_diverges():
    with pytest.raises(fs.DivergenceError, match="at x0"):
        reduced(bowl(fun=lambda x: (np.nan, x)))


@pytest.mark.parametrize("variance_reduction", [False, True])
def test_accuracy_on_real_data(variance_reduction):
    A, b = pytest.importorskip("sklearn.datasets").load_breast_cancer(return_X_y=True)
    out = solve(
        fs.Logistic((A - A.mean(0)) / A.std(0), b), epochs=30, variance_reduction=variance_reduction
    )
    assert 0 < out.fun - 0.03833613130993405 < (7e-3 if variance_reduction else 5e-2)
