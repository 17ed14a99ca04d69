"""Loose groups among a few points: Louvain's communities, where they are more than chance.

This is how Clumppling (Liu, Kopelman and Rosenberg, 2024) groups runs of ADMIXTURE.
"""

import numpy as np
from scipy.spatial.distance import pdist, squareform

from arviz_multimodal._runtime import Array

# With these limits, the whole search for modes among runs parted 5 of 480 normal clouds of 5 to 50
# runs, all of them wide and along one or two directions.
N_NULL_CLOUDS = 49  # so that a normal cloud is parted at most once in 50 times
LEAST_SILHOUETTE = 0.25  # below which groups show no substantial structure


def communities(points: Array, rng: np.random.Generator) -> Array:
    """Each (point, axis)'s group, if they part better than normal clouds with their covariance."""
    group, width = _parted(points)
    if width > LEAST_SILHOUETTE:
        scales = np.linalg.svd(points - points.mean(axis=0), compute_uv=False)
        clouds = (
            scales * rng.normal(size=(len(points), len(scales))) for _ in range(N_NULL_CLOUDS)
        )
        if all(_parted(cloud)[1] < width for cloud in clouds):
            return group
    return np.zeros(len(points), np.intp)


def _parted(points: Array) -> tuple[Array, float]:
    distances = pdist(points)
    if len(points) < 4 or not distances.any():
        return np.zeros(len(points), np.intp), 0.0
    group = louvain(squareform(1 - distances / distances.max()))
    return group, silhouette(squareform(distances), group)


def louvain(weights: Array) -> Array:
    """The communities of a weighted graph, by greedy moves and merges that raise its modularity."""
    degrees, group = weights.sum(axis=1), np.arange(len(weights))
    excess = weights - np.outer(degrees, degrees) / (degrees.sum() or 1)
    while True:
        members = np.eye(group.max() + 1)[group]
        merged = _moved(members.T @ excess @ members)
        if merged.max() == group.max():
            return group
        group = merged[group]


def _moved(excess: Array) -> Array:
    np.fill_diagonal(excess, 0)
    group, has_moved = np.arange(len(excess)), True
    while has_moved:
        has_moved = False
        for node, own in enumerate(excess):
            gains = np.bincount(group, own, len(group))
            if gains.max() > gains[group[node]] + 1e-12:
                group[node], has_moved = gains.argmax(), True
    return np.unique(group, return_inverse=True)[1]


def silhouette(distances: Array, group: Array) -> float:
    """How much nearer a point is to its own group than to the next, on average, up to 1."""
    if not group.max():
        return 0.0
    members = np.eye(group.max() + 1, dtype=bool)[group]
    totals, sizes = distances @ members, members.sum(axis=0)
    own = totals[members] / np.maximum(sizes[group] - 1, 1)
    nearest = np.where(members, np.inf, totals / sizes).min(axis=1)
    return float(np.mean((sizes[group] > 1) * (nearest - own) / np.maximum(own, nearest)))
