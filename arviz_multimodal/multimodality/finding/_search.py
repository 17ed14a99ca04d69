"""Find the modes of a cloud of draws.

The draws are cut in two wherever some direction shows a valley, and each part is searched again.
Parts with no valley between them are then rejoined, and islands that no straight cut sets apart
are separated.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from arviz_multimodal._runtime import Array
from arviz_multimodal.multimodality._mixing import lag_one_time
from arviz_multimodal.multimodality.finding._directions import (
    N_PRINCIPAL,
    chain_contrasts,
    discriminant_axes,
    independent_axes,
    principal_axes,
)
from arviz_multimodal.multimodality.finding._valleys import (
    MIN_PEAK,
    deepest_valley,
    is_bend,
    promise,
)

MAX_MODES = 64
EVIDENCE = 6.0  # the log likelihood ratio asked of a valley, plus the log of the directions tried
N_TESTED = 5
N_NEIGHBOURS = 15
CLIP = 6.0  # in spreads; keeps a heavy tail from choosing the directions


@dataclass(frozen=True)
class Cut:
    """A direction, and which draws lie beyond the valley along it."""

    axis: Array
    beyond: Array


def find_modes(
    points: Array, chain: Array, rng: np.random.Generator, n_modes: int | None = None
) -> tuple[Array, Array]:
    """Each draw's mode, by falling share, and two coordinates per draw that show the modes.

    ``points`` are standardized draws in sampling order. With ``n_modes``, the nearest modes are
    joined, or the widest halved, until there are that many.
    """
    if points.shape[1] == 0:
        return np.zeros(len(points), np.intp), np.zeros((len(points), 2))
    distinct, copy_of = distinct_rows(points)
    if len(distinct) < len(points):
        points, chain = points[distinct], chain[distinct]

    parts, axes = _cut_repeatedly(points, chain, rng)
    principal = principal_axes(_tamed(points), 4, rng)
    view = (points @ np.column_stack([*axes, principal])).astype(np.float64)
    view /= view.std(axis=0)
    parts = _rejoin(parts, view, chain)
    parts = [rows[island] for rows in parts for island in _islands(points[rows], chain[rows], rng)]
    if n_modes is not None:
        parts = _force_count(parts, view, n_modes)

    label = np.empty(len(points), np.intp)
    for mode, rows in enumerate(parts):
        label[rows] = mode
    return by_falling_share(label[copy_of]), embed(view, label)[copy_of]


def by_falling_share(label: Array) -> Array:
    """Renumber from 0 by falling count; of equal modes, the one seen first comes first."""
    _, first, inverse, count = np.unique(
        label, return_index=True, return_inverse=True, return_counts=True
    )
    return np.argsort(np.lexsort((first, -count)))[inverse]


def distinct_rows(points: Array) -> tuple[Array, Array]:
    """The first occurrence of each distinct row, in order, and each row's place among those."""
    keys = np.array([hash(row.tobytes()) for row in points])
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return np.sort(first), np.argsort(np.argsort(first))[inverse]


