"""The prior along each draw's orbit, and whether it leaves more than signs and order open."""

from dataclasses import replace

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array, blocks
from arviz_multimodal.action import Action, Point
from arviz_multimodal.model.binding import Density
from arviz_multimodal.model.invariance import Probe
from arviz_multimodal.symmetry import ROTATION, SIGNED_PERMUTATION, Transform
from arviz_multimodal.symmetry._orbits import FEWEST_POSSIBLE, Walk

BATCH_VALUES = 2**21
N_WALKERS, N_SWEEPS = 128, 8
# A walker has only been swapped and flipped if every column kept this cosine with an old one, which
# is 26 degrees: the copies of a column are 90 apart, so a deep valley is left between them.
KEPT_COSINE = 0.9
STRAYS = 0.05  # of the walkers


class OrbitPrior:
    """A model's prior at moved draws. Potentials and factors count as prior."""

    def __init__(self, density: Density, action: Action, draws: xr.Dataset) -> None:
        self.density, self.size = density, action.size(draws)
        self._log_jacobian = action.log_jacobian
        self.point, self.move = density.point(draws), action.mover(draws)
        self.n_entries = sum(values[0].size for values in self.point.values())

    def at(self, rows: Array, elements: Transform) -> Point:
        return self.move({name: values[rows] for name, values in self.point.items()}, elements)

    def moved(self, rows: Array, elements: Transform) -> Array:
        """The log prior of the draws at these positions, each moved by its own element."""
        heights = np.empty(len(rows))
        for part in blocks(len(rows), max(BATCH_VALUES // self.n_entries, 1)):
            heights[part] = self.log_prior(self.at(rows[part], elements.rows(part)))
        return heights

    def log_prior(self, point: Point) -> Array:
        """In coordinates whose volumes a move keeps."""
        with np.errstate(invalid="ignore"):
            heights = self.density.log_prior(point) + self.density.log_other(point)
            heights -= self._log_jacobian(point)
        return np.where(np.isnan(heights), -np.inf, heights)

    def __call__(self, rows: Array, matrices: Array) -> Array:
        return self.moved(rows, Transform.rotating(matrices))


def as_rotation(probe: Probe, action: Action) -> Action | None:
    """The action on the same variables by any rotation, if the likelihood keeps that."""
    if action.within or action.size(probe.draws) < 2 or not probe.density.has_likelihood:
        return None
    reach = action.reach(probe.draws)
    if not reach.flips or reach.shifts or {*action.follows.values()} != {"along"}:
        return None
    turning = replace(action, symmetry=ROTATION)
    return None if probe.largest_change(turning) else turning


def needs_redrawing(probe: Probe, action: Action) -> bool:
    """Whether the prior names the factors, yet signs and order alone cannot carry the draws to it.

    They can if the prior pins the rotation down, and every chain is in some copy of that rotation.
    """
    if (turning := as_rotation(probe, action)) is None:
        return False
    size, density = turning.size(probe.draws), probe.density
    if not probe.largest_change(replace(turning, symmetry=SIGNED_PERMUTATION), *probe.prior):
        return False
    # A scale for each factor belongs to the rotation that it was sampled in, and holds it there.
    made_of = {name: [name] for name in density.free} | probe.views.parents
    scales = (
        part
        for name, parts in made_of.items()
        if size in probe.point[name].shape[1:] and {*parts}.isdisjoint(turning.moved)
        for part in parts
    )
    if any(name in turning.absorbed or not probe.matters(name) for name in scales):
        return False
    prior, rng = OrbitPrior(density, turning, probe.draws), np.random.default_rng(0)
    rows = np.arange(N_WALKERS) % probe.n_rows
    uniform = ROTATION.sample(size, N_WALKERS, rng)
    if np.isfinite(prior.moved(rows, uniform)).mean() < FEWEST_POSSIBLE:
        return False
    walk = Walk(prior, rows, np.tile(np.eye(size), (N_WALKERS, 1, 1)), rng, np.array(0.5))
    for _ in range(N_SWEEPS):
        walk.sweep()
    cosines = np.abs(walk.matrices).max(axis=1).min(axis=1)
    return bool(np.mean(cosines < KEPT_COSINE) > STRAYS)
