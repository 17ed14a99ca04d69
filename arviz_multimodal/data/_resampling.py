"""Which draws, and how often each, stand in for weighted ones. Weights are (chain, draw)."""

import numpy as np
from scipy.stats import rankdata

from arviz_multimodal._runtime import Array

MOST_REPEATS = 20  # of a counted draw, on average; longer chains are thinned to that
LEAST_EFFECTIVE_SHARE = 0.1  # for whole numbers to be counts; a Metropolis chain's have about 0.5
# Draws are a Markov chain's if those this many steps apart, or in different chains, lie further
# from each other than neighbours do. A nested sampler's narrow far more slowly. That held for
# none of 1,000 sets of independent draws, and for all of 240 with an autocorrelation from 0.8.
LAG = 20
FURTHER, FURTHER_ERROR = 1.1, 6.0  # the least ratio is FURTHER + FURTHER_ERROR / √draws
GRID_RATIO = LAG / 2  # a random walk's is √LAG, and that of sorted values LAG


def effective_size(weights: Array) -> float:
    """Kish's: the number of equally weighted draws that are worth as much."""
    return float(weights.sum() ** 2 / np.square(weights, dtype=float).sum())


def are_counts(weights: Array) -> bool:
    """Whether they say for how many steps a Markov chain stayed at each draw."""
    is_even = effective_size(weights) >= LEAST_EFFECTIVE_SHARE * np.count_nonzero(weights)
    return bool(is_even and (weights % 1 == 0).all())


def are_markov(entries: Array) -> bool:
    """Whether the order or the chain of (entry, chain, draw) values says where they lie."""
    _, n_chains, n_draws = entries.shape
    if not entries.size or n_draws <= 2 * LAG:
        return False
    ranks = rankdata(entries.reshape(len(entries), -1), axis=1).reshape(entries.shape)
    step = np.abs(np.diff(ranks)).mean(axis=(1, 2))
    later = np.abs(ranks[..., LAG:] - ranks[..., :-LAG]).mean(axis=(1, 2))
    if (later > GRID_RATIO * step).any() and n_chains == 1:
        return False
    across = np.abs(ranks - np.roll(ranks, 1, axis=1)).mean(axis=(1, 2))
    least = FURTHER + FURTHER_ERROR / np.sqrt(n_chains * n_draws)
    return bool((np.maximum(later, across) > least * step).any())


def in_order(weights: Array, n_draws: int) -> Array:
    """(chain, draw) positions, each in its own chain. Counts that sum to ``n_draws`` are exact."""
    steps = (np.arange(n_draws) + 0.5) / n_draws
    found = [np.searchsorted(own.cumsum(), steps * own.sum(), side="right") for own in weights]
    return np.array(found) + weights.shape[1] * np.arange(len(weights))[:, None]


def n_counted(counts: Array) -> int:
    """The draws of the shortest chain, to which the others are thinned."""
    return int(min(counts.sum(axis=1).min(), MOST_REPEATS * counts.shape[1]))


def shuffled(weights: Array, rng: np.random.Generator) -> Array:
    """Positions from all chains. Each is there within one of its expected number of times."""
    chances = weights.ravel() / weights.sum()
    # By rising weight, so that no pattern in the draws' order can fall in with the even steps.
    order = np.lexsort((rng.random(len(chances)), chances))
    steps = (rng.random() + np.arange(len(chances))) / len(chances)
    found = np.searchsorted(chances[order].cumsum(), steps, side="right")
    return rng.permutation(order[found.clip(max=len(order) - 1)]).reshape(weights.shape)


def systematic(weights: Array, size: int, rng: np.random.Generator) -> Array:
    """Positions drawn by weight. Any stretch of them gets its due number, to within one."""
    cumulative = np.cumsum(weights, dtype=float)
    points = (rng.random() + np.arange(size)) * (cumulative[-1] / size)
    return np.searchsorted(cumulative, points, "right").clip(max=len(weights) - 1)
