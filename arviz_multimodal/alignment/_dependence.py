"""Whether a variable was computed from the raw labels, judged from (sample, entry) draws alone."""

import numpy as np

from arviz_multimodal._runtime import Array

EXACT = 1 - 1e-6  # the share of variance that a linear function leaves explained in float32
# Within one labelling a smooth function of the parameters is all but linear in them. A parameter
# that is merely correlated with them is not.
SMOOTH = 0.9
DRAWS_PER_PREDICTOR = 4
ALIKE = 3  # a mean squared z-score up to which aligned draws lie where the function was fitted
MISSED = (
    3  # standard deviations of the variable, where a function that ignores labels misses by 0.3
)
FEWEST_DRAWS = 5  # in other labellings


def depends_on_labels(values: Array, raw: Array, aligned: Array, is_usual: Array) -> Array:
    """Which entries are functions of the raw draws, with other values at the aligned ones.

    ``is_usual`` marks the draws of the commonest labelling.
    """
    share, predicted = _fitted(values, raw, np.ones(len(raw), bool), aligned)
    found = (share > EXACT) & (((predicted - values) ** 2).mean(axis=0) > 1e-3 * values.var(axis=0))
    if is_usual.sum() < 2 * DRAWS_PER_PREDICTOR:
        return found
    usual = aligned[is_usual]
    scores = (aligned - usual.mean(axis=0)) / usual.std(axis=0).clip(1e-300)
    compared = ~is_usual & ((scores.clip(-1e9, 1e9) ** 2).mean(axis=1) < ALIKE)
    if compared.sum() < FEWEST_DRAWS:
        return found
    share, predicted = _fitted(values, aligned, is_usual, aligned)
    # Some of the other labellings may happen to give it the same value.
    missed = np.quantile(np.abs(predicted - values)[compared], 0.75, axis=0)
    return found | ((share > SMOOTH) & (missed > MISSED * values[is_usual].std(axis=0)))


def _fitted(values: Array, predictors: Array, rows: Array, at: Array) -> tuple[Array, Array]:
    """A regression on some rows: each entry's adjusted R², and its prediction ``at`` others."""
    n_used = rows.sum() // DRAWS_PER_PREDICTOR
    design, target = predictors[rows, :n_used], values[rows] - values[rows].mean(axis=0)
    centre, unit = design.mean(axis=0), np.where(np.ptp(design, axis=0), design.std(axis=0), np.inf)
    slopes, _, rank, _ = np.linalg.lstsq((design - centre) / unit, target, rcond=1 - EXACT)
    left = ((target - (design - centre) / unit @ slopes) ** 2).sum(axis=0)
    variance = target.var(axis=0)
    share = 1 - left / max(len(target) - 1 - int(rank), 1) / variance.clip(1e-300)
    predicted = values[rows].mean(axis=0) + (at[:, :n_used] - centre) / unit @ slopes
    return np.where(np.ptp(target, axis=0) > 0, share, 0), predicted
