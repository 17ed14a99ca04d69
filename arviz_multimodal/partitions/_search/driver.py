"""The plan of the search: explore from varied starts on a few draws, then polish on all of them.

Rounds repeat until separate lines of search reach the same loss. Effort is counted in work
rather than seconds, so the answer depends on the seed alone.
"""

from dataclasses import dataclass

import numpy as np

from arviz_multimodal._runtime import Array, Workers
from arviz_multimodal.partitions._crosstab import mean_loss
from arviz_multimodal.partitions._losses import VI_LB, Objective
from arviz_multimodal.partitions._packed_draws import by_falling_size, spread_sample
from arviz_multimodal.partitions._search.climber import GAIN, Climber
from arviz_multimodal.partitions._search.dense import DenseTable, dense_columns
from arviz_multimodal.partitions._search.pairwise import PairwiseTable
from arviz_multimodal.partitions._search.sparse import SparseTable
from arviz_multimodal.partitions._search.table import ALONE, Table
from arviz_multimodal.partitions._shortlists import all_partitions, first_least
from arviz_multimodal.partitions._similarity import dense_similarity

MOST_ENUMERATED = 8
N_EXPLORERS, N_FINALISTS = 6, 2
EXPLORED_DRAWS = 96  # in the first round; each later one doubles it
EXPLORED_ITEMS = 20_000

# A climber gives up after kicks that move or score this many times all items, with no gain.
EXPLORER_PATIENCE, FINALIST_PATIENCE = 3, 6
EXPLORER_SHARE, FINALIST_SHARE = 0.01, 0.1  # of SMALL_WORK: the least patience of each

# Work is about a nanosecond a unit.
SMALL_WORK = 2e8  # below it, a search is too quick to cut short, and asks for more agreement
LARGE_WORK = 4e9  # past it, no new round starts
HUGE_WORK = 2e10  # past it, results that disagree are not even recombined
RUGGED_EFFORT = 3  # scales the first once climbs have ended at different losses
NONLINEAR_EFFORT = 5  # scales the first two for losses that cost more for each move
FEWEST_AGREEING, MOST_AGREEING = 2, 6
MOST_ROUNDS = 6


@dataclass(frozen=True)
class Found:
    labels: Array
    loss: float
    work: float


def minimise(
    objective: Objective, max_clusters: int | None, rng: np.random.Generator, workers: Workers
) -> Array:
    """The partition of least expected loss that can be found, labelled by falling size."""
    n_items = objective.draws.n_items
    if n_items <= MOST_ENUMERATED:
        candidates = all_partitions(n_items, max_clusters or n_items)

        def score_all(candidates: Array) -> Array:
            return np.array([mean_loss(objective, c, workers.stop) for c in candidates])

        return by_falling_size(candidates[first_least(workers.map(score_all, [candidates])[0])])
    # Without the limit first, so that one which does not bind changes nothing.
    labels = Search(objective, None, workers).run(rng)
    if max_clusters is not None and labels.max() >= max_clusters:
        labels = Search(objective, int(max_clusters), workers).run(rng, [labels])
    return labels


