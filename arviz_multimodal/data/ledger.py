"""Which step wrote which result variable, so that calls chain and nothing stale survives."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache, partial
from typing import cast

import numpy as np
import pandas as pd
import xarray as xr

from arviz_multimodal.data.containers import Data, group_names, read
from arviz_multimodal.data.draws import SAMPLE_DIMS, has_stacked_samples, with_sample_dims
from arviz_multimodal.data.fingerprints import (
    Fingerprint,
    fingerprint,
    format_2_fingerprint,
    has_same_probes,
    has_same_values,
    label_mark,
    probed_draws,
    with_probes,
)
from arviz_multimodal.data.sources import opened
from arviz_multimodal.data.steps import Step, read_steps, stamped
from arviz_multimodal.data.weights import unequal_weights
from arviz_multimodal.errors import listing

NOTHING = xr.Dataset()


class _Input:
    """A group as a step saw it, which works out each fingerprint once."""

    def __init__(self, stored: xr.Dataset, sample_dims: list[str]) -> None:
        self.stored = stored
        has_draws = has_stacked_samples(stored) or {"draw", *sample_dims} & {*stored.dims}
        try:
            self.dataset = with_sample_dims(stored, sample_dims) if has_draws else stored
        except ValueError:  # its sample dims have other names than they had
            self.dataset = stored
        self.labels = {
            str(dim): label_mark(self.dataset.get_index(dim)) for dim in self.dataset.dims
        }
        self.probed = cache(partial(probed_draws, self.dataset))
        self._marks: dict[str, Fingerprint] = {}
        self._verdicts: dict[tuple[str, str], bool] = {}

    def variable(self, name: str) -> xr.Variable | None:
        variable = self.dataset.variables.get(name)
        return variable if variable is not None and variable.size else None

    def fingerprint(self, name: str) -> Fingerprint:
        if name not in self._marks:
            self._marks[name] = fingerprint(self.dataset.variables[name], self.labels)
        return self._marks[name]

    def changed_dims(self, name: str, mark: Fingerprint) -> set[str]:
        """Those whose labels are not the mark's. Format 2 does not say which, if any are not."""
        dims = {*map(str, self.dataset.variables[name].dims)}
        if "labels" in mark:
            then = mark["labels"]
            return {d for d in dims | {*then} if d not in dims or self.labels[d] != then.get(d)}
        is_same = format_2_fingerprint(self.dataset[name])["layout"] == mark["layout"]
        return set() if is_same else {*SAMPLE_DIMS}

    def has_same_values(self, name: str, mark: Fingerprint) -> bool:
        if "labels" not in mark:
            return format_2_fingerprint(self.dataset[name])["sample"] == mark["sample"]
        mark = cast(Fingerprint, {k: v for k, v in mark.items() if not k.startswith("probe")})
        if (key := (name, repr(mark))) not in self._verdicts:
            is_known = self._marks.get(name) == mark
            self._verdicts[key] = is_known or has_same_values(self.dataset.variables[name], mark)
            if self._verdicts[key] and mark.get("dtype") == self.dataset.variables[name].dtype.name:
                self._marks.setdefault(name, mark)
        return self._verdicts[key]


