"""Relabelling from the parameters alone."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from arviz_multimodal._runtime import Array, Workers
from arviz_multimodal.alignment._cost import Cost
from arviz_multimodal.alignment._loop import Alignment, Problem
from arviz_multimodal.symmetry import Transform
from arviz_multimodal.symmetry._assignment import is_clear

Axes = Sequence[Sequence[int]]  # for each variable, where its component axes lie

SORTED_STARTS = 3
CLIPPED_SHARE = 0.1  # of one component's draws, at each end
OWN_VARIANCE_FLOOR = 1e-4  # as a share of the variance pooled over components
VARIANCE_FLOOR = 1e-10  # on a scale where the coordinate's range is 1
MOST_RUNS = 256  # every pair is matched
CLOSER = 4.0  # times, in squared distance: less is not clearly the same solution


def coordinates(values: Array, axes: Sequence[int]) -> Array:
    """What a variable says about each component, as (sample, coordinate, component).

    Matching two axes at once, as of a transition matrix, is no linear assignment. So a component
    is described by its diagonal entry and its sorted row and column, which ignore other labels.
    """
    values = np.moveaxis(np.asarray(values, np.float64), axes, range(-len(axes), 0))
    n_draws, size = len(values), values.shape[-1]
    values = values.reshape(n_draws, -1, *[size] * len(axes))
    if len(axes) == 1:
        return values
    parts = [np.einsum(f"sf{'k' * len(axes)}->sfk", values)]
    for axis in range(2, values.ndim):
        lines = np.moveaxis(values, axis, -1).reshape(n_draws, values.shape[1], -1, size)
        parts.append(np.sort(lines, axis=2).reshape(n_draws, -1, size))
    return np.concatenate(parts, axis=1)


class ParameterDistance(Cost):
    """Squared distance between parameters, in their own units."""

    def __init__(self, axes: Axes) -> None:
        super().__init__()
        self.axes = axes

    def features(self, *block: Array) -> Array:
        parts = [coordinates(values, axes) for values, axes in zip(block, self.axes, strict=True)]
        return super().features(np.concatenate(parts, axis=1))


class Normals(Cost):
    """Minus the log density of independent normals, one per coordinate and component.

    Each coordinate is so weighed by its spread within components, and units cannot matter.
    Here that spread is pooled over the components.
    """

    def features(self, *block: Array) -> Array:
        return super().features(np.concatenate([block[0], block[0] ** 2], axis=1))

    def invariant(self, features: Array) -> Array:
        return np.zeros(len(features))

    def weights(self, reference: Array) -> Array:
        mean, variance = self._moments(reference)
        return np.concatenate([mean / variance, -0.5 / variance])

    def constant(self, reference: Array) -> float:
        mean, variance = self._moments(reference)
        return float((mean**2 / variance + np.log(variance)).sum() / 2)

    def variance(self, own: Array) -> Array:
        return np.broadcast_to(own.mean(axis=1, keepdims=True), own.shape)

    def _moments(self, reference: Array) -> tuple[Array, Array]:
        mean, square = np.split(reference, 2)
        return mean, np.maximum(self.variance(square - mean**2), VARIANCE_FLOOR)


class ParameterNormals(Normals):
    """`Normals` on the raw parameters, with a variance of its own for each component."""

    def __init__(self, axes: Axes, sample: Sequence[Array]) -> None:
        super().__init__()
        self.raw = ParameterDistance(axes)
        values = self.raw.features(*sample)
        tail = CLIPPED_SHARE / values.shape[2]
        low, high = np.quantile(values, [tail, 1 - tail], axis=(0, 2))
        # What never changes between draws belongs to the label, not to the component.
        self.kept = (high > low) & (values != values[:1]).any(axis=(0, 2))
        self.low, self.high = low[self.kept, None], high[self.kept, None]

    def standardised(self, *block: Array) -> Array:
        values = np.clip(self.raw.features(*block)[:, self.kept], self.low, self.high)
        return (values - self.low) / (self.high - self.low) - 0.5

    def features(self, *block: Array) -> Array:
        return super().features(self.standardised(*block))

    def variance(self, own: Array) -> Array:
        return np.maximum(own, OWN_VARIANCE_FLOOR * super().variance(own))


def relabel_by_parameters(raw: Problem, axes: Axes, rng: np.random.Generator) -> Alignment:
    """Search a sample of the draws with pooled variances, then refine on all with their own.

    A component's own variance keeps empty components, which roam over their prior, from drowning
    the occupied ones. It is only refined, because a search would exploit it: sorting on a
    coordinate that is mostly zero gives some component no variance at all.
    """
    cost = ParameterNormals(axes, raw.sample().arrays)

    def solve(part: Problem, _: object) -> Alignment:
        sample = part.sample()
        start = _search(cost.standardised(*sample.arrays), raw.workers, rng)
        return part.descend(sample.mean(start))

    return replace(raw, cost=cost).by_mode(solve)


def _search(values: Array, workers: Workers, rng: np.random.Generator) -> Transform:
    """Align (sample, coordinate, component) values, then each group still confused, on its own."""
    size, spread = values.shape[2], values.std(axis=(0, 2))
    values = values[:, spread > 0] / spread[spread > 0, None]
    problem = Problem(Normals(), [values], size, workers)
    # Many uninformative coordinates can swamp a start from one draw, but not one from sorting.
    best_sorted = np.argsort(np.sort(values, axis=2).var(axis=0).mean(axis=1))[:SORTED_STARTS]
    sortings = (Transform.permuting(np.argsort(values[:, f], axis=1)) for f in best_sorted)
    ends = problem.explore(rng, map(problem.mean, sortings))
    # Clarity comes before the objective, which copies of one noisy parameter can outvote.
    confusions = [_confused_pairs(problem, end) for end in ends]
    best = int(np.argmin([confused.sum() for confused in confusions]))
    permutation = ends[best].transform.permutation.copy()
    n_groups, group_of = connected_components(confusions[best])
    for group in (np.flatnonzero(group_of == number) for number in range(n_groups)):
        if 1 < len(group) < size:
            members = Transform.permuting(permutation[:, group])
            inner = _search(members.move(values, [2]), workers, rng)
            permutation[:, group] = inner.move(members.permutation, [1])
    return Transform.permuting(permutation)


def one_by_one(values: Array, present: Array) -> Transform:
    """Match each (coordinate, component) draw, fullest first, to the mean of those before it.

    Like draws are so matched alike, even where several matches fit the others equally well. It is
    the greedy method of CLUMPP (Jakobsson and Rosenberg 2007).
    """
    size = present.shape[1]
    total, count = np.zeros((size, values.shape[1])), np.zeros(size)
    permutation = np.empty(present.shape, np.intp)
    for s in np.argsort(-present.sum(axis=1), kind="stable"):
        cost = cdist(total / np.maximum(count, 1)[:, None], values[s].T, "sqeuclidean")
        cost[count == 0] = 2 * cost.max() + 1
        permutation[s] = linear_sum_assignment(cost * present[s])[1]
        total += values[s].T[permutation[s]]
        count += present[s, permutation[s]]
    return Transform.permuting(permutation)


def _confused_pairs(problem: Problem, found: Alignment) -> Array:
    cost, aligned = problem.cost, found.transform.move(problem.arrays[0], [2])
    scores = cost.scores(cost.features(aligned), cost.weights(found.mean))
    one_way = np.diagonal(scores, axis1=1, axis2=2)[:, :, None] - scores
    return ~is_clear(one_way + one_way.mT)


def match_alike(found: Alignment, values: Array, present: Array) -> Alignment:
    """Each run follows the nearest that fits the mean better, if that brings the two far closer.

    A minor solution may fit the mean of all runs about equally well in two ways, and noise would
    then choose for each of its runs. ``values`` are (run, coordinate, component), and zero where
    not ``present``.
    """
    permutation, counts = found.transform.permutation.copy(), present.sum(axis=1)
    order, places = np.argsort(found.costs, kind="stable"), np.arange(present.shape[1])
    norms = (values**2).sum(axis=1)
    for rank, run in enumerate(order):
        matches = []
        for other in order[:rank][counts[order[:rank]] == counts[run]]:
            costs = norms[other, :, None] + norms[run] - 2 * values[other].T @ values[run]
            costs, held = costs[permutation[other]], present[other, permutation[other]]
            best = linear_sum_assignment(np.where(held[:, None] == present[run], costs, np.inf))[1]
            matches.append((costs[places, best].sum(), costs[places, permutation[run]].sum(), best))
        if matches:
            least, now, best = min(matches, key=lambda match: match[0])
            permutation[run] = best if CLOSER * abs(least) < now else permutation[run]
    return replace(found, transform=Transform.permuting(permutation))
