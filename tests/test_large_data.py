"""Dask arrays and files read by slices give the fit in memory, and are never loaded whole."""

import os
import sys

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import finitesum as fs
from support import assert_same_run, data, each_method, minimum, output_of, solve

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
h5py = pytest.importorskip("h5py")

A, SIGNS = data(N=3000, n=8)
A[:, 7] += 1.7e6
ORDER = np.argsort(SIGNS)  # so that most chunks have one class
A, SIGNS, COUNTS = A[ORDER], SIGNS[ORDER], np.arange(3000) // 1000
WEIGHTS = np.arange(3000) % 3
TARGETS = {
    fs.LeastSquares: SIGNS + A[:, 0],
    fs.Huber: SIGNS + A[:, 0],
    fs.Poisson: COUNTS,
    fs.Logistic: np.where(SIGNS > 0, "yes", "no"),
    fs.Softmax: COUNTS,
}
each_problem = pytest.mark.parametrize("problem", TARGETS)
UNEVEN = (0, 700, 1, 0, 1799, 500)


def unknown(array):
    """Return the array as a filter leaves it, with chunks of unknown length."""
    return array[da.ones(len(array), chunks=array.chunks[:1], dtype=bool)]


def compressed(array):
    return array.map_blocks(scipy.sparse.csr_array, meta=scipy.sparse.csr_array((0, 0)))


LAYOUTS = {
    "uneven, b in memory": lambda A, b: (da.from_array(A, (UNEVEN, -1)), b),
    "split by columns": lambda A, b: (da.from_array(A, (1000, 3)), da.from_array(b, 450)),
    "unknown": lambda A, b: (unknown(da.from_array(A, (800, -1))), unknown(da.from_array(b, 999))),
    "sparse": lambda A, b: (compressed(da.from_array(A, (1100, 5))), da.from_array(b, (UNEVEN,))),
    "many": lambda A, b: (da.from_array(A, (70, -1)), da.from_array(b[:, None], 70)),
}


def assert_fits_alike(p, expected, new, **fields):
    out, reference = minimum(p, **fields), minimum(expected, **fields)
    assert out.fun == pytest.approx(reference.fun, abs=1e-9)
    assert (p.N, p.mu) == (expected.N, expected.mu)
    for name in "predict", "predict_proba":
        if hasattr(p, name):
            found, wanted = (getattr(q, name)(out.x, rows) for q, rows in ((p, new), (expected, A)))
            assert np.mean(found == wanted) > 0.999 or np.allclose(found, wanted, atol=1e-6)
    return out


@each_problem
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_fit_in_memory(problem, layout):
    chunked, b = LAYOUTS[layout](A, TARGETS[problem])
    weights = LAYOUTS[layout](A, WEIGHTS)[1]
    with dask.config.set(scheduler="sync"):
        p = problem(chunked, b, intercept=True, sample_weight=weights)
        expected = problem(A, TARGETS[problem], intercept=True, sample_weight=WEIGHTS)
        assert_fits_alike(p, expected, chunked)


@pytest.mark.parametrize(("shape", "l1"), [((900, 2500), 0), ((900, 400), 2e-3)])
def test_wide_data_and_l1(shape, l1):
    S, b = data(*shape, density=0.02)
    p = fs.Logistic(compressed(da.from_array(S, (450, -1))), b, 1e-3, intercept=True)
    expected = fs.Logistic(S, b, 1e-3, intercept=True)
    assert minimum(p, l1=l1).fun == pytest.approx(minimum(expected, l1=l1).fun, abs=1e-9)


def test_a_dask_dataframe():
    frames, pd = pytest.importorskip("dask.dataframe"), pytest.importorskip("pandas")
    table = frames.from_pandas(
        pd.DataFrame({"u": A[:, 0], "v": A[:, 1], "b": A[:, :2] @ [1, 10]}), 3
    )
    for X, b in (
        (table[["u", "v"]], table.b),
        (table[["u", "v"]].to_dask_array(), table.b.to_dask_array()),
    ):
        assert_allclose(minimum(fs.LeastSquares(X, b)).x, [1, 10])
    p = fs.LeastSquares(table[["u", "v"]], table.b)
    assert_allclose(p.predict([1, 10], table[["v", "u"]]), table.b.compute())


