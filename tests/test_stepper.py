import copy
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import finitesum as fs
import oracle
from finitesum.stepping import blocks
from support import METHODS, each_dtype, each_method, output_of, peak_bytes

LARGE = 300_000  # enough for blocks and threads

LAYOUTS = {
    "C": np.array,
    "Fortran": lambda a: np.array(a, order="F"),
    "strided": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    "reversed": lambda a: a[::-1].copy()[::-1],
}
layouts = st.sampled_from(list(LAYOUTS.values()))


def stepped(x, rule, gradients, **how):
    stepper = fs.Stepper(x, rule, **how)
    for g in gradients:
        stepper.step(g)
    assert stepper.x is x
    assert stepper.k == len(gradients)
    return x


@each_method
@each_dtype
@given(
    st.sampled_from([(1000,), (4099,), (2, 700), (300, 3), (5, 7, 11), (1, 900, 1)]),
    st.sampled_from([64, 200, 4096]),
    st.integers(1, 5),
    layouts,
    layouts,
    st.booleans(),
)
def test_blocks_threads_and_layouts_change_no_bit(
    method, dtype, shape, block, threads, x_as, g_as, bounded
):
    x0, *gradients = np.random.default_rng(0).standard_normal((4, *shape))
    x0, rule = x0.astype(dtype), METHODS[method].rule(alpha=0.3)
    bounds = (-1, abs(gradients[0])) if bounded else None
    expected = stepped(x0.copy(), rule, [g.astype(dtype) for g in gradients], bounds=bounds)
    with pytest.MonkeyPatch.context() as patch:
        for name in "BLOCK_BYTES", "THREADED_BLOCK_BYTES", "BYTES_PER_THREAD":
            patch.setattr(blocks, name, block)
        found = stepped(x_as(x0), rule, list(map(g_as, gradients)), threads=threads, bounds=bounds)
    assert_array_equal(found, expected, strict=True)


@each_method
@pytest.mark.parametrize("n", [5, LARGE])
@pytest.mark.parametrize("view", [lambda x: x, lambda x: x[:], lambda x: x[::-1]])
def test_the_gradient_may_overlap_x(method, n, view):
    x, rule = np.linspace(1, 2, n), METHODS[method].rule()
    expected, _ = oracle.follow(rule, x, [view(x)])
    assert_allclose(stepped(x, rule, [view(x)], threads=2), expected, rtol=1e-14)


@pytest.mark.parametrize(
    "x",
    [
        [1.0],
        1.0,
        np.arange(2),
        np.ones(2, "f2"),
        np.ones(2, complex),
        np.ones(0),
        np.broadcast_to(1.0, 3),
        np.frombuffer(bytes(16)),
    ],
)
def test_refuses_an_x_it_cannot_update(x):
    with pytest.raises((TypeError, ValueError), match=r"^x "):
        fs.Stepper(x, fs.AdaDelta())


def test_refuses_other_bad_arguments():
    with pytest.raises(TypeError, match="rule object"):
        fs.Stepper(np.ones(2), fs.AdaDelta)
    with pytest.raises(ValueError, match="threads"):
        fs.Stepper(np.ones(2), fs.AdaDelta(), threads=0)


@each_method
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda pair: pickle.loads(pickle.dumps(pair))])
def test_a_pickled_stepper_goes_on_alike(method, layout, clone):
    x, g = np.random.default_rng(0).standard_normal((2, 600, 500))
    x = LAYOUTS[layout](x)
    stepper = fs.Stepper(x, METHODS[method].rule(), threads=2)
    stepper.step(g)
    stepper.step(fs.SparseGradient([7], [1.0]))
    twin_x, twin = clone((x, stepper))
    for each in stepper, twin:
        each.step(g)
    assert_array_equal(twin_x, x)


def test_user_threads_with_a_stepper_each():
    gradients = np.random.default_rng(0).standard_normal((10, LARGE))
    expected = stepped(np.zeros(LARGE), fs.AdaDelta(), gradients, threads=1)
    with ThreadPoolExecutor(4) as pool:
        for x in pool.map(
            lambda _: stepped(np.zeros(LARGE), fs.AdaDelta(), gradients, threads=3), range(8)
        ):
            assert_array_equal(x, expected)


def test_helpers_follow_the_callers_errstate_and_pass_on_exceptions():
    g = np.ones(10 * LARGE)
    g[-1] = 1e200  # in a helper's share
    with np.errstate(over="raise"), pytest.raises(FloatingPointError):
        stepped(np.zeros_like(g), fs.AdaDelta(), [g], threads=2)
    with np.errstate(all="ignore"):
        assert stepped(np.zeros_like(g), fs.AdaDelta(), [g], threads=2)[-2] < 0


CHILD = """
import atexit, os, threading, warnings, numpy as np, finitesum as fs
def step(n):
    x = np.zeros(n)
    fs.Stepper(x, fs.SGD(alpha=1)).step(np.ones(n))
    assert (x == -1).all()
    return threading.active_count()
"""


@pytest.mark.parametrize(
    ("asked", "n", "threads"), [("3", 1000, 1), ("1", LARGE, 1), ("3,1", LARGE, 3)]
)
def test_threads_start_only_when_large_and_allowed(asked, n, threads):
    environment = os.environ | {"OMP_NUM_THREADS": asked}
    assert int(output_of("-c", f"{CHILD}print(step({n}))", env=environment)) == threads


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_steps_after_fork_and_at_exit():
    script = f"""{CHILD}
warnings.simplefilter("ignore", DeprecationWarning)
step({LARGE})
if os.fork() == 0:
    os._exit(step({LARGE}))
print(os.waitstatus_to_exitcode(os.wait()[1]))
atexit.register(lambda: print(step({LARGE})))
"""
    assert output_of("-c", script, env=os.environ | {"OMP_NUM_THREADS": "2"}).split() == ["2", "2"]


@each_method
def test_a_large_step_allocates_next_to_nothing(method):
    x = np.zeros(10**7)
    stepper = fs.Stepper(x, METHODS[method].rule(), threads=2)
    for g in np.ones(x.size), np.ones(x.size, np.float32), x:
        assert peak_bytes(lambda g=g: stepper.step(g)) < 0.05 * x.nbytes
