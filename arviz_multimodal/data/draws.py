"""Draws in one standard form, and labelled <-> plain arrays."""

import json
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from arviz_multimodal._runtime import Array, blocks
from arviz_multimodal._runtime.passes import is_lazy
from arviz_multimodal.errors import listing

STACKED_FROM = "stacked_from"  # the attr that names a stacked variable's parts, as JSON
SAMPLE_DIMS = ("chain", "draw")
VARIABLES_PER_PART = 32  # going through this many takes as long as making one DataArray

Names = str | Iterable[str]


def as_names(names: Names | None) -> tuple[str, ...]:
    """One name or several, as a tuple without repeats."""
    if names is None:
        return ()
    found = (names,) if isinstance(names, str) or not isinstance(names, Iterable) else tuple(names)
    if not all(isinstance(name, str) for name in found):
        raise TypeError(f"Expected a name or a list of names; got a {type(names).__name__}.")
    return tuple(dict.fromkeys(found))


def has_stacked_samples(dataset: xr.Dataset) -> bool:
    return "draw" not in dataset.dims and ("sample" in dataset.dims or _stacked_dim(dataset) != "")


def _stacked_dim(dataset: xr.Dataset) -> Hashable:
    draw = dataset.coords.get("draw")
    return draw.dims[0] if draw is not None and draw.ndim == 1 else ""


def with_sample_dims(dataset: xr.Dataset, sample_dims: Names | None = None) -> xr.Dataset:
    """The same draws along dims ``chain`` and ``draw``, both with coordinates."""
    given = as_names(sample_dims)
    if has_stacked_samples(dataset) and len(given) < 2:
        dataset = _unstack(dataset, given[0] if given else _stacked_dim(dataset) or "sample")
    elif given and not {*given} <= {*SAMPLE_DIMS, "sample"}:
        check_dims(dataset, given)
        if len(given) > 2:
            raise ValueError("sample_dims must name the draws' dim, or the chains' and the draws'.")
        renames = zip(given, SAMPLE_DIMS[-len(given) :], strict=True)
        dataset = dataset.rename({old: new for old, new in renames if old != new})
    if "draw" not in dataset.dims:
        raise ValueError(
            f"The draws have no 'draw' dim; their dims are {listing(dataset.dims)}. "
            "Name the ones that index samples with sample_dims=."
        )
    if "chain" not in dataset.dims:
        dataset = dataset.expand_dims("chain")
    numbers = {d: np.arange(dataset.sizes[d]) for d in SAMPLE_DIMS if d not in dataset.coords}
    dataset = dataset.assign_coords(numbers) if numbers else dataset.copy()
    if as_names(dataset.attrs.get("sample_dims", SAMPLE_DIMS)) != SAMPLE_DIMS:
        dataset.attrs = {k: v for k, v in dataset.attrs.items() if k != "sample_dims"}
    return dataset


def _unstack(dataset: xr.Dataset, dim: Hashable) -> xr.Dataset:
    check_dims(dataset, [str(dim)])
    chains = [np.arange(dataset.sizes[dim])]
    labels: dict[str, Any] = {}
    if all(name in dataset.coords and dataset[name].dims == (dim,) for name in SAMPLE_DIMS):
        index = pd.MultiIndex.from_arrays([dataset[name].values for name in SAMPLE_DIMS])
        chains = [index.argsort()]
        # A random subset of draws fills no grid. Padding it would invent NaN: it is one chain.
        if index.is_unique and len(index) == np.prod(index.levshape):
            chains = list(chains[0].reshape(index.levshape))
            labels = dict(zip(SAMPLE_DIMS, map(np.asarray, index.levels), strict=True))
    stale = [name for name, coord in dataset.coords.items() if dim in coord.dims]
    positions = xr.Variable(SAMPLE_DIMS, np.array(chains))
    grid = dataset.drop_vars({*stale, *SAMPLE_DIMS}, errors="ignore").isel({dim: positions})
    return grid.assign_coords(labels).transpose(*SAMPLE_DIMS, ...)


