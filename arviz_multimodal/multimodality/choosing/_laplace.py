"""The integral of a density over many real variables: Laplace's, corrected by importance sampling.

A model gives values and no derivatives, so those are finite differences. Their cost lies in the
pairs of variables that interact, which are few when each observation has variables of its own.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.special import logsumexp

from arviz_multimodal._runtime import Array, blocks
from arviz_multimodal.errors import TooLargeError
from arviz_multimodal.multimodality._psis import smooth

LogDensity = Callable[[Array], Array]  # of (batch, size) points, in about their standard deviations

MAX_SIZE = 4000
MAX_PAIRS = 25_000
STEP = 0.05  # of a finite difference
LEAST_INTERACTION = 1e-4  # in log density, between steps of one standard deviation
SETTLED = 1e-3  # a gain in log density below which Newton's method stops
MAX_STEPS = 20
BATCH_VALUES = 2**20


class Normal(NamedTuple):
    """Laplace's approximation. The precision is ``root @ root.T``."""

    centre: Array
    root: Array
    log_integral: float


def interacting_pairs(log_density: LogDensity, at: Array, rng: np.random.Generator) -> Array:
    """As (pair, 2): the variables whose mixed derivative is not zero.

    Blocks of variables are tested against each other, and halved only where they interact.
    """
    size, pairs = len(at), np.zeros((0, 2), int)
    if size > MAX_SIZE:
        raise _too_large(f"{size:,} other parameters, and can take {MAX_SIZE:,}")
    step = rng.choice([-1, 1], size) * rng.uniform(0.5, 1, size)
    for level in reversed(range((size - 1).bit_length())):
        block = np.arange(size) >> level
        halves = 2 * pairs[:, None] + [[0, 0], [0, 1], [1, 0], [1, 1]]
        siblings = np.arange(0, block[-1], 2)[:, None] + [0, 1]
        pairs = np.concatenate([halves.reshape(-1, 2), siblings])
        pairs = pairs[pairs[:, 1] <= block[-1]]
        steps = sparse.csr_array((step, (block, np.arange(size))))
        height = log_density(at[None])[0]
        alone = _evaluate(log_density, at, steps) - height
        together = _evaluate(log_density, at, steps[pairs[:, 0]] + steps[pairs[:, 1]]) - height
        with np.errstate(invalid="ignore"):
            pairs = pairs[~(np.abs(together - alone[pairs].sum(axis=1)) < LEAST_INTERACTION)]
        if len(pairs) > MAX_PAIRS:
            raise _too_large(f"parameters of which over {MAX_PAIRS:,} pairs interact")
    return pairs


def laplace(log_density: LogDensity, start: Array, pairs: Array) -> Normal | None:
    """By Newton's method. None if it finds no smooth peak."""
    centre, height = start, log_density(start[None])[0]
    lengths = 0.5 ** np.arange(8)
    for _ in range(MAX_STEPS):
        gradient, precision = _derivatives(log_density, centre, height, pairs)
        if not np.isfinite(precision).all():
            return None
        root, is_peak = _root(precision)
        step = linalg.cho_solve((root, True), gradient, check_finite=False)
        expected = gradient @ step / 2
        heights = np.nan_to_num(log_density(centre + lengths[:, None] * step), nan=-np.inf)
        gain = heights.max() - height
        if gain > 0:
            centre, height = centre + lengths[heights.argmax()] * step, heights.max()
        is_quadratic = abs(gain - expected) < 1e-6 * expected
        if is_peak and (is_quadratic or gain < SETTLED):
            volume = len(centre) / 2 * np.log(2 * np.pi) - np.log(np.diagonal(root)).sum()
            return Normal(centre, root, height + volume)
    return None


def corrected(log_density: LogDensity, normal: Normal, noise: Array) -> tuple[float, float]:
    """The log integral and its Pareto k, from (sample, size) standard normal ``noise``.

    With the same noise for like integrals, most of its error cancels in their differences.
    """
    offsets = linalg.solve_triangular(normal.root, noise.T, trans="T", lower=True).T
    log_ratios = np.nan_to_num(log_density(normal.centre + offsets), nan=-np.inf, neginf=-np.inf)
    log_ratios += (noise**2).sum(axis=1) / 2 - log_density(normal.centre[None])[0]
    smoothed, k = smooth(log_ratios)
    bulk = np.argsort(log_ratios)[len(noise) // 2]  # smoothing only rescales these weights
    total = log_ratios[bulk] - smoothed[bulk] if k < np.inf else logsumexp(log_ratios)
    return normal.log_integral + total - np.log(len(noise)), k


def normal_log_density(points: Array) -> Array:
    """Of each row, less a constant, under a normal fitted to all.

    Correlations are shrunk by the share of entries among entries and rows.
    """
    n_rows, size = points.shape
    spread = points.std(axis=0)
    scaled = (points - points.mean(axis=0)) / np.where(spread > 0, spread, 1)
    left, values, _ = linalg.svd(scaled, full_matrices=False)
    shrinkage = size / (size + n_rows)
    return -(left**2) @ (values**2 / ((1 - shrinkage) * values**2 / n_rows + shrinkage)) / 2


def _derivatives(
    log_density: LogDensity, at: Array, height: float, pairs: Array
) -> tuple[Array, Array]:
    """The gradient, and minus the Hessian."""
    steps, (first, second) = STEP * sparse.eye_array(len(at), format="csr"), pairs.T
    stencil = sparse.vstack([steps, -steps, steps[first] + steps[second]], format="csr")
    rises = _evaluate(log_density, at, stencil) - height
    up, down, both = np.split(rises, [len(at), 2 * len(at)])
    with np.errstate(invalid="ignore"):
        precision = np.diag(-(up + down) / STEP**2)
        mixed = (up[first] + up[second] - both) / STEP**2
        precision[first, second] = precision[second, first] = mixed
        return (up - down) / (2 * STEP), precision


def _root(precision: Array) -> tuple[Array, bool]:
    """A Cholesky factor, with the least ridge that allows one, and whether that was none."""
    ridge = 0.0
    while True:
        root, failure = linalg.lapack.dpotrf(precision + ridge * np.eye(len(precision)), lower=True)
        if not failure:
            return root, ridge == 0
        ridge = max(4 * ridge, 0.25)


def _evaluate(log_density: LogDensity, at: Array, offsets: sparse.csr_array) -> Array:
    parts = blocks(offsets.shape[0], BATCH_VALUES // len(at))
    return np.concatenate([np.zeros(0), *(log_density(at + offsets[p].toarray()) for p in parts)])


def _too_large(what: str) -> TooLargeError:
    return TooLargeError(
        f"rule='marginal' would have to integrate out {what}. Name more variables as subjects, "
        "pass a model with the scores integrated out, or use the default rule."
    )
