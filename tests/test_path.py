"""`path` gives the fits of `minimize`, and honest held-out losses."""

import functools

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import finitesum as fs
from support import data, logistic, minimum, variant

A, SIGNS = data(N=120, n=8)
COUNTS, WEIGHTS = (SIGNS > 0) + 1 * (A[:, 0] > 0), np.arange(120) % 3
MODELS = {
    "LeastSquares": (functools.partial(fs.LeastSquares, offset=A[:, 1]), A[:, 0] + SIGNS),
    "Huber": (fs.Huber, A[:, 0] + SIGNS),
    "Poisson": (fs.Poisson, COUNTS),
    "Tweedie": (fs.Tweedie, COUNTS),
    "Logistic": (fs.Logistic, SIGNS),
    "Softmax": (fs.Softmax, COUNTS),
}


def assert_all_are_minima(p, found, every=4):
    assert found.success.all()
    for l1, x in list(zip(found.l1, found.x, strict=True))[1::every]:
        out = minimum(p, l1=l1)
        f = p.fun(x)[0] + l1 * np.sum(p.penalized * abs(x))
        assert f == pytest.approx(out.fun, abs=1e-8 * abs(out.fvec[0]))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("wrap", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("intercept", [False, True])
def test_the_default_path_starts_where_all_is_zero(model, wrap, intercept):
    problem, b = MODELS[model]
    p = problem(wrap(A), b, intercept=intercept, sample_weight=WEIGHTS)
    found = fs.path(p)
    assert found.x.shape == (30, *p.x0.shape)
    assert not found.x[0, :8].any()
    assert not minimum(p, l1=1.001 * found.l1[0]).x[:8].any()
    assert minimum(p, l1=0.999 * found.l1[0]).x[:8].any()
    assert_all_are_minima(p, found)


@pytest.mark.parametrize("problem", [fs.LeastSquares, fs.Logistic])
@pytest.mark.parametrize("design", ["wide", "collinear", "years"])
def test_hard_designs(problem, design):
    table, b = data(N=60, n=900) if design == "wide" else (np.column_stack([A, A[:, :3]]), SIGNS)
    if design == "years":
        table = np.column_stack([A, np.vander(2000 + np.arange(120.0) % 20, 4)[:, :3]])
    p = problem(table, b, intercept=True)
    assert_all_are_minima(
        p, fs.path(p, np.geomspace(1, 1e-9, 10) if design == "years" else None), 2
    )


def test_the_weights_keep_their_order(capsys):
    p = fs.LeastSquares(A, SIGNS, 0.1, intercept=True)
    found = fs.path(p, [0.01, 50, 0, 0.1], verbose=1)
    assert_allclose(found.x, [minimum(p, l1=l1).x for l1 in (0.01, 50, 0, 0.1)], atol=1e-9)
    assert (found.best, capsys.readouterr().out.count("non-zeros")) == (None, 4)


def test_leaving_one_out_gives_the_losses_of_separate_fits():
    table, b, weights = A[:12, :2], A[:12, 0] + SIGNS[:12], WEIGHTS[:12]
    p = fs.LeastSquares(table, b, intercept=True, sample_weight=weights)
    found, losses = fs.path(p, [0.3, 0.01], folds=8), []
    for i in weights.nonzero()[0]:
        rest = fs.LeastSquares(
            table, b, intercept=True, sample_weight=weights * (np.arange(12) != i)
        )
        losses.append(
            [(rest.predict(minimum(rest, l1=l1), table)[i] - b[i]) ** 2 / 2 for l1 in found.l1]
        )
    shares = weights[weights > 0] / weights.sum()
    assert_allclose(found.loss, shares @ losses)
    assert_allclose(found.standard_error, np.sqrt(shares @ (losses - found.loss) ** 2 / 7))
    assert found.best == found.l1[np.argmin(shares @ losses)]
    with pytest.raises(ValueError, match="at most the 8 rows"):
        fs.path(p, folds=9)


def test_folds_are_seeded_and_stratified():
    p = fs.Logistic(A, np.arange(120) < 4, intercept=True)
    first, again, other = (fs.path(p, [9, 0.01], 4, rng=seed) for seed in (0, 0, 1))
    assert first.standard_error[0] < 1e-9  # so each fold has one of the four
    assert first.loss[1] == again.loss[1] != other.loss[1]


@pytest.mark.parametrize("model", ["LeastSquares", "Softmax"])
def test_dask_and_files_give_the_same(model, tmp_path):
    da, h5py = pytest.importorskip("dask.array"), pytest.importorskip("h5py")
    problem, b = MODELS[model]
    with h5py.File(tmp_path / "A.h5", "w") as file:
        tables = A, da.from_array(A, (50, -1)), file.create_dataset("A", data=A, chunks=(9, 8))
        expected, *others = (
            fs.path(problem(table, b, intercept=True, sample_weight=WEIGHTS), [0.1, 0.02], 2)
            for table in tables
        )
    for found in others:
        assert_allclose(found.x, expected.x, atol=1e-5)
        assert_allclose(found.loss, expected.loss, atol=1e-5)


def test_a_weight_without_a_minimum_is_named():
    with pytest.warns(fs.ConvergenceWarning, match="1 of .* At l1=0: There is no finite minimum"):
        assert fs.path(
            fs.Logistic(A, A[:, 0] > 0.1, intercept=True), [0.1, 0]
        ).success.tolist() == [True, False]


def test_bad_arguments():
    for fields in {"l1": [-1]}, {"l1": []}, {"l1": [np.nan]}, {"l1": np.eye(2)}, {"folds": 1}:
        with pytest.raises(ValueError, match=f"^{next(iter(fields))} must be"):
            fs.path(logistic(), **fields)
    with pytest.raises(TypeError, match="ready-made problem"):
        fs.path(variant(logistic()))


def test_the_bar_and_the_plot(capsys):
    pytest.importorskip("tqdm")
    figure, pd = pytest.importorskip("matplotlib.figure").Figure(), pytest.importorskip("pandas")
    table = pd.DataFrame(A[:, :2], columns=["$a_$", "_b"])
    found = fs.path(fs.Softmax(table, COUNTS, intercept=True), [0.01, 0.1], 2, progress=True)
    assert "6/6" in capsys.readouterr().err
    left, right = figure.subplots(2)
    lines = {line.get_label(): line.get_ydata() for line in fs.plot(found, ax=left).lines}
    assert_array_equal(lines["2: $a_$"], found.x[::-1, 0, 2])
    assert_array_equal(
        fs.plot(found, "validation", ax=right).lines[0].get_ydata(), found.loss[::-1]
    )
    figure.draw_without_rendering()


def test_a_perfect_fit_of_counts_has_no_error():
    found = fs.path(fs.Poisson(A, np.exp(3 + A[:, 0]), intercept=True), [1, 0], folds=3)
    assert found.standard_error[1] < 1e-5 < found.standard_error[0]
