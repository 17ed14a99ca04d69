"""Relabelling from the parameters, where components come and go.

A *slot* is a place along the aligned axis. Each is modelled as present with a probability of its
own, and then as independent normals.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from arviz_multimodal._runtime import Array
from arviz_multimodal._runtime.passes import spaced_rows
from arviz_multimodal.alignment._cost import Cost
from arviz_multimodal.alignment._loop import START_SWEEPS, Alignment, Problem
from arviz_multimodal.mixtures._parameter_cost import (
    CLIPPED_SHARE,
    OWN_VARIANCE_FLOOR,
    VARIANCE_FLOOR,
    Axes,
    coordinates,
    one_by_one,
)

SORTED_STARTS = 8
FULLEST_DRAWS = 8  # join the sample, so that the start has a place for every component
WHOLE_SAMPLE = 1 << 22  # entries: few enough runs for the start to take in every one


class Coordinates:
    """(sample, coordinate, component) values on a common scale, and zero where absent."""

    def __init__(self, axes: Axes, present: Array, *sample: Array) -> None:
        self.axes = axes
        values = self._raw(sample).mT[present]
        tail = CLIPPED_SHARE / present.sum(axis=1).mean()
        low, high = np.quantile(values, [tail, 1 - tail], axis=0)
        self.kept = high > low
        self.low, self.range = low[self.kept, None], (high - low)[self.kept, None]

    def __call__(self, present: Array, *block: Array) -> Array:
        values = self._raw(block)[:, self.kept]
        values = (values - self.low) / self.range - 0.5
        # Tails are squeezed, not cut: a rare component may lie wholly in one.
        inside = values.clip(-0.5, 0.5)
        return (inside + np.tanh(values - inside)) * present[:, None]

    def _raw(self, block: Sequence[Array]) -> Array:
        """Of a matrix only the diagonal: its rows depend on which others are present."""
        parts = []
        for values, axes in zip(block, self.axes, strict=True):
            n_entries = values[0].size // values.shape[axes[0]] ** len(axes)
            parts.append(coordinates(np.nan_to_num(values), axes)[:, :n_entries])
        return np.concatenate(parts, axis=1)


class OccasionalNormals(Cost):
    """Minus the log probability of which slots are filled, and with what values."""

    def __init__(self, scale: Coordinates, n_draws: int, *, pooled: bool) -> None:
        super().__init__()
        self.scale, self.one_draw, self.pooled = scale, 1 / n_draws, pooled

    def features(self, *block: Array) -> Array:
        values = self.scale(*block)
        return super().features(np.concatenate([values, values**2, block[0][:, None]], axis=1))

    def invariant(self, features: Array) -> Array:
        return np.zeros(len(features))

    def weights(self, reference: Array) -> Array:
        mean, variance = self._moments(reference)
        share = self._share(reference)
        filling = np.log(share / (1 - share)) - (mean**2 / variance + np.log(variance)).sum(0) / 2
        return np.concatenate([mean / variance, -0.5 / variance, filling[None]])

    def constant(self, reference: Array) -> float:
        return float(-np.log1p(-self._share(reference)).sum())

    def noise(self, reference: Array) -> Array:
        """Each coordinate's variance in the commonest slot, as (coordinate, 1)."""
        return self._moments(reference)[1][:, [reference[-1].argmax()]]

    def _share(self, reference: Array) -> Array:
        return (reference[-1] + self.one_draw / 2) / (1 + self.one_draw)

    def _moments(self, reference: Array) -> Sequence[Array]:
        """A slot that was never filled has those of all components together."""
        (sums, squares), share = np.split(reference[:-1], 2), reference[-1]
        mean = sums / np.maximum(share, self.one_draw / 1e6)
        scatter = np.maximum(squares - mean * sums, 0)
        variance = pooled = scatter.sum(axis=1, keepdims=True) / share.sum()
        if not self.pooled:  # one draw's worth of the pooled variance steadies a rare slot's
            own = (scatter + self.one_draw * pooled) / (share + self.one_draw)
            variance = np.maximum(own, OWN_VARIANCE_FLOOR * pooled)
        centre, square = (part.sum(axis=1, keepdims=True) / share.sum() for part in (sums, squares))
        variance = np.where(share > 0, variance, square - centre**2)
        return np.where(share > 0, mean, centre), np.maximum(variance, VARIANCE_FLOOR)


def relabel_with_absences(raw: Problem, axes: Axes, present: Array) -> Alignment:
    """Search a sample of the draws with pooled variances, then refine on all with their own."""
    whole = replace(raw, arrays=[present, *raw.arrays])
    scale = Coordinates(axes, *_sample(whole).arrays)
    cost = OccasionalNormals(scale, len(raw), pooled=False)
    return replace(whole, cost=cost).by_mode(
        lambda part, _: part.descend(_start(_sample(part), scale))
    )


def _sample(problem: Problem) -> Problem:
    present, *arrays = problem.arrays
    fullest = np.argsort(-present.sum(axis=1), kind="stable")[:FULLEST_DRAWS]
    small = len(problem) <= 512 and sum(array.size for array in arrays) <= WHOLE_SAMPLE
    rows = spaced_rows(len(problem), len(problem) if small else len(problem.sample()))
    return problem.rows(np.union1d(rows, fullest))


def _start(sample: Problem, scale: Coordinates) -> Array:
    """Learn how noisy each coordinate is, and then work down from the fullest draws in its units.

    Going from K + 1 components to K puts each merged component in the slot of one of its parts.
    So that end is kept even if another costs less, as by giving the merger a rare slot.
    """
    cost = OccasionalNormals(scale, len(sample), pooled=True)
    search = replace(sample, cost=cost)
    values, present = scale(*sample.arrays), sample.arrays[0]

    def descend_from(scaled: Array) -> Alignment:
        return search.descend(search.mean(one_by_one(scaled, present)), START_SWEEPS)

    standard = values / values.mT[present].std(axis=0)[:, None]
    # Many uninformative coordinates can swamp a start from all, but not one from the best alone.
    counts = present.sum(axis=1)
    count = np.bincount(counts, counts - 1).argmax() or 1
    usual = standard.mT[present & (counts == count)[:, None]].reshape(-1, count, values.shape[1])
    best_sorted = np.argsort(np.sort(usual, axis=1).var(axis=0).mean(axis=0))[:SORTED_STARTS]
    ends = [descend_from(standard), *(descend_from(standard[:, [f]]) for f in best_sorted)]
    best = min(ends, key=lambda end: end.objective)
    return descend_from(values / np.sqrt(cost.noise(best.mean))).mean
