"""Partitions as points: which of a sample of pairs of items share a cluster.

The squared distance between two such points is Binder's loss on those pairs. Their number does
not grow with the number of items.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from arviz_multimodal._runtime import Array
from arviz_multimodal.multimodality.finding._directions import principal_axes
from arviz_multimodal.multimodality.finding._entries import Coarse

MAX_ROUNDS = 16
LEAST_CHANGE = 0.01  # the share of pairs on which two modes must differ


@dataclass(frozen=True)
class Pairs:
    """``together[draw, pair]`` for the pairs that vary, and the least change that is a mode."""

    together: Array
    resolution: float

    def points(self, rows: Array) -> Array:
        """Centred coordinates of these draws, of total variance 1."""
        points = self.together[rows].astype(np.float32)
        points -= points.mean(axis=0)
        return points / (np.linalg.norm(points) / len(rows) ** 0.5 or 1)

    def scores(self, rng: np.random.Generator) -> Coarse:
        """Principal scores, in which an item or two changing cluster leave no valley."""
        if self.together.shape[1] == 0:
            return Coarse(np.zeros((len(self.together), 0)), self.resolution)
        centred = self.together - self.together.mean(axis=0, dtype=np.float32)
        axes = principal_axes(centred, 8, rng)
        return Coarse(centred @ (axes / np.linalg.norm(axes, axis=0)), self.resolution)


def sample_pairs(labels: Array, rng: np.random.Generator) -> Pairs:
    """Pair each sampled item with equally many others: at random, or within a draw's clusters."""
    n_draws, n_items = labels.shape
    n_pairs = int(np.clip(2**25 // n_draws, 512, 4096))
    labels = labels[:, np.sort(rng.choice(n_items, min(n_items, n_pairs // 2), replace=False))]
    n_rounds = min(n_pairs // labels.shape[1], MAX_ROUNDS)
    rounds = []
    for turn in range(n_rounds):
        order = rng.permutation(labels.shape[1])
        if turn % 2:  # with many clusters, random pairs are nearly always apart
            cluster = pd.factorize(labels[rng.integers(n_draws), order])[0]
            order = order[np.argsort(cluster, kind="stable")]
        rounds.append(labels[:, order] == labels[:, np.roll(order, 1)])
    together = np.concatenate(rounds, axis=1)
    change = max(2 * (2 * n_rounds), LEAST_CHANGE * together.shape[1])  # two items' pairs
    return Pairs(together[:, (together != together[0]).any(axis=0)], float(np.sqrt(change)))
