"""A checksum at the speed of memory."""

import zlib

import numpy as np

from arviz_multimodal._runtime import Array, kernel

FEWEST_BYTES = 1 << 20  # of fewer, CRC-32 is done before a kernel is loaded


def checksum(values: Array, earlier: int = 0) -> int:
    """Of a contiguous array's bytes, following on from an earlier sum."""
    data = values.reshape(-1).view(np.uint8)
    if len(data) >= FEWEST_BYTES:
        words, rest = np.split(data, [len(data) // 8 * 8])
        words = words.view(np.uint64)
        words.flags.writeable = False  # so that one variant is compiled
        data = np.append(np.array([_mixed_sum(words)], np.uint64).view(np.uint8), rest)
    return zlib.crc32(data.data, earlier)


@kernel
def _mixed_sum(words: Array) -> np.uint64:
    """Each word is scrambled one to one, by its place, so a change of any one changes the sum."""
    total, place = np.uint64(0), np.uint64(0)
    for at in range(len(words)):
        place += np.uint64(0x9E3779B97F4A7C15)
        word = words[at] ^ place
        word = (word ^ (word >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
        total += word ^ (word >> np.uint64(32))
    return total
