"""Find the modes of a cloud of draws.

Drift and frozen chains are set aside, and a repeated draw is counted once. The rest are cut in two
wherever some view shows a valley, and each part is searched again. Pieces of a mode that lay across
a cut between two others are then rejoined.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from arviz_multimodal._runtime import Array, blocks
from arviz_multimodal.multimodality._mixing import UNSETTLED
from arviz_multimodal.multimodality.finding import _layout as layout
from arviz_multimodal.multimodality.finding._cuts import best_cut
from arviz_multimodal.multimodality.finding._entries import (
    PROBES,
    Coarse,
    Entries,
    finest,
    is_continuous,
    varies,
    without_units,
)
from arviz_multimodal.multimodality.finding._rows import Matrix
from arviz_multimodal.multimodality.finding._runs import (
    are_runs,
    group_runs,
    group_tables,
    is_table,
    table_points,
)
from arviz_multimodal.multimodality.finding._unsettled import (
    SHORTEST_CHAIN,
    drift_among,
    drifting_draws,
    frozen_draws,
    has_settled,
)
from arviz_multimodal.multimodality.finding._valleys import EVIDENCE, MIN_SIDE, deepest_valley
from arviz_multimodal.multimodality.finding._views import Cloud

MAX_MODES = 64
PLAINLY_APART = 6.0  # standard deviations; nearer parts are searched again as a pair


class Modes(NamedTuple):
    """By draw: its mode, two coordinates that show the modes, and why it may be in none."""

    label: Array
    embedding: Array
    drifting: Array
    frozen: Array
    mixes_poorly: bool
    points: Array | None = None  # (entry, draw), without their units
    is_cut_short: bool = False  # whether there are over MAX_MODES, so that some hold several


class _Found(NamedTuple):
    label: Array
    copy_of: Array  # the first draw that is the same
    drifting: Array
    frozen: Array
    all_frozen: bool = False


class _Draws:
    """Variables as one (entry, draw) array: in their own units as ``values``, and without."""

    def __init__(self, variables: list[Coarse], chain: Array, rng: np.random.Generator) -> None:
        self.variables, self.chain = variables, chain
        values = _stacked([variable.blurred(rng) for variable in variables])
        self.values = values if (varying := varies(values)).all() else values[varying]
        self.points, self.n_levels = without_units(self.values)

    def entries(self, rng: np.random.Generator) -> Entries:
        return Entries.with_blur(self.values, self.points, self.n_levels, rng)

    def unblurred(self) -> Array:
        """A few continuous entries without blur, in which a frozen chain would seem to move."""
        exact = [
            own.values[:, :: own.values.shape[1] // (8 * PROBES) + 1]
            for own in self.variables
            if not own.resolution
        ]
        values = _stacked(exact) if exact else self.values[:0]
        return _continuous(values, without_units(values)[1]) if len(values) else values

    def cloud(self, rng: np.random.Generator) -> Cloud:
        """Without the blur, which only the search needs."""
        if not any(variable.resolution for variable in self.variables):
            return Cloud(self.points, rng)
        return Cloud(without_units(_stacked([own.values for own in self.variables]))[0], rng)


def find_modes(
    variables: Array | Sequence[Array | Coarse],
    chain: Array,
    rng: np.random.Generator,
    n_modes: int | None = None,
    kind: Array | None = None,
) -> Modes:
    """The modes, by falling share, of (draw, entry) values in sampling order.

    With ``n_modes``, the nearest modes are joined, or the widest halved, until there are that many.
    Draws of different ``kind``, such as their number of components, are searched separately.
    """
    draws = _Draws(_as_coarse(variables), chain, rng)
    if not len(draws.values):
        return described(variables, np.zeros(len(chain), np.intp), rng)
    kind = kind if kind is not None and np.ptp(kind) else None
    found = _search_each_kind(draws, kind, rng) if kind is not None else _search(draws, rng)
    rows, cloud = np.flatnonzero(found.label != UNSETTLED), draws.cloud(rng)
    label, shift = found.label, len(rows) < len(chain)  # unsettled draws are shown as a group
    label[rows] = by_falling_share(label[rows])
    view = layout.coordinates(cloud, label + shift)
    if label.max() and kind is None and not are_runs(chain):
        label[rows] = by_falling_share(layout.rehome_strays(view[rows], label[rows]))
    is_cut_short = not n_modes and label.max() >= MAX_MODES and kind is None and not are_runs(chain)
    n_modes = MAX_MODES if is_cut_short else n_modes
    if n_modes not in (None, label.max() + 1):
        distinct, place = np.unique(found.copy_of[rows], return_inverse=True)
        tables = table_points(draws.variables, chain) if are_runs(chain) else None
        spots = view if tables is None else tables
        forced = layout.with_count(spots[distinct], by_falling_share(label[distinct]), n_modes or 1)
        label[rows] = by_falling_share(forced[place])
    mixes_poorly = found.all_frozen or _lie_apart(cloud.scores[:2, rows], label[rows], chain[rows])
    embedding = layout.embed(view, label + shift)
    return Modes(
        label,
        embedding,
        found.drifting,
        found.frozen,
        mixes_poorly,
        draws.points,
        bool(is_cut_short),
    )


def described(
    variables: Array | Sequence[Array | Coarse], label: Array, rng: np.random.Generator
) -> Modes:
    """Groups of draws that were made otherwise, with their embedding."""
    points = without_units(_stacked([own.values for own in _as_coarse(variables)]))[0]
    embedding, nowhere = np.zeros((len(label), 2)), np.zeros(len(label), bool)
    if len(points):
        embedding = layout.embed(layout.coordinates(Cloud(points, rng), label), label)
    return Modes(label, embedding, nowhere, nowhere, False)


def _as_coarse(variables: Array | Sequence[Array | Coarse]) -> list[Coarse]:
    listed = [variables] if isinstance(variables, np.ndarray) else variables
    return [own if isinstance(own, Coarse) else Coarse(own) for own in listed]


def _search(draws: _Draws, rng: np.random.Generator) -> _Found:
    values, points, chain = draws.values, draws.points, draws.chain
    nowhere = np.zeros(len(chain), bool)
    if not len(values):
        return _Found(nowhere.astype(np.intp), nowhere.astype(np.intp), nowhere, nowhere)
    if are_runs(chain):
        return _Found(*_modes_of_runs(draws, rng), nowhere, nowhere)
    continuous = _continuous(values, draws.n_levels)
    is_blurred = any(variable.resolution for variable in draws.variables)
    frozen = frozen_draws(draws.unblurred() if is_blurred else continuous, chain)
    if all_frozen := bool(frozen.all()):
        frozen = nowhere
    drifting, moving = nowhere.copy(), points[:, ~frozen] if frozen.any() else points
    drifting[~frozen] = drifting_draws(moving, chain[~frozen])
    rows, copy_of = np.flatnonzero(~frozen & ~drifting), np.arange(len(chain))
    if len(continuous):
        copy_of[rows] = rows[_first_copies(values, rows, continuous)]
    label, distinct = np.full(len(chain), UNSETTLED), np.unique(copy_of[rows])
    label[distinct] = _modes_of_draws(draws, distinct, rng)
    label = label[copy_of]
    for mode in range(label.max() + 1) if label.max() else ():
        # Drift that was set aside leads up to this, so the chains are read without it.
        rows = np.flatnonzero(~frozen & ~drifting)
        if (opening := drift_among(points[:, rows], label[rows] == mode, chain[rows])).any():
            drifting[rows[opening]] = True
            # A draw that strays back belongs where its chain was before.
            rows = rows[~opening]
            before = np.maximum.accumulate(np.arange(len(rows)) * (label[rows] != mode))
            label[rows] = label[rows[before]]
    return _Found(np.where(drifting, UNSETTLED, label), copy_of, drifting, frozen, all_frozen)


def _continuous(values: Array, n_levels: Array) -> Array:
    probes = values[finest(n_levels)]
    return probes[[is_continuous(entry) for entry in probes]]


def _search_each_kind(draws: _Draws, kind: Array, rng: np.random.Generator) -> _Found:
    label, copy_of = np.full((2, len(kind)), UNSETTLED)
    drifting, frozen = np.zeros((2, len(kind)), bool)
    for rows in (np.flatnonzero(kind == member) for member in np.unique(kind)):
        own = [replace(variable, values=variable.values[rows]) for variable in draws.variables]
        found = _search(_Draws(own, draws.chain[rows], rng), rng)
        label[rows] = np.where(found.label == UNSETTLED, UNSETTLED, found.label + label.max() + 1)
        copy_of[rows] = rows[found.copy_of]
        drifting[rows], frozen[rows] = found.drifting, found.frozen
    return _Found(label, copy_of, drifting, frozen)


def by_falling_share(label: Array) -> Array:
    """Renumber from 0 by falling count; of equal modes, the one seen first comes first."""
    _, first, inverse, count = np.unique(
        label, return_index=True, return_inverse=True, return_counts=True
    )
    return np.argsort(np.lexsort((first, -count)))[inverse]


def distinct_rows(points: Matrix) -> tuple[Array, Array]:
    """The first occurrence of each distinct row, in order, and each row's place among those."""
    keys = np.array([hash(row.tobytes()) for row in points])
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return np.sort(first), np.argsort(np.argsort(first))[inverse]


