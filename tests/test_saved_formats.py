"""Runs saved by released versions. Never write these files again: add one for each new format."""

import collections
import shutil

import numpy as np
import pytest

import finitesum as fs
from support import TESTS, assert_same_run, minimum, solve_anyhow, variant

A = np.array([[1, 0, 2, 0], [0, -1, 0, 0], [3, 1, 0, 0], [0, 0, -2, 1], [1, 0, 0, -1.0]])
B = np.array([1, -2, 0.5, 3, 0])

# Between them: each rule's state, each sampling, both dtypes, and every optional part of the file.
RUNS = {
    "adadelta": ("f8", "sparse_pgfun", {"thres": 1e-4}),
    "sgd": ("f8", "pgfun", {"variance_reduction": True, "sampling": "shuffle", "alpha": 0.3}),
    "adagrad": ("f4", "pgfun", {"sampling": "cyclic"}),
    "rmsprop": ("f8", "pgfun", {"bounds": (-0.05, [1, 1, 0.02, 1])}),
    "adam": ("f8", "pgfun", {"log_every": 0.5}),
}
# What format 2 adds. Adam's parameters are named.
SINCE_2 = {
    "adadelta": {"clip_norm": 2},
    "sgd": {"nesterov": True, "alpha": 0.05},
    "adagrad": {"variance_reduction": "plain", "l1": 0.1},
    "rmsprop": {"l1": [0, 0.1, 0.2, 0.3], "weight_decay": 0.1},
    "adam": {
        "amsgrad": True,
        "alpha": fs.cosine(0.1, 25, 3, 0.01),
        "weight_decay": {"w": [0.1, 0.2], 7: 0},
        "bounds": {"w": (None, 0.3), 7: None},
    },
}


def by_name(p):
    def named(v):
        return {"w": v[:2], 7: [(v[2:],)]}

    def flat(x):
        return np.append(x["w"], x[7][0][0])

    def fun(x):
        f, g = p.fun(flat(x))
        return f, named(g)

    return variant(p, x0=named(p.x0), pgfun=lambda x, idx: named(p.pgfun(flat(x), idx)), fun=fun)


def run(number, method, maxit, start=None):
    dtype, gradient, fields = RUNS[method]
    p = fs.LeastSquares(A.astype(dtype), B, mu=0.01)
    p.pgfun = getattr(p, gradient)
    fields = fields | SINCE_2[method] if number > 1 else fields
    p = by_name(p) if "amsgrad" in fields else p
    return solve_anyhow(p, method, start, maxit=maxit, batchsize=2, **fields)


def newton(**fields):
    return minimum(
        fs.Softmax(A.astype("f4"), [0, 1, 2, 0, 1], 0.01 / 5, intercept=True), sure=False, **fields
    )


@pytest.mark.parametrize("method", RUNS)
@pytest.mark.parametrize("number", [1, 2, 3])
def test_a_saved_run_opens_whole_and_resumes(number, method):
    saved = fs.Result.load(TESTS / "data" / f"format-{number}" / f"{method}.npz")
    rounding = 1e-5 if RUNS[method][0] == "f4" else 1e-12  # BLAS differs between machines
    fresh = run(number, method, 11)
    assert_same_run(saved, fresh, rounding)
    np.testing.assert_equal(vars(saved.options), vars(fresh.options))
    assert_same_run(run(number, method, 30, saved), run(number, method, 30), rounding)


@pytest.mark.parametrize("method", RUNS)
def test_the_migration_keeps_every_bit(method, tmp_path):
    path = TESTS / "data" / "format-1" / f"{method}.npz"
    fs.Result.load(path).save(tmp_path / "again")
    with np.load(path) as old, np.load(tmp_path / "again") as new:
        np.testing.assert_array_equal(new["x"], old["run.snapshot.x"], strict=True)
        for name, array in zip(
            {"sgd": "v", "adagrad": "G", "adam": "SM"}.get(method, "MD"),
            old["run.snapshot.state"],
            strict=False,
        ):
            np.testing.assert_array_equal(new[f"state.{name}"], array, strict=True)
    assert_same_run(*(run(1, method, 30, fs.Result.load(p)) for p in (path, tmp_path / "again")))


def test_a_newton_checkpoint_opens_and_goes_on_as_one(tmp_path):
    path = shutil.copy(TESTS / "data" / "format-2" / "newton.npz", tmp_path)
    saved = fs.Result.load(path)
    out = newton(x0=saved)
    assert (saved.nit, saved.x.shape, out.success) == (2, (5, 3), True)
    assert out.fun == pytest.approx(newton(l1=1e-3).fun, rel=1e-9)
    assert fs.Result.load(path).nit == out.nit


Parts = collections.namedtuple("Parts", "W absent")


def trained(**fields):
    """What format 3 adds: TuningFree, validation, and structures as in JAX."""
    q = fs.Softmax(A, [0, 1, 2, 0, 1], 0.01)
    p = fs.Problem([Parts(q.x0, None)], 5, lambda x, idx: [(q.pgfun(x[0].W, idx), None)])
    return fs.train(p, validation=lambda x: abs(x[0].W[0, 0] - 1e-4), rng=0, verbose=0, **fields)


def test_a_validated_run_of_train_opens_whole_and_resumes():
    saved = fs.Result.load(TESTS / "data" / "format-3" / "tuningfree.npz")
    for found, maxit in (saved, 23), (trained(x0=saved, maxit=40), 40):
        expected = trained(maxit=maxit)
        np.testing.assert_allclose(found.validation, expected.validation, rtol=1e-8)
        np.testing.assert_allclose(found.x[0].W, expected.x[0].W, rtol=1e-8)
