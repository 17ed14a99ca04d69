"""The subjects of a call as plain arrays, with their symmetries removed."""

import copy
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal._runtime.passes import spaced_rows
from arviz_multimodal.alignment._cost import ScaledDistance
from arviz_multimodal.alignment._loop import Problem
from arviz_multimodal.alignment._units import item_units
from arviz_multimodal.alignment.aligning import as_table
from arviz_multimodal.alignment.following import moved_variables
from arviz_multimodal.alignment.stored import read_transform
from arviz_multimodal.context import Context
from arviz_multimodal.data._convergence import MANY_ENTRIES, telling_entries
from arviz_multimodal.data.draws import (
    by_name,
    check_finite,
    event_dims,
    flatten,
    get_variable,
    is_sampled,
    is_sampler_copy,
)
from arviz_multimodal.errors import listing, warn
from arviz_multimodal.mixtures.sampling import was_drawn_afterwards
from arviz_multimodal.multimodality._nuisance import (
    FITTED_DRAWS,
    explained_share,
    switched_off,
    without_absences,
)
from arviz_multimodal.multimodality.choosing._least_loss import densest_draw
from arviz_multimodal.multimodality.finding._directions import standardize
from arviz_multimodal.multimodality.finding._entries import Coarse
from arviz_multimodal.multimodality.finding._partition_points import Pairs, sample_pairs
from arviz_multimodal.multimodality.finding._rows import Matrix, side_by_side
from arviz_multimodal.multimodality.finding._search import MAX_MODES, Modes, described, find_modes
from arviz_multimodal.multimodality.orientations._density_gaps import orientations
from arviz_multimodal.partitions._particles import partition_modes
from arviz_multimodal.partitions.item_grid import read_some_labels
from arviz_multimodal.roles import Joint
from arviz_multimodal.roles.base import actions_of, only_partitions
from arviz_multimodal.roles.components import is_often_empty
from arviz_multimodal.symmetry import Transform

# Of another variable's variance. A Deterministic is all but linear in the role's raw variables
# within one labelling, and what is left of a parameter that its labels explain is its own noise.
DERIVED, LABELLED = 0.95, 0.5
N_ANCHORS = 16  # items whose raw labels stand for a draw's labelling
MOST_EVALUATED = 20_000  # draws; with more, the search does without a model's density


def chain_of_draws(draws: xr.Dataset | xr.DataArray) -> Array:
    return np.repeat(np.arange(draws.sizes["chain"]), draws.sizes["draw"])


def numeric_variables(draws: xr.Dataset) -> list[str]:
    """The variables that have draws of at least one real number, without a sampler's copies."""
    return [
        name
        for name, variable in by_name(draws).items()
        if is_sampled(variable) and variable.size and variable.dtype.kind in "biuf"
        if not is_sampler_copy(name, draws)
    ]


def _finite_variables(draws: xr.Dataset) -> tuple[str, ...]:
    """A derived quantity may overflow. If none is finite, reading one will name the cause."""
    names = numeric_variables(draws)
    finite = [name for name in names if np.isfinite(draws.variables[name].data).all()]
    if finite and finite != names:
        others = listing(name for name in names if name not in finite)
        warn(f"Modes are not sought in {others}, for NaN or infinite draws.")
    return tuple(finite or names)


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
    return without_absences(values, np.isnan(values)), np.zeros(len(values), int)


