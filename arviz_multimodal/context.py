"""One call's state: the draws, earlier results and settings that summarizers work from."""

import copy
import inspect
from collections.abc import Iterable, Iterator, Mapping
from numbers import Integral
from typing import Any, TypedDict

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array, Workers
from arviz_multimodal.data.containers import Data, read
from arviz_multimodal.data.draws import (
    SAMPLE_DIMS,
    Names,
    as_names,
    check_dims,
    n_samples,
    select,
    with_sample_dims,
)
from arviz_multimodal.data.ledger import Ledger
from arviz_multimodal.data.steps import Step, is_result, recorded, storable
from arviz_multimodal.data.weights import source_draws, statistics_group, warn_if_weighted
from arviz_multimodal.errors import check_choice, listing, noting_warnings
from arviz_multimodal.overlay import add_alignment, are_rivals, rivals_error
from arviz_multimodal.registry import Summarizer, summarizers_for
from arviz_multimodal.role import Role, actions_of, complete, in_order, only_partitions

DEFAULT_SEED = 0

Outputs = dict[str, xr.Dataset]


class Settings(TypedDict, total=False):
    """Keyword arguments that every function takes, where they apply."""

    group: str | None
    sample_dims: Names | None
    coords: Mapping[str, Any] | None
    random_seed: int | np.random.Generator | None
    n_jobs: int | None
    progressbar: bool


