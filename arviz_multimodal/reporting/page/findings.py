"""The facts that a verdict rests on, and the one that matters most."""

import json
from functools import cached_property
from typing import NamedTuple

import pandas as pd

from arviz_multimodal.data.steps import Step
from arviz_multimodal.mixtures.stacking import STACKED_FROM
from arviz_multimodal.reporting.page.exhibits import Exhibit
from arviz_multimodal.reporting.result import Result, is_of_other_draws
from arviz_multimodal.reporting.wording import joined, named, probability


class Point(NamedTuple):
    """One item of the verdict, with any line to run."""

    text: str
    code: str = ""


class Headline(NamedTuple):
    level: str  # "good", "care" or "stop"
    text: str


class Findings:
    def __init__(self, result: Result, diagnosis: pd.DataFrame, exhibits: list[Exhibit]) -> None:
        self.result, self.diagnosis, self.exhibits = result, diagnosis, exhibits
        self.modes, self.orientations = result.written("modes"), result.written("orientations")
        self.aligning = [step for step in result.steps if step.is_alignment]
        self.left_out = [name for step in self.aligning for name in step.omits]
        labels = dict.fromkeys(name for step in result.steps for name in step.partitions)
        self.bare_labels = [name for name in labels if not result.alignments_of(name)]
        self.search = result.step("modes")
        options = self.search.options if self.search else {}
        self.is_forced = bool(options.get("n_modes"))
        self.had_model = bool(options.get("model") or self.orientations)
        self.is_one_chain = result.raw.sizes["chain"] == 1 and not result.is_resampled
        self.is_unweighed = result.n_modes > 1 and bool(self.modes["mass"].isnull().any())

    @cached_property
    def relevant(self) -> pd.DataFrame:
        """The diagnosis, without the variables that switch by design and are not reported."""
        unreported = [*self.left_out, *self.result.made("clusters")]
        overlooked = [name for step in self.aligning for name in step.overlooked]
        rows = self.diagnosis.index
        return self.diagnosis[~rows.isin(unreported) | rows.isin(overlooked)]

    @cached_property
    def unconverged(self) -> pd.DataFrame:
        return self.relevant[self.relevant["verdict"] == "unconverged"]

    @cached_property
    def unlisted_modes(self) -> list[str]:
        """Variables that have modes, though the result lists none."""
        found = self.relevant.index[self.relevant["verdict"] == "multimodal"]
        return list(found) if self.result.n_modes < 2 else []

    @cached_property
    def warned(self) -> list[str]:
        """The variables whose alignment raised a warning, unless their clusters are reported."""
        names = [name for step in self.aligning if step.warnings for name in step.subjects]
        return [] if self.result.made("clusters") else list(dict.fromkeys(names))

    @cached_property
    def untested(self) -> list[Step]:
        """The alignments that a model could test. That an angle wraps needs no test."""
        claims = [step for step in self.aligning if step.actions and not step.tested]
        return [step for step in claims if "period" not in step.role]

    @cached_property
    def stacked(self) -> dict[str, list[str]]:
        """The variables that `stack_components` made, which the model lacks, with their parts."""
        made = {str(n): v.attrs.get(STACKED_FROM) for n, v in self.result.raw.items()}
        return {name: json.loads(parts) for name, parts in made.items() if parts}

    @cached_property
    def copies_differ(self) -> bool:
        return any(map(self.differs, self.aligning))

    def differs(self, step: Step) -> bool:
        """Whether an alignment is known to have folded together copies of unequal mass."""
        verdicts = self.diagnosis["verdict"].reindex(step.subjects)
        stored = [each for each in self.result.alignments if each.step == step]
        seen = is_finite(step) and (verdicts == "approximate_symmetry").any()
        return bool(seen) or any(map(self.result.copies_differ, stored))

    @cached_property
    def is_stale(self) -> bool:
        """Whether the draws are no longer those that were summarised."""
        ledger = self.result.ledger
        summaries = [step for step in self.result.steps if not step.is_alignment]
        return not all(ledger.is_current(s) and not is_of_other_draws(ledger, s) for s in summaries)

    def tables(self, source: str, about: str = "") -> str:
        found = [each for each in self.exhibits if (each.source, each.about) == (source, about)]
        return f"Table{'s' * (len(found) > 1)} {joined(each.number for each in found)}"

    @cached_property
    def headline(self) -> Headline:
        if self.is_stale:
            text = "the draws were selected or changed after they were summarised"
            return Headline("stop", f"Do not report this yet: {text}.")
        if len(self.unconverged):
            text = f"the draws of {named(self.unconverged.index)} have not been shown to converge"
            return Headline("stop", f"Do not report this yet: {text}.")
        if caution := self._caution():
            return Headline("care", caution)
        untested = " The symmetry was assumed, not tested." if self.untested else ""
        return Headline("good", f"{self._agreement}, and show one mode.{untested}")

    @property
    def _agreement(self) -> str:
        return f"The {self.result.chain_word}s agree" + (
            " once the symmetry is removed" if self.aligning else ""
        )

    def _caution(self) -> str:
        count, chains = self.result.n_modes, f"{self.result.chain_word}s"
        if count > 1 and self.result.is_runs:
            return f"The runs fall into {count} modes. Report each on its own."
        if count > 1:
            masses = map(probability, self.modes["mass"].values, self.modes["mass_error"].values)
            weights = "of unknown mass" if self.is_unweighed else f"with masses {joined(masses)}"
            start = "were split, as asked, into" if self.is_forced else "show"
            return f"The draws {start} {count} modes, {weights}. Report each on its own."
        if self.unlisted_modes:
            return f"There are several modes in {named(self.unlisted_modes)}, so means mislead."
        if self.copies_differ:
            return (
                f"The {chains} found one mode, but its orientations (signs or orders) are not "
                "equally probable. The aligned draws hide that difference."
            )
        if self.result.n_unsettled:
            return "One mode remains, once the draws that had not settled are left out."
        if self.warned:
            return (
                f"{self._agreement}, but read the warnings before you report {named(self.warned)}."
            )
        if self.is_one_chain:
            return "There is only one chain, so nothing shows whether another would find the same."
        return "" if count else f"{self._agreement}. Modes were not looked for."


def is_doubtful(step: Step) -> bool:
    return "doubtful_match" in step.warnings.values()


def is_finite(step: Step) -> bool:
    return bool(step.actions and step.actions[0]["symmetry"]["finite"])
