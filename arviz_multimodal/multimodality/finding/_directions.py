"""Unit-free coordinates, and the directions along which modes are likely to lie apart."""

import numpy as np

from arviz_multimodal._runtime import Array, blocks
from arviz_multimodal.multimodality._mixing import lag_one_time

N_PRINCIPAL = 24
DRAWS_PER_DIRECTION = 20  # with fewer, a search for non-normal directions finds them in noise
ATOM_WIDTH = 1e-3  # in spreads; tells a point mass from a repeated draw
FARTHEST = 1e6  # in spreads; keeps squares within single precision


def standardize(columns: Array, rng: np.random.Generator | None = None) -> Array:
    """Single-precision columns about their medians, in units of a robust spread.

    Constant columns are dropped. With ``rng``, a discrete entry's values are spread over their
    cells, so that the gaps between them are not taken for valleys.
    """
    n_draws = len(columns)
    scaled = np.empty(columns.shape, np.float32)
    n_kept = 0
    for block in blocks(columns.shape[1], 2**21 // n_draws):
        values = np.array(columns[:, block].T, np.float64, order="C")
        ordered = np.sort(values, axis=1)
        varies = ordered[:, -1] > ordered[:, 0]
        values, ordered = values[varies], ordered[varies]
        tail = n_draws // 20
        spread = (ordered[:, -1 - tail] - ordered[:, tail]) / 3.29  # a normal's is its sd
        spread = np.where(spread > 0, spread, (ordered[:, -1] - ordered[:, 0]) / 3.29)
        values -= ordered[:, [n_draws // 2]]
        values /= spread[:, None]
        if rng is not None:
            for column in np.flatnonzero(
                (np.diff(ordered, axis=1) == 0).sum(axis=1) > n_draws / 20
            ):
                values[column] += _cell_widths(values[column]) * rng.uniform(-0.5, 0.5, n_draws)
        scaled[:, n_kept : n_kept + len(values)] = values.clip(-FARTHEST, FARTHEST).T
        n_kept += len(values)
    return scaled[:, :n_kept]


def _cell_widths(values: Array) -> Array:
    """The width that each value stands for: 0 where ties are only repeats of continuous draws."""
    levels, level = np.unique(values, return_inverse=True)
    steps = np.diff(levels)
    below, above = np.r_[steps[0], steps], np.r_[steps, steps[-1]]
    cells = np.minimum(below, above)
    if np.median(cells / np.maximum(below, above)) > 0.6:  # random spacings give a third
        return cells[level]
    visits = np.bincount(level[np.r_[True, level[1:] != level[:-1]]])
    return np.where(visits > 10 * np.median(visits), ATOM_WIDTH, 0)[level]


def principal_axes(centred: Array, n_axes: int, rng: np.random.Generator) -> Array:
    """Leading principal directions as columns, each scaled to give scores of unit variance."""
    n_draws, n_columns = centred.shape
    basis = np.eye(n_columns, dtype=centred.dtype) if n_columns <= 4 * n_axes else None
    if basis is None:
        basis = rng.standard_normal((n_columns, n_axes + 8)).astype(centred.dtype)
        for _ in range(3):
            basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
    scores = (centred @ basis).astype(np.float64)
    variance, axes = np.linalg.eigh(scores.T @ scores / n_draws)
    keep = np.flatnonzero(variance > 1e-8 * variance[-1])[::-1][:n_axes]
    return (basis @ (axes[:, keep] / np.sqrt(variance[keep]))).astype(centred.dtype)


def independent_axes(white: Array, chain: Array) -> Array:
    """Combinations of uncorrelated scores that are least normal, by symmetric FastICA.

    They find modes that lie side by side, apart along a direction of little variance.
    """
    n_effective = len(white) / np.median(lag_one_time(white, chain))
    n_used = min(white.shape[1], int(n_effective / DRAWS_PER_DIRECTION))
    if n_used < 2:
        return np.zeros((white.shape[1], 0), white.dtype)
    sample = white[:: len(white) // 4000 + 1, :n_used]
    unmixing = np.eye(n_used, dtype=white.dtype)
    for _ in range(20):
        squashed = np.tanh(sample @ unmixing)
        update = sample.T @ squashed / len(sample) - unmixing * (1 - squashed**2).mean(axis=0)
        left, _, right = np.linalg.svd(update)
        unmixing = left @ right
    return np.eye(white.shape[1], n_used, dtype=white.dtype) @ unmixing


def chain_contrasts(centred: Array, chain: Array) -> Array:
    """Directions, as columns, from the mean of all chains to each chain's.

    Given enough dimensions any chains lie apart, so a direction is found from the first half of
    the run and kept only if the second half lies apart along it too.
    """
    members = [rows for c in np.unique(chain) if len(rows := np.flatnonzero(chain == c)) >= 20][:16]
    if len(members) < 2:
        return np.zeros((centred.shape[1], 0), centred.dtype)
    halves = np.array([[centred[h].mean(axis=0) for h in np.array_split(r, 2)] for r in members])
    early, late = (halves - halves.mean(axis=0)).transpose(1, 2, 0)
    axes = early * np.abs(early)  # plays down the many entries that differ by chance
    return axes[:, (axes * late).sum(axis=0) > 0.6 * (axes * early).sum(axis=0)]


def discriminant_axes(view: Array, label: Array) -> Array:
    """Fisher's directions as columns, the one that parts the groups best first."""
    means = np.array([view[label == group].mean(axis=0) for group in range(label.max() + 1)])
    within = view - means[label]
    variance, axes = np.linalg.eigh(within.T @ within / len(view))
    whiten = axes / np.sqrt(variance.clip(0) + 1e-6 * variance[-1] + 1e-12)
    return whiten @ np.linalg.svd((means - means.mean(axis=0)) @ whiten)[2].T
