"""The modes' masses, by one ladder: each rung is tried when the last cannot answer.

1. Shares of the draws, if they were resampled or the chains cross.
2. Bridge sampling, if there is a model.
3. Reciprocal importance sampling, from a stored log density.
4. A bound, which sets negligible modes aside. The others then climb the ladder again.
"""

from dataclasses import dataclass, replace

import numpy as np

from arviz_multimodal._runtime import Array, serial_blas
from arviz_multimodal._runtime.passes import spaced_rows
from arviz_multimodal.data.draws import flatten
from arviz_multimodal.data.weights import share_ess
from arviz_multimodal.multimodality._mixing import (
    UNSETTLED,
    chains_cross,
    chains_lie_apart,
    indicator_ess,
)
from arviz_multimodal.multimodality.explored import is_searched
from arviz_multimodal.multimodality.finding._unsettled import SHORTEST_CHAIN
from arviz_multimodal.multimodality.orientations.copies import Copies
from arviz_multimodal.multimodality.orientations.ranking import Ranking
from arviz_multimodal.multimodality.subjects import Subjects
from arviz_multimodal.multimodality.weighing._bound import (
    MOST_DRAWS,
    NEGLIGIBLE,
    Bounds,
    Cloud,
    log_mass_bounds,
)
from arviz_multimodal.multimodality.weighing._masses import Declined, masses
from arviz_multimodal.multimodality.weighing.integrals import (
    TOO_ROUGH,
    Integrals,
    check_consistent,
)
from arviz_multimodal.multimodality.weighing.stored_mass import StoredDensity

VISITED_ONLY = (
    "No role was given, so a symmetric copy of a mode has mass only if a chain visited it."
)
ONE_MODE = "The chains disagree, and are taken to be in one mode only because no valley shows."
PRECISE_SHARE = 0.01  # a standard error that bridge sampling would do little to improve on


@dataclass(frozen=True)
class Weights:
    """Each mode's mass and its standard error, how they were found, and why if they are NaN."""

    mass: Array
    error: Array
    method: str
    log_density: str = "not needed"
    assumes: str = ""
    reason: str = ""
    negligible: Array | None = None  # modes whose mass is 0, and whose error is an upper bound
    rank: Array | None = None  # the best evidence of their order, where masses are NaN
    heaviest_known: bool = True

    @property
    def order(self) -> Array:
        """The modes, the heaviest first."""
        rank = np.zeros(len(self.mass)) if self.rank is None else self.rank
        return np.lexsort((-rank, -np.nan_to_num(self.mass, nan=1)))


def unknown_weights(label: Array, reason: str) -> Weights:
    """No masses, and the modes by their shares."""
    counts = np.bincount(label[label != UNSETTLED])
    unknown = np.full(len(counts), np.nan)
    return Weights(
        unknown, unknown, "none", "none", reason=reason, rank=counts, heaviest_known=False
    )


