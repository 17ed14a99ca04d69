"""The one verdict on a result: whether its draws may be reported, and if not, why."""

from collections.abc import Iterable
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from arviz_multimodal._runtime import Array, Workers
from arviz_multimodal.data._convergence import least_mixed, rhat, without_shifts
from arviz_multimodal.data.draws import flatten
from arviz_multimodal.data.weights import effective_size, source_draws, statistics_group
from arviz_multimodal.errors import listing
from arviz_multimodal.multimodality._mixing import slowest_ess
from arviz_multimodal.multimodality.finding._entries import Coarse, varies
from arviz_multimodal.multimodality.finding._partition_points import sample_pairs
from arviz_multimodal.multimodality.finding._runs import are_runs, disagreement
from arviz_multimodal.multimodality.orientations._density_gaps import densest_copies, orientations
from arviz_multimodal.multimodality.subjects import numeric_variables, read_with_absences
from arviz_multimodal.multimodality.weighing.log_density import (
    LogDensity,
    LogDensityLike,
    choose_log_density,
)
from arviz_multimodal.partitions.item_grid import read_some_labels
from arviz_multimodal.reporting.result import Result, once
from arviz_multimodal.reporting.subsets import Subset, default_source, resampled, subset
from arviz_multimodal.reporting.wording import named
from arviz_multimodal.suggestion.angles import is_cut_by_seam, wrapping_notes
from arviz_multimodal.suggestion.candidates import components_of_labels

R_HAT_LIMIT = 1.05
ABSURD_R_HAT = 3.0  # about the most that ranks without ties can give
TINY_SAMPLE = 50  # effective draws, which leave a tail of 5% only two or three
# The share of its draws that a short run must be worth. Estimates from few draws are noisy: of 200
# runs of 50 independent draws, a half stops 5 more than R-hat does, and this none.
SHORT_RUN_WORTH = 0.25
# How far runs that agree may differ, for the spread of their entries. A few draws of one chain
# may be runs too, but only if they are all but the same.
RUNS_AGREE, DRAWS_AGREE = 0.2, 0.02
MOST_ENTRIES = 500  # of a variable, that get an R-hat: those whose chains differ most
CUT_ANGLE = (
    "the end of its range cuts this angle's posterior, and no chain crosses it: centre the range "
    "on the draws, or give it a circular prior such as VonMises"
)

Cause = Literal["", "stale", "unconverged", "few", "unranked", "lighter"]


class Verdict(NamedTuple):
    """Why some draws must not be reported; empty if they may be."""

    cause: Cause = ""
    reason: str = ""  # a clause

    @property
    def reportable(self) -> bool:
        return not self.cause

    @property
    def sentence(self) -> str:
        return self.reason and f"Do not report this yet: {self.reason}."

    @property
    def attrs(self) -> dict[str, bool | str]:
        return {"reportable": self.reportable, "reason": self.reason}


class Fault(NamedTuple):
    """What keeps a variable's draws from being reported."""

    mend: Literal["role", "range", "unsettled", "mixing", "values"]
    note: str = ""
    r_hat: float = np.nan
    ess: float = np.nan


@once
def judge(result: Result) -> "Judgement":
    return Judgement(result)


