"""R-hat and the effective sample size, as ArviZ computes them."""

import math
import warnings

import numpy as np
from scipy.special import ndtri

from arviz_multimodal._runtime import Array, blocks

MIN_DRAWS = 4  # of a chain, so that each half has a variance
MANY_ENTRIES = 5000  # more make a search for modes, by a reader of results, take too long
SCREENED_DRAWS = 250  # of each chain, at least
BLOCK_ENTRIES = 1 << 19  # values at once, which stay in the processor's cache


def rhat(values: Array, chain: Array) -> Array:
    """Rank-normalised split R-hat (Vehtari et al. 2021) of each column of (sample, entry) values.

    ``chain`` gives each row's chain, in sampling order. Chains may differ in length, as the draws
    of one mode do, and then count by their lengths. A single chain's halves are compared.
    Constant entries give NaN, and so do chains that are all too short.
    """
    rows, sizes = _split_chains(chain)
    found = np.full(values.shape[1], np.nan)
    if not len(rows):
        return found
    scores = ndtri((np.arange(2 * len(rows)) / 2 + 5 / 8) / (len(rows) + 1 / 4))  # by half ranks
    for part in blocks(len(found), BLOCK_ENTRIES // len(rows) + 1):
        block = np.ascontiguousarray(values[rows, part].T, float)
        folded = np.abs(block - np.median(block, axis=1, keepdims=True))
        bulk, tail = (_plain_rhat(scores[_twice_ranks(x)], sizes) for x in (block, folded))
        found[part] = np.fmax(bulk, tail)
    return found


def without_shifts(values: Array, covariates: Array, chain: Array) -> Array:
    """(draw, entry) values, less the shift of each half-chain that its covariates explain.

    The slopes come from within the halves, as in an analysis of covariance, so a difference
    between chains cannot explain itself.
    """
    rows, sizes = _split_chains(chain)
    half, found = np.repeat(np.arange(len(sizes)), sizes), values.astype(float)

    def half_means(table: Array) -> Array:
        return (np.add.reduceat(table, np.cumsum(sizes) - sizes) / sizes[:, None])[half]

    if len(rows):
        own, known = found[rows], covariates[rows] - covariates[rows].mean(axis=0, dtype=float)
        slopes = np.linalg.lstsq(known - half_means(known), own - half_means(own), rcond=1e-5)[0]
        found[rows] -= half_means(known) @ slopes
    return found


def _split_chains(chain: Array) -> tuple[Array, Array]:
    """The rows of each half of each chain, end to end, and the halves' lengths."""
    chains = np.split(np.arange(len(chain)), np.flatnonzero(np.diff(chain)) + 1)
    chains = [rows for rows in chains if len(rows) >= MIN_DRAWS]
    halves = [half for x in chains for half in (x[: len(x) // 2], x[-(len(x) // 2) :])]
    return np.concatenate([np.zeros(0, int), *halves]), np.array([len(half) for half in halves])


def _twice_ranks(rows: Array) -> Array:
    """Within each row, counted from 0. Ties share their mean rank, so twice it is whole."""
    order = np.argsort(rows, axis=1) + np.arange(0, rows.size, rows.shape[1])[:, None]
    ordered, is_first = rows.ravel()[order], np.ones(rows.shape, bool)
    is_first[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    starts = np.flatnonzero(is_first)
    ties, ranks = np.diff(starts, append=rows.size), np.empty(rows.size, np.intp)
    ranks[order.ravel()] = np.repeat(2 * (starts % rows.shape[1]) + ties - 1, ties)
    return ranks.reshape(rows.shape)


def _plain_rhat(rows: Array, sizes: Array) -> Array:
    """Of (entry, draw) values, whose draws are chains of these lengths."""
    starts, shares = np.cumsum(sizes) - sizes, sizes / sizes.sum()
    rows = rows - rows[:, :1]  # so that a constant is exactly zero
    means = np.add.reduceat(rows, starts, axis=1) / sizes
    squares = np.add.reduceat((rows - np.repeat(means, sizes, axis=1)) ** 2, starts, axis=1)
    within = (squares / (sizes - 1)) @ shares
    between = (means - (means @ shares)[:, None]) ** 2 @ shares * len(sizes) / (len(sizes) - 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.sqrt(between / within + 1 - 1 / sizes.mean())


def ess(values: Array, method: str = "bulk") -> Array:
    """Effective sample size of (chain, draw, ...) values. Constant entries give NaN."""
    import arviz  # late, because ArviZ loads pyplot

    entries = np.asarray(values, float).reshape(*values.shape[:2], math.prod(values.shape[2:]))
    found = np.full(entries.shape[2], np.nan)
    if entries.shape[1] >= MIN_DRAWS:
        # A plain matrix's axes mean the same in both generations, under any rcParams.
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            for entry in np.flatnonzero((entries != entries[:1, :1]).any(axis=(0, 1))):
                found[entry] = arviz.ess(entries[..., entry].copy(), method=method)
    return found.reshape(values.shape[2:])


def least_mixed(values: Array, chain: Array, count: int) -> Array:
    """Of (sample, entry) values, the entries whose half-chains differ most in place or width.

    It needs no ranks and few draws, so it is far cheaper than `rhat`.
    """
    step = max(len(chain) // len(np.unique(chain)) // SCREENED_DRAWS, 1)
    rows, sizes = _split_chains(chain[::step])
    scores = np.zeros(values.shape[1])
    sums = np.repeat(np.eye(len(sizes)), sizes.astype(int), axis=1)  # (half-chain, row)
    for part in blocks(len(scores) if len(rows) else 0, BLOCK_ENTRIES // (len(rows) + 1) + 1):
        block = values[step * rows, part].astype(float)
        with np.errstate(all="ignore"):
            for _ in ("place", "width"):
                block -= block.mean(axis=0)
                between = (1 / sizes) @ (sums @ block) ** 2
                scores[part] = np.fmax(scores[part], between / np.einsum("ij,ij->j", block, block))
                np.abs(block, out=block)
    return np.sort(np.argsort(-scores, kind="stable")[:count])


def telling_entries(values: Array, chain: Array) -> Array:
    """(sample, entry) values, or of very many entries the least mixed and an even spread."""
    n_entries = values.shape[1]
    if n_entries <= MANY_ENTRIES:
        return values
    worst = least_mixed(values, chain, MANY_ENTRIES // 10)
    return values[:, np.union1d(worst, np.arange(0, n_entries, 4 * n_entries // MANY_ENTRIES))]
