"""Best matches of each draw's columns to a reference's, from their table of scores.

``scores[s, k, j]`` is the gain from making column ``j`` of draw ``s`` the reference's ``k``.
"""

import numpy as np

from arviz_multimodal._runtime import Array
from arviz_multimodal._runtime.simd import bare_kernel

CLEAR = 0.35


def is_clear(margins: Array) -> Array:
    """Whether (sample, ...) margins keep well away from zero, whatever their scale.

    Matching noise merely sorts it, which leaves the tenth percentile under a fifth of the median.
    """
    low, middle = np.quantile(margins, [0.1, 0.5], axis=0)
    return low > CLEAR * middle


def assign(gains: Array, permutation: Array) -> None:
    """Maximise each table's assignment by shortest augmenting paths (Jonker and Volgenant)."""
    size = gains.shape[1]
    _assign(gains, permutation, *np.empty((2, size)), *np.empty((3, size), np.int64))


@bare_kernel
def _assign(
    gains: Array,
    permutation: Array,
    price: Array,
    distance: Array,
    owner: Array,
    via: Array,
    done: Array,
) -> None:
    size = gains.shape[1]
    for s in range(len(gains)):
        gain, column_of = gains[s], permutation[s]
        for j in range(size):
            price[j], owner[j] = 0.0, -1
        n_direct = 0  # rows whose best column is free, which is usually all of them
        while n_direct < size:
            best, most = 0, gain[n_direct, 0]
            for j in range(1, size):
                best, most = (j, gain[n_direct, j]) if gain[n_direct, j] > most else (best, most)
            if owner[best] >= 0:
                break
            owner[best], column_of[n_direct] = n_direct, best
            n_direct += 1
        for start in range(n_direct, size):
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


@bare_kernel
def lower_to_swaps(gains: Array, permutation: Array, margins: Array) -> None:
    for s in range(len(gains)):
        gain, column, margin = gains[s], permutation[s], margins[s]
        for k in range(len(column)):
            for m in range(k):
                kept = gain[k, column[k]] + gain[m, column[m]]
                loss = max(kept - (gain[k, column[m]] + gain[m, column[k]]), 0.0)
                margin[k], margin[m] = min(margin[k], loss), min(margin[m], loss)
