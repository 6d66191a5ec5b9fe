import dataclasses
import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import finitesum as fs
from support import (
    METHODS,
    assert_same_run,
    bowl,
    data,
    each_method,
    logistic,
    options,
    raising,
    schedule,
    solve,
    variant,
)

GRID = (
    [options(method, alpha=alpha, maxit=45) for alpha in (0.01, 0.05, 0.3) for method in METHODS]
    + [
        options(maxit=45, **fields)
        for fields in (
            {"rho": 0.5},
            {"thres": 1e-3},
            {"rng": 1},
            {"batchsize": 3},
            {"sampling": "cyclic"},
            {"log_every": 2},
            {"alpha": schedule},
            {"bounds": (0, 1)},
            {"variance_reduction": True},
            {"gtol": 0.5},
        )
    ]
    + [
        options("sgd", maxit=45, momentum=False),
        *(options("sgd", maxit=45, step_type="diminishing", mu=mu, alpha=mu) for mu in (0.2, 0.4)),
        options("adam", maxit=45, rho1=0.5, rho2=0.9),
        options("rmsprop", maxit=45, rho=0.5),
        options(maxit=7),
    ]
)


def swept(p, grid, **how):
    return fs.sweep(p.x0, p.N, p.pgfun, p.fun, grid, **how)


def assert_as_if_alone(results, p, grid):
    assert [out.options for out in results] == grid
    for out, opts in zip(results, grid, strict=True):
        assert_same_run(out, solve(p, opts.title.lower(), **vars(opts)), rtol=1e-11)


def watched(p, shapes):
    return variant(p, pgfun=lambda x, idx: shapes.append(x.shape) or p.pgfun(x, idx))


@pytest.mark.parametrize("vectorized", [False, True])
@pytest.mark.parametrize("sparse", [False, True])
def test_each_run_is_the_run_made_alone(vectorized, sparse):
    p = logistic(sparse)
    assert_as_if_alone(swept(p, iter(GRID), vectorized=vectorized), p, GRID)
    assert swept(p, [], vectorized=vectorized) == []


@each_method
@pytest.mark.parametrize("shape", [(), (3,), (2, 3)])
def test_a_stack_pays_one_call_a_step_and_can_be_resumed(method, shape):
    axes, shapes = tuple(range(-len(shape), 0)), []
    p = bowl(np.full(shape, 2, "f4"), fun=lambda x: (np.sum(x * x, axes) / 2, x))
    grid = [options(method, alpha=alpha, maxit=71) for alpha in np.linspace(0.01, 0.02, 8)]
    results = swept(watched(p, shapes), grid, vectorized=True)
    assert shapes[-71:] == [(8, *shape)] * 71
    assert len(shapes) < 80
    alpha = grid[3].alpha
    assert_same_run(
        solve(p, method, results[3], alpha=alpha, maxit=99),
        solve(p, method, alpha=alpha, maxit=99),
        rtol=1e-6,
    )


@pytest.mark.parametrize(("n", "count"), [(7, 1000), (10**5, 8)])
def test_stacks_are_capped(n, count):
    shapes, p = [], fs.Logistic(*data(N=12, n=n))
    grid = [options(rho=rho, maxit=2) for rho in np.linspace(0, 0.9, count)]
    assert len(swept(watched(p, shapes), grid, vectorized=True)) == count
    assert max(shape[0] for shape in shapes if len(shape) == 2) < count / 2


@pytest.mark.parametrize("vectorized", [False, True])
def test_a_diverging_run_leaves_the_others_alone(vectorized):
    p = fs.LeastSquares(*data())
    grid = [options("sgd", alpha=alpha, maxit=200) for alpha in (1e200, 0.01, 1e3, 0.02)]
    results = swept(p, grid, vectorized=vectorized)
    assert [(out.status, out.fun) for out in results[::2]] == [(fs.Status.DIVERGED, np.inf)] * 2
    assert results[2].fun_best == results[2].fvec[0]
    assert_as_if_alone(results[1::2], p, grid[1::2])


def test_one_seed_per_distinct_rng():
    shared = np.random.default_rng(1)
    rngs = [None, None, shared, shared, np.random.default_rng(2)]
    f = [out.fun for out in swept(logistic(), [options(rng=rng, maxit=9) for rng in rngs])]
    assert f[0] == f[1] != f[2] == f[3] != f[4]


def test_a_result_can_be_branched():
    half, grid = solve(logistic(), maxit=9), [options(alpha=alpha, maxit=30) for alpha in (1, 2)]
    for out, opts in zip(
        swept(variant(logistic(), x0=half), grid, vectorized=True), grid, strict=True
    ):
        assert_same_run(out, solve(logistic(), start=half, **vars(opts)))