def _tamed(points: Array) -> Array:
    """Centred draws with far outliers pulled in."""
    tamed = points - np.median(points[:: len(points) // 64 + 1], axis=0)
    tamed.clip(-CLIP, CLIP, out=tamed)
    tamed -= tamed.mean(axis=0)
    return tamed


def _cut_repeatedly(
    points: Array, chain: Array, rng: np.random.Generator
) -> tuple[list[Array], list[Array]]:
    """The rows of each part that has no valley left, and the directions of the cuts."""
    pending, axes = [np.arange(len(points))], []
    parts: list[Array] = []
    while pending:
        rows = pending.pop(0)
        room = len(parts) + len(pending) + 1 < MAX_MODES
        cut = _best_cut(points[rows], chain[rows], rng) if room else None
        if cut is None:
            parts.append(rows)
        else:
            axes.append(cut.axis)
            pending += [rows[~cut.beyond], rows[cut.beyond]]
    return parts, axes


def _best_cut(points: Array, chain: Array, rng: np.random.Generator) -> Cut | None:
    """The best-supported valley along a coordinate or a combination of them."""
    if len(points) <= 2 * MIN_PEAK + 1:
        return None
    axes, scores = _combinations(points, chain, rng)
    least = EVIDENCE + np.log(points.shape[1] + axes.shape[1])
    candidates = [
        (points[:, column], np.eye(1, points.shape[1], column, dtype=points.dtype)[0])
        for column in _most_promising(points)
    ] + [(scores[:, column], axes[:, column]) for column in _most_promising(scores)]
    valleys = [
        (valley, values, axis)
        for values, axis in candidates
        if (valley := deepest_valley(values, chain, least))
    ]
    # The emptiest valley goes first: a cut through a shallow one may slice a third mode.
    valleys.sort(key=lambda found: -found[0].evidence / (len(found[0].floor) + MIN_PEAK))
    for valley, values, axis in valleys:
        if not (is_bend(valley, values, points) or is_bend(valley, values, scores)):
            return Cut(axis, values > valley.cut)
    return None


def _combinations(points: Array, chain: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Directions other than the coordinates, as columns, and the draws' scores along them."""
    tamed = _tamed(points)
    spread = np.sqrt(np.einsum("ij,ij->j", tamed, tamed) / len(tamed))
    weight = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-12)[:, None]
    tamed *= weight.T
    principal = principal_axes(tamed, N_PRINCIPAL, rng)
    independent = principal @ independent_axes(tamed @ principal, chain)
    axes = weight * np.column_stack([principal, independent, chain_contrasts(tamed, chain)])
    return axes, points @ axes


def _most_promising(columns: Array) -> Array:
    scores = promise(columns)
    best = np.argsort(-scores, kind="stable")[:N_TESTED]
    return best[scores[best] > -0.1]


def _rejoin(parts: list[Array], view: Array, chain: Array) -> list[Array]:
    """Join the pieces of a mode that lay across a cut between two others."""
    if len(parts) < 3:
        return parts
    joined = np.zeros((len(parts), len(parts)), bool)
    for first, second in combinations(range(len(parts)), 2):
        rows = np.union1d(parts[first], parts[second])
        side = np.isin(rows, parts[second]).astype(np.intp)
        values = view[rows] @ discriminant_axes(view[rows], side)[:, 0]  # unit spread within
        if abs(values[side == 0].mean() - values[side == 1].mean()) < 8:
            joined[first, second] = not any(
                deepest_valley(along, chain[rows], EVIDENCE / 2)
                for along in (values, *view[rows].T[: len(parts) - 1])
            )
    n_groups, group = connected_components(joined, directed=False)
    return [
        np.sort(np.concatenate([parts[part] for part in np.flatnonzero(group == member)]))
        for member in range(n_groups)
    ]


def _islands(points: Array, chain: Array, rng: np.random.Generator) -> list[Array]:
    """Groups of rows that share no near neighbours along the leading principal directions."""
    whole = [np.arange(len(points))]
    if len(points) < 4 * N_NEIGHBOURS:
        return whole
    axes = principal_axes(_tamed(points), 4, rng)
    scores = points @ (axes / np.linalg.norm(axes, axis=0))
    # A slow chain's nearest neighbours are its own next draws.
    step = max(int(2 * lag_one_time(scores, chain).max()) - 1, len(points) // 2000 + 1)
    sample = scores[::step]
    if len(sample) < 4 * N_NEIGHBOURS:
        return whole
    tree = KDTree(sample)
    neighbours = tree.query(sample, N_NEIGHBOURS + 1)[1]
    starts = np.arange(0, neighbours.size + 1, N_NEIGHBOURS + 1)
    graph = csr_array((np.ones(neighbours.size), neighbours.ravel(), starts))
    n_islands, island = connected_components(graph, directed=False)
    if n_islands == 1:
        return whole
    island = island[tree.query(scores)[1]]
    return [np.flatnonzero(island == member) for member in range(n_islands)]


def _force_count(parts: list[Array], view: Array, n_modes: int) -> list[Array]:
    """Join by Ward's criterion, or halve the part of largest scatter, to reach ``n_modes``."""

    def joining_cost(pair: tuple[int, int]) -> float:
        first, second = (view[parts[member]] for member in pair)
        gap = ((first.mean(axis=0) - second.mean(axis=0)) ** 2).sum()
        return float(gap / (1 / len(first) + 1 / len(second)))

    parts = list(parts)
    while len(parts) > n_modes:
        first, second = min(combinations(range(len(parts)), 2), key=joining_cost)
        parts[first] = np.union1d(parts[first], parts.pop(second))
    while len(parts) < min(n_modes, len(view)):
        scatter = [view[rows].var(axis=0).sum() * len(rows) + (len(rows) > 1) for rows in parts]
        rows = parts.pop(int(np.argmax(scatter)))
        centred = view[rows] - view[rows].mean(axis=0)
        values = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1]
        order = np.argsort(values)
        size = np.arange(1, len(rows))
        between = np.cumsum(values[order])[:-1] ** 2 / (size * (len(rows) - size))
        parts += [np.sort(half) for half in np.split(rows[order], [between.argmax() + 1])]
    return parts


def embed(view: Array, label: Array) -> Array:
    """Fisher's two best directions, completed by principal ones where there are few modes."""
    if view.shape[1] == 0:
        return np.zeros((len(view), 2))
    view = view - view.mean(axis=0)
    n_between = min(label.max(), 2)
    between = view @ discriminant_axes(view, label)[:, :n_between]
    rest = view - between @ np.linalg.lstsq(between, view)[0] if n_between else view
    if n_between:
        rest = rest @ np.linalg.eigh(rest.T @ rest)[1][:, ::-1]
    return np.column_stack([between, rest, np.zeros(len(view))])[:, :2]
