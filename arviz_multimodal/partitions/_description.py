"""What there is to say about an estimate, item by item and cluster by cluster."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from arviz_multimodal._runtime import Array, Workers
from arviz_multimodal._runtime.simd import bare_kernel
from arviz_multimodal.partitions._crosstab import Cells, Clusters, CrossTable, tiles
from arviz_multimodal.partitions._losses import VI_LB, LossOfSums, Objective
from arviz_multimodal.partitions._packed_draws import CELL_WORK

MOST_COMPARED_CLUSTERS = 2048
DENSE_SHARE = 1 / 16  # of cells occupied, from which a dense product is the quicker


@dataclass(frozen=True)
class Description:
    draw_losses: Array
    item_losses: Array  # they sum to the expected loss
    certainty: Array
    sizes: Array
    exemplars: Array  # positions of items
    cluster_similarity: Array | None  # None when there are too many clusters to compare

    @property
    def expected_loss(self) -> float:
        return max(float(self.item_losses.sum()), 0.0)


class Grouping:
    """An estimate's clusters as the ``groups`` of items to tabulate.

    If there are too many to compare, all singletons make one last group, of size 1 all the same.
    """

    def __init__(self, labels: Array) -> None:
        self.labels = self.groups = labels
        self.cluster_sizes = self.sizes = np.bincount(labels)
        self.is_compared = len(self.sizes) <= MOST_COMPARED_CLUSTERS
        if not self.is_compared:
            is_several = self.sizes > 1
            self.groups = np.where(is_several, is_several.cumsum() - 1, is_several.sum())[labels]
            self.sizes = np.append(self.sizes[is_several], 1)[: self.groups.max() + 1]


def describe(objective: Objective, labels: Array, workers: Workers) -> Description:
    """Describe an estimate whose labels count from 0."""
    draws, grouping = objective.draws, Grouping(labels)
    clusters = Clusters.of(grouping.groups)
    sized = workers.for_work(2 * CELL_WORK * draws.codes.size)
    return describe_cells(
        objective, grouping, lambda tile: CrossTable(draws, clusters, tile), tiles(draws), sized
    )


def describe_cells(
    objective: LossOfSums,
    grouping: Grouping,
    tabulate: Callable[[slice], Cells],
    parts: list[slice],
    workers: Workers,
) -> Description:
    """The same, from the cells of each of some tiles of the draws."""
    labels, sizes, n_draws = grouping.labels, grouping.cluster_sizes, len(objective.draw_sums)

    def describe_tile(tile: slice) -> tuple[Array, Array, Array]:
        cells = tabulate(tile)
        counts = np.minimum(cells.counts, grouping.sizes[cells.clusters])
        losses, parts = _losses_and_parts(objective, cells, counts, grouping.sizes)
        # Singletons in one row have an equal claim to it.
        matched = _matched_cells(cells, counts, grouping.sizes) * (counts / cells.counts)
        by_item = cells.sum_by_item(np.array([parts, counts, matched], float))
        return losses, by_item, _pairs_joined(cells) if grouping.is_compared else np.zeros(())

    draw_losses, totals = [], np.zeros((3, len(labels)))
    joined = np.zeros((len(sizes), len(sizes)) if grouping.is_compared else ())
    for losses, by_item, pairs in workers.stream(describe_tile, parts, "Describing"):
        draw_losses.append(losses)
        totals += by_item
        joined += pairs
    totals /= n_draws
    item_losses, within, certainty = totals
    if objective.loss.kind == VI_LB:
        item_losses = np.log2(sizes[labels] * item_losses / within**2) / len(labels)
    return Description(
        np.concatenate(draw_losses),
        item_losses,
        certainty,
        sizes,
        _first_greatest(within, labels, len(sizes)),
        joined / np.outer(sizes, sizes) / n_draws if grouping.is_compared else None,
    )


def _first_greatest(values: Array, labels: Array, n_clusters: int) -> Array:
    greatest, first = np.zeros(n_clusters), np.full(n_clusters, len(labels))
    np.maximum.at(greatest, labels, values)
    tied = np.flatnonzero(values == greatest[labels])
    np.minimum.at(first, labels[tied], tied)
    return first


def _losses_and_parts(
    objective: LossOfSums, cells: Cells, counts: Array, sizes: Array
) -> tuple[Array, Array]:
    """The loss against each draw, and the part of it due to one item of each cell.

    The parts of ``vi_lb`` are not means over draws; it gets the row sizes to make them from.
    """
    terms = objective.terms
    cell_terms = terms[counts]
    joint = np.bincount(cells.draws, cell_terms, cells.n_draws)
    sums = objective.draw_sums[cells.tile], terms[sizes].sum(), joint
    losses = objective.from_sums(*sums)
    if objective.loss.kind == VI_LB:
        return losses, cells.row_sizes[cells.rows]
    a, scale = (x[cells.draws] if np.ndim(x) else x for x in objective.weights(*sums))
    shared = cell_terms / counts
    separated = (terms[cells.row_sizes] / cells.row_sizes)[cells.rows] - shared
    joined = (terms[sizes] / sizes)[cells.clusters] - shared
    return losses, (a * separated + (2 - a) * joined) / scale


def _pairs_joined(cells: Cells) -> Array:
    """For each two clusters, how often the draws join an item of one with an item of the other."""
    shape = len(cells.starts) - 1, len(cells.row_sizes)
    if len(cells.rows) < DENSE_SHARE * shape[0] * shape[1]:
        listed = sparse.csr_array((cells.counts.astype(float), cells.rows, cells.starts), shape)
        return (listed @ listed.T).toarray()
    counts = np.zeros(shape)
    counts[cells.clusters, cells.rows] = cells.counts
    return counts @ counts.T


def _matched_cells(cells: Cells, counts: Array, sizes: Array) -> Array:
    """Cells of the one-to-one matching of each draw's clusters that keeps most items in place."""
    is_first = np.ones(len(counts) + 1, bool)
    is_first[1:-1] = (cells.draws[1:] != cells.draws[:-1]) | (sizes == 1)[cells.clusters[1:]]
    is_first[cells.starts] = True
    starts = np.flatnonzero(is_first)
    chosen, matched = np.full(len(starts) - 1, -1), np.zeros(len(counts) + 1)
    _match(starts, cells.rows, counts, chosen, np.full((6, len(cells.row_sizes)), -1))
    matched[chosen] = 1.0
    return matched[:-1]


