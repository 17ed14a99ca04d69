"""`clusters`: draws of each estimated cluster's parameters, whichever components held it."""

from collections.abc import Callable
from functools import partial
from typing import Unpack

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array, Workers
from arviz_multimodal._runtime.passes import convert, scan, spaced_rows
from arviz_multimodal.action import Action
from arviz_multimodal.alignment.aligning import check_draws
from arviz_multimodal.alignment.composing import sharing_roles
from arviz_multimodal.alignment.stored import stored_alignments
from arviz_multimodal.context import Context, Outputs, Settings
from arviz_multimodal.data.containers import Data
from arviz_multimodal.data.draws import event_dims, flatten, n_samples, per_draw
from arviz_multimodal.data.label_spelling import read_spelling
from arviz_multimodal.errors import check_count, listing, warn
from arviz_multimodal.mixtures._pieces import (
    count_items,
    find_pieces,
    holds_shares,
    is_intact,
    of_clusters,
)
from arviz_multimodal.mixtures.classification import WEIGHT_TOLERANCE
from arviz_multimodal.registry import register
from arviz_multimodal.roles import Allocation, Components
from arviz_multimodal.symmetry._ways import undone

SELDOM_INTACT = 0.5
FEW_DRAWS = 100
INSPECTED_DRAWS = 64  # to tell weights from other parameters


def clusters(
    data: Data,
    role: Components,
    n_clusters: int | None = None,
    *,
    base: int | None = None,
    **settings: Unpack[Settings],
) -> Data:
    """Give draws of each cluster's own parameters, where the number of components is unknown.

    The clusters are those of the stored `partition`, which is estimated first if there is none.
    In each draw a cluster takes the parameters of the component that holds its items. If it is
    split it takes their mean by items, and the sum of their weights. If it is merged with another
    it takes the parameters of the two together, and its items' share of the weight. Empty
    components never count.

    Parameters
    ----------
    data : InferenceData, DataTree, Dataset or dict of arrays
    role : Components
        With an ``allocation``. Make one with `membership` and `draw_allocations` if need be.
    n_clusters : int, optional
        Use only the draws with this many occupied components, and their partition into as many.
    base : {0, 1}, optional
        As in `relabel`.
    **settings
        ``group``, ``sample_dims``, ``coords``, ``random_seed``, ``n_jobs`` and ``progressbar``.

    Returns
    -------
    InferenceData or DataTree
        With ``posterior_clusters``: for an allocation ``z``, the role's parameters along
        ``z_cluster``, NaN in draws that ``n_clusters`` excludes. ``z_intact``, in ``partition``,
        is the share of the draws used in which each cluster was neither split nor merged.

    See Also
    --------
    partition : Estimates the clusters.
    relabel : For a known number of components.
    plot_n_clusters : Shows which numbers are probable.

    Notes
    -----
    A weight is any variable that sums to one over the components. Items that stray into another
    cluster's component are ignored, and so, except for its weight, is a piece with under a tenth of
    the cluster's items. Integers and text come from the component with most items. Angles, and
    loadings that each piece may rotate, cannot be averaged, so they are left out with a warning if
    the result has a role for them.

    ``n_clusters`` follows the stored partition if that has as many clusters, and otherwise
    estimates one. `table` and xarray's reductions skip the NaN draws, but ``az.summary`` does not.

    References
    ----------
    .. [1] Malsiner-Walli, G., Frühwirth-Schnatter, S. and Grün, B. (2016). Model-based clustering
       based on sparse finite Gaussian mixtures. Statistics and Computing 26, 303–324.

    Examples
    --------
    >>> fit = azm.load_example("galaxies")
    >>> out = azm.clusters(fit, azm.Components("component", allocation="z"))
    >>> out["posterior_clusters"]["mu"].mean(["chain", "draw"]).values.round()
    array([21., 10., 33.])
    """
    if not isinstance(role, Components):
        raise TypeError(f"role must be like Components('component', allocation='z'); got {role!r}.")
    return Context(data, settings).run(role, "clusters", n_clusters=n_clusters, base=base)


