"""How much of a prior is left by transforms that confine it, such as PyMC's ``ordered``.

PyMC does not normalise the prior again. That changes no draw, but it scales the evidence.
"""

import numpy as np
from scipy.special import gammaln

from arviz_multimodal.model._support import Point, contains
from arviz_multimodal.model.binding import Density

PRIOR_DRAWS = 50_000


def log_share_left(density: Density, draws: Point, rng: np.random.Generator) -> tuple[float, float]:
    """The log of the prior's integral over the supports, and its standard error."""
    cut = [name for name, free in density.variables.items() if free.is_cut]
    point = density.as_modelled(draws)
    if all(_is_one_of_equal_orders(density, point, name, rng) for name in cut):
        shapes = [density.variables[name].shape for name in cut]
        return -sum(float(np.prod(shape[:-1]) * gammaln(shape[-1] + 1)) for shape in shapes), 0.0
    prior = density.source.sample_prior(PRIOR_DRAWS, rng)
    n_inside = np.all([contains(density.support[name], prior[name]) for name in cut], 0).sum()
    if n_inside == 0:
        return 0.0, np.inf
    return float(np.log(n_inside / PRIOR_DRAWS)), float(np.sqrt(1 / n_inside - 1 / PRIOR_DRAWS))


def _is_one_of_equal_orders(
    density: Density, point: Point, name: str, rng: np.random.Generator
) -> bool:
    """Whether the prior, but for its order, treats a variable's entries alike."""
    if not density.variables[name].is_only_ordered:
        return False
    shuffled = point | {name: rng.permuted(point[name], axis=-1)}
    after, before = (density.source.evaluate("prior", x) for x in (shuffled, point))
    return np.allclose(after, before, rtol=1e-6)