class Judgement:
    """Decides from what is stored, and never searches for modes."""

    def __init__(self, result: Result, log_density: LogDensityLike = None) -> None:
        self.result, self._given_density = result, log_density
        self.names = numeric_variables(result.raw)
        self.aligned = result.made("aligned") or result.raw

    @cached_property
    def verdict(self) -> Verdict:
        """On the draws behind the default table."""
        result = self.result
        try:
            result.refuse_cut()
            is_stale = result.is_stale
        except ValueError:
            is_stale = True
        if is_stale:
            return Verdict("stale", "the draws were selected or changed after they were summarised")
        try:
            shown = subset(result, default_source(result, *self.names))
        except ValueError as error:
            return Verdict("unconverged", f"there are no draws to show. {error}".rstrip("."))
        parts = (part for stored in result.alignments for part in stored.group.values())
        if any(part.attrs.get("redrawn") for part in parts) and not result.is_redrawn:
            return Verdict("stale", "the redrawn rotations lost their weights: pass model= again")
        why = result.modes.group["mass"].attrs.get("unweighed") if result.modes else ""
        if why and not result.written("orientations"):  # longer chains would not mend that
            return Verdict("unranked", why[0].lower() + why[1:].rstrip("."))
        mixing = _unconverged({name: self.faults[name] for name in self.reported}, "")
        if not mixing.reportable and result.modes is None and shown.source != "representative":
            return mixing._replace(reason=f"{mixing.reason}, and modes were not looked for")
        return _first(mixing, self._on_weights(shown), self._on_ranking(shown))

    def verdict_on(self, shown: Subset, names: Iterable[str]) -> Verdict:
        """On other draws of these variables. None can be reported unless the default ones can."""
        result, modes, mode = self.result, self.result.modes, shown.mode
        if not self.verdict.reportable or shown.source == "reweighted":
            return _first(self.verdict, self._on_weights(shown))
        if modes and isinstance(mode, int) and modes.negligible[mode]:
            return Verdict("lighter", f"mode {mode} has a negligible mass")
        names = [name for name in names if name in self.names]
        if all(self.default_draws(name) is shown and name in self.reported for name in names):
            return self.verdict
        parts = [shown]
        if modes and mode == "all":
            parts = [subset(result, shown.source, each) for each in modes.substantial]
        found = []
        for part in parts:
            where = f" in mode {part.mode}" if result.n_modes > 1 else ""
            where += f" from source={part.source!r}"
            found.append(_unconverged({name: self.fault_in(name, part) for name in names}, where))
        return _first(*found, self._on_weights(shown))

    @cached_property
    def reported(self) -> list[str]:
        """All variables but those that a role omits, or that may switch along with bare labels."""
        result, steps = self.result, self.result.aligning
        overlooked = {name for step in steps for name in step.overlooked}
        omitted = {name for step in steps for name in step.omits} - overlooked
        if not all(map(result.mixture_of, result.allocations)):
            claimed = {*result.allocations, *overlooked, *(n for s in steps for n in s.subjects)}
            omitted |= {*self.names} - claimed
        return [name for name in self.names if name not in omitted]

    @cached_property
    def faults(self) -> dict[str, Fault | None]:
        """Of each variable, in the draws that its default table shows."""
        return {name: self.fault_in(name, self.default_draws(name)) for name in self.names}

    def default_draws(self, name: str, mode: int | None = None) -> Subset:
        result = self.result
        # Reweighted draws are shuffled, so their R-hat says nothing: mode=0 passes over them.
        source = default_source(result, name, mode=0)
        try:
            return subset(result, source, mode)
        except ValueError:  # such as a selection that holds none of them
            return Subset("aligned", None, self.aligned, np.ones(len(result.chain)))

    def fault_in(self, name: str, shown: Subset) -> Fault | None:
        if not self.is_usable(name):
            return Fault("values", "has NaN or infinite draws")
        if shown.source != "representative" and name in self._switching:
            return Fault("role", self._switching[name])
        values, rows = self.values_of(name, shown.dataset), shown.used
        if len(values) > 1 and not varies(values[rows if len(rows) > 1 else slice(None)].T).any():
            return None
        if limit := self.runs_limit:
            if self.disagreement(name, values, rows) <= limit:
                return None
            if self.result.is_runs:
                return Fault("mixing", "the runs differ, and form no modes")
        if self._is_cut_angle(name, values, rows):
            return Fault("range", CUT_ANGLE)
        if shown.source == "aligned" and self.result.is_redrawn:
            rows = resampled(shown.weight)  # each chain's weights undo a lean of its own
        values = self._within_orders(name, values) if shown.source == "aligned" else values
        if np.isnan(found := self.r_hat(values, rows)):
            return Fault("values", "too few draws")
        if found > R_HAT_LIMIT and shown.source == "aligned":
            found = min(found, self._r_hat_given_priors(values, rows))
        if found > R_HAT_LIMIT:
            return Fault("mixing", r_hat=found)
        # A chain that drifts or is frozen may be on its way to a heavier mode.
        if (modes := self.result.modes) and modes.n_unsettled and shown.source == "aligned":
            found = self.r_hat(values, np.union1d(rows, np.flatnonzero(modes.label < 0)))
            if found > R_HAT_LIMIT:
                shares = (modes.group[f"{kind}_share"].values for kind in ("drift", "frozen"))
                return Fault("unsettled", unsettled_note(modes.group["chain"], *shares), found)
        return self._slowness(values[rows], self.result.chain[rows])

    def _slowness(self, values: Array, chain: Array) -> Fault | None:
        """A mode may hold one chain, whose halves often agree by luck when it is slow.

        Of 200 autoregressions worth 10 draws, R-hat passes 69 and this none. Of 200 worth 111,
        this stops one more than R-hat.
        """
        values = self.screened(values, chain)
        size = slowest_ess(values[:, varies(values.T)], chain)
        if size >= min(TINY_SAMPLE, SHORT_RUN_WORTH * len(chain)):
            return None
        return Fault("mixing", f"only {size:.0f} effective draws", ess=size)

    def _is_cut_angle(self, name: str, values: Array, rows: Array) -> bool:
        result = self.result
        if not (period := result.period(name)):
            return False
        raw = self.values_of(name, result.raw)
        raw = raw if raw.shape == values.shape else values  # clusters are not the raw components
        seams = next(
            (
                step.seams
                for step in result.aligning
                if step.seams is not None and name in step.subjects
            ),
            None,
        )
        return is_cut_by_seam(values[rows], raw[rows], result.chain[rows], period, seams)

    def _r_hat_given_priors(self, values: Array, rows: Array) -> float:
        """Once each chain is allowed the shift that the prior of its orientation gives it."""
        modes, chain = self.result.modes, self.result.chain
        if modes is None or modes.log_prior_ratio is None:
            return np.inf
        own = self.screened(values[rows], chain[rows])
        shifted = np.zeros((len(values), own.shape[1]))
        shifted[rows] = without_shifts(own, modes.log_prior_ratio[rows], chain[rows])
        shifted[:, ~varies(own.T)] = 0
        return self.r_hat(shifted, rows)

    def _within_orders(self, name: str, values: Array) -> Array:
        """A factor's scales as ranks among the draws that hold the factors in the same order.

        Under increasing shrinkage they rightly differ between orders, which the weights allow for.
        """
        result = self.result
        if not (result.is_oriented and result.written("orientations") and name in self.aligned):
            return values
        for stored in (each for each in result.alignments if each.step.kind == "loadings"):
            is_solved = not result.alignments_of(name) and not np.array_equal(
                self.aligned[name], result.raw[name]
            )
            if is_solved or stored.action.follows.get(name) == "unsigned":
                order = np.unique(stored.transform.permutation, axis=0, return_inverse=True)[1]
                groups = pd.DataFrame(values).groupby(order.ravel())
                return (groups.rank().to_numpy() - 0.5) / groups.transform("count").to_numpy()
        return values

    def _on_weights(self, shown: Subset) -> Verdict:
        """Repeats of a few heavy draws look independent, but are worth only their weights."""
        weight = shown.weight[shown.used]
        size, enough = effective_size(weight), min(TINY_SAMPLE, len(weight) / 2)
        if shown.source == "reweighted":
            size = shown.dataset.attrs["effective_size"]
        elif self.resampled_from is not None:
            size, enough = (
                effective_size(np.bincount(self.resampled_from[shown.used], weight)),
                TINY_SAMPLE,
            )
        if size >= enough:
            return Verdict()
        return Verdict("few", f"the weighted draws are worth only {size:.0f} of equal weight")

    def _on_ranking(self, shown: Subset) -> Verdict:
        result, modes = self.result, self.result.modes
        chosen, listed = result.written("representative").attrs, result.written("orientations")
        if modes and not modes.heaviest_known and len(modes) > 1 and np.isnan(modes.mass).any():
            return Verdict("unranked", f"it is unknown which of the {len(modes)} modes is heaviest")
        if modes and modes.is_ranked:
            is_known = modes.heaviest_known
        elif shown.source == "aligned":
            is_known = not self.has_unequal_copies
        else:
            is_known = not (listed and listed["mass"].isnull().any())
            is_known &= bool(modes or chosen.get("n_modes", 1) == 1 or chosen["mode_mass"] > 0)
        if not is_known:
            what = "modes and orientations" if result.n_modes != 1 else "orientations"
            return Verdict("unranked", f"it is unknown which of the {what} is heaviest")
        if shown.source == "representative" and (shown.mode or "heavier_orientation" in chosen):
            return Verdict("lighter", "the draw is not of the heaviest mode and orientation")
        return Verdict()

    @cached_property
    def density(self) -> LogDensity:
        return choose_log_density(self.result.context, self._given_density)

    @cached_property
    def has_unequal_copies(self) -> bool:
        """As stored; or else, where no step has looked, by the log density of the copies."""
        result, modes = self.result, self.result.modes
        finite = [stored for stored in result.alignments if stored.is_finite]
        is_settled = all(stored.step.copies for stored in finite) or (modes and modes.is_ranked)
        if result.has_unequal_copies or not finite or (is_settled and self._given_density is None):
            return result.has_unequal_copies
        if (density := self.density.values) is None:
            return False
        size = len(result.chain)
        rows = np.flatnonzero(modes.label == 0) if modes else np.arange(size)
        copy = orientations([s.transform for s in finite if s.transform.n_rows == size], size)
        return not densest_copies(density[rows], copy[rows], result.chain[rows]).all()

    @cached_property
    def _switching(self) -> dict[str, str]:
        """The variables that a role should have moved, each with a note that names the role."""
        result, steps = self.result, self.result.aligning
        moved = {name for step in steps for name in step.subjects}
        notes = wrapping_notes(self.aligned)
        bare = {*result.allocations} - moved
        for role in components_of_labels(result.raw, bare, Workers()) if bare else []:
            note = f"switches with the labels: in place of the Allocation, give azm.{role!r}"
            notes |= dict.fromkeys({*role.variables(result.raw)} - moved - bare, note)
        for step in steps:
            others = {name for other in steps if other is not step for name in other.subjects}
            fixes = {name: fix for name, fix in step.overlooked.items() if name not in others}
            notes |= {name: f"still switches: {fix}" for name, fix in fixes.items()}
        return notes

    # The values

    def values_of(self, name: str, draws: xr.Dataset) -> Array:
        """As (sample, entry), raw if ``draws`` lack them. A partition gives principal scores."""
        if name in self.result.allocations:
            return self.scores_of(name).blurred(fixed_rng())
        variable = (draws if name in draws else self.result.raw)[name].compute()
        if not is_all_finite(variable):
            return read_with_absences(variable)[0]
        return flatten(variable).reshape(len(self.result.chain), -1)

    @cached_property
    def labels(self) -> dict[str, Array]:
        names = [n for n in self.result.allocations if n in self.names and self.is_usable(n)]
        return {name: read_some_labels(self.result.raw[name], fixed_rng()) for name in names}

    def scores_of(self, name: str) -> Coarse:
        return sample_pairs(self.labels[name], rng := fixed_rng()).scores(rng)

    def is_usable(self, name: str) -> bool:
        """Whether a variable is finite, but for components that a role found absent."""
        roles = self.result.roles
        return any(name in a.follows for _, a in roles) or is_all_finite(self.result.raw[name])

    @cached_property
    def resampled_from(self) -> Array | None:
        if not self.result.is_resampled:
            return None
        return source_draws(self.result.context.sampled(statistics_group(self.result.group)))

    @cached_property
    def runs_limit(self) -> float:
        """Point estimates have no R-hat, and agree if they differ this little. 0 for draws."""
        chain = self.result.chain
        if len(chain) == 1 or not are_runs(chain) or chain[-1] + 1 not in (1, len(chain)):
            return 0
        return RUNS_AGREE if chain[-1] else DRAWS_AGREE

    def disagreement(
        self, name: str, values: Array, rows: Array, label: Array | None = None
    ) -> float:
        if name in self.result.allocations:
            values = sample_pairs(self.labels[name], fixed_rng()).together
        return disagreement(values[rows], 0 * rows if label is None else label[rows])

    def screened(self, values: Array, chain: Array) -> Array:
        if values.shape[1] <= MOST_ENTRIES:
            return values
        return values[:, least_mixed(values, chain, MOST_ENTRIES)]

    def r_hat(self, values: Array, rows: Array | None = None) -> float:
        """The largest. Chains that each hold one value would give infinity, so their ties go."""
        chain = self.result.chain
        if rows is not None and not np.array_equal(rows, np.arange(len(chain))):
            values, chain = values[rows], chain[rows]
        values = self.screened(values, chain)
        found = rhat(values := values[:, varies(values.T)], chain)
        if (tied := found >= ABSURD_R_HAT).any():
            order, ranks = fixed_rng().permutation(len(values)), np.empty((len(values), tied.sum()))
            ranks[order] = values[order][:, tied].argsort(axis=0, kind="stable").argsort(axis=0)
            found[tied] = rhat(ranks, chain)
        return float(np.fmax.reduce(found, initial=np.nan))