class Context:
    """What a summarizer is given.

    Attributes
    ----------
    draws : Dataset
        The group to summarise, along ``chain`` and ``draw``, after any ``coords`` selection.
    groups : mapping of str to Dataset
        All groups, with earlier results. A result that was read here is recorded as a
        dependency: when it is replaced, what was made from it is dropped.
    random_seed : int
    workers : Workers
        Threads and progress: ``workers.map(function, items, "label")``.
    """

    def __init__(
        self,
        data: Data,
        settings: Settings,
        *,
        bare: bool = False,
        model: Any = None,
        weighted: bool = False,
    ) -> None:
        if unknown := settings.keys() - Settings.__annotations__.keys():
            raise TypeError(
                f"Unknown argument {listing(sorted(unknown))}. Besides its own arguments, a "
                f"function takes {listing(Settings.__annotations__)}."
            )
        self._container = read(data, settings.get("group"), bare=bare)
        self.group = self._container.group
        self.aligned_group = f"{self.group}_aligned"
        self.ledger = Ledger(self._container.groups, self.group)
        self.groups: Mapping[str, xr.Dataset] = _WatchedGroups(self)
        self.sample_dims = as_names(settings.get("sample_dims"))
        self.coords = dict(settings.get("coords") or {})
        whole = with_sample_dims(self.ledger.groups[self.group], self.sample_dims)
        check_dims(whole, self.coords)
        self.draws = self._whole = select(whole, self.coords)
        if n_samples(self.draws) == 0:
            raise ValueError(f"Group {self.group!r} has no draws. Check any selection of them.")
        if not weighted:
            warn_if_weighted(self.ledger.groups, self.group)
        self.random_seed = _as_seed(settings.get("random_seed"))
        self.workers = Workers(settings.get("n_jobs"), settings.get("progressbar", True))
        self.model = model  # as the user gave it
        self.roles: tuple[Role, ...] = ()
        self._running: list[Step] = []
        self._made_here: set[str] = set()
        self._summarised: list[Role] = []

    def rng(self) -> np.random.Generator:
        """A new generator from the seed, so that no step depends on those run before it."""
        return np.random.default_rng(self.random_seed)

    def on(self, draws: xr.Dataset, coords: Mapping[str, Any] | None = None) -> "Context":
        """The running step's context with other values as its draws, cut further by ``coords``."""
        other = copy.copy(self)
        other.draws, other.coords = draws, {**self.coords, **(coords or {})}
        return other

    def pick(self, var_name: str | None) -> str:
        """The given variable's name, or that of the only variable."""
        if var_name is None and len(self.draws) != 1:
            raise ValueError(f"Pass var_name: one of {listing(self.draws.data_vars)}.")
        return str(next(iter(self.draws))) if var_name is None else var_name

    def sampled(self, group: str) -> xr.Dataset | None:
        """Another group at exactly the chains and draws of `draws`, or None if it has not those."""
        if group not in self.groups:
            return None
        # Results always use chain and draw, whatever the user's own groups call them.
        sample_dims = () if is_result(self.groups[group]) else self.sample_dims
        try:
            dataset = select(with_sample_dims(self.groups[group], sample_dims), self.coords)
        except ValueError:
            return None
        same = all(dataset.indexes[dim].equals(self.draws.indexes[dim]) for dim in SAMPLE_DIMS)
        return dataset if same else None

    def resampled_from(self) -> Array | None:
        """Which weighted draw each draw is a copy of, or None if they were not resampled."""
        return source_draws(self.sampled(statistics_group(self.group)))

    def results(self, role: Role, summarizer: str, **options: Any) -> Outputs:
        """What a summarizer gave for this role and these options, running it only if needed."""
        return self.stored(role, summarizer, **options) or self.apply(role, summarizer, **options)

    def stored(self, role: Role, summarizer: str, **options: Any) -> Outputs | None:
        """An earlier result on the same draws and role, with at least these options."""
        wanted = self._step(role, summarizer, options)
        step = self.ledger.steps.get(wanted.key)
        if step is None or (step.role, step.source) != (wanted.role, wanted.source):
            return None
        if not self.ledger.is_current(step):
            return None
        # Arrays and functions are only described in the record, so two could look alike there.
        opaque = any(callable(value) or getattr(value, "ndim", 0) for value in options.values())
        if opaque or any(step.options.get(name) != value for name, value in wanted.options.items()):
            return None
        self.depend_on([step])
        return self.ledger.outputs(step)

    def stored_names(self, role: Role, summarizer: str) -> list[str]:
        """The names under which a summarizer has results for this role's variables and draws."""
        wanted = (list(role.variables(self.draws)), self.source)
        return [s.name for s in self.ledger.find(summarizer) if (s.subjects, s.source) == wanted]

    def settle(self, **options: Any) -> None:
        """Record the values that the running summarizer chose for options that were left open."""
        self._running[-1].options |= recorded(options)

    def depend_on(self, steps: Iterable[Step]) -> None:
        """Have the running step's results dropped when any of these is replaced."""
        for running in self._running[-1:]:
            running.needs = sorted({*running.needs, *(step.key for step in steps)})

    def leave_out(self, names: Iterable[str]) -> None:
        """Keep variables that cannot follow the running alignment out of the aligned draws."""
        self._running[-1].omits = list(dict.fromkeys([*self._running[-1].omits, *names]))

    def note_overlooked(self, fixes: Mapping[str, str]) -> None:
        """Record variables that should have followed the running alignment, for `diagnose`."""
        self._running[-1].overlooked |= fixes

    def unclaimed(self, draws: xr.Dataset) -> xr.Dataset:
        """Without the variables that other roles, of this call or an earlier one, account for.

        Those of the alignments that the running one builds on stay, as they may follow both.
        """
        step, steps = self._running[-1], self.ledger.alignments(self.group)
        earlier = [other.role for other in steps if other.key in step.needs]
        others = [o for o in steps if not {*o.axis} & {*step.axis} and o.role not in earlier]
        claimed = {name for other in others for name in other.subjects}
        for role in self.roles:
            if complete(role).record() not in earlier and not only_partitions(role, self._whole):
                claimed |= {*role.variables(self._whole)}
        return draws.drop_vars(claimed - {*step.subjects}, errors="ignore")

    def sharing_roles(self, role: Role) -> tuple[list[Role], list[Role]]:
        """The call's roles that also move some of a role's variables: before it, and after it."""
        draws, roles = self._whole, in_order(self.roles)
        records, own = [other.record() for other in roles], complete(role).record()
        if own not in records or len(roles) == 1:
            return [], []
        names, position = {*role.variables(draws)}, records.index(own)
        sharing = [
            (place, other)
            for place, other in enumerate(roles)
            if records[place] != own and other.action(draws) and names & {*other.variables(draws)}
        ]
        return [r for p, r in sharing if p < position], [r for p, r in sharing if p > position]

    def later_axes(self, role: Role) -> set[str]:
        """The axes of the roles that align some of a role's variables after it."""
        return {dim for later in self.sharing_roles(role)[1] for dim in later.axis(self._whole)}

    def build_on(self, role: Role) -> list[Step]:
        """The alignments that move some of the running one's variables before it does."""
        step, (before, after) = self._running[-1], self.sharing_roles(role)
        later = [other.record() for other in after]
        self.ledger.drop(
            other.key
            for other in self.ledger.alignments(self.group)
            if other.role in later or (are_rivals(other, step) and other.key not in self._made_here)
        )
        for other in before:
            if other.record() not in [done.role for done in self.ledger.alignments(self.group)]:
                self.apply(other, other.aligner)
        found = [
            other
            for other in self.ledger.alignments(self.group)
            if other.actions
            and {*other.subjects} & {*step.subjects}
            and other.source == step.source
            if not are_rivals(other, step)
        ]
        self.depend_on(found)
        return found

    def apply(self, role: Role, summarizer: str, /, **options: Any) -> Outputs:
        """Run a registered summarizer and add its results, replacing those of an earlier run."""
        known = summarizers_for(role)
        check_choice(f"summarizer for {type(role).__name__}", summarizer, known)
        return self.record(role, summarizer, known[summarizer], options)

    def record(
        self, role: Role, summarizer: str, function: Summarizer, options: Mapping[str, Any]
    ) -> Outputs:
        """`apply` for any function, registered or not."""
        step = self._step(role, summarizer, _with_defaults(summarizer, function, options))
        if step.key in self._made_here and self.ledger.steps.get(step.key, step).role != step.role:
            raise rivals_error(self.ledger.steps[step.key], step)
        self.roles = self.roles or tuple(complete(role).members())
        self.ledger.make_way(step)
        self.ledger.drop([step.key])
        step.needs = sorted(self.ledger.protected)
        self._running.append(step)
        try:
            with noting_warnings(step.warnings):
                outputs = self._annotated(step, function(self, role, **options))
        finally:
            self._running.pop()
        # A result that holds whole draws is outdated by a change to any variable.
        whole = self.aligned_group in outputs or not step.axis
        if outputs:
            names = map(str, self.draws) if whole else step.subjects
            step.fingerprints = self.ledger.fingerprints(step, names)
        if self.aligned_group in outputs:
            add_alignment(self.ledger, step, outputs, self.draws, self.roles, self._made_here)
        elif outputs:
            self.ledger.add(step, outputs)
        self._made_here.add(step.key)
        self._summarised.append(complete(role))
        self.depend_on([step])
        return outputs

    def run(self, role: Role, summarizer: str, /, **options: Any) -> Data:
        """Apply one summarizer and return the user's data with its results."""
        self.apply(role, summarizer, **options)
        return self.result()

    def result(self) -> Data:
        for role in {id(role): role for role in self._summarised}.values():
            role.finish(self)
        return self._container.rebuild(self.ledger.groups)

    def draws_to_edit(self) -> xr.Dataset:
        """The draws, for a function that returns them changed, and so must keep them all."""
        if self.coords:
            raise ValueError("coords would drop draws from the result. Select them beforehand.")
        return self.draws

    def with_draws(self, draws: xr.Dataset, changed: Iterable[str]) -> Data:
        """The user's data with other draws, and without results that those outdate."""
        names = {*changed}
        self.ledger.drop(
            step.key
            for step in self.ledger.steps.values()
            if step.source["group"] == self.group
            and (step.is_alignment or names & {*step.subjects})
        )
        self.ledger.groups[self.group] = draws
        return self._container.rebuild(self.ledger.groups)

    def with_groups(self, groups: Mapping[str, xr.Dataset]) -> Data:
        """The user's kind of container, with exactly these groups."""
        return self._container.rebuild(groups)

    @property
    def source(self) -> dict[str, Any]:
        """Which draws these are, for the record."""
        coords = {dim: self.draws[dim].values.astype(str).tolist() for dim in self.coords}
        return {
            "group": self.group,
            "sample_dims": list(self.sample_dims),
            "coords": coords,
            "shape": [self.draws.sizes[dim] for dim in SAMPLE_DIMS],
        }

    def _step(self, role: Role, summarizer: str, options: Mapping[str, Any]) -> Step:
        draws, role = self.draws, complete(role)
        subjects, axis = role.variables(draws), role.axis(draws)
        name = options.get("name") or next(iter(axis), "")
        step = Step(summarizer, name, role.record(), recorded(options), self.source, subjects, axis)
        step.actions = recorded([action.record(draws) for _, action in actions_of(role, draws)])
        step.kind, step.partitions = role.kind, role.partitions(draws)
        step.scope = self.ledger.scope_for(step)
        return step

    def _annotated(self, step: Step, outputs: Mapping[str, xr.Dataset]) -> Outputs:
        if not isinstance(outputs, Mapping) or not all(
            isinstance(dataset, xr.Dataset) and isinstance(group, str) and "/" not in group
            for group, dataset in outputs.items()
        ):
            raise TypeError(
                f"Summarizer {step.summarizer!r} must return {{group: Dataset}}, with no '/' in a "
                "group's name."
            )
        annotated = {group: ds.drop_encoding() for group, ds in outputs.items() if ds.data_vars}
        method = step.options.get("method", step.summarizer)
        record = storable({"options": step.options, "random_seed": self.random_seed})
        first = storable({"method": method})
        for dataset in annotated.values():
            dataset.attrs = storable(dataset.attrs)
            for variable in (dataset.variables[name] for name in dataset.data_vars):
                variable.attrs = first | storable(variable.attrs) | record
        return annotated


