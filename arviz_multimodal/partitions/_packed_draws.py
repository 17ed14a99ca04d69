"""Sampled partitions in the one layout that every kernel reads."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from arviz_multimodal._runtime import Array, Workers, blocks, kernel

DRAWS_PER_TASK = 128
CELLS_PER_CALL = 128_000  # not a power of two, or the rows of a piece would collide in cache
WIDEST_LOOKUP = 2**14


@dataclass(frozen=True)
class Partitions:
    """Draws of a partition, stored item by item because that is how they are read.

    Each draw numbers its clusters from 0 in order of first appearance. A *row* is one cluster of
    one draw: item ``i`` of draw ``s`` lies in row ``offsets[s] + codes[i, s]``.
    """

    codes: Array  # (item, draw), in the smallest unsigned type that holds them
    offsets: Array  # (draw + 1,)
    row_sizes: Array  # (row,)

    @property
    def n_items(self) -> int:
        return self.codes.shape[0]

    @property
    def n_draws(self) -> int:
        return self.codes.shape[1]

    @cached_property
    def n_clusters(self) -> Array:
        """Number of clusters in each draw."""
        return np.diff(self.offsets)

    def draw(self, index: int) -> Array:
        return self.codes[:, index].astype(np.int64)

    def take(self, draws: Array) -> "Partitions":
        """The draws at these positions."""
        counts = self.n_clusters[draws]
        offsets = starts_of(counts)
        rows = np.repeat(self.offsets[draws] - offsets[:-1], counts) + np.arange(offsets[-1])
        return Partitions(self.codes.take(draws, axis=1), offsets, self.row_sizes[rows])

    def take_items(self, items: Array) -> "Partitions":
        """The draws restricted to these items."""
        return encode(self.codes[items].T, Workers(1, progressbar=False))


def encode(labels: Array, workers: Workers) -> Partitions:
    """Encode any ``(draw, item)`` integer array, a piece at a time so as never to copy it."""
    labels = np.asarray(labels)
    if labels.ndim != 2 or labels.size == 0 or labels.dtype.kind not in "iub":
        raise ValueError(
            "Labels must be a non-empty (draw, item) array of integers; "
            f"got shape {labels.shape} and dtype {labels.dtype}."
        )
    n_draws, n_items = labels.shape
    tasks = blocks(n_draws, DRAWS_PER_TASK)
    narrowed = workers.map(lambda draws: _narrow(labels[draws], workers.stop), tasks)
    most = max(min(span, n_items) for _, _, span in narrowed)
    codes = np.empty((n_items, n_draws), np.min_scalar_type(most - 1))

    def encode_block(task: int) -> Array:
        block, lowest, span = narrowed[task]
        lookup = np.full((len(block), span), -1, np.int32)
        sizes, seen = np.zeros_like(lookup), np.zeros(len(block), np.int32)
        for items in blocks(n_items, CELLS_PER_CALL // len(block)):
            check_stop(workers.stop)
            # Wrapping arithmetic is exact here, whatever the type, because the span is small.
            piece = np.subtract(
                block[:, items], lowest, dtype=np.uint32, casting="unsafe", order="C"
            )
            _number_clusters(piece, lookup, seen, sizes, codes[items], tasks[task].start)
        return sizes[:, : seen.max()].copy()

    sizes = workers.map(encode_block, range(len(tasks)), "Reading labels")
    counts = np.concatenate([np.count_nonzero(block, axis=1) for block in sizes])
    return Partitions(
        codes.astype(np.min_scalar_type(counts.max() - 1), copy=False),
        starts_of(counts),
        np.concatenate([block[block > 0] for block in sizes]).astype(np.int64),
    )


def by_falling_size(labels: Array) -> Array:
    """Renumber one partition from 0 by falling cluster size, then by first appearance."""
    _, first, inverse, sizes = np.unique(
        labels, return_index=True, return_inverse=True, return_counts=True
    )
    return np.argsort(np.lexsort((first, -sizes)))[inverse]


def spread_sample(length: int, size: int, rng: np.random.Generator) -> Array:
    """At most ``size`` positions, one from each of as many equal stretches of ``range(length)``."""
    if length <= size:
        return np.arange(length)
    edges = np.arange(size + 1) * length // size
    return rng.integers(edges[:-1], edges[1:])


def starts_of(counts: Array) -> Array:
    """Where each of several consecutive runs starts, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)


def check_stop(stop: Array) -> None:
    """Leave a worker's task once the caller has been interrupted."""
    if stop[0]:
        raise KeyboardInterrupt


def _narrow(block: Array, stop: Array) -> tuple[Array, Array, int]:
    """Labels that fit a lookup table, with their lowest value and their span."""
    lowest = block.min()
    span = int(block.max()) - int(lowest) + 1
    if span <= WIDEST_LOOKUP:
        return block, np.asarray(lowest), span
    ranks = []
    for draw in block:
        check_stop(stop)
        values, rank = np.unique(draw, return_inverse=True)
        ranks.append(rank.astype(np.min_scalar_type(len(values) - 1)))
    block = np.stack(ranks)
    return block, np.asarray(0), int(block.max()) + 1


@kernel
def _number_clusters(
    piece: Array, lookup: Array, seen: Array, sizes: Array, codes: Array, first_draw: int
) -> None:
    for item in range(piece.shape[1]):
        out = codes[item, first_draw:]
        for draw in range(piece.shape[0]):
            label = piece[draw, item]
            if lookup[draw, label] < 0:
                lookup[draw, label] = seen[draw]
                seen[draw] += 1
            code = np.uint32(lookup[draw, label])
            sizes[draw, code] += 1
            out[draw] = code