def test_a_verbose_run_prints_one_row(capsys):
    swept(
        logistic(),
        [options(rho=0.5, verbose=2), options(), options("adam", verbose=1)],
        vectorized=True,
    )
    assert [line.split("  ")[0] for line in capsys.readouterr().out.splitlines()] == [
        "AdaDelta rho=0.5",
        "Adam",
    ]


SQUARE = np.arange(9.0).reshape(3, 3)


@pytest.mark.parametrize(
    "changes",
    [
        {"pgfun": lambda x, idx: SQUARE @ x},
        {"pgfun": lambda x, idx: x - x.mean()},
        {"pgfun": lambda x, idx: x / np.linalg.norm(x + 1)},
        {"pgfun": lambda x, idx: np.atleast_2d(x)[0]},
        {"fun": lambda x: (np.sum(x * x), x)},
        {"fun": lambda x: (1 + 1e-7 * np.sum(x * x) + np.sum(x, -1), x)},
        {"fun": lambda x: (np.sum(x, -1), x[::-1])},
    ],
)
@pytest.mark.parametrize("start", [0, 1e-9])
def test_a_mishandled_stack_is_an_error(changes, start):
    p = variant(bowl(np.full(3, start), fun=lambda x: (np.sum(x * x, -1), x)), **changes)
    with pytest.raises(ValueError, match=f"vectorized=True, {next(iter(changes))} must"):
        swept(p, [options(rho=0.5), options(rho=0.6), options()], vectorized=True)


def test_long_float32_sums_pass_the_probe():
    p = fs.Logistic(*data(N=10**6, dtype="f4"))
    assert swept(p, [options(maxit=1)], vectorized=True)[0].nit == 1


def test_bad_options_are_refused_before_any_run(tmp_path):
    p = bowl(np.ones(2, "f4"), fun=raising(AssertionError))
    for grid in options(), [options(), fs.Options()], [{"rho": 0.5}]:
        with pytest.raises(TypeError, match="options must be a list"):
            swept(p, grid)
    with pytest.raises(ValueError, match="two runs have the checkpoint"):
        swept(p, [options(checkpoint=tmp_path / "a"), options(checkpoint=f"{tmp_path}/./a")])
    with pytest.raises(ValueError, match="thres"):
        swept(p, [options(), options(thres=1e-60)])


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_finished_results_are_in_the_exception(error):
    grid = [*GRID[:2], options(callback=raising(error))]
    with ThreadPoolExecutor(2) as pool:
        for executor in None, pool:
            with pytest.raises(error) as caught:
                swept(logistic(), grid, executor=executor)
            assert_as_if_alone(caught.value.results, logistic(), GRID[:2])


@pytest.fixture(params=["processes", "dask"])
def executor(request):
    if request.param == "processes":
        with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
            yield pool
    else:
        yield request.getfixturevalue("cluster").get_executor()


def test_executors_give_the_serial_results(executor):
    p = logistic()
    for vectorized in False, True:
        serial = swept(p, GRID, vectorized=vectorized)
        for out, expected in zip(
            swept(p, GRID, vectorized=vectorized, executor=executor), serial, strict=True
        ):
            assert_same_run(out, expected)
    with pytest.raises(ValueError, match="schedule") as caught:
        swept(p, [GRID[0], options(alpha=np.negative), *GRID], executor=executor)
    assert_as_if_alone(caught.value.results[:1], p, GRID[:1])


def test_what_a_stack_cannot_honour_runs_alone(tmp_path):
    p, seen, shapes = logistic(), [], []
    extras = [{"callback": seen.append}, {"gtol": 0}, {"bounds": (-9, 9)}, {"alpha": schedule}]
    grid = [options(maxit=12, rho=rho, **extra) for rho in (0.5, 0.6) for extra in extras]
    grid += [options(maxit=12, checkpoint=tmp_path / name, checkpoint_every=0) for name in "ab"]
    grid += [Marked(maxit=12, mark=mark, rng=0, verbose=0) for mark in (1.0, 2.0)]
    swept(watched(p, shapes), grid, vectorized=True)
    assert set(shapes) == {(7,)}
    assert (len(seen), fs.Result.load(tmp_path / "b").status) == (4, fs.Status.MAXIT)


@dataclasses.dataclass(kw_only=True)
class Marked(fs.SGDOptions):
    mark: float = 0.0  # a field that declares no traits


def test_runs_that_differ_only_in_what_they_print_share_a_stack():
    shapes, grid = [], [options(maxit=3, verbose=v, checkpoint_every=v) for v in (0, 1)]
    swept(watched(logistic(), shapes), grid, vectorized=True)
    assert shapes[-3:] == [(2, 7)] * 3
