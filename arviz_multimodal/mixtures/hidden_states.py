"""`state_probabilities`: the states of a hidden Markov model that summed them out."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.data.containers import Data
from arviz_multimodal.data.draws import (
    Names,
    as_names,
    check_dims,
    event_dims,
    flatten,
    n_samples,
)
from arviz_multimodal.data.observed import Observed
from arviz_multimodal.errors import listing
from arviz_multimodal.mixtures._forward_backward import smooth, stationary
from arviz_multimodal.mixtures.emissions import Emissions
from arviz_multimodal.mixtures.inputs import SUM_TOLERANCE
from arviz_multimodal.mixtures.layout import Layout


def state_probabilities(
    data: Data,
    distribution: Any,
    dims: Names,
    *,
    transition: str | xr.DataArray,
    observed: Observed,
    initial: Any = None,
    time_dim: str | None = None,
    item_dims: Names | None = None,
    **parameters: Any,
) -> xr.DataArray:
    """Give the probability, in each draw, of each hidden state at each time, given all the data.

    Parameters
    ----------
    data : InferenceData, DataTree, Dataset or dict of arrays
    distribution : scipy.stats distribution or callable
        Of an observation given its state, as in `membership`.
    dims : list of str
        Every name of the state axis. Of the two that ``transition`` has, the first in this list
        is the state left, and the other the state entered.
    transition : str or DataArray
        The transition matrix. It may vary by sequence, but not over time.
    observed : str, DataArray, DataFrame, Series or array
        One or several sequences, or their name in ``observed_data``. NaN is a missing
        observation. A list of sequences of several lengths is padded with it.
    initial : str, DataArray or list, optional
        The first state's probabilities. By default, the stationary distribution.
    time_dim : str, optional
        The dim of ``observed`` along which states follow each other. A plain array is
        (sequence, time, feature), where the first and last may be left out.
    item_dims : str or list of str, optional
        The dims of ``observed`` that index sequences, with ``time_dim``. It is needed only where
        the parameters' dims leave open which are features.
    **parameters
        The distribution's arguments and the settings, as in `membership`.

    Returns
    -------
    DataArray
        Along chain, draw, any sequences, time and the first of ``dims``.

    See Also
    --------
    relabel : Takes the result as ``probabilities``.
    membership : The same for a mixture.

    Notes
    -----
    This is the forward-backward algorithm. The result takes 8 bytes an entry, and is lazy if the
    draws are.

    A Series or DataFrame with a (sequence, time) MultiIndex is unstacked. A dim that the data
    shares with a parameter holds features if it follows both time and the state, and sequences if
    it precedes both.

    References
    ----------
    .. [1] Rabiner, L. R. (1989). A tutorial on hidden Markov models and selected applications in
       speech recognition. Proceedings of the IEEE 77, 257–286.

    Examples
    --------
    >>> import scipy.stats
    >>> draws = {"mu": [[[0.0, 4.0]]], "P": [[[[0.9, 0.1], [0.1, 0.9]]]]}
    >>> azm.state_probabilities(
    ...     draws, scipy.stats.norm, ["P_dim_0", "P_dim_1", "mu_dim_0"],
    ...     transition="P", observed=[0.1, np.nan, 3.8], loc="mu",
    ... ).values[0, 0].round(1)
    array([[1. , 0. ],
           [0.5, 0.5],
           [0. , 1. ]])
    """
    emissions = Emissions(data, distribution, dims, parameters)
    by_sequence = {"transition": emissions.variable("transition", transition)}
    if initial is not None:
        if not isinstance(initial, str | xr.DataArray) and np.ndim(initial) == 1:
            initial = xr.DataArray(np.asarray(initial), dims=emissions.dim)
        by_sequence["initial"] = emissions.probabilities("initial", initial, SUM_TOLERANCE)
    layout = emissions.layout(_unstacked(emissions.read(_padded(observed))), by_sequence)
    layout.settle(_sequences_and_time(layout, time_dim, as_names(item_dims)), missing=True)
    present = emissions.presence()
    moves = _transitions(layout, present)
    start = stationary(moves, present) if initial is None else _by_sequence(layout, "initial")
    shape = (len(present), layout.n_items // layout.observed.sizes[layout.items[-1]])
    arrays = [np.broadcast_to(part, (*shape, *part.shape[2:])) for part in (moves, start)]
    values = emissions.evaluate(smooth, layout, arrays, [emissions.size], "Hidden states")
    return emissions.as_probabilities(values, layout).rename("state_probabilities")


def _padded(observed: Observed) -> Observed:
    """A list of sequences of several lengths, as one array that ends each with NaN."""
    if not isinstance(observed, list | tuple) or not all(map(np.ndim, observed)):
        return observed
    if len({*map(len, observed)}) < 2:
        return observed
    if any(isinstance(sequence, pd.DataFrame | xr.DataArray) for sequence in observed):
        raise ValueError(
            "Labelled sequences must be joined, so that their labels count: use "
            "pd.concat(sequences, keys=...), or xr.concat with join='outer'."
        )
    shape = (len(observed), max(map(len, observed)), *np.shape(observed[0])[1:])
    grid = np.full(shape, np.nan)
    for row, sequence in zip(grid, observed, strict=True):
        row[: len(sequence)] = sequence
    return grid


def _unstacked(observed: xr.DataArray) -> xr.DataArray:
    """A long table, indexed by sequence and time, as a grid."""
    for dim in observed.dims:
        if isinstance(index := observed.indexes.get(dim), pd.MultiIndex):
            levels = [name for name in observed.coords if observed[name].dims == (dim,)]
            observed = observed.unstack([dim])
            leading = [name for name in (*index.names, *levels) if name in observed.dims]
            observed = observed.transpose(*dict.fromkeys(leading), ...)
    return observed


def _sequences_and_time(layout: Layout, time_dim: str | None, chosen: tuple[str, ...]) -> list[str]:
    observed = layout.observed
    check_dims(observed, [*as_names(time_dim), *chosen])
    dims, shared = event_dims(observed), layout.shared_dims()
    if time_dim is None and "time" in dims:
        time_dim = "time"
    features = [d for d, after in shared.items() if d != time_dim and dims[1:] and after]
    if dims[1:] and dims[-1] not in (time_dim, *shared) and observed.shape[-1] == 1:
        features.append(dims[-1])  # a sequence as one column
    items = list(chosen) or [dim for dim in dims if dim not in features]
    if time_dim is None:
        plain = all(dim.startswith("observed_dim_") for dim in items)
        longest = max(reversed(items), key=observed.sizes.__getitem__, default=None)
        if len(items) != 1 and not (plain and items and longest == items[-1]):
            raise ValueError(
                f"{observed.name!r} has sizes {dict(observed.sizes)}. Name the dim that is time "
                "with time_dim=."
            )
        time_dim = items[-1]
    # Features follow time in the data and the state in a parameter. Sequences precede both.
    later = dims[dims.index(time_dim) + 1 :]
    unclear = [d for d in shared if d != time_dim and (d in later) != (d in features)]
    if unclear and not chosen and not layout.multivariate:
        raise ValueError(
            f"{listing(unclear)} could index the sequences of {observed.name!r} or its features. "
            "Name time and the dims of the sequences, if any, with item_dims=."
        )
    if layout.multivariate and not chosen:
        items = [dim for dim in items if dim not in list(shared)[-1:]]
    return [*(dim for dim in items if dim != time_dim), time_dim]


def _by_sequence(layout: Layout, name: str) -> Array:
    """A variable as (sample, sequence, *its state dims), with one sequence if it is shared."""
    *sequences, time = layout.items
    if time in layout.partners[name].values():
        raise ValueError(f"{name} varies along {time!r}, but must be the same at all times.")
    variable = layout.paired(name, [*sequences, *layout.dims])
    own, states = ([d for d in dims if d in variable.dims] for dims in (sequences, layout.dims))
    values = np.asarray(flatten(variable, own + states[: len(states) // 2 * 2]), float)
    rest = values.shape[1 + len(own) :]
    if own:
        lengths = [variable.sizes.get(dim, 1) for dim in sequences]
        grid = (len(values), *layout.observed.shape[: len(sequences)], *rest)
        values = np.broadcast_to(values.reshape(len(values), *lengths, *rest), grid)
    values = values.reshape(len(values), -1, *rest)
    return np.broadcast_to(values, (n_samples(layout.context.draws), *values.shape[1:]))


def _transitions(layout: Layout, present: Array) -> Array:
    variable, size = layout.variables["transition"], present.shape[1]
    states = [dim for dim in event_dims(variable) if dim in layout.dims]
    if [variable.sizes[dim] for dim in states] != [size, size]:
        raise ValueError(
            f"The transition {variable.name!r} must have two dims of size {size} among "
            f"{listing(layout.dims)}, but its sizes are {dict(variable.sizes)}. List both in dims."
        )
    inside = present[:, None, :, None] & present[:, None, None, :]
    values = np.where(inside, _by_sequence(layout, "transition"), 0)
    rows, columns = (np.abs(values.sum(axis) - present[:, None]).max() for axis in (3, 2))
    if not (values.min() >= 0 and rows <= SUM_TOLERANCE):
        left = next(dim for dim in layout.dims if dim in states)
        fix = "Exponentiate log probabilities, and divide by that sum."
        if values.min() >= 0 and columns <= SUM_TOLERANCE:
            fix = "They do the other way: list the dim of the state left first in dims."
        raise ValueError(
            f"The transition {variable.name!r} must hold probabilities that sum to one for each "
            f"{left!r}. {fix}"
        )
    return values / np.maximum(values.sum(axis=3, keepdims=True), 0.5)
