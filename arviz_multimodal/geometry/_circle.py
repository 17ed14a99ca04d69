"""Where to cut a circle, so that (sample, entry) angles can be summarised on a line."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from arviz_multimodal._runtime import Array
from arviz_multimodal.alignment._loop import Matched, match_references, rows_by_mode
from arviz_multimodal.symmetry._shifting import Turns

N_ARCS = 32
# An arc is crowded if it has this many times the draws of the emptiest, and this many more.
CROWDED = (2, 10)


class Unwrapping(NamedTuple):
    turns: Array  # (sample, entry): how many periods to add
    mean: Array  # (entry,): the circular mean
    is_even: Array  # (entry,): whether the draws go all round the circle about evenly


def unwrap_each_mode(angles: Array, period: float, modes: Array | None) -> Unwrapping:
    """Unwrap each mode about its own mean, on the turn nearest to another's. The first stays."""
    if modes is None:
        return unwrap(angles, period)

    def match(reference: Array, mean: Array) -> Matched:
        element = Turns(period).by(np.nan_to_num(np.round((reference - mean) / period))[None])
        moved = element.move(mean[None], [1])[0]
        return Matched(float(np.nansum((moved - reference) ** 2)), element, moved)

    members, turns = rows_by_mode(modes), np.empty(angles.shape)
    parts = [unwrap(angles[rows], period) for rows in members]
    matched = match_references([part.mean for part in parts], match)
    for rows, part, (element, _) in zip(members, parts, matched, strict=True):
        turns[rows] = part.turns + np.round(element.parts["shift"] / period)
    return parts[0]._replace(turns=turns)


def unwrap(angles: Array, period: float) -> Unwrapping:
    """Bring each entry within half a period of its circular mean. NaN stays as it is.

    The mean is given on the turn that the raw draws use. If a second mode lies opposite it, the
    cut moves to the emptiest arc, so as not to split that mode in two.
    """
    present = ~np.isnan(angles)
    middle = np.nanmin(angles) / 2 + np.nanmax(angles) / 2 if present.any() else 0.0
    phase = np.where(present, angles - middle, 0) / period
    resultant = np.where(present, np.exp(2j * np.pi * phase), 0).sum(axis=0)
    mean = np.angle(resultant) / (2 * np.pi)

    arc = np.round((phase - mean + 0.5) * N_ARCS).astype(np.intp) % N_ARCS  # 0 is opposite
    cells = (arc + N_ARCS * np.arange(angles.shape[1]))[present]
    counts = np.bincount(cells, minlength=N_ARCS * angles.shape[1]).reshape(-1, N_ARCS)
    counts = gaussian_filter1d(counts.astype(float), 1.5, mode="wrap", truncate=N_ARCS / 3)
    least, times, more = counts.min(axis=1), *CROWDED
    moved = np.where(counts[:, 0] > times * least + more, counts.argmin(axis=1) / N_ARCS, 0)
    centre = mean + moved - np.round(moved)
    return Unwrapping(
        np.where(present, -np.floor(phase - centre + 0.5), 0) + 0.0,
        np.where(present.any(axis=0), middle + mean * period, np.nan),
        times * least > counts.max(axis=1),
    )
