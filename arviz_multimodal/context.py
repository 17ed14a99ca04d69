"""One call's state: the draws, earlier results and settings that summarizers work from."""

import copy
import inspect
from collections.abc import Iterable, Iterator, Mapping
from numbers import Integral
from typing import Any, NamedTuple, TypedDict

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
from arviz_multimodal.data.resampled import refuse_per_draw, with_equal_weights
from arviz_multimodal.data.steps import Step, is_result, recorded, storable
from arviz_multimodal.data.weights import source_draws, statistics_group
from arviz_multimodal.errors import check_choice, listing, noting_warnings, warn
from arviz_multimodal.model.role_tests import BoundModel
from arviz_multimodal.overlay import add_alignment, rivals_error
from arviz_multimodal.registry import CLOSING, Summarizer, summarizers_for
from arviz_multimodal.roles.base import Role, actions_of, complete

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


class Call(NamedTuple):
    """One run of a summarizer, with its options as they were given."""

    role: Role
    summarizer: str
    options: Mapping[str, Any]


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

    See Also
    --------
    register : Adds a summarizer.

    Notes
    -----
    ``results(role, name, **options)`` returns another summarizer's groups, and runs it only if they
    are not stored. ``rng()`` returns a new seeded generator. Everything else is internal.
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
        self.container = read(data, settings.get("group"), bare=bare, join=model is None)
        if not weighted:
            self.container, settings = with_equal_weights(self.container, settings)
        self.group = self.container.group
        self.aligned_group = f"{self.group}_aligned"
        self.ledger = Ledger(self.container.groups, self.group)
        self.groups: Mapping[str, xr.Dataset] = _WatchedGroups(self)
        self.sample_dims = as_names(settings.get("sample_dims"))
        self.coords = dict(settings.get("coords") or {})
        whole = with_sample_dims(self.ledger.groups[self.group], self.sample_dims)
        check_dims(whole, self.coords)
        self.draws = self.whole = select(whole, self.coords)
        if n_samples(self.draws) == 0:
            raise ValueError(f"Group {self.group!r} has no draws. Check any selection of them.")
        self.random_seed = _as_seed(settings.get("random_seed"))
        self.workers = Workers(settings.get("n_jobs"), settings.get("progressbar", True))
        self.roles: tuple[Role, ...] = ()
        self.modes: Array | None = None  # each draw's, for an aligner to give each a reference
        self.calls: dict[str, Call] = {}  # what this call has run, by the key of its step
        self._running: list[Step] = []
        self.model = None if model is None else BoundModel(model, self, self.workers, self.coords)
        self.density = self.model.density if self.model else None

    @property
    def step(self) -> Step:
        """The record of the summarizer that is running."""
        return self._running[-1]

    def rng(self) -> np.random.Generator:
        """A new generator from the seed, so that no step depends on those run before it."""
        return np.random.default_rng(self.random_seed)

    def on(self, draws: xr.Dataset, coords: Mapping[str, Any] | None = None) -> "Context":
        """The running step's context with other values as its draws, cut further by ``coords``."""
        other = copy.copy(self)
        other.draws, other.coords = draws, {**self.coords, **(coords or {})}
        return other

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

    def refuse_per_draw(self, arguments: Mapping[str, Any]) -> None:
        refuse_per_draw(self.container, arguments)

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
        if self._is_weighed_anew(step) or not self.ledger.is_current(step):
            return None
        # Arrays and functions are only described in the record, so two could look alike there.
        opaque = any(callable(value) or getattr(value, "ndim", 0) for value in options.values())
        if opaque or any(step.options.get(name) != value for name, value in wanted.options.items()):
            return None
        self.depend_on([step])
        return self.ledger.outputs(step)

    def depend_on(self, steps: Iterable[Step]) -> None:
        """Have the running step's results dropped when any of these is replaced."""
        for running in self._running[-1:]:
            running.needs = sorted({*running.needs, *(step.key for step in steps)})

    def apply(self, role: Role, summarizer: str, /, **options: Any) -> Outputs:
        """Run a registered summarizer and add its results, replacing those of an earlier run."""
        known = summarizers_for(role)
        check_choice(f"summarizer for {type(role).__name__}", summarizer, known)
        return self.record(role, summarizer, known[summarizer], options)

    def record(
        self, role: Role, summarizer: str, function: Summarizer, options: Mapping[str, Any]
    ) -> Outputs:
        """`apply` for any function, registered or not."""
        self.refuse_per_draw({} if self._running else options)
        step = self._step(role, summarizer, _with_defaults(summarizer, function, options))
        if step.key in self.calls and self.ledger.steps.get(step.key, step).role != step.role:
            raise rivals_error(self.ledger.steps[step.key], step)
        self.roles = self.roles or tuple(complete(role).members())
        self.ledger.make_way(step)
        if not self._is_weighed_anew(step):
            self.ledger.drop([step.key])
        step.needs = sorted(self.ledger.protected)
        self._running.append(step)
        try:
            # An alignment may be made again for each mode, so its warnings wait for the last.
            with noting_warnings(step.warnings, hold=summarizer == complete(role).aligner):
                outputs = self._annotated(step, function(self, role, **options))
        finally:
            self._running.pop()
        # A result that holds whole draws is outdated by a change to any variable.
        whole = self.aligned_group in outputs or not step.axis
        if outputs:
            names = map(str, self.draws) if whole else step.subjects
            step.fingerprints = self.ledger.fingerprints(step, names)
        if self.aligned_group in outputs:
            add_alignment(self.ledger, step, outputs, self.draws, self.roles, self.calls)
        elif outputs:
            self.ledger.put(step, outputs)
        self.calls[step.key] = Call(role, summarizer, options)
        self.depend_on([step])
        return outputs

    def run(self, role: Role, summarizer: str, /, **options: Any) -> Data:
        """Apply one summarizer and return the user's data with its results."""
        self.apply(role, summarizer, **options)
        return self.result()

    def result(self) -> Data:
        """The user's data, with all that this call has made."""
        for close in CLOSING:
            close(self)
        for key, call in self.calls.items():
            if call.summarizer == complete(call.role).aligner and key in self.ledger.steps:
                for message in self.ledger.steps[key].warnings:
                    warn(message)
        return self.container.rebuild(self.ledger.groups)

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

    def _is_weighed_anew(self, step: Step) -> bool:
        """Nothing stored tells which model weighed the modes, so a result is no cache for one."""
        return bool(self.model) and step.kind == "joint" and step.key not in self.calls

    def _step(self, role: Role, summarizer: str, options: Mapping[str, Any]) -> Step:
        draws, role = self.draws, complete(role)
        subjects, axis = role.variables(draws), role.axis(draws)
        name = options.get("name") or next(iter(axis), "")
        step = Step(summarizer, name, role.record(), recorded(options), self.source, subjects, axis)
        step.actions = recorded([action.record(draws) for _, action in actions_of(role, draws)])
        step.kind, step.partitions = role.kind, role.partitions(draws)
        step.is_open = self.modes is None and all(map(_is_plain, options.values()))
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


