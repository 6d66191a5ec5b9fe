"""No default and no kind of table changes the model in silence."""

import datetime

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import finitesum as fs
from support import data, minimum, options

pd, pl, pa, dask, dd, da = map(
    pytest.importorskip, ["pandas", "polars", "pyarrow", "dask", "dask.dataframe", "dask.array"]
)
api = pytest.importorskip("statsmodels.api")
from finitesum.estimators import LinearClassifier, LinearRegressor  # noqa: E402

A, SIGNS = data(N=200, n=3, density=1)
each_library = pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])


def test_the_default_fit_is_maximum_likelihood_in_any_units():
    expected = api.Logit(SIGNS > 0, np.column_stack([A, np.ones(200)])).fit(disp=0).params
    for unit in 1, 1e-3, 1e6:
        found = minimum(fs.Logistic(A * unit, SIGNS, intercept=True)).x
        assert_allclose(found * [unit, unit, unit, 1], expected, rtol=1e-6)
        assert_allclose(LinearClassifier().fit(A * unit, SIGNS).coef_[0] * unit, expected[:3], 1e-6)


@pytest.mark.parametrize("unit", [1, 1e-3, 1e9])
def test_hubers_default_is_that_of_rlm_in_any_units(unit):
    b = unit * (A[:, 0] + np.random.default_rng(0).standard_t(1, 200))
    peer = api.RLM(b, np.column_stack([A, np.ones(200)])).fit(maxiter=300, tol=1e-13, conv="sresid")
    p = fs.Huber(A, b, intercept=True)
    assert p.delta == pytest.approx(1.345 * peer.scale, rel=1e-6)
    assert_allclose(minimum(p).x, peer.params, rtol=1e-5)
    assert_allclose(LinearRegressor("huber").fit(A, b).coef_, peer.params[:3], rtol=1e-5)
    weights = np.arange(200) % 3
    repeated = fs.Huber(A.repeat(weights, 0), b.repeat(weights))
    assert fs.Huber(A, b, sample_weight=weights).delta == pytest.approx(repeated.delta, rel=1e-6)


def test_hubers_default_where_the_residuals_have_no_scale():
    x = np.arange(7)[:, None]
    for b, line in ([1, 3, 5, 9.97e36, 9, 11, 13], [2, 1]), (2 * x + 1, [2, 1]), ([4] * 7, [0, 4]):
        assert_allclose(minimum(fs.Huber(x, b, intercept=True)).x, line, atol=1e-6)


def test_a_number_as_a_bound_leaves_the_intercept_free():
    p = fs.LeastSquares([[1], [2], [3], [4]], [-3, -1, 1, 3], intercept=True)
    assert_allclose(minimum(p, bounds=(0, None)).x, [2, -5])
    assert_allclose(minimum(p, bounds=(np.zeros(2), None)).x, [1 / 3, 0])
    assert fs.minimize(p, options("sgd", bounds=(0, None))).x[1] < -4


@pytest.mark.parametrize("on_cluster", [False, True])
def test_a_shuffled_dask_frame_keeps_its_rows_paired(on_cluster, request):
    frame = pd.DataFrame(A, columns=list("uvw")).assign(y=A @ [1, 2, 3], key=np.arange(200) % 17)
    parts, keys = dd.from_pandas(frame, 4), dd.from_pandas(pd.DataFrame({"key": range(17)}), 4)
    scheduler = request.getfixturevalue("cluster") if on_cluster else "threads"
    with dask.config.set(
        {"scheduler": scheduler, "dataframe.shuffle.method": "p2p" if on_cluster else "disk"}
    ):
        for g in (
            parts.merge(keys),
            parts.set_index("key"),
            parts.sort_values("u"),
            parts.shuffle("key"),
        ):
            p = fs.LeastSquares(g[list("uvw")], g.y, sample_weight=g.u.abs())
            assert_allclose(minimum(p).x, [1, 2, 3])
            assert_allclose(p.pgfun(np.array([1.0, 2, 3]), np.arange(0, 200, 7)), 0, atol=1e-12)
        for X, y in (g[list("uvw")].values, g.y.values), (g[list("uvw")], frame.y):
            with pytest.raises(ValueError, match=r"cannot be paired.*persist"):
                fs.LeastSquares(X, y)
        g = g.persist()
        assert_allclose(minimum(fs.LeastSquares(g[list("uvw")], g.y.compute())).x, [1, 2, 3])


