"""A partition under revision, with the counts that price moving any of its items.

There are four kinds of table. Each is a module with a NamedTuple of arrays, a function that makes
one, and three subroutines that take it and a `Placement`:

- ``assign(table, place, items, columns)`` moves items, whatever it costs;
- ``sweep(table, place, items)`` moves each in turn to its best cluster, and counts those moved;
- ``loss(table, place)`` is the expected loss.
"""

from typing import NamedTuple

import numpy as np

from arviz_multimodal._runtime import Array, inlined, subroutine

ALONE = -1


class Placement(NamedTuple):
    """Where the items are. A cluster is a column of the table.

    An item that is `ALONE` has no column. That is a singleton like any other as far as the loss
    goes, but no item can join it.
    """

    labels: Array
    sizes: Array  # of each column
    margins: Array  # how much worse each item's second choice was, when it last chose
    rivals: Array  # that second choice
    work: Array  # one number: roughly nanoseconds, on a clock that runs the same on every machine
    stop: Array
    capped: bool  # whether the columns are a limit on clusters, so that none may stay ALONE
    frozen: bool  # whether a sweep only notes each item's choice, in ``rivals``

    @classmethod
    def all_alone(cls, n_items: int, n_columns: int, capped: bool, stop: Array) -> "Placement":
        labels, rivals = np.full((2, n_items), ALONE)
        sizes = np.zeros(n_columns, np.int64)
        return cls(labels, sizes, np.zeros(n_items), rivals, np.zeros(1), stop, capped, False)


@subroutine
def columns_in_use(sizes: Array) -> int:
    """One more than the last occupied column."""
    top = len(sizes)
    while top > 0 and sizes[top - 1] == 0:
        top -= 1
    return top


@subroutine
def sum_of_terms(terms: Array, sizes: Array) -> float:
    total = 0.0
    for size in sizes:
        total += terms[size]
    return total


@inlined
def choose(place: Placement, item: int, costs: Array, top: int, tolerance: float) -> int:
    """The column for an item, given what joining each costs compared with being alone.

    The item stays unless it gains more than ``tolerance``, so rounding cannot make it cycle.
    """
    own, sizes = place.labels[item], place.sizes
    best = second = ALONE
    best_cost = second_cost = np.inf
    for column in range(top):
        cost = costs[column] - tolerance * (column == own)
        if cost < second_cost and sizes[column] > (column == own):
            second, second_cost = column, cost
            if cost < best_cost:
                second, second_cost, best, best_cost = best, best_cost, column, cost
    alone_cost = -tolerance if own == ALONE or sizes[own] == 1 else 0.0
    free = own
    if (alone_cost < best_cost or place.capped) and (own == ALONE or sizes[own] > 1):
        free = 0
        while free < len(sizes) and sizes[free] > 0:
            free += 1
        if free == len(sizes):
            free, alone_cost = ALONE, np.inf if place.capped else alone_cost
    if alone_cost < best_cost:
        best, best_cost, second, second_cost = free, alone_cost, best, best_cost
    elif alone_cost < second_cost:
        second, second_cost = ALONE, alone_cost
    place.margins[item] = second_cost - best_cost
    place.rivals[item] = best if place.frozen else second
    return own if place.frozen else best
