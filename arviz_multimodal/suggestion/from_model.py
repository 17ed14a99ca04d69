"""The likelihood's symmetries, found by trying them. No chain need have switched."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, product

import numpy as np
import xarray as xr

from arviz_multimodal.action import Action
from arviz_multimodal.alignment.aligning import as_table
from arviz_multimodal.data.draws import event_dims, flatten, is_unnamed_dim
from arviz_multimodal.errors import listing
from arviz_multimodal.model.invariance import Choice, Probe, extended
from arviz_multimodal.model.orbits import needs_redrawing
from arviz_multimodal.roles import Role
from arviz_multimodal.roles.base import variables_along
from arviz_multimodal.suggestion.candidates import looks_like_scores, role_for
from arviz_multimodal.symmetry import PERMUTATION, ROTATION, SIGN, SIGNED_PERMUTATION, Symmetry
from arviz_multimodal.symmetry._views import agree

MOST_COLUMNS = 100
APART = 0.9  # of draws in their chain's own order. Two replicates are in it half of the time.
SYMMETRIES = (ROTATION, SIGNED_PERMUTATION, PERMUTATION, SIGN)  # from the largest
BROKEN = (
    "The likelihood also keeps any {}, but the prior does not. Removing that would undo what the "
    "prior says of each entry."
)

Axis = tuple[str, tuple[str, ...]]  # a variable, with one of its dims or with none


@dataclass(eq=False)
class Tested:
    """A role whose action keeps the likelihood."""

    role: Role
    action: Action
    is_exact: bool
    doubts: list[str]
    recomputed: list[str]  # what the role does not name, but the model gives for an aligned draw

    def evidence(self) -> str:
        prior = "So is the prior." if self.is_exact else "The prior is not, so the copies differ."
        moves = f"{self.action.symmetry.name} of {listing(self.action.follows)}"
        moves += f", solving for {listing(self.action.solved)}" if self.action.views else ""
        return f"Tested: the likelihood is unchanged by any {moves}. {prior}"


def find_symmetries(probe: Probe, sample: xr.Dataset) -> list[Tested]:
    """The largest symmetry of each axis, but no continuous one that the prior pins down."""
    if probe.likelihood not in probe.density.source.terms:
        return []
    active = [name for name in probe.density.free if probe.matters(name)]
    found: list[Tested] = []
    targets = [s.target for s in probe.views.solved if {*s.view.stored} & {*active}]
    for size, axes in _axes(probe, [*active, *targets]).items():
        found += _largest_symmetries(probe, found, axes, active, SYMMETRIES if size else (SIGN,))
    # The likelihood keeps any change to a mixture of latent effects, so the prior must tell.
    idle, whole = [n for n in probe.density.free if n not in active], probe.of_posterior()
    for axes in _axes(probe, idle).values():
        axes = [axis for axis in axes if axis[1] and _stay_apart(sample, *axis)]
        found += _largest_symmetries(whole, found, axes, idle, (PERMUTATION,))
    # Clusters are put in order before what lies within them.
    return sorted(found, key=lambda each: (len(each.action.within), not _permutes(probe, each)))


def _axes(probe: Probe, names: list[str]) -> dict[int, list[Axis]]:
    """By rising size, each variable with each short dim of its own; then, under 0, with none."""
    names = [name for name in names if probe.density.support.get(name) != "discrete"]
    pairs = [(name, dim) for name in names for dim in dict.fromkeys(event_dims(probe.draws[name]))]
    found: dict[int, list[Axis]] = defaultdict(list)
    for name, dim in sorted(pairs, key=lambda pair: probe.draws.sizes[pair[1]]):
        if 1 < (size := probe.draws.sizes[dim]) <= MOST_COLUMNS:
            found[size].append((name, (dim,)))
    whole = sorted(names, key=lambda name: not event_dims(probe.draws[name]))
    return {**found, 0: [(name, ()) for name in whole]}


def _permutes(probe: Probe, found: Tested) -> bool:
    return found.action.reach(probe.draws).only_permutes


def _is_open(probe: Probe, found: list[Tested], lead: str, dims: tuple[str, ...]) -> bool:
    """Whether no symmetry has this axis yet, nor flips this variable."""
    if dims:
        return not any({*dims} & {*each.action.dims} for each in found)
    return all(_permutes(probe, each) for each in found if lead in each.action.moved)


def _stay_apart(sample: xr.Dataset, name: str, dims: tuple[str, ...]) -> bool:
    """Whether a variable's columns keep one order within each chain, as mere replicates do not."""
    if name not in sample or sample[name].dims.count(dims[0]) > 1:
        return False
    table = as_table(sample[name], dims)[1].astype(float)
    chains = table.reshape(sample.sizes["chain"], -1, *table.shape[1:])
    scores = chains.mean(axis=1, keepdims=True).mT @ chains
    order = PERMUTATION.match(scores.reshape(-1, *scores.shape[2:])).permutation
    return bool((order == np.arange(order.shape[1])).all(axis=1).mean() > APART)


