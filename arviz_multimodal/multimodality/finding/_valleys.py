"""Evidence of a valley in the density of draws along one direction.

Windows are cut at order statistics, so there is no bandwidth, and a narrow mode is seen beside a
wide one.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.special import rel_entr

from arviz_multimodal._runtime import Array, blocks
from arviz_multimodal.multimodality._mixing import (
    autocorrelation_time,
    centre_by_group,
    lag_one_time,
)

DEPTH = 0.7  # a valley's density is shown to be below this share of both peaks'
CHASM = 2.0  # an empty gap this many times both peaks' extent counts, however slow the chains
MIN_PEAK = 6  # draws
SPANS = (1, 2, 3, 5, 8, 12, 18)  # window lengths, in knots
TINY = 1e-12


@dataclass(frozen=True)
class Valley:
    """Where to cut, the log likelihood ratio for it, and the draws that show it."""

    cut: float
    evidence: float
    floor: Array
    peaks: tuple[Array, Array]


def promise(columns: Array) -> Array:
    """A quick score for each column, to choose those worth `deepest_valley`."""
    n_draws = len(columns)
    scores = np.zeros(columns.shape[1])
    for block in blocks(columns.shape[1], 2**22 // n_draws):
        ordered = columns[:, block].T.copy()
        ordered.sort(axis=1)
        for n_cells in (8, 24):
            knots = _knots(n_draws, n_cells)
            count = np.diff(knots)
            height = np.log(count / (np.diff(ordered[:, knots], axis=1) + TINY))
            noise = 1 / np.sqrt(count)
            left = np.maximum.accumulate(height - 2 * noise, axis=1)
            right = np.maximum.accumulate((height - 2 * noise)[:, ::-1], axis=1)[:, ::-1]
            depth = (np.minimum(left, right) - height - noise).max(axis=1)
            scores[block] = depth if n_cells == 8 else np.maximum(scores[block], depth)
    return scores


def deepest_valley(values: Array, chain: Array, least: float) -> Valley | None:
    """The best-supported valley, if its evidence reaches ``least`` after autocorrelation."""
    moved = np.flatnonzero(np.r_[True, values[1:] != values[:-1]])
    if len(moved) <= 2 * MIN_PEAK + 1:
        return None
    order = moved[np.argsort(values[moved])]
    ordered = values[order].astype(np.float64)
    knots = np.union1d(_knots(len(order), 24), _gap_knots(ordered))
    start = np.concatenate([knots[:-span] for span in SPANS])
    stop = np.concatenate([knots[span:] for span in SPANS])
    count, width = stop - start, ordered[stop] - ordered[start] + TINY

    evidence = _evidence(count, width)
    left = np.where(stop <= start[:, None], evidence, 0)
    right = np.where(start >= stop[:, None], evidence, 0)
    support = np.minimum(left.max(axis=1), right.max(axis=1))
    floor = int(support.argmax())
    if support[floor] < least:
        return None

    cut = _emptiest_rank(ordered, start[floor], stop[floor])
    peaks, discounted, extents = [], [], []
    for side, limits in ((left[floor], (0, cut)), (right[floor], (cut + 1, len(order) - 1))):
        peak = int(side.argmax())
        basin = np.sort(order[_basin(ordered, start[peak], stop[peak], limits)])
        discounted.append(side[peak] / _redundancy(values[basin], chain[basin]))
        extents.append(np.ptp(values[basin]) if len(basin) >= 5 * MIN_PEAK else np.inf)
        peaks.append(order[start[peak] : stop[peak] + 1])
    is_chasm = ordered[cut + 1] - ordered[cut] > CHASM * max(extents)
    if min(discounted) < least and not is_chasm:
        return None
    middle = (ordered[cut] + ordered[cut + 1]) / 2
    inside = order[start[floor] + 1 : stop[floor]]
    return Valley(float(middle), min(discounted), inside, (peaks[0], peaks[1]))


def is_bend(valley: Valley, values: Array, others: Array) -> bool:
    """Whether the valley is only the shadow of a curved ridge.

    A ring or a banana piles up where it turns away from the direction of view. Seen in a plane
    with the coordinate that it turns into, the valley's draws are as crowded as the peaks'.
    """
    n_neighbours = min(len(valley.floor), *map(len, valley.peaks), 24) // 3
    if n_neighbours < 3:
        return False
    values = (values - values.mean()) / values.std()
    for other in _bending_columns(values, others).T:
        plane = np.column_stack([values, other])
        tree = KDTree(plane)
        floor, *peaks = (
            np.median(tree.query(plane[rows[:: len(rows) // 200 + 1]], [n_neighbours + 1])[0]) ** 2
            for rows in (valley.floor, *valley.peaks)
        )
        if max(peaks) > DEPTH * floor:
            return True
    return False


def _knots(n_draws: int, n_cells: int) -> Array:
    """Ranks at even steps, and at finer ones in the tails, where a small mode would be."""
    n_cells = max(min(n_cells, n_draws // MIN_PEAK), 1)
    even = np.linspace(0, n_draws - 1, n_cells + 1).astype(int)
    tail = MIN_PEAK * 2 ** np.arange(30)
    tail = tail[tail < 0.7 * even[1]]
    return np.unique(np.concatenate([even, tail, n_draws - 1 - tail]))


def _gap_knots(ordered: Array) -> Array:
    """The ranks on both sides of the widest gaps, the outermost draws aside."""
    gaps = np.diff(ordered)[MIN_PEAK:-MIN_PEAK]
    widest = np.argsort(gaps)[-4:] + MIN_PEAK
    return np.concatenate([widest, widest + 1])


def _evidence(count: Array, width: Array) -> Array:
    """Binomial log likelihood ratios that window i's density is below DEPTH times window j's."""
    share = DEPTH * width[:, None] / (DEPTH * width[:, None] + width)
    # Among many draws, some gap is wide by chance: the floor is credited with a few more.
    padded = count[:, None] + count / 100
    floor, peak = np.nonzero((padded < share * (padded + count)) & (count >= MIN_PEAK))
    total = padded[floor, peak] + count[peak]
    rest = width[peak] / (DEPTH * width[floor] + width[peak])
    evidence = np.zeros(share.shape)
    evidence[floor, peak] = rel_entr(padded[floor, peak], total * share[floor, peak])
    evidence[floor, peak] += rel_entr(count[peak], total * rest)
    return evidence


def _emptiest_rank(ordered: Array, start: int, stop: int) -> int:
    """The rank, within a window, after which the draws are sparsest."""
    span = max((stop - start) // 4, 1)
    first = start + int(
        (ordered[start + span : stop + 1] - ordered[start : stop + 1 - span]).argmax()
    )
    return first + int(np.diff(ordered[first : first + span + 1]).argmax())


def _basin(ordered: Array, start: int, stop: int, limits: tuple[int, int]) -> slice:
    """The ranks around a window's densest part, out to where the density has fallen tenfold."""
    span = min(max((stop - start) // 8, MIN_PEAK), stop - start)
    low, high = limits
    width = ordered[low + span : high + 1] - ordered[low : high + 1 - span]
    window = width[start - low : stop - low - span + 1]
    centre = start - low + int(window.argmin())
    sparse = np.flatnonzero(width > 10 * np.median(window))
    first = sparse[sparse < centre].max(initial=-1) + 1
    last = sparse[sparse > centre].min(initial=len(width)) - 1
    return slice(low + first, low + last + span + 1)


def _redundancy(values: Array, chain: Array) -> float:
    """Draws per independent draw within one peak.

    Rare jumps between modes that overlap in this direction make a long, faint autocorrelation
    that cannot dig a valley, so the lag-one autocorrelation caps the estimate.
    """
    quick = float(lag_one_time(values, chain))
    return max(quick, min(autocorrelation_time(centre_by_group(values, chain)), quick**2))


def _bending_columns(values: Array, others: Array) -> Array:
    """The few columns that depend most on ``values`` once the linear part is removed."""
    residual = others - others.mean(axis=0)
    residual -= np.outer(values, values @ residual / len(values))
    spread = residual.std(axis=0)
    residual = residual[:, spread > 1e-4] / spread[spread > 1e-4]
    bins = np.array_split(np.argsort(values), 12)
    dependence = sum(
        np.var([moment[rows].mean(axis=0) for rows in bins], axis=0)
        for moment in (residual, np.abs(residual))
    )
    return residual[:, np.argsort(-dependence)[:3]]
