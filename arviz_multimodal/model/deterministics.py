"""The stored variables that the model computes from its free ones."""

from collections.abc import Iterable
from itertools import permutations

import numpy as np

from arviz_multimodal._runtime import Array, blocks
from arviz_multimodal.model._support import Point
from arviz_multimodal.model.binding import BATCH_ROWS, Density
from arviz_multimodal.symmetry._views import agree


class Deterministics:
    """Those whose stored values, at the few draws of ``point``, the model reproduces."""

    def __init__(self, density: Density, point: Point) -> None:
        self.density = density
        others = point.keys() - {*density.free}
        found = density.deterministics(point) if others else {}
        orders = {name: _order(found[name], point[name]) for name in found if name in others}
        self._orders = {name: order for name, order in orders.items() if order}
        self.names = list(self._orders)

    def at(self, point: Point, names: Iterable[str] | None = None) -> Point:
        """Laid out as they are stored."""
        wanted = self.names if names is None else list(names)
        parts: dict[str, list[Array]] = {name: [] for name in wanted}
        # In blocks, since one that is not wanted may have an entry for each observation.
        for block in blocks(len(point[self.density.free[0]]), BATCH_ROWS) if wanted else ():
            found = self.density.deterministics({n: point[n][block] for n in self.density.free})
            for name in wanted:
                parts[name].append(found[name].transpose(self._orders[name]))
        return {name: np.concatenate(each) for name, each in parts.items()}


def _order(computed: Array, stored: Array) -> tuple[int, ...] | None:
    orders = ((0, *rest) for rest in permutations(range(1, computed.ndim)))
    return next((order for order in orders if agree(computed.transpose(order), stored)), None)
