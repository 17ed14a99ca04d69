"""Passes over (sample, ...) arrays a block of draws at a time, in memory or through Dask."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from arviz_multimodal._runtime import Array, Result, Workers, blocks

TASK_ENTRIES = 1 << 19
SHORT_PASS = 4 * TASK_ENTRIES  # a few milliseconds: over before a second core would take it up
# Blocks that are not copied need not fit the cache. Each costs the threads turns at the GIL.
UNCOPIED_ENTRIES = 4 * TASK_ENTRIES


def is_lazy(values: Any) -> bool:
    return hasattr(values, "dask")


def entries_per_draw(arrays: Sequence[Array]) -> int:
    return max(1, sum(math.prod(array.shape[1:]) for array in arrays))


def scan(
    function: Callable[..., Result],
    arrays: Sequence[Array],
    workers: Workers,
    label: str = "",
    *,
    work: int = 0,
    copies: bool = True,
) -> Iterable[Result]:
    """``function(*blocks)`` for consecutive blocks of draws.

    ``work`` is the cost of one draw, counted in array entries, where its size understates that.
    Dask sends ``function`` to its workers, so it should not hold large arrays.
    """
    if any(map(is_lazy, arrays)):
        import dask

        chunks = zip(*(array.to_delayed().ravel() for array in _same_chunks(arrays)), strict=True)
        task = dask.delayed(function, traverse=False)
        return dask.compute(*(task(*chunk) for chunk in chunks))
    work = work or entries_per_draw(arrays)

    def on_block(rows: slice) -> Result:
        return function(*(array[rows] for array in arrays))

    return _each_block(on_block, len(arrays[0]), work, copies, workers, label)


def convert(
    function: Callable[..., Array],
    arrays: Sequence[Array],
    shape: Sequence[int],
    dtype: Any,
    workers: Workers,
    label: str = "",
    *,
    work: int = 0,
    copies: bool = True,
) -> Array:
    """The (sample, *shape) array of ``function(*blocks)``. It is lazy if any input is.

    Unless it ``copies``, the function takes a block of the result to write to, as ``out``.
    """
    work = max(work, entries_per_draw(arrays), math.prod(shape))

    def fill(result: Array, inputs: Sequence[Array], rows: slice) -> None:
        if copies:
            result[rows] = function(*(array[rows] for array in inputs))
        else:
            function(*(array[rows] for array in inputs), out=result[rows])

    def convert_chunk(*inputs: Array) -> Array:
        result = np.empty((len(inputs[0]), *shape), dtype)
        for rows in blocks(len(result), TASK_ENTRIES // work):
            fill(result, inputs, rows)
        return result

    if any(map(is_lazy, arrays)):
        return _convert_lazily(convert_chunk, _same_chunks(arrays, work), shape, dtype)
    result = np.empty((len(arrays[0]), *shape), dtype)
    list(_each_block(partial(fill, result, arrays), len(result), work, copies, workers, label))
    return result


def _each_block(
    function: Callable[[slice], Result],
    n_draws: int,
    work: int,
    copies: bool,
    workers: Workers,
    label: str,
) -> Iterable[Result]:
    n_tasks = math.ceil(n_draws * work / (TASK_ENTRIES if copies else UNCOPIED_ENTRIES))
    n_tasks += n_tasks % 2 * (n_tasks > 1)  # so that two cores end together
    tasks = blocks(n_draws, math.ceil(n_draws / max(n_tasks, 1)))
    if n_draws * work < SHORT_PASS:
        return map(function, tasks)
    return workers.stream(function, tasks, label)


def spaced_rows(n_draws: int, most: int) -> Array:
    """At most this many evenly spaced positions."""
    if n_draws <= most:
        return np.arange(n_draws)
    return np.linspace(0, n_draws - 1, min(n_draws, most)).round().astype(np.intp)


def take_rows(arrays: Sequence[Array], rows: Any) -> list[Array]:
    """These draws of each array, in memory."""
    return [np.asarray(array[rows]) for array in arrays]


def _same_chunks(arrays: Sequence[Any], work: int = 0) -> list[Any]:
    """Dask arrays cut at the same draws, and along no other axis."""
    import dask.array
    from dask.utils import parse_bytes

    work = max(work, entries_per_draw(arrays))
    limit = parse_bytes(dask.config.get("array.chunk-size")) // (8 * work)
    largest = max(filter(is_lazy, arrays), key=lambda array: array.size)
    cuts = tuple(p.stop - p.start for chunk in largest.chunks[0] for p in blocks(chunk, limit))
    return [
        array.rechunk((cuts, *array.shape[1:]))
        if is_lazy(array)
        else dask.array.from_array(array, (cuts, *array.shape[1:]))
        for array in arrays
    ]


def _convert_lazily(
    function: Callable[..., Array], arrays: Sequence[Any], shape: Sequence[int], dtype: Any
) -> Array:
    import dask.array

    arguments = []
    for number, array in enumerate(arrays):
        arguments += [array, ("sample", *(f"{number}.{axis}" for axis in range(1, array.ndim)))]
    new_axes = {f"result.{axis}": size for axis, size in enumerate(shape)}
    meta = np.empty((0,) * (1 + len(shape)), dtype)
    return dask.array.blockwise(
        function, ("sample", *new_axes), *arguments, new_axes=new_axes, concatenate=True, meta=meta
    )
