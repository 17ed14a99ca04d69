"""An alignment's transforms in the ``alignment`` group, and back from it without the role."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array, Workers
from arviz_multimodal.action import Action
from arviz_multimodal.alignment.following import moved_variables, read_spellings, rescaled
from arviz_multimodal.alignment.renaming import Renaming
from arviz_multimodal.data.draws import flatten, per_draw
from arviz_multimodal.data.ledger import Ledger
from arviz_multimodal.data.steps import Step
from arviz_multimodal.symmetry import Transform
from arviz_multimodal.symmetry._separately import side_by_side
from arviz_multimodal.symmetry._views import View


def labelled_parts(
    action: Action, parts: Mapping[str, Array], draws: xr.Dataset
) -> dict[str, xr.DataArray]:
    """What `Symmetry.store` gives, along the chains, the draws and the action's axis."""
    entries = [draws.sizes[dim] for dim in action.within]

    def named(values: Array, *dims: str) -> xr.DataArray:
        shape = (-1, *entries, *values.shape[1 : 1 + len(dims)])
        return per_draw(values.reshape(shape), draws, *action.within, *dims)

    if not action.dims:
        single = {name: parts[name] for name in ("scale", "shift") if name in parts}
        if "rotation" in parts:
            single["sign"] = np.sign(parts["rotation"]).astype(np.int8)
        return {name: named(values) for name, values in single.items()}
    dim, second = action.name, f"{action.name}_bis"
    return {
        name: named(values, dim)
        if values.ndim == 2
        else named(values, dim, second).assign_coords({second: draws[dim].values})
        for name, values in parts.items()
    }


@dataclass(frozen=True)
class StoredAlignment:
    """One role's alignment, as a result holds it."""

    step: Step
    group: xr.Dataset  # its own variables of ``alignment``

    @cached_property
    def action(self) -> Action:
        return Action.restore(self.step.actions[0])

    @cached_property
    def transform(self) -> Transform:
        return read_transform(self.action, self.group)

    @cached_property
    def by_entry(self) -> Transform:
        return read_by_entry(self.action, self.group)

    def applied(
        self, draws: xr.Dataset, workers: Workers, views: tuple[View, ...] = ()
    ) -> xr.Dataset:
        """The draws that it started from, as it left them. Only its role has the ``views``."""
        spellings = read_spellings(self.action, draws, workers, self.base)
        found = moved_variables(
            replace(self.action, views=views), draws, self.by_entry, spellings, workers
        )
        moved = draws.assign(found | rescaled(self.action, found, self.rescaling, workers))
        return self.with_names(moved, draws, self.action.following("labels"))

    def with_names(self, draws: xr.Dataset, raw: xr.Dataset, allocations: list[str]) -> xr.Dataset:
        """The aligned columns may have been given names, which the raw ones lack."""
        dims = self.action.dims
        if not dims or (old := raw.get_index(dims[0])).equals(new := self.group.get_index(dims[0])):
            return draws
        renaming = Renaming(dims, np.arange(len(old)), old, new, self.base)
        return renaming.named(draws.assign({n: renaming.labels(draws[n]) for n in allocations}))

    @property
    def rescaling(self) -> dict[str, Array]:
        """The multipliers of those variables that have their own."""
        found = {
            n: self.group.get(f"{self.action.name}_{n}_rescaling") for n in self.action.follows
        }
        return {name: np.asarray(flatten(v)) for name, v in found.items() if v is not None}

    @property
    def is_finite(self) -> bool:
        return bool(self.step.actions[0]["symmetry"]["finite"])

    @property
    def base(self) -> int | None:
        """The first label of its allocation, if that is a number."""
        permutation = self.group.get(f"{self.action.name}_permutation")
        return None if permutation is None else permutation.attrs.get("base")


def read_transform(action: Action, alignment: xr.Dataset) -> Transform:
    """The transform that an aligner stored for this action."""
    found = read_by_entry(action, alignment)
    return side_by_side(found, action.n_entries) if action.within else found


def read_by_entry(action: Action, alignment: xr.Dataset) -> Transform:
    """With a row for each entry of ``within`` in each draw, which keeps its matrices small."""
    found = {part: alignment.get(f"{action.name}_{part}") for part in Transform._fields}
    parts = {p: np.asarray(flatten(v, action.within)) for p, v in found.items() if v is not None}
    n_leading = 1 + len(action.within)
    return action.entry_symmetry.load(
        {p: values.reshape(-1, *values.shape[n_leading:] or [1]) for p, values in parts.items()}
    )


def stored_alignments(ledger: Ledger, group: str | None = None) -> list[StoredAlignment]:
    """The alignments, of one group of draws or of any, whose transforms are still there.

    They are in the order in which they were applied.
    """
    found = []
    for step in ledger.alignments(group):
        name = step.scoped("alignment")
        parts = step.writes.get(name, [])
        if step.actions and parts and {*parts} <= {*ledger.groups.get(name, ())}:
            found.append(StoredAlignment(step, ledger.groups[name][parts]))
    return found
