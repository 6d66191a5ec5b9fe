"""A dict of arrays behaves as the same numbers in one vector."""

import copy
import pickle
import re

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import finitesum as fs
from support import METHODS, each_method, logistic, minimum, options, peak_bytes, solve, variant

FLAT = logistic()


def named(v):
    """Name the last axis of seven numbers, with a key of each kind."""
    W = v[..., :4].reshape(*v.shape[:-1], 2, 2)
    return {"$W/0": W, "layers": [{7: v[..., 4]}, (v[..., 5:6], v[..., 6:])]}


def flat(x):
    W, (one, (two, three)) = x["$W/0"], x["layers"]
    return np.concatenate([W.reshape(*W.shape[:-2], 4), one[7][..., None], two, three], -1)


def reordered(x):
    return dict(reversed(x.items()))


def pgfun(x, idx):
    return reordered(named(FLAT.pgfun(flat(x), idx)))


def fun(x):
    f, g = FLAT.fun(flat(x))
    return f, named(g)


P = fs.Problem(named(FLAT.x0), FLAT.N, pgfun, fun)
LOW, WEIGHTS = np.array([-0.1] * 4 + [-np.inf, 0, 0]), np.array([0, 0.1, 0.2, 0, 0.01, 0.01, 0.01])
BY_NAME = {
    "bounds": ({"$W/0": -0.1, "layers": [None, 0]}, 0.3),
    "l1": {"layers": 0.01, "$W/0": [[0, 0.1], [0.2, 0]]},
}
PAIRS = {"$W/0": (-0.1, 0.3), "layers": [(None, 0.3), [(0, 0.3), (0, 0.3)]]}


@each_method
@pytest.mark.parametrize("bounds", [BY_NAME["bounds"], PAIRS])
def test_a_run_is_the_flat_run_also_through_a_file(method, bounds, tmp_path):
    shared = {"clip_norm": 0.1, "alpha": 0.05}
    fields = BY_NAME | {"bounds": bounds, "weight_decay": named(WEIGHTS)} | shared
    fs.minimize(P, options(method, maxit=9, **fields)).save(tmp_path / "run")
    half = fs.Result.load(tmp_path / "run")
    x, out = METHODS[method].function(half, P.N, pgfun, fun, options(method, maxit=30, **fields))
    expected = solve(
        FLAT, method, maxit=30, bounds=(LOW, 0.3), l1=WEIGHTS, weight_decay=WEIGHTS, **shared
    )
    for found in x, out.x, pickle.loads(pickle.dumps(out)).x:
        assert_array_equal(flat(found), expected.x)
        assert (list(found), type(found["layers"][1])) == (["$W/0", "layers"], tuple)
    assert_array_equal(out.fvec, expected.fvec)
    assert "4 named arrays" in out._repr_html_()


def test_minimize_check_gradient_and_sweeps():
    expected = minimum(FLAT, bounds=(LOW, 0.3), l1=WEIGHTS)
    assert_allclose(flat(minimum(P, **BY_NAME).x), expected.x, atol=1e-7)
    assert max(fs.check_gradient(named(np.ones(7, "f4")), P.N, pgfun, fun)) < 1e-6
    with pytest.raises(ValueError, match="sign"):
        fs.check_gradient(P.x0, P.N, lambda x, idx: named(-flat(pgfun(x, idx))), fun)
    grid = [options(rho=rho, maxit=20) for rho in (0.5, 0.9)]
    for vectorized in False, True:
        out = fs.sweep(P.x0, P.N, pgfun, fun, grid, vectorized)[1]
        assert_allclose(flat(out.x), solve(FLAT, rho=0.9, maxit=20).x, rtol=1e-12)


