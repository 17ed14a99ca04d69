"""From the best partition of a sample of the items to a partition of all.

Each item joins the sample's cluster where it adds least to the loss, with the sample's counts
scaled up to stand for everyone's. Items that are better off alone are then searched among
themselves, which finds clusters too rare for the sample. That loses nothing, since VI and Binder
are sums over an estimate's clusters.
"""

from functools import partial

import numpy as np
import pandas as pd

from arviz_multimodal._runtime import Array, Workers, simd
from arviz_multimodal._runtime.simd import LANES, bare_kernel
from arviz_multimodal.partitions._crosstab import Clusters, joint_sums
from arviz_multimodal.partitions._losses import Loss, Objective
from arviz_multimodal.partitions._packed_draws import by_falling_size, encode, spread_sample
from arviz_multimodal.partitions._search.driver import minimise
from arviz_multimodal.partitions._search.table import ALONE
from arviz_multimodal.partitions._streaming.bands import ROW, Bands, encode_tile
from arviz_multimodal.partitions._streaming.cells import count_cells

MOST_ROUNDS = 3
MOST_PRICED = 128  # clusters in a round, which bounds memory; the smaller ones wait for the next
LEAST_MEAN_SIZE = 32  # of the draws' clusters in the sample, for it to stand for all items


def shows_the_clusters(sample: Array) -> bool:
    """Whether a sample of items can stand for all. With very many small clusters, none can."""
    some = sample[:: len(sample) // 16 + 1]
    return LEAST_MEAN_SIZE * sum(len(np.unique(draw)) for draw in some) <= some.size


def extend(
    bands: Bands,
    objective: Objective,
    found: Array,
    capped: bool,
    rng: np.random.Generator,
    workers: Workers,
) -> Array:
    """Labels for all items, by falling size, from those ``found`` for ``bands.sample``.

    If ``capped``, there are as many clusters as in the sample.
    """
    loss = _linear_likeness(objective, found, workers)
    labels, left, sample = np.full(bands.n_items, ALONE), np.arange(bands.n_items), bands.sample
    for _ in range(MOST_ROUNDS):
        n_before = labels.max() + 1
        chosen = _best_clusters(bands, sample, found, len(left) / len(found), loss, capped)[left]
        labels[left] = np.where(chosen == ALONE, ALONE, n_before + chosen)
        if capped:
            labels[bands.sampled_items] = found
        if not len(left := left[chosen == ALONE]):
            break
        items = left[spread_sample(len(left), len(bands.sampled_items), rng)]
        sample = bands.read_items(items)
        found = minimise(Objective(encode(sample, workers), loss), None, rng, workers)
        if len(items) == len(left) or found.max() + 1 == len(found):
            labels[items] = labels.max() + 1 + found
            break
    alone = np.flatnonzero(labels == ALONE)
    labels[alone] = labels.max() + 1 + np.arange(len(alone))
    return by_falling_size(labels)


def _linear_likeness(objective: Objective, labels: Array, workers: Workers) -> Loss:
    """The VI or Binder loss whose slopes at this estimate are in the ratio of the objective's."""
    if objective.loss.is_linear:
        return objective.loss
    clusters, step = Clusters.of(labels), 1e-6 * objective.whole_sum
    own, joint = (
        objective.terms[clusters.sizes].sum(),
        joint_sums(objective, clusters, workers.stop),
    )
    here, coarser, further = (
        objective.from_sums(objective.draw_sums, *sums).mean()
        for sums in ((own, joint), (own + step, joint), (own, joint - step))
    )
    ratio = (coarser - here) / (further - here) if further > here else 0.5
    name = "binder" if objective.loss.counts_pairs else "vi"
    return Loss(name, float(np.clip(2 - 2 * ratio, 0, 2)))


def _best_clusters(
    bands: Bands, sample: Array, found: Array, scale: float, loss: Loss, capped: bool
) -> Array:
    """Each item's choice among the sample's clusters, or `ALONE`."""

    def step(counts: Array) -> Array:
        return loss.term(scale * counts + 1) - loss.term(scale * counts)

    sizes = np.bincount(found)
    sizes = sizes if capped else sizes[sizes > 1][:MOST_PRICED]
    if not len(sizes):
        return np.full(bands.n_items, ALONE)
    kept = found < len(sizes)
    table = count_cells(0, sample[:, kept], found[kept])
    table["gain"] = 2 * step(table.pop("count").to_numpy()) / bands.n_draws
    meta = np.empty((len(sizes), 0), np.float32)
    gains = bands.total(partial(_price_tile, len(sizes)), table, meta)
    choose = partial(_least_costly, (2 - loss.a) * step(sizes), capped)
    return np.asarray(gains.map_blocks(choose, drop_axis=0, meta=np.empty(0, np.int32)))


def _least_costly(costs: Array, capped: bool, gains: Array) -> Array:
    net = costs[:, None].astype(np.float32) - gains
    return np.where(capped | (net.min(axis=0) < 0), net.argmin(axis=0), ALONE).astype(np.int32)


def _price_tile(n_clusters: int, table: pd.DataFrame, first_draw: int, tile: Array) -> Array:
    """``(cluster, item)`` gains from joining, summed over the tile's draws."""
    draws, rows = encode_tile(first_draw, tile)
    known = rows.reset_index(names="row").merge(table, on=ROW)
    n_blocks = -(-n_clusters // LANES)
    gains = simd.aligned_zeros((n_blocks, len(rows), LANES), np.float32)
    block, lane = np.divmod(known["cluster"].to_numpy(), LANES)
    gains[block, known["row"], lane] = known["gain"]
    sums = np.empty((n_blocks, draws.n_items, LANES), np.float32)
    for block_gains, block_sums in zip(gains, sums, strict=True):
        _sum_rows(draws.codes, draws.offsets, block_gains, block_sums)
    return sums.swapaxes(1, 2).reshape(-1, draws.n_items)[:n_clusters].copy()


@bare_kernel
def _sum_rows(codes: Array, offsets: Array, gains: Array, sums: Array) -> None:
    for item in range(len(codes)):
        total = simd.zeros_like(gains)
        for draw in range(codes.shape[1]):
            total = total + simd.load(gains, offsets[draw] + codes[item, draw])
        simd.store(sums, item, total)