@register(Components, "clusters")
def _clusters(
    context: Context, role: Components, *, n_clusters: int | None = None, base: int | None = None
) -> Outputs:
    check_count("n_clusters", n_clusters)
    draws, action = context.draws, role.action(context.draws)
    names = action.by_column
    if action.within:
        raise ValueError(
            f"clusters takes one mixture, but each entry of {listing(action.within)} has its own. "
            "Select one with coords."
        )
    if role.allocation is None or not names:
        raise ValueError(
            f"clusters needs variables along {listing(role.dims)}, and a role with allocation=. "
            "For a marginalised mixture, make labels with membership and draw_allocations."
        )
    others = {
        n for roles in sharing_roles(context, role) for r in roles for n in r.variables(draws)
    }
    for step in context.ledger.alignments(context.group):  # as an earlier call may have stated
        others |= set() if {*step.axis} & {*action.dims} else {*step.subjects}
    if shared := [name for name in names if name in others]:
        warn(f"{listing(shared)} have a symmetry of their own, so clusters leaves them out.")
        names = [name for name in names if name not in others]
    present = check_draws(context, action, absent=True)
    labels, dim = draws[role.allocation], f"{role.allocation}_cluster"
    for stored in stored_alignments(context.ledger, context.group):
        base = stored.base if base is None and role.allocation in stored.step.partitions else base
    count = _counter(draws, action, base, context.workers)
    occupied = count(np.zeros(labels.size // n_samples(draws), np.intp))[:, 0] > 0
    if present is not None and (occupied & ~present).any():
        raise ValueError(
            f"{role.allocation!r} puts items in components that are NaN, and so absent, in "
            f"{(occupied & ~present).any(axis=1).sum()} draws. Check base, and the padding."
        )
    used = _draws_with(n_clusters, occupied.sum(axis=1))
    partition = _partition(context, role.allocation, n_clusters, used)
    estimate = partition[role.allocation].transpose(*event_dims(labels))
    pieces = find_pieces(count(estimate.values.ravel().astype(np.intp)))
    own = partition[dim]  # reorder may have named them
    intact = xr.DataArray(is_intact(pieces)[used].mean(axis=0), {dim: own.values}, [dim])
    _warn_if_seldom_intact(intact)
    found = xr.Dataset(
        {n: _along_clusters(draws[n], action, pieces, own, context.workers) for n in names}
    )
    return {
        f"{context.group}_clusters": found if used.all() else found.where(per_draw(used, draws)),
        "partition": intact.to_dataset(name=f"{role.allocation}_intact"),
    }


def follow_clusters(
    draws: xr.Dataset, action: Action, names: list[str], estimate: Array, base: int | None
) -> tuple[xr.Dataset, Array]:
    """The parameters of any partition's clusters in each raw draw, and whether each is intact."""
    workers, dim = Workers(), f"{action.following('labels')[0]}_cluster"
    pieces = find_pieces(_counter(draws, action, base, workers)(estimate))
    labels = xr.DataArray(np.arange(pieces.shape[1]), dims=dim, name=dim)
    found = {name: _along_clusters(draws[name], action, pieces, labels, workers) for name in names}
    return xr.Dataset(found), is_intact(pieces)


def _counter(
    draws: xr.Dataset, action: Action, base: int | None, workers: Workers
) -> Callable[[Array], Array]:
    """A function from a partition to its (sample, cluster, component) counts of items."""
    labels = draws[action.following("labels")[0]]
    spelling = read_spelling(labels, draws[action.dims[0]], base, workers)

    def count(estimate: Array) -> Array:
        task = partial(count_items, spelling, estimate)
        return np.concatenate(list(scan(task, [flatten(labels)], workers, "Following items")))

    return count


def _draws_with(n_clusters: int | None, n_occupied: Array) -> Array:
    if n_clusters is None:
        return np.ones(len(n_occupied), bool)
    used = n_occupied == n_clusters
    shares = np.bincount(n_occupied) / len(n_occupied)
    seen = ", ".join(f"{share:.1%} have {n}" for n, share in enumerate(shares) if share)
    if not used.any():
        raise ValueError(f"No draw has {n_clusters} occupied components: {seen}.")
    if used.sum() < min(FEW_DRAWS, len(used) / 4):
        warn(f"Only {used.sum()} draws have {n_clusters} occupied components: {seen}.")
    return used


def _partition(context: Context, name: str, n_clusters: int | None, used: Array) -> xr.Dataset:
    role = Allocation(name)
    known = context.stored(role, "partition")
    if known and n_clusters in (None, size := known["partition"][f"{name}_size"].size):
        return known["partition"]
    if known:
        warn(
            f"The stored partition of {name!r} has {size} clusters. It is replaced by one with "
            f"{n_clusters}, and what was made from it is dropped."
        )
    # Cut to that size, the estimate from all draws could have clusters that none of these has.
    among = None if used.all() else np.flatnonzero(used)
    return context.apply(role, "partition", n_clusters=n_clusters, among=among)["partition"]


def _along_clusters(
    variable: xr.DataArray, action: Action, pieces: Array, labels: xr.DataArray, workers: Workers
) -> xr.DataArray:
    name, dim = str(variable.name), str(labels.name)
    way, (n_clusters, size) = action.follows[name], pieces.shape[1:]
    values, axes, dims = flatten(variable), action.axes(variable), event_dims(variable)
    if not axes:  # of two components, a share or a contrast needs no axis
        values, axes, dims = values[:, None], [1], [dim, *dims]
    values, own = undone(way, values, axes, size)
    sample = np.asarray(values[spaced_rows(len(values), INSPECTED_DRAWS)])
    shares = [holds_shares(sample, axis, WEIGHT_TOLERANCE) for axis in axes]
    shape = list(values.shape[1:])
    for number, axis in enumerate(axes):
        dims[axis - 1], shape[axis - 1] = dim + "_bis" * number, n_clusters
    task = partial(of_clusters, axes, shares)
    found = convert(task, [values, pieces], shape, values.dtype, workers, name)
    if way == "contrasts":
        found = found - found[(slice(None),) * own + (slice(1),)]
    copies = {dims[axis - 1]: labels.values for axis in axes}
    return per_draw(found, variable, *dims).assign_coords(copies)


def _warn_if_seldom_intact(intact: xr.DataArray) -> None:
    seldom = intact[intact < SELDOM_INTACT]
    if seldom.size:
        shares = ", ".join(f"{share:.0%}" for share in seldom.values[:10])
        warn(
            f"The clusters {listing(seldom[seldom.dims[0]].values)} have a component to themselves "
            f"in only {shares} of draws. In the others they are split, and take the mean of their "
            "pieces, whose spread is less than the cluster's; or they are merged, and take the "
            "parameters of the merger. Use the draws with one number of clusters, by n_clusters=.",
            "seldom_intact",
        )
