"""A status, `success` and a message are claims."""

import numpy as np
import pytest
import scipy.optimize

import finitesum as fs
from support import bowl, logistic, options, solve, variant

U = np.linspace(0, 35, 40)
STEEP = fs.LeastSquares(U[:, None], 2 * U + 1, intercept=True)


def scripted(*values):
    """Return a problem whose f takes these values at its logged points, one for each step."""
    stream = iter(values)
    return bowl(N=10, fun=lambda x: (next(stream), x))


def test_a_finite_blow_up_is_divergence_through_every_interface():
    with pytest.raises(fs.DivergenceError, match=r"f went from 862.6") as caught:
        solve(STEEP, "sgd", epochs=30)
    assert caught.value.result.fun_best == caught.value.result.fvec.min() < 863
    grid = [options("sgd", epochs=30, alpha=alpha) for alpha in (0.01, 1e-4)]
    for vectorized in False, True:
        results = fs.sweep(STEEP.x0, STEEP.N, STEEP.pgfun, STEEP.fun, grid, vectorized)
        assert [out.status.name for out in results] == ["DIVERGED", "MAXIT"]
    found = scipy.optimize.minimize(
        STEEP.fun, STEEP.x0, jac=True, method=fs.scipy_method("sgd"), options={"maxiter": 30}
    )
    assert (found.status, found.success) == (3, False)


def test_only_the_end_counts():
    assert solve(scripted(1, 1e50, 0.5), maxit=2).status is fs.Status.MAXIT
    with pytest.raises(fs.DivergenceError):
        solve(scripted(-1, 199.1), maxit=9, callback=lambda out: True)


def test_ending_above_the_start_warns_once_but_not_in_a_sweep():
    with pytest.warns(fs.ConvergenceWarning, match="x_best") as caught:
        solve(scripted(-1, 5, 198.9), maxit=2)
    assert [warning.filename.endswith("support.py") for warning in caught] == [True]
    p = scripted(1, 2)
    assert fs.sweep(p.x0, p.N, p.pgfun, p.fun, [options(maxit=1)])[0].fun == 2


def test_a_run_that_is_far_from_done_says_so():
    data = pytest.importorskip("sklearn.datasets").load_diabetes(return_X_y=True)
    out = solve(fs.LeastSquares(*data, intercept=True))
    assert not out.success
    assert out.fun == pytest.approx(12_348, rel=2e-3)
    assert "the gradient norm is 90% of its first value" in out.message
    assert solve(bowl(), "sgd", gtol=1e-3).success


def test_a_stall_is_not_called_a_minimum():
    years = np.arange(2000, 2026, dtype="f4")
    p = fs.LeastSquares(years[:, None], 2 * (years - 2000) + 7, intercept=True)
    out = solve(p, variance_reduction=True)
    assert (out.status, out.success) == (fs.Status.STALLED, False)
    assert "far from a minimum" in out.message


@pytest.mark.parametrize("size", [lambda x: 0.01, lambda x: 0.01 * (x @ x)])
def test_a_random_fun_is_named(size):
    p, rng = logistic(), np.random.default_rng(0)
    noisy = variant(p, fun=lambda x: (p.fun(x)[0] + size(x) * rng.normal(), p.fun(x)[1]))
    with pytest.warns(fs.ConvergenceWarning, match="fun is random"):
        out = solve(noisy, variance_reduction=True)
    assert (out.success, out.nit < 500) == (False, True)
    with pytest.raises(ValueError, match="fun is random"):
        fs.check_gradient(p.x0, p.N, p.pgfun, noisy.fun)


def test_a_spent_schedule_says_so():
    with pytest.warns(
        fs.ConvergenceWarning, match="schedule is spent: alpha has been 0 since step 5"
    ):
        solve(bowl(), "adam", alpha=fs.cosine(0.01, steps=5), epochs=5)
    out = solve(bowl(), "adam", alpha=fs.cosine(0.01, steps=10), maxit=10)
    assert "raise maxit" not in out.message
    with pytest.warns(fs.ConvergenceWarning, match="schedule is spent"):
        solve(bowl(), "adam", out, maxit=11)
    stepper = fs.Stepper(np.ones(1), fs.SGD(alpha=fs.cosine(0.1, steps=1)))
    stepper.step([1])
    with pytest.warns(UserWarning, match="schedule is spent"):
        stepper.step([1])


def test_a_tiny_gradient_is_not_given_in_percent():
    assert "times its first value" in solve(bowl(), "sgd", maxit=400).message
