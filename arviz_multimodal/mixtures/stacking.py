"""`stack_components`: one variable per component, as one variable with a component dim."""

import json
import re
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Unpack

import numpy as np
import xarray as xr

from arviz_multimodal.context import Context, Settings, draws_to_edit, with_draws
from arviz_multimodal.data.containers import Data, keeping_columns
from arviz_multimodal.data.draws import (
    STACKED_FROM,
    as_names,
    event_dims,
    flatten,
    get_variable,
    per_draw,
)
from arviz_multimodal.errors import listing

Families = Mapping[str, Sequence[str]]


def stack_components(
    data: Data,
    variables: Mapping[str, Sequence[str]],
    dim: str = "component",
    **settings: Unpack[Settings],
) -> Data:
    """Join variables that a model has once per component, so that they can be relabelled.

    Parameters
    ----------
    data : InferenceData, DataTree, Dataset or dict of arrays
    variables : dict
        For each new variable, the old ones in the order of the components. It replaces them.
        Dims that they all share keep their names; others become ``<name>_dim_<axis>``.
    dim : str, default "component"
        The component dim, new or existing. If the names differ in one word, those label a new one.
    **settings
        ``group`` and ``sample_dims``.

    Returns
    -------
    InferenceData or DataTree

    See Also
    --------
    relabel : Aligns the joined variables.
    summarize : Joins variables by itself, where their names show the pattern.

    Examples
    --------
    >>> draws = {"mu0": np.zeros((4, 100)), "mu1": np.ones((4, 100))}
    >>> azm.stack_components(draws, {"mu": ["mu0", "mu1"]})["posterior"]["mu"].dims
    ('chain', 'draw', 'component')
    """
    if not isinstance(variables, Mapping) or not variables:
        raise TypeError("variables must look like {'mu': ['mu0', 'mu1', 'mu2']}.")
    parts = {name: as_names(names) for name, names in variables.items()}
    used = [name for names in parts.values() for name in names]
    context = Context(keeping_columns(data, used), settings)
    draws = draws_to_edit(context)
    sizes = {name: len(names) for name, names in parts.items()}
    sizes |= {dim: draws.sizes[dim]} if dim in draws.dims else {}
    if len({*sizes.values()}) > 1 or not used or len(used) != sum(map(len, variables.values())):
        raise ValueError(
            f"Give one distinct variable per component in each list. The numbers are {sizes}."
        )
    return with_draws(context, stacked(draws, parts, dim), changed=[*used, *parts])


def by_new_dim(draws: xr.Dataset, parts: Families) -> dict[str, Families]:
    """The component dim first, by its usual name if that is free. Stick fractions are one fewer."""
    size = max(map(len, parts.values()))
    is_taken = "component" in draws.data_vars or draws.sizes.get("component", size) != size
    dim = "stacked_component" if is_taken else "component"
    whole = {name: names for name, names in parts.items() if len(names) == size}
    return {dim: whole} | {f"{n}_entry": {n: parts[n]} for n in parts if n not in whole}


def stacked(draws: xr.Dataset, parts: Families, dim: str) -> xr.Dataset:
    used = [name for names in parts.values() for name in names]
    joined = {
        name: _stack(name, [get_variable(draws, n) for n in parts[name]], dim) for name in parts
    }
    rest = draws.drop_vars({*used})
    unused = {d for n in used for d in event_dims(draws[n])} - {
        d for v in rest.values() for d in v.dims
    }
    rest = rest.drop_vars(unused - {dim}, errors="ignore")
    new_dims = {d for v in joined.values() for d in v.dims} - {
        d for n in used for d in draws[n].dims
    }
    taken = {*joined} & {*rest.variables, *rest.dims, dim} | new_dims & {*rest.data_vars}
    if taken := taken | (new_dims - {dim}) & {*rest.dims}:
        raise ValueError(f"The group already has {listing(taken)}. Choose another name.")
    labels = None if dim in draws.dims else _words(parts)
    return rest.assign(joined).assign_coords({dim: labels} if labels else {})


def _words(parts: Families) -> list[str] | None:
    """The one word in which the names differ, as in ``mean_short`` and ``mean_long``."""
    found = set()
    for names in parts.values():
        columns = zip_longest(*(re.split(r"[_:/]+", name) for name in names), fillvalue="")
        found |= {words for words in columns if len({*words}) > 1}
    words = found.pop() if len(found) == 1 else ()
    return list(words) if all(map(str.isalpha, words)) and len({*words}) == len(words) else None


def _stack(name: str, parts: list[xr.DataArray], dim: str) -> xr.DataArray:
    dims = event_dims(parts[0])
    if any(dim in part.dims for part in parts):
        raise ValueError(f"The parts of {name!r} already have a dim {dim!r}. Choose another dim=.")
    same_names = all({*event_dims(part)} == {*dims} for part in parts) and len({*dims}) == len(dims)
    values = [flatten(part, dims if same_names else None) for part in parts]
    if len({array.shape for array in values}) > 1:
        shapes = {part.name: array.shape[1:] for part, array in zip(parts, values, strict=True)}
        raise ValueError(f"The parts of {name!r} must have one shape, but they have {shapes}.")
    names = [
        own if all(own in part.dims for part in parts) else f"{name}_dim_{axis}"
        for axis, own in enumerate(dims)
    ]
    joined = per_draw(np.stack(values, axis=1), parts[0], dim, *names)
    return joined.assign_attrs({STACKED_FROM: json.dumps([part.name for part in parts])})
