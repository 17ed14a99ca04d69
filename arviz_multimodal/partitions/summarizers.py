"""The summarizers of an `Allocation`: they check options, call the array layer and name results."""

from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from arviz_multimodal._runtime import Array
from arviz_multimodal.context import Context, Outputs
from arviz_multimodal.data._convergence import ess
from arviz_multimodal.data.allocations import read_labels, read_lazy_labels
from arviz_multimodal.data.probability import resolve_prob
from arviz_multimodal.errors import check_choice, check_count, warn
from arviz_multimodal.partitions import _estimate as estimate
from arviz_multimodal.partitions._ball import BOUNDS, ball_bounds, draws_needed
from arviz_multimodal.partitions._chips import largest_subpartition
from arviz_multimodal.partitions._crosstab import losses_by_draw
from arviz_multimodal.partitions._description import Description, describe
from arviz_multimodal.partitions._losses import VI_LB, Loss, Objective
from arviz_multimodal.partitions._packed_draws import Partitions, by_falling_size, encode
from arviz_multimodal.partitions._particles import rival_shares
from arviz_multimodal.partitions._search.driver import minimise
from arviz_multimodal.partitions._similarity import (
    MAX_BYTES,
    check_room,
    dense_similarity,
    lazy_similarity,
)
from arviz_multimodal.partitions._streaming.bands import Bands
from arviz_multimodal.partitions._streaming.cells import StreamedCells
from arviz_multimodal.partitions._streaming.extension import extend
from arviz_multimodal.partitions.item_grid import Items, Named
from arviz_multimodal.registry import register
from arviz_multimodal.roles import Allocation


@register(Allocation, "similarity")
def similarity(
    context: Context, role: Allocation, *, max_bytes: float = MAX_BYTES, name: str | None = None
) -> Outputs:
    items = Items(context, role.var_name, name)
    _check_max_bytes(max_bytes)
    if (labels := read_lazy_labels(items.variable)) is not None:
        shares = lazy_similarity(labels)
    else:
        advice = (
            "Raise max_bytes, select items with coords=, or chunk the draws with Dask to get the "
            "matrix lazily in tiles. partition, credible_ball and plot_psm do not need it."
        )
        check_room(items.size, max_bytes, f"The similarity matrix of {role.var_name!r}", advice)
        shares = dense_similarity(read_labels(items.variable), context.workers)
    matrix, coords = items.by_pair(shares)
    return {"similarity": items.dataset({"": matrix}, coords)}


@register(Allocation, "partition")
def partition(
    context: Context,
    role: Allocation,
    *,
    loss: str = "vi",
    a: float = 1.0,
    method: str = "search",
    n_clusters: int | None = None,
    max_clusters: int | None = None,
    among: Array | None = None,  # with n_clusters: the draws to estimate from, though all describe
    max_bytes: float = MAX_BYTES,
    name: str | None = None,
) -> Outputs:
    items, chosen, workers = Items(context, role.var_name, name), Loss(loss, a), context.workers
    _check_partition_options(items, chosen, method, n_clusters, max_clusters, max_bytes)
    bands = None if method != "search" or chosen.kind == VI_LB else items.bands()
    objective = Objective(encode(bands.sample, workers) if bands else items.encode(), chosen)
    if method != "search":
        best = estimate.from_draws if method == "draws" else estimate.from_linkage
        labels = best(objective, n_clusters or 1, n_clusters or max_clusters or items.size, workers)
    elif n_clusters is None:
        labels = minimise(objective, max_clusters, context.rng(), workers)
    else:
        searched = objective if among is None else Objective(objective.draws.take(among), chosen)
        labels, searched = estimate.with_n_clusters(
            searched, n_clusters, context.random_seed, workers
        )
        objective = searched if among is None else Objective(objective.draws, searched.loss)
    if (shares := rival_shares(objective.draws, context.rng(), workers)) is not None:
        warn(
            f"The partitions in {role.var_name!r} are multimodal: they fall into {len(shares)} "
            f"separate modes, with about {', '.join(f'{share:.0%}' for share in shares)} of the "
            "draws. No single estimate represents them. Get one for each mode with "
            f"modes(data, {role!r}).",
            "multimodal_partition",
        )
    if bands is None:
        found, counts = describe(objective, labels, workers), objective.draws.n_clusters
    else:
        free, limit = labels, n_clusters or max_clusters
        labels = extend(bands, objective, free, bool(n_clusters), context.rng(), workers)
        if limit and labels.max() >= limit:
            labels = extend(bands, objective, free, True, context.rng(), workers)
        cells = StreamedCells(bands, labels)
        found, counts = cells.describe(objective.loss), cells.n_clusters
    variables, coords = _estimate_variables(items, chosen, labels, found, counts)
    return {"partition": items.dataset(variables, coords, loss=loss, a=objective.loss.a)}


