import dataclasses

import numpy as np
import pytest

import finitesum as fs
from support import METHODS, bowl, each_method, options, raising, solve, variant

never_called = bowl(pgfun=raising(AssertionError), fun=raising(AssertionError))


def test_the_defaults():
    defaults = {name: vars(method.rule()).items() for name, method in METHODS.items()}
    assert {name: {k: v for k, v in fields if v} for name, fields in defaults.items()} == {
        "adadelta": {"rho": 0.95, "thres": 1e-7, "alpha": 1},
        "adagrad": {"alpha": 1e-2, "thres": 1e-7},
        "rmsprop": {"alpha": 1e-2, "rho": 0.9, "thres": 1e-7},
        "adam": {"alpha": 1e-3, "rho1": 0.9, "rho2": 0.999, "thres": 1e-7},
        "sgd": {"alpha": 1e-2, "momentum": True, "mu": 0.9, "step_type": "fixed"},
    }
    shared = {"maxit": 5000, "batchsize": 10, "verbose": 1, "log_every": 1}
    shared |= {"sampling": "replacement", "checkpoint_every": 60}
    assert {name: value for name, value in vars(fs.Options()).items() if value} == shared
    for method in METHODS.values():
        assert dataclasses.asdict(method.options()) == vars(method.rule()) | vars(fs.Options())


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("thres", 0),
        ("thres", np.nan),
        ("thres", "1e-7"),
        ("rho", 1.5),
        ("rho", 1),
        ("rho", -0.1),
        ("rho", np.nan),
        ("alpha", -1),
        ("alpha", np.inf),
        ("alpha", None),
        ("clip_norm", 0),
        ("weight_decay", -1),
        ("batchsize", 0),
        ("maxit", 2.5),
        ("maxit", -1),
        ("maxit", np.inf),
        ("maxit", True),
        ("epochs", -1),
        ("log_every", 0),
        ("verbose", 3),
        ("sampling", "random"),
        ("rng", -1),
        ("rng", "seed"),
        ("gtol", -1),
        ("callback", 3),
        ("bounds", 3),
        ("variance_reduction", "yes"),
        ("checkpoint", 3),
        ("checkpoint_every", np.nan),
        ("progress", 2),
    ],
)
def test_a_bad_value_is_named_when_made_and_when_run(field, value):
    with pytest.raises((TypeError, ValueError), match=f"^{field} must be"):
        fs.AdaDeltaOptions(**{field: value})
    opts = fs.AdaDeltaOptions()
    setattr(opts, field, value)
    with pytest.raises((TypeError, ValueError), match=f"^{field} must be"):
        fs.adadelta(*vars(never_called).values(), opts)


@pytest.mark.parametrize(
    ("changes", "fields", "words"),
    [
        ({"N": 0}, {}, "^N must"),
        ({"N": 2.5}, {}, "^N must"),
        ({"x0": [1, np.nan]}, {}, "^x0 must be finite"),
        ({"x0": []}, {}, "^x0 must"),
        ({"x0": np.ones(2, "f4")}, {"thres": 1e-50}, "^thres must .* float32"),
        ({"x0": np.ones(2, "f4")}, {"alpha": 1e-50}, "^alpha must .* float32"),
        ({}, {"epochs": 2, "maxit": 7}, "epochs or maxit"),
    ],
)
def test_other_bad_input_is_refused_before_any_call(changes, fields, words):
    with pytest.raises(ValueError, match=words):
        solve(variant(never_called, **changes), **fields)


def test_whole_floats_and_numpy_numbers_count():
    opts = fs.SGDOptions(
        maxit=1e4, batchsize=np.int8(3), momentum=0, mu=np.array(0.5), verbose=False
    )
    assert (opts.maxit, opts.batchsize, opts.momentum, opts.mu) == (10_000, 3, False, 0.5)
    assert type(opts.maxit) is int


def test_momentum_is_a_switch():
    with pytest.raises(ValueError, match=r"momentum .* mu"):
        fs.SGDOptions(momentum=0.9)


@each_method
def test_options_of_the_wrong_kind_show_the_right_call(method):
    function, kind, rule, _ = METHODS[method]
    other = fs.SGDOptions() if method == "adam" else fs.AdamOptions()
    for opts in {"maxit": 3}, other, rule(), kind:
        with pytest.raises(TypeError, match=rf"{method}\(x0, N, pgfun, fun, {kind.__name__}"):
            function(*vars(never_called).values(), opts)
    with pytest.raises(TypeError, match=rf"{method}\(x0"):
        rule(*vars(never_called).values())


@each_method
def test_every_method_takes_the_base_options(method):
    _, out = METHODS[method].function(*vars(bowl()).values(), fs.Options(maxit=3, verbose=0, rng=0))
    assert out.options == options(method, maxit=3)


def test_a_run_keeps_its_own_copy():
    opts = options(maxit=10)

    def meddle(out):
        opts.maxit = out.options.maxit = 3

    opts.callback = meddle
    _, out = fs.adadelta(*vars(bowl()).values(), opts)
    assert out.nit == out.options.maxit == 10
