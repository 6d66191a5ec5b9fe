"""`validation` and `patience`, for every batch method."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import finitesum as fs
from support import METHODS, assert_same_run, logistic, on_call, raising

P = logistic()
KINDS = [fs.TuningFreeOptions, *(method.options for method in METHODS.values())]
each_kind = pytest.mark.parametrize("kind", KINDS)


def run(kind=fs.AdamOptions, x0=None, **fields):
    return fs.minimize(P, kind(verbose=0, rng=0, batchsize=10), x0=x0, **fields)


def near_epoch_3(kind, **fields):
    """Return a validation function that is least at the run's third epoch."""
    target = run(kind, epochs=3, **fields).x
    return lambda x: np.abs(x - target).sum()


@each_kind
def test_the_least_point_is_returned_and_the_path_is_unchanged(kind, tmp_path):
    validation, plain = near_epoch_3(kind), run(kind, epochs=9)
    out = run(kind, epochs=9, validation=validation)
    assert_array_equal(out.fvec, plain.fvec)
    assert plain.validation is None
    assert (len(out.validation), out.validation.argmin(), validation(out.x)) == (10, 3, 0)
    assert (out.fun, out.nit, out.fun_best) == (plain.fvec[3], 54, plain.fun_best)

    stopped = run(kind, epochs=9, validation=validation, patience=2)
    assert (stopped.status, stopped.nit, stopped.fun) == (fs.Status.STOPPED, 30, out.fun)
    stopped.save(tmp_path / "run")
    assert_same_run(loaded := fs.Result.load(tmp_path / "run"), stopped)
    with pytest.raises(ValueError, match="had a validation function"):
        run(kind, loaded, epochs=9)
    resumed = run(kind, loaded, epochs=9, validation=validation, patience=None)
    assert_same_run(resumed, out)
    assert_array_equal(resumed.validation, out.validation)
    assert_same_run(run(kind, loaded, epochs=9, validation=None, patience=None), plain)


def test_an_end_between_logged_points_competes_and_leaves_no_trace():
    def validation(x):
        return P.fun(x)[0]

    out = run(maxit=4, validation=validation)
    assert_array_equal([out.validation, out.fvec], [[out.fvec[0], run(maxit=4).fun]] * 2)
    assert out.fun == out.fvec[1]
    assert_same_run(run(x0=out, epochs=2), run(epochs=2, validation=validation))


@pytest.mark.parametrize("variance_reduction", [False, True])
@pytest.mark.parametrize("call", [1, 3])
def test_a_validation_that_raises_loses_nothing(variance_reduction, call):
    fields = {"variance_reduction": variance_reduction}
    validation = near_epoch_3(fs.AdamOptions, **fields)
    with pytest.raises(KeyError) as error:
        run(epochs=5, validation=on_call(call, validation, raising(KeyError)), **fields)
    expected = run(epochs=5, validation=validation, **fields)
    assert_same_run(run(x0=error.value.result, epochs=5), expected)


def test_success_is_not_claimed_for_an_earlier_point():
    out = run(gtol=0.99 * run(maxit=0).grad_norm, validation=lambda x: 1)
    assert (out.success, out.x.any()) == (False, False)
    assert "reached gtol" in out.message


def test_bad_validation():
    for fields, words in (
        ({"validation": lambda x: None}, "must return one real number"),
        ({"validation": lambda x: x}, "must return one real number"),
        ({"validation": 3}, "validation must be a function"),
        ({"patience": 3}, "patience needs validation"),
    ):
        with pytest.raises((TypeError, ValueError), match=words):
            run(**fields)
    with pytest.raises(ValueError, match="validation is a setting of the batch methods"):
        fs.minimize(P, validation=sum)


def test_plot_draws_it():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    out = run(maxit=15, validation=sum)
    ax = fs.plot(out, y="validation", ax=figure.add_subplot())
    assert_array_equal(ax.lines[0].get_data(), [out.epoch, out.validation])
    with pytest.raises(ValueError, match="no validation"):
        fs.plot(run(maxit=1), y="validation")
