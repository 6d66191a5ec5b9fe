import os
import pickle
import sys

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import finitesum as fs
from finitesum.data import matrix
from support import assert_same_run, data, output_of, peak_bytes, solve

each_problem = pytest.mark.parametrize("problem", [fs.Logistic, fs.LeastSquares])


def mapped(A, folder):
    np.save(folder / "A.npy", A)
    return np.load(folder / "A.npy", mmap_mode="r")


def with_repeats_and_zeros(A, folder):
    halves = np.repeat(A / 2, 2, axis=1)
    columns = np.tile(np.arange(halves.shape[1]) // 2, len(A))
    return scipy.sparse.csr_array(
        (halves.ravel(), columns, np.arange(len(A) + 1) * halves.shape[1])
    )


KINDS = {
    "array": lambda A, _: A,
    "list": lambda A, _: A.tolist(),
    "Fortran": lambda A, _: np.asfortranarray(A),
    "DataFrame": lambda A, _: pytest.importorskip("pandas").DataFrame(A).astype({0: "Float64"}),
    "memmap": mapped,
    "Fortran memmap": lambda A, folder: mapped(np.asfortranarray(A), folder),
    "part of a memmap": lambda A, folder: np.asarray(mapped(np.pad(A, 1), folder))[1:-1, 1:-1],
    "untidy CSR": with_repeats_and_zeros,
    **{
        name: lambda A, _, name=name: getattr(scipy.sparse, name)(A)
        for name in (
            "csr_array",
            "csr_matrix",
            "csc_array",
            "coo_matrix",
            "lil_array",
            "dok_array",
            "bsr_array",
        )
    },
}


def plain(problem, A, b, mu, intercept, x):
    """The objective and its gradient, from their definitions."""
    w = np.append(x[:-1], 0) if intercept else x
    A = np.column_stack([A, np.ones(len(A))]) if intercept else A
    z = A @ x
    losses, slopes = (z - b) ** 2 / 2, z - b
    if problem is fs.Logistic:
        losses, slopes = np.log(1 + np.exp(-b * z)), -b / (1 + np.exp(b * z))
    return losses.mean() + mu * w @ w, slopes @ A / len(A) + 2 * mu * w, z


@each_problem
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("may_copy", [False, True])
def test_every_kind_of_data_gives_the_definition(
    problem, kind, intercept, may_copy, tmp_path, monkeypatch
):
    monkeypatch.setattr(matrix, "CHUNK_BYTES", 500)
    monkeypatch.setattr(matrix, "COPY_BYTES", 10**6 * may_copy)
    A, b = data(N=300, density=0.3)
    A[:, 2] = A[0] = A[-1] = 0
    given, rng = KINDS[kind](A, tmp_path), np.random.default_rng(1)
    p = pickle.loads(pickle.dumps(problem(given, b, mu=0.1, intercept=intercept)))
    stack = rng.standard_normal((3, p.x0.size))
    stack[:, 2] = 0
    x = stack[0]

    f, g, scores = plain(problem, A, b, 0.1, intercept, x)
    assert_allclose(np.append(*p.fun(x)), np.append(f, g), atol=1e-13)
    expected = [np.append(*plain(problem, A, b, 0.1, intercept, point)[:2]) for point in stack]
    assert_allclose(np.column_stack(p.fun(stack)), expected, atol=1e-13)
    assert_allclose(
        p.predict(x, given),
        np.where(scores > 0, 1, -1) if problem is fs.Logistic else scores,
        atol=1e-13,
    )
    for idx in np.array([0]), np.array([5, 0, 5, 299]), rng.integers(300, size=7000):
        expected = [plain(problem, A[idx], b[idx], 0.1, intercept, point)[1] for point in stack]
        assert_allclose(p.pgfun(x, idx), expected[0], atol=1e-13)
        assert_allclose(p.pgfun(stack, idx), expected, atol=1e-13)

    for batches in [np.arange(300)], np.arange(300)[:, None]:
        total = np.zeros(x.size)
        for idx in batches:
            sparse = p.sparse_pgfun(x, idx)
            np.add.at(total, sparse.indices, sparse.values / len(batches))
        assert_allclose(total, g, atol=1e-13)
    assert set(p.sparse_pgfun(x, [5]).indices) - {7} == set(A[5].nonzero()[0])


def test_the_callers_data_is_not_changed(tmp_path):
    A, b = data()
    untidy = with_repeats_and_zeros(A, tmp_path)
    before = pickle.dumps((A, b, untidy.data, untidy.indices, untidy.indptr))
    for given in A, untidy:
        solve(fs.Logistic(given, b), maxit=9)
    assert pickle.dumps((A, b, untidy.data, untidy.indices, untidy.indptr)) == before


@each_problem
@pytest.mark.parametrize("wrap", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(("given", "working"), [("f4", "f4"), ("i1", "f8"), ("?", "f8")])
def test_dtypes(problem, wrap, given, working):
    A, b = data(dtype=given)
    p, reference = problem(wrap(A), b), problem(A.astype(float), b)
    x = solve(p, maxit=30).x
    assert x.dtype == p.fun(x)[1].dtype == p.pgfun(x, [0]).dtype == working
    assert_allclose(x, solve(reference, maxit=30).x, atol=1e-5)
    for point in np.arange(7), np.arange(7.0)[:, None]:
        assert_allclose(p.pgfun(point, [1, 2]), reference.pgfun(np.arange(7.0), [1, 2]), rtol=1e-5)
        assert_allclose(p.predict(point, wrap(A)), reference.predict(np.arange(7.0), A))


@pytest.mark.parametrize("pair", [(0, 1), (1, 2), (2.0, 4.0), (False, True), ("ham", "spam")])
@pytest.mark.parametrize("form", [np.array, list, lambda b: b[:, None], lambda b: b.astype(object)])
def test_any_two_labels(pair, form):
    A, b = data()
    p = fs.Logistic(A, form(np.where(b > 0, pair[1], pair[0])))
    out = solve(p, maxit=20)
    assert_same_run(out, solve(fs.Logistic(A, b, mu=0), maxit=20))
    assert_array_equal(p.predict(out.x, A), np.where(A @ out.x > 0, pair[1], pair[0]))


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize(
    ("margin", "loss", "slope"),
    [(-1000, 1000, -1), (40, 4.248354255291589e-18, -4.248354255291589e-18)],
)
def test_extreme_margins(margin, loss, slope, intercept):
    p = fs.Logistic([[1.0], [-1.0]], [1, -1], mu=0, intercept=intercept)
    x = np.array([margin, 0.0][: 1 + intercept], float)
    with np.errstate(all="raise"):
        assert_allclose(
            [p.fun(x)[0], p.fun(x)[1][0], p.pgfun(x, [0])[0]], [loss, slope, slope], rtol=1e-14
        )


@each_problem
@pytest.mark.parametrize(
    ("A", "b", "words"),
    [
        ([[1], [np.nan]], [0, 1], "A must be finite"),
        (scipy.sparse.csr_array([[1], [np.inf]]), [0, 1], "A must be finite"),
        ([[1], [None]], [0, 1], "A must be finite"),
        ([[1], [2]], [0, np.nan], "b must be finite"),
        ([[1], [2]], [0, None], "b must"),
        ([[1], [2]], [0, 1, 0], "2 rows"),
        ([1, 2], [0, 1], "2-D"),
        (np.ones((0, 2)), [], "a row and a column"),
    ],
)
def test_bad_data(problem, A, b, words):
    with pytest.raises(ValueError, match=words):
        problem(A, b)


def test_other_bad_input():
    for b in [1, 1, 1], [1, 2, 3]:
        with pytest.raises(ValueError, match=f"two classes; found {len(set(b))}"):
            fs.Logistic(np.eye(3), b)
    with pytest.raises(ValueError, match="mu must"):
        fs.LeastSquares(np.eye(2), [0, 1], mu=-1)
    p = fs.Logistic(scipy.sparse.eye(2), [0, 1])
    for call, words in (
        (lambda: p.fun(np.ones(3)), r"\(2,\).*\(3,\)"),
        (lambda: p.pgfun(np.ones(3), [0]), r"\(2,\).*\(3,\)"),
        (lambda: p.sparse_pgfun(np.ones((2, 2)), [0]), "one point"),
        (lambda: p.predict(p.x0, np.eye(3)), "2 columns"),
        (lambda: p.predict(p.x0, [[1, np.nan]]), "NaN"),
    ):
        with pytest.raises(ValueError, match=words):
            call()


def test_pickles_are_compact(tmp_path):
    A, b = data(N=2000, n=200, density=0.02)
    for given in scipy.sparse.csr_array(A), mapped(A, tmp_path):
        p = fs.Logistic(given, b)
        p.pgfun(p.x0, [0]), p.sparse_pgfun(p.x0, [0])  # fills the caches
        assert len(pickle.dumps((p.pgfun, p.fun))) < A.nbytes / 20


def test_a_wide_matrix_is_never_made_dense():
    A = scipy.sparse.eye(200, 50_000, format="csr")
    assert peak_bytes(lambda: solve(fs.Logistic(A, np.arange(200) % 2), maxit=5)) < 10e6


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on the heap")
def test_a_memmap_four_times_the_heap(tmp_path):
    script = """
import resource, numpy as np, finitesum as fs
cap = 256 << 20
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
A = np.memmap("A", np.int16, "w+", shape=(cap // 512, 1024))
rng = np.random.default_rng(0)
for start in range(0, len(A), 4096):
    A[start : start + 4096, :8] = rng.integers(-3, 4, (4096, 8))
b = A[:, 0] + A[:, 1] > 0
p = fs.Logistic(A, b, intercept=True)
x, out = fs.adadelta(p.x0, p.N, p.pgfun, p.fun, fs.Options(verbose=0, rng=0))
try:
    np.array(A)
except MemoryError:
    print(A.nbytes // cap, np.mean(p.predict(x, A) == b))
"""
    try:
        printed = output_of(
            "-c", script, cwd=tmp_path, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        )
    finally:
        (tmp_path / "A").unlink(missing_ok=True)
    assert printed.split() == ["4", "1.0"]