def _largest_symmetries(
    probe: Probe,
    earlier: list[Tested],
    axes: list[Axis],
    names: list[str],
    symmetries: tuple[Symmetry, ...],
) -> list[Tested]:
    """For axes of one size, several of which may turn out to be the same."""
    found = list(earlier)
    noted: list[tuple[str, str]] = []
    for symmetry in symmetries:
        broken: list[Action] = []
        for search, (lead, dims) in product((_directly, _with_views, _by_solving), axes):
            if not _is_open(probe, found, lead, dims) or any({*dims} & {*a.dims} for a in broken):
                continue
            taken = {dim for each in found for dim in each.action.dims}
            start = Action(symmetry, dims, {lead: "along"})
            completions = search(probe, start, _followers(probe, lead, names))
            if (action := next((a for a in completions if not taken & {*a.dims}), None)) is None:
                continue
            if _flips_within(probe, action):
                continue
            action = _with_hyperparameters(probe, action, taken)
            is_exact = not probe.largest_change(action, *probe.prior)
            if not (is_exact or _has_copies(probe, action)):
                continue
            if is_exact or action.is_finite(probe.draws) or needs_redrawing(probe, action):
                action = _with_lead(probe.draws, _with_derived(probe, action))
                action = _by_group(probe, action, is_exact)
                doubts = [doubt for dim, doubt in noted if dim in action.dims][:1]
                recomputed = [*action.solved, *probe.outdated(action)]
                found.append(
                    Tested(role_for(action, probe.draws), action, is_exact, doubts, recomputed)
                )
            else:
                broken.append(action)
                noted += [(dim, BROKEN.format(symmetry.name)) for dim in action.dims]
    return found[len(earlier) :]


def _followers(probe: Probe, lead: str, names: list[str]) -> list[str]:
    """A scalar leads last, so whatever an earlier variable takes part in has been found."""
    if event_dims(probe.draws[lead]):
        return [name for name in names if name != lead]
    return [name for name in names[names.index(lead) + 1 :] if not event_dims(probe.draws[name])]


def _can_lead(probe: Probe, start: Action) -> bool:
    is_free = start.lead in probe.density.free
    return is_free and Choice("along", start.dims) in probe.choices(start.lead, start)


def _directly(probe: Probe, start: Action, others: list[str]) -> Iterable[Action]:
    return probe.completions(start, others) if _can_lead(probe, start) else ()


def _with_views(probe: Probe, start: Action, others: list[str]) -> Iterable[Action]:
    """A free variable still follows directly, but others are solved for."""
    if not _can_lead(probe, start):
        return ()
    view_sets = probe.views.combinations(start, absorbing=False)
    kept = (views for views in view_sets if all(start.lead not in view.stored for view in views))
    return probe.completions(start, others, kept)


def _by_solving(probe: Probe, start: Action, others: list[str]) -> Iterator[Action]:
    """A Deterministic leads."""
    for solved in (each for each in probe.views.solved if each.target == start.lead):
        for view in probe.views.along(solved, start):
            viewed = replace(start, views=(view,))
            more = (probe.views.combinations(viewed, absorbing=a) for a in (False, True))
            yield from probe.completions(viewed, others, chain([()], *more))


def _flips_within(probe: Probe, action: Action) -> bool:
    """Whether its flips belong to another axis, such as each cluster's own factors."""
    draws, signed = probe.draws, action.following("along")
    if action.symmetry != SIGNED_PERMUTATION or action.views:
        return False
    for dim in {*event_dims(draws[action.lead])} - {*action.dims}:
        if all(draws[name].dims.count(d) == 1 for name in signed for d in (dim, action.name)):
            finer = Action(action.symmetry, (dim,), dict.fromkeys(signed, "along"))
            is_short = 1 < draws.sizes[dim] <= MOST_COLUMNS
            if is_short and not probe.largest_change(finer.separately(draws, action.name)):
                return True
    return False


