"""Candidates that shift or scale: positions and factorizations.

A proper prior always breaks those symmetries, and an ordinary correlation imitates them. So they
are assumed only where the model confirms them, or where the draws switch as well.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, islice, permutations

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.action import Action
from arviz_multimodal.alignment.aligning import as_table
from arviz_multimodal.alignment.evidence import deviations
from arviz_multimodal.alignment.stored import read_transform
from arviz_multimodal.context import Context
from arviz_multimodal.data.draws import by_name, event_dims, flatten, is_sampled
from arviz_multimodal.errors import silenced
from arviz_multimodal.model.invariance import Probe
from arviz_multimodal.roles import Factorization, Positions, Role
from arviz_multimodal.suggestion.candidates import EXPLAINED, UNLIKE, Candidate
from arviz_multimodal.suggestion.switching import DISCRETE, Run, Switching, find_switching
from arviz_multimodal.symmetry import ROTATION

MOST_PROPOSALS = 24  # of each kind
MOST_PROPOSED_AXES = 10
WORTH_ASSUMING = 0.5  # the share of a smaller symmetry's remaining spread that a larger may leave
DRIFTS = 4  # the variance of a free centre's distance, over what independent noise gives it

Axes = Sequence[tuple[str, ...]]  # each with all the names that it has


def shown_proposals(sample: xr.Dataset, run: Run) -> Iterator[Candidate]:
    """Those that bring the draws of each of their variables together, the smallest first."""
    for role, action in _proposed(sample):
        shifts = action.reach(sample).shifts
        found = _turning_and_drifting(action, sample, run) if shifts else None
        if shifts and not found:
            continue
        remaining = remaining_spread(role, sample)
        if remaining and max(remaining.values()) < EXPLAINED:
            found = found or _switching_terms(action, sample, run)
            objection = "correlated variables do so too, and the terms never switch"
            if found:
                objection = "" if found.is_alike else UNLIKE
            yield Candidate(role, f"One {action.symmetry.name} per draw", remaining, [], objection)


def tested_proposals(
    probe: Probe, sample: xr.Dataset, tested: Iterable[Action]
) -> Iterator[Candidate]:
    """Those that keep the likelihood, where the prior says the same of every entry.

    What was ``tested`` to turn together may shift together too, whatever its dims are called.
    """
    free = sample[[name for name in sample if name in probe.density.free]]
    turning = (action.dims for action in tested if action.symmetry == ROTATION)
    axes = [tuple(dim for dim in dims if dim in free.dims) for dims in turning]
    for role, action in _proposed(free, axes):
        names = list(action.follows)
        if not all(map(probe.matters, names)):
            continue
        alike = all(probe.is_exchangeable(name) for name in names)
        if alike and not probe.largest_change(role.action(probe.draws) or action):
            finding = f"Tested: the likelihood is unchanged. One {action.symmetry.name} per draw"
            yield Candidate(role, finding, remaining_spread(role, sample))


def improves_on(proposal: Candidate, other: Role, sample: xr.Dataset) -> bool:
    """Whether it brings the draws much closer together than a role on the same variables.

    A shift has been shown apart, so against a role without one it need only harm no variable.
    """
    before, after = remaining_spread(other, sample), proposal.explained
    ratios = [max(after[name], 1e-12) / before[name] for name in after if before.get(name)]
    own, rival = proposal.role.action(sample), other.action(sample)
    if own and rival and own.reach(sample).shifts > rival.reach(sample).shifts:
        return max(ratios, default=1) < 1
    return bool(ratios and np.exp(np.log(ratios).mean()) < WORTH_ASSUMING)


def _proposed(sample: xr.Dataset, axes: Axes = ()) -> Iterator[tuple[Role, Action]]:
    for roles in (possible_factorizations(sample), possible_positions(sample, axes)):
        for role in islice(roles, MOST_PROPOSALS):
            if action := role.action(sample):
                yield role, action


def possible_factorizations(draws: xr.Dataset) -> Iterator[Role]:
    """Matrices with short axes of one size: each pair, all, and all with a vector."""
    matrices, vectors = defaultdict(list), defaultdict(list)
    for name, variable in by_name(draws).items():
        dims = event_dims(variable) if is_sampled(variable) and variable.dtype.kind == "f" else []
        for dim in dims:
            size = variable.sizes[dim]
            if len(dims) == 1:
                vectors[size].append((str(name), dim))
            elif size**2 <= math.prod(variable.sizes[each] for each in dims):
                matrices[size].append((str(name), dim))
    for size, axes in matrices.items():
        groups = [*map(list, combinations(axes, 2)), *[axes] * (len(axes) > 2)]
        groups += [[*axes, weights] for weights in vectors[size] if len(axes) > 1]
        for group in groups:
            names, named = zip(*group, strict=True)
            if all(len({*draws[name].dims} & {*named}) == names.count(name) == 1 for name in names):
                for symmetry in ["scale", "linear"][: 1 + (len(names) == 2 and size > 1)]:
                    yield Factorization(names, list(dict.fromkeys(named)), symmetry=symmetry)


def possible_positions(draws: xr.Dataset, axes: Axes = ()) -> Iterator[Role]:
    """Each tall matrix, with the other variables along its short dim or that dim's ``axes``."""
    signed = [
        str(name)
        for name, v in by_name(draws).items()
        if is_sampled(v) and v.dtype.kind == "f" and (v.data < 0).any()
    ]
    for name in signed:
        dims = event_dims(draws.variables[name])
        for item, axis in permutations(dims) if len({*dims}) == len(dims) == 2 else ():
            if draws.sizes[axis] <= min(MOST_PROPOSED_AXES, draws.sizes[item] - 2):
                same = next((each for each in axes if axis in each), (axis,))
                linked = [
                    n for n in signed if n != name and sum(d in same for d in draws[n].dims) == 1
                ]
                for scale in (False, True):
                    yield Positions(name, item, same, linked=linked, scale=scale)


