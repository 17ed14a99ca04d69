"""Local search on one partition: sweeps of single items, and kicks that move many at once.

Sweeping, and dissolving a cluster to place its items afresh, follow SALSO (Dahl, Johnson and
Müller 2022). A kick is kept only if the loss is lower once the items near it have settled.
"""

from typing import Any

import numpy as np

from arviz_multimodal._runtime import Array, subroutine
from arviz_multimodal._runtime.kernels import by_tuple_class
from arviz_multimodal._runtime.simd import bare_kernel
from arviz_multimodal.partitions._packed_draws import Partitions, by_falling_size, check_stop
from arviz_multimodal.partitions._search import agenda, curved, dense, kicks, pairwise, sparse
from arviz_multimodal.partitions._search.kicks import FEWEST_RECHECKED, Rosters
from arviz_multimodal.partitions._search.table import ALONE, Placement

Table = dense.Counts | curved.Slopes | sparse.Lists | pairwise.Sums

GAIN = 1e-11  # a smaller fall in the loss may be rounding
KICK_WORK = 8.0  # of the bookkeeping around a kick, for each item
LISTING_WORK = 3e4  # of listing the kicks
MERGE_OVERTIME = 3.0  # merges gain most, so they may outlast patience by this many times
MOST_WORK = 1e10  # on kicks in one climb, even if they still gain

_KINDS = {dense.Counts: dense, curved.Slopes: curved, sparse.Lists: sparse, pairwise.Sums: pairwise}
_assign, _sweep, _loss = (
    by_tuple_class({kind: getattr(module, name) for kind, module in _KINDS.items()})
    for name in ("assign", "sweep", "loss")
)
_NO_ITEMS, _NO_KICKS = np.empty(0, np.int64), np.empty((0, 3), np.int64)


class Climber:
    """A table and its placement. All items start `ALONE`."""

    def __init__(self, table: Table, place: Placement, rng: np.random.Generator) -> None:
        self.table, self.place, self.rng = table, place, rng
        self.loss = np.inf
        self._rosters = Rosters.for_placement(place)

    @property
    def work(self) -> float:
        return float(self.place.work[0])

    def partition(self) -> Array:
        """The current labels, by falling size."""
        labels, spare = self.place.labels, len(self.place.sizes)
        return by_falling_size(np.where(labels == ALONE, spare + np.arange(len(labels)), labels))

    def assign(self, items: Array, columns: Array) -> None:
        """Move items, whatever it costs."""
        self._run(items, columns)

    def sweep(self, items: Array) -> None:
        """Move each item in turn to its best cluster."""
        self._run(swept=items)

    def start_from(self, start: Array) -> None:
        """Settle from labels that go by falling size. `ALONE` items are placed greedily."""
        order = self._rosters.order[:] = agenda.shuffled(start, self.rng)
        columns = start[order]
        placed = (columns != ALONE) & (columns < len(self.place.sizes))
        self._run(order[placed], columns[placed], order[~placed], settle=True)

    def improve(
        self, draws: Partitions, donors: list[Array], patience: float, laps: int, notable: float
    ) -> None:
        """Kick until ``patience`` in work, or ``laps`` through all kicks, bring no notable gain.

        That is a share of the loss. Grafts come from the donors, and then from random draws.
        """
        settled_loss, end = self.loss, self.work + MOST_WORK
        deadline, idle_laps = self.work + patience, 0
        while self.work < min(deadline, end) and idle_laps < laps and self.loss > GAIN:
            stock = np.array([*donors, draws.draw(int(self.rng.integers(draws.n_draws)))])
            listed = agenda.list_kicks(self.place, stock, idle_laps > 0, self.rng)
            self.place.work[0] += LISTING_WORK
            self._rosters.order[:] = agenda.shuffled(self.place.labels, self.rng)
            loss, left = self.loss, max(deadline - self.work, 0.0)
            deadline = self._run(kicking=(listed, stock, left, float(patience), notable * loss))
            donors, idle_laps = [], 0 if self.loss < loss * (1 - notable) - GAIN else idle_laps + 1
        if self.loss < settled_loss - GAIN:
            self._run(settle=True)

    def _run(
        self,
        items: Array = _NO_ITEMS,
        columns: Array = _NO_ITEMS,
        swept: Array = _NO_ITEMS,
        settle: bool = False,
        kicking: tuple[Array, Array, float, float, float] = (_NO_KICKS, _NO_KICKS, 0.0, 0.0, 0.0),
    ) -> float:
        state = self.table, self.place, self._rosters
        self.loss, deadline = _climb(*state, items, columns, swept, settle, *kicking)
        check_stop(self.place.stop)
        return deadline


@bare_kernel
def _climb(
    table: Any,
    place: Placement,
    rosters: Rosters,
    items: Array,
    columns: Array,
    swept: Array,
    settle: bool,
    listed: Array,
    donors: Array,
    work_left: float,
    patience: float,
    notable: float,
) -> tuple[float, float]:
    """Assign, sweep, settle and kick, each if asked. One kernel compiles faster than four.

    Returns the loss, and the work at which patience runs out.
    """
    _assign(table, place, items, columns)
    _sweep(table, place, swept)
    if settle:
        _settle(table, place, rosters.order, rosters.close_calls)
    best, deadline = _loss(table, place), place.work[0] + work_left
    for index in range(len(listed)):
        overtime = MERGE_OVERTIME * patience * (listed[index, 0] == kicks.MERGE)
        if place.work[0] > deadline + overtime or place.stop[0]:
            break
        place.work[0] += KICK_WORK * len(place.labels)
        n_placed, n_moved = kicks.plan(place, rosters, listed[index], donors)
        _assign(table, place, rosters.items[:n_moved], rosters.columns)
        _sweep(table, place, rosters.items[n_placed:n_moved])
        n_changed = kicks.list_changes(place, rosters)
        if n_changed:
            # Neighbours first, which lets them follow the kick before it is undone.
            n_near = kicks.pool_neighbours(place, rosters, n_changed)
            _sweep(table, place, rosters.pool[:n_near])
            _settle(table, place, rosters.pool[: n_near + n_changed], rosters.close_calls)
            loss = _loss(table, place)
            if loss < best - GAIN:
                deadline = place.work[0] + patience if loss < best - notable else deadline
                best = loss
                continue
            n_changed = kicks.list_changes(place, rosters)
            _assign(table, place, rosters.items[:n_changed], rosters.columns)
        for item in range(len(place.labels)):
            place.margins[item], place.rivals[item] = rosters.margins[item], rosters.rivals[item]
    return best, deadline


@subroutine
def _settle(table: Any, place: Placement, pool: Array, close_calls: Array) -> None:
    """Sweep until no item of the pool can do better, and the close calls most often."""
    n_close = 0
    while True:
        n_moves = _sweep(table, place, close_calls[:n_close] if n_close else pool)
        count = max(3 * n_moves, len(pool) // 16, FEWEST_RECHECKED)
        if n_moves == 0:
            if n_close == 0:
                return
            n_close = 0
        elif n_close == 0 and 2 * count < len(pool):
            n_close = kicks.least_decided(place.margins, pool, count, close_calls)
