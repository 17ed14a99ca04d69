"""Credible balls of partitions (Wade and Ghahramani 2018)."""

import math

import numpy as np

from arviz_multimodal._runtime import Array
from arviz_multimodal.partitions._shortlists import TIE, first_least

BOUNDS = ("horizontal", "upper", "lower")


def draws_needed(prob: float, n_draws: int) -> int:
    """The fewest draws that make up a share ``prob``, allowing for its rounding."""
    return max(math.ceil(prob * n_draws * (1 - 1e-12)), 1)


def ball_bounds(distances: Array, n_clusters: Array, prob: float) -> tuple[float, Array, Array]:
    """The radius, which draws lie within it, and the position of the draw at each of `BOUNDS`."""
    radius = np.sort(distances)[draws_needed(prob, len(distances)) - 1]
    inside = distances <= radius + TIE
    coarsest = inside & (n_clusters == n_clusters[inside].min())
    finest = inside & (n_clusters == n_clusters[inside].max())
    farthest = [
        first_least(np.where(among, -distances, np.inf)) for among in (inside, coarsest, finest)
    ]
    return float(radius), inside, np.array(farthest)
