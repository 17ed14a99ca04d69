"""`show`: the one implementation of means and intervals, under every table and figure."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.alignment.stored import StoredAlignment
from arviz_multimodal.data.draws import (
    SAMPLE_DIMS,
    event_dims,
    flatten,
    get_variable,
    labelled,
    select,
)
from arviz_multimodal.data.probability import Interval, resolve_interval
from arviz_multimodal.errors import listing, warn
from arviz_multimodal.reporting._intervals import circular_mean, describe, unwrapped
from arviz_multimodal.reporting.result import Result
from arviz_multimodal.reporting.subsets import (
    Mode,
    Subset,
    default_source,
    resampled,
    reweighting_switches,
    subset,
)
from arviz_multimodal.reporting.verdict import Verdict, judge
from arviz_multimodal.reporting.wording import joined, labels_along, probability

MOST_NAMED = 12  # columns that a caption lists


@dataclass(frozen=True, kw_only=True)
class Shown(Subset):
    """Some draws, as a table and its figure both present them."""

    result: Result
    interval: Interval
    verdict: Verdict

    @cached_property
    def rows(self) -> Array:
        """The flat positions of the draws, repeated so that their weights are equal."""
        return resampled(self.weight)

    def draws(self, name: str, isel: Mapping[str, Any] | None = None) -> xr.DataArray:
        """Along one dim ``draw``, in memory. ``isel`` cuts a large variable before it is read."""
        variable = get_variable(self.dataset, name)
        variable = variable.isel(isel, missing_dims="ignore") if isel else variable
        values = flatten(variable)
        is_whole = np.array_equal(self.rows, np.arange(len(values)))
        values = np.asarray(values if is_whole else values[self.rows])
        if period := self.result.period(name):
            centre = circular_mean(values, period, self._own(values))
            if self.position is None and self.result.n_modes > 1:
                centre = _within(centre, self.result.raw[name], period)
            values = unwrapped(values, centre, period)
        return labelled(values, variable.drop_vars(SAMPLE_DIMS), "draw", *event_dims(variable))

    def summary(self, name: str, isel: Mapping[str, Any] | None = None) -> xr.Dataset:
        """``mean``, ``sd``, ``lower`` and ``upper``, from the draws that hold each entry.

        ``estimate`` is the mean, or the one raw draw that stands in for it.
        """
        return self.summary_of(self.draws(name, isel), self.result.period(name))

    def summary_of(self, draws: xr.DataArray, period: float | None = None) -> xr.Dataset:
        """The same for anything computed from `draws`, with ``draw`` as its first dim."""
        if draws.dtype.kind not in "biuf":
            raise ValueError(f"Values of type {draws.dtype} have no mean. Name another variable.")
        values = draws.values
        mean, sd, lower, upper = describe(values, *self.interval)
        mean = circular_mean(values, period, mean) if period else mean
        own = self._own(values)
        parts = {"estimate": mean if own is None else own.astype(float), "mean": mean, "sd": sd}
        parts |= {"lower": lower, "upper": upper}
        return xr.Dataset({n: labelled(x, draws, *event_dims(draws)) for n, x in parts.items()})

    def _own(self, values: Array) -> Array | None:
        return None if self.position is None else values[np.searchsorted(self.rows, self.position)]

    @cached_property
    def beside(self) -> "Shown | None":
        """The representative, if the copies differ and it lies in this mode and orientation."""
        result, modes = self.result, self.result.modes
        if self.source != "aligned" or not modes or not result.is_oriented:
            return None
        if (at := result.representative_position) is None or modes.label[at] != self.mode:
            return None
        place = dict(zip(SAMPLE_DIMS, divmod(at, result.raw.sizes["draw"]), strict=True))
        for name in (s.action.lead for s in result.alignments if s.action.lead in self.dataset):
            raw, aligned = (each[name].isel(place).variable for each in (result.raw, self.dataset))
            # A draw that kept its rotation has still been turned there and back.
            is_near = result.is_redrawn and np.allclose(
                raw, aligned, 0, 1e-4 * float(abs(raw).max())
            )
            if not (is_near or raw.equals(aligned)):
                return None
        dataset = result.raw if result.is_redrawn else self.dataset
        return replace(self, dataset=dataset, weight=np.arange(len(self.weight)) == at, position=at)

    @property
    def where(self) -> dict[str, Any]:
        """The chain and draw of the one raw draw."""
        places = divmod(self.position or 0, self.dataset.sizes["draw"])
        return {
            dim: self.dataset[dim].values[at] for dim, at in zip(SAMPLE_DIMS, places, strict=True)
        }

    @property
    def title(self) -> str:
        """A few words, for a figure."""
        name = {"representative": "unrotated draw", "clusters": "by cluster"}.get(
            self.source, self.source
        )
        if self.source == "aligned" and not self.result.made("aligned"):
            name = "as sampled"
        elif self.dataset.attrs.get("method") == "stacking":
            name = "stacked"
        if self.mode is None or self.result.n_modes < 2:
            return name
        return f"{name}, {'all modes' if self.mode == 'all' else f'mode {self.mode}'}"

    @property
    def caption(self) -> str:
        """What the estimates and intervals are."""
        result, modes = self.result, self.result.modes
        intervals, count = f"{self.interval} intervals", f"{len(self.rows):,}"
        if self.source == "reweighted":
            return (
                f"Means and {intervals} of the reweighted draws. They span all modes and "
                f"orientations, so a mean may lie between them. {self.dataset.attrs['meaning']}"
            )
        if self.source == "representative":
            is_chosen = self.position == result.representative_position
            is_lighter = is_chosen and "heavier_orientation" in result.written(self.source).attrs
            return (
                "One draw exactly as sampled (chain {chain}, draw {draw}), ".format(**self.where)
                + f"with {intervals} from the {count} raw draws that share its orientation"
                + f"{self._in_mode}."
                + " That orientation is not the heaviest." * is_lighter
            )
        kind = "aligned draws" if result.made("aligned") else "draws as sampled"
        kind = "draws of each cluster's own parameters" if self.source == "clusters" else kind
        sentences = [f"Means and {intervals} of the {count} {kind}{self._in_mode}."]
        if result.is_redrawn:
            sentences.append("They are weighted over all rotations, as the prior weighs those.")
        elif modes and result.is_oriented and self.mode == "all":
            sentences.append("Each mode is in its heaviest orientation.")
        elif modes and result.is_oriented:
            mass = _mass(float(modes.group["orientation_mass"][self.mode]), 0)
            sentences.append(f"They are weighted to the heaviest orientation, which has {mass}.")
        if modes and modes.twins:
            sentences.append(
                f"Mode {joined(modes.twins)} matches mode 0 in log density and in any known mass. "
                "Check that it is no copy under a symmetry that was not found, such as a Flip."
            )
        if modes and modes.n_unsettled:
            sentences.append(
                f"The {modes.n_unsettled:,} draws of drift or frozen chains are left out."
            )
        return " ".join(sentences)

    @property
    def attrs(self) -> dict[str, Any]:
        """For a Dataset of its numbers. netCDF has no booleans."""
        caption = f"{self.verdict.sentence} {self.caption}".strip()
        facts = {"prob": self.interval.prob, "n_draws": len(self.rows), "caption": caption}
        return facts | {"reportable": int(self.verdict.reportable), "reason": self.verdict.reason}

    @property
    def _in_mode(self) -> str:
        modes = self.result.modes
        if modes is None or len(modes) < 2 or self.mode is None:
            return ""
        if self.mode == "all":
            return f" in all {len(modes)} modes, pooled by mass"
        mass = _mass(modes.mass[self.mode], modes.group["mass_error"].values[self.mode])
        mass = "a negligible mass" if modes.negligible[self.mode] else mass
        return f" in mode {self.mode} of {len(modes)}, which has {mass}"

    # Which column of the one raw draw is which aligned column

    def aligned_names(self, stored: StoredAlignment) -> xr.DataArray | None:
        """Along the raw draw's columns, text such as ``"-B"``: the aligned B, negated.

        None if no raw draw is shown, or if each aligned column mixes several.
        """
        action = stored.action
        if self.source != "representative" or not action.dims or action.reach(self.dataset).mixes:
            return None
        order, signs = self._part(stored, "permutation"), self._part(stored, "sign")
        return matched_names(order, signs, labels_along(stored.group, action.name))

    def _part(self, stored: StoredAlignment, part: str) -> xr.DataArray | None:
        """Of the draw's transform. Entries that an earlier role permuted are in their raw order."""
        name = f"{stored.action.name}_{part}"
        if name not in stored.group:
            return None
        found = select(stored.group[[name]], self.where)[name].isel(chain=0, draw=0, drop=True)
        for earlier in self.result.alignments:
            if earlier.step == stored.step:
                break
            dims = {*earlier.action.dims} & {*found.dims}
            if dims and (order := self._part(earlier, "permutation")) is not None:
                for dim in dims:
                    raw = found.values.take(np.argsort(order.values), found.dims.index(dim))
                    found = found.copy(data=raw)
        return found

    def columns_note(self, name: str) -> str:
        """A sentence for a caption; empty if no aligned draws could be mistaken for those shown."""
        moved = self.result.alignments_of(name)
        if self.source != "representative" or not moved or self.result.period(name):
            return ""
        matches = ", ".join(match for stored in moved for match in self._matches(stored))
        return (
            f"Labels and signs are this draw's own, not those of {self.result.group}_aligned"
            f"{matches and ': '}{matches}."
        )

    def _matches(self, stored: StoredAlignment) -> list[str]:
        action = stored.action
        if (names := self.aligned_names(stored)) is not None:
            if names.ndim > 1 or names.size > MOST_NAMED:
                return []
            pairs = zip(labels_along(self.dataset, action.name), names.values, strict=True)
            return [f"{action.name} {raw} here is {aligned} there" for raw, aligned in pairs]
        if action.reach(self.dataset).mixes:
            return [f"each {action.name} there is a mixture of those here"]
        if (sign := self._part(stored, "sign")) is not None and sign.ndim == 0:
            return [f"the sign here is the {'same' if sign > 0 else 'opposite'}"]
        return []


