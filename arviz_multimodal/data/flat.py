"""Draws with one column a scalar, as JAGS, NIMBLE and CmdStan write them, as labelled arrays."""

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
from arviz_multimodal.data.weights import LOG_WEIGHT_NAMES, WEIGHT_NAMES
from arviz_multimodal.errors import listing

# W[1,2] from JAGS, W[1, 2] from NIMBLE, W.1.2 from CmdStan, and R's W.1.2. and W.1..2. for those.
INDEXED = re.compile(
    r"(?P<name>.+?)(?:\[(?P<bracketed>[^\[\]]+)\]|\.(?P<dotted>\d+(?:\.\.?\d+)*)\.?)"
)
CHAIN_COLUMNS = ("chain", ".chain", "chain__", "chain_id", "chains")  # in either case
DRAW_COLUMNS = ("draw", ".iteration", "iter__", "iteration", "iter", ".draw", "draw__")
ROW_NAMES = re.compile(r"(Unnamed: \d+|\.\.\.\d+)?")  # for a column without a heading
FEWEST_COUNTED = 12  # draws; a parameter's fall in rising order once in 12! = 5e8 times
STARTS_AS_NUMBER = re.compile(r"\W*\d|#")  # or as a spreadsheet's error
# What nested samplers, Cobaya and CosmoSIS write beside their weights.
BESIDE_WEIGHTS = re.compile(
    r"minuslog(post|prior|l)(__.+)?|log_?(l|like|likelihood|vol|z|zerr|l_birth)|nlive", re.I
)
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


def chain_column(names: Iterable[object]) -> str | None:
    return next(iter(_among(names, CHAIN_COLUMNS)), None)


def _among(names: Iterable[object], known: Iterable[str]) -> list[str]:
    spelt = {str(name).strip().lower(): str(name) for name in names}
    return [spelt[name] for name in known if name in spelt]


def tidied(table: pd.DataFrame) -> pd.DataFrame:
    """With plain names, numbers as numbers, and without empty rows or nameless empty columns."""
    levels = _among(table.index.names, (*CHAIN_COLUMNS, *DRAW_COLUMNS))
    table = table.reset_index([name for name in levels if name not in table])
    table = table.rename(columns=lambda name: str(name).strip()).dropna(how="all")
    table = table.loc[:, [not ROW_NAMES.fullmatch(n) or c.notna().any() for n, c in table.items()]]
    if table.empty or not table.columns.is_unique:
        repeated = listing(table.columns[table.columns.duplicated()])
        raise ValueError(f"The table is empty, or repeats the names of columns: {repeated}.")
    _refuse_misread(table)
    chain = chain_column(table)
    texts = [name for name, kind in table.dtypes.items() if not _is_plain(kind) and name != chain]
    return table.assign(**{name: as_numbers(table[name]) for name in texts})


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind != "O"


def _refuse_misread(table: pd.DataFrame) -> None:
    name, cells = table.columns[0], table.iloc[:, 0]
    if name.startswith("#") or (
        not _is_plain(cells.dtype) and cells.astype(str).str.startswith("# ").any()
    ):
        raise ValueError(
            "The table has comment lines, which start with '#', for its header or among its rows. "
            "Pass the file's path in place of the DataFrame."
        )
    if mark := next((mark for mark in ";\t" if mark in name), None):
        raise ValueError(
            f"The column {name[:60]!r} is several, with {mark!r} between them. Pass the file's "
            f"path in place of the DataFrame, or read it with sep={mark!r}."
        )


def as_numbers(column: pd.Series) -> pd.Series:
    """A column of numbers, however it is stored. One of words, such as labels, stays as it is."""
    if _is_plain(column.dtype):
        return column
    cells = column.astype(object).where(column.notna(), np.nan)
    numbers = pd.to_numeric(cells, errors="coerce")
    words = cells[numbers.isna() & cells.notna()]
    if words.empty:
        return cells.astype(numbers.dtype)  # to_numeric may be out in the last digit
    if numbers.notna().any() or all(STARTS_AS_NUMBER.match(str(word)) for word in words.unique()):
        row = np.argmax(numbers.isna() & cells.notna()) + 1
        raise ValueError(
            f"The column {column.name!r} has text in {len(words)} of {len(cells)} rows, first "
            f"{words.iloc[0]!r} in row {row}. Write each as a plain number with a decimal point, "
            "or drop those rows or the column."
        )
    return column


