"""Labels that Dask holds, cut so that a pass over them needs little memory however they are stored.

A band is a run of draws, and a tile is a band's labels for a run of items. Everything that a pass
computes is a sum over tiles. Bands are read one after another, so that a store which keeps whole
draws together is never turned inside out.
"""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from arviz_multimodal._runtime import Array, Workers, blocks
from arviz_multimodal.partitions._packed_draws import (
    Partitions,
    encode_with_members,
    spread_sample,
)

MOST_LOADED_CELLS = 2**26  # of draws by items; fewer are simply read into memory
SAMPLED_CELLS, SAMPLED_ITEMS = 2**24, (2_000, 50_000)
BAND_BYTES, TILE_BYTES = 2**28, 2**25
BAND_DEPTH = 32  # bytes for each item, or adding up the bands would cost more than reading them
MOST_BAND_DRAWS, MOST_TILE_ITEMS = 512, 2**18
ITEMS_PER_GRAPH = 2**21  # whose labels stay under the size of graph at which Dask warns

ROW = ["draw", "label"]  # what names a row in every tile


def sample_size(n_draws: int) -> int:
    return int(np.clip(SAMPLED_CELLS // n_draws, *SAMPLED_ITEMS))


def is_worth_streaming(n_draws: int, n_items: int) -> bool:
    return n_draws * n_items > MOST_LOADED_CELLS and n_items > 2 * sample_size(n_draws)


class Bands:
    """A Dask array of ``(draw, item)`` integers, or only its draws at the rising ``rows``."""

    def __init__(self, labels: Any, rng: np.random.Generator, rows: Array | None = None) -> None:
        self._labels, self.n_items = labels, labels.shape[1]
        self._rows = np.arange(len(labels)) if rows is None else rows
        self.n_draws = len(self._rows)
        self.sampled_items = spread_sample(self.n_items, sample_size(len(labels)), rng)
        deepest = max(BAND_BYTES // self.n_items, BAND_DEPTH) // labels.itemsize
        self._runs = _joined(labels.chunks[0], min(deepest, MOST_BAND_DRAWS))
        depth = max(run.stop - run.start for run in self._runs) * labels.itemsize
        widest, stored = int(np.clip(TILE_BYTES // depth, 1, MOST_TILE_ITEMS)), labels.chunksize[1]
        n_pieces = -(-stored // widest)
        self._width = widest // stored * stored or -(-stored // n_pieces)

    @cached_property
    def sample(self) -> Array:
        """The labels of `sampled_items`."""
        return self.read_items(self.sampled_items)

    def read_items(self, items: Array) -> Array:
        return np.asarray(self._labels[:, items])[self._rows]

    def draw(self, index: int) -> Array:
        return np.asarray(self._labels[self._rows[index]])

    def to_workers(self, values: Array) -> Any:
        """A value for each item, cut like the tiles and sent ahead of the graphs that use it."""
        import dask.array

        pieces = blocks(self.n_items, max(ITEMS_PER_GRAPH // self._width, 1) * self._width)
        return dask.array.concatenate(
            [dask.array.from_array(values[p], self._width, name=False).persist() for p in pieces]
        )

    def stack(self, function: Callable[..., pd.DataFrame], by_item: Any) -> Iterator[pd.DataFrame]:
        """For each band, the tables ``function(first draw, tile, by_item)`` of its tiles."""
        import dask

        task, parts = dask.delayed(function), by_item.to_delayed()
        for draws, band in self._each_band():
            pairs = zip(band.to_delayed().ravel(), parts, strict=True)
            yield pd.concat(dask.compute(*(task(draws.start, *pair) for pair in pairs)))

    def total(
        self, function: Callable[..., Array], table: pd.DataFrame, meta: Array, *by_item: Any
    ) -> Any:
        """The lazy sum over bands of ``function(table, first draw, tile, *by_item)``.

        Each term is like ``meta``, but with a column for each item of the tile.
        """
        import dask.array

        total = None
        for draws, band in self._each_band():
            if total is not None:
                total = total.persist()
                total[0].sum().compute()  # waits, so that bands do not pile up
            own = table[table["draw"].between(draws.start, draws.stop - 1)]
            term = dask.array.blockwise(
                partial(function, own, draws.start),
                "ki",
                *(band, "si"),
                *(part for values in by_item for part in (values, "i")),
                new_axes={"k": len(meta)},
                concatenate=True,
                meta=meta,
            )
            total = term if total is None else total + term
        return total

    def _each_band(self) -> Iterator[tuple[slice, Any]]:
        for run in self._runs:
            draws = slice(*self._rows.searchsorted([run.start, run.stop]).tolist())
            kept = self._rows[draws] - run.start
            band = self._labels[run].rechunk((-1, self._width), method="tasks")
            if len(kept):
                yield draws, band if len(kept) == len(band) else band[kept]


def _joined(chunks: tuple[int, ...], most: int) -> list[slice]:
    """Runs of whole chunks, of at most that length unless one chunk is longer."""
    edges, end = [0], 0
    for chunk in chunks:
        if end + chunk - edges[-1] > most and end > edges[-1]:
            edges.append(end)
        end += chunk
    return list(map(slice, edges, [*edges[1:], end]))


def encode_tile(first_draw: int, tile: Array) -> tuple[Partitions, pd.DataFrame]:
    """A tile's partitions, and the name of each of its rows."""
    draws, members = encode_with_members(tile, Workers(1).for_work(0))
    draw = np.arange(draws.n_draws).repeat(draws.n_clusters)
    names = {"draw": first_draw + draw, "label": tile[draw, members].astype(np.int64)}
    return draws, pd.DataFrame(names)
