"""Keeping an item's units from deciding an alignment.

A match goes wrong where one item's noise outweighs the others' signal. That noise is measured
before any alignment, by the spread of a length that is the same in every orientation.
"""

from collections.abc import Sequence

import numpy as np

from arviz_multimodal._runtime import Array
from arviz_multimodal._runtime.passes import entries_per_draw, spaced_rows, take_rows

# Items whose noise is within this ratio are left as they are, so that the published methods are
# followed exactly. benchmarks/units.py measures how often that errs, in either direction. Of 60
# posteriors with equal units it shrank no item: the largest ratio was 2.5. With one item's units
# 100 times larger, 49% of draws were misaligned without the rule, and 0.0% with it.
SAME_UNITS = 6.0
LEAST_DRAWS = 10  # fewer do not measure an item's noise
SAMPLE_DRAWS = 256
SAMPLE_ENTRIES = 1 << 22
POINT_DRAWS = 32
N_LANDMARKS = 5


def item_units(values: Array) -> Array:
    """What to divide each item of (sample, item, column) values by, as (item, 1)."""
    (sample,) = _sample([values])
    return _units(np.sqrt(np.square(sample, out=sample) @ np.ones(sample.shape[2])))


def factor_units(factors: Sequence[Array]) -> list[Array]:
    """`item_units` of each factor of a product, by the length of each item's slice of that."""
    samples = _sample(factors)
    units = [np.ones((sample.shape[1], 1)) for sample in samples]
    # One factor's large item is in every slice of the others, so a second round corrects the first.
    for position in [*range(len(samples))] * 2:
        scaled = [sample / unit for sample, unit in zip(samples, units, strict=True)]
        products = np.prod([x.mT @ x for at, x in enumerate(scaled) if at != position], axis=0)
        squares = np.vecdot(samples[position] @ products, samples[position])
        units[position] = _units(np.sqrt(np.maximum(squares, 0)))
    return units


def steady_points(points: Array, *, scales: bool) -> Array:
    """Which of (sample, point, axis) are at most `SAME_UNITS` times as noisy as the median point.

    Points share their units, so the others cannot be shrunk, only left out of the match.
    """
    (sample,) = _sample([points], POINT_DRAWS)
    by_axis = np.ascontiguousarray(sample.transpose(2, 0, 1))
    distances = np.array(
        [
            np.sqrt(((by_axis - by_axis[:, :, [landmark]]) ** 2).sum(axis=0))
            for landmark in spaced_rows(points.shape[1], N_LANDMARKS)
        ]
    )
    if scales:
        size = np.median(np.median(distances, axis=2), axis=0)[:, None]
        distances /= np.where(size > 0, size, 1)
    noise = np.median(distances.std(axis=1), axis=0)
    steady = noise <= SAME_UNITS * np.median(noise) + 1e-6 * distances.mean()
    # A fit to too few points would leave the others free to turn.
    return steady | (len(points) < LEAST_DRAWS) | (steady.sum() <= 2 * points.shape[2])


def _sample(arrays: Sequence[Array], most: int = SAMPLE_DRAWS) -> list[Array]:
    """Evenly spaced draws, scaled so that their squares cannot overflow."""
    most = min(max(SAMPLE_ENTRIES // entries_per_draw(arrays), 4 * LEAST_DRAWS), most)
    samples = take_rows(arrays, spaced_rows(len(arrays[0]), most))
    samples = [sample.astype(float, copy=False) for sample in samples]
    return [np.divide(x, max(x.max(), -x.min()) or 1, out=x) for x in samples]


def _units(lengths: Array) -> Array:
    """Shrink each item that is over `SAME_UNITS` times as noisy as the quietest to the usual noise.

    Of a few runs, whose noise is unknown, the (sample, item) lengths themselves are compared.
    """
    spread, length = lengths.std(axis=0), lengths.mean(axis=0)
    varies = spread > 1e-6 * length
    if not varies.any():
        return np.ones((lengths.shape[1], 1))
    if len(lengths) < LEAST_DRAWS:
        size, limit = length, SAME_UNITS * np.median(length[varies])
    else:
        size, limit = spread, SAME_UNITS * spread[varies].min()
    return np.where(size > limit, size / np.median(size[varies & (size <= limit)]), 1)[:, None]
