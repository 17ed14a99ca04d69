"""Candidate roles: one variable that switches, with all those that follow its transform."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array, Workers
from arviz_multimodal._runtime.passes import spaced_rows
from arviz_multimodal.action import Action
from arviz_multimodal.alignment.evidence import Evidence, best_evidence, is_numeric
from arviz_multimodal.data.draws import SAMPLE_DIMS, event_dims, flatten
from arviz_multimodal.errors import listing
from arviz_multimodal.role import variables_along
from arviz_multimodal.roles import Allocation, Role
from arviz_multimodal.suggestion.shapes import role_for
from arviz_multimodal.suggestion.switching import (
    DISCRETE,
    Switching,
    find_label_switching,
    find_switching,
)
from arviz_multimodal.symmetry import PERMUTATION, ROTATION, SIGN, Symmetry

SAMPLE_DRAWS = 400
LONGEST_DIM = 1000
MOST_COLUMNS = 50
MOST_LABELS = 200
UNDECIDED = (0.8, 1.15)  # shares of the spread that say neither that it follows nor that it stays


@dataclass(eq=False)
class Candidate:
    role: Role
    lead: str
    switching: Switching
    explained: dict[str, float]  # each variable's remaining share of its spread
    doubts: list[str] = field(default_factory=list)

    @property
    def strength(self) -> float:
        return -sum(math.log(max(share, 1e-6)) for share in self.explained.values())

    def evidence(self) -> str:
        shares = ", ".join(f"{name!r} {1 - share:.1%}" for name, share in self.explained.items())
        kind = self.switching.symmetry.name
        return f"One {kind} per draw, found from {self.lead!r}, removes this much spread: {shares}."


def looks_like_scores(values: Array) -> bool:
    """Scores usually have unit variance, and loadings need not."""
    return bool(0.7 < np.mean(values.astype(float) ** 2) < 1.4)


def thinned(draws: xr.Dataset) -> xr.Dataset:
    """Few enough draws, and entries along long dims, to try every symmetry on."""
    numeric = draws[[name for name, variable in draws.items() if is_numeric(variable)]]
    most = dict.fromkeys(numeric.dims, LONGEST_DIM)
    most |= {"chain": SAMPLE_DRAWS // 10, "draw": max(10, SAMPLE_DRAWS // draws.sizes["chain"])}
    longer = {dim: size for dim, size in numeric.sizes.items() if size > most[dim]}
    sample = numeric.isel({d: spaced_rows(size, most[d]) for d, size in longer.items()}).compute()
    sample = sample.fillna(0)  # NaN is a component or a factor that is absent
    return sample[[name for name in sample if np.isfinite(sample[name].values).all()]]


def candidates(draws: xr.Dataset, workers: Workers) -> Iterator[Candidate]:
    for name in workers.progress(list(map(str, draws)), "Looking for symmetries"):
        variable = draws[name]
        values = flatten(variable).astype(float)
        if values.ndim > 1 and (values == values.round()).all():
            yield from _from_labels(draws, name, workers)
        elif values.ndim > 1:
            yield from from_parameter(draws, name, workers)


def components_of_labels(draws: xr.Dataset, names: Iterable[str], workers: Workers) -> list[Role]:
    """The roles that would also align the variables which switch with these labels."""
    sample = thinned(draws)
    found = (
        each for name in names if name in sample for each in _from_labels(sample, name, workers)
    )
    return [each.role for each in found if each.role.action(sample)]


def _from_labels(draws: xr.Dataset, name: str, workers: Workers) -> Iterator[Candidate]:
    labels = flatten(draws[name]).astype(float)
    names, codes = np.unique(labels, return_inverse=True)
    if not 1 < len(names) <= MOST_LABELS:
        return
    codes = codes.reshape(len(labels), -1)
    if found := find_label_switching(codes, len(names), workers):
        explained = {name: found.remaining}
        followers = [e for e in _evidence(draws, name, found) if e.follows and e.dims]
        if followers and names[0] in (0, 1) and np.ptp(names) == len(names) - 1:
            yield _components(draws, name, (), found)
        else:
            yield Candidate(Allocation(name), name, found, explained)


def from_parameter(draws: xr.Dataset, name: str, workers: Workers) -> Iterator[Candidate]:
    variable, n_chains = draws[name], draws.sizes["chain"]
    dims, has_sign = event_dims(variable), bool((variable.values < 0).any())
    for dim in dict.fromkeys(dims):
        size = variable.sizes[dim]
        if not 1 < size <= MOST_COLUMNS:
            continue
        values = flatten(variable, [dim]).astype(float)
        values = values.reshape(len(values), size, -1).mT
        symmetries: tuple[Symmetry, ...] = (PERMUTATION,)
        if has_sign and values.shape[1] >= max(size, 3):
            symmetries = (*DISCRETE, ROTATION)
        if found := find_switching(values, symmetries, n_chains, workers):
            build = _components if found.symmetry.reach(size).only_permutes else _loadings
            yield build(draws, name, (dim,), found)
    values = flatten(variable).astype(float)
    column = values.reshape(len(values), -1, 1)
    if has_sign and (found := find_switching(column, (SIGN,), n_chains, workers)):
        yield _loadings(draws, name, (), found)


def _evidence(
    draws: xr.Dataset, lead: str, found: Switching, has_axis: bool = True
) -> list[Evidence]:
    others = (variable for name, variable in draws.items() if name != lead)
    reach = found.symmetry.reach(found.transform.size)
    evidence = (best_evidence(v, found.transform, reach, has_axis=has_axis) for v in others)
    return [e for e in evidence if e]


def _components(draws: xr.Dataset, lead: str, dims: tuple[str, ...], found: Switching) -> Candidate:
    evidence = _evidence(draws, "", found)
    followers = [e for e in evidence if e.follows]
    axis = list(dict.fromkeys([*dims, *(dim for e in followers for dim in e.dims)]))
    labels = [e.name for e in followers if e.way == "labels"]
    role = role_for(
        Action(found.symmetry, tuple(axis), {lead: "along"} | {e.name: e.way for e in followers})
    )
    doubts = [
        f"{name!r} holds labels too: recode it with a call of its own." for name in labels[1:]
    ]
    doubts += _undecided(evidence, variables_along(draws, tuple(axis)))
    explained = {e.name: e.remaining for e in followers}
    return Candidate(role, lead, found, {lead: found.remaining} | explained, doubts)


def _loadings(draws: xr.Dataset, lead: str, dims: tuple[str, ...], found: Switching) -> Candidate:
    evidence = _evidence(draws, lead, found, bool(dims))
    followers = [e for e in evidence if e.follows]
    own = {*event_dims(draws[lead])} - {*dims}
    followers = [e for e in followers if not own & {*e.dims}]
    axis = (*dims, *(dim for e in followers for dim in e.dims))
    role = role_for(
        Action(found.symmetry, axis, {lead: "along"} | {e.name: e.way for e in followers})
    )
    explained = {lead: found.remaining} | {e.name: e.remaining for e in followers}
    doubts = _undecided(evidence, list(explained))
    if followers and not found.symmetry.is_finite(found.transform.size):
        doubts.append(f"{lead!r} is taken for the loadings, and so gets simple structure.")
    return Candidate(role, lead, found, explained, doubts)


def _undecided(evidence: list[Evidence], included: list[str]) -> list[str]:
    low, high = UNDECIDED
    names = [e.name for e in evidence if low <= e.remaining < high and e.name not in included]
    if not names:
        return []
    return [f"The draws cannot show whether this also moves {listing(names)}. If so, add that."]


def numbered_families(draws: xr.Dataset, workers: Workers) -> dict[str, list[str]]:
    """Variables such as ``mu0``, ``mu1``, ``mu2`` that swap roles with each other."""
    families = defaultdict(list)
    for name in map(str, draws):
        if parts := re.fullmatch(r"(.*?)_?(\d+)(\D*)", name):
            families[parts[1] + parts[3], draws[name].shape].append((int(parts[2]), name))
    named = {stem: [name for _, name in sorted(f)] for (stem, _), f in families.items() if f[1:]}
    n_draws = math.prod(draws.sizes[dim] for dim in SAMPLE_DIMS)
    for names in named.values():
        columns = [flatten(draws[name]).astype(float).reshape(n_draws, -1) for name in names]
        if find_switching(np.stack(columns, axis=2), (PERMUTATION,), draws.sizes["chain"], workers):
            return {stem: others for stem, others in named.items() if len(others) == len(names)}
    return {}
