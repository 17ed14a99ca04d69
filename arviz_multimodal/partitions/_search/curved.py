"""The fast table for losses that are not linear in their sums.

One item moves those sums little. So a move costs nearly what it would under VI or Binder with a
weight on each draw, and the dense table prices that. A bound on the curvature says which clusters
could still be the best, and only those are priced exactly.
"""

from typing import NamedTuple

import numpy as np

from arviz_multimodal._runtime import Array, inlined, simd, subroutine, summing_kernel
from arviz_multimodal._runtime.simd import LANES
from arviz_multimodal.partitions._losses import KINKED, Objective
from arviz_multimodal.partitions._search import dense
from arviz_multimodal.partitions._search.dense import LARGEST_RISE, PASS_WORK, ROUNDING
from arviz_multimodal.partitions._search.formula import Formula, total_loss, weights_at
from arviz_multimodal.partitions._search.table import (
    ALONE,
    Placement,
    choose,
    columns_in_use,
    sum_of_terms,
)

TOLERANCE = 1e-11
TANGENT_WORK, EXACT_WORK, USUAL_WORK = 1.0, 1.5, 1.5  # for each draw


class Slopes(NamedTuple):
    base: dense.Counts
    formula: Formula
    draw_sums: Array
    weights: Array  # how fast each draw's loss falls as its joint sum grows
    by_draw: Array  # (3, draw): the joint sums without an item, what it would add, and zeros
    doubts: Array  # how far each of ``base.costs`` may be out


class Tangent(NamedTuple):
    """The expected loss near the present partition."""

    estimate: float  # its own sum
    loss: float
    rise: float  # for each unit of that sum
    fall: float  # for each unit of every joint sum
    doubt: float  # in a cost, for each unit that the item adds to the estimate's sum


def empty(objective: Objective, n_columns: int) -> Slopes:
    base, n_draws = dense.empty(objective, n_columns), objective.draws.n_draws
    room = np.zeros(n_draws, np.float32), np.zeros((3, n_draws)), np.zeros(len(base.costs))
    return Slopes(base, Formula.of(objective), objective.draw_sums, *room)


@subroutine
def loss(table: Slopes, place: Placement) -> float:
    estimate, joint = sum_of_terms(table.base.terms, place.sizes), table.base.joint_sums
    return total_loss(table.formula, table.draw_sums, estimate, joint, table.by_draw[2]) / len(
        joint
    )


@subroutine
def assign(table: Slopes, place: Placement, items: Array, columns: Array) -> None:
    dense.assign(table.base, place, items, columns)


@summing_kernel
def _tangent(
    formula: Formula, draw_sums: Array, estimate: float, joint: Array, reach: float, weights: Array
) -> Tangent:
    """Also fills in ``weights``. No item moves a sum by more than ``reach``."""
    kink = reach if formula.kind in KINKED else 0.0
    total = rise = fall = doubt = 0.0
    for draw in range(len(joint)):
        draw_sum, joint_sum = draw_sums[draw], joint[draw]
        a, scale = weights_at(formula, draw_sum, estimate, joint_sum)
        by_estimate = weights_at(formula, draw_sum, estimate + 1, joint_sum)[1] - scale
        by_joint = weights_at(formula, draw_sum, estimate, joint_sum + 1)[1] - scale
        share = 1 / scale
        here = share * (a * (draw_sum - joint_sum) + (2 - a) * (estimate - joint_sum))
        weight = share * (2 + here * by_joint)
        weights[draw], total, fall = weight, total + here, fall + weight
        rise += share * (2 - a - here * by_estimate)
        bend = 2 * reach * share * (abs(by_estimate) + abs(by_joint))
        bend += ROUNDING + (abs(draw_sum - estimate) < kink)
        doubt += 2 * share * bend if scale > 4 * reach else 1.0
    n_draws = len(joint)
    return Tangent(estimate, total / n_draws, rise / n_draws, fall / n_draws, doubt / n_draws)


@subroutine
def _tangent_here(table: Slopes, place: Placement, top: int) -> Tangent:
    base, largest = table.base, 1
    for size in place.sizes[:top]:
        largest = max(largest, size)
    place.work[0] += TANGENT_WORK * len(table.weights)
    estimate, reach = sum_of_terms(base.terms, place.sizes[:top]), base.steps[largest]
    return _tangent(table.formula, table.draw_sums, estimate, base.joint_sums, reach, table.weights)


@inlined
def _sum_gains(gains: Array, codes: Array, weights: Array, scratch: Array, out: Array) -> None:
    """As in the dense table, with a weight on each draw."""
    for lane in range(LANES):
        out[lane] = 0.0
    for first in range(0, len(codes), dense.DRAWS_PER_SUM):
        last = min(first + dense.DRAWS_PER_SUM, len(codes))
        total = later = simd.zeros_like(gains)
        for draw in range(first, last):
            gain = simd.load(gains, dense.row_of(codes, draw))
            total, later = later, total + simd.repeat(weights[np.uint64(draw)]) * gain
        simd.store(scratch, 0, total + later)
        for lane in range(LANES):
            out[lane] += scratch[lane]