def draws_to_edit(context: Context) -> xr.Dataset:
    """The draws, for a function that returns them changed, and so must keep them all."""
    if context.coords:
        raise ValueError("coords would drop draws from the result. Select them beforehand.")
    return context.draws


def with_draws(context: Context, draws: xr.Dataset, changed: Iterable[str]) -> Data:
    """The user's data with other draws, and without results that those outdate."""
    ledger, names = context.ledger, {*changed}
    ledger.drop(
        step.key
        for step in ledger.steps.values()
        if step.source["group"] == context.group and (step.is_alignment or names & {*step.subjects})
    )
    ledger.groups[context.group] = draws
    return context.container.rebuild(ledger.groups)


class _WatchedGroups(Mapping[str, xr.Dataset]):
    def __init__(self, context: Context) -> None:
        self._context, self._ledger = context, context.ledger

    def __getitem__(self, group: str) -> xr.Dataset:
        own = f"{self._ledger.origin}_{group}"
        group = own if any(step.scope for step in self._ledger.writers(own)) else group
        self._context.depend_on(self._ledger.writers(group))
        found = self._ledger.groups[group]
        for step in () if is_result(found) else self._context._running:
            step.reads = sorted({*step.reads, group})
        return found

    def __contains__(self, group: object) -> bool:
        return group in self._ledger.groups

    def __iter__(self) -> Iterator[str]:
        return iter(self._ledger.groups)

    def __len__(self) -> int:
        return len(self._ledger.groups)


def _is_plain(option: object) -> bool:
    """Whether the record of an option is the option itself."""
    if isinstance(option, list | tuple):
        return all(isinstance(item, str) for item in option)
    return option is None or isinstance(option, str | int | float)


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
