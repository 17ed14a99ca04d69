"""Modes among a few point estimates, such as the runs of an optimiser.

They are too few to show a density. So a mode is a group of runs, even of one, that lies far from
the others for its width. Runs that are large tables, such as Q matrices, seldom agree in every
row, and are grouped more coarsely.
"""

import numpy as np
from scipy.cluster.hierarchy import cut_tree, linkage
from scipy.spatial.distance import pdist, squareform

from arviz_multimodal._runtime import Array
from arviz_multimodal.multimodality._mixing import centre_by_group
from arviz_multimodal.multimodality.finding._communities import communities
from arviz_multimodal.multimodality.finding._entries import Coarse, varies
from arviz_multimodal.multimodality.finding._valleys import MIN_SIDE

FEW_DRAWS, MOST_RUNS = 64, 256  # the latter if each is a chain of its own
APART = 2.0  # the least gap between groups, in widths of the widest
ODDS = 1e4  # against groups so tight arising in one cloud
RESOLUTION = 0.01  # of a run's spread over its entries; runs this close are the same
DISTINCT = 0.2  # of that spread; where some runs agree, those this far away are other solutions
TABLE_ENTRIES = 50  # from which a few entries that differ make no other solution
# Of that spread, the least gap between tables' modes. In 50 real runs of ADMIXTURE, those of one
# mode leave gaps of up to 0.06; moving one individual in 60 to another cluster makes 0.19.
TABLE_GAP = 0.1
LONE_SPREAD = 0.05  # of a lone entry's size; it stands for the spread


def are_runs(chain: Array) -> bool:
    n_chains = len(np.unique(chain))
    if 1 < n_chains <= len(chain) / MIN_SIDE:
        return False  # each of these chains could show a mode of its own
    return len(chain) <= (MOST_RUNS if n_chains == len(chain) else FEW_DRAWS)


def table_points(variables: list[Coarse], chain: Array) -> Array | None:
    """(run, axis) coordinates of separate runs' large tables, in units of their spread."""
    tables = [own.values.astype(np.float64) for own in variables if is_table(own)]
    if not tables or len(np.unique(chain)) < len(chain):
        return None
    tables = [table / np.abs(table).max() for table in tables]
    points = np.hstack([(table - table.mean(axis=0)) / _spread(table) for table in tables])
    squares, axes = np.linalg.eigh(points @ points.T / len(tables))
    return axes * np.sqrt(squares.clip(0))


def is_table(variable: Coarse) -> bool:
    values = variable.values
    is_large = np.count_nonzero(values.any(axis=0)) >= TABLE_ENTRIES
    return bool(is_large and not variable.resolution and _spread(values) and (values % 1).any())


def _spread(values: Array) -> float:
    """The usual length of a run about the mean of its entries. Absent components are zeros."""
    filled = values[:, values.any(axis=0)].astype(np.float64)
    unit = np.abs(filled).max()
    return float(unit * np.sqrt((filled / unit).var(axis=1).mean() * filled.shape[1]))


def group_tables(points: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """From `table_points`: each run's group, and which runs are the same."""
    whole = _Tree(points, points.shape[1] + TABLE_ENTRIES)
    same, community = whole.joined_within(RESOLUTION), np.zeros(len(points), np.intp)
    if whole.distances.max() > DISTINCT:
        community = communities(points, rng)
    if not community.max():
        return whole.groups(RESOLUTION, TABLE_GAP, DISTINCT), same
    # Modularity overlooks a small group beside a large one.
    group = np.zeros(len(points), np.intp)
    for rows in (community == member for member in range(community.max() + 1)):
        own = (
            _Tree(points[rows], whole.n_entries).clear_groups(RESOLUTION, TABLE_GAP)
            if rows.sum() > 2
            else 0
        )
        group[rows] = group.max() + 1 + own
    return group - 1, same


def group_runs(variable: Coarse) -> tuple[Array, Array]:
    """For one variable's (run, entry) values: each run's group, and which runs are the same.

    Entries keep their units, or those that differ only by a tolerance would count as much as any.
    """
    values = variable.values
    n_runs, points = len(values), values[:, varies(values.T)].astype(np.float64)
    if not points.size:
        return np.zeros(n_runs, np.intp), np.zeros(n_runs, np.intp)
    unit = np.abs(points).max()
    tree, spread = _Tree((points - points[0]) / unit, points.shape[1]), _spread(values) / unit
    tolerance = max(RESOLUTION * spread, variable.resolution / unit / APART)
    # Whole numbers that are neighbours are one mode.
    narrowest = max(tolerance, 1e-9 * tree.distances.max(), 0 if (values % 1).any() else 1 / unit)
    return tree.groups(narrowest, 0, DISTINCT * spread), tree.joined_within(tolerance)


class _Tree:
    """Runs, joined nearest first."""

    def __init__(self, points: Array, n_entries: int) -> None:
        distances = pdist(points)
        joins = linkage(distances, "single")
        self.points, self.n_entries, self.distances = points, n_entries, squareform(distances)
        self.gaps, self.groupings = joins[:, 2], cut_tree(joins).T

    def joined_within(self, distance: float) -> Array:
        return self.groupings[np.searchsorted(self.gaps, distance, "right")]

    def clear_groups(self, narrowest: float, least_gap: float) -> Array:
        """The finest groups that lie far apart for their widths, or one."""
        gaps, points = self.gaps, self.points
        for n_joined in np.flatnonzero(gaps[1:] > np.maximum(APART * gaps[:-1], least_gap)) + 1:
            group = self.groupings[n_joined]
            together = group[:, None] == group
            ratio = gaps[n_joined] / max(self.distances[together].max(), narrowest)
            within = points - together @ points / together.sum(axis=1, keepdims=True)
            freedom = _freedom(within, int(n_joined), self.n_entries)
            if ratio > APART and freedom * np.log(ratio) > np.log(ODDS):
                return group
        return self.groupings[-1]

    def groups(self, narrowest: float, least_gap: float, distinct: float) -> Array:
        """Runs that ended all over the place leave no one gap, though others may agree."""
        if (group := self.clear_groups(narrowest, least_gap)).max() or not distinct:
            return group
        loose = self.joined_within(max(distinct, APART * narrowest))
        inside = (loose == member for member in range(loose.max() + 1))
        return loose if loose.max() and any(map(self._stands_out, inside)) else group

    def _stands_out(self, rows: Array) -> bool:
        """Whether these runs are usually far nearer to each other than any is to the rest."""
        own, points = squareform(self.distances[np.ix_(rows, rows)]), self.points[rows]
        if not own.all() or not own.size:  # exact repeats are a stuck sampler's
            return False
        ratio = self.distances[np.ix_(rows, ~rows)].min() / np.median(own)
        freedom = _freedom(points - points.mean(axis=0), rows.sum() - 1, self.n_entries)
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
