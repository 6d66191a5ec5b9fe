"""The caller's class labels, and their numbers."""

from typing import Any

import numpy as np

from finitesum.arrays import Array
from finitesum.problems.data.tables import label_order


def numbered(b: Any, named: Any, weights: Array | None) -> tuple[Array, Array]:
    """Return the classes in order, and each sample's place among them."""
    labels = np.asarray(b).ravel()
    found = distinct(labels, "the labels b")
    if named is not None:
        classes = np.asarray(named)
        if classes.ndim != 1 or len(distinct(classes, "classes")) < len(classes):
            raise ValueError(f"classes must be a list of distinct labels; got {named!r:.80}")
    else:
        order = label_order(b)
        classes = found[np.argsort([order.index(label) for label in found])] if order else found
    places = {label: place for place, label in enumerate(classes.tolist())}
    if strays := [label for label in found.tolist() if label not in places]:
        raise ValueError(f"b has labels that are not in classes: {listing(strays)}")
    own = np.array([places[label] for label in found.tolist()])
    numbers = own.take(labels == found[1] if len(found) == 2 else np.searchsorted(found, labels))
    if weights is not None and named is None:
        totals = np.bincount(numbers, weights, len(classes))
        if not totals.all():
            raise ValueError(
                f"sample_weight leaves no weight for the class {listing(classes[totals == 0])}. "
                "Drop its samples, or name the classes with classes=."
            )
    return classes, numbers


def distinct(labels: Array, name: str) -> Array:
    """Return the sorted labels, each once."""
    try:
        if (labels != labels).any() or (labels.dtype.kind == "f" and np.isinf(labels).any()):
            raise ValueError(f"{name} must be finite, but some are NaN or infinity")
        if labels.dtype.kind in "fiub" and labels.size:  # two classes need no sort
            ends = np.unique([labels.min(), labels.max()])
            if ((labels == ends[0]) | (labels == ends[-1])).all():
                return ends
        return np.unique(labels)
    except TypeError:
        raise ValueError(f"{name} must be of one type, with none missing") from None


def listing(labels: Any) -> str:
    """Show the first few labels."""
    return ", ".join(map(str, labels[:5])) + ", ..." * (len(labels) > 5)
