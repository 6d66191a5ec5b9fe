import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import (
    Bounds,
    LinearConstraint,
    OptimizeResult,
    OptimizeWarning,
    basinhopping,
    minimize,
)

import finitesum as fs
from support import bowl, each_method, logistic, raising, solve

TARGET = np.array([2.0, -3.0])


def f(x, target=TARGET):
    return np.sum((x - target) ** 2) / 2


def grad(x, target=TARGET):
    return x - target


def fit(method="sgd", **how):
    return minimize(
        **{"fun": f, "x0": [0.5, 0.5], "jac": grad} | how, method=fs.scipy_method(method)
    )


@each_method
def test_it_takes_our_steps_at_one_gradient_each(method):
    x0 = np.array([1.0, 2.0])
    found = fit(method, x0=x0, args=(0,), options={"maxiter": 30, "alpha": 0.02})
    assert isinstance(found, OptimizeResult)
    assert_array_equal(found.x, solve(bowl(), method, maxit=30, alpha=0.02).x)
    assert_array_equal(x0, [1, 2])
    assert (found.success, found.status, found.nit, found.nfev, found.njev) == (
        False,
        1,
        30,
        31,
        31,
    )
    assert_array_equal([found.fun, *found.jac], [f(found.x, 0), *found.x])


@pytest.mark.parametrize("tol", [None, 1e-10])
def test_success_means_the_tolerance_was_met(tol):
    found = fit(fun=lambda x: (f(x), grad(x)), jac=True, tol=tol)
    assert (found.success, found.status) == (True, 0)
    assert np.linalg.norm(found.jac) <= (tol or 1e-5)


@pytest.mark.parametrize(
    "bounds", [[(0, 1), (0, 1)], [(None, 1), (0, None)], Bounds(0, 1), np.array([[0, 1], [0, 1]])]
)
def test_bounds(bounds):
    found = fit("adadelta", bounds=bounds)
    assert found.success
    assert_allclose(found.x, [1, 0], atol=1e-5)


def test_batches_do_not_pass_through_scipys_cache():
    p = logistic()
    options = {"N": p.N, "pgfun": lambda x, idx, q: q.pgfun(x, idx), "rng": 0, "epochs": 3}
    found = fit(
        "adadelta", fun=lambda x, q: q.fun(x), x0=p.x0, jac=True, args=(p,), options=options
    )
    assert_array_equal(found.x, solve(p, epochs=3).x)


def test_both_forms_of_callback():
    points, results = [], []
    found = fit(callback=lambda xk: points.append(xk) or True, options={"maxiter": 3})
    fit(
        callback=lambda intermediate_result: results.append(intermediate_result),
        options={"maxiter": 3},
    )
    assert_array_equal(points, [result.x for result in results], strict=True)
    assert (len(points), results[-1].fun) == (3, found.fun)
    stopped = fit(callback=raising(StopIteration))
    assert (stopped.status, stopped.success, stopped.nit) == (99, False, 1)


def test_divergence_is_a_failure_with_the_best_point():
    with np.errstate(over="ignore"):
        found = fit(options={"alpha": 100})
    assert (found.success, found.status, found.fun) == (False, 3, f(found.x))


def test_disp(capsys):
    fit()
    assert capsys.readouterr().out == ""
    fit(options={"disp": True})
    assert "gradient norm" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("how", "words"),
    [
        ({"jac": None}, "jac"),
        ({"jac": "2-point"}, "jac"),
        ({"constraints": LinearConstraint([1, 1], 0, 1)}, "constraints"),
        ({"constraints": {"type": "eq", "fun": f}}, "constraints"),
        ({"options": {"N": 5}}, "both N and pgfun"),
        ({"method": "lion"}, "name must be"),
    ],
)
def test_refusals(how, words):
    with pytest.raises(ValueError, match=words):
        fit(**how)


def test_what_is_not_used_is_warned_of():
    with pytest.warns(OptimizeWarning, match="rho") as caught:
        fit(options={"rho": 0.9})
    assert caught[0].filename == __file__
    with pytest.warns(RuntimeWarning, match="hess"):
        fit(hess=lambda x: np.eye(2))


def test_as_the_local_minimiser_of_basinhopping():
    def two_wells(x):
        return (x[0] ** 2 - 1) ** 2 + 0.3 * x[0], 4 * x[0] * (x[0] ** 2 - 1) + 0.3

    local = {"method": pickle.loads(pickle.dumps(fs.scipy_method("sgd"))), "jac": True}
    found = basinhopping(two_wells, [1.0], 10, stepsize=1.5, minimizer_kwargs=local, seed=0)
    assert found.minimization_failures == 0
    assert_allclose(found.x, [min(np.roots([4, 0, -4, 0.3]))], atol=1e-5)


def test_maxiter_may_be_infinite():
    assert fit(options={"maxiter": np.inf}).success


def test_a_stall_has_its_own_status():
    found = fit(jac=lambda x: -grad(x), options={"variance_reduction": True})
    assert (found.status, found.success) == (2, False)


def test_pairs_may_mix_numbers_and_arrays_of_one_number():
    how = {"method": fs.scipy_method("newton"), "bounds": [(np.array([1.0]), 5), (2, None)]}
    assert_allclose(minimize(bowl().fun, [3.0, 3.0], jac=True, **how).x, [1, 2])
