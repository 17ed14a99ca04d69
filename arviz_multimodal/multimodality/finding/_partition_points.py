"""Partitions as points: which of a sample of pairs of items share a cluster.

The squared distance between two such points is Binder's loss on those pairs. Their number does
not grow with the number of items.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from arviz_multimodal._runtime import Array, blocks
from arviz_multimodal.multimodality.finding._directions import principal_axes
from arviz_multimodal.multimodality.finding._entries import Coarse
from arviz_multimodal.multimodality.finding._rows import PIECE_ENTRIES, Matrix, matrix_of, pieces_of

MAX_ROUNDS = 16
LEAST_CHANGE = 0.01  # the share of pairs on which two modes must differ


@dataclass(frozen=True)
class Pairs:
    """``together[draw, pair]`` for the pairs that vary, and the least change that is a mode."""

    together: Array
    resolution: float

    def points(self, rows: Array) -> Matrix:
        """Centred coordinates of these draws, of total variance 1."""
        centred = self._centred(rows)
        norm = np.hypot.reduce([np.linalg.norm(piece) for piece in pieces_of(centred)])
        spread = norm / len(rows) ** 0.5 or 1
        return matrix_of(lambda some: centred[some] / spread, len(rows))

    def _centred(self, rows: Array) -> Matrix:
        together = matrix_of(lambda some: self.together[rows[some]], len(rows))
        counts = np.sum([piece.sum(axis=0, dtype=np.int32) for piece in pieces_of(together)], 0)
        mean = (counts / len(rows)).astype(np.float32)

        def centred(some: Array | slice) -> Array:
            points = together[some].astype(np.float32)
            points -= mean
            return points

        return matrix_of(centred, len(rows))

    def scores(self, rng: np.random.Generator) -> Coarse:
        """Principal scores, in which an item or two changing cluster leave no valley."""
        if self.together.shape[1] == 0:
            return Coarse(np.zeros((len(self.together), 0)), self.resolution)
        centred = self._centred(np.arange(len(self.together)))
        axes = principal_axes(centred, 8, rng)
        return Coarse(centred @ (axes / np.linalg.norm(axes, axis=0)), self.resolution)


def sample_pairs(labels: Array, rng: np.random.Generator) -> Pairs:
    """Pair each sampled item with equally many others: at random, or within a draw's clusters."""
    n_draws, n_items = labels.shape
    n_pairs = int(np.clip(2**25 // n_draws, 512, 4096))
    items = np.sort(rng.choice(n_items, min(n_items, n_pairs // 2), replace=False))
    labels = labels.take(items, 1) if len(items) < n_items else labels
    pieces = blocks(n_draws, PIECE_ENTRIES // len(items))
    n_rounds = min(n_pairs // labels.shape[1], MAX_ROUNDS)
    together, n_varying = np.empty((n_draws, n_rounds * labels.shape[1]), bool), 0
    for turn in range(n_rounds):
        order = rng.permutation(labels.shape[1])
        if turn % 2:  # with many clusters, random pairs are nearly always apart
            cluster = pd.factorize(labels[rng.integers(n_draws), order])[0]
            order = order[np.argsort(cluster, kind="stable")]
        joined = np.concatenate([_with_neighbour(labels[piece].take(order, 1)) for piece in pieces])
        joined = joined.compress((joined != joined[0]).any(axis=0), axis=1)
        together[:, n_varying : n_varying + joined.shape[1]] = joined
        n_varying += joined.shape[1]
    change = max(2 * (2 * n_rounds), LEAST_CHANGE * together.shape[1])  # two items' pairs
    return Pairs(together[:, :n_varying], float(np.sqrt(change)))


def _with_neighbour(labels: Array) -> Array:
    return labels == np.roll(labels, 1, axis=1)
