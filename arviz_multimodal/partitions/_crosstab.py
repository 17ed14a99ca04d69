"""Cross-tables of one estimate against many draws, and the losses that follow from them."""

from dataclasses import dataclass

import numpy as np

from arviz_multimodal._runtime import Array, blocks, kernel
from arviz_multimodal._runtime.simd import prefetch
from arviz_multimodal.partitions._losses import VI_LB, Objective
from arviz_multimodal.partitions._packed_draws import Partitions, check_stop, starts_of

CELLS_PER_TILE = 2**22
FEWEST_DRAWS, MOST_DRAWS = 64, 1024


@dataclass(frozen=True)
class Clusters:
    """An estimate as lists: cluster ``k`` holds ``items[starts[k] : starts[k + 1]]``."""

    items: Array
    starts: Array

    @classmethod
    def of(cls, labels: Array) -> "Clusters":
        """From labels that count from 0."""
        sizes = np.bincount(labels)
        # A stable sort of a narrow type is a radix sort.
        narrow = labels.astype(np.min_scalar_type(len(sizes)))
        return cls(np.argsort(narrow, kind="stable"), starts_of(sizes))

    @property
    def sizes(self) -> Array:
        return np.diff(self.starts)

    def members(self, cluster: int) -> Array:
        return self.items[self.starts[cluster] : self.starts[cluster + 1]]


class CrossTable:
    """The occupied cells of the cross-tables of an estimate with a tile of draws.

    Cells are listed cluster by cluster, and rows and draws are counted from the tile's first.
    """

    def __init__(self, draws: Partitions, clusters: Clusters, tile: slice) -> None:
        self._codes, self._clusters, self.tile = draws.codes, clusters, tile
        self.offsets = _tile_offsets(draws, tile)
        self.row_sizes = draws.row_sizes[draws.offsets[tile.start] : draws.offsets[tile.stop]]
        self.n_draws = tile.stop - tile.start
        room = np.minimum(clusters.sizes * self.n_draws, self.offsets[-1]).sum()
        cells = np.empty((room, 2), np.int64)
        self.starts = np.zeros_like(clusters.starts)
        _cross(*self._layout(), np.empty(0), np.empty(0), cells, self.starts)
        self.rows, self.counts = cells[: self.starts[-1]].T.copy()
        self.clusters = np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))
        self.draws = np.repeat(np.arange(self.n_draws), np.diff(self.offsets))[self.rows]

    def sum_by_item(self, first: Array, second: Array, third: Array) -> Array:
        """Three quantities of each cell, summed over the cells that each item lies in."""
        totals = np.zeros((3, len(self._codes)))
        values = np.column_stack([first, second, third]).astype(np.float64, copy=False)
        _spread(*self._layout(), self.rows, self.starts, values, totals)
        return totals

    def _layout(self) -> tuple[Array, int, Array, Array, Array]:
        clusters = self._clusters
        return self._codes, self.tile.start, self.offsets, clusters.items, clusters.starts


