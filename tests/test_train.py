"""`train` and `TuningFree`, against a plain transcription of the equations and as a method."""

import copy
import pickle

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal

import finitesum as fs
from support import (
    assert_same_run,
    data,
    each_dtype,
    minimum,
    on_call,
    peak_bytes,
    raising,
    variant,
)

A, SIGNS = data(N=200, n=5, density=1)
P = fs.Softmax(A * [1, 10, 1, 0.1, 1], (SIGNS > 0) + 1 * (A[:, 0] > 0), 1e-3, intercept=True)


def train(p=P, **fields):
    return fs.train(p, **{"verbose": 0, "rng": 0} | fields)


def root(C, samples):
    C = C + len(C) / samples * np.diag(np.diag(C))
    P = np.linalg.inv(scipy.linalg.sqrtm(C + 0.003 * np.trace(C) / len(C) * np.eye(len(C))))
    return P * np.sqrt(np.trace(C) / np.trace(P @ C @ P))


def transcription(x0, gradient, steps, max_side=0, alpha=1, decay=0):
    """Return y, the average and d, with every quantity held as the equations have it."""
    y = z = x0
    d, r, S, V, ones, history = 0.02 * np.sqrt(np.mean(x0**2)), 0, 0, 0, 0, []
    (m, n), L, R, count, due = x0.shape, 0, 0, 0, 1
    left, right = np.eye(m), np.eye(n)
    for k in range(1, steps + 1):
        g, rho = gradient(y, k), max(0.95, 1 - 10 / k)
        r, S = 0.995 * r + d**2 * np.sum(g * (x0 - z)), 0.995 * S + d**2 * g
        if k == due or k % 8 == 0:
            keep = max(rho, 0.99) ** 8
            L, R = keep * L + g @ right @ right @ g.T, keep * R + g.T @ left @ left @ g
            count = keep * count + 1
        if k == due:
            due += min(k, max(60, int(0.3 * k)))
            left = root(L, count * n) if m <= max_side else left
            right = root(R, count * m) if n <= max_side else right
        H = left @ g @ right
        V, ones = rho * V + (d * H) ** 2, rho * ones + 1
        z = z - alpha * d / np.sqrt(1 + k / 100) * (d * H / np.sqrt(V / ones) + decay * y)
        history.append((k * d**2, z))
        average = sum(w * point for w, point in history) / sum(w for w, _ in history)
        y = 0.85 * average + 0.15 * z
        d = max(d, r / np.abs(S).sum())
    return y, average, d


@pytest.mark.parametrize(
    ("steps", "max_side", "alpha", "decay"),
    [(1, 0, 1, 0), (300, 0, 1, 0), (300, 3, 1, 0), (300, 128, 1, 0), (300, 128, 0.3, 0.5)],
)
def test_the_distance_the_whitening_and_the_average_follow_their_equations(
    steps, max_side, alpha, decay
):
    rng = np.random.default_rng(0)
    x, mix, noise = (rng.standard_normal(shape) for shape in ((5, 3), (5, 5), (301, 5, 3)))

    def gradient(y, k):
        return mix @ mix.T @ (y - 2) + 20 * mix @ noise[k]

    y, average, d = transcription(x.copy(), gradient, steps, max_side, alpha, decay)
    assert steps == 1 or d > 0.03
    stepper = fs.Stepper(x, fs.TuningFree(max_side=max_side, alpha=alpha, weight_decay=decay))
    for k in range(1, steps + 1):
        stepper.step(gradient(x, k))
    assert_allclose([x, stepper.average], [y, average], rtol=1e-7)


def test_the_default_call_gets_close_to_the_minimum_in_whole_epochs():
    out = train()
    assert out.fun == P.fun(out.x)[0] == out.fvec[-1] < 1.005 * minimum(P).fun
    assert (out.nit, out.options.batchsize, out.epoch[-1], out.success) == (2000, 25, 250, False)
    assert_same_run(out, fs.minimize(P, fs.TuningFreeOptions(verbose=0, rng=0)))


@each_dtype
@pytest.mark.parametrize("factor", [1e-12, 1e12])
def test_the_scale_of_f_does_not_matter(dtype, factor):
    def scaled(c):
        return fs.Problem(P.x0.astype(dtype), P.N, lambda x, idx: c * P.pgfun(x, idx))

    found, expected = (train(scaled(c), epochs=20).x for c in (factor, 1))
    assert found.dtype == dtype
    assert_allclose(found, expected, atol=1e4 * np.finfo(dtype).eps)


def network():
    def pgfun(x, idx):
        g = P.pgfun(x["W"] * x["s"], idx)
        rows = fs.SparseGradient([1, 1], x["K"][[1, 1]])
        return {"W": g * x["s"], "s": np.sum(g * x["W"]), "K": rows, "none": x["none"]}

    x0 = {"W": P.x0, "s": 1.0, "K": np.ones((3, 1, 2, 4), "f4"), "none": np.ones((0, 4))}
    return fs.Problem(x0, P.N, pgfun, lambda x: (P.fun(x["W"] * x["s"])[0], None))


