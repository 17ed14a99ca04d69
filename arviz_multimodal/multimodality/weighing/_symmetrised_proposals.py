"""Log ratios of a posterior to its modes' proposals, with the symmetric copies folded together.

Where two components overlap, a proposal fitted to aligned draws spills into a neighbouring copy,
and a plain bridge counts that ground twice. So each proposal is summed over the copies that it
reaches (Frühwirth-Schnatter 2004; Lee and Robert 2016). The ratio is then the same in all of those,
and it does not matter how well the draws were aligned.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from arviz_multimodal._runtime import Array
from arviz_multimodal.model._support import Point
from arviz_multimodal.multimodality.orientations._cosets import Group, Subgroup
from arviz_multimodal.multimodality.orientations._prior import spread
from arviz_multimodal.multimodality.weighing._masses import Declined
from arviz_multimodal.multimodality.weighing._proposal import Proposal

N_FOLDS = 4  # of a mode's draws: each is compared with a proposal that was fitted to the others
FEWEST_PROPOSALS = 2000  # for a mode, which otherwise gets as many as it has draws
MOST_COPIES = 240  # in one sum; of more, so many are drawn at random for each point
MOST_OVERLAPPING = 10**8  # more than 11 components, of which a random sum would miss those near
MOST_CANDIDATES = 1000  # elements that are tried for overlap
N_PROBES = 200
LEAST_OVERLAP = 0.002  # of a copy that is summed over; what is less goes into the error

LogDensity = Callable[[Point], Array]


class Chart(Protocol):
    """Rows of numbers for points, with the log volume that turns one density into the other."""

    def rows(self, point: Point) -> tuple[Array, Array]: ...

    def point(self, rows: Array) -> Point: ...

    def fit(self, rows: Array) -> Proposal: ...


class Copies(Protocol):
    group: Group

    def place(self, aligned: Point, codes: Array) -> Point: ...


class Ratios(NamedTuple):
    """One mode's points. The density is taken in the copy where the proposals are highest."""

    log_density: Array
    log_proposals: Array  # (mode, point)
    log_weights: Array  # of that density over the one in the point's own copy

    def to(self, log_proposal: Array) -> Array:
        with np.errstate(invalid="ignore"):
            return np.where(self.log_density > -np.inf, self.log_density - log_proposal, -np.inf)

    @classmethod
    def join(cls, parts: Sequence["Ratios"]) -> "Ratios":
        return cls(*(np.concatenate(column, axis=-1) for column in zip(*parts, strict=True)))


