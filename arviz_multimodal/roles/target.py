"""`Target`: the loadings that a rotation should come near, matched to the draws by label."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.data.draws import event_dims
from arviz_multimodal.errors import listing


@dataclass(frozen=True, repr=False)
class Target:
    """In plain tuples, so that a role that holds one can be compared, hashed and saved."""

    entries: tuple[float | None, ...]  # None is free
    sizes: tuple[int, ...]
    dims: tuple[str | None, ...]
    labels: tuple[tuple[str, ...] | None, ...]  # as text, which is how a saved result has them

    def __repr__(self) -> str:
        return f"<target of shape {self.sizes}>"

    @classmethod
    def read(cls, given: Any) -> "Target":
        """From an array, a DataFrame or a DataArray."""
        if isinstance(given, Target):
            return given
        values = _as_numbers(given)
        axes: list[tuple[Any, pd.Index | None]] = [(None, None)] * values.ndim
        if isinstance(given, pd.DataFrame):
            axes = [(index.name, index) for index in given.axes]
        elif isinstance(given, xr.DataArray):
            axes = [(dim, given.indexes.get(dim)) for dim in given.dims]
        return cls(
            tuple(None if np.isnan(value) else value for value in values.ravel().tolist()),
            values.shape,
            tuple(None if dim is None else str(dim) for dim, _ in axes),
            tuple(None if index is None else _as_text(index) for _, index in axes),
        )

    def matrix(self, loadings: xr.DataArray, factor_dims: Sequence[str]) -> Array:
        """As (item, factor), in the order of the loadings' coordinates."""
        own = event_dims(loadings)
        wanted = sorted(own, key=lambda dim: dim in factor_dims)
        names = [wanted[-1] if dim in factor_dims else dim for dim in self.dims]
        # A bare matrix is items by factors, unless only the variable's own order has its shape.
        fitting = [
            dims
            for dims in (self._place(names, loadings, order) for order in (wanted, own))
            if tuple(loadings.sizes[dim] for dim in dims) == self.sizes
        ]
        if not fitting:
            raise ValueError(
                f"The target has shape {self.sizes}, but {loadings.name!r} needs "
                f"{tuple(loadings.sizes[dim] for dim in wanted)}, along {listing(wanted)}. "
                "Give every loading an entry, with NaN for those that are free."
            )
        values = np.array(self.entries, float).reshape(self.sizes)
        for axis, (dim, labels) in enumerate(zip(fitting[0], self.labels, strict=True)):
            values = values.take(_positions(labels, loadings, dim, dim in factor_dims), axis)
        ordered = values.transpose([fitting[0].index(dim) for dim in wanted])
        return ordered.reshape(-1, ordered.shape[-1])

    def _place(self, names: list, loadings: xr.DataArray, order: list[str]) -> list[str]:
        """Each axis's dim: by its name, else by labels other than positions, else in order."""
        if len(names) != len(order):
            return order
        for axis, labels in enumerate(self.labels):
            if names[axis] not in order and labels and not _are_positions(labels):
                alike = (d for d in order if {*_as_text(loadings[d].to_index())} == {*labels})
                names = [*names[:axis], next(alike, None), *names[axis + 1 :]]
        known = [name if name in order and names.count(name) == 1 else None for name in names]
        rest = (dim for dim in order if dim not in known)
        return [name or next(rest) for name in known]


def _as_numbers(given: Any) -> Array:
    try:
        plain = given.to_numpy(float, na_value=np.nan) if isinstance(given, pd.DataFrame) else given
        values = np.ma.filled(np.ma.asarray(plain, float), np.nan)
    except (TypeError, ValueError):
        values = np.array(np.nan)
    if values.ndim < 2 or np.isinf(values).any() or np.isnan(values).all():
        raise ValueError(
            "rotation must be the name of one, or a target: a matrix of items by factors, with "
            "a finite number for each loading to aim at, and NaN for the others."
        )
    return values


def _as_text(index: pd.Index) -> tuple[str, ...]:
    return tuple(map(str, index))


def _are_positions(labels: tuple[str, ...]) -> bool:
    return labels == _as_text(pd.RangeIndex(len(labels)))


def _positions(
    labels: tuple[str, ...] | None, loadings: xr.DataArray, dim: str, is_factor: bool
) -> list[int]:
    own = _as_text(loadings[dim].to_index())
    if labels and len({*own}) == len(own) and {*labels} == {*own}:
        position = {label: at for at, label in enumerate(labels)}
        return [position[label] for label in own]
    # The target is what gives factors their meaning, so it may call them what it likes.
    renames = is_factor and not {*(labels or ())} & {*own}
    if not labels or labels == own or _are_positions(labels) or renames:
        return list(range(len(own)))
    raise ValueError(
        f"The target's labels along {dim!r} are not those of {loadings.name!r}. It lacks "
        f"{listing(label for label in own if label not in labels)}, and has besides "
        f"{listing(label for label in labels if label not in own)}. Mend them, or pass a bare "
        "array in the order of the draws."
    )
