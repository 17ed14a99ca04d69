"""What makes no mode, though it can make a valley: taken out of (sample, entry) values."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from arviz_multimodal._runtime import Array
from arviz_multimodal._runtime.passes import spaced_rows
from arviz_multimodal.multimodality._mixing import MIN_ENTRIES

FITTED_DRAWS = 400
DRAWS_PER_PREDICTOR = 4


def without_absences(values: Array, absent: Array) -> Array:
    """An entry keeps its last value while it is absent, and is ignored if it mostly is."""
    columns = np.flatnonzero(absent.any(axis=0))
    if not len(columns):
        return values
    gaps = pd.DataFrame(values[:, columns]).mask(absent[:, columns])
    filled = values.copy()
    filled[:, columns] = np.where(absent[:, columns].mean(axis=0) < 0.5, gaps.ffill().bfill(), 0)
    return filled


def switched_off(values: Array, chain: Array, distinct: Array | slice) -> Array:
    """Where an indicator or a spike is at zero, if chains switch it on and off again and again.

    Its uncertainty is a probability of inclusion, to be pooled. A count's zeros are no spike,
    and nor are those of one resampled draw, so only the ``distinct`` draws are read.
    """
    off = values == 0
    columns = np.flatnonzero(off.any(axis=0))
    changes = np.diff(off[distinct][:, columns], axis=0)[np.diff(chain[distinct]) == 0].sum(axis=0)
    own = values[:, columns].astype(float)
    is_count = ~(own % 1).any(axis=0) & (np.abs(own) > 1).any(axis=0)
    off[:, columns] &= (changes >= 2 * MIN_ENTRIES) & ~is_count
    return off


def explained_share(variables: Sequence[Array], rows: Array, predictors: Array) -> Array:
    """For each entry, the adjusted R² of a linear regression on these rows, or 0 if it is constant.

    ``predictors`` has only those rows. Surplus predictors are left out.
    """
    used = spaced_rows(len(rows), FITTED_DRAWS)
    target = np.hstack([values[rows[used]] for values in variables], dtype=float)
    design = predictors[used, : len(used) // DRAWS_PER_PREDICTOR].astype(float)
    varies = np.ptp(target, axis=0) > 0
    target, design = target - target.mean(axis=0), design - design.mean(axis=0)
    design /= np.linalg.norm(design, axis=0).clip(1e-300)
    slopes, _, rank, _ = np.linalg.lstsq(design, target)
    left = ((target - design @ slopes) ** 2).sum(axis=0) / max(len(used) - 1 - rank, 1)
    return np.where(varies, 1 - left / (target.var(axis=0) + 1e-300), 0)
