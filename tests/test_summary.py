"""`summary`, `offset` and `Tweedie`, against statsmodels on its own tables with raw columns."""

import functools
import warnings
import xml.etree.ElementTree as ET

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import finitesum as fs
from support import data, minimum, solve, variant

sm = pytest.importorskip("statsmodels.api")
pd = pytest.importorskip("pandas")

ELECTION = sm.datasets.anes96.load_pandas().data
X = ELECTION[["popul", "age", "educ", "income"]].assign(born=lambda t: (1996 - t.age) ** 2)
WITH_ONES = X.assign(intercept=1.0)
WEIGHTS, OFFSET = np.arange(len(X)) % 4 + 1, np.log(ELECTION.selfLR.to_numpy()) / 2
LOG = sm.families.links.Log()
MODELS = {
    "LeastSquares": (fs.LeastSquares, ELECTION.TVnews, sm.families.Gaussian()),
    "Logistic": (fs.Logistic, ELECTION.vote, sm.families.Binomial()),
    "Poisson": (fs.Poisson, ELECTION.TVnews, sm.families.Poisson()),
    **{
        f"Tweedie {power}": (
            functools.partial(fs.Tweedie, power=power),
            100 * ELECTION.TVnews + (power == 2),
            sm.families.Tweedie(LOG, power),
        )
        for power in (1, 1.3, 2)
    },
}


def summary(p, robust=False):
    return fs.summary(p, minimum(p), robust)


def assert_agrees(found, expected, rtol=1e-5):
    assert_allclose(found.estimate, np.ravel(expected.params, "F"), rtol=rtol)
    assert_allclose(found.standard_error, np.ravel(expected.bse, "F"), rtol=rtol)
    assert_allclose(found.p_value, np.ravel(expected.pvalues, "F"), rtol=100 * rtol)


def stored(kind, A, folder):
    if kind == "file":
        np.save(folder / "A.npy", A)
        return np.load(folder / "A.npy", mmap_mode="r")
    if kind == "dask":
        return pytest.importorskip("dask.array").from_array(np.asarray(A), (400, -1))
    return scipy.sparse.csr_array(np.asarray(A)) if kind == "sparse" else A


@pytest.mark.filterwarnings("ignore::RuntimeWarning:statsmodels")  # it takes the log of zeros
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize("storage", ["frame", "sparse", "file", "dask"])
def test_every_model_with_weights_and_an_offset(model, robust, storage, tmp_path):
    (problem, b, family), A = MODELS[model], stored(storage, X, tmp_path)
    p = problem(A, b, intercept=True, sample_weight=WEIGHTS, offset=OFFSET)
    expected = sm.GLM(b, WITH_ONES, family, offset=OFFSET, freq_weights=WEIGHTS).fit(
        cov_type="HC0" if robust else "nonrobust",
        use_t=model == "LeastSquares" and not robust,
        tol=1e-9,
        tol_criterion="params",
    )
    out = minimum(p)
    assert_agrees(found := fs.summary(p, out, robust), expected)
    assert_allclose(found.covariance, expected.cov_params(), rtol=1e-4)
    assert_allclose(found.interval(0.9), expected.conf_int(0.1), rtol=1e-4)
    means = (
        p.predict_proba(out, A, OFFSET)[:, 1] if model == "Logistic" else p.predict(out, A, OFFSET)
    )
    assert_allclose(means, expected.fittedvalues, rtol=1e-6)


@pytest.mark.parametrize("robust", [False, True])
def test_softmax_is_given_against_its_first_class(robust):
    b, rows = ELECTION.PID.astype(int) // 3, np.arange(len(X)).repeat(WEIGHTS)
    found = summary(fs.Softmax(X, b, intercept=True, sample_weight=WEIGHTS), robust)
    model = sm.MNLogit(b.to_numpy()[rows], WITH_ONES.to_numpy()[rows])
    assert_agrees(found, model.fit(disp=0, cov_type="HC0" if robust else "nonrobust"))
    assert found.names[5:7] == ["1: intercept", "2: popul"]


def sandwich(hessian, gradients):
    return np.sqrt(np.sum(np.linalg.solve(hessian, gradients.T) ** 2, 1))


def test_huber_is_always_the_sandwich():
    p, A = fs.Huber(X, ELECTION.TVnews, intercept=True, offset=OFFSET), WITH_ONES.to_numpy()
    r = A @ (found := summary(p)).estimate + OFFSET - ELECTION.TVnews.to_numpy()
    inliers = A[abs(r) <= p.delta]
    expected = sandwich(inliers.T @ inliers, A * r.clip(-p.delta, p.delta)[:, None])
    assert_allclose(found.standard_error, expected, rtol=1e-4)