def test_long_labels_of_string_dtype():
    names = np.array([f"a label that is rather long, number {i}" for i in range(3)])
    labels = names[np.digitize(A[:, 0] + SIGNS, [-1, 1])]
    long = labels.astype(np.dtypes.StringDType())
    x = minimum(expected := fs.Softmax(A, labels, 1e-3)).x
    for p in fs.Softmax(A, long, 1e-3), fs.Softmax(A, long, 1e-3, classes=names.astype(long.dtype)):
        assert p.fun(x)[0] == expected.fun(x)[0]
    model = LinearClassifier(1e-3, fit_intercept=False, class_weight={}).fit(A, long)
    assert model.predict(A).tolist() == expected.predict(x, A).tolist()


@each_library
@pytest.mark.parametrize(
    ("values", "words"),
    [
        ([datetime.date(2020, 1, day) for day in (1, 2)], "dates or times.*Convert"),
        ([datetime.datetime(2020, 1, day) for day in (1, 2)], "dates or times.*Convert"),
        ([datetime.timedelta(day) for day in (1, 2)], "dates or times.*Convert"),
        (["02139", "10001"], "text '02139'.*one-hot"),
        ([1.0, None], "NaN.* row 1"),
    ],
)
def test_what_is_no_quantity_is_refused_by_name(table, values, words):
    X, good = table({"u": [1.0, 2], "odd": values}), table({"u": [1.0, 2], "odd": [0, 1]})
    calls = [lambda: fs.LeastSquares(X, [1, 2]), lambda: LinearRegressor().fit(X, [1, 2])]
    if None not in values:
        calls.append(lambda: fs.LeastSquares(good, [1, 2]).predict([1, 1], X))
        calls.append(lambda: LinearRegressor().fit(good, [1, 2]).predict(X))
    for call in calls:
        with pytest.raises(ValueError, match=f"column 'odd'.*{words}"):
            call()


def test_numbered_levels_and_text_in_object_arrays_are_refused():
    frame = pd.DataFrame({"u": [1.0, 2], "cyl": pd.Categorical([4, 6])})
    for X in frame, frame[["cyl"]], pa.table(frame), dd.from_pandas(frame, 1):
        with pytest.raises(ValueError, match=r"'cyl' is categorical.*get_dummies"):
            fs.LeastSquares(X, [1, 2])
    for X in frame, np.array([[1, "2"], [3, "4"]], object), [["1"], ["2"]]:
        with pytest.raises(ValueError, match="column"):
            LinearClassifier().fit(X, [0, 1])


def test_ordered_labels_and_named_columns_of_polars_and_arrow():
    arrow = pa.DictionaryArray.from_arrays([0, 1], ["low", "high"], ordered=True)
    for b in (
        pl.Series(["low", "high"], dtype=pl.Enum(["low", "high"])),
        arrow,
        pa.table({"b": arrow}),
    ):
        assert fs.Logistic([[-1], [1]], b).classes.tolist() == ["low", "high"]
    for table in pl.DataFrame, pa.table:
        p = fs.LeastSquares(table({"u": [1, 0], "v": [False, True]}), [1, 10])
        assert_array_equal(p.predict([1, 10], table({"v": [False], "u": [2]})), [2])


def test_dask_chunks_of_any_kind():
    sparse, expected = pytest.importorskip("sparse"), minimum(fs.Logistic(A, SIGNS)).x
    for kinds in (sparse.COO.from_numpy,) * 2, (np.asarray, scipy.sparse.csr_array):
        parts = [dask.delayed(kind)(rows) for kind, rows in zip(kinds, np.split(A, 2), strict=True)]
        p = fs.Logistic(
            da.concatenate([da.from_delayed(part, (100, 3), float) for part in parts]), SIGNS
        )
        assert_allclose(minimum(p).x, expected, rtol=1e-6)
        assert_allclose(p.pgfun(expected, np.arange(200)), 0, atol=1e-8)


def test_messages_name_the_cause():
    for source in "data.csv", (row for row in A), pl.LazyFrame({"u": [1]}):
        with pytest.raises(TypeError, match=r"large-data\.md"):
            fs.LeastSquares(source, SIGNS)
    flawed = np.where(np.arange(600).reshape(200, 3) == 452, np.nan, A)
    for X in flawed, scipy.sparse.csr_array(flawed), da.from_array(flawed, 70):
        with pytest.raises(ValueError, match=r"column 2 has NaN or infinity in row 150"):
            fs.Logistic(X, SIGNS)
    with pytest.raises(TypeError, match=r"^Logistic has no keyword 'fit_intercept'.*'intercept'"):
        fs.Logistic(A, SIGNS, fit_intercept=True)
    with pytest.raises(TypeError, match=r"^AdamOptions has no keyword 'maxiter'.*'maxit'"):
        fs.AdamOptions(maxiter=3)
