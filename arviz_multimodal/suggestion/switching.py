"""Whether one array's draws switch under a symmetry, on plain arrays.

Aligning narrows any draws, even noise, which it simply sorts. So a narrower spread is not
enough. Matches must also be clear, and draws that needed different transforms must end up alike.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from arviz_multimodal._runtime import Array, Workers
from arviz_multimodal._runtime.passes import spaced_rows
from arviz_multimodal.alignment._cost import Cost
from arviz_multimodal.alignment._loop import Alignment, Problem
from arviz_multimodal.alignment.evidence import deviations, disagreements
from arviz_multimodal.data._spelling import Spelling
from arviz_multimodal.mixtures._membership_costs import Mismatch
from arviz_multimodal.symmetry import (
    PERMUTATION,
    ROTATION,
    SIGN,
    SIGNED_PERMUTATION,
    Symmetry,
    Transform,
)
from arviz_multimodal.symmetry._assignment import is_clear

DISCRETE = (PERMUTATION, SIGN, SIGNED_PERMUTATION)  # from the least assumed
MOST_ROWS = 300
EXPLAINED = 0.4  # the greatest share of the spread that a symmetry may leave
RARE = 0.02  # a share of draws that is too small to count as switching
ALIKE = 2.0
SWEEPS = 8
# The mean cosine of the turn that is left after matching signs and order. Free rotation leaves at
# most 0.90, with two factors. Priors that pin the factors leave a wobble of under 14 degrees.
PINNED = 0.97


@dataclass(frozen=True)
class Switching:
    symmetry: Symmetry
    transform: Transform
    remaining: float  # the spread after aligning, as a share of the spread before


def find_switching(
    values: Array, symmetries: tuple[Symmetry, ...], n_chains: int, workers: Workers
) -> Switching | None:
    """The least symmetry that explains (sample, row, column) values, if one evidently does."""
    values = values[:, spaced_rows(values.shape[1], MOST_ROWS)]
    scale = np.sqrt((values**2).mean(axis=(0, 2), keepdims=True))
    # Rows may have their own units. A single column has too few entries to scale them apart.
    values = values / np.where((scale > 0) & (values.shape[2] > 1), scale, scale.max() or 1)
    before = deviations(values).sum()
    if not before > 0:
        return None
    fits = {name: _fit(Cost(name), values, values.shape[2], workers) for name in symmetries}
    aligned = {name: found.transform.move(values, [2]) for name, found in fits.items()}
    left = {name: float(deviations(moved).sum() / before) for name, moved in aligned.items()}
    best = min(left[name] for name in DISCRETE if name in left)
    found = None
    for symmetry in DISCRETE:
        explains = left.get(symmetry, np.inf) <= min(EXPLAINED, 1.5 * best + 1e-12)
        if explains and _really_switches(fits[symmetry], aligned[symmetry], n_chains):
            found = Switching(symmetry, fits[symmetry].transform, left[symmetry])
            break
    if ROTATION not in left or (found and _hardly_turns(aligned[found.symmetry])):
        return found
    # A free rotation also soaks up noise, one degree of freedom per pair of columns.
    noise_kept = 1 - (values.shape[2] - 1) / (2 * values.shape[1])
    needed = left[ROTATION] < min(EXPLAINED, 0.7 * noise_kept * best)
    if needed and _really_rotates(values, fits[ROTATION], left[ROTATION], workers):
        return Switching(ROTATION, fits[ROTATION].transform, left[ROTATION])
    return found


def _hardly_turns(aligned: Array) -> bool:
    """Whether rotating draws that are already matched would leave their columns nearly in place."""
    turns = ROTATION.match(aligned.mean(axis=0).T @ aligned).matrix()
    strength = (aligned.mean(axis=0) ** 2).sum(axis=0)
    return bool(np.average(np.einsum("skk->k", turns), weights=strength) > PINNED * len(turns))


def find_moving_columns(
    values: Array, places: Array, n_chains: int, workers: Workers
) -> Switching | None:
    """Whether columns picked from (sample, column) places are the same few, whose places change."""
    values = values[:, spaced_rows(values.shape[1], MOST_ROWS)].astype(float)
    values = values - values.mean(axis=(0, 2), keepdims=True)
    scale = values.std(axis=(0, 2), keepdims=True)
    if not scale.any():
        return None
    values = values / np.where(scale > 0, scale, 1)
    found = _fit(Cost(PERMUTATION), values, values.shape[2], workers)
    aligned = found.transform.move(values, [2])
    remaining = float(deviations(aligned).sum() / (values**2).sum())
    patterns = found.transform.move(places, [1])
    if remaining < EXPLAINED and _really_switches(found, aligned, n_chains, patterns):
        return Switching(PERMUTATION, found.transform, remaining)
    return None


def find_label_switching(codes: Array, size: int, workers: Workers) -> Switching | None:
    """Whether (sample, item) labels from 0 agree far better once they are renamed."""
    before = disagreements(codes, size).sum()
    found = _fit(Mismatch(Spelling(np.arange(size))), codes, size, workers)
    after = disagreements(found.transform.recode(codes), size).sum()
    used = np.mean([len(np.unique(draw)) for draw in codes])
    largest = np.bincount(found.mean.argmax(axis=1)).max() / codes.shape[1]
    # With few items to a label, renaming makes any two draws agree. If all items agree on one
    # label, it is no clustering: a common count or threshold has moved.
    grouped = used < codes.shape[1] / 5 and largest < 0.95
    if grouped and before > 0.05 * codes.size and after < 0.65 * before:
        return Switching(PERMUTATION, found.transform, float(after / before))
    return None


def _fit(cost: Cost, values: Array, size: int, workers: Workers) -> Alignment:
    """A quick alignment, whose reference has seen a quarter of the draws and so cannot overfit."""
    whole = Problem(cost, [values], size, workers)
    part = whole.rows(np.arange(0, len(values), 4))
    ends = [part.descend(part.draw(start), SWEEPS) for start in spaced_rows(len(part), 2)]
    return whole.sweep(min(ends, key=lambda end: end.objective).mean)


def _really_switches(
    found: Alignment, aligned: Array, n_chains: int, patterns: Array | None = None
) -> bool:
    """``patterns`` says where each aligned column came from, if the transform alone does not."""
    clear = is_clear(found.margins)
    if patterns is None:
        patterns = found.transform.sign * (found.transform.permutation + 1)
    _, kind, counts = np.unique(patterns[:, clear], axis=0, return_inverse=True, return_counts=True)
    if not clear.any() or counts.max() > (1 - RARE) * len(kind):
        return False
    flat, kind = aligned.reshape(len(aligned), -1), kind.ravel()
    distances = cdist(flat, flat)
    across = np.where(kind[:, None] != kind, distances, np.inf).min(axis=1)
    within = np.diagonal(distances, max(1, len(flat) // n_chains // 4))
    return bool(np.quantile(across, 0.6) <= ALIKE * np.quantile(within, 0.25))


def _really_rotates(values: Array, found: Alignment, remaining: float, workers: Workers) -> bool:
    """At least two directions must stand out from the noise, and turn all rows together."""
    aligned = found.transform.move(values, [2])
    noise = np.sqrt(aligned.var(axis=0).sum() / values.shape[2])
    rng = np.random.default_rng(0)
    apart = np.stack([rng.permutation(row) for row in values.swapaxes(0, 1)], axis=1)
    chance = _fit(Cost(ROTATION), apart, values.shape[2], workers).transform.move(apart, [2])
    by_chance = deviations(chance).sum() / deviations(apart).sum()
    return bool(np.linalg.svdvals(found.mean)[1] > noise and remaining < 0.6 * by_chance)
