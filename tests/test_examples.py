import bz2
import functools
import gzip
import importlib.util
import lzma
import os
import re
import sys

import numpy as np
import pytest

import finitesum as fs
from oracle import exact_logistic
from support import ROOT, data, minimum, output_of, python

EXAMPLES = ROOT / "examples"
MAIN = EXAMPLES / "logistic_regression.py"
WITHOUT_BACKEND = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"}


def libsvm(labels=("-1", "+1"), **shape):
    return "".join(
        " ".join([labels[int(label > 0)], *(f"{j + 1}:{row[j]:.3f}" for j in row.nonzero()[0])])
        + "\n"
        for row, label in zip(*data(**shape), strict=True)
    ).encode()


CLEAN = libsvm()


def table(printed):
    """Return f, f - f*, the gradient norm and the accuracy of each method."""
    rows = re.findall(r"^(\w.{15}) +\S+ +(\S+) +(\S+) +(\S+) +(\S+)%", printed, re.MULTILINE)
    return {name.strip(): tuple(map(float, numbers)) for name, *numbers in rows}


@pytest.fixture
def example(tmp_path, monkeypatch, capsys):
    """Run the example in this process, which spares each case the imports."""
    pytest.importorskip("sklearn")
    pytest.importorskip("matplotlib")
    spec = importlib.util.spec_from_file_location("example", MAIN)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    monkeypatch.chdir(tmp_path)

    def run(name, content, *more):
        if content is not None:
            (tmp_path / name).write_bytes(content)
        monkeypatch.setattr(sys, "argv", ["example", name, "--epochs", "2", *more])
        module.main()
        return capsys.readouterr().out

    return run


@pytest.mark.usefixtures("example")
def test_the_main_job_as_a_process(tmp_path):
    printed = output_of("-W", "error", MAIN, cwd=tmp_path)
    assert "f* = 0.0383361313" in printed
    assert list(table(printed)) == [
        "AdaDelta",
        "SGD",
        "AdaGrad",
        "RMSProp",
        "Adam",
        "AdaDelta + SVRG",
        "train",
        "Newton",
    ]
    assert all(0 <= gap < 0.05 and accuracy > 97 for _, gap, _, accuracy in table(printed).values())
    assert (tmp_path / "convergence.png").read_bytes().startswith(b"\x89PNG")

    failed = python(MAIN, "absent.txt", cwd=tmp_path)
    assert (failed.returncode, failed.stderr) == (1, "absent.txt: No such file or directory\n")
    assert "--batch-size" in output_of(MAIN, "--help")