@dataclass(frozen=True)
class Ladder:
    subjects: Subjects
    copies: Copies | None
    ranking: Ranking
    stored: StoredDensity

    @serial_blas()
    def weigh(self, label: Array) -> Weights:
        try:
            return self._estimate(label)
        except Declined as declined:
            return self._bound(label, declined)

    def _estimate(self, label: Array) -> Weights:
        if not label.max():
            return self._single(label)
        counted, density = self._from_shares(label), self.subjects.context.density
        if counted and (counted.error.max() <= PRECISE_SHARE or counted.method != "share"):
            return counted
        rungs = [self._from_model] if density and density.is_complete else []
        refusals = []
        for rung in rungs + ([] if counted else [self._from_stored]):
            try:
                found = rung(label)
            except Declined as declined:
                refusals.append(declined)
            else:
                return counted if counted and counted.error.max() < found.error.max() else found
        if not counted:
            raise refusals[0]
        return counted

    def _single(self, label: Array) -> Weights:
        """Chains that lie apart within the mode may be in several, which overlap."""
        n_chains, subjects = self.subjects.chain[-1] + 1, self.subjects
        is_whole = (label != UNSETTLED).all() and len(label) >= SHORTEST_CHAIN * n_chains
        is_comparable = is_whole and not self.ranking.is_weighted
        if is_comparable and any(chains_lie_apart(x, n_chains) for x in subjects.compared.values()):
            return Weights(np.ones(1), np.full(1, np.nan), "single mode", assumes=ONE_MODE)
        return Weights(np.ones(1), np.zeros(1), "single mode")

    def _from_shares(self, label: Array) -> Weights | None:
        if self.ranking.rotations or (self.copies and self.copies.differ):
            return None  # shares leave out the copies that no chain visited
        share = np.bincount(label[label != UNSETTLED]) / np.sum(label != UNSETTLED)
        if (origin := self.subjects.context.resampled_from()) is not None:
            error = np.sqrt(share * (1 - share) / share_ess(label, origin))
            return Weights(share, error, "weighted share")
        if chains_cross(label, self.subjects.chain):
            return Weights(share, np.sqrt(share * (1 - share) / indicator_ess(label)), "share")
        return None

    def _from_model(self, label: Array) -> Weights:
        integrals = Integrals(self.subjects, self.copies, label, self.ranking.rotations).by_mode()
        check_consistent(integrals)
        values, errors = np.array([integral[:2] for integral in integrals]).T
        assumes = "" if self.subjects.actions else VISITED_ONLY
        return Weights(*masses(values, errors, TOO_ROUGH), "bridge sampling", "model", assumes)

    def _from_stored(self, label: Array) -> Weights:
        mass, error = self.stored.masses(self.subjects, label, self.ranking.copies)
        return Weights(mass, error, "log density", self.stored.density.source, self.stored.assumes)

    def _bound(self, label: Array, declined: Declined) -> Weights:
        n_modes, source = label.max() + 1, self.ranking.log_density.source
        reason = f"Chains rarely cross between modes, and no mass was estimated: {declined}."
        if self.subjects.context.model is None:
            reason += " To weigh the modes with the model's own prior and likelihood, pass model=."
        found = unknown_weights(label, reason)
        if (bounds := self._log_mass_bounds(label)) is None:
            return found
        is_lighter = bounds.upper < 0
        if declined.outweighed is not None:
            is_lighter = max(is_lighter, declined.outweighed, key=np.sum)
        rank = np.lexsort((bounds.estimate, ~is_lighter)).argsort()
        negligible = bounds.upper < np.log(NEGLIGIBLE)
        if not negligible.any():
            return replace(
                found, log_density=source, rank=rank, heaviest_known=sum(~is_lighter) == 1
            )
        # A last entry of UNSETTLED keeps those draws so.
        rest = self.weigh(
            np.r_[np.where(negligible, UNSETTLED, np.cumsum(~negligible) - 1), UNSETTLED][label]
        )
        mass, error = np.zeros(n_modes), np.exp(bounds.upper.clip(max=0))
        mass[~negligible], error[~negligible] = (
            rest.mass,
            np.hypot(rest.error, error[negligible].sum()),
        )
        rank = np.where(negligible, rank - n_modes, 0)
        rank[~negligible] = np.argsort(rest.order[::-1])
        negligible[~negligible] = False if rest.negligible is None else rest.negligible
        if len(rest.mass) == 1:
            rest = replace(rest, method="bound", log_density=source)
        return replace(rest, mass=mass, error=error, negligible=negligible, rank=rank)

    def _log_mass_bounds(self, label: Array) -> Bounds | None:
        if self.ranking.log_density.values is None:
            return None
        context, clouds = self.subjects.context, []
        names = context.density.free if context.density else self.stored.free_names
        for mode in range(label.max() + 1):
            rows = np.flatnonzero(label == mode)
            weighed = self.copies.weigh(rows) if self.copies and self.copies.differ else None
            turned = self.ranking.rotations and self.ranking.rotations.weigh(rows)
            rows = rows if turned else rows[self.ranking.as_sampled[rows]]
            rows = rows[spaced_rows(len(rows), MOST_DRAWS)]
            whole = turned or (weighed.masses if weighed else None)
            gain = whole.log_gain if whole else 0.0
            heights = self.ranking.log_density.values[rows] + (gain if gain < np.inf else 0)
            variables = [self._entries(name, rows) for name in names]
            clouds.append(Cloud(heights, variables, is_whole=gain < np.inf or is_searched(context)))
        return log_mass_bounds(clouds)

    def _entries(self, name: str, rows: Array) -> Array:
        """Aligned if they were, since a continuous symmetry would pass for volume."""
        known = self.subjects.entries.get(name)
        values = flatten(self.subjects.context.draws[name]) if known is None else known
        return np.nan_to_num(np.asarray(values[rows], float)).reshape(len(rows), -1)
