"""Which entries of a variable its prior singles out, from the prior's draws.

Only shares of draws are compared, because a shrinkage prior may have no mean or variance.
"""

import numpy as np

from arviz_multimodal._runtime import Array

LEAST_LEAN = 0.04  # in the share of positive draws: a normal's mean of a tenth of its spread
LEAST_GAP = 0.1  # in the share of small draws: about a quarter of a normal's spread
USUAL = 0.2  # the usual prior is the widest that this share of the centred entries has


def singled_out(prior: Array) -> Array:
    """By entry of (draw, entry) values: whether they lean to a sign, or have an unusual width."""
    noise = 2 / np.sqrt(len(prior))  # four standard errors of a share
    leans = np.abs(np.sign(prior).mean(axis=0)) / 2 > max(LEAST_LEAN, noise)
    sizes = np.abs(prior)
    centred = sizes[:, ~leans]
    if not centred.any():
        return np.ones(len(leans), bool)
    small = (sizes <= np.median(centred[centred > 0])).mean(axis=0)
    usual = np.quantile(small[~leans], USUAL, method="lower")
    return leans | (np.abs(small - usual) > max(LEAST_GAP, 1.25 * noise))
