"""Cross-tables of one estimate against many draws, and the losses that follow from them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from arviz_multimodal._runtime import Array, blocks
from arviz_multimodal._runtime.simd import bare_kernel, prefetch
from arviz_multimodal.partitions._losses import VI_LB, Objective
from arviz_multimodal.partitions._packed_draws import Partitions, check_stop, starts_of

CELLS_PER_TILE = 2**22
FEWEST_DRAWS, MOST_DRAWS = 64, 512
FEWEST_CELLS = 2**18  # or the work around a tile would outweigh it

_NO_TERMS, _NO_SUMS, _NO_CELLS = np.empty(0), np.empty((0, 0)), np.empty((2, 0), np.int64)


@dataclass(frozen=True)
class Clusters:
    """Estimates as lists: cluster ``k`` holds ``items[starts[k] : starts[k + 1]]``.

    Each estimate has the same number of clusters, of which some may be empty.
    """

    items: Array
    starts: Array
    n_estimates: int = 1

    @classmethod
    def of(cls, labels: Array) -> "Clusters":
        """From ``(item,)`` or ``(estimate, item)`` labels that count from 0."""
        labels = labels.reshape(-1, labels.shape[-1])
        width = int(labels.max()) + 1
        keys = labels + np.arange(0, width * len(labels), width)[:, None]
        sizes = np.bincount(keys.ravel(), minlength=width * len(labels))
        # A stable sort of a narrow type is a radix sort.
        items = labels.astype(np.min_scalar_type(width), order="C").argsort(kind="stable")
        return cls(items.ravel(), starts_of(sizes), len(labels))

    @property
    def sizes(self) -> Array:
        return self.starts[1:] - self.starts[:-1]


class Cells(ABC):
    """The occupied cells of the cross-tables of an estimate with a tile of draws.

    They are listed by cluster and then by draw. Rows and draws are counted from the tile's first.
    """

    def __init__(
        self, tile: slice, offsets: Array, row_sizes: Array, starts: Array, cells: Array
    ) -> None:
        self.tile, self.offsets, self.row_sizes, self.starts = tile, offsets, row_sizes, starts
        self.n_draws = tile.stop - tile.start
        self.rows, self.counts = cells
        self.clusters = np.arange(len(starts) - 1).repeat(starts[1:] - starts[:-1])
        self.draws = np.arange(self.n_draws).repeat(offsets[1:] - offsets[:-1])[self.rows]

    @abstractmethod
    def sum_by_item(self, values: Array) -> Array:
        """Three quantities of each cell, ``(3, cell)``, summed over the cells of each item."""


class CrossTable(Cells):
    """The cells of draws that are in memory."""

    def __init__(self, draws: Partitions, clusters: Clusters, tile: slice) -> None:
        offsets = _tile_offsets(draws, tile)
        self._layout = draws.codes, tile.start, offsets, clusters.items, clusters.starts
        room = np.minimum(clusters.sizes * (tile.stop - tile.start), offsets[-1]).sum()
        cells, starts = np.empty((2, room + 1), np.int64), np.zeros_like(clusters.starts)
        _cross(*self._layout, np.zeros(offsets[-1], np.uint32), _NO_TERMS, _NO_SUMS, cells, starts)
        row_sizes = draws.row_sizes[draws.offsets[tile.start] : draws.offsets[tile.stop]]
        super().__init__(tile, offsets, row_sizes, starts, cells[:, : starts[-1]])

    def sum_by_item(self, values: Array) -> Array:
        totals, by_row = np.empty((3, len(self._layout[0]))), np.empty(4 * len(self.row_sizes))
        _spread(*self._layout, self.rows, self.starts, values, by_row, totals)
        return totals


def tiles(draws: Partitions, first: int = 0) -> list[slice]:
    """Runs of draws whose counts stay in cache, and which take a moment at most."""
    size = min(max(CELLS_PER_TILE // draws.n_items, FEWEST_DRAWS), MOST_DRAWS)
    size = max(size, FEWEST_CELLS // draws.n_items)
    return [slice(first + b.start, first + b.stop) for b in blocks(draws.n_draws - first, size)]


def joint_sums(objective: Objective, clusters: Clusters, stop: Array, first: int = 0) -> Array:
    """``(estimate, draw)`` sums of the loss's term over cross-tables, from draw ``first`` on."""
    draws = objective.draws
    sums = np.zeros((clusters.n_estimates, draws.n_draws))
    for tile in tiles(draws, first):
        check_stop(stop)
        offsets = _tile_offsets(draws, tile)
        layout = draws.codes, tile.start, offsets, clusters.items, clusters.starts
        counts = np.zeros(offsets[-1], np.uint32)
        _cross(*layout, counts, objective.terms, sums, _NO_CELLS, clusters.starts)
    return sums[:, first:]


