"""The masses of one mode's orientations, by importance sampling over draws and elements.

The likelihood is the same in every copy, so the weight of a draw moved into a copy is a ratio of
priors: that copy's, over the mixture that the pooled draws follow.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import logsumexp

from arviz_multimodal._runtime import Array, blocks
from arviz_multimodal.data._resampling import effective_size, systematic
from arviz_multimodal.multimodality._mixing import MIN_ENTRIES
from arviz_multimodal.multimodality._psis import pareto_k_limit, smooth
from arviz_multimodal.multimodality.orientations._mbar import Pool
from arviz_multimodal.multimodality.orientations._prior import MAX_ENUMERATED, Prior, Table, spread
from arviz_multimodal.multimodality.orientations._smc import N_RUNS, Terms, search
from arviz_multimodal.multimodality.orientations._tilting import Tilting

MAX_WORK = 2**28  # entries handed to the prior, beyond which draws are thinned
LEAST_ENTRIES = 512  # what any evaluation is taken to cost
MAX_WEIGHTS = 2**24  # orientations times draws, held at once
FEWEST_DRAWS = 500  # that thinning leaves
FEWEST_TERMS = 512  # orientations that are weighed, however costly the prior
MAX_POOLED = 1024  # copies; the draws of rarer ones are not used
MAX_LISTED = 400  # orientations that no chain visited
MAX_ERROR = 0.1  # of a mass that is reported
STAYED = 20  # draws in a copy; fewer are mostly from the tails of another, and mismatched
HEAVY_DRAW = 10  # times the mean weight; a high k with no such draw is an accident of the fit
OUT_OF_REACH = (
    "a tight prior or a bound holds the draws away from where another copy may be heavy. Call "
    "explore, which tries other signs and orders"
)


class Listing(NamedTuple):
    """Orientations by falling mass within their mode, which is given however unreliable."""

    term: Array
    codes: Array
    mass: Array
    error: Array
    pareto_k: Array
    n_draws: Array


def heaviest_held(n_draws: Array) -> int:
    """Of orientations by falling mass, the first that holds more than a few draws."""
    return int(np.argmax(n_draws >= min(STAYED, n_draws.max() / 2)))


def log_mean_prior(prior: Prior, rows: Array, rng: np.random.Generator) -> tuple[Array, float]:
    """Over all the copies of each of these draws, and the error that they share."""
    exact, table = prior.exact, prior.table(rows)
    most = MAX_ENUMERATED if prior.additive else FEWEST_TERMS
    if exact.n_cosets <= most:
        terms = Terms.listing(exact.cosets())
    else:
        probes, start = prior.table(spread(rows, 3)), exact.canonical(prior.own[rows[:1]])
        terms = search(lambda codes: probes(codes).mean(axis=1), exact, start, most, rng)
    heights = table(terms.codes) + terms.log_counts[:, None]
    total = logsumexp(heights, axis=0)
    error = (
        sampling_error(terms, np.exp(heights - total).mean(axis=1)) if terms.is_whole else np.inf
    )
    return total - np.log(float(exact.n_cosets)), error


def sampling_error(terms: Terms, mass: Array) -> float:
    """Of the mass of the orientations that were only sampled."""
    sampled = terms.run >= 0
    by_run = np.bincount(terms.run[sampled], mass[sampled], N_RUNS) * N_RUNS
    return float(by_run.std(ddof=1) / np.sqrt(N_RUNS))


class Masses:
    """The weighing of the mode whose draws are at ``rows``; ``chain`` is given for all draws.

    The orientations ``taken`` are left to other modes, and a guest weighs only those it visited.

    Attributes
    ----------
    orientation : array
        For each of the mode's draws, its row of ``terms``.
    rows : array
        The draws that are weighed.
    weights : array
        By (term, draw), smoothed; they sum to one.
    log_total : float
        The log of all copies' integral, over that of the likelihood times `log_sampled`.
    """

    def __init__(
        self,
        prior: Prior,
        rows: Array,
        chain: Array,
        rng: np.random.Generator,
        taken: Array | None = None,
        is_guest: bool = False,
        *,
        is_searched: bool = False,
    ) -> None:
        self._is_searched = is_searched
        self._prior, self._all_rows, self._own = prior, rows, prior.own[rows]
        canonical = prior.exact.canonical(self._own)
        _, first, self.orientation, self._n_draws = np.unique(
            prior.group.keys(canonical), return_index=True, return_inverse=True, return_counts=True
        )
        visited = canonical[first]
        n_others, used = self._afford()
        self.rows = rows[used]
        table = prior.table(self.rows)
        pooled, copy = np.unique(self.orientation[used], return_inverse=True)
        self._pooled, self._pooled_rows, self._chain = visited[pooled], pooled, chain[rows]
        self._log_priors, self._copy = table(self._pooled), copy
        self._pool = Pool(self._log_priors, copy, chain[self.rows])
        self.terms = Terms.listing(visited) if is_guest else self._terms(visited, n_others, rng)
        if taken is not None:
            kept = ~np.isin(prior.group.keys(self.terms.codes), prior.group.keys(taken))
            kept[: len(visited)] = True
            codes, log_counts, run = (part[kept] for part in self.terms[:3])
            self.terms = Terms(codes, log_counts, run, self.terms.is_whole)
        self._weigh(table)

    def _afford(self) -> tuple[int, Array]:
        """How many orientations to weigh besides those visited, and with which draws."""
        prior = self._prior
        evaluations = MAX_WORK // max(prior.n_entries, LEAST_ENTRIES)
        most = MAX_ENUMERATED if prior.additive else max(evaluations // FEWEST_DRAWS, FEWEST_TERMS)
        n_terms = min(prior.exact.n_cosets, most + len(self._n_draws))
        passes = len(prior.additive.design) if prior.additive else n_terms
        n_draws = max(min(evaluations // passes, MAX_WEIGHTS // n_terms), FEWEST_DRAWS)
        commonest = np.argsort(-self._n_draws, kind="stable")[:MAX_POOLED]
        return most, spread(np.flatnonzero(np.isin(self.orientation, commonest)), n_draws)

    def _terms(self, visited: Array, n_others: int, rng: np.random.Generator) -> Terms:
        exact = self._prior.exact
        if exact.n_cosets <= n_others + len(visited):
            others = exact.group.unseen(exact.cosets(), visited)
            return Terms.listing(np.concatenate([visited, others]))
        probes = spread(np.arange(len(self.rows)), 16 if self._prior.additive else 3)
        table, baseline = self._prior.table(self.rows[probes]), self._pool.log_mixture[probes]

        def score(codes: Array) -> Array:
            return np.logaddexp.reduce(table(codes) - baseline, axis=1)

        return search(score, exact, visited, n_others, rng)

    def _weigh(self, table: Table) -> None:
        codes, log_counts = self.terms[:2]
        weights = np.empty((len(codes), len(self.rows)))
        for part in blocks(len(codes), 256):
            weights[part] = table(codes[part]) - self._pool.log_mixture + log_counts[part, None]
        peak = weights.max(axis=0)
        np.exp(np.subtract(weights, peak, out=weights), out=weights)
        sums = weights.sum(axis=0)
        log_by_draw = peak + np.log(sums)
        smoothed, self.pareto_k = smooth(log_by_draw)
        self.by_draw = np.exp(smoothed)
        self._chances = np.divide(weights, sums, out=weights)  # of each term, given the draw
        self._mass = self._chances @ self.by_draw
        self._mass /= self._mass.sum()  # so that round-off leaves none above one
        self.log_total = logsumexp(log_by_draw) - np.log(len(sums) / self._prior.exact.count)
        self._log_by_draw = log_by_draw

    @property
    def effective_size(self) -> float:
        return effective_size(self.by_draw)

    @property
    def log_total_error(self) -> float:
        return float(np.hypot(self._pool.relative_error(self.by_draw), self._sampling_error))

    @cached_property
    def _sampling_error(self) -> float:
        return sampling_error(self.terms, self._mass)

    def log_sampled(self, log_prior_in: Callable[[Array], Array]) -> Array:
        """What takes the log prior's place in the density that the aligned draws follow."""
        log_priors = np.array([log_prior_in(code[None]) for code in self._pooled])
        return logsumexp(log_priors + self._pool.log_weights[:, None], axis=0)

    @cached_property
    def listing(self) -> Listing:
        n_visited = len(self._n_draws)
        order = np.argsort(-self._mass, kind="stable")
        is_other = (order >= n_visited) & (self.terms.run[order] < 0) & (self._mass[order] > 0)
        listed = order[(order < n_visited) | (is_other & (is_other.cumsum() <= MAX_LISTED))]
        mass, chances = self._mass[listed], self._chances[listed]
        with np.errstate(divide="ignore"):
            log_weights = np.log(chances) + self._log_by_draw
        shapes = np.array([smooth(w)[1] if w.max() > -np.inf else np.inf for w in log_weights])
        error = self._pool.errors((chances - mass[:, None]) * self.by_draw)
        # A copy that the draws hardly reach may hold as much as one more draw would.
        error = np.hypot(error, (shapes > pareto_k_limit(len(self.rows))) / self.effective_size)
        error = np.hypot(error, mass * np.hypot(self._sampling_error, self._pool.doubt()))
        n_draws = np.r_[self._n_draws, np.zeros(len(order) - n_visited, int)][listed]
        return Listing(listed, self._as_sampled()[listed], mass, error, shapes, n_draws)

    @property
    def heaviest(self) -> tuple[float, Array]:
        """That orientation's mass, and of its copies the one nearest to the aligned draws."""
        code = self._prior.exact.canonical(self.terms.codes[self.listing.term[:1]])[0]
        return float(self.listing.mass[0]), code

    @property
    def heaviest_weights(self) -> Array:
        """Of the draws at ``rows``, given that orientation."""
        weights = self._chances[self.listing.term[0]] * self.by_draw
        return weights / weights.sum()

    def prior_ratios(self, most: int) -> Array:
        """(draw, orientation) log ratios of the commonest others' priors to the commonest's."""
        commonest = np.argsort(-np.bincount(self._copy), kind="stable")[: most + 1]
        with np.errstate(invalid="ignore"):
            return (self._log_priors[commonest[1:]] - self._log_priors[commonest[0]]).T

    @property
    def _heaviest_visited(self) -> int:
        return heaviest_held(self.listing.n_draws)

    @property
    def is_in_visited(self) -> Array:
        """Which of the mode's draws lie in the heaviest orientation that a chain stayed in."""
        return self.orientation == self.listing.term[self._heaviest_visited]

    @property
    def visited_share(self) -> float:
        """That orientation's mass."""
        return max(float(self.listing.mass[self._heaviest_visited]), np.finfo(float).tiny)

    def islands(self) -> list[Array]:
        """The mode's rows, in sets of orientations that no overlap or crossing joins."""
        size, own = len(self._n_draws), self.orientation
        crossings = np.zeros((size, size))
        same_chain = self._chain[1:] == self._chain[:-1]
        np.add.at(crossings, (own[:-1][same_chain], own[1:][same_chain]), 1)
        linked = crossings >= MIN_ENTRIES
        linked[np.ix_(self._pooled_rows, self._pooled_rows)] |= self._pool.overlaps()
        island = connected_components(linked, directed=False)[1][own]
        sizes = np.bincount(island)
        for row in np.flatnonzero(sizes[island] < STAYED):  # a stray stays with its chain
            neighbours = island[(self._chain == self._chain[row]) & (sizes[island] >= STAYED)]
            island[row] = np.bincount(neighbours).argmax() if len(neighbours) else sizes.argmax()
        return [self._all_rows[island == each] for each in np.unique(island)]

    @property
    def unlisted(self) -> float:
        return float(np.delete(self._mass, self.listing.term).sum())

    def _as_sampled(self) -> Array:
        """The terms, with each visited one in the copy that holds most of its draws."""
        keys = self._prior.group.keys(self._own)
        _, first, counts = np.unique(keys, return_index=True, return_counts=True)
        commonest = first[np.argsort(-counts, kind="stable")]
        chosen = commonest[np.unique(self.orientation[commonest], return_index=True)[1]]
        return np.concatenate([self._own[chosen], self.terms.codes[len(chosen) :]])

    @cached_property
    def obstacle(self) -> str:
        """Why the draws cannot stand for all the copies, with the fix; or nothing."""
        if not self.terms.is_whole:
            return (
                "constraints rule out too many of them to sample the rest. Use a smaller symmetry"
            )
        limit = pareto_k_limit(len(self.rows))
        if self.pareto_k > limit and self._has_heavy_tail():
            return (
                "the prior moves the heaviest beyond the reach of the draws (Pareto k "
                f"{self.pareto_k:.2g}, above {limit:.2g}). Call explore, which runs chains "
                "there"
            )
        if self.listing.error.max() > MAX_ERROR:
            return "those that chains visited overlap too little to be compared. Run longer chains"
        return OUT_OF_REACH if self._log_missed > -np.inf else ""

    @property
    def log_gain(self) -> float:
        """From the heaviest visited orientation's mass to that of all; infinite if it is unknown.

        What seems to lie beyond the draws is counted, so a far lighter mode is still set aside.
        """
        if self.obstacle not in ("", OUT_OF_REACH):
            return np.inf
        return float(np.logaddexp(-np.log(self.visited_share), self._log_missed))

    def _has_heavy_tail(self) -> bool:
        """Whether the weights beyond the largest one drawn would hold more than an error may be.

        Under a Pareto tail they hold k / (1 - k) times as much as that one.
        """
        k, largest = self.pareto_k, self.by_draw.max()
        is_material = k >= 1 or largest * k / (1 - k) > MAX_ERROR
        return bool(is_material and largest * len(self.rows) > HEAVY_DRAW)

    @cached_property
    def _log_missed(self) -> float:
        if self._is_searched:  # a heavy copy beyond the draws then has chains of its own
            return -np.inf
        held = np.minimum(self._n_draws, STAYED)
        home = int(np.lexsort((self._mass[: len(held)], held))[-1])
        rows = self._all_rows[self.orientation == home]
        order = np.argsort(-self._mass, kind="stable")
        terms = order[self.terms.run[order] < 0]
        reach = Tilting(self._prior, rows, self.terms.codes[home])
        return reach.log_missed(self.terms.codes[terms], self._mass[terms], self._mass[home])

    def sample(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Positions of draws, and a copy for each, drawn by their weights."""
        term = systematic(self._mass, size, rng)
        picked = [
            systematic(self._chances[one] * self.by_draw, count, rng)
            for one, count in zip(*np.unique(term, return_counts=True), strict=True)
        ]
        codes = self._prior.exact.scatter(self.terms.codes[term], rng)
        return self.rows[np.concatenate(picked)], codes
