"""The one table of methods, and small problems to run them on."""

import functools
import os
import subprocess
import sys
import tracemalloc
import warnings
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
import scipy.sparse
from hypothesis import strategies as st

import finitesum as fs

TESTS = Path(__file__).parent
ROOT = TESTS.parent


class Method(NamedTuple):
    function: object
    options: type
    rule: type
    fields: dict  # a strategy for each of the rule's fields but alpha


_decay = st.sampled_from([0.0, 0.5, 0.9, 0.99])
_thres = st.sampled_from([1e-10, 1e-7, 1e-2])
_step_type = st.sampled_from(["fixed", "diminishing", "hybrid"])
METHODS = {
    "adadelta": Method(
        fs.adadelta, fs.AdaDeltaOptions, fs.AdaDelta, {"rho": _decay, "thres": _thres}
    ),
    "sgd": Method(
        fs.sgd,
        fs.SGDOptions,
        fs.SGD,
        {"momentum": st.booleans(), "mu": _decay, "step_type": _step_type},
    ),
    "adagrad": Method(fs.adagrad, fs.AdaGradOptions, fs.AdaGrad, {"thres": _thres}),
    "rmsprop": Method(fs.rmsprop, fs.RMSPropOptions, fs.RMSProp, {"rho": _decay, "thres": _thres}),
    "adam": Method(
        fs.adam,
        fs.AdamOptions,
        fs.Adam,
        {"rho1": _decay, "rho2": _decay, "thres": _thres, "amsgrad": st.booleans()},
    ),
}
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files, signals and limits")
each_method = pytest.mark.parametrize("method", METHODS)
each_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def schedule(k):
    return 0.1 / k**0.5


def rule_fields(method):
    alpha = st.sampled_from([1e-3, 0.1, 1.0, schedule])
    fields = {"alpha": alpha, "clip_norm": st.sampled_from([None, None, 0.5])}
    drawn = st.fixed_dictionaries(fields | METHODS[method].fields)
    ahead = drawn.map(lambda fields: fields | {"nesterov": fields["momentum"]})
    return drawn | ahead if method == "sgd" else drawn


def options(method="adadelta", **fields):
    return METHODS[method].options(**{"verbose": 0, "rng": 0} | fields)


def solve(p, method="adadelta", start=None, **fields):
    """Return the Result of a silent, seeded run."""
    start = p.x0 if start is None else start
    x, out = METHODS[method].function(start, p.N, p.pgfun, p.fun, options(method, **fields))
    for pair in zip(leaves(x), leaves(out.x), strict=True):
        np.testing.assert_array_equal(*pair, strict=True)
    return out


def solve_anyhow(*arguments, **fields):
    """Return the Result, also of a run that ends above its start or diverges."""
    try:
        return solve(*arguments, **fields)
    except (fs.ConvergenceWarning, fs.DivergenceError) as ending:
        return ending.result


def minimum(p, x0=None, sure=True, **fields):
    """Return the Result of a silent `minimize`, which must succeed if `sure`."""
    with warnings.catch_warnings(
        action="error" if sure else "ignore", category=fs.ConvergenceWarning
    ):
        out = fs.minimize(p, fs.NewtonOptions(verbose=0, **fields), x0=x0)
    assert out.success or not sure
    # The log holds f as it is computed, so the last steps may add its rounding.
    assert (
        np.all(np.diff(out.fvec) <= 1e-9 * np.abs(out.fvec[1:]) + 1e-15 * abs(out.fvec[0]))
        or not sure
    )
    return out


def variant(p, **changes):
    """Return the problem as plain functions, with x0, N or a function replaced."""
    fun = functools.partial(p.fun)  # so that `minimize` cannot see a model behind it
    return SimpleNamespace(**{"x0": p.x0, "N": p.N, "pgfun": p.pgfun, "fun": fun} | changes)


def bowl(x0=(1.0, 2.0), N=20, **changes):
    """f = x·x / 2. Its functions return x itself."""
    p = SimpleNamespace(x0=x0, N=N, pgfun=lambda x, idx: x, fun=lambda x: (np.sum(x * x) / 2, x))
    return variant(p, **changes)


def data(N=60, n=7, density=0.5, dtype=np.float64):
    rng = np.random.default_rng(0)
    A = rng.standard_normal((N, n)) * (rng.random((N, n)) < density)
    b = np.sign(A @ rng.standard_normal(n) + rng.standard_normal(N))
    return A.astype(dtype), b


def logistic(sparse=False, dtype=np.float64):
    A, b = data(n=30, density=0.1, dtype=dtype) if sparse else data(dtype=dtype)
    p = fs.Logistic(scipy.sparse.csr_array(A) if sparse else A, b, mu=1e-2)
    return variant(p, pgfun=p.sparse_pgfun) if sparse else p


def on_call(number, function, action):
    """Return a function like `function`, except that call `number` returns `action(its value)`."""
    calls = iter(range(1, 10**9))
    return lambda *args: action(function(*args)) if next(calls) == number else function(*args)


def raising(error):
    def action(*_):
        raise error

    return action


def leaves(x):
    if isinstance(x, dict | list | tuple):
        return [
            leaf for part in (x.values() if isinstance(x, dict) else x) for leaf in leaves(part)
        ]
    return [x]


def assert_same_run(found, expected, rtol=0.0):
    for name in (
        "x",
        "fvec",
        "nrmG",
        "epoch",
        "passes",
        "fun",
        "grad_norm",
        "x_best",
        "fun_best",
        "nit",
    ):
        a, b = (leaves(getattr(out, name)) for out in (found, expected))
        for pair in zip(a, b, strict=True):
            np.testing.assert_allclose(*pair, rtol=rtol, atol=rtol, strict=True, err_msg=name)
    assert found.status is expected.status


def state_of(stepper):
    """Return the steps taken and the rule's state, as a pickle holds them."""
    return stepper.__reduce__()[2]


def peak_bytes(job):
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def python(*arguments, cwd=TESTS, **how):
    """Run a child Python. In the default folder it can import this module."""
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=300, **how)


def output_of(*arguments, **how):
    child = python(*arguments, **how)
    assert (child.returncode, child.stderr) == (0, "")
    return child.stdout
