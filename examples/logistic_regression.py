"""Fit L2-regularised logistic regression with each method, and draw how they converge."""

import argparse
import bz2
import gzip
import io
import lzma
import sys
import zlib
from pathlib import Path

import numpy as np
import scipy.optimize
import scipy.sparse
from matplotlib.figure import Figure
from sklearn.datasets import load_breast_cancer, load_svmlight_file
from sklearn.preprocessing import scale

import finitesum as fs

OPENERS = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# Sparse gradients pay once x is this many times longer than a batch has non-zeros.
WIDE = 25


def methods(**shared):
    """Return the runs to compare.

    AdaDelta has its defaults. Each other step size did best, of 1e-4, 3e-4, ..., 1, on average
    over a9a, w8a, mushrooms, heart_scale and the breast-cancer data.
    """
    return {
        "AdaDelta": fs.AdaDeltaOptions(**shared),
        "SGD": fs.SGDOptions(alpha=0.03, **shared),
        "AdaGrad": fs.AdaGradOptions(alpha=1.0, **shared),
        "RMSProp": fs.RMSPropOptions(alpha=0.01, **shared),
        "Adam": fs.AdamOptions(alpha=0.01, **shared),
        "AdaDelta + SVRG": fs.AdaDeltaOptions(variance_reduction=True, **shared),
    }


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


def minimum(p):
    tight = {"ftol": 0, "gtol": 1e-10, "maxiter": 10_000, "maxcor": 30}
    return scipy.optimize.minimize(p.fun, p.x0, jac=True, method="L-BFGS-B", options=tight).fun


def fit(p, A, runs):
    def gains_from_sparse(opts):
        wide = scipy.sparse.issparse(A) and A.shape[1] > WIDE * opts.batchsize * A.nnz / p.N
        return wide and opts.pays_for_nonzeros_only and not opts.variance_reduction

    results = {}
    for sparse, pgfun in (True, p.sparse_pgfun), (False, p.pgfun):
        chosen = {name: opts for name, opts in runs.items() if gains_from_sparse(opts) == sparse}
        if sparse and chosen:
            print("Sparse gradients for", ", ".join(chosen))
        results.update(zip(chosen, fs.sweep(p.x0, p.N, pgfun, p.fun, chosen.values()), strict=True))
    return {name: results[name] for name in runs}


def print_table(results, fstar, accuracy):
    print(f"{'method':16} {'alpha':>6} {'f':>11} {'f - f*':>9} gradient norm accuracy seconds")
    for name, out in results.items():
        print(
            f"{name:16} {out.options.alpha:6g} {out.fun:11.8f} {out.fun - fstar:9.1e} "
            f"{out.grad_norm:13.1e} {accuracy(out.x):8.2%} {out.time[-1]:7.2f}"
        )


def save_figure(results, fstar, title, path):
    figure = Figure(figsize=(10.5, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    fs.plot(results, fstar=fstar, ax=left).get_legend().remove()
    fs.plot(results, y="grad", ax=right)
    figure.suptitle(f"Logistic regression on {title}", parse_math=False)
    figure.savefig(path, dpi=110, format=path.suffix[1:] or "png")


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "file",
        metavar="FILE",
        nargs="?",
        type=Path,
        help="a two-class LIBSVM file: plain, .gz, .bz2 or .xz (default: breast-cancer data)",
    )
    parser.add_argument("--epochs", type=int, default=30, help="default: 30")
    parser.add_argument("--batch-size", type=int, default=10, help="default: 10")
    parser.add_argument("--seed", type=int, default=0, help="default: 0")
    parser.add_argument(
        "--figure", type=Path, default="convergence.png", help="default: %(default)s"
    )
    args = parser.parse_args()
    if min(args.epochs, args.batch_size) < 1 or args.seed < 0:
        parser.error("--epochs and --batch-size must be 1 or more, and --seed 0 or more")
    if not args.figure.parent.is_dir():
        parser.error(f"--figure: there is no folder {args.figure.parent}")
    return args


def main():
    args = parse_arguments()
    try:
        A, b = read_libsvm(args.file) if args.file else read_breast_cancer()
        p = fs.Logistic(A, b)
    except (OSError, ValueError, EOFError, lzma.LZMAError, zlib.error) as error:
        sys.exit(f"{args.file}: {getattr(error, 'strerror', None) or error}")

    title = args.file.name if args.file else "the breast-cancer data"
    print(f"Data: {title}, {p.N} samples, {A.shape[1]} features in use", flush=True)
    fstar = minimum(p)
    print(f"f* = {fstar:.10f} by L-BFGS; {args.epochs} epochs in batches of {args.batch_size}")
    runs = methods(epochs=args.epochs, batchsize=args.batch_size, rng=args.seed, verbose=0)
    results = fit(p, A, runs)
    print_table(results, fstar, accuracy=lambda x: np.mean(p.predict(x, A) == b))
    try:
        save_figure(results, fstar, title, args.figure)
    except (OSError, ValueError) as error:
        sys.exit(f"{args.figure}: {error}")
    print(f"Saved {args.figure}")


if __name__ == "__main__":
    main()
