"""Whether a valley is only a jump in a function of other entries, such as 1/x or a switch.

Then those entries tell which side each draw is on, and pass from one side to the other with no
valley of their own. Between real modes, whatever tells the sides apart has a valley too.
"""

import numpy as np
from scipy.special import expit

from arviz_multimodal._runtime import Array
from arviz_multimodal.multimodality.finding._entries import CLIP, Entries
from arviz_multimodal.multimodality.finding._valleys import MIN_SIDE, Valley, depth_at

MISPLACED = 0.02  # of the smaller side; as many as normals 4 sd apart would misplace
NO_VALLEY, BROAD_FLOOR = 0.7, 0.25  # a depth, over this share of the smaller side
GAP = 10.0  # times the steps between the draws on either side
FEW_LEVELS = 4  # a label or a flag this coarse cannot show a valley, so it cannot deny one
MOST_JUMPS, MOST_ARGUMENTS = 8, 24
TURNS, MOST_PAIRED = 0.1, 96  # a curve's share of turns; the entries of which every pair is tried
SAMPLED = 200  # draws a side


def is_function(
    view: Array,
    valley: Valley,
    beyond: Array,
    entries: Entries,
    smooth: Array,
    chain: Array,
    rng: np.random.Generator,
) -> bool:
    """Whether other entries explain the cut. ``smooth`` marks those that show no valley."""
    n_crossings = np.count_nonzero((beyond[1:] != beyond[:-1]) & (chain[1:] == chain[:-1]))
    if not n_crossings:
        return False
    sides = [rng.permutation(np.flatnonzero(beyond == side))[:SAMPLED] for side in (False, True)]
    rows, n_smaller = rng.permutation(np.concatenate(sides)), min(beyond.sum(), (~beyond).sum())
    sample = entries.exact[:, rows]
    n_changes = np.count_nonzero(np.diff(beyond[rows][sample.argsort()]), axis=1)
    # A slow entry is sorted much as time is, and so seems to tell sides that are seldom crossed.
    most_jumps = min(MOST_JUMPS, n_crossings / 2)
    tells, is_label = n_changes <= most_jumps, entries.n_levels <= FEW_LEVELS
    for entry in np.flatnonzero(tells & ~is_label)[np.argsort(~smooth[tells & ~is_label])][:8]:
        if _passes_smoothly(entries.exact[entry], entries.blurred[entry], beyond, most_jumps):
            return True

    others = np.flatnonzero(smooth & ~is_label)
    most = min(MOST_ARGUMENTS, n_smaller // 8)
    if (tells & is_label).any() and any(
        _is_linear(view[side], entries.exact[np.ix_(others, side)], most) for side in sides
    ):
        return True  # a label picks among smooth entries, as in mu[z]
    chosen = others[_best_predictors(beyond[rows], sample[others].clip(-CLIP, CLIP), most)[0]]
    if len(chosen) < 2:
        return False
    # The cut could have been anywhere on the floor, so a function need not tell those draws.
    off_floor = np.flatnonzero((view <= valley.floor[0]) | (view >= valley.floor[1]))
    arguments, sampled = (
        entries.exact[chosen].clip(-CLIP, CLIP),
        off_floor[:: len(beyond) // 4000 + 1],
    )
    slope, threshold = _boundary(arguments[:, sampled], beyond[sampled])
    is_above = slope @ arguments > threshold
    if np.count_nonzero((is_above != beyond)[off_floor]) > 2 * MISPLACED * n_smaller:
        return False
    index = slope @ entries.blurred[chosen].clip(-CLIP, CLIP)
    return depth_at(index, int(np.sum(~is_above)), BROAD_FLOOR) > NO_VALLEY


def curves_of_others(entries: Entries) -> Array:
    """Which entries are a curve of one other. Of two that are each other's, the less normal is.

    Sorted by its argument, a curve seldom turns. Anything else turns at most draws.
    """
    n_entries, n_draws = entries.exact.shape
    if n_entries > MOST_PAIRED or n_draws < SAMPLED / 2:
        return np.zeros(n_entries, bool)
    sample = entries.exact[:, :: n_draws // SAMPLED + 1]
    rises = np.diff(sample.T[sample.argsort()], axis=1) > 0  # (argument, draw, curve)
    is_curve = (rises[:, 1:] != rises[:, :-1]).mean(axis=1) < TURNS
    is_curve &= ~(entries.is_tied | entries.is_tied[:, None])
    oddness = np.abs((sample.astype(float) ** 4).mean(axis=1) - 3).argsort().argsort()
    return (is_curve & (~is_curve.T | (oddness[:, None] < oddness))).any(axis=0)


def _passes_smoothly(exact: Array, blurred: Array, beyond: Array, most_jumps: float) -> bool:
    """Whether an entry parts the sides exactly, and has no valley where it does."""
    changes = np.flatnonzero(np.diff(beyond[exact.argsort()])) + 1
    runs = np.diff(np.r_[0, changes, len(beyond)])
    shorter = np.minimum(runs[:-1], runs[1:])
    # Where two modes overlap, the sides alternate in short runs.
    if len(changes) > most_jumps or shorter.max() < min(beyond.sum(), (~beyond).sum()) / MOST_JUMPS:
        return False
    boundary = int(np.clip(changes[shorter.argmax()], MIN_SIDE + 1, len(beyond) - MIN_SIDE - 1))
    # Beside a heavy tail no floor is low, but a gap between two modes still shows.
    steps = np.diff(np.sort(blurred)[boundary - MIN_SIDE - 1 : boundary + MIN_SIDE + 1])
    is_gap = steps[MIN_SIDE] > GAP * max(steps[:MIN_SIDE].mean(), steps[-MIN_SIDE:].mean())
    return not is_gap and depth_at(blurred, boundary, BROAD_FLOOR) > NO_VALLEY


def _is_linear(target: Array, predictors: Array, most: int) -> bool:
    return bool(np.ptp(target) > 0 and _best_predictors(target, predictors, most)[1] < 1e-6)


def _best_predictors(target: Array, predictors: Array, most: int) -> tuple[list[int], float]:
    """By forward selection: the predictors that help, and the share of variance that they leave."""
    residual = target - target.mean(dtype=np.float64)
    left = predictors - predictors.mean(axis=1, keepdims=True, dtype=np.float64)
    total, chosen = residual @ residual, list[int]()
    floor = 1e-9 * np.einsum("ij,ij->i", left, left) + 1e-30
    for _ in range(min(most, len(left))):
        gain = (left @ residual) ** 2 / (np.einsum("ij,ij->i", left, left) + floor)
        by_chance = 3 * np.log(len(left)) * (residual @ residual) / len(residual)
        if len(left) > most and gain.max() <= by_chance:
            break
        gain[chosen] = -1
        chosen.append(int(gain.argmax()))
        axis = left[chosen[-1]] / np.sqrt(left[chosen[-1]] @ left[chosen[-1]] + floor[chosen[-1]])
        residual = residual - axis * (axis @ residual)
        left -= np.outer(left @ axis, axis)
    return chosen, float(residual @ residual / total)


def _boundary(predictors: Array, beyond: Array) -> tuple[Array, float]:
    """The slopes of a logistic regression by Newton's method, and their sum at even odds."""
    design = np.vstack([predictors, np.ones(len(beyond))])
    slope = np.zeros(len(design))
    for _ in range(10):
        chance = expit(slope @ design)
        curvature = (design * (chance * (1 - chance))) @ design.T + 1e-6 * np.eye(len(design))
        step = np.linalg.solve(curvature, design @ (beyond - chance))
        slope += step
        if step @ curvature @ step < 1:
            break
    return slope[:-1], -slope[-1]
