import errno
import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import time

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
    output_of,
    posix_only,
    raising,
    rule_fields,
    schedule,
    solve,
    solve_anyhow,
    variant,
)


def resumed(out, p):
    """Resume with the saved options."""
    return fs.adadelta(out, p.N, p.pgfun, p.fun)[1]


@each_method
@given(
    data=st.data(),
    splits=st.lists(
        st.tuples(st.integers(0, 79), st.booleans()),
        min_size=1,
        max_size=3,
        unique_by=lambda s: s[0],
    ),
    sparse=st.booleans(),
    dtype=st.sampled_from([np.float32, np.float64]),
    shared=st.fixed_dictionaries(
        {
            "sampling": st.sampled_from(["replacement", "shuffle", "cyclic"]),
            "bounds": st.sampled_from([None, (-0.1, 0.2)]),
            "variance_reduction": st.booleans(),
            "batchsize": st.sampled_from([1, 7, 1000]),
            "log_every": st.sampled_from([1, 0.3]),
        }
    ),
)
def test_any_split_is_the_unbroken_run(method, data, splits, sparse, dtype, shared, path):
    p, fields, out = logistic(sparse, dtype), data.draw(rule_fields(method)) | shared, None
    for maxit, through_file in sorted(splits):
        out = solve_anyhow(p, method, out, maxit=maxit, rng=0 if out is None else 99, **fields)
        if through_file:
            out.save(path)
            out = fs.Result.load(path)
    assert_same_run(
        solve_anyhow(p, method, out, maxit=80, rng=None, **fields),
        solve_anyhow(p, method, maxit=80, **fields),
    )


def test_the_result_and_the_state_are_held_apart():
    p = logistic()
    half, whole = solve(p, maxit=20), solve(p, maxit=50)
    before = pickle.dumps(half)
    assert_same_run(solve(p, start=half, maxit=50), whole)
    assert pickle.dumps(half) == before
    half.x[:] = half.x_best[:] = half.fvec[:] = half.options.rho = 0
    assert_same_run(solve(p, start=half, maxit=50), whole)


@pytest.mark.parametrize(
    "change",
    [
        {"rho": 0.5},
        {"batchsize": 3},
        {"sampling": "cyclic"},
        {"bounds": (0, 9)},
        {"variance_reduction": True},
        {"log_every": 2},
    ],
)
def test_what_may_not_differ_is_named(change):
    with pytest.raises(ValueError, match=f"{next(iter(change))} was"):
        solve(bowl(), start=solve(bowl(), maxit=3), **change)


def test_nor_may_the_method_or_n():
    out = solve(bowl(), maxit=3)
    with pytest.raises(ValueError, match="N was 20, not 21"):
        solve(bowl(N=21), start=out)
    with pytest.raises(ValueError, match="another method"):
        fs.adam(out, *list(vars(bowl()).values())[1:])


def test_alpha_may_differ():
    half = solve(bowl(), maxit=5)
    expected = solve(bowl(), alpha=lambda k: 1 if k <= 5 else 3, maxit=10)
    assert_same_run(solve(bowl(), start=half, alpha=3, epochs=5), expected)


def test_a_finished_run_warns_and_stays():
    out = solve(bowl(), maxit=5)
    with pytest.warns(UserWarning, match="already taken 5 steps") as caught:
        assert_same_run(resumed(out, bowl()), out)
    assert caught[0].filename == __file__


def test_a_saved_run_keeps_its_name_and_all_its_fields(path):
    out = solve(
        logistic(),
        maxit=9,
        bounds=(-np.arange(7), np.inf),
        callback=print,
        rng=np.random.default_rng(0),
    )
    out.save(str(path))
    assert os.listdir(path.parent) == ["run"]
    loaded = fs.Result.load(str(path))
    assert_same_run(loaded, out)
    assert loaded.message == out.message
    assert_array_equal(loaded.time, out.time)
    np.testing.assert_equal(
        vars(loaded.options), vars(out.options) | {"callback": None, "rng": None}
    )


def test_a_loaded_run_needs_its_schedule_again(path):
    solve(bowl(), maxit=3, alpha=schedule).save(path)
    fs.Result.load(path).save(path)
    with pytest.raises(ValueError, match="schedule"):
        resumed(fs.Result.load(path), bowl())
    with pytest.raises(ValueError, match="schedule"):
        solve(bowl(), start=fs.Result.load(path))


class Bomb:
    def __reduce__(self):
        return pytest.fail, ("loading ran code",)


