"""The posterior similarity matrix: how often each pair of items shares a cluster.

Labels are split into bit planes, 64 draws to a word. Two items are apart in the draws where any
plane differs, so one bit count settles 64 draws.
"""

from typing import Any

import numpy as np

from arviz_multimodal._runtime import Array, Workers, blocks, inlined, simd
from arviz_multimodal._runtime.simd import CACHE_LINE, bare_kernel
from arviz_multimodal.errors import TooLargeError
from arviz_multimodal.partitions._bit_planes import GROUP, bit_planes

MAX_BYTES = 2 * 2**30
ITEMS_PER_TILE = 2048
ROWS_PER_TASK = 128
WORD_WORK, PAIR_WORK = 0.15, 1.5  # nanoseconds


def check_room(n_items: int, max_bytes: float, purpose: str, advice: str) -> None:
    """Refuse a dense item by item matrix that is over the limit."""
    needed = 8 * n_items**2
    if needed > max_bytes:
        raise TooLargeError(
            f"{purpose} would take {_in_words(needed)} for {n_items:,} items, over the limit of "
            f"{_in_words(max_bytes)}. {advice}"
        )


def dense_similarity(labels: Array, workers: Workers) -> Array:
    """Share of draws joining each pair of items, from ``(draw, item)`` integers."""
    return _together(labels, len(labels), np.float64, workers)


def pair_counts(labels: Array, workers: Workers) -> Array:
    """The same as numbers of draws."""
    return _together(labels, 1, np.int32, workers)


def _together(labels: Array, divisor: int, dtype: type, workers: Workers) -> Array:
    n_draws, n_items = labels.shape
    lanes = bit_planes(labels, workers)
    shares: Array = np.empty((n_items, n_items), dtype)

    def fill(rows: slice) -> None:
        bounds = rows.start, rows.stop, n_draws, float(divisor)
        _count_together(lanes, lanes, True, *bounds, *_room_for_square(dtype), shares)

    sized = workers.for_work(n_items**2 * (PAIR_WORK + WORD_WORK * lanes.shape[1] * lanes.shape[2]))
    sized.map(fill, blocks(n_items, ROWS_PER_TASK), "Similarity")
    return shares


def lazy_similarity(labels: Any) -> Any:
    """The same in tiles, as a Dask array, from a Dask array of ``(draw, item)`` integers."""
    import dask.array

    labels = labels.rechunk({1: ITEMS_PER_TILE})
    # One term for each chunk of draws, so that no task needs all draws of its items.
    terms = dask.array.blockwise(
        _tile_counts,
        "sij",
        labels,
        "si",
        labels,
        "sj",
        adjust_chunks={"s": 1},
        meta=np.empty((0, 0, 0)),
    )
    return terms.sum(axis=0) / labels.shape[0]


def _tile_counts(left: Array, right: Array) -> Array:
    n_draws, n_left = left.shape
    counts = np.zeros((1, n_left, right.shape[1]))
    if n_draws:
        gap = np.repeat(left[:, :1], -n_left % GROUP, axis=1)  # so that ``right`` starts a group
        lanes = bit_planes(np.hstack([left, gap, right]), Workers(1).for_work(0))
        sides = np.split(lanes, [-(-n_left // GROUP)])
        _count_together(*sides, False, 0, n_left, n_draws, 1.0, *_room_for_square(float), counts[0])
    return counts


def _room_for_square(dtype: type) -> tuple[Array, Array]:
    return np.empty((GROUP, GROUP), np.uint64), np.empty((GROUP, GROUP), dtype)


def _in_words(n_bytes: float) -> str:
    power = min(int(max(n_bytes, 1)).bit_length() - 1, 40) // 10
    return f"{n_bytes / 1024**power:.4g} {('bytes', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


@bare_kernel
def _count_together(
    left: Array,
    right: Array,
    mirrored: bool,
    first_row: int,
    end_row: int,
    n_draws: int,
    divisor: float,
    apart: Array,
    square: Array,
    out: Array,
) -> None:
    """Some rows of ``out``, a square at a time.

    If ``mirrored``, squares below the diagonal serve above it too. Those rows come earlier, so
    each task pays for the first touch of its own memory alone.
    """
    for other in range(-(-end_row // GROUP) if mirrored else len(right)):
        column = GROUP * other
        width = min(GROUP, out.shape[1] - column)
        for row in range(max(first_row, column * mirrored), end_row, GROUP):
            height = min(GROUP, end_row - row)
            for i in range(0, height, 2):
                for near in range(i, i + 2):  # the counting hides the wait for memory
                    _prefetch_strip(out, row + near, column)
                    _prefetch_strip(out, column + near, row)
                _count_apart(left[row // GROUP], i, right[other], apart)
            for i in range(height):
                for j in range(GROUP):
                    square[i, j] = np.int32(n_draws - np.int64(apart[i, j])) / divisor
                strip = out[row + i, column:]
                for j in range(width):
                    strip[j] = square[i, j]
            for j in range(width if mirrored else 0):
                strip = out[column + j, row:]
                for i in range(height):
                    strip[i] = square[i, j]


@inlined
def _prefetch_strip(out: Array, row: int, column: int) -> None:
    start = row * out.shape[1] + column
    for index in range(start, start + GROUP + 1, CACHE_LINE // out.itemsize):
        simd.prefetch_entry(out, index)


@inlined
def _count_apart(left: Array, item: int, right: Array, apart: Array) -> None:
    """An item and the next against one vector at a time. More would overflow AVX2's registers."""
    n_words, n_planes = left.shape[:2]
    for half in range(2):
        first = second = simd.zeros_like(right)
        for word in range(n_words):
            p = q = simd.zeros_like(right)
            for plane in range(n_planes):
                others = simd.load(right, 2 * (word * n_planes + plane) + half)
                p = simd.mark_differences(p, others, left[word, plane, np.uint64(item)])
                q = simd.mark_differences(q, others, left[word, plane, np.uint64(item + 1)])
            first, second = simd.add_bit_counts(first, p), simd.add_bit_counts(second, q)
        simd.store(apart, 2 * item + half, first)
        simd.store(apart, 2 * item + 2 + half, second)
