"""Tables of one variable's entries: loadings, scores, positions, factors, angles or any other."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from arviz_multimodal._runtime import Array, blocks
from arviz_multimodal.alignment.stored import StoredAlignment
from arviz_multimodal.data.draws import event_dims, flatten, is_unnamed_dim
from arviz_multimodal.errors import warn
from arviz_multimodal.factors.covariance import UnclearCovarianceError
from arviz_multimodal.reporting._intervals import BLOCK_ENTRIES
from arviz_multimodal.reporting.estimates import Shown
from arviz_multimodal.reporting.frame import (
    cells,
    entry_names,
    index_along,
    others,
    statistic_names,
    two_levels,
    with_intervals,
)
from arviz_multimodal.reporting.loadings import (
    active_factors,
    factor_covariance,
    inclusion,
    variance_parts,
)
from arviz_multimodal.reporting.shapes import axis_index, has_unit_factors, is_factor_model, lead_of
from arviz_multimodal.reporting.wording import labels_along

EXPLAINED = "variance explained"
VARIANCES = "Communalities and variance explained are variances in the items' units, not shares."
INCLUSION = (
    "Inclusion is the probability that a loading is switched on, and beside it are the mean "
    "and interval given that. The numbers of active factors, with their probabilities: {}."
)
CONVENTIONS = {
    "factorization": "Scale is a convention: every factor but the last has columns of unit length.",
    "positions": "The origin and the axes are a convention.",
}

Cut = Mapping[str, slice]


def entry_list(
    shown: Shown, names: Sequence[str], most_rows: int | None
) -> tuple[pd.DataFrame, str]:
    """A row for each entry of these variables, and a sentence for the caption."""
    labels, values, notes = [], [], []
    for name in names:
        dims = event_dims(shown.dataset[name])
        cut = _first(shown.dataset, dims, most_rows)
        summary = shown.summary(name, cut)
        notes += _cut_notes(shown.dataset, cut)
        labels += entry_names(name, summary, dims)
        values.append(cells(summary, [])[0])
    index = pd.Index(labels, name="parameter")
    frame = pd.DataFrame(np.concatenate(values), index, statistic_names(shown))
    return frame, " ".join(dict.fromkeys(notes))


def entry_table(shown: Shown, name: str, most_rows: int | None) -> tuple[pd.DataFrame, str]:
    """The variable by item and column, and a sentence for the caption."""
    dims = event_dims(shown.dataset[name])
    if not dims:
        return entry_list(shown, [name], most_rows)
    stored = next((s for s in shown.result.alignments_of(name)[::-1] if s.action.dims), None)
    own = [dim for dim in dims if stored and dim in stored.action.dims]
    across = (own or dims)[-1:] if len(dims) > 1 else []
    within = [dim for dim in (stored.action.within if stored else ()) if dim not in across]
    row_dims = [*within, *others(dims, [*within, *across])]
    cut = _first(shown.dataset, [dim for dim in row_dims if dim not in across], most_rows)
    if not own:  # any dim may be the last, so it may be long
        cut = {**cut, **_first(shown.dataset, across, most_rows)}
    summary, notes = shown.summary(name, cut), _cut_notes(shown.dataset, cut)
    index, values = index_along(summary, row_dims), cells(summary, row_dims)
    if not across:
        return pd.DataFrame(values[:, 0], index, statistic_names(shown)), " ".join(notes)
    columns = index_along(summary, across)
    if stored and own and is_unnamed_dim(across[0]):
        named = axis_index(shown.dataset, stored.action, stored.step.kind)
        columns = named if len(named) == len(columns) else columns
    frame = with_intervals(shown, values, index, columns)
    is_aligned = shown.source == "aligned"
    notes += (
        [CONVENTIONS[stored.step.kind]]
        if is_aligned and stored and stored.step.kind in CONVENTIONS
        else []
    )
    result = shown.result
    is_loadings = (
        stored and stored.step.kind == "loadings" and is_factor_model(result, stored.action)
    )
    if stored and is_loadings and name == lead_of(result, stored.action):
        try:
            if has_unit_factors(result, stored):
                frame = _with_variances(frame, shown, stored, name, row_dims, cut)
                notes.append(VARIANCES + " Variance explained is of all the items." * bool(cut))
        except UnclearCovarianceError as error:
            warn(f"The table has no communalities or variance explained. {error}")
        if not (cut or within or shown.position is not None):
            frame, note = _with_inclusion(frame, shown, stored, row_dims, across[0])
            notes += [note] if note else []
    return frame.rename_axis(columns=[columns.name, None]), " ".join(notes)


def item_table(
    shown: Shown, names: Sequence[str], most_rows: int | None
) -> tuple[pd.DataFrame, str]:
    """The first variable by item and column, and beside it the others, which have its items."""
    if not event_dims(shown.dataset[names[0]]):
        return entry_list(shown, names, most_rows)
    frame, note = entry_table(shown, names[0], most_rows)
    if names[1:] and frame.columns.nlevels == 1:
        frame = frame.set_axis(two_levels([(names[0], part) for part in frame]), axis=1)
    else:
        note = f"The {'first columns' if names[1:] else 'entries'} are of {names[0]!r}. {note}"
    items, parts = {*event_dims(shown.dataset[names[0]])}, [frame]
    for name in names[1:]:
        dim, *further = event_dims(shown.dataset[name])
        own = cells(summary := shown.summary(name, _first(shown.dataset, [dim], most_rows)), [dim])
        values = np.full((len(frame), *own.shape[1:]), np.nan)
        values[: len(own)] = own
        head = f"({name})" if name in frame.columns.unique(0) else name
        parts.append(
            with_intervals(shown, values, frame.index, entry_names(head, summary, further))
        )
        note += f" {name!r} is matched to the rows by position." * (dim not in items)
    return pd.concat(parts, axis=1).rename_axis(columns=frame.columns.names), note.strip()


def _cut_notes(dataset: xr.Dataset, cut: Cut) -> list[str]:
    return [
        f"Only the first {part.stop} of the {dataset.sizes[dim]:,} along {dim!r} are shown."
        for dim, part in cut.items()
    ]


def _first(dataset: xr.Dataset, dims: Sequence[str], most_rows: int | None) -> Cut:
    """About so many rows: the first entries of the longest dims."""
    sizes = {dim: dataset.sizes[dim] for dim in dims}
    for dim in sorted(sizes, key=sizes.__getitem__, reverse=True) if most_rows else ():
        rest = math.prod(sizes.values()) // sizes[dim]
        sizes[dim] = min(sizes[dim], max((most_rows or 0) // rest, 1))
    return {dim: slice(size) for dim, size in sizes.items() if size < dataset.sizes[dim]}


def _with_variances(
    frame: pd.DataFrame,
    shown: Shown,
    stored: StoredAlignment,
    name: str,
    row_dims: list[str],
    cut: Cut,
) -> pd.DataFrame:
    """A column of communalities, and for each matrix a row of the variance explained."""
    action, covariance = stored.action, factor_covariance(shown, stored)
    (factor,) = others(event_dims(shown.dataset[name]), row_dims)
    within = list(action.within)
    items = others(row_dims, within)
    if not items:
        return frame

    def variances(isel: Cut) -> xr.DataArray:
        loadings = shown.draws(name, isel).transpose("draw", *row_dims, factor)
        entries = (slice(None), *(isel.get(dim, slice(None)) for dim in within))
        matrices = None if covariance is None else covariance[entries]
        return loadings.copy(data=np.multiply(*variance_parts(loadings.values, matrices)))

    head = "(communality)" if "communality" in frame.columns.unique(0) else "communality"
    communality = cells(shown.summary_of(variances(cut).sum(factor, skipna=False)), row_dims)
    frame = pd.concat([frame, with_intervals(shown, communality, frame.index, [head])], axis=1)

    kept = {dim: part for dim, part in cut.items() if dim in within}
    n_items, size = shown.dataset.sizes[items[0]], shown.dataset[name].size
    parts = blocks(n_items, max(BLOCK_ENTRIES * n_items // size, 1))
    totals = [variances(kept | {items[0]: part}).sum(items, skipna=False) for part in parts]
    explained = shown.summary_of(sum(totals[1:], totals[0]))
    return _with_last_rows(frame, cells(explained, within), len(within))


def _with_inclusion(
    frame: pd.DataFrame, shown: Shown, stored: StoredAlignment, row_dims: list[str], factor: str
) -> tuple[pd.DataFrame, str]:
    """Of a sparse model, each loading's probability of inclusion and its interval given that."""
    draws = shown.draws(lead_of(shown.result, stored.action))
    if (included := inclusion(shown, stored, draws)) is None:
        return frame, ""
    given = cells(shown.summary_of(draws.where(included)), row_dims)
    chance = cells(shown.summary_of(included), row_dims)[..., :1]
    values = np.concatenate([chance, given], axis=2).reshape(len(given), -1)
    parts = [("inclusion", ""), *(("if included", part) for part in ("estimate", "lower", "upper"))]
    columns = [(f"{k} {head}", part) for k in labels_along(draws, factor) for head, part in parts]
    more = pd.DataFrame(values, frame.index[: len(values)], two_levels(columns))
    counts = active_factors(included, factor).to_series()
    numbers = ", ".join(f"{n} ({p:.2f})" for n, p in counts[counts >= 0.005].items())
    return pd.concat([frame, more.reindex(frame.index)], axis=1), INCLUSION.format(numbers)


