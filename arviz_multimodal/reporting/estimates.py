"""`show`: the draws, estimates and intervals that a table and its figure both present."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.data.draws import (
    SAMPLE_DIMS,
    event_dims,
    flatten,
    get_variable,
    labelled,
    n_samples,
)
from arviz_multimodal.data.probability import resolve_prob
from arviz_multimodal.errors import check_choice, listing, warn
from arviz_multimodal.multimodality.stored import context_of
from arviz_multimodal.reporting._intervals import circular_mean, describe, unwrapped
from arviz_multimodal.reporting.one_mode import rows_of_mode
from arviz_multimodal.reporting.raw_intervals import draws_of_mode, modes_behind
from arviz_multimodal.reporting.result import Result

MAKERS = {
    "aligned": "summarize, relabel or align_loadings",
    "representative": "representative or summarize",
    "reweighted": "reweight",
    "clusters": "clusters",
}
STATISTICS = ("estimate", "sd", "lower", "upper")


@dataclass(frozen=True)
class Shown:
    """Some draws of one source."""

    result: Result
    source: str
    mode: int | None
    prob: float
    dataset: xr.Dataset  # all of the source's draws
    rows: Array  # the flat positions of those shown
    position: int | None = None  # of the one raw draw that stands in for a mean

    def draws(self, name: str, isel: Mapping[str, Any] | None = None) -> xr.DataArray:
        """Along one dim ``draw``, in memory. ``isel`` cuts a large variable before it is read."""
        variable = get_variable(self.dataset, name)
        variable = variable.isel(isel, missing_dims="ignore") if isel else variable
        values = flatten(variable)
        values = np.asarray(values if len(self.rows) == len(values) else values[self.rows])
        if period := self.result.period(name):
            values = unwrapped(values, circular_mean(values, period, self._own(values)), period)
        return labelled(values, variable.drop_vars(SAMPLE_DIMS), "draw", *event_dims(variable))

    def summary(self, name: str, isel: Mapping[str, Any] | None = None) -> xr.Dataset:
        """``estimate``, ``sd``, ``lower`` and ``upper``, from the draws that hold each entry."""
        return self.summary_of(self.draws(name, isel), self.result.period(name))

    def summary_of(self, draws: xr.DataArray, period: float | None = None) -> xr.Dataset:
        """The same for anything computed from `draws`, with ``draw`` as its first dim."""
        if draws.dtype.kind not in "biuf":
            raise ValueError(f"Values of type {draws.dtype} have no mean. Name another variable.")
        values = draws.values
        found = describe(values, self.prob)
        if self.position is not None:
            found[0] = self._own(values)
        elif period:
            found[0] = circular_mean(values, period, found[0])
        parts = (labelled(part, draws, *event_dims(draws)) for part in found)
        return xr.Dataset(dict(zip(STATISTICS, parts, strict=True)))

    def _own(self, values: Array) -> Array | None:
        return None if self.position is None else values[np.searchsorted(self.rows, self.position)]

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
        return name + (
            f", mode {self.mode}" if self.result.n_modes > 1 and self.mode is not None else ""
        )

    @property
    def caption(self) -> str:
        """What the estimates and intervals are."""
        intervals = f"{100 * self.prob:g}% equal-tailed intervals"
        count = f"{len(self.rows):,}"
        is_part = self.mode is not None and self.result.n_modes > 1
        within = f" in mode {self.mode} of {self.result.n_modes}" if is_part else ""
        if self.source == "representative":
            return (
                "One draw exactly as sampled (chain {chain}, draw {draw}), ".format(**self.where)
                + f"with {intervals} from the {count} raw draws that share its orientation{within}."
            )
        if self.source == "reweighted":
            return (
                f"Means and {intervals} of the reweighted draws. They span all modes and "
                f"orientations, so a mean may lie between them. {self.dataset.attrs['meaning']}"
            )
        kind = "aligned draws" if self.result.made("aligned") else "draws as sampled"
        kind = "draws of each cluster's own parameters" if self.source == "clusters" else kind
        left_out = self.result.n_unsettled
        return f"Means and {intervals} of the {count} {kind}{within}." + (
            f" The {left_out:,} draws of drift or frozen chains are left out." if left_out else ""
        )


def show(
    result: Result,
    var_name: str | None = None,
    source: str | None = None,
    mode: int | None = None,
    prob: float | None = None,
) -> Shown:
    """The draws to present for a variable, and for those that go with it.

    Of several modes, the first is shown unless another is named, and a warning says so.
    """
    prob, name = resolve_prob(prob), result.lead if var_name is None else var_name
    get_variable(result.raw, name)
    source = called_for(result, name, mode) if source is None else source
    check_choice("source", source, MAKERS)
    if source == "representative":
        return _one_draw(result, name, mode, prob)
    dataset = _draws_of(result, name, source)
    if source == "reweighted":
        _check_reweighted(result, name, mode)
        return Shown(result, source, None, prob, dataset, np.arange(n_samples(dataset)))
    rows = np.arange(n_samples(dataset))
    mode = chosen_mode(result, mode)
    steps = [stored.step for stored in result.alignments_of(name) if source == "aligned"]
    rows = rows[rows_of_mode(result.ledger, (steps or result.steps)[-1], dataset[name], mode)]
    if source == "clusters":  # n_clusters= leaves the other draws NaN
        held = ~np.isnan(np.asarray(flatten(dataset[name])[rows], float))
        if not len(rows := rows[held.reshape(len(rows), -1).any(axis=1)]):
            raise ValueError(
                f"No draw of mode {mode} has that number of clusters. Pass another mode=."
            )
    return Shown(result, source, mode, prob, dataset, rows)


def chosen_mode(result: Result, mode: int | None) -> int | None:
    """The one named, or else the first; None if modes were not looked for."""
    if mode is None:
        if result.n_modes > 1:
            warn(
                f"The result holds {result.n_modes} modes, and a mean over them may describe none, "
                "so this shows mode 0 alone. Pass mode= to name the one you want."
            )
        return 0 if result.n_modes else None
    if not result.n_modes:
        raise ValueError(
            "mode= needs the modes of these draws. Pass the result of modes, or of summarize."
        )
    if isinstance(mode, bool) or not isinstance(mode, Integral) or not 0 <= mode < result.n_modes:
        raise ValueError(
            f"There is no mode {mode!r} among these draws. Choose from {[*range(result.n_modes)]}."
        )
    return int(mode)


def called_for(result: Result, name: str, mode: int | None = None) -> str:
    """The source that tells the most about a variable without misleading."""
    if mode is None and name in result.made("reweighted") and not result.reweighting_switches(name):
        return "reweighted"
    if name in result.made("clusters"):
        return "clusters"
    if step := result.step("representative"):
        moved = result.alignments_of(name)
        is_all_asked = not result.n_modes and all(stored.is_finite for stored in moved)
        is_plain_subject = name in step.role["subjects"]
        if is_all_asked or is_plain_subject or any(map(result.copies_differ, moved)):
            return "representative"
    return "aligned"


def _missing(source: str) -> ValueError:
    return ValueError(
        f"The result has nothing for source={source!r}. Pass all of what {MAKERS[source]} returns."
    )


def _draws_of(result: Result, name: str, source: str) -> xr.Dataset:
    dataset, modes = result.made(source), result.step("modes")
    if not dataset and source == "aligned" and modes:
        if modes.subjects and name not in modes.subjects:
            warn(
                f"{name!r} was not aligned, and the modes are those of {listing(modes.subjects)}. "
                "If it switches or has modes of its own, its mean mixes them: see diagnose."
            )
        return result.ledger.raw_draws(modes)
    if not dataset:
        raise _missing(source)
    if name not in dataset:
        raise ValueError(
            f"{name!r} is not among the draws of source={source!r}, which are of "
            f"{listing(dataset.data_vars)}. Name one of them, or another source."
        )
    for step in result.steps if source == "aligned" else ():
        if name in step.overlooked and not result.alignments_of(name):
            warn(f"{name!r} still switches, so its mean misleads: {step.overlooked[name]}.")
    return dataset


def _check_reweighted(result: Result, name: str, mode: int | None) -> None:
    if mode is not None:
        raise ValueError("The reweighted draws span all modes. Drop mode=, or pass another source.")
    if result.reweighting_switches(name):
        warn(
            f"The reweighted draws of {name!r} run through copies that the posterior cannot tell "
            "apart, so means mix its columns or signs. Use source='aligned' or 'representative'."
        )


def _one_draw(result: Result, name: str, mode: int | None, prob: float) -> Shown:
    if (step := result.step("representative")) is None:
        raise _missing("representative")
    result.refuse_cut()
    context = context_of(result.data, step)
    position, inside = draws_of_mode(context, step, name, mode)
    if modes_behind(context, step):
        mode = int(flatten(result.written("modes")["label"])[position])
    rows = np.flatnonzero(inside)
    return Shown(result, "representative", mode, prob, context.draws, rows, position)
