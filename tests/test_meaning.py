"""Input keeps its meaning, or is refused."""

import contextvars
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import finitesum as fs
from support import assert_same_run, bowl, data, each_method, options, peak_bytes, solve

pd = pytest.importorskip("pandas")


@pytest.mark.parametrize(
    "bounds",
    [((0, 10), (0, 10)), [[0, 10], [0, 10]], np.array([[0, 10], [0, 10]])],
)
def test_bounds_that_could_be_pairs_are_refused(bounds):
    with pytest.raises(ValueError, match=r"np.array\(lower\).*Bounds\(lower, upper\)"):
        fs.Options(bounds=bounds)


@pytest.mark.parametrize(
    ("bounds", "x"),
    [
        (([0, 0], [1, 1]), [1, 1]),
        ((np.array([0, 2]), np.array([3, 10])), [3, 2]),
        (scipy.optimize.Bounds([0, 2], [3, 10]), [3, 2]),
    ],
)
def test_plain_bounds_keep_their_meaning(bounds, x):
    assert_allclose(solve(fs.LeastSquares(np.eye(2), [5, 1]), "sgd", bounds=bounds).x, x)


def test_masked_entries_are_refused_everywhere():
    pair, p = np.ma.masked_equal([1.0, -999], -999), fs.LeastSquares(np.eye(2), [1, 2])
    for call in (
        lambda: fs.LeastSquares(np.eye(2), pair),
        lambda: fs.Logistic(np.eye(2), pair),
        lambda: fs.LeastSquares(pair[:, None], [1, 2]),
        lambda: fs.LeastSquares([pair, pair], [1, 2]),
        lambda: p.predict(p.x0, pair[None]),
        lambda: p.fun(pair),
        lambda: solve(bowl(pair)),
        lambda: solve(bowl(), bounds=(pair, None)),
        lambda: solve(bowl(fun=lambda x: (pair[1], x))),
        lambda: solve(bowl(fun=lambda x: (1, pair))),
        lambda: solve(bowl(pgfun=lambda x, idx: pair)),
        lambda: solve(bowl(pgfun=lambda x, idx: fs.SparseGradient([0, 1], pair))),
        lambda: fs.Stepper(pair, fs.SGD()),
    ):
        with pytest.raises(ValueError, match="masked"):
            call()
    assert fs.LeastSquares(np.eye(2), np.ma.array([1, 2])).fun(p.x0)[0] == 1.25


def test_columns_match_by_name():
    p = fs.LeastSquares(pd.DataFrame({"u": [1, 0], "v": [0.0, 1]}), [1, 10])
    assert p.predict([1, 10], pd.DataFrame({"v": [0], "u": [2]})) == [2]
    assert p.predict([1, 10], [[0, 2]]) == [20]
    with pytest.raises(ValueError, match=r"Missing: \['v'\]. Unknown: \['w'\]"):
        p.predict([1, 10], pd.DataFrame({"w": [0], "u": [2]}))


def test_rows_in_different_orders_are_refused():
    A, b = pd.DataFrame({"u": [1.0, 2, 3]}), pd.Series([1.0, 2, 3])
    with pytest.raises(ValueError, match=r"different orders.*b.loc\[A.index\].*b.to_numpy"):
        fs.LeastSquares(A, b[::-1])
    assert fs.LeastSquares(A, b.set_axis([7, 8, 9])).fun([1])[0] == 0


@pytest.mark.parametrize("kind", [object, "string", "category"])
def test_text_is_not_parsed(kind):
    codes = pd.Series(["02139", "10001"], dtype=kind)
    for A in pd.DataFrame({"u": [1, 2], "zip": codes}), pd.DataFrame({"zip": codes}):
        with pytest.raises(ValueError, match=r"column 'zip'.*02139"):
            fs.LeastSquares(A, [1, 2])
    with pytest.raises(ValueError, match=r"^b .*02139"):
        fs.LeastSquares(np.eye(2), codes)


@pytest.mark.parametrize("wrap", [lambda b: b, pd.Series, lambda b: pd.DataFrame({"b": b})])
def test_ordered_labels_keep_their_order(wrap):
    b = pd.Categorical(["low", "high"], ["low", "middle", "high"], ordered=True)
    assert fs.Logistic([[-1], [1]], wrap(b)).predict([1], [[5]]).tolist() == ["high"]


def test_sparse_dummies_stay_sparse():
    A = pd.get_dummies(np.arange(10_000) % 1000, sparse=True)
    A["u"], A["ones"] = np.arange(10_000), pd.arrays.SparseArray(np.ones(10_000), fill_value=1)
    x, b = np.arange(1002.0), np.zeros(10_000)
    expected = b + np.arange(10_000) % 1000 + 1000 * A["u"] + 1001

    def fit():
        p = fs.LeastSquares(A, b)
        assert_allclose(p.predict(x, A), expected)
        assert p.fun(x)[0] == pytest.approx(np.mean(expected**2) / 2)

    assert peak_bytes(fit) < 8e6