@bare_kernel
def _match(starts: Array, rows: Array, weights: Array, chosen: Array, scratch: Array) -> None:
    """The heaviest matching of nodes to rows, by shortest augmenting paths on a sparse graph.

    A node's edges are the cells from ``starts[node]``. Its ``chosen`` cell is -1 if it has none.
    """
    owner, price, distance = scratch[0], scratch[1], scratch[2]
    via_node, via_cell, reached = scratch[3], scratch[4], scratch[5]
    for row in range(len(price)):
        price[row] = 0
    for start in range(len(chosen)):
        node, base, n_done, n_reached = start, 0, 0, 0
        least, quitter, nearest = 0, start, -1  # a path may end by leaving a node without a row
        while True:
            for cell in range(starts[node], starts[node + 1]):
                row = rows[cell]
                length = base + price[row] - weights[cell]
                if via_node[row] < 0:
                    reached[n_reached] = row
                    n_reached += 1
                elif length >= distance[row]:
                    continue
                distance[row], via_node[row], via_cell[row] = length, node, cell
            position, length = -1, least
            for index in range(n_done, n_reached):
                if distance[reached[index]] < length:
                    position, length = index, distance[reached[index]]
            if position < 0:
                break
            row = reached[position]
            if owner[row] < 0:
                least, nearest = length, row
                break
            reached[position], reached[n_done] = reached[n_done], row
            node, n_done = owner[row], n_done + 1
            base = length + weights[chosen[node]] - price[row]
            if base < least:
                least, quitter = base, node
        if nearest < 0 and quitter != start:
            nearest, chosen[quitter] = rows[chosen[quitter]], -1
        while nearest >= 0:
            node = owner[nearest] = via_node[nearest]
            before, chosen[node] = chosen[node], via_cell[nearest]
            nearest = -1 if node == start else rows[before]
        for index in range(n_reached):
            row = reached[index]
            price[row] += (least - distance[row]) * (index < n_done)
            via_node[row] = -1
