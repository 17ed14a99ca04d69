"""A result as tables, plots and the report read it: from its groups alone, with no model."""

from functools import cached_property

import xarray as xr

from arviz_multimodal.alignment.stored import StoredAlignment, stored_alignments
from arviz_multimodal.data.containers import Data, read
from arviz_multimodal.data.draws import SAMPLE_DIMS, with_sample_dims
from arviz_multimodal.data.ledger import Ledger, steps_of
from arviz_multimodal.data.steps import Step
from arviz_multimodal.data.weights import SOURCE, statistics_group
from arviz_multimodal.errors import warn


def open_result(result: Data) -> Ledger:
    """The result's groups, and those of its steps whose variables are all still there."""
    sources = [step.source["group"] for step in steps_of(result)]
    if not sources:
        return Ledger({})
    ledger = Ledger(read(result, None if sources[0] == "posterior" else sources[0]).groups)
    ledger.steps = {
        key: step
        for key, step in ledger.steps.items()
        if not step.scope and _is_whole(ledger, step)
    }
    return ledger


def _is_whole(ledger: Ledger, step: Step) -> bool:
    groups = [step.aligned_group] if step.is_alignment else step.writes
    return all({*step.writes[group]} <= {*ledger.groups.get(group, ())} for group in groups)


def is_of_other_draws(ledger: Ledger, step: Step) -> bool:
    """Selecting chains or draws of a result leaves its summaries as they were."""
    if step.source["group"] not in ledger.groups:
        return False
    return [ledger.raw_draws(step).sizes[dim] for dim in SAMPLE_DIMS] != step.source["shape"]


def warn_if_of_other_draws(ledger: Ledger, step: Step) -> None:
    if is_of_other_draws(ledger, step):
        warn(
            f"This shows {step.summarizer} of all the draws, as computed before they were "
            f"selected. Run {step.summarizer} again for the selection."
        )


def labels_along(whole: xr.Dataset | xr.DataArray, dim: str, positions: object = None) -> list[str]:
    """Coordinate labels as text, or positions where the dim has none."""
    index = whole.get_index(dim)
    index = index if positions is None else index[positions]
    if index.dtype.kind == "M":
        return list(index.astype(str))  # pandas leaves out a time of midnight
    return [as_text(label) for label in index]


def as_text(label: object) -> str:
    if isinstance(label, float):
        return f"{label:.7g}"
    return label.decode(errors="replace") if isinstance(label, bytes) else str(label)


class Result:
    """The steps on one group of draws, and what they wrote."""

    def __init__(self, data: Data) -> None:
        self.data, self.ledger = data, open_result(data)
        steps = sorted(self.ledger.visible(), key=lambda step: not step.is_alignment)
        if not steps:
            raise ValueError(
                "The data holds no results of arviz_multimodal. Pass all of what summarize, or "
                "another of its functions, returns."
            )
        self.group: str = steps[0].source["group"]
        self.steps = [step for step in steps if step.source["group"] == self.group]

    def step(self, summarizer: str) -> Step | None:
        return next((step for step in self.steps if step.summarizer == summarizer), None)

    def written(self, group: str) -> xr.Dataset:
        """A result group; empty if no step wrote it."""
        is_ours = any(group in step.writes for step in self.steps)
        return self.ledger.groups.get(group, xr.Dataset()) if is_ours else xr.Dataset()

    def made(self, source: str) -> xr.Dataset:
        """The draws that are ``"aligned"``, ``"reweighted"`` or those of the ``"clusters"``."""
        draws = self.written(f"{self.group}_{source}")
        return with_sample_dims(draws) if draws else draws

    @cached_property
    def raw(self) -> xr.Dataset:
        return self.ledger.raw_draws(self.steps[0])

    @cached_property
    def alignments(self) -> list[StoredAlignment]:
        return [s for s in stored_alignments(self.ledger, self.group) if s.step in self.steps]

    def refuse_cut(self) -> None:
        for step in self.steps:
            self.ledger.refuse_cut(step)

    def alignments_of(self, name: str) -> list[StoredAlignment]:
        """Those that moved a variable, in the order in which they did."""
        return [stored for stored in self.alignments if name in stored.action.follows]

    @property
    def statistics(self) -> xr.Dataset:
        """The sampler's own, for the draws that were summarised."""
        found = self.ledger.groups.get(statistics_group(self.group), xr.Dataset())
        shared = {
            d: self.raw[d] for d in SAMPLE_DIMS if d in found.indexes and d in self.raw.indexes
        }
        return found.sel({d: found[d].isin(labels.values) for d, labels in shared.items()})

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

    @property
    def n_modes(self) -> int:
        """0 if they were not looked for."""
        return self.written("modes").sizes.get("mode", 0)

    @property
    def n_unsettled(self) -> int:
        """The draws that lie in no mode."""
        return int((self.written("modes")["label"] < 0).sum()) if self.n_modes else 0

    @property
    def lead(self) -> str:
        """The variable that the result is chiefly about."""
        leads = [stored.action.lead for stored in self.alignments]
        leads += [name for step in self.steps for name in step.subjects]
        return next(iter(leads), None) or str(next(iter(self.raw)))

    def period(self, name: str) -> float | None:
        """Of a variable that a role states to be an angle."""
        roles = (step.role for step in self.steps if name in step.subjects)
        return next((role["period"] for role in roles if "period" in role), None)

    def copies_differ(self, stored: StoredAlignment) -> bool:
        """Whether the copies that an alignment folded into one are known to differ in mass."""
        if not stored.is_finite:
            return False
        if stored.step.tested:
            return stored.step.copies == "unequal"
        seen = self.written("representative").attrs.get("approximate_symmetry")
        return bool(seen or self.written("orientations"))

    def reweighting_switches(self, name: str) -> bool:
        """Whether a variable's reweighted draws run through copies that nothing tells apart."""
        if not (moved := self.alignments_of(name)):
            return False
        listed = self.written("orientations")
        is_pinned = bool(listed) and bool((listed["n_copies"] == 1).all())
        return not (is_pinned and all(stored.is_finite for stored in moved))
