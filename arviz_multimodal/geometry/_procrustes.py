"""Generalised Procrustes analysis (Gower 1975) of (sample, point, axis) values."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from arviz_multimodal._runtime import Array, Workers
from arviz_multimodal._runtime.passes import scan
from arviz_multimodal.alignment._cost import Cost
from arviz_multimodal.alignment._loop import Alignment, Problem
from arviz_multimodal.symmetry import Symmetry, Transform

FAR = 100  # radii from the origin, past which products of uncentred points lose precision
TIE_BREAK = 0.01  # in units of skewness; Monte Carlo error moves that by far less


class Shapes(NamedTuple):
    """Where each draw's points lie, and how far they spread."""

    centre: Array  # (sample, axis)
    radius: Array  # (sample,): the root of their summed squared distances from the centre


def measure(points: Array, workers: Workers) -> Shapes:
    return Shapes(*map(np.concatenate, zip(*scan(_measure, [points], workers), strict=True)))


def _measure(points: Array) -> Shapes:
    points = np.asarray(points, np.float64)
    flat, n_points = points.reshape(len(points), -1), points.shape[1]
    with np.errstate(over="ignore", invalid="ignore"):
        centre, whole = np.full(n_points, 1 / n_points) @ points, np.vecdot(flat, flat)
        square = whole - n_points * np.vecdot(centre, centre)
        if (far := square < 1e-6 * whole).any():  # from the origin, so that the difference cancels
            square[far] = (points[far] - points[far, :1]).var(axis=1).sum(axis=1) * n_points
    return Shapes(centre, np.sqrt(square))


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
        if size <= 4:  # one large product, of which only a diagonal is wanted, is then faster
            products = matrices.reshape(n_draws, -1).T @ points.reshape(n_draws, -1)
            total = np.einsum("jkij->ik", products.reshape(size, size, n_points, size))
        else:
            total = (points @ matrices).sum(axis=0)
        return total - total.mean(axis=0)


def align_points(
    points: Array, shapes: Shapes, symmetry: Symmetry, workers: Workers, *, scales: bool
) -> Alignment:
    """Centre the draws, turn them to their mean, and put that on its principal axes.

    If it ``scales``, every draw gets the geometric mean of their sizes.
    """
    radius, size = shapes.radius, points.shape[2]
    scale = np.exp(np.log(radius).mean()) / radius if scales else np.ones(len(radius))
    if (np.abs(shapes.centre).max(axis=1) > FAR * radius).any():
        points = points - shapes.centre[:, None]
    problem = Problem(CentredDistance(symmetry), [points, scale, radius * scale], size, workers)
    sample = problem.sample()
    found = problem.descend(sample.descend(sample.draw(len(sample) // 2)).mean)
    axes = principal_axes(found.mean)
    linear = Transform.rotating(found.transform.matrix() @ axes)
    linear = linear._replace(scale=scale[:, None].repeat(size, axis=1) if scales else None)
    transform = linear._replace(shift=-linear.move(shapes.centre, [1]))
    return replace(found, transform=transform, mean=found.mean @ axes)


def principal_axes(points: Array) -> Array:
    """The turn that puts centred points' axes in order of falling spread, long tails positive.

    A symmetric axis has no long tail. There, fixed weights of the points decide.
    """
    axes = np.linalg.eigh(points.T @ points)[1][:, ::-1]
    turned = points @ axes
    turned /= np.sqrt((turned**2).mean(axis=0)) + np.finfo(float).tiny
    weights = np.sin(np.arange(1, len(points) + 1) ** 2) / np.sqrt(len(points) / 2)
    return axes * np.where((turned**3).mean(axis=0) + TIE_BREAK * weights @ turned < 0, -1, 1)
