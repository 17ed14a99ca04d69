"""`Result`: the one way in which a reader opens a result, from its groups alone."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import Any, TypeVar

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.action import Action
from arviz_multimodal.alignment.stored import StoredAlignment, stored_alignments
from arviz_multimodal.context import Context
from arviz_multimodal.data.containers import Data, read
from arviz_multimodal.data.draws import (
    SAMPLE_DIMS,
    flatten,
    n_samples,
    sample_position,
    with_sample_dims,
)
from arviz_multimodal.data.ledger import Ledger, steps_of
from arviz_multimodal.data.sources import opened
from arviz_multimodal.data.steps import Step
from arviz_multimodal.data.weights import SOURCE, statistics_group
from arviz_multimodal.errors import warn
from arviz_multimodal.multimodality.explored import Exploration, stored_exploration
from arviz_multimodal.multimodality.mode_groups import is_redrawn
from arviz_multimodal.reporting.wording import labels_along

T = TypeVar("T")
NO_RESULTS = (
    "The data holds no results of arviz_multimodal. Pass all of what summarize, or another of its "
    "functions, returns."
)
NEGLIGIBLE = 0.0005  # a mass that rounds to nothing at the three decimals of a table
SAME_HEIGHT = 0.3  # in mean log density: twice its error for ten parameters and 400 draws a mode
VISITED = 0.01  # of a chain's draws, for it to be named under a mode
MOST_CHAINS = 8  # that are named


@dataclass(frozen=True)
class Modes:
    """The stored modes, heaviest first, with what formats 1 and 2 lack filled in."""

    step: Step
    group: xr.Dataset
    label: Array  # of each of the result's draws, chain after chain; negative if in no mode
    weight: Array | None  # of each in its mode's heaviest orientation, where those were ranked
    log_prior_ratio: Array | None  # (draw, visited orientation), where a model weighed those

    def __len__(self) -> int:
        return self.group.sizes["mode"]

    @property
    def mass(self) -> Array:
        return self.group["mass"].values

    @property
    def reason(self) -> str:
        """Why a mass is missing."""
        return self.group["mass"].attrs.get("reason", "")

    @property
    def bounded(self) -> Array:
        """Which modes have a mass of 0, with an upper bound as its error."""
        stored = self.group.get("negligible")
        return np.zeros(len(self), bool) if stored is None else stored.values.astype(bool)

    @property
    def negligible(self) -> Array:
        """Those, and any that were weighed and found as light."""
        return self.bounded | (self.mass + 2 * self.group["mass_error"].values < NEGLIGIBLE)

    @property
    def substantial(self) -> list[int]:
        return np.flatnonzero(~self.negligible).tolist()

    @property
    def is_ranked(self) -> bool:
        """Whether it records if the heaviest comes first. Formats 1 and 2 do not."""
        return "heaviest_known" in self.group["mass"].attrs

    @property
    def heaviest_known(self) -> bool:
        by_masses = len(self) == 1 or not np.isnan(self.mass).any()
        return bool(self.group["mass"].attrs.get("heaviest_known", by_masses))

    @property
    def twins(self) -> list[int]:
        """The modes that have the first one's height and mass, as a copy of it would."""
        if "log_density" not in self.group:
            return []
        heights, errors = self.group["log_density"].values, self.group["mass_error"].values
        differs = np.abs(self.mass - self.mass[0]) > 2 * (errors + errors[0])
        return np.flatnonzero((np.abs(heights - heights[0]) < SAME_HEIGHT) & ~differs)[1:].tolist()

    @property
    def n_unsettled(self) -> int:
        return int((self.group["label"] < 0).sum())

    def chains(self, mode: int) -> str:
        shares = self.group["chain_share"].isel(mode=mode).values
        found = np.flatnonzero(shares >= min(VISITED, shares.max()))
        if len(found) == len(shares):
            return "all"
        if len(found) > MOST_CHAINS:
            return f"{len(found)} of {len(shares)}"
        return ", ".join(labels_along(self.group, "chain", found))


