"""Estimates chosen from a list of candidates: the draws, a tree's cuts, or all partitions."""

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform

from arviz_multimodal._runtime import Array, Workers, blocks
from arviz_multimodal.partitions._crosstab import Clusters, joint_sums, losses_by_draw, mean_loss
from arviz_multimodal.partitions._losses import VI_LB, Objective
from arviz_multimodal.partitions._packed_draws import check_stop

CANDIDATES_PER_TASK = 32
CELLS_PER_BATCH = 2**24
TIE = 1e-12


def first_least(losses: Array) -> int:
    """Position of the least loss; the first of those that differ only by rounding."""
    return int(np.argmax(losses <= losses.min() + TIE))


def expected_losses(objective: Objective, candidates: Array, stop: Array) -> Array:
    """Of ``(candidate, item)`` labels that count from 0."""
    if objective.loss.kind == VI_LB:
        return np.array([mean_loss(objective, labels, stop) for labels in candidates])
    batches = blocks(len(candidates), CELLS_PER_BATCH // objective.draws.codes.size)
    return np.concatenate([losses_by_draw(objective, candidates[b], stop).mean(1) for b in batches])


def joint_sums_of_draws(objective: Objective, chosen: slice, stop: Array) -> Array:
    """Between some draws, and all from the first of those on. Each serves in both directions."""
    clusters = Clusters.of(objective.draws.codes[:, chosen].T)
    return joint_sums(objective, clusters, stop, chosen.start)


def losses_of_draws(objective: Objective, workers: Workers) -> Array:
    """Expected loss of each draw, taken as the estimate."""
    draws, sums = objective.draws, objective.draw_sums

    def compare(chosen: slice) -> Array:
        totals = np.zeros(draws.n_draws)
        if objective.loss.kind == VI_LB:
            losses = expected_losses(objective, draws.codes[:, chosen].T, workers.stop)
            totals[chosen] = draws.n_draws * losses
            return totals
        joint, own = joint_sums_of_draws(objective, chosen, workers.stop), sums[chosen, None]
        totals[chosen] = objective.from_sums(sums[chosen.start :], own, joint).sum(axis=1)
        later = slice(chosen.stop, None)
        totals[later] = objective.from_sums(own, sums[later], joint[:, len(own) :]).sum(axis=0)
        return totals

    tasks = blocks(draws.n_draws, min(CANDIDATES_PER_TASK, CELLS_PER_BATCH // draws.codes.size))
    totals = sum(workers.stream(compare, tasks, "Comparing draws"), np.zeros(draws.n_draws))
    return totals / draws.n_draws


def average_linkage(similarity: Array) -> Array:
    """The pairs of nodes that average linkage of ``1 - similarity`` joins, in order."""
    if len(similarity) == 1:
        return np.empty((0, 2), np.int64)
    return linkage(1 - squareform(similarity, checks=False), "average")[:, :2].astype(np.int64)


def cut(joins: Array, n_clusters: int) -> Array:
    """Labels from 0 where the tree has that many clusters."""
    n_items = len(joins) + 1
    roots = np.arange(2 * n_items - n_clusters)
    for step in reversed(range(n_items - n_clusters)):
        roots[joins[step]] = roots[n_items + step]
    return np.unique(roots[:n_items], return_inverse=True)[1]


def losses_of_cuts(objective: Objective, joins: Array, similarity: Array, stop: Array) -> Array:
    """Expected loss of the tree's cuts into 1, 2, ... clusters."""
    n_items, uses_similarity = len(joins) + 1, objective.loss.kind == VI_LB

    def sums_of(items: Array) -> Array:
        """One cluster's part of the sums that make the loss; nothing for a singleton."""
        check_stop(stop)
        if uses_similarity:
            within = np.log2(similarity[np.ix_(items, items)].sum(axis=1)).sum(keepdims=True)
        else:
            within = joint_sums(objective, Clusters(items, np.array([0, len(items)])), stop)
        return np.append(within, objective.terms[len(items)])

    def loss_of(sums: Array) -> float:
        if uses_similarity:
            return (anywhere + sums[1] - 2 * sums[0]) / n_items
        return objective.from_sums(objective.draw_sums, sums[-1], sums[:-1]).mean()

    anywhere = np.log2(similarity.sum(axis=1)).sum()
    total = sums_of(np.array([0]))
    nodes = dict(enumerate((np.array([item]), total) for item in range(n_items)))
    losses = [loss_of(total)]
    for node, (left, right) in enumerate(joins, n_items):
        (left_items, left_sums), (right_items, right_sums) = nodes.pop(left), nodes.pop(right)
        items = np.concatenate([left_items, right_items])
        nodes[node] = items, sums_of(items)
        total = total + nodes[node][1] - left_sums - right_sums
        losses.append(loss_of(total))
    return np.array(losses[::-1])


def all_partitions(n_items: int, max_clusters: int) -> Array:
    """Every partition of a few items, labelled in order of first appearance."""
    found = [[0]]
    for _ in range(1, n_items):
        found = [[*p, label] for p in found for label in range(min(max(p) + 2, max_clusters))]
    return np.array(found)
