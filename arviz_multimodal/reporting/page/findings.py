"""The facts that a verdict rests on, and the one that matters most."""

import json
from functools import cached_property
from typing import NamedTuple

import numpy as np

from arviz_multimodal.data.draws import STACKED_FROM
from arviz_multimodal.data.steps import Step
from arviz_multimodal.reporting.diagnosis import Diagnosis
from arviz_multimodal.reporting.page.exhibits import Exhibit
from arviz_multimodal.reporting.result import Modes, Result
from arviz_multimodal.reporting.verdict import judge
from arviz_multimodal.reporting.wording import joined, named, probability


class Point(NamedTuple):
    """One item of the verdict, with any line to run."""

    text: str
    code: str = ""


class Headline(NamedTuple):
    level: str  # "good", "care" or "stop"
    text: str


class Findings:
    def __init__(self, result: Result, exhibits: list[Exhibit]) -> None:
        self.result, self.exhibits, self.judged = result, exhibits, judge(result)
        self.verdict, self.rows = self.judged.verdict, Diagnosis(self.judged).table
        self.relevant = self.rows.loc[self.judged.reported]
        self.modes, self.orientations = result.modes, result.written("orientations")
        self.aligning = result.aligning
        self.left_out = [name for step in self.aligning for name in step.omits]
        rows = self.rows.drop({*self.left_out} - {*self.judged.reported}, errors="ignore")
        self.unconverged = rows[rows["verdict"] == "unconverged"]
        self.bare_labels = [name for name in result.allocations if not result.alignments_of(name)]
        options = self.modes.step.options if self.modes else {}
        self.is_forced = bool(options.get("n_modes"))
        self.had_model = bool(options.get("model") or self.orientations)
        self.had_model |= any(step.tested for step in self.aligning)
        self.is_one_chain = result.raw.sizes["chain"] == 1 and not result.is_resampled
        self.n_rivals = len(self.modes.substantial) if self.modes else 0
        self.n_unsettled = self.modes.n_unsettled if self.modes else 0
        self.is_unweighed = bool(
            self.modes and self.n_rivals > 1 and np.isnan(self.modes.mass).any()
        )

    @cached_property
    def unlisted_modes(self) -> list[str]:
        """Variables that have modes, in a result that stores none."""
        found = self.relevant.index[self.relevant["verdict"] == "multimodal"]
        return [] if self.modes else list(found)

    @cached_property
    def warned(self) -> list[str]:
        """The variables whose alignment raised a warning, unless their clusters are reported."""
        names = [name for step in self.aligning if step.warnings for name in step.subjects]
        return [] if self.result.made("clusters") else list(dict.fromkeys(names))

    @cached_property
    def untested(self) -> list[Step]:
        """The alignments that a model could test. That an angle wraps needs no test."""
        claims = [step for step in self.aligning if step.actions and not step.tested]
        return [step for step in claims if step.kind != "periodic"]

    @cached_property
    def stacked(self) -> dict[str, list[str]]:
        """The variables that `stack_components` made, with their parts."""
        made = {str(n): v.attrs.get(STACKED_FROM) for n, v in self.result.raw.items()}
        return {name: json.loads(parts) for name, parts in made.items() if parts}

    def differs(self, step: Step) -> bool:
        """Whether an alignment is known to have folded together copies of unequal mass."""
        return is_finite(step) and step.copies != "equal" and self.judged.has_unequal_copies

    def tables(self, source: str, about: str = "") -> str:
        found = [each for each in self.exhibits if (each.source, each.about) == (source, about)]
        return f"Table{'s' * (len(found) > 1)} {joined(each.number for each in found)}"

    @cached_property
    def headline(self) -> Headline:
        if not self.verdict.reportable:
            return Headline("stop", self.verdict.sentence)
        aside = f"Do not report {named(self.unconverged.index)}." * bool(len(self.unconverged))
        if (caution := self._caution()) or aside:
            return Headline("care", f"{caution or 'The partition has converged.'} {aside}".strip())
        untested = " The symmetry was assumed, not tested." if self.untested else ""
        return Headline("good", f"{self._agreement}, and show one mode.{untested}")

    @property
    def _agreement(self) -> str:
        return f"The {self.result.chain_word}s agree" + (
            " once the symmetry is removed" if self.aligning else ""
        )

    def _several(self, modes: Modes) -> str:
        start = "were split, as asked, into" if self.is_forced else "show"
        start = f"The draws {start} {len(modes)} modes"
        if self.n_rivals == 1:
            return f"{start}, but {negligible_modes(modes, self.result)}. Report mode 0."
        rest = f" Leave the rest out: {negligible_modes(modes, self.result)}."
        rest *= bool(modes.negligible.any())
        if self.is_unweighed:
            return f"{start}. Mode 0 is the heaviest, but the masses are unknown.{rest}"
        errors = modes.group["mass_error"].values
        masses = joined(probability(modes.mass[m], errors[m]) for m in modes.substantial)
        which = f"modes {joined(modes.substantial)}" if rest else "each"
        return f"{start}, with masses {masses}. Report {which} separately.{rest}"

    def _caution(self) -> str:
        if self.modes and len(self.modes) > 1:
            return self._several(self.modes)
        if self.unlisted_modes:
            return f"There are several modes in {named(self.unlisted_modes)}, so means mislead."
        # Clusters are the same in any order of the components.
        moved = {name for step in self.aligning if self.differs(step) for name in step.subjects}
        clustered = {*self.result.made("clusters")}
        is_by_cluster = clustered and moved <= {*clustered, *self.result.allocations}
        if self.judged.has_unequal_copies and not is_by_cluster:
            return (
                f"The {self.result.chain_word}s found one mode, whose orientations (signs or "
                "orders) are not equally probable. Say which one you report, and its mass."
            )
        if self.n_unsettled:
            return "One mode remains, once the draws that had not settled are left out."
        if self.warned:
            return (
                f"{self._agreement}, but read the warnings before you report {named(self.warned)}."
            )
        if self.is_one_chain:
            return "There is only one chain, so nothing shows whether another would find the same."
        return "" if self.modes else f"{self._agreement}. Modes were not looked for."


def negligible_modes(modes: Modes, result: Result) -> str:
    """A clause that names them, with their chains."""
    numbers = np.flatnonzero(modes.negligible).tolist()
    names = joined(f"mode {m} ({result.chain_word}s: {modes.chains(m)})" for m in numbers)
    return f"{names} {'has' if len(numbers) == 1 else 'have'} a negligible mass"


def is_doubtful(step: Step) -> bool:
    return "doubtful_match" in step.warnings.values()


def is_finite(step: Step) -> bool:
    return bool(step.actions and step.actions[0]["symmetry"]["finite"])