def _first(*verdicts: Verdict) -> Verdict:
    return next((verdict for verdict in verdicts if not verdict.reportable), Verdict())


def _unconverged(faults: dict[str, Fault | None], where: str) -> Verdict:
    if not (found := {name: fault for name, fault in faults.items() if fault}):
        return Verdict()
    worst = np.fmax.reduce([fault.r_hat for fault in found.values()])
    is_switching = all(fault.mend == "role" for fault in found.values())
    what = "need another role" if is_switching else "have not been shown to converge"
    least = np.fmin.reduce([fault.ess for fault in found.values()])
    size = "" if np.isnan(least) else f" (ESS {least:.0f})"
    size = size if np.isnan(worst) else f" (R-hat {worst:.3f})"
    return Verdict("unconverged", f"the draws of {named(found)}{where} {what}{size}")


def unsettled_note(chains: xr.DataArray, drifting: Array, frozen: Array) -> str:
    faults = {"drift at the start of": drifting > 0, "frozen draws in": frozen > 0}
    return joined(
        *(f"{f} chain {listing(chains.values[at])}" for f, at in faults.items() if at.any())
    )


def joined(*notes: str) -> str:
    return "; ".join(filter(None, notes))


def fixed_rng() -> np.random.Generator:
    """A reader takes no seed, and always gives the same answer."""
    return np.random.default_rng(0)


def is_all_finite(variable: xr.DataArray) -> bool:
    return variable.dtype.kind != "f" or bool(np.isfinite(variable.data).all())
