"""`diagnose`, which explains the verdict on a result variable by variable."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from arviz_multimodal._runtime import Array
from arviz_multimodal.data._convergence import ess, telling_entries
from arviz_multimodal.data.containers import Data
from arviz_multimodal.data.weights import effective_size
from arviz_multimodal.multimodality.finding._entries import Coarse, varies
from arviz_multimodal.multimodality.finding._runs import disagreement
from arviz_multimodal.multimodality.finding._search import Modes, find_modes
from arviz_multimodal.multimodality.subjects import read_with_absences
from arviz_multimodal.multimodality.weighing.log_density import (
    LogDensityLike,
)
from arviz_multimodal.reporting.result import Result
from arviz_multimodal.reporting.verdict import (
    R_HAT_LIMIT,
    TINY_SAMPLE,
    Fault,
    Judgement,
    fixed_rng,
    is_all_finite,
    joined,
    unsettled_note,
)

MODE_CONTRAST = 2.0  # within-mode standard deviations between two modes' means
RUNS_CONTRAST = 4.0  # a variable that ignores the modes reaches it under once in 20 times
MOST_LABELS = 2000  # items of an allocation whose raw labels get an R-hat
COLUMNS = ["r_hat_raw", "r_hat", "ess_bulk", "verdict", "note"]
POOR_MIXING = "poor mixing: chains lie apart but have not settled"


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
        - ``unconverged``: chains disagree there too, there are too few effective draws, or the
          variable still switches because the role left it out.

        ``basis`` is ``tested`` where a model's likelihood was shown to keep the variable's
        symmetry, and ``inferred`` where the verdict rests on the draws alone.

    See Also
    --------
    table : Carries the same verdict.
    report : Explains it in words.
    modes : Finds the modes that it counts.

    Notes
    -----
    An allocation's R-hat is that of its partition and, where the result has `clusters`, a
    parameter's is that of the clusters. Runs that are single estimates have no R-hat, and agree if
    they differ by under 20% of the spread of their entries. After `resample`, the ESS is at most
    that of the weights. A sampler's unconstrained copy of a variable, such as nutpie's
    ``w_simplex__``, is left out.

    The log density's noise grows with the number of parameters, so without a model a slight
    asymmetry in a large fit can pass for ``symmetry``.

    References
    ----------
    .. [1] Vehtari, A., Gelman, A., Simpson, D., Carpenter, B. and Bürkner, P.-C. (2021).
       Rank-normalization, folding, and localization: an improved R-hat for assessing convergence of
       MCMC. Bayesian Analysis 16, 667–718.

    Examples
    --------
    >>> out = azm.relabel(azm.load_example("galaxies"), "component", allocation="z")
    >>> found = azm.diagnose(out)
    >>> found.loc["mu", "verdict"], found.attrs["reportable"]
    ('symmetry', True)
    """
    return Diagnosis(Judgement(Result(result), log_density)).table


