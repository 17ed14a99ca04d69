"""The one test for modes: is there a valley in the density of draws along a view?

A valley is a stretch of the sorted draws, its floor, that is much sparser than a peak on each
side. A peak is the shortest stretch that holds most of its side. All are cut at order statistics,
so there is no bandwidth, and a narrow mode is seen beside a wide one.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from arviz_multimodal._runtime import Array, blocks
from arviz_multimodal.multimodality._mixing import autocorrelation_time, centre_by_group

# benchmarks/mode_calibration.py measures the error rates that these give.
DEPTH = 0.4  # the floor's density over each peak's: normals 4 sd apart reach it, a ring does not
EVIDENCE = 5.5  # the log likelihood ratio against a floor as dense as either peak
PEAK = 0.75  # the share of a side's draws in its peak
MIN_SIDE, SMALL_SIDE = 8, 64  # draws; chance makes more clumps the smaller they are
SETTLED = 10  # effective draws, with which a chain shows where it is
TRUSTED = 30  # effective draws a chain; a smaller estimate may be a slow chain's luck

FLOOR = 0.05  # the draws about a cut that measure its depth, as a share of the smaller side
# An empty gap between whole chains, in their ranges, that needs one peak only. Chains that crawl
# can meet by chance.
CHAIN_GAP, UNSETTLED_CHAIN_GAP = 1.5, 3.0
ROUGH_DEPTH, ROUGH_EVIDENCE = 0.75, 2.0  # a quick look's limits for a view to be tested
TINY = 1e-12


@dataclass(frozen=True)
class Valley:
    """Where to cut, the floor's ends, and how low it lies."""

    cut: float
    floor: tuple[float, float]
    depth: float


@dataclass(frozen=True)
class Pace:
    """The usual entry's autocorrelation time, and whether the view was fitted to the draws.

    Among slow chains some view looks quick by luck, and a fitted one by design.
    """

    time: float
    fitted: bool

    def worth(self, side: Array, chain: Array, by_overlap: bool) -> float:
        """A side's effective draws. Chains that have not settled are worth one each.

        With ``by_overlap``, they are worth more as far as they cover the same ground.
        """
        ranks, n_chains = side.argsort().argsort(), len(np.unique(chain))
        centred = centre_by_group(ranks, chain)
        within = len(side) / autocorrelation_time(centred)
        if self.fitted or within < TRUSTED * n_chains:
            within = min(within, len(side) / self.time)
        if within >= SETTLED * n_chains:
            return within
        if n_chains == 1 or not by_overlap:
            # A random walk passes for up to half settled. Beyond that, its worth grows quickly.
            return n_chains * float(
                np.interp(within / n_chains, [SETTLED / 2, SETTLED], [1, SETTLED])
            )
        shared = centred.var() / ranks.var()
        return float(1 / ((1 - shared) / n_chains + shared / max(within, n_chains)))


class Roughness(NamedTuple):
    """Each view's best evidence of any dip, and the draws on that dip's smaller side."""

    evidence: Array
    size: Array

    def promising(self) -> Array:
        """The views that are worth a test, the roughest first."""
        return np.argsort(-self.evidence, kind="stable")[: np.sum(self.evidence > ROUGH_EVIDENCE)]

    def least(self, size: int) -> float:
        """The evidence asked of a valley with so many draws on its smaller side.

        The more views have a dip on a like scale, the likelier that one has a valley by chance.
        """
        n_alike = np.sum((self.evidence > ROUGH_EVIDENCE) & (self.size >= size / 2))
        return EVIDENCE + float(np.log(max(n_alike, 1) * max(SMALL_SIDE / size, 1) ** 1.5))


