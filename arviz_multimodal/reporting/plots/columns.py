"""A variable's draws as items by columns, laid out as its table is."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.alignment.stored import StoredAlignment
from arviz_multimodal.data.draws import event_dims, is_unnamed_dim
from arviz_multimodal.reporting.estimates import Shown
from arviz_multimodal.reporting.plots.items import ItemGrid
from arviz_multimodal.reporting.plots.naming import axis_dim, axis_title
from arviz_multimodal.reporting.plots.reading import Coords
from arviz_multimodal.reporting.wording import labels_along


def ends_of(shown: Shown, values: Array, name: str) -> Array:
    """The estimate and the ends of the interval of (draw, ...) values of a variable, stacked."""
    draws = xr.DataArray(values).rename(dim_0="draw")
    summary = shown.summary_of(draws, shown.result.period(name))
    return np.stack([summary[part].values for part in ("estimate", "lower", "upper")])


def aligned_columns(shown: Shown, stored: StoredAlignment | None) -> tuple[Array, Array] | None:
    """For each column of an unrotated draw, the name and the position of the aligned one it is."""
    if stored is None or (names := shown.aligned_names(stored)) is None:
        return None
    labels = labels_along(stored.group, stored.action.name)
    places = {f"-{label}": at for at, label in enumerate(labels)}
    places |= {label: at for at, label in enumerate(labels)}
    return names.values, np.vectorize(places.__getitem__)(names.values)


@dataclass(frozen=True)
class Columns:
    """``rows`` and ``columns`` are the flat positions that ``coords`` selects."""

    shown: Shown
    name: str
    stored: StoredAlignment | None  # the last alignment that moved the columns
    items: ItemGrid
    factors: ItemGrid
    rows: Array
    columns: Array
    values: Array  # (draw, item, column), whether selected or not

    @classmethod
    def read(cls, shown: Shown, name: str, coords: Coords | None) -> "Columns":
        draws = shown.draws(name)
        dims = event_dims(draws)
        moved = [s for s in shown.result.alignments_of(name) if {*s.action.dims} & {*dims}]
        stored = moved[-1] if moved else None
        own = [axis for axis, dim in enumerate(dims) if stored and dim in stored.action.dims]
        across = own[-1:] or [len(dims) - 1][: len(dims) > 1]
        within = [dims.index(dim) for dim in (stored.action.within if stored else ())]
        down = [*within, *(axis for axis in range(len(dims)) if axis not in within + across)]
        items = ItemGrid(draws, [dims[axis] for axis in down])
        factors = ItemGrid(draws, [dims[axis] for axis in across], "factor")
        values = draws.values.transpose(0, *(1 + axis for axis in down + across))
        values = values.reshape(len(values), items.size, factors.size)
        rows, columns = items.chosen(coords), factors.chosen(coords)
        return cls(shown, name, stored, items, factors, rows, columns, values)

    @cached_property
    def estimate(self) -> Array:
        """Of the selection. It costs far less than intervals, so it can choose what is drawn."""
        shown, values = self.shown, self.values
        if shown.result.period(self.name):
            found = ends_of(shown, values, self.name)[0]
        elif shown.position is not None:
            found = values[np.searchsorted(shown.rows, shown.position)]
        elif np.isnan(found := values.mean(axis=0, dtype=float)).any():
            held = ~np.isnan(values)
            with np.errstate(invalid="ignore"):  # a column that is never present
                found = values.sum(axis=0, dtype=float, where=held) / held.sum(axis=0)
        return found[np.ix_(self.rows, self.columns)]

    def draws(self, kept: Array) -> Array:
        """Of these positions among the selected rows."""
        return self.values[:, self.rows[kept]][:, :, self.columns]

    def ends(self, kept: Array) -> Array:
        return ends_of(self.shown, self.draws(kept), self.name)

    @property
    def factor_title(self) -> str:
        if self.stored is None or not is_unnamed_dim(self.factors.dims[0]):
            return self.factors.title
        return axis_title(self.shown.result, self.stored.action)

    @property
    def factor_labels(self) -> list[str]:
        """Of the selected columns."""
        if self.stored is None or self.factor_title == self.factors.title:
            return self.factors.labels(self.columns)
        dim = axis_dim(self.shown.result, self.stored.action)
        return labels_along(self.shown.dataset, dim, self.columns)

    def labels(self, kept: Array) -> list[str]:
        return self.items.labels(self.rows[kept])

    @property
    def entries(self) -> Array:
        """For each selected row, which entry of ``within`` it belongs to."""
        return self.rows // (
            self.items.size // (self.stored.action.n_entries if self.stored else 1)
        )
