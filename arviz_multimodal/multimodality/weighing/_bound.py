"""How much a mode can weigh at most, from the log densities and the spread of its draws.

A mode's log mass is its mean log density plus its entropy. So a gap in mean log density settles
the matter if it exceeds all that the lower mode's volume could make up.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import entr, ndtr

from arviz_multimodal._runtime import Array
from arviz_multimodal._runtime.passes import spaced_rows

NEGLIGIBLE = 1e-3  # a mass that changes no digit which a paper prints
# The entries' own entropies and their correlations give that of most modes. The log density's
# spread grows with whatever else a mode has, such as a funnel or variables that were not stored, so
# this many of its standard deviations are allowed besides. benchmarks/mass.py measures the errors.
SLACK = 2.0
MOST_DRAWS = 1000
MOST_BINS, DRAWS_PER_BIN = 12, 20
REACH = 2.75  # in normal scores: the bins leave out the outermost 0.3% of the draws at each end
TIED = 1e-4  # a direction with less of the variance is a constraint, or a Deterministic


class Cloud(NamedTuple):
    """One mode's draws."""

    log_density: Array
    variables: Sequence[Array]  # each as (draw, entry)
    is_whole: bool = True  # False if it has copies that may be heavier than those drawn


class Bounds(NamedTuple):
    """By mode, the log of its mass over that of the mode with the highest mean log density."""

    estimate: Array  # rough, but good enough to put modes in order
    upper: Array


def log_mass_bounds(clouds: Sequence[Cloud]) -> Bounds:
    heights = np.array([cloud.log_density.mean() for cloud in clouds])
    top, found = clouds[int(heights.argmax())], []
    for cloud, gap in zip(clouds, heights - heights.max(), strict=True):
        if cloud is top:
            found.append((0.0, 0.0))
            continue
        ratios = np.concatenate(
            [np.zeros((2, 0)), *map(_log_width_ratios, cloud.variables, top.variables)], axis=1
        )
        axes = _log_axis_ratios(cloud, top)
        volume = ratios.max(axis=0).clip(0).sum() + axes.clip(0).sum()
        slack = SLACK * max(cloud.log_density.std(), top.log_density.std())
        # Deterministics repeat their arguments' widths. A normal's log density has variance d / 2.
        widths = np.nan_to_num(ratios[0], posinf=0, neginf=0)
        free_share = min(2 * top.log_density.var() / max(len(widths), 1), 1)
        upper = gap + volume + slack if cloud.is_whole else np.inf
        found.append((gap + free_share * (widths.sum() + axes.sum()), upper))
    return Bounds(*np.transpose(found))


def _log_width_ratios(values: Array, usual: Array) -> Array:
    """As (scale, entry): on the stored scale, and on one that a sampler may have used.

    Entries are paired by their rank in width, so that labels which differ between modes do not
    matter.
    """
    both = np.concatenate([values, usual]).astype(float)
    if not (both % 1).any():
        return np.tile(np.sort(_entropies(values)) - np.sort(_entropies(usual)), (2, 1))
    with np.errstate(all="ignore"):
        is_positive = both.min(axis=0) > 0
        free = np.log(np.where(is_positive, both, 1))
        free -= np.log1p(-both * (is_positive & (both.max(axis=0) < 1)))
        n_bins = np.clip(min(len(values), len(usual)) // DRAWS_PER_BIN, 1, MOST_BINS)
        ratios = [
            np.subtract(*(np.sort(_log_widths(x, n_bins)) for x in np.split(scale, [len(values)])))
            for scale in (both, np.where(is_positive, free, both))
        ]
    return np.where(np.isnan(ratios), 0, ratios)  # constant in both


def _entropies(values: Array) -> Array:
    shares = (np.unique(column, return_counts=True)[1] / len(values) for column in values.T)
    return np.array([entr(share).sum() for share in shares])


def _log_widths(values: Array, n_bins: int) -> Array:
    """Each entry's entropy, from the spacing of its quantiles (Vasicek 1976).

    A standard deviation would overstate the volume of a skewed or heavy-tailed entry.
    """
    levels = ndtr(np.linspace(-REACH, REACH, n_bins + 1))
    return np.diff(levels) @ np.log(np.diff(np.quantile(values, levels, axis=0), axis=0))


def _log_axis_ratios(cloud: Cloud, top: Cloud) -> Array:
    """Along the principal axes of the correlations, which show if one mode is a thinner ridge.

    Both get equally many draws, so that the bias of a sample's eigenvalues cancels.
    """
    n_draws = min(len(cloud.log_density), len(top.log_density), MOST_DRAWS)
    spectra = []
    for each in (cloud, top):
        rows = spaced_rows(len(each.log_density), n_draws)
        points = np.hstack([np.zeros((n_draws, 1)), *(x[rows] for x in each.variables)])
        points -= points.mean(axis=0)
        points /= np.linalg.norm(points, axis=0).clip(1e-300)
        square = points @ points.T if n_draws < points.shape[1] else points.T @ points
        spectra.append(np.log(np.linalg.eigvalsh(square).clip(TIED)))
    return (spectra[0] - spectra[1]) / 2
