"""The general table: any loss that follows from cross-tables, and any number of clusters.

Each cluster of each draw lists only the columns that it meets.
"""

from typing import NamedTuple

import numpy as np

from arviz_multimodal._runtime import Array, subroutine
from arviz_multimodal.partitions._losses import BINDER, VI, Objective
from arviz_multimodal.partitions._packed_draws import starts_of
from arviz_multimodal.partitions._search.formula import Formula, total_loss
from arviz_multimodal.partitions._search.table import (
    ALONE,
    Placement,
    choose,
    columns_in_use,
    sum_of_terms,
)

DRAWS_PER_PASS = 256
TOLERANCE = 1e-11
PASS_WORK, COLUMN_WORK, MOVE_WORK = 6.0, 0.5, 3.0  # for each draw


class Lists(NamedTuple):
    codes: Array
    offsets: Array
    terms: Array
    steps: Array  # term(n + 1) - term(n)
    starts: Array  # a row's entries are entries[starts[row] : ends[row]]
    ends: Array
    entries: Array  # (entry, 2): a column and its count
    joint_sums: Array
    draw_sums: Array
    formula: Formula
    costs: Array  # scratch space, as are the next two
    gains: Array  # (column, draw), zero between items; the spare last row stands for being ALONE
    joint_without: Array  # (2, draw): without the item, and zeros


def empty(objective: Objective, n_columns: int) -> Lists:
    draws, loss = objective.draws, objective.loss
    starts = starts_of(np.minimum(draws.row_sizes, n_columns))
    return Lists(
        draws.codes,
        draws.offsets,
        objective.terms,
        objective.steps,
        starts,
        starts.copy(),
        np.empty((starts[-1], 2), np.uint32),
        np.zeros(draws.n_draws),
        objective.draw_sums,
        Formula.of(objective),
        np.zeros(n_columns),
        np.zeros((n_columns + 1, 1 if loss.is_linear else min(draws.n_draws + 1, DRAWS_PER_PASS))),
        np.zeros((2, DRAWS_PER_PASS)),
    )


@subroutine
def loss(table: Lists, place: Placement) -> float:
    estimate, total = sum_of_terms(table.terms, place.sizes), 0.0
    for first in range(0, len(table.joint_sums), DRAWS_PER_PASS):
        draw_sums, joint = table.draw_sums[first:], table.joint_sums[first : first + DRAWS_PER_PASS]
        total += total_loss(table.formula, draw_sums, estimate, joint, table.joint_without[1])
    return total / len(table.joint_sums)


@subroutine
def assign(table: Lists, place: Placement, items: Array, columns: Array) -> None:
    for position in range(len(items)):
        if place.stop[0]:
            return
        _move(place, table, items[position], columns[position])


@subroutine
def _move(place: Placement, table: Lists, item: int, target: int) -> None:
    codes, entries, ends, steps = table.codes[item], table.entries, table.ends, table.steps
    source = place.labels[item]
    place.labels[item] = target
    if source != ALONE:
        place.sizes[source] -= 1
        place.work[0] += MOVE_WORK * len(codes)
        for draw in range(len(codes)):
            row = table.offsets[draw] + codes[draw]
            entry = table.starts[row]
            while entries[entry, 0] != source:
                entry += 1
            entries[entry, 1] -= 1
            table.joint_sums[draw] -= steps[entries[entry, 1]]
            if entries[entry, 1] == 0:
                ends[row] -= 1
                entries[entry, 0], entries[entry, 1] = entries[ends[row], 0], entries[ends[row], 1]
    if target != ALONE:
        place.sizes[target] += 1
        place.work[0] += MOVE_WORK * len(codes)
        for draw in range(len(codes)):
            row = table.offsets[draw] + codes[draw]
            entry = table.starts[row]
            while entry < ends[row] and entries[entry, 0] != target:
                entry += 1
            if entry == ends[row]:
                ends[row] += 1
                entries[entry, 0], entries[entry, 1] = target, 0
            table.joint_sums[draw] += steps[entries[entry, 1]]
            entries[entry, 1] += 1


@subroutine
def _gather_gains(table: Lists, item: int, own: int, first: int, last: int, gains: Array) -> None:
    """Add what the item would bring to each column, by draw or summed, as ``gains`` has room."""
    by_draw, entries = gains.shape[1] > 1, table.entries
    for draw in range(first, last):
        row = np.uint64(table.offsets[draw] + table.codes[item, draw])
        slot = np.uint32((draw - first) * by_draw)
        for entry in range(table.starts[row], table.ends[row]):
            column, count = entries[np.uint64(entry), 0], entries[np.uint64(entry), 1]
            gains[column, slot] += table.steps[np.uint32(count - (column == own))]


@subroutine
def _price_by_draw(place: Placement, table: Lists, item: int, top: int, estimate: float) -> None:
    """Costs under a loss that is not linear. ``estimate`` is its sum without the item."""
    own, n_draws = place.labels[item], len(table.joint_sums)
    formula, costs, gains = table.formula, table.costs, table.gains
    for column in range(top):
        costs[column] = 0.0
    for first in range(0, n_draws, DRAWS_PER_PASS):
        last = min(first + DRAWS_PER_PASS, n_draws)
        _gather_gains(table, item, own, first, last, gains)
        draw_sums, joint = table.draw_sums[first:last], table.joint_without[0, : last - first]
        for draw in range(last - first):
            joint[draw] = table.joint_sums[first + draw] - gains[own, draw]
        alone = total_loss(formula, draw_sums, estimate, joint, gains[ALONE])
        for column in range(top):
            others = place.sizes[column] - (column == own)
            if others > 0:
                grown = estimate + table.steps[others]
                joined = total_loss(formula, draw_sums, grown, joint, gains[column])
                costs[column] += (joined - alone) / n_draws
                for draw in range(last - first):
                    gains[column, draw] = 0.0


@subroutine
def sweep(table: Lists, place: Placement, items: Array) -> int:
    formula, estimate = table.formula, sum_of_terms(table.terms, place.sizes)
    sizes, steps, n_draws = place.sizes, table.steps, len(table.joint_sums)
    is_linear = formula.kind in (VI, BINDER)
    tolerance = TOLERANCE * (steps[-1] if is_linear else 1.0)
    top, n_moves = columns_in_use(sizes), 0
    for item in items:
        if place.stop[0]:
            break
        own = place.labels[item]
        if own != ALONE:
            estimate -= steps[sizes[own] - 1]
        place.work[0] += n_draws * (PASS_WORK + COLUMN_WORK * top * (not is_linear)) + 5 * top
        if is_linear:
            first = 0 * n_draws  # a literal would compile a second copy of the subroutine
            _gather_gains(table, item, own, first, n_draws, table.gains)
            for column in range(top):
                step, gain = steps[sizes[column] - (column == own)], table.gains[column, 0]
                table.costs[column] = (2 - formula.a) * step - 2 * gain / n_draws
                table.gains[column, 0] = 0.0
        else:
            _price_by_draw(place, table, item, top, estimate)
        target = choose(place, item, table.costs, top, tolerance)
        if target != own:
            _move(place, table, item, target)
            top, n_moves = max(top, target + 1), n_moves + 1
        if target != ALONE:
            estimate += steps[sizes[target] - 1]
    return n_moves
