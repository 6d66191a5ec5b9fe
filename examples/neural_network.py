"""A small network on scikit-learn's digits, trained in a loop of our own with one Stepper."""

import math

import numpy as np
from scipy.special import softmax
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from finitesum import AdaDelta, Stepper

SHAPES = [(64, 100), (100,), (100, 10), (10,)]  # weights and biases of two layers
SIZES = [math.prod(shape) for shape in SHAPES]


def layers(flat):
    """Return views of one flat array, so that a step on it moves every layer."""
    parts = np.split(flat, np.cumsum(SIZES)[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, SHAPES, strict=True)]


rng = np.random.default_rng(0)
x, g = np.zeros(sum(SIZES)), np.zeros(sum(SIZES))
W1, b1, W2, b2 = layers(x)
dW1, db1, dW2, db2 = layers(g)
for W in W1, W2:
    W[:] = rng.standard_normal(W.shape) * np.sqrt(2 / len(W))


def forward(images):
    hidden = np.maximum(images @ W1 + b1, 0)
    return hidden, hidden @ W2 + b2


def backward(images, labels):
    """Write the gradient of the mean cross-entropy into g."""
    hidden, scores = forward(images)
    d_scores = (softmax(scores, axis=1) - np.eye(10)[labels]) / len(labels)
    d_hidden = (d_scores @ W2.T) * (hidden > 0)
    dW2[:], db2[:] = hidden.T @ d_scores, d_scores.sum(axis=0)
    dW1[:], db1[:] = images.T @ d_hidden, d_hidden.sum(axis=0)


pixels, digits = load_digits(return_X_y=True)
train, test, train_labels, test_labels = train_test_split(pixels / 16, digits, random_state=0)

stepper = Stepper(x, AdaDelta(thres=1e-6))
for epoch in range(1, 31):
    for idx in np.array_split(rng.permutation(len(train)), len(train) // 32):
        backward(train[idx], train_labels[idx])
        stepper.step(g)
    if epoch % 5 == 0:
        accuracy = np.mean(forward(test)[1].argmax(axis=1) == test_labels)
        print(f"epoch {epoch:2}: held-out accuracy {accuracy:.1%}")
