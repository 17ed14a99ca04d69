"""Ticks on rows or columns. This module loads Matplotlib, so import it late."""

import math
from typing import Any

from matplotlib.ticker import Locator


class FittingLocator(Locator):
    """As many of the given places as have room for a label, at the size that the axis is drawn."""

    def __init__(self, places: list[float], room: float) -> None:
        self.places, self.room = places, room  # room: points that each label needs

    def __call__(self) -> list[float]:
        axis: Any = self.axis
        low, high = sorted(axis.get_view_interval())
        box = axis.axes.bbox
        pixels = box.width if axis.axis_name == "x" else box.height
        gap = self.room * axis.figure.dpi / 72 * (high - low) / max(pixels, 1)
        kept, last = [], -math.inf
        for place in self.places:
            if low <= place <= high and place - last >= gap:
                kept.append(place)
                last = place
        return kept
