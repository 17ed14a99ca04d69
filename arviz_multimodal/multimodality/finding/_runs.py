"""Modes among a few point estimates, such as the runs of an optimiser.

They are too few to show a density. So a mode is a group of runs, even of one, that lies far from
the others for its width.
"""

import numpy as np
from scipy.cluster.hierarchy import cut_tree, linkage
from scipy.spatial.distance import pdist, squareform

from arviz_multimodal._runtime import Array
from arviz_multimodal.multimodality._mixing import centre_by_group
from arviz_multimodal.multimodality.finding._entries import Coarse, varies
from arviz_multimodal.multimodality.finding._valleys import MIN_SIDE

FEW_DRAWS, MOST_RUNS = 64, 256  # the latter if each is a chain of its own
APART = 2.0  # the least gap between groups, in widths of the widest
ODDS = 1e4  # against groups so tight arising in one cloud
RESOLUTION = 0.01  # of a run's spread over its entries; runs this close are the same
DISTINCT = 0.2  # of that spread; where some runs agree, those this far away are other solutions
LONE_SPREAD = 0.05  # of a lone entry's size; it stands for the spread


def are_runs(chain: Array) -> bool:
    n_chains = len(np.unique(chain))
    if 1 < n_chains <= len(chain) / MIN_SIDE:
        return False  # each of these chains could show a mode of its own
    return len(chain) <= (MOST_RUNS if n_chains == len(chain) else FEW_DRAWS)


def group_runs(variable: Coarse) -> tuple[Array, Array]:
    """For one variable's (run, entry) values: each run's group, and which runs are the same.

    Entries keep their units, or those that differ only by a tolerance would count as much as any.
    """
    values = variable.values
    n_runs, points = len(values), values[:, varies(values.T)].astype(np.float64)
    if not points.size:
        return np.zeros(n_runs, np.intp), np.zeros(n_runs, np.intp)
    unit = np.abs(points).max()
    points = (points - points[0]) / unit
    filled = values[:, values.any(axis=0)] / unit  # absent components are zeros
    spread = np.sqrt(filled.var(axis=1).mean() * filled.shape[1])
    tolerance = max(RESOLUTION * spread, variable.resolution / unit / APART)
    distances = pdist(points)
    # Whole numbers that are neighbours are one mode.
    narrowest = max(tolerance, 1e-9 * distances.max(), 0 if (values % 1).any() else 1 / unit)
    tree, distances = linkage(distances, "single"), squareform(distances)
    gaps, groupings = tree[:, 2], cut_tree(tree).T
    same = groupings[np.searchsorted(gaps, tolerance, "right")]
    for n_joined in np.flatnonzero(gaps[1:] > APART * gaps[:-1]) + 1:  # the finest first
        group = groupings[n_joined]
        together = group[:, None] == group
        ratio = gaps[n_joined] / max(distances[together].max(), narrowest)
        within = points - together @ points / together.sum(axis=1, keepdims=True)
        freedom = _freedom(within, int(n_joined), points.shape[1])
        if ratio > APART and freedom * np.log(ratio) > np.log(ODDS):
            return group, same
    # Runs that ended all over the place leave no one gap, though others may agree with each other.
    group = groupings[np.searchsorted(gaps, max(DISTINCT * spread, APART * narrowest), "right")]
    inside = (group == member for member in range(group.max() + 1))
    if spread and group.max() and any(_stands_out(points, distances, rows) for rows in inside):
        return group, same
    return np.zeros(n_runs, np.intp), same


def _stands_out(points: Array, distances: Array, rows: Array) -> bool:
    """Whether these runs are usually far nearer to each other than any of them is to the rest."""
    own = squareform(distances[np.ix_(rows, rows)])
    if not own.all() or not own.size:  # exact repeats are a stuck sampler's
        return False
    ratio = distances[np.ix_(rows, ~rows)].min() / np.median(own)
    freedom = _freedom(points[rows] - points[rows].mean(axis=0), rows.sum() - 1, points.shape[1])
    return bool(ratio > APART and freedom * np.log(ratio) > np.log(ODDS))


def disagreement(values: Array, group: Array) -> float:
    """How much runs of a group differ, for the spread of their entries or a lone entry's size."""
    if not varies(values.T).any():
        return 0.0
    values = values / np.abs(values.astype(np.float64)).max()
    spread = values.std(axis=1).mean() if values.shape[1] > 1 else LONE_SPREAD
    return float(centre_by_group(values, group).std() / max(spread, 1e-300))


def _freedom(within: Array, n_joined: int, n_entries: int) -> float:
    """How many independent differences had to be small for the groups to be this tight."""
    products = within @ within.T
    if not products.any():
        return n_joined * n_entries
    # Satterthwaite's number of dimensions, less its bias: few runs span few directions.
    overlap = (products**2).sum() / np.trace(products) ** 2 - (n_joined > 1) / (n_joined + 1)
    return n_joined * float(np.clip(1 / max(overlap, 1 / n_entries), 1, n_entries))
