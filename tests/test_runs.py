import dataclasses
import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import finitesum as fs
from support import (
    assert_same_run,
    bowl,
    each_method,
    logistic,
    on_call,
    peak_bytes,
    solve,
    solve_anyhow,
    variant,
)


@pytest.mark.parametrize(
    ("x0", "dtype"),
    [
        (1, "f8"),
        ([True], "f8"),
        ([[1, 2]], "f8"),
        (np.ones(2, "f2"), "f4"),
        (np.ones((2, 3), "f4").T, "f4"),
        (np.ones(2, ">f8"), "f8"),
    ],
)
def test_x_has_the_shape_of_x0_and_x0_is_left_alone(x0, dtype):
    before = np.array(x0)
    out = solve(bowl(x0), maxit=3)
    assert (out.x.shape, out.x.dtype) == (before.shape, dtype)
    assert np.all(out.x < before)
    assert_array_equal(x0, before)


@pytest.mark.parametrize("x0", [[1j], None, "1", [[1], [1, 2]]])
def test_x0_must_be_real(x0):
    with pytest.raises(TypeError, match=r"x0(\[0\])? must be"):
        solve(bowl(x0))


@each_method
@pytest.mark.parametrize("reduced", [False, True])
def test_functions_may_keep_spoil_and_reuse_arrays(method, reduced):
    p, buffer = logistic(), np.empty(7)

    def pgfun(x, idx):
        buffer[:] = p.pgfun(x, idx)
        x[:], idx[:] = np.nan, -999
        return buffer

    def fun(x):
        f, buffer[:] = p.fun(x)
        x[:] = np.nan
        return f, buffer

    fields = {"maxit": 40, "variance_reduction": reduced, "sampling": "shuffle"}
    assert_same_run(
        solve(variant(p, pgfun=pgfun, fun=fun), method, **fields), solve(p, method, **fields)
    )


@each_method
def test_the_points_given_to_pgfun_are_a_true_path(method):
    path, read_only = [], np.broadcast_to([1.0, -2.0], 2)
    solve_anyhow(bowl(pgfun=lambda x, idx: path.append(x) or read_only), method, maxit=4)
    p = bowl(pgfun=lambda x, idx: read_only)
    assert_array_equal(path, [solve_anyhow(p, method, maxit=k).x for k in range(4)])


@each_method
def test_narrow_types_neither_wrap_nor_vanish(method):
    tiny = {} if method == "sgd" else {"thres": 1e-8}
    assert_array_equal(solve(bowl(np.zeros(2, "f2")), method, maxit=3, **tiny).x, 0)
    integers, floats = (bowl(pgfun=lambda x, idx, t=t: np.full(2, 50_000, t)) for t in ("i4", "f8"))
    assert_same_run(solve_anyhow(integers, method, maxit=3), solve_anyhow(floats, method, maxit=3))


@pytest.mark.parametrize("reduced", [False, True])
def test_a_gradient_is_converted_before_any_arithmetic(reduced):
    wide = bowl(np.ones(50, "f4"), pgfun=lambda x, idx: x * np.linspace(0.1, 3, 50))
    narrow = variant(wide, pgfun=lambda x, idx: wide.pgfun(x, idx).astype("f4"))
    assert_same_run(
        *(solve(p, "sgd", maxit=30, variance_reduction=reduced) for p in (wide, narrow))
    )


@pytest.mark.parametrize("shape", [(3,), (3, 1), (1, 3)])
@pytest.mark.parametrize("returned", [(3,), (3, 1), (1, 3)])
def test_vectors_stand_for_each_other(shape, returned):
    p = bowl(np.reshape([1, 2, 3], shape), pgfun=lambda x, idx: x.reshape(returned))
    assert_array_equal(
        solve(p, maxit=3).x, solve(bowl([1, 2, 3]), maxit=3).x.reshape(shape), strict=True
    )


@pytest.mark.parametrize("shape", [(3, 3), (1,), (), (3, 1, 1)])
def test_nothing_is_broadcast(shape):
    wrong = {"pgfun": lambda x, idx: np.ones(shape), "fun": lambda x: (1.0, np.ones(shape))}
    for name, function in wrong.items():
        with pytest.raises(ValueError, match=f"from {name} ") as caught:
            solve(bowl(np.ones((3, 1)), **{name: function}))
        assert f"shape {shape}, but x has shape (3, 1)" in str(caught.value)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"pgfun": lambda x, idx: None}, "pgfun must be one real array.*got None"),
        ({"pgfun": lambda x, idx: (1.0, x)}, r"pgfun must be one real array.*not a pair \(f, g\)"),
        ({"pgfun": lambda x, idx: (1.0, x), "x0": 1}, "pgfun must be one real array.*pair"),
        ({"pgfun": lambda x, idx: x * 1j}, "pgfun must be one real array.*complex"),
        ({"pgfun": np.ones(2)}, "pgfun must be a function"),
        ({"fun": lambda x: 1.0}, r"must return \(f, g\)"),
        ({"fun": lambda x: x}, r"must return \(f, g\)"),
        ({"fun": lambda x: (x, 1.0)}, "shape"),
        ({"fun": lambda x: (x, x)}, "f one number"),
        ({"fun": lambda x: (1j, x)}, "f a real number"),
        ({"fun": bowl().pgfun, "pgfun": bowl().fun}, "must return the mean gradient.*swapped"),
    ],
)
def test_a_wrong_function_is_told_what_to_return(changes, words):
    with pytest.raises((TypeError, ValueError), match=words):
        solve(bowl(**changes))