class Result:
    """The steps on one group of draws whose variables are all still there, and what they wrote.

    The group is ``group``, or else that of the first step which wrote to one of ``holding``, or
    else the first that was aligned. A plain fit is a result with no steps.
    """

    def __init__(self, data: Data, *holding: str, group: str | None = None) -> None:
        data = opened(data)
        known = sorted(
            steps_of(data), key=lambda step: (not {*holding} & {*step.writes}, *_rank(step))
        )
        self.data = data
        self.group: str = group or (known[0].source["group"] if known else "posterior")
        self.ledger = Ledger(read(data, self.group).groups)
        own = (step for step in self.ledger.steps.values() if step.source["group"] == self.group)
        self.steps = sorted(filter(self._is_whole, own), key=_rank)
        self.derived: dict[object, Any] = {}  # see `once`

    @classmethod
    def open(cls, data: Data, *holding: str, lacking: str = NO_RESULTS) -> "Result":
        """Refuse, with that message, data that has no step or none of the groups ``holding``."""
        found = data if isinstance(data, Result) else cls(data, *holding)
        if not found.steps or (holding and not any(map(found.writers, holding))):
            raise ValueError(lacking)
        return found

    def _is_whole(self, step: Step) -> bool:
        groups = [step.aligned_group] if step.is_alignment else step.writes
        return all({*step.writes[g]} <= {*self.ledger.groups.get(g, ())} for g in groups)

    # The groups

    def writers(self, group: str) -> list[Step]:
        return [step for step in self.steps if step.scoped(group) in step.writes]

    def written(self, group: str) -> xr.Dataset:
        """A result group; empty if no step wrote it."""
        names = [step.scoped(group) for step in self.writers(group)]
        return self.ledger.groups.get(names[0], xr.Dataset()) if names else xr.Dataset()

    def made(self, source: str) -> xr.Dataset:
        """The draws that are ``"aligned"``, ``"reweighted"`` or those of the ``"clusters"``."""
        if source not in self.derived:
            draws = self.written(f"{self.group}_{source}")
            self.derived[source] = with_sample_dims(draws) if draws else draws
        return self.derived[source]

    @cached_property
    def raw(self) -> xr.Dataset:
        return self.ledger.raw_draws(self.steps[0]) if self.steps else self.context.draws

    @cached_property
    def context(self) -> Context:
        """The settings that the steps ran with, for reading other groups at the same draws."""
        settings: Any = {"group": self.group}
        for source in [step.source for step in self.steps[:1]]:
            chosen = [dim for dim in source["coords"] if dim in self.raw.coords]
            settings["coords"] = {dim: self.raw[dim].values for dim in chosen}
            settings["sample_dims"] = source["sample_dims"]
        return Context(self.data, settings)

    # The draws

    @cached_property
    def chain(self) -> Array:
        """Each draw's, by position."""
        return np.arange(n_samples(self.raw)) // self.raw.sizes["draw"]

    @cached_property
    def statistics(self) -> xr.Dataset:
        """The sampler's own, for the draws that were summarised."""
        ledger = self.ledger if self.steps else self.context.ledger  # which resamples a plain fit
        found = ledger.groups.get(statistics_group(self.group), xr.Dataset())
        dims = [dim for dim in SAMPLE_DIMS if dim in found.indexes and dim in self.raw.indexes]
        return found.sel({dim: found[dim].isin(self.raw[dim].values) for dim in dims})

    @property
    def is_resampled(self) -> bool:
        return SOURCE in self.statistics

    @property
    def is_runs(self) -> bool:
        """Whether each chain is one point estimate, as from `concat_runs`."""
        return self.raw.sizes["draw"] == 1 < self.raw.sizes["chain"]

    @property
    def chain_word(self) -> str:
        return "run" if self.is_runs else "chain"

    def is_of_other_draws(self, step: Step) -> bool:
        """Selecting chains or draws of a result leaves its summaries as they were."""
        sizes = self.ledger.raw_draws(step).sizes
        return [sizes[dim] for dim in SAMPLE_DIMS] != step.source["shape"]

    def refuse_other_draws(self, step: Step) -> None:
        if self.is_of_other_draws(step):
            raise ValueError(
                f"The result of {step.summarizer} is of all the draws, as they were before some "
                f"were selected. Run {step.summarizer} again for the selection."
            )

    def warn_if_of_other_draws(self, step: Step) -> None:
        if self.is_of_other_draws(step):
            warn(
                f"This shows {step.summarizer} of all the draws, as computed before they were "
                f"selected. Run {step.summarizer} again for the selection."
            )

    @cached_property
    def is_stale(self) -> bool:
        """Whether the draws are no longer those that were summarised."""
        summaries = [step for step in self.steps if not step.is_alignment]
        return any(not self.ledger.is_current(s) or self.is_of_other_draws(s) for s in summaries)

    def refuse_cut(self) -> None:
        for step in self.steps:
            self.ledger.refuse_cut(step)

    # The roles

    @cached_property
    def aligning(self) -> list[Step]:
        return [step for step in self.steps if step.is_alignment]

    @cached_property
    def alignments(self) -> list[StoredAlignment]:
        """Those whose transforms are stored, in the order in which they were applied."""
        return [s for s in stored_alignments(self.ledger, self.group) if s.step in self.steps]

    def alignments_of(self, name: str) -> list[StoredAlignment]:
        return [stored for stored in self.alignments if name in stored.action.follows]

    @cached_property
    def roles(self) -> list[tuple[str, Action]]:
        """The kind and the action of each role that was aligned, or whose clusters were drawn."""
        steps = [stored.step for stored in self.alignments]
        steps += [s for s in self.writers(f"{self.group}_clusters") if s.actions]
        first = {Action.restore(step.actions[0]).name: step for step in steps[::-1]}
        return [(s.kind, Action.restore(s.actions[0])) for s in steps if s in first.values()]

    def mixture_of(self, name: str) -> Action | None:
        found = (a for kind, a in self.roles if kind == "components" and name in a.follows)
        return next(found, None)

    def relabelling(self, mixture: Action) -> StoredAlignment | None:
        return next((s for s in self.alignments if s.action.name == mixture.name), None)

    def period(self, name: str) -> float | None:
        """Of a variable that a role states to be an angle."""
        angles = (step for step in self.steps if step.kind == "periodic" and name in step.subjects)
        return next((step.role["period"] for step in angles), None)

    @cached_property
    def allocations(self) -> list[str]:
        """The variables that hold cluster labels."""
        return list(dict.fromkeys(name for step in self.steps for name in step.partitions))

    @cached_property
    def partitions(self) -> list[Step]:
        """The steps that estimated one. Others only add to its description."""
        steps = self.writers("partition")
        return [step for step in steps if step.name in step.writes[step.scoped("partition")]]

    def partition(self, name: str) -> Step | None:
        """The estimate of that name, or else the first of that variable."""
        found = [step for step in self.partitions if step.name == name]
        return next(iter(found + [s for s in self.partitions if name in s.subjects]), None)

    def copies_differ(self, stored: StoredAlignment) -> bool:
        """Whether the copies that a finite alignment folded into one are known to differ."""
        if not stored.is_finite or stored.step.copies:
            return stored.is_finite and stored.step.copies == "unequal"
        # Formats 1 and 2 record that only where a likelihood was tested.
        seen = self.written("representative").attrs.get("approximate_symmetry")
        return bool(seen or self.written("orientations"))

    @property
    def has_unequal_copies(self) -> bool:
        return any(map(self.copies_differ, self.alignments))

    # The modes and the representative

    @cached_property
    def modes(self) -> Modes | None:
        """None if they were not looked for."""
        if not (steps := self.writers("modes")):
            return None
        group, places = self.written("modes"), {dim: self.raw[dim] for dim in SAMPLE_DIMS}

        def by_draw(name: str, lacking: int) -> Array:
            stored = with_sample_dims(group[[name]])[name]
            return np.asarray(flatten(stored.reindex(places, fill_value=lacking)))

        weight, ratio = (
            by_draw(n, 0) if n in group else None for n in ("weight", "log_prior_ratio")
        )
        return Modes(steps[0], group, by_draw("label", -1), weight, ratio)

    @cached_property
    def exploration(self) -> Exploration | None:
        return stored_exploration(self.ledger.groups, self.group, self.raw)

    @property
    def n_modes(self) -> int:
        return len(self.modes) if self.modes else 0

    @property
    def is_oriented(self) -> bool:
        """Whether the aligned draws, with their weights, are those of the heaviest orientations."""
        return self.modes is not None and self.modes.weight is not None

    @property
    def is_redrawn(self) -> bool:
        """Whether each aligned draw has a rotation from the posterior, in place of a chosen one."""
        return self.modes is not None and is_redrawn(self.modes.group)

    def partition_in_mode(self, name: str, mode: int) -> tuple[Array, Array | None] | None:
        """One of several modes' own: each item's cluster, from the largest, and its certainty."""
        estimates = self.written("mode_estimates")
        if self.n_modes < 2 or name not in estimates:
            return None
        own = estimates[name].isel(mode=mode)
        _, first, labels, sizes = np.unique(own.values.ravel(), True, True, True)
        labels = np.argsort(np.lexsort([first, -sizes]))[labels]
        if (certainty := estimates.get(f"{name}_certainty")) is None:
            return labels, None
        return labels, certainty.isel(mode=mode).transpose(*own.dims).values.ravel()

    @property
    def representative(self) -> Step | None:
        return next(iter(self.writers("representative")), None)

    @property
    def representative_position(self) -> int | None:
        """Among the draws, chain after chain; None if there is none, or it was selected away."""
        if not (chosen := self.written("representative")):
            return None
        where = {dim: chosen[f"source_{dim}"].values for dim in SAMPLE_DIMS}
        if not all(label in self.raw[dim].values for dim, label in where.items()):
            return None
        return sample_position(self.raw, where, "The representative draw")


def _rank(step: Step) -> tuple[bool, bool]:
    return not step.is_alignment, step.kind == "joint"


def once(derive: Callable[[Result], T]) -> Callable[[Result], T]:
    """Keep a function's answer on the result, so that all its readers share it."""

    @wraps(derive)
    def cached(result: Result) -> T:
        if derive not in result.derived:
            result.derived[derive] = derive(result)
        return result.derived[derive]

    return cached
