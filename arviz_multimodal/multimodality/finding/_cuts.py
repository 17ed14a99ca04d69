"""Cut a cloud of draws in two, at the deepest valley that any view shows."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from arviz_multimodal._runtime import Array
from arviz_multimodal.multimodality._mixing import usual_time
from arviz_multimodal.multimodality.finding._entries import Entries
from arviz_multimodal.multimodality.finding._functions import curves_of_others, is_function
from arviz_multimodal.multimodality.finding._valleys import (
    DEPTH,
    EVIDENCE,
    MIN_SIDE,
    UNSETTLED_CHAIN_GAP,
    Pace,
    Roughness,
    Valley,
    deepest_valley,
    roughness,
    survives_autocorrelation,
)
from arviz_multimodal.multimodality.finding._views import Views, combinations_of

FITTED_EVIDENCE = 2.0  # more, for a view that was chosen because it looks rough
CLEAN = 0.15  # a depth at which no other view could cut better
MOST_TESTED, MOST_CUTS = 24, 3  # among one kind of view, the most promising first


@dataclass(frozen=True)
class Cut:
    """The draws beyond a valley, and its depth."""

    beyond: Array
    depth: float


def best_cut(
    entries: Entries, chain: Array, rng: np.random.Generator, n_searches: int = 1
) -> Cut | None:
    """A cut through a shallow valley could slice a third mode, so a deeper one is looked for.

    The more searches were made, the more evidence is asked.
    """
    if len(chain) < 2 * MIN_SIDE or not len(entries.raw):
        return None
    best = None
    for cut in _Search(entries, chain, rng, n_searches).cuts():
        best = cut if best is None or cut.depth < best.depth else best
        if best.depth < CLEAN:
            break
    return best


class _Search:
    def __init__(
        self, entries: Entries, chain: Array, rng: np.random.Generator, n_searches: int
    ) -> None:
        self.n_searches = n_searches
        self.entries, self.chain, self.rng = entries, chain, rng
        self.roughness = roughness(entries.blurred)

    @cached_property
    def time(self) -> float:
        return usual_time(self.entries.probes(), self.chain)

    def cuts(self) -> Iterator[Cut]:
        functions: list[int] = []
        points, kept, rescaled, shares = self.entries.unpiled()
        entries = Views(self.entries.blurred, fitted=False, depth=DEPTH)
        yield from self._along(entries, self.roughness, functions, passed_over=shares)
        if len(rescaled):
            yield from self._along(Views(rescaled, depth=DEPTH), roughness(rescaled), [])
        # What is no valley in one entry must not become one in a sum of several.
        kept &= ~(self.entries.is_tied & (self.roughness.evidence > EVIDENCE))
        kept &= ~curves_of_others(self.entries)
        kept[functions] = False
        if kept.sum() < 2:
            return
        points = points if kept.all() else points[kept]
        lumpy = np.argsort(-self.roughness.evidence[kept], kind="stable")
        for views in combinations_of(points, lumpy, self.chain, self.time, self.rng):
            if len(self.chain[views.tested]) >= 2 * MIN_SIDE:
                yield from self._along(views, roughness(views.values[:, views.tested]), [])

    def _along(
        self,
        views: Views,
        rough: Roughness,
        functions: list[int],
        passed_over: Collection[int] = (),
    ) -> Iterator[Cut]:
        """The cuts that these views support. Views whose valley is a function's are noted."""
        budget = float(MOST_TESTED)
        for index in (index for index in rough.promising() if index not in passed_over):
            valley = deepest_valley(views.values[index][views.tested], EVIDENCE, views.depth)
            if valley and (beyond := self._beyond(valley, views, index, rough)) is not None:
                view, smooth = views.values[index], self.roughness.evidence < EVIDENCE * self.time
                if is_function(view, valley, beyond, self.entries, smooth, self.chain, self.rng):
                    functions.append(index)
                    continue
                yield Cut(beyond, valley.depth)
                budget -= MOST_TESTED / MOST_CUTS
            if (budget := budget - 1) <= 0:
                return

    def _has_gap(self, entry: int, beyond: Array) -> bool:
        """Whether whole chains lie so far from the rest that a value they hold is no mere pause."""
        below, above = (self.entries.exact[entry, side] for side in (~beyond, beyond))
        is_wide = above.min() - below.max() > UNSETTLED_CHAIN_GAP * max(
            np.ptp(below), np.ptp(above)
        )
        return bool(is_wide and not np.isin(self.chain[beyond], self.chain[~beyond]).any())

    def _beyond(self, valley: Valley, views: Views, index: int, rough: Roughness) -> Array | None:
        """The draws beyond a valley, unless chance or slow mixing could have dug it."""
        view, tested = views.values[index], views.tested
        # Equal values go together, however they were blurred.
        beyond = (view if views.fitted else self.entries.exact[index]) > valley.cut
        if (size := min(beyond[tested].sum(), (~beyond[tested]).sum())) < MIN_SIDE:
            return None
        least = rough.least(size) + np.log(self.n_searches) + FITTED_EVIDENCE * views.fitted
        if not views.fitted and self.entries.is_tied[index] and not self._has_gap(index, beyond):
            moves = self.entries.moves(index)
            if len(moves) < 2 * MIN_SIDE or not deepest_valley(moves, least):
                return None
        pace = Pace(usual_time(self.entries.probes(), self.chain, beyond), views.fitted)
        is_shown = survives_autocorrelation(valley, view[tested], self.chain[tested], least, pace)
        return beyond if is_shown else None
