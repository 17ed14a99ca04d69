"""The subjects of a call as plain arrays, with their symmetries removed."""

import copy
from functools import cached_property

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.alignment.stored import read_transform
from arviz_multimodal.context import Context
from arviz_multimodal.data.allocations import read_labels
from arviz_multimodal.data.draws import check_finite, flatten, get_variable, is_sampled
from arviz_multimodal.errors import warn
from arviz_multimodal.multimodality.choosing._least_loss import densest_draw
from arviz_multimodal.multimodality.finding._directions import standardize
from arviz_multimodal.multimodality.finding._partition_points import Pairs, sample_pairs
from arviz_multimodal.multimodality.finding._search import (
    MAX_MODES,
    by_falling_share,
    embed,
    find_modes,
)
from arviz_multimodal.multimodality.finding._valleys import MIN_PEAK
from arviz_multimodal.partitions._particles import count_modes, partition_modes
from arviz_multimodal.role import actions_of, only_partitions
from arviz_multimodal.roles import Joint
from arviz_multimodal.symmetry import Transform


def chain_of_draws(draws: xr.Dataset | xr.DataArray) -> Array:
    return np.repeat(np.arange(draws.sizes["chain"]), draws.sizes["draw"])


def numeric_variables(draws: xr.Dataset) -> list[str]:
    """The variables that have draws of at least one real number."""
    return [
        str(name)
        for name, variable in draws.items()
        if is_sampled(variable) and variable.size and variable.dtype.kind in "biuf"
    ]


def read_entries(variable: xr.DataArray) -> Array:
    """Finite values as (sample, entry)."""
    variable = variable.compute()
    check_finite(variable)
    values = flatten(variable)
    return values.reshape(len(values), -1)


class Subjects:
    """Numbers in ``entries`` and cluster labels in ``partitions``, each (sample, entry) by name.

    With no subject, every numeric variable is one.
    """

    def __init__(self, context: Context, joint: Joint) -> None:
        joint = joint if joint.subjects else Joint(tuple(numeric_variables(context.draws)))
        if not joint.subjects:
            raise ValueError(f"Group {context.group!r} has no numeric variable with draws.")
        self.context = context
        self.particles: list[Array] | None = None  # by draw, once WASABI has run
        self.roles, self.actions = joint.members(), actions_of(joint, context.draws)
        self.draws = joint.comparable(context)
        self.chain = chain_of_draws(context.draws)
        variables = {str(name): get_variable(self.draws, str(name)) for name in self.draws}
        labelled = joint.partitions(context.draws)
        self.partitions = {n: read_labels(v) for n, v in variables.items() if n in labelled}
        self.entries = {n: read_entries(v) for n, v in variables.items() if n not in labelled}

    @cached_property
    def pairs(self) -> list[Pairs]:
        return [sample_pairs(labels, self.context.rng()) for labels in self.partitions.values()]

    def find_modes(self, n_modes: int | None = None) -> tuple[Array, Array]:
        """Each draw's mode, and an embedding in two dimensions."""
        rng = self.context.rng()
        scores = [pairs.blurred_scores(rng) for pairs in self.pairs]
        if not self.entries and len(scores) == 1:
            (labels,) = self.partitions.values()
            label, self.particles = self._nearest_particles(labels, n_modes)
            return label, embed(scores[0].astype(float), label)
        parts = [standardize(part, rng) for part in (*self.entries.values(), *scores)]
        points = np.concatenate(parts, axis=1)
        label, embedding = find_modes(points, self.chain, rng)
        # A partition's own search sees modes that no one direction shows as a valley.
        for labels, own_scores in zip(self.partitions.values(), scores, strict=True):
            finer = _split_by(label, self._nearest_particles(labels, None)[0])
            if finer.max() > label.max():
                label, embedding = finer, embed(np.column_stack([own_scores, embedding]), finer)
        if n_modes not in (None, label.max() + 1):
            return find_modes(points, self.chain, rng, n_modes)
        if n_modes is None and label.max() + 1 >= MAX_MODES:
            warn(f"The search stopped at {label.max() + 1} modes. Is a symmetry left undeclared?")
        return label, embedding

    def _nearest_particles(
        self, labels: Array, n_modes: int | None
    ) -> tuple[Array, list[Array] | None]:
        """A partition's modes by WASABI and, if there are several, each draw's estimate."""
        rng, workers = self.context.rng(), self.context.workers
        n_modes = n_modes or count_modes(labels, rng, workers)
        if n_modes == 1:
            return np.zeros(len(labels), np.intp), None
        label, estimates = partition_modes(labels, n_modes, rng, workers)
        return label, [estimates[mode] for mode in label]

    def densest(self, rows: Array) -> int:
        """The position of the draw, among ``rows``, where their density is highest."""
        parts = [standardize(values[rows]) for values in self.entries.values()]
        points = np.concatenate([*parts, *(pairs.points(rows) for pairs in self.pairs)], axis=1)
        discrete = all(
            values.dtype.kind != "f" or (values[:: len(values) // 16 + 1] % 1 == 0).all()
            for values in self.entries.values()
        )
        rng, workers = self.context.rng(), self.context.workers
        return int(rows[densest_draw(points, self.chain[rows], rng, workers, discrete=discrete)])

    def only(self, names: list[str]) -> "Subjects":
        """Some of the variables, still without their symmetries."""
        some = copy.copy(self)
        some.entries = {name: x for name, x in self.entries.items() if name in names}
        some.partitions = {name: x for name, x in self.partitions.items() if name in names}
        vars(some).pop("pairs", None)
        return some

    def transforms(self) -> list[Transform]:
        """Each draw's transform, for each role whose symmetry is finite."""
        return [
            read_transform(action, self.context.results(role, role.aligner)["alignment"])
            for role, action in self.actions
            if action.is_finite(self.context.draws)
        ]

    @property
    def is_aligned(self) -> bool:
        """Whether some draws were moved, so that one mode may hold several of the sampler's."""
        return any(not only_partitions(role, self.context.draws) for role in self.roles)


def _split_by(label: Array, other: Array) -> Array:
    """Split each mode that holds much of several of the other modes. Strays stay where they are."""
    counts = np.zeros((label.max() + 1, other.max() + 1))
    np.add.at(counts, (label, other), 1)
    held = counts >= np.maximum(MIN_PEAK, counts.sum(axis=0) / 4)
    part = np.where(held[label, other], other, counts.argmax(axis=1)[label])
    return by_falling_share(label * counts.shape[1] + part)