def losses_by_draw(objective: Objective, labels: Array, stop: Array) -> Array:
    """Loss against each draw of one estimate or a stack of them, whose labels count from 0."""
    clusters = Clusters.of(labels)
    own = objective.terms[clusters.sizes].reshape(clusters.n_estimates, -1).sum(1, keepdims=True)
    losses = objective.from_sums(objective.draw_sums, own, joint_sums(objective, clusters, stop))
    return losses.reshape(*labels.shape[:-1], -1)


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
        sizes = clusters.sizes[table.clusters], table.row_sizes[table.rows], table.counts
        totals += table.sum_by_item(np.array(sizes, float))
    size, anywhere, within = totals / draws.n_draws
    return np.log2(size * anywhere / within**2) / draws.n_items


def _tile_offsets(draws: Partitions, tile: slice) -> Array:
    # Unsigned indices spare the kernels numba's test for negative ones.
    offsets = draws.offsets[tile.start : tile.stop + 1]
    return (offsets - offsets[0]).astype(np.uint32)


@bare_kernel
def _cross(
    codes: Array,
    first_draw: int,
    offsets: Array,
    items: Array,
    starts: Array,
    counts: Array,
    terms: Array,
    sums: Array,
    cells: Array,
    cell_starts: Array,
) -> None:
    """List the rows and counts of ``cells`` if there is room; else add ``terms`` to ``sums``."""
    n_draws, listing = len(offsets) - 1, cells.shape[1] > 0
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
        by_rows = len(counts) < 2 * (high - low) * n_draws
        estimate = cluster * len(sums) // (len(starts) - 1)
        for draw in range(n_draws):
            total = 0.0
            for step in range(offsets[draw + 1] - offsets[draw] if by_rows else high - low):
                code = step if by_rows else codes[items[low + step], first_draw + draw]
                row = np.uint32(offsets[draw] + code)
                if listing:
                    cells[0, np.uint64(n_cells)], cells[1, np.uint64(n_cells)] = row, counts[row]
                    n_cells += counts[row] > 0
                else:
                    total += terms[counts[row]]
                counts[row] = 0
            if not listing:
                sums[estimate, first_draw + draw] += total
        if listing:
            cell_starts[cluster + 1] = n_cells


@bare_kernel
def _spread(
    codes: Array,
    first_draw: int,
    offsets: Array,
    items: Array,
    starts: Array,
    rows: Array,
    cell_starts: Array,
    values: Array,
    by_row: Array,
    totals: Array,
) -> None:
    """Two items at a time, so that neither waits for its own sums."""
    n_draws = len(offsets) - 1
    one, two, four = np.uint64(1), np.uint64(2), np.uint64(4)
    for cluster in range(len(starts) - 1):
        for cell in range(cell_starts[cluster], cell_starts[cluster + 1]):
            for quantity in range(3):
                by_row[4 * rows[cell] + quantity] = values[quantity, cell]
        end = starts[cluster + 1]
        for position in range(starts[cluster], end, 2):
            for ahead in range(position + 4, min(position + 6, len(items))):
                prefetch(codes, items[ahead], first_draw, n_draws)
            left, right = items[position], items[min(position + 1, end - 1)]
            left_codes, right_codes = codes[left, first_draw:], codes[right, first_draw:]
            a = b = c = x = y = z = 0.0
            for draw in range(n_draws):
                i = four * (offsets[draw] + left_codes[draw])
                j = four * (offsets[draw] + right_codes[draw])
                a, b, c = a + by_row[i], b + by_row[i + one], c + by_row[i + two]
                x, y, z = x + by_row[j], y + by_row[j + one], z + by_row[j + two]
            totals[0, left], totals[1, left], totals[2, left] = a, b, c
            totals[0, right], totals[1, right], totals[2, right] = x, y, z
