"""A path, or several paths or tables, as one fit."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from arviz_multimodal.data.draws import SAMPLE_DIMS, with_sample_dims
from arviz_multimodal.data.files import Loaded, as_native, is_path, load
from arviz_multimodal.data.flat import stacked_chains
from arviz_multimodal.data.steps import is_result
from arviz_multimodal.data.text_tables import holds_shares
from arviz_multimodal.errors import listing

RUN_DIMS = "component_dims"  # an attr of separate runs: the axis whose order is each run's own


def opened(data: Any) -> Any:
    """What a path holds, or one fit from a list of paths or tables. Other data is unchanged."""
    if not is_path(data) and not _is_list_of_chains(data):
        return data
    parts = _load_each([data] if is_path(data) else data)
    tables = {name: part for name, part in parts.items() if isinstance(part, pd.DataFrame)}
    if not tables:
        return _stacked_fits(parts)
    if len(tables) < len(parts):
        raise ValueError(f"{listing(parts)} are tables and fits. Pass only one kind.")
    if all(map(holds_shares, tables.values())):
        return _stacked_shares(tables)
    for name, table in tables.items():
        if table.columns.dtype.kind == "i":
            raise ValueError(
                f"{name} has no header, so its weights and parameters cannot be told apart. Add "
                "a first line with a name for each column, and call any weights 'weight'."
            )
    return stacked_chains(tables) if len(tables) > 1 else next(iter(tables.values()))


def _is_list_of_chains(data: Any) -> bool:
    if not isinstance(data, list | tuple) or not data:
        return False
    return all(is_path(part) or isinstance(part, pd.DataFrame) for part in data)


def _load_each(sources: Iterable[Any]) -> dict[str, Loaded]:
    """By name, what each path holds. Anything else is kept, under its position."""
    parts: dict[str, Loaded] = {}
    for number, source in enumerate(sources):
        found = load(source) if is_path(source) else {f"table {number}": source}
        if repeated := found.keys() & parts.keys():
            raise ValueError(f"{listing(repeated)} is listed twice, and would agree with itself.")
        parts |= found
    return parts


def _stacked_fits(trees: Mapping[str, Any]) -> Any:
    """The chains of several fits, without their results. Groups without chains are the first's."""
    trees = {
        name: tree if tree.children else xr.DataTree.from_dict({"posterior": tree.to_dataset()})
        for name, tree in trees.items()
    }
    first, *others = trees.values()
    if not others:
        return as_native(first)
    groups = {}
    for name in (name for name in first.children if all(name in tree for tree in others)):
        parts = [tree[name].to_dataset() for tree in trees.values()]
        if is_result(parts[0]):
            continue
        try:
            if "draw" in parts[0].dims:
                groups[name] = _stacked_draws(parts)
            elif all(map(parts[0].equals, parts)):
                groups[name] = parts[0]
            else:
                raise ValueError("It differs between them.")
        except ValueError as error:
            raise ValueError(
                f"{listing(trees)} are not chains of one fit, by their group {name!r}. {error}"
            ) from None
    return as_native(xr.DataTree.from_dict(groups))


def _stacked_draws(parts: list[xr.Dataset]) -> xr.Dataset:
    parts = [with_sample_dims(part) for part in parts]
    if any(part.keys() != parts[0].keys() for part in parts):
        raise ValueError("They have different variables.")
    if len({*(lengths := [part.sizes["draw"] for part in parts])}) > 1:
        raise ValueError(f"They have {lengths} draws. Cut them to one length.")
    parts = [part.assign_coords(draw=parts[0]["draw"].variable) for part in parts]
    joined = xr.concat(parts, "chain", "minimal", "minimal", "equals", join="exact")
    return joined.assign_coords(chain=np.arange(joined.sizes["chain"]))


def _stacked_shares(tables: Mapping[str, pd.DataFrame]) -> xr.Dataset:
    """Q matrices as `concat_runs` joins them."""
    if len(n_items := {len(table) for table in tables.values()}) > 1:
        raise ValueError(f"The runs have {sorted(n_items)} rows, so are not of the same items.")
    columns = range(max(table.shape[1] for table in tables.values()))
    shares = np.array(
        [
            table.set_axis(columns[: table.shape[1]], axis=1).reindex(columns=columns)
            for table in tables.values()
        ]
    )
    variable = ((*SAMPLE_DIMS, "x_dim_0", "k"), shares[:, None])
    return xr.Dataset({"x": variable}, {"k": columns}, {RUN_DIMS: json.dumps(["k"])})
