"""Following each estimated cluster's items into the components of each draw, on plain arrays.

A cluster's *main* component holds most of its items. Any component that is no cluster's main one
belongs to the cluster that gives it most items. Together those are the cluster's *pieces*. Items
that stray into another cluster's pieces say nothing about their own cluster, and an empty
component is no one's piece.
"""

from collections.abc import Sequence

import numpy as np

from arviz_multimodal._runtime import Array
from arviz_multimodal.data._spelling import Spelling
from arviz_multimodal.mixtures._membership_costs import cross_tabulate

# A piece with a smaller share of its cluster's items has parameters that are mostly prior.
LEAST_PIECE = 0.1


def count_items(spelling: Spelling, estimate: Array, labels: Array) -> Array:
    """The items of each cluster in each component, as (sample, cluster, component)."""
    counts = np.zeros((len(labels), estimate.max() + 1, len(spelling.names)))
    cross_tabulate(spelling.encode(labels).reshape(len(labels), -1), estimate, counts)
    return counts


def find_pieces(counts: Array) -> Array:
    """The counts, with zero wherever the component is not a piece of the cluster."""
    n_clusters, size = counts.shape[1:]
    main = counts.argmax(axis=2)[:, :, None] == np.arange(size)
    owned = counts.argmax(axis=1)[:, None] == np.arange(n_clusters)[:, None]
    return counts * (main | (owned & ~main.any(axis=1, keepdims=True)))


def large(pieces: Array) -> Array:
    least = np.minimum(LEAST_PIECE * pieces.sum(axis=2), pieces.max(axis=2))
    return pieces * (pieces >= least[:, :, None])


def is_intact(pieces: Array) -> Array:
    """(sample, cluster): whether it is one large piece, which no other cluster shares."""
    held = large(pieces) > 0
    shared = held.sum(axis=1, keepdims=True) > 1
    return (held.sum(axis=2) == 1) & ~(held & shared).any(axis=2)


def of_clusters(axes: Sequence[int], shares: Sequence[bool], values: Array, pieces: Array) -> Array:
    """Values along clusters, where they were along components.

    Along an axis that holds ``shares``, such as weights, a cluster gets the sum over its pieces,
    and clusters that were merged divide theirs by items. Along any other it gets the mean over
    the items in its large pieces, or the main component's value if that is not a float.
    """
    for axis, is_share in zip(axes, shares, strict=True):
        last = np.moveaxis(values, axis, -1)
        table = last.reshape(len(last), -1, last.shape[-1])
        if values.dtype.kind == "f":
            parts = pieces if is_share else large(pieces)
            parts = parts / np.maximum(parts.sum(axis=1 if is_share else 2, keepdims=True), 1)
            table = np.nan_to_num(table) @ parts.mT  # an absent component is no piece
        else:
            table = np.take_along_axis(table, pieces.argmax(axis=2)[:, None], axis=2)
        values = np.moveaxis(table.reshape(*last.shape[:-1], -1), -1, axis)
    return values


def holds_shares(values: Array, axis: int, tolerance: float) -> bool:
    """Whether values are never negative, and sum to one along the axis, or fall a little short."""
    if values.dtype.kind != "f" or (values < 0).any():
        return False
    sums = np.nansum(values, axis=axis)[~np.isnan(values).all(axis=axis)]
    return bool((np.abs(sums - 1) <= tolerance).mean() > 0.5 and sums.max() <= 1 + tolerance / 10)