def _turning_and_drifting(action: Action, sample: xr.Dataset, run: Run) -> Switching | None:
    """How points turn, if they are also seen to shift.

    Effects that share an uncertain mean only shift. Loadings only turn, so their centre keeps its
    distance from the origin.
    """
    points = as_table(sample[action.lead], action.dims)[1].astype(float)
    _, n_points, n_axes = points.shape
    size = np.sqrt(points.var(axis=1).sum(axis=1))[:, None, None]
    points = points / np.where(size > 0, size, 1)
    centre = points.mean(axis=1, keepdims=True)
    if (found := find_switching(points - centre, (*DISCRETE, ROTATION), run)) is None:
        return None
    distance = np.linalg.norm(centre[:, 0], axis=1)
    by_noise = found.transform.move(points - centre, [2]).var(axis=0).sum() / n_points**2
    if_free = distance.mean() / np.sqrt(2 * n_axes)  # the sd of a normal vector's length
    drifts = distance.var() > DRIFTS * by_noise / n_axes and distance.std() > if_free / 2
    return found if drifts else None


def _switching_terms(action: Action, sample: xr.Dataset, run: Run) -> Switching | None:
    """How the first factor's columns switch, once they are freed of scale or of all but a turn."""
    columns: Array = as_table(sample[action.lead], action.dims)[1].astype(float)
    if action.reach(sample).mixes:
        left, _, right = np.linalg.svd(columns, full_matrices=False)
        return find_switching(left @ right, (*DISCRETE, ROTATION), run)
    length = np.linalg.norm(columns, axis=1, keepdims=True)
    return find_switching(columns / np.where(length > 0, length, 1), DISCRETE, run)


def remaining_spread(role: Role, sample: xr.Dataset) -> dict[str, float]:
    """By variable, the spread once aligned, as a share of that before. Empty if it cannot be."""
    action = role.action(sample)
    if action is None:
        return {}
    names = [name for name, way in action.follows.items() if way != "labels"]
    context = Context(sample[list(action.follows)], {"n_jobs": 1, "progressbar": False})
    try:
        with silenced():
            groups = context.apply(role, role.aligner)
    except ValueError:
        return {}
    matrices = read_transform(action, groups["alignment"]).matrix()
    resizes = not np.allclose(np.abs(np.linalg.det(matrices)), 1)
    remaining = {}
    for name in names:
        raw, aligned = (
            flatten(each[name]).astype(float) for each in (sample, groups[context.aligned_group])
        )
        if resizes:  # the aligned draws have a size by convention
            aligned = aligned * np.sqrt(np.mean(raw**2) / np.mean(aligned**2))
        before = deviations(raw).sum()
        remaining[name] = float(deviations(aligned).sum() / before) if before else 1.0
    return remaining
