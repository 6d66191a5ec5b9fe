"""`success` on designs that have fooled Newton methods. No false claim is allowed, either way."""

import math

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import finitesum as fs
from support import minimum

FLAWS = st.sets(st.sampled_from(["offsets", "scales", "collinear", "rare", "trap", "fill"]))
# Each loss's slope and curvature.
LOSSES = {
    fs.LeastSquares: lambda t, b: (t - b, np.ones(len(b))),
    fs.Logistic: lambda t, b: (expit(t) - b, expit(t) * expit(-t)),
    fs.Poisson: lambda t, b: (np.exp(t) - b, np.exp(t)),
    fs.Huber: lambda t, b: (np.clip(t - b, -1, 1), 1 / np.maximum(abs(t - b), 1)),
}


def reference_scores(problem, Z, b):
    """Damped reweighted least squares by `lstsq`, on tidy columns."""
    t = np.zeros(len(b))
    for _ in range(3000):
        slope, curvature = LOSSES[problem](t, b)
        root = np.sqrt(curvature + 1e-300)
        move = Z @ np.linalg.lstsq(Z * root[:, None], -slope / root, 1e-12)[0]
        t = t + move / max(1, abs(move).max() / 2)
        if abs(move).max() < 1e-10:
            return t
    raise AssertionError("the reference did not converge")


def has_no_minimum(problem, Z, b):
    """Look for a direction along which no loss rises and some fall, by linear programming."""
    if problem not in (fs.Logistic, fs.Poisson):
        return False
    rows = Z * (1 - 2 * b)[:, None] if problem is fs.Logistic else Z[b == 0]
    fixed = {"A_eq": Z[b > 0], "b_eq": 0 * b[b > 0]} if problem is fs.Poisson else {}
    found = scipy.optimize.linprog(rows.sum(0), rows, np.zeros(len(rows)), bounds=(-1, 1), **fixed)
    return found.fun < -1e-6


