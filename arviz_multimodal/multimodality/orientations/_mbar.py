"""Draws from several copies of a mode, pooled into one importance sampler.

Given its copy, a draw follows the likelihood times that copy's prior, whether or not its chain
ever left. Aligned draws therefore follow a mixture of those, whose unknown normalising constants
are found by bridging between all the copies at once (Geyer 1994; Shirts and Chodera 2008).
"""

import numpy as np
from scipy import optimize, sparse
from scipy.special import logsumexp

from arviz_multimodal._runtime import Array
from arviz_multimodal.multimodality._mixing import autocorrelation_time

RIDGE = 1e-10  # so that parts which do not overlap get a huge error, and not none
LEAST_OVERLAP = 15  # draws: a log ratio's variance is about one over this
N_TIMED = 8  # quantities whose autocorrelation is measured; the others get the worst of those


class Pool:
    """From the (copy, draw) log priors of the visited copies, and each draw's copy and chain.

    A part of the mixture is one copy; or several, where a constraint such as an order keeps their
    draws apart and only a chain's crossings can compare them.

    Attributes
    ----------
    log_weights : array
        By copy: what to add to its log prior, before the sum that gives `log_mixture`.
    log_mixture : array
        By draw: the log density that the draws follow, less the log likelihood and a constant.
    """

    def __init__(self, log_priors: Array, copy: Array, chain: Array) -> None:
        part_of_copy = _parts(log_priors, copy, chain)
        self._part_of_copy, self.part = part_of_copy, part_of_copy[copy]
        self.counts = np.bincount(self.part)
        by_part = np.full((len(self.counts), len(copy)), -np.inf)
        np.logaddexp.at(by_part, part_of_copy, log_priors)
        own = by_part[self.part, np.arange(len(copy))]
        self._log_ratios = by_part - own
        log_weights = _bridge(self._log_ratios, self.counts) - np.log(len(copy))
        joint = self._log_ratios + log_weights[:, None]
        total = logsumexp(joint, axis=0)
        self.log_weights, self.log_mixture = log_weights[part_of_copy], total + own
        self._shares = np.exp(joint - total)
        overlap = self._shares @ self._shares.T
        curvature = np.diag(overlap.sum(axis=1) + RIDGE) - overlap
        self._covariance = np.linalg.inv(curvature + 1)  # adding 1 fixes the free constant
        self._log_constants = np.log(self.counts) - log_weights

    def errors(self, terms: Array) -> Array:
        """The standard error of each sum of (quantity, draw) terms, where each sums to zero."""
        slopes = terms @ self._shares.T
        effects = slopes @ self._covariance
        variances = (terms**2).sum(axis=1) + np.abs((effects * slopes).sum(axis=1))
        timed = terms[:N_TIMED] + effects[:N_TIMED] @ self._shares
        times = [self._time(series) for series in timed]
        return np.sqrt(variances * np.pad(times, (0, len(terms) - len(times)), "maximum"))

    def overlaps(self) -> Array:
        """Which two copies share enough draws for their constants to be compared."""
        shared = (self._shares @ self._shares.T)[np.ix_(self._part_of_copy, self._part_of_copy)]
        return (shared >= LEAST_OVERLAP) & (self._part_of_copy[:, None] != self._part_of_copy)

    def relative_error(self, weights: Array) -> float:
        """Of the weights' sum."""
        centred = self._centred(weights / weights.sum())
        return float(np.sqrt((centred**2).sum() * self._time(centred)))

    def doubt(self) -> float:
        """The most that a part may weigh beside the heaviest, where no bridge joins the two.

        By Jensen's inequality, the mean log ratio over a part's own draws is such a bound.
        """
        top, covariance = self._log_constants.argmax(), self._covariance
        variances = np.diagonal(covariance) + covariance[top, top] - 2 * covariance[top]
        bounds = -np.bincount(self.part, self._log_ratios[top]) / self.counts
        return float(np.exp(bounds[variances > 1].clip(max=0)).max(initial=0))

    def _centred(self, series: Array) -> Array:
        return series - (np.bincount(self.part, series) / self.counts)[self.part]

    def _time(self, series: Array) -> float:
        centred = self._centred(series)
        return autocorrelation_time(centred / np.abs(centred).max()) if centred.any() else 1.0


def _parts(log_priors: Array, copy: Array, chain: Array) -> Array:
    """Each copy's part: two are joined if a chain crosses between them but no draw fits both."""
    size = len(log_priors)
    fits = np.zeros((size, size), bool)
    np.logical_or.at(fits, copy, -np.inf < log_priors.T)
    crossed = np.zeros((size, size), bool)
    same_chain = chain[1:] == chain[:-1]
    crossed[copy[:-1][same_chain], copy[1:][same_chain]] = True
    return sparse.csgraph.connected_components(crossed & ~fits & ~fits.T, directed=False)[1]


def _bridge(log_ratios: Array, counts: Array) -> Array:
    """Each part's log of count over constant, at which it claims as many draws as it has."""

    def log_claims(log_weights: Array) -> tuple[Array, float]:
        joint = log_ratios + log_weights[:, None]
        total = logsumexp(joint, axis=0)
        return logsumexp(joint - total, axis=1), total.sum()

    start, scale = np.log(counts), np.sqrt(counts)
    for _ in range(3):  # these steps cover any distance, where the optimiser would crawl
        start = start + np.log(counts) - log_claims(start)[0]

    def objective(step: Array) -> tuple[float, Array]:
        claims, total = log_claims(start + step / scale)
        return total - step @ scale, (np.exp(claims) - counts) / scale

    options = {"ftol": 0, "gtol": 1e-6, "maxiter": 200}
    found = optimize.minimize(objective, 0 * scale, jac=True, method="L-BFGS-B", options=options)
    log_weights = start + found.x / scale
    return log_weights - log_weights.min()
