"""How much of a prior is left by transforms that confine it, such as PyMC's ``ordered``.

PyMC does not normalise the prior again. That changes no draw, but it scales the evidence.
"""

from math import prod

import numpy as np
from scipy.special import gammaln

from arviz_multimodal.model._support import Point
from arviz_multimodal.model.binding import Density

PRIOR_DRAWS = 50_000


def log_share_left(density: Density, draws: Point, rng: np.random.Generator) -> tuple[float, float]:
    """The log of the prior's integral over the supports, and its standard error."""
    cut = {name: free for name, free in density.variables.items() if free.is_cut}
    point = density.as_modelled(draws)
    if all(_is_one_of_equal_orders(density, point, name, rng) for name in cut):
        return -sum(prod(x.shape[:-1]) * float(gammaln(x.n_ordered + 1)) for x in cut.values()), 0.0
    n_inside, n_doubtful = density.source.count_reached(PRIOR_DRAWS, rng)
    if n_inside == 0:
        return 0.0, np.inf
    error = np.hypot(np.sqrt(1 / n_inside - 1 / PRIOR_DRAWS), n_doubtful / n_inside)
    return float(np.log(n_inside / PRIOR_DRAWS)), float(error)


def _is_one_of_equal_orders(
    density: Density, point: Point, name: str, rng: np.random.Generator
) -> bool:
    """Whether the prior, but for their order, treats the ordered entries alike."""
    if not (size := density.variables[name].n_ordered):
        return False
    shuffled = point[name].copy()
    shuffled[..., :size] = rng.permuted(shuffled[..., :size], axis=-1)
    after, before = (
        density.term("prior", density.as_stored(x)) for x in (point | {name: shuffled}, point)
    )
    return np.allclose(after, before, rtol=1e-6)
