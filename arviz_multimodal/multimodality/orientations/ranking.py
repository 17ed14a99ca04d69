"""Whether a mode's copies differ in mass and, if so, which is the heaviest.

A model weighs them all. Without one, a stored log density ranks those that chains visited: copies
have the same likelihood, and so about the same volume.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from arviz_multimodal._runtime import Array
from arviz_multimodal.multimodality._mixing import standard_error
from arviz_multimodal.multimodality.orientations._cosets import Group, Subgroup
from arviz_multimodal.multimodality.orientations._density_gaps import (
    densest_copies,
    orientations,
    usual_copies,
)
from arviz_multimodal.multimodality.orientations.copies import Copies, group_of
from arviz_multimodal.multimodality.orientations.rotations import (
    ModeRotations,
    Rotations,
    overlooked_rotations,
)
from arviz_multimodal.multimodality.subjects import Subjects
from arviz_multimodal.multimodality.weighing.log_density import LogDensity
from arviz_multimodal.multimodality.weighing.stored_mass import StoredDensity

# Copies count as equal if their mean log densities are shown to be this close, at two standard
# errors. A failure to show a difference would not do: in many dimensions the density is too noisy.
ALIKE = np.log(2)
MOST_GENERATORS = 64
MOST_RATIOS = 24  # orientations whose priors R-hat allows for; a chain stays in one or a few


@dataclass(frozen=True)
class Heaviest:
    """The heaviest orientation of the mode whose draws lie at ``rows``."""

    rows: Array
    is_sampled: Array  # whether each was sampled in the heaviest orientation that chains visited
    weight: Array  # of each aligned draw, in the heaviest of all
    share: float = np.nan  # of the mode's mass
    code: Array | None = None  # the element that would align one of its copies
    reason: str = ""  # why it may not be the heaviest
    rotations: ModeRotations | None = None  # where all of them were weighed, and none is heaviest


class Ranking:
    """Of each mode's copies. ``label`` is each draw's mode."""

    def __init__(
        self,
        subjects: Subjects,
        copies: Copies | None,
        stored: StoredDensity,
        label: Array,
        rotations: Rotations | None = None,
    ) -> None:
        self.rotations = rotations
        self._subjects, self._copies, self._stored = subjects, copies, stored
        draws, self._transforms = subjects.context.draws, subjects.transforms()
        self.finite = [pair for pair in subjects.actions if pair[1].is_finite(draws)]
        self._orientation = orientations(self._transforms, len(label))
        model = subjects.context.model
        self._tests = [model.test(*pair).copies for pair in subjects.actions] if model else []
        self.modes = [self._rank(np.flatnonzero(label == m)) for m in range(label.max() + 1)]
        if reason := overlooked_rotations(subjects):
            self.modes = [replace(mode, reason=reason) for mode in self.modes]
        self.as_sampled = np.zeros(len(label), bool)
        for mode in self.modes:
            rows = mode.rows[mode.is_sampled]
            self.as_sampled[rows] = usual_copies(self._orientation[rows], subjects.chain[rows])

    @cached_property
    def log_density(self) -> LogDensity:
        """The model's, or else a stored one."""
        context = self._subjects.context
        if not (context.density and context.density.is_complete):
            return self._stored.density
        values = context.density.log_joint(context.density.point(context.draws))
        is_finite = np.isfinite(values)
        return LogDensity(np.where(is_finite, values, np.median(values[is_finite])), "the model")

    @property
    def group(self) -> Group:
        return group_of([action for _, action in self.finite], self._subjects.context.draws)

    @property
    def is_weighted(self) -> bool:
        """Whether the aligned draws mix orientations, or stand for one that no chain visited."""
        return bool(self.rotations or (self._copies and self._copies.differ)) or not all(
            mode.is_sampled.all() for mode in self.modes
        )

    @cached_property
    def copies(self) -> str:
        """As `Step` records it."""
        if self._is_tested:
            return "unequal" if "unequal" in self._tests else "equal"
        if self.is_weighted:
            return "unequal"
        return (
            "equal" if self._subjects.is_aligned and all(map(self._are_alike, self.modes)) else ""
        )

    def prior_ratios(self) -> Array:
        """(draw, ratio): all that tells apart the draws of a mode's visited orientations."""
        copies, found = self._copies, np.zeros((len(self.as_sampled), MOST_RATIOS), np.float32)
        for mode in self.modes if copies and copies.differ and not self.rotations else ():
            if copies and (masses := copies.weigh(mode.rows).masses) and not masses.obstacle:
                ratios = masses.prior_ratios(MOST_RATIOS)
                ratios = ratios[:, np.isfinite(ratios).all(axis=0)]
                found[masses.rows, : ratios.shape[1]] = ratios
        return found[:, found.any(axis=0)]

    @property
    def _is_tested(self) -> bool:
        return bool(self._tests) and all(self._tests)

    def _rank(self, rows: Array) -> Heaviest:
        if self.rotations:
            return _redrawn(self.rotations.weigh(rows))
        weighed = self._copies.weigh(rows) if self._copies and self._copies.differ else None
        if weighed and weighed.masses and not weighed.reason:
            masses = weighed.masses
            weight = np.zeros(len(rows))
            weight[np.searchsorted(rows, masses.rows)] = masses.heaviest_weights
            return Heaviest(rows, masses.is_in_visited, weight, *masses.heaviest)
        is_dense, code = np.ones(len(rows), bool), None
        needs_density = weighed or (self._subjects.is_aligned and not self._is_tested)
        if needs_density and (values := self.log_density.values) is not None:
            chain = self._subjects.chain[rows]
            is_dense = densest_copies(values[rows], self._orientation[rows], chain)
        if self.finite and (weighed or not is_dense.all()):
            codes = self.group.encode([each.rows(rows[is_dense]) for each in self._transforms])
            kinds, counts = np.unique(codes, axis=0, return_counts=True)
            code = kinds[counts.argmax()]
        reason = weighed.reason if weighed else ""
        return Heaviest(rows, is_dense, is_dense / is_dense.sum(), code=code, reason=reason)

    def _are_alike(self, mode: Heaviest) -> bool:
        """Whether the log density agrees between copies that try out every part of the symmetry."""
        if (values := self.log_density.values) is None:
            return False
        rows = mode.rows
        for column in (self._subjects.chain[rows], *self._orientation[rows].T):
            series = [values[rows[column == kind]] for kind in _common(column)]
            mean, error = np.transpose([(x.mean(), standard_error(x)) for x in series])
            if np.ptp(mean) + 2 * np.hypot(error[mean.argmax()], error[mean.argmin()]) > ALIKE:
                return False
        if not self.finite:
            return True
        group = self.group
        visited, tried = _common(group.encode(self._transforms)[rows]), Subgroup(group)
        for code in visited[:MOST_GENERATORS]:
            tried.add(np.argsort(visited[0]).astype(code.dtype)[code])
        return tried.n_cosets == 1


def _redrawn(mode: ModeRotations) -> Heaviest:
    weight = np.zeros(len(mode.rows))
    weight[np.searchsorted(mode.rows, mode.used)] = mode.weight if mode.weight.any() else 1
    is_sampled = np.isin(mode.rows, mode.used[mode.is_probable])
    is_sampled = is_sampled if is_sampled.any() else weight > 0
    return Heaviest(mode.rows, is_sampled, weight / weight.sum(), 1.0, None, mode.reason, mode)


def _common(values: Array) -> Array:
    """The rows that occur at least a tenth as often as the commonest."""
    kinds, counts = np.unique(values, axis=0, return_counts=True)
    return kinds[counts >= counts.max() / 10]
