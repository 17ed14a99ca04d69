"""The draw of least expected loss over the whole posterior, under each kind of loss."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array, Workers, blocks
from arviz_multimodal.context import Context
from arviz_multimodal.data.absence import read_presence
from arviz_multimodal.data.allocations import read_labels
from arviz_multimodal.data.draws import event_dims, flatten
from arviz_multimodal.errors import check_choice, listing
from arviz_multimodal.multimodality.choosing._least_loss import (
    PairLoss,
    least_expected_loss,
    pair_budget,
    squared_distances,
)
from arviz_multimodal.multimodality.subjects import Subjects, read_entries
from arviz_multimodal.partitions._arrays import best_draw
from arviz_multimodal.roles import Joint
from arviz_multimodal.roles.base import actions_of, only_partitions

LossLike = str | Callable[[Any, Any], float] | None

COVARIANCE_LOSSES = ("frobenius", "bures")
MAX_PARTITIONS = 10_000
CALLABLE_PAIRS = 2**18  # in one round


def medoid(context: Context, joint: Joint, loss: LossLike, rows: Array) -> tuple[int, bool]:
    """The position of the medoid of the draws at ``rows``, and whether all pairs were compared."""
    workers = context.workers
    if (
        len(joint.subjects) == 1
        and only_partitions(joint, context.draws)
        and not actions_of(joint, context.draws)
        and not callable(loss)
    ):
        return best_partition(context, joint, loss, rows)
    if callable(loss):
        pair_loss, budget = _called(Subjects(context, joint), loss), CALLABLE_PAIRS
        workers = Workers(1, workers.progressbar)  # the user's function need not be thread-safe
    elif loss in COVARIANCE_LOSSES:
        pair_loss, budget = covariance_loss(_loadings(context, joint), str(loss))
    else:
        check_choice(
            "loss", "euclidean" if loss is None else loss, ("euclidean", *COVARIANCE_LOSSES)
        )
        pair_loss, budget = _euclidean(Subjects(context, joint))
    if (source := context.resampled_from()) is not None:
        pair_loss = _without_copies(pair_loss, source)
    position = least_expected_loss(
        lambda a, b: pair_loss(rows[a], rows[b]), np.ones(len(rows)), budget, context.rng(), workers
    )
    return int(rows[position]), len(rows) ** 2 <= budget


def best_partition(context: Context, joint: Joint, loss: LossLike, rows: Array) -> tuple[int, bool]:
    """As `medoid`, for the draw whose clustering has the least expected loss."""
    names = joint.partitions(context.draws) or [s for s in joint.subjects if isinstance(s, str)]
    if len(names) != 1:
        raise ValueError(
            f"rule='best_partition' needs one allocation, but has {listing(names)}. "
            "Pass Allocation('z'), or Components(..., allocation='z')."
        )
    if callable(loss):
        raise ValueError("A callable loss needs rule='medoid'. Here, name a partition loss.")
    labels = read_labels(context.draws[names[0]])
    labels = labels if len(rows) == len(labels) else labels[rows]  # all of them can be gigabytes
    source = context.resampled_from()
    source = source if source is None else source[rows]
    position = best_draw(
        labels, context.workers, loss or "vi", max_draws=MAX_PARTITIONS, source=source
    )
    return int(rows[position]), len(labels) <= MAX_PARTITIONS


def _without_copies(loss: PairLoss, source: Array) -> PairLoss:
    return lambda rows, columns: np.where(
        source[rows, None] == source[columns], np.nan, loss(rows, columns)
    )


def _euclidean(subjects: Subjects) -> tuple[PairLoss, int]:
    """Each variable is scaled as a whole, so that its units do not matter but its geometry does."""
    parts = [pairs.points(np.arange(len(subjects.chain)))[:] for pairs in subjects.pairs]
    for values in subjects.entries.values():
        centred = values - values.mean(axis=0, dtype=float)
        centred /= np.abs(centred).max() or 1
        parts.append(centred / (np.sqrt(np.mean(centred**2)) or 1))
    points = np.concatenate(parts, axis=1)
    squared = squared_distances(points)
    return lambda rows, columns: np.sqrt(squared(rows, columns)), pair_budget(points.shape[1])


def _called(subjects: Subjects, loss: Callable[[Any, Any], float]) -> PairLoss:
    arrays = {
        name: np.asarray(flatten(variable)).view() for name, variable in subjects.draws.items()
    }
    for values in arrays.values():
        values.flags.writeable = False
    draws: Any = next(iter(arrays.values()))
    if len(arrays) > 1:
        draws = [{name: values[i] for name, values in arrays.items()} for i in range(len(draws))]

    def pair_loss(rows: Array, columns: Array) -> Array:
        if subjects.context.workers.stop[0]:
            raise KeyboardInterrupt
        values = np.array([[loss(draws[i], draws[j]) for j in columns] for i in rows], float)
        if values.ndim != 2 or not np.isfinite(values).all():
            raise ValueError("loss must return one finite number for any two draws.")
        return values

    return pair_loss


def _loadings(context: Context, joint: Joint) -> Array:
    """Raw loadings as (sample, item, factor). The implied covariance needs no alignment."""
    subject = joint.subjects[0] if len(joint.subjects) == 1 else None
    if isinstance(subject, str):
        variable = context.draws[subject]
        return loading_matrices(variable, _factor_dim(variable, subject))
    actions = [action for _, action in actions_of(joint, context.draws)]
    if subject is None or not actions or actions[0].takes_all:
        raise ValueError("A loss on the implied covariance needs one subject: the loadings.")
    variable = context.draws[actions[0].lead]
    factor_dim = next((dim for dim in event_dims(variable) if dim in actions[0].dims), None)
    return loading_matrices(variable, factor_dim)


def _factor_dim(variable: xr.DataArray, subject: str) -> str | None:
    dims = event_dims(variable)
    if len(dims) == 1:
        return None
    if len(dims) != 2 or variable.sizes[dims[0]] <= variable.sizes[dims[1]]:
        raise ValueError(
            f"{subject!r} has dims {listing(dims)}, which are not items by fewer factors. "
            f"Name the factor dim with Loadings({subject!r}, dim, symmetry=...)."
        )
    return dims[1]


def loading_matrices(variable: xr.DataArray, factor_dim: str | None) -> Array:
    """Finite values as (sample, item, factor). A factor that is absent loads on nothing."""
    if factor_dim is None:
        return read_entries(variable).astype(float)[..., None]
    if read_presence([variable], [factor_dim]) is not None:
        variable = variable.fillna(0)
    entries = read_entries(variable.transpose(..., factor_dim)).astype(float)
    return entries.reshape(len(entries), -1, variable.sizes[factor_dim])


def covariance_loss(loadings: Array, loss: str) -> tuple[PairLoss, int]:
    """The distance between ΛΛᵀ and MMᵀ, from the small matrix ΛᵀM alone, and its budget."""
    _, n_items, n_factors = loadings.shape
    factors = np.ascontiguousarray(loadings.transpose(0, 2, 1)) / (np.abs(loadings).max() or 1)
    own = factors @ factors.transpose(0, 2, 1) if loss == "frobenius" else factors
    norms = (own**2).sum(axis=(1, 2))

    def pair_loss(rows: Array, columns: Array) -> Array:
        others = factors[columns].reshape(-1, n_items).T
        shared = np.empty((len(rows), len(columns)))
        for block in blocks(len(rows), 2**21 // (len(columns) * n_factors**2)):
            cross = factors[rows[block]].reshape(-1, n_items) @ others
            cross = cross.reshape(-1, n_factors, len(columns), n_factors)
            if loss == "frobenius":
                shared[block] = np.einsum("aibj,aibj->ab", cross, cross)
            else:
                shared[block] = np.linalg.svdvals(cross.transpose(0, 2, 1, 3)).sum(axis=-1)
        return np.sqrt(np.maximum(norms[rows, None] + norms[columns] - 2 * shared, 0))

    cost = n_factors**2 * (2 * n_items + (100 if loss == "frobenius" else 8000))
    return pair_loss, pair_budget(cost)
