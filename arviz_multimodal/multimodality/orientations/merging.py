"""Copies of one mode that a strong prior has pulled so far apart that they look like several.

Weighed apart, each would see the others' mass at the very edge of its draws, and be declined. So
would a clump that chance made within a mode, which the model's density can tell from a real one.
"""

from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from arviz_multimodal._runtime import Array
from arviz_multimodal.multimodality._mixing import UNSETTLED, chains_cross
from arviz_multimodal.multimodality.orientations._importance_sampling import STAYED
from arviz_multimodal.multimodality.orientations._prior import spread
from arviz_multimodal.multimodality.orientations.copies import Copies

SHALLOW = 1.0  # a dip in log density; between two equal normals 6 sd apart it is 3.8
STEPS = np.linspace(0, 1, 17)
EVALUATED_DRAWS = 256
MOST_PLACES = 4  # of a mode


class _Place(NamedTuple):
    """The draws of one mode in one orientation."""

    code: Array
    rows: Array


def merge_shifted(copies: Copies, label: Array) -> Array:
    """The labels, with one mode for those that differ only by their copies' priors, or chance."""
    codes = copies.prior.exact.canonical(copies.own)
    places = [_places(codes, np.flatnonzero(label == mode)) for mode in range(label.max() + 1)]
    target = np.arange(len(places))
    for first, second in combinations(range(len(places)), 2):
        if (first, second) != (target[first], target[second]):
            continue
        pairs = list(product(places[first], places[second]))
        both = np.select([label == first, label == second], [0, 1], UNSETTLED)
        # Within one copy, stuck chains may differ in width alone, with no valley between means.
        is_shared = any((one.code == other.code).all() for one, other in pairs)
        if is_shared and not chains_cross(both, copies.chain):
            continue
        if all(_is_one_hill(copies, *pair) for pair in pairs):
            target[second] = first
            places[first] += places[second]
    return np.where(label == UNSETTLED, UNSETTLED, np.unique(target, return_inverse=True)[1][label])


def split_islands(copies: Copies, label: Array) -> Array:
    """The labels, with a mode for each set of visited copies that the others cannot weigh.

    A bound or a tight prior then keeps them apart as a valley does. Bridge sampling weighs them.
    """
    label = label.copy()
    for mode in range(label.max() + 1):
        weighed = copies.weigh(np.flatnonzero(label == mode))
        if weighed.reason and weighed.masses and len(parts := weighed.masses.islands()) > 1:
            parts.sort(key=lambda rows: -_mean_log_density(copies, rows))
            copies.weigh_apart(parts)
            for rows in parts[1:]:
                label[rows] = label.max() + 1
    return label


def _mean_log_density(copies: Copies, rows: Array) -> float:
    rows = spread(rows, EVALUATED_DRAWS)
    aligned = {name: values[rows] for name, values in copies.aligned.items()}
    return float(copies.density.log_joint(copies.place(aligned, copies.own[rows])).mean())


def _places(codes: Array, rows: Array) -> list[_Place]:
    kinds, kind, counts = np.unique(codes[rows], axis=0, return_inverse=True, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:MOST_PLACES]
    held = commonest[counts[commonest] >= min(STAYED, int(counts.max()))]
    return [_Place(kinds[[k]], rows[kind.ravel() == k]) for k in held]


def _is_one_hill(copies: Copies, first: _Place, second: _Place) -> bool:
    """Whether no valley lies between the two means: in the likelihood, or in either's copy."""
    sizes = [len(first.rows), len(second.rows)]
    weights = np.repeat(np.column_stack([1 - STEPS, STEPS]) / sizes, sizes, axis=1)
    path = copies.blend(weights, np.r_[first.rows, second.rows])
    likelihood = copies.density.log_likelihood(path)
    priors = [copies.log_prior(copies.place(path, place.code)) for place in (first, second)]
    heights = likelihood + np.array([0 * STEPS, *priors])
    return deepest_valley(heights) < SHALLOW


def deepest_valley(heights: Array) -> float:
    """Along (path, step) log densities."""
    if not np.isfinite(heights).all():
        return np.inf
    left = np.maximum.accumulate(heights, axis=1)
    right = np.maximum.accumulate(heights[:, ::-1], axis=1)[:, ::-1]
    return float((np.minimum(left, right) - heights).max())