def test_f_may_be_any_real_of_size_one_and_g_may_be_none():
    p = bowl(fun=lambda x: (np.array([[2]], "f4"), None))
    out = solve(p, maxit=4)
    assert type(out.fun) is float
    assert_array_equal(out.fvec, [2.0] * 3, strict=True)
    assert np.isnan([*out.nrmG, out.grad_norm]).all()
    for field in "gtol", "variance_reduction":
        with pytest.raises(ValueError, match=f"{field} needs the full gradient"):
            solve(p, **{field: 1})


@pytest.mark.parametrize("size", [1e200, 1e-200, 1.0, 0.0])
def test_the_norm_neither_overflows_nor_vanishes(size):
    out = solve(bowl(fun=lambda x: (0, np.array([3, 4]) * size)), maxit=0)
    assert out.grad_norm == pytest.approx(5 * size, rel=1e-15, abs=0)


@given(
    st.integers(1, 40),
    st.integers(1, 50),
    st.integers(0, 60),
    st.sampled_from(["1", "0.1", "0.7", "2.5"]),
)
def test_when_fun_is_called_and_what_is_logged(N, batchsize, maxit, log_every):
    seen = []
    p = bowl(N=N, fun=lambda x: seen.append(x) or bowl().fun(x))
    out = solve(p, maxit=maxit, batchsize=batchsize, log_every=float(log_every))

    reached = [Fraction(k * batchsize, N) // Fraction(log_every) for k in range(maxit + 1)]
    logged = [k for k in range(maxit + 1) if k == 0 or reached[k] > reached[k - 1]]
    assert_array_equal(out.epoch, [k * batchsize / N for k in logged], strict=True)
    assert len(seen) == len({*logged, maxit})
    assert_array_equal(out.fvec, [np.sum(x * x) / 2 for x in seen[: len(logged)]])
    assert out.fun == out.fun_best == np.sum(out.x * out.x) / 2
    assert out.grad_norm == pytest.approx(math.hypot(*out.x))
    assert (out.nit, out.status) == (maxit, fs.Status.MAXIT)
    assert np.all(np.diff(out.time, prepend=0) > 0)


@pytest.mark.parametrize(("epochs", "steps"), [(1.1, 11), (np.float32(1.1), 11), (0.01, 1), (0, 0)])
def test_epochs_count_as_written(epochs, steps):
    assert solve(bowl(N=100), epochs=epochs).nit == steps


def test_x_best_is_the_lowest_point_evaluated():
    out = solve(bowl(N=10), "sgd", alpha=0.5, maxit=5)  # momentum overshoots
    assert out.fun_best == out.fvec.min() == np.sum(out.x_best**2) / 2 < out.fun


def test_a_result_is_frozen_and_its_repr_short():
    out = solve(bowl(np.ones(10_000)), maxit=4)
    with pytest.raises(dataclasses.FrozenInstanceError):
        out.fun = 0
    assert len(repr(out)) < 100
    assert "MAXIT" in repr(out)


def test_memory_does_not_grow_with_maxit():
    assert peak_bytes(lambda: solve(bowl(N=10**5), maxit=10**9, callback=lambda out: True)) < 2e6


def test_a_run_holds_the_copies_of_x_that_the_manual_says():
    p = bowl(np.ones(10**6), fun=lambda x: (x[0], x))
    assert peak_bytes(lambda: solve(p, maxit=9)) < 12 * p.x0.nbytes


def diverged(p, method="adadelta", **fields):
    with pytest.raises(fs.DivergenceError, match=r"diverged .*[Tt]ry") as caught:
        solve(p, method, **fields)
    assert isinstance(caught.value, FloatingPointError)
    out = caught.value.result
    assert out.status is fs.Status.DIVERGED
    assert np.isfinite([out.x, out.x_best]).all()
    return out


@each_method
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_last_gradient_between_logged_points(method, bad):
    out = diverged(bowl(pgfun=on_call(5, bowl().pgfun, lambda g: g * bad)), method, maxit=5)
    assert_array_equal(out.fvec, solve(bowl(), method, maxit=4).fvec)


@each_method
def test_divergence_is_found_within_a_thousand_steps(method):
    p = bowl(N=10**9, pgfun=on_call(1500, bowl().pgfun, lambda g: g * np.nan))
    assert 1500 <= diverged(p, method, maxit=10**9).nit <= 2500


@pytest.mark.parametrize("method", ["adadelta", "adagrad", "rmsprop", "adam"])
def test_an_overflowing_square_does_not_freeze_the_run(method):
    p = bowl(np.ones(2, "f4"), pgfun=on_call(3, bowl().pgfun, lambda g: g * 1e21))
    assert "float32" in diverged(p, method, maxit=100).message


def test_nor_does_an_underflowing_ratio():
    diverged(bowl(np.zeros(1, "f4"), pgfun=lambda x, idx: [1e18]), thres=1e-12, maxit=5)


@pytest.mark.parametrize("call", [1, 3])
@pytest.mark.parametrize(
    "spoil", [lambda v: (np.nan, v[1]), lambda v: (-np.inf, v[1]), lambda v: (1, v[1] * np.inf)]
)
def test_a_bad_value_from_fun(call, spoil):
    out = diverged(bowl(fun=on_call(call, bowl().fun, spoil)))
    assert len(out.fvec) == call - 1


def test_users_functions_keep_their_own_floating_point_warnings():
    with pytest.warns(RuntimeWarning, match="overflow"):
        solve(bowl(pgfun=lambda x, idx: x + 1 / np.exp(1000 * x)), maxit=1)
