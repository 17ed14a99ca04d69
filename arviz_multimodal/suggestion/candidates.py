"""Candidate roles: one variable that switches, with all those that follow its transform.

This module only says where to look. Whether a table of draws switches is decided in `switching`.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array, Workers
from arviz_multimodal._runtime.passes import spaced_rows
from arviz_multimodal.action import Action
from arviz_multimodal.alignment.evidence import Evidence, best_evidence, deviations, is_numeric
from arviz_multimodal.data.draws import (
    SAMPLE_DIMS,
    by_name,
    event_dims,
    flatten,
    is_unnamed_dim,
    per_draw,
)
from arviz_multimodal.errors import listing
from arviz_multimodal.mixtures.classification import WEIGHT_TOLERANCE
from arviz_multimodal.roles import Allocation, Components, Loadings, Role
from arviz_multimodal.roles.base import variables_along
from arviz_multimodal.roles.loadings import SYMMETRIES
from arviz_multimodal.suggestion.switching import (
    DISCRETE,
    Run,
    Switching,
    chains_of_like_size,
    find_label_switching,
    find_switching,
)
from arviz_multimodal.symmetry import PERMUTATION, ROTATION, SIGN, Symmetry, Transform
from arviz_multimodal.symmetry._ways import IMPLYING

# These bound the work.
SAMPLE_DRAWS = 400
LONGEST_DIM = 1000
MOST_COLUMNS = 50
MOST_LABELS = 200
TRIED_ENTRIES = 4  # of a dim whose entries may each switch apart

EXPLAINED = 0.4  # a variable with more of its spread left may have a further symmetry
UNDECIDED = (0.8, 1.15)  # shares of the spread that say neither that it follows nor that it stays
UNLIKE = "once aligned, the would-be copies differ in place, width or log density"


@dataclass(eq=False)
class Candidate:
    """A role, and what speaks for it."""

    role: Role
    finding: str
    explained: dict[str, float]  # each variable's remaining share of its spread
    doubts: list[str] = field(default_factory=list)
    objection: str = ""  # why it is only offered, and not assumed

    def evidence(self) -> str:
        shares = ", ".join(f"{name!r} {1 - share:.1%}" for name, share in self.explained.items())
        return f"{self.finding} removes this much spread: {shares}." if shares else self.finding

    @property
    def strength(self) -> float:
        return -sum(math.log(max(share, 1e-6)) for share in self.explained.values())


@dataclass(eq=False, kw_only=True)
class Switched(Candidate):
    """A candidate whose transform was found from one variable."""

    lead: str
    switching: Switching

    @property
    def strength(self) -> float:
        """Less the cost, or sorting a vector whose sign flips would seem to explain it best."""
        return max(super().strength - self.switching.cost, 0)


def _switched(
    role: Role, lead: str, found: Switching, explained: dict[str, float], doubts: list[str]
) -> Switched:
    finding = f"One {found.symmetry.name} per draw, found from {lead!r},"
    objection = "" if found.is_alike else UNLIKE
    return Switched(role, finding, explained, doubts, objection, lead=lead, switching=found)


def role_for(action: Action, draws: xr.Dataset) -> Role:
    """`Components` for a permutation, and `Loadings` for any other transform of the columns."""
    lists: dict[str, Any] = {"within": action.within}
    if action.entry_symmetry == PERMUTATION:
        labels = next(iter(action.following("labels")), None)
        lists |= {way: action.following(way) for way in IMPLYING}
        # Two components swap alike whichever of them a lone share or contrast belongs to.
        implying = (draws[name] for name in action.following(*IMPLYING))
        lists["as_stored"] = draws.sizes[action.dims[0]] == 2 and any(
            2 not in (variable.sizes[dim] for dim in variable.dims if dim in action.dims)
            for variable in implying
        )
        return Components(action.dims, allocation=labels, exclude=action.excluded, **lists)
    name = next(name for name, symmetry in SYMMETRIES.items() if symmetry == action.entry_symmetry)
    lead, *linked = action.following("along")
    lists |= {"linked": linked, "unsigned": action.following("unsigned")}
    return Loadings(lead, action.dims, symmetry=name, **lists)


def looks_like_scores(values: Array) -> bool:
    """Scores usually have unit variance, and loadings need not."""
    return bool(0.7 < np.mean(values.astype(float) ** 2) < 1.4)


def thinned(
    draws: xr.Dataset, workers: Workers, log_density: Array | None = None
) -> tuple[xr.Dataset, Run]:
    """Few enough draws, and entries along long dims, to try every symmetry on."""
    numeric = draws[[name for name, variable in by_name(draws).items() if is_numeric(variable)]]
    n_chains, n_draws = (draws.sizes[dim] for dim in SAMPLE_DIMS)
    chains = spaced_rows(n_chains, SAMPLE_DRAWS // min(10, n_draws))
    steps = spaced_rows(n_draws, SAMPLE_DRAWS // len(chains))
    kept = {dim: spaced_rows(n, LONGEST_DIM) for dim, n in numeric.sizes.items() if n > LONGEST_DIM}
    kept |= {"chain": chains, "draw": steps}
    sample = numeric.isel(kept, missing_dims="ignore").compute()
    sample = sample.fillna(0)  # NaN is a component or a factor that is absent
    sample = sample[[name for name in sample if np.isfinite(sample.variables[name].values).all()]]
    if log_density is not None:
        log_density = log_density.reshape(n_chains, n_draws)[np.ix_(chains, steps)].ravel()
    return sample, Run(chains.repeat(len(steps)), log_density, workers)


def candidates(draws: xr.Dataset, run: Run) -> Iterator[Switched]:
    """From each axis of each variable."""
    for name, variable in run.workers.progress(by_name(draws).items(), "Looking for symmetries"):
        values = flatten(variable).astype(float)
        if values.ndim > 1 and (values == values.round()).all():
            yield from _from_labels(draws, name, run)
        elif values.ndim > 1:
            yield from _from_parameter(draws, name, run)


def components_of_labels(draws: xr.Dataset, names: Iterable[str], workers: Workers) -> list[Role]:
    """The roles that would also align the variables which switch with these labels."""
    sample, run = thinned(draws, workers)
    found = (each for name in names if name in sample for each in _from_labels(sample, name, run))
    return [each.role for each in found if each.role.action(sample)]


def _from_labels(draws: xr.Dataset, name: str, run: Run) -> Iterator[Switched]:
    labels = flatten(draws[name]).astype(float)
    names, codes = np.unique(labels, return_inverse=True)
    if not 1 < len(names) <= MOST_LABELS:
        return
    if found := find_label_switching(codes.reshape(len(labels), -1), len(names), run.workers):
        followers = [e for e in _evidence(draws, name, found, run) if e.follows and e.dims]
        if followers and names[0] in (0, 1) and np.ptp(names) == len(names) - 1:
            yield _components(draws, name, (), found, run)
        else:
            yield _switched(Allocation(name), name, found, {name: found.remaining}, [])


def _from_parameter(draws: xr.Dataset, name: str, run: Run) -> Iterator[Switched]:
    variable = draws[name]
    has_sign = bool((variable.values < 0).any())
    for dim in dict.fromkeys(event_dims(variable)):
        size = variable.sizes[dim]
        if not 1 < size <= MOST_COLUMNS:
            continue
        values = _table(variable, dim)
        symmetries: tuple[Symmetry, ...] = (PERMUTATION,)
        if has_sign and values.shape[1] >= max(size, 3):
            symmetries = (*DISCRETE, ROTATION)
        if found := find_switching(values, symmetries, run):
            build = _components if found.symmetry == PERMUTATION else _loadings
            yield build(draws, name, (dim,), found, run)
    column = flatten(variable).astype(float).reshape(len(run.chain), -1, 1)
    if has_sign and (found := find_switching(column, (SIGN,), run)):
        yield _loadings(draws, name, (), found, run)


def _table(variable: xr.DataArray, dim: str) -> Array:
    """As (sample, row, column), with the dim's entries as columns."""
    values = flatten(variable, [dim]).astype(float)
    return values.reshape(len(values), variable.sizes[dim], -1).mT


