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
from arviz_multimodal.multimodality.orientations.copies import Copies, blend
from arviz_multimodal.multimodality.subjects import Subjects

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


def merge_excursions(subjects: Subjects, copies: Copies | None, label: Array) -> Array:
    """The labels, without the modes that are only a chain's stay in the tail of another.

    Such a stay is too rare to be weighed by its share. It begins and ends in the other mode, and
    the model's density has no valley on the way there.
    """
    context, label = subjects.context, label.copy()
    density, chain = context.density, subjects.chain
    is_movable = all(action.is_finite(context.draws) for _, action in subjects.actions)
    if not (density and density.is_complete and is_movable) or (copies and copies.obstacle):
        return label
    if {*density.free} != {*density.columns}:  # no path leads between discrete values
        return label
    draws = copies.aligned if copies else density.point(context.draws)
    for mode in range(label.max(), -1, -1):
        rows = np.flatnonzero(label == mode)
        beside = np.r_[rows - 1, rows + 1].clip(0, len(label) - 1)
        is_inside = (chain[beside] == np.tile(chain[rows], 2)) & (beside != np.tile(rows, 2))
        hosts = np.setdiff1d(label[beside], [mode])
        if not is_inside.all() or len(hosts) != 1 or hosts[0] == UNSETTLED:
            continue
        if chains_cross(np.select([label == mode, label == hosts[0]], [0, 1], UNSETTLED), chain):
            continue
        host = np.flatnonzero(label == hosts[0])
        path = blend(density, draws, _steps_between(rows, host), np.r_[rows, host])
        path = copies.place(path, copies.own[rows[:1]]) if copies else path
        heights = density.log_joint(path)
        # A density may rise again at the edge of its support, where it holds no mass.
        with np.errstate(all="ignore"):
            unconstrained = heights + density.constrain(density.unconstrain(path))[1]
        if min(deepest_valley(each[None]) for each in (heights, unconstrained)) < SHALLOW:
            label[rows] = hosts[0]
    settled = label != UNSETTLED
    label[settled] = np.unique(label[settled], return_inverse=True)[1]
    return label


def _steps_between(first: Array, second: Array) -> Array:
    """(step, draw) weights, from the mean of some rows to that of others."""
    sizes = [len(first), len(second)]
    return np.repeat(np.column_stack([1 - STEPS, STEPS]) / sizes, sizes, axis=1)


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
    path = copies.blend(_steps_between(first.rows, second.rows), np.r_[first.rows, second.rows])
    likelihood = copies.log_likelihood(path)
    priors = [copies.log_prior(copies.place(path, place.code)) for place in (first, second)]
    heights = np.array([0 * STEPS, *priors]) + (0 if likelihood is None else likelihood)
    return deepest_valley(heights) < SHALLOW


def deepest_valley(heights: Array) -> float:
    """Along (path, step) log densities."""
    if not np.isfinite(heights).all():
        return np.inf
    left = np.maximum.accumulate(heights, axis=1)
    right = np.maximum.accumulate(heights[:, ::-1], axis=1)[:, ::-1]
    return float((np.minimum(left, right) - heights).max())