class Search:
    def __init__(self, objective: Objective, max_clusters: int | None, workers: Workers) -> None:
        self.objective, self.max_clusters, self.workers = objective, max_clusters, workers
        effort = 1 if objective.loss.is_linear else NONLINEAR_EFFORT
        self.small_work, self.large_work = effort * SMALL_WORK, effort * LARGE_WORK
        self.similarity = None
        if objective.loss.kind == VI_LB:
            self.similarity = dense_similarity(objective.draws.codes, workers)

    def run(self, rng: np.random.Generator, hints: list[Array] | None = None) -> Array:
        finished: list[Found] = []
        work = 0.0
        for round_ in range(MOST_ROUNDS):
            explored = self._explore(EXPLORED_DRAWS << round_, rng)
            donors = [*(hints or ()), *(found.labels for found in [*finished[:2], *explored])]
            polished = self._polish(explored[:N_FINALISTS], donors, rng)
            work += sum(found.work for found in [*explored, *polished])
            finished = sorted([*finished, *polished], key=lambda found: found.loss)
            agreeing = sum(found.loss <= finished[0].loss + GAIN for found in finished)
            is_small = work < self.small_work * (1 if agreeing == len(finished) else RUGGED_EFFORT)
            needed = MOST_AGREEING if is_small else FEWEST_AGREEING
            if agreeing >= needed or work > self.large_work:
                break
        if agreeing == 1 and work <= HUGE_WORK:
            finished = self._polish(finished[:1], [found.labels for found in finished[1:]], rng)
        return finished[0].labels

    def _explore(self, n_draws: int, rng: np.random.Generator) -> list[Found]:
        """Quick climbs, each on a sample of draws of its own, ranked by their loss on all."""
        whole, draws = self.objective, self.objective.draws

        def climb(task: tuple[int, np.random.Generator]) -> Found:
            index, own_rng = task
            sample = whole
            if n_draws < draws.n_draws and self.similarity is None:
                chosen = spread_sample(draws.n_draws, n_draws, own_rng)
                sample = Objective(draws.take(chosen), whole.loss)
            climber = self._first_climb(sample, index % 3 == 2, own_rng)
            labels = climber.partition()
            loss = climber.loss if sample is whole else mean_loss(whole, labels, self.workers.stop)
            return Found(labels, loss, climber.table.work + 2 * draws.codes.size)

        found = self.workers.map(climb, enumerate(rng.spawn(N_EXPLORERS)), "Exploring partitions")
        return sorted(found, key=lambda one: one.loss)

    def _first_climb(self, objective: Objective, greedy: bool, rng: np.random.Generator) -> Climber:
        """Climb from a draw or from nothing. Of very many items, a sample shows the way."""
        draws = objective.draws
        start = np.full(draws.n_items, ALONE)
        if draws.n_items > 2 * EXPLORED_ITEMS and self.similarity is None:
            items = spread_sample(draws.n_items, EXPLORED_ITEMS, rng)
            few = Objective(draws.take_items(items), objective.loss)
            start[items] = self._first_climb(few, greedy, rng).partition()
            return Climber(self._table(objective, start), start, rng)
        if not greedy:
            start = by_falling_size(draws.draw(int(rng.integers(draws.n_draws))))
        climber = Climber(self._table(objective, start), start, rng)
        climber.improve([], EXPLORER_PATIENCE, self.small_work * EXPLORER_SHARE)
        return climber

    def _polish(
        self, starts: list[Found], donors: list[Array], rng: np.random.Generator
    ) -> list[Found]:
        """Long climbs on all draws, which try the clusters of the donors."""

        def climb(task: tuple[Found, np.random.Generator]) -> Found:
            start, own_rng = task[0].labels, task[1]
            climber = Climber(self._table(self.objective, start), start, own_rng)
            climber.improve(donors, FINALIST_PATIENCE, self.small_work * FINALIST_SHARE)
            return Found(climber.partition(), climber.loss, climber.table.work)

        tasks = zip(starts, rng.spawn(len(starts)), strict=True)
        return self.workers.map(climb, tasks, "Polishing partitions")

    def _table(self, objective: Objective, start: Array) -> Table:
        draws = objective.draws
        n_columns, capped = self.max_clusters or draws.n_items, self.max_clusters is not None
        if self.similarity is not None:
            return PairwiseTable(objective, n_columns, capped, self.workers.stop, self.similarity)
        room = dense_columns(draws, start) if objective.loss.is_linear else 0
        if room >= (n_columns if capped else 1):
            return DenseTable(objective, min(n_columns, room), capped, self.workers.stop)
        return SparseTable(objective, n_columns, capped, self.workers.stop)
