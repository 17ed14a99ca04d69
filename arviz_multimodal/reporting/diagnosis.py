"""The one verdict on a result, and `diagnose`, which explains it variable by variable."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from arviz_multimodal._runtime import Array, Workers
from arviz_multimodal.data._convergence import ess, least_mixed, rhat, telling_entries
from arviz_multimodal.data.containers import Data
from arviz_multimodal.data.draws import flatten
from arviz_multimodal.data.weights import effective_size, source_draws, statistics_group
from arviz_multimodal.errors import listing
from arviz_multimodal.multimodality.finding._entries import Coarse, varies
from arviz_multimodal.multimodality.finding._partition_points import sample_pairs
from arviz_multimodal.multimodality.finding._runs import are_runs, disagreement
from arviz_multimodal.multimodality.finding._search import Modes, find_modes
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
from arviz_multimodal.suggestion.angles import wrapping_notes
from arviz_multimodal.suggestion.candidates import components_of_labels

R_HAT_LIMIT = 1.05
ABSURD_R_HAT = 3.0  # about the most that ranks without ties can give
TINY_SAMPLE = 50  # effective draws of unequal weight, which leave a tail of 5% only two or three
MODE_CONTRAST = 2.0  # within-mode standard deviations between two modes' means
# How far runs that agree may differ, for the spread of their entries. A few draws of one chain
# may be runs too, but only if they are all but the same.
RUNS_AGREE, DRAWS_AGREE = 0.2, 0.02
RUNS_CONTRAST = 4.0  # a variable that ignores the modes reaches it under once in 20 times
MOST_LABELS = 2000  # items of an allocation whose raw labels get an R-hat
MOST_ENTRIES = 500  # of a variable, that get an R-hat: those whose chains differ most
COLUMNS = ["r_hat_raw", "r_hat", "ess_bulk", "verdict", "note"]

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

    mend: Literal["role", "unsettled", "mixing", "values"]
    note: str = ""
    r_hat: float = np.nan


def diagnose(result: Data, *, log_density: LogDensityLike = None) -> pd.DataFrame:
    """Say whether a result can be reported, and what explains each variable's R-hat.

    Parameters
    ----------
    result : InferenceData or DataTree
        The result of `summarize`, `relabel`, `align_loadings` or `modes`, in memory or reloaded.
        A plain fit works too; then no symmetry has been removed.
    log_density : DataArray, str or callable, optional
        As in `modes`. A true symmetry leaves it unchanged.

    Returns
    -------
    DataFrame
        ``attrs["reportable"]`` is False if the draws behind the default `table` have not
        converged, or if it is unknown whether they are the heaviest of those found.
        ``attrs["reason"]`` then says why.

        By variable: the largest R-hat of its entries before (``r_hat_raw``) and after alignment
        (``r_hat``), the least ``ess_bulk`` after it, a ``note``, and a ``verdict``:

        - ``converged``: R-hat was at most 1.05 all along.
        - ``symmetry``: alignment brought it there.
        - ``approximate_symmetry``: so it did, but the copies that were aligned differ in mass.
        - ``multimodal``: the variable differs between modes, and chains agree in the heaviest.
        - ``unconverged``: chains disagree there too, there are too few draws, or the variable
          still switches because the role left it out.

        ``basis`` is ``tested`` where a model's likelihood was shown to keep the variable's
        symmetry, and ``inferred`` where the verdict rests on the draws alone.

    Examples
    --------
    >>> out = azm.relabel(azm.load_example("galaxies"), "component", allocation="z")
    >>> found = azm.diagnose(out)
    >>> found.loc["mu", "verdict"], found.attrs["reportable"]
    ('symmetry', True)
    """
    return Diagnosis(Result(result), log_density).table


@once
def judge(result: Result) -> "Diagnosis":
    return Diagnosis(result)


class Diagnosis:
    """`verdict` never searches for modes. `table` does, to explain it, where none are stored."""

    def __init__(self, result: Result, log_density: LogDensityLike = None) -> None:
        self.result, self._given_density = result, log_density
        self.names = numeric_variables(result.raw)
        self.aligned = result.made("aligned") or result.raw

    # The verdict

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
        if all(self._default(name) is shown and name in self.reported for name in names):
            return self.verdict
        parts = [shown]
        if modes and mode == "all":
            parts = [subset(result, shown.source, each) for each in modes.substantial]
        found = []
        for part in parts:
            where = f" in mode {part.mode}" if result.n_modes > 1 else ""
            where += f" from source={part.source!r}"
            found.append(_unconverged({name: self._fault(name, part) for name in names}, where))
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
        return {name: self._fault(name, self._default(name)) for name in self.names}

    def _default(self, name: str, mode: int | None = None) -> Subset:
        result = self.result
        # Reweighted draws are shuffled, so their R-hat says nothing: mode=0 passes over them.
        source = default_source(result, name, mode=0)
        try:
            return subset(result, source, mode)
        except ValueError:  # such as a selection that holds none of them
            return Subset("aligned", None, self.aligned, np.ones(len(result.chain)))

    def _fault(self, name: str, shown: Subset) -> Fault | None:
        if not self._is_usable(name):
            return Fault("values", "has NaN or infinite draws")
        if shown.source != "representative" and name in self._switching:
            return Fault("role", self._switching[name])
        values, rows = self._values(name, shown.dataset), shown.used
        if len(values) > 1 and not varies(values[rows if len(rows) > 1 else slice(None)].T).any():
            return None
        if limit := self._runs_limit:
            if self._disagreement(name, values, rows) <= limit:
                return None
            if self.result.is_runs:
                return Fault("mixing", "the runs differ, and form no modes")
        if shown.source == "aligned" and self.result.is_redrawn:
            rows = resampled(shown.weight)  # each chain's weights undo a lean of its own
        values = self._within_orders(name, values) if shown.source == "aligned" else values
        if np.isnan(found := self._r_hat(values, rows)):
            return Fault("values", "too few draws")
        if found > R_HAT_LIMIT:
            return Fault("mixing", r_hat=found)
        # A chain that drifts or is frozen may be on its way to a heavier mode.
        if (modes := self.result.modes) and modes.n_unsettled and shown.source == "aligned":
            found = self._r_hat(values, np.union1d(rows, np.flatnonzero(modes.label < 0)))
            if found > R_HAT_LIMIT:
                shares = (modes.group[f"{kind}_share"].values for kind in ("drift", "frozen"))
                return Fault("unsettled", _unsettled_note(modes.group["chain"], *shares), found)
        return None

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
        elif self._resampled_from is not None:
            size, enough = (
                effective_size(np.bincount(self._resampled_from[shown.used], weight)),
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

    # The explanation

    @cached_property
    def table(self) -> pd.DataFrame:
        rows = {name: self._row(name) for name in self.names}
        found = pd.DataFrame.from_dict(rows, orient="index", columns=COLUMNS)
        tested = {name for step in self.result.aligning if step.tested for name in step.subjects}
        found["basis"] = ["tested" if name in tested else "inferred" for name in rows]
        source = "none" if self.density.values is None else self.density.source
        found.attrs = self.verdict.attrs | {"log_density": source}
        return found.rename_axis("variable")

    def _row(self, name: str) -> tuple[float, float, float, str, str]:
        result, fault = self.result, self.faults[name]
        if not self._is_usable(name):
            return np.nan, np.nan, np.nan, "unconverged", fault.note if fault else ""
        is_clustered = name in result.made("clusters")
        whole = self._values(name, result.made("clusters") if is_clustered else self.aligned)
        if name in result.allocations:
            raw = self._labels[name][:, :: self._labels[name].shape[1] // MOST_LABELS + 1]
        else:
            raw = self._values(name, result.raw)
        values = self._screened(whole, result.chain)
        before, after = self._r_hat(raw), self._r_hat(values)
        sizes = ess(values.reshape(result.raw.sizes["chain"], -1, values.shape[1] or 1))
        least = float(np.fmin.reduce(sizes, initial=np.nan))
        if self._resampled_from is not None:
            least = np.fmin(least, worth := effective_size(np.bincount(self._resampled_from)))
            if worth < TINY_SAMPLE:
                return before, after, least, "unconverged", "the weights leave too few draws"
        if len(raw) > 1 and not varies(raw.T).any():
            return before, after, least, "converged", "constant"
        if found := self._runs_limit and self._of_runs(name, raw, whole):
            verdict, note = found
        elif fault:
            verdict, note = self._explained(name, fault, values)
        else:
            verdict, note = self._passed(name, values, before, after)
        remarks = {
            "r_hat is that of the partition": name in result.allocations,
            "r_hat is that of the clusters": is_clustered,
            f"from the {MOST_ENTRIES} entries whose chains differ most": values is not whole,
            "left out of the alignment": name not in self.aligned,
        }
        return before, after, least, verdict, _joined(note, *filter(remarks.get, remarks))

    def _of_runs(self, name: str, raw: Array, values: Array) -> tuple[str, str] | None:
        """The verdict on point estimates that form modes or agree, and a note."""
        label, limit, fault = self._label, self._runs_limit, self.faults[name]
        if fault and fault.mend != "mixing":
            return None
        rows, n_modes = np.arange(len(label)), self.result.n_modes or label.max() + 1
        overall, within = (self._disagreement(name, values, rows, by) for by in (None, label))
        # The share of variance that modes explain, against what any such groups would.
        chance = min(RUNS_CONTRAST * (n_modes - 1) / (len(label) - 1), 0.75)
        if n_modes > 1 and within**2 < (1 - chance) * overall**2:
            return "multimodal", f"the runs fall into {n_modes} modes"
        if overall > limit:
            return None
        if disagreement(raw, 0 * label) > max(limit, 2 * overall):
            return "symmetry", f"the {len(label)} runs agree once aligned"
        return "converged", f"the {len(label)} runs agree"

    def _explained(self, name: str, fault: Fault, values: Array) -> tuple[str, str]:
        """The verdict on a variable whose default draws cannot be reported, and a note."""
        result, modes = self.result, self.result.modes
        if fault.mend != "mixing" or fault.note:
            return "unconverged", fault.note
        if modes is None:
            return self._explained_by_search(values)
        notes = [self._odd_chain(values, self._default(name).used)]
        if len(modes) > 1:
            notes.insert(0, f"chains disagree within mode 0 of {len(modes)}")
        if modes.step.subjects and name not in modes.step.subjects:
            notes.append("modes were not sought in it")
        if modes.n_unsettled:
            shares = (modes.group[f"{kind}_share"].values for kind in ("drift", "frozen"))
            notes.append(_unsettled_note(result.written("modes")["chain"], *shares))
        elif "unsettled" in modes.step.warnings.values():
            notes.append(POOR_MIXING)
        return "unconverged", _joined(*notes)

    def _explained_by_search(self, values: Array) -> tuple[str, str]:
        label, odd = self._label, self._odd_chain(values, np.arange(len(values)))
        if label.min() < 0 or self._unconverged_modes(values, label):
            own, chains = self._search([values]), self.result.raw["chain"]
            flags = (x.reshape(len(chains), -1).any(axis=1) for x in (own.drifting, own.frozen))
            if note := _unsettled_note(chains, *flags) or POOR_MIXING * own.mixes_poorly:
                return "unconverged", note
            label = label.clip(0) * (own.label.max() + 1) + own.label
        if (n_modes := len(np.unique(label))) == 1:
            return "unconverged", odd
        if self._unconverged_modes(values, label):
            return "unconverged", _joined("chains disagree within modes too", odd)
        return "multimodal", _joined(f"chains agree within each of {n_modes} modes", odd)

    def _passed(self, name: str, values: Array, before: float, after: float) -> tuple[str, str]:
        """The verdict on a variable whose default draws have converged, and a note."""
        result, label, everything = self.result, self._label, np.arange(len(values))
        n_modes = result.n_modes or label.max() + 1
        if n_modes > 1 and after > R_HAT_LIMIT:
            if poor := self._other_unconverged_modes(name, values):
                return "multimodal", f"{n_modes} modes; chains disagree within mode {poor[0]}"
            odd = self._odd_chain(values, everything)
            return "multimodal", _joined(f"chains agree within each of {n_modes} modes", odd)
        if n_modes > 1 and _differs(values[label >= 0], label[label >= 0]):
            return "multimodal", f"chains cross between {n_modes} modes"
        if not np.fmax(before, after) > R_HAT_LIMIT:
            return "converged", ""
        own = [step for step in result.aligning if name in step.subjects]
        if any(step.tested and step.copies == "equal" for step in own):
            return "symmetry", "the model's likelihood and prior agree between the copies"
        if any(step.tested for step in own) or (own and result.written("orientations")):
            return "approximate_symmetry", "the model's prior differs between the copies"
        if self.has_unequal_copies:
            return "approximate_symmetry", f"{self.density.source} differs between the copies"
        if self.density.values is None:
            return "symmetry", f"no log density to check it: {self.density.source}"
        return "symmetry", f"{self.density.source} agrees between the copies"

    def _other_unconverged_modes(self, name: str, values: Array) -> list[int]:
        """Each judged on the draws of its own table, where modes are stored."""
        result = self.result
        if result.modes is None or result.is_stale:
            return self._unconverged_modes(values, self._label)
        return [m for m in range(1, result.n_modes) if self._fault(name, self._default(name, m))]

    def _unconverged_modes(self, values: Array, label: Array) -> list[int]:
        found = {m: np.flatnonzero(label == m) for m in np.unique(label[label >= 0]).tolist()}
        return [mode for mode, rows in found.items() if self._r_hat(values, rows) > R_HAT_LIMIT]

    def _odd_chain(self, values: Array, rows: Array) -> str:
        """A note naming the one chain, if any, without which the others agree."""
        chain, own = self.result.chain[rows], values[rows][:, varies(values[rows].T)].astype(float)
        if len(chains := np.unique(chain)) < 3 or not own.size:
            return ""
        means = np.array([own[chain == each].mean(axis=0) for each in chains])
        gaps = np.abs(means - np.median(means, axis=0)) / own.std(axis=0)
        odd = chains[gaps.max(axis=1).argmax()]
        if not self._r_hat(values, rows[chain != odd]) <= R_HAT_LIMIT:
            return ""
        return f"all but chain {self.result.raw['chain'].values[odd]} agree"

    @cached_property
    def _label(self) -> Array:
        """The stored modes, or else those of all variables that were not left out."""
        if self.result.modes:
            return self.result.modes.label
        parts = [
            self._scores(name)
            if name in self.result.allocations
            else telling_entries(self._values(name, self.aligned), self.result.chain)
            for name in self.names
            if name in self.aligned and self._is_usable(name)
        ]
        return self._search(parts).label

    def _search(self, parts: Sequence[Array | Coarse]) -> Modes:
        draws, kind = self.result.raw, None
        for name in (n for step in self.result.aligning for n in step.subjects if n in draws):
            kind = kind if _is_finite(draws[name]) else read_with_absences(draws[name])[1]
        return find_modes(parts, self.result.chain, _rng(), kind=kind)

    # The values

    def _values(self, name: str, draws: xr.Dataset) -> Array:
        """As (sample, entry), raw if ``draws`` lack them. A partition gives principal scores."""
        if name in self.result.allocations:
            return self._scores(name).blurred(_rng())
        variable = (draws if name in draws else self.result.raw)[name].compute()
        if not _is_finite(variable):
            return read_with_absences(variable)[0]
        return flatten(variable).reshape(len(self.result.chain), -1)

    @cached_property
    def _labels(self) -> dict[str, Array]:
        names = [n for n in self.result.allocations if n in self.names and self._is_usable(n)]
        return {name: read_some_labels(self.result.raw[name], _rng()) for name in names}

    def _scores(self, name: str) -> Coarse:
        return sample_pairs(self._labels[name], rng := _rng()).scores(rng)

    def _is_usable(self, name: str) -> bool:
        """Whether a variable is finite, but for components that a role found absent."""
        roles = self.result.roles
        return any(name in a.follows for _, a in roles) or _is_finite(self.result.raw[name])

    @cached_property
    def _resampled_from(self) -> Array | None:
        if not self.result.is_resampled:
            return None
        return source_draws(self.result.context.sampled(statistics_group(self.result.group)))

    @cached_property
    def _runs_limit(self) -> float:
        """Point estimates have no R-hat, and agree if they differ this little. 0 for draws."""
        chain = self.result.chain
        if len(chain) == 1 or not are_runs(chain) or chain[-1] + 1 not in (1, len(chain)):
            return 0
        return RUNS_AGREE if chain[-1] else DRAWS_AGREE

    def _disagreement(
        self, name: str, values: Array, rows: Array, label: Array | None = None
    ) -> float:
        if name in self.result.allocations:
            values = sample_pairs(self._labels[name], _rng()).together
        return disagreement(values[rows], 0 * rows if label is None else label[rows])

    def _screened(self, values: Array, chain: Array) -> Array:
        if values.shape[1] <= MOST_ENTRIES:
            return values
        return values[:, least_mixed(values, chain, MOST_ENTRIES)]

    def _r_hat(self, values: Array, rows: Array | None = None) -> float:
        """The largest. Chains that each hold one value would give infinity, so their ties go."""
        chain = self.result.chain
        if rows is not None and not np.array_equal(rows, np.arange(len(chain))):
            values, chain = values[rows], chain[rows]
        values = self._screened(values, chain)
        found = rhat(values := values[:, varies(values.T)], chain)
        if (tied := found >= ABSURD_R_HAT).any():
            order, ranks = _rng().permutation(len(values)), np.empty((len(values), tied.sum()))
            ranks[order] = values[order][:, tied].argsort(axis=0, kind="stable").argsort(axis=0)
            found[tied] = rhat(ranks, chain)
        return float(np.fmax.reduce(found, initial=np.nan))


POOR_MIXING = "poor mixing: chains lie apart but have not settled"


def _first(*verdicts: Verdict) -> Verdict:
    return next((verdict for verdict in verdicts if not verdict.reportable), Verdict())


def _unconverged(faults: dict[str, Fault | None], where: str) -> Verdict:
    if not (found := {name: fault for name, fault in faults.items() if fault}):
        return Verdict()
    worst = np.fmax.reduce([fault.r_hat for fault in found.values()])
    is_switching = all(fault.mend == "role" for fault in found.values())
    what = "need another role" if is_switching else "have not been shown to converge"
    size = "" if np.isnan(worst) else f" (R-hat {worst:.3f})"
    return Verdict("unconverged", f"the draws of {named(found)}{where} {what}{size}")


def _unsettled_note(chains: xr.DataArray, drifting: Array, frozen: Array) -> str:
    faults = {"drift at the start of": drifting > 0, "frozen draws in": frozen > 0}
    return _joined(
        *(f"{f} chain {listing(chains.values[at])}" for f, at in faults.items() if at.any())
    )


def _joined(*notes: str) -> str:
    return "; ".join(filter(None, notes))


def _rng() -> np.random.Generator:
    """A reader takes no seed, and always gives the same answer."""
    return np.random.default_rng(0)


def _is_finite(variable: xr.DataArray) -> bool:
    return variable.dtype.kind != "f" or bool(np.isfinite(variable.data).all())


def _differs(values: Array, label: Array) -> bool:
    """Whether some entry's mean in one mode is far from its mean in the largest."""
    if values.size == 0 or np.ptp(label) == 0:
        return False
    groups = [values[label == mode].astype(float) for mode in np.unique(label)]
    main = max(groups, key=len)
    for group in groups:
        spread = np.sqrt((main.var(axis=0) + group.var(axis=0)) / 2)
        gap = np.abs(main.mean(axis=0) - group.mean(axis=0)) - 1e-9 * np.abs(main[0])
        if (gap > (MODE_CONTRAST + 4 / np.sqrt(len(group))) * spread).any():
            return True
    return False
