"""A sum over too many orientations to list: the heaviest exactly, and the rest by sampling."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from arviz_multimodal._runtime import Array
from arviz_multimodal.data._resampling import systematic
from arviz_multimodal.multimodality.orientations._cosets import Subgroup
from arviz_multimodal.symmetry._orbits import FEWEST_POSSIBLE, largest_step

Score = Callable[[Array], Array]  # a rough log mass for each copy

N_RUNS = 4  # independent samples, whose spread is the error
N_LEADERS = 48  # the search ends when so many of the best have had their neighbours scored


class Terms(NamedTuple):
    """Orientations, and for how many each stands in the sum."""

    codes: Array
    log_counts: Array
    run: Array  # the sample that it came from, or -1 if it stands for itself
    is_whole: bool = True  # False if the samples could not reach all that has mass

    @classmethod
    def listing(cls, codes: Array, is_whole: bool = True) -> "Terms":
        return cls(codes, np.zeros(len(codes)), np.full(len(codes), -1), is_whole)


def search(
    score: Score, exact: Subgroup, visited: Array, n_terms: int, rng: np.random.Generator
) -> Terms:
    """The visited orientations first, and then at most ``n_terms`` others."""
    group, n_particles = exact.group, n_terms // (2 * N_RUNS)
    moves = np.array([move for move in group.moves if move not in exact])
    # The list comes from a run of its own. Runs that had chosen it would seem to miss nothing.
    pilot, *runs = (_anneal(score, exact, moves, n_particles, rng) for _ in range(N_RUNS + 1))
    starts = visited if pilot is None else np.concatenate([visited, pilot[0]])
    others = group.unseen(_climb(score, exact, moves, starts)[: n_terms // 2], visited)
    listed = np.concatenate([visited, others])
    samples = [run for run in runs if run is not None]
    if len(samples) < N_RUNS:  # constraints rule out nearly every copy
        return Terms.listing(listed, is_whole=len(others) < N_LEADERS)
    codes, log_counts = (np.concatenate(part) for part in zip(*samples, strict=True))
    rest = ~np.isin(group.keys(codes), group.keys(listed))
    sampled = codes, log_counts - np.log(N_RUNS), np.repeat(np.arange(N_RUNS), n_particles)
    pairs = zip(Terms.listing(listed)[:3], sampled, strict=True)
    codes, log_counts, run = (np.concatenate([own, more[rest]]) for own, more in pairs)
    return Terms(codes, log_counts, run)


def _climb(score: Score, exact: Subgroup, moves: Array, starts: Array) -> Array:
    """Every possible orientation met on a best-first search, by falling score."""
    codes, scores, expanded = starts[:0], np.zeros(0), np.zeros(0, bool)
    fresh = exact.group.unseen(starts, codes)
    while True:
        codes = np.concatenate([codes, fresh])
        scores = np.concatenate([scores, score(fresh)])
        expanded = np.concatenate([expanded, np.zeros(len(fresh), bool)])
        order = np.argsort(-scores, kind="stable")[: np.sum(scores > -np.inf)]
        leaders = order[:N_LEADERS]
        chosen = leaders[~expanded[leaders]][: N_LEADERS // 6]
        if not len(chosen):
            return codes[order]
        expanded[chosen] = True
        neighbours = codes[chosen][:, moves].reshape(-1, codes.shape[1])
        fresh = exact.group.unseen(exact.canonical(neighbours), codes)


def _anneal(
    score: Score, exact: Subgroup, moves: Array, n_particles: int, rng: np.random.Generator
) -> tuple[Array, Array] | None:
    """Orientations drawn by their score, each with the log of how many it stands for.

    Sequential Monte Carlo from uniform elements (Del Moral, Doucet and Jasra 2006). None if too
    few of those are possible.
    """
    codes = exact.group.sample(n_particles, rng)
    scores = score(codes)
    if np.mean(scores > -np.inf) < FEWEST_POSSIBLE:
        return None
    log_total, heat = np.log(float(exact.n_cosets)), 0.0
    while heat < 1:
        step = largest_step(scores[scores > -np.inf], 1 - heat)
        heat = 1.0 if step == 1 - heat else heat + step
        log_total += logsumexp(step * scores) - np.log(n_particles)
        kept = systematic(softmax(step * scores), n_particles, rng)
        codes, scores = codes[kept], scores[kept]
        for _ in range(len(exact.group.identity)):
            chosen = moves[rng.integers(len(moves), size=n_particles)]
            proposed = np.take_along_axis(codes, chosen, axis=1)
            offered = score(proposed)
            taken = heat * (scores - offered) < rng.exponential(size=n_particles)
            codes[taken], scores[taken] = proposed[taken], offered[taken]
    return exact.canonical(codes), log_total - np.log(n_particles) - scores