def select(
    dataset: xr.Dataset, coords: Mapping[str, Any] | None, argument: str = "coords"
) -> xr.Dataset:
    """ArviZ's ``coords`` selection, on the dims that the dataset has. No sample dim is dropped."""
    for dim, labels in (coords or {}).items():
        if dim in dataset.dims:
            if dim in SAMPLE_DIMS and not dataset.get_index(dim).is_unique:
                raise ValueError(
                    f"{argument} cannot choose by label, because {dim!r} repeats some. Number the "
                    f"draws anew with .assign_coords({dim}=range({dataset.sizes[dim]}))."
                )
            scalar = np.ndim(labels) == 0 and not isinstance(labels, slice)
            try:
                dataset = dataset.sel({dim: [labels] if scalar and dim in SAMPLE_DIMS else labels})
            except (KeyError, IndexError):
                raise ValueError(
                    f"{argument} asks for {labels!r} along {dim!r}, whose labels are "
                    f"{listing(dataset[dim].values)}."
                ) from None
    return dataset


def check_dims(dataset: xr.Dataset | xr.DataArray, dims: Iterable[str]) -> None:
    for dim in dims:
        if dim not in dataset.dims:
            raise ValueError(f"There is no dim {dim!r}. The dims are {listing(dataset.dims)}.")


def is_sampled(variable: xr.DataArray | xr.Variable) -> bool:
    return all(dim in variable.dims for dim in SAMPLE_DIMS)


def is_sampler_copy(name: object, draws: xr.Dataset) -> bool:
    """Whether it is another variable on the sampler's own scale, as nutpie's ``w_simplex__`` is."""
    return str(name).endswith("__") and any(str(name).startswith(f"{other}_") for other in draws)


def get_variable(draws: xr.Dataset, name: str) -> xr.DataArray:
    """A variable that has draws and at least one entry."""
    check_variable(draws, name)
    return draws[name]


def check_variable(draws: xr.Dataset, name: str) -> None:
    if not isinstance(name, str) or name not in draws.data_vars:
        for whole, stored in draws.variables.items():
            if name in json.loads(stored.attrs.get(STACKED_FROM, "[]")):
                raise ValueError(f"{name!r} was stacked as a component of {whole!r}. Name that.")
        raise ValueError(
            f"There is no variable {name!r}. The variables are {listing(draws.data_vars)}."
        )
    variable = draws.variables[name]
    if not is_sampled(variable):
        raise ValueError(
            f"{name!r} has no draws: its dims are {listing(variable.dims)}. "
            "Name a variable with chain and draw dims."
        )
    if variable.size == 0:
        raise ValueError(f"{name!r} is empty: its sizes are {dict(variable.sizes)}.")


def by_name(draws: xr.Dataset) -> dict[str, xr.DataArray]:
    """Every variable, for a loop over them all: ``draws[name]`` goes through all the others."""
    names = list(draws.data_vars)
    parts = (draws[names[part]] for part in blocks(len(names), VARIABLES_PER_PART))
    return {str(name): variable for part in parts for name, variable in part.items()}


def is_unnamed_dim(dim: str) -> bool:
    """Whether a sampler named it, as it does ``mu_dim_0``, because the user did not."""
    return re.search(r"_dim_\d+$", dim) is not None


def event_dims(variable: xr.DataArray | xr.Variable) -> list[str]:
    """The dims of one draw, in stored order."""
    return [str(dim) for dim in variable.dims if dim not in SAMPLE_DIMS]


def flatten(variable: xr.DataArray, order: Sequence[str] | None = None) -> Array:
    """Plain values as (sample, *event dims), chain after chain. A Dask array stays lazy."""
    # By position, because xarray cannot transpose a matrix whose two dims share a name.
    leading = [*SAMPLE_DIMS, *(order or ())]
    values = np.moveaxis(
        variable.data, list(map(variable.dims.index, leading)), range(len(leading))
    )
    if is_lazy(values):
        return np.concatenate(list(values))  # unlike reshape, this keeps the chunks
    values = np.asarray(values)  # PyMC's JAX samplers may leave JAX's immutable arrays
    return values.reshape(values.shape[0] * values.shape[1], *values.shape[2:])


def unflatten(values: Array, like: xr.DataArray) -> xr.DataArray:
    """Undo `flatten`: new values for ``like``, in its own order of dims."""
    positions = [like.dims.index(dim) for dim in SAMPLE_DIMS]
    return like.copy(deep=False, data=np.moveaxis(_by_chain(values, like), (0, 1), positions))


