"""Which step wrote which result variable, so that calls chain and nothing stale survives."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from arviz_multimodal.data.containers import Data, group_names, read
from arviz_multimodal.data.draws import with_sample_dims
from arviz_multimodal.errors import listing

FORMAT_VERSION = 1
PACKAGE_VERSION = version("arviz_multimodal")
LARGEST_RECORDED_ARRAY = 100


@dataclass
class Step:
    """One run of one summarizer. It is stored as JSON in each group that it wrote to."""

    summarizer: str
    name: str
    role: dict[str, Any]
    options: dict[str, Any]
    source: dict[str, Any]  # group, sample_dims, coords and shape of the draws
    subjects: list[str]
    axis: list[str]
    needs: list[str] = field(default_factory=list)
    omits: list[str] = field(default_factory=list)
    overlooked: dict[str, str] = field(default_factory=dict)  # variables that follow, with the fix
    writes: dict[str, list[str]] = field(default_factory=dict)

    @property
    def key(self) -> str:
        return f"{self.summarizer}:{self.name}"

    @property
    def aligned_group(self) -> str:
        return f"{self.source['group']}_aligned"

    @property
    def is_alignment(self) -> bool:
        return self.aligned_group in self.writes


def recorded(value: Any) -> Any:
    """A value as JSON would return it. Large arrays and functions are only described."""

    def describe(item: Any) -> Any:
        if hasattr(item, "shape"):
            small = np.prod(item.shape) <= LARGEST_RECORDED_ARRAY
            return np.asarray(item).tolist() if small else f"array of shape {item.shape}"
        if isinstance(item, Mapping):
            return dict(item)
        if callable(item):
            return getattr(item, "__name__", type(item).__name__)
        return str(item)

    return json.loads(json.dumps(value, default=describe, skipkeys=True))


def storable(attrs: Mapping[Any, Any]) -> dict[str, Any]:
    """Attrs as strings and numbers, which both netCDF and Zarr return unchanged."""

    def convert(value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, bool):
            return int(value)
        return value if isinstance(value, str | Real) else json.dumps(recorded(value))

    return {str(name): convert(value) for name, value in attrs.items()}


def is_result(dataset: xr.Dataset) -> bool:
    return "arviz_multimodal_version" in dataset.attrs


class Ledger:
    """A working copy of all groups, with the steps that made the result groups."""

    def __init__(self, groups: Mapping[str, xr.Dataset], source_group: str = "") -> None:
        self.groups = dict(groups)
        self.steps: dict[str, Step] = {}
        for name, dataset in self.groups.items():
            if is_result(dataset) and dataset.attrs["format_version"] > FORMAT_VERSION:
                raise ValueError(
                    f"Group {name!r} was written by arviz_multimodal "
                    f"{dataset.attrs['arviz_multimodal_version']}. Upgrade to read it."
                )
            if is_result(dataset):
                steps = (Step(**record) for record in json.loads(dataset.attrs["steps"]))
                # A result group passed under another name is plain draws.
                self.steps |= {step.key: step for step in steps if name in step.writes}
        self.protected = {step.key for step in self.writers(source_group)}

    def writers(self, group: str) -> list[Step]:
        return [step for step in self.steps.values() if group in step.writes]

    def find(self, summarizer: str) -> list[Step]:
        return [step for step in self.steps.values() if step.summarizer == summarizer]

    def alignments(self) -> list[Step]:
        return [step for step in self.steps.values() if step.is_alignment]

    def outputs(self, step: Step) -> dict[str, xr.Dataset] | None:
        """What a step wrote, or None if the user has since removed some of it."""
        if any({*names} - {*self.groups.get(group, ())} for group, names in step.writes.items()):
            return None
        return {group: self.groups[group][names] for group, names in step.writes.items()}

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
        step.writes = {group: list(map(str, ds.data_vars)) for group, ds in outputs.items()}
        for group, dataset in outputs.items():
            self.groups[group] = self._merged(group, dataset)
        self.steps[step.key] = step
        for group in outputs:
            self._stamp(group)

    def _merged(self, group: str, new: xr.Dataset) -> xr.Dataset:
        if group not in self.groups:
            return new
        if not self.writers(group):
            raise ValueError(
                f"The data already has a group {group!r} that arviz_multimodal did not write. "
                "Rename or remove it."
            )
        old = self.groups[group]
        taken = {name for step in self.writers(group) for name in step.writes[group]}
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


def stamped(dataset: xr.Dataset, steps: Iterable[Step]) -> xr.Dataset:
    """A result group, with the record of the steps that wrote it."""
    return dataset.assign_attrs(
        arviz_multimodal_version=PACKAGE_VERSION,
        format_version=FORMAT_VERSION,
        steps=json.dumps([asdict(step) for step in steps]),
    )


def steps_of(result: Data) -> list[Step]:
    """The steps that made a result's groups, whichever group holds the draws."""
    any_group = next(iter(group_names(result)), None)
    return list(Ledger(read(result, any_group).groups).steps.values())
