"""Work that a user has paid for is never lost, and never passed off as other work."""

import copy
import io
import json
import os
import pickle
import stat
import subprocess
import sys
import zipfile

import numpy as np
import pytest

import finitesum as fs
from support import (
    TESTS,
    assert_same_run,
    bowl,
    data,
    logistic,
    on_call,
    options,
    peak_bytes,
    posix_only,
    python,
    raising,
    schedule,
    solve,
    variant,
)


@pytest.mark.parametrize("maxit", [3, 60])
def test_another_problem_is_not_resumed(maxit):
    A, b = data()
    out = solve(fs.Logistic(A, b > 0), maxit=maxit, thres=1e-2)
    for other in fs.Logistic(A, ~(b > 0)), fs.Logistic(A, b > 0, mu=2e-4):
        with pytest.raises(ValueError, match="fun no longer gives the saved value"):
            solve(other, start=out, maxit=99)


def test_rounding_and_a_random_fun_do_not_stop_a_resume():
    p, rng = logistic(), np.random.default_rng(0)
    out = solve(p, maxit=60)
    for factor in (lambda: 1 + 1e-11), (lambda: 1 + 1e-5 * rng.normal()):
        changed = variant(p, fun=lambda x, factor=factor: (p.fun(x)[0] * factor(), p.fun(x)[1]))
        assert solve(changed, start=out, maxit=99).nit == 99


@pytest.mark.parametrize("alpha", [0.1, schedule])
@pytest.mark.parametrize("kind", [fs.Options, fs.AdamOptions])
def test_only_named_fields_change_on_resuming(alpha, kind, path):
    p, fields = logistic(), {"alpha": alpha, "rho1": 0.5, "batchsize": 4}
    half = solve(p, "adam", epochs=3, checkpoint=path, **fields)
    opts = pickle.loads(pickle.dumps(kind(epochs=10, verbose=0)))
    out = fs.adam(half, p.N, p.pgfun, p.fun, opts)[1]
    assert_same_run(out, solve(p, "adam", epochs=10, **fields))
    assert fs.Result.load(path).nit == out.nit


def test_a_field_named_with_its_default_value_changes(path):
    p = logistic()
    half = solve(p, "adam", alpha=0.1, epochs=3, checkpoint=path)
    later = fs.AdamOptions(epochs=4, verbose=0)
    later.alpha, later.checkpoint = 1e-3, None
    for opts in later, options("adam", epochs=4, alpha=1e-3, checkpoint=None):
        assert fs.adam(half, p.N, p.pgfun, p.fun, opts)[1].options.alpha == 1e-3
    fs.sweep(half, p.N, p.pgfun, p.fun, [options("adam", epochs=4)] * 2)
    assert fs.Result.load(path).nit == half.nit


def test_a_backup_is_not_overwritten(path):
    p, backup = bowl(), path.with_name("backup.npz")
    solve(p, maxit=9, checkpoint=path, callback=lambda out: True).save(backup)
    before = backup.read_bytes(), path.read_bytes()
    assert fs.adadelta(fs.Result.load(backup), p.N, p.pgfun, p.fun)[1].nit == 9
    assert (backup.read_bytes(), path.read_bytes()) == before


@posix_only
@pytest.mark.parametrize("shown", ["verbose=2", "progress=True"])
@pytest.mark.parametrize("end", ["None", "raising(KeyboardInterrupt)"])
def test_a_closed_pipe_costs_nothing(shown, end, path):
    pytest.importorskip("tqdm")
    script = f"""
from support import *
try:
    out = solve(bowl(), maxit=4, {shown}, callback={end})
    fs.sweep(*vars(bowl()).values(), [options(maxit=1, verbose=1)])
except KeyboardInterrupt as interrupt:
    out = interrupt.result
out.save({str(path)!r})
"""
    reader, writer = os.pipe()
    os.close(reader)
    subprocess.run([sys.executable, "-c", script], cwd=TESTS, stdout=writer, stderr=writer)
    os.close(writer)
    assert fs.Result.load(path).nit == (4 if end == "None" else 2)


def test_a_checkpoint_in_use_is_refused_to_threads_and_processes(path):
    p = bowl(N=10**6)
    solve(p, maxit=2, checkpoint=path)
    rival = f"solve(bowl(N=10**6), start=fs.Result.load({str(path)!r}), maxit=9)"

    def intrude(g):
        with pytest.raises(FileExistsError, match="in use"):
            solve(p, start=fs.Result.load(path), maxit=9)
        assert "in use" in python("-c", f"from support import *; {rival}").stderr
        return g

    solve(variant(p, pgfun=on_call(1, p.pgfun, intrude)), start=fs.Result.load(path), maxit=5)
    assert fs.Result.load(path).nit == 5
    assert os.listdir(path.parent) == ["run"]


def test_work_written_past_the_lock_is_not_replaced(path):
    further = solve(bowl(), maxit=200)
    with pytest.raises(FileExistsError) as caught:
        solve(bowl(), maxit=3, checkpoint=path, callback=lambda out: further.save(path))
    assert (fs.Result.load(path).nit, caught.value.result.nit) == (200, 3)


def test_ctrl_c_in_the_closing_fun_keeps_every_step(path):
    p = bowl(N=100_000)
    with pytest.raises(KeyboardInterrupt) as caught:
        solve(variant(p, fun=on_call(2, p.fun, raising(KeyboardInterrupt))), checkpoint=path)
    assert caught.value.result.nit == fs.Result.load(path).nit == 5000
    assert_same_run(solve(p, start=fs.Result.load(path)), solve(p))


