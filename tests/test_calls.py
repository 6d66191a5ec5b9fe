"""The natural forms of the calls give what the long forms give."""

import pickle
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import finitesum as fs
from support import assert_same_run, data, each_method, logistic, minimum, options, raising

A, B = data()
P = fs.Logistic(A, B + 2 * (A[:, 0] > -1) > 0, intercept=True)


def distance(x):
    return np.sum((x - 3) ** 2), 2 * (x - 3)


def test_keywords_override_the_options_and_leave_them_unchanged():
    opts = options("adam", maxit=5, alpha=0.5)
    expected = fs.minimize(P, options("adam", epochs=2, alpha=0.1))
    assert_same_run(fs.minimize(P, opts, epochs=2, alpha=0.1), expected)
    assert opts == options("adam", maxit=5, alpha=0.5)
    assert_same_run(fs.minimize(P, l1=0.02, verbose=0), minimum(P, l1=0.02))
    half = fs.minimize(P, opts=opts, alpha=0.1)
    assert_same_run(fs.minimize(P, x0=half, epochs=2), expected)


def test_a_plain_function():
    for out in (
        fs.minimize(distance, [0, 1], verbose=0),
        fs.minimize(distance, x0=[0, 1], verbose=0),
        fs.minimize(distance, [0, 1], fs.Options(verbose=0)),
        fs.minimize(distance, fs.Options(verbose=0), x0=[0, 1]),
        fs.minimize(distance, fs.minimize(distance, [0, 1], gtol=100, verbose=0), gtol=None),
    ):
        assert out.success
        assert_allclose(out.x, 3)
    assert fs.minimize(distance, 0.0, options("sgd", epochs=7)).nit == 7


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: fs.minimize(distance), r"needs a start.*minimize\(fun, x0\)"),
        (lambda: fs.minimize(lambda x: x @ x, [1.0]), r"must return \(f, gradient\)"),
        (lambda: fs.minimize(A, B), r"minimize\(problem\)"),
        (lambda: fs.minimize(P, P.x0), "x0=start"),
        (lambda: fs.minimize(P, maxiter=3), "minimize .*'maxiter'. Did you mean 'maxit'"),
        (lambda: fs.minimize(P, epochs=3), "call train"),
        (lambda: fs.train(P, fs.AdamOptions()), "call minimize"),
        (lambda: fs.train(P, epochs=2, maxit=3), "not both"),
        (lambda: fs.sweep(P.x0, [options()]), r"sweep\(problem, options"),
        (lambda: fs.check_gradient(P.x0), r"check_gradient\(problem\)"),
    ],
)
def test_a_wrong_call_shows_the_right_one(call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        call()


@each_method
def test_a_problem_without_fun_takes_the_same_steps(method, tmp_path):
    p = logistic()
    bare = fs.Problem(p.x0, p.N, p.pgfun)
    fs.minimize(bare, options(method, maxit=8)).save(tmp_path / "run")
    out = fs.minimize(bare, x0=fs.Result.load(tmp_path / "run"), maxit=20)
    expected = fs.minimize(p, options(method, maxit=20))
    assert_array_equal([out.x, out.x_best], [expected.x] * 2)
    assert np.isnan([*out.fvec, out.fun]).all()
    assert "nan" not in out.message
    with pytest.raises(fs.DivergenceError):
        fs.minimize(fs.Problem(p.x0, p.N, lambda x, idx: x * np.nan), options(method))


def test_what_needs_f_is_refused_by_name():
    bare = fs.Problem([1.0], 5, raising(AssertionError))
    for call, name in (
        (lambda: fs.minimize(bare), "The Newton method"),
        (lambda: fs.train(bare, gtol=0), "gtol"),
        (lambda: fs.minimize(bare, options(variance_reduction=True)), "variance_reduction"),
        (lambda: fs.check_gradient(bare), "check_gradient"),
    ):
        with pytest.raises(ValueError, match=f"{name} needs f"):
            call()


def test_a_sweep_of_a_problem_solves_what_minimize_solves():
    fields = {"l1": 0.5, "bounds": (None, 0.1)}
    grid = [fs.NewtonOptions(verbose=0, **fields), options("adam", maxit=300, **fields)]
    for out, opts in zip(fs.sweep(P, grid), grid, strict=True):
        assert_same_run(out, fs.minimize(P, opts))
        assert out.x[-1] > 0.1


def test_a_result_stands_for_its_x():
    out = minimum(P, l1=0.01)
    assert_array_equal(P.predict_proba(out, A), P.predict_proba(out.x, A))
    assert fs.check_gradient(P, out) == fs.check_gradient(out.x, P.N, P.pgfun, P.fun)
    assert max(fs.check_gradient(P)) < 1e-6


@pytest.mark.parametrize(
    ("bounds", "x"),
    [
        ([(0, 1)], [1]),
        ([(0, 1), (4, None), (None, None)], [1, 4, 3]),
        (np.array([[0, 1], [4, 5], [0, 9]]), [1, 4, 3]),
        (((None, 2), (4, None)), [2, 4]),
        ([(4, 10), (-1, 1)], [4, 1]),
    ],
)
def test_scipys_pairs(bounds, x):
    assert_allclose(fs.minimize(distance, np.zeros(len(x)), bounds=bounds, verbose=0).x, x)


class Layer(NamedTuple):
    W: np.ndarray
    b: np.ndarray | None

    def size(self):
        return np.sum((self.W - 3) ** 2) + (0 if self.b is None else np.sum((self.b - 3) ** 2))


def by_layers(x):
    g = [Layer(2 * (W - 3), None if b is None else 2 * (b - 3)) for W, b in x]
    return sum(layer.size() for layer in x), g


LAYERS = [Layer(np.zeros((2, 3)), None), Layer(np.zeros((3, 0)), np.zeros(2))]


@pytest.mark.parametrize("kind", [list, tuple])
@pytest.mark.parametrize("bounds", [[(None, 1), None], (None, [1, None])])
def test_parameters_nest_as_in_jax(kind, bounds, tmp_path):
    p = fs.Problem(kind(LAYERS), 9, lambda x, idx: by_layers(x)[1], by_layers)
    assert max(fs.check_gradient(p)) < 1e-6
    fs.train(p, maxit=5, bounds=bounds, weight_decay=[0, 0.001], verbose=0).save(tmp_path / "run")
    half = pickle.loads(pickle.dumps(fs.Result.load(tmp_path / "run")))
    assert half.x[1].b.shape == (2,)
    for out in fs.train(p, x0=half, maxit=900), minimum(p, bounds=bounds):
        assert (type(out.x), type(out.x[0]), out.x[0].b) == (kind, Layer, None)
        assert_allclose([out.x[0].W.mean(), out.x[1].b.mean()], [1, 3], atol=0.01)


def test_a_stepper_takes_the_same_structures():
    x = [Layer(np.zeros((2, 3)), None), Layer(np.zeros((3, 0)), np.zeros(2))]
    stepper = fs.Stepper(x, fs.SGD(alpha=0.5))
    stepper.step(by_layers(x)[1])
    assert by_layers(x)[0] == by_layers(stepper.average)[0] == 0
    with pytest.raises(ValueError, match=r"x\[1\].b has shape \(3,\)"):
        stepper.step([x[0], (x[1].W, np.ones(3))])
