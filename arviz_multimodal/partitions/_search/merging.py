"""Merges of whole clusters under VI.

Between rival modes, VI can favour a union that none of its items would join alone, and that only
gains once several clusters are in it. Neither sweeps nor kicks find that.
"""

import numpy as np

from arviz_multimodal._runtime import Array
from arviz_multimodal.partitions._crosstab import Clusters, CrossTable, tiles
from arviz_multimodal.partitions._losses import Objective
from arviz_multimodal.partitions._packed_draws import Partitions, by_falling_size, spread_sample

MOST_MERGED = 64  # the largest clusters; time grows with the square of their number
LOOKUPS_PER_LABEL, FREE_LOOKUPS = 2, 100_000  # which keeps this to a few sweeps' time
FEWEST_DRAWS = 16


def best_merger(objective: Objective, labels: Array, rng: np.random.Generator) -> Array | None:
    """Merge the cheapest pair until one cluster is left, and give the best partition on the way.

    None if that is the first. Labels go by falling size. Many clusters are judged on few draws.
    """
    draws, sizes = objective.draws, np.bincount(labels)[:MOST_MERGED]
    if len(sizes) == 1:
        return None
    lookups = max(LOOKUPS_PER_LABEL * draws.codes.size, FREE_LOOKUPS)
    n_draws = max(int(lookups / (draws.n_clusters.mean() * len(sizes) ** 2)), FEWEST_DRAWS)
    if n_draws < draws.n_draws:
        draws = draws.take(spread_sample(draws.n_draws, n_draws, rng))
    # The estimate's own sum enters as one more row.
    counts = np.vstack([_cross_table(draws, labels, len(sizes)), sizes])
    weights = np.append(np.full(len(counts) - 1, -2 / draws.n_draws), 2 - objective.loss.a)
    terms = objective.terms

    def costs_with(cluster: int) -> Array:
        rows = np.flatnonzero(counts[:, cluster])
        others = counts[rows]
        own, others[:, cluster] = others[:, [cluster]], 0
        rises = terms[others + own] - terms[others] - terms[own]
        return np.where(others[-1] > 0, np.einsum("r,rc->c", weights[rows], rises), np.inf)

    costs = np.array([costs_with(cluster) for cluster in range(len(sizes))])
    owners, best, total, least = np.arange(labels.max() + 1), None, 0.0, 0.0
    for _ in range(len(sizes) - 1):
        kept, gone = divmod(int(costs.argmin()), len(sizes))
        total += costs[kept, gone]
        owners = np.where(owners == gone, kept, owners)
        if total < least:
            best, least = owners, total
        counts[:, kept] += counts[:, gone]
        counts[:, gone] = 0
        costs[gone] = costs[:, gone] = np.inf
        costs[kept] = costs[:, kept] = costs_with(kept)
    return None if best is None else by_falling_size(best[labels])


def _cross_table(draws: Partitions, labels: Array, n_clusters: int) -> Array:
    """``(row, cluster)`` counts of the first clusters. A row that has only one changes no cost."""
    clusters, parts = Clusters.of(np.minimum(labels, n_clusters)), []
    for tile in tiles(draws):
        cells = CrossTable(draws, clusters, tile)
        rows = cells.rows[: cells.starts[n_clusters]]
        is_shared = np.bincount(rows) > 1
        kept = np.flatnonzero(is_shared[rows])
        counts = np.zeros((is_shared.sum(), n_clusters), np.int64)
        counts[is_shared.cumsum()[rows[kept]] - 1, cells.clusters[kept]] = cells.counts[kept]
        parts.append(counts)
    return np.vstack(parts)
