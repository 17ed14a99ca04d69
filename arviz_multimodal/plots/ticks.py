"""Ticks on rows or columns. This module loads Matplotlib, so import it late."""

import math
from typing import Any

from matplotlib.ticker import Locator


class FittingLocator(Locator):
    """As many of the given places as have room for a label, at the size that the axis is drawn."""

    def __init__(self, places: list[float], room: float, spread: float = 1) -> None:
        self.places, self.room = places, room  # room: points that each label needs
        self.spread = spread  # how much more it gets, if not all labels fit

    def __call__(self) -> list[float]:
        axis: Any = self.axis
        low, high = sorted(axis.get_view_interval())
        box = axis.axes.bbox
        pixels = box.width if axis.axis_name == "x" else box.height
        gap = self.room * axis.figure.dpi / 72 * (high - low) / max(pixels, 1)
        inside = [place for place in self.places if low <= place <= high]
        kept = _apart(inside, gap)
        return kept if len(kept) == len(inside) else _apart(inside, gap * self.spread)


def _apart(places: list[float], gap: float) -> list[float]:
    kept, last = [], -math.inf
    for place in places:
        if place - last >= gap:
            kept.append(place)
            last = place
    return kept
