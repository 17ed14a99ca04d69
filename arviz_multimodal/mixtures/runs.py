"""`concat_runs`: separate runs, perhaps with different numbers of components, as one fit."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, Unpack

import numpy as np
import pandas as pd
import xarray as xr

from arviz_multimodal._runtime.passes import spaced_rows
from arviz_multimodal.context import Context, Settings
from arviz_multimodal.data.containers import Container, Data, group_names
from arviz_multimodal.data.draws import (
    SAMPLE_DIMS,
    Names,
    as_names,
    check_dims,
    event_dims,
    flatten,
    has_stacked_samples,
    is_sampled,
    labelled,
    n_samples,
    select,
    with_sample_dims,
)
from arviz_multimodal.data.files import as_native, is_path, load
from arviz_multimodal.data.flat import has_indexed_names
from arviz_multimodal.data.observed import DATA_GROUPS, as_labelled, matched, names_along
from arviz_multimodal.data.sources import RUN_DIMS
from arviz_multimodal.data.weights import statistics_group
from arviz_multimodal.errors import listing, warn


def concat_runs(runs: Iterable[Data], dim: Names, **settings: Unpack[Settings]) -> Data:
    """Join separate runs into one fit with a chain for each, ready to be aligned.

    Runs with fewer components or factors are padded with NaN, which means absent.

    Parameters
    ----------
    runs : list
        Each is a fit in any usual form, or one point estimate: a Dataset, DataArray or dict with
        no draws, or a plain array or DataFrame whose last axis is the components, which is named
        ``x``. A path may stand for either, and a zip archive for several. A run's chains are laid
        end to end, and longer runs are thinned to the shortest.
    dim : str or list of str
        The component or factor dim, by one name or several.
    **settings
        ``group``, ``sample_dims`` and ``coords``, which apply to each run.

    Returns
    -------
    InferenceData or DataTree
        With the runs' draws, and the sampler's statistics and the data that they all have.

    See Also
    --------
    modes : Groups the runs that agree.
    relabel : Aligns the runs within and across K.
    plot_membership : Draws each group as stacked bars.

    Notes
    -----
    Items are matched by their labels. `summarize` takes ``dim`` for that of `Components`.

    Runs with different numbers of components are different modes. Within one number, `modes` first
    looks for Louvain communities, as Clumppling does, and keeps them if they are better separated
    than in normal clouds of the same covariance. Within a community, a group of runs, even of one,
    is a mode if its gap from the rest is over twice its own width. If no runs agree there is one
    mode, which `diagnose` calls unconverged.

    Matching works down from the largest K, so a cluster keeps the place of one of the two that it
    splits into at K + 1.

    Examples
    --------
    >>> two, three = np.full((50, 2), 1 / 2), np.full((50, 3), 1 / 3)
    >>> azm.concat_runs([two, two, three], "k")["posterior"]["x"].values[:, 0, 0].round(1)
    array([[0.5, 0.5, nan],
           [0.5, 0.5, nan],
           [0.3, 0.3, 0.3]])
    """
    runs = [runs] if is_path(runs) else runs
    if isinstance(runs, Mapping | pd.DataFrame) or not isinstance(runs, Iterable):
        raise TypeError(f"runs must be a list of fits or estimates; got a {type(runs).__name__}.")
    dims, runs = as_names(dim), [part for run in runs for part in _loaded(run)]
    if not runs or not dims:
        raise ValueError("concat_runs needs at least one run, and the name of the component dim.")
    sample_dims = as_names(settings.get("sample_dims"))
    fits = [Context(_with_draws(run, dims, sample_dims), settings) for run in runs]
    name, draws = fits[0].group, [_as_one_chain(fit.draws) for fit in fits]
    lengths = [n_samples(run) for run in draws]
    if min(lengths) < max(lengths):
        warn(f"The runs have up to {max(lengths)} draws, and are thinned to {min(lengths)} each.")
    rows = [spaced_rows(length, min(lengths)) for length in lengths]
    for number, run in enumerate(draws):
        _check_run(number, run, draws[0], dims)
    groups = {name: _joined([run.isel(draw=r) for run, r in zip(draws, rows, strict=True)], dims)}
    groups[name].attrs[RUN_DIMS] = json.dumps(dims)

    statistics = statistics_group(name)
    parts = [fit.sampled(statistics) or xr.Dataset() for fit in fits]
    if shared := [n for n in parts[0] if all(n in p and not event_dims(p[n]) for p in parts)]:
        kept = [_as_one_chain(p[shared]).isel(draw=r) for p, r in zip(parts, rows, strict=True)]
        groups[statistics] = _joined(kept, ())
    for data_group in (group for group in DATA_GROUPS if group in fits[0].groups):
        first = fits[0].groups[data_group]
        if all(first.equals(fit.groups.get(data_group, xr.Dataset())) for fit in fits):
            groups[data_group] = select(first, fits[0].coords)
    original = xr.DataTree() if isinstance(runs[0], xr.DataTree) else None
    return Container({}, name, original).rebuild(groups)


def _loaded(run: Data) -> list[Data]:
    """The runs in a file: one, or those of an archive."""
    if not is_path(run):
        return [run]
    parts = load(run).values()
    return [
        p if isinstance(p, pd.DataFrame) else as_native(p) if p.children else p.to_dataset()
        for p in parts
    ]


def _with_draws(run: Any, dims: tuple[str, ...], sample_dims: tuple[str, ...]) -> Data:
    """The run, as a single draw if it is a point estimate."""
    is_table = isinstance(run, pd.DataFrame) and not has_indexed_names(run)
    if isinstance(run, np.ndarray | list | tuple) and np.ndim(run) > 2:
        raise ValueError(
            f"A run that is a plain array must be (item, component); got shape {np.shape(run)}. "
            "Put the runs of every K in one flat list, and give draws as a fit or a Dataset."
        )
    if is_table or isinstance(run, np.ndarray | list | tuple):
        run = {"x": run}
    elif isinstance(run, xr.DataArray):
        run = run.to_dataset(name=run.name or "x")
    if isinstance(run, Mapping) and not isinstance(run, xr.Dataset) and not group_names(run):
        run = _point_estimate(run, dims) or run
    if not isinstance(run, xr.Dataset) or has_stacked_samples(run):
        return run
    if {"draw", *sample_dims} & {*run.dims}:
        return run
    return run.drop_vars(SAMPLE_DIMS, errors="ignore").expand_dims(list(sample_dims) or ["draw"])


def _point_estimate(run: Mapping[str, Any], dims: tuple[str, ...]) -> xr.Dataset | None:
    """A dict of arrays without draws, if the dims' names show that it is one."""
    if has_indexed_names(run):
        return None
    variables = {name: as_labelled(values, name) for name, values in run.items()}
    if all(isinstance(values, xr.DataArray) for values in run.values()):
        return xr.Dataset(variables)
    as_draws = {f"{name}_dim_{axis}" for name, v in variables.items() for axis in range(v.ndim - 2)}
    if {*dims} <= as_draws:
        return None
    if {*dims} <= {dim for variable in variables.values() for dim in variable.dims}:
        return xr.Dataset(variables)
    if len(variables) == len(dims) == 1:
        ((name, variable),) = variables.items()
        if variable.ndim == 2 and variable.shape[1] > variable.shape[0]:
            warn(
                f"A run's last axis is taken as {dims[0]!r}, though it is the longer. If its rows "
                "are the components, as in (topic, word), transpose it or name its dims."
            )
        return variable.rename({variable.dims[-1]: dims[0]}).to_dataset(name=name)
    raise ValueError(
        f"The dims of plain arrays are named <name>_dim_<axis>, and {listing(dims)} is not among "
        "them. List each variable's own name for the axis, or pass Datasets with named dims."
    )


