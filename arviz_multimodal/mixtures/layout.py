"""Which dims of the data are items and features, and which dims of each parameter go with them."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.context import Context
from arviz_multimodal.data.draws import (
    SAMPLE_DIMS,
    by_name,
    check_dims,
    event_dims,
    flatten,
    is_sampled,
    labelled,
    n_samples,
    per_draw,
)
from arviz_multimodal.data.observed import (
    as_numbers,
    data_variables,
    dim_labelled_as,
    matched,
    names_along,
    renamed,
)
from arviz_multimodal.errors import listing, warn


class Layout:
    """Puts arrays in the order (draw, item, component, *features, *other dims).

    ``by_item`` are variables, such as weights, that may vary by item but not by feature. A
    variable's dim goes with a dim of the data by its name, else its labels, else its size.
    """

    def __init__(
        self,
        context: Context,
        observed: xr.DataArray,
        dims: Sequence[str],
        parameters: Mapping[str, xr.DataArray],
        by_item: Mapping[str, xr.DataArray],
        *,
        multivariate: bool,
        strict: bool,
    ) -> None:
        self.context, self.observed, self.dims = context, observed, dims
        self.multivariate, self.strict = multivariate, strict
        self.variables, self.by_item = {**parameters, **by_item}, list(by_item)
        self.matrices = [name for name in parameters if multivariate and name != "mean"]
        self.items: list[str] = []
        self.partners = {name: self._partners_by_label(name) for name in self.variables}

    @property
    def features(self) -> list[str]:
        return [dim for dim in event_dims(self.observed) if dim not in self.items]

    @property
    def n_items(self) -> int:
        return math.prod(self.observed.sizes[dim] for dim in self.items)

    def _own_dims(self, name: str) -> list[str]:
        return [dim for dim in event_dims(self.variables[name]) if dim not in self.dims]

    def _partners_by_label(self, name: str) -> dict[str, str]:
        found = {dim: dim for dim in self._own_dims(name) if dim in self.observed.dims}
        for dim in self._own_dims(name):
            free = [other for other in self.observed.dims if other not in found.values()]
            if dim not in found and name not in self.matrices:
                partner = dim_labelled_as(self.observed, self.variables[name][dim], free)
                found |= {} if partner is None else {dim: partner}
        return found

    def shared_dims(self) -> dict[str, bool]:
        """Dims of the data that only the distribution's parameters have, and so may be features.

        With each, whether a parameter has it after the component dim, as is usual for features.
        """
        found: dict[str, bool] = {}
        last = event_dims(self.observed)[-1]
        names = [name for name in self.variables if name not in (*self.by_item, *self.matrices)]
        for by_size in (False, True):
            for name in () if found else names:
                variable, partners = self.variables[name], self.partners[name]
                for dim in self._own_dims(name):
                    fits = by_size and variable.sizes[dim] == self.observed.sizes[last]
                    if partner := partners.get(dim, last if fits else None):
                        before = variable.dims[: variable.dims.index(dim)]
                        found[partner] = found.get(partner, False) or self.dims[0] in before
            items = {dim for name in self.by_item for dim in self.partners[name].values()}
            found = {dim: after for dim, after in found.items() if dim not in items}
        return found

    def find_items(self) -> list[str]:
        """The dims of the data that index what is classified, if the parameters show which."""
        dims, sizes, features = event_dims(self.observed), self.observed.sizes, self.shared_dims()
        if len(dims) == 1:
            if not features or not self._is_one_point():
                return dims
            self.observed = self.observed.expand_dims("point")
            return ["point"]
        if not features and sizes[dims[-1]] == 1:
            return dims[:-1]
        items = [dim for dim in dims if dim not in features]
        n_items, n_features = (math.prod(sizes[d] for d in part) for part in (items, features))
        usual = self.multivariate or (all(features.values()) and n_items in (1, n_features))
        if features and items and (dims[: len(items)] == items or n_items > n_features or usual):
            return items
        raise ValueError(
            f"{self.observed.name!r} has dims {listing(dims)}, and the parameters do not show "
            "which of them index the things that are clustered. Name those with item_dims=."
        )

    def _is_one_point(self) -> bool:
        """Whether a vector holds one point's features, and not items with parameters each."""
        fitted = list(data_variables(self.context.groups).values())
        size, dim = self.observed.size, self.observed.dims[0]
        own = {d for partners in self.partners.values() for d in partners}
        labels = [v for v in by_name(self.context.draws).values() if v.dtype.kind in "iu"]
        if self.multivariate:
            return True
        if any(v.shape[:1] == (size,) for v in fitted) or any(own & {*v.dims} for v in labels):
            return False
        if any(variable.shape[1:] == (size,) for variable in fitted):
            return True
        unclear = (
            f"{self.observed.name!r} could be one point with {size} features, or {size} items. "
            f"Pass one point as a table of one row, and items with item_dims={dim!r}."
        )
        if own and dim not in own:
            raise ValueError(unclear)
        if not own and any(self.shared_dims().values()):  # features usually follow the component
            warn(f"{unclear} It is taken as items.")
        return False

    def settle(self, items: Sequence[str], *, missing: bool = False) -> None:
        """Fix the items, and put the data and the variables in one order along every dim."""
        check_dims(self.observed, items)
        self.items = list(items)
        if self.multivariate and len(self.features) != 1:
            raise ValueError(
                f"The multivariate normal needs one dim of features in {self.observed.name!r}."
            )
        for name in self.variables:
            self._add_partners_by_size(name)
        for dim in event_dims(self.observed):
            self._match_along(dim)
        self.observed = as_numbers(self.observed.transpose(*self.items, ...), missing=missing)

    def _add_partners_by_size(self, name: str) -> None:
        """Samplers name each variable's dims apart."""
        partners, sizes = self.partners[name], self.observed.sizes
        if name in self.matrices:
            self.partners[name] = {own: d for own, d in partners.items() if d in self.items}
            return
        unknown = [dim for dim in self._own_dims(name) if dim not in partners]
        for dim in unknown:
            free = self.items if name in self.by_item else [*self.items, *self.features]
            size = self.variables[name].sizes[dim]
            fitting = [d for d in free if d not in partners.values() and sizes[d] == size]
            if len(fitting) > 1 and len(unknown) == 1:  # as many points as features
                fitting = [d for d in fitting if d in self.features]
            if len(fitting) == 1:
                partners[dim] = fitting[0]

    def _match_along(self, dim: str) -> None:
        """The data follows the first variable that has names there, and the others the data."""
        axes = [
            (name, own)
            for name, partners in self.partners.items()
            for own, partner in partners.items()
            if partner == dim
        ]
        if self.multivariate and dim in self.features:
            axes += [
                (name, own)
                for name in self.matrices
                for own in self._own_dims(name)
                if dim_labelled_as(self.observed, self.variables[name][own], [dim])
            ]
        named = [axis for axis in axes if names_along(self.variables[axis[0]], axis[1]) is not None]
        drawn = [axis for axis in (*named, *axes) if is_sampled(self.variables[axis[0]])]
        if not axes:
            return self._follow_draws(dim)
        lead, own = (drawn or named or axes)[0]
        groups = self.context.groups
        self.observed = matched(self.observed, dim, self.variables[lead][own], groups)
        has_names = names_along(self.observed, dim) is not None
        for name, own in axes:
            variable = self.variables[name]
            by_label = not is_sampled(variable) or (has_names and (name, own) in named)
            if by_label or variable.sizes[own] != self.observed.sizes[dim]:
                self.variables[name] = matched(variable, own, self.observed[dim])

    def _follow_draws(self, dim: str) -> None:
        """Items that were fitted come back as the draws have them. New ones stay as they are."""
        draws, index = self.context.draws, self.observed.indexes.get(dim)
        if index is None or not index.is_unique:
            return
        named = names_along(self.observed, dim) is not None and dim not in draws.dims
        taken = {*self.dims, *SAMPLE_DIMS, *self.observed.dims}
        others = [d for d in draws.dims if d not in taken and names_along(draws, d) is not None]
        for own in others if named and dim in self.items else [dim]:
            fitted = draws.indexes.get(own)
            if fitted is not None and len(fitted) == len(index) and fitted.isin(index).all():
                self.observed = matched(self.observed, dim, draws[own]).rename({dim: own})
                self.items = [str(own) if item == dim else item for item in self.items]
                return

    def observations(self) -> Array:
        shape = self.observed.shape[len(self.items) :]
        return self.observed.values.reshape(1, self.n_items, 1, *shape)

    def paired(self, name: str, allowed: Sequence[str] | None) -> xr.DataArray:
        """A variable with draws, and with the data's names for its dims, which must be allowed."""
        variable = self.variables[name]
        for own, dim in self.partners[name].items():
            variable = variable if own == dim else renamed(variable, own, dim)
        if allowed and (unknown := [dim for dim in event_dims(variable) if dim not in allowed]):
            raise ValueError(
                f"{variable.name!r} has the dim {listing(unknown)}, which is neither a component "
                f"dim nor one that it can share with {self.observed.name!r}: "
                f"{dict(self.observed.sizes)}. Add it to dims, or give it the observed dim's name."
            )
        return variable if is_sampled(variable) else variable.expand_dims(SAMPLE_DIMS)

    def arrange(self, name: str) -> Array:
        features = () if name in (*self.by_item, *self.matrices) else self.features
        wanted = [*self.items, self.dims[0], *features]
        strict = name in self.by_item or (self.strict and name not in self.matrices)
        variable = self.paired(name, wanted if strict else None)
        present = [dim for dim in wanted if dim in variable.dims]
        values = flatten(variable, present)
        lengths = [variable.sizes.get(dim, 1) for dim in wanted]
        values = values.reshape(len(values), *lengths, *values.shape[1 + len(present) :])
        rest = values.shape[1 + len(self.items) :]
        if {*self.items} & {*present}:
            items = self.observed.shape[: len(self.items)]
            values = np.broadcast_to(values, (len(values), *items, *rest))
        values = values.reshape(len(values), -1, *rest)
        return np.broadcast_to(values, (n_samples(self.context.draws), *values.shape[1:]))

    def label(self, values: Array, *dims: str) -> xr.DataArray:
        """Name (sample, item, *dims) values."""
        shape = self.observed.shape[: len(self.items)]
        values = values.reshape(len(values), *shape, *values.shape[2:])
        items = labelled(np.broadcast_to(0, shape), self.observed, *self.items)
        # New points may have the name of the fitted ones' dim, but not their coordinates.
        draws = self.context.draws
        new = [d for d in self.items if draws.sizes.get(d) != items.sizes[d] or d in items.indexes]
        draws = draws.drop_dims([dim for dim in new if dim in draws.dims])
        return per_draw(values, draws, *self.items, *dims).assign_coords(items.coords)
