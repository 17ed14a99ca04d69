"""The fast table for VI and Binder, when draws have a moderate number of clusters.

For each cluster of each draw, it holds what one more item would add to the joint sum in each
column. Columns lie side by side, so pricing an item against sixteen costs one vector addition
per draw. The counts are those of Dahl, Johnson and Müller (2022).
"""

from typing import NamedTuple

import numpy as np

from arviz_multimodal._runtime import Array, inlined, simd, subroutine
from arviz_multimodal._runtime.simd import LANES
from arviz_multimodal.partitions._losses import Objective
from arviz_multimodal.partitions._packed_draws import Partitions
from arviz_multimodal.partitions._search.table import (
    ALONE,
    Placement,
    choose,
    columns_in_use,
    sum_of_terms,
)

MOST_DRAW_CLUSTERS = 160  # with more, most of the table would be zeros
MOST_BYTES, BYTES_PER_CELL = 2**30, 8
DRAWS_PER_SUM = 256  # single-precision sums are kept this short, to stay accurate
ROUNDING = 5e-5  # bounds the relative error of a difference of costs made from those sums
TOLERANCE = 1e-10
CLEAR_MARGIN = 1.0  # below it, a margin is made exact, since close calls are ranked by it
LARGEST_RISE = 2.0  # of a step from one count to the next, for both losses
PASS_WORK, MOVE_WORK = 0.5, 1.2  # for each draw


class Counts(NamedTuple):
    codes: Array
    terms: Array
    steps: Array  # term(n + 1) - term(n)
    counts: Array  # (block, row * lane); a column is block * LANES + lane
    gains: Array  # steps[counts], in single precision
    joint_sums: Array
    costs: Array  # scratch space
    lanes: Array  # scratch space
    a: float
    counts_pairs: bool
    mean_draw_sum: float
    scale: float