def _evidence(
    draws: xr.Dataset, lead: str, found: Switching, run: Run, has_axis: bool = True
) -> list[Evidence]:
    reach = found.symmetry.reach(found.transform.size)

    def judge(variable: xr.DataArray, transform: Transform) -> Evidence | None:
        return best_evidence(variable, transform, reach, has_axis=has_axis)

    evidence = []
    for variable in (variable for name, variable in by_name(draws).items() if name != lead):
        if (shown := judge(variable, found.transform)) and not shown.follows:
            # A chain that is stuck elsewhere adds spread that no transform removes.
            chains = np.unique(run.chain)
            rows = chains_of_like_size(flatten(variable).astype(float), run)
            kept = np.isin(chains, run.chain[rows])
            if 1 < kept.sum() < len(kept):
                again = judge(variable.isel(chain=kept), found.transform.rows(np.sort(rows)))
                shown = again if again and again.follows else shown
        evidence += [shown] if shown else []
    return evidence


def _components(
    draws: xr.Dataset, lead: str, dims: tuple[str, ...], found: Switching, run: Run
) -> Switched:
    evidence = _evidence(draws, "", found, run)
    # The lead may have further such axes, or hold contrasts, but it keeps the axis that it showed.
    followers = [e for e in evidence if e.follows and (e.name != lead or {*dims} <= {*e.dims})]
    named = dict.fromkeys([*dims, *(dim for e in followers for dim in e.dims)])
    axis = tuple(sorted(named, key=is_unnamed_dim))  # results are named after the first
    labels = [e.name for e in followers if e.way == "labels"]
    follows = {lead: "along"} | {e.name: e.way for e in followers}
    doubts = [
        f"{name!r} holds labels too: recode it with a call of its own." for name in labels[1:]
    ]
    doubts += _undecided(evidence, variables_along(draws, axis))
    explained = {lead: found.remaining} | {e.name: e.remaining for e in followers}
    return _switched(
        role_for(Action(found.symmetry, axis, follows), draws), lead, found, explained, doubts
    )