def rewrite(path, change):
    with np.load(path) as archive:
        entries = dict(archive)
    header = json.loads(str(entries["finitesum"]))
    change(header, entries)
    with path.open("wb") as file:
        np.savez(file, **entries | {"finitesum": json.dumps(header)})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda header, _: header.update(format=4), "format 4, newer"),
        (lambda header, _: header.update(method="lion"), "'lion' is unknown"),
        (lambda header, _: header.pop("seed"), "missing"),
        (lambda _, entries: entries.update({"state.M": np.ones(1)}), "damaged"),
        (lambda _, entries: entries.update({"log.f": np.array([Bomb()])}), "pickle"),
    ],
)
def test_a_tampered_file_names_the_path_and_cause(path, change, cause):
    solve(bowl(), maxit=3).save(path)
    rewrite(path, change)
    with pytest.raises(ValueError, match=cause) as caught:
        fs.Result.load(path)
    assert str(path) in str(caught.value)


def test_truncated_and_foreign_files(path):
    solve(bowl(), maxit=3).save(path)
    whole = path.read_bytes()
    np.savez(path.with_suffix(".npz"), x=[1])
    foreign = [b"text", pickle.dumps(Bomb()), path.with_suffix(".npz").read_bytes()]
    for content in foreign + [whole[:size] for size in range(0, len(whole), 97)]:
        path.write_bytes(content)
        with pytest.raises(
            ValueError, match=r"run: it (is empty or not|is truncated|was not written)"
        ):
            fs.Result.load(path)
    with pytest.raises(FileNotFoundError):
        fs.Result.load(path.with_name("absent"))


def test_a_damaged_byte_is_an_error_or_harmless(path):
    out = solve(bowl(), maxit=3)
    out.save(path)
    whole, errors = path.read_bytes(), 0
    for i in [*range(0, len(whole) - 500, 13), *range(len(whole) - 500, len(whole))]:
        path.write_bytes(whole[:i] + bytes([whole[i] ^ 0x55]) + whole[i + 1 :])
        try:
            loaded = fs.Result.load(path)
        except ValueError:
            errors += 1
        else:
            assert_same_run(loaded, out)
    assert errors > 100


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError("sensor"), StopIteration()])
@pytest.mark.parametrize(
    ("name", "call", "k"), [("pgfun", 15, 14), ("fun", 3, 12), ("fun", 8, 40), ("fun", 1, 0)]
)
def test_an_exception_carries_a_resumable_result(error, name, call, k):
    p = logistic()
    with pytest.raises(type(error), match=r"\.result") as caught:
        solve(variant(p, **{name: on_call(call, getattr(p, name), raising(error))}), maxit=40)
    out = caught.value.result
    assert (out.status, out.nit) == (fs.Status.INTERRUPTED, k)
    assert_same_run(resumed(out, p), solve(p, maxit=40))


def test_checkpoints_come_within_an_epoch_and_call_no_function(path):
    calls = []
    p = bowl(
        N=10**6,
        pgfun=on_call(8, bowl().pgfun, raising(KeyError())),
        fun=lambda x: calls.append(x) or (x @ x, x),
    )
    with pytest.raises(KeyError):
        solve(p, maxit=20, checkpoint=path, checkpoint_every=0)
    saved = fs.Result.load(path)
    assert (saved.nit, saved.fun, len(calls)) == (7, 5, 1)
    assert_array_equal(saved.x, p.x0)
    assert_same_run(resumed(saved, p), solve(p, maxit=20))
    assert fs.Result.load(path).status is fs.Status.MAXIT


def test_a_loaded_run_saves_to_where_it_was_loaded_from(path):
    solve(bowl(), checkpoint=path, maxit=9, callback=lambda out: True)
    moved = path.rename(path.with_name("moved"))
    resumed(fs.Result.load(moved), bowl())
    assert fs.Result.load(moved).nit == 9
    assert not path.exists()


def test_only_the_state_being_resumed_is_replaced(path):
    early = solve(bowl(), maxit=3, checkpoint=path)
    solve(bowl(), start=early, maxit=6, checkpoint=path)
    for start, content in (None, path.read_bytes()), (early, path.read_bytes()), (None, b"notes"):
        path.write_bytes(content)
        with pytest.raises(FileExistsError, match=r"adadelta\(Result.load"):
            solve(bowl(), start=start, checkpoint=path)
        assert path.read_bytes() == content


def test_the_path_is_tried_before_the_first_step(path):
    with pytest.raises(FileNotFoundError, match="absent"):
        solve(bowl(pgfun=raising(AssertionError)), checkpoint=path / "absent")


