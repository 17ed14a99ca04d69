"""Relabelling from the parameters alone."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from arviz_multimodal.alignment.cost import Cost
from arviz_multimodal.alignment.loop import Alignment, Problem
from arviz_multimodal.alignment.transform import Transform
from arviz_multimodal.runtime import Array

Axes = Sequence[Sequence[int]]  # for each variable, where its component axes lie

SORTED_STARTS = 3
CLIPPED_SHARE = 0.1  # of one component's draws, at each end
OWN_VARIANCE_FLOOR = 1e-4  # as a share of the variance pooled over components
VARIANCE_FLOOR = 1e-10  # on a scale where the coordinate's range is 1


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
        return np.ascontiguousarray(np.concatenate(parts, axis=1))


class ParameterLikelihood(Cost):
    """Minus the log density of independent normals, one per coordinate and component.

    Each coordinate is so weighed by its spread within components, and units cannot matter.
    """

    def __init__(self, axes: Axes, sample: Sequence[Array], *, pooled: bool) -> None:
        super().__init__()
        self.raw, self.pooled = ParameterDistance(axes), pooled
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
        values = self.standardised(*block)
        return np.ascontiguousarray(np.concatenate([values, values**2], axis=1))

    def invariant(self, features: Array) -> Array:
        return np.zeros(len(features))

    def weights(self, reference: Array) -> Array:
        mean, variance = self._moments(reference)
        return np.concatenate([mean / variance, -0.5 / variance])

    def constant(self, reference: Array) -> float:
        mean, variance = self._moments(reference)
        return float((mean**2 / variance + np.log(variance)).sum() / 2)

    def _moments(self, reference: Array) -> tuple[Array, Array]:
        mean, square = np.split(reference, 2)
        own = np.maximum(square - mean**2, 0)
        pooled = np.broadcast_to(own.mean(axis=1, keepdims=True), own.shape)
        variance = pooled if self.pooled else np.maximum(own, OWN_VARIANCE_FLOOR * pooled)
        return mean, np.maximum(variance, VARIANCE_FLOOR)


def relabel_by_parameters(raw: Problem, axes: Axes, rng: np.random.Generator) -> Alignment:
    """Search with one variance per coordinate, then refine with one per component as well.

    A component's own variance keeps empty components, which roam over their prior, from drowning
    the occupied ones. It is only refined, because a search would exploit it: sorting on a
    coordinate that is mostly zero gives some component no variance at all.
    """
    sample = raw.sample()
    pooled = ParameterLikelihood(axes, sample.arrays, pooled=True)
    search = replace(sample, cost=pooled)
    values = pooled.standardised(*sample.arrays)
    # Many uninformative coordinates can swamp a start from one draw, but not one from sorting.
    unexplained = np.sort(values, axis=2).var(axis=0).mean(axis=1) / values.var(axis=(0, 2))
    orders = (np.argsort(values[:, f], axis=1) for f in np.argsort(unexplained)[:SORTED_STARTS])
    starts = search.explore(rng, (search.mean(Transform.permuting(order)) for order in orders))
    found = replace(raw, cost=pooled).polish(starts)
    own = ParameterLikelihood(axes, sample.arrays, pooled=False)
    return replace(raw, cost=own).descend(found.mean)
