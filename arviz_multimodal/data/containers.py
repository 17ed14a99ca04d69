"""Whatever the user passes, as named Datasets, and back into a container of the same kind."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from arviz_multimodal.data.draws import SAMPLE_DIMS, has_stacked_samples, with_sample_dims
from arviz_multimodal.data.flat import (
    as_numbers,
    by_chain,
    chain_column,
    gathered,
    has_indexed_names,
    split_statistics,
)
from arviz_multimodal.data.generations import LEGACY_ARVIZ, inference_data_class
from arviz_multimodal.data.sources import opened
from arviz_multimodal.data.steps import is_result
from arviz_multimodal.errors import listing

# Anything that `read` accepts, and what comes back. ArviZ 1.x has no InferenceData to name.
Data = Any


# Plain arrays with over this many chains, and this many times more chains than draws, are taken
# to lack their chain axis. Ensemble samplers have as many walkers, but far more steps.
MANY_CHAINS, CHAINS_PER_DRAW = 100, 5


@dataclass(frozen=True)
class Container:
    """The groups of the user's data, and the name of the one to summarise."""

    groups: dict[str, xr.Dataset]
    group: str
    original: Data = None
    is_table: bool = False
    weighted_shape: tuple[int, ...] = ()  # of the chains and draws, if they were since resampled

    def rebuild(self, groups: Mapping[str, xr.Dataset]) -> Data:
        """A new container of the original's kind that holds exactly these groups."""
        if LEGACY_ARVIZ and not isinstance(self.original, xr.DataTree):
            return inference_data_class()(attrs=getattr(self.original, "attrs", None), **groups)
        tree, nodes = xr.DataTree(), {}
        if isinstance(self.original, xr.DataTree):  # keeps the root's attrs and any nested groups
            tree = xr.DataTree(_root(self.original, groups), name=self.original.name)
            nodes = {name: node for name, node in self.original.children.items() if name in groups}
        # All at once, because a tree checks every group again whenever it gains one.
        tree.children = {
            name: xr.DataTree(groups[name], nodes[name].children if name in nodes else None)
            for name in {**nodes, **groups}
        }
        return tree


def _root(tree: xr.DataTree, groups: Mapping[str, xr.Dataset]) -> xr.Dataset:
    """Groups inherit their root's coordinates, so it gives up those that a group has changed."""
    root = tree.to_dataset()
    return root.drop_dims(
        dim
        for dim in root.dims
        if any(
            dim in g.dims and not g.get_index(dim).equals(root.get_index(dim))
            for g in groups.values()
        )
    )


@dataclass(frozen=True)
class Unjoined:
    """Data whose scalars, such as ``mu[1]``, are to stay as they are."""

    data: Data


def group_names(data: Data) -> list[str]:
    """The groups of a DataTree or InferenceData. Other data has none."""
    data = opened(data)
    if isinstance(data, xr.DataTree):
        return list(data.children)
    return list(data) if LEGACY_ARVIZ and isinstance(data, inference_data_class()) else []


def read(
    data: Data, group: str | None = None, *, bare: bool = False, join: bool = True
) -> Container:
    """Open ``data`` without copying it. ``bare`` also accepts an unnamed array of labels.

    With ``join``, a fit's scalars such as ``mu[1]`` become arrays, as a table's always do.
    """
    if isinstance(data, Unjoined):
        plain = as_dataset(data.data) if isinstance(data.data, dict) else data.data
        return read(plain, group, bare=bare, join=False)
    data = opened(data)
    if isinstance(data, xr.DataTree) and data.has_data and group not in data.children:
        if data.parent is not None:
            data, group = data.parent, group or str(data.name)
        elif not data.children:
            data = data.to_dataset()
    group = group or "posterior"
    if isinstance(data, xr.DataTree):
        groups = {name: node.to_dataset() for name, node in data.children.items()}
    elif LEGACY_ARVIZ and isinstance(data, inference_data_class()):
        groups = dict(data.items())
    elif _is_flat(data, bare):
        is_table = isinstance(data, pd.DataFrame) or _is_table(data)
        return Container(_from_columns(data, group, is_table), group, is_table=is_table)
    else:
        dataset, data = as_dataset(data, bare), None
        if has_stacked_samples(dataset) or "draw" in dataset.dims:
            dataset = with_sample_dims(dataset)
        groups = {group: dataset}
    if group not in groups:
        raise ValueError(f"There is no group {group!r}. Pass group= one of {listing(groups)}.")
    if not any(map(is_result, groups.values())):  # results are of the variables as they stand
        groups[group] = _with_numbers(groups[group])
        if join and has_indexed_names(groups[group]):
            groups |= _with_arrays(groups, group)
    return Container(groups, group, data)


def _with_numbers(draws: xr.Dataset) -> xr.Dataset:
    """Scalars that came from a table may hold their numbers as objects."""
    numbers = {
        name: v.copy(
            data=np.reshape(as_numbers(pd.Series(v.values.ravel(), name=name)).to_numpy(), v.shape)
        )
        for name, v in draws.variables.items()
        if v.dtype.kind == "O" and v.dims == SAMPLE_DIMS and name in draws.data_vars
    }
    return draws.assign(numbers) if numbers else draws