def dense_columns(draws: Partitions, start: Array, most_singletons: int, fewest: int) -> int:
    """How many columns a dense table should have, or 0 where it would be wasteful.

    Singletons get room if there are at most ``most_singletons``. Those without it stay `ALONE`.
    """
    sizes = np.bincount(start + 1)[1:]
    n_groups, n_singletons = np.count_nonzero(sizes > 1), np.count_nonzero(sizes == 1)
    needed = 2 * int(max(n_groups, draws.n_clusters.max()))
    affordable = max(MOST_BYTES // BYTES_PER_CELL, draws.codes.size) // _n_rows(draws)
    if draws.offsets[-1] > MOST_DRAW_CLUSTERS * draws.n_draws or needed > affordable:
        return 0
    wanted = max(needed + 2 * int(n_singletons if n_singletons <= most_singletons else 0), fewest)
    return min(LANES * -(-wanted // LANES), affordable)


def empty(objective: Objective, n_columns: int) -> Counts:
    draws, loss = objective.draws, objective.loss
    shape = (-(-n_columns // LANES), _n_rows(draws) * LANES)
    return Counts(
        draws.codes,
        objective.terms,
        objective.steps,
        simd.aligned_zeros(shape, np.uint32),
        simd.aligned_zeros(shape, np.float32),
        np.zeros(draws.n_draws),
        np.zeros(shape[0] * LANES),
        np.zeros(LANES, np.float32),
        loss.a,
        loss.counts_pairs,
        float(objective.draw_sums.mean()),
        objective.weights(0.0, 0.0, 0.0)[1],
    )


def _n_rows(draws: Partitions) -> int:
    return int(draws.n_clusters.max()) * draws.n_draws


@subroutine
def row_of(codes: Array, draw: int) -> np.uint64:
    """Rows go by code and then by draw. An item's code changes little, so its rows are close."""
    return np.uint64(codes[np.uint64(draw)]) * np.uint64(len(codes)) + np.uint64(draw)


@subroutine
def prefetch_next(codes: Array, items: Array, position: int) -> None:
    simd.prefetch(codes, items[min(position + 2, len(items) - 1)], 0, codes.shape[1])


@subroutine
def loss(table: Counts, place: Placement) -> float:
    joint = 0.0
    for joint_sum in table.joint_sums:
        joint += joint_sum
    sums = table.a * table.mean_draw_sum + (2 - table.a) * sum_of_terms(table.terms, place.sizes)
    return (sums - 2 * joint / len(table.joint_sums)) / table.scale


@subroutine
def assign(table: Counts, place: Placement, items: Array, columns: Array) -> None:
    """Of many items only the counts are moved, and what follows from them is then made afresh."""
    top, n_draws = columns_in_use(place.sizes), len(table.joint_sums)
    for position in range(len(items)):
        top = max(top, columns[position] + 1)
    n_cells = top * table.counts.shape[1] // LANES
    in_bulk = n_cells < len(items) * n_draws
    for position in range(len(items)):
        if place.stop[0]:
            return
        prefetch_next(table.codes, items, position)
        if in_bulk:
            _count(place, table, items[position], place.labels[items[position]], np.int32(-1))
            _count(place, table, items[position], columns[position], np.int32(1))
            place.labels[items[position]] = columns[position]
        else:
            move(place, table, items[position], columns[position])
    if in_bulk:
        place.work[0] += MOVE_WORK * n_cells
        _follow_counts(table, top)


@subroutine
def _count(place: Placement, table: Counts, item: int, column: int, change: np.int32) -> None:
    if column != ALONE:
        codes, counts = table.codes[item], table.counts[column // LANES, column % LANES :]
        place.sizes[column] += change
        place.work[0] += PASS_WORK * len(codes)
        for draw in range(len(codes)):
            counts[np.uint64(LANES) * row_of(codes, draw)] += change


@subroutine
def _follow_counts(table: Counts, top: int) -> None:
    sums = table.joint_sums
    for draw in range(len(sums)):
        sums[draw] = 0.0
    for block in range((top + LANES - 1) // LANES):
        counts, gains = table.counts[block], table.gains[block]
        n_lanes = np.uint64(min(top - block * LANES, LANES))
        for first in range(0, len(counts) // LANES, len(sums)):
            for draw in range(len(sums)):
                total, row = 0.0, np.uint64(LANES * (first + draw))
                for cell in range(row, row + n_lanes):
                    gains[cell] = table.steps[counts[cell]]
                    total += table.terms[counts[cell]]
                sums[draw] += total


@subroutine
def move(place: Placement, table: Counts, item: int, target: int) -> None:
    codes, steps, sums = table.codes[item], table.steps, table.joint_sums
    source = place.labels[item]
    place.labels[item] = target
    if source != ALONE:
        place.sizes[source] -= 1
        place.work[0] += MOVE_WORK * len(codes)
        counts = table.counts[source // LANES, source % LANES :]
        gains = table.gains[source // LANES, source % LANES :]
        for draw in range(len(codes)):
            cell = np.uint64(LANES) * row_of(codes, draw)
            count = np.uint32(counts[cell] - 1)
            step = steps[count]
            counts[cell], gains[cell] = count, step
            sums[draw] -= step
    if target != ALONE:
        place.sizes[target] += 1
        place.work[0] += MOVE_WORK * len(codes)
        counts = table.counts[target // LANES, target % LANES :]
        gains = table.gains[target // LANES, target % LANES :]
        for draw in range(len(codes)):
            cell = np.uint64(LANES) * row_of(codes, draw)
            count = np.uint32(counts[cell] + 1)
            sums[draw] += steps[counts[cell]]
            counts[cell], gains[cell] = count, steps[count]


@inlined
def _sum_gains(gains: Array, codes: Array, scratch: Array, out: Array) -> None:
    """What an item would add in each column of one block, summed over the draws."""
    for lane in range(LANES):
        out[lane] = 0.0
    for first in range(0, len(codes), DRAWS_PER_SUM):
        last = min(first + DRAWS_PER_SUM, len(codes))
        even = odd = simd.zeros_like(gains)  # two sums, so that neither waits for the other
        for draw in range(first, last - 1, 2):
            even = even + simd.load(gains, row_of(codes, draw))
            odd = odd + simd.load(gains, row_of(codes, draw + 1))
        if last & 1:
            even = even + simd.load(gains, row_of(codes, last - 1))
        simd.store(scratch, 0, even + odd)
        for lane in range(LANES):
            out[lane] += scratch[lane]


@inlined
def _price_roughly(place: Placement, table: Counts, item: int, top: int) -> int:
    """Fill in the cost of joining each column, and return the size of the largest priced.

    The item's own column counts it, so the cost there is exact under Binder, and under VI a bound.
    """
    own, codes, sizes, costs = place.labels[item], table.codes[item], place.sizes, table.costs
    n_blocks, weight = (top + LANES - 1) // LANES, 2 / len(codes)
    least, largest = np.inf if place.capped else 0.0, 1
    block = max(own, 0) // LANES - 1
    for _ in range(n_blocks):
        block = block + 1 if block + 1 < n_blocks else 0
        low, high = block * LANES, min(block * LANES + LANES, top)
        size = 0
        for column in range(low, high):
            size = max(size, sizes[column])
            costs[column] = np.inf
        # Skip clusters too small to beat the best so far, even if the item always joined them.
        if size == 0 or -table.a * table.steps[size] > least:
            continue
        largest = max(largest, size)
        place.work[0] += PASS_WORK * len(codes) + 50
        _sum_gains(table.gains[block], codes, table.lanes, costs[low:])
        for column in range(low, high):
            others = sizes[column] - (column == own)
            gain = weight * costs[column] - 2 * LARGEST_RISE * (column == own)
            costs[column] = (2 - table.a) * table.steps[others] - gain if others else np.inf
            least = min(least, costs[column])
    return largest


@subroutine
def _exact_cost(place: Placement, table: Counts, item: int, column: int) -> float:
    codes, itself = table.codes[item], np.uint32(column == place.labels[item])
    counts, total = table.counts[column // LANES, column % LANES :], 0.0
    place.work[0] += 2 * PASS_WORK * len(codes)
    for draw in range(len(codes)):
        total += table.steps[np.uint32(counts[np.uint64(LANES) * row_of(codes, draw)] - itself)]
    return (2 - table.a) * table.steps[place.sizes[column] - itself] - 2 * total / len(codes)


@subroutine
def sweep(table: Counts, place: Placement, items: Array) -> int:
    costs, top, n_moves = table.costs, columns_in_use(place.sizes), 0
    for position in range(len(items)):
        if place.stop[0]:
            break
        prefetch_next(table.codes, items, position)
        item = items[position]
        own = place.labels[item]
        scale = table.steps[_price_roughly(place, table, item, top)]
        is_bound, is_rough = not table.counts_pairs and own != ALONE and place.sizes[own] > 1, True
        while True:
            target = choose(place, item, costs, top, TOLERANCE * scale)
            if is_bound and (target != own or place.margins[item] < CLEAR_MARGIN):
                costs[own], is_bound = _exact_cost(place, table, item, own), False
            elif is_rough and place.margins[item] < ROUNDING * scale:
                # Too close for single precision, which could send a tied item to and fro for ever.
                least, is_rough = np.inf, False
                for column in range(top):
                    least = min(least, costs[column])
                for column in range(top):
                    if costs[column] < least + ROUNDING * scale:
                        costs[column] = _exact_cost(place, table, item, column)
            else:
                break
        if target != own:
            move(place, table, item, target)
            top, n_moves = max(top, target + 1), n_moves + 1
    return n_moves
