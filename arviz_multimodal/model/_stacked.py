"""A model that has a variable for each component, seen as if it had one with a component axis."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from arviz_multimodal._runtime import Array
from arviz_multimodal.errors import listing
from arviz_multimodal.model._source import FreeVariable, Source, Term
from arviz_multimodal.model._support import Interval, Point, SupportLike, as_support


class Stacked(Source):
    """``parts`` gives each stacked variable's names in the model. Its first axis runs over them."""

    def __init__(self, source: Source, parts: Mapping[str, Sequence[str]]) -> None:
        self._source, self._parts, self.terms = source, parts, source.terms

    def _apart(self, point: Point) -> Point:
        """The stacked variables stay, for plain functions that were written for those."""
        found = dict(point)
        for name in self._parts.keys() & point.keys():
            found |= dict(zip(self._parts[name], point[name].swapaxes(0, 1), strict=False))
        return found

    def free_variables(self, example: Point) -> dict[str, FreeVariable]:
        found = self._source.free_variables(self._apart(example))
        for name, parts in self._parts.items():
            if not (own := [found.pop(part) for part in parts if part in found]):
                continue
            if len(own) < len(parts) or any(each.is_cut for each in own):
                raise ValueError(
                    f"{listing(parts)} cannot be stacked under the model: some are not free "
                    "variables, or have an added transform. Leave out model=."
                )
            support = _common([each.support for each in own], own[0].shape, parts)
            found[name] = replace(own[0], support=support, shape=(len(own), *own[0].shape), dims={})
        return found

    def evaluate(self, term: Term, point: Point) -> Array:
        return self._source.evaluate(term, self._apart(point))

    def deterministics(self, point: Point) -> Point:
        found = self._source.deterministics(self._apart(point))
        whole = {name: parts for name, parts in self._parts.items() if {*parts} <= {*found}}
        return found | {name: np.stack([found[p] for p in whole[name]], 1) for name in whole}

    def mixtures(self) -> list[str]:
        return self._source.mixtures()

    def components(self, name: str, point: Point) -> Array:
        return self._source.components(name, self._apart(point))

    def reaches(self, point: Point) -> Array:
        return self._source.reaches(self._apart(point))

    def count_reached(self, n_draws: int, rng: np.random.Generator) -> tuple[int, int]:
        return self._source.count_reached(n_draws, rng)

    def log_excess(self) -> float:
        return self._source.log_excess()


def _common(
    supports: list[SupportLike], shape: tuple[int, ...], parts: Sequence[str]
) -> SupportLike:
    """Bounds may differ by component."""
    if all(isinstance(each, str) for each in supports) and len({*supports}) == 1:
        return supports[0]
    sets = [Interval(None, None) if each == "real" else as_support(each) for each in supports]
    if len({*map(type, sets)}) > 1 or any(
        isinstance(s, str) and s != "real" and s != "positive" for s in supports
    ):
        raise ValueError(f"{listing(parts)} have different supports, so they cannot be stacked.")
    if not (bounded := [each for each in sets if isinstance(each, Interval)]):
        return supports[0]
    lower = np.stack([np.broadcast_to(each.lower, shape) for each in bounded])
    return lower, np.stack([np.broadcast_to(each.upper, shape) for each in bounded])
