"""The surface of a call's model, whichever library it was written with."""

import sys
from typing import Any

import numpy as np

from arviz_multimodal._runtime import Array
from arviz_multimodal.errors import listing
from arviz_multimodal.exploring.sampler import Surface
from arviz_multimodal.model._functions import Functions
from arviz_multimodal.model._stacked import Stacked
from arviz_multimodal.model._support import Point
from arviz_multimodal.model.binding import Density

DIFFERENCE = 1e-5  # of an entry's spread in the draws: the step of a central difference


def surface_of(density: Density, draws: Point, *, has_sampler: bool) -> Surface:
    """Refuses a model that cannot be explored. ``has_sampler`` says that the user gave one."""
    source: Any = density.source
    if not density.is_complete:
        raise ValueError("explore needs the posterior's density. Give Model a log_likelihood too.")
    if discrete := [name for name in density.free if name not in density.columns]:
        raise ValueError(
            f"explore follows gradients, and {listing(discrete)} is discrete. Sum it out of the "
            "model, as pm.Mixture and NumPyro's enumeration do, and pass that model with these "
            "draws."
        )
    if isinstance(source, Stacked):
        raise ValueError(
            "The model's sampler needs its variables apart. Explore the fit as it was sampled, "
            "and stack or summarize what explore returns."
        )
    if isinstance(source, Functions):
        if source.sample_prior is None or not has_sampler:
            raise ValueError(
                "A model of plain functions has no sampler and no prior draws. Pass your sampler "
                "as explore(..., sample=lambda starts: fit), and give "
                "Model(..., sample_prior=lambda n, rng: {...})."
            )
        return Differenced(density, source, draws)
    example = {name: values[:1] for name, values in draws.items()}
    pymc = sys.modules.get("arviz_multimodal.model.pymc_source")
    if pymc and isinstance(source, pymc.PyMCSource):
        from arviz_multimodal.exploring.pymc_sampler import PyMCSampler

        return PyMCSampler(density, source, example)
    from arviz_multimodal.exploring.numpyro_sampler import NumPyroSampler

    return NumPyroSampler(density, source, example)


class Differenced(Surface):
    """Plain functions, with gradients from one batch of differences. Constant entries are held."""

    def __init__(self, density: Density, source: Functions, draws: Point) -> None:
        super().__init__(density.reaching(draws))
        free = self.density.unconstrain(draws)
        free = free[np.isfinite(free).all(axis=1)]
        self._source, self._held, self._moves = source, free[0], np.ptp(free, axis=0) > 0
        self._steps = DIFFERENCE * free[:, self._moves].std(axis=0)

    def positions(self, point: Point) -> Array:
        return self.density.unconstrain(point)[:, self._moves]

    def points(self, positions: Array) -> Point:
        return self._constrain(positions)[0]

    def slope(self, position: Array) -> tuple[float, Array]:
        steps = np.diag(self._steps)
        point, log_jacobian = self._constrain(position + np.vstack([0 * position, steps, -steps]))
        heights = self.density.log_joint(point) + log_jacobian
        above, below = np.split(heights[1:], 2)
        return float(heights[0]), (above - below) / (2 * self._steps)

    def sample_prior(self, n_draws: int, rng: np.random.Generator) -> Point:
        assert self._source.sample_prior is not None
        drawn = self._source.sample_prior(n_draws, rng)
        for name, variable in self.density.variables.items():
            shape = (n_draws, *variable.shape)
            if not hasattr(drawn, "keys") or name not in drawn or np.shape(drawn[name]) != shape:
                raise ValueError(
                    f"sample_prior({n_draws}, rng) must return a dict of every free variable, in "
                    f"which {name!r} has shape {shape}."
                )
        return {name: np.asarray(drawn[name], float) for name in self.density.free}

    def _constrain(self, positions: Array) -> tuple[Point, Array]:
        free = np.tile(self._held, (len(positions), 1))
        free[:, self._moves] = positions
        return self.density.constrain(free)
