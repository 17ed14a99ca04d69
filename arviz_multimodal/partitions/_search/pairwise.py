"""The table for Binder and ``vi_lb``, which need only how often each pair of items is together."""

from typing import NamedTuple

import numpy as np

from arviz_multimodal._runtime import Array, inlined, subroutine
from arviz_multimodal.partitions._losses import BINDER, Objective
from arviz_multimodal.partitions._packed_draws import Partitions
from arviz_multimodal.partitions._search.table import (
    ALONE,
    Placement,
    choose,
    columns_in_use,
    sum_of_terms,
)

TOLERANCE = 1e-10
LARGEST_PRODUCT = 1e200
MOST_BINDER_ITEMS = 4096  # with more, counting all pairs takes longer than it saves
COLUMN_WORK, BINDER_MOVE_WORK = 2.0, 0.2  # for each column, and for each item


class Sums(NamedTuple):
    together: Array  # (item, item) counts of draws
    n_draws: int
    is_binder: bool
    by_column: Array  # for Binder, (column, item): the sum of ``together`` over a column's items
    within: Array  # each item's total similarity to its own cluster, itself included
    terms: Array
    steps: Array
    scratch: Array  # (3, column)
    a: float
    anywhere: float  # the part of the loss that no estimate changes


def suits_binder(draws: Partitions) -> bool:
    return draws.n_items <= MOST_BINDER_ITEMS and draws.codes.size < 2**31


def empty(objective: Objective, n_columns: int, together: Array) -> Sums:
    n_items, n_draws = objective.draws.codes.shape
    if is_binder := objective.loss.kind == BINDER:
        anywhere = objective.loss.a * objective.draw_sums.mean()
    else:
        anywhere = np.log2(together.sum(axis=1) / n_draws).sum()
    return Sums(
        together,
        n_draws,
        is_binder,
        np.empty((n_columns * is_binder, n_items), np.int32),
        np.ones(n_items),
        objective.terms,
        objective.steps,
        np.zeros((3, n_columns)),
        objective.loss.a,
        float(anywhere),
    )


@subroutine
def loss(table: Sums, place: Placement) -> float:
    labels = place.labels
    total = table.anywhere + (2 - table.a) * sum_of_terms(table.terms, place.sizes)
    if table.is_binder:
        joint = 0
        for item in range(len(labels)):
            if labels[item] != ALONE:
                joint += table.by_column[labels[item], item] - table.n_draws
        return (total - 2 * joint / table.n_draws) / (len(labels) * len(labels))
    for within in table.within:
        total -= 2 * np.log2(within)
    return total / len(labels)


@subroutine
def assign(table: Sums, place: Placement, items: Array, columns: Array) -> None:
    for position in range(len(items)):
        if place.stop[0]:
            return
        _move(place, table, items[position], columns[position])


@subroutine
def _move(place: Placement, table: Sums, item: int, target: int) -> None:
    labels, counts, within = place.labels, table.together[item], table.within
    source, labels[item] = labels[item], target
    if source != ALONE:
        place.sizes[source] -= 1
        for other in range(len(labels) * table.is_binder):
            table.by_column[source, other] -= counts[other]
    if target != ALONE:
        kept = np.int32(place.sizes[target] > 0)  # a column is not cleared beforehand
        place.sizes[target] += 1
        for other in range(len(labels) * table.is_binder):
            table.by_column[target, other] = kept * table.by_column[target, other] + counts[other]
    place.work[0] += len(labels) * (BINDER_MOVE_WORK if table.is_binder else 1.0)
    if not table.is_binder:
        own_total, per_draw = 1.0, 1 / table.n_draws
        for other in range(len(labels)):
            if labels[other] != ALONE and other != item:
                joins, share = labels[other] == target, counts[other] * per_draw
                within[other] += share * (np.int64(joins) - (labels[other] == source))
                own_total += share * joins
        within[item] = own_total


@inlined
def _price_binder(place: Placement, table: Sums, item: int, top: int) -> None:
    own, per_draw = place.labels[item], 4 / table.n_draws
    place.work[0] += COLUMN_WORK * top + 20
    for column in range(top):
        gain = per_draw * table.by_column[column, np.uint64(item)]
        table.scratch[0, column] = 2 * (2 - table.a) * place.sizes[column] - gain
    if own != ALONE:
        table.scratch[0, own] += 2 * table.a


@inlined
def _price_vi_lb(place: Placement, table: Sums, item: int, top: int) -> None:
    labels, own, per_draw = place.labels, place.labels[item], 1 / table.n_draws
    costs, totals, growth = table.scratch[0], table.scratch[1], table.scratch[2]
    place.work[0] += 2.5 * len(labels) + 10 * top
    for column in range(top):
        costs[column] = table.steps[place.sizes[column] - (column == own)]
        totals[column] = growth[column] = 1.0
    for other in range(len(labels)):
        column, share = labels[other], table.together[item, other] * per_draw
        if share > 0 and column != ALONE and other != item:
            totals[column] += share
            # Factors are multiplied up, since a logarithm for each would dominate the cost.
            growth[column] *= 1 + share / (table.within[other] - share * (column == own))
            if growth[column] > LARGEST_PRODUCT:
                costs[column] -= 2 * np.log2(growth[column])
                growth[column] = 1.0
    for column in range(top):
        costs[column] -= 2 * np.log2(growth[column] * totals[column])


@subroutine
def sweep(table: Sums, place: Placement, items: Array) -> int:
    top, n_moves = columns_in_use(place.sizes), 0
    for item in items:
        if place.stop[0]:
            break
        if table.is_binder:
            _price_binder(place, table, item, top)
        else:
            _price_vi_lb(place, table, item, top)
        target = choose(place, item, table.scratch[0], top, TOLERANCE)
        if target != place.labels[item]:
            _move(place, table, item, target)
            top, n_moves = max(top, target + 1), n_moves + 1
    return n_moves
