"""ArviZ's R-hat and effective sample size, the same under both generations."""

import math
import warnings
from typing import Any

import numpy as np

from arviz_multimodal._runtime import Array, blocks

MIN_DRAWS = 4
MANY_ENTRIES = 5000  # more make a second search for modes, by a reader of results, take too long
SCREENED_DRAWS = 250  # of each chain, at least
SCREENED_AT_ONCE = 1 << 22  # values


def rhat(values: Array) -> Array:
    """Rank-normalised split R-hat of (chain, draw, ...) values.

    A single chain is compared with itself, half against half. Constant entries give NaN.
    """
    if len(values) == 1:
        half = values.shape[1] // 2
        values = np.stack([values[0, :half], values[0, half : 2 * half]])
    return _statistic("rhat", values, method="rank")


def ess(values: Array, method: str = "bulk") -> Array:
    """Effective sample size of (chain, draw, ...) values. Constant entries give NaN."""
    return _statistic("ess", values, method=method)


def least_mixed(values: Array, count: int) -> Array:
    """Of (chain, draw, entry) values, the entries whose half-chains differ most in place or width.

    ArviZ takes a millisecond for an entry, and this screen a few microseconds.
    """
    values = values[:, :: max(values.shape[1] // SCREENED_DRAWS, 1)]
    n_chains, half, n_entries = len(values), values.shape[1] // 2, values.shape[2]
    scores = np.zeros(n_entries)
    for part in blocks(n_entries if half else 0, SCREENED_AT_ONCE // values[..., 0].size + 1):
        halves = values[:, : 2 * half, part].astype(float).reshape(2 * n_chains, half, -1)
        with np.errstate(all="ignore"):
            for each in (halves, np.abs(halves - halves.mean(axis=(0, 1)))):
                between = each.mean(axis=1).var(axis=0) / each.var(axis=(0, 1))
                scores[part] = np.fmax(scores[part], between)
    return np.sort(np.argsort(-scores, kind="stable")[:count])


def telling_entries(values: Array, n_chains: int) -> Array:
    """(sample, entry) values, or of very many entries the least mixed and an even spread."""
    n_entries = values.shape[1]
    if n_entries <= MANY_ENTRIES:
        return values
    worst = least_mixed(values.reshape(n_chains, -1, n_entries), MANY_ENTRIES // 10)
    return values[:, np.union1d(worst, np.arange(0, n_entries, 4 * n_entries // MANY_ENTRIES))]


def _statistic(name: str, values: Array, **options: Any) -> Array:
    import arviz  # late, because ArviZ loads pyplot

    entries = np.asarray(values, dtype=float).reshape(
        *values.shape[:2], math.prod(values.shape[2:])
    )
    result = np.full(entries.shape[2], np.nan)
    if entries.shape[1] >= MIN_DRAWS:
        # A plain matrix's axes mean the same in both generations, under any rcParams.
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            for entry in np.flatnonzero((entries != entries[:1, :1]).any(axis=(0, 1))):
                result[entry] = getattr(arviz, name)(entries[..., entry].copy(), **options)
    return result.reshape(values.shape[2:])
