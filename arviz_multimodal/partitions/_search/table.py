"""A partition under revision, with the counts that price moving any of its items."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from arviz_multimodal._runtime import Array, subroutine
from arviz_multimodal.partitions._losses import Objective
from arviz_multimodal.partitions._packed_draws import check_stop

ALONE = -1


class Placement(NamedTuple):
    """Where the items are. A cluster is a column of the table.

    An item that is `ALONE` has no column. That is a singleton like any other as far as the loss
    goes, but no item can join it.
    """

    labels: Array
    sizes: Array  # of each column
    margins: Array  # how much worse each item's second choice was, when it last chose
    rivals: Array  # the best cluster that it did not choose
    capped: bool  # whether the columns are a limit on clusters, so that none may stay ALONE
    stop: Array


class Table(ABC):
    """What the search needs of a loss. All items start `ALONE`."""

    def __init__(self, objective: Objective, n_columns: int, capped: bool, stop: Array) -> None:
        n_items = objective.draws.n_items
        self.objective = objective
        self.labels, self.rivals = np.full(n_items, ALONE), np.full(n_items, ALONE)
        self.sizes, self.margins = np.zeros(n_columns, np.int64), np.zeros(n_items)
        self.placement = Placement(self.labels, self.sizes, self.margins, self.rivals, capped, stop)
        self.joint_sums = np.zeros(objective.draws.n_draws)
        self.work = 0.0  # a clock that runs the same on every machine

    def assign(self, items: Array, columns: Array | int) -> None:
        """Move items, whatever it costs."""
        self._assign(items, np.full(len(items), columns))
        self.work += len(items) * self.work_per_move()
        check_stop(self.placement.stop)

    def sweep(self, items: Array) -> int:
        """Move each item in turn to its best cluster, and count those that moved."""
        n_moves = self._sweep(items)
        self.work += self._pricing_work(len(items)) + n_moves * self.work_per_move()
        check_stop(self.placement.stop)
        return n_moves

    def loss(self) -> float:
        objective = self.objective
        estimate_sum = objective.terms[self.sizes].sum()
        return objective.from_sums(objective.draw_sums, estimate_sum, self.joint_sums).mean()

    def work_per_move(self) -> float:
        return 3.0 * self.objective.draws.n_draws

    @abstractmethod
    def work_per_item(self) -> float:
        """Roughly the nanoseconds that it takes to price one item."""

    def _pricing_work(self, n_items: int) -> float:
        """The work of the last sweep, without its moves."""
        return n_items * self.work_per_item()

    @abstractmethod
    def _assign(self, items: Array, columns: Array) -> None: ...

    @abstractmethod
    def _sweep(self, items: Array) -> int: ...


@subroutine
def columns_in_use(sizes: Array) -> int:
    """One more than the last occupied column."""
    top = len(sizes)
    while top > 0 and sizes[top - 1] == 0:
        top -= 1
    return top


@subroutine
def choose(place: Placement, item: int, costs: Array, top: int, tolerance: float) -> int:
    """The column for an item, given what joining each costs compared with being alone.

    The item stays unless it gains more than ``tolerance``, so rounding cannot make it cycle.
    """
    own, sizes = place.labels[item], place.sizes
    free = first_unused = top if top < len(sizes) else ALONE
    best = second = ALONE
    best_cost = second_cost = np.inf
    for column in range(top):
        cost = costs[column] - tolerance * (column == own)
        if sizes[column] == (column == own):
            free = column if column == own or free == first_unused else free
        elif cost < best_cost:
            second, second_cost, best, best_cost = best, best_cost, column, cost
        elif cost < second_cost:
            second, second_cost = column, cost
    alone_cost = -tolerance if own == ALONE or sizes[own] == 1 else 0.0
    if free == ALONE and place.capped:
        alone_cost = np.inf
    if alone_cost < best_cost:
        place.margins[item], place.rivals[item] = best_cost - alone_cost, best
        return free
    place.margins[item], place.rivals[item] = min(second_cost, alone_cost) - best_cost, second
    return best
