"""Fit logistic regression with each method, and draw how they converge."""

import argparse
import bz2
import gzip
import io
import lzma
import sys
import warnings
import zlib
from pathlib import Path

import numpy as np
import scipy.sparse
from matplotlib.figure import Figure
from sklearn.datasets import load_breast_cancer, load_svmlight_file
from sklearn.preprocessing import scale

import finitesum as fs

OPENERS = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# Sparse gradients pay once x is this many times longer than a batch has non-zeros.
WIDE = 25
MOST_CLASSES = 1000


def methods(**shared):
    """Return the runs to compare.

    AdaDelta and train have their defaults. Each other step size did best, of 1e-4, 3e-4, ..., 1,
    on average over a9a, w8a, mushrooms, heart_scale and the breast-cancer data.
    """
    runs = {
        "AdaDelta": fs.AdaDeltaOptions(**shared),
        "SGD": fs.SGDOptions(alpha=0.03, **shared),
        "AdaGrad": fs.AdaGradOptions(alpha=1.0, **shared),
        "RMSProp": fs.RMSPropOptions(alpha=0.01, **shared),
        "Adam": fs.AdamOptions(alpha=0.01, **shared),
        "AdaDelta + SVRG": fs.AdaDeltaOptions(variance_reduction=True, **shared),
    }
    return (
        runs if shared["l1"] else runs | {"train": fs.TuningFreeOptions(**shared)}
    )  # it has no l1


def read_libsvm(path):
    opener = OPENERS.get(path.suffix.lower(), open)
    # Only a comment can hold anything but ASCII, so an odd byte there does no harm.
    with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
        text = file.read()
    try:
        A, b = load_svmlight_file(io.BytesIO(text.encode()))
    except OverflowError:
        raise ValueError(f"a feature's index is above {2**31 - 1:,}, the reader's limit") from None
    except ValueError as error:
        raise ValueError(
            f"not in LIBSVM format, 'label index:value ...' ({error!s:.150})"
        ) from None
    if A.nnz == 0:
        raise ValueError("it is empty" if len(b) == 0 else "it has labels but no features")
    # x stays zero on a column that no sample has, so leaving those out changes nothing.
    used, columns = np.unique(A.indices, return_inverse=True)
    return scipy.sparse.csr_array((A.data, columns, A.indptr), (len(b), used.size)), b


def read_breast_cancer():
    A, b = load_breast_cancer(return_X_y=True)
    return scale(A), b


def problem(A, b):
    classes = np.unique(b)
    if len(classes) > 2 and (np.any(classes % 1) or len(classes) > MOST_CLASSES):
        raise ValueError(
            f"the labels must be up to {MOST_CLASSES} whole numbers; found {len(classes)} values "
            f"from {classes[0]:g} to {classes[-1]:g}"
        )
    return (fs.Softmax if len(classes) > 2 else fs.Logistic)(A, b, mu=0.01 / len(b))  # the book's


def minimum(p, l1):
    with warnings.catch_warnings(action="ignore", category=fs.ConvergenceWarning):  # main tells
        return fs.minimize(p, fs.NewtonOptions(l1=l1), verbose=0)


def fit(p, A, runs):
    def gains_from_sparse(opts):
        wide = scipy.sparse.issparse(A) and A.shape[1] > WIDE * opts.batchsize * A.nnz / p.N
        is_lazy = getattr(opts, "pays_for_nonzeros_only", False)
        return wide and is_lazy and not (opts.variance_reduction or opts.l1)

    results = {}
    for sparse, pgfun in (True, p.sparse_pgfun), (False, p.pgfun):
        chosen = {name: opts for name, opts in runs.items() if gains_from_sparse(opts) == sparse}
        if sparse and chosen:
            print("Sparse gradients for", ", ".join(chosen))
        results.update(zip(chosen, fs.sweep(p.x0, p.N, pgfun, p.fun, chosen.values()), strict=True))
    return {name: results[name] for name in runs}


def print_table(results, fstar, accuracy):
    print(
        f"{'method':16} {'alpha':>6} {'f':>11} {'f - f*':>9} gradient norm accuracy "
        "non-zeros passes seconds"
    )
    for name, out in results.items():
        alpha = f"{out.options.alpha:g}" if hasattr(out.options, "alpha") else "-"
        if out.status is fs.Status.DIVERGED:
            print(f"{name:16} {alpha:>6} {'diverged':>11}")
            continue
        gap = "unknown" if fstar is None else f"{out.fun - fstar:.1e}"
        print(
            f"{name:16} {alpha:>6} {out.fun:11.8f} {gap:>9} {out.grad_norm:13.1e} "
            f"{accuracy(out.x):8.2%} {np.count_nonzero(out.x):9} {out.passes[-1]:6.0f} "
            f"{out.time[-1]:7.2f}"
        )


def save_figure(results, fstar, title, path):
    figure = Figure(figsize=(10.5, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    fs.plot(results, x="passes", fstar=fstar, ax=left).get_legend().remove()
    fs.plot(results, x="passes", y="grad", ax=right)
    figure.suptitle(f"Logistic regression on {title}", parse_math=False)
    figure.savefig(path, dpi=110, format=path.suffix[1:] or "png")


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "file",
        metavar="FILE",
        nargs="?",
        type=Path,
        help="a LIBSVM file of classes: plain, .gz, .bz2 or .xz; default: breast-cancer data",
    )
    parser.add_argument("--epochs", type=int, default=30, help="default: 30")
    parser.add_argument("--batch-size", type=int, default=10, help="default: 10")
    parser.add_argument(
        "--l1", type=float, default=0.0, help="the weight of an L1 penalty; default: 0"
    )
    parser.add_argument("--seed", type=int, default=0, help="default: 0")
    parser.add_argument(
        "--figure", type=Path, default="convergence.png", help="default: %(default)s"
    )
    args = parser.parse_args()
    if min(args.epochs, args.batch_size) < 1 or args.seed < 0:
        parser.error("--epochs and --batch-size must be 1 or more, and --seed 0 or more")
    if not 0 <= args.l1 < np.inf:
        parser.error("--l1 must be a finite number, 0 or more")
    if not args.figure.parent.is_dir():
        parser.error(f"--figure: there is no folder {args.figure.parent}")
    return args


def main():
    args = parse_arguments()
    try:
        A, b = read_libsvm(args.file) if args.file else read_breast_cancer()
        p = problem(A, b)
    except (OSError, ValueError, EOFError, lzma.LZMAError, zlib.error) as error:
        sys.exit(f"{args.file}: {getattr(error, 'strerror', None) or error}")

    title = args.file.name if args.file else "the breast-cancer data"
    print(
        f"Data: {title}, {p.N} samples, {A.shape[1]} features in use, {len(p.classes)} classes",
        flush=True,
    )
    newton = minimum(p, args.l1)
    fstar = newton.fun if newton.success else None
    print(f"f* = {fstar:.10f}" if newton.success else f"f* is unknown. {newton.message}")
    print(
        f"The batch methods take {args.epochs} epochs in batches of {args.batch_size}", flush=True
    )
    shared = {"epochs": args.epochs, "batchsize": args.batch_size, "rng": args.seed, "l1": args.l1}
    results = fit(p, A, methods(verbose=0, **shared)) | {"Newton": newton}
    print_table(results, fstar, accuracy=lambda x: np.mean(p.predict(x, A) == b))
    try:
        save_figure(results, fstar, title, args.figure)
    except (OSError, ValueError) as error:
        sys.exit(f"{args.figure}: {error}")
    print(f"Saved {args.figure}")


if __name__ == "__main__":
    main()
