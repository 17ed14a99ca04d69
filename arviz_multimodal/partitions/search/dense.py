"""The fast table for VI and Binder, when draws have a moderate number of clusters.

For each cluster of each draw, it holds what one more item would add to the joint sum in each
column. Columns lie side by side, so pricing an item against sixteen costs one vector addition
per draw. The counts are those of Dahl, Johnson and Müller (2022).
"""

from typing import NamedTuple

import numpy as np

from arviz_multimodal.partitions import simd
from arviz_multimodal.partitions.encoding import Partitions
from arviz_multimodal.partitions.losses import Objective
from arviz_multimodal.partitions.search.table import (
    ALONE,
    Placement,
    Table,
    choose,
    columns_in_use,
)
from arviz_multimodal.partitions.simd import LANES, subroutine
from arviz_multimodal.runtime import Array, kernel, summing_kernel

MOST_DRAW_CLUSTERS = 160  # with more, most of the table would be zeros
FEWEST_COLUMNS = 1024
MOST_BYTES, BYTES_PER_CELL = 2**30, 8
DRAWS_PER_SUM = 128  # single-precision sums are kept this short, to stay accurate
TOLERANCE = 3e-7  # relative; just above the error of those sums
LARGEST_RISE = 2.0  # of a step from one count to the next, for both losses


class Counts(NamedTuple):
    codes: Array
    offsets: Array
    steps: Array  # term(n + 1) - term(n)
    counts: Array  # (block, row * lane), where a column is block * LANES + lane
    gains: Array  # steps[counts], in single precision
    joint_sums: Array


