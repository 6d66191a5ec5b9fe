"""Trying whether the user's functions really treat a stack as separate points."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from finitesum.inputs.arrays import Array, precision
from finitesum.inputs.objective import Objective, Value
from finitesum.inputs.sparse_gradient import as_dense, is_sparse
from finitesum.options.shared import Options
from finitesum.results.record import Record
from finitesum.solvers.sampling import batches


def can_stack(objective: Objective, start: Record) -> bool:
    """Say whether the gradients are dense. Raise a ValueError if a stack is mishandled."""
    x0, options = start.snapshot.x, start.options
    assert isinstance(options, Options)
    idx = next(batches("replacement", objective.N, options.batchsize, seed=0, k=0))
    if is_sparse(objective.pgfun(x0.copy(), idx.copy())):
        return False
    # A size that no other axis has, so that a mix-up of axes cannot pass by luck.
    taken = {*x0.shape, idx.size, objective.N}
    count = next(count for count in itertools.count(3) if count not in taken)
    shifts = np.random.default_rng(0).uniform(0.05, 0.3, (count, *x0.shape))
    stack = (x0 + shifts * np.copysign(np.maximum(abs(x0), 1), x0)).astype(x0.dtype)

    def batch_gradient(x: Array) -> Array:
        return as_dense(objective.pgfun(x.copy(), idx.copy()), x, "pgfun").copy()

    points = [stack[i, ...] for i in range(count)]
    gradients = np.array([batch_gradient(x) for x in points])
    with _explaining_failure("pgfun", stack):
        _compare(batch_gradient(stack), gradients, x0)
    values = _table(objective.value(x) for x in points)
    with _explaining_failure("fun", stack):
        for found, expected in zip(_table(objective.values(stack)), values, strict=True):
            _compare(found, expected, x0)
    return True


def _table(values: Iterable[Value]) -> list[Array]:
    """Return all f as one array, and all gradients as another if there are any."""
    # Each is copied at once, for fun may reuse its buffer.
    rows = [(f,) if g is None else (f, g.copy()) for f, g in values]
    return [np.array(column) for column in zip(*rows, strict=True)]


@contextlib.contextmanager
def _explaining_failure(name: str, stack: Array) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise ValueError(
            f"with vectorized=True, {name} must also take K points as one array of shape "
            f"(K, *x0.shape) and treat each by itself. On a stack of shape {stack.shape}: {error}"
        ) from error


def _compare(found: Array, expected: Array, x0: Array) -> None:
    size = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    # Tight enough to see a small penalty, yet loose enough for long sums taken in another order.
    tolerance = max(1e-10, 1e4 * precision(x0, expected)) * size
    if not np.allclose(found, expected, rtol=0, atol=tolerance, equal_nan=True):
        raise ValueError("it differs from single calls. Does a sum, mean or norm lack axis=-1?")
