"""The caller's class labels, and their numbers."""

from typing import Any

import numpy as np

from finitesum.arrays import Array
from finitesum.problems.data.tables import label_order


def classes_in(b: Any) -> Array:
    """Return the distinct labels, from the lowest."""
    order, labels = label_order(b), np.asarray(b).ravel()
    try:
        if (labels != labels).any() or (labels.dtype.kind == "f" and np.isinf(labels).any()):
            raise ValueError("the labels b must be finite, but some are NaN or infinity")
        classes = np.unique(labels)
    except TypeError:
        raise ValueError("the labels b must be of one type, with none missing") from None
    return classes[np.argsort([order.index(label) for label in classes])] if order else classes


def listing(labels: Array) -> str:
    """Show the first few labels."""
    return ", ".join(map(str, labels[:5])) + ", ..." * (labels.size > 5)
