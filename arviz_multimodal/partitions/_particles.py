"""Modes of a posterior over partitions.

The modes are a few partitions that minimise the VI from each draw to the nearest of them
(WASABI, Balocchi and Wade 2025). That loss falls with every partition added, so their number is
chosen otherwise: it is the number of groups of draws with a clear gap between each two.
"""

from itertools import combinations

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform

from arviz_multimodal._runtime import Array, Workers
from arviz_multimodal.errors import check_count
from arviz_multimodal.partitions._crosstab import Clusters, joint_sums, losses_by_draw
from arviz_multimodal.partitions._losses import Loss, Objective
from arviz_multimodal.partitions._packed_draws import (
    Partitions,
    by_falling_size,
    encode,
    spread_sample,
)
from arviz_multimodal.partitions._search.driver import minimise
from arviz_multimodal.partitions._shortlists import cut

SAMPLED_DRAWS, SCREENED_DRAWS, SAMPLED_ITEMS = 400, 48, 2000
MOST_MODES = 10
MOST_ROUNDS = 10

# What it takes for two groups of draws to be two modes.
FEWEST_DRAWS, LEAST_SHARE = 5, 0.02
LEAST_GAP = 6.0  # standard deviations; halves of a Gaussian are 2.7 apart, and of a uniform 3.5
LEAST_CONTRAST = 0.2  # share of the distance between the groups that is not found within them
LEAST_BITS = 0.1
FEWEST_ITEMS = 2

DOMINANT_SHARE = 0.8  # one estimate represents a posterior whose main mode holds this much


def partition_modes(
    labels: Array, n_modes: int | None, rng: np.random.Generator, workers: Workers
) -> tuple[Array, Array]:
    """The mode of each draw, numbered by falling share, and the best partition of each mode.

    ``labels`` are ``(draw, item)`` integers. With ``n_modes=None`` the number is chosen.
    """
    check_count("n_modes", n_modes)
    draws = encode(labels, workers)
    if n_modes is not None and n_modes > draws.n_draws:
        raise _too_many_modes(n_modes)
    sample, distances = _sample_distances(draws, max(SAMPLED_DRAWS, n_modes or 0), rng, workers)
    if n_modes is None:
        groups = _separated_groups(distances, draws.n_items)
    else:
        groups = cut(_ward(distances), n_modes)
    objective = Objective(draws, Loss())
    if (n_modes or groups.max() + 1) == 1:
        return np.zeros(draws.n_draws, np.int64), minimise(objective, None, rng, workers)[None]
    members = [sample[groups == group] for group in range(groups.max() + 1)]
    return _alternate(objective, members, n_modes, rng, workers)


def count_modes(labels: Array, rng: np.random.Generator, workers: Workers) -> int:
    """The number that `partition_modes` would start from, without its searches."""
    items = spread_sample(labels.shape[1], SAMPLED_ITEMS, rng)
    distances = _sample_distances(encode(labels[:, items], workers), SAMPLED_DRAWS, rng, workers)[1]
    return int(_separated_groups(distances, labels.shape[1]).max()) + 1


def rival_shares(draws: Partitions, rng: np.random.Generator, workers: Workers) -> Array | None:
    """Rough shares of the modes, if no single estimate can stand for them. It is cheap."""
    for n_sampled, leniency in ((SCREENED_DRAWS, 0.75), (SAMPLED_DRAWS, 1.0)):
        distances = _sample_distances(draws, n_sampled, rng, workers)[1]
        groups = _separated_groups(distances, draws.n_items, leniency)
        if not groups.any():
            return None
    shares = np.sort(np.bincount(groups))[::-1] / len(groups)
    return shares if shares[0] < DOMINANT_SHARE else None


