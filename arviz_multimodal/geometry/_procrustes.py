"""Generalised Procrustes analysis (Gower 1975) of (sample, point, axis) values."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from arviz_multimodal._runtime import Array, Workers, summing_kernel
from arviz_multimodal._runtime.passes import scan
from arviz_multimodal.alignment._cost import Cost
from arviz_multimodal.alignment._loop import Alignment, Problem
from arviz_multimodal.symmetry import Symmetry, Transform

FEW_AXES = 3  # for which one large product, though partly wasted, beats a small one for each draw
FAR = 100  # radii from the origin, past which products of uncentred points lose precision
SETTLED = 1e-3  # posterior standard deviations; many points get there in one pass
TIE_BREAK = 0.01  # in units of skewness; Monte Carlo error moves that by far less


class Shapes(NamedTuple):
    """Where each draw's points lie, and how far they spread."""

    centre: Array  # (sample, axis)
    radius: Array  # (sample,): the root of their summed squared distances from the centre


def measure(points: Array, workers: Workers) -> Shapes:
    return Shapes(*map(np.concatenate, zip(*scan(_measure, [points], workers), strict=True)))


def _measure(points: Array) -> Shapes:
    centre, square = np.empty(points.shape[::2]), np.zeros(len(points))
    _add_moments(np.require(points, np.float64, ["C", "W"]), centre, square)
    return Shapes(centre, np.sqrt(np.maximum(square, 0)))


@summing_kernel
def _add_moments(points: Array, centre: Array, square: Array) -> None:
    """Sums start from the first point, so that a far origin costs no precision."""
    n_draws, n_points, size = points.shape
    for s in range(n_draws):
        for k in range(size):
            first, total, squares = points[s, 0, k], 0.0, 0.0
            for i in range(n_points):
                gap = points[s, i, k] - first
                total, squares = total + gap, squares + gap * gap
            centre[s, k] = first + total / n_points
            square[s] += squares - total * total / n_points


class CentredDistance(Cost):
    """Squared distance after centring and scaling, neither of which needs a copy of the draws.

    A block is the points, each draw's scale, and its radius after that.
    """

    def features(self, *block: Array) -> tuple[Array, ...]:
        return np.asarray(block[0], np.float64), *block[1:]

    def invariant(self, features: tuple[Array, ...]) -> Array:
        return features[2] ** 2

    def weights(self, reference: Array) -> Array:
        return 2 * (reference - reference.mean(axis=0))

    def scores(self, features: tuple[Array, ...], weights: Array) -> Array:
        """The weights are centred, so a draw's own centre adds nothing."""
        return weights.T @ features[0] * features[1][:, None, None]

    def total(self, features: tuple[Array, ...], transform: Transform) -> Array:
        points, scale, _ = features
        matrices = transform.matrix() * scale[:, None, None]
        n_draws, n_points, size = points.shape
        if size <= FEW_AXES:
            products = matrices.reshape(n_draws, -1).T @ points.reshape(n_draws, -1)
            total = np.einsum("jkij->ik", products.reshape(size, size, n_points, size))
        else:
            total = (points @ matrices).sum(axis=0)
        return total - total.mean(axis=0)


def align_points(
    points: Array,
    shapes: Shapes,
    symmetry: Symmetry,
    workers: Workers,
    modes: Array | None,
    *,
    scales: bool,
) -> Alignment:
    """Centre the draws, turn them to their mean, and put that on its principal axes.

    If it ``scales``, every draw gets the geometric mean of their sizes.
    """
    radius, size = shapes.radius, points.shape[2]
    scale = np.exp(np.log(radius).mean()) / radius if scales else np.ones(len(radius))
    if (np.abs(shapes.centre).max(axis=1) > FAR * radius).any():
        points = points - shapes.centre[:, None]
    arrays = [points, scale, radius * scale]
    found = Problem(CentredDistance(symmetry), arrays, size, workers, modes).by_mode(_to_their_mean)
    axes = principal_axes(found.mean)
    linear = Transform.rotating(found.transform.matrix() @ axes)
    linear = linear._replace(scale=scale[:, None].repeat(size, axis=1) if scales else None)
    transform = linear._replace(shift=-linear.move(shapes.centre, [1]))
    return replace(found, transform=transform, mean=found.mean @ axes)


def _to_their_mean(problem: Problem, _: object) -> Alignment:
    sample = problem.sample()
    reference = sample.descend(sample.draw(len(sample) // 2)).mean
    found = problem.descend(reference, max_sweeps=1)
    # A change of reference moves the aligned points by about this share of their own spread.
    change = np.linalg.norm(found.mean - reference)
    if change <= SETTLED * np.linalg.norm(found.mean) * len(reference) ** 0.5:
        return replace(found, converged=True)
    return problem.descend(found.mean)


def principal_axes(points: Array) -> Array:
    """The turn that puts centred points' axes in order of falling spread, long tails positive.

    A symmetric axis has no long tail. There, fixed weights of the points decide.
    """
    axes = np.linalg.eigh(points.T @ points)[1][:, ::-1]
    turned = points @ axes
    turned /= np.sqrt((turned**2).mean(axis=0)) + np.finfo(float).tiny
    weights = np.sin(np.arange(1, len(points) + 1) ** 2) / np.sqrt(len(points) / 2)
    return axes * np.where((turned**3).mean(axis=0) + TIE_BREAK * weights @ turned < 0, -1, 1)