def test_files_as_people_save_them(example):
    expected = table(example("clean", CLEAN))
    assert len(expected) == 8
    for name, content in {
        "a.gz": gzip.compress(CLEAN),
        "a.bz2": bz2.compress(CLEAN),
        "a.XZ": lzma.compress(b"\xef\xbb\xbf" + CLEAN),
        "windows": b"\xef\xbb\xbf" + CLEAN.replace(b"\n", b"\r\n"),
        "old mac": CLEAN.replace(b"\n", b"\r"),
        "blank lines": b"\n" + CLEAN.replace(b"\n", b"\n \n"),
        "tabs": CLEAN.replace(b" ", b"\t").replace(b"\n", b"  \n"),
        "comments": b"# caf\xe9\n" + CLEAN.replace(b"\n", b" # note\n"),
        "no last $\\newline$": CLEAN.rstrip(),
        "labels": libsvm(("2", "4")),
    }.items():
        assert table(example(name, content)) == expected, name


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (".", None, "directory"),
        ("empty", b"\n", "empty"),
        ("labels", b"1\n-1\n", "no features"),
        ("csv", b"label,a,b\n1,2,3\n", "LIBSVM format"),
        ("unsorted", b"1 2:1 1:1\n", "sorted"),
        ("huge", b"1 99999999999999999999:1\n", "above 2,147,483,647"),
        ("large", b"1 3000000000:1\n", "above 2,147,483,647"),
        ("utf16", CLEAN.decode().encode("utf-16"), "LIBSVM format"),
        ("one", b"1 1:1\n1 1:2\n", "two classes; found 1"),
        ("values", CLEAN + b"0.5 1:1\n", "whole numbers; found 3"),
        ("nan", CLEAN + b"1 1:nan\n", "NaN"),
        ("cut.gz", gzip.compress(CLEAN)[:-20], "ended"),
        ("plain.xz", CLEAN, "format"),
        ("plain.bz2", CLEAN, "Invalid"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_one_line(example, name, content, cause):
    with pytest.raises(SystemExit, match=rf"\A{name}: [^\n]*{cause}[^\n]*\Z"):
        example(name, content)


def test_the_sparse_path_is_taken_on_wide_files_only(example):
    wide = example("wide", libsvm(N=600, n=5000, density=0.001))
    assert "Sparse gradients for AdaDelta, AdaGrad, RMSProp\n" in wide
    assert "Sparse" not in example("narrow", CLEAN)


def raw_counts(largest=5):
    rng = np.random.default_rng(0)
    A = rng.poisson(np.logspace(0, largest, 55), (400, 55))
    b = (A[:, :5] - A[:, :5].mean(0)).sum(1) + 2 * rng.logistic(size=400) > 0
    rows = (" ".join(f"{j}:{count}" for j, count in enumerate(row, 1)) for row in A)
    return (
        A,
        b,
        "".join(f"{label:d} {row}\n" for label, row in zip(b.tolist(), rows, strict=True)).encode(),
    )


def test_fstar_is_right_on_raw_counts_and_a_diverged_run_is_a_row(example):
    A, b, content = raw_counts()
    printed, p = example("counts", content), fs.Logistic(A, b, 0.01 / len(b))
    fstar = exact_logistic(A, 2.0 * b - 1, np.full(55, p.mu))
    assert f"f* = {fstar:.10f}" in printed
    assert re.search(r"^SGD +0.03 +diverged$", printed, re.MULTILINE)


def test_no_gap_is_printed_without_a_minimum(example, monkeypatch):
    monkeypatch.setattr(fs, "NewtonOptions", functools.partial(fs.NewtonOptions, maxit=1))
    printed = example("clean", CLEAN)
    assert "f* is unknown. Ran out of iterations" in printed
    assert printed.count("  unknown") == 8


def test_more_classes_and_l1(example):
    assert len(table(printed := example("three", CLEAN + b"7 1:9\n"))) == 8
    assert "3 classes" in printed
    A, b = data()
    expected = minimum(fs.Logistic(A.round(3), b, 0.01 / 60), l1=0.05)
    printed = example("clean", CLEAN, "--l1", "0.05")
    assert f"f* = {expected.fun:.10f}" in printed
    assert re.search(rf"^Newton.*% +{np.count_nonzero(expected.x)} ", printed, re.MULTILINE)


def last_percentage(script, **how):
    printed = output_of("-W", "error", EXAMPLES / script, **how)
    return float(re.findall(r"([\d.]+)%", printed)[-1])


def test_own_problem():
    assert last_percentage("own_problem.py") > 90


@pytest.mark.usefixtures("example")
def test_neural_network(tmp_path):
    assert last_percentage("neural_network.py", cwd=tmp_path) >= 95
    assert (tmp_path / "network.png").exists()


@pytest.mark.usefixtures("example")
def test_a_whole_fit(tmp_path):
    printed = output_of("-W", "error", EXAMPLES / "whole_fit.py", cwd=tmp_path)
    assert re.search(r"^bmi +0.03\d+ +0.00\d+ .*which keeps .*bmi", printed, re.S | re.M)
    assert (tmp_path / "path.png").exists()


def test_the_tutorial_runs_on_a_real_kernel(tmp_path):
    for extra in "nbclient", "ipykernel", "ipywidgets", "sklearn", "matplotlib", "tqdm":
        if not importlib.util.find_spec(extra):
            pytest.skip(f"needs {extra}")
    script = """
import sys, nbclient, nbformat
notebook = nbclient.execute(nbformat.read(sys.argv[1], 4), kernel_name="python3")
for cell in notebook.cells:
    for output in cell.get("outputs", []):
        print(output.get("name"), *output.get("data", []))
"""
    child = python("-c", script, EXAMPLES / "tutorial.ipynb", cwd=tmp_path, env=WITHOUT_BACKEND)
    assert child.returncode == 0, child.stderr
    assert all(kind in child.stdout for kind in ("text/html", "image/png", "widget"))
    assert "stderr" not in child.stdout
