"""What a reader takes from the dims and the draws: which variables to show, and in what shape."""

import math
from collections import defaultdict
from collections.abc import Iterable
from itertools import product

import numpy as np
import pandas as pd
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal._runtime.passes import spaced_rows
from arviz_multimodal.action import Action
from arviz_multimodal.alignment.stored import StoredAlignment
from arviz_multimodal.data.draws import SAMPLE_DIMS, event_dims, flatten, is_sampled, is_unnamed_dim
from arviz_multimodal.factors.covariance import square_matrices
from arviz_multimodal.reporting._non_centring import N_DRAWS, non_centred
from arviz_multimodal.reporting.result import Result, once
from arviz_multimodal.symmetry._ways import SUM_TOLERANCE

AXIS_NOUNS = {
    "components": "component",
    "loadings": "factor",
    "factorization": "factor",
    "positions": "axis",
    "weights": "unit",
}
UNIT = 2.0  # in the mean square of scores: what 20 of unit variance exceed in under 1% of draws
LEAST_SCORES = 20  # people or samples. Fewer rows are a network's inputs or outputs.


def shown_variables(result: Result, names: Iterable[str]) -> list[str]:
    """Without the raw variables that a Deterministic stands for."""
    return [name for name in names if name not in raw_variables(result)]


@once
def raw_variables(result: Result) -> dict[str, str]:
    """Each array that is non-centred or on a link's scale, with the Deterministic made from it."""
    draws = result.made("aligned") or result.raw
    shapes: dict[tuple[int, ...], list[str]] = defaultdict(list)
    for name in map(str, draws):
        variable = draws.variables[name]
        if variable.dtype.kind == "f" and variable.size and {*SAMPLE_DIMS} <= {*variable.dims}:
            sizes = zip(variable.dims, variable.shape, strict=True)
            shapes[tuple(sorted(n for dim, n in sizes if dim not in SAMPLE_DIMS))].append(name)
    rows = spaced_rows(len(result.chain), N_DRAWS)

    def corner(name: str, end: int) -> Array:
        """The first or the last entry, which meets that of whatever is broadcast against it."""
        values = flatten(draws[name])
        return np.asarray(values.T[(end,) * (values.ndim - 1)])[rows].astype(float)

    found: dict[str, str] = {}
    for (shape, names), end in product(shapes.items(), (-1, 0)):
        if len(names) > 1 and math.prod(shape) > 1:
            smaller = sorted((s for s in shapes if math.prod(s) < math.prod(shape)), key=math.prod)
            hyperparameters = (corner(name, end) for each in smaller for name in shapes[each])
            entries = np.column_stack([corner(name, end) for name in names])
            is_signed = (entries < 0).any(axis=0) | [(_last(draws[n]) < 0).any() for n in names]
            pairs = non_centred(entries, is_signed, hyperparameters, result.chain[rows])
            found |= {names[raw]: names[made] for raw, made in pairs}
    return found


def axis_index(draws: xr.Dataset, action: Action, kind: str) -> pd.Index:
    """The columns of a role, under the user's own labels and dim, whichever dim has them."""
    size = draws.sizes[action.dims[0]]
    dims = [dim for dim in action.dims if draws.sizes.get(dim) == size]
    index = draws.get_index(min(dims, key=lambda dim: is_numbered(draws, dim))).to_flat_index()
    names = (dim for dim in dims if not is_unnamed_dim(dim))
    return index.rename(next(names, AXIS_NOUNS.get(kind, dims[0])))


def is_numbered(draws: xr.Dataset, dim: str) -> bool:
    return draws.get_index(dim).equals(pd.RangeIndex(draws.sizes[dim]))


def item_dims(variable: xr.DataArray, action: Action) -> list[str]:
    """Those along which one component or factor has several entries."""
    return [dim for dim in event_dims(variable) if dim not in (*action.dims, *action.within)]


