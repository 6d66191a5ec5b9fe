import json
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import finitesum as fs
import oracle
from finitesum.rules.base import Rule
from support import (
    METHODS,
    TESTS,
    bowl,
    each_dtype,
    each_method,
    rule_fields,
    solve,
    state_of,
    variant,
)

BOOK = json.loads((TESTS / "data" / "textbook_runs.json").read_text())


@pytest.mark.parametrize("number", range(19))
def test_the_books_own_runs(number):
    case, p = BOOK["cases"][number], fs.Logistic(BOOK["A"], BOOK["b"], BOOK["mu"])
    stream = iter(BOOK["stream"])

    def replay(x, idx):
        return p.pgfun(x, np.array([next(stream) for _ in idx]))

    out = solve(variant(p, x0=BOOK["x0"], pgfun=replay), case["method"], **case["options"])
    for name in "x", "fvec", "nrmG", "epoch":
        assert_allclose(getattr(out, name), case[name], rtol=0, atol=1e-10, strict=True)


@pytest.mark.parametrize(
    ("p", "fields", "expected"),
    [
        (bowl([1, 2]), {"maxit": 1}, [0.995527908765689, 1.995527875225298]),
        (bowl(1), {"maxit": 100, "alpha": 0.5}, 0.776495832606053),
        (  # Lasagne's published vector
            bowl(np.ones(3), pgfun=lambda x, idx: [0.2, 0.4, 0.6] * x),
            {"maxit": 10},
            [0.95453237704725, 0.9545237471374, 0.95452214847397],
        ),
    ],
)
def test_reference_values(p, fields, expected):
    assert_allclose(solve(p, thres=1e-6, **fields).x, expected, rtol=1e-13, strict=True)


@each_method
@each_dtype
@given(
    st.data(),
    st.sampled_from([(), (1,), (5,), (3, 1), (2, 3, 2)]),
    st.integers(-12, 12),
    st.integers(1, 130),
)
def test_steps_follow_the_equations(method, dtype, data, shape, exponent, steps):
    rule = METHODS[method].rule(**data.draw(rule_fields(method)))
    rng = np.random.default_rng(steps)
    gradients = rng.standard_normal((steps, *shape)) * (rng.random((steps, *shape)) < 0.8)
    gradients = (gradients * 10.0**exponent).astype(dtype)
    stream = iter(gradients)
    p = bowl(np.zeros(shape, dtype), pgfun=lambda x, idx: next(stream), fun=lambda x: (0, None))

    x = solve(p, method, maxit=steps, **vars(rule)).x

    expected, path_length = oracle.follow(rule, np.zeros(shape), gradients)
    assert (x.shape, x.dtype) == (shape, dtype)
    assert np.all(abs(x - expected) <= 200 * np.finfo(dtype).eps * path_length)


@each_method
@each_dtype
def test_a_long_rest_leaves_no_subnormal_state_and_the_right_x(method, dtype):
    rule = METHODS[method].rule(**({"rho2": 0.95} if method == "adam" else {}))
    gradients = np.zeros((20_003, 2), dtype)
    gradients[0], gradients[-2:] = [3, -0.01], [0.5, 2]
    stepper = fs.Stepper(np.zeros(2, dtype), rule)
    for g in gradients[:-2]:
        stepper.step(g)
    state = np.abs(list(state_of(stepper)[1].values()))
    assert not np.any((state > 0) & (state < np.finfo(dtype).tiny))
    for g in gradients[-2:]:
        stepper.step(g)
    expected, path_length = oracle.follow(rule, np.zeros(2), gradients)
    assert np.all(abs(stepper.x - expected) <= 200 * np.finfo(dtype).eps * path_length)


@dataclass(kw_only=True)
class Harmonic(Rule):
    """A rule that asks for no short cut, though its gain varies and it moves where g is zero."""

    title = "Harmonic"

    def slots(self):
        return ()

    def coefficients(self, k, alpha):
        return (alpha / k,)

    def direction(self, g, state, numbers, scratch):
        return g + 1


def test_a_rule_that_declares_nothing_is_stepped_safely():
    stepper = fs.Stepper(np.zeros(2), Harmonic(alpha=6))
    for _ in range(3):
        stepper.step(fs.SparseGradient([0], [1.0]))
    assert stepper.x.tolist() == [-22, -11]
