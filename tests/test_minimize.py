"""`minimize` on the ready-made problems, against independent answers."""

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import finitesum as fs
from oracle import exact_logistic
from support import (
    TESTS,
    assert_same_run,
    bowl,
    data,
    logistic,
    minimum,
    on_call,
    options,
    peak_bytes,
    raising,
    solve,
    variant,
)

FLAWS = st.sets(st.sampled_from(["scales", "offsets", "collinear", "constant", "empty", "rare"]))
SHAPES = st.sampled_from([(40, 5), (300, 12), (20_000, 6), (3000, 40), (15, 40)])


def raw_columns(seed, shape, flaws):
    """Return columns as people have them, and tidy ones that span the same with an intercept."""
    rng, (N, n) = np.random.default_rng(seed), shape
    A = rng.standard_normal(shape) + rng.standard_normal((N, 1))
    if "rare" in flaws:
        A[:, 4] = np.arange(N) % (N // 3) == 1
    if "offsets" in flaws:
        A += 10.0 ** rng.integers(0, 6, n) * (rng.random(n) < 0.5)
    if "collinear" in flaws:
        A[:, 1] = A[:, 0]
    if "constant" in flaws:
        A[:, 2] = 3
    if "empty" in flaws:
        A[:, 3] = 0
    tidy = A - A.mean(0)
    return A * 2.0 ** (rng.integers(-20, 21, n) * ("scales" in flaws)), tidy, rng


@given(st.integers(0, 999), SHAPES, FLAWS, st.booleans(), st.booleans())
def test_least_squares_matches_lstsq(seed, shape, flaws, sparse, own_ones):
    A, tidy, rng = raw_columns(seed, shape, flaws)
    b = tidy @ rng.standard_normal(shape[1]) + rng.standard_normal(shape[0]) + 5
    residuals = tidy @ np.linalg.lstsq(tidy, b - b.mean(), 1e-9)[0] - b + b.mean()
    A = np.column_stack([A, np.ones(len(A))]) if own_ones else A
    p = fs.LeastSquares(scipy.sparse.csr_array(A) if sparse else A, b, intercept=not own_ones)
    out = minimum(p)
    for f in out.fun, p.fun(out.x)[0]:
        assert f == pytest.approx(np.mean(residuals**2) / 2, rel=1e-9, abs=1e-15)


@given(st.integers(0, 999), SHAPES, FLAWS, st.booleans(), st.sampled_from(["f8", "f4"]))
def test_logistic_matches_exact_newton(seed, shape, flaws, sparse, dtype):
    A, tidy, rng = raw_columns(seed, (min(shape[0], 3000), shape[1]), flaws)
    A, signs = A.astype(dtype), np.sign(tidy[:, 0] + rng.logistic(size=len(A)))
    p = fs.Logistic(
        scipy.sparse.csr_array(A) if sparse else A, signs, 0.01 / len(A), intercept=True
    )
    out = minimum(p)
    centred = np.column_stack([A - A.mean(0, float), np.ones(len(A))])
    fstar = exact_logistic(centred, signs, p.mu * p.penalized.astype(float))
    assert out.fun == pytest.approx(fstar, rel=1e-9, abs=1e-13)
    assert out.fun == pytest.approx(p.fun(out.x.astype(float))[0], rel=1e-9, abs=1e-13)


@given(st.integers(0, 999), SHAPES, FLAWS, st.booleans())
def test_bounds_match_nnls(seed, shape, flaws, own):
    A, tidy, rng = raw_columns(seed, shape, flaws)
    b = tidy @ rng.standard_normal(shape[1]) + rng.standard_normal(shape[0])
    p = fs.LeastSquares(A, b)
    out = minimum(variant(p) if own else p, bounds=(0, None))
    distance = scipy.optimize.nnls(A / (np.linalg.norm(A, axis=0) + 1e-300), b, maxiter=9999)[1]
    assert out.x.min() >= 0
    assert out.fun == pytest.approx(distance**2 / 2 / len(b), rel=1e-9, abs=1e-15)


@pytest.mark.parametrize("shape", [(200, 8), (4000, 300), (3000, 2500)])
def test_two_sided_bounds_are_met_exactly(shape):
    rng = np.random.default_rng(0)
    A = scipy.sparse.random_array(shape, density=8 / shape[1], format="csr", random_state=rng)
    p = fs.LeastSquares(A, rng.standard_normal(shape[0]), mu=1e-4)
    out = minimum(p, bounds=(-0.1, 0.3))
    how = {"bounds": scipy.optimize.Bounds(-0.1, 0.3), "options": {"ftol": 0, "gtol": 1e-13}}
    expected = scipy.optimize.minimize(p.fun, p.x0, jac=True, **how)
    assert out.fun == pytest.approx(expected.fun, rel=1e-10)
    assert_array_equal(np.isin(out.x, (-0.1, 0.3)), np.isin(expected.x, (-0.1, 0.3)))


def test_diabetes_and_raw_cancer():
    datasets = pytest.importorskip("sklearn.datasets")
    p = fs.LeastSquares(*datasets.load_diabetes(return_X_y=True), intercept=True)
    assert minimum(p).fun == pytest.approx(1429.84817379, abs=1e-8)
    p = fs.Logistic(*datasets.load_breast_cancer(return_X_y=True), mu=0.01 / 569)
    for problem in p, variant(p):
        assert minimum(problem).fun == pytest.approx(0.072185399437, abs=1e-11)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_years(dtype):
    years = np.arange(2000, 2026, dtype=dtype)
    p = fs.LeastSquares(years[:, None], 2 * (years - 2000) + 7, intercept=True)
    assert_allclose(minimum(p).x, [2, -3993], rtol=1e-10)


@pytest.mark.parametrize("span", [1e2, 1e4, 1e7])
@pytest.mark.parametrize("problem", [fs.LeastSquares, fs.Logistic])
def test_unix_time_gives_the_fit_of_centred_columns(span, problem):
    rng = np.random.default_rng(0)
    A = np.column_stack([rng.integers(span, size=500), rng.standard_normal(500)])
    b = A @ [2 / span, 1] + rng.standard_normal(500) > 1
    centred, raw = (
        minimum(problem(np.add(A, [start, 0]), b, intercept=True)) for start in (0, 1.7e9)
    )
    assert_allclose(raw.x[:2], centred.x[:2], rtol=1e-6)


def test_longley():
    table = np.loadtxt(TESTS / "data" / "longley.csv", delimiter=",")
    certified = [15.0618722713733, -0.0358191792925910, -2.02022980381683, -1.03322686717359]
    certified += [-0.0511041056535807, 1829.15146461355, -3482258.63459582]
    out = minimum(fs.LeastSquares(table[:, 1:], table[:, 0], intercept=True))
    assert_allclose(out.x, certified, rtol=1e-9)


@pytest.mark.parametrize("problem", [fs.Logistic, fs.Softmax])
def test_separable_classes(problem):
    p = problem([[-2], [-1], [1], [2]], [0, 0, 1, 1], mu=0)
    with pytest.warns(fs.ConvergenceWarning, match="classes are separable"):
        assert not fs.minimize(p, fs.Options(verbose=0)).success
    assert abs(minimum(p, bounds=(-3, 3)).x).max() == 3
    assert minimum(p, l1=1e-3).success


@pytest.mark.parametrize("start", [1e3, -50.0])
@pytest.mark.parametrize("problem", [fs.Logistic, fs.LeastSquares])
def test_a_far_start_and_a_start_at_the_minimum(problem, start):
    p = problem(*data(), intercept=True)
    out = minimum(p)
    for x0 in np.full(8, start), out.x, out.x[:, None]:
        assert_allclose(minimum(p, x0=x0).x, out.x, rtol=1e-6, strict=True)


def test_a_long_way_leaves_no_rounding_in_f():
    A, noise = data(N=700, n=20)
    p = fs.LeastSquares(A, A[:, 0] + 1e-3 * noise)
    out = minimum(p, x0=np.full(20, 1e9))
    assert out.fun == pytest.approx(p.fun(out.x)[0], rel=1e-11, abs=0)


def test_a_million_columns_and_no_copy_of_a_large_table(monkeypatch):
    rng = np.random.default_rng(0)
    entries = np.ones(60_000), (np.arange(60_000) // 30, rng.zipf(1.2, 60_000) % 10**6)
    p = fs.Logistic(
        scipy.sparse.csr_array(entries, (2000, 10**6)), rng.integers(2, size=2000), 5e-6
    )
    assert peak_bytes(lambda: minimum(p)) < 40 * 8e6
    monkeypatch.setattr("finitesum.data.matrix.COPY_BYTES", 10**6)
    A, b = data(N=200_000, n=100)
    for table in A, np.asfortranarray(A), A.astype("f4"), scipy.sparse.csr_array(A):
        assert peak_bytes(lambda table=table: minimum(fs.Logistic(table, b))) < A.nbytes / 2.5


def test_the_log():
    p, seen = fs.Logistic(*data(N=30_000)), []
    out = minimum(p, callback=seen.append)
    assert [step.nit for step in seen] == list(range(1, out.nit + 1))
    assert_allclose(out.fvec[1:], [p.fun(step.x)[0] for step in seen], rtol=1e-13)
    assert_allclose(out.nrmG[1:], [np.linalg.norm(p.fun(step.x)[1]) for step in seen], atol=1e-13)
    assert_array_equal(out.epoch, out.passes)
    assert np.all(np.diff(out.passes) >= 1)
    assert out.passes[-1] < 12
    assert_same_run(minimum(p), out)
    assert not np.array_equal(minimum(p, rng=1).x, out.x)


def test_passes_of_the_batch_methods():
    assert solve(bowl(), epochs=3).passes.tolist() == [0, 1, 2, 3]
    assert solve(bowl(), epochs=3, variance_reduction=True).passes.tolist() == [1, 4, 7, 10]


def test_the_class_of_the_options_chooses_the_method(capsys):
    p = logistic()
    assert_same_run(fs.minimize(p, options("adam", maxit=30)), solve(p, "adam", maxit=30))
    assert "minimize" in solve(p, maxit=30).message
    for opts in None, fs.Options(maxit=50, batchsize=10), fs.NewtonOptions():
        assert type(fs.minimize(p, opts).options) is fs.NewtonOptions
        assert "Newton: Converged" in capsys.readouterr().out
    for name, value in {"batchsize": 3, "epochs": 2, "variance_reduction": True}.items():
        with pytest.raises(ValueError, match=f"^{name} is a setting of the batch methods"):
            fs.minimize(p, fs.Options(**{name: value}))
    for arguments, words in ([p, p.x0], "keyword x0"), ([p.x0, p.fun], "takes a problem"):
        with pytest.raises(TypeError, match=words):
            fs.minimize(*arguments)
    with pytest.raises(TypeError, match="AdaDeltaOptions"):
        fs.adadelta(p.x0, p.N, p.pgfun, p.fun, fs.NewtonOptions())


def test_a_subclass_with_its_own_fun_is_taken_at_its_word():
    class Shifted(fs.LeastSquares):
        def fun(self, x):
            return super().fun(x - 1)

    assert_allclose(minimum(Shifted(np.eye(2), [1, 2])).x, [2, 3])


def test_other_endings():
    p = logistic()
    with pytest.warns(fs.ConvergenceWarning, match="out of iterations") as caught:
        out = fs.minimize(p, fs.Options(maxit=1, verbose=0))
    assert (out.status, out.nit, caught[0].filename) == (fs.Status.MAXIT, 1, __file__)
    stopped = fs.minimize(p, fs.Options(callback=lambda out: True, verbose=0))
    assert (stopped.status, stopped.nit) == (fs.Status.STOPPED, 1)
    assert minimum(p, gtol=1e-2).nit < minimum(p).nit


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("wrap", [lambda p: p, variant])
def test_interrupting_saving_and_resuming(dtype, wrap, tmp_path):
    p, path = wrap(fs.Logistic(*data(dtype=dtype))), tmp_path / "run"
    stop = on_call(2, lambda out: None, raising(KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt) as caught:
        minimum(p, callback=stop, checkpoint=path, l1=1e-2)
    half = fs.Result.load(path)
    assert_same_run(half, caught.value.result)
    out = fs.minimize(p, fs.Options(verbose=0), x0=half)
    assert out.success
    assert_array_equal(out.fvec[:3], half.fvec)
    assert np.all(np.diff(out.passes) > 0)
    assert out.fun == pytest.approx(minimum(p, l1=1e-2).fun, rel=1e-6 if dtype == "f4" else 1e-10)
    assert fs.minimize(p, x0=fs.Result.load(path)).success


def test_a_checkpoint_in_the_way_names_a_call_that_exists(tmp_path):
    minimum(logistic(), checkpoint=tmp_path / "run")
    with pytest.raises(FileExistsError, match=r"call minimize\(problem, x0=Result.load"):
        minimum(logistic(), checkpoint=tmp_path / "run")


def test_resuming_a_batch_method_keeps_its_method():
    p = logistic()
    out = fs.minimize(p, fs.Options(maxit=40, verbose=0), x0=solve(p, "adam", maxit=9))
    assert_same_run(out, solve(p, "adam", maxit=40))


@pytest.mark.parametrize("vectorized", [False, True])
def test_in_a_sweep_and_from_scipy(vectorized):
    p = fs.Logistic(*data(N=30_000))
    grid = [
        fs.NewtonOptions(verbose=0),
        fs.NewtonOptions(maxit=1, verbose=0),
        options(maxit=9, rng=None),
    ]
    results = fs.sweep(p.x0, p.N, p.pgfun, p.fun, grid, vectorized)
    assert [out.status.name for out in results] == ["CONVERGED", "MAXIT", "MAXIT"]
    assert_same_run(results[0], minimum(variant(p)))
    found = scipy.optimize.minimize(p.fun, p.x0, jac=True, method=fs.scipy_method("newton"))
    assert found.success
    assert found.fun == pytest.approx(results[0].fun, rel=1e-10)


def test_equal_columns_get_equal_coefficients():
    A, b = data()
    out = minimum(
        fs.LeastSquares(np.column_stack([A, A[:, 0], np.full(60, 7e8)]), b, intercept=True)
    )
    assert_allclose(out.x[7:9], [out.x[0], 0], atol=1e-8)