def stacked_chains(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """One table from several, each of which holds a chain or more."""
    parts, n_chains, first = [], 0, next(iter(tables))
    for source, table in tables.items():
        try:
            table = tidied(table)
        except ValueError as error:
            raise ValueError(f"In {source}: {error}") from None
        own = chain_column(table)
        codes = pd.factorize(table.pop(own), sort=True)[0] if own else np.zeros(len(table), int)
        parts.append(table.assign(chain=pd.Series(codes + n_chains, table.index).where(codes >= 0)))
        n_chains += codes.max() + 1
        if differing := [n for n in {*parts[0]} ^ {*parts[-1]} if not ROW_NAMES.fullmatch(n)]:
            raise ValueError(
                f"{first} and {source} do not both have {listing(sorted(differing))}, so they are "
                "not chains of one model. For runs with different numbers of components, use "
                "concat_runs."
            )
    return pd.concat(parts, join="inner", ignore_index=True)


def by_chain(table: pd.DataFrame) -> tuple[dict[str, Array], dict[str, Array]]:
    """Each column as (chain, draw), and the coordinates that the table gives those dims."""
    table = tidied(table)
    chain, draw = chain_column(table), next(iter(_among(table, DRAW_COLUMNS)), None)
    codes, chains = pd.factorize(table[chain] if chain else np.zeros(len(table), int), sort=True)
    lengths, weights = np.bincount(codes + 1), _among(table, (*WEIGHT_NAMES, *LOG_WEIGHT_NAMES))
    if lengths[0] or (np.ptp(lengths[1:]) and not weights):
        raise ValueError(
            f"By the column {chain!r}, or by file, the chains have {lengths[1:].tolist()} draws, "
            f"and {lengths[0]} draws have no chain. Cut them to one length, as with "
            f"table.groupby({chain!r}).head({lengths[1:].min(initial=len(table))})."
        )
    numbers = table[draw].to_numpy() if draw else np.arange(len(table))
    lengths, places = lengths[1:, None], np.arange(lengths.max())
    # A shorter chain of weighted draws is filled up with its last draw, at no weight.
    is_drawn = places < lengths
    rows = np.lexsort((numbers, codes))[lengths.cumsum(0) - lengths + places.clip(max=lengths - 1)]
    if (numbers[rows[:, 1:]] == numbers[rows[:, :-1]])[is_drawn[:, 1:]].any():
        raise ValueError(
            f"The column {draw!r} repeats within a chain. Give the table one row a draw and one "
            "column a scalar (pivot a long one), and name the column of chains 'chain'."
        )
    coords = {"chain": np.asarray(chains)}
    if draw and (numbers[rows] == numbers[rows[0]]).all():
        coords["draw"] = numbers[rows[0]]
    indices = {*_among(table, (*CHAIN_COLUMNS, *DRAW_COLUMNS))}
    columns = {name: table[name].to_numpy()[rows] for name in table if name not in indices}
    for name in weights if not is_drawn.all() else ():
        nothing = -np.inf if name.lower() in LOG_WEIGHT_NAMES else 0
        columns[name] = np.where(is_drawn, columns[name], nothing)
    return {
        name: values
        for name, values in columns.items()
        if name in weights or not _numbers_rows(name, values, is_drawn)
    }, coords


def _numbers_rows(name: str, values: Array, is_drawn: Array) -> bool:
    """Whether a column only counts or names the rows."""
    if values.dtype.kind == "f" and not (np.isfinite(values) & (values == values.round())).all():
        return False
    if ROW_NAMES.fullmatch(name):
        return True
    if values.dtype.kind not in "iuf" or values.shape[1] < FEWEST_COUNTED:
        return False
    drawn = values[is_drawn].astype(float)
    # It may start again with each chain, or the rows may since have been shuffled.
    rises = (np.diff(drawn) > 0).mean() >= 1 - 1 / FEWEST_COUNTED
    return bool(rises or (np.diff(np.sort(drawn)) == 1).all())


def split_statistics(columns: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The model's columns, and the sampler's, such as ``lp__``, under ArviZ's names."""
    scalars = [name for name, values in columns.items() if np.ndim(values) == 2]
    own = {name: ARVIZ_NAMES.get(name[:-2], name[:-2]) for name in scalars if name.endswith("__")}
    weights = _among(scalars, (*WEIGHT_NAMES, *LOG_WEIGHT_NAMES))
    if weights and not own and (beside := [*filter(BESIDE_WEIGHTS.fullmatch, scalars)]):
        fits = [name for name in scalars if name.partition("__")[0] == "chi2"]  # Cobaya's
        own = {name: name.lower() for name in (*weights, *beside, *fits)}
    statistics = {new: columns[name] for name, new in own.items()}
    if "diverging" in statistics:
        statistics["diverging"] = statistics["diverging"].astype(bool)
    if "minuslogpost" in statistics:
        statistics["lp"] = -statistics.pop("minuslogpost")
    return {name: values for name, values in columns.items() if name not in own}, statistics


def gathered(variables: Mapping[Any, xr.DataArray], strict: bool = True) -> dict[str, xr.DataArray]:
    """Scalars such as ``W[1,2]`` or ``W.1.2`` as one variable, with dims ``W_dim_<axis>``.

    Those that fill no array are refused or, unless ``strict``, stay as they are.
    """
    families: dict[str, dict[str, Index]] = defaultdict(dict)
    for column, variable in variables.items():
        parts = INDEXED.fullmatch(str(column)) if variable.dims == SAMPLE_DIMS else None
        name, index = (column, ()) if parts is None else (parts["name"], _index(parts))
        families[name][column] = index
    found: dict[str, xr.DataArray] = {}
    for name, family in families.items():
        fault = _fault(name, family)
        if fault and strict and _are_entries(name, family):
            raise ValueError(fault)
        if fault or not _are_entries(name, family):
            found |= {column: variables[column] for column in family}
        else:
            found[name] = _joined(name, {at: variables[column] for column, at in family.items()})
    return found


def _are_entries(name: str, family: Mapping[str, Index]) -> bool:
    """Indices after a dot count up from the first, so ``PM2.5`` is a name."""
    indices = [index for index in family.values() if index]
    if not indices or any(column.endswith(("]", ".")) for column in family):
        return bool(indices)
    if len(indices) == 1 and name[-1].isdigit():
        return False
    axes = [sorted({*map(int, along)}) for along in zip(*indices, strict=False)]
    return all(axis[0] <= 1 and axis[-1] - axis[0] < len(axis) for axis in axes)


def _fault(name: str, family: Mapping[str, Index]) -> str:
    """Why these columns are not the entries of one array."""
    seen: set[Index] = set()
    n_axes = len(next(iter(family.values())))
    for column, index in family.items():
        if index in seen or len(index) != n_axes:
            return (
                f"The column {column!r} does not fit the others of {name!r}: it repeats an entry, "
                "or has another number of indices. Rename or drop it."
            )
        seen.add(index)
    if lacking := next((index for index in product(*_axes(seen)) if index not in seen), None):
        return (
            f"The columns of {name!r} do not fill an array: there is no "
            f"{name}[{','.join(lacking)}]. Add the missing columns, or drop those of {name!r}."
        )
    return ""


def _axes(indices: Iterable[Index]) -> list[list[str]]:
    axes = [list(dict.fromkeys(along)) for along in zip(*indices, strict=True)]
    return [sorted(axis, key=int) if all(map(str.isdecimal, axis)) else axis for axis in axes]


def _index(parts: re.Match[str]) -> Index:
    if parts["dotted"]:
        return tuple(re.findall(r"\d+", parts["dotted"]))
    return tuple(entry.strip() for entry in parts["bracketed"].split(","))


def _joined(name: str, family: Mapping[Index, xr.DataArray]) -> xr.DataArray:
    axes = _axes(family)
    values = np.stack([family[index].data for index in product(*axes)], axis=2)
    dims = [f"{name}_dim_{axis}" for axis in range(len(axes))]
    like = next(iter(family.values()))
    values = values.reshape(*like.shape, *map(len, axes))
    variable = xr.DataArray(values, like.coords, [*SAMPLE_DIMS, *dims])
    for dim, axis in zip(dims, axes, strict=True):
        labels: Any = list(map(int, axis)) if all(map(str.isdecimal, axis)) else axis
        if labels != list(range(len(axis))):
            variable = variable.assign_coords({dim: labels})
    # Where indices count from 1, so do labels, even if no draw uses the last component.
    if axes[0][0] == "1" and values.dtype.kind in "iuf" and (values[:, 0] % 1 == 0).all():
        variable.attrs |= {"first_label": 1} if values.min() >= 1 else {}
    return variable