def test_a_diverging_run_leaves_its_last_good_file(path):
    with pytest.raises(fs.DivergenceError):
        solve(
            bowl(N=999, pgfun=on_call(5, bowl().pgfun, lambda g: g * np.nan)),
            checkpoint=path,
            checkpoint_every=0,
        )
    assert fs.Result.load(path).nit == 4


def test_a_removed_folder_leaves_the_run_in_the_exception(path):
    with pytest.raises(FileNotFoundError) as caught:
        solve(
            bowl(), maxit=9, checkpoint=path, callback=lambda out: shutil.rmtree(path.parent, True)
        )
    assert_same_run(caught.value.result, solve(bowl(), maxit=9))


@posix_only
def test_a_full_disk_leaves_the_earlier_file_whole_and_the_run_goes_on(path):
    script = f"""
import resource
from support import *
def fill_disk(out):
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, resource.RLIM_INFINITY))
try:
    solve(bowl(), checkpoint={str(path)!r}, checkpoint_every=0, callback=fill_disk)
except OSError as error:
    print(error.errno, error.result.nit)
    resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    print(fs.Result.load({str(path)!r}).nit, solve(bowl(), start=error.result, maxit=9).nit)
"""
    assert output_of("-c", script).split() == [str(errno.EFBIG), "2", "1", "9"]
    assert fs.Result.load(path).nit == 9
    assert os.listdir(path.parent) == ["run"]


CHILD = """
import os, signal, sys, numpy as np, finitesum as fs
signal.signal(signal.SIGINT, signal.default_int_handler)
path, every = sys.argv[1], float(sys.argv[2])
p = fs.Logistic(**np.load(path + ".npz"))
opts = fs.AdamOptions(maxit=10**9, rng=0, verbose=0, checkpoint=path, checkpoint_every=every)
opts.callback = lambda out: print(flush=True)
try:
    fs.adam(fs.Result.load(path) if os.path.exists(path) else p.x0, p.N, p.pgfun, p.fun, opts)
except KeyboardInterrupt as error:
    error.result.save(path + ".caught")
"""


def wide_problem(path):
    A, b = np.random.default_rng(0).standard_normal((30, 5000)), np.arange(30) % 2
    np.savez(path.with_suffix(".npz"), A=A, b=b)
    return fs.Logistic(A, b)


def signal_child(path, every, number, delay):
    with subprocess.Popen(
        [sys.executable, "-c", CHILD, path, every], stdout=subprocess.PIPE
    ) as child:
        try:
            assert child.stdout.readline()
            time.sleep(delay)
            child.send_signal(number)
            child.communicate(timeout=60)
        finally:
            child.kill()


def assert_goes_on_unbroken(out, p):
    resumed = solve(p, "adam", out, maxit=out.nit + 5, checkpoint=None)
    assert_same_run(resumed, solve(p, "adam", maxit=out.nit + 5))


@posix_only
def test_sigkill_at_random_moments(path):
    p = wide_problem(path)
    for kills, delay in enumerate(np.random.default_rng(0).uniform(0, 0.03, 40), 1):
        signal_child(path, "0", signal.SIGKILL, delay)
        if kills >= 4 and list(path.parent.glob("*.tmp")):  # one fell in mid-write
            break
    else:
        pytest.fail("no kill fell in mid-write")
    saved = fs.Result.load(path)
    solve(p, "adam", saved, maxit=saved.nit + 1)  # the dead process's lock is no hindrance
    assert sorted(os.listdir(path.parent)) == ["run", "run.npz"]
    assert fs.Result.load(path).nit > 4
    assert_goes_on_unbroken(fs.Result.load(path), p)


@posix_only
def test_sigint(path):
    p = wide_problem(path)
    signal_child(path, "60", signal.SIGINT, 0.05)
    caught = fs.Result.load(f"{path}.caught")
    assert caught.status is fs.Status.INTERRUPTED
    assert_same_run(fs.Result.load(path), caught)
    assert_goes_on_unbroken(caught, p)


class Mine(fs.SGDOptions):
    pass


class Retitled(fs.SGDOptions):
    title = "Retitled"


@pytest.mark.parametrize("kind", [Mine, Retitled])
def test_a_run_that_would_load_as_another_class_is_not_saved(kind, path):
    out = fs.sgd(*vars(bowl()).values(), kind(maxit=3, verbose=0))[1]
    with pytest.raises(TypeError, match=f"{kind.__name__} cannot be saved"):
        out.save(path)
    with pytest.raises(TypeError, match="cannot be saved") as caught:
        fs.sgd(*vars(bowl()).values(), kind(checkpoint=path, verbose=0))
    assert (caught.value.result.nit, os.listdir(path.parent)) == (0, [])
    assert type(pickle.loads(pickle.dumps(out)).options) is kind
