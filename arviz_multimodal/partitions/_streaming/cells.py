"""The cross-tables of an estimate with streamed draws, and all that follows from them."""

import numpy as np
import pandas as pd

from arviz_multimodal._runtime import Array, Workers
from arviz_multimodal.partitions._crosstab import Cells, Clusters, CrossTable
from arviz_multimodal.partitions._description import Description, Grouping, describe_cells
from arviz_multimodal.partitions._losses import Loss, LossOfSums
from arviz_multimodal.partitions._packed_draws import starts_of
from arviz_multimodal.partitions._streaming.bands import ROW, Bands, encode_tile

CELL = ["cluster", *ROW]
VALUES = ["first", "second", "third"]


class StreamedCells(Cells):
    """It takes one pass to count them, and one more for each `sum_by_item`."""

    def __init__(self, bands: Bands, labels: Array) -> None:
        self._bands, self._grouping = bands, Grouping(labels)
        groups, n_groups = self._grouping.groups, len(self._grouping.sizes)
        self._groups = bands.to_workers(groups.astype(np.min_scalar_type(n_groups)))
        counted = [band.groupby(CELL).sum() for band in bands.stack(count_cells, self._groups)]
        self._table = pd.concat(counted).sort_index().reset_index()
        by_row = self._table.groupby(ROW)["count"]
        row_sizes = by_row.sum()
        self.n_clusters = np.bincount(row_sizes.index.get_level_values("draw"))
        starts = starts_of(np.bincount(self._table["cluster"]))
        cells = np.array([by_row.ngroup(), self._table["count"]], np.int64)
        whole = slice(0, bands.n_draws)
        super().__init__(whole, starts_of(self.n_clusters), row_sizes.to_numpy(), starts, cells)

    def sum_by_item(self, values: Array) -> Array:
        table = self._table[CELL].assign(**dict(zip(VALUES, values, strict=True)))
        return np.asarray(self._bands.total(_sum_tile, table, np.empty((3, 0)), self._groups))

    def losses_by_draw(self, loss: Loss) -> Array:
        objective, sizes = LossOfSums(loss, self.offsets, self.row_sizes), self._grouping.sizes
        terms = objective.terms[np.minimum(self.counts, sizes[self.clusters])]
        own, joint = objective.terms[sizes].sum(), np.bincount(self.draws, terms)
        return objective.from_sums(objective.draw_sums, own, joint)

    def describe(self, loss: Loss) -> Description:
        objective, here = LossOfSums(loss, self.offsets, self.row_sizes), Workers(1).for_work(0)
        return describe_cells(objective, self._grouping, lambda _: self, [self.tile], here)


def count_cells(first_draw: int, tile: Array, groups: Array) -> pd.DataFrame:
    """The name and count of each occupied cell."""
    cells, names = _tabulate(first_draw, tile, groups)
    return names.assign(count=cells.counts)


def _sum_tile(table: pd.DataFrame, first_draw: int, tile: Array, groups: Array) -> Array:
    cells, names = _tabulate(first_draw, tile, groups)
    return cells.sum_by_item(names.merge(table, "left", CELL)[VALUES].to_numpy().T.copy())


def _tabulate(first_draw: int, tile: Array, groups: Array) -> tuple[CrossTable, pd.DataFrame]:
    draws, rows = encode_tile(first_draw, tile)
    cells = CrossTable(draws, Clusters.of(groups), slice(0, draws.n_draws))
    return cells, rows.take(cells.rows).assign(cluster=cells.clusters)