@pytest.mark.parametrize("robust", [False, True])
def test_almost_collinear_columns(robust):
    years = np.arange(1990.0, 2021)
    b, centred = np.sin(years), np.vander(years - 2005, 5)
    p = fs.LeastSquares(np.vander(years, 5), b)
    found = fs.summary(p, minimum(p, sure=False), robust)  # f itself has few digits here
    expected = sm.OLS(b, centred).fit(cov_type="HC0" if robust else "nonrobust")
    assert found.standard_error[0] == pytest.approx(expected.bse[0], rel=1e-4)


@pytest.mark.parametrize("own", [False, True])
@pytest.mark.parametrize("robust", [False, True])
def test_what_the_data_do_not_determine_has_no_error(own, robust):
    A = X.assign(twin=3 * X.educ - X.income, unused=0.0)
    p, smaller = (fs.Poisson(table, ELECTION.TVnews, intercept=True) for table in (A, X))
    found, expected = summary(variant(p) if own else p, robust), summary(smaller, robust)
    assert np.isnan(found.standard_error[[2, 3, 5, 6]]).all()
    assert_allclose(found.standard_error[[0, 1, 4, 7]], expected.standard_error[[0, 1, 4, 5]], 1e-4)


def own_problem(x0, losses_and_gradients, N):
    def fun(x):
        losses, gradients = losses_and_gradients(x, slice(None))
        return losses.mean(), gradients

    return fs.Problem(x0, N, lambda x, idx: losses_and_gradients(x, idx)[1], fun)


@pytest.mark.parametrize("robust", [False, True])
def test_a_probit_and_a_negative_binomial_from_the_gradient_alone(robust):
    A, signs, b = WITH_ONES.to_numpy(), 2 * ELECTION.vote.to_numpy() - 1, ELECTION.TVnews.to_numpy()

    def probit(x, idx):
        t = signs[idx] * (A[idx] @ x)
        ratios = np.exp(stats.norm.logpdf(t) - special.log_ndtr(t))
        return -special.log_ndtr(t), -(signs[idx] * ratios) @ A[idx] / len(t)

    def negative_binomial(x, idx):
        m, r, y = np.exp(A[idx] @ x["beta"]), 1 / x["alpha"], b[idx]
        by_r = special.psi(y + r) - special.psi(r) + np.log(r / (r + m)) + (m - y) / (r + m)
        g = {"beta": (r * (m - y) / (r + m)) @ A[idx] / len(y), "alpha": by_r.mean() * r * r}
        return -stats.nbinom.logpmf(y, r, r / (r + m)), g

    how = {"disp": 0, "cov_type": "HC0" if robust else "nonrobust", "method": "newton"}
    found = summary(own_problem(np.zeros(6), probit, len(A)), robust)
    assert_agrees(found, sm.Probit(signs > 0, A).fit(**how), 1e-4)
    x0 = {"beta": np.zeros(6), "alpha": 0.5}
    found = summary(own_problem(x0, negative_binomial, len(A)), robust)
    with warnings.catch_warnings(action="ignore"):
        assert_agrees(found, sm.NegativeBinomial(b, A).fit(found.estimate, **how), 1e-4)
    assert found.names[4:] == ["beta[4]", "beta[5]", "alpha"]


@pytest.mark.parametrize("unit", [1e-6, 1, 1e9])
def test_a_curve_fit_in_any_units(unit):
    t = np.linspace(0, 5000, 80)
    b = unit * (3 * np.exp(-t / 900) + np.random.default_rng(0).normal(0, t / 5e4 + 0.01))

    def parts(x, idx=slice(None)):
        e = np.exp(-x[1] * t[idx])
        return x[0] * e - b[idx], np.column_stack([e, -x[0] * t[idx] * e]), e

    def squares(x, idx):
        r, J, _ = parts(x, idx)
        return r**2 / 2, r @ J / len(r)

    found = summary(own_problem([2 * unit, 1e-3], squares, 80), robust=True)
    r, J, e = parts(x := found.estimate)
    hessian = J.T @ J + [[0, -r @ (t * e)], [-r @ (t * e), x[0] * r @ (t * t * e)]]
    assert_allclose(found.standard_error, sandwich(hessian, J * r[:, None]), rtol=1e-5)