def _stacked(variables: list[Array]) -> Array:
    """As (entry, draw), without constants: only its own precision shows a variable's round-off."""
    dtype = np.result_type(np.float32, *variables)
    stacked, n_kept = np.empty((sum(v.shape[1] for v in variables), len(variables[0])), dtype), 0
    for variable in variables:
        for block in blocks(variable.shape[1], 64):  # a transpose is quicker in pieces
            part = variable[:, block].copy().T
            part = part if (varying := varies(part)).all() else part[varying]
            stacked[n_kept : n_kept + len(part)] = part
            n_kept += len(part)
    return stacked[:n_kept]


def _first_copies(values: Array, rows: Array, continuous: Array) -> Array:
    """Where, among the rows, each first occurs. A point mass at zero is no repeat of a draw."""
    if len(np.unique(continuous[0, rows])) == len(rows):
        return np.arange(len(rows))
    first, place = distinct_rows(values.T[rows])
    return np.where(continuous[:, rows].any(axis=0), first[place], np.arange(len(rows)))


def _modes_of_runs(draws: _Draws, rng: np.random.Generator) -> tuple[Array, Array]:
    """Each run's mode, and the first run that is the same as it."""
    values, chain = draws.values, draws.chain
    tables = table_points(draws.variables, chain)
    found = [group_runs(own) for own in draws.variables if tables is None or not is_table(own)]
    found += [] if tables is None else [group_tables(tables, rng)]
    groups, same = np.array(found).transpose(1, 2, 0)
    group, (first, place) = distinct_rows(groups)[1], distinct_rows(same)
    if tables is not None:  # a valley in one of their entries makes no other solution
        return group[first[place]], first[place]
    parts = [first[group[first] == member] for member in range(group.max() + 1)]
    label = np.zeros(len(chain), np.intp)
    for mode, rows in enumerate(_cut_repeatedly(values, [p for p in parts if len(p)], chain, rng)):
        label[rows] = mode
    return label[first[place]], first[place]


