"""What there is to say about an estimate, item by item and cluster by cluster."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from arviz_multimodal._runtime import Array, Workers
from arviz_multimodal.partitions._crosstab import Clusters, CrossTable, tiles
from arviz_multimodal.partitions._losses import VI_LB, Objective

MOST_COMPARED_CLUSTERS = 2048
DRAWS_PER_MATCHING = 64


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


def describe(objective: Objective, labels: Array, workers: Workers) -> Description:
    """Describe an estimate whose labels count from 0."""
    draws, clusters = objective.draws, Clusters.of(labels)
    sizes, compared = clusters.sizes, len(clusters.sizes) <= MOST_COMPARED_CLUSTERS

    def describe_tile(tile: slice) -> tuple[Array, Array, Array]:
        table = CrossTable(draws, clusters, tile)
        losses, parts = _losses_and_parts(objective, table, sizes)
        by_item = table.sum_by_item(parts, table.counts, _matched_cells(table, sizes))
        return losses, by_item, _pairs_joined(table, len(sizes)) if compared else np.zeros(())

    draw_losses, totals = [], np.zeros((3, draws.n_items))
    joined = np.zeros((len(sizes), len(sizes)) if compared else ())
    for losses, by_item, pairs in workers.stream(describe_tile, tiles(draws), "Describing"):
        draw_losses.append(losses)
        totals += by_item
        joined += pairs
    item_losses, within, certainty = totals / draws.n_draws
    if objective.loss.kind == VI_LB:
        item_losses = np.log2(sizes[labels] * item_losses / within**2) / draws.n_items
    return Description(
        np.concatenate(draw_losses),
        item_losses,
        certainty,
        sizes,
        np.lexsort((-within, labels))[clusters.starts[:-1]],
        joined / np.outer(sizes, sizes) / draws.n_draws if compared else None,
    )


def _losses_and_parts(objective: Objective, table: CrossTable, sizes: Array) -> tuple[Array, Array]:
    """The loss against each draw, and the part of it due to one item of each cell.

    The parts of ``vi_lb`` are not means over draws; it gets the row sizes to make them from.
    """
    terms, row_sizes = objective.terms, table.row_sizes[table.rows]
    cell_terms = terms[table.counts]
    joint = np.bincount(table.draws, cell_terms, table.n_draws)
    sums = objective.draw_sums[table.tile], terms[sizes].sum(), joint
    losses = objective.from_sums(*sums)
    if objective.loss.kind == VI_LB:
        return losses, row_sizes
    a, scale = (x[table.draws] if np.ndim(x) else x for x in objective.weights(*sums))
    shared = cell_terms / table.counts
    separated = (terms[table.row_sizes] / table.row_sizes)[table.rows] - shared
    joined = (terms[sizes] / sizes)[table.clusters] - shared
    return losses, (a * separated + (2 - a) * joined) / scale


def _matched_cells(table: CrossTable, sizes: Array) -> Array:
    """Cells of the one-to-one matching of each draw's clusters that keeps most items in place."""
    columns = table.draws * len(sizes) + table.clusters
    # A cell that outweighs the rest of its row and column together is in every best matching.
    matched = 3 * table.counts > table.row_sizes[table.rows] + sizes[table.clusters]
    row_taken = np.zeros(len(table.row_sizes), bool)
    column_taken = np.zeros(table.n_draws * len(sizes), bool)
    row_taken[table.rows[matched]] = column_taken[columns[matched]] = True
    open_cells = np.flatnonzero(~row_taken[table.rows] & ~column_taken[columns])
    # The solver's time grows faster than its input, so it gets a few draws at a time.
    batches = table.draws[open_cells] // DRAWS_PER_MATCHING
    for batch in np.unique(batches):
        cells = open_cells[batches == batch]
        matched[cells] = _heaviest_matching(table.rows[cells], columns[cells], table.counts[cells])
    return matched


def _heaviest_matching(rows: Array, columns: Array, weights: Array) -> Array:
    rows, columns = (np.unique(ends, return_inverse=True)[1] for ends in (rows, columns))
    # Each row gets a spare column of its own, which stands for leaving it unmatched.
    spare = np.arange(rows.max() + 1)
    edges = np.append(rows, spare), np.append(columns, spare + columns.max() + 1)
    costs = weights.max() + 1.0 - np.append(weights, np.zeros(len(spare)))
    graph = sparse.csr_array((costs, tuple(ends.astype(np.int32) for ends in edges)))
    return min_weight_full_bipartite_matching(graph)[1][rows] == columns


def _pairs_joined(table: CrossTable, n_clusters: int) -> Array:
    """For each two clusters, how often the draws join an item of one with an item of the other."""
    shape = n_clusters, len(table.row_sizes)
    counts = sparse.csr_array((table.counts.astype(np.float64), table.rows, table.starts), shape)
    return (counts @ counts.T).toarray()
