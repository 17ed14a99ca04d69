"""Changes of sign that follow no axis: of a polynomial's odd terms, or of a wave's amplitude.

The draws say which entries to try, and the likelihood decides.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations, islice, product

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.action import Action, Point
from arviz_multimodal.data.draws import flatten
from arviz_multimodal.model._support import Interval, as_support
from arviz_multimodal.model.invariance import Probe
from arviz_multimodal.roles import Flip
from arviz_multimodal.suggestion.candidates import Candidate
from arviz_multimodal.suggestion.from_model import Tested
from arviz_multimodal.symmetry import SIGN
from arviz_multimodal.symmetry._views import side_by_side, taken_apart

# In standard deviations. These only choose what the likelihood is asked about.
APART, ALIKE, UNCLEAR = 2.0, 1.5, 0.5
MOST_CHAINS, MOST_UNCLEAR, MOST_PAIRS = 8, 32, 200
MOST_FLIPS = 8  # of one variable, since aligning tries all their combinations


@dataclass(frozen=True)
class Reflection:
    """A function for `Flip`, named by the code that would make it."""

    signs: dict[str, list | int]

    def __call__(self, point: Point) -> Point:
        return {name: point[name] * np.array(signs, np.int8) for name, signs in self.signs.items()}

    @property
    def __name__(self) -> str:
        parts = (f"{name!r}: x[{name!r}] * {signs}" for name, signs in self.signs.items())
        return f"lambda x: {{{', '.join(parts)}}}"


def with_reflections(
    probe: Probe, sample: xr.Dataset, moved: Mapping[Candidate | Tested, Collection[str]]
) -> list[Candidate | Tested]:
    """The roles, each given with what it moves, and the reflections that they do not explain.

    A sign of whole variables may be one of several on them, as in a path model. All become flips
    then, which are aligned together.
    """
    signs = [each for each in moved if isinstance(each, Tested) and _is_plain_sign(each.action)]
    taken = {name for each in moved if each not in signs for name in moved[each]}
    real = [name for name in probe.density.free if probe.density.support[name] == "real"]
    whole = (n for n in real if n in sample and sample[n].shape[2:] == probe.draws[n].shape[2:])
    if not (names := tuple(name for name in whole if name not in taken)):
        return [*moved]
    owner = np.repeat(names, [probe.point[name][0].size for name in names])
    known = {each: np.isin(owner, [*moved[each]]) for each in signs}
    new = _unexplained(probe, sample, owner, [*known.values()])
    touched = np.isin(owner, owner[np.any(new, axis=0)]) if new else np.zeros(len(owner), bool)
    finer = [each for each in signs if (known[each] & touched).any()]
    flips = _echelon([*(known[each] for each in finer), *new])
    if len(flips) > MOST_FLIPS or any(
        {*moved[e]} & {*probe.density.free} - {*names} for e in finer
    ):
        return [*moved]
    found = [each for each in moved if each not in finer]
    for flip in flips:
        parts = taken_apart(np.where(flip, -1, 1)[None], {n: probe.point[n] for n in names}, ())
        own = {n: x[0].tolist() if (x > 0).any() else -1 for n, x in parts.items() if (x < 0).any()}
        finding = "Tested: the likelihood is unchanged when these entries change sign together."
        found.append(Candidate(Flip(Reflection(own)), finding, {}))
    return found


def _is_plain_sign(action: Action) -> bool:
    return action.symmetry == SIGN and not (action.dims or action.within or action.views)


def _unexplained(probe: Probe, sample: xr.Dataset, owner: Array, known: list[Array]) -> list[Array]:
    """Masks of the entries in which two chains mirror each other, as no other masks combine to.

    ``owner`` names each entry's variable.
    """
    n_chains, found = sample.sizes["chain"], list[Array]()
    # Chains that cross a known sign have no mean to compare, so first without those entries.
    for tried in np.unique([~np.any([owner == "", *known], axis=0), owner != ""], axis=0):
        if not (names := tuple(dict.fromkeys(owner[tried].tolist()))):
            continue
        values = side_by_side({name: flatten(sample[name]) for name in names}, names, ())
        for pair in combinations(range(min(n_chains, MOST_CHAINS)), 2):
            first, second = values.reshape(n_chains, -1, values.shape[1])[[*pair]]
            if (mirrored := _mirroring(probe, names, first, second)) is None:
                continue
            flip, is_clear = np.zeros((2, len(owner)), bool)
            flip[tried], is_clear[tried] = mirrored
            is_clear &= np.isin(owner, [name for name in names if probe.matters(name)])
            others = [each & is_clear for each in (*known, *found)]
            if len(_echelon([*others, flip & is_clear])) > len(_echelon(others)):
                found.append(flip)
    return found


def _echelon(masks: list[Array]) -> list[Array]:
    """Masks with the same combinations, of which each starts at an entry that no other has."""
    found: list[Array] = []
    for mask in masks:
        for other in found:
            mask = mask ^ other if mask[other.argmax()] else mask
        if mask.any():
            found = [*(other ^ mask if other[mask.argmax()] else other for other in found), mask]
    return sorted(found, key=np.argmax)


def _mirroring(
    probe: Probe, names: tuple[str, ...], first: Array, second: Array
) -> tuple[Array, Array] | None:
    """The entries whose flip takes one chain's (draw, entry) values to the other's and keeps the
    likelihood, and those whose sign is clear in both."""
    spread = np.sqrt((first.var(axis=0) + second.var(axis=0)) / 2) + 1e-300
    here, there = first.mean(axis=0) / spread, second.mean(axis=0) / spread
    signs, size = np.where(here * there < 0, -1, 1), np.minimum(abs(here), abs(there))
    if not (size[signs < 0] > APART).any() or (abs(here * signs - there) > ALIKE).any():
        return None
    entries, like = side_by_side(probe.point, names, ()), {n: probe.point[n] for n in names}

    def changes(trials: Array) -> Array:
        rows = np.tile(np.arange(probe.n_rows), len(trials))
        moved = taken_apart(entries[rows] * trials.repeat(probe.n_rows, axis=0), like, ())
        return probe.changes(probe.at(rows) | moved, rows).reshape(len(trials), -1).sum(axis=1)

    # An entry whose mean is near zero could go either way, so each is tried in turn.
    unclear = np.argsort(size)[: min(np.sum(size < UNCLEAR), MOST_UNCLEAR)]
    steps = np.ones((len(unclear) + 1, len(signs)), int)
    steps[np.arange(1, len(steps)), unclear] = -1
    for _ in steps:
        found = changes(signs * steps)
        signs = signs * steps[found.argmin()]
        if not found.min():
            return signs < 0, size > APART
        if not found.argmin():
            break
    return None


@dataclass(frozen=True)
class HalfTurn:
    """A function for `Flip`: an amplitude changes sign, and its phase gains half a period."""

    amplitude: str
    phase: str
    where: list | int  # 1 at the entry that changes
    start: float
    period: float

    def __call__(self, point: Point) -> Point:
        amplitude, phase = point[self.amplitude], point[self.phase]
        turned = (phase - self.start + self.period / 2) % self.period + self.start
        return {
            self.amplitude: np.where(self.where, -amplitude, amplitude),
            self.phase: np.where(self.where, turned, phase),
        }

    @property
    def __name__(self) -> str:
        amplitude, phase, start = f"x[{self.amplitude!r}]", f"x[{self.phase!r}]", self.start
        turned = f"({phase} + {self.period / 2 - start}) % {self.period} + {start}"
        return (
            f"lambda x: {{{self.amplitude!r}: np.where({self.where}, -{amplitude}, {amplitude}), "
            f"{self.phase!r}: np.where({self.where}, {turned}, {phase})}}"
        )


def tested_half_turns(
    probe: Probe, sample: xr.Dataset, taken: Collection[str]
) -> Iterator[Candidate]:
    """For each entry of a real variable that takes both signs, and of a bounded one like it."""
    free = [name for name in probe.density.columns if name in sample and name not in taken]
    supports = {name: as_support(probe.density.support[name]) for name in free}
    ends = {
        n: (s.lower.min(), s.upper.max()) for n, s in supports.items() if isinstance(s, Interval)
    }
    phases = [name for name, own in ends.items() if np.isfinite(own).all()]
    for phase, amplitude in islice(product(phases, free), MOST_PAIRS):
        values, (start, end) = flatten(sample[amplitude]), map(float, ends[phase])
        if phase == amplitude or values.shape != flatten(sample[phase]).shape:
            continue
        entries = np.flatnonzero((values.min(axis=0) < 0) & (values.max(axis=0) > 0))
        for entry in entries if len(entries) <= MOST_FLIPS else ():
            where = (np.arange(values[0].size) == entry).reshape(values.shape[1:]).astype(int)
            turn = HalfTurn(amplitude, phase, where.tolist(), start, end - start)
            moved = probe.point | turn(probe.point)
            if probe.changes(moved, np.arange(probe.n_rows)).any():
                break
            if probe.matters(amplitude) and probe.matters(phase):
                finding = "Tested: the likelihood is unchanged when a sign and a phase flip."
                yield Candidate(Flip(turn), finding, {})
