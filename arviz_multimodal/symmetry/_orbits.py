"""Sampling the rotations of fixed draws, in proportion to a prior.

A draw's *orbit* is all its rotations and reflections. The likelihood is constant on it, so the
posterior there is the prior times the uniform measure (Liu and Sabatti 2000).
"""

from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import optimize
from scipy.special import logsumexp, softmax

from arviz_multimodal._runtime import Array, blocks
from arviz_multimodal.data._resampling import effective_size, systematic
from arviz_multimodal.symmetry._rotation import ROTATION

# The log prior of the draws at some positions, each turned by its (column, column) matrix.
Height = Callable[[Array, Array], Array]

ACCEPTED = 0.44  # the best rate for a random walk in one dimension
JUMPS = 0.2  # of the moves in a plane, which swap or flip its axes
KEPT_SIZE = 0.7  # of the particles' effective size, at each rise in temperature
QUADRATURE_PARTICLES, KEPT_PARTICLES = 960, 48  # of each run: annealed, and used for every draw
FEWEST_POSSIBLE = 0.1  # of uniform elements, for a sample of them to start from


class Walk:
    """Metropolis moves along the orbits of many draws at once."""

    def __init__(
        self, height: Height, rows: Array, matrices: Array, rng: np.random.Generator, step: Array
    ) -> None:
        self._height, self._rng, self.rows = height, rng, rows
        self.matrices, self.heights = matrices.copy(), height(rows, matrices)
        size = matrices.shape[1]
        self.steps = np.broadcast_to(step, (size, size)).astype(float)  # in radians, by plane

    def sweep(self, heat: float = 1.0) -> None:
        """A turn in each plane, and a flip of each column for half of the draws."""
        rng, (n_rows, size, _) = self._rng, self.matrices.shape
        for pair in combinations(range(size), 2):
            jumps = np.less(rng.random(n_rows), JUMPS)
            angle = self.steps[pair] * rng.normal(size=n_rows)
            angle[jumps] = np.pi / 2 * rng.integers(4, size=jumps.sum())
            side = np.where(jumps & (rng.random(n_rows) < 0.5), -1, 1)
            turns = plane_turns(size, pair, angle, side)
            rate = self._try(np.arange(n_rows), self.matrices @ turns, heat)[~jumps].mean()
            self.steps[pair] = min(self.steps[pair] * np.exp(3 * (rate - ACCEPTED)), np.pi)
        for flip in 1 - 2 * np.eye(size):
            some = rng.permutation(n_rows)[: n_rows // 2]
            self._try(some, self.matrices[some] * flip, heat)

    def _try(self, some: Array, proposed: Array, heat: float) -> Array:
        offered = self._height(self.rows[some], proposed)
        with np.errstate(invalid="ignore"):
            taken = heat * (self.heights[some] - offered) < self._rng.exponential(size=len(some))
        self.matrices[some[taken]], self.heights[some[taken]] = proposed[taken], offered[taken]
        return taken


def plane_turns(size: int, pair: tuple[int, int], angle: Array, side: Array | int = 1) -> Array:
    """Rotations of two columns by each angle, which are reflections where ``side`` is -1."""
    (i, j), turns = pair, np.tile(np.eye(size), (len(angle), 1, 1))
    turns[:, i, i], turns[:, i, j] = np.cos(angle), -side * np.sin(angle)
    turns[:, j, i], turns[:, j, j] = np.sin(angle), side * np.cos(angle)
    return turns


class Annealed(NamedTuple):
    """Independent runs, each on one draw's orbit."""

    matrices: Array  # (run, particle, column, column), drawn by the prior
    heights: Array  # (run, particle)
    log_integral: Array  # by run, of the prior over the uniform distribution
    steps: Array


def anneal(
    height: Height, rows: Array, size: int, n_particles: int, rng: np.random.Generator
) -> Annealed | None:
    """Sequential Monte Carlo from uniform elements (Del Moral, Doucet and Jasra 2006).

    None if bounds rule out nearly all of those.
    """
    shape = len(rows), n_particles
    uniform = ROTATION.sample(size, len(rows) * n_particles, rng).matrix()
    walk = Walk(height, rows.repeat(n_particles), uniform, rng, np.array(np.pi))
    if np.isfinite(walk.heights).reshape(shape).mean(axis=1).min() < FEWEST_POSSIBLE:
        return None
    log_integral, heat = np.zeros(len(rows)), 0.0
    while heat < 1:
        runs = walk.heights.reshape(shape)
        step = min(largest_step(run[run > -np.inf], 1 - heat) for run in runs)
        heat = 1.0 if step == 1 - heat else heat + step
        log_integral += logsumexp(step * runs, axis=1) - np.log(n_particles)
        kept = np.array([systematic(softmax(step * run), n_particles, rng) for run in runs])
        kept = (kept + n_particles * np.arange(len(rows))[:, None]).ravel()
        walk.matrices, walk.heights = walk.matrices[kept], walk.heights[kept]
        walk.sweep(heat)
    matrices = walk.matrices.reshape(*shape, size, size)
    return Annealed(matrices, walk.heights.reshape(shape), log_integral, walk.steps)


def largest_step(scores: Array, most: float) -> float:
    """The rise in temperature that leaves `KEPT_SIZE` of the particles in effect."""

    def excess(log_step: float) -> float:
        return effective_size(softmax(np.exp(log_step) * scores)) - KEPT_SIZE * len(scores)

    if excess(np.log(most)) >= 0:
        return most
    return float(np.exp(optimize.brentq(excess, -700, np.log(most), xtol=0.05)))


class Quadrature(NamedTuple):
    """Elements, and the share of the group that each stands for in an integral of the prior."""

    matrices: Array
    log_shares: Array
    error: float  # of the log integral, which all draws have in common

    def log_integrals(self, height: Height, rows: Array) -> tuple[Array, Array]:
        """For each draw, over the uniform distribution; and the variance that is its own."""
        terms = _table(height, rows, self.matrices) + self.log_shares[:, None]
        total = logsumexp(terms, axis=0)
        with np.errstate(invalid="ignore"):
            return total, np.exp(2 * (terms - total)).sum(axis=0) - 1 / len(terms)


def quadrature(
    height: Height, rows: Array, size: int, rng: np.random.Generator
) -> Quadrature | None:
    """From a run on each of these draws, which must have been turned to match one another."""
    if (runs := anneal(height, rows, size, QUADRATURE_PARTICLES, rng)) is None:
        return None
    matrices = runs.matrices[:, :: QUADRATURE_PARTICLES // KEPT_PARTICLES].reshape(-1, size, size)
    log_densities = _table(height, rows, matrices) - runs.log_integral
    log_shares = -logsumexp(log_densities, axis=1) - np.log(KEPT_PARTICLES)
    gaps = logsumexp(log_densities + log_shares[:, None], axis=0)  # of each run from the others
    return Quadrature(matrices, log_shares, float(gaps.std(ddof=1) / np.sqrt(len(rows))))


def _table(height: Height, rows: Array, matrices: Array) -> Array:
    """As (element, draw)."""
    parts = (matrices[part] for part in blocks(len(matrices), 4096 // len(rows) + 1))
    found = [height(np.tile(rows, len(part)), part.repeat(len(rows), axis=0)) for part in parts]
    return np.concatenate(found).reshape(len(matrices), len(rows))