@settings(max_examples=300)
# In these, rounding hides the rows that run off, or spoils the proof that they do.
@example(fs.Logistic, 71, (200, 8), {"offsets", "scales", "collinear", "trap", "rare"}, False)
@example(fs.Logistic, 8950, (30, 5), {"offsets", "rare"}, True)
@example(fs.Poisson, 7255, (3000, 6), {"offsets", "rare", "scales"}, False)
@example(fs.Logistic, 7042, (30, 5), {"offsets", "huge", "collinear", "trap", "rare"}, True)
@example(fs.Poisson, 3979, (30, 5), {"offsets", "huge", "scales", "collinear", "rare"}, True)
@given(
    st.sampled_from(list(LOSSES)),
    st.integers(0, 9999),
    st.sampled_from([(30, 5), (200, 8), (3000, 6), (8, 20)]),
    FLAWS,
    st.booleans(),
)
def test_hostile_designs_against_an_independent_solver(problem, seed, shape, flaws, sparse):
    rng, N = np.random.default_rng(seed), shape[0]
    Z = rng.integers(-64, 65, shape) / 32  # with few digits, so that the flaws below are exact
    if "rare" in flaws:
        Z[:, 4] = np.arange(N) < 2
    t = Z[:, 0] + Z[:, 1] / 2
    b = {fs.Logistic: t > rng.logistic(size=N), fs.Poisson: rng.poisson(np.exp(t / 2))}
    b = np.array(b.get(problem, t + rng.standard_t(3, N)), float)
    b[-2:] = 0, 1
    A, given_b = Z.copy(), b.copy()
    if "collinear" in flaws:
        A[:, 1] = A[:, 0] + Z[:, 1] / 2.0 ** rng.integers(5, 15)
    if "offsets" in flaws:
        A += 2.0 ** rng.integers(0, 28 if "huge" in flaws else 18, shape[1]) * (
            rng.random(shape[1]) < 0.5
        )
    if "trap" in flaws:
        A = np.column_stack([A, 1 - Z[:, 4]])
    if "scales" in flaws:
        A *= 2.0 ** rng.integers(-30, 31, A.shape[1])
    if "fill" in flaws and problem is fs.Huber and shape[1] < N:
        b[5], given_b[5] = 1e3, 9.97e36  # any far outlier pulls alike
    Z = np.column_stack([Z, np.ones(N)])
    more = {"delta": 1} if problem is fs.Huber else {}
    p = problem(scipy.sparse.csr_array(A) if sparse else A, given_b, intercept=True, **more)
    out = minimum(p, sure=False)
    if has_no_minimum(problem, Z, b):
        assert not out.success
        assert "no finite minimum" in out.message
        return
    assert out.success, out.message
    scores, expected = A @ out.x[:-1] + out.x[-1], reference_scores(problem, Z, b)
    if problem is fs.Huber:  # its minimiser need not be unique, but its slopes are
        scores, expected = (np.clip(t - b, -1, 1) for t in (scores, expected))
    assert_allclose(scores, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("is_baseline", [False, True])
def test_huge_counts_do_not_hide_small_ones(is_baseline):
    is_small = np.arange(1000) < 20
    A = (is_small ^ is_baseline)[:, None]
    p = fs.Poisson(A, np.where(is_small, 2, 1e9), intercept=True)
    assert p.predict(minimum(p).x, A)[0] == pytest.approx(2, rel=1e-6)


@pytest.mark.parametrize("units", [2100, 5000])
@pytest.mark.parametrize("intercept", [False, True])
def test_raw_years_and_times_beside_many_dummies(units, intercept):
    rng, N = np.random.default_rng(0), 8 * units
    dummies = scipy.sparse.csr_array((np.ones(N), (np.arange(N), np.arange(N) % units)))
    year, start, span = rng.integers(2005, 2021, N), rng.uniform(0, 3e7, N), rng.uniform(0, 20, N)
    counts = 1 + rng.poisson(np.exp(2 + ((year - 2012) / 8) ** 3))
    for problem, b, raw, centred in (
        (fs.Poisson, counts, np.vander(year, 4)[:, :3], np.vander(year - 2012, 4)[:, :3]),
        (
            fs.LeastSquares,
            span + rng.normal(size=N),
            1.7e9 + np.c_[start, start + span],
            np.c_[start, span],
        ),
    ):
        found, expected = (
            minimum(problem(scipy.sparse.hstack([1.0 * A, dummies]), b, intercept=intercept))
            for A in (raw, centred)
        )
        assert found.fun == pytest.approx(expected.fun, rel=1e-7)


@pytest.mark.parametrize("seed", range(20))
def test_an_offset_does_not_change_the_zeros_of_softmax(seed):
    rng = np.random.default_rng(seed)
    A = rng.standard_normal((200, 4))
    b = np.digitize(A[:, 0] + A[:, 1] + rng.logistic(size=200), [-1, 1])
    raw, centred = (
        minimum(fs.Softmax(np.add(A, [year, 0, 0, 0]), b, intercept=True), l1=0.01).x[:-1]
        for year in (2000, 0)
    )
    assert_array_equal(raw == 0, centred == 0)
    assert_allclose(raw, centred, atol=1e-6)


@pytest.mark.parametrize("fill", [1e13, 9.97e36])
@pytest.mark.parametrize("intercept", [False, True])
def test_a_fill_value_in_a_column(fill, intercept):
    x = np.array([fill, -2, -1, -0.5, 0.5, 1, 2])[:, None]
    out = minimum(fs.Logistic(x, [1, 0, 0, 1, 0, 1, 1], intercept=intercept))
    assert out.x[0] == pytest.approx(1.351112, abs=1e-5)


def test_huber_with_a_fill_value_and_with_huge_targets():
    p = fs.Huber(np.arange(7)[:, None], [1, 3, 5, 9.97e36, 9, 11, 13], intercept=True, delta=1)
    assert_allclose(minimum(p).x, [2, 7 / 6])
    rng = np.random.default_rng(0)
    A = rng.standard_normal((500, 3))
    b = A[:, 0] + rng.standard_t(2, 500)
    far, near = (minimum(fs.Huber(A, b + shift, intercept=True, delta=1)).x for shift in (1e12, 0))
    assert_allclose(far[:3], near[:3], atol=1e-3)


@pytest.mark.parametrize(
    ("u", "degree", "rel"),
    [(np.linspace(0, 1, 1000), 14, 1e-7), (np.arange(2000.0, 2021).repeat(5), 5, 0.05)],
)
def test_polynomials(u, degree, rel):
    b = np.sin(8 * (u - u.mean()) / np.ptp(u)) + np.random.default_rng(0).normal(0, 0.05, len(u))
    fstar = np.mean((np.polynomial.Chebyshev.fit(u, b, degree)(u) - b) ** 2) / 2
    out = minimum(fs.LeastSquares(np.vander(u, degree + 1), b), sure=False)
    assert out.success or degree == 5
    assert out.fun == pytest.approx(fstar, rel=rel)  # in raw years, the scores have two digits
    assert out.nit < 60


@pytest.mark.parametrize(
    ("x", "names"), [([0, 0, 0, 1, 1], ""), ([1, 1, 1, 0, 0], ", the intercept")]
)
def test_a_level_of_zero_counts_is_named_and_the_rest_is_at_its_limit(x, names):
    A = pytest.importorskip("pandas").DataFrame({"age": [1, 3, 2, 1, 3], "level": x})
    p = fs.Poisson(A, [2, 3, 4, 0, 0], intercept=True)
    with pytest.warns(fs.ConvergenceWarning, match=f"run off: column 'level'{names}\\..*mu"):
        out = fs.minimize(p, fs.Options(verbose=0))
    rest = minimum(fs.Poisson(A[["age"]][:3], [2, 3, 4], intercept=True))
    assert (out.success, out.nit < 40) == (False, True)
    assert out.x[0] == pytest.approx(rest.x[0], abs=1e-8)
    assert_allclose(p.predict(out.x, A)[3:], 0, atol=1e-9)


def test_float32_is_returned_only_if_it_can_hold_the_fit():
    year = np.arange(2000, 2021, dtype="f4").repeat(5)
    b = ((year - 2010) / 10) ** 2 + np.random.default_rng(0).normal(0, 0.01, len(year))
    for column, dtype in (year, "f8"), (year - 2010, "f4"):
        p = fs.LeastSquares(np.c_[column, column**2], b, intercept=True)
        out = minimum(p)
        assert out.x.dtype == dtype
        assert out.fun == pytest.approx(p.fun(out.x.astype(float))[0], rel=1e-7)


@pytest.mark.parametrize("shape", [(6, 5), (600, 200)])
def test_a_factorisation_leaves_its_saddle_at_zero(shape):
    rng, (m, n) = np.random.default_rng(0), shape
    M = rng.standard_normal((m, 3)) @ rng.standard_normal((3, n)) + rng.normal(0, 0.1, shape)

    def fun(x):
        E = x["U"] @ x["V"] - M
        return np.sum(E * E), {"U": 2 * E @ x["V"].T, "V": 2 * x["U"].T @ E}

    x0 = {"U": np.zeros((m, 3)), "V": np.zeros((3, n))}
    out = minimum(fs.Problem(x0, 1, lambda x, idx: fun(x)[1], fun))
    assert out.fun == pytest.approx(np.sum(np.linalg.svdvals(M)[3:] ** 2), rel=1e-8)


def test_a_domain_error_at_a_trial_point_only_shortens_the_step():
    def fun(x):
        return 100 * x - math.log(x), 100 - 1 / x

    assert minimum(fs.Problem(1.0, 1, lambda x, idx: fun(x)[1], fun)).x == pytest.approx(0.01)


@pytest.mark.parametrize("seed", range(6))
def test_bounds_that_leave_softmax_free_to_shift_its_classes(seed):
    rng = np.random.default_rng(seed)
    A = rng.standard_normal((1000, 30))
    p = fs.Softmax(A, np.digitize(A[:, 0] + rng.logistic(size=1000), [-1, 0, 1]))
    out = minimum(p, bounds=(0, None))
    assert out.fun == pytest.approx(minimum(p).fun, rel=1e-10)  # any fit can be shifted above 0
    assert out.passes[-1] < 200


@settings(max_examples=60)
@given(
    st.sampled_from([*LOSSES, fs.Softmax]),
    st.integers(0, 9999),
    st.sampled_from([(3, 8), (60, 400), (1100, 30), (2100, 150), (25_000, 4)]),
    st.sampled_from([(0, -np.inf), (0.01, -np.inf), (10, -np.inf), (0, 0)]),
    st.sampled_from([np.asarray, np.asfortranarray, scipy.sparse.csr_array]),
)
def test_the_conditions_for_a_minimum_hold_at_every_shape(problem, seed, shape, walls, wrap):
    rng, (l1, lower) = np.random.default_rng(seed), walls
    A = rng.standard_normal(shape) * (rng.random(shape) < rng.choice([0.1, 1]))
    b = np.digitize(A[:, 0] + rng.logistic(size=len(A)), [0] if problem is fs.Logistic else [-1, 1])
    b[:2] = 0, 1
    p = problem(wrap(A), b, 1e-3, intercept=bool(seed % 2))
    x = minimum(p, l1=l1, bounds=(0, None) if lower == 0 else None).x
    z, is_bounded = x - p.fun(x)[1], p.penalized > 0
    z = np.sign(z) * np.maximum(abs(z) - l1 * p.penalized, 0)
    assert_allclose(np.where(is_bounded, np.maximum(z, lower), z), x, atol=1e-5)
