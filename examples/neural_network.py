"""A small network on scikit-learn's digits, trained in a loop of our own with one Stepper."""

import numpy as np
from scipy.special import softmax
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from finitesum import AdaDelta, Stepper


def forward(x, images):
    hidden = np.maximum(images @ x["W1"] + x["b1"], 0)
    return hidden, hidden @ x["W2"] + x["b2"]


def gradient(x, images, labels):
    """Return the gradient of the mean cross-entropy."""
    hidden, scores = forward(x, images)
    d_scores = (softmax(scores, axis=1) - np.eye(10)[labels]) / len(labels)
    d_hidden = (d_scores @ x["W2"].T) * (hidden > 0)
    first = {"W1": images.T @ d_hidden, "b1": d_hidden.sum(axis=0)}
    return first | {"W2": hidden.T @ d_scores, "b2": d_scores.sum(axis=0)}


pixels, digits = load_digits(return_X_y=True)
train, test, train_labels, test_labels = train_test_split(pixels / 16, digits, random_state=0)

rng = np.random.default_rng(0)
x = {"W1": rng.normal(0, np.sqrt(2 / 64), (64, 100)), "b1": np.zeros(100)}
x |= {"W2": rng.normal(0, np.sqrt(2 / 100), (100, 10)), "b2": np.zeros(10)}
stepper = Stepper(x, AdaDelta(thres=1e-6))
for epoch in range(1, 31):
    for idx in np.array_split(rng.permutation(len(train)), len(train) // 32):
        stepper.step(gradient(x, train[idx], train_labels[idx]))
    if epoch % 5 == 0:
        accuracy = np.mean(forward(x, test)[1].argmax(axis=1) == test_labels)
        print(f"epoch {epoch:2}: held-out accuracy {accuracy:.1%}")