def _has_copies(probe: Probe, action: Action) -> bool:
    """Whether any move stays possible. A triangular or ordered variable has had them ruled out."""
    point, rows = probe.moved(action)
    is_moved = (point[action.lead] != probe.point[action.lead][rows]).reshape(len(rows), -1)
    return bool(np.isfinite(probe.changes(point, rows, *probe.prior))[is_moved.any(axis=1)].any())


def _by_group(probe: Probe, action: Action, is_exact: bool) -> Action:
    """With a transform for each group or cluster, unless the model ties them together."""
    if action.views:
        return action
    draws = probe.draws
    within: list[str] = []
    own = [dim for dim in event_dims(draws[action.lead]) if dim not in action.dims]
    terms = (*probe.compared, *(probe.prior if is_exact else ()))
    for dim in sorted(own, key=draws.sizes.__getitem__)[: len(own) - (not action.dims)]:
        is_shared = all(draws[name].dims.count(dim) == 1 for name in action.follows)
        if is_shared and 1 < draws.sizes[dim] <= MOST_COLUMNS:
            apart = action.separately(draws, [*within, dim])
            if not (probe.largest_change(apart, *dict.fromkeys(terms)) or probe.strays(apart)):
                within.append(dim)
    return action.separately(draws, within)


def _with_hyperparameters(probe: Probe, action: Action, taken: set[str]) -> Action:
    """Let each variable that the likelihood ignores follow in the way that best keeps the prior."""
    others = [name for name in probe.density.free if name not in action.moved]
    idle = [name for name in others if name in action.absorbed or not probe.matters(name)]
    ways = {
        name: [way for way in probe.choices(name, action) if not (way and taken & {*way.dims})]
        or [None]
        for name in idle
    }
    chosen = {name: ways[name][0] for name in idle}

    def change(trial: Action) -> float:
        return float(probe.changes_under(trial, *probe.prior).mean())

    for name in idle:
        if len(ways[name]) > 1:
            chosen[name] = min(
                ways[name], key=lambda c: change(extended(action, chosen | {name: c}))
            )
    best = extended(action, chosen)
    for view in probe.views.candidates(action) if idle and change(best) else ():
        if {*view.stored} <= {*idle} - {*best.solved} and not view.parents:
            rest = {name: way for name, way in chosen.items() if name not in view.stored}
            trial = replace(extended(action, rest), views=(view, *best.views))
            if change(trial) < change(best):
                best, chosen = trial, rest
    return best


def _with_derived(probe: Probe, action: Action) -> Action:
    """Let each Deterministic follow as the model shows it to. Exclude what is left on the axis."""
    size = action.size(probe.draws)
    elements = action.symmetry.sample(size, probe.n_rows, np.random.default_rng(0))
    derived = probe.derived.at(action.mover(probe.draws)(probe.point, elements))
    chosen: dict[str, Choice | None] = {}
    for name in derived.keys() - {*action.follows}:
        fitting = (
            choice
            for choice in [None, *probe.choices(name, action)]
            if agree(derived[name], probe.following(action, name, choice, elements))
        )
        chosen[name] = next(fitting, None)
    action = extended(action, dict(sorted(chosen.items())))
    known = {*probe.density.free, *derived} - {*action.follows}
    stuck = tuple(name for name in variables_along(probe.draws, action.dims) if name in known)
    return replace(action, excluded=stuck)


def _with_lead(draws: xr.Dataset, action: Action) -> Action:
    """Put the likeliest loadings first. A row's length varies alike in every orientation."""

    def rank(name: str) -> tuple[bool, bool, float]:
        axes, values = action.axes(draws[name]), flatten(draws[name]).astype(float)
        if len(axes) > 1 or values.ndim < 2 + len(axes):
            return True, True, np.inf
        lengths = np.sqrt((values**2).sum(axis=tuple(axes)))
        noise = lengths.var(axis=0).sum() / (lengths**2).mean(axis=0).sum()
        return False, looks_like_scores(values), noise

    lead = min(action.following("along"), key=rank)
    # Results are named after the first dim, which must be of the full size.
    size = draws.sizes[action.dims[0]] if action.dims else 0
    dims = sorted(action.dims, key=lambda dim: (draws.sizes[dim] != size, is_unnamed_dim(dim)))
    return replace(action, dims=tuple(dims), follows={lead: "along", **action.follows})