@inlined
def _price_roughly(table: Slopes, place: Placement, item: int, top: int, at: Tangent) -> float:
    """Fill in costs and doubts, and return a cost that the best choice cannot exceed."""
    base, own = table.base, place.labels[item]
    codes, costs, ceiling = base.codes[item], base.costs, np.inf if place.capped else 0.0
    for block in range((top + LANES - 1) // LANES):
        place.work[0] += PASS_WORK * len(codes) + 50
        _sum_gains(base.gains[block], codes, table.weights, base.lanes, costs[block * LANES :])
    for column in range(top):
        step = base.steps[max(place.sizes[column] - (column == own), 0)]
        cost, doubt = at.rise * step - costs[column] / len(codes), at.doubt * step
        if column == own:  # which counts the item itself
            unknown = 0.0 if base.counts_pairs else LARGEST_RISE * at.fall / 2
            cost, doubt = cost + LARGEST_RISE * at.fall - unknown, doubt + unknown
        costs[column], table.doubts[column] = cost if step else np.inf, doubt
        ceiling = min(ceiling, costs[column] + doubt)
    return ceiling


@subroutine
def _price_exactly(
    table: Slopes, place: Placement, item: int, top: int, at: Tangent, ceiling: float
) -> None:
    """Of the item's own column, and those that could cost less than ``ceiling``."""
    base, own, formula = table.base, place.labels[item], table.formula
    joint, gains, n_draws = table.by_draw[0], table.by_draw[1], len(table.weights)
    estimate = at.estimate - (0.0 if own == ALONE else base.steps[place.sizes[own] - 1])
    _gather(base, item, own, own, gains)
    for draw in range(n_draws):
        joint[draw] = base.joint_sums[draw] - gains[draw]
    alone = total_loss(formula, table.draw_sums, estimate, joint, table.by_draw[2]) / n_draws
    for column in range(top):
        if column == own:
            base.costs[column] = at.loss - alone
        elif place.sizes[column] and base.costs[column] - table.doubts[column] <= ceiling:
            _gather(base, item, column, own, gains)
            grown = estimate + base.steps[place.sizes[column]]
            joined = total_loss(formula, table.draw_sums, grown, joint, gains) / n_draws
            base.costs[column] = joined - alone
        else:
            continue
        place.work[0] += EXACT_WORK * n_draws
        table.doubts[column] = 0.0
    # Should the bound fail, a rough cost must not decide, or the item could cycle.
    least = 0.0 if own == ALONE or place.sizes[own] == 1 else base.costs[own]
    for column in range(top):
        if table.doubts[column] and (own != ALONE or not place.capped):
            base.costs[column] = max(base.costs[column], least + TOLERANCE)


@subroutine
def _gather(base: dense.Counts, item: int, column: int, own: int, gains: Array) -> None:
    """What the item adds in a column, in each draw."""
    if column == ALONE:
        for draw in range(len(gains)):
            gains[draw] = 0.0
        return
    codes, itself = base.codes[item], np.uint32(column == own)
    counts = base.counts[column // LANES, column % LANES :]
    for draw in range(len(codes)):
        count = counts[np.uint64(LANES) * dense.row_of(codes, draw)]
        gains[draw] = base.steps[np.uint32(count - itself)]


@inlined
def _is_settled(table: Slopes, place: Placement, item: int, top: int, ceiling: float) -> bool:
    """Whether no other choice than the item's own could cost as little as ``ceiling``."""
    own = place.labels[item]
    is_alone = own == ALONE or place.sizes[own] == 1
    is_settled = not place.capped if is_alone else ceiling < 0
    for column in range(top):
        is_settled &= column == own or table.base.costs[column] - table.doubts[column] > ceiling
    return is_settled


@subroutine
def sweep(table: Slopes, place: Placement, items: Array) -> int:
    top, n_moves = columns_in_use(place.sizes), 0
    at = _tangent_here(table, place, top)
    for position in range(len(items)):
        if place.stop[0]:
            break
        dense.prefetch_next(table.base.codes, items, position)
        item = items[position]
        ceiling = _price_roughly(table, place, item, top, at)
        if not _is_settled(table, place, item, top, ceiling):
            _price_exactly(table, place, item, top, at, ceiling)
        target = choose(place, item, table.base.costs, top, TOLERANCE)
        if target != place.labels[item]:
            dense.move(place, table.base, item, target)
            top, n_moves = max(top, target + 1), n_moves + 1
            at = _tangent_here(table, place, top)
    return n_moves
