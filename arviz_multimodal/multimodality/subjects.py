"""The subjects of a call as plain arrays, with their symmetries removed."""

import copy
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.alignment.stored import read_transform
from arviz_multimodal.context import Context
from arviz_multimodal.data.draws import (
    check_finite,
    event_dims,
    flatten,
    get_variable,
    is_sampled,
    is_sampler_copy,
)
from arviz_multimodal.errors import warn
from arviz_multimodal.multimodality.choosing._least_loss import densest_draw
from arviz_multimodal.multimodality.finding._directions import standardize
from arviz_multimodal.multimodality.finding._entries import Coarse
from arviz_multimodal.multimodality.finding._partition_points import Pairs, sample_pairs
from arviz_multimodal.multimodality.finding._search import MAX_MODES, Modes, described, find_modes
from arviz_multimodal.partitions._particles import partition_modes
from arviz_multimodal.partitions.item_grid import read_some_labels
from arviz_multimodal.role import actions_of, only_partitions
from arviz_multimodal.roles import Joint
from arviz_multimodal.symmetry import Transform

MOST_EVALUATED = 20_000  # draws; with more, the search does without a model's density


def chain_of_draws(draws: xr.Dataset | xr.DataArray) -> Array:
    return np.repeat(np.arange(draws.sizes["chain"]), draws.sizes["draw"])


def numeric_variables(draws: xr.Dataset) -> list[str]:
    """The variables that have draws of at least one real number, without a sampler's copies."""
    return [
        str(name)
        for name, variable in draws.items()
        if is_sampled(variable) and variable.size and variable.dtype.kind in "biuf"
        if not is_sampler_copy(name, draws)
    ]


def read_entries(variable: xr.DataArray) -> Array:
    """Finite values as (sample, entry)."""
    variable = variable.compute()
    check_finite(variable)
    values = flatten(variable)
    return values.reshape(len(values), -1)


def read_with_absences(variable: xr.DataArray) -> tuple[Array, Array]:
    """(sample, entry) values of components that may be absent, filled in so as to add no mode.

    One that comes and goes keeps its last value, or is ignored if it is mostly absent. If none
    does, each chain is of a fixed size, and the second array has each draw's number of entries.
    """
    values = np.asarray(flatten(variable))
    values = values.reshape(len(values), -1)
    absent = np.isnan(values).reshape(variable.sizes["chain"], -1, values.shape[1])
    if (absent == absent[:, :1]).all():
        return np.nan_to_num(values), (~absent).sum(axis=2).ravel()
    filled = pd.DataFrame(values).ffill().bfill().to_numpy()
    return np.where(absent.mean(axis=(0, 1)) < 0.5, filled, 0), np.zeros(len(values), int)