def roughness(views: Array) -> Roughness:
    """A quick look at (view, draw) values, on a coarse grid and as if draws were independent."""
    knots, found = _knots(views.shape[1]), Roughness(*np.zeros((2, len(views))))
    first = np.concatenate([np.arange(len(knots) - span) for span in (1, 2, 4)])
    last = np.concatenate([np.arange(span, len(knots)) for span in (1, 2, 4)])
    size = np.minimum(knots[first], views.shape[1] - knots[last])
    for block in blocks(len(views), 2**20 // views.shape[1]):
        (view, floor), evidence = _dips(np.sort(views[block]), knots, first, last, ROUGH_DEPTH)
        np.maximum.at(found.evidence[block], view, evidence)
        is_best = evidence == found.evidence[block][view]
        found.size[block][view[is_best]] = size[floor[is_best]]
    return found


def deepest_valley(view: Array, least: float, depth: float = DEPTH) -> Valley | None:
    """The best-supported valley, were the draws independent, if its evidence reaches ``least``."""
    ordered = np.sort(view).astype(np.float64)
    knots = np.union1d(_knots(len(view)), _knots_at_gaps(ordered))
    first, last = _pairs(len(knots))
    (_, floor), evidence = _dips(ordered[None], knots, first, last, DEPTH)
    start, stop = knots[first[floor]], knots[last[floor]]
    while (evidence >= least).any():
        best = evidence.argmax()
        cut = _emptiest_rank(ordered, start[best], stop[best])
        found, stretched = _depths(ordered, cut + 1)
        # The stretch only vetoes, so it is allowed a standard error.
        if found < depth and stretched < depth * (1 + (2 * _reach(len(view), cut + 1)) ** -0.5):
            ends = ordered[start[best]], ordered[stop[best]]
            return Valley(float(ordered[cut : cut + 2].mean()), ends, found)
        evidence[(start <= cut) & (cut < stop)] = 0
    return None


def depth_at(view: Array, n_below: int, floor: float) -> float:
    """How low the density is just above so many draws, on whichever scale shows it lower."""
    return min(_depths(np.sort(view).astype(np.float64), n_below, floor))


def survives_autocorrelation(
    valley: Valley, view: Array, chain: Array, least: float, pace: Pace
) -> bool:
    """Whether the evidence still reaches ``least`` once only effective draws are counted.

    Where whole chains lie beyond an empty gap, it is enough that one side is shown to be a peak.
    """
    low, high = valley.floor
    sides = view <= low, view >= high
    outside = sides[0] | sides[1]
    beyond, runs = sides[1][outside], chain[outside]
    n_crossings = np.count_nonzero((beyond[1:] != beyond[:-1]) & (runs[1:] == runs[:-1]))
    n_floor, width = len(view) - len(beyond) + 1, high - low
    below, above = view[view < valley.cut], view[view > valley.cut]
    is_settled = SETTLED * pace.time <= len(chain) / len(np.unique(chain))
    least_gap = (CHAIN_GAP if is_settled else UNSETTLED_CHAIN_GAP) * max(
        np.ptp(below), np.ptp(above)
    )
    has_gap = bool(above.min() - below.max() > least_gap and not n_crossings and not pace.fitted)

    def is_peak(side: Array, chain: Array, n_visits: float) -> bool:
        ordered = np.sort(side).astype(np.float64)
        count, starts = _peak_ranks(np.array([len(side) - 1]))
        peak = (ordered[starts + count] - ordered[starts]).min()
        needed = least * len(side) / max(float(_evidence(n_floor, width, count[0], peak)), TINY)
        # Each visit from the other side is a fresh draw, which no estimate's noise can take away.
        if needed <= n_visits or (
            needed <= len(side) and needed <= pace.worth(side, chain, has_gap) - 1
        ):
            return True
        # Rare jumps between further modes look like slow mixing. The nearest mode has none.
        if len(side) < 2 * MIN_SIDE or not (inner := deepest_valley(side, least)):
            return False
        nearest = (side > inner.cut) == (valley.cut > inner.cut)
        return is_peak(side[nearest], chain[nearest], 0)

    shown = (is_peak(view[side], chain[side], n_crossings / 2) for side in sides)
    return any(shown) if has_gap else all(shown)


def _dips(
    ordered: Array, knots: Array, first: Array, last: Array, limit: float
) -> tuple[tuple[Array, ...], Array]:
    """The (view, floor) pairs whose depth is under the limit, and their evidence."""
    peaks = []
    for outwards, ranks, end in ((ordered, knots, first), (ordered[:, ::-1], -1 - knots, last)):
        count, starts = _peak_ranks(ranks % ordered.shape[1])
        width = np.abs(outwards[:, starts + count] - outwards[:, starts]).min(axis=1)
        peaks.append((count[end], width[:, end]))
    count, at_knots = knots[last] - knots[first], ordered[:, knots]
    width = at_knots[:, last] - at_knots[:, first]
    sparsest = np.maximum(*(peak_width / peak_count for peak_count, peak_width in peaks))
    view, floor = found = np.nonzero(count * sparsest < limit * width)
    evidence = [_evidence(count[floor], width[found], c[floor], w[found]) for c, w in peaks]
    return (view, floor), np.minimum(*evidence)


def _evidence(n_floor: Array | int, floor: Array | float, n_peak: Array, peak: Array) -> Array:
    """The binomial log likelihood ratio against equal density, from counts and widths."""
    floor, peak = (np.asarray(width, float) + TINY for width in (floor, peak))
    density = (n_floor + n_peak) / (floor + peak)
    ratio = xlogy(n_floor, n_floor / floor / density) + xlogy(n_peak, n_peak / peak / density)
    return np.where(n_floor * peak < n_peak * floor, ratio, 0)


def _depths(ordered: Array, n_below: int, floor: float = FLOOR) -> tuple[float, float]:
    """The density about a cut over that of the sparser side's peak: as it is, and stretched.

    A probability near 0 and 1 only piles up at the ends of its range. So each end is stretched, as
    a logit stretches it, as far as draws crowd it.
    """
    top, reach = len(ordered) - 1, _reach(len(ordered), n_below, floor)
    n_below = int(np.clip(n_below, 2 * reach, top - 2 * reach))
    start, stop = n_below - reach, n_below + reach - 1
    (n_low, low), (n_high, high) = (
        _peak_ranks(np.array([start])),
        _peak_ranks(np.array([top - stop])),
    )
    starts = np.r_[start, low[:, 0], top - high[:, 0] - n_high]
    counts = np.r_[stop - start, n_low.repeat(3), n_high.repeat(3)]
    ends = ordered[[starts, starts + counts]]
    lowest = 2 * ordered[0] - ordered[start // 4] - TINY
    highest = 2 * ordered[-1] - ordered[top - (top - stop) // 4] + TINY
    stretched = np.log((ends - lowest + TINY) / (highest - ends + TINY))
    spacings = (np.diff(scale, axis=0)[0] / counts for scale in (ends, stretched))
    plain, other = (float(max(s[1:4].min(), s[4:].min()) / (s[0] + TINY)) for s in spacings)
    return plain, other


def _reach(n_draws: int, n_below: int, floor: float = FLOOR) -> int:
    """The draws on each side of a cut that measure its depth."""
    return max(int(floor / 2 * min(n_below, n_draws - n_below)), 3)


def _peak_ranks(rank: Array) -> tuple[Array, Array]:
    """For the side that ends at each rank: the gaps in its peak, and three places to start."""
    count = np.ceil(PEAK * rank).astype(int)
    return count, np.arange(3)[:, None] * (rank - count) // 2


@lru_cache(maxsize=64)
def _knots(n_draws: int) -> Array:
    """Ranks at even steps, and at finer ones in the tails, where a small mode would be."""
    tail = np.geomspace(MIN_SIDE - 1, n_draws / 4, int(5 * np.log(n_draws / MIN_SIDE)))
    even = np.linspace(n_draws / 4, n_draws / 2, 8)
    half = np.r_[tail, even].astype(int).clip(MIN_SIDE - 1, (n_draws - 2) // 2)
    return np.union1d(half, n_draws - 1 - half)


@lru_cache(maxsize=64)
def _pairs(n_knots: int) -> tuple[Array, ...]:
    return np.triu_indices(n_knots, 1)


def _knots_at_gaps(ordered: Array) -> Array:
    """The ranks beside the gaps that are widest for their distance from the ends."""
    ranks = np.arange(MIN_SIDE - 1, len(ordered) - MIN_SIDE)
    gaps = (ordered[ranks + 1] - ordered[ranks]) * np.minimum(ranks, ranks[::-1])
    widest = ranks[np.argpartition(-gaps, min(8, len(gaps) - 1))[:8]]
    return np.r_[widest, widest + 1]


def _emptiest_rank(ordered: Array, start: int, stop: int) -> int:
    """The rank, within a floor, after which the draws are sparsest."""
    span = max((stop - start) // 4, 1)
    first = start + int(
        (ordered[start + span : stop + 1] - ordered[start : stop + 1 - span]).argmax()
    )
    return first + int(np.diff(ordered[first : first + span + 1]).argmax())
