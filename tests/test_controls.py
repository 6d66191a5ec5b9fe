"""Clipping, weight decay, the cosine schedule and plain SVRG."""

import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import finitesum as fs
import oracle
from support import (
    METHODS,
    assert_same_run,
    bowl,
    data,
    each_dtype,
    each_method,
    logistic,
    options,
    output_of,
    rule_fields,
    solve,
)


@each_method
@given(st.data(), st.sampled_from([5, 40_000]), st.booleans(), st.booleans())
def test_weight_decay_follows_its_equation(method, data, n, each_its_own, sparse):
    rng = np.random.default_rng(0)
    decay = rng.random(n) if each_its_own else 0.3
    rule = METHODS[method].rule(weight_decay=decay, **data.draw(rule_fields(method)))
    x, *gradients = rng.standard_normal((5, n)) * (np.arange(n) % 2)
    x += 1
    expected, length = oracle.follow(rule, x, gradients)
    stepper = fs.Stepper(x, rule)
    for g in gradients:
        stepper.step(fs.SparseGradient(g.nonzero()[0], g[1::2]) if sparse else g)
    assert np.all(abs(x - expected) <= 1e-13 * (1 + length))


def test_the_gradient_may_be_x_itself_under_weight_decay():
    x = np.array([4.0])
    fs.Stepper(x, fs.SGD(alpha=1, momentum=False, weight_decay=0.25)).step(x)
    assert x == [-1]


@each_dtype
@pytest.mark.parametrize("momentum", [False, True])
def test_clipping_sums_repeats_first_and_survives_any_size(dtype, momentum):
    rule, limits = fs.SGD(alpha=1, momentum=momentum, clip_norm=1), np.finfo(dtype)
    for size in 1, float(limits.max) / 1e3:
        for g in fs.SparseGradient([0, 1, 0], np.array([7, 4, -4]) * size), [3 * size, 4 * size]:
            fs.Stepper(x := np.zeros(2, dtype), rule).step(g)
            assert_allclose(x, [-0.6, -0.8], rtol=1e-5)
    for g in [0, 0], [0.25, 0], fs.SparseGradient([], []):
        fs.Stepper(x := np.zeros(2, dtype), rule).step(g)
        assert x.tolist() == [-0.25 * (g == [0.25, 0]), 0]


def test_clipping_gives_the_same_bits_for_any_number_of_threads():
    script = """
import numpy as np, zlib, finitesum as fs
for g in np.random.default_rng(0).standard_normal((5, 1_000_003)):
    fs.Stepper(x := 0 * g, fs.SGD(clip_norm=1)).step(g)
    print(zlib.crc32(x))
"""
    counts = ({"OMP_NUM_THREADS": n, "OPENBLAS_NUM_THREADS": n} for n in "12")
    assert len({output_of("-c", script, env=os.environ | count) for count in counts}) == 1


def test_what_cannot_go_together():
    with pytest.raises(ValueError, match=r"weight_decay .* variance_reduction"):
        fs.AdamOptions(weight_decay=0.1, variance_reduction="plain")
    with pytest.raises(ValueError, match="nesterov needs momentum"):
        fs.SGD(nesterov=True, momentum=False)
    with pytest.raises(ValueError, match="warmup must be less"):
        fs.cosine(0.1, 5, warmup=5)


def test_cosine_is_saved_with_the_run(tmp_path):
    schedule = fs.cosine(0.3, 30, warmup=10, final=0.1)
    assert_allclose([schedule(k) for k in (1, 10, 20, 30, 99)], [0.03, 0.3, 0.2, 0.1, 0.1])
    p, fields = logistic(), {"alpha": schedule, "amsgrad": True, "weight_decay": 0.1}
    solve(p, "adam", maxit=15, **fields).save(tmp_path / "run")
    out = solve(p, "adam", fs.Result.load(tmp_path / "run"), maxit=40)
    assert_same_run(out, solve(p, "adam", maxit=40, **fields))


def test_a_stack_clips_each_run_by_itself():
    p = logistic()
    grid = [options(rho=rho, clip_norm=0.01, maxit=20) for rho in (0.5, 0.9)]
    stacked = fs.sweep(p.x0, p.N, p.pgfun, p.fun, grid, vectorized=True)
    assert_same_run(stacked[0], solve(p, **vars(grid[0])))


@each_method
def test_plain_svrg_follows_the_textbook(method):
    fields = {"alpha": 0.3, "sampling": "cyclic"}
    x, fvec = oracle.variance_reduced(options(method, **fields), logistic(), 8, plain=True)
    half = solve(logistic(), method, maxit=20, variance_reduction="plain", **fields)
    out = solve(logistic(), method, half, epochs=8)
    assert_allclose(np.append(out.x, out.fvec), np.append(x, fvec), rtol=1e-9)
    assert_array_equal(out.passes, 1 + 3 * np.arange(9))


def test_plain_svrg_diverges_at_too_large_a_step():
    p, fields = fs.LeastSquares(*data()), {"momentum": False, "gtol": 1e-8}
    assert solve(p, "sgd", alpha=0.3, variance_reduction="plain", **fields).success
    assert solve(p, "sgd", alpha=5, variance_reduction=True, **fields).success
    with pytest.raises(fs.DivergenceError):
        solve(p, "sgd", alpha=5, variance_reduction="plain", **fields)
    with pytest.raises(fs.DivergenceError):
        solve(bowl(pgfun=lambda x, idx: x * np.nan), variance_reduction="plain")
