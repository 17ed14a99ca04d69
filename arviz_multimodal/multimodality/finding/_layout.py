"""A few coordinates that show given modes, and what is read off them."""

from itertools import combinations

import numpy as np

from arviz_multimodal._runtime import Array
from arviz_multimodal.multimodality.finding._directions import discriminant_axes
from arviz_multimodal.multimodality.finding._views import Cloud

N_SHOWN = 8  # coordinates of each kind
STRAY = 5.0  # robust standard deviations from a mode's centre


def coordinates(cloud: Cloud, label: Array) -> Array:
    """(draw, coordinate): principal components, and the entries and sums that part the modes."""
    shown = [cloud.scores[:4]]
    if label.max() > 0:
        member = (label == np.arange(label.max() + 1)[:, None]).astype(np.float32)
        share = member.mean(axis=1)
        means = cloud.points @ member.T / member.sum(axis=1)
        means = (means - (means @ share)[:, None]) * np.sqrt(share)
        axes = np.linalg.svd(means, full_matrices=False)[0][:, : min(label.max(), N_SHOWN)]
        telling = np.argsort(-(means**2).sum(axis=1))[:N_SHOWN]
        shown += [cloud.points[telling], cloud.decorrelate(axes).T @ cloud.points]
        radius = np.linalg.norm(cloud.points, axis=0)
        # Modes with one centre differ only in how far they reach.
        if share @ (member @ radius / member.sum(axis=1) - radius.mean()) ** 2 > radius.var() / 2:
            shown.append(radius[None])
    view = np.concatenate(shown).T.astype(np.float64)
    return (view - view.mean(axis=0)) / (view.std(axis=0) + 1e-30)


def near_pairs(view: Array, label: Array, limit: float) -> list[tuple[int, int]]:
    """The pairs of modes under ``limit`` standard deviations apart, the nearest first."""
    groups = _by_mode(view @ discriminant_axes(view, label), label)
    centres = np.array([group.mean(axis=0) for group in groups])
    steps = centres[:, None] - centres
    size = np.bincount(label)
    scatter = [(g @ step.T).var(axis=0) * len(g) for g, step in zip(groups, steps, strict=True)]
    pooled = np.add(scatter, np.transpose(scatter)) / (size[:, None] + size)
    apart = (steps**2).sum(axis=2) / (np.sqrt(pooled) + 1e-30)
    pairs = [pair for pair in combinations(range(len(groups)), 2) if apart[pair] < limit]
    return sorted(pairs, key=apart.__getitem__)


def rehome_strays(view: Array, label: Array) -> Array:
    """Return to its mode each draw that a cut between two other modes took off its tail."""
    view = view @ discriminant_axes(view, label)[:, : min(label.max(), N_SHOWN)]
    groups = _by_mode(view, label)
    centre = np.array([np.median(group, axis=0) for group in groups])
    spread = np.array([np.subtract(*np.quantile(g, [0.9, 0.1], axis=0)) / 2.56 for g in groups])
    spread = spread.clip(0.1)  # of the pooled spread, which is 1
    own = np.abs((view - centre[label]) / spread[label]).max(axis=1)
    strays = np.flatnonzero(own > STRAY)
    offset = view[strays, None] - centre
    nearest = np.linalg.norm(offset, axis=2).argmin(axis=1)
    is_agreed = np.abs(offset / spread).max(axis=2).argmin(axis=1) == nearest
    label = label.copy()
    label[strays[is_agreed]] = nearest[is_agreed]
    return label


def with_count(view: Array, label: Array, n_modes: int) -> Array:
    """Join by Ward's criterion, or halve the part of largest scatter, to reach ``n_modes``."""

    def joining_cost(pair: tuple[int, int]) -> float:
        first, second = (view[parts[member]] for member in pair)
        gap = ((first.mean(axis=0) - second.mean(axis=0)) ** 2).sum()
        return float(gap / (1 / len(first) + 1 / len(second)))

    parts = _by_mode(np.arange(len(label)), label)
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
    return label_of(parts)


def label_of(parts: list[Array]) -> Array:
    """Each row's part, from each part's rows."""
    label = np.repeat(np.arange(len(parts)), [*map(len, parts)])
    return label[np.argsort(np.concatenate(parts))]


def embed(view: Array, label: Array) -> Array:
    """Fisher's two best directions, completed by principal ones where there are few modes."""
    n_between = min(label.max(), 2)
    between = view @ discriminant_axes(view, label)[:, :n_between]
    rest = view - between @ np.linalg.lstsq(between, view)[0] if n_between else view
    if n_between:
        rest = rest @ np.linalg.eigh(rest.T @ rest)[1][:, ::-1]
    return np.column_stack([between, rest, np.zeros(len(view))])[:, :2]


def _by_mode(values: Array, label: Array) -> list[Array]:
    return [values[label == mode] for mode in range(label.max() + 1)]
