"""The components' distribution and its parameters, as the user names them."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal._runtime.passes import convert
from arviz_multimodal.context import Context, Settings
from arviz_multimodal.data.absence import read_presence
from arviz_multimodal.data.containers import Data
from arviz_multimodal.data.draws import (
    SAMPLE_DIMS,
    Names,
    flatten,
    is_sampled,
    n_samples,
    unflatten,
)
from arviz_multimodal.data.observed import Observed, data_variables, read_observed, selected
from arviz_multimodal.data.steps import is_result
from arviz_multimodal.errors import listing
from arviz_multimodal.mixtures._densities import Densities, as_log_density, is_multivariate_normal
from arviz_multimodal.mixtures.inputs import component_dim, in_order_of, probability_values
from arviz_multimodal.mixtures.layout import Layout
from arviz_multimodal.roles import Components


class Emissions:
    """``arguments`` are the distribution's parameters, mixed with the call's settings."""

    def __init__(
        self, data: Data, distribution: Any, dims: Names, arguments: Mapping[str, Any]
    ) -> None:
        settings = {n: value for n, value in arguments.items() if n in Settings.__annotations__}
        self.context = Context(data, cast(Settings, settings))
        self.context.refuse_per_draw(arguments)
        self.context, self._kept = _without_excluded(self.context)
        self.distribution, self.log_density = distribution, as_log_density(distribution)
        role = Components(dims)
        role.parameters(self.context.draws)
        self.dims, self.dim = role.dims, role.dims[0]
        self.size = self.context.draws.sizes[self.dim]
        self._drawn: list[xr.DataArray] = []
        self.parameters = {
            name: self.along_components(self.variable(name, value))
            for name, value in arguments.items()
            if name not in settings
        }
        if not any(self.dim in variable.dims for variable in self.parameters.values()):
            raise ValueError(
                f"No parameter of the distribution has a dim among {listing(self.dims)}. Name "
                "them, as in loc='mu', and add each one's name for the component axis to dims."
            )

    def read(self, observed: Observed, argument: str = "observed") -> xr.DataArray:
        return read_observed(self.context.groups, observed, self.context.coords, argument)

    def variable(self, argument: str, value: Any) -> xr.DataArray:
        """What an argument names or holds, at the draws of this call."""
        draws = self.context.draws
        if isinstance(value, str) and value in draws.data_vars:
            variable = draws[value]
        else:
            if isinstance(value, str):
                if value not in (known := data_variables(self.context.groups)):
                    raise ValueError(
                        f"{argument}={value!r} names no variable. The variables are "
                        f"{listing(draws.data_vars)}."
                    )
                value = known[value]
            if not isinstance(value, xr.DataArray) and np.ndim(value) > 0:
                raise TypeError(f"{argument} must be a variable's name, a DataArray or a number.")
            variable = xr.DataArray(value, name=getattr(value, "name", None) or argument)
            dataset = selected(variable, self.context.coords).to_dataset()
            in_draws = draws if is_sampled(variable) else draws[[*{*self.dims} & {*draws.coords}]]
            variable = in_order_of(dataset, in_draws)[variable.name]
        for dim in {*variable.dims} & {*SAMPLE_DIMS}:
            if not is_sampled(variable) or variable.sizes[dim] != draws.sizes[dim]:
                raise ValueError(
                    f"{argument} must have the chains and draws of {self.context.group!r}."
                )
        if variable.dtype.kind not in "biuf":
            raise ValueError(f"{variable.name!r} holds {variable.dtype} values, not real numbers.")
        if is_sampled(variable):
            self._drawn.append(variable)
        return variable

    def along_components(self, variable: xr.DataArray) -> xr.DataArray:
        """With the first name for its component axis, if it has one."""
        if not {*variable.dims} & {*self.dims}:
            return variable
        own = component_dim(variable, self.dims, self.size)
        return variable.drop_vars(self.dims, errors="ignore").swap_dims({own: self.dim})

    def probabilities(self, argument: str, value: Any, tolerance: float) -> xr.DataArray:
        """A variable that sums to one over the components, with zero for absent ones."""
        variable = self.along_components(self.variable(argument, value))
        component_dim(variable, self.dims, self.size)
        if not self.presence().all():
            variable = variable.fillna(0)
        drawn = variable if is_sampled(variable) else variable.expand_dims(SAMPLE_DIMS)
        probability_values(self.context, drawn, self.dim, tolerance)
        return variable

    def presence(self) -> Array:
        """(sample, component), by the variables that have been read so far."""
        present = read_presence(self._drawn, self.dims)
        shape = (n_samples(self.context.draws), self.size)
        return np.ones(shape, bool) if present is None else present

    def layout(self, observed: xr.DataArray, by_item: Mapping[str, xr.DataArray]) -> Layout:
        return Layout(
            self.context,
            observed,
            self.dims,
            self.parameters,
            by_item,
            multivariate=is_multivariate_normal(self.distribution),
            # A SciPy distribution would broadcast a parameter's unknown dims against wrong axes.
            strict=self.log_density is not self.distribution,
        )

    def evaluate(
        self,
        function: Callable[..., Array],
        layout: Layout,
        arrays: Sequence[Array],
        shape: Sequence[int],
        label: str,
    ) -> Array:
        """``function(densities, *arrays, *what densities takes)``, as (sample, item, *shape)."""
        names = list(self.parameters)
        densities = Densities(self.log_density, layout.observations(), names, self.size)
        values = convert(
            partial(function, densities),
            [*arrays, self.presence(), *map(layout.arrange, names)],
            (layout.n_items, *shape),
            np.float64,
            self.context.workers,
            label,
            work=layout.observed.size * self.size * 4,
        )
        if self._kept.all():
            return values
        return np.where(np.expand_dims(self._kept, tuple(range(1, values.ndim))), values, np.nan)

    def as_probabilities(self, values: Array, layout: Layout) -> xr.DataArray:
        labelled = layout.label(values, self.dim)
        return labelled.assign_attrs(source_group=self.context.group, component_dim=self.dim)


def _without_excluded(context: Context) -> tuple[Context, Array]:
    """Draws that ``clusters(n_clusters=)`` left NaN borrow another's values, and which did not."""
    draws, kept = context.draws, np.ones(n_samples(context.draws), bool)
    if is_result(draws) and context.group.endswith("_clusters"):
        values = flatten(next(iter(draws.values())))
        kept = ~pd.isna(np.asarray(values)).reshape(len(kept), -1).all(axis=1)
    if kept.all() or not kept.any():
        return context, kept
    rows = np.where(kept, np.arange(len(kept)), kept.argmax())
    filled = {name: unflatten(flatten(v)[rows], v) for name, v in draws.items()}
    return context.on(draws.assign(filled)), kept
