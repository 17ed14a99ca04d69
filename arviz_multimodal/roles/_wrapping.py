"""Whether (sample, entry) draws look like those of an angle that wraps."""

import math

import numpy as np

from arviz_multimodal._runtime import Array

RADIANS = 2 * math.pi
USUAL_PERIODS = (RADIANS, 24.0, 360.0)
MOST_ENTRIES = 64  # of the widest
SEAM = 0.02  # of a period: how near the draws must come to both ends of it
NEAREST = 0.1  # the share of the draws that count as lying at the seam
N_ARCS = 12
# Copies a whole turn apart must be narrow, and agree to this many of their standard deviations.
NARROW = RADIANS / 12
AGREEING = 0.3
LEAST_COPY = 20  # draws


def apparent_period(values: Array) -> float | None:
    """None unless the draws cross the seam of a usual period, or lie whole turns apart."""
    values = values[:, np.isfinite(values).all(axis=0)]
    if not values.size:
        return None
    ends, ranges = np.array([values.min(), values.max()], float), np.ptp(values, axis=0)
    if ends[1] - ends[0] < (1 - 2 * SEAM) * RADIANS:
        return None
    widest = values[:, np.argsort(-ranges)[:MOST_ENTRIES]].astype(float)
    for period in USUAL_PERIODS:
        for start in (0, -0.5):
            gaps = (ends / period - [start, start + 1]) * [1, -1]
            if ((gaps > -1e-6) & (gaps < SEAM)).all() and _crosses_seam(widest / period - start):
                return period
    return RADIANS if any(map(_lies_turns_apart, widest.T)) else None


def _crosses_seam(phase: Array) -> bool:
    """Two modes whose tails happen to end near 0 and 1 leave a valley there; an angle does not.

    Draws that are spread evenly gain nothing from unwrapping.
    """
    offset = (phase.ravel() + 0.5) % 1 - 0.5
    width = np.quantile(np.abs(offset), NEAREST)
    before, at, after = np.histogram(offset, width * np.array([-3, -1, 1, 3]))[0]
    arcs = np.histogram(offset, N_ARCS)[0]
    # Separate entries that each lie near one end, such as the ends of a day, do not wrap.
    wraps = np.ptp(phase, axis=0).max() > 1 / N_ARCS
    return bool(wraps and 2 * at > min(before, after) and arcs.max() > 3 * arcs.min() + 10)


def _lies_turns_apart(radians: Array) -> bool:
    """As the chains of a phase with an unbounded prior do. Two modes may be so by chance."""
    offset = radians - np.angle(np.exp(1j * radians).sum())
    turns = np.round(offset / RADIANS)
    offset -= turns * RADIANS
    if offset.std() > NARROW:
        return False
    copies = [offset[turns == turn] for turn in np.unique(turns)]
    means = [copy.mean() for copy in copies if len(copy) >= LEAST_COPY]
    return bool(len(means) > 2 and np.ptp(means) < AGREEING * offset.std())
