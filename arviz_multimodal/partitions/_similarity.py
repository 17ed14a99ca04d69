"""The posterior similarity matrix: how often each pair of items shares a cluster.

Labels are split into bit planes, 64 draws to a word. Two items are apart in the draws where any
plane differs, so one bit count settles 64 draws.
"""

from typing import Any

import numpy as np

from arviz_multimodal._runtime import Array, Workers, blocks, kernel, simd
from arviz_multimodal._runtime.simd import LANES
from arviz_multimodal.errors import TooLargeError
from arviz_multimodal.partitions._packed_draws import encode

MAX_BYTES = 2 * 2**30
ITEMS_PER_TILE = 2048
ITEMS_PER_PACKING = 4096
ROWS_PER_TASK = 64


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
    n_items, n_draws = codes.shape
    planes = _bit_planes(codes, int(codes.max()))
    lanes = _in_lanes(planes)
    shares = np.empty((n_items, n_items))
    workers.map(
        lambda rows: _count_together(planes[rows], lanes, n_draws, float(n_draws), shares[rows]),
        blocks(n_items, ROWS_PER_TASK),
        "Similarity",
    )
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
        codes = encode(np.hstack([left, right]), Workers(1, progressbar=False)).codes
        planes = _bit_planes(codes, int(codes.max()))
        _count_together(planes[:n_left], _in_lanes(planes[n_left:]), n_draws, 1.0, counts[0])
    return counts


def _bit_planes(codes: Array, largest: int) -> Array:
    """``(item, word, plane)`` bits. The draws that pad the last word never differ."""
    n_items, n_draws = codes.shape
    n_planes, n_words = max(largest.bit_length(), 1), -(-n_draws // 64)
    packed = np.zeros((n_planes, n_items, 8 * n_words), np.uint8)
    for items in blocks(n_items, ITEMS_PER_PACKING):
        for plane in range(n_planes):
            bits = np.packbits(codes[items] & (1 << plane), axis=1)
            packed[plane, items, : bits.shape[1]] = bits
    return packed.view(np.uint64).transpose(1, 2, 0).copy()


def _in_lanes(planes: Array) -> Array:
    """``(group, word, plane, half, lane)``: a vector holds one word of neighbouring items."""
    n_items, n_words, n_planes = planes.shape
    padded = np.pad(planes, [(0, -n_items % (2 * LANES)), (0, 0), (0, 0)])
    grouped = padded.reshape(-1, 2 * LANES, n_words * n_planes).swapaxes(1, 2)
    lanes = simd.aligned_zeros(grouped.shape, np.uint64)
    lanes[:] = grouped
    return lanes


def _in_words(n_bytes: float) -> str:
    power = min(int(max(n_bytes, 1)).bit_length() - 1, 40) // 10
    return f"{n_bytes / 1024**power:.4g} {('bytes', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


@kernel
def _count_together(planes: Array, lanes: Array, n_draws: int, divisor: float, out: Array) -> None:
    n_rows, n_words, n_planes = planes.shape
    apart = np.zeros(2 * LANES, np.uint64)
    for group in range(len(lanes)):
        first = 2 * LANES * group
        for row in range(n_rows):
            low = high = simd.zeros_like(lanes)
            index = 2 * group * n_words * n_planes
            for word in range(n_words):
                low_marks = high_marks = simd.zeros_like(lanes)
                for plane in range(n_planes):
                    bits = planes[row, word, plane]
                    low_marks = simd.mark_differences(low_marks, simd.load(lanes, index), bits)
                    index += 1
                    high_marks = simd.mark_differences(high_marks, simd.load(lanes, index), bits)
                    index += 1
                low = simd.add_bit_counts(low, low_marks)
                high = simd.add_bit_counts(high, high_marks)
            simd.store(apart, 0, low)
            simd.store(apart, 1, high)
            strip = out[row, first : first + 2 * LANES]
            for lane in range(len(strip)):
                strip[lane] = (n_draws - np.int64(apart[lane])) / divisor
