"""Sampled partitions in the one layout that every kernel reads."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from arviz_multimodal._runtime import Array, Workers, blocks
from arviz_multimodal._runtime.simd import bare_kernel

DRAWS_PER_TASK = 128
ITEMS_PER_CALL = 4000  # not a power of two, or the rows of a piece would collide in cache
DRAWS_PER_STRIP = 32
WIDEST_LOOKUP = 2**14
CELL_WORK = 1.0  # nanoseconds that a pass over the draws takes for one item of one draw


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
        return encode(self.codes[items].T, Workers(1).for_work(0))


def encode(labels: Array, workers: Workers) -> Partitions:
    """Encode any ``(draw, item)`` integer array, a piece at a time so as never to copy it."""
    return encode_with_members(labels, workers)[0]


def encode_with_members(labels: Array, workers: Workers) -> tuple[Partitions, Array]:
    """The same, and the first item of each row."""
    labels = np.asarray(labels)
    if labels.ndim != 2 or labels.size == 0 or labels.dtype.kind not in "iub":
        raise ValueError(
            "Labels must be a non-empty (draw, item) array of integers; "
            f"got shape {labels.shape} and dtype {labels.dtype}."
        )
    n_draws, n_items = labels.shape
    tasks = blocks(n_draws, max(DRAWS_PER_TASK, DRAWS_PER_TASK * ITEMS_PER_CALL // 2 // n_items))
    narrowed = workers.for_work(labels.nbytes / 16).map(
        lambda draws: _narrow(labels[draws], workers.stop), tasks
    )
    widest = max(span for _, _, span in narrowed)
    codes = np.empty((n_items, n_draws), np.min_scalar_type(widest - 1))

    def encode_block(task: int) -> tuple[Array, Array, Array]:
        block, lowest, span = narrowed[task]
        lookup, sizes, members = np.zeros((3, len(block) * span), np.uint32)
        seen = np.zeros(len(block), np.int64)
        for items in blocks(n_items, ITEMS_PER_CALL):
            check_stop(workers.stop)
            # Wrapping arithmetic is exact here, whatever the type, because the span is small.
            piece = np.subtract(
                block[:, items], lowest, dtype=codes.dtype, casting="unsafe", order="C"
            )
            corner = items.start, tasks[task].start
            _number_clusters(piece, lookup, sizes, members, seen, codes, *corner)
        slots = np.flatnonzero(sizes)
        in_order = np.empty_like(slots)
        in_order[np.repeat(seen.cumsum() - seen, seen) + lookup[slots]] = slots
        return seen, sizes[in_order], members[in_order]

    sized = workers.for_work(CELL_WORK * labels.size)
    parts = sized.map(encode_block, range(len(tasks)), "Reading labels")
    counts, sizes, members = (np.concatenate(p, dtype=np.int64) for p in zip(*parts, strict=True))
    codes = codes.astype(np.min_scalar_type(counts.max() - 1), copy=False)
    return Partitions(codes, starts_of(counts), sizes), members


def by_falling_size(labels: Array) -> Array:
    """Renumber one partition from 0 by falling cluster size, then by first appearance."""
    if labels.dtype.kind != "i" or labels.min() < 0 or labels.max() > 4 * len(labels):
        labels = np.unique(labels, return_inverse=True)[1]
    sizes = np.bincount(labels)
    first = np.full(len(sizes), len(labels))
    np.minimum.at(first, labels, np.arange(len(labels)))
    return np.lexsort((first, -sizes)).argsort()[labels]


def spread_sample(length: int, size: int, rng: np.random.Generator) -> Array:
    """At most ``size`` positions, one from each of as many equal stretches of ``range(length)``."""
    if length <= size:
        return np.arange(length)
    edges = np.arange(size + 1) * length // size
    return rng.integers(edges[:-1], edges[1:])


def starts_of(counts: Array) -> Array:
    """Where each of several consecutive runs starts, and where the last one ends."""
    starts = np.zeros(len(counts) + 1, np.int64)
    counts.cumsum(out=starts[1:])
    return starts


def check_stop(stop: Array) -> None:
    """Leave a worker's task once the caller has been interrupted."""
    if stop[0]:
        raise KeyboardInterrupt


def _narrow(block: Array, stop: Array) -> tuple[Array, Array, int]:
    """Labels that fit a lookup table, with their lowest value and their span."""
    lowest = block.min()
    span = int(block.max()) - int(lowest) + 1
    if span <= min(WIDEST_LOOKUP, max(256, 8 * block.shape[1])):
        return block, np.asarray(lowest), span
    ranks = []
    for draw in block:
        check_stop(stop)
        values, rank = np.unique(draw, return_inverse=True)
        ranks.append(rank.astype(np.min_scalar_type(len(values) - 1)))
    block = np.stack(ranks)
    return block, np.asarray(0), int(block.max()) + 1


@bare_kernel
def _number_clusters(
    piece: Array,
    lookup: Array,
    sizes: Array,
    members: Array,
    seen: Array,
    codes: Array,
    first_item: int,
    first_draw: int,
) -> None:
    """The tables have a slot for each label of each draw. Unsigned indices need no wrapping."""
    span = np.uint64(len(lookup) // len(piece))
    for low in range(0, len(piece), DRAWS_PER_STRIP):
        high = min(low + DRAWS_PER_STRIP, len(piece))
        for position in range(np.uint64(piece.shape[1])):
            item = np.uint64(first_item) + position
            for draw in range(np.uint64(low), np.uint64(high)):
                slot = draw * span + piece[draw, position]
                size = sizes[slot]
                if size == 0:
                    lookup[slot], members[slot] = seen[draw], item
                    seen[draw] += 1
                sizes[slot] = size + 1
                codes[item, np.uint64(first_draw) + draw] = lookup[slot]
