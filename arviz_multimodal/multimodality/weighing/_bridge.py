"""Bridge sampling (Meng and Wong 1996), from the log ratios of a density to a proposal.

The ratios are taken at the posterior's draws, in sampling order, and at the proposal's own.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import log_expit

from arviz_multimodal._runtime import Array
from arviz_multimodal.data._resampling import effective_size
from arviz_multimodal.multimodality._mixing import autocorrelation_time, standard_error

# With fewer effective draws where the two densities overlap, the error cannot be estimated.
MIN_OVERLAP = 15
# Two bridges are taken to disagree beyond this many errors, and this gap in the log integral.
SIGNIFICANT, LEAST_GAP = 5.0, 0.1
# Each part of the draws helps to fit the others' proposals, which up to doubles the variance.
CROSS_FITTING = 2.0


class Integral(NamedTuple):
    log_value: float
    error: float  # the standard error of the log; with too little overlap, a bound
    is_consistent: bool = True  # whether the draws could come from the density


def bridge(at_draws: Array, at_proposals: Array, log_weights: Array | float = 0.0) -> Integral:
    """The integral of the density. A ratio may be infinite, where only one density is positive.

    If the draws follow another density than the one in the ratios, ``log_weights`` is the log of
    the ratios' over theirs, and it is theirs that is integrated.
    """
    finite = [ratios[np.isfinite(ratios)] for ratios in (at_proposals, at_draws)]
    if not all(map(len, finite)):
        return Integral(0.0, np.inf)
    # The best bridge lies nearer the side with more effective draws.
    time = autocorrelation_time(np.argsort(np.argsort(at_draws)).astype(float))
    tilt = np.log(len(at_proposals) * time / len(at_draws))

    def estimate(centre: float) -> tuple[float, Array, Array]:
        """The log integral, which any centre estimates, and its terms over their means."""
        terms = log_weights + log_expit(centre - at_draws), log_expit(at_proposals - centre)
        below, above = (np.logaddexp.reduce(side) - np.log(len(side)) for side in terms)
        return centre + above - below, np.exp(terms[0] - below), np.exp(terms[1] - above)

    medians = np.array([np.median(side) for side in finite])
    lowest, highest = medians.min() - 100, medians.max() + 100
    if not (estimate(lowest + tilt)[0] > lowest and estimate(highest + tilt)[0] < highest):
        return Integral(0.0, np.inf)
    value = brentq(lambda x: estimate(x + tilt)[0] - x, lowest, highest, maxiter=2000)
    _, on_draws, on_proposals = estimate(value + tilt)
    error = _error(on_draws, on_proposals)
    sizes = effective_size(on_draws) / autocorrelation_time(on_draws), effective_size(on_proposals)
    if min(sizes) < MIN_OVERLAP:
        # The mean ratio is below the log integral at the proposals, and above it at the draws.
        return Integral(value, max(error, *np.abs(medians - value)))
    low, high = estimate(value - 1), estimate(value + 1)
    allowed = LEAST_GAP + SIGNIFICANT * _error(high[1] - low[1], high[2] - low[2])
    return Integral(value, error, abs(high[0] - low[0]) < allowed)


def _error(on_draws: Array, on_proposals: Array) -> float:
    variance = CROSS_FITTING * standard_error(on_draws) ** 2
    return float(np.sqrt(variance + on_proposals.var() / len(on_proposals)))
