"""The posterior similarity matrix: how often each pair of items shares a cluster.

Labels are split into bit planes, 64 draws to a word. Two items are apart in the draws where any
plane differs, so one bit count settles 64 draws.
"""

from typing import Any

import numpy as np

from arviz_multimodal._runtime import Array, Workers, blocks, inlined, simd
from arviz_multimodal._runtime.simd import LANES, bare_kernel
from arviz_multimodal.errors import TooLargeError
from arviz_multimodal.partitions._packed_draws import encode

MAX_BYTES = 2 * 2**30
ITEMS_PER_TILE = 2048
CELLS_PER_PACKING = 2**18
ROWS_PER_TASK = 128
GROUP = 2 * LANES  # items that are compared with one item at once
WORD_WORK, PAIR_WORK = 0.05, 1.5  # nanoseconds


def check_room(n_items: int, max_bytes: float, purpose: str, advice: str) -> None:
    """Refuse a dense item by item matrix that is over the limit."""
    needed = 8 * n_items**2
    if needed > max_bytes:
        raise TooLargeError(
            f"{purpose} would take {_in_words(needed)} for {n_items:,} items, over the limit of "
            f"{_in_words(max_bytes)}. {advice}"
        )


def dense_similarity(codes: Array, workers: Workers) -> Array:
    """Share of draws joining each pair of items, from ``(item, draw)`` codes."""
    return _together(codes, codes.shape[1], np.float64, workers)


def pair_counts(codes: Array, workers: Workers) -> Array:
    """The same as numbers of draws."""
    return _together(codes, 1, np.int32, workers)


def _together(codes: Array, divisor: int, dtype: type, workers: Workers) -> Array:
    n_items, n_draws = codes.shape
    lanes = _bit_planes(codes, workers)
    shares: Array = np.empty((n_items, n_items), dtype)

    def fill(rows: slice) -> None:
        apart = np.empty((GROUP, GROUP), np.uint64)
        bounds = rows.start, rows.stop, n_draws, float(divisor)
        _count_together(lanes, lanes, True, *bounds, apart, shares)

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
        serial = Workers(1).for_work(0)
        codes = encode(np.hstack([left, right]), serial).codes
        sides = (_bit_planes(part, serial, int(codes.max())) for part in np.split(codes, [n_left]))
        apart = np.empty((GROUP, GROUP), np.uint64)
        _count_together(*sides, False, 0, n_left, n_draws, 1.0, apart, counts[0])
    return counts


def _bit_planes(codes: Array, workers: Workers, largest: int | None = None) -> Array:
    """``(group, word, plane, item)`` bits. The draws that pad the last word never differ."""
    n_items, n_draws = codes.shape
    n_planes = max(int(largest or codes.max()).bit_length(), 1)
    n_words = -(-n_draws // 64)
    lanes = simd.aligned_zeros((-(-n_items // GROUP), n_words, n_planes, GROUP), np.uint64)

    def pack(groups: slice) -> None:
        part = codes[GROUP * groups.start : GROUP * groups.stop]
        packed = np.zeros((n_planes, GROUP * len(lanes[groups]), 8 * n_words), np.uint8)
        for plane in range(n_planes):
            bits = np.packbits(part & (1 << plane), axis=1)
            packed[plane, : len(part), : bits.shape[1]] = bits
        words = packed.view(np.uint64).reshape(n_planes, -1, GROUP, n_words)
        lanes[groups] = words.transpose(1, 3, 0, 2)

    tasks = blocks(len(lanes), CELLS_PER_PACKING // (GROUP * n_draws))
    workers.for_work(0.1 * n_planes * codes.size).map(pack, tasks)
    return lanes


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
    out: Array,
) -> None:
    """Some rows of ``out``, a square at a time.

    If ``mirrored``, squares below the diagonal serve above it too. Those rows come earlier, so
    each task pays for the first touch of its own memory alone.
    """
    n_words, n_planes = left.shape[1:3]
    for other in range(-(-end_row // GROUP) if mirrored else len(right)):
        column = GROUP * other
        width = min(GROUP, out.shape[1] - column)
        for row in range(max(first_row, column * mirrored), end_row, GROUP):
            height = min(GROUP, end_row - row)
            _count_apart(left[row // GROUP], right[other], n_words, n_planes, apart)
            for i in range(height):
                strip = out[row + i, column:]
                for j in range(width):
                    strip[j] = np.int32(n_draws - np.int64(apart[i, j])) / divisor
            for j in range(width if mirrored else 0):
                strip = out[column + j, row:]
                for i in range(height):
                    strip[i] = np.int32(n_draws - np.int64(apart[i, j])) / divisor


@inlined
def _count_apart(left: Array, right: Array, n_words: int, n_planes: int, apart: Array) -> None:
    """Two items against a group, so that each vector that is loaded serves twice."""
    for item in range(0, GROUP, 2):
        a = b = c = d = simd.zeros_like(right)
        for word in range(n_words):
            p = q = r = s = simd.zeros_like(right)
            for plane in range(n_planes):
                index = 2 * (word * n_planes + plane)
                low, high = simd.load(right, index), simd.load(right, index + 1)
                one, two = left[word, plane, item], left[word, plane, np.uint64(item + 1)]
                p, q = simd.mark_differences(p, low, one), simd.mark_differences(q, high, one)
                r, s = simd.mark_differences(r, low, two), simd.mark_differences(s, high, two)
            a, b = simd.add_bit_counts(a, p), simd.add_bit_counts(b, q)
            c, d = simd.add_bit_counts(c, r), simd.add_bit_counts(d, s)
        simd.store(apart, 2 * item, a)
        simd.store(apart, 2 * item + 1, b)
        simd.store(apart, 2 * item + 2, c)
        simd.store(apart, 2 * item + 3, d)