def _modes_of_draws(draws: _Draws, rows: Array, rng: np.random.Generator) -> Array:
    values, points, chain = draws.values, draws.points, draws.chain
    whole = draws.entries(rng) if len(rows) == len(chain) else None
    if whole is None:
        values, points, chain = values[:, rows], points[:, rows], chain[rows]
    parts = _cut_repeatedly(values, [np.arange(len(chain))], chain, rng, whole)
    label = layout.label_of(parts)
    if not 3 <= len(parts) <= MAX_MODES:
        return label
    view = layout.coordinates(Cloud(points, rng), label)
    joined = np.arange(len(parts))
    for pair in layout.near_pairs(view, label, PLAINLY_APART):
        first, second = joined[[*pair]]
        both = np.isin(joined[label], (first, second))
        if first != second and not best_cut(
            Entries.of(values[:, both], rng), chain[both], rng, len(parts)
        ):
            joined[joined == second] = first
    return by_falling_share(joined[label])


def _cut_repeatedly(
    values: Array,
    pending: list[Array],
    chain: Array,
    rng: np.random.Generator,
    whole: Entries | None = None,
) -> list[Array]:
    """The rows of each part that has no valley left. ``whole`` saves reading all rows again."""
    parts: list[Array] = []
    while pending:
        rows, cut = pending.pop(0), None
        if len(rows) >= 2 * MIN_SIDE and len(parts) + len(pending) < MAX_MODES:
            own = whole if len(rows) == len(chain) else None
            cut = best_cut(own or Entries.of(values.take(rows, axis=1), rng), chain[rows], rng)
        if cut:
            pending += [rows[~cut.beyond], rows[cut.beyond]]
        else:
            parts.append(rows)
    return parts


def _lie_apart(scores: Array, label: Array, chain: Array) -> bool:
    """Whether some mode holds chains that would be modes of their own, had they settled."""
    if len(chain) < SHORTEST_CHAIN * len(np.unique(chain)):
        return False
    for rows in (label == mode for mode in range(label.max() + 1)):
        for view in scores[:, rows] if rows.sum() >= 2 * MIN_SIDE else ():
            valley = deepest_valley(view, EVIDENCE)
            if valley and len(np.unique(chain[rows])) > 1:
                sides = [np.unique(chain[rows][(view > valley.cut) == s]) for s in (False, True)]
                if not len(np.intersect1d(sides[0], sides[1])) and not has_settled(
                    view[None], chain[rows]
                ):
                    return True
    return False
