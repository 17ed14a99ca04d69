"""Variables that a model makes once for each component, as a loop does."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress

import xarray as xr

from arviz_multimodal._runtime import Workers
from arviz_multimodal.action import Action
from arviz_multimodal.mixtures.stacking import by_new_dim, stacked
from arviz_multimodal.model.binding import Density
from arviz_multimodal.model.invariance import Probe
from arviz_multimodal.suggestion.from_model import MOST_COLUMNS, find_symmetries
from arviz_multimodal.symmetry import PERMUTATION

Families = dict[str, list[str]]

# As (stem, label, rest): mu_0 and chol_0_corr; then mu_low and mu_high; then low_mu and low::mu.
SPELLINGS = (r"(.*?)_?(\d+)(\D*)", r"(.+)_([^_]+)()", r"()([^_:/]+)[_:/]+(.+)")
MOST_LOOPS = 4  # sets of labels that are tried


def looped_variables(probe: Probe, moved: set[str]) -> Families:
    """Those of one loop, if the likelihood keeps any order of it. ``moved`` have a role already."""
    for families in list(_loops(probe))[:MOST_LOOPS]:
        parts = {part for names in families.values() for part in names}
        active = [n for n in probe.density.free if n in parts and probe.matters(n)]
        if not active or {*active} <= moved:
            continue
        with suppress(ValueError):  # they cannot be stacked
            if found := _exchanged(probe, families):
                return found
    return {}


def _exchanged(probe: Probe, families: Families) -> Families:
    draws, by_dim = probe.draws, by_new_dim(probe.draws, families)
    for dim, own in by_dim.items():
        draws = stacked(draws, own, dim)
    dim, whole = next(iter(by_dim.items()))
    probe = Probe(Density(probe.density.source, draws, Workers(1, progressbar=False)), draws)
    active = [name for name in probe.density.free if probe.matters(name)]
    for lead in (name for name in active if name in whole):
        start, others = (
            Action(PERMUTATION, (dim,), {lead: "along"}),
            [n for n in active if n != lead],
        )
        view_sets = [(), *probe.views.combinations(start, absorbing=False)]
        if next(probe.completions(start, others, view_sets), None):
            tested = (each.action for each in find_symmetries(probe, xr.Dataset()))
            moved = {name for action in tested if dim in action.dims for name in action.moved}
            return {name: parts for name, parts in families.items() if name in moved}
    return {}


def _in_order(labels: Collection[str]) -> tuple[str, ...]:
    """Numbers rise. Words stay as the model made them, as its weights are likely to be."""
    return tuple(sorted(labels, key=int) if all(map(str.isdecimal, labels)) else labels)


def _loops(probe: Probe) -> Iterator[Families]:
    """Families of variables of one shape, whose names differ in the same labels."""
    draws, seen = probe.draws, []
    for spelling in SPELLINGS:
        members: dict[tuple[str, tuple[int, ...], bool], dict[str, str]] = defaultdict(dict)
        for name in (*probe.density.free, *probe.derived.names):
            if match := re.fullmatch(spelling, name):
                stem = (match[1] + match[3]).strip("_")
                members[stem, draws[name].shape, name in probe.density.free][match[2]] = name
        loops: dict[tuple[str, ...], Families] = defaultdict(dict)
        orders: dict[frozenset[str], tuple[str, ...]] = {}
        for (stem, *_), parts in members.items():
            if 1 < len(parts) <= MOST_COLUMNS:
                labels = orders.setdefault(frozenset(parts), _in_order(parts))
                is_taken = stem in draws.variables or stem in draws.dims or stem in loops[labels]
                loops[labels][f"{stem}_stacked" if is_taken else stem] = [parts[k] for k in labels]
        for labels, own in sorted(loops.items(), key=lambda loop: -len(loop[1])):
            # Stick fractions and contrasts are made for all components but one.
            fewer = loops.get(labels[:-1], {}) | loops.get(labels[1:], {})
            for families in (own, fewer | own):
                if (names := sorted(families.values())) not in seen:
                    seen.append(names)
                    yield families
