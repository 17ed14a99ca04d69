"""Giving runs that found the same solution the same labels.

A minor solution may fit the mean of all runs about equally well in two ways. Noise would then
choose for each of its runs, and they would look like two solutions.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from arviz_multimodal._runtime import Array
from arviz_multimodal.alignment._loop import Alignment
from arviz_multimodal.symmetry import Transform

MOST_RUNS = 256  # every pair is matched
CLOSER = 4.0  # times, in squared distance: less is not clearly the same solution


def match_alike(found: Alignment, values: Array, present: Array) -> Alignment:
    """Each run follows the nearest that fits the mean better, if that brings the two far closer.

    ``values`` are (run, coordinate, component), and zero where not ``present``.
    """
    permutation, counts = found.transform.permutation.copy(), present.sum(axis=1)
    order, places = np.argsort(found.costs, kind="stable"), np.arange(present.shape[1])
    norms = (values**2).sum(axis=1)
    for rank, run in enumerate(order):
        matches = []
        for other in order[:rank][counts[order[:rank]] == counts[run]]:
            costs = norms[other, :, None] + norms[run] - 2 * values[other].T @ values[run]
            costs, held = costs[permutation[other]], present[other, permutation[other]]
            best = linear_sum_assignment(np.where(held[:, None] == present[run], costs, np.inf))[1]
            matches.append((costs[places, best].sum(), costs[places, permutation[run]].sum(), best))
        if matches:
            least, now, best = min(matches, key=lambda match: match[0])
            permutation[run] = best if CLOSER * abs(least) < now else permutation[run]
    return replace(found, transform=Transform.permuting(permutation))