def simplex_axes(variable: xr.DataArray) -> list[int]:
    """Among its own dims, those along which a variable holds probabilities that sum to one."""
    values = _last(variable)

    def sums_to_one(axis: int) -> bool:
        sums = np.nansum(values, axis)[~np.isnan(values).all(axis)]  # of present components
        return values.shape[axis] > 1 and sums.size > 0 and np.allclose(sums, 1, 0, SUM_TOLERANCE)

    return [] if (values < 0).any() else list(filter(sums_to_one, range(values.ndim)))


def transition_axes(variable: xr.DataArray, action: Action) -> tuple[int, int] | None:
    """From and to, among its own dims, if it is a stochastic matrix over the components."""
    axes = [axis - 1 for axis in action.axes(variable)]
    if len(axes) != 2:
        return None
    sums = simplex_axes(variable)
    first, second = axes
    if second in sums or action.follows[str(variable.name)] == "shares":
        return first, second
    return (second, first) if first in sums else None


def is_factor_model(result: Result, action: Action) -> bool:
    """Whether the columns multiply factors of known variance, as communalities assume.

    The units of a network also swap and flip, but what follows their weights is more weights. So
    do clusters with a factor each, whose variances do not add up: they have shares, or means.
    """
    draws, lead = result.raw, result.raw[action.lead]
    for variable in (draws[name] for name in action.following("unsigned") if name in draws):
        is_mean = (_last(variable) < 0).any() and sorted(variable.shape) == sorted(lead.shape)
        if is_mean or (len(event_dims(variable)) == 1 and simplex_axes(variable)):
            return False
    if any({*action.dims} & {*a.dims} for kind, a in result.roles if kind == "components"):
        return False
    linked = _linked(result, action)
    if any(n_items(variable, action) >= LEAST_SCORES for variable in linked):
        return True
    if action.reach(draws).mixes or not linked or square_matrices(linked, action.dims):
        return _rows_may_be_items(result, action)
    return False


def _rows_may_be_items(result: Result, action: Action) -> bool:
    """Unless the role was only assumed, and the observed data have no column for each row.

    Embeddings turn as loadings do, but their products are interactions or ties, and no covariance.
    """
    observed = result.ledger.groups.get("observed_data")
    stored = result.relabelling(action)
    if not (observed and stored and stored.step.assumed):
        return True
    sizes = [result.raw.sizes[dim] for dim in item_dims(result.raw[action.lead], action)]
    # Several blocks of items may have loadings of their own, and each item may be a variable.
    sizes.append(
        sum(n_items(v, action) for v in (result.raw[action.lead], *_linked(result, action)))
    )
    shapes = [variable.shape for variable in observed.values()]
    return any(n == len(shapes) or any(shape.count(n) == 1 for shape in shapes) for n in sizes)


def has_unit_factors(result: Result, stored: StoredAlignment) -> bool:
    """Whether nothing shows that the factors have a scale of their own, beyond a covariance."""
    action, draws = stored.action, result.raw
    vectors = [n for n in action.following("unsigned") if n_items(draws[n], action) == 1]
    if stored.step.scales or any((_last(draws[name]) < 0).any() for name in vectors):
        return False
    linked = _linked(result, action)
    scores = [_last(each) for each in linked if n_items(each, action) >= LEAST_SCORES]
    is_free = not scores or bool(square_matrices(linked, action.dims))
    return is_free or any(1 / UNIT < np.nanmean(each**2) < UNIT for each in scores)


def lead_of(result: Result, action: Action) -> str:
    """The variable that stands for a role: its first, or the Deterministic made from that."""
    made = raw_variables(result).get(action.lead, "")
    return made if made and result.raw[made].shape == result.raw[action.lead].shape else action.lead


def _linked(result: Result, action: Action) -> list[xr.DataArray]:
    """What takes the signs of a role's lead, other than that lead in another form."""
    draws, lead = result.raw, lead_of(result, action)
    return [
        draws[name]
        for name in action.following("along", "inverse")
        if name in draws and is_sampled(draws[name]) and draws[name].dims != draws[lead].dims
        if raw_variables(result).get(name) != lead
    ]


def _last(variable: xr.DataArray) -> Array:
    return np.asarray(flatten(variable)[-1], float)


def n_items(variable: xr.DataArray, action: Action) -> int:
    return math.prod(variable.sizes[dim] for dim in item_dims(variable, action))