def test_each_leaf_keeps_its_dtype_and_a_list_of_numbers_is_an_array():
    def squares(x):
        assert (x["a"].dtype, x["b"].shape, x["c"].shape) == ("f4", (2,), ())
        return sum(np.sum((v - 3) ** 2) for v in x.values()), {k: 2 * (v - 3) for k, v in x.items()}

    x0 = {"a": np.ones(3, "f4"), "b": [1, 2], "c": 1}
    out = minimum(fs.Problem(x0, 1, lambda x, idx: squares(x)[1], squares))
    assert_allclose(np.hstack(list(out.x.values())), 3, rtol=1e-6)


@each_method
@pytest.mark.parametrize("controls", [False, True])
def test_a_stepper_updates_the_users_own_arrays(method, controls):
    rng, shapes = np.random.default_rng(0), [(3, 4), (), (100, 90), (5000,), (7,)]

    def drawn():
        arrays = [np.array(rng.standard_normal(shape), order="F") for shape in shapes]
        return arrays, np.concatenate([array.ravel() for array in arrays])

    def tree(parts):
        return {"a": parts[0], "b": parts[1], "rest": list(parts[2:])}

    (arrays, x), decay = drawn(), [0.1, 0, 0.2, 0, 0.3]
    each = np.repeat(decay, [array.size for array in arrays])
    asked, how = [], {"bounds": (-1, 2), "l1": 0.1} if controls else {}
    rules = [
        METHODS[method].rule(
            alpha=alpha, **({"clip_norm": 9, "weight_decay": own} if controls else {})
        )
        for alpha, own in ((lambda k: asked.append(k) or 0.1, tree(decay)), (0.1, each))
    ]
    stepper, twin = fs.Stepper(tree(arrays), rules[0], **how), fs.Stepper(x, rules[1], **how)
    for _ in range(4):
        parts, g = drawn()
        parts[3], parts[4] = (fs.SparseGradient(np.arange(p.size), p) for p in parts[3:])
        arrays[0][0, 0] = x[0] = 0.5  # the user may change x between steps
        stepper.step(reordered(tree(parts))), twin.step(g)
    assert_allclose(np.concatenate([array.ravel() for array in arrays]), x, atol=1e-14)
    assert (asked, stepper.k) == ([1, 2, 3, 4], 4)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda pair: pickle.loads(pickle.dumps(pair))])
def test_a_pickled_stepper_goes_on_alike(clone):
    x = {"small": np.ones(3, "f4"), "other": np.ones(2), "large": np.ones(9000)}
    stepper = fs.Stepper(x, fs.Adam())
    stepper.step(x)
    twin_x, twin = clone((x, stepper))
    stepper.step(x), twin.step(twin_x)
    np.testing.assert_equal(twin_x, x)


def test_an_array_that_was_swapped_out_is_not_stepped_in_silence():
    stepper = fs.Stepper(x := {"w": np.ones(2)}, fs.SGD())
    x["w"] = x["w"] * 2
    with pytest.raises(ValueError, match="no longer the array"):
        stepper.step(x)


def test_one_arrays_gradient_may_be_another_array():
    x = {"u": np.full(9000, 2.0), "v": np.full(9000, 3.0)}
    fs.Stepper(x, fs.SGD(alpha=1)).step({"u": x["v"], "v": x["u"]})
    assert (x["u"][0], x["v"][0]) == (-1, 1)