def test_construction_makes_one_pass_and_the_count_of_passes_is_true():
    reads = []
    chunked = da.from_array(A, (1000, -1)).map_blocks(
        lambda block: reads.append(1) or block, meta=A
    )
    p = fs.Logistic(chunked, chunked[:, 0] + SIGNS > 0, intercept=True)
    assert len(reads) == 3
    out = minimum(p)
    assert len(reads) / 3 - 1 <= out.passes[-1] + 1 < 20


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"A": np.where(np.arange(3000)[:, None] == 2500, np.nan, A)}, "A must be finite"),
        ({"b": np.append(SIGNS[1:], np.nan)}, "b must be finite"),
        ({"b": SIGNS[1:]}, "each of A's 3000 rows"),
        ({"b": COUNTS}, "two classes; found 3"),
        ({"sample_weight": -WEIGHTS}, "negative"),
        ({"sample_weight": SIGNS > 0}, "no weight for the class -1"),
    ],
)
def test_bad_data_on_a_cluster_gets_the_usual_error(cluster, change, words):
    given = {k: da.from_array(v, 1000) for k, v in ({"A": A, "b": SIGNS} | change).items()}
    with dask.config.set(scheduler=cluster), pytest.raises(ValueError, match=words):
        fs.Logistic(**given)


def test_a_cluster_gives_the_same_bits_also_when_a_worker_is_killed(cluster):
    def kill(out):
        if out.nit == 2:
            victim = min(cluster.run(os.getpid).values())
            os.kill(victim, 9)

    lazy = da.from_array(A, (400, -1)).map_blocks(np.copy)
    with dask.config.set(scheduler="sync"):
        expected = minimum(fs.Logistic(lazy, SIGNS, intercept=True))
    assert expected.fun == pytest.approx(
        minimum(fs.Logistic(A, SIGNS, intercept=True)).fun, abs=1e-9
    )
    with dask.config.set(scheduler=cluster):
        p = fs.Logistic(lazy.persist(), SIGNS, intercept=True)
        assert_same_run(minimum(p), expected)
        assert_same_run(minimum(p, callback=kill), expected)


class OnlySlices:
    def __init__(self, array):
        self._array, self.shape, self.dtype = array, array.shape, array.dtype

    def __getitem__(self, rows):
        assert rows.stop - rows.start < 1000
        return self._array[rows]


@pytest.fixture(params=["plain", "compressed", "only slices"])
def stored(request, tmp_path, monkeypatch):
    monkeypatch.setattr("finitesum.data.matrix.CHUNK_BYTES", 20_000)
    with h5py.File(tmp_path / "data.h5", "w", userblock_size=512) as file:
        how = {"compression": "gzip", "chunks": (100, 4)} if request.param == "compressed" else {}
        yield (
            lambda array: (
                OnlySlices(array)
                if request.param == "only slices"
                else file.create_dataset(f"A{len(file)}", data=array, **how)
            )
        )


@each_problem
def test_a_file_gives_the_fit_in_memory(problem, stored):
    on_disk, b = stored(A), TARGETS[problem]
    assert_fits_alike(problem(on_disk, b, intercept=True), problem(A, b, intercept=True), on_disk)
    with pytest.raises(ValueError, match="A must be finite"):
        problem(stored(A * np.nan), b)


@each_method
def test_the_five_methods_take_the_same_steps(method, stored):
    rows, b = (3 * A[:, :7]).astype("i2"), COUNTS
    for table in stored(rows), compressed(da.from_array(rows, (UNEVEN, -1))):
        p, expected = (
            fs.Softmax(own, b, intercept=True, sample_weight=WEIGHTS) for own in (table, rows)
        )
        with dask.config.set(scheduler="sync"):
            fields = {"maxit": 4, "batchsize": 300, "variance_reduction": True}
            assert_same_run(solve(p, method, **fields), solve(expected, method, **fields), 1e-12)
            found, wanted = (q.sparse_pgfun(p.x0 + 1, [9, 2999, 9]) for q in (p, expected))
        assert_array_equal(found.indices, wanted.indices)
        assert_allclose(found.values, wanted.values)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on the heap")
@pytest.mark.parametrize("wrap", ["A", "da.from_array(A, (2**17, -1))"])
def test_a_file_four_times_the_heap(wrap, tmp_path):
    script = f"""
import resource, dask, dask.array as da, h5py, numpy as np, scipy.linalg, finitesum as fs
dask.config.set(scheduler="sync")
cap = 384 << 20
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
A = h5py.File("A.h5", "w").create_dataset("A", (cap // 64, 32), "f8", chunks=(4096, 32))
b, rows = np.empty(len(A), "f4"), np.random.default_rng(0).integers(-3, 4, (2**15, 32))
for start in range(0, len(A), len(rows)):
    A[start : start + len(rows)], b[start : start + len(rows)] = rows, rows[:, 0] + 5
A = {wrap}
out = fs.minimize(fs.LeastSquares(A, b, intercept=True), fs.Options(verbose=0))
print(A.nbytes // cap, out.success, *out.x[[0, 1, -1]].round(6) + 0)
"""
    try:
        printed = output_of(
            "-c", script, cwd=tmp_path, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        )
    finally:
        (tmp_path / "A.h5").unlink(missing_ok=True)
    assert printed.split() == ["4", "True", "1.0", "0.0", "5.0"]