def _loadings(
    draws: xr.Dataset, lead: str, dims: tuple[str, ...], found: Switching, run: Run
) -> Switched:
    evidence = _evidence(draws, lead, found, run, bool(dims))
    own = {*event_dims(draws[lead])} - {*dims}
    followers = [e for e in evidence if e.follows and not own & {*e.dims}]
    axis = (*dims, *(dim for e in followers for dim in e.dims))
    follows = {lead: "along"} | {e.name: e.way for e in followers}
    explained = {lead: found.remaining} | {e.name: e.remaining for e in followers}
    doubts = _undecided(evidence, list(explained))
    if followers and not found.symmetry.is_finite(found.transform.size):
        doubts.append(f"{lead!r} is taken for the loadings, and so gets simple structure.")
    return _switched(
        role_for(Action(found.symmetry, axis, follows), draws), lead, found, explained, doubts
    )


def _undecided(evidence: list[Evidence], included: list[str]) -> list[str]:
    low, high = UNDECIDED
    names = [e.name for e in evidence if low <= e.remaining < high and e.name not in included]
    if not names:
        return []
    return [f"The draws cannot show whether this also moves {listing(names)}. If so, add that."]


def numbered_families(draws: xr.Dataset, run: Run) -> dict[str, list[str]]:
    """Variables such as ``mu0``, ``mu1``, ``mu2`` that swap roles with each other."""
    families = defaultdict(list)
    for name in map(str, draws):
        if parts := re.fullmatch(r"(.*?)_?(\d+)(\D*)", name):
            families[parts[1] + parts[3], draws.variables[name].shape].append((int(parts[2]), name))
    named = {stem: [name for _, name in sorted(f)] for (stem, _), f in families.items() if f[1:]}
    for names in (names for names in named.values() if len(names) <= MOST_COLUMNS):
        columns = [flatten(draws[name]).astype(float).reshape(len(run.chain), -1) for name in names]
        found = find_switching(np.stack(columns, axis=2), (PERMUTATION,), run)
        if found and found.is_alike:
            return {stem: others for stem, others in named.items() if len(others) == len(names)}
    return {}