def test_an_embedding_table_pays_only_for_its_non_zeros():
    x = {"table": np.zeros((100_000, 8)), "bias": np.zeros(8)}
    rows = fs.SparseGradient([7, 9, 7], np.ones((3, 8)))
    g, rule = {"table": rows, "bias": np.ones(8)}, fs.AdaGrad(clip_norm=1)
    stepper, seen = fs.Stepper(x, rule), []
    stepper.step(g)
    assert peak_bytes(lambda: stepper.step(g)) < 50_000

    def sparse(x, idx):
        seen.append(x["table"].flags.writeable)
        return g

    x0 = {name: 0 * array for name, array in x.items()}
    found, _ = fs.adagrad(
        x0, 999, sparse, lambda x: (0, None), options("adagrad", maxit=2, clip_norm=1)
    )
    assert seen == [True, False]  # x is no longer copied
    for name in x:
        assert_allclose(found[name], x[name], rtol=1e-14)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda g: g.pop("W"), "['W'] is missing"),
        (lambda g: g["rest"][0].update(c=1), "['rest'][0]['c'] is extra"),
        (lambda g: g["rest"].pop(), "['rest'] must be a list or tuple of 2"),
        (
            lambda g: g.update(rest=[{"b": np.ones(3)}, np.ones(5000)]),
            "['rest'][0]['b'] has shape (3,)",
        ),
        (lambda g: g.update(rest=[{"b": np.ones(2)}, np.ones(7)]), "['rest'][1] has shape (7,)"),
        (lambda g: g.update(W=None), "['W'] must be one real array"),
        (lambda g: g.update(W=scipy.sparse.eye(3)), "['W'] has shape (3, 3)"),
    ],
)
def test_a_bad_gradient_is_named_by_its_path_and_changes_nothing(change, words):
    x = {"W": np.ones((80, 80)), "rest": [{"b": np.ones(2)}, np.ones(5000)]}
    before, g, stepper = copy.deepcopy(x), copy.deepcopy(x), fs.Stepper(x, fs.SGD())
    change(g)
    with pytest.raises((TypeError, ValueError), match=re.escape(words)):
        stepper.step(g)
    np.testing.assert_equal((x, stepper.k), (before, 0))
    with pytest.raises((TypeError, ValueError), match=f"pgfun.*{re.escape(words)}"):
        fs.sgd(x, 9, lambda x, idx: g, lambda x: (0, x), options("sgd"))


def test_bad_parameters_and_options():
    shared = np.ones(4)
    for x, words in (
        ({"a": shared, "b": [shared]}, r"\['a'\] and x0?\['b'\]\[0\] are the same array"),
        ({"a": shared[:3], "b": shared[2:]}, "overlap"),
        ({"a": shared, "name": "net"}, r"\['name'\] must be"),
        ({"a": None, "b": np.ones(0)}, "at least one"),
        ({}, "at least one"),
    ):
        for call in lambda x: fs.Stepper(x, fs.SGD()), lambda x: solve(variant(P, x0=x)):
            with pytest.raises((TypeError, ValueError), match=words):
                call(x)
    fs.Stepper({"even": shared[::2], "odd": shared[1::2]}, fs.SGD())
    for fields, words in (
        ({"l1": {"$W/0": 1}}, r"l1\['layers'\] is missing"),
        ({"l1": {"$W/0": -1, "layers": 0}}, "l1 must be"),
        ({"weight_decay": {"$W/0": [1, 2, 3], "layers": 0}}, r"decay\['\$W/0'\] has shape"),
        ({"bounds": {"$W/0": 1, "layers": None}}, "must be a tuple"),
        ({"l1": np.ones(7)}, "l1 must be a dict"),
    ):
        with pytest.raises(ValueError, match=words):
            fs.minimize(P, options(**fields))
    for name, value in (*BY_NAME.items(), ("bounds", PAIRS), ("weight_decay", {"a": 1})):
        with pytest.raises(TypeError, match=f"{name} must hold numbers, since x is an array"):
            solve(FLAT, **{name: value})


@pytest.mark.parametrize("in_fun", [False, True])
def test_check_gradient_names_the_array(in_fun):
    def wrong(g):
        return g | {"$W/0": 2 * g["$W/0"]}

    full = (lambda x: (fun(x)[0], wrong(fun(x)[1]))) if in_fun else fun
    with pytest.raises(ValueError, match=r"by \S+, in x\['\$W/0'\]: "):
        fs.check_gradient(P.x0, P.N, lambda x, idx: wrong(pgfun(x, idx)), full)
