"""Labels as bits: a word holds one binary digit of an item's label, for 64 draws."""

import numpy as np

from arviz_multimodal._runtime import Array, Workers, blocks, simd
from arviz_multimodal._runtime.simd import LANES, bare_kernel
from arviz_multimodal.partitions._packed_draws import encode

GROUP = 2 * LANES  # items whose words lie side by side
CELLS_PER_TASK = 2**18
CELL_WORK = 0.5  # nanoseconds
# Comparing a needless plane of this many items takes as long as numbering the clusters afresh.
ITEMS_WORTH_ENCODING = 2500


def bit_planes(labels: Array, workers: Workers) -> Array:
    """``(group, word, plane, item)`` bits of ``(draw, item)`` integers. Padding never differs."""
    n_draws, n_items = labels.shape
    labels, lowest, span = _compact(labels, workers)
    shape = -(-n_items // GROUP), -(-n_draws // 64), max(span.bit_length(), 1), GROUP
    lanes = simd.aligned_zeros(shape, np.uint64)

    def pack(draws: slice) -> None:
        piece = np.zeros((64 * -(-len(labels[draws]) // 64), GROUP * len(lanes)), np.uint8)
        by_item = np.empty_like(piece[:8])
        eights, bits = piece.view(np.uint64), by_item.view(np.uint64)
        # Wrapping arithmetic is exact here, whatever the type, because the span is small.
        digits = np.subtract(
            labels[draws], lowest, dtype=np.min_scalar_type(span), casting="unsafe"
        )
        for first_plane in range(0, shape[2], 8):
            piece[: len(digits), :n_items] = digits >> first_plane if first_plane else digits
            _pack(eights, draws.start // 64, first_plane, bits, by_item, lanes)

    tasks = blocks(n_draws, 64 * max(CELLS_PER_TASK // (64 * n_items), 1))
    workers.for_work(CELL_WORK * labels.size).map(pack, tasks)
    return lanes


def _compact(labels: Array, workers: Workers) -> tuple[Array, Array, int]:
    """The same partitions in few planes, with their lowest label and the span above it."""
    lowest = np.asarray(labels.min())
    span = int(labels.max()) - int(lowest)
    needless = span.bit_length() - (len(np.unique(labels[-1])) - 1).bit_length()
    if span < 256 and needless * labels.shape[1] < ITEMS_WORTH_ENCODING:
        return labels, lowest, span
    codes = encode(labels, workers).codes
    return codes.T, np.asarray(0), int(codes.max())


@bare_kernel
def _pack(
    piece: Array, first_word: int, first_plane: int, bits: Array, by_item: Array, lanes: Array
) -> None:
    """Eight draws make a byte of each word. An entry of ``piece`` or ``bits`` is eight items.

    ``by_item`` is ``bits`` as bytes.
    """
    lowest_bits = np.uint64(0x0101010101010101)
    for plane in range(first_plane, min(first_plane + 8, lanes.shape[2])):
        digit = np.uint64(plane - first_plane)
        for word in range(len(piece) // 64):
            for byte in range(8):
                rows, out = piece[64 * word + 8 * byte :], bits[byte]
                for items in range(len(out)):
                    total = np.uint64(0)
                    for draw in range(8):
                        total |= (rows[draw, items] >> digit & lowest_bits) << np.uint64(draw)
                    out[items] = total
            for group in range(len(lanes)):
                for item in range(GROUP):
                    total = np.uint64(0)
                    for byte in range(8):
                        part = np.uint64(by_item[byte, np.uint64(GROUP * group + item)])
                        total |= part << np.uint64(8 * byte)
                    lanes[group, np.uint64(first_word + word), np.uint64(plane), item] = total
