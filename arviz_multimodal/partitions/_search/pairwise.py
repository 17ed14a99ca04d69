"""The table for ``vi_lb``, which depends on the draws only through the similarity matrix."""

from typing import NamedTuple

import numpy as np

from arviz_multimodal._runtime import Array, kernel, subroutine
from arviz_multimodal.partitions._losses import Objective
from arviz_multimodal.partitions._search.table import (
    ALONE,
    Placement,
    Table,
    choose,
    columns_in_use,
)

TOLERANCE = 1e-10
LARGEST_PRODUCT = 1e200


class Sums(NamedTuple):
    similarity: Array
    within: Array  # each item's total similarity to its own cluster, itself included
    steps: Array


class PairwiseTable(Table):
    def __init__(
        self, objective: Objective, n_columns: int, capped: bool, stop: Array, similarity: Array
    ) -> None:
        super().__init__(objective, n_columns, capped, stop)
        self._sums = Sums(similarity, np.ones(len(similarity)), np.diff(objective.terms))
        self._anywhere = np.log2(similarity.sum(axis=1)).sum()

    def loss(self) -> float:
        within = np.log2(self._sums.within).sum()
        estimate_sum = self.objective.terms[self.sizes].sum()
        return (self._anywhere + estimate_sum - 2 * within) / len(self.labels)

    def work_per_move(self) -> float:
        return len(self.labels)

    def work_per_item(self) -> float:
        return 2.0 * len(self.labels)

    def _assign(self, items: Array, columns: Array) -> None:
        _assign(self.placement, self._sums, items, columns)

    def _sweep(self, items: Array) -> int:
        return _sweep(self.placement, self._sums, items)


@kernel
def _assign(place: Placement, table: Sums, items: Array, columns: Array) -> None:
    for position in range(len(items)):
        if place.stop[0]:
            return
        _move(place, table, items[position], columns[position])


@subroutine
def _move(place: Placement, table: Sums, item: int, target: int) -> None:
    labels, shares, within = place.labels, table.similarity[item], table.within
    source, own_total = labels[item], 1.0
    for other in range(len(labels)):
        if labels[other] != ALONE and other != item:
            joins = labels[other] == target
            within[other] += shares[other] * (np.int64(joins) - (labels[other] == source))
            own_total += shares[other] * joins
    labels[item], within[item] = target, own_total
    if source != ALONE:
        place.sizes[source] -= 1
    if target != ALONE:
        place.sizes[target] += 1


@kernel
def _sweep(place: Placement, table: Sums, items: Array) -> int:
    labels, sizes = place.labels, place.sizes
    costs, totals, growth = np.zeros(len(sizes)), np.zeros(len(sizes)), np.zeros(len(sizes))
    top, n_moves = columns_in_use(sizes), 0
    for item in items:
        if place.stop[0]:
            break
        own, shares = labels[item], table.similarity[item]
        for column in range(top):
            costs[column] = table.steps[sizes[column] - (column == own)]
            totals[column] = growth[column] = 1.0
        for other in range(len(labels)):
            column = labels[other]
            if column != ALONE and other != item:
                totals[column] += shares[other]
                # Factors are multiplied up, since a logarithm for each would dominate the cost.
                without = table.within[other] - shares[other] * (column == own)
                growth[column] *= 1 + shares[other] / without
                if growth[column] > LARGEST_PRODUCT:
                    costs[column] -= 2 * np.log2(growth[column])
                    growth[column] = 1.0
        for column in range(top):
            costs[column] -= 2 * np.log2(growth[column] * totals[column])
        target = choose(place, item, costs, top, TOLERANCE)
        if target != own:
            _move(place, table, item, target)
            top, n_moves = max(top, target + 1), n_moves + 1
    return n_moves