def _with_last_rows(frame: pd.DataFrame, explained: Array, n_within: int) -> pd.DataFrame:
    """Each matrix's rows, and under them its variance explained."""
    size, index = len(frame) // len(explained), frame.index
    values = frame.to_numpy().reshape(len(explained), size, -1)
    last = np.full((len(explained), 1, frame.shape[1]), np.nan)
    last[:, 0, : explained[0].size] = explained.reshape(len(explained), -1)
    levels = []
    for level in range(index.nlevels):
        labels = index.get_level_values(level).to_numpy(object).reshape(-1, size)
        added = labels[:, :1].copy()
        if level >= n_within:
            added[:] = EXPLAINED if level == n_within else ""
        levels.append(pd.Index(np.hstack([labels, added]).ravel(), object, name=index.names[level]))
    index = pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else levels[0]
    values = np.concatenate([values, last], axis=1).reshape(len(index), -1)
    return pd.DataFrame(values, index, two_levels(list(frame.columns)))


def correlation_table(shown: Shown, found: xr.DataArray) -> pd.DataFrame:
    """Of the factors' correlations, as an oblique rotation stores them for each draw."""
    *row_dims, across = event_dims(found)
    draws = xr.DataArray(np.asarray(flatten(found)[shown.rows]), dims=["draw", *row_dims, across])
    values = cells(shown.summary_of(draws), row_dims)
    return with_intervals(shown, values, index_along(found, row_dims), index_along(found, [across]))
