"""Modes of a posterior over partitions.

Given their number, the modes are the partitions that minimise the VI from each draw to the nearest
of them (WASABI, Balocchi and Wade 2025). A quick look for groups of draws with clear gaps between
them tells `partition` when to warn.
"""

from itertools import combinations

import numpy as np
from scipy.cluster.hierarchy import linkage

from arviz_multimodal._runtime import Array, Workers, blocks
from arviz_multimodal.partitions._crosstab import losses_by_draw
from arviz_multimodal.partitions._losses import Loss, Objective
from arviz_multimodal.partitions._packed_draws import (
    CELL_WORK,
    Partitions,
    by_falling_size,
    encode,
    spread_sample,
)
from arviz_multimodal.partitions._search.driver import minimise
from arviz_multimodal.partitions._shortlists import cut, joint_sums_of_draws

# Draws, and items, among which distances are measured.
SCREENED, SAMPLED = (32, 256), (128, 512)
DRAWS_PER_TASK = 32
MOST_MODES = 10
MOST_ROUNDS = 10

# What it takes for two groups of draws to be two modes.
FEWEST_DRAWS, LEAST_SHARE = 5, 0.02
# Halves of a Gaussian are 2.7 standard deviations apart, and of a boundary that slides, about 6.
LEAST_GAP = 8.0
LEAST_CONTRAST = 0.2  # share of the distance between the groups that is not found within them
LEAST_BITS = 0.1
FEWEST_ITEMS = 2

DOMINANT_SHARE = 0.8  # one estimate represents a posterior whose main mode holds this much


def partition_modes(
    labels: Array, n_modes: int, rng: np.random.Generator, workers: Workers
) -> tuple[Array, Array]:
    """The mode of each draw, numbered by falling share, and the best partition of each mode.

    ``labels`` are ``(draw, item)`` integers.
    """
    draws = encode(labels, workers)
    objective = Objective(draws, Loss())
    if n_modes > draws.n_draws:
        raise _too_many_modes(n_modes)
    if n_modes == 1:
        return np.zeros(draws.n_draws, np.int64), minimise(objective, None, rng, workers)[None]
    n_sampled = max(SAMPLED[0], 8 * n_modes)
    sample, distances = _sample_distances(draws, n_sampled, SAMPLED[1], rng, workers)
    is_member = cut(_ward(distances), n_modes) == np.arange(n_modes)[:, None]
    medoids = np.where(is_member, is_member @ distances, np.inf).argmin(axis=1)
    return _alternate(objective, [draws.draw(draw) for draw in sample[medoids]], rng, workers)


def rival_shares(draws: Partitions, rng: np.random.Generator, workers: Workers) -> Array | None:
    """Rough shares of the modes, if no single estimate can stand for them. It is cheap."""
    for sizes, leniency in ((SCREENED, 0.75), (SAMPLED, 1.0)):
        distances = _sample_distances(draws, *sizes, rng, workers)[1]
        groups = _separated_groups(distances, draws.n_items, leniency)
        if not groups.any():
            return None
    shares = np.sort(np.bincount(groups))[::-1] / len(groups)
    return shares if shares[0] < DOMINANT_SHARE else None


def _alternate(
    objective: Objective, estimates: list[Array], rng: np.random.Generator, workers: Workers
) -> tuple[Array, Array]:
    """Give each draw to the nearest estimate, summarise each group, and repeat."""
    draws, n_modes = objective.draws, len(estimates)
    summaries: dict[bytes, Array] = {}

    def distances_from(estimate: Array) -> Array:
        return losses_by_draw(objective, estimate, workers.stop)

    for round_ in range(MOST_ROUNDS + 1):
        sized = workers.for_work(CELL_WORK * draws.codes.size * n_modes)
        distances = sized.map(distances_from, estimates)
        while len(np.unique(np.argmin(distances, axis=0))) < n_modes:
            nearest = np.min(distances, axis=0)
            if nearest.max() == 0:
                raise _too_many_modes(n_modes)
            estimates.append(by_falling_size(draws.draw(int(nearest.argmax()))))
            distances.append(distances_from(estimates[-1]))
        closest = np.argmin(distances, axis=0)
        modes = by_falling_size(closest)
        members = [np.flatnonzero(modes == mode) for mode in range(modes.max() + 1)]
        new = [group for group in members if group.tobytes() not in summaries]
        if not new or round_ == MOST_ROUNDS:
            break
        for group in new:
            own = Objective(draws.take(group), objective.loss)
            summaries[group.tobytes()] = minimise(own, None, rng, workers)
        estimates = [summaries[group.tobytes()] for group in members]
    return modes, np.array([estimates[closest[group[0]]] for group in members])