def test_a_mask_means_its_rows_and_nothing_else_passes_for_samples():
    A, b = data()
    p, x = fs.LeastSquares(A, b, mu=1), np.ones(7)
    assert_array_equal(p.pgfun(x, b > 0), p.pgfun(x, np.flatnonzero(b > 0)))
    for idx in [], np.arange(0), b > 9, [True, False], [0.5], np.zeros((2, 2), int), 3:
        for gradient in p.pgfun, p.sparse_pgfun:
            with pytest.raises(ValueError, match="idx must"):
                gradient(x, idx)


@pytest.mark.parametrize("wrap", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(("N", "n"), [(10**7, 1), (10**6, 3)])
def test_long_float32_sums(wrap, N, n):
    p = fs.LeastSquares(wrap(np.ones((N, n), "f4")), np.full(N, 0.7), intercept=True)
    assert_allclose(p.fun(p.x0)[1], -0.7, rtol=1e-5)
    assert_allclose(p.pgfun(p.x0, np.arange(N)), -0.7, rtol=1e-5)


@pytest.mark.parametrize("problem", [fs.LeastSquares, fs.Logistic])
@pytest.mark.parametrize("wrap", [np.array, scipy.sparse.csr_array])
@pytest.mark.parametrize("used", [False, True])
def test_pgfun_and_fun_see_the_same_data(problem, wrap, used):
    A, b = data()
    S, x = wrap(A), np.ones(7)
    p = problem(S, b, intercept=False)
    if used:
        p.pgfun(x, [0])
    (S.data if scipy.sparse.issparse(S) else S)[...] *= 2
    assert_allclose(p.pgfun(x, np.arange(60)), p.fun(x)[1])


@pytest.mark.parametrize("change", ["replace", "delete"])
@pytest.mark.parametrize("in_transit", [False, True])
def test_a_memmap_whose_file_changes(change, in_transit, tmp_path):
    (A, b), path = data(), tmp_path / "A.npy"
    np.save(path, A)
    p = fs.LeastSquares(np.load(path, mmap_mode="r"), b)
    sent = pickle.dumps(p)
    path.unlink()
    if change == "replace":
        np.save(path, 2 * A)
    with pytest.raises(ValueError, match="replaced or deleted"):  # noqa: PT012
        if in_transit:
            q = pickle.loads(sent)
            q.pgfun(q.x0, [0])
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            fs.sweep(p.x0, p.N, p.pgfun, p.fun, [options(maxit=1)], executor=pool)


def test_windows_on_a_memmap_are_not_copied(tmp_path):
    np.save(tmp_path / "series.npy", np.arange(100_000.0))
    A = np.lib.stride_tricks.sliding_window_view(np.load(tmp_path / "series.npy", "r"), 100)

    def fit():
        p = pickle.loads(pickle.dumps(fs.LeastSquares(A, A[:, 0])))
        assert p.fun(np.eye(100)[1])[0] == 0.5

    assert peak_bytes(fit) < A.size * 8 / 3


def test_one_sparse_row_gets_one_prediction():
    p = fs.LeastSquares(np.eye(2), [1, 2], intercept=True)
    assert_array_equal(p.predict([1, 2, 3], scipy.sparse.coo_array([[1, 1]])), [6.0], strict=True)


@each_method
def test_setting_a_steppers_alpha(method):
    stepper = fs.Stepper(np.ones(2), options(method, alpha=0.5))
    twin = fs.Stepper(np.ones(2), options(method, alpha=lambda k: [0.5, 0.1, 0.3][k - 1]))
    for alpha in 0.1, lambda k: k / 10, 1:
        stepper.step([1, 2]), twin.step([1, 2])
        stepper.alpha = alpha
    assert_array_equal(stepper.x, twin.x)
    with pytest.raises(ValueError, match="alpha must"):
        stepper.alpha = -1
    with pytest.raises(AttributeError, match="lr"):
        stepper.lr = 0.1
    assert stepper.alpha == 1


def test_limits_are_stated():
    with pytest.raises(ValueError, match=r"batchsize .* to 1,000,000,000;"):
        fs.Options(batchsize=10**12)
    for N in 10**19, 10**400:
        with pytest.raises(ValueError, match=r"N .* to 1,000,000,000,000,000,000;"):
            solve(bowl(N=N))


def test_a_schedule_runs_in_the_callers_context_and_returns_any_real_scalar():
    class Foreign:
        ndim = 0

        def __array__(self, dtype=None, copy=None):
            return np.array(size.get())

    def schedule(k):
        assert np.geterr()["over"] == "warn"
        return Foreign()

    size = contextvars.ContextVar("size")
    size.set(0.5)
    assert_same_run(solve(bowl(), alpha=schedule, maxit=5), solve(bowl(), alpha=0.5, maxit=5))


def test_annotations_may_name_what_is_not_imported():
    def pgfun(x: Absent, idx: Absent):  # noqa: F821
        return x

    def callback(xk: Absent):  # noqa: F821
        pass

    assert solve(bowl(pgfun=pgfun), maxit=3).nit == 3
    how = {"method": fs.scipy_method("sgd"), "callback": callback}
    assert scipy.optimize.minimize(bowl().fun, [1.0], jac=True, **how).success
