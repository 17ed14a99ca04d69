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
# Factors are multiplied up, since a logarithm for each would dominate the cost.
LARGEST_PRODUCT, ITEMS_PER_CHECK = 1e100, 512  # an item's factor in a price is 2 at most
NOWHERE = ALONE - 1
STRANDS = 4  # of each sum by column, so that cluster-mates do not wait for each other
MOST_BINDER_ITEMS = 4096  # with more, counting all pairs takes longer than it saves
COLUMN_WORK = 2.0
PRICE_WORK, MOVE_WORK = 1.0, 0.2  # for each item


class Sums(NamedTuple):
    together: Array  # (item, item) counts of draws
    n_draws: int
    is_binder: bool
    by_column: Array  # for Binder, (column, item): the sum of ``together`` over a column's items
    within: Array  # each item's total similarity to its own cluster, itself included
    terms: Array
    steps: Array
    costs: Array  # scratch space, as are the next two
    factors: Array  # by item
    strands: Array  # ((1 + column) * strand, 2): a sum and a product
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
        np.zeros(n_columns),
        np.empty(n_items),
        np.empty(((1 + n_columns) * STRANDS, 2)),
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
    product = 1.0
    for within in table.within:
        product *= within
        if product > LARGEST_PRODUCT:
            total, product = total - 2 * np.log2(product), 1.0
    return (total - 2 * np.log2(product)) / len(labels)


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
    place.work[0] += MOVE_WORK * len(labels)
    if not table.is_binder:
        own_total, per_draw = 0, 1 / table.n_draws
        joined, left = (
            target if target != ALONE else NOWHERE,
            source if source != ALONE else NOWHERE,
        )
        for other in range(len(labels)):
            gained = counts[other] if labels[other] == joined else 0
            within[other] += per_draw * (gained - (counts[other] if labels[other] == left else 0))
            own_total += gained
        within[item] = max(per_draw * own_total, 1.0)


@inlined
def _price_binder(place: Placement, table: Sums, item: int, top: int) -> None:
    own, per_draw = place.labels[item], 4 / table.n_draws
    place.work[0] += COLUMN_WORK * top + 20
    for column in range(top):
        gain = per_draw * table.by_column[column, np.uint64(item)]
        table.costs[column] = 2 * (2 - table.a) * place.sizes[column] - gain
    if own != ALONE:
        table.costs[own] += 2 * table.a


@inlined
def _price_vi_lb(place: Placement, table: Sums, item: int, top: int) -> None:
    labels, own, per_draw = place.labels, place.labels[item], 1 / table.n_draws
    counts, costs, factors, strands = (
        table.together[item],
        table.costs,
        table.factors,
        table.strands,
    )
    place.work[0] += PRICE_WORK * len(labels) + 15 * top
    for other in range(len(labels)):
        share = counts[other] * per_draw
        factors[other] = 1 + share / (
            table.within[other] - (share if labels[other] == own else 0.0)
        )
    for slot in range((1 + top) * STRANDS):
        strands[slot, 0], strands[slot, 1] = 0.0, 1.0
    factors[item], strands[(1 + own) * STRANDS, 0] = 1.0, -table.n_draws
    for column in range(top):
        costs[column] = table.steps[place.sizes[column] - (column == own)]
    for first in range(0, len(labels), ITEMS_PER_CHECK):
        last = min(first + ITEMS_PER_CHECK, len(labels))
        for other in range(np.uint64(first), np.uint64(last)):
            strand = np.uint64((1 + labels[other]) * STRANDS + np.int64(other) % STRANDS)
            strands[strand, 0] += counts[other]
            strands[strand, 1] *= factors[other]
        for column in range(top):
            total, product, head = 0.0, 1.0, (1 + column) * STRANDS
            for slot in range(head, head + STRANDS):
                total, product = total + strands[slot, 0], product * strands[slot, 1]
            if last == len(labels) or product > LARGEST_PRODUCT:
                product *= 1 + per_draw * total * (last == len(labels))
                costs[column] -= 2 * np.log2(product)
                for slot in range(head, head + STRANDS):
                    strands[slot, 1] = 1.0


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
        target = choose(place, item, table.costs, top, TOLERANCE)
        if target != place.labels[item]:
            _move(place, table, item, target)
            top, n_moves = max(top, target + 1), n_moves + 1
    return n_moves