def tiles(draws: Partitions, first: int = 0) -> list[slice]:
    """Runs of draws whose counts stay in cache, and which take a moment at most."""
    size = min(max(CELLS_PER_TILE // draws.n_items, FEWEST_DRAWS), MOST_DRAWS)
    return [slice(first + b.start, first + b.stop) for b in blocks(draws.n_draws - first, size)]


def joint_sums(objective: Objective, clusters: Clusters, stop: Array, first: int = 0) -> Array:
    """Sum of the loss's term over the cross-table with each draw from ``first`` on."""
    draws = objective.draws
    sums, no_cells = np.zeros(draws.n_draws), np.empty((0, 2), np.int64)
    for tile in tiles(draws, first):
        check_stop(stop)
        layout = tile.start, _tile_offsets(draws, tile), clusters.items, clusters.starts
        _cross(draws.codes, *layout, objective.terms, sums[tile], no_cells, clusters.starts)
    return sums[first:]


def losses_by_draw(objective: Objective, labels: Array, stop: Array) -> Array:
    """Loss of an estimate, whose labels count from 0, against each draw."""
    clusters = Clusters.of(labels)
    estimate_sum = objective.terms[clusters.sizes].sum()
    joint = joint_sums(objective, clusters, stop)
    return objective.from_sums(objective.draw_sums, estimate_sum, joint)


def mean_loss(objective: Objective, labels: Array, stop: Array) -> float:
    """Expected loss of an estimate whose labels count from 0."""
    if objective.loss.kind == VI_LB:
        return float(vi_lb_by_item(objective.draws, labels, stop).sum())
    return float(losses_by_draw(objective, labels, stop).mean())


def vi_lb_by_item(draws: Partitions, labels: Array, stop: Array) -> Array:
    """Each item's term of Wade and Ghahramani's approximation, with no similarity matrix."""
    clusters = Clusters.of(labels)
    totals = np.zeros((3, draws.n_items))
    for tile in tiles(draws):
        check_stop(stop)
        table = CrossTable(draws, clusters, tile)
        sizes = clusters.sizes[table.clusters]
        totals += table.sum_by_item(sizes, table.row_sizes[table.rows], table.counts)
    size, anywhere, within = totals / draws.n_draws
    return np.log2(size * anywhere / within**2) / draws.n_items


def _tile_offsets(draws: Partitions, tile: slice) -> Array:
    # Unsigned indices spare the kernels numba's test for negative ones.
    offsets = draws.offsets[tile.start : tile.stop + 1]
    return (offsets - offsets[0]).astype(np.uint32)


@kernel
def _cross(
    codes: Array,
    first_draw: int,
    offsets: Array,
    items: Array,
    starts: Array,
    terms: Array,
    sums: Array,
    cells: Array,
    cell_starts: Array,
) -> None:
    """List the (row, count) ``cells`` if there is room for any; else add ``terms`` to ``sums``."""
    n_draws, listing = len(offsets) - 1, len(cells) > 0
    counts = np.zeros(offsets[n_draws], np.uint32)
    n_cells = 0
    for cluster in range(len(starts) - 1):
        low, high = starts[cluster], starts[cluster + 1]
        if high - low < 2 and not listing:
            continue
        for position in range(low, high):
            prefetch(codes, items[min(position + 4, len(items) - 1)], first_draw, n_draws)
            item_codes = codes[items[position], first_draw:]
            for draw in range(n_draws):
                counts[offsets[draw] + item_codes[draw]] += 1
        # Collect and clear the counts, by rows or by items, whichever are fewer.
        by_rows = len(counts) < (high - low) * n_draws
        for draw in range(n_draws):
            total = 0.0
            for step in range(offsets[draw + 1] - offsets[draw] if by_rows else high - low):
                code = step if by_rows else codes[items[low + step], first_draw + draw]
                row = np.uint32(offsets[draw] + code)
                if not listing:
                    total += terms[counts[row]]
                elif counts[row]:
                    cells[n_cells, 0], cells[n_cells, 1] = row, counts[row]
                    n_cells += 1
                counts[row] = 0
            if not listing:
                sums[draw] += total
        if listing:
            cell_starts[cluster + 1] = n_cells


@kernel
def _spread(
    codes: Array,
    first_draw: int,
    offsets: Array,
    items: Array,
    starts: Array,
    rows: Array,
    cell_starts: Array,
    values: Array,
    totals: Array,
) -> None:
    n_draws = len(offsets) - 1
    by_row = np.zeros((offsets[n_draws], 3))
    for cluster in range(len(starts) - 1):
        for cell in range(cell_starts[cluster], cell_starts[cluster + 1]):
            for quantity in range(3):
                by_row[rows[cell], quantity] = values[cell, quantity]
        for position in range(starts[cluster], starts[cluster + 1]):
            prefetch(codes, items[min(position + 4, len(items) - 1)], first_draw, n_draws)
            item = items[position]
            item_codes = codes[item, first_draw:]
            first = second = third = 0.0
            for draw in range(n_draws):
                row = offsets[draw] + item_codes[draw]
                first += by_row[row, 0]
                second += by_row[row, 1]
                third += by_row[row, 2]
            totals[0, item], totals[1, item], totals[2, item] = first, second, third