@pytest.mark.parametrize("make", [lambda: variant(P), network])
@pytest.mark.parametrize(
    "fields",
    [{}, {"bounds": (-0.5, 2), "clip_norm": 1, "weight_decay": 0.1, "alpha": fs.cosine(1, 99)}],
)
def test_a_resumed_run_is_the_longer_run(make, fields, tmp_path):
    p = make()
    expected = train(p, epochs=12, **fields)
    train(p, maxit=29, **fields).save(tmp_path / "run")
    assert_same_run(train(p, x0=fs.Result.load(tmp_path / "run"), epochs=12), expected)
    broken = variant(p, pgfun=on_call(37, p.pgfun, raising(KeyboardInterrupt)))
    with pytest.raises(KeyboardInterrupt):
        train(broken, epochs=12, checkpoint=tmp_path / "checkpoint", **fields)
    assert_same_run(train(p, x0=fs.Result.load(tmp_path / "checkpoint")), expected)


@pytest.mark.parametrize("structured", [False, True])
def test_a_stepper_takes_the_steps_of_a_run_also_through_a_pickle(structured):
    x = np.asfortranarray(P.x0)
    stepper = fs.Stepper([x] if structured else x, fs.TuningFree())
    for k in range(50):
        x, stepper = pickle.loads(pickle.dumps((x, stepper))) if k == 20 else (x, stepper)
        g = P.pgfun(np.ascontiguousarray(x), np.arange(25) + k % 8 * 25)
        before = g.copy()
        stepper.step([g] if structured else g)
        assert_array_equal(g, before)
    assert_array_equal(np.squeeze(stepper.average), train(maxit=50, sampling="cyclic").x)


def test_sweeps_and_blocks(monkeypatch):
    grid = [fs.TuningFreeOptions(alpha=alpha, epochs=5, rng=0, verbose=0) for alpha in (0.5, 1)]
    out = fs.sweep(P, grid, vectorized=True)[1]
    assert_same_run(out, train(epochs=5))
    monkeypatch.setattr("finitesum.rules.tuning_free._BLOCK_BYTES", 40)
    assert_same_run(train(epochs=5), out, 1e-9)


def test_bounds_give_the_bounded_minimum_from_a_start_on_them():
    out, best = train(bounds=(0, 0.5)), minimum(P, bounds=(0, 0.5))
    assert out.x[:-1].min() >= 0
    assert out.x[:-1].max() <= 0.5
    assert out.fun < 1.01 * best.fun


@each_dtype
@pytest.mark.parametrize("start", [0, 3])
def test_without_a_gradient_nothing_moves(dtype, start):
    x = {"W": np.full((3, 4), start, dtype), "s": np.array(start, dtype)}
    stepper, before = fs.Stepper(x, fs.TuningFree()), copy.deepcopy(x)
    for _ in range(20):
        stepper.step({name: array - start for name, array in x.items()})
    np.testing.assert_equal([x, stepper.average], [before, before])
    for _ in range(900):
        stepper.step({"W": (x["W"] - 7) * [1, 1, 1, 0], "s": x["s"] - 7})
    assert_allclose(stepper.average["W"], [[7, 7, 7, start]] * 3, atol=0.01)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_gradient_that_is_not_finite_keeps_the_run(bad):
    with pytest.raises(fs.DivergenceError, match="NaN or infinity") as error:
        train(variant(P, pgfun=on_call(20, P.pgfun, lambda g: g + bad)), epochs=5)
    assert_same_run(train(x0=error.value.result), train(epochs=5))
    stepper = fs.Stepper(x := np.ones(2), fs.TuningFree())
    with pytest.raises(fs.DivergenceError, match="Step 1"):
        stepper.step([1, bad])
    assert (x.tolist(), stepper.k) == ([1, 1], 0)


def test_a_failed_eigendecomposition_keeps_the_run(monkeypatch):
    failing = on_call(11, np.linalg.eigh, raising(np.linalg.LinAlgError("no convergence")))
    monkeypatch.setattr(np.linalg, "eigh", failing)  # no finite matrix is known to make it fail
    with pytest.raises(fs.DivergenceError, match="eigendecomposition") as error:
        train(epochs=5)
    assert_array_equal(error.value.result.x, train(epochs=3).x)


def test_what_it_does_not_take_is_refused_by_name():
    for name, value in ("l1", 0.1), ("variance_reduction", True), ("max_side", -1):
        with pytest.raises(ValueError, match=name):
            train(**{name: value})
    with pytest.raises(ValueError, match="l1"):
        fs.Stepper({"w": np.ones(2)}, fs.TuningFree(), l1=0.1)


def test_the_state_is_six_copies_of_x():
    x = {f"W{i}": np.ones((2000, 50), "f4") for i in range(10)}
    assert peak_bytes(lambda: fs.Stepper(x, fs.TuningFree()).step(x)) < 7.2 * 4e6