@register(Allocation, "credible_ball")
def credible_ball(
    context: Context,
    role: Allocation,
    *,
    loss: str = "vi",
    prob: float | None = 0.95,
    center: Any = None,
    name: str | None = None,
) -> Outputs:
    items, chosen, workers = Items(context, role.var_name, name), Loss(loss), context.workers
    context.step.options["prob"] = prob = resolve_prob(prob)
    if center is None:
        found = context.stored(role, "partition", name=name)
        found = found or context.apply(role, "partition", loss=loss, name=name)
        center = found["partition"][items.name]
    centers = items.read_estimates(center, "center")[0]
    if len(centers) != 1:
        raise ValueError(f"center must be one partition; got {len(centers)}.")
    draws: Bands | Partitions = items.bands() or items.encode()
    if isinstance(draws, Bands):
        cells = StreamedCells(draws, centers[0])
        distances, counts = cells.losses_by_draw(chosen), cells.n_clusters
    else:
        measure = partial(losses_by_draw, Objective(draws, chosen), stop=workers.stop)
        distances, counts = workers.map(measure, centers)[0], draws.n_clusters
    radius, inside, bounds = ball_bounds(distances, counts, prob)
    dim = items.unused("bound", "_")
    partitions = np.array([by_falling_size(draws.draw(bound)) for bound in bounds])
    variables: dict[str, Named] = {
        "": items.by_item(partitions, dim),
        "_distance": ((dim,), distances[bounds]),
        "_n_clusters": ((dim,), counts[bounds]),
        "_radius": ((), radius),
        "_probability": ((), inside.mean()),
        "_center": items.by_item(by_falling_size(centers[0])),
    }
    ball = items.dataset(variables, {dim: list(BOUNDS)}, loss=loss, prob=float(prob))
    return {"credible_ball": ball}


@register(Allocation, "subpartition")
def subpartition(
    context: Context, role: Allocation, *, prob: float | None = 0.95, name: str | None = None
) -> Outputs:
    items = Items(context, role.var_name, name)
    context.step.options["prob"] = prob = resolve_prob(prob)
    size = items.axis("_n_items")
    draws = items.encode()
    needed = draws_needed(prob, draws.n_draws)
    found = largest_subpartition(draws, needed, context.rng(), context.workers)
    variables: dict[str, Named] = {
        "": items.by_item(found.labels),
        "_probability": ((), found.n_holding / draws.n_draws),
        "_curve": ((size,), found.curve / draws.n_draws),
    }
    coords = {size: np.arange(items.size + 1)}
    return {"subpartition": items.dataset(variables, coords, prob=float(prob))}


def _estimate_variables(
    items: Items, loss: Loss, labels: Array, found: Description, counts: Array
) -> tuple[dict[str, Named], dict[str, Array]]:
    losses, is_mean = items.by_draw(found.draw_losses), loss.kind != VI_LB
    cluster, count = items.axis("_cluster"), items.axis("_cluster_count")
    coords = {
        cluster: np.arange(len(found.sizes)),
        count: np.arange(counts.min(), counts.max() + 1),
    }
    variables: dict[str, Named] = {
        "": items.by_item(labels),
        "_expected_loss": ((), found.draw_losses.mean() if is_mean else found.expected_loss),
        "_expected_loss_mcse": ((), _mcse(losses[1]) if is_mean else np.nan),
        "_loss": losses,
        "_item_loss": items.by_item(found.item_losses),
        "_certainty": items.by_item(found.certainty),
        "_size": ((cluster,), found.sizes),
        "_exemplar": ((cluster,), items.names_at(found.exemplars)),
        "_n_clusters": items.by_draw(counts),
        "_n_clusters_probability": ((count,), np.bincount(counts)[counts.min() :] / len(counts)),
    }
    if found.cluster_similarity is not None:
        coords[other := items.axis("_cluster_bis")] = coords[cluster]
        variables["_cluster_similarity"] = (cluster, other), found.cluster_similarity
    return variables, coords


def _mcse(losses: Array) -> float:
    """Monte Carlo standard error of the mean of (chain, draw) losses."""
    if losses.size == 1:
        return np.nan
    if np.ptp(losses) < 1e-12:
        return 0.0
    return float(losses.std(ddof=1) / np.sqrt(ess(losses, "mean")))


def _check_max_bytes(max_bytes: float) -> None:
    if not isinstance(max_bytes, Real) or not float(max_bytes) >= 0:
        raise ValueError(f"max_bytes must be a number of bytes, such as 8e9; got {max_bytes!r}.")


def _check_partition_options(
    items: Items,
    loss: Loss,
    method: str,
    n_clusters: int | None,
    max_clusters: int | None,
    max_bytes: float,
) -> None:
    check_choice("method", method, estimate.METHODS)
    check_count("n_clusters", n_clusters)
    check_count("max_clusters", max_clusters)
    _check_max_bytes(max_bytes)
    if n_clusters is not None and n_clusters > min(items.size, max_clusters or items.size):
        raise ValueError(
            f"n_clusters={n_clusters} is more than max_clusters, or than the {items.size} items "
            f"of {items.variable.name!r}. Ask for fewer."
        )
    if n_clusters is not None and method == "search" and not loss.is_linear:
        raise ValueError(
            f"n_clusters is reached by tuning the cost a, which the loss {loss.name!r} lacks. "
            "Use 'vi' or 'binder', max_clusters, or method='linkage'."
        )
    if method == "linkage" or (method == "search" and loss.kind == VI_LB):
        advice = (
            "Raise max_bytes, or use method='search' with any loss but 'vi_lb', which needs none."
        )
        purpose = f"This estimate needs the similarity matrix of {items.variable.name!r}, which"
        check_room(items.size, max_bytes, purpose, advice)