def _within(angles: Array, sampled: xr.DataArray, period: float) -> Array:
    """Whole periods on, if they lie outside the draws, as a mode unwrapped to another may."""
    low, high = float(sampled.min()), float(sampled.max())
    return np.where((angles < low) | (angles > high), low + (angles - low) % period, angles)


def _mass(mass: float, error: float) -> str:
    return "an unknown mass" if np.isnan(mass) else f"a mass of {probability(mass, error)}"


def matched_names(
    order: xr.DataArray | None, signs: xr.DataArray | None, labels: list[str]
) -> xr.DataArray | None:
    """Each raw column's aligned name, for permutations and signs along their last dim."""
    like = signs if order is None else order
    if like is None:
        return None
    flipped = np.zeros(like.shape, bool) if signs is None else signs.values < 0
    names = np.char.add(np.where(flipped, "-", ""), labels)
    return like.copy(
        data=names if order is None else np.take_along_axis(names, np.argsort(order.values), -1)
    )


def show(
    result: Result,
    *names: str,
    source: str | None = None,
    mode: Mode = None,
    prob: float | None = None,
) -> Shown:
    """The draws to present for these variables: by default, those of the heaviest mode."""
    interval = resolve_interval(prob)
    for name in names:
        get_variable(result.raw, name)
    source = default_source(result, *names, mode=mode) if source is None else source
    chosen = subset(result, source, mode)
    if lacking := [name for name in names if name not in chosen.dataset]:
        raise ValueError(
            f"{lacking[0]!r} is not among the draws of source={source!r}, which are of "
            f"{listing(chosen.dataset.data_vars)}. Name one of them, or another source."
        )
    is_alone = source == "representative" and result.written(source).attrs.get("alone")
    if mode is None and chosen.mode is not None and not is_alone:
        warn_of_other_modes(result, chosen.mode)
    for name in names:
        _warn_if_mixed(result, name, source)
    verdict = judge(result).verdict_on(chosen, names)
    return Shown(**vars(chosen), result=result, interval=interval, verdict=verdict)