class _WatchedGroups(Mapping[str, xr.Dataset]):
    def __init__(self, context: Context) -> None:
        self._context, self._ledger = context, context.ledger

    def __getitem__(self, group: str) -> xr.Dataset:
        own = f"{self._ledger.origin}_{group}"
        group = own if any(step.scope for step in self._ledger.writers(own)) else group
        self._context.depend_on(self._ledger.writers(group))
        return self._ledger.groups[group]

    def __contains__(self, group: object) -> bool:
        return group in self._ledger.groups

    def __iter__(self) -> Iterator[str]:
        return iter(self._ledger.groups)

    def __len__(self) -> int:
        return len(self._ledger.groups)


def _as_seed(seed: int | np.random.Generator | None) -> int:
    if isinstance(seed, np.random.Generator):
        return int(seed.integers(2**63))
    if seed is not None and (not isinstance(seed, Integral) or not 0 <= seed < 2**63):
        raise ValueError(f"random_seed must be an integer from 0, or a Generator; got {seed!r}.")
    return DEFAULT_SEED if seed is None else int(seed)


def _with_defaults(name: str, function: Summarizer, options: Mapping[str, Any]) -> dict[str, Any]:
    parameters = list(inspect.signature(function).parameters.values())[2:]
    unknown = options.keys() - {parameter.name for parameter in parameters}
    if unknown and not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        raise TypeError(
            f"{name} has no option {listing(sorted(unknown))}. "
            f"Its options are {listing(parameter.name for parameter in parameters)}."
        )
    return {p.name: p.default for p in parameters if p.default is not p.empty} | dict(options)
