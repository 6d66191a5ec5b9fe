import re
import time
import xml.etree.ElementTree as ET

import numpy as np
import pytest

import finitesum as fs
from support import bowl, data, logistic, options, python, solve


def printed_steps(capsys):
    return [int(step) for step in re.findall(r"^ +(\d+) ", capsys.readouterr().out, re.MULTILINE)]


@pytest.mark.parametrize(("verbose", "steps"), [(0, []), (1, [0, 6]), (2, [0, 2, 4, 6])])
def test_the_rows_of_the_table(capsys, verbose, steps):
    solve(bowl(), maxit=7, verbose=verbose)
    assert printed_steps(capsys) == steps


def test_a_row_appears_once_a_second_has_passed(capsys):
    solve(bowl(), maxit=8, verbose=1, callback=lambda out: time.sleep(1.01 * (out.nit == 2)))
    assert printed_steps(capsys) == [0, 4, 8]


def test_the_bar_replaces_the_table_and_moves_within_an_epoch(capsys):
    pytest.importorskip("tqdm")
    p = bowl(N=10**6, pgfun=lambda x, idx: time.sleep(0.11) or x)
    out = solve(p, maxit=3, progress=True, verbose=1)
    table, bar = capsys.readouterr()
    assert table == ""
    assert all(text in bar for text in ("1/3", "2/3", "3/3", "f=2.5", f"f={out.fun:.6g}"))


@pytest.mark.parametrize(
    ("call", "extra"),
    [("fs.plot(solve(bowl(), maxit=1))", "plot"), ("solve(bowl(), progress=True)", "progress")],
)
def test_a_missing_extra_is_named(call, extra):
    hide = "import sys; sys.modules.update(tqdm=None, matplotlib=None)"
    last_line = python("-c", f"{hide}\nfrom support import *\n{call}").stderr.splitlines()[-1]
    assert last_line.startswith("ImportError")
    assert f"finitesum[{extra}]" in last_line


def test_users_text_stays_text_in_html():
    def callback(out):
        pass

    callback.__name__ = "<script>&'\""
    table = ET.fromstring(solve(bowl(), maxit=3, callback=callback)._repr_html_())
    assert {element.tag for element in table.iter()} == {"table", "tr", "th", "td"}
    assert f"callback={callback.__name__}" in "".join(table.itertext())


@pytest.fixture
def plot():
    pyplot = pytest.importorskip("matplotlib.pyplot")

    def drawn(*arguments, **how):
        ax = fs.plot(*arguments, **how)
        ax.figure.canvas.draw()
        return ax

    yield drawn
    pyplot.close("all")


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_what_is_drawn(plot):
    out = solve(logistic(), maxit=30)
    for how, xy, labels in (
        ({}, (out.epoch, out.fvec), ("epoch", "f", "linear")),
        ({"fstar": 0.25}, (out.epoch, out.fvec - 0.25), ("epoch", "f - f*", "log")),
        (
            {"y": "grad", "x": "time", "fstar": 1},
            (out.time, out.nrmG),
            ("seconds", "gradient norm", "log"),
        ),
    ):
        ax = plot(out, **how)
        np.testing.assert_array_equal(ax.lines[0].get_data(), xy)
        assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_yscale()) == labels
    assert plot({"mine": out}, ax=ax) is ax
    assert legend(ax) == ["AdaDelta", "mine"]
    assert ax.lines[0].get_color() != ax.lines[1].get_color()


def test_a_list_is_labelled_by_what_differs(plot):
    runs = [
        ("adadelta", {"rho": 0.5}),
        ("adadelta", {"variance_reduction": True}),
        ("sgd", {}),
        ("sgd", {}),
        ("adam", {"alpha": 0.1, "variance_reduction": "plain"}),
    ]
    assert legend(plot([solve(bowl(), method, maxit=4, **fields) for method, fields in runs])) == [
        "AdaDelta rho=0.5",
        "AdaDelta + SVRG rho=0.95",
        "SGD",
        "SGD #2",
        "Adam + plain SVRG alpha=0.1",
    ]


def test_twelve_runs_can_be_told_apart(plot):
    ax = plot([solve(bowl(), rho=rho, maxit=9) for rho in np.linspace(0.1, 0.9, 12)])
    assert len({(line.get_color(), line.get_linestyle()) for line in ax.lines}) == 12
    box = ax.get_legend().get_window_extent()
    assert not box.overlaps(ax.bbox)
    assert all(ax.figure.bbox.contains(*corner) for corner in box.corners())


@pytest.mark.parametrize("how", [{}, {"fstar": 0}, {"y": "grad"}])
def test_a_diverged_run_is_marked_and_does_not_flatten_the_rest(plot, how):
    p = fs.LeastSquares(*data())
    results = fs.sweep(
        p.x0, p.N, p.pgfun, p.fun, [options("sgd", alpha=a, maxit=900) for a in (0.01, 30)]
    )
    ax = plot(results, **how)
    assert legend(ax)[1].endswith("(diverged)")
    assert ax.lines[1].get_marker() == "X"
    assert ax.get_ylim()[1] < 1e3
    assert legend(plot(results[1], **how)) == ["SGD alpha=30 (diverged)"]


def test_reaching_fstar_is_drawn_on_a_floor(plot):
    out = solve(logistic(), variance_reduction=True)
    ax = plot(out, fstar=out.fun)
    heights = ax.lines[0].get_ydata()
    assert len(heights) == len(out.fvec)
    assert 1e-19 < ax.get_ylim()[0] < heights[-1] == heights.min()


def test_bad_arguments(plot):
    out = solve(bowl(fun=lambda x: (1, None)), maxit=1)
    for arguments, words in (
        ([(out.x, out)], "pass out"),
        ([[]], "at least one"),
        ([out, "loss"], "y must"),
        ([out, "grad"], "no gradient"),
    ):
        with pytest.raises((TypeError, ValueError), match=words):
            plot(*arguments)


def test_the_end_point_is_drawn_between_logged_points(plot):
    out = solve(bowl(N=100_000))
    np.testing.assert_array_equal(plot(out).lines[0].get_data(), [[0, 0.5], [2.5, out.fun]])


def test_labels_are_shown_as_written(plot):
    out, names = solve(bowl(), maxit=2), ["_base", "run_$a_$b"]
    assert legend(plot(dict.fromkeys(names, out))) == names


def test_the_html_lists_only_changed_options():
    row = ET.fromstring(solve(bowl(), maxit=3, rho=0.5)._repr_html_())[-1]
    assert row[1].text == "maxit=3, verbose=0, rng=0, rho=0.5"
