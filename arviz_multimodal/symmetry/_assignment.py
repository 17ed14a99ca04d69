"""Best matches of each draw's columns to a reference's, from their table of scores.

``scores[s, k, j]`` is the gain from making column ``j`` of draw ``s`` the reference's ``k``.
"""

from typing import NamedTuple

import numpy as np

from arviz_multimodal._runtime import Array, kernel
from arviz_multimodal.symmetry._transform import Transform

CLEAR = 0.35
LARGEST = 1e300  # so that no sum of scores overflows


class Match(NamedTuple):
    transform: Transform
    score: Array  # (sample,)
    margins: Array  # (sample, column): least loss of score from a swap or flip of that column


def match(scores: Array, symmetry: str) -> Match:
    """The exact best transform of each draw within a symmetry.

    A signed permutation needs one assignment, not one for each pattern of signs: every matched
    pair takes whichever sign gives it the absolute score.
    """
    if not -LARGEST < scores.min() <= scores.max() < LARGEST:
        raise ValueError(
            "The draws are too large to compare: their squares overflow. Rescale them."
        )
    rotation = None
    if symmetry == "rotation":
        left, _, right = np.linalg.svd(scores)
        rotation = (left @ right).mT
        scores = scores @ rotation
    signed = symmetry != "permutation"
    gains = np.abs(scores) if signed else np.ascontiguousarray(scores)
    size = scores.shape[1]
    permutation = np.arange(size) + np.zeros((len(scores), 1), np.int64)
    if symmetry in ("permutation", "signed_permutation"):
        _assign(gains, permutation)
    matched = scores.ravel()[permutation + size * np.arange(permutation.size).reshape(-1, size)]
    margins = 2 * np.abs(matched) if signed else np.full(matched.shape, np.inf)
    if symmetry != "sign":
        _lower_to_swaps(gains, permutation, margins)
    sign = 1 - 2 * (signed & (matched < 0)).view(np.int8)
    return Match(Transform(permutation, sign, rotation), np.vecdot(sign, matched), margins)


def is_clear(margins: Array) -> Array:
    """Whether (sample, ...) margins keep well away from zero, whatever their scale.

    Matching noise merely sorts it, which leaves the tenth percentile under a fifth of the median.
    """
    low, middle = np.quantile(margins, [0.1, 0.5], axis=0)
    return low > CLEAR * middle


@kernel
def _assign(gains: Array, permutation: Array) -> None:
    """Maximise each table's assignment by shortest augmenting paths (Jonker and Volgenant)."""
    size = gains.shape[1]
    price, distance = np.empty(size), np.empty(size)
    owner, via, done = np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size, np.int64)
    for s in range(len(gains)):
        gain, column_of = gains[s], permutation[s]
        for j in range(size):
            price[j], owner[j] = 0.0, -1
        for start in range(size):
            for j in range(size):
                distance[j], via[j], done[j] = price[j] - gain[start, j], start, 0
            while True:
                nearest, least = 0, np.inf
                for j in range(size):
                    candidate = np.inf if done[j] else distance[j]
                    if candidate < least:
                        nearest, least = j, candidate
                done[nearest], row = 1, owner[nearest]
                if row < 0:
                    break
                base = distance[nearest] + gain[row, nearest] - price[nearest]
                for j in range(size):
                    if not done[j] and base + price[j] - gain[row, j] < distance[j]:
                        distance[j], via[j] = base + price[j] - gain[row, j], row
            for j in range(size):
                if done[j]:
                    price[j] += distance[nearest] - distance[j]
            while row != start:
                row = via[nearest]
                owner[nearest] = row
                column_of[row], nearest = nearest, column_of[row]


@kernel
def _lower_to_swaps(gains: Array, permutation: Array, margins: Array) -> None:
    for s in range(len(gains)):
        gain, column, margin = gains[s], permutation[s], margins[s]
        for k in range(len(column)):
            for m in range(k):
                kept = gain[k, column[k]] + gain[m, column[m]]
                loss = max(kept - (gain[k, column[m]] + gain[m, column[k]]), 0.0)
                margin[k], margin[m] = min(margin[k], loss), min(margin[m], loss)
