"""One partition to stand for the posterior, by any method and under any limit on clusters."""

import numpy as np

from arviz_multimodal._runtime import Array, Workers
from arviz_multimodal.errors import listing, warn
from arviz_multimodal.partitions import _shortlists as shortlists
from arviz_multimodal.partitions._losses import Loss, Objective
from arviz_multimodal.partitions._packed_draws import by_falling_size
from arviz_multimodal.partitions._search.driver import minimise
from arviz_multimodal.partitions._similarity import dense_similarity

METHODS = ("search", "draws", "linkage")
BISECTIONS = 12
HALVINGS = 8


def from_draws(objective: Objective, fewest: int, most: int, workers: Workers) -> Array:
    """The best sampled partition among those with ``fewest`` to ``most`` clusters."""
    counts = objective.draws.n_clusters
    allowed = (fewest <= counts) & (counts <= most)
    if not allowed.any():
        raise ValueError(
            f"No draw meets n_clusters or max_clusters: draws have {listing(np.unique(counts))} "
            "clusters. Ask for one of those, or use method='search'."
        )
    losses = np.where(allowed, shortlists.losses_of_draws(objective, workers), np.inf)
    return by_falling_size(objective.draws.draw(shortlists.first_least(losses)))


def from_linkage(objective: Objective, fewest: int, most: int, workers: Workers) -> Array:
    """The best cut of the average-linkage tree into ``fewest`` to ``most`` clusters."""
    similarity = dense_similarity(objective.draws.codes.T, workers)

    def best_cut(similarity: Array) -> Array:
        joins = shortlists.average_linkage(similarity)
        if fewest == most:
            return shortlists.cut(joins, most)
        losses = shortlists.losses_of_cuts(objective, joins, similarity, workers.stop)
        return shortlists.cut(joins, fewest + shortlists.first_least(losses[fewest - 1 : most]))

    return by_falling_size(workers.map(best_cut, [similarity])[0])


def with_n_clusters(
    objective: Objective, n_clusters: int, seed: int, workers: Workers
) -> tuple[Array, Objective]:
    """Find the cost ``a`` whose best partition has that many clusters. Smaller gives more."""

    def solve(a: float, max_clusters: int | None) -> tuple[Array, Objective]:
        weighted = Objective(objective.draws, Loss(objective.loss.name, a))
        return minimise(weighted, max_clusters, np.random.default_rng(seed), workers), weighted

    low, high, a = 0.0, 2.0, objective.loss.a
    for _ in workers.progress(range(BISECTIONS), "Finding a"):
        labels, weighted = solve(a, None)
        if labels.max() + 1 == n_clusters:
            return labels, weighted
        low, high = (a, high) if labels.max() + 1 > n_clusters else (low, a)
        a = (low + high) / 2
    for a in low / 2.0 ** np.arange(HALVINGS if low else 1):
        labels, weighted = solve(a, n_clusters)
        if labels.max() + 1 == n_clusters:
            warn(
                f"No cost a was found that gives n_clusters={n_clusters} by itself: the number "
                f"jumps past that near a={high:.3g}. This is the best partition at a={a:.3g} "
                f"under a limit of {n_clusters}."
            )
            return labels, weighted
    raise ValueError(
        f"The draws support no partition with n_clusters={n_clusters}: even with free "
        f"separations the best has {labels.max() + 1}. Ask for fewer, or use method='linkage'."
    )