@pytest.mark.parametrize(("name", "call"), [("pgfun", 25), ("fun", 8)])
def test_ctrl_c_in_a_stack_keeps_each_run(name, call):
    p, grid = logistic(), [options(rho=rho, maxit=50) for rho in (0.5, 0.7, 0.9)]
    q = variant(p, **{name: on_call(call, getattr(p, name), raising(KeyboardInterrupt))})
    with pytest.raises(KeyboardInterrupt) as caught:
        fs.sweep(q.x0, q.N, q.pgfun, q.fun, grid, vectorized=True)
    assert caught.value.results == []
    for out, opts in zip(caught.value.unfinished, grid, strict=True):
        assert (out.status, out.nit > 10) == (fs.Status.INTERRUPTED, True)
        assert_same_run(solve(p, start=out, maxit=50), solve(p, **vars(opts)), rtol=1e-12)


def test_a_dying_dask_worker_and_equal_tasks(cluster, tmp_path, monkeypatch):
    mark, calls = tmp_path / "died", tmp_path / "calls"

    def pgfun(x, idx):
        with calls.open("a") as file:
            file.write(".")
        if calls.stat().st_size == 7 and not mark.exists():
            mark.touch()
            os._exit(1)
        return x

    def fun(x):
        return np.sum(x * x) / 2, x

    monkeypatch.chdir(tmp_path)
    grid, executor = (
        [options(maxit=9, checkpoint="run", checkpoint_every=0)],
        cluster.get_executor(),
    )
    (out,) = fs.sweep([1.0, 2.0], 20, pgfun, fun, grid, executor=executor)
    assert_same_run(out, solve(bowl(), maxit=9))
    assert (calls.stat().st_size, fs.Result.load(tmp_path / "run").nit) == (10, 9)

    def noisy(x, idx):
        return x + np.random.default_rng().random(2)

    results = fs.sweep([1.0, 2.0], 20, noisy, fun, [options(maxit=5)] * 3, executor=executor)
    assert len({out.fun for out in results}) == 3


@posix_only
def test_only_a_regular_file_is_replaced(path):
    os.mkfifo(path)
    for attempt in solve(bowl(), maxit=1).save, lambda path: solve(bowl(), checkpoint=path):
        with pytest.raises(OSError, match="Not a regular file"):
            attempt(path)
    assert stat.S_ISFIFO(path.stat().st_mode)


@posix_only
def test_a_private_file_is_private_throughout_and_its_folder_is_synced(path, monkeypatch):
    path.touch(0o600)
    synced, sync = [], os.fsync
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append(os.fstat(fd).st_mode) or sync(fd))
    solve(bowl(), maxit=1).save(path)
    assert stat.S_IMODE(synced[0]) == stat.S_IMODE(path.stat().st_mode) == 0o600
    assert stat.S_ISDIR(synced[1])


def test_a_refused_replace_is_tried_again(path, monkeypatch):
    refusals, replace = [PermissionError()] * 2, os.replace

    def as_on_windows(*names):
        if refusals:
            raise refusals.pop()
        replace(*names)

    monkeypatch.setattr(os, "replace", as_on_windows)
    solve(bowl(), maxit=1).save(path)
    assert fs.Result.load(path).nit == 1


def test_a_result_pickles_without_its_lambdas():
    out = solve(bowl(), maxit=4, callback=lambda out: None, alpha=lambda k: 1)
    twin = pickle.loads(pickle.dumps(out))
    assert_same_run(twin, out)
    assert twin.options.callback is None
    with pytest.raises(ValueError, match="schedule"):
        solve(bowl(), start=twin, maxit=9)
    for kept in copy.copy(out), copy.deepcopy(out):
        assert kept.options.alpha is out.options.alpha
    named = solve(bowl(), maxit=4, alpha=schedule)
    assert pickle.loads(pickle.dumps(named)).options.alpha is schedule


def test_the_header_is_strict_json(path):
    out = solve(bowl(fun=lambda x: (1.0, None)), maxit=1, bounds=(0, None))
    out.save(path)
    with np.load(path) as archive:
        json.loads(str(archive["finitesum"]), parse_constant=pytest.fail)
    loaded = fs.Result.load(path)
    assert_same_run(loaded, out)
    assert loaded.options.bounds == (0, np.inf)


@pytest.mark.parametrize("packed", [False, True])
def test_a_small_file_that_claims_to_be_huge_is_refused(packed, path):
    solve(bowl(), maxit=1).save(path)
    entry, size = io.BytesIO(), 10**7 if packed else 10**12
    header = {"descr": "<f8", "fortran_order": False, "shape": (size,)}
    np.lib.format.write_array_header_1_0(entry, header)
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("huge.npy", entry.getvalue() + bytes(8 * size * packed))

    def load():
        with pytest.raises(ValueError, match="limit"):
            fs.Result.load(path)

    assert peak_bytes(load) < 10**6


@pytest.mark.skipif(sys.platform != "linux", reason="lists the open files as Linux does")
def test_no_lock_stays_where_an_open_file_cannot_be_deleted(path, monkeypatch):
    unlink = os.unlink

    def as_on_windows(name):
        if str(name) in [
            os.path.realpath(f"/proc/self/fd/{n}") for n in os.listdir("/proc/self/fd")
        ]:
            raise PermissionError(name)
        unlink(name)

    monkeypatch.setattr(os, "unlink", as_on_windows)
    solve(bowl(), maxit=2, checkpoint=path)
    assert os.listdir(path.parent) == [path.name]
