"""Short vectors for kernels, where LLVM finds no vector form of a loop by itself.

Each function here is written plainly, on arrays of `LANES` numbers. That form serves when the JIT
is off, or when a release of numba breaks `llvm_vectors`; otherwise kernels get its twin from there.
Vectors of floats also take ``+``, ``-`` and ``*``.
"""

import functools
import math
from typing import Any

import numpy as np

from arviz_multimodal._runtime.kernels import (
    CONFIG,
    Array,
    Function,
    cache_name,
    compiled,
    note_compiled,
    stand_for,
    subroutine,
)

try:
    from arviz_multimodal._runtime import llvm_vectors

    note_compiled(llvm_vectors.__name__)
except Exception:  # whatever a change to a private API may raise
    llvm_vectors = None  # type: ignore[assignment]

LANES = 16
CACHE_LINE = 64
PREFETCHED_CODES = 1024


def bare_kernel(function: Function) -> Any:
    """A kernel that allocates nothing, and so can do without reference counts.

    Those would cost more than the work on one item, and make threads that share the draws wait on
    each other. Plain vectors do allocate, so the choice waits for the first call. Other kernels
    cannot call it.
    """
    name = cache_name(function)

    @functools.cache
    def chosen() -> Function:
        if has_fast_vectors():
            return compiled(function, name, _nrt=False)
        return compiled(function, f"{name}_plain")

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        return chosen()(*arguments)

    return call


@functools.cache
def has_fast_vectors() -> bool:
    """Whether the fast twins compile, and give the right answers."""
    if CONFIG.DISABLE_JIT or llvm_vectors is None:
        return False
    bits = np.full(LANES, 6, np.uint64)
    try:
        trial = compiled(_use_every_twin, cache_name(_use_every_twin), _nrt=False)
        total = trial(np.ones(LANES), bits)
    except Exception:  # as above
        return False
    return total == 2 * LANES and bool((bits == 8).all())


def _use_every_twin(ones: Array, bits: Array) -> float:
    llvm_vectors.prefetch_entry(bits, 0)
    sixes = llvm_vectors.load(bits, 0)
    fives = llvm_vectors.mark_differences(llvm_vectors.zeros_like(bits), sixes, np.uint64(3))
    llvm_vectors.store(bits, 0, llvm_vectors.add_bit_counts(sixes, fives))
    one = llvm_vectors.load(ones, 0)
    return llvm_vectors.total(llvm_vectors.repeat(2.0) * one + one - one)


def _twinned(plain: Function) -> Function:
    """In kernels, stand for the function of the same name in `llvm_vectors`."""

    def choose(*_: Any) -> Any:
        return getattr(llvm_vectors, plain.__name__) if has_fast_vectors() else plain

    return stand_for(plain, choose)


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> Array:
    """Zeros whose vectors never straddle a cache line. Untouched pages take no memory."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(n_bytes + CACHE_LINE, np.uint8)
    start = -buffer.ctypes.data % CACHE_LINE
    return buffer[start : start + n_bytes].view(dtype).reshape(shape)


@_twinned
def load(array: Array, index: Any) -> Any:
    """Vector number ``index`` of a contiguous array."""
    start = LANES * np.int64(index)
    return array.reshape(-1)[start : start + LANES].copy()


@_twinned
def store(array: Array, index: Any, vector: Any) -> None:
    """Write vector number ``index`` of a contiguous array."""
    entries, start = array.reshape(-1), LANES * np.int64(index)
    for lane in range(LANES):
        entries[start + lane] = vector[lane]


@_twinned
def zeros_like(array: Array) -> Any:
    """A vector of zeros of the array's type."""
    return np.zeros(LANES, array.dtype)


@_twinned
def repeat(number: Any) -> Any:
    """A vector with this number in every lane."""
    return np.full(LANES, number)


@_twinned
def total(vector: Any) -> Any:
    """The sum of a vector of floats."""
    return vector.sum()


@_twinned
def mark_differences(marks: Any, vector: Any, word: Any) -> Any:
    return marks | (vector ^ word)


@_twinned
def add_bit_counts(totals: Any, vector: Any) -> Any:
    """``totals`` plus the number of set bits in each lane."""
    totals, one = totals.copy(), np.ones_like(vector)
    while vector.any():
        totals += vector & one
        vector = vector >> one
    return totals


@_twinned
def prefetch_entry(array: Array, index: int) -> None:
    """Start loading an entry of a contiguous array."""


@subroutine
def prefetch(codes: Array, item: int, first: int, count: int) -> None:
    """Start loading some of an item's codes, as the processor cannot guess which item is next."""
    start = item * codes.shape[1] + first
    for index in range(start, start + min(count, PREFETCHED_CODES), CACHE_LINE):
        prefetch_entry(codes, index)
