"""Draws with one column a scalar, as JAGS, NIMBLE and CmdStan write them, as labelled arrays."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.data.draws import SAMPLE_DIMS
from arviz_multimodal.errors import listing

# W[1,2] from JAGS, W[1, 2] from NIMBLE, W.1.2 from CmdStan, and R's W.1.2. and W.1..2. for those.
INDEXED = re.compile(
    r"(?P<name>.+?)(?:\[(?P<bracketed>[^\[\]]+)\]|\.(?P<dotted>\d+(?:\.\.?\d+)*)\.?)"
)
CHAIN_COLUMNS = ("chain", ".chain", "chain__", "Chain", "CHAIN")
DRAW_COLUMNS = (
    *("draw", ".iteration", "iter__", "iteration", "Iteration", "iter", "ITER"),
    *(".draw", "draw__"),
)
ROW_NAMES = "Unnamed: 0"  # what pandas calls those of a CSV file
ARVIZ_NAMES = {  # for Stan's statistics; the others only lose their underscores
    "accept_stat": "acceptance_rate",
    "divergent": "diverging",
    "n_leapfrog": "n_steps",
    "stepsize": "step_size",
    "treedepth": "tree_depth",
}

Index = tuple[str, ...]


def has_indexed_names(names: Iterable[object]) -> bool:
    return any(isinstance(name, str) and INDEXED.fullmatch(name) for name in names)


def by_chain(table: pd.DataFrame) -> tuple[dict[str, Array], dict[str, Array]]:
    """Each column as (chain, draw), and the coordinates that the table gives those dims."""
    levels = [name for name in table.index.names if name in (*CHAIN_COLUMNS, *DRAW_COLUMNS)]
    table = table.reset_index([name for name in levels if name not in table]).rename(columns=str)
    if table.empty or not table.columns.is_unique:
        repeated = listing(table.columns[table.columns.duplicated()])
        raise ValueError(f"The table is empty, or repeats the names of columns: {repeated}.")
    chain, draw = (
        next((n for n in ns if n in table), None) for ns in (CHAIN_COLUMNS, DRAW_COLUMNS)
    )
    codes, chains = pd.factorize(table[chain] if chain else np.zeros(len(table), int), sort=True)
    lengths = np.bincount(codes + 1)
    if lengths[0] or np.ptp(lengths[1:]):
        raise ValueError(
            f"By the column {chain!r}, the chains have {lengths[1:].tolist()} draws, and "
            f"{lengths[0]} draws have no chain. Cut them to one length, as with "
            f"table.groupby({chain!r}).head({lengths[1:].min(initial=len(table))})."
        )
    numbers = table[draw].to_numpy() if draw else np.arange(len(table))
    rows = np.lexsort((numbers, codes)).reshape(len(chains), -1)
    if (numbers[rows[:, 1:]] == numbers[rows[:, :-1]]).any():
        raise ValueError(
            f"The column {draw!r} repeats within a chain. Give the table one row a draw and one "
            "column a scalar (pivot a long one), and name the column of chains 'chain'."
        )
    coords = {"chain": np.asarray(chains)}
    if draw and (numbers[rows] == numbers[rows[0]]).all():
        coords["draw"] = numbers[rows[0]]
    kept = (name for name in table if name not in (*CHAIN_COLUMNS, *DRAW_COLUMNS, ROW_NAMES))
    return {name: table[name].to_numpy()[rows] for name in kept}, coords


def split_statistics(columns: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The model's columns, and the sampler's, such as ``lp__``, under ArviZ's names."""
    own = {name: v for name, v in columns.items() if name.endswith("__") and np.ndim(v) == 2}
    statistics = {ARVIZ_NAMES.get(name[:-2], name[:-2]): values for name, values in own.items()}
    if "diverging" in statistics:
        statistics["diverging"] = statistics["diverging"].astype(bool)
    return {name: values for name, values in columns.items() if name not in own}, statistics


def gathered(variables: Mapping[str, xr.DataArray]) -> dict[str, xr.DataArray]:
    """Scalars such as ``W[1,2]`` or ``W.1.2`` as one variable, with dims ``W_dim_<axis>``."""
    families: dict[str, dict[Index, xr.DataArray]] = defaultdict(dict)
    for column, variable in variables.items():
        parts = INDEXED.fullmatch(str(column)) if variable.dims == SAMPLE_DIMS else None
        name, index = (column, ()) if parts is None else (parts["name"], _index(parts))
        if index in families[name] or any(len(i) != len(index) for i in list(families[name])[:1]):
            raise ValueError(
                f"The column {column!r} does not fit the others of {name!r}: it repeats an entry, "
                "or has another number of indices. Rename or drop it."
            )
        families[name][index] = variable
    return {name: f[()] if () in f else _joined(name, f) for name, f in families.items()}


def _index(parts: re.Match[str]) -> Index:
    if parts["dotted"]:
        return tuple(re.findall(r"\d+", parts["dotted"]))
    return tuple(entry.strip() for entry in parts["bracketed"].split(","))


def _joined(name: str, family: Mapping[Index, xr.DataArray]) -> xr.DataArray:
    axes = [list(dict.fromkeys(along)) for along in zip(*family, strict=True)]
    axes = [sorted(axis, key=int) if all(map(str.isdecimal, axis)) else axis for axis in axes]
    shape = [len(axis) for axis in axes]
    if math.prod(shape) != len(family):
        lacking = next(index for index in product(*axes) if index not in family)
        raise ValueError(
            f"The columns of {name!r} do not fill an array: there is no "
            f"{name}[{','.join(lacking)}]. Add the missing columns, or drop those of {name!r}."
        )
    values = np.stack([family[index].data for index in product(*axes)], axis=2)
    dims = [f"{name}_dim_{axis}" for axis in range(len(axes))]
    like = next(iter(family.values()))
    values = values.reshape(*like.shape, *shape)
    variable = xr.DataArray(values, like.coords, [*SAMPLE_DIMS, *dims])
    for dim, axis in zip(dims, axes, strict=True):
        labels: Any = list(map(int, axis)) if all(map(str.isdecimal, axis)) else axis
        if labels not in (list(range(len(axis))), list(range(1, len(axis) + 1))):
            variable = variable.assign_coords({dim: labels})
    # Where indices count from 1, so do labels, even if no draw uses the last component.
    if axes[0][0] == "1" and values.dtype.kind in "iuf" and (values[:, 0] % 1 == 0).all():
        variable.attrs |= {"first_label": 1} if values.min() >= 1 else {}
    return variable