def _as_one_chain(draws: xr.Dataset) -> xr.Dataset:
    draws = draws.drop_vars([n for n, c in draws.coords.items() if {*c.dims} & {*SAMPLE_DIMS}])
    return xr.Dataset(
        {
            name: labelled(flatten(v)[None], v, *SAMPLE_DIMS, *event_dims(v)).assign_attrs(v.attrs)
            for name, v in draws.items()
            if is_sampled(v)
        }
    )


def _check_run(number: int, run: xr.Dataset, first: xr.Dataset, dims: tuple[str, ...]) -> None:
    check_dims(run, dims)
    if len({run.sizes[dim] for dim in dims}) > 1:
        raise ValueError(f"In run {number}, {listing(dims)} differ in size, so are not one axis.")
    differing = [
        name
        for name in {**first, **run}
        if name not in run or name not in first or {*run[name].dims} != {*first[name].dims}
    ]
    if differing:
        raise ValueError(
            f"Runs 0 and {number} do not both have {listing(differing)} with the same dims. Keep "
            "only the variables that all runs have."
        )


def _joined(runs: list[xr.Dataset], dims: tuple[str, ...]) -> xr.Dataset:
    widest = max(runs, key=lambda run: run.sizes[dims[0]] if dims else 0)
    variables = {}
    for name, like in runs[0].items():
        parts = [_padded(run[name], number, like, widest, dims) for number, run in enumerate(runs)]
        variables[name] = xr.DataArray(np.concatenate(parts), dims=like.dims, attrs=like.attrs)
    coords = {
        n: c.variable for n, c in runs[0].coords.items() if c.dims and not {*c.dims} & {*dims}
    }
    for dim in dims:
        # Labels of components are kept only if every run's are the first of the widest run's.
        names = names_along(widest, dim)
        agree = names is not None and all(
            r.get_index(dim).equals(names[: r.sizes[dim]]) for r in runs
        )
        coords[dim] = xr.Variable(dim, names if agree else np.arange(widest.sizes[dim]))
    return with_sample_dims(xr.Dataset(variables, coords))


def _padded(
    variable: xr.DataArray,
    number: int,
    like: xr.DataArray,
    widest: xr.Dataset,
    dims: tuple[str, ...],
) -> Any:
    variable = variable.rename(f"{variable.name} of run {number}")
    for dim in {*event_dims(like)} - {*dims}:
        if variable.sizes[dim] != like.sizes[dim]:
            raise ValueError(
                f"{variable.name} has size {variable.sizes[dim]} along {dim!r}, but run 0 has "
                f"{like.sizes[dim]}. If that is a name of the component axis, add it to dim, or "
                "transpose a plain array so that it comes last."
            )
        variable = matched(variable, dim, like[dim])
    values = (variable if variable.dims == like.dims else variable.transpose(*like.dims)).data
    widths = [(0, widest.sizes[d] - variable.sizes[d] if d in dims else 0) for d in like.dims]
    if not np.any(widths):
        return values
    if values.dtype.kind not in "biuf":
        raise ValueError(f"{variable.name} is not numeric, so it cannot be padded. Leave it out.")
    floats = values if values.dtype.kind == "f" else values.astype(float)
    return np.pad(floats, widths, constant_values=np.nan)
