"""The ways to read b: as values, counts or class labels.

b may come in pieces. So each piece gives a `summary`, `learn` takes the list of them, and
then any piece can be encoded.
"""

from typing import Any

import numpy as np

from finitesum.data.tables import as_labels, as_numbers, label_order
from finitesum.inputs.arrays import Array, is_finite, quiet

#: More distinct labels than this are surely measurements, not classes.
_MOST_CLASSES = 50_000


class Targets:
    """Real values."""

    #: The shape of one sample's scores.
    scores: tuple[int, ...] = ()

    def summary(self, b: Any) -> Array:
        """Check some of b, and return a few values that stand for it."""
        values = as_numbers(b, "b")
        return np.array([values.min(), values.max()], np.float64)

    def learn(self, b: Any, summaries: list[Array], dtype: np.dtype[Any]) -> None:
        """Check the summaries of all of b, and keep what `encode` needs."""
        if not is_finite(quiet().run(np.array, summaries, dtype)):
            raise ValueError(f"b must be finite in {dtype}, but it holds NaN or infinity")

    def encode(self, b: Any) -> Array:
        """Return the targets that the loss takes."""
        return np.array(as_numbers(b, "b").ravel(), np.float64)

    def weight_by_class(self, b: Any, weights: Array) -> Any:
        """Return the weight of each class that must have some."""
        return 0

    def check_weights(self, totals: Any) -> None:
        """Refuse a class that has no weight."""


class Amounts(Targets):
    """Values that are not negative, such as counts."""

    def __init__(self, may_be_zero: bool) -> None:
        self._may_be_zero = may_be_zero

    def learn(self, b: Any, summaries: list[Array], dtype: np.dtype[Any]) -> None:
        super().learn(b, summaries, dtype)
        if (least := np.min(summaries)) < 0:
            raise ValueError(f"the amounts or counts b must not be negative; got {least}")
        if least == 0 and not self._may_be_zero:
            raise ValueError(
                "b must be above 0 under the Gamma loss, power=2, but it holds zeros. Drop those "
                "rows, or take a power below 2."
            )


class Labels(Targets):
    """Class labels, encoded as their places in `classes`."""

    def __init__(self, named: Any) -> None:
        self._is_named = named is not None
        self.classes: Array = as_labels(named)
        if self._is_named and (
            np.ndim(named) != 1 or len(distinct(self.classes, "classes")) < len(self.classes)
        ):
            raise ValueError(f"classes must be a list of distinct labels; got {named!r:.80}")

    def summary(self, b: Any) -> Array:
        return distinct(as_labels(b), "the labels b")

    def learn(self, b: Any, summaries: list[Array], dtype: np.dtype[Any]) -> None:
        summary = self.summary(np.concatenate(summaries)) if summaries[1:] else summaries[0]
        self._found, self._dtype = summary, dtype
        if not self._is_named:
            order = label_order(b)
            self.classes = (
                summary[np.argsort([order.index(c) for c in summary])] if order else summary
            )
        self._take_count(len(self.classes), f"found {len(self.classes)}: {listing(self.classes)}")
        places = {label: place for place, label in enumerate(self.classes.tolist())}
        if strays := [label for label in summary.tolist() if label not in places]:
            raise ValueError(f"b has labels that are not in classes: {listing(strays)}")
        self._places = np.array([places[label] for label in summary.tolist()])

    def encode(self, b: Any) -> Array:
        return self._places.take(self._ranks(b))

    def weight_by_class(self, b: Any, weights: Array) -> Any:
        return np.bincount(
            self._ranks(b), np.asarray(weights, np.float64).ravel(), len(self._found)
        )

    def check_weights(self, totals: Any) -> None:
        if not (self._is_named or totals.all()):
            raise ValueError(
                f"sample_weight leaves no weight for the class {listing(self._found[totals == 0])}."
                " Drop its samples, or name the classes with classes=."
            )

    def _ranks(self, b: Any) -> Array:
        labels, found = as_labels(b), self._found
        return np.asarray(labels == found[1] if len(found) == 2 else np.searchsorted(found, labels))

    def _take_count(self, count: int, found: str) -> None:
        if not 2 <= count <= _MOST_CLASSES:
            raise ValueError(
                f"the labels b must form from two to {_MOST_CLASSES:,} classes; {found}"
            )
        self.scores = (count,)


class Signs(Labels):
    """Two class labels, encoded as +1 and -1 in their order, as `LogLoss` takes them."""

    def encode(self, b: Any) -> Array:
        return np.asarray(1 - 2 * self._places, self._dtype).take(self._ranks(b))

    def _take_count(self, count: int, found: str) -> None:
        if count != 2:
            hint = ". For more, use Softmax." * (count > 2)
            raise ValueError(f"the labels b must form two classes; {found}{hint}")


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