class SymmetrisedProposals:
    """The proposals of modes, given each one's aligned draws in sampling order.

    Attributes
    ----------
    leak : float
        The share of the proposals that lies in copies which are not summed over.
    """

    def __init__(
        self, draws: list[Point], chart: Chart, copies: Copies | None, rng: np.random.Generator
    ) -> None:
        self._draws, self._chart, self._copies, self._rng = draws, chart, copies, rng
        rows = [chart.rows(point)[0] for point in draws]
        self._folds = [np.array_split(np.arange(len(own)), N_FOLDS) for own in rows]
        by_mode = (
            [chart.fit(np.delete(own, fold, axis=0)) for fold in folds]
            for own, folds in zip(rows, self._folds, strict=True)
        )
        self._proposals = [list(by_fold) for by_fold in zip(*by_mode, strict=True)]
        self._generators: list[Array] = []
        self.leak, self._near = 0.0, None
        if copies:
            self._near, self.leak = self._overlapping(copies)

    def ratios(self, mode: int, log_density: LogDensity) -> tuple[Ratios, Ratios]:
        """At the mode's draws, and at draws from its proposals."""
        at_draws, at_proposals = [], []
        times = max(FEWEST_PROPOSALS // sum(map(len, self._folds[mode])), 1)
        for proposals, fold in zip(self._proposals, self._folds[mode], strict=True):
            drawn = _at(self._draws[mode], fold)
            best, table = self._folded(drawn, proposals, is_proposed=False)
            values = log_density(drawn)
            moved = self._is_moved(best)
            weights = np.zeros(len(fold))
            if moved.any():
                there = log_density(self._place(_at(drawn, moved), best[moved]))
                with np.errstate(invalid="ignore"):
                    weights[moved] = np.nan_to_num(there - values[moved], neginf=-np.inf, posinf=0)
                values[moved] = there
            at_draws.append(Ratios(values, table, weights))
            tried = self._chart.point(proposals[mode].sample(times * len(fold), self._rng))
            best, table = self._folded(tried, proposals, is_proposed=True)
            # Round-off can put a far point on the edge of its support, where neither is defined.
            inside = table[mode] > -np.inf
            values = np.full(len(inside), -np.inf)
            values[inside] = log_density(self._place(_at(tried, inside), best[inside]))
            at_proposals.append(Ratios(values, table, np.zeros(len(values))))
        return Ratios.join(at_draws), Ratios.join(at_proposals)

    def _place(self, point: Point, codes: Array) -> Point:
        return self._copies.place(point, codes) if self._copies and self._near else point

    def _is_moved(self, codes: Array) -> Array:
        return (codes != np.arange(codes.shape[1])).any(axis=1)

    def _table(self, point: Point, proposals: list[Proposal]) -> Array:
        rows, log_volume = self._chart.rows(point)
        table = np.array([proposal.log_density(rows) for proposal in proposals])
        with np.errstate(invalid="ignore"):
            return np.where(np.isfinite(log_volume), table - log_volume, -np.inf)

    def _folded(
        self, point: Point, proposals: list[Proposal], *, is_proposed: bool
    ) -> tuple[Array, Array]:
        """Each point's likeliest copy, and each proposal's log density summed over the copies."""
        n_rows = len(next(iter(point.values())))
        if not (self._near and self._copies):
            return np.zeros((n_rows, 0), int), self._table(point, proposals)
        total, highest = np.full((len(proposals), n_rows), -np.inf), np.full(n_rows, -np.inf)
        best = np.tile(self._copies.group.identity, (n_rows, 1))
        for codes in self._elements(self._near, n_rows, is_proposed):
            table = self._table(self._place(point, codes), proposals)
            total, height = np.logaddexp(total, table), table.max(axis=0)
            best = np.where((height > highest)[:, None], codes, best)
            highest = np.maximum(highest, height)
        return best, total + np.log(max(self._near.count / MOST_COPIES, 1))

    def _elements(self, near: Subgroup, n_rows: int, is_proposed: bool) -> Iterator[Array]:
        """Each is one code for all points, or one for each.

        A sum over random elements leaves the bridge exact, as one between densities of a point and
        its elements together. A proposed point's elements must then include its own.
        """
        identity = near.group.identity[None]
        if near.count <= MOST_COPIES:
            yield from _members(near.group, self._generators)[:, None]
            return
        for number in range(MOST_COPIES):
            own = is_proposed and number == 0
            yield identity if own else near.scatter(identity.repeat(n_rows, axis=0), self._rng)

    def _overlapping(self, copies: Copies) -> tuple[Subgroup | None, float]:
        """What the elements generate that move a proposal onto a proposal, and what the rest do."""
        group, proposals = copies.group, self._proposals[0]
        share = -(-N_PROBES // len(proposals))
        probes = self._chart.point(np.concatenate([q.sample(share, self._rng) for q in proposals]))
        here = self._table(probes, proposals).max(axis=0)
        near, overlaps = Subgroup(group), []
        for code in _candidates(group):
            if code not in near:
                there = self._table(copies.place(probes, code[None]), proposals).max(axis=0)
                with np.errstate(invalid="ignore"):
                    overlap = np.nanmean(np.exp(there - np.logaddexp(there, here)))
                overlaps.append((code, overlap))
                if overlap > LEAST_OVERLAP:
                    near.add(code)
                    self._generators.append(code)
                if near.count > MOST_OVERLAPPING:
                    raise Declined(
                        "too many symmetric copies overlap to sum over them. Fit fewer components; "
                        "or, if the chains mix between all the copies, leave the role out"
                    )
        leak = sum(overlap for code, overlap in overlaps if code not in near)
        return near if near.count > 1 else None, float(leak)


def _at(point: Point, rows: Array) -> Point:
    return {name: values[rows] for name, values in point.items()}


def _members(group: Group, generators: Sequence[Array]) -> Array:
    found = fresh = group.identity[None]
    while len(fresh) and len(generators):
        fresh = group.unseen(np.concatenate([code[fresh] for code in generators]), found)
        found = np.concatenate([found, fresh])
    return found


def _candidates(group: Group) -> Array:
    """Every element; of a large group, the single swaps and flips, and some products of two."""
    if group.count <= MOST_CANDIDATES:
        return _members(group, list(group.generators))
    moves = group.moves
    pairs = spread(np.arange(len(moves) ** 2), MOST_CANDIDATES)
    products = np.take_along_axis(moves[pairs // len(moves)], moves[pairs % len(moves)], axis=1)
    return np.concatenate([moves, group.unseen(products, moves)])