def dense_columns(draws: Partitions, start: Array) -> int:
    """How many columns a dense table should have, or 0 where it would be wasteful.

    Only the columns in use take memory and time. Singletons beyond them stay `ALONE`.
    """
    n_groups = np.count_nonzero(np.bincount(start + 1)[1:] > 1)
    needed = 2 * int(max(n_groups, draws.n_clusters.max()))
    affordable = max(MOST_BYTES // BYTES_PER_CELL, draws.codes.size) // len(draws.row_sizes)
    if draws.n_clusters.mean() > MOST_DRAW_CLUSTERS or needed > affordable:
        return 0
    return min(max(needed, FEWEST_COLUMNS), affordable)


class DenseTable(Table):
    def __init__(self, objective: Objective, n_columns: int, capped: bool, stop: Array) -> None:
        super().__init__(objective, n_columns, capped, stop)
        draws = objective.draws
        shape = (-(-n_columns // LANES), len(draws.row_sizes) * LANES)
        self._counts = Counts(
            draws.codes,
            draws.offsets.astype(np.uint32),
            np.diff(objective.terms),
            simd.aligned_zeros(shape, np.uint32),
            simd.aligned_zeros(shape, np.float32),
            self.joint_sums,
        )

    def work_per_item(self) -> float:
        return self.objective.draws.n_draws * (1 + np.count_nonzero(self.sizes) / 64) + 100

    def _assign(self, items: Array, columns: Array) -> None:
        _assign(self.placement, self._counts, items, columns)

    def _sweep(self, items: Array) -> int:
        loss = self.objective.loss
        return _sweep(self.placement, self._counts, items, loss.a, loss.counts_pairs)


@kernel
def _assign(place: Placement, table: Counts, items: Array, columns: Array) -> None:
    for position in range(len(items)):
        if place.stop[0]:
            return
        _move(place, table, items[position], columns[position])


@subroutine
def _move(place: Placement, table: Counts, item: int, target: int) -> None:
    codes, offsets, steps, sums = table.codes[item], table.offsets, table.steps, table.joint_sums
    source = place.labels[item]
    place.labels[item] = target
    if source != ALONE:
        place.sizes[source] -= 1
        counts = table.counts[source // LANES, source % LANES :]
        gains = table.gains[source // LANES, source % LANES :]
        for draw in range(len(codes)):
            cell = np.uint64(LANES) * (offsets[draw] + codes[draw])
            count = np.uint32(counts[cell] - 1)
            step = steps[count]
            counts[cell], gains[cell] = count, step
            sums[draw] -= step
    if target != ALONE:
        place.sizes[target] += 1
        counts = table.counts[target // LANES, target % LANES :]
        gains = table.gains[target // LANES, target % LANES :]
        for draw in range(len(codes)):
            cell = np.uint64(LANES) * (offsets[draw] + codes[draw])
            count = np.uint32(counts[cell] + 1)
            sums[draw] += steps[counts[cell]]
            counts[cell], gains[cell] = count, steps[count]


@subroutine
def _mean_gains(gains: Array, offsets: Array, codes: Array, scratch: Array, out: Array) -> None:
    """What an item would add in each column of one block, averaged over the draws."""
    for lane in range(LANES):
        out[lane] = 0.0
    for first in range(0, len(codes), DRAWS_PER_SUM):
        starts, labels = offsets[first:], codes[first : first + DRAWS_PER_SUM]
        even = odd = simd.zeros_like(gains)  # two sums, so that neither waits for the other
        for pair in range(len(labels) >> 1):
            draw = np.uint32(2 * pair)
            even = simd.add(even, simd.load(gains, starts[draw] + labels[draw]))
            draw = np.uint32(2 * pair + 1)
            odd = simd.add(odd, simd.load(gains, starts[draw] + labels[draw]))
        if len(labels) & 1:
            even = simd.add(even, simd.load(gains, starts[len(labels) - 1] + labels[-1]))
        simd.store(scratch, 0, simd.add(even, odd))
        for lane in range(LANES):
            out[lane] += scratch[lane]
    for lane in range(LANES):
        out[lane] /= len(codes)


@summing_kernel
def _mean_own_gain(counts: Array, offsets: Array, codes: Array, steps: Array) -> float:
    """The same for the item's own column, whose counts include it."""
    total = 0.0
    for draw in range(len(codes)):
        total += steps[np.uint32(counts[np.uint64(LANES) * (offsets[draw] + codes[draw])] - 1)]
    return total / len(codes)


@kernel
def _sweep(place: Placement, table: Counts, items: Array, a: float, counts_pairs: bool) -> int:
    sizes, steps, offsets = place.sizes, table.steps, table.offsets
    costs, scratch = np.zeros(len(table.gains) * LANES), np.zeros(LANES, np.float32)
    top, n_moves = columns_in_use(sizes), 0
    for item in items:
        if place.stop[0]:
            break
        own, codes = place.labels[item], table.codes[item]
        n_blocks = (top + LANES - 1) // LANES
        least, largest = np.inf if place.capped else 0.0, 1
        for turn in range(n_blocks):
            block = (max(own, 0) // LANES + turn) % n_blocks
            low, high = block * LANES, min(block * LANES + LANES, top)
            size = 0
            for column in range(low, high):
                size = max(size, sizes[column])
                costs[column] = np.inf
            # Clusters too small to beat the item's own, even if it always joined them.
            if size == 0 or -a * steps[size] > least:
                continue
            largest = max(largest, size)
            _mean_gains(table.gains[block], offsets, codes, scratch, costs[low:])
            for column in range(low, high):
                others = sizes[column] - (column == own)
                gain = costs[column] - LARGEST_RISE * (column == own)
                costs[column] = (2 - a) * steps[others] - 2 * gain if others else np.inf
                least = min(least, costs[column])
        tolerance = TOLERANCE * steps[largest]
        target = choose(place, item, costs, top, tolerance)
        # Under VI the own column's cost is so far only a bound, which settles clear cases.
        is_bound = not counts_pairs and own != ALONE and sizes[own] > 1
        if is_bound and (target != own or place.margins[item] < 1.0):
            counts = table.counts[own // LANES, own % LANES :]
            gain = _mean_own_gain(counts, offsets, codes, steps)
            costs[own] = (2 - a) * steps[sizes[own] - 1] - 2 * gain
            target = choose(place, item, costs, top, tolerance)
        if target != own:
            _move(place, table, item, target)
            top, n_moves = max(top, target + 1), n_moves + 1
    return n_moves
