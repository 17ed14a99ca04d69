"""Whether (sample, entry) draws look like those of an angle that wraps."""

import math

import numpy as np
from scipy.special import bdtr

from arviz_multimodal._runtime import Array

RADIANS = 2 * math.pi
USUAL_PERIODS = (RADIANS, 24.0, 360.0)
MOST_ENTRIES = 64  # of the widest
N_ARCS = 12
DEPTH = 3  # of a valley below both ends, which autocorrelation does not give a flat density
LEVEL = 0.01  # of each binomial test
MOST_AT_SEAM = 100  # draws
LEAST_SIDE = 0.15  # of those, on each side: a normal's tail still has that many across the seam
# Copies a whole turn apart must be narrow, and agree to this many of their standard deviations.
NARROW = RADIANS / 12
AGREEING = 0.3
LEAST_COPY = 20  # draws


def wrapping_period(values: Array) -> float | None:
    """The usual period that holds all the draws, and across whose seam some entry runs."""
    widest = _widest(values)
    for period in USUAL_PERIODS if widest.size else ():
        for start in (0, -0.5):
            low, high = np.array([np.nanmin(values), np.nanmax(values)], float) / period - start
            phases = widest.T / period - start
            if low > -1e-6 and high < 1 + 1e-6 and any(map(_crosses_seam, phases)):
                return period
    return None


def lie_turns_apart(values: Array) -> bool:
    """As the chains of a phase with an unbounded prior do. Two modes may be so by chance."""
    return any(map(_lies_turns_apart, _widest(values).T))


def _widest(values: Array) -> Array:
    """The finite entries that span at least half a turn, as one that wraps does."""
    values = values[:, np.isfinite(values).all(axis=0)].astype(float)
    ranges = np.ptp(values, axis=0)
    widest = np.argsort(-ranges)[:MOST_ENTRIES]
    return values[:, widest[ranges[widest] > RADIANS / 2]]


def _crosses_seam(phase: Array) -> bool:
    """Whether the density is continuous across the seam, and has a valley elsewhere.

    A bounded duration or a scale has no valley. Two modes whose tails end near 0 and 1 have one,
    but they have another at the seam.
    """
    arcs = np.histogram(phase.clip(0, 1), N_ARCS, (0, 1))[0]
    end, valley = min(arcs[0], arcs[-1]), arcs.min()
    if not (DEPTH * valley < end and bdtr(valley, valley + end, 0.5) < LEVEL):
        return False
    offset = (phase + 0.5) % 1 - 0.5
    near = offset[np.argsort(np.abs(offset))[: min(2 * end, MOST_AT_SEAM)]]
    n_inner = np.sum(np.abs(near) <= abs(near[-1]) / 2)
    is_two_sided = LEAST_SIDE < np.mean(near < 0) < 1 - LEAST_SIDE
    return bool(is_two_sided and bdtr(n_inner, len(near), 0.5) > LEVEL / 10)


def _lies_turns_apart(radians: Array) -> bool:
    offset = radians - np.angle(np.exp(1j * radians).sum())
    turns = np.round(offset / RADIANS)
    offset -= turns * RADIANS
    if offset.std() > NARROW:
        return False
    copies = [offset[turns == turn] for turn in np.unique(turns)]
    means = [copy.mean() for copy in copies if len(copy) >= LEAST_COPY]
    return bool(len(means) > 2 and np.ptp(means) < AGREEING * offset.std())