class Subjects:
    """Numbers in ``entries`` and cluster labels in ``partitions``, each (sample, entry) by name.

    Of very many items that Dask holds, ``partitions`` has a sample.
    With no subject, every numeric variable is one. If all subjects are roles, modes are sought in
    the ``others`` too. ``n_present`` is each draw's number of components where chains keep to
    different numbers, and otherwise zero. ``modes`` are those that were aligned on their own.
    """

    def __init__(self, context: Context, joint: Joint, modes: Array | None = None) -> None:
        joint = joint if joint.subjects else Joint(_finite_variables(context.draws))
        if not joint.subjects:
            raise ValueError(f"Group {context.group!r} has no numeric variable with draws.")
        self.context, self._modes = context, modes
        self._is_narrowed = any(isinstance(subject, str) for subject in joint.subjects)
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
    def others(self) -> dict[str, Array]:
        """The free variables that no role accounts for, and that do not switch with one."""
        context, draws = self.context, self.context.draws
        if self._is_narrowed:
            return {}
        steps = context.ledger.alignments(context.group)
        actions = [action for _, action in self.actions]
        if context.model:
            actions = [
                context.model.test(*pair).action or pair[1] for pair in self.actions
            ] + actions
        taken = {name for role in self.roles for name in role.variables(draws)}
        taken |= {name for s in steps for name in (*s.omits, *s.overlooked, *s.subjects)}
        taken |= {name for step in context.ledger.visible() for name in step.partitions}
        taken |= {name for action in actions for name in action.moved}
        dims = {dim for action in actions for dim in action.dims}
        is_known = context.density and context.density.is_complete
        found, variables = {}, by_name(draws)
        for name in (
            context.density.free if context.density and is_known else numeric_variables(draws)
        ):
            if name in taken or dims & {*(variable := variables[name]).dims}:
                continue
            is_vast = variable.chunks and variable.size > MANY_ENTRIES * len(self.chain)
            if is_vast or was_drawn_afterwards(variable):
                continue
            values = np.asarray(flatten(variable)).reshape(len(self.chain), -1)
            if np.isfinite(values).all():
                found[name] = values
        switching = self._switching(found, may_be_derived=not is_known) if found else set()
        return {name: values for name, values in found.items() if name not in switching}

    def _switching(self, variables: dict[str, Array], *, may_be_derived: bool) -> set[str]:
        """Those that depend on the raw labels, so that their modes would be the labels' copies."""
        telling = [telling_entries(values, self.chain) for values in variables.values()]
        owners = np.repeat([*variables], [values.shape[1] for values in telling])
        switches = np.zeros(len(owners), bool)
        followed = {name for _, action in self.actions for name in action.follows}
        for name, labels in self.partitions.items():
            if name not in followed:
                anchors = labels[:, spaced_rows(labels.shape[1], N_ANCHORS)]
                design = pd.get_dummies(pd.DataFrame(anchors).astype("category")).to_numpy()
                switches |= explained_share(telling, np.arange(len(design)), design) > LABELLED
        if may_be_derived and self.entries:
            switches |= explained_share(telling, *self._one_labelling) > DERIVED
        return {*owners[switches].tolist()}

    @cached_property
    def _one_labelling(self) -> tuple[Array, Array]:
        """The most draws that share a chain and a copy, and the roles' raw entries there."""
        key = np.column_stack([self.chain, orientations(self.transforms(), len(self.chain))])
        _, kind, counts = np.unique(key, axis=0, return_inverse=True, return_counts=True)
        rows = np.flatnonzero(kind.ravel() == counts.argmax())
        draws = self.context.draws
        names = sorted(
            self.entries.keys() & draws.keys(), key=lambda name: (draws[name].size, name)
        )
        raw = (np.asarray(flatten(draws[name])[rows], float) for name in names)
        columns = [np.nan_to_num(x).reshape(len(rows), -1)[:, :FITTED_DRAWS] for x in raw]
        return rows, np.hstack([np.zeros((len(rows), 1)), *columns])

    @cached_property
    def solved(self) -> list[str]:
        """The free variables that views give. What they undo to is compared in their place."""
        model = self.context.model
        tested = (model.test(*pair).action for pair in self.actions if model)
        return [name for action in tested if action for name in action.solved]

    @cached_property
    def compared(self) -> dict[str, Array]:
        """What may set modes apart. If a model's free variables are all here, they suffice."""
        found, density = self.entries | self.others, self.context.density
        ignored = {*self.solved, *self._of_spare_components()}
        found = {name: values for name, values in found.items() if name not in ignored}
        if density is None or not {*density.free} <= {*found, *self.partitions}:
            return found
        return {name: values for name, values in found.items() if name in density.free}

    @cached_property
    def _searched(self) -> list[Array]:
        """`compared`, without spikes at zero and the choice of a rotation."""
        found, source = self.compared | self._without_rotations(), self.context.resampled_from()
        distinct = (
            slice(None) if source is None else np.sort(np.unique(source, return_index=True)[1])
        )
        found |= {
            name: telling_entries(found[name], self.chain) for name in found.keys() & self.others
        }
        return [without_absences(x, switched_off(x, self.chain, distinct)) for x in found.values()]

    @property
    def _searches_entries_alone(self) -> bool:
        return [*map(id, self._searched)] == [*map(id, self.entries.values())]

    def _of_spare_components(self) -> set[str]:
        """The parameters of mixtures whose allocation often leaves components empty.

        An empty component is prior noise, and a cluster has no one component among spare ones. So
        the partition stands for them, given which they seldom have modes of their own.
        """
        found = set()
        for _, action in self.actions:
            for name in self.partitions.keys() & action.following("labels"):
                if is_often_empty(self.partitions[name], action.size(self.context.draws)):
                    found |= {*action.follows}
        return found

    def _without_rotations(self) -> dict[str, Array]:
        """Loadings turned to their mode's mean. A criterion such as varimax may have two optima."""
        found: dict[str, Array] = {}
        context = self.context
        for role, action in self.actions if self._modes is not None else ():
            is_rotated = role.kind == "loadings" and action.reach(context.draws).mixes
            if is_rotated and not action.within and not self.draws[action.lead].isnull().any():
                values = np.asarray(as_table(self.draws[action.lead], action.dims)[1])
                cost = ScaledDistance(action.symmetry, item_units(values))
                problem = Problem(cost, [values], values.shape[2], context.workers, self._modes)
                turn = problem.solve(context.rng()).transform
                moved = moved_variables(action, self.draws, turn, {}, context.workers)
                found |= {
                    name: read_entries(v) for name, v in moved.items() if name in self.compared
                }
        return found

    def _heights(self) -> list[Array]:
        """The model's log density as one more entry: it adds up what each shows faintly.

        Not after an alignment, whose copies a prior may set at different heights.
        """
        density, draws = self.context.density, self.context.draws
        if density is None or self.is_aligned or not {*density.free} <= {*self.compared}:
            return []
        if not density.is_complete or len(self.chain) > MOST_EVALUATED:
            return []
        heights = density.log_joint(density.point(draws))
        is_finite = np.isfinite(heights)
        return [np.where(is_finite, heights, np.median(heights[is_finite]))[:, None]]

    def find_modes(self, n_modes: int | None = None) -> Modes:
        rng, workers = self.context.rng(), self.context.workers
        scores = [pairs.scores(rng) for pairs in self.pairs]
        variables: list[Array | Coarse] = [*self._searched, *self._heights(), *scores]
        if n_modes and n_modes > 1 and not self.compared and len(scores) == 1:
            (labels,) = self.partitions.values()
            label, estimates = partition_modes(labels, n_modes, rng, workers)
            self.particles = [estimates[mode] for mode in label]
            return described(variables, label, rng)
        found = find_modes(variables, self.chain, rng, n_modes, kind=self.n_present)
        if found.is_cut_short:
            warn(f"The search stopped at {MAX_MODES} modes. Is a symmetry left undeclared?")
        if not scores and self.context.model is None and self._searches_entries_alone:
            self._standardized = found.points
        return found

    def densest(self, rows: Array) -> int:
        """The position of the draw, among ``rows``, where their density is highest."""
        if self._standardized is not None and len(rows) == len(self.chain):
            points: Matrix = np.ascontiguousarray(self._standardized.T)
        else:
            parts = [standardize(values[rows]) for values in self.entries.values()]
            points = side_by_side([*parts, *(pairs.points(rows) for pairs in self.pairs)])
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
        vars(some).pop("pairs", None)
        return some

    def without_scores(self) -> "Subjects":
        """Scores outnumber the loadings, so a draw that is typical of both need not be of those."""
        loadings = (action for role, action in self.actions if role.kind == "loadings")
        scores = {
            name
            for action in loadings
            for name in action.follows.keys() & self.entries.keys()
            if self.draws[name].size > self.draws[action.lead].size
        }
        return self.only([*{*self.entries, *self.partitions} - scores]) if scores else self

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
