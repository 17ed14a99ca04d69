"""Subpartitions that hold with high probability (CHIPS, as in the R package salso).

A subpartition holds in a draw that groups its items in exactly that way. A run starts from one
item, and keeps adding the item and cluster under which it holds in most draws.
"""

from dataclasses import dataclass

import numpy as np

from arviz_multimodal._runtime import Array, Workers, blocks, kernel, subroutine
from arviz_multimodal.partitions._packed_draws import Partitions, by_falling_size, check_stop

UNASSIGNED = -1
FEWEST_RUNS, MOST_RUNS = 8, 512
TOTAL_CELLS = 2e9  # of draws by items, over all runs


@dataclass(frozen=True)
class Subpartition:
    labels: Array
    n_holding: int  # draws
    curve: Array  # the most draws in which a subpartition of 0, 1, ... items was found to hold


def largest_subpartition(
    draws: Partitions, n_needed: int, rng: np.random.Generator, workers: Workers
) -> Subpartition:
    """The subpartition of most items, then of most draws, that holds in ``n_needed`` draws."""
    n_items, n_draws = draws.codes.shape
    by_draw = np.empty((n_draws, n_items), draws.codes.dtype)
    for items in blocks(n_items, 1024):
        by_draw[:, items] = draws.codes[items].T

    def run(task: tuple[int, np.random.Generator]) -> tuple[Array, Array]:
        first, own_rng = task
        priority = own_rng.permutation(n_items)
        added, labels = np.zeros((2, n_items), np.int64)
        holding = np.full(n_items + 1, n_draws)
        votes = np.zeros((draws.n_clusters.max() + 1, n_items), np.int32)
        _grow(by_draw, first, priority, votes, workers.stop, added, labels, holding)
        check_stop(workers.stop)
        labels[added[np.count_nonzero(holding >= n_needed) - 1 :]] = UNASSIGNED
        return labels, holding

    n_runs = int(np.clip(TOTAL_CELLS / by_draw.size, FEWEST_RUNS, MOST_RUNS))
    starts = np.resize(rng.permutation(n_items), n_runs).tolist()
    curve, best, best_score = np.zeros(n_items + 1, np.int64), np.empty(0), (0, 0)
    tasks = zip(starts, rng.spawn(n_runs), strict=True)
    for labels, holding in workers.stream(run, tasks, "Subpartitions"):
        curve = np.maximum(curve, holding)
        size = int(np.count_nonzero(labels != UNASSIGNED))
        if (size, holding[size]) > best_score:
            best, best_score = labels, (size, int(holding[size]))
    best[best != UNASSIGNED] = by_falling_size(best[best != UNASSIGNED])
    return Subpartition(best, best_score[1], curve)


@subroutine
def _favourite(votes: Array, item: int, n_clusters: int) -> int:
    best = 0
    for slot in range(1, n_clusters + 1):
        if votes[slot, item] > votes[best, item]:
            best = slot
    return best


@subroutine
def _add(
    by_draw: Array, item: int, slot: int, new: int, slots: Array, live: Array, votes: Array
) -> None:
    """Retire the draws that disagree, and if the item opens cluster ``new``, count its votes."""
    for draw in range(len(by_draw)):
        if not live[draw]:
            continue
        codes, draw_slots = by_draw[draw], slots[draw]
        code = codes[item]
        if draw_slots[code] != slot:
            live[draw] = False
            for other in range(len(codes)):
                votes[draw_slots[codes[other]], other] -= 1
        elif slot == 0:
            draw_slots[code] = new
            opened = votes[new]
            for other in range(len(codes)):
                opened[other] += codes[other] == code
    if slot == 0:
        for other in range(by_draw.shape[1]):
            votes[0, other] -= votes[new, other]


@kernel
def _grow(
    by_draw: Array,
    item: int,
    priority: Array,
    votes: Array,
    stop: Array,
    added: Array,
    labels: Array,
    holding: Array,
) -> None:
    """One run. ``votes[slot, item]`` counts the draws that would still hold with it there.

    Slot 0 is a new cluster, and ``labels`` are slots.
    """
    n_draws, n_items = by_draw.shape
    slots, live = np.zeros((n_draws, len(votes)), np.uint32), np.ones(n_draws, np.bool_)
    votes[0] = n_draws
    bounds = np.full(n_items, n_draws)  # votes only fall, so an old best bounds the present one
    n_clusters = position = 0
    for size in range(n_items):
        slot = _favourite(votes, item, n_clusters)
        holding[size + 1] = votes[slot, item]
        added[size], labels[item], bounds[item] = item, slot if slot else n_clusters + 1, -1
        if slot == 0 or holding[size + 1] < holding[size]:
            n_clusters += slot == 0
            _add(by_draw, item, slot, n_clusters, slots, live, votes)
        if stop[0]:
            return
        # The scan carries on from where it was, so one lap finds all items that cost no draw.
        best = 0
        for _ in range(n_items):
            position = position + 1 if position + 1 < n_items else 0
            other = priority[position]
            if bounds[other] > best:
                bounds[other] = votes[_favourite(votes, other, n_clusters), other]
                if bounds[other] > best:
                    best, item = bounds[other], other
                    if best == holding[size + 1]:
                        break