def test_a_product_of_two_parameters_is_undetermined():
    A, b = data(n=2, density=1)

    def squares(x, idx):
        r = A[idx] @ [x[0] * x[1], x[2]] - b[idx]
        g = r @ A[idx] / len(r)
        return r**2 / 2, np.array([g[0] * x[1], g[0] * x[0], g[1]])

    found = summary(own_problem([1.0, 2.0, 0.0], squares, len(b)))
    assert_allclose(
        found.standard_error, [np.nan, np.nan, np.linalg.inv(A.T @ A)[1, 1] ** 0.5], 1e-4
    )


def test_a_fit_that_has_no_standard_errors_is_refused():
    A, b = data()
    p, ridge, wide = (
        fs.Logistic(A, b),
        fs.Logistic(A, b, 0.1),
        fs.LeastSquares(np.ones((1, 2001)), [1]),
    )
    few = fs.LeastSquares(A, b, sample_weight=np.full(60, 1 / 60))
    for problem, out, words in (
        (ridge, minimum(ridge), "penalised.*mu"),
        (p, minimum(p, l1=0.01), "penalised.*l1"),
        (p, minimum(p, bounds=(0, None)), "on a bound"),
        (p, solve(p, maxit=5), "has converged"),
        (fs.Logistic(A, -b), minimum(p), "another f"),
        (wide, solve(wide, maxit=0), "at most 2,000"),
        (few, minimum(few), "frequencies"),
        (p, minimum(p).x, r"summary\(p, minimize\(p\)\)"),
    ):
        with pytest.raises((TypeError, ValueError), match=words):
            fs.summary(problem, out)


def test_the_table_shows_names_as_text():
    name = "<script>$a$ & b"
    found = summary(fs.LeastSquares(X.rename(columns={"age": name}), ELECTION.TVnews))
    assert ET.fromstring(found._repr_html_())[2][0].text == name
    assert str(found).splitlines()[2].split()[:4] == [*name.split(), f"{found.estimate[1]:.6g}"]


@pytest.mark.parametrize("problem", [fs.LeastSquares, fs.Logistic, fs.Poisson, fs.Tweedie])
@pytest.mark.parametrize("wrap", [np.asarray, scipy.sparse.csr_array])
def test_an_offset_is_a_column_whose_coefficient_is_one(problem, wrap):
    A, b = data(N=3000)
    p, wider = problem(wrap(A[:, 1:]), b > 0, offset=A[:, 0]), problem(A, b > 0)
    x = np.append(1, np.linspace(-1, 1, 6))
    assert p.fun(x[1:])[0] == pytest.approx(wider.fun(x)[0], rel=1e-13)
    for idx in np.arange(5), np.arange(3000):
        expected, sparse = wider.pgfun(x, idx)[1:], p.sparse_pgfun(x[1:], idx)
        assert_allclose(
            [p.pgfun(x[1:], idx), np.bincount(sparse.indices, sparse.values, 6)], [expected] * 2
        )
    assert_array_equal(p.predict(x[1:], A[:2, 1:], 2.0), p.predict(x[1:], A[:2, 1:], [2, 2]))


def test_bad_offsets_and_powers():
    b, shuffled = ELECTION.TVnews, ELECTION.age.sample(frac=1, random_state=0)
    for call, words in (
        (lambda: fs.Poisson(X, b, offset=OFFSET[1:]), "offset must have one entry for each"),
        (lambda: fs.Poisson(X, b, offset=shuffled), "offset have the same index labels"),
        (lambda: fs.Poisson(X, b, offset=OFFSET * np.nan), "offset must be finite"),
        (lambda: fs.Poisson(X, b).predict(np.zeros(5), X, [1, 2]), "offset must have one entry"),
        (lambda: fs.Poisson(X, b).predict(np.zeros(5), X, shuffled), "same index labels"),
        (lambda: fs.Softmax(X, b, offset=OFFSET), "Softmax takes no offset"),
        (lambda: fs.Tweedie(X, b, power=2), "Gamma loss.*zeros"),
        (lambda: fs.Tweedie(X, -b), "negative"),
        (lambda: fs.Tweedie(X, b, power=2.5), "power must be a number from 1 to 2"),
    ):
        with pytest.raises((TypeError, ValueError), match=words):
            call()


def test_the_estimator_has_tweedies_loss():
    estimators = pytest.importorskip("finitesum.estimators")
    _, b, family = MODELS["Tweedie 1.3"]
    found = estimators.LinearRegressor("tweedie", power=1.3).fit(X, b).predict(X)
    assert_allclose(found, sm.GLM(b, WITH_ONES, family).fit(tol=1e-12).fittedvalues, rtol=1e-5)