def _with_arrays(groups: Mapping[str, xr.Dataset], group: str) -> dict[str, xr.Dataset]:
    draws = groups[group]
    if has_stacked_samples(draws) or "draw" in draws.dims:
        draws = with_sample_dims(draws).transpose(*SAMPLE_DIMS, ...)
    model, statistics = dict[Any, Any](draws), dict[str, Any]()
    if "sample_stats" not in groups:
        model, statistics = split_statistics(model)
    joined = {group: xr.Dataset(gathered(model, strict=False), draws.coords, draws.attrs)}
    return joined | ({"sample_stats": xr.Dataset(statistics)} if statistics else {})


def follows_draws(group: str, source: str) -> bool:
    """A prior or a warm-up may have the posterior's shape, but its draws are other draws."""
    is_prior = "prior" in group and not group.startswith("log_prior")
    return group == source or (not group.startswith("warmup") and is_prior == ("prior" in source))


def keeping_columns(data: Data, names: Iterable[object]) -> Data:
    """Scalars such as ``mu[1]`` are not joined if the call names any of them."""
    return Unjoined(data) if has_indexed_names(names) else data


def _is_flat(data: Data, bare: bool) -> bool:
    if isinstance(data, pd.DataFrame):
        return not bare or has_indexed_names(data)
    if isinstance(data, xr.Dataset) or not isinstance(data, Mapping):
        return False
    return has_indexed_names(data) or (_is_table(data) and bool(chain_column(data)))


def _is_table(columns: Mapping[str, Any]) -> bool:
    shapes = {np.shape(v) if not isinstance(v, xr.DataArray) else () for v in columns.values()}
    return len(shapes) == 1 and len(shapes.pop()) == 1


def _from_columns(data: Data, group: str, is_table: bool) -> dict[str, xr.Dataset]:
    coords: dict[str, Any] = {}
    if is_table:
        data, coords = by_chain(pd.DataFrame(data))
    model, statistics = split_statistics(data)
    groups = {group: _with_numbers(xr.Dataset(gathered(_as_variables(model))))}
    groups |= {"sample_stats": xr.Dataset(_as_variables(statistics))} if statistics else {}
    return {name: with_sample_dims(found.assign_coords(coords)) for name, found in groups.items()}


def as_dataset(data: Data, bare: bool = False) -> xr.Dataset:
    if isinstance(data, xr.Dataset):
        return data.copy()
    if isinstance(data, xr.DataArray):
        return data.to_dataset(name="x" if data.name is None else data.name)
    if isinstance(data, Mapping):
        return xr.Dataset(_as_variables(data))
    if bare and isinstance(data, pd.DataFrame) and chain_column(data):
        data = np.stack(list(by_chain(data)[0].values()), axis=2)
    if bare and (hasattr(data, "__array__") or isinstance(data, list | tuple)):
        labels = _as_array(data)
        if labels.ndim not in (2, 3):
            raise ValueError(
                f"An array of labels must be (draw, item) or (chain, draw, item); got shape "
                f"{labels.shape}. For other shapes, pass a DataArray with named dims."
            )
        return xr.Dataset(_as_variables({"x": labels if labels.ndim == 3 else labels[None]}))
    raise TypeError(
        f"Cannot read draws from a {type(data).__name__}. Pass a path, an InferenceData, a "
        "DataTree, a Dataset, a DataArray, a DataFrame of draws or a dict of (chain, draw, ...) "
        "arrays. For a (draw, parameter) array, that is {'x': values[None]}."
    )


def _as_array(values: Any) -> Any:
    return values if hasattr(values, "dask") else np.asanyarray(values)


def _as_variables(arrays: Mapping[str, Any]) -> dict[str, xr.DataArray]:
    variables, leading = {}, {}
    for name, values in arrays.items():
        if isinstance(values, xr.DataArray):
            variables[name] = values
            continue
        array = _as_array(values)
        leading[name] = array.shape[:2]
        if array.ndim < 2 or len(set(leading.values())) > 1:
            raise ValueError(
                f"Arrays must all start with the same (chain, draw) axes, but they start with "
                f"{leading}. For a single chain, add an axis: values[None]."
            )
        if len(array) > max(MANY_CHAINS, CHAINS_PER_DRAW * array.shape[1]):
            raise ValueError(
                f"{name!r} has shape {array.shape}, which would be {len(array):,} chains of "
                f"{array.shape[1]} draws. If it is (draw, parameter), add the chain axis: "
                "values[None]. If those are chains, pass a Dataset with dims chain and draw."
            )
        dims = [f"{name}_dim_{axis}" for axis in range(array.ndim - 2)]
        variables[name] = xr.DataArray(array, dims=[*SAMPLE_DIMS, *dims])
    return variables