class Ledger:
    """A working copy of all groups, with the steps that made the result groups.

    Results whose draws were since replaced are dropped, and ``replaced`` names those variables.
    """

    def __init__(self, groups: Mapping[str, xr.Dataset], source_group: str = "") -> None:
        self.groups = dict(groups)
        self.steps = {
            step.key: step for name, dataset in groups.items() for step in read_steps(name, dataset)
        }
        self.origin = self._origin(source_group)
        self.protected: set[str] = set()
        self._inputs: dict[tuple[str, ...], _Input] = {}
        stale = {key: self._replaced(step) for key, step in self.steps.items()}
        self.replaced = sorted({name for names in stale.values() for name in names})
        self.drop(key for key, names in stale.items() if names)
        self.protected = {step.key for step in self.writers(source_group)}

    def writers(self, group: str) -> list[Step]:
        return [step for step in self.steps.values() if group in step.writes]

    def visible(self) -> list[Step]:
        """The steps on the draws in hand, then those on others that have the plain names."""
        own = [step for step in self.steps.values() if not self.is_foreign(step)]
        return own + [s for s in self.steps.values() if not s.scope and self.is_foreign(s)]

    def find(self, summarizer: str) -> list[Step]:
        return [step for step in self.visible() if step.summarizer == summarizer]

    def alignments(self, group: str | None = None) -> list[Step]:
        """Those of one group of draws, or of any."""
        steps = (step for step in self.visible() if step.is_alignment)
        return [step for step in steps if group in (None, step.source["group"])]

    def outputs(self, step: Step) -> dict[str, xr.Dataset] | None:
        """What a step wrote, by plain name, or None if the user has since removed some of it."""
        if any({*names} - {*self.groups.get(group, ())} for group, names in step.writes.items()):
            return None
        return {
            step.unscoped(group): self.groups[group][names] for group, names in step.writes.items()
        }

    def _origin(self, group: str) -> str:
        """The user's own group from which a group's draws were made."""
        makers = [step for step in self.writers(group) if step.source["group"] != group]
        return self._origin(makers[0].source["group"]) if makers else group

    def is_foreign(self, step: Step) -> bool:
        """Whether a step worked on other draws than those in hand, such as the prior's."""
        return self._origin(step.source["group"]) != self.origin

    def _input(self, step: Step, group: str) -> _Input:
        key, stored = (group, *step.source["sample_dims"]), self.groups.get(group, NOTHING)
        if key not in self._inputs or self._inputs[key].stored is not stored:
            self._inputs[key] = _Input(stored, step.source["sample_dims"])
        return self._inputs[key]

    def fingerprints(self, step: Step, names: Iterable[str]) -> dict[str, Fingerprint]:
        """Of these variables of a step's source, and of the other groups that it read."""
        others = (group for group in step.reads if group != step.source["group"])
        keys = [*names, *(f"{group}/{name}" for group in others for name in self.groups[group])]
        marks = {}
        for key, held, name in self._watched(step, keys):
            marks[key] = held.fingerprint(name)
            if step.actions and step.axis:  # an alignment holds for any selection of its draws
                marks[key] = with_probes(marks[key], held.dataset.variables[name], held.probed)
        return marks

    def _watched(self, step: Step, keys: Iterable[str]) -> Iterator[tuple[str, _Input, str]]:
        """Those that are still there. One that Dask holds is read only if it is a subject."""
        for key in keys:
            group, _, name = key.partition("/")
            if group not in step.reads:
                group, name = step.source["group"], key
            held = self._input(step, group)
            variable = held.variable(name)
            if variable is not None and (not variable.chunks or key in step.subjects):
                yield key, held, name

    def _replaced(self, step: Step) -> list[str]:
        """The variables that changed, unless by a selection from the whole result."""
        replaced = [
            each.name
            for each in unequal_weights(self.groups, step.source["group"])
            if not each.doubt
        ]
        for key, held, name in self._watched(step, step.fingerprints):
            mark = step.fingerprints[key]
            if dims := held.changed_dims(name, mark):
                known = mark.get("labels", dims)
                is_kept = all(dim in known and self._was_selected(step, held, dim) for dim in dims)
                if is_kept and dims <= {*SAMPLE_DIMS}:
                    is_kept = has_same_probes(held.dataset.variables[name], mark, held.dataset)
            else:
                is_kept = held.has_same_values(name, mark)
            replaced += [] if is_kept else [key]
        return replaced

    def _was_selected(self, step: Step, held: _Input, dim: str) -> bool:
        """Whether the results were cut along a dim just as what they were made from."""
        siblings = [other for other in self.steps.values() if other.source == step.source]
        written = {group for other in siblings for group in other.writes} & {*self.groups}
        results = [self.groups[group] for group in written]
        if dim in held.stored.coords and held.stored[dim].ndim == 0:
            return any(dim in own.coords and own[dim].ndim == 0 for own in results)
        if dim not in held.dataset.dims:
            return False
        index = held.dataset.get_index(dim)
        if dim in step.source["coords"]:
            chosen = np.ravel(step.source["coords"][dim])
            index = index[index.astype(str).isin(chosen)]
            if len(index) == len(chosen):  # the results were not cut, so they are no evidence
                return False
        along = [own.get_index(dim) for own in results if dim in own.dims]
        return any(index.equals(own) for own in along)

    def is_current(self, step: Step) -> bool:
        """Whether no selection has since been made from the step's subjects."""
        watched = self._watched(step, {*step.subjects} & {*step.fingerprints})
        return not any(
            held.changed_dims(name, step.fingerprints[key]) for key, held, name in watched
        )

    def refuse_replaced(self) -> None:
        """For a reader, which cannot make the results again."""
        if self.replaced:
            raise ValueError(
                f"The values or labels of {listing(self.replaced)} were replaced after the results "
                "were made from them. Make the results again."
            )

    def refuse_cut(self, step: Step) -> None:
        """Transforms and allocations hold positions, which a selection of columns leaves wrong."""
        for dim, then in step.columns.items():
            now = column_labels(self.raw_draws(step), dim)
            if len(now) != len(then) or (now != then and {*now} == {*then}):
                raise ValueError(
                    f"The result was cut or put in another order along {dim!r} after it was "
                    "aligned. Pass the whole result. Use reorder for another order, and choose "
                    "among a table's rows and columns, or with a plot's coords=."
                )

    def scope_for(self, step: Step) -> str:
        """A prefix if results of other draws, such as the posterior's, are in the step's way."""
        if self.origin == "posterior":
            return ""
        same = [s for s in self.steps.values() if _compete(s, step)]
        taken = any(s.scope == self.origin or (not s.scope and self.is_foreign(s)) for s in same)
        return self.origin if taken else ""

    def make_way(self, step: Step) -> None:
        """Move results of other draws that hold the step's names to groups with a prefix."""
        for rival in [s for s in self.steps.values() if _compete(s, step)]:
            if self.is_foreign(rival) and not (step.scope or rival.scope):
                self._set_aside(self._origin(rival.source["group"]))

    def _set_aside(self, origin: str) -> None:
        steps = [
            step
            for step in self.steps.values()
            if not step.scope and self._origin(step.source["group"]) == origin
        ]
        self.drop([step.key for step in steps if self.outputs(step) is None])
        moving = [(step, self.outputs(step) or {}) for step in steps if step.key in self.steps]
        keys = {step.key for step, _ in moving}
        for step, outputs in moving:
            del self.steps[step.key]
            step.scope = origin
            step.needs = [f"{origin}/{key}" if key in keys else key for key in step.needs]
            for group in [group for group in outputs if step.scoped(group) != group]:
                names = step.writes.pop(group)
                self._remove(group, names)
                self.groups[step.scoped(group)] = self._merged(step.scoped(group), outputs[group])
                step.writes[step.scoped(group)] = names
            self.steps[step.key] = step
        for group in {group for step, _ in moving for group in step.writes}:
            self._stamp(group)

    def raw_draws(self, step: Step) -> xr.Dataset:
        """The draws that a step worked on, as far as the user has kept them."""
        source = step.source
        if source["group"] not in self.groups:
            raise ValueError(f"The result has lost its group {source['group']!r}, the raw draws.")
        draws = with_sample_dims(self.groups[source["group"]], source["sample_dims"])
        for dim, chosen in source["coords"].items():
            if dim in draws.dims:  # the record holds labels as text
                positions = pd.Index(draws[dim].values.astype(str)).get_indexer_for(
                    np.ravel(chosen)
                )
                kept = positions[positions >= 0]
                draws = draws.isel({dim: kept if isinstance(chosen, list) else kept[0]})
        return draws

    def drop(self, keys: Iterable[str]) -> None:
        """Remove these steps' variables, and those of every step that depended on them."""
        for key in list(keys):
            if key in self.protected:
                raise ValueError(
                    "These draws are a result of the step that this call would replace. "
                    "Start from the raw draws: pass the whole result, without group=."
                )
            if step := self.steps.pop(key, None):
                for group in step.writes.keys() & self.groups.keys():
                    self._remove(group, step.writes[group])
                self.drop(other.key for other in self.steps.values() if key in other.needs)

    def _remove(self, group: str, names: list[str]) -> None:
        if not self.writers(group):
            del self.groups[group]
            return
        rest = self.groups[group].drop_vars(names, errors="ignore")
        self.groups[group] = rest[list(rest.data_vars)]  # sheds coordinates that are left unused
        self._stamp(group)

    def add(self, step: Step, outputs: Mapping[str, xr.Dataset]) -> None:
        outputs = {step.scoped(group): dataset for group, dataset in outputs.items()}
        step.writes = {group: list(map(str, ds.data_vars)) for group, ds in outputs.items()}
        for group, dataset in outputs.items():
            self.groups[group] = self._merged(group, dataset, group == step.aligned_group)
        self.steps[step.key] = step
        for group in outputs:
            self._stamp(group)

    def put(self, step: Step, outputs: Mapping[str, xr.Dataset]) -> None:
        """`add`, in place of an earlier run. What was made from that stays if nothing changed."""
        old = self.steps.get(step.key)
        known = (
            self.outputs(old)
            if old and (old.role, old.source) == (step.role, step.source)
            else None
        )
        is_same = (
            known and {*known} == {*outputs} and all(known[g].equals(outputs[g]) for g in known)
        )
        if old and is_same:
            self.amend(old, **vars(step) | {"writes": old.writes})
        else:
            self.drop([step.key])
            self.add(step, outputs)

    def amend(self, step: Step, **changes: object) -> None:
        vars(step).update(changes)
        for group in step.writes.keys() & self.groups.keys():
            self._stamp(group)

    def _merged(self, group: str, new: xr.Dataset, overlays: bool = False) -> xr.Dataset:
        if group not in self.groups:
            return new
        if not self.writers(group):
            raise ValueError(
                f"The data already has a group {group!r} that arviz_multimodal did not write. "
                "Rename or remove it."
            )
        old = self.groups[group]
        taken = {name for step in self.writers(group) for name in step.writes[group]}
        taken -= {*new.data_vars} if overlays else set()  # as an alignment does an earlier one
        clashes = {*new.data_vars} & {*taken, *old.dims} | {*new.dims} & taken
        clashes |= {
            dim for dim in {*new.dims} & {*old.dims} if not new[dim].variable.equals(old[dim])
        }
        if clashes:
            raise ValueError(
                f"{listing(sorted(map(str, clashes)))} in group {group!r} would clash with an "
                "earlier result, which has that name or other coordinates along it. Rename the "
                "variable or dim, or start from data without the earlier result."
            )
        return old.assign(new.data_vars).assign_attrs(new.attrs)

    def _stamp(self, group: str) -> None:
        self.groups[group] = stamped(self.groups[group], self.writers(group))


def column_labels(draws: xr.Dataset, dim: str) -> list[str]:
    return list(map(str, draws.get_index(dim))) if dim in draws.dims else []


def _compete(first: Step, second: Step) -> bool:
    """Whether the two would write the same names, or transforms of different draws."""
    same = (first.summarizer, first.name) == (second.summarizer, second.name)
    return same or bool(first.is_alignment and second.axis and second.actions)


def steps_of(result: Data) -> list[Step]:
    """The steps that made a result's plainly named groups, whichever group holds the draws."""
    result = opened(result)
    any_group = next(iter(group_names(result)), None)
    ledger = Ledger(read(result, any_group).groups)
    ledger.refuse_replaced()
    return ledger.visible()
