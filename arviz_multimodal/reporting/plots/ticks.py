"""Ticks on rows or columns. This module loads Matplotlib, so import it late."""

import math
from itertools import count
from typing import Any

from matplotlib.ticker import Locator


class FittingLocator(Locator):
    """As many of the given places as have room for a label, at the size that the axis is drawn."""

    def __init__(self, places: list[float], room: float, spread: float = 1) -> None:
        self.places, self.room = places, room  # room: points that each label needs
        self.spread = spread  # how much more it gets if not all fit, for places one apart

    def __call__(self) -> list[float]:
        axis: Any = self.axis
        low, high = sorted(axis.get_view_interval())
        box = axis.axes.bbox
        pixels = box.width if axis.axis_name == "x" else box.height
        gap = self.room * axis.figure.dpi / 72 * (high - low) / max(pixels, 1)
        inside = [place for place in self.places if low <= place <= high]
        kept = _apart(inside, gap)
        if len(kept) == len(inside) or self.spread == 1:
            return kept
        steps = (digit * 10**power for power in count() for digit in (1, 2, 5))
        return inside[:: next(step for step in steps if step >= gap * self.spread)]


def _apart(places: list[float], gap: float) -> list[float]:
    kept, last = [], -math.inf
    for place in places:
        if place - last >= gap:
            kept.append(place)
            last = place
    return kept