def _alternate(
    objective: Objective,
    members: list[Array],
    n_modes: int | None,
    rng: np.random.Generator,
    workers: Workers,
) -> tuple[Array, Array]:
    """Summarise each group, give each draw to the nearest summary, and repeat."""
    draws = objective.draws

    def summary(group: Array) -> Array:
        return minimise(Objective(draws.take(group), objective.loss), None, rng, workers)

    def distances_from(estimate: Array) -> Array:
        return losses_by_draw(objective, estimate, workers.stop)

    for _ in range(MOST_ROUNDS):
        estimates = [summary(group) for group in members]
        distances = workers.map(distances_from, estimates)
        while len(np.unique(np.argmin(distances, axis=0))) < (n_modes or 1):
            nearest = np.min(distances, axis=0)
            if nearest.max() == 0:
                raise _too_many_modes(n_modes)
            estimates.append(by_falling_size(draws.draw(int(nearest.argmax()))))
            distances.append(distances_from(estimates[-1]))
        closest = np.argmin(distances, axis=0)
        modes = by_falling_size(closest)
        before, members = members, [np.flatnonzero(modes == m) for m in range(modes.max() + 1)]
        if {group.tobytes() for group in before} == {group.tobytes() for group in members}:
            break
    return modes, np.array([estimates[closest[group[0]]] for group in members])


def _too_many_modes(n_modes: int | None) -> ValueError:
    return ValueError(
        f"The draws hold fewer than n_modes={n_modes} different partitions. Ask for fewer modes."
    )


def _sample_distances(
    draws: Partitions, n_sampled: int, rng: np.random.Generator, workers: Workers
) -> tuple[Array, Array]:
    """A sample of draws and the VI between each two, judged on a sample of items."""
    sample = spread_sample(draws.n_draws, n_sampled, rng)
    items = spread_sample(draws.n_items, SAMPLED_ITEMS, rng)
    objective = Objective(encode(draws.codes[np.ix_(items, sample)].T, workers), Loss())
    joint, sums = np.diag(objective.draw_sums), objective.draw_sums

    def compare(indices: range) -> None:
        for index in indices:
            clusters = Clusters.of(objective.draws.draw(index))
            later = joint_sums(objective, clusters, workers.stop, index + 1)
            joint[index, index + 1 :] = joint[index + 1 :, index] = later

    workers.map(compare, [range(first, len(sample), 2) for first in range(2)])
    return sample, objective.from_sums(sums[:, None], sums, joint)


def _ward(distances: Array) -> Array:
    """Ward's tree, which takes VI as a squared distance: it adds over independent changes."""
    if len(distances) == 1:
        return np.empty((0, 2), np.int64)
    return linkage(np.sqrt(squareform(distances, checks=False)), "ward")[:, :2].astype(np.int64)


def _separated_groups(distances: Array, n_items: int, leniency: float = 1.0) -> Array:
    """The finest grouping of draws in which every two groups are clearly apart."""
    joins, fewest = _ward(distances), max(FEWEST_DRAWS, LEAST_SHARE * len(distances))
    # One item that changes cluster moves VI by at most this, and makes no mode.
    one_item = 2 * (np.log2(n_items / 2) + 1 / np.log(2)) / n_items
    least_bits = max(LEAST_BITS, min(FEWEST_ITEMS * one_item, np.log2(n_items) / 2))
    for n_groups in range(min(MOST_MODES, len(distances)), 1, -1):
        groups = cut(joins, n_groups)
        large = np.flatnonzero(np.bincount(groups) >= fewest)
        if len(large) < 2:
            continue
        for _ in range(2):  # strays, and draws that the tree misplaced, go to the nearest group
            members = groups[:, None] == large
            means = distances @ members / np.maximum(members.sum(axis=0), 1)
            spreads = (means * members).sum(axis=0) / np.maximum(members.sum(axis=0), 1)
            groups = large[np.argmin(means - spreads / 2, axis=1)]
        found = [np.flatnonzero(groups == group) for group in large]
        if min(map(len, found)) >= fewest and all(
            _apart(distances, *pair, least_bits, leniency) for pair in combinations(found, 2)
        ):
            return by_falling_size(groups)
    return np.zeros(len(distances), np.int64)


def _apart(distances: Array, left: Array, right: Array, least_bits: float, leniency: float) -> bool:
    """Whether two groups differ by much, and lie far apart along the line between them."""
    within, leanings = [], []
    for own, other in ((left, right), (right, left)):
        to_own = distances[np.ix_(own, own)].sum(axis=1) / (len(own) - 1)
        within.append(to_own.mean())
        leanings.append(distances[np.ix_(own, other)].mean(axis=1) - to_own)
    difference = (leanings[0].mean() + leanings[1].mean()) / 2
    between = difference + np.mean(within)
    spread = (leanings[0].std() + leanings[1].std()) / 2
    needed = max(least_bits, LEAST_CONTRAST * between, LEAST_GAP * spread / 2)
    return difference > leniency * needed
