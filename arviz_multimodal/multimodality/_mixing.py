"""How much a sequence of draws is worth, and whether chains cross between modes.

Draws are flat, in sampling order; ``chain`` gives each draw's chain. They may be any subset of a
run, such as one mode's draws.
"""

import numpy as np

from arviz_multimodal._runtime import Array
from arviz_multimodal._runtime.passes import spaced_rows
from arviz_multimodal.data._convergence import ess

UNSETTLED = -1  # the label of drift and of frozen chains
# A share of the draws is a mass once chains have entered the mode so often, and its indicator has
# this effective size, which leaves a standard error of at most 0.07.
MIN_INDICATOR_ESS = 50
MIN_ENTRIES = 5
SCREENED_DRAWS, SCREENED_ENTRIES = 32, 2000  # of each chain, and of each variable


def centre_by_group(values: Array, group: Array) -> Array:
    """Subtract from each value, or each row, the mean of its group."""
    centred = values.astype(np.float64)
    for member in np.unique(group):
        rows = group == member
        centred[rows] -= centred[rows].mean(axis=0)
    return centred


def autocorrelation_time(series: Array) -> float:
    """Draws per independent draw, from 1 to their number, by ArviZ's effective sample size.

    Chains are laid end to end, so a difference between their means counts as slow mixing.
    """
    size = float(ess(series[None], "mean"))
    return max(len(series) / (size if size > 1 else 1), 1.0)


def lag_one_time(values: Array, chain: Array) -> Array:
    """Each column's autocorrelation time, were it a first-order autoregression in each chain."""
    centred = centre_by_group(values, chain)
    steps = np.diff(centred, axis=0)[chain[1:] == chain[:-1]]
    if len(steps) == 0:
        return np.ones(values.shape[1:])
    jump = (steps**2).mean(axis=0)
    time = 4 * (centred**2).mean(axis=0) / np.maximum(jump, np.finfo(np.float32).tiny) - 1
    return np.where(jump > 0, time, len(values)).clip(1, len(values))


def usual_time(entries: Array, chain: Array, side: Array | None = None) -> float:
    """The median of `lag_one_time` over (entry, draw) values, ranked within each chain and side."""
    stretch = chain if side is None else 2 * chain + side
    order = np.argsort(stretch, kind="stable")
    parts = np.split(entries[:, order], np.flatnonzero(np.diff(stretch[order])) + 1, axis=1)
    # Ties keep their order, so a value that is held ranks as one that creeps.
    ranks = np.hstack([part.argsort(kind="stable").argsort() / part.shape[1] for part in parts])
    return float(np.median(lag_one_time(ranks.T, stretch[order])))


def slowest_ess(values: Array, chain: Array) -> float:
    """The effective size, within chains, of the mean of the slowest of (draw, entry) values."""
    slowest = values[:, lag_one_time(values, chain).argmax()]
    return len(chain) / autocorrelation_time(centre_by_group(slowest, chain))


def standard_error(series: Array) -> float:
    """The Monte Carlo error of the mean."""
    return float(series.std() * np.sqrt(autocorrelation_time(series) / len(series)))


def renumber(label: Array, order: Array) -> Array:
    """Labels under which mode ``order[0]`` is 0, and so on. Unsettled draws stay so."""
    return np.where(label == UNSETTLED, UNSETTLED, np.argsort(order)[label])


def indicator_ess(label: Array) -> Array:
    """The effective sample size of each mode's indicator."""
    label = label[label != UNSETTLED]
    times = [autocorrelation_time((label == mode) * 1.0) for mode in range(label.max() + 1)]
    return len(label) / np.array(times)


def chains_cross(label: Array, chain: Array) -> bool:
    """Whether shares of draws estimate the modes' probabilities.

    One brief visit gives a rare mode's indicator a large effective sample size, so each mode must
    also have been entered several times.
    """
    label, chain = label[label != UNSETTLED], chain[label != UNSETTLED]
    if len(np.unique(chain)) == len(chain):
        return False  # chains of one draw show where they started, no more
    entered = label[1:][(label[1:] != label[:-1]) & (chain[1:] == chain[:-1])]
    entries = np.bincount(entered, minlength=label.max() + 1)
    return bool(entries.min() >= MIN_ENTRIES and indicator_ess(label).min() >= MIN_INDICATOR_ESS)


def chains_lie_apart(values: Array, n_chains: int) -> bool:
    """Whether some entry's chain means vary more than its draws do within a chain."""
    by_chain = values.reshape(n_chains, len(values) // n_chains, -1)
    rows = spaced_rows(by_chain.shape[1], SCREENED_DRAWS)
    sample = by_chain[:, rows, :: by_chain.shape[2] // SCREENED_ENTRIES + 1].astype(float)
    with np.errstate(all="ignore"):
        return bool((sample.mean(axis=1).var(axis=0) > sample.var(axis=1).mean(axis=0)).any())