class Subjects:
    """Numbers in ``entries`` and cluster labels in ``partitions``, each (sample, entry) by name.

    Of very many items that Dask holds, ``partitions`` has a sample.
    With no subject, every numeric variable is one. ``n_present`` is each draw's number of
    components where chains keep to different numbers, and otherwise zero.
    """

    def __init__(self, context: Context, joint: Joint) -> None:
        joint = joint if joint.subjects else Joint(tuple(numeric_variables(context.draws)))
        if not joint.subjects:
            raise ValueError(f"Group {context.group!r} has no numeric variable with draws.")
        self.context = context
        self._standardized: Array | None = None  # all entries, if the search has left them
        self.particles: list[Array] | None = None  # by draw, once WASABI has run
        self.roles, self.actions = joint.members(), actions_of(joint, context.draws)
        if context.model:
            context.model.check(joint)
        self.draws = joint.comparable(context)
        self.chain = chain_of_draws(context.draws)
        variables = {str(name): get_variable(self.draws, str(name)) for name in self.draws}
        labelled = joint.partitions(context.draws)
        self.partitions = {
            n: read_some_labels(v, context.rng()) for n, v in variables.items() if n in labelled
        }
        self.n_present = np.zeros(len(self.chain), int)
        self.entries = {
            n: self._read(v.compute()) for n, v in variables.items() if n not in labelled
        }

    def _read(self, variable: xr.DataArray) -> Array:
        # An alignment has refused any NaN but that of an absent component.
        actions = [action for _, action in self.actions if variable.name in action.follows]
        steps = self.context.ledger.alignments(self.context.group)
        is_aligned = actions or any(s.actions and variable.name in s.subjects for s in steps)
        if not is_aligned or variable.dtype.kind != "f" or not np.isnan(variable.values).any():
            return read_entries(variable)
        values, n_entries = read_with_absences(variable)
        if actions and len(axes := actions[0].axes(variable)) == 1:
            self.n_present = n_entries * variable.sizes[event_dims(variable)[axes[0] - 1]]
            self.n_present //= values.shape[1]
        return values

    @cached_property
    def pairs(self) -> list[Pairs]:
        return [sample_pairs(labels, self.context.rng()) for labels in self.partitions.values()]

    @cached_property
    def searched(self) -> dict[str, Array]:
        """The entries to search. If a model's free variables are all here, the rest add nothing."""
        density = self.context.density
        if density is None or not {*density.free} <= {*self.entries, *self.partitions}:
            return self.entries
        return {name: values for name, values in self.entries.items() if name in density.free}

    def _heights(self) -> list[Array]:
        """The model's log density as one more entry: it adds up what each shows faintly.

        Not after an alignment, whose copies a prior may set at different heights.
        """
        density, draws = self.context.density, self.context.draws
        if density is None or self.is_aligned or not {*density.free} <= {*self.entries}:
            return []
        if not density.is_complete or len(self.chain) > MOST_EVALUATED:
            return []
        heights = density.log_joint(density.point(draws))
        is_finite = np.isfinite(heights)
        return [np.where(is_finite, heights, np.median(heights[is_finite]))[:, None]]

    def find_modes(self, n_modes: int | None = None) -> Modes:
        rng, workers = self.context.rng(), self.context.workers
        scores = [pairs.scores(rng) for pairs in self.pairs]
        variables: list[Array | Coarse] = [*self.searched.values(), *self._heights(), *scores]
        if n_modes and n_modes > 1 and not self.entries and len(scores) == 1:
            (labels,) = self.partitions.values()
            label, estimates = partition_modes(labels, n_modes, rng, workers)
            self.particles = [estimates[mode] for mode in label]
            return described(variables, label, rng)
        found = find_modes(variables, self.chain, rng, n_modes, kind=self.n_present)
        if n_modes is None and found.label.max() + 1 >= MAX_MODES:
            warn(f"The search stopped at {MAX_MODES} modes. Is a symmetry left undeclared?")
        if not scores and self.context.model is None:
            self._standardized = found.points
        return found

    def densest(self, rows: Array) -> int:
        """The position of the draw, among ``rows``, where their density is highest."""
        if self._standardized is not None and len(rows) == len(self.chain):
            points = np.ascontiguousarray(self._standardized.T)
        else:
            parts = [standardize(values[rows]) for values in self.entries.values()]
            points = np.hstack([*parts, *(pairs.points(rows) for pairs in self.pairs)])
        discrete = all(
            values.dtype.kind != "f" or (values[:: len(values) // 16 + 1] % 1 == 0).all()
            for values in self.entries.values()
        )
        rng, workers = self.context.rng(), self.context.workers
        source = self.context.resampled_from()
        source = source if source is None else source[rows]
        at = densest_draw(points, self.chain[rows], rng, workers, discrete=discrete, source=source)
        return int(rows[at])

    def only(self, names: list[str]) -> "Subjects":
        """Some of the variables, still without their symmetries."""
        some = copy.copy(self)
        some.entries = {name: x for name, x in self.entries.items() if name in names}
        some.partitions = {name: x for name, x in self.partitions.items() if name in names}
        some._standardized = None
        for cached in ("pairs", "searched"):
            vars(some).pop(cached, None)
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
