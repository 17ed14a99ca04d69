"""`diagnose`: tell symmetry from real modes, and both from chains that have not converged."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri

from arviz_multimodal._runtime import Array
from arviz_multimodal.alignment.stored import stored_alignments
from arviz_multimodal.context import Context
from arviz_multimodal.data._convergence import ess, least_mixed, rhat, telling_entries
from arviz_multimodal.data.containers import Data
from arviz_multimodal.data.draws import flatten
from arviz_multimodal.data.ledger import steps_of
from arviz_multimodal.data.steps import Step
from arviz_multimodal.data.weights import effective_size, source_draws, statistics_group
from arviz_multimodal.errors import listing
from arviz_multimodal.multimodality._mixing import UNSETTLED
from arviz_multimodal.multimodality.finding._entries import Coarse, varies
from arviz_multimodal.multimodality.finding._partition_points import sample_pairs
from arviz_multimodal.multimodality.finding._runs import are_runs, disagreement
from arviz_multimodal.multimodality.finding._search import Modes, find_modes
from arviz_multimodal.multimodality.stored import context_of
from arviz_multimodal.multimodality.subjects import (
    chain_of_draws,
    numeric_variables,
    read_entries,
    read_with_absences,
)
from arviz_multimodal.multimodality.weighing._copies import densest_copies, orientations
from arviz_multimodal.multimodality.weighing.log_density import (
    LogDensity,
    LogDensityLike,
    choose_log_density,
)
from arviz_multimodal.partitions.item_grid import read_some_labels
from arviz_multimodal.roles.periodic import wrapping_notes
from arviz_multimodal.suggestion.candidates import components_of_labels

R_HAT_LIMIT = 1.05
ABSURD_R_HAT = 3.0  # about the most that ranks without ties can give
MODE_CONTRAST = 2.0  # within-mode standard deviations between two modes' means
# How far runs that agree may differ, for the spread of their entries. A few draws of one chain
# may be runs too, but only if they are all but the same.
RUNS_AGREE, DRAWS_AGREE = 0.2, 0.02
RUNS_CONTRAST = 4.0  # a variable that ignores the modes reaches it under once in 20 times
MAX_LABELS = 2000  # items of an allocation whose raw labels are checked
MOST_ENTRIES, SCREENED_ENTRIES = 2000, 500  # of more than the first, so many get an R-hat
COLUMNS = ["r_hat_raw", "r_hat", "ess_bulk", "verdict", "note"]


def diagnose(result: Data, *, log_density: LogDensityLike = None) -> pd.DataFrame:
    """Say, for each variable, whether a high R-hat was symmetry, real modes or neither.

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
        By variable: the largest R-hat of its entries before (``r_hat_raw``) and after alignment
        (``r_hat``), the least ``ess_bulk`` after it, a ``note``, and a ``verdict``:

        - ``converged``: R-hat was at most 1.05 all along.
        - ``symmetry``: alignment brought it there.
        - ``approximate_symmetry``: so it did, but the log density differs between the copies
          that were aligned, so the aligned draws mix modes of unequal mass.
        - ``multimodal``: the variable differs between modes, and chains agree within each.
        - ``unconverged``: nothing explains why chains disagree, there are too few draws, or the
          variable still switches because the role left it out.

        ``basis`` is ``tested`` where a model's likelihood was shown to keep the variable's
        symmetry, and ``inferred`` where the verdict rests on the draws alone.

    Examples
    --------
    >>> out = azm.relabel(azm.load_example("galaxies"), "component", allocation="z")
    >>> azm.diagnose(out).loc["mu", "verdict"]
    'symmetry'
    """
    steps = sorted(steps_of(result), key=lambda step: not step.is_alignment)
    context = context_of(result, steps[0]) if steps else Context(result, {})
    diagnosis = _Diagnosis(context, choose_log_density(context, log_density))
    rows = {name: diagnosis.row(name) for name in numeric_variables(context.draws)}
    table = pd.DataFrame.from_dict(rows, orient="index", columns=COLUMNS)
    tested = {name for step in diagnosis.alignments if step.tested for name in step.subjects}
    table["basis"] = ["tested" if name in tested else "inferred" for name in rows]
    table.attrs["log_density"] = (
        "none" if diagnosis.density.values is None else diagnosis.density.source
    )
    return table.rename_axis("variable")


class _Diagnosis:
    def __init__(self, context: Context, density: LogDensity) -> None:
        self.context, self.density = context, density
        self.chain = chain_of_draws(context.draws)
        steps = [s for s in context.ledger.steps.values() if s.source["group"] == context.group]
        self.alignments = [step for step in steps if step.is_alignment]
        self.aligned = context.sampled(context.aligned_group) if self.alignments else context.draws
        self.allocations = {name for step in steps for name in step.partitions}

    def row(self, name: str) -> tuple[float, float, float, str, str]:
        variable = self.context.draws[name]
        if not self._is_usable(name):
            return np.nan, np.nan, np.nan, "unconverged", "has NaN or infinite draws"
        if name in self.allocations:
            labels = self.labels[name]
            raw = labels[:, :: labels.shape[1] // MAX_LABELS + 1]
        else:
            raw = self._read(variable)
        whole = self._comparable(name)
        all_raw, raw, values = raw, self._screened(raw), self._screened(whole)
        moved = name in self.allocations or any(
            name in step.writes[step.aligned_group] for step in self.alignments
        )
        before = self._largest_rhat(raw)
        after = self._largest_rhat(values) if moved else before
        sizes = ess(self._by_chain(values)) if values.size else values[0]
        least = float(np.fmin.reduce(sizes, initial=np.nan))
        least = min(least, self.most_effective)
        if len(raw) > 1 and not varies(raw.T).any():
            return before, after, least, "converged", "constant"
        if judged := self._verdict_on_runs(name, all_raw, whole):
            return before, after, least, *judged
        if np.isnan(after) and (len(raw) == 1 or (values != values[0]).any()):
            return before, after, least, "unconverged", "too few draws"
        verdict, note = self._verdict(name, values, before, after)
        notes = [note, "r_hat is that of the partition" if name in self.allocations else ""]
        if values is not whole:
            notes.append(f"from the {SCREENED_ENTRIES} entries whose chains differ most")
        if self.aligned is None or name not in self.aligned:
            notes.append("left out of the alignment")
        return before, after, least, verdict, _joined(*notes)

    def _screened(self, values: Array) -> Array:
        if values.shape[1] <= MOST_ENTRIES:
            return values
        return values[:, least_mixed(self._by_chain(values), SCREENED_ENTRIES)]

    def _verdict(self, name: str, values: Array, before: float, after: float) -> tuple[str, str]:
        for step in self.alignments:
            elsewhere = any(name in s.subjects for s in self.alignments if s is not step)
            if name in step.overlooked and not elsewhere:
                return "unconverged", f"still switches: {step.overlooked[name]}"
        if name in self.left_switching:
            return "unconverged", self.left_switching[name]
        draws = self.aligned if self.aligned and name in self.aligned else self.context.draws
        if notes := wrapping_notes(draws[[name]]):
            return "unconverged", notes[name]
        if after > R_HAT_LIMIT:
            return self._why_chains_disagree(values)
        settled = self.label != UNSETTLED
        if _differs(values[settled], self.label[settled]):
            return "multimodal", f"chains cross between {self.label.max() + 1} modes"
        if not before > R_HAT_LIMIT:
            return "converged", ""
        for step in self.alignments:
            if step.copies == "equal" and name in step.subjects:
                return "symmetry", "the model's likelihood and prior agree between the copies"
            if (step.tested or self._has_orientations(step)) and name in step.subjects:
                return "approximate_symmetry", "the model's prior differs between the copies"
        if self.density.values is None:
            return "symmetry", f"no log density to check it: {self.density.source}"
        if self.is_approximate:
            return "approximate_symmetry", f"{self.density.source} differs between the copies"
        return "symmetry", f"{self.density.source} agrees between the copies"

    def _has_orientations(self, step: Step) -> bool:
        """Whether a model's prior weighed the step's copies, with or without a likelihood."""
        stored = self.context.groups.get("orientations", ())
        return any(f"{step.name}_{part}" in stored for part in ("sign", "permutation"))

    def _why_chains_disagree(self, values: Array) -> tuple[str, str]:
        label, odd = self.label, self._odd_chain(values)
        if label.min() == UNSETTLED or self._rhat_within(values, label) > R_HAT_LIMIT:
            own = self._find_modes([values])  # the stored modes may be other variables'
            faults = {"drift at the start of": own.drifting, "frozen draws in": own.frozen}
            chains = self.context.draws["chain"].values[self.chain]
            if notes := [
                f"{f} chain {listing(np.unique(chains[at]))}"
                for f, at in faults.items()
                if at.any()
            ]:
                return "unconverged", _joined(*notes)
            if own.mixes_poorly:
                return "unconverged", "poor mixing: chains lie apart but have not settled"
            label = label.clip(0) * (own.label.max() + 1) + own.label
        if (n_modes := len(np.unique(label))) == 1:
            return "unconverged", odd
        if self._rhat_within(values, label) <= R_HAT_LIMIT:
            return "multimodal", _joined(f"chains agree within each of {n_modes} modes", odd)
        return "unconverged", _joined("chains disagree within modes too", odd)

    def _verdict_on_runs(self, name: str, raw: Array, values: Array) -> tuple[str, str] | None:
        """Point estimates have no R-hat. They agree if they differ little for their entries."""
        n_runs, n_chains = len(self.chain), self.chain[-1] + 1
        if n_runs == 1 or not are_runs(self.chain) or n_chains not in (1, n_runs):
            return None
        limit = RUNS_AGREE if n_chains > 1 else DRAWS_AGREE
        if name in self.allocations:
            values = sample_pairs(self.labels[name], self.context.rng()).together
        overall, n_modes = disagreement(values, 0 * self.chain), self.label.max() + 1
        # The share of variance that modes explain, against what any such groups would.
        chance = min(RUNS_CONTRAST * (n_modes - 1) / (n_runs - 1), 0.75)
        if n_modes > 1 and disagreement(values, self.label) ** 2 < (1 - chance) * overall**2:
            return "multimodal", f"the runs fall into {n_modes} modes"
        if overall <= limit:
            if disagreement(raw, 0 * self.chain) > max(limit, 2 * overall):
                return "symmetry", f"the {n_runs} runs agree once aligned"
            return "converged", f"the {n_runs} runs agree"
        return ("unconverged", "the runs differ, and form no modes") if n_chains > 1 else None

    @cached_property
    def labels(self) -> dict[str, Array]:
        draws = self.context.draws
        usable = [name for name in self.allocations if name in draws and self._is_usable(name)]
        return {name: read_some_labels(draws[name], self.context.rng()) for name in usable}

    @cached_property
    def most_effective(self) -> float:
        """Shuffled repeats of weighted draws look independent, but are worth only their weights."""
        source = source_draws(self.context.sampled(statistics_group(self.context.group)))
        return np.inf if source is None else effective_size(np.bincount(source))

    def _odd_chain(self, values: Array) -> str:
        """A note naming the one chain, if any, without which the others agree."""
        chains = self._by_chain(values[:, (values != values[0]).any(axis=0)].astype(float))
        if len(chains) < 3:
            return ""
        means, scale = chains.mean(axis=1), chains.std(axis=(0, 1))
        odd = (np.abs(means - np.median(means, axis=0)) / scale).max(axis=1).argmax()
        if (rhat(np.delete(chains, odd, axis=0)) > R_HAT_LIMIT).any():
            return ""
        return f"all but chain {self.context.draws['chain'].values[odd]} agree"

    @cached_property
    def left_switching(self) -> dict[str, str]:
        """Notes on the variables that switch along with labels that were given without them."""
        draws, aligned = self.context.draws, {n for s in self.alignments for n in s.subjects}
        bare = self.allocations - aligned
        roles = components_of_labels(draws, bare, self.context.workers) if bare else []
        return {
            name: f"switches with the labels: in place of the Allocation, give azm.{role!r}"
            for role in roles
            for name in {*role.variables(draws)} - aligned - self.allocations
        }

    @cached_property
    def label(self) -> Array:
        """The stored modes, or else those of all variables that were not left out."""
        if (stored := self.context.sampled("modes")) is not None:
            return np.asarray(flatten(stored["label"]))
        draws = self.context.draws if self.aligned is None else self.aligned
        names = [name for name in numeric_variables(draws) if self._is_usable(name)]
        parts = [
            self._scores(name)
            if name in self.allocations
            else telling_entries(self._comparable(name), draws.sizes["chain"])
            for name in names
        ]
        return self._find_modes(parts).label

    @cached_property
    def is_approximate(self) -> bool:
        found = stored_alignments(self.context.ledger, self.context.group)
        transforms = [stored.transform for stored in found if stored.is_finite]
        n_samples = len(self.chain)
        orientation = orientations([t for t in transforms if t.n_rows == n_samples], n_samples)
        density = np.asarray(self.density.values)
        return not all(
            densest_copies(density[rows], orientation[rows], self.chain[rows]).all()
            for rows in (self.label == mode for mode in range(self.label.max() + 1))
        )

    def _comparable(self, name: str) -> Array:
        """(sample, entry) values without the symmetry. A partition gives its principal scores."""
        if name in self.allocations:
            rng = self.context.rng()
            return self._scores(name).blurred(rng)
        if self.aligned is not None and name in self.aligned:
            return self._read(self.aligned[name])
        return self._read(self.context.draws[name])

    def _scores(self, name: str) -> Coarse:
        rng = self.context.rng()
        return sample_pairs(self.labels[name], rng).scores(rng)

    def _is_usable(self, name: str) -> bool:
        """Whether a variable is finite, but for components that an alignment found absent."""
        draws = self.context.draws
        variable = (draws if name in draws else self.aligned or draws)[name]
        return _is_finite(variable) or any(
            name in step.subjects and step.actions for step in self.alignments
        )

    def _read(self, variable: xr.DataArray) -> Array:
        return read_entries(variable) if _is_finite(variable) else read_with_absences(variable)[0]

    def _find_modes(self, parts: Sequence[Array | Coarse]) -> Modes:
        draws, kind = self.context.draws, None
        for name in (n for step in self.alignments for n in step.subjects if n in draws):
            kind = kind if _is_finite(draws[name]) else read_with_absences(draws[name])[1]
        return find_modes(parts, self.chain, self.context.rng(), kind=kind)

    def _rhat_within(self, values: Array, label: Array) -> float:
        return self._largest_rhat(_within_modes(values[:, varies(values.T)], label))

    def _by_chain(self, values: Array) -> Array:
        return values.reshape(self.context.draws.sizes["chain"], -1, values.shape[1])

    def _largest_rhat(self, values: Array) -> float:
        """Chains that each hold one value would give infinity; there, ties are broken at random."""
        values = values[:, varies(values.T)]
        if values.size == 0:
            return np.nan
        found = rhat(self._by_chain(values))
        if (tied := ~(found < ABSURD_R_HAT)).any():
            found[tied] = rhat(self._by_chain(_normal_scores(values[:, tied], self.context.rng())))
        return float(np.fmax.reduce(found))


def _joined(*notes: str) -> str:
    return "; ".join(filter(None, notes))


def _is_finite(variable: xr.DataArray) -> bool:
    return variable.dtype.kind != "f" or bool(np.isfinite(variable.data).all())


def _normal_scores(values: Array, rng: np.random.Generator) -> Array:
    order = rng.permutation(len(values))
    ranks = np.empty(values.shape)
    ranks[order] = values[order].argsort(axis=0, kind="stable").argsort(axis=0)
    return ndtri((ranks + 5 / 8) / (len(values) + 1 / 4))


def _within_modes(values: Array, label: Array) -> Array:
    """Each draw's standing within its own mode, so that only disagreement within modes is left."""
    scores, rng = np.empty(values.shape), np.random.default_rng(0)
    for mode in np.unique(label):
        scores[label == mode] = _normal_scores(values[label == mode], rng)
    return scores


def _differs(values: Array, label: Array) -> bool:
    """Whether some entry's mean in one mode is far from its mean in the largest."""
    if np.ptp(label) == 0 or values.size == 0:
        return False
    groups = [values[label == mode].astype(float) for mode in np.unique(label)]
    main = max(groups, key=len)
    for group in groups:
        spread = np.sqrt((main.var(axis=0) + group.var(axis=0)) / 2)
        gap = np.abs(main.mean(axis=0) - group.mean(axis=0)) - 1e-9 * np.abs(main[0])
        if (gap > (MODE_CONTRAST + 4 / np.sqrt(len(group))) * spread).any():
            return True
    return False