def per_draw(values: Array, draws: xr.Dataset | xr.DataArray, *dims: str) -> xr.DataArray:
    """Label (sample, ...) values with the chains and draws of ``draws``, and its other coords."""
    return labelled(_by_chain(values, draws), draws, *SAMPLE_DIMS, *dims)


def _by_chain(values: Array, draws: xr.Dataset | xr.DataArray) -> Array:
    n_chains, n_draws = (draws.sizes[dim] for dim in SAMPLE_DIMS)
    if is_lazy(values):
        return np.stack([values[c * n_draws : (c + 1) * n_draws] for c in range(n_chains)])
    return values.reshape(n_chains, n_draws, *values.shape[1:])


def labelled(values: Array, like: xr.Dataset | xr.DataArray, *dims: str) -> xr.DataArray:
    """Name the axes of ``values``, with the coordinates that ``like`` has for those dims."""
    coords = {
        name: coord.variable
        for name, coord in like.coords.items()
        if coord.dims and {*coord.dims} <= {*dims}
    }
    return xr.DataArray(values, dims=dims, coords=coords)


def sample_position(draws: xr.Dataset, where: Mapping[str, Any], argument: str) -> int:
    """Where ``{"chain": c, "draw": d}`` lies in flattened draws."""
    if not isinstance(where, Mapping) or {*where} != {*SAMPLE_DIMS}:
        raise ValueError(f"{argument} must look like {{'chain': 0, 'draw': 10}}; got {where!r}.")
    numbers = xr.Dataset({"n": per_draw(np.arange(n_samples(draws)), draws)})
    labels = {dim: np.asarray(label).tolist() for dim, label in where.items()}
    return int(select(numbers, labels, argument)["n"].item())


def n_samples(draws: xr.Dataset | xr.DataArray) -> int:
    return draws.sizes["chain"] * draws.sizes["draw"]


def check_finite(variable: xr.DataArray) -> None:
    """Refuse anything but finite real numbers, naming the likely cause."""
    if variable.dtype.kind not in "biuf":
        raise ValueError(
            f"{variable.name!r} holds {variable.dtype} values, not real numbers. "
            "Convert it, or leave it out."
        )
    if variable.dtype.kind == "f" and not np.isfinite(variable.data).all():
        raise non_finite_error(variable)


def non_finite_error(variable: xr.DataArray) -> ValueError:
    bad = ~np.isfinite(flatten(variable))
    event_axes = tuple(range(1, bad.ndim))
    some, whole = np.asarray(bad.any(axis=event_axes)), np.asarray(bad.all(axis=event_axes))
    by_chain = some.reshape(variable.sizes["chain"], -1)
    chain, draw = np.argwhere(by_chain)[0]
    found = (
        f"{variable.name!r} is NaN or infinite in {some.sum()} of {some.size} draws, first at "
        f"chain {variable['chain'].values[chain]}, draw {variable['draw'].values[draw]}."
    )
    lengths = (~by_chain).sum(axis=1)
    if (some == whole).all() and (
        by_chain == (np.arange(by_chain.shape[1]) >= lengths[:, None])
    ).all():
        return ValueError(
            f"{found} The chains look padded with NaN to a common length. Cut them to the "
            f"shortest with .isel(draw=slice({lengths.min()})), or leave the short ones out."
        )
    return ValueError(
        f"{found} A trans-dimensional sampler may pad absent components or factors with NaN for "
        "relabel, align_loadings and clusters, but not items or whole draws. Such padding needs a "
        "role, and cannot go with model=. Otherwise drop those draws, or mend the fit."
    )


def draw_at(draws: xr.Dataset, position: int) -> xr.Dataset:
    """A copy of one draw, by its position in flattened draws. No other draw is loaded."""
    where = dict(zip(SAMPLE_DIMS, divmod(position, draws.sizes["draw"]), strict=True))
    draw = draws.isel(where, drop=True).compute()
    # NumPy 2.0 crashes on a deep copy of its StringDType.
    return draw.copy(data={name: draw.variables[name].values.copy() for name in draw})