def warn_of_other_modes(result: Result, shown: Mode) -> None:
    if result.modes and len(result.modes.substantial) > 1:
        warn(
            f"The result holds {result.n_modes} modes, and a mean over them may describe none, so "
            f"this shows mode {shown} alone. Pass mode= to name the one you want."
        )


def _warn_if_mixed(result: Result, name: str, source: str) -> None:
    """Of a variable whose draws from that source run through several copies or modes."""
    moved = [stored for stored in result.alignments_of(name) if not result.period(name)]
    if source == "reweighted" and reweighting_switches(result, name):
        warn(
            f"The reweighted draws of {name!r} run through copies that the posterior cannot tell "
            "apart, so means mix its columns or signs. Use source='aligned' or 'representative'."
        )
    if source == "representative" and not all(stored.is_finite for stored in moved):
        warn(
            "Raw draws are free to rotate, so intervals of loadings or scores say little. "
            "Use the aligned draws, or a symmetry that the priors leave, such as 'sign'."
        )
    if source != "aligned":
        return
    for step in result.aligning:
        if name in step.overlooked and not result.alignments_of(name):
            warn(f"{name!r} still switches, so its mean misleads: {step.overlooked[name]}.")
    searched = result.modes.step.subjects if result.modes and not result.aligning else []
    if searched and name not in searched:
        warn(
            f"{name!r} was not aligned, and the modes are those of {listing(searched)}. If it "
            "switches or has modes of its own, its mean mixes them: see diagnose."
        )
