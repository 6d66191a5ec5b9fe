"""What a matrix costs, counted in products with the Hessian."""

import math
from typing import NamedTuple

from finitesum.newton.gram import COPY_COST, DENSE_COST, gram_cost
from finitesum.newton.sums import Design

#: The most coordinates for a matrix, which then takes 128 MiB.
MOST_COORDINATES = 4096
#: A matrix from all rows that costs so many products is no dearer than conjugate gradients.
CHEAP = 4
#: A matrix from all rows is worth so many from a sample, since it saves the products too.
_WORTH = 2.0
#: In the units of `gram`: a product's cost for a dense and a sparse entry, for a score, and in all.
_DENSE_ENTRY, _SPARSE_ENTRY, _SCORE, _CALL = 0.5, 1.5, 2.0, 40_000
#: A pass that reads a file, or runs on a cluster, costs about this many in memory.
_STREAMED = 20
#: A row has curvature for about so many classes.
_RIVALS = 2
#: A factorisation costs about so many copies and calls. With walls it is done on so many faces.
_COPIES, _FACES = 5, 4


class Offer(NamedTuple):
    """A matrix from a sample of so many rows, or from all for infinity, or one for each class."""

    price: float
    rows: float
    by_class: bool = False


def best_offer(design: Design, columns: int, rows: float, has_walls: bool, ample: float) -> Offer:
    """Return the matrix to take. One from all rows is preferred if it costs at most `ample`."""
    matrix, N, classes = design.data.matrix, design.N, math.prod(design.loss.scores)
    per_row = matrix.entries / N * min(columns / matrix.shape[1], 1)
    entry = _SPARSE_ENTRY if matrix.is_sparse else _DENSE_ENTRY
    product = N * (entry * per_row * math.sqrt(classes) + _SCORE * classes) + _CALL
    product *= _STREAMED if design.data.is_streamed else 1

    def price(rows: float, count: int) -> float:
        """Return the price of `count` matrices, which share the classes between them."""
        if count * (size := columns * classes // count) ** 2 > MOST_COORDINATES**2:
            return math.inf
        row = min(gram_cost(columns, per_row if matrix.is_sparse else math.inf, classes // count))
        factorising = (DENSE_COST * size + _COPIES * COPY_COST) * size**2 + _COPIES * _CALL
        factorising *= _FACES if has_walls else 1
        return float(count * (min(rows, N) * row + factorising) / product)

    whole = Offer(price(N, 1), math.inf)
    rows = max(rows, N / (whole.price - price(0, 1) if whole.price < math.inf else N))
    if classes > 1 and not has_walls:
        other = Offer(price(min(rows, N * _RIVALS / classes), classes) + 1, rows, by_class=True)
    else:
        other = Offer(price(rows, 1) + 1 if rows <= N / 2 else math.inf, rows)
    return whole if rows == math.inf or whole.price <= max(ample, _WORTH * other.price) else other
