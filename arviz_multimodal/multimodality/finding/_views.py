"""Ways to look at the draws, each of which gives one number a draw.

A view only proposes: the test for a valley decides. A view fitted to the draws could dig its own
valley, so each is fitted with many draws to spare, or is tested on other draws.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from arviz_multimodal._runtime import Array
from arviz_multimodal.multimodality.finding._directions import principal_axes
from arviz_multimodal.multimodality.finding._entries import CLIP

# A sum, and still more a distance, can fold a curved ridge into two peaks. Their valleys must be
# deeper than an entry's, though less so among so many entries that the best sum is
# found only roughly.
SUM_DEPTH, ROUGH_SUM_DEPTH, DISTANCE_DEPTH = 0.2, 0.3, 0.12
DRAWS_PER_DIRECTION = 20  # with fewer, a search for non-normal directions finds them in noise
N_PRINCIPAL, MOST_PRINCIPAL = 32, 256  # the latter if that is all of them, and draws abound
POWER_STEPS = 6  # enough to lift a mode's direction out of thousands of entries of noise
N_LANDMARKS = 8
FITTED_DRAWS = 5000
HINT = 2.5  # standard deviations between a chain and the rest that call for a closer look
RIDGE = 1e-4  # the least variance of a direction, among entries of variance 1


@dataclass(frozen=True)
class Views:
    """(view, draw) values, the draws that may be tested, and whether any choice was made."""

    values: Array
    tested: Array | slice = field(default_factory=lambda: slice(None))
    fitted: bool = True
    depth: float = SUM_DEPTH


class Cloud:
    """Centred (entry, draw) points of unit variance, with their leading principal components."""

    def __init__(self, points: Array, rng: np.random.Generator, n_steps: int = 2) -> None:
        self.step = points.shape[1] // FITTED_DRAWS + 1
        tamed = points[:, :: self.step].clip(-CLIP, CLIP)
        centre = tamed.mean(axis=1, keepdims=True)
        tamed -= centre
        weight = 1 / np.sqrt(_squares(tamed.T)[:, None] / tamed.shape[1] + RIDGE)
        tamed *= weight
        self.points = points - centre
        self.points *= weight
        whole = len(points) <= min(MOST_PRINCIPAL, tamed.shape[1] / 8)
        axes = principal_axes(tamed.T, len(points) if whole else N_PRINCIPAL, rng, n_steps)
        variance = 1 / _squares(axes)
        self.axes = axes * np.sqrt(variance)
        self.variance = variance[:, None] + RIDGE
        n_left = len(points) - len(variance)
        self.left = max(float(len(points) - variance.sum()) / n_left, 0) + RIDGE if n_left else 1.0
        self.scores = self.axes.T @ self.points

    def decorrelate(self, vectors: Array) -> Array:
        """The inverse covariance times these columns, with the lesser components taken as equal."""
        shrunk = (1 / self.variance - 1 / self.left) * (self.axes.T @ vectors)
        result = self.axes @ shrunk
        result += vectors / self.left
        return result


def combinations_of(
    points: Array, lumpy: Array, chain: Array, time: float, rng: np.random.Generator
) -> Iterator[Views]:
    """Views of several entries at once, the likeliest first.

    ``lumpy`` ranks the entries, and ``time`` is the usual one's autocorrelation time.
    """
    cloud = Cloud(points, rng, POWER_STEPS)
    depth = ROUGH_SUM_DEPTH if len(points) > MOST_PRINCIPAL else SUM_DEPTH
    yield Views(_directions(cloud, time), depth=depth)
    residuals = cloud.decorrelate(cloud.points)  # each entry, given all the others
    radii = [_squares(points), np.einsum("ij,ij->j", cloud.points, residuals).clip(0)]
    spaces = [cloud.scores[:8], points[lumpy[:3]]][: 1 + (len(points) > 3)]
    distances = np.vstack([np.sqrt(radii), *(_from_landmarks(space, rng) for space in spaces)])
    yield Views(distances, depth=DISTANCE_DEPTH)
    yield Views(residuals)
    yield from _between_chains(cloud, chain)
    # Along a series or a grid, correlation is too spread out for a few components to remove.
    sample = cloud.points[:, :: points.shape[1] // 500 + 1].clip(-CLIP, CLIP)
    with_last = np.einsum("ij,ij->i", sample[1:], sample[:-1]) / (_squares(sample[:-1].T) + RIDGE)
    if len(points) > N_PRINCIPAL and np.median(np.abs(with_last)) > 0.25:
        steps = cloud.points.copy()
        steps[1:] -= with_last[:, None] * cloud.points[:-1]
        yield Views(_directions(Cloud(steps, rng, POWER_STEPS), time))


def _directions(cloud: Cloud, time: float) -> Array:
    """The principal components, and the combinations of them that are least normal."""
    white = cloud.scores / np.sqrt(cloud.variance)
    sample, views = white[:, :: cloud.step], [white[:N_PRINCIPAL]]
    n_effective = min(sample.shape[1], white.shape[1] / time)
    most = min(len(white), int(n_effective / DRAWS_PER_DIRECTION))
    for size in sorted({min(most, 16), most} - {0, 1}):
        views.append(_least_normal(sample[:size].clip(-CLIP, CLIP)).T @ white[:size])
    return np.concatenate(views)


def _least_normal(white: Array) -> Array:
    """Directions by FastICA's fixed point, for skew (unequal modes) and flatness (equal ones)."""
    size, n_draws = white.shape
    weighted = white * (_squares(white) - size)
    flattest = np.linalg.eigh(weighted @ white.T)[1][:, :4]
    starts = np.column_stack([weighted.sum(axis=1), flattest, np.eye(size, min(size, 5))])
    axes, half = np.tile(starts.astype(white.dtype), 2), starts.shape[1]
    for _ in range(8 + size // 4):
        axes /= np.sqrt(_squares(axes)) + 1e-30
        scores = axes.T @ white
        skew, flat = (
            np.square(scores[:half], out=scores[:half]),
            np.tanh(scores[half:], scores[half:]),
        )
        skew -= 1
        slope = 1 - _squares(flat.T) / n_draws
        axes, before = white @ scores.T / n_draws, axes
        axes[:, half:] -= slope * before[:, half:]
    axes /= np.sqrt(_squares(axes)) + 1e-30
    is_repeat = np.triu(np.abs(axes.T @ axes) > 0.999, 1).any(axis=0)
    return axes[:, ~is_repeat]


def _from_landmarks(space: Array, rng: np.random.Generator) -> Array:
    """Distances from crowded places. They show a mode that others surround."""
    sample = space[:, :: space.shape[1] // FITTED_DRAWS + 1].astype(np.float64)
    n_draws = sample.shape[1]
    landmarks, n_near = sample[:, rng.choice(n_draws, N_LANDMARKS)], int(np.sqrt(n_draws) / 2)
    for _ in range(3):
        nearest = np.argpartition(_squares(sample) - 2 * landmarks.T @ sample, n_near)[:, :n_near]
        landmarks = sample[:, nearest].mean(axis=2)
    return np.sqrt([_squares(space - at[:, None]) for at in landmarks.T.astype(space.dtype)])


def _between_chains(cloud: Cloud, chain: Array) -> Iterator[Views]:
    """What tells each chain from the rest, in place and in spread.

    Given enough dimensions any chains lie apart, so these are fitted to the first half of each
    chain and tested on the second.
    """
    _, first, member, count = np.unique(
        chain, return_index=True, return_inverse=True, return_counts=True
    )
    early = np.arange(len(chain)) - first[member] < count[member] / 2
    own = (member == np.flatnonzero(count >= DRAWS_PER_DIRECTION)[:16, None]) & early
    if len(own) < 2:
        return
    contrast = (own / own.sum(axis=1, keepdims=True) - early / early.sum()).T.astype(np.float32)
    sizes = np.log1p(np.abs(cloud.points))
    place, spread = cloud.points @ contrast, sizes @ contrast
    # Squaring plays down the many entries that differ by chance.
    axes = np.column_stack([cloud.decorrelate(place), place * np.abs(place)])
    yield Views(axes.T @ cloud.points, ~early)
    yield Views((spread * np.abs(spread)).T @ sizes, ~early, depth=DISTANCE_DEPTH)
    # Correlation among very many entries can blur what a few components leave of a difference.
    if len(cloud.points) <= MOST_PRINCIPAL:
        return
    for rows, view in zip(own, place.T @ cloud.points, strict=True):
        inside = member == member[rows.argmax()]
        here, there = view[inside & ~early], view[~inside & ~early]
        if here.mean() - there.mean() > HINT * max(here.std(), there.std()):
            axis = _discriminant(cloud.points[:, early], inside[early])
            yield Views(axis[None] @ cloud.points, ~early, depth=ROUGH_SUM_DEPTH)
            return


def _discriminant(points: Array, inside: Array) -> Array:
    """Fisher's direction, with more of a ridge the fewer the draws are for so many entries."""
    means = np.column_stack([points[:, inside == side].mean(axis=1) for side in (False, True)])
    within = points - means[:, inside.astype(np.intp)]
    size, n_draws = points.shape

    def spread(axis: Array) -> Array:
        return within @ (axis @ within) / n_draws + size / n_draws / 4 * axis

    covariance = LinearOperator((size, size), spread, dtype=points.dtype)
    return cg(covariance, means[:, 1] - means[:, 0], rtol=0.01, maxiter=20)[0]


def _squares(vectors: Array) -> Array:
    """The squared length of each column."""
    return np.einsum("ij,ij->j", vectors, vectors)
