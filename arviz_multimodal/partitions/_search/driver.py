"""The plan of the search: explore from varied starts on a few draws, then polish on all of them.

Rounds repeat until separate lines of search reach the same loss. Effort is counted in work
rather than seconds, so the answer depends on the seed alone.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from arviz_multimodal._runtime import Array, Workers
from arviz_multimodal.partitions._crosstab import mean_loss
from arviz_multimodal.partitions._losses import BINDER, KINKED, VI, VI_LB, Objective
from arviz_multimodal.partitions._packed_draws import by_falling_size, spread_sample
from arviz_multimodal.partitions._search import curved, dense, pairwise, sparse
from arviz_multimodal.partitions._search.climber import GAIN, Climber, Table
from arviz_multimodal.partitions._search.merging import best_merger
from arviz_multimodal.partitions._search.starts import varied_starts
from arviz_multimodal.partitions._search.table import ALONE, Placement
from arviz_multimodal.partitions._shortlists import all_partitions, expected_losses, first_least
from arviz_multimodal.partitions._similarity import pair_counts

MOST_ENUMERATED = 8
# A kink makes many local optima: with 4 explorers, 1.4% of ID searches ended 0.1% above salso's.
N_EXPLORERS, N_EXPLORERS_OF_KINKS = 4, 8
EXPLORED_DRAWS = 48  # in the first round; each later one doubles it
FREE_CELLS = 8_000  # of draws by items: a dense table takes longer to set up than to climb
EXPLORED_ITEMS = 20_000
PAIRED_SINGLETONS = 512

# A climber gives up after this many sweeps' worth of kicks with no gain,
EXPLORER_PATIENCE, FINALIST_PATIENCE = 20, 8
EXPLORER_WORK, FINALIST_WORK = 3e5, 3e6  # or this much work if that is more,
EXPLORER_LAPS, FINALIST_LAPS = 1, 2  # but at the latest after trying every kick so many times
EXPLORER_GAIN, FINALIST_GAIN = 1e-3, 1e-5

# Work is about a nanosecond a unit.
SMALL_WORK = 3e7  # below it, a search is too quick to cut short, and asks for more agreement
MOST_SWEEPS = 150  # past this much work, no new round starts
FEWEST_AGREEING, MOST_AGREEING = 2, 4
AGREEMENT, DISCORD = 1e-4, 1e-3  # shares of the loss
MOST_ROUNDS = 6


@dataclass(frozen=True, eq=False)
class Found:
    labels: Array
    loss: float
    work: float
    was_kicked: bool = False  # to a lower loss, which shows that there are local optima


def minimise(
    objective: Objective, max_clusters: int | None, rng: np.random.Generator, workers: Workers
) -> Array:
    """The partition of least expected loss that can be found, labelled by falling size."""
    n_items = objective.draws.n_items
    if n_items <= MOST_ENUMERATED:
        candidates = all_partitions(n_items, max_clusters or n_items)
        score = partial(expected_losses, objective, stop=workers.stop)
        return by_falling_size(candidates[first_least(workers.map(score, [candidates])[0])])
    # Without the limit first, so that one which does not bind changes nothing.
    labels = Search(objective, None, workers).run(rng)
    if max_clusters is not None and labels.max() >= max_clusters:
        labels = Search(objective, int(max_clusters), workers).run(rng, [labels])
    return labels


class Search:
    def __init__(self, objective: Objective, max_clusters: int | None, workers: Workers) -> None:
        self.objective, self.max_clusters, self.workers = objective, max_clusters, workers
        self.together = None
        kind = objective.loss.kind
        if kind == VI_LB or (kind == BINDER and pairwise.suits_binder(objective.draws)):
            self.together = pair_counts(objective.draws.codes.T, workers)

    def run(self, rng: np.random.Generator, hints: list[Array] | None = None) -> Array:
        found = self._run_rounds(rng, hints or [])
        while self.objective.loss.kind == VI:
            merged = best_merger(self.objective, found.labels, rng)
            if merged is None or self._loss_of(merged) >= found.loss - GAIN:
                break
            (found,) = self._polish([merged], [found.labels], 1, rng)
        return found.labels

    def _loss_of(self, labels: Array) -> float:
        return mean_loss(self.objective, labels, self.workers.stop)

    def _run_rounds(self, rng: np.random.Generator, hints: list[Array]) -> Found:
        finished: list[Found] = []
        work, most_work = 0.0, max(MOST_SWEEPS * self._sweep_work(self.objective), 3 * SMALL_WORK)
        for round_ in range(MOST_ROUNDS):
            n_draws = self._n_explored(round_)
            explored = self._explore(n_draws, rng)
            is_unanimous = not finished and explored[-1].loss <= explored[0].loss + GAIN
            if is_unanimous and n_draws == self.objective.draws.n_draws:
                return explored[0]
            donors = [*hints, *(found.labels for found in [*finished[:2], *explored])]
            runner_up = next((one for one in explored if one.loss > explored[0].loss + GAIN), None)
            starts = explored[:1] if is_unanimous else [explored[0], runner_up or explored[1]]
            laps = min(round_ + 1, FINALIST_LAPS)
            polished = self._polish([one.labels for one in starts], donors, laps, rng)
            if is_unanimous and polished[0].loss >= explored[0].loss - GAIN:
                return polished[0]
            work += sum(found.work for found in [*explored, *polished])
            twin_gave_way = runner_up not in (None, explored[1])
            if twin_gave_way and polished[0].loss >= explored[1].loss - GAIN:
                polished.append(explored[1])  # polishing left the leader as it was
            finished = sorted([*finished, *polished], key=lambda found: found.loss)
            agreeing, needed = self._agreement(finished, work < SMALL_WORK)
            if agreeing >= needed or work > most_work:
                break
        if agreeing == 1:
            others = [found.labels for found in finished[1:]]
            finished = self._polish([finished[0].labels], others, FINALIST_LAPS, rng)
        return finished[0]

    def _agreement(self, finished: list[Found], is_small: bool) -> tuple[int, int]:
        """How many of the ranked climbs reached the best loss, and how many should."""
        best, worst = finished[0].loss + GAIN, finished[-1].loss
        agreeing = sum(found.loss <= best * (1 + AGREEMENT * (not is_small)) for found in finished)
        # Other losses cost too much to be doubted while their climbs agree.
        is_rugged = self.objective.loss.is_linear and any(found.was_kicked for found in finished)
        is_doubtful = worst > best * (1 + DISCORD) or (is_small and (is_rugged or worst > best))
        return agreeing, MOST_AGREEING if is_doubtful else FEWEST_AGREEING

    def _n_explored(self, round_: int) -> int:
        draws = self.objective.draws
        nearly_free = FREE_CELLS // draws.n_items if self.objective.loss.is_linear else 0
        wanted = max(EXPLORED_DRAWS, nearly_free) << round_
        return wanted if self.together is None and 2 * wanted <= draws.n_draws else draws.n_draws

    def _explore(self, n_draws: int, rng: np.random.Generator) -> list[Found]:
        """Quick climbs, each on a sample of draws of its own, ranked by their loss on all."""
        whole, draws = self.objective, self.objective.draws
        losses: dict[bytes, float] = {}

        def climb(task: tuple[Array, np.random.Generator]) -> Found:
            start, own_rng = task
            sample = whole
            if n_draws < draws.n_draws:
                chosen = spread_sample(draws.n_draws, n_draws, own_rng)
                sample = Objective(draws.take(chosen), whole.loss)
            climber = self._first_climb(sample, start, own_rng)
            labels = climber.partition()
            if sample is whole:
                return Found(labels, climber.loss, climber.work)
            if (key := labels.tobytes()) not in losses:
                losses[key] = self._loss_of(labels)
            return Found(labels, losses[key], climber.work + draws.codes.size)

        share = n_draws / draws.n_draws
        n_explorers = N_EXPLORERS_OF_KINKS if whole.loss.kind in KINKED else N_EXPLORERS
        work = (EXPLORER_PATIENCE * share + 1) * self._sweep_work(whole)
        starts = varied_starts(whole, n_explorers, rng, self.workers.stop)
        tasks = zip(starts, rng.spawn(n_explorers), strict=True)
        found = self._workers_for(n_explorers, work).map(climb, tasks, "Exploring partitions")
        return sorted(found, key=lambda one: one.loss)

    def _first_climb(self, objective: Objective, start: Array, rng: np.random.Generator) -> Climber:
        """Climb from a draw or from nothing. Of very many items, a sample shows the way."""
        draws = objective.draws
        if draws.n_items > 2 * EXPLORED_ITEMS and self.together is None:
            items = spread_sample(draws.n_items, EXPLORED_ITEMS, rng)
            few = Objective(draws.take_items(items), objective.loss)
            labels = np.full_like(start, ALONE)
            labels[items] = self._first_climb(few, start[items], rng).partition()
            return self._settled(objective, labels, 0, rng)
        if start[0] != ALONE:
            start = by_falling_size(start)
        climber = self._settled(objective, start, 0, rng)
        patience = max(EXPLORER_PATIENCE * self._sweep_work(objective), EXPLORER_WORK)
        climber.improve(draws, [], patience, EXPLORER_LAPS, EXPLORER_GAIN)
        return climber

    def _polish(
        self, starts: list[Array], donors: list[Array], laps: int, rng: np.random.Generator
    ) -> list[Found]:
        """Long climbs on all draws, which try the clusters of the donors."""
        work = FINALIST_PATIENCE * self._sweep_work(self.objective)
        patience = max(work, FINALIST_WORK)

        def climb(task: tuple[Array, np.random.Generator]) -> Found:
            climber = self._settled(self.objective, task[0], PAIRED_SINGLETONS, task[1])
            settled = climber.loss
            climber.improve(self.objective.draws, donors, patience, laps, FINALIST_GAIN)
            return Found(climber.partition(), climber.loss, climber.work, climber.loss < settled)

        tasks = zip(starts, rng.spawn(len(starts)), strict=True)
        return self._workers_for(len(starts), 2 * work).map(climb, tasks, "Polishing partitions")

    def _workers_for(self, n_climbs: int, work: float) -> Workers:
        """Of Binder's climbs, filling the table from the counts of pairs is the larger part."""
        filling = 0 if self.together is None else self.together.size
        return self.workers.for_work(n_climbs * (work + filling))

    def _sweep_work(self, objective: Objective) -> float:
        """Roughly the work of pricing every item once."""
        draws = objective.draws
        n_clusters = draws.offsets[-1] / draws.n_draws
        if self.together is not None:
            is_binder = objective.loss.kind == BINDER
            return draws.n_items * (
                20 + 6 * n_clusters if is_binder else pairwise.PRICE_WORK * draws.n_items
            )
        if n_clusters <= dense.MOST_DRAW_CLUSTERS:
            per_draw = dense.PASS_WORK if objective.loss.is_linear else curved.USUAL_WORK
            return draws.n_items * (per_draw * draws.n_draws + 50) * (1 + n_clusters // 16)
        per_column = 0 if objective.loss.is_linear else sparse.COLUMN_WORK * draws.n_draws
        return draws.n_items * (sparse.PASS_WORK * draws.n_draws + n_clusters * (per_column + 5))

    def _settled(
        self, objective: Objective, start: Array, most_singletons: int, rng: np.random.Generator
    ) -> Climber:
        table, n_columns = empty_table(
            objective, start, most_singletons, self.max_clusters, self.together
        )
        capped = self.max_clusters is not None
        place = Placement.all_alone(len(start), n_columns, capped, self.workers.stop)
        climber = Climber(table, place, rng)
        climber.start_from(start)
        return climber


def empty_table(
    objective: Objective,
    start: Array,
    most_singletons: int,
    max_clusters: int | None,
    together: Array | None = None,
) -> tuple[Table, int]:
    """The fastest kind of table that suits, and its number of columns."""
    n_columns = max_clusters or len(start)
    if together is not None:
        return pairwise.empty(objective, n_columns, together), n_columns
    room = dense.dense_columns(objective.draws, start, most_singletons, max_clusters or 0)
    if room >= (max_clusters or 1):
        kind = dense if objective.loss.is_linear else curved
        return kind.empty(objective, min(n_columns, room)), min(n_columns, room)
    return sparse.empty(objective, n_columns), n_columns
