"""A density that resembles one mode's draws, and that can be sampled and evaluated.

It is a multivariate t. Its scatter is the draws' covariance with each eigenvalue replaced by the
variance that held-out draws have along that direction. With many draws that is the full
covariance; with few it is a few strong directions plus a diagonal, where the full one would be
noise. Discrete entries are independent, with the frequencies that they have in the draws.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import gammaln

from arviz_multimodal._runtime import Array

N_PARTS = 3  # of the draws, each held out in turn
DEGREES_OF_FREEDOM = np.geomspace(3, 3000, 16)
LEAST_VARIANCE = 1e-12  # along a direction, of entries with unit variance
LEAST_OWN_SHARE = 0.01  # of an entry's variance, beside that of the strong directions


@dataclass(frozen=True)
class StudentT:
    centre: Array
    spread: Array  # each entry's unit
    directions: Array  # (entry, direction), orthonormal
    variances: Array  # along each direction, and last along all the others
    df: float

    def log_density(self, points: Array) -> Array:
        size = len(self.centre)
        if size == 0:
            return np.zeros(len(points))
        squares = _squares((points - self.centre) / self.spread, self.directions)
        counts = _counts(*self.directions.shape)
        volume = np.log(self.spread).sum() + counts @ np.log(self.variances) / 2
        return _log_t(squares @ (1 / self.variances), size, self.df) - volume

    def sample(self, n_draws: int, rng: np.random.Generator) -> Array:
        noise = rng.standard_normal((n_draws, len(self.centre)))
        own, other = np.sqrt(self.variances[:-1]), np.sqrt(self.variances[-1])
        normal = other * noise + (noise @ self.directions * (own - other)) @ self.directions.T
        stretch = np.sqrt(self.df / rng.chisquare(self.df, (n_draws, 1)))
        return self.centre + self.spread * normal * stretch


def fit_student_t(points: Array) -> StudentT:
    """From (draw, entry) values in sampling order, of which no entry is constant."""
    size, centre = points.shape[1], points.mean(axis=0)
    if size == 0:
        return StudentT(centre, centre, np.zeros((0, 0)), np.ones(1), 1.0)
    spread = _own_spread(points - centre)
    scaled = (points - centre) / spread
    parts = np.array_split(np.arange(len(points)), N_PARTS)
    # Fewer draws than entries span only some directions, and the weakest of those are noise.
    rank = min(size, (len(points) - len(parts[0])) // 2)
    squares = []
    for part in parts:
        others = np.delete(scaled, part, axis=0)
        middle = others.mean(axis=0)
        squares.append(_squares(scaled[part] - middle, _principal(others - middle, rank)[1]))
    held_out, counts = np.concatenate(squares), _counts(size, rank)
    variances = held_out.mean(axis=0) / counts.clip(1)
    variances = isotonic_regression(variances, weights=counts.clip(1e-9), increasing=False).x
    variances = variances.clip(LEAST_VARIANCE)
    df, factor = _tails(held_out @ (1 / variances), size)
    return StudentT(centre, spread, _principal(scaled, rank)[1], factor * variances, df)


def _counts(size: int, rank: int) -> Array:
    return np.r_[np.ones(rank), size - rank]


def _squares(points: Array, directions: Array) -> Array:
    """Squared lengths along each direction, and last across them all."""
    along = (points @ directions) ** 2
    if directions.shape[1] == len(directions):
        return np.column_stack([along, np.zeros(len(points))])
    return np.column_stack([along, ((points**2).sum(axis=1) - along.sum(axis=1)).clip(0)])


def _principal(centred: Array, rank: int) -> tuple[Array, Array]:
    """The largest variances, and their directions as columns."""
    is_tall = len(centred) >= centred.shape[1]
    values, vectors = np.linalg.eigh(centred.T @ centred if is_tall else centred @ centred.T)
    values, vectors = values[::-1][:rank], vectors[:, ::-1][:, :rank]
    return values / len(centred), vectors if is_tall else np.linalg.qr(centred.T @ vectors)[0]


def _own_spread(centred: Array) -> Array:
    """Each entry's spread apart from a few strong directions, as in a factor analysis."""
    n_draws, size = centred.shape
    spread = total = centred.std(axis=0)
    noise = (1 + np.sqrt(size / n_draws)) ** 2  # the largest eigenvalue of independent entries
    for _ in range(3):
        values, vectors = _principal(centred / spread, min(size, n_draws) // 10)
        shared = spread**2 * (vectors**2 @ np.where(values > 2 * noise, values - 1, 0))
        spread = np.sqrt(np.maximum(total**2 - shared, LEAST_OWN_SHARE * total**2))
    return spread


def _log_t(squared: Array, size: int, df: float) -> Array:
    constant = gammaln((df + size) / 2) - gammaln(df / 2) - size / 2 * np.log(df * np.pi)
    return constant - (df + size) / 2 * np.log1p(squared / df)


def _tails(squared: Array, size: int) -> tuple[float, float]:
    """The likeliest degrees of freedom for these squared distances, and factor on the scatter."""
    fits = []
    for df in DEGREES_OF_FREEDOM:
        factor = max(np.median(squared) / size, LEAST_VARIANCE)
        for _ in range(10):
            weights = 1 / (df + squared / factor)
            factor = max(weights @ squared / weights.sum() / size, LEAST_VARIANCE)
        fit = _log_t(squared / factor, size, df).mean() - size / 2 * np.log(factor)
        fits.append((fit, df, factor))
    return max(fits)[1:]


class Proposal:
    """Over rows that hold the continuous entries, and then the discrete ones."""

    def __init__(self, points: Array, n_continuous: int) -> None:
        self._n_continuous = n_continuous
        self._continuous = fit_student_t(points[:, :n_continuous])
        self._tables = [np.unique(x, return_counts=True) for x in points[:, n_continuous:].T]
        self._n_draws = len(points)

    def log_density(self, points: Array) -> Array:
        """Minus infinity at a row that is not finite, or has a value that the draws never had."""
        with np.errstate(all="ignore"):
            total = self._continuous.log_density(points[:, : self._n_continuous])
        discrete = points[:, self._n_continuous :].T
        for (values, counts), column in zip(self._tables, discrete, strict=True):
            at = np.searchsorted(values, column).clip(max=len(values) - 1)
            total += np.where(values[at] == column, np.log(counts / self._n_draws)[at], -np.inf)
        return np.where(np.isnan(total), -np.inf, total)

    def sample(self, n_draws: int, rng: np.random.Generator) -> Array:
        discrete = [rng.choice(x, n_draws, p=counts / self._n_draws) for x, counts in self._tables]
        return np.column_stack([self._continuous.sample(n_draws, rng), *discrete])
