"""Roles that are proposed from shapes alone, and whether anything bears them out.

These are the symmetries that shift or scale. A proper prior always breaks those, so they are
proposed only where a smaller symmetry does not explain the draws.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Workers
from arviz_multimodal.action import Action
from arviz_multimodal.alignment.aligning import as_table
from arviz_multimodal.alignment.evidence import deviations
from arviz_multimodal.alignment.stored import read_transform
from arviz_multimodal.context import Context
from arviz_multimodal.data.draws import flatten
from arviz_multimodal.errors import MultimodalWarning
from arviz_multimodal.model.invariance import Probe
from arviz_multimodal.roles import Role
from arviz_multimodal.roles.periodic import apparent_angles
from arviz_multimodal.suggestion.shapes import possible_factorizations, possible_positions
from arviz_multimodal.suggestion.switching import DISCRETE, EXPLAINED, find_switching
from arviz_multimodal.symmetry import ROTATION

MOST_PROPOSALS = 24  # of each class
WORTH_ASSUMING = 0.5  # the share of a smaller symmetry's remaining spread that a larger may leave
DRIFTS = 5  # the variance of a free centre, over that of the mean of independent points


@dataclass(eq=False)
class Proposal:
    role: Role
    action: Action
    remaining: dict[str, float]  # each variable's share of its spread, once aligned
    is_tested: bool = False
    doubts: list[str] = field(default_factory=list)

    def evidence(self) -> str:
        shares = ", ".join(f"{name!r} {1 - share:.1%}" for name, share in self.remaining.items())
        found = f"One {self.action.symmetry.name} per draw removes this much spread: {shares}."
        return f"Tested: the likelihood is unchanged. {found}" if self.is_tested else found

    def improves_on(self, other: Role, sample: xr.Dataset) -> bool:
        """Whether it brings the draws much closer together than a role on the same variables.

        A shift has been shown apart, so against a role without one it need only harm no variable.
        """
        before, rival = remaining_spread(other, sample), other.action(sample)
        shared = [name for name in self.remaining if before.get(name)]
        ratios = [max(self.remaining[name], 1e-12) / before[name] for name in shared]
        if rival and self.action.reach(sample).shifts > rival.reach(sample).shifts:
            return max(ratios, default=1) < 1
        return bool(ratios and np.exp(np.log(ratios).mean()) < WORTH_ASSUMING)


def shown_proposals(sample: xr.Dataset, workers: Workers) -> Iterator[Proposal]:
    """Those that bring the draws of each of their variables together, the smallest first."""
    for role, action in _proposed(sample):
        reach = action.reach(sample)
        if reach.shifts and reach.mixes and not _turn_and_drift(action, sample, workers):
            continue
        remaining = remaining_spread(role, sample)
        # An angle is proposed on the evidence of its seam, and its labels may switch besides.
        is_angle = reach.shifts and not reach.mixes
        if remaining and max(remaining.values()) < (1 if is_angle else EXPLAINED):
            yield Proposal(role, action, remaining)


def tested_proposals(probe: Probe, sample: xr.Dataset) -> Iterator[Proposal]:
    """Those that keep the likelihood, where the prior says the same of every entry."""
    for role, action in _proposed(sample):
        names = list(action.follows)
        if not ({*names} <= {*probe.density.free} and all(map(probe.matters, names))):
            continue
        alike = all(probe.is_exchangeable(name) for name in names)
        if alike and not probe.largest_change(role.action(probe.draws) or action):
            yield Proposal(role, action, remaining_spread(role, sample), is_tested=True)


def _proposed(sample: xr.Dataset) -> Iterator[tuple[Role, Action]]:
    for propose in (possible_factorizations, possible_positions, apparent_angles):
        for role in islice(propose(sample), MOST_PROPOSALS):
            if action := role.action(sample):
                yield role, action


def _turn_and_drift(action: Action, sample: xr.Dataset, workers: Workers) -> bool:
    """Whether points are seen both to turn and to shift.

    Effects that share an uncertain mean only shift. Loadings only turn, so their centre keeps its
    distance from the origin.
    """
    points = as_table(sample[action.lead], action.dims)[1].astype(float)
    _, n_points, n_axes = points.shape
    size = np.sqrt(points.var(axis=1).sum(axis=1))[:, None, None]
    points = points / np.where(size > 0, size, 1)
    centre = points.mean(axis=1, keepdims=True)
    found = find_switching(points - centre, (*DISCRETE, ROTATION), sample.sizes["chain"], workers)
    if found is None:
        return False
    distance = np.linalg.norm(centre[:, 0], axis=1)
    by_noise = found.transform.move(points - centre, [2]).var(axis=0).sum() / n_points**2
    if_free = distance.mean() / np.sqrt(2 * n_axes)  # the sd of a normal vector's length
    return bool(np.mean(distance**2) > DRIFTS * by_noise and distance.std() > if_free / 2)


def remaining_spread(role: Role, sample: xr.Dataset) -> dict[str, float]:
    """By variable, the spread once aligned, as a share of that before. Empty if it cannot be."""
    action = role.action(sample)
    if action is None:
        return {}
    names = [name for name, way in action.follows.items() if way != "labels"]
    context = Context(sample[list(action.follows)], {"n_jobs": 1, "progressbar": False})
    try:
        with warnings.catch_warnings(action="ignore", category=MultimodalWarning):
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
