"""A whole job on scikit-learn's diabetes data: a fit, its errors, a path and cross-validation."""

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_diabetes

import finitesum as fs

A, b = load_diabetes(return_X_y=True, as_frame=True, scaled=False)

# The progress of the disease is positive, and its spread grows with its mean.
p = fs.Tweedie(A, b, power=1.5, intercept=True)
print(fs.summary(p, fs.minimize(p, verbose=0)))

# The L1 penalty treats all columns alike, so they need one scale.
scaled = fs.Tweedie((A - A.mean()) / A.std(), b, power=1.5, intercept=True)
found = fs.path(scaled, folds=10)
kept = A.columns[np.flatnonzero(found.x_best[:-1])]
print(f"\nCross-validation chooses l1 = {found.best:.3g}, which keeps {', '.join(kept)}")

figure = Figure(figsize=(10, 3.8), layout="constrained")
left, right = figure.subplots(1, 2)
fs.plot(found, ax=left)
fs.plot(found, y="validation", ax=right)
figure.savefig("path.png", dpi=110)
print("Saved path.png")