def sparse_mixtures(draws: xr.Dataset, run: Run) -> Iterator[Switched]:
    """Mixtures whose components are mostly empty, as in a Dirichlet process.

    The empty components hold prior noise, which no permutation removes. So only each draw's
    heaviest are looked at: they must be the same few things, under labels that change.
    """
    for name, variable in by_name(draws).items():
        values = flatten(variable).astype(float)
        if values.ndim != 2 or values.min() < 0:
            continue
        if not (values == values.round()).all():
            if _is_simplex(values) and 2 < values.shape[1] <= MOST_LABELS:
                yield from _weighted_by(draws, name, event_dims(draws[name]), values, run)
        elif values.max() <= MOST_LABELS:  # labels, whose counts serve as weights
            codes = (values - min(values.min(), 1)).astype(int)
            sizes = (n for dim, n in draws.sizes.items() if dim not in draws[name].dims)
            if 2 < (size := min((n for n in sizes if n > codes.max()), default=0)) <= MOST_LABELS:
                counts = np.array([np.bincount(draw, minlength=size) for draw in codes])
                yield from _weighted_by(draws, name, [], counts / codes.shape[1], run)


def _weighted_by(
    draws: xr.Dataset, name: str, own: list[str], weights: Array, run: Run
) -> Iterator[Switched]:
    size = weights.shape[1]
    tables = {
        (str(other), dim): _table(variable, dim)
        for other, variable in by_name(draws).items()
        for dim in event_dims(variable)
        if variable.sizes[dim] == size and variable.dtype.kind == "f" and other != name
    }
    sticks = [other for (other, _), table in tables.items() if _are_sticks(table[:, 0], weights)]
    tables = {key: table for key, table in tables.items() if key[0] not in sticks}
    # Such priors favour the first labels, so the copies' densities differ.
    run = replace(run, log_density=None)
    for n_heavy in _likely_numbers(weights):
        # In a random order, or a component that stays the heaviest would seem not to switch.
        heavy = np.random.default_rng(0).permuted(np.argsort(-weights)[:, :n_heavy], axis=1)
        parts = {key: np.take_along_axis(t, heavy[:, None], 2) for key, t in tables.items()}
        for (lead, axis), part in parts.items():
            if _is_simplex(tables[lead, axis]):
                continue  # weights are alike because the heaviest were picked
            found = find_switching(part, (PERMUTATION,), run, places=heavy)
            if found and found.is_alike and _remaining(found, part, tables[lead, axis]) < EXPLAINED:
                explained = {key: _remaining(found, parts[key], tables[key]) for key in tables}
                shown = {key: x for key, x in explained.items() if x < UNDECIDED[0]}
                dims = [*own, *(dim for _, dim in shown), axis]
                follows = {n: "along" for n in variables_along(draws, dims) if n not in sticks}
                follows |= dict.fromkeys(_labels(draws, weights)[:1], "labels")
                action = Action(found.symmetry, tuple(dims), follows, excluded=tuple(sticks))
                note = f"Those shares are of the {n_heavy} heaviest of the {size} components."
                shares = {lead: explained[lead, axis]} | {n: x for (n, _), x in shown.items()}
                yield _switched(role_for(action, draws), lead, found, shares, [note])
                return


def _is_simplex(values: Array) -> bool:
    return np.allclose(values.sum(axis=-1), 1, 0, WEIGHT_TOLERANCE)


def _likely_numbers(weights: Array) -> range:
    """From the effective number of components, down to two, and never all."""
    effective = round(float(np.median(1 / (weights**2).sum(axis=1))))
    return range(min(max(effective, 2), weights.shape[1] - 1), max(effective - 3, 1), -1)