def _too_many_modes(n_modes: int) -> ValueError:
    return ValueError(
        f"The draws hold fewer than n_modes={n_modes} different partitions. Ask for fewer modes."
    )


def _sample_distances(
    draws: Partitions, n_draws: int, n_items: int, rng: np.random.Generator, workers: Workers
) -> tuple[Array, Array]:
    """A sample of draws and the VI between each two, judged on a sample of items."""
    sample = spread_sample(draws.n_draws, n_draws, rng)
    few = draws.take(sample)
    if n_items < draws.n_items:
        few = few.take_items(spread_sample(draws.n_items, n_items, rng))
    objective, joint = Objective(few, Loss()), np.empty((len(sample), len(sample)))

    def compare(chosen: slice) -> None:
        found = joint_sums_of_draws(objective, chosen, workers.stop)
        joint[chosen, chosen.start :], joint[chosen.start :, chosen] = found, found.T

    sized = workers.for_work(CELL_WORK * few.codes.size * len(sample) / 4)
    sized.map(compare, blocks(len(sample), DRAWS_PER_TASK))
    return sample, objective.from_sums(objective.draw_sums[:, None], objective.draw_sums, joint)


def _ward(distances: Array) -> Array:
    """Ward's tree, which takes VI as a squared distance: it adds over independent changes."""
    if len(distances) == 1:
        return np.empty((0, 2), np.int64)
    pairs = distances[~np.tri(len(distances), dtype=bool)]
    return linkage(np.sqrt(pairs), "ward")[:, :2].astype(np.int64)


def _separated_groups(distances: Array, n_items: int, leniency: float = 1.0) -> Array:
    """The finest grouping of draws in which every two groups are clearly apart."""
    n_draws = len(distances)
    # One item that changes cluster moves VI by at most this, and makes no mode.
    one_item = 2 * (np.log2(n_items / 2) + 1 / np.log(2)) / n_items
    least_bits = max(LEAST_BITS, min(FEWEST_ITEMS * one_item, np.log2(n_items) / 2))
    fewest = max(FEWEST_DRAWS * leniency, LEAST_SHARE * n_draws)
    joins = _ward(distances).tolist()
    nodes = [[draw] for draw in range(n_draws)]
    for left, right in joins:
        nodes.append(nodes[left] + nodes[right])
    cuts = [[len(nodes) - 1]]  # each lists its nodes that are large enough
    for node in range(len(nodes) - 1, max(len(nodes) - MOST_MODES, n_draws - 1), -1):
        split = [*cuts[-1], *joins[node - n_draws]]
        cuts.append([other for other in split if other != node and len(nodes[other]) >= fewest])
    cuts = [found for found in cuts[::-1] if len(found) > 1]
    columns = {node: column for column, node in enumerate({n for found in cuts for n in found})}
    members = np.zeros((len(columns), n_draws))
    for node, column in columns.items():
        members[column, nodes[node]] = 1
    nearness, apart = _compare_groups(distances, members, least_bits, leniency)
    for found in ([columns[node] for node in found] for found in cuts):
        if all(apart[one][other] for one, other in combinations(found, 2)):
            # Strays may fill a gap, so the test is made again with each in its nearest group.
            groups = nearness[found].argmin(axis=0)
            whole = np.eye(len(found))[:, groups]
            if whole.sum(axis=1).min() >= fewest:
                still_apart = _compare_groups(distances, whole, least_bits, leniency)[1]
                if np.sum(still_apart) == len(found) * (len(found) - 1):
                    return by_falling_size(groups)
    return np.zeros(n_draws, np.int64)


def _compare_groups(
    distances: Array, members: Array, least_bits: float, leniency: float
) -> tuple[Array, list[list[bool]]]:
    """Each draw's squared distance from the centre of each group, and which groups are apart.

    Two are if they differ by much, and lie far apart along the line between them.
    """
    sizes = members.sum(axis=1, keepdims=True)
    weights = members / sizes
    means = members @ distances / (sizes - members)  # without a draw's distance from itself
    between = weights @ means.T
    within = between.diagonal()
    difference = between - (within[:, None] + within) / 2
    leanings = means - means[:, None] - (between - within[:, None])[..., None]
    spread = np.sqrt((leanings**2 * weights[:, None]).sum(axis=2))
    needed = np.maximum(LEAST_CONTRAST * between, LEAST_GAP * (spread + spread.T) / 4)
    apart = difference > leniency * np.maximum(needed, least_bits)
    return means - within[:, None] / 2, apart.tolist()
