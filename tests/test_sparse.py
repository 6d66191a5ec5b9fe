import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import finitesum as fs
from support import METHODS, bowl, each_dtype, each_method, peak_bytes, rule_fields, solve, state_of

SHAPE = (6, 3)
FORMS = ["flat", "rows", "scipy", "dense", "gap"]


def gradients(form, rng, dtype):
    """Yield pairs of a gradient in the given form and the same gradient as an array."""
    dense, count = np.zeros(SHAPE, dtype), rng.integers(8)
    if form == "gap":
        yield from [(fs.SparseGradient([], []), dense)] * 70
    elif form == "rows":
        rows, values = rng.integers(6, size=count), rng.integers(-9, 9, (count, 3)) / 8
        np.add.at(dense, rows, values)
        yield fs.SparseGradient(rows, values), dense
    else:
        indices, values = rng.integers(18, size=count), rng.integers(-9, 9, count) / 8
        np.add.at(dense.ravel(), indices, values)
        coo = scipy.sparse.coo_array((values, np.unravel_index(indices, SHAPE)), SHAPE)
        yield (
            {"flat": fs.SparseGradient(indices, values), "scipy": coo, "dense": dense}[form],
            dense,
        )


@each_method
@each_dtype
@given(
    st.data(),
    st.lists(st.sampled_from(FORMS), min_size=1, max_size=12),
    st.sampled_from("CF"),
    st.booleans(),
)
def test_sparse_steps_equal_dense_ones(method, dtype, data, forms, order, bounded):
    rule = METHODS[method].rule(**data.draw(rule_fields(method)))
    rng = np.random.default_rng(data.draw(st.integers(0, 99)))
    bounds = (-rng.random(SHAPE), 0.01) if bounded else None
    sparse, dense = (
        fs.Stepper(np.zeros(SHAPE, dtype, order), rule, bounds=bounds) for _ in range(2)
    )
    for form in forms:
        for g, same in gradients(form, rng, dtype):
            sparse.step(g)
            dense.step(same)
    tolerance = 1e-12 if dtype is np.float64 else 2e-5
    assert_allclose(sparse.x, dense.x, rtol=tolerance, atol=tolerance)


def test_the_reference_catch_up():
    stepper = fs.Stepper(np.zeros(2), fs.AdaDelta(thres=1e-6))
    for index, value in [(0, 10), *[(1, 1)] * 99, (0, 0.1)]:
        stepper.step(fs.SparseGradient([index], [value]))
    assert stepper.x[0] == pytest.approx(-0.005050284191853, abs=1e-15)


@each_method
@pytest.mark.parametrize(
    ("g", "error", "words"),
    [
        (fs.SparseGradient([0, -1], [1, 1]), ValueError, "index -1"),
        (fs.SparseGradient([0, 18], [1, 1]), ValueError, "index 18"),
        (fs.SparseGradient([6], [[1, 1, 1]]), ValueError, "index 6"),
        (fs.SparseGradient([1.0], [1]), TypeError, "integer"),
        (fs.SparseGradient([True], [1]), TypeError, "integer"),
        (fs.SparseGradient([[1]], [1]), ValueError, "1-D"),
        (fs.SparseGradient([1, 2], [1]), ValueError, "shape"),
        (fs.SparseGradient([1], [[1, 1]]), ValueError, "shape"),
        (fs.SparseGradient([1], [1j]), TypeError, "real"),
        (scipy.sparse.csr_array(np.ones((3, 6))), ValueError, r"\(3, 6\).*\(6, 3\)"),
    ],
)
def test_a_bad_gradient_changes_nothing(method, g, error, words):
    stepper = fs.Stepper(np.ones(SHAPE), METHODS[method].rule())
    stepper.step(fs.SparseGradient([0], [1.0]))
    before = state_of(stepper), stepper.x.copy()
    with pytest.raises(error, match=words):
        stepper.step(g)
    np.testing.assert_equal((state_of(stepper), stepper.x), before)


@pytest.mark.parametrize("kind", [scipy.sparse.csr_matrix, scipy.sparse.coo_array])
@pytest.mark.parametrize("shape", [(1, 3), (3, 1)])
def test_a_scipy_row_or_column_stands_for_a_vector(kind, shape):
    x = np.zeros(3)
    fs.Stepper(x, fs.SGD(alpha=1, momentum=False)).step(kind(np.reshape([0, 2.0, 3], shape)))
    assert_array_equal(x, [0, -2, -3])


@pytest.mark.parametrize(
    "rule", [fs.AdaDelta(), fs.AdaGrad(), fs.RMSProp(), fs.SGD(momentum=False)]
)
def test_resting_coordinates_are_not_visited(rule):
    stepper = fs.Stepper(np.zeros(10**6), rule)
    stepper.step(fs.SparseGradient([0], [1.0]))
    before = [array[0] for array in state_of(stepper)[1].values()]
    assert peak_bytes(lambda: stepper.step(fs.SparseGradient([5], [1.0]))) < 10_000
    assert [array[0] for array in state_of(stepper)[1].values()] == before


def test_a_sparse_pgfun_is_lent_the_live_x_read_only():
    seen = []
    out = solve(
        bowl(pgfun=lambda x, idx: seen.append(x) or fs.SparseGradient([1, 0], x[::-1])), maxit=4
    )
    assert [x.flags.writeable for x in seen] == [True, False, False, False]
    assert np.shares_memory(seen[1], seen[3])
    assert_allclose(out.x, solve(bowl(), maxit=4).x, rtol=1e-14)


def test_a_sparse_nan_is_found():
    with pytest.raises(fs.DivergenceError):
        solve(bowl(N=10**6, pgfun=lambda x, idx: fs.SparseGradient([0], [np.nan])), maxit=5)
