"""What `path` returns."""

from dataclasses import dataclass

import numpy as np

from finitesum.inputs.arrays import Array


@dataclass(frozen=True, eq=False, repr=False)
class PenaltyPath:
    """The fits for several weights of `l1`. `plot` draws their coefficients.

    Attributes
    ----------
    l1 : ndarray
        The weights, in the order given.
    x : ndarray
        One fit for each weight, along the first axis.
    success : ndarray of bool
        Whether each is the minimum, in the folds too.
    names : list of str
        The coefficients' names. With classes, all of the first one's come first.
    penalized : ndarray
        1 where `l1` acts on a fit, and 0 on the intercept.
    loss, standard_error : ndarray or None
        With folds, each weight's mean held-out loss, and the standard error of that mean. Under a
        log link the error is that of half the deviance, which has no term in b alone.
    best : float or None
        With folds, the weight with the least held-out loss. `x_best` is its fit to all the data.
    """

    l1: Array
    x: Array
    success: Array
    names: list[str]
    penalized: Array
    loss: Array | None = None
    standard_error: Array | None = None

    @property
    def best(self) -> float | None:
        """The weight with the least held-out loss."""
        return None if self.loss is None else float(self.l1[self.loss.argmin()])

    @property
    def x_best(self) -> Array | None:
        """The fit for `best`."""
        return None if self.loss is None else self.x[self.loss.argmin()]

    def __repr__(self) -> str:
        counts = np.count_nonzero((self.x * self.penalized).reshape(len(self.x), -1), 1)
        best = "" if self.best is None else f", best={self.best:.3g}"
        return (
            f"PenaltyPath({len(self.l1)} weights from {self.l1[0]:.3g} to {self.l1[-1]:.3g}, "
            f"{counts[0]} to {counts[-1]} non-zeros{best})"
        )