class Diagnosis:
    """Explains a judgement. Where no modes are stored, it searches for them."""

    def __init__(self, judged: Judgement) -> None:
        self.judged, self.result = judged, judged.result

    @cached_property
    def table(self) -> pd.DataFrame:
        rows = {name: self._row(name) for name in self.judged.names}
        found = pd.DataFrame.from_dict(rows, orient="index", columns=COLUMNS)
        tested = {
            name
            for step in self.result.aligning
            if step.tested
            for name in (*step.subjects, *step.recomputed)
        }
        found["basis"] = ["tested" if name in tested else "inferred" for name in rows]
        source = "none" if self.judged.density.values is None else self.judged.density.source
        found.attrs = self.judged.verdict.attrs | {"log_density": source}
        return found.rename_axis("variable")

    def _row(self, name: str) -> tuple[float, float, float, str, str]:
        result, fault = self.result, self.judged.faults[name]
        if not self.judged.is_usable(name):
            return np.nan, np.nan, np.nan, "unconverged", fault.note if fault else ""
        is_clustered = name in result.made("clusters")
        whole = self.judged.values_of(
            name, result.made("clusters") if is_clustered else self.judged.aligned
        )
        if name in result.allocations:
            raw = self.judged.labels[name][
                :, :: self.judged.labels[name].shape[1] // MOST_LABELS + 1
            ]
        else:
            raw = self.judged.values_of(name, result.raw)
        values = self.judged.screened(whole, result.chain)
        before, after = self.judged.r_hat(raw), self.judged.r_hat(values)
        sizes = ess(values.reshape(result.raw.sizes["chain"], -1, values.shape[1] or 1))
        least = float(np.fmin.reduce(sizes, initial=np.nan))
        if self.judged.resampled_from is not None:
            least = np.fmin(least, worth := effective_size(np.bincount(self.judged.resampled_from)))
            if worth < TINY_SAMPLE:
                return before, after, least, "unconverged", "the weights leave too few draws"
        if len(raw) > 1 and not varies(raw.T).any():
            return before, after, least, "converged", "constant"
        if found := self.judged.runs_limit and self._of_runs(name, raw, whole):
            verdict, note = found
        elif fault:
            verdict, note = self._explained(name, fault, values)
        else:
            verdict, note = self._passed(name, values, before, after)
        remarks = {
            "r_hat is that of the partition": name in result.allocations,
            "r_hat is that of the clusters": is_clustered,
            f"from the {values.shape[1]} entries whose chains differ most": values is not whole,
            "left out of the alignment": name not in self.judged.aligned,
        }
        return before, after, least, verdict, joined(note, *filter(remarks.get, remarks))

    def _of_runs(self, name: str, raw: Array, values: Array) -> tuple[str, str] | None:
        """The verdict on point estimates that form modes or agree, and a note."""
        label, limit, fault = self._label, self.judged.runs_limit, self.judged.faults[name]
        if fault and fault.mend != "mixing":
            return None
        rows, n_modes = np.arange(len(label)), self.result.n_modes or label.max() + 1
        overall, within = (self.judged.disagreement(name, values, rows, by) for by in (None, label))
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
        notes = [self._odd_chain(values, self.judged.default_draws(name).used)]
        if len(modes) > 1:
            notes.insert(0, f"chains disagree within mode 0 of {len(modes)}")
        if modes.step.subjects and name not in modes.step.subjects:
            notes.append("modes were not sought in it")
        if modes.n_unsettled:
            shares = (modes.group[f"{kind}_share"].values for kind in ("drift", "frozen"))
            notes.append(unsettled_note(result.written("modes")["chain"], *shares))
        elif "unsettled" in modes.step.warnings.values():
            notes.append(POOR_MIXING)
        return "unconverged", joined(*notes)

    def _explained_by_search(self, values: Array) -> tuple[str, str]:
        label, odd = self._label, self._odd_chain(values, np.arange(len(values)))
        if label.min() < 0 or self._unconverged_modes(values, label):
            own, chains = self._search([values]), self.result.raw["chain"]
            flags = (x.reshape(len(chains), -1).any(axis=1) for x in (own.drifting, own.frozen))
            if note := unsettled_note(chains, *flags) or POOR_MIXING * own.mixes_poorly:
                return "unconverged", note
            label = label.clip(0) * (own.label.max() + 1) + own.label
        if (n_modes := len(np.unique(label))) == 1:
            return "unconverged", odd
        if self._unconverged_modes(values, label):
            return "unconverged", joined("chains disagree within modes too", odd)
        return "multimodal", joined(f"chains agree within each of {n_modes} modes", odd)

    def _passed(self, name: str, values: Array, before: float, after: float) -> tuple[str, str]:
        """The verdict on a variable whose default draws have converged, and a note."""
        result, label = self.result, self._label
        n_modes = result.n_modes or label.max() + 1
        if n_modes > 1 and after > R_HAT_LIMIT:
            if poor := self._other_unconverged_modes(name, values):
                return "multimodal", f"{n_modes} modes; mode {poor[0]} has not converged"
            within = f"r_hat {self.judged.r_hat(values, np.flatnonzero(label == 0)):.2f} in mode 0"
            agree = f"chains agree within each of {n_modes} modes"
            return "multimodal", joined(agree, within, self._stuck_chains(values))
        if n_modes > 1 and _differs(values[label >= 0], label[label >= 0]):
            return "multimodal", f"chains cross between {n_modes} modes"
        if not np.fmax(before, after) > R_HAT_LIMIT:
            return "converged", ""
        own = [step for step in result.aligning if name in (*step.subjects, *step.recomputed)]
        if any(step.tested and step.copies == "equal" for step in own):
            return "symmetry", "the model's likelihood and prior agree between the copies"
        if any(step.is_near for step in own):
            return "approximate_symmetry", "the model's likelihood differs a little between copies"
        if after > R_HAT_LIMIT and result.is_oriented:
            return "approximate_symmetry", "chains differ only as the priors of their copies do"
        if any(step.tested for step in own) or (own and result.written("orientations")):
            return "approximate_symmetry", "the model's prior differs between the copies"
        if self.judged.has_unequal_copies:
            return (
                "approximate_symmetry",
                f"{self.judged.density.source} differs between the copies",
            )
        if self.judged.density.values is None:
            return "symmetry", f"no log density to check it: {self.judged.density.source}"
        return "symmetry", f"{self.judged.density.source} agrees between the copies"

    def _stuck_chains(self, values: Array) -> str:
        """A chain that is alone in a mode of some mass is no fault."""
        modes = self.result.modes
        if modes is None or np.isnan(modes.mass).any():
            return self._odd_chain(values, np.arange(len(values)))
        light = np.flatnonzero(modes.negligible).tolist()
        return joined(*(f"mode {m} (chain {modes.chains(m)}) has negligible mass" for m in light))

    def _other_unconverged_modes(self, name: str, values: Array) -> list[int]:
        """Each judged on the draws of its own table, where modes are stored."""
        result = self.result
        if result.modes is None or result.is_stale:
            return self._unconverged_modes(values, self._label)
        return [
            m
            for m in result.modes.substantial[1:]
            if self.judged.fault_in(name, self.judged.default_draws(name, m))
        ]

    def _unconverged_modes(self, values: Array, label: Array) -> list[int]:
        found = {m: np.flatnonzero(label == m) for m in np.unique(label[label >= 0]).tolist()}
        return [
            mode for mode, rows in found.items() if self.judged.r_hat(values, rows) > R_HAT_LIMIT
        ]

    def _odd_chain(self, values: Array, rows: Array) -> str:
        """A note naming the one chain, if any, without which the others agree."""
        chain, own = self.result.chain[rows], values[rows][:, varies(values[rows].T)].astype(float)
        if len(chains := np.unique(chain)) < 3 or not own.size:
            return ""
        means = np.array([own[chain == each].mean(axis=0) for each in chains])
        gaps = np.abs(means - np.median(means, axis=0)) / own.std(axis=0)
        odd = chains[gaps.max(axis=1).argmax()]
        if not self.judged.r_hat(values, rows[chain != odd]) <= R_HAT_LIMIT:
            return ""
        return f"all but chain {self.result.raw['chain'].values[odd]} agree"

    @cached_property
    def _label(self) -> Array:
        """The stored modes, or else those of all variables that were not left out."""
        if self.result.modes:
            return self.result.modes.label
        parts = [
            self.judged.scores_of(name)
            if name in self.result.allocations
            else telling_entries(
                self.judged.values_of(name, self.judged.aligned), self.result.chain
            )
            for name in self.judged.names
            if name in self.judged.aligned and self.judged.is_usable(name)
        ]
        return self._search(parts).label

    def _search(self, parts: Sequence[Array | Coarse]) -> Modes:
        draws, kind = self.result.raw, None
        for name in (n for step in self.result.aligning for n in step.subjects if n in draws):
            kind = kind if is_all_finite(draws[name]) else read_with_absences(draws[name])[1]
        return find_modes(parts, self.result.chain, fixed_rng(), kind=kind)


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