def _remaining(found: Switching, part: Array, whole: Array) -> float:
    """The spread of the heavy components once aligned, as a share of any component's before."""
    before = deviations(whole).sum() / whole.shape[2]
    after = deviations(found.transform.move(part, [2])).sum() / part.shape[2]
    return float(after / before) if before else 1.0


def _are_sticks(fractions: Array, weights: Array) -> bool:
    """Whether the weights come from breaking a stick at these fractions, which cannot follow."""
    broken = fractions[:, 1:] * np.cumprod(1 - fractions[:, :-1].clip(0, 1), axis=1)
    pieces, weights = np.c_[fractions[:, 0], broken][:, :-1], weights[:, :-1]
    # Only their ratios count, as a truncated process is often scaled to sum to 1.
    totals = pieces.sum(axis=1, keepdims=True), weights.sum(axis=1, keepdims=True)
    return np.allclose(pieces * totals[1], weights * totals[0], 0, WEIGHT_TOLERANCE)


def _labels(draws: xr.Dataset, weights: Array) -> list[str]:
    """The variables whose labels, from 0 or 1, fall on the components that are heavy."""
    found, size = [], weights.shape[1]
    for name, variable in by_name(draws).items():
        values = flatten(variable).reshape(len(weights), -1).astype(float)
        if values.shape[1] > 1 and (values == values.round()).all():
            for base in (b for b in (0, 1) if b <= values.min() and values.max() < b + size):
                chosen = np.take_along_axis(weights, values.astype(int) - base, 1)
                if chosen.mean() > UNDECIDED[0] * (weights**2).sum(axis=1).mean():
                    found.append(str(name))
    return found


def nested(draws: xr.Dataset, chosen: Sequence[Switched], run: Run) -> Iterator[Switched]:
    """Switching that differs by group or cluster, in variables that the chosen roles leave."""
    draws = _aligned(draws, chosen)
    done = {name for found in chosen for name, x in found.explained.items() if x < EXPLAINED}
    for name, variable in by_name(draws).items():
        dims = event_dims(variable)
        if name in done or variable.dtype.kind != "f" or not 1 < len({*dims}) == len(dims):
            continue
        for dim in sorted(dims, key=draws.sizes.__getitem__):
            if inner := _in_each(draws, name, dim, run):
                done |= {*inner.role.variables(draws)}
                yield inner
                break


def _aligned(draws: xr.Dataset, chosen: Sequence[Switched]) -> xr.Dataset:
    for found in chosen:
        action = found.role.action(draws)
        if (
            action
            and action.following("along")
            and action.size(draws) == found.switching.transform.size
        ):
            point = {name: flatten(draws[name]) for name in action.following("along")}
            moved = action.mover(draws)(point, found.switching.transform).items()
            draws = draws.assign({n: per_draw(x, draws, *event_dims(draws[n])) for n, x in moved})
    return draws


def _in_each(draws: xr.Dataset, name: str, dim: str, run: Run) -> Switched | None:
    if not 1 < draws.sizes[dim] <= MOST_COLUMNS:
        return None
    own = draws[[n for n in variables_along(draws, [dim]) if draws[n].dims.count(dim) == 1]]
    seen = []
    for entry in spaced_rows(draws.sizes[dim], TRIED_ENTRIES):
        part = own.isel({dim: entry}, drop=True)
        alike = (each for each in _from_parameter(part, name, run) if not each.objection)
        actions = ((each, each.role.action(part)) for each in alike)
        if not (with_axis := [(each, a) for each, a in actions if a and a.dims]):
            return None
        seen.append(max(with_axis, key=lambda pair: pair[0].strength))
    if len({action.dims[0] for _, action in seen}) > 1:
        return None
    found, action = max(seen, key=lambda pair: sum(pair[1].reach(draws)))
    note = f"Each entry of {dim!r} has a transform of its own."
    return replace(
        found, role=role_for(action.separately(draws, dim), draws), doubts=[note, *found.doubts]
    )
