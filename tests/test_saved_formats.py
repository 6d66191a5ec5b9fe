"""Runs saved by released versions. Never write these files again: add one for each new format."""

import numpy as np
import pytest

import finitesum as fs
from support import TESTS, assert_same_run, solve_anyhow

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


def run(method, maxit, start=None):
    dtype, gradient, fields = RUNS[method]
    p = fs.LeastSquares(A.astype(dtype), B, mu=0.01)
    p.pgfun = getattr(p, gradient)
    return solve_anyhow(p, method, start, maxit=maxit, batchsize=2, **fields)


@pytest.mark.parametrize("method", RUNS)
def test_format_1_opens_whole_and_resumes(method):
    saved = fs.Result.load(TESTS / "data" / "format-1" / f"{method}.npz")
    rounding = 1e-5 if saved.x.dtype == np.float32 else 1e-12  # BLAS differs between machines
    assert_same_run(saved, run(method, 11), rounding)
    assert_same_run(run(method, 30, saved), run(method, 30), rounding)
