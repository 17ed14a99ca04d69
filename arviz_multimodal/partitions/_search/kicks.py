"""Kicks, which move many items at once: which items, to where, and whom else that concerns."""

from typing import NamedTuple

import numpy as np

from arviz_multimodal._runtime import Array, subroutine
from arviz_multimodal.partitions._search.table import ALONE, Placement

# A kick is a kind, a cluster, and a number: a graft's donor, or how many items a nudge moves.
MERGE = 0  # give a cluster to the one that most of its items would choose next
SCATTER = 1  # give each of its items to the one that it would choose next
DISSOLVE = 2  # place its items afresh
NUDGE = 3  # give its least decided items their second choice, together
GRAFT = 4  # adopt a cluster of another partition, which can split, merge or shift a boundary
SPLITTING_GRAFT = 5  # the same, but the items left over stay together

FEWEST_RECHECKED = 24


class Rosters(NamedTuple):
    """Room for lists of items, and for the state before a kick."""

    order: Array  # of all items, in which every list is made
    items: Array
    columns: Array
    pool: Array
    close_calls: Array
    tally: Array  # by column; the spare last entry stands for being ALONE
    labels: Array
    rivals: Array
    margins: Array

    @classmethod
    def for_placement(cls, place: Placement) -> "Rosters":
        order, items, columns, pool, close, labels, rivals = np.empty((7, len(place.labels)), int)
        tally, margins = np.zeros(len(place.sizes) + 1, int), np.empty(len(order))
        return cls(order, items, columns, pool, close, tally, labels, rivals, margins)


@subroutine
def plan(place: Placement, rosters: Rosters, kick: Array, donors: Array) -> tuple[int, int]:
    """List a kick's items and columns. Return how many get a column, and how many there are."""
    kind, cluster, is_graft = kick[0], kick[1], kick[0] >= GRAFT
    labels, rivals, sizes, tally = place.labels, place.rivals, place.sizes, rosters.tally
    source, items, n_listed = donors[kick[2]] if is_graft else labels, rosters.items, 0
    for item in range(len(labels)):
        rosters.labels[item], rosters.rivals[item] = labels[item], rivals[item]
        rosters.margins[item] = place.margins[item]
    for item in rosters.order:
        items[n_listed] = item
        n_listed += source[item] == cluster
    if kind == NUDGE:
        n_listed = least_decided(place.margins, items[:n_listed], kick[2], items)
    for column in range(len(tally)):
        tally[column] = 0
    for item in items[:n_listed]:
        tally[labels[item] if is_graft else rivals[item]] += 1
    host = smallest = 0
    for column in range(len(sizes)):
        host = column if tally[column] > tally[host] else host
        smallest = column if sizes[column] < sizes[smallest] else smallest
    reshapes_host = is_graft and 2 * tally[host] > sizes[host]
    usual = ALONE if kind == DISSOLVE else host if kind <= SCATTER or reshapes_host else smallest
    n_moved, follows_rivals = 0, (kind == SCATTER) | (kind == NUDGE)  # `in` is slow to compile
    for item in items[:n_listed]:
        has_rival = follows_rivals and rivals[item] != ALONE
        items[n_moved], rosters.columns[n_moved] = item, rivals[item] if has_rival else usual
        n_moved += rosters.columns[n_moved] != labels[item]
    n_placed = 0 if kind == DISSOLVE else n_moved
    if reshapes_host:
        refuge = smallest if kind == SPLITTING_GRAFT and sizes[smallest] == 0 else ALONE
        for item in rosters.order:
            if labels[item] == host and source[item] != cluster:
                items[n_moved], rosters.columns[n_moved] = item, refuge
                n_moved += 1
        n_placed = n_placed if refuge == ALONE else n_moved
    return n_placed, n_moved


@subroutine
def list_changes(place: Placement, rosters: Rosters) -> int:
    """List the items that have moved since `plan`, with the columns that they had."""
    n_changed = 0
    for item in rosters.order:
        if place.labels[item] != rosters.labels[item]:
            rosters.items[n_changed], rosters.columns[n_changed] = item, rosters.labels[item]
            n_changed += 1
    return n_changed


@subroutine
def pool_neighbours(place: Placement, rosters: Rosters, n_changed: int) -> int:
    """Pool the least decided items that the listed changes concern, and then those changed."""
    labels, touched = place.labels, rosters.tally
    for column in range(len(place.sizes)):
        touched[column] = place.sizes[column] == 1
    touched[ALONE] = 1
    for item in rosters.items[:n_changed]:
        touched[rosters.labels[item]] = touched[labels[item]] = 1
    n_near = 0
    for item in rosters.order:
        rival = place.rivals[item]
        is_near = touched[labels[item]] or (rival != ALONE and touched[rival])
        if is_near and labels[item] == rosters.labels[item]:
            rosters.pool[n_near] = item
            n_near += 1
    count = max(n_changed // 2, n_near // 64, FEWEST_RECHECKED)
    n_near = least_decided(place.margins, rosters.pool[:n_near], count, rosters.pool)
    for position in range(n_changed):
        rosters.pool[n_near + position] = rosters.items[position]
    return n_near


@subroutine
def least_decided(margins: Array, items: Array, count: int, out: Array) -> int:
    """List about ``count`` items of least margin, in their order, and say how many."""
    low, high = -np.inf, np.inf
    for item in items:
        if low < margins[item] < high and count < len(items):
            n_below = 0
            for other in items:
                n_below += margins[other] <= margins[item]
            if n_below < count:
                low = margins[item]
                continue
            high = margins[item]
            if 2 * n_below <= 3 * count:
                break
    n_listed = 0
    for item in items:
        if margins[item] <= high and n_listed < 2 * count:  # or ties could bring in all
            out[n_listed] = item
            n_listed += 1
    return n_listed
