"""A small network on scikit-learn's digits: `train` beside AdaDelta and Adam, all untuned."""

import numpy as np
from matplotlib.figure import Figure
from scipy.special import log_softmax, softmax
from sklearn.datasets import load_digits

import finitesum as fs

rng = np.random.default_rng(0)
pixels, digits = load_digits(return_X_y=True)
pixels /= 16
training, validating, testing = np.split(rng.permutation(len(digits)), [1200, 1500])


def forward(x, rows):
    hidden = np.maximum(pixels[rows] @ x["W1"] + x["b1"], 0)
    return hidden, hidden @ x["W2"] + x["b2"]


def loss(x, rows):
    """Return the mean cross-entropy."""
    return -log_softmax(forward(x, rows)[1], axis=1)[np.arange(len(rows)), digits[rows]].mean()


def pgfun(x, idx):
    rows = training[idx]
    hidden, scores = forward(x, rows)
    d_scores = (softmax(scores, axis=1) - np.eye(10)[digits[rows]]) / len(rows)
    d_hidden = (d_scores @ x["W2"].T) * (hidden > 0)
    first = {"W1": pixels[rows].T @ d_hidden, "b1": d_hidden.sum(axis=0)}
    return first | {"W2": hidden.T @ d_scores, "b2": d_scores.sum(axis=0)}


x0 = {"W1": rng.normal(0, np.sqrt(2 / 64), (64, 100)), "b1": np.zeros(100)}
x0 |= {"W2": rng.normal(0, np.sqrt(2 / 100), (100, 10)), "b2": np.zeros(10)}
p = fs.Problem(x0, len(training), pgfun, lambda x: (loss(x, training), None))

shared = {"epochs": 40, "batchsize": 32, "sampling": "shuffle", "rng": 0, "verbose": 0}
shared |= {"validation": lambda x: loss(x, validating), "patience": 5}
runs = {
    "AdaDelta": fs.minimize(p, fs.AdaDeltaOptions(), **shared),
    "Adam": fs.minimize(p, fs.AdamOptions(), **shared),
    "train": fs.train(p, **shared),
}
for name, out in runs.items():
    accuracy = np.mean(forward(out.x, testing)[1].argmax(axis=1) == digits[testing])
    print(
        f"{name:8}  least validation loss {out.validation.min():.3f} in epoch "
        f"{out.validation.argmin():2}, accuracy on the test set {accuracy:.1%}"
    )

figure = Figure(figsize=(9, 3.6), layout="constrained")
for ax, y in zip(figure.subplots(1, 2), ["fun", "validation"], strict=True):
    fs.plot(runs, y=y, ax=ax).set_yscale("log")
figure.savefig("network.png", dpi=110)
print("Saved network.png")
