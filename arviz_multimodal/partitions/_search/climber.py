"""Local search on one partition: sweeps of single items, and kicks that move many at once.

Sweeping, and dissolving a cluster to place its items afresh, follow SALSO (Dahl, Johnson and
Müller 2022). A kick is kept only if the loss is lower once the items near it have settled.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from arviz_multimodal._runtime import Array
from arviz_multimodal.partitions._crosstab import Clusters
from arviz_multimodal.partitions._packed_draws import by_falling_size
from arviz_multimodal.partitions._search.table import ALONE, Table

GAIN = 1e-11  # a smaller fall in the loss may be rounding
FEWEST_RECHECKED = 48
KICK_WORK = 1.5e5  # of the bookkeeping around each kick
MOST_KICKS_PER_ITEM = 2
MOST_WORK = 1e10  # on kicks in one climb, even if they still gain


class Climber:
    def __init__(self, table: Table, start: Array, rng: np.random.Generator) -> None:
        """``start`` labels clusters by falling size. Its `ALONE` items are placed greedily."""
        self.table, self.rng = table, rng
        placed = (start != ALONE) & (start < len(table.sizes))
        items = np.flatnonzero(placed)
        items = items[np.argsort(start[items], kind="stable")]
        table.assign(items, start[items])
        table.sweep(rng.permutation(np.flatnonzero(~placed)))
        self.loss: float = np.inf
        self.settle()

    def partition(self) -> Array:
        """The current labels, by falling size."""
        labels = self.table.labels
        return by_falling_size(np.where(labels == ALONE, -1 - np.arange(len(labels)), labels))

    def settle(self) -> None:
        """Sweep until no single item can do better."""
        self._settle(np.arange(len(self.table.labels)))
        self.loss = self.table.loss()

    def improve(self, donors: list[Array], patience: float, least_work: float) -> None:
        """Kick until ``patience`` sweeps' worth of work, and ``least_work``, bring no gain."""
        table, settled_loss = self.table, self.loss
        n_items = len(table.labels)
        least_work = min(least_work, MOST_KICKS_PER_ITEM * n_items * KICK_WORK)
        budget = min(max(patience * n_items * table.work_per_item(), least_work), MOST_WORK / 3)
        deadline, end = table.work + budget, table.work + MOST_WORK
        for kick in self._kicks(donors):
            table.work += KICK_WORK
            if kick():
                deadline = min(table.work + budget, end)
            if table.work > deadline:
                break
        if self.loss < settled_loss:
            self.settle()

    def _kicks(self, donors: list[Array]) -> Iterator[Callable[[], bool]]:
        """Kicks without end: on each cluster, and from the donors and then from random draws."""
        draws = self.table.objective.draws
        while True:
            columns = np.flatnonzero(self.table.sizes > 1).tolist()
            moves = self.merge, self.scatter, self.dissolve
            kicks = [partial(move, column) for move in moves for column in columns]
            grafts: dict[bytes, partial[bool]] = {}
            for donor in [*donors, draws.draw(int(self.rng.integers(draws.n_draws)))]:
                clusters = Clusters.of(donor)
                members = map(clusters.members, np.flatnonzero(clusters.sizes > 1).tolist())
                grafts |= {items.tobytes(): partial(self.graft, items) for items in members}
            kicks += grafts.values()
            yield from (kicks[index] for index in self.rng.permutation(len(kicks)))
            yield partial(self.dissolve, ALONE)  # so that there is always a kick
            donors = []

    def dissolve(self, column: int) -> bool:
        """Try placing the items of a cluster afresh."""
        items = np.flatnonzero(self.table.labels == column)
        return self._kick(items, np.full(len(items), ALONE))

    def merge(self, column: int) -> bool:
        """Try giving a cluster to the one that most of its items would choose next."""
        items, rivals = self._members_and_rivals(column)
        if not len(items):
            return False
        return self._kick(items, np.full(len(items), np.bincount(rivals).argmax()))

    def scatter(self, column: int) -> bool:
        """Try giving each item of a cluster to the one that it would choose next."""
        items, rivals = self._members_and_rivals(column)
        return len(items) > 0 and self._kick(items, rivals)

    def graft(self, items: Array) -> bool:
        """Try making these items a cluster. That can split, merge, or shift a boundary."""
        labels, sizes = self.table.labels, self.table.sizes
        overlaps = np.bincount(labels[items] + 1, minlength=len(sizes) + 1)[1:]
        host = overlaps.argmax()
        if 2 * overlaps[host] <= sizes[host]:
            return self._kick(items, np.full(len(items), sizes.argmin()))
        outside = labels == host
        outside[items] = False
        joining, leaving = items[labels[items] != host], np.flatnonzero(outside)
        refuge = sizes.argmin() if sizes.min() == 0 and self.rng.random() < 0.5 else ALONE
        columns = np.repeat([host, refuge], [len(joining), len(leaving)])
        return self._kick(np.concatenate([joining, leaving]), columns)

    def _members_and_rivals(self, column: int) -> tuple[Array, Array]:
        table = self.table
        items = np.flatnonzero((table.labels == column) & (table.rivals != ALONE))
        items = items[table.rivals[items] != column]
        return items, table.rivals[items]

    def _kick(self, items: Array, columns: Array) -> bool:
        table = self.table
        if not len(items):
            return False
        labels, margins, rivals = table.labels.copy(), table.margins.copy(), table.rivals.copy()
        table.assign(items, columns)
        table.sweep(self.rng.permutation(items[columns == ALONE]))
        moved = items[table.labels[items] != labels[items]]
        if len(moved):
            # Neighbours first, which lets them follow the kick before it is undone.
            neighbours = self._neighbours(moved, labels)
            table.sweep(neighbours)
            self._settle(np.concatenate([neighbours, moved]))
            loss = table.loss()
            if loss < self.loss - GAIN:
                self.loss = loss
                return True
            changed = np.flatnonzero(table.labels != labels)
            table.assign(changed, labels[changed])
        table.margins[:], table.rivals[:] = margins, rivals
        return False

    def _neighbours(self, moved: Array, before: Array) -> Array:
        """The least decided of the other items that the move may concern."""
        table = self.table
        touched = table.sizes == 1
        touched[before[moved]] = touched[table.labels[moved]] = True
        near = touched[table.labels] | touched[table.rivals]
        near[moved] = False
        items = np.flatnonzero(near)
        return self._least_decided(items, max(len(moved) // 2, len(items) // 16))

    def _settle(self, pool: Array) -> None:
        table = self.table
        while n_moves := table.sweep(self._in_sweep_order(pool)):
            count = max(3 * n_moves, len(pool) // 16)
            if 2 * max(count, FEWEST_RECHECKED) < len(pool):
                close_calls = self._least_decided(pool, count)
                while table.sweep(close_calls):
                    pass

    def _least_decided(self, items: Array, count: int) -> Array:
        count = max(count, FEWEST_RECHECKED)
        if count < len(items):
            margins = self.table.margins[items]
            items = items[margins <= np.partition(margins, count)[count]]
        return self._in_sweep_order(items)

    def _in_sweep_order(self, items: Array) -> Array:
        """Shuffled, but with cluster-mates together because they read the same counts."""
        items = self.rng.permutation(items)
        keys = self.table.labels[items] + self.rng.integers(256)
        return items[np.argsort(keys.astype(np.uint8), kind="stable")]
