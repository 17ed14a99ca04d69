"""An alignment's transforms in the ``alignment`` group, and back from it without the role."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.action import Action
from arviz_multimodal.data.draws import flatten, per_draw
from arviz_multimodal.data.ledger import Ledger
from arviz_multimodal.data.steps import Step
from arviz_multimodal.symmetry import Transform


def labelled_parts(
    action: Action, parts: Mapping[str, Array], draws: xr.Dataset
) -> dict[str, xr.DataArray]:
    """What `Symmetry.store` gives, along the chains, the draws and the action's axis."""
    if not action.dims:
        return {"sign": per_draw(parts["rotation"][:, 0, 0].round().astype(np.int8), draws)}
    dim, second = action.name, f"{action.name}_bis"
    return {
        name: per_draw(values, draws, dim)
        if values.ndim == 2
        else per_draw(values, draws, dim, second).assign_coords({second: draws[dim].values})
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

    @property
    def rescaling(self) -> dict[str, Array]:
        """The multipliers of those variables that have their own."""
        found = {
            n: self.group.get(f"{self.action.name}_{n}_rescaling") for n in self.action.follows
        }
        return {name: np.asarray(flatten(v)) for name, v in found.items() if v is not None}

    @property
    def is_finite(self) -> bool:
        return self.action.is_finite(self.group)

    @property
    def base(self) -> int | None:
        """The first label of its allocation, if that is a number."""
        permutation = self.group.get(f"{self.action.name}_permutation")
        return None if permutation is None else permutation.attrs.get("base")


def read_transform(action: Action, alignment: xr.Dataset) -> Transform:
    """The transform that an aligner stored for this action."""
    found = {part: alignment.get(f"{action.name}_{part}") for part in Transform._fields}
    parts = {part: np.asarray(flatten(v)) for part, v in found.items() if v is not None}
    return action.symmetry.load(
        {part: values if action.dims else values[:, None] for part, values in parts.items()}
    )


def stored_alignments(ledger: Ledger, group: str | None = None) -> list[StoredAlignment]:
    """The alignments, of one group of draws or of any, whose transforms are still there."""
    found = [(step, ledger.outputs(step)) for step in ledger.alignments(group) if step.actions]
    return [StoredAlignment(step, outputs["alignment"]) for step, outputs in found if outputs]
