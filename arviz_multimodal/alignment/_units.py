"""Keeping an item's units from deciding an alignment."""

import numpy as np

from arviz_multimodal._runtime import Array
from arviz_multimodal._runtime.passes import entries_per_draw, spaced_rows, take_rows

# Items in the same units differ in noise by up to about 3 times in the reference fits. Within
# this ratio nothing is rescaled, so the published methods are followed exactly.
SAME_UNITS = 6.0
LEAST_DRAWS = 10  # fewer do not measure an item's noise
SAMPLE_DRAWS = 256
SAMPLE_ENTRIES = 1 << 22


def item_units(values: Array) -> Array:
    """What to divide each item of (sample, item, column) values by, as (item, 1).

    A match goes wrong where one item's noise outweighs the others' signal. The length of a row
    is the same in every orientation, so its spread measures that noise before any alignment.
    An item more than `SAME_UNITS` times as noisy as the quietest is shrunk to the usual noise of
    the others. Of a few runs, whose noise is unknown, the lengths themselves are compared.
    """
    most = np.clip(SAMPLE_ENTRIES // entries_per_draw([values]), 4 * LEAST_DRAWS, SAMPLE_DRAWS)
    sample = take_rows([values], spaced_rows(len(values), most))[0].astype(float, copy=False)
    sample = sample / (np.abs(sample).max() or 1)
    lengths = np.sqrt(np.einsum("sik,sik->si", sample, sample))
    spread, length = lengths.std(axis=0), lengths.mean(axis=0)
    varies = spread > 1e-6 * length
    if not varies.any():
        return np.ones((values.shape[1], 1))
    if len(values) < LEAST_DRAWS:
        size, limit = length, SAME_UNITS * np.median(length[varies])
    else:
        size, limit = spread, SAME_UNITS * spread[varies].min()
    return np.where(size > limit, size / np.median(size[varies & (size <= limit)]), 1)[:, None]
