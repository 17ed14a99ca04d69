"""Smoothed state probabilities of hidden Markov models, on plain arrays."""

import numpy as np

from arviz_multimodal._runtime import Array, kernel, subroutine
from arviz_multimodal.mixtures._densities import CHECK_PARAMETERS, Densities

# While every state is predicted with at least this probability, whatever underflows in a step
# is too small, by a hundred orders of magnitude, to matter in any later one.
LEAST_PREDICTED = 1e-100


def smooth(densities: Densities, transition: Array, initial: Array, *block: Array) -> Array:
    """Probabilities (draw, item, state), where the items are whole sequences laid end to end.

    ``transition`` is (draw, sequence, from, to), and ``initial`` is (draw, sequence, state).
    """
    size = densities.size
    logs = densities(*block).reshape(initial.shape[0] * initial.shape[1], -1, size)
    result = np.empty(logs.shape)
    logs = np.require(logs.mT, np.float64, ["C", "W"])  # time last, so that NumPy's loops are long
    with np.errstate(invalid="ignore"):
        odds = logs - logs.max(axis=1, keepdims=True)
        np.exp(odds, out=odds)
    transition = np.array(transition, np.float64, order="C").reshape(-1, size, size)
    initial = np.array(initial, np.float64, order="C").reshape(-1, size)
    if not _smooth_all(logs, odds, transition, initial, result):
        raise ValueError(
            "A sequence has infinite density, or zero density on every path of states. "
            f"{CHECK_PARAMETERS}"
        )
    return result.reshape(len(block[0]), -1, size)


def stationary(transition: Array, present: Array) -> Array:
    """The distribution that (draw, sequence, from, to) matrices leave unchanged."""
    size, inside = present.shape[1], present[:, None].astype(float)
    transition = np.asarray(transition, float)
    # Rows that sum to exactly one make the rank tell whether there is one answer.
    transition = transition / np.maximum(transition.sum(axis=3, keepdims=True), 0.5)
    system = np.eye(size) - transition.mT + inside[..., None] * inside[..., None, :]
    if (np.linalg.matrix_rank(system) < size).any():
        raise ValueError(
            "In some draws the states fall into groups that never reach each other, so there is "
            "no one stationary distribution. Pass initial=, the first state's probabilities."
        )
    sums = np.broadcast_to(inside, system.shape[:3])
    return np.linalg.solve(system, sums[..., None])[..., 0].clip(0)


@kernel
def _smooth_all(logs: Array, odds: Array, transition: Array, initial: Array, result: Array) -> bool:
    predicted = np.empty(result.shape[1:])
    for s in range(len(logs)):
        if not _rescaled(odds[s], transition[s], initial[s], predicted, result[s]):  # noqa: SIM102
            if not _in_logs(logs[s], transition[s], initial[s], predicted, result[s]):
                return False
    return True


@subroutine
def _rescaled(odds: Array, moves: Array, initial: Array, predicted: Array, out: Array) -> bool:
    """The quick way, from densities over each step's largest. It gives up rather than underflow."""
    size, length = odds.shape
    for j in range(size):
        predicted[0, j] = initial[j]
    for t in range(length):
        total = 0.0
        for j in range(size):
            out[t, j] = predicted[t, j] * odds[j, t]
            total += out[t, j]
        if not total >= LEAST_PREDICTED:
            return False
        scale = 1 / total
        for j in range(size if t + 1 < length else 0):
            chance = 0.0
            for i in range(size):
                chance += out[t, i] * moves[i, j]
            predicted[t + 1, j] = chance * scale
            if chance * scale < LEAST_PREDICTED:
                return False
        for j in range(size):
            out[t, j] *= scale
    for t in range(length - 2, -1, -1):
        for j in range(size):  # the division need not wait for the step before
            predicted[t + 1, j] = out[t + 1, j] * (1 / predicted[t + 1, j])
        for i in range(size):
            support = 0.0
            for j in range(size):
                support += moves[i, j] * predicted[t + 1, j]
            out[t, i] *= support
    return True


@subroutine
def _in_logs(logs: Array, moves: Array, initial: Array, predicted: Array, out: Array) -> bool:
    """The same recursions in log space, for states that are, or nearly are, out of reach."""
    size, length = logs.shape
    log_moves = np.empty((size, size))
    for i in range(size):
        for j in range(size):
            log_moves[i, j] = np.log(moves[i, j])
    for t in range(length):
        top = -np.inf
        for j in range(size):
            chance = -np.inf if t else np.log(initial[j])
            for i in range(size if t else 0):
                chance = _log_add(chance, out[t - 1, i] + log_moves[i, j])
            predicted[t, j], out[t, j] = chance, chance + logs[j, t]
            top = max(top, out[t, j])
        if not np.isfinite(top):
            return False
        for j in range(size):
            out[t, j] -= top
    total = -np.inf
    for j in range(size):
        total = _log_add(total, out[-1, j])
    for j in range(size):
        out[-1, j] = np.exp(out[-1, j] - total)
    # Going back needs no logs: each term is a probability, and one that underflows is nothing.
    for t in range(length - 2, -1, -1):
        for i in range(size):
            support = 0.0
            for j in range(size):
                came_from = out[t, i] + log_moves[i, j] - predicted[t + 1, j]
                if out[t + 1, j] > 0 and came_from > -700:
                    support += out[t + 1, j] * (np.exp(came_from) if came_from < 0 else 1.0)
            out[t, i] = support
    return True


@subroutine
def _log_add(first: float, second: float) -> float:
    high, low = max(first, second), min(first, second)
    return high + np.log1p(np.exp(low - high)) if low - high > -40 else high
